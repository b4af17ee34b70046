"""Stores that die or fold case, and cubes of given values."""

import shutil
import unicodedata
from contextlib import closing
from dataclasses import dataclass
from itertools import count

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


@dataclass(frozen=True)
class CaseBlind(Folder):
    """A real folder that behaves as on macOS: it keeps a name as first written, and finds it in any case."""

    def get(self, key):
        return super().get(self.on_disk(key))

    def put(self, key, data):
        super().put(self.on_disk(key), data)

    def delete(self, key):
        super().delete(self.on_disk(key))

    def keys(self, folder, *, limit=None):
        on_disk = self.on_disk(folder)
        return [folder + key.removeprefix(on_disk) for key in super().keys(on_disk, limit=limit)]

    def on_disk(self, key):
        def blind(name):
            return unicodedata.normalize("NFC", name).lower()

        parts = []
        for part in key.split("/"):
            present = (path.name for path in self.root.joinpath(*parts).glob("*"))
            parts.append(next((name for name in present if blind(name) == blind(part)), part))
        return "/".join(parts)


def files_of(folder):
    return {key: (folder / key).read_bytes() for key in Folder(folder).keys("") if "lease" not in key}


def kills(cube, action):
    """Copies of the cube, as a kill leaves it before each single change that the action makes."""
    for lives in count():
        copy = shutil.copytree(cube, cube.with_name(f"{cube.name}-{lives}"))
        try:
            action(Doomed(copy, [lives]))
        except Killed:
            yield copy
        else:
            assert lives > 0
            return
        finally:
            shutil.rmtree(copy)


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
