"""Classifiers with scikit-learn's interface as deciders."""

import uuid

from demsweep.deciders.evidence import Decider, Evidence
from demsweep.deciders.functions import batches_in, by_size, longest_batch
from demsweep.deciders.setting import Setting
from demsweep.draws import as_real
from demsweep.errors import InputError
from demsweep.parts import CachedByAxes, part
from demsweep.scenarios.mixture import TruthMixture
from demsweep.spec.values import Point, resolve, whole_number
from demsweep.usercode import estimators, sandbox
from demsweep.usercode.functions import Questions, Verdicts

MAX_TRAINING_VALUES = 2**27


def estimator_decider(setting: Setting[TruthMixture]) -> CachedByAxes[Decider]:
    scenario, spec, bundle, time_limit = setting.scenario, setting.spec, setting.bundle, setting.time_limit
    names, seed = scenario.names, scenario.spec.seed

    def build(point: Point) -> Decider:
        rows = whole_number(resolve(spec.training_size, point), f"{spec.path}.training_size", 1, 10**7)
        parameters = resolve(spec.parameters, point)
        if spec.whole_run:
            _check_training(
                spec.path, rows * len(names) * scenario.candidates(point).families[0].dimensions, scenario.sizes(point)
            )
        own_key = uuid.uuid4().hex

        def ask(evidence: Evidence, size: int) -> Verdicts:
            runs, (z,) = evidence.draws.runs, as_real(evidence.data(size))
            batches, points = batches_in(runs, longest_batch(setting, evidence.longest_batch)), 1
            questions = Questions(runs.start + evidence.by_size[size], batches, seed, "prediction", None)
            if spec.whole_run:
                z, points = z.reshape(len(z), 1, -1), size
            key = own_key, points  # names the fitted estimator in the sandbox
            while (verdicts := sandbox.call(bundle, time_limit, estimators.predict, key, z, questions, size)) is None:
                training = estimators.Training(*scenario.training(point, rows, points), names, scenario.units(point))
                sandbox.call(bundle, time_limit, estimators.fit, key, spec.target, parameters, seed, training)
            return verdicts

        return lambda evidence: by_size(evidence, ask)

    return part(scenario.spec.grid, build, spec, scenario.candidates, *([scenario.sizes] if spec.whole_run else []))


def _check_training(path: str, values_per_point: int, sizes: tuple[int, ...]) -> None:
    if (values := values_per_point * max(sizes)) > MAX_TRAINING_VALUES:
        raise InputError(
            f"{path}.training_size: whole runs would make {values:,} numbers to learn from, past the limit of "
            f"{MAX_TRAINING_VALUES:,}. Use fewer."
        )
