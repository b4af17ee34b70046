"""The runs of a new cube that its trial has made already, and that slow code should not have to make again."""

from collections import defaultdict

import numpy as np

from demsweep.problems.findings import Repeatability
from demsweep.recipe import Recipe
from demsweep.sweep.subtasks import Subtask
from demsweep.sweep.work import Made
from demsweep_storage.manifest import Block, Manifest

HeadStart = dict[Block, list[Made]]


def head_start(recipe: Recipe, manifest: Manifest) -> HeadStart:
    """Only what a worker would surely make alike. A trial has no thresholds or models, and perhaps other batches."""
    spec, made = recipe.spec, defaultdict(list)
    repeats = recipe.findings.repeatability == Repeatability() and not spec.unrepeatable
    if (
        not repeats
        or spec.is_rare
        or recipe.sharing
        or recipe.problem.trainings
        or not recipe.problem.measures_as_it_decides
    ):
        return {}
    for (point, decider, runs, *_), cells in recipe.trial_cells:
        if (decider is None or not spec.deciders[decider].threshold) and runs.stop <= manifest.block_runs:
            tile, within = np.divmod(np.array(manifest.indices_of(point), int), np.array(manifest.tile, int))
            row = int(np.ravel_multi_index(tuple(within), manifest.tile)) if manifest.tile else 0
            subtask = Subtask("decide", None if decider is None else manifest.deciders.index(decider))
            made[*tile.tolist(), 0].append(Made(subtask, row, runs, cells))
    return dict(made)
