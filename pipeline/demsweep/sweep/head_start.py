"""What the sweep of a new cube takes over from the trial, in which its code was tried on a few runs.

`opening.py` collects this and `dispatch.py` uses it, so that slow code is not called twice for the same runs. A *cell*
is one run of one decider at one grid point, and a *block* is the unit in which the cube stores cells.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from demsweep.problems.cells import Cells, Request
from demsweep.problems.findings import Repeatability
from demsweep.recipe import Recipe
from demsweep.sweep.subtasks import Subtask
from demsweep.sweep.work import Precomputed
from demsweep_storage.manifest import Block, Manifest

Made = list[tuple[Request, Cells]]
"""Some requests, each with the cells that were made for it."""


@dataclass(frozen=True)
class HeadStart:
    """Results of the trial that save the sweep time. They change no stored value."""

    precomputed: dict[Block, list[Precomputed]] = field(default_factory=dict)
    """By block, the cells that slow code should not have to compute again."""
    cell_seconds: float | None = None
    """An upper bound on the time of one run of one decider, so that quick code can begin with long steps."""


def head_start_of(recipe: Recipe, manifest: Manifest, finish_early_runs: Callable[[], Made]) -> HeadStart:
    """What the sweep of a cube with this manifest can use of the recipe's latest trial, and of `early_runs.py`."""
    made = [*finish_early_runs(), *recipe.trial_cells] if may_keep_trial(recipe) else []
    return HeadStart(_by_block(recipe, manifest, made), recipe.trial_cell_seconds)


def may_keep_trial(recipe: Recipe) -> bool:
    """Whether a worker would surely make the same cells as a trial, which has no models and batches of any length."""
    spec, problem = recipe.spec, recipe.problem
    repeats = recipe.findings.repeatability == Repeatability() and not spec.unrepeatable
    return repeats and problem.measures_as_it_decides and not (spec.is_rare or recipe.sharing or problem.trainings)


def _by_block(recipe: Recipe, manifest: Manifest, made: Made) -> dict[Block, list[Precomputed]]:
    """The cells by block. Those of statistics are left out, since they were made without a threshold."""
    spec, precomputed = recipe.spec, defaultdict(list)
    for (point, decider, runs, *_), cells in made:
        if (decider is None or not spec.deciders[decider].threshold) and runs.stop <= manifest.block_runs:
            # Which box of grid points (the tile) holds the point, and which row of that box it is.
            tile, within = np.divmod(np.array(manifest.indices_of(point), int), np.array(manifest.tile, int))
            row = int(np.ravel_multi_index(tuple(within), manifest.tile)) if manifest.tile else 0
            subtask = Subtask("decide", None if decider is None else manifest.deciders.index(decider))
            precomputed[*tile.tolist(), 0].append(Precomputed(subtask, row, runs, cells))
    return dict(precomputed)
