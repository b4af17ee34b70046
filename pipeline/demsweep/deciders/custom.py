"""The user's functions and estimators as deciders."""

import uuid
from collections.abc import Callable
from typing import Any

import numpy as np

from demsweep.deciders.evidence import Candidates, Decider, Evidence
from demsweep.draws import Draws, Rows, Source
from demsweep.laws.base import Floats
from demsweep.randomness import choose, generator, power_of_two_below
from demsweep.spec.model import DeciderSpec
from demsweep.spec.values import Record
from demsweep.usercode import estimators, functions, sandbox
from demsweep.usercode.bundle import Bundle
from demsweep.usercode.functions import Verdicts

Training = Callable[[], tuple[Floats, Rows]]


def batch_of(run: int, most: int) -> range:
    """The runs that reach a batched decider together with this one.

    A function's last bits, and its random numbers, can depend on the batch. So batches are fixed by address alone,
    and the last one is whole even where it overhangs the sweep. They lengthen as a sweep does.
    """
    length = min(power_of_two_below(run / 32, 64, 256), most)
    return range(run - run % length, run - run % length + length)


def function_decider(name: str, spec: DeciderSpec, parameters: Record, bundle: Bundle, time_limit: float) -> Decider:
    def ask(evidence: Evidence, z: Floats, rows: Rows) -> Verdicts:
        first, address = evidence.draws.runs.start, (evidence.draws.seed, f"decider {name}")
        arguments = (spec.target, parameters, evidence.candidates.names, z, address)
        if spec.per_run:
            return sandbox.call(bundle, time_limit, functions.decide_singly, *arguments, (first + rows).tolist())
        return sandbox.call(bundle, time_limit, functions.decide_batch, *arguments, first)

    return lambda evidence: _by_size(evidence, ask)


def estimator_decider(
    spec: DeciderSpec, parameters: Record, bundle: Bundle, time_limit: float, training: Training
) -> Decider:
    key = uuid.uuid4().hex  # names the fitted estimator in the sandbox

    def ask(evidence: Evidence, z: Floats, rows: Rows) -> Verdicts:
        names, seed = evidence.candidates.names, evidence.draws.seed
        rng = generator(seed, "prediction", evidence.draws.runs.start, z.shape[1])
        while (verdicts := sandbox.call(bundle, time_limit, estimators.predict, key, len(names), z, rng)) is None:
            sandbox.call(bundle, time_limit, estimators.fit, key, spec.target, parameters, names, seed, *training())
        return verdicts

    return lambda evidence: _by_size(evidence, ask)


def drawn_training(candidates: Candidates, size: int, seed: int) -> tuple[Floats, Rows]:
    """Without a table, an estimator learns from `size` points of each hypothesis."""
    parts = []
    for index, family in enumerate(candidates.families):
        draws = Draws(int(generator(seed, "training", index).integers(2**63)), range(size))
        member = choose(family.weights, draws.uniforms("member"))
        x = np.empty((size, family.dimensions))
        for chosen in np.unique(member):
            x[member == chosen] = draws.data(Source(family.members[chosen], 0.0, 1))[member == chosen, 0]
        parts.append(x)
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), size)


def _by_size(evidence: Evidence, ask: Callable[[Evidence, Floats, Any], Verdicts]) -> Verdicts:
    decisions = np.empty(len(evidence), np.intp)
    scores = np.full((len(evidence), len(evidence.candidates.names)), np.nan)
    for size, rows in evidence.by_size.items():
        decisions[rows], own = ask(evidence, evidence.data(size), rows)
        if own is not None:
            scores[rows] = own
    return decisions, scores
