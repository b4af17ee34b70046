"""The blocks of a cube whose scenarios may have very unequal numbers of runs."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.layout import choose_tile
from demsweep.importing.keys import Ints
from demsweep_storage.manifest import Block, Manifest

_MOST_IN_A_CHUNK = 2**18
_COST_OF_A_FILE = 2**14
"""As so many values."""


def choose_blocks(point_runs: NDArray[np.int64]) -> tuple[list[int], int, int]:
    """The cheapest tile and `block_runs`, and the values that all chunks of one variable and decider then hold.

    `point_runs` has the grid's shape.
    """
    choices = []
    for most_points in (4096, 256, 16, 1):
        tile, longest = choose_tile(point_runs.shape, 2**31, most_points=most_points), point_runs
        for axis, step in enumerate(tile):
            longest = np.maximum.reduceat(longest, np.arange(0, point_runs.shape[axis], step), axis)
        for block_runs in (2**power for power in range(4, 19)):
            if (size := math.prod(tile) * block_runs) <= _MOST_IN_A_CHUNK:
                blocks = int(np.ceil(longest / block_runs).sum())
                choices.append((blocks * (size + _COST_OF_A_FILE), tile, block_runs, blocks * size))
    return min(choices)[1:]


class ByChunk:
    """Finds the entries that fall in each chunk. An entry has a point, a place along `run` and a decider."""

    def __init__(self, manifest: Manifest, points: Ints, places: Ints, deciders: Ints) -> None:
        self._manifest, self._tiles = manifest, {tile: number for number, tile in enumerate(manifest.tiles())}
        tile_of, row_of = np.empty((2, len(manifest.runs_at)), np.int64)
        for tile, number in self._tiles.items():
            rows = np.flatnonzero((positions := manifest.positions(tile)) >= 0)
            tile_of[positions[rows]], row_of[positions[rows]] = number, rows
        keys = self._key(tile_of[points], places // manifest.block_runs, deciders)
        # numpy sorts integers of 16 bits in linear time.
        self._order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
        self._keys = keys[self._order]
        self._offsets = (row_of[points] * manifest.block_runs + places % manifest.block_runs)[self._order]

    def entries(self, block: Block, decider: int) -> tuple[Ints, Ints]:
        """Their indices, and their positions in the flattened chunk."""
        key = self._key(self._tiles[block[:-1]], block[-1], decider)
        span = slice(*self._keys.searchsorted([key, key + 1]))
        return self._order[span], self._offsets[span]

    def _key(self, tile: Any, run_range: Any, decider: Any) -> Any:
        return (tile * self._manifest.run_ranges + run_range) * len(self._manifest.deciders) + decider
