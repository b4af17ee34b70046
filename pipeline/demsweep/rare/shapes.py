"""Errors that no amount of noise brings about, since they lie in the shape of the data and not in their size.

A t-test is led to them by the mean of its numbers, and a CFAR detector by the largest. Others have no lead, and
would be left out of a value that looks precise. Those are refused.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from demsweep.errors import InputError
from demsweep.rare.candidates import LEAST, NARROWER, TRIED, WIDER, Candidates, of_spikes
from demsweep.rare.columns import Columns
from demsweep.rare.leads import Leads, Stretch
from demsweep.rare.moves import Chains
from demsweep.rare.particles import Floats, View
from demsweep.rare.subset import Population, first_population, levels
from demsweep.usercode.sandbox import Fault

Cases = Callable[[Floats], tuple[Floats, Floats]]
"""From what is seen of some runs: the case of each, NaN if the event cannot hold it; and a digest of its data."""

_SHAPING = 64.0
_MIXINGS, _CHAINS = 12, 200
_HELD, _FAR_MORE = 0.9, 5
_UNBOUNDED = 50
"""Data that a stretch makes so many times larger than all plain ones have no bound."""


def one_case(seen: Floats) -> tuple[Floats, Floats]:
    """For runs of which nothing is known but their score."""
    return np.where(seen[:, 0] > -np.inf, 0.0, np.nan), np.zeros(len(seen))


def add_shapes(
    scales: Candidates,
    plain: Population,
    draws: list[Columns],
    choices: Columns | None,
    cases: Cases,
    rng: np.random.Generator,
) -> None:
    """Add the leads to such errors to those by `scales`. The first of the `draws` is all of them together."""
    event, shapes = scales.event, Candidates(scales.event, plain)

    def consider(stretch: Stretch) -> bool:
        shrunk, before = dict.fromkeys([stretch.columns, draws[0]]), len(shapes.kept)
        if stretch.columns.count > 2 and any(_errs_when_small(shapes, stretch, columns) for columns in shrunk):
            shapes.consider(stretch)
        return len(shapes.kept) > before

    for columns in draws[1:] or draws:
        consider(Stretch(columns, 2.0, is_of_mean=True))
    for columns in draws:
        if consider(of_spikes(columns)):
            break
    if not shapes.kept:
        return
    way = list(levels(first_population(event, rng, TRIED), event, Leads(False, tuple(shapes.kept), choices)))
    if way[-1].seen is not None and _heed_a_scale(way[-1], scales, cases):
        return
    if way[-1].seen is None or _holds_all(way, Chains(event, choices, plain.scores)):
        scales.kept += shapes.kept
        scales.met += shapes.met
        return
    # These leads would find only a part. That is no loss if the scales find far more.
    *_, by_scales = levels(first_population(event, rng, TRIED), event, Leads(False, tuple(scales.kept), choices))
    if not scales.kept or way[-1].chance > _FAR_MORE * by_scales.chance:
        raise _no_lead()


def _heed_a_scale(errors: Population, scales: Candidates, cases: Cases) -> bool:
    """Whether these errors go when one of the stretches is reversed, as in fading. Then that leads to them too."""
    assert errors.seen is not None
    have_gone = np.zeros(len(errors.particles), bool)
    for stretch in scales.kept:
        with suppress(InputError, Fault):
            seen = scales.event.seen(View(errors.particles, None, replace(stretch, factor=1 / stretch.factor).applied))
            have_gone |= (seen[:, 0] < scales.event.goal) & (cases(seen)[0] == cases(errors.seen)[0])
    return bool(have_gone.mean() >= _HELD)


def _holds_all(way: list[Population], chains: Chains) -> bool:
    """Whether the last levels of a search hold all of its event. Long chains wander over that, and so show the rest."""
    particles, seen = way[-1].particles, way[-1].seen
    for _ in range(_MIXINGS):
        assert seen is not None
        rows = np.arange(len(particles))[-_CHAINS:]
        particles, seen = chains.grown(way[-1].level, particles.at(rows), seen[rows], 5 * len(rows))
    return all(population.level.holds(chains.event, particles, None).mean() >= _HELD for population in way[1:-1][-3:])


def check_every_case(tried: Candidates, draws: list[Columns], cases: Cases) -> None:
    """Refuse an event that some case never meets, though a stretch makes its data grow without bound."""
    usual_cases, usual_data = cases(tried.plain)
    for columns in draws:
        if np.isin(usual_cases[~np.isnan(usual_cases)], cases(np.concatenate(tried.met))[0]).all():
            return
        if (seen := tried.stretched(Stretch(columns, WIDER[-1]))) is None:
            continue
        far_cases, far_data = cases(seen)
        for case in np.setdiff1d(usual_cases[~np.isnan(usual_cases)], cases(np.concatenate(tried.met))[0]):
            has_grown = abs(far_data[far_cases == case]) > _UNBOUNDED * abs(usual_data[usual_cases == case]).max()
            if has_grown.sum() > TRIED / 20:
                raise _no_lead()


def _errs_when_small(tried: Candidates, stretch: Stretch, shrunk: Columns) -> bool:
    """Whether it brings runs into the event that stay there when these numbers all but vanish."""
    far, tiny, goal = replace(stretch, factor=_SHAPING), Stretch(shrunk, NARROWER[-1]), tried.event.goal
    shaped = tried.changed(lambda stream, normals: tiny.applied(stream, far.applied(stream, normals)))
    if shaped is None or tried.share(shaped) < tried.least:
        return False
    small = tried.changed(tiny.applied)
    return small is None or bool(np.mean((shaped[:, 0] >= goal) & (small[:, 0] < goal)) >= LEAST)


def _no_lead() -> InputError:
    return InputError(
        "under some truth no amount of noise leads to its errors, as with a test that heeds no scale. Give it as a "
        "`statistic` with a `threshold`, which the search can climb"
    )
