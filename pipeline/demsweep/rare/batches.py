"""Making runs from given numbers, in batches where that cannot be told from making each run alone.

A run made alone is the definition: it takes its numbers in turn, whatever it draws. A batch is only quicker.
"""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.rare.particles import MAX_NORMALS, Numbers, Shortage
from demsweep.rare.tape import Layout, NotByRuns, Tape
from demsweep.rare.trials import Make, learnt_layout, made_from, why_not_alone

_BATCH_FOR_ONE, _SHORTEST_BATCH, _LEAST_BATCHES = 8, 64, 256
_LEARNT: LRUCache[Hashable, tuple[Layout | None, str | None]] = LRUCache(1024)


@dataclass(frozen=True)
class Maker:
    """A function that draws from `rng`."""

    make: Make
    key: Hashable
    longest: int
    """The most runs in a batch of plain runs. 1 if it takes no batches."""
    is_independent: bool = False
    """Whether its runs are known to be, as a built-in law's are."""

    def made(self, numbers: Numbers) -> NDArray[Any] | Shortage:
        if numbers.real:
            return self._plainly(numbers)
        normals, rows = numbers.normals, np.arange(len(numbers.normals))
        layout, obstacle = self._learnt()
        if obstacle:
            raise InputError(f"{obstacle}. For a search, each run must depend on its own draws from `rng` alone")
        if layout and len(rows) > 1:
            with suppress(NotByRuns):  # as when only a run far out makes a further draw
                made = made_from(self.make, tape := Tape(normals, layout), rows)
                return Shortage(tape.needed, tuple(tape.sections)) if tape.is_short else made[0]
        parts = []
        for row, own in zip(rows[:, None], normals[:, None], strict=True):
            parts.append(made_from(self.make, tape := Tape(own), row)[0].copy())
            if tape.is_short:
                # Where runs differ in what they take, some to spare save many restarts.
                needed = min(2 * tape.needed, MAX_NORMALS) if normals.size else tape.needed
                return Shortage(needed, tuple(tape.sections))
        return np.concatenate(parts)

    def _plainly(self, numbers: Numbers) -> NDArray[Any]:
        rng, rows = np.random.default_rng(numbers.seed), np.arange(len(numbers.normals))
        if numbers.real == "apart" and self.longest > 1 and not self._learnt()[0]:
            # Its runs may share a draw, so only one is kept from each batch.
            places = rng.integers(_BATCH_FOR_ONE, size=(len(rows), 1))
            return np.concatenate([self.make(rng, np.full(_BATCH_FOR_ONE, row))[0][places[row]] for row in rows])
        # Batches are many, lest they share a draw, and whole, since not every function can make a single run.
        length = min(self.longest, max(len(rows) // _LEAST_BATCHES, _SHORTEST_BATCH))
        batches = np.resize(rows, (-(-len(rows) // length), length))
        return np.concatenate([self.make(rng, batch)[0].copy() for batch in batches])[: len(rows)]

    def _learnt(self) -> tuple[Layout | None, str | None]:
        """Its layout, or else why its runs cannot even be made alone."""
        if self.longest == 1:
            return None, None
        if self.key not in _LEARNT:
            layout = learnt_layout(self.make)
            _LEARNT[self.key] = layout, None if layout or self.is_independent else why_not_alone(self.make)
        return _LEARNT[self.key]
