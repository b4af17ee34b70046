"""Many independent studies from one real sweep: its runs are dealt out to the points of a new axis, `study`."""

from dataclasses import dataclass, field, replace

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
    """Those of a sweep without a grid."""

    def __init__(self, results):
        self._cube, manifest = results.cube, results.cube.manifest
        self._values = {
            slot: np.concatenate([self._cube.read(block, slot)[0] for block in manifest.blocks()])[: manifest.runs]
            for slot in manifest.slots()
        }

    def cut(self, studies, runs, done=None):
        """Each study gets its own `runs` successive runs, of which it has made the first `done`."""
        length, done = max(16, 1 << (runs - 1).bit_length()), np.full(studies, runs) if done is None else np.array(done)
        manifest = replace(
            self._cube.manifest,
            axes={"study": list(map(float, range(studies)))},
            tile=[studies],
            block_runs=length,
            runs=int(done.max()),
            point_runs=done.tolist(),
        )
        chunks, marker, batches = {}, {}, batches_of(manifest)
        for slot, values in self._values.items():
            chunks[slot] = np.zeros((studies, length, *values.shape[1:]), values.dtype)
            chunks[slot][:, :runs] = values[: studies * runs].reshape(studies, runs, *values.shape[1:])
            summary = summarise(chunks[slot], done, None, batches) if slot.variable == "distance" else None
            marker[slot] = Entry(done, 0, 0, summary)
        return Results(InMemory(self._cube.store, manifest, {(0, 0): marker}, [], chunks=chunks))
