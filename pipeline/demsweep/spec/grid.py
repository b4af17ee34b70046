"""The [grid] table."""

import math
import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import Any

from demsweep.errors import InputError
from demsweep.spec.axis import LARGEST_EXACT_FLOAT, Axis, Tuple
from demsweep.spec.expressions import parse_expression
from demsweep.spec.fields import MAX_NAME, Fields
from demsweep.spec.values import number, shown

MAX_AXES = 16
MAX_POINTS = 1_000_000

_SURELY_ARITHMETIC = re.compile(r"\*\*|\w\(| \* |\bpi\b.|.\bpi\b|^\d / \d+$")
"""A power, a call, a spaced product, a multiple of pi, or a small fraction such as "1 / 3"."""


def parse_grid(grid: Fields) -> dict[str, Axis]:
    if len(grid.table) > MAX_AXES:
        raise InputError(f"grid: there are {len(grid.table)} axes. Use at most {MAX_AXES}.")
    axes: dict[str, Axis] = {}
    for name in grid.table:
        check_name(name, "grid", "an axis")
        try:
            axes[name] = _axis(grid, name)
        except InputError:
            if may_be_names(given := grid.get(name)) and len(set(_items(given))) == len(_items(given)):
                raise ambiguous(name, given) from None
            raise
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


def check_name(name: str, table: str, what: str) -> None:
    begins_well = name[:1].isalpha() or (name.startswith("_") and not name.startswith(("__", "_axis_")))
    if not begins_well or name != name.strip() or set(name) & set("/\\=") or not name.isprintable():
        raise InputError(f"{table}: {shown(name)} cannot name {what}. Begin with a letter, and leave out / \\ and =.")
    if len(name.encode()) > MAX_NAME:
        raise InputError(f"{table}: the name {shown(name)} is too long. Keep it to {MAX_NAME} bytes.")


def _axis(grid: Fields, name: str) -> Axis:
    path, given = grid.where(name), grid.get(name)
    if is_spaced(given):
        values = _spaced(Fields(given, path))
        axis = Axis.of(list(map(int, values)) if all(map(_is_small_and_whole, values)) else values)
    else:
        if isinstance(given, dict):
            grid.child(name).allow("values", "label", "units")
        if not (items := _items(given)):
            raise InputError(f"{path}: the list is empty. Give at least one value.")
        if any(map(_is_no_number, items)):
            check_kinds(items, path, _is_no_number)
            axis = Axis.of([as_written(item, path) for item in items])
        else:
            axis = Axis.of([_number(item, path) for item in items])
    _check_coordinates(axis, path)
    return axis


def is_spaced(given: Any) -> bool:
    return isinstance(given, dict) and "values" not in given


def _is_small_and_whole(value: float) -> bool:
    return value.is_integer() and abs(value) <= LARGEST_EXACT_FLOAT


def _items(given: Any) -> list[Any]:
    values = given["values"] if isinstance(given, dict) else given
    return values if isinstance(values, list) else [values]


def _is_no_number(item: object) -> bool:
    if not isinstance(item, str):
        return type(item) not in (int, float)
    try:
        parse_expression(item, (), "")
    except InputError:
        return True
    return False


def check_kinds(items: list[Any], path: str, is_no_number: Callable[[Any], bool]) -> None:
    """One word among numbers is more likely a slip than a name. Beside None or a tuple, values are meant to differ."""
    first = next(filter(is_no_number, items))
    others = [item for item in items if type(item) is not type(first)]
    if others and all(isinstance(item, str | int | float) for item in items):
        raise InputError(
            f"{path}: {shown(first)} is no number, and {shown(others[0])} is not of its kind. Correct it, or write a "
            'name that stands among other values as { text = "..." }.'
        )


def as_written(item: Any, path: str) -> Any:
    match item:
        case {"text": str(text)} if len(item) == 1:
            return text
        case {"tuple": list(items)} if len(item) == 1:
            return Tuple(as_written(items, path))
        case dict():
            raise InputError(
                f"{path}: a table cannot be a value of an axis. List names, and choose by them: "
                '{ by = "AXIS", NAME = ..., ... }.'
            )
        case list():
            return tuple(as_written(part, path) for part in item)
    return _number(item, path) if isinstance(item, float) else item


def _number(item: str | float, path: str) -> float:
    """An int stays one, as does arithmetic on ints without a division."""
    if isinstance(item, str):
        return replace(parse_expression(item, (), path), axes={}).at({})
    number(item, {}, path)
    return item + 0  # which turns -0.0 into 0.0


def _check_coordinates(axis: Axis, path: str) -> None:
    repeated = [value for value, count in Counter(axis).items() if count > 1]
    if isinstance(axis[0], float) and float in axis.types:
        repeated += [high for low, high in pairwise(map(float, axis)) if math.isclose(low, high, rel_tol=1e-14)]
    for value in repeated:
        text = f"{value:.15g}" if isinstance(value, float) else shown(value)
        raise InputError(f"{path}: the value {text} is repeated. List each value once.")
    check_names_on(axis, path)


def check_names_on(axis: Axis, path: str) -> None:
    for name in axis:
        if isinstance(name, str) and (not name.strip() or len(name) > MAX_NAME or not name.isprintable()):
            raise InputError(f"{path}: {shown(name)} is no name. Use 1 to {MAX_NAME} printable characters.")


def may_be_names(given: Any) -> bool:
    """Whether an axis lists only text that is arithmetic, yet could as well be names, as "18-24" and "1e3" could."""
    items = [] if is_spaced(given) else _items(given)
    is_arithmetic = bool(items) and all(isinstance(item, str) and not _is_no_number(item) for item in items)
    return is_arithmetic and not any(map(_SURELY_ARITHMETIC.search, items))


def ambiguous(name: str, given: Any) -> InputError:
    first = _items(given)[0]
    return InputError(
        f"grid.{name}: {first!r} is ambiguous, since it could be a name or arithmetic. For names, write it as "
        f'{{ text = "{first}" }}. For numbers, write one of the values as a plain number, without quotes.'
    )


def written(value: Any) -> Any:
    """A value of an axis, as a document has it."""
    if isinstance(value, Tuple):
        return {"tuple": written(value.items)}
    return list(map(written, value)) if isinstance(value, tuple) else value


def listing(axis: Axis) -> list[Any]:
    """The list that is read as this very axis."""
    if axis.types == {str} and any(map(_is_no_number, axis)):
        return list(axis)
    return [{"text": value} if isinstance(value, str) else written(value) for value in axis.arguments.values()]


def _end(item: object, path: str) -> float:
    value = number(item, {}, path)
    if not isinstance(value, float) or not math.isfinite(value):
        raise InputError(f"{path}: {shown(item)} is not allowed. Give a finite number, or list the values.")
    return value


def _spaced(axis: Fields) -> list[float]:
    axis.allow("start", "stop", "num", "spacing", "values", "label", "units")
    start, stop = (_end(axis.get(key), axis.where(key)) for key in ("start", "stop"))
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
