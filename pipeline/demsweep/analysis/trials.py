"""The loss of every decision, also of those that no decider made, computed from the spec."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results
from demsweep.draws import Draws, Source
from demsweep.laws.base import Family
from demsweep.losses import Gauge, hypothesis_loss
from demsweep.problem import Problem
from demsweep.sweep.recipe import load_recipe


@dataclass(frozen=True)
class Trial:
    """At one grid point. A source is a truth component with one of its members and one size of run."""

    losses: Floats
    """(sources, hypotheses, runs)."""
    shares: Floats
    """Each source's share of the runs' weight."""
    components: NDArray[np.intp]


class Trials:
    def __init__(self, results: Results, problem: Problem, runs: int) -> None:
        self._results, self._problem, self._draws = results, problem, Draws(problem.spec.seed, range(runs))
        self._loss = cache(self._compute)

    @classmethod
    def of(cls, results: Results, runs: int) -> "Trials | None":
        """None if there is no spec, or if it has simulators: a question runs none of a cube's code."""
        if results.recipe["kind"] != "sweep":
            return None
        problem = load_recipe(results.cube.store, results.cube.manifest).problem
        simulates = set(problem.bundles) - {it.path for it in problem.spec.deciders.values()}
        return None if simulates else cls(results, problem, runs)

    def at(self, position: int) -> Trial:
        problem, point = self._problem, self._results.point(position)
        truth, gauge, families = problem.truth(point), problem.gauge(point), problem.candidates(point).families
        sources = [
            (Source(law, truth.noises[index], size), truth.weights[index] * prior * weight, index)
            for index, family in enumerate(truth.families)
            for law, prior in zip(family.members, family.weights, strict=True)
            for size, weight in zip(truth.sizes, problem.run_weights(point), strict=True)
            if truth.weights[index] * prior > 0
        ]
        losses = np.array([[self._loss(gauge, source, family) for family in families] for source, _, _ in sources])
        shares = np.array([share for _, share, _ in sources])
        return Trial(losses, shares / shares.sum(), np.array([index for _, _, index in sources]))

    def _compute(self, gauge: Gauge, source: Source, family: Family) -> Floats:
        rows, treatment = np.arange(len(self._draws.runs)), self._problem.spec.distance.composite
        return np.broadcast_to(hypothesis_loss(self._draws, gauge, source, rows, family, treatment), rows.shape)
