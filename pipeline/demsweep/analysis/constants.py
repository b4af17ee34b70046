"""What an audit measures a loss against: its range, and what a decider that ignores the data would lose."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demsweep.analysis.measures import builtin_measure
from demsweep.analysis.reading import MeasureReader
from demsweep.analysis.selection import Selection
from demsweep.cubes.moments import Floats
from demsweep.stored import StoredLoss, Trial

TRIAL_RUNS = 256


class LossScale(NamedTuple):
    """At one point."""

    least: float
    bound: float
    best_constant: float = math.nan
    choice: int | None = None
    """The hypothesis that the best constant decider always picks, if it picks one."""


@dataclass(frozen=True)
class PossibleLosses:
    """At one point, whoever decides."""

    shares: Floats
    """Each truth component's share of the runs' weight."""
    trial: Trial | None
    """None where decisions are no names, and so cannot be listed."""
    bounds: tuple[float, float] | None
    """On any run's distance: NaN if unknown, and None if the trial's losses are all that can occur."""

    def of_distance(self, cap: float) -> LossScale:
        least, bound = self.bounds or (0, math.nan)
        if self.trial is None:
            return LossScale(least, min(bound, cap))
        losses, known = np.minimum(self.trial.losses, cap), np.minimum(self.trial.possible, cap)
        if not len(known):
            return LossScale(least, cap)
        if self.bounds is None:
            least, bound = known.min(), known.max()
        elif cap < math.inf:
            bound = np.fmin(bound, cap)
        return _best(least, bound, self.trial.shares, losses.mean(axis=2))

    def of_table(self, table: Floats) -> LossScale:
        possible = table[self.shares > 0]
        if not possible.size or np.isnan(possible).any():
            return LossScale(math.nan, math.nan)
        return _best(np.nanmin(table), np.nanmax(table), self.shares, table)

    def of_chances(self, name: str, right: Floats) -> LossScale:
        """The best constant forecast is the truth's own shares. With several right answers it has no closed form."""
        bound, possible = 1.0 if name == "squared_loss" else math.inf, self.shares > 0
        if not possible.any() or (right[possible].sum(axis=1) != 1).any():
            return LossScale(0, bound)
        chances = self.shares @ right
        chances = chances[chances > 0]
        loss = (1 - chances @ chances) / 2 if name == "squared_loss" else -chances @ np.log(chances)
        return LossScale(0, bound, float(loss) + 0.0)


def possible_losses(selection: Selection) -> list[PossibleLosses]:
    """From the spec where that runs none of the user's code, and else from the decisions that were made."""
    results, loss = selection.results, StoredLoss(selection.results)
    if not has_names(selection):
        return [PossibleLosses(np.zeros(len(results.components)), None, loss.bounds)] * len(selection.points)
    is_fixed = loss.is_by_names or "form" in results.recipe
    if (trials := loss.trials(TRIAL_RUNS)) is None:
        return _from_decisions(selection, (0, math.nan) if is_fixed and results.candidates else loss.bounds)
    return [
        PossibleLosses(
            np.bincount(trial.components, trial.shares, len(results.components)).astype(float),
            trial,
            None if is_fixed else loss.bounds,
        )
        for trial in map(trials, selection.points.tolist())
    ]


def has_names(selection: Selection) -> bool:
    return "component" in selection.results.variables and bool(selection.has("decision").all())


def _from_decisions(selection: Selection, bounds: tuple[float, float]) -> list[PossibleLosses]:
    """A decision's loss under a truth is known if it never varies, or if in every run some decider made it."""
    results, points = selection.results, len(selection.points)
    shape = points, len(results.components) + 1, len(results.hypotheses)  # the last component is that of no label
    mass, (chosen_mass, total) = np.zeros(shape[:2]), np.zeros((2, *shape))
    least, greatest = np.full(shape, np.inf), np.full(shape, -np.inf)
    for piece in MeasureReader(selection, builtin_measure(selection, "dem"), also=("component", "decision")).pieces():
        # A constant decider answers the runs in which the others failed too.
        was_run = piece.runs.done if piece.left_out is None else piece.runs.done | piece.left_out
        weights = (piece.runs.weights * was_run.any("decider")).to("point", "run")
        point, run = np.nonzero(weights)
        place, truth, weight = (
            piece.places[point],
            piece.runs["component"].to("point", "run")[point, run],
            weights[point, run],
        )
        np.add.at(mass, (place, truth), weight)
        decisions, distances = (
            piece.runs[name].to("decider", "point", "run")[:, point, run] for name in ("decision", "distance")
        )
        answered = piece.runs.done.to("decider", "point", "run")[:, point, run]
        for index, (decided, loss) in enumerate(zip(decisions, distances, strict=True)):
            np.minimum.at(least, (place, truth, decided), np.where(answered[index], loss, np.inf))
            np.maximum.at(greatest, (place, truth, decided), np.where(answered[index], loss, -np.inf))
            first = answered[index] & ((decisions[:index] != decided) | ~answered[:index]).all(axis=0)
            np.add.at(chosen_mass, (place, truth, decided), weight * first)
            np.add.at(total, (place, truth, decided), np.where(first, weight * loss, 0))
    with np.errstate(invalid="ignore"):
        steady = (least >= greatest).all(axis=(1, 2)) & (mass[:, -1] == 0)
        known = steady[:, None, None] | np.isclose(chosen_mass, mass[..., None], rtol=1e-12, atol=0)
        tables = np.where(known, total / chosen_mass, np.nan)
        labelled = np.nan_to_num(mass[:, :-1] / mass[:, :-1].sum(axis=1, keepdims=True))
    found = []
    for shares, table, own, is_steady in zip(labelled, tables, mass, steady, strict=True):
        truths = np.flatnonzero(own)
        trial = Trial(table[truths, :, None], own[truths] / own.sum(), truths, table[~np.isnan(table)])
        # With a decision that nobody made, a larger loss may be lacking.
        unknown = (bounds[0], bounds[1] if math.isfinite(bounds[1]) else math.nan)
        own_bounds = unknown if np.isnan(trial.losses).any() else None
        found.append(PossibleLosses(shares, trial, own_bounds if is_steady else bounds))
    return found


def _best(least: float, bound: float, shares: Floats, table: Floats) -> LossScale:
    losses = shares[shares > 0] @ table[shares > 0]
    if np.isnan(losses).any():
        return LossScale(least, bound)
    return LossScale(least, bound, losses.min(), int(losses.argmin()))
