"""Checking stored cells by computing some of them again."""

import math

import numpy as np

from demsweep.spec.values import describe_point
from demsweep.sweep.recipe import load_recipe
from demsweep.sweep.replay import replay_run
from demsweep_storage.cube import Cube
from demsweep_storage.errors import DamageError
from demsweep_storage.manifest import Slot


def recompute_sample(cube: Cube, count: int) -> tuple[int, list[str]]:
    """How many cells, chosen at random among those done, were checked, and a line for each that disagrees."""
    manifest = cube.manifest
    problem = load_recipe(cube.store, manifest).problem
    chunks = [(block, slot) for block, marker in cube.markers.items() for slot in marker if slot.variable == "distance"]
    ends = np.cumsum([0, *(cube.done(*chunk).sum() for chunk in chunks)])
    checked, disagreements = 0, []
    for cell in np.sort(np.random.default_rng().choice(ends[-1], min(count, ends[-1]), replace=False)):
        index = int(np.searchsorted(ends, cell, side="right")) - 1
        block, slot = chunks[index]
        starts = np.concatenate([[0], np.cumsum(cube.done(block, slot))])
        row = int(np.searchsorted(starts, cell - ends[index], side="right")) - 1
        column = int(cell - ends[index] - starts[row])
        try:
            decision = problem.names[cube.read(block, Slot("decision", slot.decider))[row, column]]
            distance = float(cube.read(block, slot)[row, column])
        except DamageError:
            continue  # reported with the other damage
        name, run = manifest.deciders[slot.decider or 0], manifest.run_range(block)[column]
        point = manifest.point(manifest.positions(block[:-1])[row])
        again = replay_run(problem, name, point, run)
        checked += 1
        if again.decision != decision or not math.isclose(again.distance, distance, rel_tol=1e-9):
            now = f"{again.decision} at {again.distance!r}" if again.error is None else again.error.splitlines()[-1]
            disagreements.append(
                f"{name}, {describe_point({**point, 'run': run})}: stored {decision} at {distance!r}, now {now}"
            )
    return checked, disagreements
