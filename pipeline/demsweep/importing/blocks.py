"""Chooses the chunks of an imported cube, whose points may have very unequal runs, and sorts rows into them.

A chunk is one stored array: a tile, which is a box of grid points, by a range of `block_runs` runs. Large chunks waste
space on padding where points have few runs, and small ones make many files.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.layout import choose_tile
from demsweep.importing.keys import Ints
from demsweep_storage.manifest import Block, Manifest

MAX_CHUNK_VALUES = 2**18
_COST_OF_A_FILE = 2**14
"""The overhead of one more chunk, counted as this many stored values."""


def choose_blocks(point_runs: NDArray[np.int64]) -> tuple[list[int], int, int]:
    """The tile and `block_runs` that cost least to store, and how many values one variable of one decider then takes.

    `point_runs` is the number of runs at each point, in the grid's shape. A chunk is a tile of points by `block_runs`.
    """
    choices = []
    for most_points in (4096, 256, 16, 1):
        tile = choose_tile(point_runs.shape, 2**31, most_points=most_points)
        longest = point_runs  # becomes the most runs of any point in each tile
        for axis, step in enumerate(tile):
            longest = np.maximum.reduceat(longest, np.arange(0, point_runs.shape[axis], step), axis)
        for block_runs in (2**power for power in range(4, 19)):
            chunk_values = math.prod(tile) * block_runs
            if chunk_values <= MAX_CHUNK_VALUES:
                blocks = int(np.ceil(longest / block_runs).sum())
                choices.append((blocks * (chunk_values + _COST_OF_A_FILE), tile, block_runs, blocks * chunk_values))
    _, tile, block_runs, stored_values = min(choices)
    return tile, block_runs, stored_values


class ByChunk:
    """An index from each chunk to the entries, rows or runs of the table, that belong in it.

    Entry i has the flat grid position `points[i]`, the index `places[i]` along `run`, and the decider `deciders[i]`.
    """

    def __init__(self, manifest: Manifest, points: Ints, places: Ints, deciders: Ints) -> None:
        self._manifest = manifest
        self._tiles = {tile: number for number, tile in enumerate(manifest.tiles())}
        # For each grid point, the number of its tile and its row within the tile.
        tile_of, row_of = np.empty((2, len(manifest.runs_at)), np.int64)
        for tile, number in self._tiles.items():
            positions = manifest.positions(tile)
            rows = np.flatnonzero(positions >= 0)
            tile_of[positions[rows]], row_of[positions[rows]] = number, rows
        keys = self._key(tile_of[points], places // manifest.block_runs, deciders)
        # numpy sorts integers of 16 bits in linear time.
        self._order = np.argsort(keys.astype(np.min_scalar_type(keys.max())), kind="stable")
        self._keys = keys[self._order]
        self._offsets = (row_of[points] * manifest.block_runs + places % manifest.block_runs)[self._order]

    def entries(self, block: Block, decider: int) -> tuple[Ints, Ints]:
        """The indices of the entries in one chunk, and their positions in the flattened chunk."""
        key = self._key(self._tiles[block[:-1]], block[-1], decider)
        span = slice(*self._keys.searchsorted([key, key + 1]))
        return self._order[span], self._offsets[span]

    def _key(self, tile: Any, run_range: Any, decider: Any) -> Any:
        return (tile * self._manifest.run_ranges + run_range) * len(self._manifest.deciders) + decider
