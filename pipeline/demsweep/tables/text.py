"""Delimited text: its encoding, its delimiter and its rows."""

import codecs
import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from demsweep.errors import InputError
from demsweep.tables.layout import HEAD_ROWS, Row, assemble, is_number
from demsweep.tables.table import Table

_SPACES = " "
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')


def read_text(name: str, content: bytes) -> Table:
    encoding = _encoding(name, content)

    def lines() -> Iterator[str]:
        return io.TextIOWrapper(io.BytesIO(content), encoding=encoding, newline="")

    try:
        head = list(islice((line for line in lines() if line.strip()), HEAD_ROWS))
        delimiter = _delimiter(head, is_csv=name.lower().endswith((".csv", ".tsv")))
        return assemble(name, _rows(name, lines(), delimiter), row_word="line", delimiter=delimiter)
    except UnicodeError as error:
        raise InputError(f"{name} is not readable as text ({error}). Save it as CSV in UTF-8.") from None


def _encoding(name: str, content: bytes) -> str:
    if content.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in content:
        raise InputError(
            f"{name} holds zero bytes: it is binary, damaged, or UTF-16 without a byte order mark. "
            "Save it as CSV in UTF-8, or as Parquet, .xlsx or .npy."
        )
    try:
        content.decode()
    except UnicodeDecodeError:
        return "cp1252"  # What a spreadsheet on Windows writes for "CSV".
    return "utf-8-sig"


def _rows(name: str, lines: Iterable[str], delimiter: str | None) -> Iterator[Row]:
    if delimiter == _SPACES:
        yield from enumerate(map(_words, lines), start=1)
        return
    reader = csv.reader(lines, delimiter=delimiter or "\0", skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            # A cell may span lines, but a quote that never closes would swallow the rows after it.
            if reader.line_num > start and any(_swallows_rows(cell, delimiter, len(cells)) for cell in cells):
                raise csv.Error("a quoted cell runs over the rows below it")
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {start}: {error}. Look for a quotation mark that is not closed.") from None


def _swallows_rows(cell: str, delimiter: str | None, width: int) -> bool:
    return any(line.count(delimiter or "\0") >= max(width - 1, 1) for line in cell.splitlines()[1:])


def _words(line: str) -> list[str]:
    if '"' not in line:
        return line.split()
    return [bare or quoted.replace('""', '"') for quoted, bare in _WORD.findall(line)]


def _delimiter(head: list[str], *, is_csv: bool) -> str | None:
    """The delimiter that cuts most lines into one number of cells, or None for a single column."""
    head = [line for line in head if not line.startswith("#")] or head
    shares: dict[str, float] = {}
    # Commas come late, since between tabs or semicolons they are decimal marks.
    for delimiter in ("\t", ";", "|", ",", _SPACES):
        try:
            rows = [cells for _, cells in _rows("", head, delimiter)]
        except InputError:
            rows = [line.split(delimiter) for line in head]
        if not rows:
            return None
        width, count = Counter(len(cells) for cells in reversed(rows)).most_common(1)[0]
        # A header of one cell above decimal commas or labels of two words marks a single column.
        first = next(cells for cells in rows if len(cells) == width)
        headless = len(rows[0]) == 1 and any(map(is_number, first))
        if width > 1 and not (headless and width == 2 and rows[1] is first and count == len(rows) - 1):
            shares[delimiter] = count / len(rows)
    if _SPACES in shares and "," in shares:
        cells = _words(head[-1])
        if len(cells) > 2 and sum(map(is_number, cells)) >= len(cells) - 1 and ", " not in head[-1]:
            return _SPACES
    if marks := [delimiter for delimiter in shares if delimiter != _SPACES]:
        best = max(shares[delimiter] for delimiter in marks)
        return next(delimiter for delimiter in marks if shares[delimiter] >= 0.7 * best)
    if _SPACES not in shares:
        return None
    # Two or three words to a line may be one label, as in "fault 1".
    cells = _words(head[-1])
    if len(cells) > 3 or 2 * sum(map(is_number, cells)) > len(cells):
        return _SPACES
    return _SPACES if not is_csv and len(_words(head[0])) > 1 and shares[_SPACES] > 0.9 else None
