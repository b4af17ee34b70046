"""Telling a cell that does not apply from code that raises `NotApplicable` for only some of its runs.

A mean over the runs that remain would be a mean over the easier ones. So a cell is either whole or empty.
"""

from typing import Any, Literal

from demsweep.errors import InputError, SweepError
from demsweep.problems.base import Problem
from demsweep.problems.cells import Request
from demsweep.spec.values import Point
from demsweep.usercode.sandbox import Fault, is_inapplicable

Extent = Literal["empty cell", "empty point"]

_TELLING_RUNS = (0, 1, 2, 3, 64, 128, 192, 256)
"""A cell is empty if each of these raises. They lie in several batches, and do not depend on the spec's `runs`."""

ONLY_SOME_RUNS = (
    "NotApplicable was raised for some of a cell's runs and not for others. It is for a setting that does not apply "
    "whatever the data, so let it depend on the axes alone. To leave out single runs, let the decider return NaN, and "
    'set on_error = "record".'
)


def extent_of(problem: Problem[Any], point: Point, decider: str | None) -> Extent | None:
    """What does not apply, once `NotApplicable` has been raised here. None if some runs are answered."""
    if all(_lacks_data(problem, point, run) for run in _TELLING_RUNS):
        return "empty point"
    requests = (Request(point, decider, range(run, run + 1)) for run in _TELLING_RUNS)
    if decider is not None and all(_is_from_decider(problem.plain.results([each])[0]) for each in requests):
        return "empty cell"
    return None


def _is_from_decider(outcome: object) -> bool:
    return isinstance(outcome, Fault) and is_inapplicable(outcome) and not _is_from_measuring(outcome)


def _is_from_measuring(fault: Fault) -> bool:
    return fault.path == "distance" or fault.path.startswith("measures.")


def _lacks_data(problem: Problem[Any], point: Point, run: int) -> bool:
    """Whether the world or a simulator raises `NotApplicable` for this run."""
    try:
        if problem.scenario.has_code:
            problem.scenario.contents(point, range(run, run + 1))
    except (InputError, SweepError) as error:
        return is_inapplicable(error)
    return False


def as_refusal(fault: Fault) -> Fault:
    """For a `NotApplicable` that leaves no cell empty."""
    message = ONLY_SOME_RUNS
    if _is_from_measuring(fault):
        message = "it raised NotApplicable, which only a world or a decider can. Return NaN for no value."
    refusal = Fault(message, "refusal", fault.trace)
    refusal.path, refusal.run = fault.path, fault.run
    return refusal


def why_unprepared(error: Exception) -> str | None:
    """Why there is no threshold or model. None if it does not apply, as its very first call must then have shown."""
    if not isinstance(error, Fault) or not is_inapplicable(error):
        return str(error)
    return ONLY_SOME_RUNS if error.run else None
