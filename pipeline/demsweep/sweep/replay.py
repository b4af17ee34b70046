"""Making any one run again, from the cube alone."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace

import numpy as np

from demsweep.deciders.custom import batch_of
from demsweep.draws import Draws
from demsweep.errors import InputError, suggest
from demsweep.laws.base import Floats
from demsweep.problem import Problem
from demsweep.spec.values import Point
from demsweep.sweep.cells import Cells
from demsweep.sweep.recipe import load_recipe
from demsweep.usercode import sandbox
from demsweep_storage.cube import open_cube
from demsweep_storage.stores import Location, open_store


@dataclass(frozen=True)
class Replay:
    data: Floats
    """What the decider saw of this run: (sample_size, dimensions)."""
    component: str
    decision: str | None = None
    scores: Floats | None = None
    distance: float = math.nan
    error: str | None = None
    """The traceback, if the decider failed."""


def replay(
    cube: Location, decider: str, *, run: int, where: Mapping[str, float] | None = None, debug: bool = False
) -> Replay:
    """Draw, decide and measure one run again, whether or not it is done. This runs the code in the cube.

    With `debug`, the decider runs in this process, so that breakpoints work and its exceptions reach the caller.
    """
    opened = open_cube(open_store(cube))
    problem = load_recipe(opened.store, opened.manifest).problem
    if decider not in problem.deciders:
        raise InputError(f"There is no decider {decider!r}. {suggest(decider, problem.deciders)}")
    if not isinstance(run, int | np.integer) or not 0 <= run < problem.spec.runs:
        raise InputError(f"There is no run {run!r}. Choose from 0 to {problem.spec.runs - 1}.")
    point = _point(problem.spec.grid, where or {})
    with sandbox.inline() if debug else nullcontext():
        return replay_run(problem, decider, point, int(run))


def replay_run(problem: Problem, name: str, point: Point, run: int) -> Replay:
    alone = Cells(problem, point, Draws(problem.spec.seed, range(run, run + 1)))
    (size,) = alone.evidence.by_size
    drawn = Replay(alone.evidence.data(size)[0], list(problem.components)[alone.drawn.component[0]])
    runs = batch_of(run, problem.longest_step(point, measuring=False)) if problem.is_batched(name) else alone.draws.runs
    try:
        decided = {
            key: it[runs.index(run)]
            for key, it in Cells(problem, point, Draws(problem.spec.seed, runs)).decide(name).items()
        }
    except sandbox.Fault as fault:
        return replace(drawn, error=fault.trace or str(fault))
    distance = alone.measure({name: np.array([decided["decision"]])})[name]["distance"][0]
    scores = decided.get("score")
    scores = None if scores is None or np.isnan(scores).all() else scores
    return replace(drawn, decision=problem.names[decided["decision"]], scores=scores, distance=float(distance))


def _point(grid: Mapping[str, tuple[float, ...]], where: Mapping[str, float]) -> Point:
    for name in where:
        if name not in grid:
            raise InputError(f"There is no axis {name!r}. {suggest(name, grid)}")
    point = {}
    for name, values in grid.items():
        near = [it for it in values if math.isclose(it, where[name], rel_tol=1e-9)] if name in where else list(values)
        if len(near) != 1 and where.get(name) not in near:
            raise InputError(f"Give `where` one of the values of {name}: {', '.join(f'{it:g}' for it in values[:50])}.")
        point[name] = near[0] if len(near) == 1 else float(where[name])
    return point
