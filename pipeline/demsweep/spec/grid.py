"""The [grid] table."""

import math
from fractions import Fraction
from itertools import pairwise

from demsweep.errors import InputError
from demsweep.spec.fields import MAX_NAME, Fields
from demsweep.spec.values import number, shown

MAX_AXES = 16
MAX_POINTS = 1_000_000

# The cube's variables and dimensions, and the columns of what the commands print.
RESERVED = frozenset(
    {"component", "decider", "decision", "dem", "demsweep", "distance", "floor", "hypothesis", "member", "run"}
    | {"run_size", "run_weight", "score", "stderr", "truth", "unknown", "zarr.json"}
    | {"difference", "excess", "measure", "quantile", "regret", "runs", "verdict", "winner"}
)


def parse_grid(grid: Fields) -> dict[str, tuple[float, ...]]:
    if len(grid.table) > MAX_AXES:
        raise InputError(f"grid: there are {len(grid.table)} axes. Use at most {MAX_AXES}.")
    axes: dict[str, tuple[float, ...]] = {}
    for name in grid.table:
        _check_name(name)
        axes[name] = _axis(grid, name)
        if (points := math.prod(map(len, axes.values()))) > MAX_POINTS:
            raise InputError(f"grid: {points:,} points or more are past the limit of {MAX_POINTS:,}. Use fewer values.")
    return axes


def _check_name(name: str) -> None:
    if name.casefold() in RESERVED:
        raise InputError(f"grid.{name}: the cube or its tables use that name themselves. Rename the axis.")
    begins_well = name[:1].isalpha() or (name.startswith("_") and not name.startswith(("__", "_axis_")))
    if not begins_well or name != name.strip() or set(name) & set("/\\=") or not name.isprintable():
        raise InputError(f"grid: {shown(name)} cannot name an axis. Begin with a letter, and leave out / \\ and =.")
    if len(name.encode()) > MAX_NAME:
        raise InputError(f"grid: the name {shown(name)} is too long. Keep it to {MAX_NAME} bytes.")


def _axis(grid: Fields, name: str) -> tuple[float, ...]:
    path, given = grid.where(name), grid.get(name)
    if isinstance(given, dict):
        values = _spaced(grid.child(name))
    else:
        values = [_value(item, path) for item in (given if isinstance(given, list) else [given])]
    if not values:
        raise InputError(f"{path}: the list is empty. Give at least one value.")
    values = sorted(value + 0.0 for value in values)
    for low, high in pairwise(values):
        if math.isclose(low, high, rel_tol=1e-14):
            raise InputError(f"{path}: the value {high:.15g} is repeated. List each value once.")
    return tuple(values)


def _value(item: object, path: str) -> float:
    value = number(item, (), path)
    if not isinstance(value, float) or not math.isfinite(value):
        raise InputError(f"{path}: {shown(item)} is not allowed. Grid values are finite numbers.")
    return value


def _spaced(axis: Fields) -> list[float]:
    axis.allow("start", "stop", "num", "spacing")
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
