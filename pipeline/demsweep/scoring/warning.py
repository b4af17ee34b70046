"""Warnings that point at the line which called `score`."""

import inspect
import warnings
from collections.abc import Sequence

from demsweep.errors import DemsweepWarning

_MOST_LISTED = 8


def warn(message: str) -> None:
    """Issue a `DemsweepWarning` in the name of the nearest caller outside this package."""
    frame, stacklevel = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(message, DemsweepWarning, stacklevel=stacklevel)


def first_few(items: Sequence[str]) -> str:
    """For a warning: the first items, and how many more there are."""
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(items[:_MOST_LISTED]) + more
