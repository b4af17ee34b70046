"""Find the table among the rows of a text or a sheet: titles above it, its header, and blank rows and columns."""

import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa

from demsweep.errors import InputError
from demsweep.tables.table import MISSING, ReadOptions, Table, check_size, fold, from_columns

Row = tuple[int, list[Any]]

HEAD_ROWS = 200
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eEdD][-+]?\d+)?|nan|NaN|[-+]?inf")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def assemble(
    name: str,
    rows: Iterable[Row],
    reading: ReadOptions,
    row_word: str,
    at_once: Callable[[int, int], list[Any] | None] | None = None,
) -> Table:
    """`at_once(first row's number, width)` may give the columns of a long table, whose rows then go unread."""
    filled = (row for row in rows if any(map(_text, row[1])))
    if not (head := list(islice(filled, HEAD_ROWS))):
        raise InputError(f"{name} is empty.")
    header, start = _find_header([[*map(_text, cells)] for _, cells in head], reading)
    if header == []:
        uneven = " It is longer than others: check the `delimiter`." if len(head[start][1]) > len(head[-1][1]) else ""
        raise InputError(f"{name}, {row_word} {head[start][0]} could be names or data. Set `header`.{uneven}")
    if start == len(head):
        raise InputError(f"{name} has a header but no rows below it.")
    check_size(name, width=(width := len(header or head[start][1])))
    if at_once and len(head) == HEAD_ROWS and (columns := at_once(head[start][0], width)):
        numbers, short = head[start][0] + np.arange(len(columns[0])), dict[int, int]()
    else:
        numbers, columns, short = _gather(name, chain(head[start:], filled), width, row_word)
    # Spreadsheets save the empty columns around a table.
    kept = [j for j, cells in enumerate(columns) if (header and header[j]) or any(map(_text, cells))]
    table = from_columns(name, header and [header[j] for j in kept], [columns[j] for j in kept])
    lacking = {key: row for key, j in zip(reversed(table.columns), kept[::-1], strict=False) if (row := short.get(j))}
    return replace(table, row_numbers=np.array(numbers), row_word=row_word, lacking=lacking)


def _text(cell: Any) -> str:
    return "" if cell is None else " ".join(str(cell).split())


def _find_header(head: list[list[str]], reading: ReadOptions) -> tuple[list[str] | None, int]:
    """The names (None if there are none, and empty if that is unclear), and the position of the first row of data."""
    body = head[len(head) // 2 :]
    width = Counter(map(len, reversed(body))).most_common(1)[0][0]
    start = 0
    while start < len(head) - 1 and _is_title(head[start], head[start + 1 :], body, width, reading):
        start += 1
    cells, below = head[start], head[start + 1 :]
    # R and pandas leave out the name of the row names' column when they write with spaces.
    if len(cells) == width - 1 and len({row[0] for row in below}) == len(below) and any(row[-1] for row in below):
        cells = ["", *cells]
    verdict = _is_header(cells, below, reading)
    if not verdict and start and (comment := head[start - 1])[0].startswith("#"):  # as numpy.savetxt writes a header
        names = comment[1:] if comment[0] == "#" and len(comment) > width else [comment[0].lstrip("# "), *comment[1:]]
        if len(names) == width and _is_header(names, head[start:], reading) and reading.header is not False:
            return [names[0] or "#", *names[1:]], start
    if reading.header is not None and not (verdict and _is_expected(cells, reading)):
        obvious = reading.companion and verdict is not None and not all(map(is_number, filter(None, cells)))
        verdict = verdict if obvious else reading.header
    return (cells, start + 1) if verdict else ([] if verdict is None else None, start)


def _is_title(
    cells: list[str], below: list[list[str]], body: list[list[str]], width: int, reading: ReadOptions
) -> bool:
    filled, used = [*filter(None, cells)], len({j for row in body for j, cell in enumerate(row) if cell})
    if all(map(is_number, filled)):
        return False
    if cells[0].startswith("#") and not all(row[0].startswith("#") for row in body):
        return True
    if len(filled) > width or len(cells) < width:
        narrow = len(filled) < width - 1 and not any(map(is_number, filled))
        return narrow or bool(_is_header(below[0], below[1:], reading))
    # A spreadsheet pads a title to the table's width. So does a first row with gaps, but no header follows that.
    if (
        len(filled) >= used
        or len(filled) > max(2, used // 2)
        or (len(filled) == used - 1 and cells[-1] and not cells[0])
    ):
        return False
    headers = (row for i, row in enumerate(below[:10]) if _is_header(row, below[i + 1 :], reading))
    return any(len(filled) <= used // 2 or not any(map(is_number, row)) for row in headers)


def _is_expected(cells: list[str], reading: ReadOptions) -> bool:
    own, names = {*map(fold, cells)} - {""}, {*map(fold, reading.names)}
    numbers = {*filter(is_number, names)}
    return bool(own & (names - numbers)) or (bool(numbers) and numbers <= own)


def _is_header(cells: list[str], below: list[list[str]], reading: ReadOptions) -> bool | None:
    """Each cell votes by whether it is like the cells under it. None if the votes conflict."""
    like, unlike, captions, numbers = 0, 0, 0, {}
    for j, cell in enumerate(cells):
        column = [row[j] for row in below if j < len(row) and row[j].lower() not in MISSING]
        numeric = 2 * sum(map(is_number, column[:20])) > len(column[:20])
        if cell.lower() in MISSING:
            continue
        if is_number(cell) and (numeric or not column or any(map(is_number, column))):
            numbers[cell] = column
        elif cell in column and (not numeric or column.count(cell) > 1 or cells not in below):
            like += 1
        elif numeric or 2 * len(set(column)) <= len(column) or _shape(cell) not in map(_shape, column):
            unlike, captions = unlike + 1, captions + numeric
    if (_is_expected(cells, reading) and (unlike or not like)) or not (like or numbers):
        return any(cell.lower() not in MISSING for cell in cells)
    counting = not like and [*filter(is_number, cells)] == [*map(str, range(len(numbers)))]  # as pandas names columns
    odd = not cells[0] or (cells[0] == "0" and not all(row[0].isdigit() for row in below))
    if counting and (len(numbers) > 2 or odd or (unlike and len(numbers) > 1)):
        return True
    if not like and _could_be_names(numbers):
        return True if unlike else None
    numbered = captions > 0 and not like and all(map(str.isdigit, numbers))
    return unlike > 0 and (numbered or unlike > like + len(numbers) or None)


def _shape(cell: str) -> str:
    return re.sub(r"\d+", "9", re.sub(r"[^\W\d]+", "a", cell))


def _could_be_names(columns: dict[str, list[str]]) -> bool:
    """Whether numbers stand out from those under them, by their size, or by running in order as years do."""
    try:
        first, *rest = np.char.replace([[*columns], *zip(*columns.values(), strict=False)], ",", ".").astype(float)
    except (ValueError, TypeError):
        return False
    ordered = np.abs(np.sign(np.diff([first, *rest])).sum(axis=1)) == len(first) - 1
    if len(first) < 2 or len(rest) < 5:
        return False
    far = np.abs(first - np.median(rest, axis=0)) > 2 * np.ptp(rest, axis=0)
    whole = all(map(str.isdigit, columns)) and first.all() and np.mean(np.mod(rest, 1) == 0) < 0.2
    alone = len(first) >= 8 and not ordered[1:].any()
    return bool((far.all() or whole or alone) if ordered[0] else far.all() and whole)


def _gather(name: str, rows: Iterator[Row], width: int, row_word: str) -> tuple[Any, list[Any], dict[int, int]]:
    """The rows' numbers, the columns, and a row that lacks each column. Text is packed in batches to save memory."""
    numbers, batches, short = array("q"), [], dict[int, int]()
    while batch := list(islice(rows, max(500_000 // width, 16))):
        for number, cells in batch:
            if len(cells) > width and any(map(_text, cells[width:])):
                raise InputError(
                    f"{name}, {row_word} {number} has {len(cells)} cells, but the table has {width} columns. Quote any "
                    "cell that holds the delimiter, or name another `delimiter`: 'space' is any run of spaces and tabs."
                )
            for j in range(len(cells), width):
                short.setdefault(j, number)
                cells.append("")
            numbers.append(number)
        columns = np.array([cells[:width] for _, cells in batch], object).T
        batches.append([pa.array(column, pa.string()) if row_word == "line" else column for column in columns])
    join = pa.chunked_array if row_word == "line" else lambda pieces: [*chain(*pieces)]
    return numbers, [join(pieces) for pieces in zip(*batches, strict=True)], short
