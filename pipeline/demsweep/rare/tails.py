"""A weighted sample of a statistic that reaches far into its upper tail."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from demsweep.errors import InputError
from demsweep.randomness import generator
from demsweep.rare.checks import Passing, check_steering, check_tail, just_above, plain_looks
from demsweep.rare.particles import Floats, Particles
from demsweep.rare.subset import KEPT, PARTICLES, Look, first_population, levels

LEAST_REPEATS = 12
"""With fewer, their spread says too little of their error."""
SMALLEST_ALPHA = 1e-12

Sample = tuple[Floats, Floats]
"""One repeat's values and their masses."""

_MOST_REPEATS = 96
_CHECKED_ALARMS = 200
_AIM, _WORST = 0.05, 0.15
"""Relative errors of the false-alarm probability."""


@dataclass(frozen=True)
class Tail:
    values: Floats
    """Sorted."""
    masses: Floats
    error: float
    """The standard error of the chance of passing the value that alpha calls for."""
    shown: int


def search_tail(look: Look, alpha: float, seed: int, runs: int | None = None) -> Tail:
    """`runs` is how many to show at least. Without it, repeats go on until the error is small.

    Raises an `InputError` if the runs cannot be steered, or if plain runs contradict what is found.
    """
    scores, rng = partial(_scores, look), generator(seed, "rare calibration's check")
    check_steering(scores, rng)
    samples, tail = _repeated(scores, alpha, seed, runs)
    # As many plain runs as the search took see the first levels well, and alpha itself down to about 1e-4.
    count, values = min(tail.shown, math.ceil(_CHECKED_ALARMS / alpha)), []
    for _, seen in plain_looks(scores, rng, count, PARTICLES, "apart"):
        values.append(seen[seen > -np.inf])
    check_tail(np.concatenate(values), _passing(samples, tail, alpha, values[0]))
    return tail


def rough_tail(look: Look, alpha: float, seed: int, share: float) -> Tail:
    """From this share of the repeats that a search takes at least, and unchecked. It serves to compare laws."""
    streams = (generator(seed, "rare calibration", repeat) for repeat in range(math.ceil(share * LEAST_REPEATS)))
    repeats = [_one_repeat(partial(_scores, look), alpha, rng) for rng in streams]
    values, masses, shown = zip(*repeats, strict=True)
    order = np.argsort(pooled := np.concatenate(values), kind="stable")
    return Tail(pooled[order], np.concatenate(masses)[order] / len(repeats), 0.0, sum(shown))


def _repeated(look: Look, alpha: float, seed: int, runs: int | None) -> tuple[list[Sample], Tail]:
    samples, shown = list[Sample](), 0
    while True:
        values, masses, own = _one_repeat(look, alpha, generator(seed, "rare calibration", len(samples)))
        samples.append((values, masses))
        shown += own
        if len(samples) < LEAST_REPEATS or len(samples) % 4 or shown < (runs or 0):
            continue
        tail = _pooled(samples, alpha, shown)
        if tail.error <= (_AIM if runs is None else _WORST) * alpha:
            return samples, tail
        if len(samples) >= _MOST_REPEATS:
            if tail.error <= _WORST * alpha:
                return samples, tail
            raise InputError(
                f"{len(samples)} searches of its tail disagree, so the statistic leads away from its likeliest alarms"
            )


def _scores(look: Look, particles: Particles) -> Floats:
    """Runs whose statistic is NaN are not under the null, and never count."""
    return np.nan_to_num(look(particles), nan=-np.inf, posinf=np.inf, neginf=-np.finfo(float).max / 4)


def _one_repeat(scores: Look, alpha: float, rng: np.random.Generator) -> tuple[Floats, Floats, int]:
    first = first_population(scores, rng)
    if not (share := float(np.mean(first.scores > -np.inf))):
        raise InputError(f"none of {len(first.scores):,} runs is under the null")
    populations = []
    for population in levels(first, scores):
        populations.append(population)
        if population.chance * KEPT < 1.5 * alpha * share:
            break
    parts = [own.scores[~own.survivors] for own in populations[:-1]] + [populations[-1].scores]
    values = np.concatenate(parts)
    masses = np.repeat([own.unit / share for own in populations], list(map(len, parts)))
    return values[values > -np.inf], masses[values > -np.inf], populations[-1].shown


def _pooled(samples: list[Sample], alpha: float, shown: int) -> Tail:
    values, masses = map(np.concatenate, zip(*samples, strict=True))
    order = np.argsort(values, kind="stable")
    values, masses = values[order], masses[order] / len(samples)
    level = _levels(values, masses, np.array(alpha))
    reached = np.array([own_masses[own >= level].sum() for own, own_masses in samples])
    return Tail(values, masses, alpha * float(reached.std(ddof=1) / reached.mean()) / math.sqrt(len(samples)), shown)


def _levels(values: Floats, masses: Floats, chances: Floats) -> Floats:
    """The lowest of the sorted values that at most these chances pass."""
    places = np.searchsorted(np.cumsum(masses[::-1]), chances, side="right")
    return values[::-1][np.minimum(places, len(values) - 1)]


def _passing(samples: list[Sample], tail: Tail, alpha: float, usual: Floats) -> list[Passing]:
    """At alpha, and at chances that are 3, 9, 27 and more times as large."""
    chances = alpha * 3.0 ** np.arange(math.ceil(math.log(0.5 / alpha, 3)))
    found = []
    for level in np.unique(just_above(_levels(tail.values, tail.masses, chances), usual)).tolist():
        passing = np.array([masses[values > level].sum() for values, masses in samples])
        found.append(Passing(level, float(passing.mean()), float(passing.std(ddof=1)) / math.sqrt(len(samples))))
    return found
