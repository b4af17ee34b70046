"""The counts of runs at which a decider may stop, in a sweep with a target such as `target_stderr`.

These counts are the *rungs* of a fixed *ladder*: ..., 64, 80, 96, 112, 128, 160, ... When all runs so far are done,
`stopping.py` sends each decider that has not met its target at a point up to a higher rung. The *sorted grid* is the
grid with each axis in the order in which results show it, which may not be the stored order.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results
from demsweep.spec.model import Spec

DeciderPointRuns = NDArray[np.int64]
"""A count of runs for each decider and point, as (deciders, points of the sorted grid)."""
DeciderPointMask = NDArray[np.bool_]
"""True or False for each decider and point, as (deciders, points of the sorted grid)."""

_SURE = 5.0
"""The standard deviations by which `least_growth` errs on the low side."""
_LEAST_FINE_STEP = 2**16
"""With fewer runs than this between two rungs, checking the target may take longer than the runs that it saves."""


def rung_above(runs: DeciderPointRuns) -> DeciderPointRuns:
    """The lowest rung above each count.

    The rungs are 4, 5, 6 and 7 times each power of two, so from 256 on each is a multiple of 64, the shortest batch.
    """
    return _multiple_above(runs, parts=4, least_step=1)


def fine_rung_above(runs: DeciderPointRuns) -> DeciderPointRuns:
    """The same on a ladder with more rungs at the top, where they lie a sixteenth apart in place of a quarter."""
    return np.asarray(np.minimum(_multiple_above(runs, parts=16, least_step=_LEAST_FINE_STEP), rung_above(runs)))


def _multiple_above(runs: DeciderPointRuns, *, parts: int, least_step: int) -> DeciderPointRuns:
    """The next multiple of a step, which is the largest power of two within each count, cut into so many parts."""
    bits = np.frexp(runs)[1].astype(np.int64)  # each count's length
    step = np.maximum(2**bits // (2 * parts), least_step)
    return np.asarray((runs // step + 1) * step)


def least_growth(signal: Floats, goal: float) -> Floats:
    """The factor by which runs must surely grow before a mean over its standard error rises from `signal` to `goal`.

    Had that ratio reached the goal after all the runs, then after a share f of them it was about normal, with the mean
    goal·√f and the variance 1 − f. This finds the f at which `signal` lies five standard deviations below that mean:
    it solves signal = goal·√f − 5·√(1 − f), and returns 1 / f.
    """
    signal, radius = np.minimum(signal, goal), np.hypot(goal, _SURE)
    root_of_share = (goal * signal + _SURE * np.sqrt(radius**2 - signal**2)) / radius**2
    return np.asarray(root_of_share**-2.0)


@dataclass(frozen=True)
class Ladder:
    """The rungs up to `max_runs`, which is the last."""

    spec: Spec

    def runs_spent(self, results: Results) -> DeciderPointRuns:
        """The runs that count against the spec's `runs` and `max_runs`. Here all that were wanted have been made."""
        return results.runs_wanted.reshape(len(results.deciders), -1)

    def next_rung(
        self, current: DeciderPointRuns, spent: DeciderPointRuns, needed: Floats, is_fine: DeciderPointMask
    ) -> DeciderPointRuns:
        """The lowest rung above `current` that is at least `needed`, capped at `max_runs`. All are counts of runs.

        Where `is_fine` holds, the rungs are those of `fine_rung_above`. Only a ladder of searches needs `spent`.
        """
        below = np.maximum(current, np.ceil(np.minimum(needed, self.spec.max_runs)).astype(np.int64) - 1)
        rung = np.where(is_fine, fine_rung_above(below), rung_above(below))
        return np.asarray(np.maximum(current, np.minimum(rung, self.spec.max_runs)))


@dataclass(frozen=True)
class LadderOfSearches(Ladder):
    """The rungs for `sampling = "rare"`, where a *search* of many runs gives one estimate of a small error rate.

    `current` and the rungs count searches, while `spent` and the spec's limits count the runs inside them. Searches are
    few, so no rung is skipped for `needed`, and none is fine.
    """

    def runs_spent(self, results: Results) -> DeciderPointRuns:
        return np.asarray(results.surface.runs.reshape(len(results.deciders), -1))

    def next_rung(
        self, current: DeciderPointRuns, spent: DeciderPointRuns, needed: Floats, is_fine: DeciderPointMask
    ) -> DeciderPointRuns:
        runs_per_search = np.maximum(spent / current, 1)
        # Searches differ in length, so this goes only half way to the spec's `runs`, and then looks again.
        rung = rung_above(np.maximum(current, (self.spec.runs / runs_per_search / 2).astype(np.int64)))
        return np.where((spent < self.spec.runs) | (rung * runs_per_search <= self.spec.max_runs), rung, current)
