"""The loss of every decision, also of those that no decider made, computed from the spec."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results


@dataclass(frozen=True)
class Trial:
    """At one grid point. A source is a truth component with one of its members and one size of run."""

    losses: Floats
    """(sources, hypotheses, runs), with one run only if the loss does not depend on the data."""
    shares: Floats
    """Each source's share of the runs' weight."""
    components: NDArray[np.intp]
    possible: Floats
    """The losses that can occur, however the deciders represent a composite hypothesis."""


def trials_of(results: Results, runs: int) -> Callable[[int], Trial] | None:
    """By position in the grid. None without a spec, or with simulators: a question runs none of a cube's code."""
    if results.recipe["kind"] != "sweep":
        return None
    from demsweep.draws import Draws, Source
    from demsweep.laws.base import Family
    from demsweep.losses import hypothesis_loss
    from demsweep.sweep.recipe import load_recipe

    problem = load_recipe(results.cube.store, results.cube.manifest).problem
    if set(problem.bundles) - {it.path for it in problem.spec.deciders.values()}:
        return None
    draws, usual = Draws(problem.spec.seed, range(runs)), problem.spec.distance.composite
    treatments = {usual, *map(problem.treatment, problem.spec.deciders)}

    @cache
    def loss(gauge: Any, source: Source, family: Family, treatment: str) -> Floats:
        return np.atleast_1d(hypothesis_loss(draws, gauge, source, np.arange(runs), family, treatment))

    @cache
    def possible(gauge: Any, source: Source, family: Family) -> Floats:
        found = [loss(gauge, source, family, it) for it in ([usual] if family.is_simple else treatments)]
        if "most-likely" in treatments and not family.is_simple:
            found += [loss(gauge, source, Family((member,)), usual) for member in family.members]
        return np.unique(np.concatenate(found))

    def trial(position: int) -> Trial:
        point = results.point(position)
        truth, gauge, families = problem.truth(point), problem.gauge(point), problem.candidates(point).families
        sources, shares, components = zip(
            *(
                (Source(law, truth.noises[index], size), truth.weights[index] * prior * weight, index)
                for index, family in enumerate(truth.families)
                for law, prior in zip(family.members, family.weights, strict=True)
                for size, weight in zip(truth.sizes, problem.run_weights(point), strict=True)
                if truth.weights[index] * prior > 0
            ),
            strict=True,
        )
        losses = np.broadcast_arrays(*(loss(gauge, source, family, usual) for source in sources for family in families))
        table = np.reshape(losses, (len(sources), len(families), -1))
        every = np.concatenate([possible(gauge, source, family) for source in sources for family in families])
        return Trial(table, np.divide(shares, sum(shares)), np.array(components), every)

    return trial
