"""How a new cube is cut into blocks. That affects speed and memory, and no result.

`manifests.py` calls this once for each new cube.

A *tile* is a box of neighbouring grid points, and a *block* is a tile times a range of runs. A worker holds a whole
block, whose points share their draws, and each block costs some files. So blocks should be large, but there must be
enough of them for all workers.

`elements` is the size of one run's largest array, and `values_per_run` counts all that is stored of a run at a point.
Eight bytes of an int8 array count as one value.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from demsweep.cubes.layout import MOST_TILE_POINTS, TASKS_ON_A_CLUSTER, choose_block_runs, choose_tile, long_block_runs
from demsweep.problems.base import Batching, PlannedVariable
from demsweep.randomness import USUAL_PAGE, power_of_two_below
from demsweep.recipe import Recipe
from demsweep.spec.parse import MIN_BLOCK_RUNS
from demsweep.spec.rows import Grid

_QUICK_RULES = ("ml", "map", "bayes-risk", "neyman-pearson", "constant", "random", "oracle", "always-wrong")
"""The built-in rules that take very little time for a run."""
_TASKS_FOR_EACH_WORKER = 12
_LEAST_RUNS_OF_A_TASK = 4096  # summed over its grid points
# Where points may differ in their runs: a grid of up to the first size gets longer blocks, and in one of up to the
# second size each point is a tile.
_FEW_POINTS, _MOST_LONE_POINTS = 16, 2048
_LEAST_UNEVEN_RUNS = 2**14  # in a block, if there is room
_VALUES_IN_A_BLOCK = 2**20  # the stored numbers to aim at, where a run's values are arrays


def choose_blocks(
    recipe: Recipe, variables: Mapping[str, PlannedVariable], labels: Mapping[str, Sequence[Any]], workers: int | None
) -> tuple[list[int], int]:
    """The shape of a tile, and the number of runs in a block.

    `variables` are those that the cube will store, and `labels` has the coordinates of their dimensions. `workers` is
    None for a cluster of unknown size.
    """
    spec, runs = recipe.spec, recipe.spec.max_runs
    sizes = {name: math.prod(len(labels[dim]) for dim in variable.dims) for name, variable in variables.items()}
    elements = max(size for name, size in sizes.items() if name != "score")
    values_per_run = sum(
        -(-sizes[name] // (8 if variable.dtype == "int8" else 1)) * len(variable.deciders or [None])
        for name, variable in variables.items()
    )
    batching = recipe.problem.batching(elements)
    shape = [len(values) for values in spec.grid.dimensions.values()]
    if batching.longest or spec.is_open_ended:
        return _for_uneven_points(recipe, batching, shape, elements, values_per_run)
    # A small sweep has few blocks, since each costs some files. If its code is slow, workers share a block.
    worthwhile = max(spec.grid.size * runs // _LEAST_RUNS_OF_A_TASK, 1)
    tasks = min(_TASKS_FOR_EACH_WORKER * workers, worthwhile) if workers else TASKS_ON_A_CLUSTER
    shortest = batching.shortest or power_of_two_below(runs / 32, 64, 256)
    # Points of different worlds share nothing, so they are only kept together to spare tasks and files.
    least_tiles, most_points = min(tasks * shortest // runs, 64), _most_points(elements, values_per_run * shortest)
    tile = _tile(spec.grid, batching.apart, runs, least_tiles=least_tiles, most_points=most_points)
    points = math.prod(tile)
    tiles = math.prod(-(-size // step) for size, step in zip(shape, tile, strict=True))
    if recipe.bundles and not spec.distance.uses_sets:  # `bundles` holds the user's code, if there is any
        # Blocks are a power of two long, and rounding down would cut the only one in two.
        runs = 1 << (runs - 1).bit_length() if tasks == 1 else runs
        return tile, long_block_runs(runs, tiles, tasks, values=points * values_per_run, shortest=shortest)
    is_quick = all(decider.kind == "rule" and decider.target in _QUICK_RULES for decider in spec.deciders.values())
    cheap = is_quick and not spec.distance.uses_sets
    block_runs = choose_block_runs(runs, points, tiles, values_per_run=values_per_run, cheap=cheap)
    return tile, max(block_runs, power_of_two_below(2**24 / (points * values_per_run), 1, batching.shortest or 1))


def _tile(grid: Grid, apart: Collection[str], runs: int, *, least_tiles: int, most_points: int) -> list[int]:
    """The shape of a tile. Points that differ along the axes `apart` share no work.

    Listed settings are cut as two axes would be: one of their different worlds, and one of the rows that share a world.
    """
    shape, is_apart = [len(values) for values in grid.crossed.values()], [name in apart for name in grid.crossed]
    if not grid.rows:
        return choose_tile(shape, runs, apart=is_apart, least_tiles=least_tiles, most_points=most_points)
    worlds = len(grid.distinct_rows(apart))
    rows_per_world = -(-len(grid.rows) // worlds)
    shape, is_apart = [worlds, rows_per_world, *shape], [True, False, *is_apart]
    tile = choose_tile(shape, runs, apart=is_apart, least_tiles=least_tiles, most_points=most_points)
    return [tile[0] * tile[1], *tile[2:]]


def _most_points(elements: int, values_at_a_point: int) -> int:
    """The most points in a tile. A worker holds a whole block, so there are few where runs are arrays."""
    return MOST_TILE_POINTS if elements == 1 else min(max(_VALUES_IN_A_BLOCK // values_at_a_point, 1), MOST_TILE_POINTS)


def _for_uneven_points(
    recipe: Recipe, batching: Batching, shape: list[int], elements: int, values_per_run: int
) -> tuple[list[int], int]:
    """The tile and the runs in a block, where points may end up with very different numbers of runs.

    That happens under a target such as `target_stderr`, and under rare sampling. A few points may need nearly all the
    runs, so each point is a tile unless the grid is very large.
    """
    spec = recipe.spec
    if math.prod(shape) <= _MOST_LONE_POINTS:
        tile = [1] * len(shape)
    else:
        tile = choose_tile(shape, spec.max_runs, most_points=_most_points(elements, values_per_run * USUAL_PAGE))
    if batching.longest:
        return tile, batching.longest
    # Longer blocks are fewer files, but each point's first chunks are rewritten whenever it gains runs.
    has_few_points = math.prod(shape) <= _FEW_POINTS
    if any(decider.per_run for decider in spec.deciders.values()) or not spec.on_batches or spec.distance.uses_sets:
        longest = 2**13
    elif recipe.bundles:
        longest = 2**20 if has_few_points else 2**16
    else:
        longest = 2**18
    wanted = max(min(spec.max_runs / 16, longest / math.prod(tile)), batching.shortest or 1, _LEAST_UNEVEN_RUNS)
    if elements > 1 or has_few_points:
        room = (4 if has_few_points else 1) * _VALUES_IN_A_BLOCK / (values_per_run * math.prod(tile))
        wanted = min(wanted, max(room, batching.shortest or 1))
    return tile, power_of_two_below(wanted, MIN_BLOCK_RUNS, longest)
