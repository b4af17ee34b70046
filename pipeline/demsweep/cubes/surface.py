"""The DEM surface, reduced from the summaries in the markers. No chunk is read."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import FIELDS, Floats, mean_and_stderr, merge_all
from demsweep.cubes.thresholds import threshold_surfaces
from demsweep_storage.cube import Cube
from demsweep_storage.manifest import Slot

SUMMARISED = ("distance", "shown", "threshold_swing")
"""The variables whose markers carry summaries."""


class Surface(NamedTuple):
    """Arrays (decider, *axes). A mean rests on `runs` runs: those that are done and did not fail."""

    dem: Floats
    stderr: Floats
    runs: NDArray[np.int64]


def reduce_surface(cube: Cube) -> Surface:
    """The axes are in their stored order. `stderr` includes the error of a calibrated threshold."""
    summary = _summaries(cube, "distance")
    dem, stderr = mean_and_stderr(summary)
    if "threshold_swing" in cube.manifest.variables:
        stderr = np.hypot(stderr, threshold_errors(cube))
    runs = summary[..., 0]
    if cube.manifest.recipe["errors"] == "repeats":
        runs = np.round(runs * _summaries(cube, "shown")[..., 2])
    return Surface(dem, stderr, runs.astype(np.int64))


def threshold_errors(cube: Cube) -> Floats:
    """The part of `stderr` that no more runs can shrink."""
    return np.abs(_summaries(cube, "threshold_swing")[..., 2])


def runs_done(cube: Cube) -> NDArray[np.int64]:
    """(decider, *axes) in stored order, failed runs included."""
    manifest = cube.manifest
    # The last column takes the rows that overhang the grid.
    done = np.zeros((len(manifest.deciders), math.prod(manifest.grid_shape) + 1), np.int64)
    for block, marker in cube.markers.items():
        for slot, entry in marker.items():
            if slot.variable == "distance":
                done[slot.decider, manifest.positions(block[:-1])] += entry.done
    return done[:, :-1].reshape(-1, *manifest.grid_shape)


def finished_surface(cube: Cube) -> dict[str, Floats]:
    """What the cube itself stores: NaN wherever a run is missing."""
    manifest, (dem, stderr, _) = cube.manifest, reduce_surface(cube)
    finished = runs_done(cube) == manifest.runs_at.reshape(manifest.grid_shape)
    means = {"dem": np.where(finished, dem, np.nan), "stderr": np.where(finished, stderr, np.nan)}
    return means | threshold_surfaces(manifest)


def _summaries(cube: Cube, variable: str) -> Floats:
    manifest = cube.manifest
    summary = np.zeros((len(manifest.deciders), math.prod(manifest.grid_shape), FIELDS))
    for tile in manifest.tiles():
        positions = manifest.positions(tile)
        ranges = -(-int(manifest.runs_at[positions[positions >= 0]].max()) // manifest.block_runs)
        for decider, own in enumerate(summary):
            blocks = np.zeros((ranges, len(positions), FIELDS))
            for index in range(ranges):
                if (
                    entry := cube.markers.get((*tile, index), {}).get(Slot(variable, decider))
                ) and entry.summary is not None:
                    blocks[index] = entry.summary
            own[positions[positions >= 0]] = merge_all(blocks)[positions >= 0]
    return summary.reshape(len(manifest.deciders), *manifest.grid_shape, FIELDS)
