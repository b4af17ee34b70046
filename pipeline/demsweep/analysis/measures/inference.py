"""Measures of intervals and tests. A decider that gives only a standard error gets Wald's."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demsweep.analysis.arguments import number
from demsweep.analysis.measures.base import CENTRE, Measure, by_decider, given_by, having, is_labelled, naming
from demsweep.analysis.measures.choices import rejecting_decision
from demsweep.analysis.measures.estimators import VALUES, error_of, of_errors, require_shape_of
from demsweep.analysis.measures.numbers import doubles, require_real, wrapped
from demsweep.analysis.named import Named, stack, where
from demsweep.analysis.runs import Runs
from demsweep.cubes.results import Results
from demsweep.errors import InputError
from demsweep.stored import StoredLoss

USUAL_ALPHA = 0.05
_INTERVAL = '{"decision": ..., "low": number, "high": number}, or {"decision": ..., "se": number}'


@dataclass(frozen=True)
class Wald:
    """Intervals of the decision ± a quantile × `se`. The quantile is Student's for a decider that gives `df`."""

    results: Results
    deciders: list[int]
    alpha: float

    @classmethod
    def of(cls, results: Results, measure: str, alpha: Any, *, besides: list[int]) -> "Wald":
        wald = cls(results, sorted({*having(results, "se", "decision_value")} - {*besides}), _checked_alpha(alpha))
        if wald.deciders:
            require_real(results, measure, *wald.skips)
            require_shape_of(results, measure, "decision_value", *wald.skips)
        return wald

    @property
    def skips(self) -> dict[str, list[int]]:
        having_it = {name: having(self.results, name) for name in ("decision_value", "se", "df")}
        needs = {name: [index for index in able if index in self.deciders] for name, able in having_it.items()}
        return {name: deciders for name, deciders in needs.items() if deciders}

    def half_width(self, runs: Runs) -> Named:
        from scipy.special import ndtri, stdtrit

        quantile = Named(-ndtri(self.alpha / 2))
        if "df" in self.skips:
            # Student's quantile is slow, and most runs have the same df.
            distinct, places = np.unique(runs["df"].values, return_inverse=True)
            student = -stdtrit(distinct.astype(float), self.alpha / 2)[places].reshape(runs["df"].values.shape)
            quantile = where(_among(runs, self.skips["df"]), Named(student, *runs["df"].dims), quantile)
        return quantile * doubles(runs["se"])


def interval_ends(results: Results, measure: str, alpha: Any) -> tuple[Callable[[Runs], list[Named]], Measure]:
    """A function that gives each run's low and high end, and the measure of the distance between them."""
    stated, period = having(results, "low", "high"), StoredLoss(results).period
    wald = Wald.of(results, measure, alpha, besides=stated)
    fields = given_by(results, measure, [*stated, *wald.deciders], _INTERVAL)
    if stated:
        require_real(results, measure, "low", "high")
        require_shape_of(results, measure, "low", "high", *["decision_value"] * bool(wald.deciders))

    def ends(runs: Runs) -> list[Named]:
        if not wald.deciders:
            low, high = doubles(runs["low"]), doubles(runs["high"])
        else:
            middle, half = doubles(runs["decision_value"]), wald.half_width(runs)
            low, high = middle - half, middle + half
            if stated:
                low, high = (
                    where(_among(runs, stated), runs[name], end) for name, end in (("low", low), ("high", high))
                )
        # An arc from 350 to 10 passes through 0.
        return [low, high if period is None else where(high < low, low + (high - low) % period, high)]

    def length(runs: Runs) -> Named:
        low, high = ends(runs)
        return high - low

    skips = wald.skips | (dict.fromkeys(("low", "high"), stated) if stated else {})
    notes = []
    if alpha is not None and stated:
        names = ", ".join(results.deciders[index] for index in stated)
        notes.append(f"alpha does not bear on the {measure} of intervals that a decider gives itself: {names}.")
    return ends, Measure(tuple(skips), length, skips=skips, notes=tuple(notes), **fields)


def ends_less_truth(results: Results, alpha: Any) -> Callable[[Runs], Named]:
    """A function that gives each run's interval as seen from its truth, with the two ends along `term`."""
    ends, period = interval_ends(results, "coverage", alpha)[0], StoredLoss(results).period

    def seen(runs: Runs) -> Named:
        errors = stack(ends(runs), "term") - doubles(runs["truth_value"])
        return errors if period is None else errors - period * np.rint(errors.mean("term") / period)

    return seen


def width(results: Results, alpha: Any = None) -> Measure:
    return interval_ends(results, "width", alpha)[1]


def coverage(results: Results, alpha: Any = None, *, name: str = "coverage") -> Measure:
    (ends, of_width), period = interval_ends(results, name, alpha), StoredLoss(results).period
    if "truth_value" not in results.variables:
        raise InputError(f"{name} needs a truth that is a number or an array. Let the world return (data, number).")
    require_real(results, name, "truth_value")
    require_shape_of(results, name, "truth_value", shaped := "low" if "low" in of_width.skips else "decision_value")

    def covered(runs: Runs) -> Named:
        (low, high), target = ends(runs), doubles(runs["truth_value"])
        if CENTRE in runs.variables:
            target = target + runs[CENTRE]
        is_inside = (low <= target) & (target <= high) if period is None else (target - low) % period <= high - low
        return doubles(is_inside)

    skips = {**of_width.skips, "truth_value": having(results)}
    # Where terms have labels, only some of them may have an interval.
    compares = None if shaped == "low" and is_labelled(results, "truth_value") else ("truth_value", shaped)
    return replace(of_width, variables=tuple(skips), evaluate=covered, bounds=(0, 1), skips=skips, compares=compares)


def bias_eliminated_coverage(results: Results, alpha: Any = None) -> Measure:
    """The share of intervals that hold the truth plus the bias. Where the truth is fixed, that is the mean decision."""
    name = "bias_eliminated_coverage"
    plain, errors = coverage(results, alpha, name=name), of_errors(results, name)
    able = set(plain.deciders or having(results)).intersection(having(results, "decision_value"))
    skips = {**plain.skips, **errors["skips"]}
    fields = given_by(results, name, able, _INTERVAL)
    return replace(plain, variables=tuple(skips), centre=error_of(results), skips=skips, compares=VALUES, **fields)


def rejection(results: Results, alpha: Any = None) -> Measure:
    """By the decision itself unless `alpha` is given, else by `p_value`, and else by Wald's test against 0."""
    rejecting, period = rejecting_decision(results), StoredLoss(results).period
    deciding = naming(results) if alpha is None and rejecting is not None else []
    flagging = _deciding_by_element(results) if alpha is None and not deciding else []
    decided = deciding + flagging
    # A p-value is only compared with a level that the user chose, or that Wald's test would have had.
    testing = [index for index in having(results, "p_value", *["se"] * (alpha is None)) if index not in decided]
    wald = Wald.of(results, "rejection", alpha, besides=decided + testing)
    if alpha is None and not (decided or testing or wald.deciders):
        remedy = "give `alpha` to reject by the output p_value"
        if "p_value" not in results.outputs:
            remedy = 'return {"decision": ..., "p_value": number} and give `alpha`, or return an output `se`'
        raise InputError(
            f"rejection needs decisions that are True or False, or two hypotheses. Let a decider return a boolean, "
            f"or {remedy}."
        )
    returned = '{"decision": ..., "p_value": number}, or an output `se`'
    fields = given_by(
        results,
        "rejection" if alpha is None else "rejection with alpha",
        [*decided, *testing, *wald.deciders],
        "True or False as its decision" if decided else returned,
    )
    if testing and wald.deciders:
        require_shape_of(results, "rejection", "decision_value", "p_value")
    # As a single, 0.05 is a little more than it is as a double.
    levels = {
        index: float(np.result_type(results.given_dtype("p_value", index), 1.0).type(wald.alpha)) for index in testing
    }

    def rejected(runs: Runs) -> Named:
        rejects = runs["decision"] == rejecting if deciding else Named(False)
        if flagging:
            rejects = runs["decision_value"] == 1
        if testing:
            by_p_value = doubles(runs["p_value"]) <= by_decider(runs, levels, np.nan)
            rejects = where(_among(runs, testing), by_p_value, rejects)
        if wald.deciders:
            by_wald = abs(wrapped(doubles(runs["decision_value"]), period)) > wald.half_width(runs)
            rejects = where(_among(runs, wald.deciders), by_wald, rejects)
        return 1.0 * rejects

    skips = wald.skips | ({"p_value": testing} if testing else {})
    if flagging:
        skips["decision_value"] = [*flagging, *wald.deciders]
    return Measure((*["decision"] * bool(deciding), *skips), rejected, (0, 1), skips=skips, **fields)


def _deciding_by_element(results: Results) -> list[int]:
    """The deciders that return an array of booleans, one for each of many tests."""
    return [i for i in having(results, "decision_value") if results.given_dtype("decision_value", i).kind == "b"]


def _checked_alpha(alpha: Any) -> float:
    if not 0 < (size := USUAL_ALPHA if alpha is None else number(alpha, "alpha")) < 1:
        raise InputError(f"alpha: {size:g} is not allowed. Give a chance between 0 and 1, such as 0.05.")
    return size


def _among(runs: Runs, deciders: list[int]) -> Named:
    return by_decider(runs, dict.fromkeys(deciders, True), False)
