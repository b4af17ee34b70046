"""The user's statistics as tests of one hypothesis against another."""

import math
from functools import partial
from typing import Literal

import numpy as np

from demsweep.deciders.calibration import Cut, calibrated, check_plain_runs, is_searched, plain_tail
from demsweep.deciders.evidence import Decider, Evidence
from demsweep.deciders.functions import by_size, longest_batch, questions, takes_rng
from demsweep.deciders.setting import Setting
from demsweep.deciders.worst_member import suspects
from demsweep.draws import Draws, Truth, runs_in_memory
from demsweep.errors import InputError
from demsweep.laws.base import Family, Floats, Law
from demsweep.laws.split import TableRows
from demsweep.parts import CachedByAxes, parameters_of, part
from demsweep.pieces import in_pieces
from demsweep.randomness import batch_of, cut_at_multiples, generator
from demsweep.rare import steering
from demsweep.rare.draws import SteeredDraws
from demsweep.rare.particles import Particles
from demsweep.rare.tails import Tail, rough_tail, search_tail
from demsweep.scenarios.mixture import TruthMixture, position
from demsweep.spec.values import Choice, Point, Record, resolve
from demsweep.usercode import functions, sandbox
from demsweep.usercode.byproducts import Byproducts
from demsweep.usercode.calls import Call
from demsweep.usercode.functions import Verdicts
from demsweep.usercode.models import StoredModel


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


def apart(null: Family, use: Literal["training", "calibration"]) -> Family:
    """A model may know its training rows by heart, so a table's null gives each use its own half of them."""
    law = null.members[0]
    return Family((law.half(use == "calibration"),)) if isinstance(law, TableRows) else null


def calibrate(setting: Setting[TruthMixture], point: Point) -> dict[int, Cut]:
    """Under a composite null, alpha must hold for the worst member."""
    scenario, (alpha, runs) = setting.scenario, setting.calibration(point)
    null, seed = scenario.hypotheses[null_of(setting)](point), scenario.spec.seed
    given = setting.spec.threshold.calibration_runs if setting.spec.threshold else None
    null = apart(null, "calibration") if setting.spec.training else null

    def values(law: Law, size: int, draws: Draws) -> Floats:
        return _values(setting, point, Truth((Family((law,)),), (1.0,), (0.0,), (size,)), draws)

    def sample(law: Law, size: int, count: int) -> Floats:
        stream, step = int(generator(seed, "calibration").integers(2**63)), runs_in_memory(size * law.dimensions)

        def batch(run: int) -> range:
            return batch_of(run, 1 if setting.spec.per_run else longest_batch(setting, step))

        def make(runs: range) -> Floats:
            whole = range(batch(runs[0]).start, batch(runs[-1]).stop)
            parts = [values(law, size, Draws(stream, part)) for part in cut_at_multiples(whole, step)]
            return np.concatenate(parts)[runs.start - whole.start :][: len(runs)]

        return np.concatenate(in_pieces(make, range(count), lambda run: batch(run).stop))

    def look(law: Law, size: int, particles: Particles) -> Floats:
        return values(law, size, SteeredDraws(seed, particles))[:, None]

    def trial(size: int, law: Law, share: float) -> Tail:
        if is_searched(alpha, given):
            try:
                return rough_tail(partial(look, law, size), alpha, seed, share)
            except (InputError, sandbox.Fault) as error:
                if isinstance(error, sandbox.Fault) and error.kind in ("crash", "timeout"):
                    raise
                check_plain_runs(error, alpha, runs)
        return plain_tail(sample(law, size, math.ceil(share * runs)), alpha)

    def cut(law: Law, size: int) -> Cut:
        search = partial(search_tail, partial(look, law, size), alpha, seed, given)
        return calibrated(alpha, runs, given, partial(sample, law, size, runs), search)

    return {
        size: max(
            (cut(law, size) for law in suspects(null, alpha, partial(trial, size))), key=lambda found: found.level
        )
        for size in sorted(set(scenario.sizes(point)))
    }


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
        steered = partial(ask, steering.evaluate, call, evidence.data(size), rows, setting.spec.per_run, None)
        return evidence.draws.particles.apply("decider", steered)[rows], None
    return ask(functions.evaluate, call, *questions(setting, evidence, size), setting.contract)
