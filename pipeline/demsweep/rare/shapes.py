"""Finds ways to provoke rare errors that come from the data's shape, and that more noise would never bring about.

A *stretch* multiplies some of a run's standard normal numbers, and a *lead* is a stretch that brings errors about.
Stretching their mean provokes a t-test's errors. Stretching the largest provokes those of a detector that compares one
sample with its neighbours (CFAR). Errors that have no lead would be left out of a value that looks precise, so such
deciders are refused.

The *event* is the set of runs that err. A search closes in on it through *levels*, which are ever smaller sets of runs,
and holds a sample of runs from each, its *particles*.
`survey.py` calls this module when there is no score to climb, after it has tried plain stretches, here called `scales`.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np

from demsweep.errors import InputError
from demsweep.rare.candidates import MIN_SHARE, NARROWER, TRIAL_RUNS, WIDER, Candidates, spike_stretch
from demsweep.rare.columns import NumberSet
from demsweep.rare.leads import Event, Leads, Stretch
from demsweep.rare.moves import Chains
from demsweep.rare.particles import Floats, View
from demsweep.rare.subset import Population, first_population, levels
from demsweep.usercode.sandbox import Fault

Cases = Callable[[Floats], tuple[Floats, Floats]]
"""A function from observations to each run's case and a digest of its data, both of shape (runs,).

A case is one value of the truth, such as one symbol. It is NaN for a run that cannot be in the event.
"""

_SHAPE_FACTOR = 64.0
"""The factor at which a stretch of the mean or of the largest numbers is first tested."""
_MIXINGS, _CHAINS = 12, 200
"""To see whether a search covered its event, so many rounds of so many Markov chains wander over it."""
_NEARLY_ALL = 0.9
_FAR_MORE = 5
"""Shapes that find only a part of their errors are dropped, unless their chance is over so many times the scales'."""
_UNBOUNDED = 50
"""Data that a stretch makes so many times larger than all plain ones have no bound."""


def one_case(observations: Floats) -> tuple[Floats, Floats]:
    """The `Cases` of runs of which only the score is known: all are one case."""
    return np.where(observations[:, 0] > -np.inf, 0.0, np.nan), np.zeros(len(observations))


def add_shapes(
    scales: Candidates,
    plain: Population,
    draws: list[NumberSet],
    choices: NumberSet | None,
    cases: Cases,
    rng: np.random.Generator,
) -> None:
    """Add to `scales.accepted` any stretches of the mean or of the largest numbers that lead to further errors.

    `scales` holds the plain stretches that were tried. `draws[0]` selects all the draws, and each later entry one
    group. `plain` is a sample of unstretched runs, and `choices` selects the numbers behind bits and the like.
    """
    shapes = _find_shapes(scales.event, plain, draws)
    if shapes.accepted and _should_follow(shapes, scales, plain, choices, cases, rng):
        scales.accepted += shapes.accepted
        scales.hits += shapes.hits


def _find_shapes(event: Event, plain: Population, draws: list[NumberSet]) -> Candidates:
    """Try stretching the mean of each group of draws, and then the largest numbers until one such stretch works."""
    shapes = Candidates(event, plain)

    def consider(stretch: Stretch) -> bool:
        """Try a stretch, if the errors that it causes survive shrinking the data. Returns whether it was accepted."""
        shrunk, before = dict.fromkeys([stretch.columns, draws[0]]), len(shapes.accepted)
        if stretch.columns.count > 2 and any(_errs_when_small(shapes, stretch, columns) for columns in shrunk):
            shapes.consider(stretch)
        return len(shapes.accepted) > before

    for columns in draws[1:] or draws:
        consider(Stretch(columns, 2.0, is_of_mean=True))
    for columns in draws:
        if consider(spike_stretch(columns)):
            break
    return shapes


def _should_follow(
    shapes: Candidates,
    scales: Candidates,
    plain: Population,
    choices: NumberSet | None,
    cases: Cases,
    rng: np.random.Generator,
) -> bool:
    """Whether the search needs the `shapes` beside the `scales`, to judge by a small search that follows them alone.

    Raises an `InputError` if they find only a part of their errors, and those are too many to leave out.
    """
    path = _trial_search(shapes, choices, rng)
    last = path[-1]
    has_reached_event = last.observations is not None  # until then, a search evaluates only stretched runs
    if not has_reached_event:  # the errors are too rare to reach, so there are none to examine
        return True
    if _depend_on_scale(last, scales, cases):
        return False
    if _covers_event(path, Chains(shapes.event, choices, plain.scores)):
        return True
    chance_by_scales = _trial_search(scales, choices, rng)[-1].chance
    if not scales.accepted or last.chance > _FAR_MORE * chance_by_scales:
        raise _no_lead_error()
    return False


def _trial_search(candidates: Candidates, choices: NumberSet | None, rng: np.random.Generator) -> list[Population]:
    """The particles of each level, in a small search that follows the accepted stretches."""
    event, leads = candidates.event, Leads(False, tuple(candidates.accepted), choices)
    return list(levels(first_population(event, rng, TRIAL_RUNS), event, leads))


def _depend_on_scale(errors: Population, scales: Candidates, cases: Cases) -> bool:
    """Whether nearly all these errors vanish when an accepted stretch is reversed, so that it leads to them too."""
    assert errors.observations is not None
    have_gone = np.zeros(len(errors.particles), bool)
    for stretch in scales.accepted:
        reverse = replace(stretch, factor=1 / stretch.factor)
        with suppress(InputError, Fault):
            observations = scales.event.observe(View(errors.particles, None, reverse.applied))
            is_same_case = cases(observations)[0] == cases(errors.observations)[0]
            have_gone |= (observations[:, 0] < scales.event.goal) & is_same_case
    return bool(have_gone.mean() >= _NEARLY_ALL)


def _covers_event(path: list[Population], chains: Chains) -> bool:
    """Whether the last levels of a search's `path` contain all of its event.

    Long chains wander over the whole event, so they end outside the earlier levels if those missed a part of it.
    """
    particles, observations = path[-1].particles, path[-1].observations
    for _ in range(_MIXINGS):
        assert observations is not None
        rows = np.arange(len(particles))[-_CHAINS:]
        particles, observations = chains.grow(path[-1].level, particles.at(rows), observations[rows], 5 * len(rows))
    return all(
        population.level.contains(chains.event, particles, None).mean() >= _NEARLY_ALL for population in path[1:-1][-3:]
    )


def check_every_case(candidates: Candidates, draws: list[NumberSet], cases: Cases) -> None:
    """Refuse an event that some case never meets, though a stretch makes its data grow without bound."""
    usual_cases, usual_data = cases(candidates.plain)

    def cases_without_hits() -> Floats:
        return np.setdiff1d(usual_cases[~np.isnan(usual_cases)], cases(np.concatenate(candidates.hits))[0])

    for columns in draws:
        if not len(cases_without_hits()):
            return
        observations = candidates.observe_stretched(Stretch(columns, WIDER[-1]))  # which may add hits
        if observations is None:
            continue
        far_cases, far_data = cases(observations)
        for case in cases_without_hits():
            has_grown = abs(far_data[far_cases == case]) > _UNBOUNDED * abs(usual_data[usual_cases == case]).max()
            if has_grown.sum() > TRIAL_RUNS / 20:
                raise _no_lead_error()


def _errs_when_small(candidates: Candidates, stretch: Stretch, shrunk: NumberSet) -> bool:
    """Whether the stretch brings runs into the event even when the `shrunk` numbers are then made tiny."""
    far, tiny, goal = replace(stretch, factor=_SHAPE_FACTOR), Stretch(shrunk, NARROWER[-1]), candidates.event.goal
    shaped = candidates.observe_changed(lambda stream, normals: tiny.applied(stream, far.applied(stream, normals)))
    if shaped is None or candidates.share(shaped) < candidates.min_share:
        return False
    small = candidates.observe_changed(tiny.applied)
    return small is None or bool(np.mean((shaped[:, 0] >= goal) & (small[:, 0] < goal)) >= MIN_SHARE)


def _no_lead_error() -> InputError:
    return InputError(
        "under some truth no amount of noise leads to its errors, as with a test that heeds no scale. Give it as a "
        "`statistic` with a `threshold`, which the search can climb"
    )
