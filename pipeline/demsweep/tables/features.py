"""Choose the columns that describe a point, and read them from one table or several alike."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError, suggest
from demsweep.tables.files import read_table
from demsweep.tables.identifiers import refuse_dates, refuse_ids
from demsweep.tables.labels import read_classes, read_levels
from demsweep.tables.numbers import check_words, holds_numbers, read_numbers
from demsweep.tables.table import Floats, ReadOptions, Table


@dataclass(frozen=True, eq=False)
class Labelled:
    """`points` is (rows, columns), with NaN for a gap and codes into `levels` in the `categorical` columns."""

    points: Floats
    labels: NDArray[np.int64]
    classes: tuple[str, ...]
    columns: tuple[str, ...]
    categorical: tuple[int, ...]
    levels: tuple[tuple[str, ...], ...] = ()
    notes: tuple[str, ...] = ()


def read_labelled(
    source: Path | str,
    *,
    label: str,
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    reading: ReadOptions | None = None,
) -> Labelled:
    """Read a file, or `sklearn:NAME`. Classes are sorted: numbers by value, then words without regard to case."""
    table = read_table(source, replace(reading or ReadOptions(), names=[label]))
    labels, classes = read_classes(table, label := table.require(label, "named as `label`"))
    names = choose_columns([table], [label, *expand(ignore, [table], "ignore")], columns)
    (points,), levels, kinds = read_points([table], [names], columns, categorical)
    return Labelled(points, labels, classes, (*names,), (*levels,), (*levels.values(),), (table.describe(kinds),))


def choose_columns(tables: Sequence[Table], ignored: Collection[str], columns: Sequence[str] | None) -> list[str]:
    """The first table's columns that describe a point, in its order."""
    chosen = without(first := tables[0], ignored)
    if columns is not None:
        listed = {first.require(name, "listed in `columns`") for name in expand(columns, tables, "columns")}
        chosen = [name for name in chosen if name in listed]
    if not chosen:
        raise InputError(f"{first.name} has no column left to measure distances on. Check `columns` and `ignore`.")
    return chosen


def read_points(
    tables: Sequence[Table], names: Sequence[list[str]], listed: Sequence[str] | None, categorical: Sequence[str]
) -> tuple[list[Floats], dict[int, tuple[str, ...]], str]:
    """Each table's points, the levels of the categorical columns, and the kinds of columns in words.

    `names` has each table's names for the same columns. One that is `listed` by name is never refused as an id.
    """
    first, count = tables[0], len(names[0])
    declared = {first.find(name) for name in expand(categorical, tables, "categorical")}
    vouched = declared | {first.find(str(name)) for name in np.ravel([] if listed is None else listed)}
    points = [np.empty((len(table), count)) for table in tables]
    levels: dict[int, tuple[str, ...]] = {}
    for j, own in enumerate(zip(*names, strict=True)):
        values, found = _read_column(list(zip(tables, own, strict=True)), declared=own[0] in declared)
        if own[0] not in vouched and count > 1:
            refuse_ids(first, own[0], values[0], coded=found is not None)
        levels |= {} if found is None else {j: found}
        for array, column in zip(points, values, strict=True):
            array[:, j] = column
    coded = ", ".join([names[0][j] for j in levels][:8] + (["..."] if len(levels) > 8 else []))
    return points, levels, f"{count - len(levels):,} of numbers, {len(levels):,} of categories{coded and f' ({coded})'}"


def expand(patterns: Sequence[str], tables: Sequence[Table], option: str) -> list[str]:
    """The columns that names, or patterns such as `x*`, stand for in any of the tables."""
    known = list(dict.fromkeys(name for table in tables for name in table.columns))
    names = []
    for pattern in map(str, [patterns] if isinstance(patterns, str) else patterns):
        found = [name for table in tables if (name := table.find(pattern)) is not None]
        found = found or [name for name in known if fnmatchcase(name, pattern)]
        if not found and "," in pattern:
            found = expand([part.strip() for part in pattern.split(",")], tables, option)
        if not found:
            where = " or ".join(table.name for table in tables)
            raise InputError(f"`{option}` names {pattern!r}, which is no column of {where}. {suggest(pattern, known)}")
        names += found
    return names


def without(table: Table, names: Collection[str]) -> list[str]:
    left_out = {table.find(name) for name in names}
    return [name for name in table.columns if name not in left_out]


def _read_column(places: list[tuple[Table, str]], *, declared: bool) -> tuple[list[Floats], tuple[str, ...] | None]:
    """The values in each table, and the levels if they are categories."""
    for table, column in places:
        if column in table.lacking:
            raise InputError(
                f"{table.name}, line {table.lacking[column]} ends before column {column!r}. "
                "Write an empty cell or NA for each gap, or check the `delimiter`."
            )
        if not declared:
            refuse_dates(table, column)
    if not declared and holds_numbers(*places[0]):
        return [read_numbers(*place, [table for table, _ in places], gaps=True) for place in places], None
    codes, levels = read_levels(places)
    if not declared:
        check_words(*places[0], levels)
    return [np.where(own < 0, np.nan, own) for own in codes], levels
