"""What a run would do and cost, from a small trial. Nothing is written."""

import time
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demsweep.deciders.custom import batch_of
from demsweep.draws import Draws
from demsweep.problem import Problem
from demsweep.sweep.cells import Cells
from demsweep.sweep.manifests import new_manifest
from demsweep.sweep.opening import fitted_to
from demsweep.sweep.recipe import Recipe
from demsweep.usercode.sandbox import Fault
from demsweep_storage.cube import open_cube
from demsweep_storage.encoding import pack
from demsweep_storage.manifest import Manifest, Slot
from demsweep_storage.stores import Location, open_store
from demsweep_storage.writer import holds_cube

_TRIAL_SECONDS = 2.0
# Summarising, packing, writing and checking a value, which the trial leaves out.
_PASSES_OVER_BYTES = 4


@dataclass(frozen=True)
class Plan:
    cells_total: int
    cells_reused: int
    cells_to_compute: int
    runs: int
    axes: dict[str, int]
    deciders: list[str]
    files: int
    core_seconds: float
    disk_bytes: int
    """For the cells to compute."""
    failures: list[str]


@dataclass(frozen=True)
class _Trial:
    """Times and bytes are for one run at one grid point."""

    deciding: dict[str, float]
    measuring: float
    packed: float
    seconds: float
    failures: dict[str, str]


def plan(recipe: Recipe, location: Location | None, redo: Collection[str]) -> Plan:
    manifest = new_manifest(recipe)
    decided = measured = dict.fromkeys(manifest.deciders, 0)
    if location is not None and holds_cube(store := open_store(location)):
        cube = open_cube(store)
        manifest, recipe = fitted_to(cube, recipe, redo)
        kept = [new == old for new, old in zip(manifest.revisions, cube.manifest.revisions, strict=False)]
        decided, measured = (
            {
                name: cube.count(Slot(it, index)) * (index < len(kept) and kept[index])
                for index, name in enumerate(manifest.deciders)
            }
            for it in ("decision", "distance")
        )
    each = manifest.cells // len(manifest.deciders)
    trial = _settled_trial(recipe.problem, manifest, [name for name in manifest.deciders if measured[name] < each])
    seconds = sum(cost * (each - decided[name]) for name, cost in trial.deciding.items())
    files = len(manifest.tiles()) * manifest.run_ranges * (len(manifest.slots()) + 1)
    return Plan(
        cells_total=manifest.cells,
        cells_reused=sum(measured.values()),
        cells_to_compute=manifest.cells - sum(measured.values()),
        runs=manifest.runs,
        axes={name: len(values) for name, values in manifest.axes.items()},
        deciders=manifest.deciders,
        files=files,
        core_seconds=seconds + trial.measuring * (each - min(measured.values())),
        disk_bytes=round(trial.packed * (each - min(measured.values()))),
        failures=[f"{name}: {error}" for name, error in trial.failures.items()],
    )


def _settled_trial(problem: Problem, manifest: Manifest, names: list[str]) -> _Trial:
    """Lengthen the trial until it takes a moment. The first also loads, compiles and fits, and is never the last."""
    positions = manifest.positions(manifest.tiles()[0])
    points = [manifest.point(position) for position in positions if position >= 0]
    longest = min(manifest.block_runs, *(problem.longest_step(point, measuring=True) for point in points))
    _trial(problem, manifest, points[:1], names, 1)
    single = _trial(problem, manifest, points[:1], names, 1)
    # Points share work, so a whole tile gives the truest rate; but slow deciders get a sample of it.
    count = int(min(len(points), max(1, 2 * _TRIAL_SECONDS / single.seconds)))
    points = [points[index] for index in np.linspace(0, len(points) - 1, count).round().astype(int)]
    length, trial = 1, _trial(problem, manifest, points, names, 1)
    while length < longest and (length == 1 or trial.seconds < _TRIAL_SECONDS / 2):
        length = min(longest, 4 * length)
        trial = _trial(problem, manifest, points, names, length)
    return trial


def _trial(
    problem: Problem, manifest: Manifest, points: list[dict[str, float]], names: list[str], length: int
) -> _Trial:
    began, deciding, measuring, failures = time.perf_counter(), dict.fromkeys(names, 0.0), 0.0, {}
    columns: dict[tuple[str, str], list[Any]] = {}
    draws = Draws(problem.spec.seed, range(length))
    for point in points:
        cells = Cells(problem, point, draws, "score" in manifest.variables)
        values = {"": cells.truth()}
        for name in names:
            own, start = cells, time.perf_counter()
            if problem.is_batched(name):
                batch = batch_of(0, problem.longest_step(point, measuring=False))
                own = replace(cells, draws=Draws(problem.spec.seed, range(max(len(batch), length))))
            try:
                values[name] = (
                    {key: it[:length] for key, it in own.decide(name).items()} if name not in failures else {}
                )
            except Fault as fault:
                failures[name] = str(fault)
            deciding[name] += (time.perf_counter() - start) / len(own.draws.runs) / len(points)
        start = time.perf_counter()
        measured = cells.measure({name: it["decision"] for name, it in values.items() if "decision" in it})
        values[""] |= cells.floor() if "floor" in manifest.variables and names else {}
        measuring += time.perf_counter() - start
        for name, it in values.items():
            for variable, array in (it | measured.get(name, {})).items():
                if variable in manifest.variables:
                    columns.setdefault((name, variable), []).append(array.astype(manifest.variables[variable].dtype))
    start = time.perf_counter()
    packed = sum(len(pack(np.array(arrays).tobytes())) for arrays in columns.values())
    measuring += _PASSES_OVER_BYTES * (time.perf_counter() - start)
    cells_tried = length * len(points)
    return _Trial(deciding, measuring / cells_tried, packed / cells_tried, time.perf_counter() - began, failures)
