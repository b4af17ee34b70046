"""How good each measure is as a judge of these deciders, by the criteria of Langford's "Choice of Metrics"."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.answers import GRID, Answer, texts
from demsweep.analysis.constants import TRIAL_RUNS, Stakes, Yardstick, stakes
from demsweep.analysis.costs import cost_table
from demsweep.analysis.estimates import means
from demsweep.analysis.export import Columns
from demsweep.analysis.measures import build_measure, by_table, error_table
from demsweep.analysis.reading import Measure, Reading
from demsweep.analysis.selection import Selection, Where, select
from demsweep.analysis.stability import stability
from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results, Slab
from demsweep_storage.stores import Location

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
class Judged:
    name: str
    measure: Measure
    yardstick: Callable[[Stakes], Yardstick]


def audit(
    cube: Location | Results, *, where: Where | None = None, cap: float | None = None, cost: Any = None
) -> "xr.Dataset":
    """For each measure and grid point: the `bound` on one run's loss, the loss of the `best_constant` decider, the
    `variation`, the `winner`, whether `one_run_decides` it, and how often the ranking holds as the runs are resampled
    (`holds_resampled`) or as many again are added (`holds_doubled`).

    A capped DEM is judged too if DEM is unbounded or `cap` is given, and the cost if `cost` is.
    """
    return answer_audit(select(cube, where), cap=cap, cost=cost).dataset()


def answer_audit(selection: Selection, *, cap: Any, cost: Any) -> Answer:
    results, notes = selection.results, []
    others = list(_classical(results, cost))
    capped = None if cap is None else build_measure(results, "dem", cap=cap)
    at_stake = stakes(selection)
    unbounded = any(it.of_distance(math.inf).bound == math.inf for it in at_stake)
    if unbounded and capped is None:
        capped = build_measure(results, "dem", cap=(cap := _usual_cap(selection, at_stake)))
        notes.append(f"DEM has no bound here. capped_dem counts a run for at most {cap:g}; `cap` sets another limit.")
    judged = [Judged("dem", build_measure(results, "dem"), lambda it: it.of_distance(math.inf))]
    if capped is not None:
        judged.append(Judged("capped_dem", capped, lambda it: it.of_distance(capped.cap)))
    found = {it.name: _judge(selection, it, at_stake) for it in (*judged, *others)}
    if undefined := [name for name, it in found.items() if name != "dem" and not (it["winner"] != "").any()]:
        notes.append(f"Left out as undefined here, for want of a right answer or of scores: {', '.join(undefined)}.")
    found = {name: it for name, it in found.items() if name not in undefined}
    notes += _caveats(selection, found, at_stake)
    variables = {key: (("measure", GRID), np.stack([it[key] for it in found.values()])) for key in found["dem"]}
    described = {"atomic": np.array([it != "auc" for it in found]), "meaning": texts([MEANINGS[it] for it in found])}
    return Answer(
        selection.axes,
        {"measure": texts(list(found))},
        {**variables, **{key: (("measure",), values) for key, values in described.items()}},
        notes,
        selection.describe(["score"]) | ({} if capped is None else {"cap": capped.cap}),
    )


def summary(answer: Answer) -> Columns:
    """A row for each measure, over the points where it is defined: the largest bound, and the means of the rest."""

    judged = answer["winner"] != ""

    def mean(values: Floats) -> Floats:
        known = judged & ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return np.asarray(values.sum(axis=1, where=known) / known.sum(axis=1))

    return {
        "measure": answer.labels["measure"],
        "bound": np.fmax.reduce(answer["bound"], axis=1),
        "atomic": answer["atomic"],
        "best_constant": mean(answer["best_constant"]),
        "variation": mean(answer["variation"]),
        "one_run_decides": mean(answer["one_run_decides"]),
        "holds_resampled": mean(answer["holds_resampled"]),
        "holds_doubled": mean(answer["holds_doubled"]),
        "points": judged.sum(axis=1),
        "meaning": answer["meaning"],
    }


def _classical(results: Results, cost: Any) -> Iterator[Judged]:
    errors = error_table(results)
    yield Judged("error_rate", by_table("error_rate", errors), lambda it: it.of_table(errors))
    if cost is not None:
        costs = cost_table(results, cost)
        yield Judged("cost", by_table("cost", costs), lambda it: it.of_table(costs))
    if "score" in results.variables:
        right = results.right.astype(float)
        yield Judged(
            "squared_loss", build_measure(results, "squared_loss"), lambda it: it.of_chances("squared_loss", right)
        )
        yield Judged("log_loss", build_measure(results, "log_loss"), lambda it: it.of_chances("log_loss", right))
        yield Judged("auc", _misordering(build_measure(results, "auc")), lambda it: Yardstick(0, 1, 0.5))


def _misordering(auc: Measure) -> Measure:
    """1 − AUC is no mean over runs. It is treated as the mean of values that move it, to first order, as the runs do.

    With more than two hypotheses, it is averaged over those that have both positive and negative runs.
    """

    def evaluate(slab: Slab) -> tuple[Floats, NDArray[np.bool_]]:
        values, counts = auc.evaluate(slab)
        weights = np.where(counts & slab.done[None, :, None], slab.values.get("run_weight", 1.0), 0.0)
        mass, values = weights.sum(axis=-1, keepdims=True), np.where(weights > 0, values, 0)
        area = (weights * values).sum(axis=-1, keepdims=True) / mass
        moved = area.sum(axis=0) + ((weights > 0) * (values - area) * mass.sum(axis=0) / mass).sum(axis=0)
        both = (mass > 0).all(axis=0)
        mean = np.where(both, moved, 0).sum(axis=1, keepdims=True) / both.sum(axis=1, keepdims=True)
        return 1 - mean[None], slab.values["component"] >= 0

    return replace(auc, evaluate=evaluate, labels={}, terms=1)


def _judge(selection: Selection, judged: Judged, at_stake: list[Stakes]) -> dict[str, NDArray[Any]]:
    reading = Reading(selection, judged.measure, paired=True)
    found = means(reading)
    steady = stability(reading, found.value[:, 0, 0])
    yardsticks = [judged.yardstick(it) for it in at_stake]
    least, bound, constant = np.array([it[:3] for it in yardsticks], float).T
    with np.errstate(invalid="ignore", divide="ignore"):
        variation = np.where((bound == np.inf) & (steady.winner >= 0), 0.0, (constant - least) / (bound - least))
    return {
        "bound": bound,
        "best_constant": constant,
        "constant_choice": texts(
            ["" if it.choice is None else selection.results.hypotheses[it.choice] for it in yardsticks]
        ),
        "variation": variation,
        "winner": texts([*selection.names, ""])[steady.winner],
        "one_run_decides": steady.one_run_decides,
        "holds_resampled": steady.holds_resampled,
        "holds_doubled": steady.holds_doubled,
        "runs": found.runs[0, 0, 0],
    }


def _usual_cap(selection: Selection, at_stake: list[Stakes]) -> float:
    """The mean loss of the worst mistake, to two digits: plain mistakes keep their size, and freak runs lose theirs."""
    losses = np.concatenate([it.trial.losses.mean(axis=2).ravel() for it in at_stake])
    losses = np.append(losses, selection.take(selection.results.surface.dem))
    worst = losses[np.isfinite(losses)].max(initial=0)
    return float(f"{worst:.2g}") or 1.0  # where every mistake is infinitely bad, any cap counts the mistakes


def _caveats(selection: Selection, found: dict[str, dict[str, Any]], at_stake: list[Stakes]) -> list[str]:
    results, notes = selection.results, []
    if np.isnan(found["dem"]["best_constant"]).any():
        notes.append(
            "The best constant decider's DEM is not known everywhere. Add a constant decider for each hypothesis."
        )
    if at_stake[0].trial.losses.shape[2] == TRIAL_RUNS:
        notes.append(f"The best constant decider's DEM is estimated from {TRIAL_RUNS} runs of each truth.")
    if "score" in results.variables:
        notes.append("squared_loss and log_loss rank only the deciders that give probabilities, auc those with scores.")
    elif results.recipe["kind"] == "sweep":
        notes.append("To audit squared_loss, log_loss and auc too, put `scores = true` in the spec and run it again.")
    if results.recipe.get("table"):
        notes.append("Runs are resampled from this one split of the table. `compare` allows for its finite holdout.")
    return notes
