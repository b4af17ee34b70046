"""Delimited text. chardet finds its encoding, CleverCSV its delimiter, and `csv` cuts it into cells."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from demsweep.errors import InputError
from demsweep.tables.layout import HEAD_ROWS, Row, assemble, is_number
from demsweep.tables.table import ReadOptions, Table

# Offered other code pages too, chardet takes half of all Western tables for one of them.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_OTHER_SCRIPT = re.compile(rb"[\xc0-\xff]{3}|[\x80-\x9f\xa1-\xff]{4}")
_DECIMAL = re.compile(r"[-+−]?(\d+|\d{1,3}(\.\d{3})+)(,\d+)?([eE][-+]?\d+)?|NA")
_WORD = re.compile(r'"((?:[^"]|"")*)"(?!\S)|(\S+)')


def read_text(name: str, content: bytes, reading: ReadOptions) -> Table:
    import chardet

    found = chardet.detect(content, max_bytes=len(content) or 1, include_encodings=_ENCODINGS)["encoding"] or "utf-8"
    encoding = found.lower() if reading.companion and "1252" not in found else reading.encoding or found.lower()

    def lines() -> Iterator[str]:
        return (line.lstrip("\ufeff") for line in io.TextIOWrapper(io.BytesIO(content), encoding, newline=""))

    try:
        if any("\0" in line for line in lines()):
            raise UnicodeError("it holds zero bytes, so it is binary or damaged")
        if "1252" in found and not reading.encoding and _OTHER_SCRIPT.search(content):
            raise UnicodeError("it is neither Unicode nor Western European")
    except (UnicodeError, LookupError) as error:
        remedy = "Save it as CSV in UTF-8, or name its `encoding`, such as cp1251 or shift_jis."
        raise InputError(f"{name} is not readable as text ({error}). {remedy}") from None
    head = list(islice((line.rstrip("\r\n") for line in lines() if line.strip()), HEAD_ROWS))
    delimiter = {"tab": "\t", "\\t": "\t", "space": " "}.get(str(reading.delimiter), reading.delimiter)
    if delimiter is not None and not (isinstance(delimiter, str) and len(delimiter) == 1):
        raise InputError(f"`delimiter` must be one character, 'tab' or 'space', not {delimiter!r}.")
    if delimiter is None or (reading.companion and delimiter not in "".join(head[-1:])):
        delimiter = _delimiter([line for line in head if not line.startswith("#")] or head or [""], name)
    table = assemble(name, _rows(name, lines(), delimiter), reading, "line")
    return replace(table, delimiter=delimiter, format=f"delimiter {delimiter!r}, {encoding}" if delimiter else encoding)


def _delimiter(lines: list[str], name: str) -> str:
    """Empty for a single column. CleverCSV is not offered the spaces within labels, or the commas within numbers."""
    from clevercsv import Detector

    lines = [re.sub(r'"[^"]{40,}"', '"long"', line) for line in lines]
    words = lines[-1].split()
    numbers = sum(map(is_number, words))
    offered = {"\t", ";", "|", ","}
    below = " ".join(lines[1:]).split() if "," not in lines[0] and not words[1:] else words[1:] and words
    if below and all(map(_DECIMAL.fullmatch, below)):
        offered.remove(",")
    named = not name.lower().endswith((".csv", ".tsv")) and len(lines[0].split()) > 1
    if words[1:] and "\t" not in lines[-1] and (len(words) > 3 or 2 * numbers > len(words) or named):
        offered.add(" ")
    # Its time grows quickly with the length of a line, and with that of a cell.
    short = (re.sub(r"(\w{30})\w+", r"\1", re.sub(" +", " ", line.strip(" "))[:20_000]) for line in lines)
    sample = "\n".join([*short][-max(50_000 // (len(lines[-1]) + 1), 4) :]) + "\n"
    dialect = Detector().detect(sample, delimiters=sorted(offered))
    if dialect is None:
        raise InputError(f"{name}: it is not clear what separates the cells. Name it as `delimiter`.")
    return str(dialect.delimiter)


def _rows(name: str, lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        for number, line in enumerate(lines, start=1):
            words = _WORD.findall(line) if '"' in line else ()
            yield number, [bare or quoted.replace('""', '"') for quoted, bare in words] or line.split()
        return
    reader, start = csv.reader(lines, delimiter=delimiter or "\0", skipinitialspace=True), 1
    try:
        for cells in reader:
            # A cell may span lines, but a quote that never closes would swallow the rows after it.
            further = [line for cell in cells for line in cell.splitlines()[1:]] if reader.line_num > start else []
            if any(line.count(delimiter or "\0") >= max(len(cells) - 1, 1) for line in further):
                raise csv.Error("a quoted cell runs over the rows below it")
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {start}: {error}. Look for a quotation mark that is not closed.") from None
