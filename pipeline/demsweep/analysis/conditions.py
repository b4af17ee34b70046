"""The values of an axis, and the listed settings, that meet the conditions of a `where`."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.arguments import items_in, listed, names_in, number
from demsweep.cubes.settings import Settings
from demsweep.errors import InputError, suggest
from demsweep.spec.axis import position_named
from demsweep.spec.values import spelling

Where = Mapping[str, Any]

_ROUNDING = 1e-9
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def indices_on(axis: str, values: NDArray[Any], given: Any, option: str = "where") -> NDArray[np.intp]:
    """Of the values that are asked for, in the axis's own order."""
    if values.dtype.kind in "iuf":
        numbers = values if values.dtype.kind == "i" else values.astype(float)
        found = [index for item in items_in(given) for index in _numbers_matching(axis, numbers, item, option)]
    else:
        found = _names_matching(axis, values, given, option)
    if not found:
        raise InputError(f"{option}: the list for {axis} is empty. Give at least one value.")
    return np.unique(found)


def rows_where(rows: Settings, where: Where, among: NDArray[np.intp], option: str = "where") -> NDArray[np.intp]:
    """Those among these rows that have one of the wanted values in each column that `where` names."""
    asked = [name for name in rows.columns if name in where]
    for name in asked:
        column = rows.columns[name]
        found = among[np.isin(column.codes[among], indices_on(name, column.values, where[name], option))]
        if not len(found):
            others = [other for other in (rows.dimension, *asked[: asked.index(name)]) if other in where]
            there = list(map(spelling, column.values[np.unique(column.codes[among])][:30].tolist()))
            raise InputError(
                f"{option}: no listed setting has that {name} together with that {' and '.join(others)}. There, choose "
                f"{name} from: {', '.join(there)}"
            )
        among = found
    return among


def one_each(rows: Settings, at: Where, option: str) -> Where:
    """`at`, once it is known to have a single value for each column that it names."""
    for name in rows.columns:
        if name in at and (count := len(indices_on(name, rows.columns[name].values, at[name], option))) > 1:
            raise InputError(f"{option}: {name} has {count:,} values here. Give one.")
    return at


def partners_at(rows: Settings, at: Where, option: str) -> NDArray[np.intp]:
    """For each row, the one that has these values and agrees with it in the other columns, or -1."""
    chosen = rows_where(rows, one_each(rows, at, option), np.arange(len(rows)), option)
    first, kinds = rows.kinds([name for name in rows.columns if name not in at])
    partners = np.full(len(first), -1, np.intp)
    partners[kinds[chosen]] = chosen
    return partners[kinds]


def _names_matching(axis: str, values: NDArray[Any], given: Any, option: str) -> list[int]:
    known = [str(value) for value in values.tolist()]
    if any(isinstance(item, slice) for item in listed(given)):
        raise InputError(f"{option} {axis}: a range needs an axis of numbers. List some of: {', '.join(known[:30])}.")
    exact = {name: position for position, name in enumerate(known)}
    if all(isinstance(item, str) and item in exact for item in listed(given)) and values.dtype.kind == "O":
        whole = exact.get(str(given)) if isinstance(given, tuple | list) else None
        return [exact[item] for item in listed(given)] if whole is None else [whole]
    if isinstance(given, tuple | list) and (position := position_named(known, given)) is not None:
        return [position]
    positions = [(item, position_named(known, item)) for item in listed(given)]
    names = names_in([item if position is None else known[position] for item, position in positions], known)
    if values.dtype.kind == "b":
        names = [str(_BOOLEANS.get(name.casefold(), name)) for name in names]
    for name in names:
        if name not in known:
            raise InputError(f"{option}: {axis} has no value {name!r}. {suggest(name, known)}")
    return [known.index(name) for name in names]


def _numbers_matching(axis: str, values: NDArray[Any], item: Any, option: str) -> list[int]:
    def snapped(given: Any) -> float:
        """0.1 + 0.2 means the grid's 0.3."""
        if values.dtype.kind == "i" and re.fullmatch(r"\s*-?[0-9]{1,30}\s*", str(given)):
            return int(given)
        if math.isinf(value := number(given, f"{option} {axis}")):
            return value
        nearest: float = values[np.abs(values - value).argmin()].item()
        return nearest if math.isclose(nearest, value, rel_tol=_ROUNDING) else value

    if isinstance(item, str) and len(ends := re.split(r":|\.\.", item)) == 2:
        item = slice(*(end.strip() or None for end in ends))
    if isinstance(item, slice):
        if item.step is not None:
            raise InputError(f"{option} {axis}: a range takes no step. List the values instead.")
        low = -math.inf if item.start is None else snapped(item.start)
        high = math.inf if item.stop is None else snapped(item.stop)
        wanted = f"from {spelling(low)} to {spelling(high)}"
    else:
        low = high = snapped(item)
        wanted = spelling(low)
    if not len(found := np.flatnonzero((values >= low) & (values <= high))):
        start = max(0, min(int(np.searchsorted(values, low)) - 30, len(values) - 60))
        near = (["..."] if start > 0 else []) + list(map(spelling, values[start : start + 60].tolist()))
        if start + 60 < len(values):
            near.append("...")
        raise InputError(f"{option}: {axis} has no value {wanted}. Choose from: {', '.join(near)}")
    return list(found)
