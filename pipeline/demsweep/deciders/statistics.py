"""The user's statistics as tests of one hypothesis against another."""

from collections.abc import Iterator
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from demsweep.deciders.calibration import Cut, calibrated
from demsweep.deciders.evidence import Decider, Evidence
from demsweep.deciders.functions import batches_in, by_size, longest_batch, questions
from demsweep.deciders.setting import Setting
from demsweep.draws import Draws, Truth, runs_in_memory
from demsweep.errors import InputError
from demsweep.laws.base import Family, Floats, Law
from demsweep.parts import CachedByAxes, parameters_of, part
from demsweep.randomness import generator
from demsweep.rare import steering
from demsweep.rare.draws import SteeredDraws
from demsweep.rare.particles import Particles
from demsweep.rare.tails import search_tail
from demsweep.scenarios.mixture import TruthMixture, position
from demsweep.spec.values import Choice, Point, Record, resolve
from demsweep.usercode import functions, sandbox
from demsweep.usercode.byproducts import Byproducts
from demsweep.usercode.calls import Call, describe
from demsweep.usercode.functions import Verdicts
from demsweep.usercode.models import StoredModel

_MOST_NULL_MEMBERS = 17


def null_of(setting: Setting[TruthMixture]) -> int:
    spec, names = setting.spec, setting.scenario.names
    assert spec.threshold
    if len(names) != 2:
        raise InputError(
            f"{spec.path}: a statistic decides between two hypotheses, and there are {len(names)}. Make the others one "
            "composite hypothesis, or use `call` with a function that chooses."
        )
    if isinstance(spec.threshold.null, Choice):
        raise InputError(f"{spec.path}.null cannot vary over the grid. Name one hypothesis.")
    return position(spec.threshold.null, names, f"{spec.path}.null")


def statistic_decider(setting: Setting[TruthMixture]) -> CachedByAxes[Decider]:
    null, parameters = null_of(setting), parameters_of(setting.scenario.spec.grid, setting.spec)

    def build(point: Point) -> Decider:
        def ask(evidence: Evidence, size: int) -> Verdicts:
            cuts = setting.cuts(point)
            cut = cuts.get(size) or cuts[0]
            values, byproducts = _evaluate(setting, parameters(point), setting.model(point), evidence, size)
            decisions = np.where(np.isnan(values), -1, np.where(cut.is_passed(values), 1 - null, null))
            scores = np.stack([-values, values] if null == 0 else [values, -values], axis=1) / 2
            leads = np.where(np.arange(2) == null, 0, (values - cut.level)[:, None]) if evidence.keeps_scores else None
            outputs = {"statistic": values, "near_threshold": cut.nearness(values)}
            return Verdicts(decisions, scores, outputs, byproducts, leads)

        return lambda evidence: by_size(evidence, ask)

    return part(setting.scenario.spec.grid, build, parameters, setting.cuts, setting.model)


def calibrate(setting: Setting[TruthMixture], point: Point) -> dict[int, Cut]:
    """Under a composite null, alpha must hold for the worst member."""
    scenario, (alpha, runs) = setting.scenario, setting.calibration(point)
    members = scenario.hypotheses[null_of(setting)](point).members
    tried = np.unique(np.linspace(0, len(members) - 1, _MOST_NULL_MEMBERS).round().astype(int))
    given = setting.spec.threshold.calibration_runs if setting.spec.threshold else None

    def cut(law: Law, size: int) -> Cut:
        truth = Truth((Family((law,)),), (1.0,), (0.0,), (size,))
        values = partial(_values, setting, point, truth)

        def sample() -> Floats:
            seed = int(generator(scenario.spec.seed, "calibration").integers(2**63))
            return np.concatenate([values(Draws(seed, own)) for own in _steps(setting, runs, size * law.dimensions)])[
                :runs
            ]

        def look(particles: Particles) -> Floats:
            return values(SteeredDraws(scenario.spec.seed, particles))[:, None]

        return calibrated(alpha, runs, given, sample, partial(search_tail, look, alpha, scenario.spec.seed, given))

    return {
        size: max((cut(members[index], size) for index in tried), key=lambda found: found.level)
        for size in sorted(set(scenario.sizes(point)))
    }


def _steps(setting: Setting[TruthMixture], runs: int, values_per_run: int) -> Iterator[range]:
    step = runs_in_memory(values_per_run)
    for start in range(0, runs, step):
        yield range(start, batches_in(range(start, min(start + step, runs)), longest_batch(setting, step))[-1].stop)


def _values(setting: Setting[TruthMixture], point: Point, truth: Truth, draws: Draws) -> Floats:
    evidence = Evidence(setting.scenario.candidates(point), draws, draws.drawn(truth), keeps_scores=False)
    return _evaluate(setting, resolve(setting.spec.parameters, point), setting.model(point), evidence, truth.sizes[0])[
        0
    ]


def _evaluate(
    setting: Setting[TruthMixture], parameters: Record, model: StoredModel | None, evidence: Evidence, size: int
) -> tuple[Floats, Byproducts | None]:
    call = Call(setting.spec.target, parameters, model=model)
    ask = partial(sandbox.call, setting.bundle, setting.time_limit)
    if isinstance(evidence.draws, SteeredDraws) and takes_rng(setting):
        rows = evidence.by_size[size]
        steered = partial(ask, steering.evaluate, call, evidence.data(size), rows, setting.spec.per_run)
        return evidence.draws.particles.apply("decider", steered)[rows], None
    return ask(functions.evaluate, call, *questions(setting, evidence, size), setting.contract)


@cached(LRUCache(1024), key=lambda setting: (setting.bundle.digest, setting.spec.target), lock=Lock())
def takes_rng(setting: Setting[Any]) -> bool:
    return "rng" in sandbox.call(setting.bundle, setting.time_limit, describe, setting.spec.target, 1).names
