"""The counts of runs at which a grid point may stop."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.results import Results
from demsweep.spec.model import Spec

Counts = NDArray[np.int64]
"""For each point of the sorted grid."""


@dataclass(frozen=True)
class Ladder:
    """Powers of two, up to `max_runs`."""

    spec: Spec
    searches_in_vain: int | None = None
    """After so many searches that found no error, more are no use."""

    def spent(self, results: Results) -> Counts:
        """What counts against the spec's `runs` and `max_runs`."""
        return results.runs_wanted.ravel()

    def next_rung(self, now: Counts) -> Counts:
        return np.asarray(np.minimum(_next_power_of_two(now), self.spec.max_runs))

    def may_rise(self, now: Counts, spent: Counts) -> NDArray[np.bool_]:
        return now < self.spec.max_runs


@dataclass(frozen=True)
class LadderOfSearches(Ladder):
    """For repeats of a search, each of which shows the decider many runs. They are dear, so they also stop half way."""

    searches_in_vain: int | None = 24

    def spent(self, results: Results) -> Counts:
        return np.asarray(results.surface.runs.reshape(len(results.deciders), -1).max(axis=0))

    def next_rung(self, now: Counts) -> Counts:
        power = _next_power_of_two(now)
        return np.where(now < power * 3 // 4, power * 3 // 4, power)

    def may_rise(self, now: Counts, spent: Counts) -> NDArray[np.bool_]:
        return np.asarray(self.next_rung(now) * (spent / now) <= self.spec.max_runs)


def _next_power_of_two(runs: Counts) -> Counts:
    return np.asarray(2 ** np.frexp(runs)[1].astype(np.int64))
