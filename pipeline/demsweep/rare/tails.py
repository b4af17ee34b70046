"""A weighted sample of a statistic that reaches far into its upper tail."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from demsweep.errors import InputError
from demsweep.randomness import generator
from demsweep.rare.checks import Passing, check_steering, check_tail, just_above, plain_looks
from demsweep.rare.leads import UPHILL, Event, Leads, Look
from demsweep.rare.particles import Floats, Particles
from demsweep.rare.subset import KEPT, first_population, levels
from demsweep.rare.survey import survey

LEAST_REPEATS = 12
"""With fewer, their spread says too little of their error."""
SMALLEST_ALPHA = 1e-12

Sample = tuple[Floats, Floats]
"""One repeat's values and their masses."""

_MOST_REPEATS = 192
_MOST_PILOTS, _FAR_OFF = 8, 3
_PLAIN_BATCH = 4000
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
    samples, tail = _repeated(*_piloted(scores, alpha, seed), alpha, seed, runs)
    # As many plain runs as the search took see the first levels well, and alpha itself down to about 1e-4.
    count, values = min(tail.shown, math.ceil(_CHECKED_ALARMS / alpha)), []
    for _, seen in plain_looks(scores, rng, count, _PLAIN_BATCH, "apart"):
        values.append(seen[seen[:, 0] > -np.inf, 0])
    check_tail(np.concatenate(values), _passing(samples, tail, alpha, values[0]))
    return tail


def rough_tail(look: Look, alpha: float, seed: int, share: float) -> Tail:
    """From this share of the repeats that a search takes at least, and unchecked. It serves to compare laws."""
    event, leads = _piloted(partial(_scores, look), alpha, seed)
    streams = (generator(seed, "rare calibration", repeat) for repeat in range(math.ceil(share * LEAST_REPEATS)))
    values, masses = _joined([_one_repeat(event, leads, alpha, rng) for rng in streams])
    return Tail(values, masses, 0.0, event.shown)


def _piloted(scores: Look, alpha: float, seed: int) -> tuple[Event, Leads]:
    """The event of passing about the threshold, and the leads to it.

    Climbing the statistic gives a first threshold. Stretches may show other ways past it, and so a higher one.
    """
    event, leads, rng = Event(scores, math.inf), UPHILL, generator(seed, "rare calibration's pilot")
    for _ in range(_MOST_PILOTS):
        values, masses = _joined([_one_repeat(event, leads, alpha, rng)])
        level = float(_levels(values, masses, np.array(alpha)))
        if math.isfinite(event.goal) and masses[values >= event.goal].sum() < _FAR_OFF * alpha:
            return event, leads
        # Above the level and not on it, since a statistic may be flat up to where its alarms begin.
        event.goal = float(np.nextafter(just_above(np.array(level), values), np.inf))
        leads = replace(survey(event, rng, climbs=True), climbs=True)
        if not leads.stretches:
            return event, leads
    raise InputError("each search of its tail finds new ways to a higher value")


def _repeated(event: Event, leads: Leads, alpha: float, seed: int, runs: int | None) -> tuple[list[Sample], Tail]:
    samples = list[Sample]()
    while True:
        samples.append(_one_repeat(event, leads, alpha, generator(seed, "rare calibration", len(samples))))
        shown = event.shown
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
    seen = look(particles).copy()
    seen[:, 0] = np.nan_to_num(seen[:, 0], nan=-np.inf, posinf=np.inf, neginf=-np.finfo(float).max / 4)
    return seen


def _one_repeat(event: Event, leads: Leads, alpha: float, rng: np.random.Generator) -> Sample:
    """Each level gives the values between its height and that of the next."""
    first = first_population(event, rng)
    if not (share := float(np.mean(first.scores > -np.inf))):
        raise InputError(f"none of {len(first.scores):,} runs is under the null")
    scores, units, heights = [], [], []
    for population in levels(first, event, leads):
        scores.append(population.scores)
        units.append(population.unit / share)
        assert population.level.height is not None
        heights.append(population.level.height)
        if population.chance * KEPT < 1.5 * alpha * share:
            break
    ends = zip(scores, heights, [*heights[1:], math.inf], strict=True)
    parts = [values[(values > low) & (values <= high)] for values, low, high in ends]
    return np.concatenate(parts), np.repeat(units, list(map(len, parts)))


def _joined(samples: list[Sample]) -> Sample:
    """As one, with its values sorted."""
    values, masses = map(np.concatenate, zip(*samples, strict=True))
    order = np.argsort(values, kind="stable")
    return values[order], masses[order] / len(samples)


def _pooled(samples: list[Sample], alpha: float, shown: int) -> Tail:
    values, masses = _joined(samples)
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
