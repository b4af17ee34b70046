"""Options as people give them, in Python or as text."""

import math
from collections.abc import Collection, Iterable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError, suggest

Better = Literal["lower", "higher"] | float | None
"""A number is a target to be near. None means that no value is better than another in itself."""

_SIDES: dict[str, Better] = {
    **dict.fromkeys(("lower", "low", "smaller", "less", "min"), "lower"),
    **dict.fromkeys(("higher", "high", "larger", "greater", "more", "max"), "higher"),
}


def listed(given: Any) -> list[Any]:
    if hasattr(given, "tolist") or hasattr(given, "__array__"):
        given = np.asarray(given).tolist()
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def items_in(given: Any) -> list[Any]:
    """Text may list several, with commas."""
    return [item for entry in listed(given) for item in (entry.split(",") if isinstance(entry, str) else [entry])]


def names_in(given: Any, known: Collection[str]) -> list[str]:
    """Commas part names, unless they belong to one."""
    parts = [name for entry in map(str, listed(given)) for name in ([entry] if entry in known else entry.split(","))]
    return [name if name in known else name.strip() for name in parts]


def index_of(name: Any, known: Sequence[str], kind: str) -> int:
    if str(name) not in known:
        raise InputError(f"The cube has no {kind} {name!r}. {suggest(str(name), known)}")
    return known.index(str(name))


def number(given: Any, option: str) -> float:
    try:
        if not isinstance(given, bool) and not math.isnan(value := float(given)):
            return value
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{option}: {given!r} is not a number. Write one such as 0.25.")


def side_of(better: Any) -> Better:
    if isinstance(better, str) and better.casefold() in _SIDES:
        return _SIDES[better.casefold()]
    try:
        if math.isfinite(target := number(better, "better")):
            return target
    except InputError:
        pass
    raise InputError(
        f'better: {better!r} is not allowed. Give "lower", "higher", or a number to be near, such as 0.95.'
    )


def shares(given: Any, option: str) -> NDArray[np.float64]:
    """Sorted numbers from 0 to 1."""
    values = np.unique([number(item, option) for item in items_in(given)])
    if not len(values) or values[0] < 0 or values[-1] > 1:
        raise InputError(f"{option}: give one or more numbers from 0 to 1, such as 0.5,0.9.")
    return values
