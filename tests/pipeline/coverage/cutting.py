"""Many independent studies from one real sweep: its runs are dealt out to the points of a new axis, `study`."""

import math
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from demsweep.cubes.batches import batches_of
from demsweep.cubes.moments import summarise
from demsweep.cubes.results import Results
from demsweep_storage.cube import Cube
from demsweep_storage.markers import Entry


@dataclass(frozen=True)
class InMemory(Cube):
    chunks: dict = field(default_factory=dict)

    def read(self, block, slot):
        return self.chunks[slot]


class Runs:
    """Those of a sweep. Each study gets its whole grid."""

    def __init__(self, results):
        self._cube, manifest = results.cube, results.cube.manifest
        self._points, self._values = math.prod(manifest.grid_shape), {}
        for slot, block in product(manifest.slots(), manifest.blocks()):
            chunk, positions, runs = (
                self._cube.read(block, slot),
                manifest.positions(block[:-1]),
                manifest.run_range(block),
            )
            if slot not in self._values:
                self._values[slot] = np.zeros((self._points, manifest.runs, *chunk.shape[2:]), chunk.dtype)
            self._values[slot][positions[positions >= 0], runs.start : runs.stop] = chunk[positions >= 0, : len(runs)]

    def cut(self, studies, runs, done=None):
        """Each study gets its own `runs` successive runs, of which each decider has made the first `done`."""
        length, done = max(16, 1 << (runs - 1).bit_length()), np.full(studies, runs) if done is None else np.array(done)
        done = np.repeat(np.broadcast_to(done, (len(self._cube.manifest.deciders), studies)), self._points, axis=1)
        manifest = replace(
            self._cube.manifest,
            axes={"study": list(map(float, range(studies))), **self._cube.manifest.axes},
            tile=[studies, *self._cube.manifest.grid_shape],
            block_runs=length,
            runs=int(done.max()),
            point_runs=done.tolist(),
        )
        chunks, marker, batches = {}, {}, batches_of(manifest)
        for slot, values in self._values.items():
            own = done.max(axis=0) if slot.decider is None else done[slot.decider]
            chunks[slot] = np.zeros((len(own), length, *values.shape[2:]), values.dtype)
            by_study = (
                values[:, : studies * runs].reshape(self._points, studies, runs, *values.shape[2:]).swapaxes(0, 1)
            )
            chunks[slot][:, :runs] = by_study.reshape(len(own), runs, *values.shape[2:])
            summary = summarise(chunks[slot], own, None, batches) if slot.variable == "distance" else None
            marker[slot] = Entry(own, 0, 0, summary)
        return Results(
            InMemory(self._cube.store, manifest, {(0,) * (len(manifest.axes) + 1): marker}, [], chunks=chunks)
        )
