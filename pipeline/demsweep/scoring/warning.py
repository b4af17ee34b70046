"""Warnings that point at the line which called `score`."""

import inspect
import warnings

from demsweep.errors import DemsweepWarning


def warn(message: str) -> None:
    """Issue a `DemsweepWarning` in the name of the nearest caller outside this package."""
    frame, stacklevel = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, stacklevel = frame.f_back, stacklevel + 1
    warnings.warn(message, DemsweepWarning, stacklevel=stacklevel)
