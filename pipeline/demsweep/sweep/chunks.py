"""The chunks of one block, as a task reads, extends and writes them."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import summarise
from demsweep.cubes.results import NAMED_BY
from demsweep.cubes.surface import SUMMARISED
from demsweep.problems.base import Cells, Request, Values
from demsweep.sweep.subtasks import Counts, Subtask
from demsweep_storage.chunks import read_chunk, write_chunk
from demsweep_storage.manifest import Block, Manifest, Slot
from demsweep_storage.markers import Entry, Marker
from demsweep_storage.stores import Store

_WRITERS = 4
_MOST_REMARKS = 8


class Chunks:
    def __init__(self, store: Store, manifest: Manifest, block: Block, marker: Marker) -> None:
        self._store, self._manifest, self._block, self._marker = store, manifest, block, marker
        self._first_run = manifest.run_range(block).start
        self._values: dict[Slot, NDArray[Any]] = {}
        self._done: dict[Slot, Counts] = {}
        self._slots: dict[Subtask, list[Slot]] = {}
        self._errors: dict[Slot, dict[int, tuple[int, str]]] = {}

    def decided(self, decider: int | None, row: int, runs: slice) -> Values:
        """What measuring needs of a decider's stored runs."""
        slots = filter(self._manifest.has, (Slot("decision", decider), Slot("near_threshold", decider)))
        return {slot.variable: self._chunk(slot)[row, runs] for slot in slots}

    def keep(self, subtask: Subtask, row: int, request: Request, cells: Cells) -> None:
        start, stop = request.runs.start - self._first_run, request.runs.stop - self._first_run
        if subtask not in self._slots:
            self._slots[subtask] = subtask.slots(self._manifest)
            self._done |= {slot: self._committed(slot).copy() for slot in self._slots[subtask]}
        for slot in self._slots[subtask]:
            # Committed values stay as they are, even if a decider would now answer otherwise.
            if (low := max(start, self._done[slot][row])) < stop:
                if slot.variable in cells.values:
                    values = coded(self._manifest, slot.variable, request.decider, cells)
                    self._chunk(slot)[row, low:stop] = values[low - start :]
                self._done[slot][row] = stop
        if cells.errors:
            self._errors.setdefault(Slot("failed", subtask.decider), {}).setdefault(row, min(cells.errors.items()))

    def write(self) -> Marker:
        extended = [slot for slot, done in self._done.items() if (done > self._committed(slot)).any()]
        if "run_weight" in self._manifest.variables and any(slot.variable in SUMMARISED for slot in extended):
            self._chunk(Slot("run_weight"))
        # Writes mostly wait for the disk or the network, so they go side by side.
        with ThreadPoolExecutor(_WRITERS) as pool:
            return dict(zip(extended, pool.map(self._write, extended), strict=True))

    def _write(self, slot: Slot) -> Entry:
        values, done, summary = self._chunk(slot), self._done[slot], None
        if slot.variable in SUMMARISED:
            summary = summarise(values, done, self._values.get(Slot("run_weight")))
        entry = write_chunk(self._store, self._manifest, self._block, slot, values, done, summary)
        earlier = (self._marker[slot].remarks or []) if slot in self._marker else []
        errors = self._errors.get(slot, {}) | {row: (run, error) for row, run, error in earlier}
        return replace(entry, remarks=[[row, *errors[row]] for row in sorted(errors)[:_MOST_REMARKS]] or None)

    def _committed(self, slot: Slot) -> Counts:
        return self._marker[slot].done if slot in self._marker else np.zeros(self._manifest.tile_points, np.int64)

    def _chunk(self, slot: Slot) -> NDArray[Any]:
        if slot not in self._values:
            self._values[slot] = read_chunk(self._store, self._manifest, self._block, slot, self._marker.get(slot))
        return self._values[slot]


def coded(manifest: Manifest, variable: str, decider: str | None, cells: Cells) -> NDArray[Any]:
    """A variable as the cube stores it. A world's names come as indices into those of one step alone."""
    values, schema = cells.values[variable], cells.schema
    if variable not in NAMED_BY or schema is None:
        return values
    kind = schema.truth if decider is None else schema.decisions.get(decider)
    if kind is None or kind.names is None:
        return values
    stored = manifest.labels[NAMED_BY[variable]]
    return np.asarray(np.array([*(stored.index(name) if name in stored else -1 for name in kind.names), -1])[values])
