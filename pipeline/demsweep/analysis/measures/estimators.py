"""Measures of estimates, as Morris, White and Crowther (2019) define them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.measures.base import Measure, given_by
from demsweep.analysis.named import Named, where
from demsweep.analysis.runs import Runs
from demsweep.cubes.results import Results
from demsweep.errors import InputError
from demsweep.stored import StoredLoss

_VALUES = ("decision_value", "truth_value")
_NUMBERS = "a number as its decision, or an array that always has the same shape"


def bias(results: Results) -> Measure:
    fields = _require_errors(results, "bias")
    return Measure(_VALUES, _error, labels=_coordinates(results, "truth_value"), **fields)


def empirical_se(results: Results) -> Measure:
    fields = given_by(results, "empirical_se", ["decision_value"], _NUMBERS)
    labels = _coordinates(results, "decision_value")
    return Measure(
        ("decision_value",),
        lambda runs: runs["decision_value"],
        (0, math.inf),
        labels,
        summary="sd",
        undefined="there is only one run",
        **fields,
    )


def rmse(results: Results) -> Measure:
    if StoredLoss(results).is_euclidean:
        return Measure(("distance",), lambda runs: runs["distance"] ** 2, (0, math.inf), summary="root_mean")
    fields = _require_errors(results, "rmse")
    return Measure(
        _VALUES, lambda runs: (_error(runs) ** 2).sum("coordinate"), (0, math.inf), summary="root_mean", **fields
    )


def model_se(results: Results) -> Measure:
    fields = given_by(results, "model_se", ["se"], '{"decision": ..., "se": number}')
    return Measure(("se",), lambda runs: runs["se"] ** 2, (0, math.inf), summary="root_mean", skips=("se",), **fields)


def coverage(results: Results) -> Measure:
    fields = given_by(results, "coverage", ["low", "high"], '{"decision": ..., "low": number, "high": number}')
    if "truth_value" not in results.variables or math.prod(map(len, _coordinates(results, "truth_value").values())) > 1:
        raise InputError("coverage needs a truth that is one number. Let the world return (data, number).")

    def covered(runs: Runs) -> Named:
        truth = runs["truth_value"].at(coordinate=0)
        return where((runs["low"] <= truth) & (truth <= runs["high"]), 1.0, 0.0)

    return Measure(("low", "high", "truth_value"), covered, (0, 1), skips=("low", "high"), **fields)


def _error(runs: Runs) -> Named:
    return runs["decision_value"] - runs["truth_value"]


def _require_errors(results: Results, measure: str) -> dict[str, Any]:
    if "truth_value" not in results.variables:
        raise InputError(
            f"{measure} needs a truth that is a number, or an array that always has the same shape. Let a world "
            "return (data, number), or choose another measure, such as dem."
        )
    fields = given_by(results, measure, ["decision_value"], _NUMBERS)
    if list(_coordinates(results, "decision_value")) != list(_coordinates(results, "truth_value")):
        raise InputError(
            f"{measure} needs decisions in the shape of the truth, and these have another. Let the deciders return "
            "one number for each of the truth's."
        )
    return fields


def _coordinates(results: Results, variable: str) -> dict[str, NDArray[Any]]:
    return {dim: np.array(results.labels[dim]) for dim in results.cube.manifest.variables[variable].dims}
