"""The user's functions as deciders among hypotheses."""

from collections.abc import Callable
from functools import partial
from threading import Lock
from typing import Any

import numpy as np
from cachetools import LRUCache, cached

from demsweep.deciders.evidence import Decider, Evidence
from demsweep.deciders.setting import Setting
from demsweep.laws.base import Floats
from demsweep.parts import CachedByAxes, parameters_of, part
from demsweep.randomness import batch_of
from demsweep.rare import steering
from demsweep.rare.draws import SteeredDraws
from demsweep.rare.particles import PlainRuns
from demsweep.scenarios.mixture import TruthMixture
from demsweep.spec.values import Point
from demsweep.usercode import functions, sandbox
from demsweep.usercode.byproducts import Byproducts
from demsweep.usercode.calls import Call, describe
from demsweep.usercode.functions import Questions, Verdicts


def batches_in(runs: range, most: int) -> list[range]:
    batches = [batch_of(runs.start, most)]
    while batches[-1].stop < runs.stop:
        batches.append(batch_of(batches[-1].stop, most))
    return batches


def longest_batch(setting: Setting[TruthMixture], runs_in_memory: int) -> int:
    return min(setting.scenario.inputs.batches.decider, runs_in_memory)


def questions(setting: Setting[TruthMixture], evidence: Evidence, size: int) -> tuple[Floats, Questions]:
    """The data of the runs of one size, ready for the sandbox, and how to put them to a function."""
    runs, seed, batches, is_moved = evidence.draws.runs, evidence.draws.seed, None, False
    if isinstance(evidence.draws, SteeredDraws):  # particles have no address that batches or numbers could keep to
        seed, is_moved = evidence.draws.particles.side_seed(), not isinstance(evidence.draws.particles, PlainRuns)
    if not setting.spec.per_run:
        batches = [runs] if is_moved else batches_in(runs, longest_batch(setting, evidence.longest_batch))
    standard, placing = evidence.unplaced(size) or (None, None)
    z = evidence.data(size, sandbox.stage) if standard is None else sandbox.staged_copy(standard)
    stream = f"decider {setting.name}"
    return z, Questions(runs.start + evidence.by_size[size], batches, seed, stream, placing)


def function_decider(setting: Setting[TruthMixture]) -> CachedByAxes[Decider]:
    scenario, parameters = setting.scenario, parameters_of(setting.scenario.spec.grid, setting.spec)

    def build(point: Point) -> Decider:
        given = parameters(point)

        def ask(evidence: Evidence, size: int) -> Verdicts:
            call = Call(setting.spec.target, given, model=setting.model(point))
            if isinstance(evidence.draws, SteeredDraws) and takes_rng(setting):
                rows, run = evidence.by_size[size], partial(sandbox.call, setting.bundle, setting.time_limit)
                asked = call, evidence.data(size), rows, setting.spec.per_run, scenario.names
                decisions = evidence.draws.particles.apply("decider", partial(run, steering.evaluate, *asked))
                return Verdicts(decisions[rows].astype(np.intp))
            arguments = (call, *questions(setting, evidence, size), setting.contract, scenario.names)
            return sandbox.call(setting.bundle, setting.time_limit, functions.decide, *arguments)

        return lambda evidence: by_size(evidence, ask)

    return part(scenario.spec.grid, build, parameters, setting.model)


@cached(LRUCache(1024), key=lambda setting: (setting.bundle.digest, setting.spec.target), lock=Lock())
def takes_rng(setting: Setting[Any]) -> bool:
    return "rng" in sandbox.call(setting.bundle, setting.time_limit, describe, setting.spec.target, 1).names


def by_size(evidence: Evidence, ask: Callable[[Evidence, int], Verdicts]) -> Verdicts:
    """The runs of each sample size are asked about apart, as one array."""
    parts = [(rows, ask(evidence, size)) for size, rows in evidence.by_size.items()]
    if len(parts) == 1:
        return parts[0][1]
    decisions, outputs = np.empty(len(evidence), np.intp), dict[str, Floats]()
    byproducts = Byproducts.empty(len(evidence)) if parts[0][1].byproducts else None
    scores = np.full((len(evidence), len(evidence.candidates.names)), np.nan)
    leads = scores.copy() if parts[0][1].leads is not None else None
    for rows, verdicts in parts:
        if leads is not None:
            leads[rows] = verdicts.leads
        decisions[rows] = verdicts.decisions
        scores[rows] = np.nan if verdicts.scores is None else verdicts.scores
        if byproducts and verdicts.byproducts:
            byproducts.include(verdicts.byproducts, rows)
        for name, values in verdicts.outputs.items():
            outputs.setdefault(name, np.full(len(evidence), np.nan))[rows] = values
    return Verdicts(decisions, scores, outputs, byproducts, leads)
