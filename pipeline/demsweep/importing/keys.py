"""The columns that say which cell a row is, as codes. No code depends on the order of the rows."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.spec.fields import MAX_NAME
from demsweep.tables import Table
from demsweep.tables.labels import label_key, read_levels
from demsweep.tables.numbers import are_numerals, read_any_numbers
from demsweep.tables.table import MISSING, is_text, plain

Ints = NDArray[np.int64]

NO_NAME = (MISSING | {"."}) - {"null"}
"""What programs write for a missing cell. "null" is a usual name for a scenario or a truth."""
BOOLEANS = {"false": False, "true": True}


class Coded(NamedTuple):
    codes: Ints
    """Each row's position among the levels."""
    levels: list[Any]


def dense(keys: NDArray[Any]) -> tuple[Ints, Ints]:
    """The rank of each whole number from 0 up among the distinct ones, and for each rank a place where it stands."""
    if (span := int(keys.max()) + 1) <= 4 * len(keys):  # counting spares a sort
        is_present = np.zeros(span, bool)
        is_present[keys] = True
        ranks = (is_present.cumsum() - 1)[keys]
    else:
        ranks = np.unique(keys, return_inverse=True)[1]
    places = np.empty(ranks.max() + 1, np.int64)
    places[ranks[::-1]] = np.arange(len(ranks))[::-1]
    return ranks, places


def joined(columns: Sequence[Ints]) -> tuple[Ints, Ints]:
    """As `dense`, for the combinations of several columns of codes. The first column varies most slowly."""
    ranks, places = dense(columns[0])
    for column in columns[1:]:
        ranks, places = dense(ranks * (column.max() + 1) + column)
    return ranks, places


def read_ids(table: Table, column: str, role: str) -> tuple[Ints, Ints]:
    """Each row's rank among the ids, and a number for each id: itself if all are whole and not negative, else its rank.

    Ids may be millions, so none is looked at alone. They are told apart by case, and only 7.0 is the same as 7.
    """
    cells = plain(table[column])
    distinct = pc.unique(cells)
    codes = np.asarray(pc.index_in(cells, distinct), np.int64)
    is_missing = pc.is_null(distinct, nan_is_null=True)
    if is_text(cells):
        is_missing = pc.or_(is_missing, pc.is_in(pc.ascii_lower(distinct), pa.array(sorted(NO_NAME))))
    _refuse_missing(table, column, np.asarray(is_missing)[codes], role)
    numbers, order = np.full(len(distinct), np.nan), {}
    if is_text(cells):
        tidy = pc.replace_substring_regex(distinct, r"^(-?[0-9]+)[.,]0$", r"\1")
        distinct = pc.unique(tidy)
        codes, numbers = np.asarray(pc.index_in(tidy, distinct))[codes], numbers[: len(distinct)]
    with suppress(pa.ArrowException):
        order["number"] = numbers = np.asarray(distinct.cast(pa.float64(), safe=False))
    exact = 2**24 if cells.type == pa.float32() else 2**53
    if pa.types.is_floating(cells.type) and (is_rounded := np.abs(numbers) > exact).any():
        raise InputError(
            f"{table.at(int(is_rounded[codes].argmax()), column)}: the id is too large for a float to hold its last "
            "digits, so different ids may have become one. Give the column as text or integers, such as Int64."
        )
    keys = pa.table(order | {"id": distinct})
    ranked = np.asarray(pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]), np.int64)
    ranks, numbers = np.empty_like(ranked), numbers[ranked]
    ranks[ranked] = np.arange(len(ranked))
    with np.errstate(invalid="ignore"):
        are_whole = ((numbers >= 0) & (numbers < 2**53) & (numbers % 1 == 0)).all() and np.diff(numbers).all()
    return ranks[codes], numbers.astype(np.int64) if are_whole else np.arange(len(ranked))


def read_names(table: Table, columns: Sequence[str], role: str, most: int) -> tuple[list[Ints], list[str]]:
    """Codes that these columns share, with -1 for a missing cell, and the names. A factor keeps its order."""
    for column in columns:
        if (count := len(pc.unique(plain(table[column])))) > most:
            raise InputError(
                f"{table.name}, column {column!r} has {count:,} different values, and `{role}` may have {most:,}. "
                f"Is it the right column?{' For free text, give a column of scores as `loss`.' * (role == 'decision')}"
            )
    coded, names = read_levels([(table, column) for column in columns])
    ranks = {label_key(level): rank for rank, level in enumerate(table.levels.get(columns[0], ()))}
    kept = [code for code, name in enumerate(names) if name.lower() not in NO_NAME]
    kept.sort(key=lambda code: ranks.get(label_key(names[code]), len(ranks)))
    recoded = np.full(len(names) + 1, -1)
    recoded[kept] = range(len(kept))
    for column, codes in zip(columns, coded, strict=True):
        for code in kept:
            if (len(names[code]) > MAX_NAME or not names[code].isprintable()) and (codes == code).any():
                raise InputError(
                    f"{table.at(int(np.argmax(codes == code)), column)}: {names[code][:60]!r} is no name. Use up to "
                    f"{MAX_NAME} printable characters."
                )
    return [recoded[codes] for codes in coded], [names[code] for code in kept]


def read_key(table: Table, column: str, role: str, most: int) -> Coded:
    """A column of names that every row must have."""
    (codes,), names = read_names(table, [column], role, most)
    _refuse_missing(table, column, codes < 0, role)
    return Coded(codes, names)


def read_axis(table: Table, column: str, most: int) -> Coded:
    """Its levels are sorted numbers if all its cells are numbers, and likewise booleans. Otherwise they are names."""
    codes, names = read_key(table, column, "axes", most)
    if {name.lower() for name in names} <= BOOLEANS.keys():
        levels: list[Any] = [BOOLEANS[name.lower()] for name in names]
        return Coded(codes, levels if len(set(levels)) == len(levels) else names)
    if not (is_number := are_numerals(names)).all():
        _refuse_stray_word(table, column, Coded(codes, names), is_number)
        return Coded(codes, names)
    if all(name.removeprefix("-").isdigit() for name in names) and max(abs(int(name)) for name in names) > 2**53:
        return Coded(codes, names)  # floats would round them
    numbers = read_any_numbers(table, column, remedy="Write all its numbers in one way.")
    values, places = np.unique(numbers, return_inverse=True)
    if len(values) < len(names):  # `merge_spellings` keeps 3.1 and 3.10 apart
        return Coded(codes, names)
    if plain(table[column]).type == pa.float32():  # Stata's 0.1 is not to become 0.10000000149
        values = values.astype(np.float32).astype(str).astype(float)
    return Coded(places, values.tolist())


def _refuse_stray_word(table: Table, column: str, axis: Coded, is_number: NDArray[np.bool_]) -> None:
    """A word such as "auto" may be a setting among numbers. One that hardly any row has is a slip."""
    counts = np.bincount(axis.codes)
    if is_number.any() and (is_stray := ~is_number & (10 * counts < counts[is_number].min())).any():
        row = int(is_stray[axis.codes].argmax())
        raise InputError(
            f"{table.at(row, column)}: {axis.levels[axis.codes[row]]!r} is not a number like the rest of the column. "
            "Correct it, or give every scenario a name."
        )


def _refuse_missing(table: Table, column: str, is_missing: NDArray[np.bool_], role: str) -> None:
    if is_missing.any():
        remedy = " Where it does not apply, write a word such as none." * (role == "axes")
        raise InputError(
            f"{table.at(int(is_missing.argmax()), column)}: the value is missing, as in {is_missing.sum():,} of "
            f"{len(table):,} rows, and `{role}` needs one in each. Fill it in or delete the row.{remedy}"
        )
