"""The DEM surface, reduced from the summaries in the markers. No chunk is read."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import FIELDS, Floats, mean_and_stderr, merge_all
from demsweep_storage.cube import Cube
from demsweep_storage.manifest import Slot


class Surface(NamedTuple):
    """Arrays (decider, *axes). A mean rests on `runs` runs, which in an unfinished cube may be few."""

    dem: Floats
    stderr: Floats
    runs: NDArray[np.int64]


def reduce_surface(cube: Cube) -> Surface:
    """The axes are in their stored order."""
    manifest = cube.manifest
    summary = np.zeros((len(manifest.deciders), math.prod(manifest.grid_shape), FIELDS))
    for tile in manifest.tiles():
        positions = manifest.positions(tile)
        for decider, own in enumerate(summary):
            blocks = np.zeros((manifest.run_ranges, len(positions), FIELDS))
            for index in range(manifest.run_ranges):
                if entry := cube.markers.get((*tile, index), {}).get(Slot("distance", decider)):
                    blocks[index] = entry.summary
            own[positions[positions >= 0]] = merge_all(blocks)[positions >= 0]
    summary = summary.reshape(len(manifest.deciders), *manifest.grid_shape, FIELDS)
    return Surface(*mean_and_stderr(summary), summary[..., 0].astype(np.int64))


def finished_surface(cube: Cube) -> dict[str, Floats]:
    """What the cube itself stores: NaN wherever a run is missing."""
    dem, stderr, runs = reduce_surface(cube)
    finished = runs == cube.manifest.runs
    return {"dem": np.where(finished, dem, np.nan), "stderr": np.where(finished, stderr, np.nan)}
