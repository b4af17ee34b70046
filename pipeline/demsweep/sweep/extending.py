"""Growing a cube from the spec that it stores, and running the new cells. `solve` does this to refine an answer.

The cube's *recipe* is its spec with the code. `extend` edits the spec's grid or runs there, and sweeps as usual.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from demsweep.clusters import ClusterOptions
from demsweep.deciders.training import Untrained
from demsweep.errors import InputError, SweepError
from demsweep.parts import points
from demsweep.problems.base import Problem
from demsweep.recipe import Recipe, load_recipe
from demsweep.spec.rows import Grid
from demsweep.spec.values import Point, describe_point
from demsweep.sweep.calibrating import with_any_thresholds
from demsweep.sweep.gathering import blamed_on, with_grid
from demsweep.sweep.stages import open_sweep, run_stages
from demsweep.usercode.sandbox import is_inapplicable
from demsweep_storage.cube import open_cube
from demsweep_storage.stores import Location, open_store

_MOST_POINTS_TRIED = 256
_RUNS_TRIED = 8


def extend(
    cube: Location,
    *,
    grid: Mapping[str, Iterable[Any]] = {},
    runs: int | None = None,
    refining: dict[str, Any] | None = None,
    **options: Any,
) -> None:
    """Add values to axes, or runs, and finish the cube.

    `refining` is the state of `solve`, which is stored in the same step. `options` are those of `resume`.
    """
    progress, store = options.pop("progress", True), open_store(cube)
    stored = load_recipe(store, open_cube(store).manifest)
    axes = {name: axis.with_coordinates(grid.get(name, ())) for name, axis in stored.spec.grid.items()}
    document = with_grid(stored.document, Grid.of(axes, stored.spec.grid.rows))
    document["runs"] = max(runs or 0, stored.spec.runs)
    recipe = replace(stored, document=document, source=None, refining=refining)
    with blamed_on(recipe.name):
        for name in grid:
            _check_fractions(stored, recipe, name)
        recipe.problem.check()
    with open_sweep(cube, recipe, ClusterOptions(**options)) as sweep:
        run_stages(sweep, progress=progress)


def _check_fractions(stored: Recipe, grown: Recipe, name: str) -> None:
    """Refuse the first fraction on an axis of whole numbers if the code fails on it, since a cube cannot drop it."""
    before = stored.spec.grid[name]
    fractions = [value for value in grown.spec.grid[name] if float(value) % 1 > 0]
    if not fractions or set(fractions) & set(before):
        return
    try:
        grown.problem.check()
    except InputError as error:
        raise _needs_whole(name, str(error)) from None
    if name not in grown.spec.typed_axes:
        return
    problem, fraction = with_any_thresholds(grown).problem.plain, fractions[0]
    neighbour = min(before, key=lambda value: abs(float(value) - float(fraction)))
    for point in islice(points(grown.spec.grid, grown.spec.grid.keys() - {name}), _MOST_POINTS_TRIED):
        for decider in grown.spec.deciders:
            tried = {**point, name: fraction}
            failure = _failure(problem, tried, decider)
            if failure and not _failure(problem, {**point, name: neighbour}, decider):
                raise _needs_whole(name, f"at {describe_point(tried)}, {failure}")


def _failure(problem: Problem[Any], point: Point, decider: str) -> str | None:
    """Why the decider fails at the point, or None. Where failed runs are recorded, all of a few must fail."""
    try:
        for run in range(_RUNS_TRIED):
            if not (errors := problem.cell(point, decider, range(run, run + 1)).errors):
                return None
    except (SweepError, InputError) as error:
        return None if isinstance(error, Untrained) or is_inapplicable(error) else str(error)
    return f"{decider} fails: {next(iter(errors.values()))}"


def _needs_whole(name: str, failure: str) -> InputError:
    return InputError(
        f"refine cannot add a fraction to {name}, and has not: {failure.rstrip('.')}. If {name} is a count, set "
        "`whole` to true."
    )
