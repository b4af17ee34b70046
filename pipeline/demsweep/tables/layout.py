"""Find the table among rows of text: titles above it, its header, blank rows and empty columns."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from demsweep.errors import InputError
from demsweep.tables.table import Cells, Table, check_width, numbered_names, split_index

Row = tuple[int, list[str]]

HEAD_ROWS = 200
_BATCH_CELLS = 500_000
_NUMBER = re.compile(r"[-+−]?(\d[\d.,]*|[.,]\d+)([eEdD][-+]?\d+)?|nan|NaN|[-+]?inf")


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell.strip()) is not None


def assemble(name: str, rows: Iterable[Row], *, row_word: str, delimiter: str | None = None) -> Table:
    filled = (row for row in rows if any(map(str.strip, row[1])))
    head = list(islice(filled, HEAD_ROWS))
    if not head:
        raise InputError(f"{name} is empty.")
    header, start = _find_header([cells for _, cells in head])
    width = len(header) if header else len(head[start][1])
    check_width(name, width)
    numbers, columns = _gather(name, chain(head[start:], filled), width, row_word)
    if not numbers:
        raise InputError(f"{name} has a header but no rows below it.")

    # Spreadsheets save the empty columns around a table.
    kept = [j for j, cells in enumerate(columns) if (header and header[j]) or pc.any(pc.not_equal(cells, "")).as_py()]
    names = [header[j] for j in kept] if header else numbered_names(len(kept))
    counted = [column for column in names if column] == [str(j) for j in range(len(names) - names.count(""))]
    if counted:  # pandas' names for the columns of a bare array
        names = [column and f"x{int(column) + 1}" for column in names]
    own, index = split_index(name, names, (columns[j] for j in kept))
    return Table(name, own, np.array(numbers, dtype=np.int64), row_word, bool(header) and not counted, delimiter, index)


def _find_header(head: list[list[str]]) -> tuple[list[str] | None, int]:
    """The names of the columns, if there are any, and the position of the first row of data."""
    body = head[len(head) // 2 :]
    width = Counter(map(len, reversed(body))).most_common(1)[0][0]
    used = len({j for cells in body for j, cell in enumerate(cells) if cell.strip()})
    start = 0
    while start < len(head) - 1 and _is_title(head[start], head[start + 1 :], width, used):
        start += 1
    cells, below = head[start], head[start + 1 :]
    if _is_header(cells, below):
        # R and pandas leave out the name of the row names' column when they write with spaces.
        unnamed = len(cells) == width - 1 and len({row[0] for row in below}) == len(below)
        unnamed = unnamed and any(row[-1].strip() for row in below)
        return [""] * unnamed + [" ".join(cell.split()) for cell in cells], start + 1
    if start and head[start - 1][0].startswith("#"):  # numpy.savetxt writes its header as a comment
        first, *rest = head[start - 1]
        names = [cell.strip() for cell in (first.lstrip("#"), *rest)]
        if len(names) == width + 1 and not names[0]:
            return names[1:], start
        if len(names) == width:
            return names, start
    return None, start


def _is_title(cells: list[str], below: list[list[str]], width: int, used: int) -> bool:
    filled = [cell for cell in cells if cell.strip()]
    if all(map(is_number, filled)):
        return False
    if cells[0].startswith("#"):
        return True
    if len(filled) > width or len(cells) < width:
        return _is_header(below[0], below[1:]) or (len(filled) < width - 1 and not any(map(is_number, filled)))
    if len(filled) == used - 1 and not cells[0].strip() and cells[-1].strip():
        return False
    # A spreadsheet pads a title to the table's width. So does a first row with gaps, but no header follows that.
    if len(filled) >= used or len(filled) > max(2, used // 2):
        return False
    headers = (row for i, row in enumerate(below[:10]) if _is_header(row, below[i + 1 :]))
    return any(len(filled) <= used // 2 or not any(map(is_number, row)) for row in headers)


def _is_header(cells: list[str], below: list[list[str]]) -> bool:
    """A row is data if each cell is a number or comes again in its column."""
    filled = {j: cell.strip() for j, cell in enumerate(cells) if cell.strip()}
    words = {j: cell for j, cell in filled.items() if not is_number(cell)}
    if not words:
        counting = list(filled.values()) == [str(j) for j in range(len(filled))]
        return counting and (len(filled) > 2 or not cells[0].strip() or any(not row[0].isdigit() for row in below))
    if len(words) == len(filled) and len(set(words.values())) == len(words) > 2:
        return True
    if len(words) == len(filled) > 1 and below and all(map(is_number, below[0])):
        return True
    return not all(any(j < len(row) and row[j].strip() == word for row in below) for j, word in words.items())


def _gather(name: str, rows: Iterator[Row], width: int, row_word: str) -> tuple[list[int], list[Cells]]:
    """Columns of trimmed text, built in batches so that Python holds few cells at a time."""
    numbers: list[int] = []
    pieces: list[list[Cells]] = [[] for _ in range(width)]
    while batch := list(islice(rows, max(_BATCH_CELLS // width, 16))):
        flat: list[str] = []
        for number, cells in batch:
            if len(cells) != width:
                if any(map(str.strip, cells[width:])):
                    raise InputError(
                        f"{name}, {row_word} {number} has {len(cells)} cells, but the table has {width} columns. "
                        "Quote any cell that holds the delimiter, such as a number with a decimal comma."
                    )
                cells = (cells + [""] * width)[:width]
            flat += cells
            numbers.append(number)
        trimmed = pc.utf8_trim_whitespace(pa.array(flat, pa.string()))
        by_column = trimmed.take(np.arange(len(flat)).reshape(-1, width).T.ravel())
        for j, piece in enumerate(pieces):
            piece.append(by_column.slice(j * len(batch), len(batch)))
    return numbers, [pa.chunked_array(piece, pa.string()) for piece in pieces]
