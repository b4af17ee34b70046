"""Subset simulation: leading a population up a score, level by level."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.rare.particles import Floats, Particles

PARTICLES = 4000
KEPT = 0.2
SMALLEST = 1e-16
"""Below this, a uniform number can no longer tell a tail from 1."""

_MOVES = 2
"""Between two states of a chain that are kept."""
_ACCEPTANCE = 0.35
_STALLED = 0.05
"""A level at which no move is accepted more often than this holds little but copies."""
_CHECKED = 13

Look = Callable[[Particles], Floats]
"""(particles, columns): the score, and then anything that is to travel with it. A score of -inf never counts."""


@dataclass(frozen=True)
class Population:
    particles: Particles
    seen: Floats
    chance: float
    """Of the set of runs that it is a sample of."""
    shown: int
    """The runs looked at so far."""

    @property
    def scores(self) -> Floats:
        return self.seen[:, 0]

    @property
    def unit(self) -> float:
        """The chance that one particle stands for."""
        return self.chance / len(self.particles)

    @property
    def next_level(self) -> float:
        """Whatever beats the best of those left behind belongs to the next set."""
        return float(self.scores[~self.survivors].max())

    @cached_property
    def survivors(self) -> NDArray[np.bool_]:
        """The highest fifth, or fewer where scores tie. None if all tie."""
        level = np.partition(self.scores, place := int((1 - KEPT) * len(self.scores)) - 1)[place]
        if not (above := self.scores > level).any() and (self.scores < level).any():
            return np.asarray(self.scores == level)
        return np.asarray(above)


def first_population(look: Look, rng: np.random.Generator) -> Population:
    particles = Particles(rng, PARTICLES)
    seen = look(particles)
    rows = np.arange(_CHECKED)[::-1]
    if differing(seen[rows], look(particles.at(rows)), seen).any():
        raise unrepeatable()
    return Population(particles, seen, 1.0, PARTICLES + _CHECKED)


def levels(population: Population, look: Look) -> Iterator[Population]:
    """The given population and those above it, until the score leads no further."""
    step, first = 0.6, population.seen[:, :1]
    while True:
        yield population
        survivors = np.flatnonzero(population.survivors)
        chance = population.chance * len(survivors) / len(population.particles)
        if chance < SMALLEST:
            return
        level = population.next_level
        # Numbers that the search does not steer may matter only this far out. A stray one may be rounding.
        rows = survivors[:: -(-len(survivors) // _CHECKED)]
        again = look(population.particles.at(rows))
        if differing(population.seen[rows, :1], again[:, :1], first).mean() > 0.2:
            raise unrepeatable()
        seeds = np.tile(survivors, max(1, round(KEPT * PARTICLES / len(survivors))))
        states, shown = [(population.particles.at(seeds), population.seen[seeds])], population.shown
        most_accepted = 0.0
        for _ in range(max(2, round(PARTICLES / len(seeds))) - 1):
            particles, seen = states[-1]
            for _ in range(_MOVES):
                proposal = particles.proposed(step)
                found = look(proposal)
                accepted = found[:, 0] > level
                particles, seen = particles.accepting(proposal, accepted), np.where(accepted[:, None], found, seen)
                step = min(step * math.exp(accepted.mean() - _ACCEPTANCE), 1.0)
                shown, most_accepted = shown + len(seeds), max(most_accepted, accepted.mean())
            states.append((particles, seen))
        if most_accepted < _STALLED:  # either the steps are far too long, or no step is short enough
            scores = look(particles.proposed(step / 100))[:, 0]
            if np.mean((scores > level) & (scores != seen[:, 0])) < _ACCEPTANCE:
                raise jumpy()
            step /= 10
        joined = Particles.joined([particles for particles, _ in states])
        population = Population(joined, np.concatenate([seen for _, seen in states]), chance, shown)


def differing(seen: Floats, again: Floats, usual: Floats, tolerance: float = 1e-4) -> NDArray[np.bool_]:
    """For each row, whether it has changed by more than this share of its size and of the `usual` rows' spread."""
    rounding = tolerance * np.array([spread(column) for column in usual.T])
    return np.asarray(~np.isclose(again, seen, rtol=tolerance, atol=rounding, equal_nan=True).all(axis=1))


def unrepeatable() -> InputError:
    return InputError(
        "the same random numbers gave another result the second time. For a search, each run must depend on its own "
        "draws from `rng` alone: not on another generator, nor on the other runs of its batch"
    )


def jumpy() -> InputError:
    return InputError(
        "a slight change in a run's random numbers gives another run altogether, as when `rng` only seeds another "
        "generator. For a search, draw from `rng` itself"
    )


def spread(scores: Floats) -> float:
    finite = scores[np.abs(scores) < 1e300]
    return float(np.subtract(*np.quantile(finite, [0.75, 0.25]))) if len(finite) else 0.0
