"""What a search for rare errors steers: a decider on one component of the truth, or on a world."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from demsweep.deciders.baselines import BASELINES
from demsweep.deciders.evidence import Evidence
from demsweep.deciders.kinds import options_at
from demsweep.deciders.ratios import null_at
from demsweep.draws import runs_in_memory
from demsweep.errors import InputError
from demsweep.losses.base import Chosen
from demsweep.losses.laws import treatment_of
from demsweep.problems.one_of_m import OneOfM
from demsweep.problems.world import InAWorld
from demsweep.rare.draws import SteeredDraws
from demsweep.rare.particles import Floats, Particles
from demsweep.rare.tallies import Rows, Subject
from demsweep.record.columns import BOOLEANS
from demsweep.spec.values import Point

_LONGEST = 2**16


@dataclass(frozen=True)
class Searched:
    """A plain problem as the search sees it."""

    truths: list[str]
    hypotheses: list[str]
    right: list[list[int]]
    """For each truth, the hypotheses that are right."""
    sides: Callable[[str], tuple[str, str]]
    """A statistic's decisions below and above its threshold."""
    subjects: Callable[[Point, str], Iterator[Subject]]
    """What one repeat searches, for a decider at a grid point."""
    can_weigh: bool
    """Whether the search can take the problem's loss."""


def searched(problem: OneOfM | InAWorld) -> Searched:
    if isinstance(problem, InAWorld):  # its truth and its decision both say whether the null is false
        is_counted = problem.loss.metric in ("mismatch", "wasserstein")
        subjects = partial(_in_a_world, problem)
        return Searched(list(BOOLEANS), list(BOOLEANS), [[0], [1]], lambda _: BOOLEANS, subjects, is_counted)
    scenario, subjects = problem.scenario, partial(_on_components, problem)
    return Searched(list(scenario.components), list(scenario.names), scenario.right, problem.sides, subjects, True)


def _on_components(problem: OneOfM, point: Point, name: str) -> Iterator[Subject]:
    possible = np.flatnonzero(problem.scenario.weights(point)).tolist()
    return (_on_component(problem, point, name, component) for component in possible)


def _on_component(problem: OneOfM, point: Point, name: str, component: int) -> Subject:
    scenario, spec, seed = problem.scenario, problem.spec.deciders[name], problem.spec.seed
    whole = scenario.truth(point)
    truth = replace(whole, weights=tuple(float(index == component) for index in range(len(whole.weights))))

    def observe(particles: Particles) -> Floats:
        draws = SteeredDraws(seed, particles)
        evidence = Evidence(scenario.candidates(point), draws, draws.drawn(truth), keeps_scores=True)
        verdicts = problem.deciders[name](point)(evidence)
        leads = next(
            (own for own in (verdicts.leads, verdicts.scores) if own is not None), np.empty((len(particles), 0))
        )
        nearness = verdicts.outputs.get("near_threshold", np.zeros(len(particles)))
        return np.column_stack([np.full(len(particles), component), verdicts.decisions, nearness, leads])

    def losses(particles: Particles, truths: Rows, decisions: Rows) -> Floats:
        # Reference sets are drawn afresh for each repeat, since their noise must show in the repeats' spread.
        draws = SteeredDraws(particles.seed(), particles)
        chosen = Chosen(point, draws, draws.drawn(truth))
        return problem.loss.of_choices(chosen, decisions, treatment_of(problem.spec, name))[0]

    possible = np.ones(len(scenario.names), bool)
    if spec.kind == "rule" and spec.target in ("constant", *BASELINES):
        possible[:] = False
    elif spec.kind == "rule" and "prior" in spec.parameters and "cost" not in spec.parameters:
        possible = np.array(options_at(problem.settings[name], point).prior(required=True)) > 0
    null = problem.null_of(name) if name in problem.tests else None
    if null is None and name in problem.calibrated:
        null = null_at(problem.settings[name], point)
    longest = min(runs_in_memory(max(whole.sizes) * whole.families[0].dimensions), _LONGEST)
    return Subject(whole.weights[component], observe, losses, possible, longest, null)


def _in_a_world(problem: InAWorld, point: Point, name: str) -> Iterator[Subject]:
    call = problem.decider_call(point, name, range(0))
    look, cut = partial(problem.steered, problem.scenario.at(point), call), problem.settings[name].cuts(point)[0]

    def observe(particles: Particles) -> Floats:
        values, truths = look(particles).T
        if np.isnan(truths).any():
            raise InputError(
                "the world's truth does not say whether the null holds. Return True or False as the truth, or give "
                "`null` as a value of the truth"
            )
        return np.column_stack(
            [truths, cut.is_passed(values), cut.nearness(values), np.zeros(len(values)), values - cut.level]
        )

    def losses(particles: Particles, truths: Rows, decisions: Rows) -> Floats:
        return np.asarray(decisions != truths, float)

    yield Subject(1.0, observe, losses, np.ones(2, bool), _LONGEST, 0)
