"""Choose the columns that describe a point, and read them from one table or several alike."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError, suggest
from demsweep.tables.identifiers import refuse_counters, refuse_dates, refuse_names
from demsweep.tables.labels import label_key, read_spellings
from demsweep.tables.numbers import holds_numbers, read_numbers
from demsweep.tables.table import Table


@dataclass(frozen=True, eq=False)
class Features:
    """An array (rows, columns) for each table. A categorical column holds codes, which the tables share."""

    points: tuple[NDArray[np.float64], ...]
    columns: tuple[str, ...]
    categorical: tuple[int, ...]


def read_features(
    tables: Sequence[Table],
    *,
    reserved: Collection[str],
    columns: Sequence[str] | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> Features:
    """Read the chosen columns in the first table's order. `reserved` names those with another job, such as labels."""
    first = tables[0]
    ignored = [*reserved, *expand(ignore, tables, "ignore")]
    declared = {first.find(name) for name in expand(categorical, tables, "categorical")}
    offered = [without(table, ignored) for table in tables]
    if columns is None:
        chosen, vouched = offered[0], set()
    else:
        listed = {first.require(name, "listed in `columns`") for name in expand(columns, tables, "columns")}
        chosen = [name for name in offered[0] if name in listed]
        vouched = {first.find(name) for name in ([columns] if isinstance(columns, str) else columns)}
    if not chosen:
        raise InputError(f"{first.name} has no column left to measure distances on. Check `columns` and `ignore`.")
    names = [chosen] + [
        _counterparts(first, chosen, offered[0], table, own, strict=columns is None)
        for table, own in zip(tables[1:], offered[1:], strict=True)
    ]

    points = tuple(np.empty((len(table), len(chosen))) for table in tables)
    coded = []
    for j, name in enumerate(chosen):
        places = [(table, own[j]) for table, own in zip(tables, names, strict=True)]
        values, is_coded = _read_column(places, declared=name in declared, vouched=name in vouched or len(chosen) == 1)
        coded += [j] * is_coded
        for array, column in zip(points, values, strict=True):
            array[:, j] = column
    return Features(points, tuple(chosen), tuple(coded))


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


def _counterparts(
    first: Table, chosen: list[str], offered: list[str], table: Table, own: list[str], *, strict: bool
) -> list[str]:
    """The other table's names for the chosen columns: by name, or by position if either has no header."""
    if not (first.has_header and table.has_header):
        if len(own) == len(offered):
            by_position = dict(zip(offered, own, strict=True))
            return [by_position[name] for name in chosen]
        if strict:
            raise InputError(
                f"{table.name} has {len(own)} columns of measurements, but {first.name} has {len(offered)}. "
                "Without a header, columns are matched by position: give both the same ones, or add headers."
            )
    names = [table.require(name, f"which {first.name} has; add it, or leave it out with `ignore`") for name in chosen]
    if strict and (extra := sorted(set(own) - set(names))):
        raise InputError(
            f"{table.name} has a column {extra[0]!r} that {first.name} lacks. Leave it out with `ignore`, "
            "or name it as `group` or `truth` if it holds runs or labels."
        )
    return names


def _read_column(
    places: list[tuple[Table, str]], *, declared: bool, vouched: bool
) -> tuple[list[NDArray[np.float64]], bool]:
    if declared:
        return _read_categories(places), True
    for table, column in places:
        refuse_dates(table, column)
    if not holds_numbers(*places[0]):
        if not vouched:
            refuse_names(*places[0])
        return _read_categories(places), True
    values = [read_numbers(table, column) for table, column in places]
    if not vouched:
        refuse_counters(*places[0], values[0])
    return values, False


def _read_categories(places: list[tuple[Table, str]]) -> list[NDArray[np.float64]]:
    read = [read_spellings(table, column) for table, column in places]
    for (table, column), (codes, spellings) in zip(places, read, strict=True):
        if "" in spellings:
            raise InputError(
                f"{table.at(int(np.argmax(codes == spellings.index(''))), column)}: the value is missing. "
                "Fill it in (a word such as 'unknown' will do), or leave the column out with `ignore`."
            )
    keys = sorted({label_key(spelling) for _, spellings in read for spelling in spellings})
    levels = {key: float(level) for level, key in enumerate(keys)}
    return [np.array([levels[label_key(spelling)] for spelling in spellings])[codes] for codes, spellings in read]
