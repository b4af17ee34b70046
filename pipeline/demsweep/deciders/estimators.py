"""Classifiers with scikit-learn's interface as deciders."""

import uuid

import numpy as np

from demsweep.deciders.evidence import Decider, Evidence
from demsweep.deciders.functions import batches_in, by_size, longest_batch
from demsweep.deciders.setting import Setting
from demsweep.draws import Rows, as_real
from demsweep.errors import InputError
from demsweep.laws.base import Floats
from demsweep.parts import CachedByAxes, part
from demsweep.randomness import generator
from demsweep.scenarios.mixture import TruthMixture
from demsweep.spec.values import Point, resolve, whole_number
from demsweep.usercode import estimators, sandbox
from demsweep.usercode.byproducts import Byproducts
from demsweep.usercode.functions import Verdicts

MAX_TRAINING_VALUES = 2**27


def estimator_decider(setting: Setting[TruthMixture]) -> CachedByAxes[Decider]:
    scenario, spec, bundle, time_limit = setting.scenario, setting.spec, setting.bundle, setting.time_limit
    names, seed = scenario.names, scenario.spec.seed

    def build(point: Point) -> Decider:
        size = whole_number(resolve(spec.training_size, point), f"{spec.path}.training_size", 1, 10**7)
        parameters = resolve(spec.parameters, point)
        if spec.whole_run:
            _check_training(
                spec.path, size * len(names) * scenario.candidates(point).families[0].dimensions, scenario.sizes(point)
            )
        own_key = uuid.uuid4().hex

        def predict(z: Floats, runs: Rows, batch: range) -> Verdicts:
            rng, points = generator(seed, "prediction", batch.start, z.shape[1]), z.shape[1] if spec.whole_run else 1
            key = own_key, points  # names the fitted estimator in the sandbox
            z = z.reshape(len(z), 1, -1) if spec.whole_run else z
            while (verdicts := sandbox.call(bundle, time_limit, estimators.predict, key, z, runs, rng)) is None:
                training = estimators.Training(*scenario.training(point, size, points), names, scenario.units(point))
                sandbox.call(bundle, time_limit, estimators.fit, key, spec.target, parameters, seed, training)
            return verdicts

        def ask(evidence: Evidence, size: int) -> Verdicts:
            runs, rows, (z,) = evidence.draws.runs, evidence.by_size[size], as_real(evidence.data(size))
            decisions, scores = np.empty(len(z), np.intp), np.full((len(z), len(names)), np.nan)
            byproducts = Byproducts.empty(len(z))
            for batch in batches_in(runs, longest_batch(setting, evidence.longest_batch)):
                low, high = np.searchsorted(runs.start + rows, [batch.start, batch.stop])
                if low < high:
                    verdicts = predict(z[low:high], runs.start + rows[low:high], batch)
                    decisions[low:high] = verdicts.decisions
                    scores[low:high] = np.nan if verdicts.scores is None else verdicts.scores
                    assert verdicts.byproducts
                    byproducts.include(verdicts.byproducts, np.arange(low, high))
            return Verdicts(decisions, scores, byproducts=byproducts)

        return lambda evidence: by_size(evidence, ask)

    return part(scenario.spec.grid, build, spec, scenario.candidates, *([scenario.sizes] if spec.whole_run else []))


def _check_training(path: str, values_per_point: int, sizes: tuple[int, ...]) -> None:
    if (values := values_per_point * max(sizes)) > MAX_TRAINING_VALUES:
        raise InputError(
            f"{path}.training_size: whole runs would make {values:,} numbers to learn from, past the limit of "
            f"{MAX_TRAINING_VALUES:,}. Use fewer."
        )
