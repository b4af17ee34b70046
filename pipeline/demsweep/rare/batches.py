"""Making runs from given numbers, in batches where that cannot be told from making each run alone.

A run made alone is the definition: it takes its numbers in turn, whatever it draws. A batch is only quicker.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.rare.particles import MAX_NORMALS, Floats, Numbers, Shortage
from demsweep.rare.stand_in import StandIn
from demsweep.rare.tape import Layout, NotByRuns, Tape, layouts

Rows = NDArray[np.intp]
Made = list[NDArray[Any]]

_TRIAL_RUNS = 37, 41
_TRIED_ALONE, _BATCH_FOR_ONE = 8, 8
_LAYOUTS: LRUCache[Hashable, Layout | None] = LRUCache(1024)


@dataclass(frozen=True)
class Maker:
    """A function that draws from `rng`."""

    make: Callable[[np.random.Generator, Rows], Made]
    """Makes these runs. The first array is the result, and any others show more of each run. All have runs first."""
    key: Hashable
    longest: int
    """The most runs in a batch of plain runs. 1 if it takes no batches."""

    def made(self, numbers: Numbers) -> NDArray[Any] | Shortage:
        if numbers.real:
            return self._plainly(numbers)
        normals, rows = numbers.normals, np.arange(len(numbers.normals))
        if len(rows) > 1 and (layout := self._layout):
            with suppress(NotByRuns):  # as when only a run far out makes a further draw
                made = self._from(tape := Tape(normals, layout), rows)
                return Shortage(tape.needed) if tape.is_short else made[0]
        parts = []
        for row, own in zip(rows[:, None], normals[:, None], strict=True):
            parts.append(self._from(tape := Tape(own), row)[0].copy())
            if tape.is_short:
                # Where runs differ in what they take, some to spare save many restarts.
                return Shortage(min(2 * tape.needed, MAX_NORMALS) if normals.size else tape.needed)
        return np.concatenate(parts)

    def _plainly(self, numbers: Numbers) -> NDArray[Any]:
        rng, rows = np.random.default_rng(numbers.seed), np.arange(len(numbers.normals))
        if numbers.real == "apart" and self.longest > 1 and not self._layout:
            # Its runs may share a draw, so only one is kept from each batch.
            places = rng.integers(_BATCH_FOR_ONE, size=(len(rows), 1))
            return np.concatenate([self.make(rng, np.full(_BATCH_FOR_ONE, row))[0][places[row]] for row in rows])
        # Every batch is whole, since not every function can make a single run.
        length = min(self.longest, max(len(rows), 2))
        batches = np.resize(rows, (-(-len(rows) // length), length))
        return np.concatenate([self.make(rng, batch)[0].copy() for batch in batches])[: len(rows)]

    def _from(self, tape: Tape, rows: Rows) -> Made:
        try:
            made = self.make(StandIn(tape), rows)
        finally:
            tape.raise_refusal()
        if not tape.is_complete:
            raise NotByRuns("it draws less often than before")
        return made

    @property
    def _layout(self) -> Layout | None:
        if self.key not in _LAYOUTS:
            _LAYOUTS[self.key] = self._learn_layout() if self.longest > 1 else None
        return _LAYOUTS[self.key]

    def _learn_layout(self) -> Layout | None:
        trials = [Tape(np.empty((runs, 0))) for runs in _TRIAL_RUNS]
        with suppress(Exception):  # runs made alone will meet it again, if it is no matter of batches
            for tape in trials:
                self._from(tape, np.arange(tape.runs))
            return next(filter(self._keeps_runs_apart, layouts(*trials)), None)
        return None

    def _keeps_runs_apart(self, layout: Layout) -> bool:
        """Whether a run is the same at another place in another batch, and alone."""
        width = sum(int(np.prod(shape)) for _, shape in layout.draws)
        rows = np.arange(_TRIAL_RUNS[0])
        normals = np.random.default_rng(0).standard_normal((len(rows), min(width, MAX_NORMALS)))
        whole = [part.copy() for part in self._from(Tape(normals, layout), rows)]

        def is_the_same(some: Rows) -> bool:
            made = self._from(Tape(normals[some], layout if len(some) > 1 else None), some)
            return all(_are_close(part, some, again) for part, again in zip(whole, made, strict=False))

        if not is_the_same(rows[:8:-1]):
            return False
        try:
            return all(map(is_the_same, rows[:_TRIED_ALONE, None]))
        except (InputError, ValueError, IndexError, TypeError):
            return True  # it cannot make a single run, as when it squeezes its arrays, so batches are all there is


def _are_close(whole: Floats, rows: Rows, again: Floats) -> bool:
    finite = np.abs(whole[np.isfinite(whole)] * 1.0)
    rounding = 1e-5 * np.median(finite) if finite.size else 0
    return again.shape == whole[rows].shape and np.allclose(whole[rows], again, 1e-4, rounding, equal_nan=True)
