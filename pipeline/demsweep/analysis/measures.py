"""DEM and the classical measures, each as values of single runs."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis import scores
from demsweep.analysis.answers import texts
from demsweep.analysis.costs import cost_table
from demsweep.analysis.reading import Measure
from demsweep.analysis.selection import index_of, number, shares
from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results, Slab
from demsweep.errors import InputError, suggest

LOSSES = ("dem", "excess", "error_rate", "cost", "squared_loss", "log_loss")
DETECTING = ("detection", "false_alarm", "youden", "roc", "auc")
MEASURES = (*LOSSES, "floor", "confusion", *DETECTING)

_REMEDIES = {"score": "Put `scores = true` at the top of the spec", "floor": "Put `floor = true` in [distance]"}


def build_measure(
    results: Results, name: str, *, cap: Any = None, cost: Any = None, positive: Any = None, false_alarms: Any = None
) -> Measure:
    name = str(name).casefold().replace("-", "_")
    if name not in MEASURES:
        raise InputError(f"measure: {name!r} is not known. {suggest(name, MEASURES)}")
    options = {"cap": (cap, ["dem"]), "cost": (cost, ["cost"]), "positive": (positive, DETECTING)}
    for option, (given, takers) in (options | {"false_alarms": (false_alarms, ["roc"])}).items():
        if given is not None and name not in takers:
            raise InputError(f"{option}: it goes with the measure {' or '.join(takers)}, not {name}. Change either.")
    if name in DETECTING:
        measure = _detecting(results, name, positive, false_alarms)
    elif name == "cost":
        measure = by_table(name, cost_table(results, cost))
    else:
        measure = _plain(results, name) if cap is None else _capped(number(cap, "cap"))
    for variable in set(measure.variables) - set(results.variables):
        remedy = f"{_REMEDIES[variable]} and run it again; the cube keeps what it has."
        if results.recipe["kind"] != "sweep":
            remedy = "`demsweep score` stores none. Choose another measure."
        raise InputError(f"{name} needs each run's {variable}, which this cube does not hold. {remedy}")
    return measure


def error_table(results: Results) -> Floats:
    """(components, hypotheses). A truth that is no candidate can be neither hit nor missed."""
    return np.where(results.right.any(axis=1, keepdims=True), ~results.right, np.nan)


def by_table(name: str, table: Floats) -> Measure:
    known = table[~np.isnan(table)]
    bounds = (known.min(), known.max()) if len(known) else (0, 1)
    return _labelled(name, "decision", lambda it: table[it["component"], it["decision"]], bounds)


def _plain(results: Results, name: str) -> Measure:
    right, hypotheses = results.right, np.arange(len(results.hypotheses))[:, None, None]
    match name:
        case "dem":
            return _loss(name, ("distance",), lambda it: it["distance"])
        case "floor":
            return _loss(name, ("floor",), lambda it: it["floor"][None])
        case "excess":
            # Where every hypothesis is infinitely far, no decision could have done better.
            return _loss(
                name,
                ("distance", "floor"),
                lambda it: np.where(it["distance"] <= it["floor"], 0, it["distance"] - it["floor"]),
            )
        case "error_rate":
            return by_table(name, error_table(results))
        case "squared_loss":
            return _labelled(name, "score", lambda it: scores.squared_loss(it["score"], right[it["component"]]), (0, 1))
        case "log_loss":
            return _labelled(name, "score", lambda it: scores.log_loss(it["score"], right[it["component"]]), None)
    return Measure(
        name,
        ("decision",),
        lambda slab: ((slab.values["decision"][None, :, None] == hypotheses).astype(float), True),
        (0, 1),
        {"decision": texts(results.hypotheses)},
    )


def _capped(cap: float) -> Measure:
    if not 0 < cap < math.inf:
        raise InputError(f"cap: {cap:g} is not allowed. Give a finite loss above 0.")
    return replace(_loss("dem", ("distance",), lambda it: np.minimum(it["distance"], cap)), cap=cap)


def _loss(name: str, variables: tuple[str, ...], loss: Callable[[dict[str, Any]], Floats]) -> Measure:
    return Measure(name, variables, lambda slab: (loss(slab.values)[None, :, None], True), None)


def _labelled(
    name: str, variable: str, loss: Callable[[dict[str, Any]], Floats], bounds: tuple[float, float] | None
) -> Measure:
    """Runs without a label do not count."""
    return Measure(
        name, (variable, "component"), lambda it: (loss(it.values)[None, :, None], it.values["component"] >= 0), bounds
    )


def _detecting(results: Results, name: str, positive: Any, false_alarms: Any) -> Measure:
    """One hypothesis against all the others."""
    chosen = np.array([1]) if len(results.hypotheses) == 2 else np.arange(len(results.hypotheses))
    if positive is not None:
        chosen = np.array([index_of(positive, results.hypotheses, "hypothesis")])
    labels: dict[str, NDArray[Any]] = {"hypothesis": texts(results.hypotheses)[chosen]}
    is_true, defined = results.right.T[chosen], np.where(results.right.any(axis=1), 1.0, np.nan)

    def sides(slab: Slab) -> NDArray[np.bool_]:
        """(2, 1, hypotheses, points, runs): the positive runs, and the negative ones."""
        component = slab.values["component"]
        return np.asarray(np.stack([is_true[:, component], ~is_true[:, component]])[:, None] & (component >= 0))

    def rates(terms: slice, signs: list[int], slab: Slab) -> tuple[Floats, NDArray[np.bool_]]:
        alarms = (slab.values["decision"][:, None] == chosen[:, None, None]) * defined[slab.values["component"]]
        return np.multiply.outer(signs, alarms), sides(slab)[terms]

    def ranked(slab: Slab) -> tuple[Floats, NDArray[np.bool_]]:
        """For the ROC curve, which is no mean, the values are the evidence itself."""
        counts = sides(slab)
        component, done = slab.values["component"][0], np.broadcast_to(slab.done, slab.values["score"].shape[:3])
        weights = np.where(counts[..., 0, :] & done, slab.values.get("run_weight", 1.0), 0.0)
        values = np.full((*weights.shape[:3], 1, len(component)), np.nan)
        for decider, index in np.ndindex(weights.shape[1:3]):
            live = weights[:, decider, index].any(axis=0)
            if not np.isnan(defined[component[live]]).any():
                evidence = scores.evidence_for(slab.values["score"][decider, 0, live], int(chosen[index]))
                own = evidence if name == "roc" else scores.placements(evidence, weights[:, decider, index, live])
                values[:, decider, index, 0, live] = own
        return values, counts

    if name in ("auc", "roc"):
        if name == "roc":
            labels["false_alarm"] = shares(
                np.arange(101) / 100 if false_alarms is None else false_alarms, "false_alarms"
            )
        return Measure(name, ("score", "component"), ranked, (0, 1), labels, terms=2, sorts=True)
    terms, signs = {"detection": (slice(1), [1]), "false_alarm": (slice(1, 2), [1]), "youden": (slice(2), [1, -1])}[
        name
    ]
    bounds = (min(0, *signs), 1)
    return Measure(name, ("decision", "component"), partial(rates, terms, signs), bounds, labels, terms=len(signs))
