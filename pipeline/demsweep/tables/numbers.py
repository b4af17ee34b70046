"""A column's cells as numbers, whichever decimal mark they were saved with."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.tables.labels import MISSING
from demsweep.tables.table import Cells, Table, is_text

# Squares of larger numbers, summed over a table, overflow.
MAX_MAGNITUDE = 1e150

_GAP = "[ '’\u00a0\u202f]"
_NOTATIONS = {
    mark: rf"^[-+−]?((\d+|[1-9]\d{{0,2}}(([{other}]|{_GAP})\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)([eEdD][-+−]?\d+)?$"
    for mark, other in (".,", ",.")
}
_FILL_IN = "Fill it in, delete the row, or leave the column out with `ignore`."


def holds_numbers(table: Table, column: str) -> bool:
    """Whether the column is meant as numbers: most of its cells that are not missing are."""
    cells = table[column]
    if not is_text(cells):
        return True
    sample = cells.take(np.linspace(0, len(cells) - 1, min(len(cells), 1000)).astype(np.int64))
    present = sample.filter(pc.invert(pc.is_in(pc.utf8_lower(sample), pa.array(sorted(MISSING)))))
    # A number with a unit or a sign of currency is a number spelled badly, not a category.
    decorated = pc.match_substring_regex(
        present, r"^[-+−]?[$€£¥] ?-?\d|^[-+−]?\d[\d.,]*\s?[%$€£¥]$|^-?\d+[.,]\d+\s?\D+$"
    )
    numbers = _written_with(present, ".") | _written_with(present, ",") | np.asarray(decorated)
    return bool(2 * numbers.sum() >= len(present))


def read_numbers(table: Table, column: str) -> NDArray[np.float64]:
    cells = table[column]
    try:
        numbers = _parse(table, column) if is_text(cells) else cells.cast(pa.float64(), safe=False)
    except pa.ArrowException:
        raise InputError(
            f"{table.name}, column {column!r} holds {cells.type}, not numbers. Leave it out with `ignore`."
        ) from None
    values = np.asarray(numbers.to_numpy(zero_copy_only=False), dtype=np.float64)
    if (bad := np.flatnonzero(~(np.abs(values) <= MAX_MAGNITUDE))).size:
        value = values[bad[0]]
        fault = "the value is missing" if np.isnan(value) else f"{value} is beyond the limit of {MAX_MAGNITUDE}"
        raise InputError(f"{table.at(bad[0], column)}: {fault}{_others(len(bad))}. {_FILL_IN}")
    return values


def _parse(table: Table, column: str) -> Cells:
    cells = table[column]
    if not table.columns_with_commas:
        try:
            return cells.cast(pa.float64())
        except pa.ArrowInvalid:
            pass
    fits = {mark: _written_with(cells, mark) for mark in ".,"}
    marks = [mark for mark in fits if fits[mark].all()]
    if not marks:
        raise _not_a_number(table, column, np.flatnonzero(~max(fits.values(), key=np.count_nonzero)))
    if len(marks) == 2 and (row := pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()) >= 0:
        marks = [_mark_of_table(table, column, row)]
    cells = pc.replace_substring_regex(cells, f"{_GAP}|[{',' if marks[0] == '.' else '.'}+]", "")
    for old, new in ((",", "."), ("−", "-"), ("d", "e"), ("D", "e")):
        cells = pc.replace_substring(cells, old, new)
    return cells.cast(pa.float64())


def _written_with(cells: Cells, mark: str) -> NDArray[np.bool_]:
    return np.asarray(pc.match_substring_regex(cells, _NOTATIONS[mark]), dtype=bool)


def _mark_of_table(table: Table, column: str, row: int) -> str:
    """The decimal mark of a column such as 1,234, which could be read either way, from the other columns."""
    proven = set()
    for cells in filter(is_text, table.columns.values()):
        point, comma = (_written_with(cells[:1000], mark) for mark in ".,")
        if point.all() != comma.all():
            proven.add("." if point.all() else ",")
    if len(proven) == 1:
        return proven.pop()
    if column not in table.columns_with_commas and "," not in proven:
        return "."
    if table.delimiter == ";" and not proven:
        return ","
    raise InputError(
        f"{table.at(row, column)}: the mark in {table[column][row].as_py()!r} could set off decimals or thousands. "
        "Save the numbers with a decimal point and no thousands separator."
    )


def _not_a_number(table: Table, column: str, rows: NDArray[np.intp]) -> InputError:
    cell = table[column][int(rows[0])].as_py()
    where, others = table.at(rows[0], column), _others(len(rows))
    if cell.lower() in MISSING:
        return InputError(f"{where}: the value is missing{others}. {_FILL_IN}")
    if cell == column:
        return InputError(f"{where}: the header comes again here. Delete this row.")
    return InputError(
        f"{where}: {cell[:60]!r} is not a number like the rest of the column{others}. Write a plain number, "
        "name the column in `categorical`, or leave it out with `ignore`."
    )


def _others(count: int) -> str:
    return f" (and {count - 1:,} more in this column)" if count > 1 else ""
