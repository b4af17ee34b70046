"""The manifest that a recipe calls for, in a new cube or in one that grows."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np

from demsweep.cubes.layout import VARIABLES, choose_block_runs, choose_tile, long_block_runs
from demsweep.cubes.results import NAMED_BY
from demsweep.problems.base import Layout, Problem
from demsweep.randomness import power_of_two_below
from demsweep.rare.tails import LEAST_REPEATS
from demsweep.recipe import Recipe
from demsweep.spec.model import Spec
from demsweep.spec.parse import MIN_BLOCK_RUNS
from demsweep.usercode.worlds import LONGEST_PAGE, USUAL_PAGE, page_of
from demsweep.versions import versions
from demsweep_storage.cube import digest_of
from demsweep_storage.manifest import Manifest, Variable

MOST_VALUES_FOR_EXTRAS = 2**22
"""Up to this many cells × hypotheses, scores and floors are kept unless the spec says otherwise."""

_QUICK_RULES = ("ml", "map", "bayes-risk", "neyman-pearson", "constant", "random", "oracle", "always-wrong")
_TASKS_FOR_EACH_WORKER = 12
_TASKS_ON_A_CLUSTER = 1024
_MOST_LONE_POINTS = 2048


def new_manifest(recipe: Recipe, workers: int | None = None) -> Manifest:
    """`workers` is None for a cluster of unknown size. It bears on the blocks, which change no result."""
    spec, layout = recipe.spec, _layout(recipe.problem)
    hypotheses = 0 if spec.world or spec.stops_by_point else len(layout.labels["hypothesis"])
    extras = []
    if (
        0
        < len(spec.deciders) * math.prod(map(len, spec.grid.values())) * spec.max_runs * hypotheses
        <= MOST_VALUES_FOR_EXTRAS
    ):
        if spec.scores is None:
            extras.append("score")
        if spec.distance.floor is None and not spec.unknown_names:
            extras.append("floor")
    tile, block_runs = _blocks(recipe, layout, workers)
    variables = {name: VARIABLES[name] for name in extras}
    return grown(Manifest({}, [], [], 0, {}, variables, tile, spec.block_runs or block_runs, [], {}), recipe, ())


def _blocks(recipe: Recipe, layout: Layout, workers: int | None) -> tuple[list[int], int]:
    spec, runs = recipe.spec, recipe.spec.max_runs
    shape = [len(values) for values in spec.grid.values()]
    if spec.stops_by_point:
        return _blocks_by_point(recipe, shape)
    tasks = _TASKS_FOR_EACH_WORKER * workers if workers else _TASKS_ON_A_CLUSTER
    usual = power_of_two_below(runs / 32, 64, 256)
    shortest = max(len(page_of(runs)), USUAL_PAGE) if spec.world and spec.world.batched else usual
    # Points of different worlds share nothing, so they are only kept together to spare tasks and files.
    apart = [name in recipe.problem.scenario.axes for name in spec.grid] if spec.world else None
    tile = choose_tile(shape, runs, apart=apart, least_tiles=min(tasks * shortest // runs, 64))
    points, tiles = math.prod(tile), math.prod(-(-size // step) for size, step in zip(shape, tile, strict=True))
    if spec.world:
        width = sum(len(layout.labels.get(last or "", "1")) * len(own) for last, own in layout.own.values())
    else:
        width = len(spec.deciders) * (1 + len(layout.labels["hypothesis"]) * bool(spec.scores))
    if recipe.bundles and not spec.distance.uses_sets:
        return tile, long_block_runs(runs, tiles, tasks, values=points * width, shortest=shortest)
    quick = all(decider.kind == "rule" and decider.target in _QUICK_RULES for decider in spec.deciders.values())
    return tile, choose_block_runs(
        runs, points, tiles, values_per_run=width, cheap=quick and not spec.distance.uses_sets
    )


def _blocks_by_point(recipe: Recipe, shape: list[int]) -> tuple[list[int], int]:
    """A few points may need nearly all the runs, so each has chunks of its own where the grid is not too large."""
    spec = recipe.spec
    tile = [1] * len(shape) if math.prod(shape) <= _MOST_LONE_POINTS else choose_tile(shape, spec.max_runs)
    if spec.is_rare:
        return tile, MIN_BLOCK_RUNS
    one_by_one = any(decider.per_run for decider in spec.deciders.values()) or (spec.world and not spec.world.batched)
    longest = 2**13 if one_by_one or spec.distance.uses_sets else 2**16 if recipe.bundles else 2**18
    return tile, power_of_two_below(min(spec.max_runs / 16, longest / math.prod(tile)), LONGEST_PAGE, longest)


def grown(manifest: Manifest, recipe: Recipe, redone: Collection[str]) -> Manifest:
    """Whatever is new goes at the end, so no stored chunk moves."""
    spec, layout = recipe.spec, _layout(recipe.problem)
    axes = {name: _extended(manifest.axes.get(name, []), values) for name, values in spec.grid.items()}
    deciders = _extended(manifest.deciders, spec.deciders)
    revisions = dict(zip(manifest.deciders, manifest.revisions, strict=True))
    labels = {
        name: _extended(manifest.labels.get(name, []), values) if name in NAMED_BY.values() else values
        for name, values in layout.labels.items()
    }
    variables = _variables(layout, deciders, kept={"score", "floor"} & manifest.variables.keys())
    point_runs = _point_runs(manifest, spec, tuple(map(len, axes.values())))
    return replace(
        manifest,
        axes=axes,
        deciders=deciders,
        revisions=[revisions[name] + (name in redone) if name in revisions else 0 for name in deciders],
        runs=max(point_runs or [spec.runs]),
        point_runs=point_runs,
        labels=labels,
        variables=variables,
        files=sorted({digest_of(data) for data in recipe.files()}),
        recipe={"versions": versions()} | manifest.recipe | recipe.entries() | _for_readers(recipe.problem, layout),
        surfaces=_surfaces(recipe.problem, variables),
    )


def _point_runs(manifest: Manifest, spec: Spec, shape: tuple[int, ...]) -> list[int] | None:
    if not spec.stops_by_point and manifest.point_runs is None:
        return None
    runs = np.full(shape, LEAST_REPEATS if spec.is_rare else spec.runs)
    if manifest.deciders:
        stored = tuple(map(slice, manifest.grid_shape))
        runs[stored] = np.maximum(runs[stored], manifest.runs_at.reshape(manifest.grid_shape))
    return list(map(int, runs.flat))


def _layout(problem: Problem[Any]) -> Layout:
    layout, spec = problem.layout(), problem.spec
    givers: dict[str, list[str]] = {"failed": list(spec.deciders)} if spec.records_errors else {}
    for name in spec.deciders:
        for variable in problem.variables_of(name):
            givers.setdefault(variable, []).append(name)
    return layout._replace(own=layout.own | {variable: (None, names) for variable, names in givers.items()})


def _variables(layout: Layout, deciders: list[str], kept: Collection[str]) -> dict[str, Variable]:
    def dtype(name: str) -> str:
        return VARIABLES[name].dtype if name in VARIABLES else "int8" if name == "failed" else "float64"

    variables = {name: VARIABLES[name] for name in kept}
    variables |= {name: Variable(dtype(name), False, (last,) if last else ()) for name, last in layout.shared.items()}
    for name, (last, own) in layout.own.items():
        only = None if len(own) == len(deciders) else sorted(map(deciders.index, own))
        variables[name] = Variable(dtype(name), True, (last,) if last else (), only)
    return {name: variables[name] for name in dict.fromkeys([*VARIABLES, *sorted(variables)]) if name in variables}


def _surfaces(problem: Problem[Any], variables: Collection[str]) -> list[str]:
    names = ["threshold", "threshold_stderr"] if problem.calibrated else []
    is_taken = any(name in problem.spec.grid or name in variables for name in names)
    return [f"calibrated_{name}" if is_taken else name for name in names]


def _for_readers(problem: Problem[Any], layout: Layout) -> dict[str, Any]:
    """What questions need, so that they never have to read the spec."""
    spec, outputs = problem.spec, dict[str, list[str]]()
    for name in spec.deciders:
        for output in problem.outputs_of(name):
            outputs.setdefault(output, []).append(name)
    loss, statistics = problem.loss, problem.tests
    titles = {name: decider.title for name, decider in spec.deciders.items() if decider.title}
    return {
        "scenario": spec.scenario,
        "sampling": "rare" if spec.is_rare else "plain",
        "measured": loss.phrase,
        "loss": {"bounds": list(loss.bounds), "by_names": loss.is_by_names, "euclidean": loss.is_euclidean},
        "right": layout.right,
        "names": {name: layout.labels[name] for name in NAMED_BY.values() if spec.world and name in layout.labels},
        "outputs": {output: sorted(outputs[output]) for output in sorted(outputs)},
        "statistics": {name: dict(zip(("below", "above"), problem.sides(name), strict=True)) for name in statistics},
        "titles": {"axes": spec.axis_titles, "deciders": titles},
    }


def _extended(stored: list[Any], wanted: Collection[Any]) -> list[Any]:
    return list(dict.fromkeys([*stored, *wanted]))
