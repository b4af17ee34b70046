"""Whether a search can be believed: steered runs must repeat, move gently, and agree with plain runs."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from demsweep.errors import InputError
from demsweep.rare.columns import choices_among, columns_of
from demsweep.rare.leads import Event, Look
from demsweep.rare.moves import differing, jumpy, spread, unrepeatable
from demsweep.rare.particles import Floats, PlainRuns
from demsweep.rare.quantiles import special
from demsweep.rare.subset import first_population

_SURPRISE = 1e-7
"""A sound search meets so unlikely a difference from plain runs about once in a hundred thousand."""
_COMPARED = 4000
_NUDGE, _NUDGED = 1e-5, 256


class Passing(NamedTuple):
    """The chance of passing a level, by a search."""

    level: float
    chance: float
    stderr: float


def check_steering(look: Look, rng: np.random.Generator) -> None:
    """Refuse runs that are no gentle function of their normal numbers, or whose law is not that of plain runs."""
    first = first_population(Event(look), rng, _COMPARED)
    particles, seen, rows = first.particles, first.seen, np.arange(_COMPARED // 2)[::-1]
    assert seen is not None
    if differing(seen[rows], look(particles.at(rows)), seen).sum() > 2:
        raise unrepeatable()
    rows, smooth = rows[:_NUDGED], ~columns_of(choices_among(particles.sections), particles.sections)
    nudged = particles.at(rows).proposed(lambda stream, count: np.where(smooth.mask(stream, count), _NUDGE, 0.0))
    if differing(seen[rows], look(nudged), seen, 0.1).mean() > 0.25:
        raise jumpy()
    for steered, plain in zip(seen.T, look(PlainRuns(rng, _COMPARED, "apart")).T, strict=True):
        # Kolmogorov and Smirnov's test, in which values that differ by rounding alone are equal.
        steered, plain = (np.sort(np.where(np.isnan(each), np.inf, each)) for each in (steered, plain))
        levels = just_above(np.concatenate([steered, plain]), steered)
        gap = np.abs(steered.searchsorted(levels, "right") - plain.searchsorted(levels, "right")).max() / _COMPARED
        if gap > math.sqrt(math.log(2 / _SURPRISE) / _COMPARED):
            raise InputError("the runs that a search makes differ from plain ones")


def check_tail(values: Floats, found: list[Passing]) -> None:
    """Refuse a search that puts another chance beyond some level than these plain values do."""
    for level, chance, stderr in found:
        count, mean = int((values > level).sum()), chance * len(values)
        # The count is taken for a Poisson one about a mean that has the search's error, which is itself estimated.
        shape = (chance / max(1.5 * stderr, 0.01 * chance)) ** 2 if chance else 1.0
        p = shape / (shape + mean)
        at_most, at_least = special.betainc(shape, count + 1, p), special.betainc(count, shape, 1 - p) if count else 1
        if chance and min(at_most, at_least) < _SURPRISE:
            raise InputError(
                f"a search puts the chance of passing {level:.4g} at {chance:.2g}, and {count:,} of {len(values):,} "
                "plain runs passed it"
            )


def plain_looks(
    look: Look, rng: np.random.Generator, runs: int, longest: int, real: Literal["batches", "apart"]
) -> Iterator[tuple[PlainRuns, Floats]]:
    """At least so many plain runs, in equal parts of at most `longest`, and what is seen of them."""
    parts = -(-runs // longest)
    for _ in range(parts):
        plain = PlainRuns(rng, -(-runs // parts), real)
        yield plain, look(plain)


def just_above(levels: Floats, usual: Floats) -> Floats:
    """Past the values that differ from each level by rounding alone."""
    return np.asarray(levels + 1e-9 * np.abs(np.where(np.isfinite(levels), levels, 0)) + 1e-5 * spread(usual))
