"""How good each measure is as a judge of these deciders, by the criteria of Langford's "Choice of Metrics".

This is `audit`. For DEM and each classical measure it asks whether one run's loss is bounded, whether the losses vary
enough to tell a good decider from a constant one, and whether the ranking would survive other runs. `constants`
supplies the first two and `stability` the third. In the arrays, "group" runs over the selected grid points.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from demsweep.analysis.answers import Answer, texts
from demsweep.analysis.common_runs import lacks_runs
from demsweep.analysis.constants import TRIAL_RUNS, LossScale, PossibleLosses, has_names, possible_losses
from demsweep.analysis.diagnoses import diagnose
from demsweep.analysis.estimates import means
from demsweep.analysis.export import Columns
from demsweep.analysis.measures import Measure, MeasureOptions, build_measure, builtin_measure
from demsweep.analysis.measures.base import Conditional, require_runs
from demsweep.analysis.measures.choices import error_table
from demsweep.analysis.measures.costs import cost_table
from demsweep.analysis.named import Named, stack, where
from demsweep.analysis.notes import on_left_out
from demsweep.analysis.reading import MeasureReader
from demsweep.analysis.runs import Runs
from demsweep.analysis.selection import Selection, Where, select
from demsweep.analysis.sources import Source, opened
from demsweep.analysis.stability import stability
from demsweep.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

MEANINGS = {
    "dem": "how far the decision is from the truth",
    "capped_dem": "the same, counted up to the cap",
    "error_rate": "how often the decision is wrong",
    "cost": "what decisions cost under the given matrix",
    "squared_loss": "how far the probabilities are from certainty",
    "log_loss": "how much the truth surprises, in nats",
    "auc": "as 1 − AUC: how often a mixed pair is misordered",
}


@dataclass(frozen=True)
class AuditedMeasure:
    """A measure under audit, with the function that gives its scale at one grid point."""

    name: str
    measure: Measure
    scale: Callable[[PossibleLosses], LossScale]


def audit(cube: Source, *, where: Where | None = None, cap: float | None = None, cost: Any = None) -> "xr.Dataset":
    """Judge DEM and the classical measures as ways to rank these deciders.

    Parameters
    ----------
    cube
        The cube's folder or URL, or the Dataset that `run` or `open` returned.
    where
        As in `query`.
    cap
        Judge a DEM with this cap too. Where DEM has no bound and decisions are names, one is chosen by default.
    cost
        Judge the mean cost under this matrix too.

    Returns
    -------
    xarray.Dataset
        For each measure and grid point: the `bound` on one run's loss, the loss of the `best_constant` decider, the
        `variation`, the `winner`, whether it is the `same_winner` as DEM's, whether `one_run_decides` it, and how often
        the ranking holds as the runs are resampled (`holds_resampled`) or as many again are added (`holds_doubled`).

    Examples
    --------
    >>> import demsweep
    >>> deciders = {"all": lambda x: x.mean(), "first": lambda x: x[0]}
    >>> spec = {"runs": 200, "world": lambda rng: (rng.normal(size=9), 0.0), "deciders": deciders}
    >>> _ = demsweep.run(spec, "audit.zarr", workers=1, progress=False)
    >>> demsweep.audit("audit.zarr").holds_resampled.sel(measure="dem").item()
    1.0
    """
    results, where, _ = opened(cube, where)
    return answer_audit(select(results, where), cap=cap, cost=cost).dataset()


def answer_audit(selection: Selection, *, cap: Any, cost: Any) -> Answer:
    """The answer of `audit` for a selection."""
    results, notes = selection.results, []
    require_runs(results, "audit")
    applying = [decider for decider in selection.deciders if results.applies[decider].any()]
    selection = replace(selection, deciders=applying or selection.deciders)
    dem = build_measure(selection, "dem")
    if dem.better != "lower":
        problem = "audit judges losses, and for the measure that stands as this cube's, lower is not better."
        raise InputError(" ".join([problem, *(dem.notes or ["Use `compare`."])]))
    classical = list(_classical_measures(selection, cost))
    capped = None if cap is None else builtin_measure(selection, "dem", MeasureOptions(cap=cap))
    possible = possible_losses(selection)
    if capped is None and any(point.of_distance(math.inf).bound == math.inf for point in possible):
        if has_names(selection):
            cap = _usual_cap(selection, possible)
            capped = builtin_measure(selection, "dem", MeasureOptions(cap=cap))
            notes.append(
                f"DEM has no bound here. capped_dem counts a run for at most {cap:g}; `cap` sets another limit."
            )
        else:
            notes.append("DEM has no bound here. Give `cap` to judge a capped one beside it.")
    audited = [AuditedMeasure("dem", dem, lambda point: point.of_distance(math.inf))]
    if capped is not None:
        audited.append(AuditedMeasure("capped_dem", capped, lambda point: point.of_distance(capped.cap)))
    criteria = {candidate.name: _criteria(selection, candidate, possible) for candidate in (*audited, *classical)}
    if undefined := [name for name, arrays in criteria.items() if name != "dem" and not arrays["best"].any()]:
        notes.append(f"Left out as undefined here, for want of a right answer or of scores: {', '.join(undefined)}.")
    criteria = {name: arrays for name, arrays in criteria.items() if name not in undefined}
    variables = {key: stack((arrays[key] for arrays in criteria.values()), "measure") for key in criteria["dem"]}
    variables |= _winners(selection, variables.pop("best"))
    notes += on_left_out(MeasureReader(selection, audited[0].measure), criteria["dem"]["left_out"])
    if "failed" not in results.variables:
        del variables["left_out"]
    variables["atomic"] = Named([name != "auc" for name in criteria], "measure")
    variables["meaning"] = Named(texts([MEANINGS[name] for name in criteria]), "measure")
    warnings, remarks = diagnose(selection)
    notes += [*_caveats(selection, criteria["dem"]["best_constant"], possible), *remarks]
    attributes = selection.describe(["score"]) | ({} if capped is None else {"cap": capped.cap})
    return Answer(selection.axes, {"measure": texts(list(criteria))}, variables, notes, attributes, warnings)


def summary(answer: Answer) -> Columns:
    """A row for each measure, over the points where it is defined: the largest bound, and the means of the rest."""
    has_winner = answer["winner"] != ""

    def mean(name: str) -> Named:
        is_defined = has_winner & ~np.isnan(answer[name])
        with np.errstate(invalid="ignore"):
            return where(is_defined, answer[name], 0).sum("group") / where(is_defined, 1, 0).sum("group")

    averaged = ("best_constant", "variation", "one_run_decides", "holds_resampled", "holds_doubled")
    columns = {
        "bound": answer["bound"].reduce(np.fmax.reduce, "group"),
        "atomic": answer["atomic"],
        **{name: mean(name) for name in averaged},
        "points": has_winner.sum("group"),
        "meaning": answer["meaning"],
    }
    return {"measure": answer.labels["measure"]} | {name: array.to("measure") for name, array in columns.items()}


def _classical_measures(selection: Selection, cost: Any) -> Iterator[AuditedMeasure]:
    """Yield the classical measures that this cube can give, to be audited beside DEM."""
    results = selection.results
    if not has_names(selection):
        if cost is not None:
            raise InputError("cost: it needs a truth and decisions that are names, and these are not. Leave it out.")
        return
    measures = {}
    for name in ("error_rate", "squared_loss", "log_loss", "auc"):
        with suppress(InputError):
            measures[name] = builtin_measure(selection, name)
    yield AuditedMeasure(
        "error_rate", measures["error_rate"], partial(PossibleLosses.of_table, table=error_table(results))
    )
    if cost is not None:
        scale = partial(PossibleLosses.of_table, table=cost_table(results, cost))
        yield AuditedMeasure("cost", builtin_measure(selection, "cost", MeasureOptions(cost=cost)), scale)
    for name in ("squared_loss", "log_loss"):
        if name in measures:
            yield AuditedMeasure(
                name, measures[name], partial(PossibleLosses.of_chances, name=name, right=results.right.astype(float))
            )
    if "auc" in measures:
        yield AuditedMeasure("auc", _misordering(measures["auc"]), lambda point: LossScale(0, 1, 0.5))


def _misordering(auc: Measure) -> Measure:
    """The measure 1 − AUC, linearised into a mean of one value for each run, so that runs can be resampled.

    With more than two hypotheses, it is averaged over those that have both positive and negative runs.
    """

    def evaluate(runs: Runs) -> Conditional:
        terms = auc.evaluate(runs)
        assert isinstance(terms, Conditional)
        weights = where(terms.counts & runs.done, runs.weights, 0.0)
        mass, values = weights.sum("run"), where(weights > 0, terms.values, 0)
        area = (weights * values).sum("run") / mass
        moved = area.sum("term") + ((weights > 0) * (values - area) * (mass.sum("term") / mass)).sum("term")
        has_both_sides = (mass > 0).all("term")
        return Conditional(
            1 - where(has_both_sides, moved, 0).sum("hypothesis") / has_both_sides.sum("hypothesis"),
            runs["component"] >= 0,
        )

    return replace(auc, evaluate=evaluate, labels={}, terms=1)


def _criteria(selection: Selection, audited: AuditedMeasure, possible: list[PossibleLosses]) -> dict[str, Named]:
    """The audit's columns for one measure, by point, and `best`, which marks the deciders with the lowest value."""
    reader = MeasureReader(selection, audited.measure)
    estimate = means(reader)
    is_uneven = bool(lacks_runs(reader, estimate.runs, estimate.left_out).any())
    stable = stability(reader, estimate.value.to("decider", "group"), is_uneven=is_uneven)
    scales = [audited.scale(point) for point in possible]
    # `variation` is the best constant decider's loss, as a share of the range of one run's loss.
    least, bound, constant = np.array([scale[:3] for scale in scales], float).T
    lowest = estimate.value.reduce(np.fmin.reduce, "decider")
    with np.errstate(invalid="ignore", divide="ignore"):
        is_endless = (bound == np.inf) & ~np.isnan(lowest.values) & has_names(selection)
        variation = np.where(is_endless, 0.0, (constant - least) / (bound - least))
        rounding = 1e-12 * (abs(lowest) + (audited.name == "auc"))
        best = (estimate.value == lowest) | (estimate.value - lowest <= rounding) & np.isfinite(lowest)
    names = selection.results.hypotheses
    at_points = {
        "bound": bound,
        "best_constant": constant,
        "constant_choice": texts(["" if scale.choice is None else names[scale.choice] for scale in scales]),
        "variation": variation,
        "winner": texts([""] * len(scales)),
        "one_run_decides": stable.one_run_decides,
        "holds_resampled": stable.holds_resampled,
        "holds_doubled": stable.holds_doubled,
    }
    fewest = where(reader.gives & reader.applies, estimate.runs, estimate.runs.max("decider")).min("decider")
    counts = {"runs": fewest, "left_out": estimate.left_out.max("decider")}
    return {name: Named(values, "group") for name, values in at_points.items()} | counts | {"best": best}


def _winners(selection: Selection, best: Named) -> dict[str, Named]:
    """Each measure's `winner`, and whether it is the `same_winner` as DEM's.

    `best` marks the deciders with the lowest value, by measure, with DEM first. A tie goes to one that is best by DEM.
    """
    agreed = best & best.at(measure=0)
    first = (1 * best + agreed).reduce(lambda values, axis: values.argmax(*axis), "decider")
    winner = Named(texts([*selection.names, ""]), "decider").at(decider=where(best.any("decider"), first, -1))
    return {"winner": winner, "same_winner": agreed.any("decider")}


def _usual_cap(selection: Selection, possible: list[PossibleLosses]) -> float:
    """The mean loss of the worst mistake, to two digits: plain mistakes keep their size, and freak runs lose theirs."""
    mistakes = [point.trial.losses.mean(axis=2).ravel() for point in possible if point.trial]
    losses = np.concatenate([*mistakes, selection.take(selection.results.surface.dem).ravel()])
    worst = losses[np.isfinite(losses)].max(initial=0)
    return float(f"{worst:.2g}") or 1.0  # where every mistake is infinitely bad, any cap counts the mistakes


def _caveats(selection: Selection, best_constant: Named, possible: list[PossibleLosses]) -> list[str]:
    results, notes, trial = selection.results, [], possible[0].trial
    if trial is None:
        return [
            "The truth or the decisions here are no names. So best_constant and variation have no meaning, and the "
            "audit leaves out the losses between names. Only DEM's bound and the stability of its ranking are judged."
        ]
    if np.isnan(best_constant).any():
        notes.append(
            "The best constant decider's DEM is not known everywhere. Add a constant decider for each hypothesis."
        )
    if trial.losses.shape[2] == TRIAL_RUNS:
        notes.append(f"The best constant decider's DEM is estimated from {TRIAL_RUNS} runs of each truth.")
    if "score" in results.variables:
        notes.append("squared_loss and log_loss rank only the deciders that give probabilities, auc those with scores.")
    elif not results.candidates:
        notes.append("squared_loss and log_loss have no meaning in a world. auc needs a statistic or a p_value.")
    elif results.spec:
        notes.append("To audit squared_loss, log_loss and auc too, put `scores = true` in the spec and run it again.")
    if results.recipe.get("form") == "inferred":
        notes.append("Runs are resampled with their expected losses. `compare` also allows for the missing labels.")
    if results.recipe["table"]:
        notes.append("Runs are resampled from this one split of the table. `compare` allows for its finite holdout.")
    return notes
