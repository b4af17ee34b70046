"""Subset simulation: leading a population into an event, level by level."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from demsweep.rare.leads import UPHILL, Event, Leads, Level, Stretch
from demsweep.rare.moves import CHECKED, Chains, differing, jumpy, unrepeatable
from demsweep.rare.particles import Floats, Particles
from demsweep.rare.quantiles import special

PARTICLES = 1600
KEPT = 0.2
SMALLEST = 1e-16
"""Below this, a uniform number can no longer tell a tail from 1."""

_TRIED, _TRIALS = 128, 6
"""The particles on which a shorter stretch is tried, and how many are tried at one level."""
_MOST_LEVELS = 150
_NESTED, _MOST_SETTLINGS = 0.97, 4


@dataclass(frozen=True)
class Population:
    particles: Particles
    seen: Floats | None
    """Of its runs as they are. None if only stretched ones were looked at."""
    chance: float = 1.0
    """Of the set of runs that it is a sample of."""
    level: Level = field(default_factory=lambda: Level(-math.inf))
    hidden: float = 0.0
    """The chance of a way into the event that stretching all numbers may have lost by now."""

    @property
    def scores(self) -> Floats:
        assert self.seen is not None
        return self.seen[:, 0]

    @property
    def unit(self) -> float:
        """The chance that one particle stands for."""
        return self.chance / len(self.particles)


def first_population(event: Event, rng: np.random.Generator, count: int = PARTICLES) -> Population:
    particles = Particles(rng, count)
    seen = event.seen(particles)
    rows = np.arange(CHECKED)[::-1]
    if differing(seen[rows], event.seen(particles.at(rows)), seen).any():
        raise unrepeatable()
    return Population(particles, seen)


def last_level(first: Population, event: Event, leads: Leads) -> Population:
    """A population that holds all of the event, and in which it is common, unless no lead gets so far."""
    for population in levels(first, event, leads):
        height = population.level.height
        if height is not None and np.mean(population.scores >= event.goal) >= _aim(leads.count) / 2:
            break
    return population


def levels(population: Population, event: Event, leads: Leads = UPHILL) -> Iterator[Population]:
    """The given population and those above it, until nothing leads further."""
    chains = Chains(event, leads.choices, population.scores)
    stretches, steps = leads.stretches, [stretch.amount / 4 for stretch in leads.stretches]
    size, entry = len(population.particles), float(np.nextafter(event.goal, -np.inf))
    for depth in range(_MOST_LEVELS):
        yield population
        aim = _aim(leads.climbs + len(stretches))
        if depth and stretches:
            lessened = [_lessened(event, population, *each, aim) for each in zip(stretches, steps, strict=True)]
            stretches, steps = tuple(stretch for stretch, _ in lessened), [step for _, step in lessened]
        height = _next_height(population, aim) if leads.climbs else None
        if any(stretch.amount == 0 for stretch in stretches) or (height is not None and height >= event.goal):
            stretches, height = (), entry if height is None else max(height, entry)
        if height is None and not stretches:
            return
        level, seen = Level(height, stretches), population.seen
        if seen is None and height is not None:
            seen = event.seen(population.particles)
        survivors = np.flatnonzero(level.holds(event, population.particles, seen))
        if (chance := population.unit * len(survivors)) < SMALLEST:
            return
        seeds = np.tile(survivors, max(1, round(KEPT * size / len(survivors))))
        particles, seen = population.particles.at(seeds), None if height is None or seen is None else seen[seeds]
        chains.check(level, particles, seen)
        particles, seen = chains.grown(level, particles, seen, size)
        if population.level.stretches:
            particles, seen, overlap = _settled(chains, population.level, level, particles, seen, len(seeds))
            chance /= overlap
        hidden = max([population.hidden, *(_hidden(each, chance / size) for each in stretches if each.is_of_all)])
        population = Population(particles, seen, chance, level, hidden)
    raise jumpy()


def _aim(leads: int) -> float:
    """The share that each of so many leads is to keep. Their sets overlap in part."""
    return KEPT / math.sqrt(max(leads, 1))


def _next_height(population: Population, aim: float) -> float:
    """That of the best run left behind. Fewer are kept where scores tie, and none if all do."""
    scores = population.scores
    height = np.partition(scores, place := int((1 - aim) * len(scores)) - 1)[place]
    if not (scores > height).any() and (scores < height).any():
        height = scores[scores < height].max()
    assert population.level.height is not None
    return max(float(height), population.level.height)


def _lessened(event: Event, population: Population, stretch: Stretch, step: float, aim: float) -> tuple[Stretch, float]:
    """A shorter stretch that keeps about this share, and how much shorter it is. `step` is the first to try."""
    rows = np.linspace(0, len(population.particles) - 1, _TRIED).astype(np.intp)
    too_short, too_long = 0.0, math.inf
    for _ in range(_TRIALS):
        step = min(step, stretch.amount)
        shorter = stretch.with_amount(stretch.amount - step)
        share = float(event.happens(population.particles, shorter, rows).mean())
        if share > aim / 1.6 and (share < aim * 1.6 or step == stretch.amount):
            return shorter, step
        too_short, too_long = (step, too_long) if share > aim else (too_short, step)
        step *= min(max(math.log(aim) / math.log(min(max(share, 1e-3), 0.9)), 0.3), 4)
        if not too_short < step < too_long:
            step = (too_short + too_long) / 2
    return stretch.with_amount(stretch.amount - too_short), step


def _settled(
    chains: Chains, before: Level, level: Level, particles: Particles, seen: Floats | None, seeds: int
) -> tuple[Particles, Floats | None, float]:
    """A level's population, and the share of it that lies in the level before.

    A shorter stretch may bring a run into the event that a longer one took past it. The chains begin among the runs
    that both levels hold, so they go on until they meet no more of the others.
    """

    def overlap(rows: np.ndarray) -> float:
        return float(before.holds(chains.event, particles.at(rows), None if seen is None else seen[rows]).mean())

    last = np.arange(len(particles) - seeds, len(particles))
    if (share := overlap(last[:: max(1, seeds // _TRIED)])) == 1:
        return particles, seen, 1.0
    earlier = 1.0
    for _ in range(_MOST_SETTLINGS):
        if share > _NESTED * earlier:
            break
        particles, seen = chains.grown(level, particles.at(last), None if seen is None else seen[last], len(particles))
        earlier, share = share, overlap(last)
    if (share := overlap(np.arange(len(particles)))) < KEPT / 4:
        raise jumpy()
    return particles, seen, share


def _hidden(stretch: Stretch, unit: float) -> float:
    """The chance of a half-space that, so stretched, would hold a single particle.

    No way to fail grows more slowly with the stretch, if the runs that it spares are a convex set.
    """
    return float(special.ndtr(stretch.factor * special.ndtri(min(unit, 0.5))))
