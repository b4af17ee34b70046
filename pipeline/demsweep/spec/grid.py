"""The [grid] table."""

import math
from collections import Counter
from fractions import Fraction
from itertools import pairwise
from typing import Any

from demsweep.errors import InputError
from demsweep.spec.expressions import parse_expression
from demsweep.spec.fields import MAX_NAME, Fields
from demsweep.spec.values import AxisValue, number, shown

MAX_AXES = 16
MAX_POINTS = 1_000_000


def parse_grid(grid: Fields) -> dict[str, tuple[AxisValue, ...]]:
    if len(grid.table) > MAX_AXES:
        raise InputError(f"grid: there are {len(grid.table)} axes. Use at most {MAX_AXES}.")
    axes: dict[str, tuple[AxisValue, ...]] = {}
    for name in grid.table:
        _check_name(name)
        axes[name] = _axis(grid, name)
        if (points := math.prod(map(len, axes.values()))) > MAX_POINTS:
            raise InputError(f"grid: {points:,} points or more are past the limit of {MAX_POINTS:,}. Use fewer values.")
    return axes


def axis_titles(grid: Fields) -> dict[str, str]:
    tables = {name: grid.child(name) for name, given in grid.table.items() if isinstance(given, dict)}
    titles = {name: axis.text("label", name) for name, axis in tables.items() if "label" in axis or "units" in axis}
    return {
        name: f"{title} ({tables[name].text('units')})" if "units" in tables[name] else title
        for name, title in titles.items()
    }


def _check_name(name: str) -> None:
    begins_well = name[:1].isalpha() or (name.startswith("_") and not name.startswith(("__", "_axis_")))
    if not begins_well or name != name.strip() or set(name) & set("/\\=") or not name.isprintable():
        raise InputError(f"grid: {shown(name)} cannot name an axis. Begin with a letter, and leave out / \\ and =.")
    if len(name.encode()) > MAX_NAME:
        raise InputError(f"grid: the name {shown(name)} is too long. Keep it to {MAX_NAME} bytes.")


def _axis(grid: Fields, name: str) -> tuple[AxisValue, ...]:
    path, given = grid.where(name), grid.get(name)
    if isinstance(given, dict) and "values" in given:
        grid.child(name).allow("values", "label", "units")
        given = given["values"]
    items = given if isinstance(given, list) else [given]
    if any(map(_is_name, items)):
        return _names(items, path)
    values = _spaced(Fields(given, path)) if isinstance(given, dict) else [_value(item, path) for item in items]
    if not values:
        raise InputError(f"{path}: the list is empty. Give at least one value.")
    values = sorted(value + 0.0 for value in values)
    for low, high in pairwise(values):
        if math.isclose(low, high, rel_tol=1e-14):
            raise InputError(f"{path}: the value {high:.15g} is repeated. List each value once.")
    return tuple(values)


def _is_name(item: object) -> bool:
    if not isinstance(item, str):
        return isinstance(item, bool)
    try:
        parse_expression(item, (), "")
    except InputError:
        return True
    return False


def _names(items: list[Any], path: str) -> tuple[AxisValue, ...]:
    name = next(filter(_is_name, items))
    if others := [item for item in items if type(item) is not type(name)]:
        raise InputError(
            f"{path}: {shown(name)} is no number, and {shown(others[0])} is not of its kind. An axis holds only "
            "numbers, only names, or only true and false. Correct it, or give every value a name in quotes."
        )
    for item, count in Counter(items).items():
        if count > 1:
            raise InputError(f"{path}: the value {shown(item)} is repeated. List each value once.")
        if isinstance(item, str) and (not item.strip() or len(item) > MAX_NAME or not item.isprintable()):
            raise InputError(f"{path}: {shown(item)} is no name. Use 1 to {MAX_NAME} printable characters.")
    return tuple(items)


def _value(item: object, path: str) -> float:
    value = number(item, {}, path)
    if not isinstance(value, float) or not math.isfinite(value):
        raise InputError(f"{path}: {shown(item)} is not allowed. Grid values are finite numbers.")
    return value


def _spaced(axis: Fields) -> list[float]:
    axis.allow("start", "stop", "num", "spacing", "values", "label", "units")
    start, stop = (_value(axis.get(key), axis.where(key)) for key in ("start", "stop"))
    count = axis.whole("num", 1, MAX_POINTS)
    steps = max(count - 1, 1)
    if axis.choice("spacing", ("linear", "log"), "linear") == "log":
        if min(start, stop) <= 0:
            raise InputError(f"{axis.path}: log spacing needs start and stop above 0. Change them, or list the values.")
        first, last = math.log10(start), math.log10(stop)
        return [float(f"{10 ** (first + (last - first) * step / steps):.12g}") for step in range(count)]
    # In exact decimals, so that the fourth of 0, 0.1, ... is the float 0.3.
    low, high = Fraction(repr(start)), Fraction(repr(stop))
    return [float(low + (high - low) * step / steps) for step in range(count)]
