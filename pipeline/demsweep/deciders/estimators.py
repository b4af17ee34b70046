"""Classifiers with scikit-learn's interface as deciders.

Each is fitted on points drawn from the hypotheses, in the *sandbox*: the child process that runs the user's code. The
fitted classifier stays in that process, and the cube does not keep it. `shared_fits.py` may pass it to other workers.
"""

import uuid
from functools import partial

from demsweep.deciders.context import DeciderContext
from demsweep.deciders.evidence import Decider, Evidence
from demsweep.deciders.functions import batches_in, decide_by_size, longest_batch
from demsweep.deciders.shared_fits import fit_once
from demsweep.draws import as_real
from demsweep.errors import InputError
from demsweep.parts import CachedByAxes, cached_by_axes
from demsweep.scenarios.mixture import TruthMixture
from demsweep.spec.values import Point, resolve, whole_number
from demsweep.usercode import estimators, sandbox
from demsweep.usercode.functions import CallPlan, Decisions
from demsweep.usercode.training_forms import Training

MAX_TRAINING_VALUES = 2**27


def estimator_decider(context: DeciderContext[TruthMixture]) -> CachedByAxes[Decider]:
    """The decider at each grid point. Its classifier is fitted in the sandbox, on first use.

    The classifier learns from single points, or with `whole_run` from each run's data flattened to one row.
    """
    scenario, spec, bundle, time_limit = context.scenario, context.spec, context.bundle, context.time_limit
    names, seed = scenario.names, scenario.spec.seed

    def build(point: Point) -> Decider:
        training_size = whole_number(resolve(spec.training_size, point), f"{spec.path}.training_size", 1, 10**7)
        parameters = resolve(spec.parameters, point)
        if spec.whole_run:
            dimensions = scenario.candidates(point).families[0].dimensions
            _check_training(spec.path, training_size * len(names) * dimensions, scenario.sizes(point))
        estimator_id = uuid.uuid4().hex

        def decide(evidence: Evidence, size: int) -> Decisions:
            runs = evidence.draws.runs
            (data,) = as_real(evidence.data(size))
            batches = batches_in(runs, longest_batch(context, evidence.longest_batch))
            plan = CallPlan(runs.start + evidence.by_size[size], batches, seed, "prediction", None)
            points_per_example = size if spec.whole_run else 1
            if spec.whole_run:
                data = data.reshape(len(data), 1, -1)
            staged = sandbox.stage(data.shape, data.dtype)  # a pipe would take as long as a quick classifier
            staged[...] = data
            key = estimator_id, points_per_example  # names the fitted estimator in the sandbox
            arguments = key, staged, plan, size, evidence.keeps_scores
            predict = partial(sandbox.call, bundle, time_limit, estimators.predict, *arguments)
            while (verdicts := predict()) is None:  # the sandbox has no such estimator yet, or was restarted
                training = Training(
                    *scenario.training(point, training_size, points_per_example), names, scenario.units(point)
                )
                fitting = key, spec.target, parameters, seed, training
                fit = partial(sandbox.call, bundle, time_limit, estimators.fit, *fitting)
                fit_once((spec.path, point, points_per_example), fit)
            return verdicts

        return lambda evidence: decide_by_size(evidence, decide)

    return cached_by_axes(
        scenario.spec.grid, build, spec, scenario.candidates, *([scenario.sizes] if spec.whole_run else [])
    )


def _check_training(path: str, values_per_point: int, sizes: tuple[int, ...]) -> None:
    if (values := values_per_point * max(sizes)) > MAX_TRAINING_VALUES:
        raise InputError(
            f"{path}.training_size: whole runs would make {values:,} numbers to learn from, past the limit of "
            f"{MAX_TRAINING_VALUES:,}. Use fewer."
        )
