"""Rates of error in arrays of labels, bits or whole numbers."""

from typing import Any, Literal

from demsweep.analysis.measures import choices
from demsweep.analysis.measures.base import Measure, given_by, having, naming
from demsweep.analysis.measures.estimators import VALUES, require_shape_of
from demsweep.analysis.measures.numbers import doubles
from demsweep.analysis.named import Named
from demsweep.analysis.runs import Runs
from demsweep.cubes.results import Results
from demsweep.errors import InputError
from demsweep.stored import StoredLoss


def error_rate(results: Results, by: Any = None) -> Measure:
    """The share of runs with any wrong element."""
    return _errors(results, "error_rate", "any")


def element_error_rate(results: Results, by: Any = None) -> Measure:
    """The share of all elements that are wrong."""
    return _errors(results, "element_error_rate", "mean")


def _errors(results: Results, name: str, gather: Literal["any", "mean"]) -> Measure:
    has_labels = "truth_label" in results.variables
    truth, decision = ("truth_label", "decision_label") if has_labels else VALUES
    is_discrete = has_labels or (truth in results.variables and results.given_dtype(truth).kind in "biu")
    able = [
        index for index in having(results, decision) if has_labels or results.given_dtype(decision, index).kind in "biu"
    ]
    if results.components and not (is_discrete and len(able) > len(naming(results))):
        return choices.error_rate(results)
    if not is_discrete:
        raise InputError(
            f"{name} needs a truth that is a name, a boolean or a whole number, or an array of those, and this world's "
            "is none. If its floats stand for such, return them with `.astype(int)`. Else choose another measure."
        )
    returned = "labels" if has_labels else "booleans or whole numbers, and no floats,"
    fields = given_by(results, name, able, f"{returned} as its decision")
    require_shape_of(results, name, truth, decision)
    period = None if has_labels else StoredLoss(results).period

    def wrong(runs: Runs) -> Named:
        if period is None:
            return 1.0 * (runs[decision] != runs[truth])
        return 1.0 * ((doubles(runs[decision]) - doubles(runs[truth])) % period != 0)

    skips = {decision: able, truth: having(results)}
    return Measure((truth, decision), wrong, (0, 1), gather=gather, skips=skips, compares=(truth, decision), **fields)
