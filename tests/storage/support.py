"""Stores that die or fold case, and cubes of given values."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from demsweep_storage.chunks import write_chunk
from demsweep_storage.cube import open_cube
from demsweep_storage.folders import Folder
from demsweep_storage.manifest import Manifest
from demsweep_storage.writer import Writer, create_cube, holds_cube

RUNS = 7


class Killed(BaseException):
    pass


@dataclass(frozen=True)
class Doomed(Folder):
    """A real folder, whose process is killed after some number of changes."""

    lives: list

    def put(self, key, data):
        self._spend(key)
        super().put(key, data)

    def delete(self, key):
        self._spend(key)
        super().delete(key)

    def _spend(self, key):
        if self.lives[0] is not None and "lease" not in key:
            self.lives[0] -= 1
            if self.lives[0] < 0:
                raise Killed


def manifest_of(variables, labels=None):
    """Two deciders at three points, in four blocks, of which three overhang the grid or the runs."""
    return Manifest({"x": [1.0, 2.0, 3.0]}, ["a", "b"], [0, 0], RUNS, labels or {}, variables, [2], 4, [], {})


def writer_of(store):
    return closing(Writer(store, lambda _: {}))


def fill(store, manifest, values):
    """Store each variable's (decider, point, run, ...) where it is not done yet, and seal the cube."""
    if not holds_cube(store):
        create_cube(store, manifest, [])
    with writer_of(store) as writer:
        writer.prepare()
        manifest = writer.cube.manifest
        for block in manifest.blocks():
            rows, done = manifest.positions(block[:-1]), manifest.wanted(block)
            runs = np.minimum(block[-1] * manifest.block_runs + np.arange(manifest.block_runs), manifest.runs - 1)
            entries = {
                slot: write_chunk(
                    store, manifest, block, slot, values[slot.variable][slot.decider][rows][:, runs], done
                )
                for slot in manifest.slots()
                if (writer.cube.done(block, slot) < done).any()
            }
            writer.commit(block, entries)
        writer.seal()


def read_back(store, name):
    """A variable as (decider, point, run, ...), read chunk by chunk through its markers."""
    cube = open_cube(store)
    manifest = cube.manifest
    shape = (len(manifest.deciders), len(manifest.runs_at), manifest.runs, *manifest.chunk_shape(name)[2:])
    values = np.zeros(shape, manifest.variables[name].dtype)
    for block in manifest.blocks():
        rows, runs = manifest.positions(block[:-1]), manifest.run_range(block)
        for slot in (slot for slot in manifest.slots() if slot.variable == name):
            values[slot.decider, rows[rows >= 0], runs.start : runs.stop] = cube.read(block, slot)[
                rows >= 0, : len(runs)
            ]
    return values


def assert_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()
