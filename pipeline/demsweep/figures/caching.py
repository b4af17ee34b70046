"""Results that keep their chunks in memory. A picture asks many questions of the same runs, and reading is slow."""

from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache
from numpy.typing import NDArray

from demsweep.cubes.results import Results
from demsweep_storage.manifest import Block, Slot

MAX_BYTES = 128 * 2**20
_OVERHEAD = 500
"""The bytes that an entry takes besides its numbers."""


def _new_cache() -> LRUCache[tuple[Block, Slot], NDArray[Any]]:
    return LRUCache(MAX_BYTES, getsizeof=lambda chunk: min(chunk.nbytes + _OVERHEAD, MAX_BYTES))


@dataclass(frozen=True)
class CachedResults(Results):
    chunks: LRUCache[tuple[Block, Slot], NDArray[Any]] = field(default_factory=_new_cache, compare=False)

    def first_runs(self, runs: int) -> "CachedResults":
        """These results cut short, with the same cache. A race's pairs are each read up to many different counts."""
        cut = super().first_runs(runs)
        return CachedResults(cut.cube, cut.derived, self.chunks)

    def read(self, block: Block, slot: Slot) -> NDArray[Any]:
        if slot.variable in self.cube.manifest.variables and not self.cube.done(block, slot).any():
            return super().read(block, slot)  # as for a decider that has stopped: it holds only the fill value
        if (block, slot) not in self.chunks:
            self.chunks[block, slot] = chunk = super().read(block, slot)
            chunk.flags.writeable = False
        return self.chunks[block, slot]
