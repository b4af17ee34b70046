"""Finding the thresholds that a cube lacks. Each is computed once, on a worker, and kept in the manifest."""

import time
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from demsweep.clusters.pool import Lost, Pool
from demsweep.problems import prepared
from demsweep.recipe import Recipe
from demsweep.spec.values import Point
from demsweep.sweep import tasks
from demsweep.sweep.dispatch import Progress
from demsweep.sweep.manifests import grown
from demsweep_storage.writer import Writer

_COMMIT_EVERY = 20.0


def missing_thresholds(recipe: Recipe) -> list[tuple[str, Point]]:
    problem, tables = recipe.problem, recipe.findings.thresholds
    return [
        (name, point)
        for name in problem.calibrated
        for point in prepared.lacking(tables.get(name, {}), recipe.spec.grid, problem.calibration_axes(name))
    ]


def calibrated(writer: Writer, recipe: Recipe, pool: Pool, report: Callable[[Progress], None]) -> Recipe:
    """A threshold that cannot be found leaves its reason, with which the decider then fails at those points."""
    missing = missing_thresholds(recipe)
    waiting, finished = deque(range(len(missing))), 0
    while waiting:
        location, digest = writer.cube.store.location, writer.cube.manifest.digest
        deadline, results = time.monotonic() + _COMMIT_EVERY, dict[int, Any]()
        while True:
            while waiting and pool.has_room() and time.monotonic() < deadline:
                pool.submit(waiting[0], "calibrate", tasks.calibrate, location, digest, *missing[waiting.popleft()])
            report(Progress("calibrate", finished + len(results), len(missing)))
            if not pool.flying:
                break
            if (taken := pool.take()) is not None:
                results[taken[0]] = taken[1].reason if isinstance(taken[1], Lost) else taken[1]
        finished += len(results)
        recipe = _with_thresholds(recipe, [(*missing[index], results[index]) for index in sorted(results)])
        writer.grow(grown(writer.cube.manifest, recipe, ()))
    return recipe


def with_any_thresholds(recipe: Recipe) -> Recipe:
    """For a trial, in which it does not matter what a statistic decides."""
    table = {"axes": [], "found": {"[]": [{"size": 0, "level": 0.0}]}}
    return replace(
        recipe, findings=replace(recipe.findings, thresholds=dict.fromkeys(recipe.problem.calibrated, table))
    )


def _with_thresholds(recipe: Recipe, results: list[tuple[str, Point, Any]]) -> Recipe:
    tables: dict[str, Mapping[str, Any]] = dict(recipe.findings.thresholds)
    for name in dict.fromkeys(name for name, _, _ in results):
        its_results = [(point, result) for owner, point, result in results if owner == name]
        tables[name] = prepared.including(tables.get(name, {}), recipe.problem.calibration_axes(name), its_results)
    return replace(recipe, findings=replace(recipe.findings, thresholds=tables))
