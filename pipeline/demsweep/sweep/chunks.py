"""The chunks of one block, as a worker's task reads, extends and writes them.

The *cube* stores a sweep's results, and a *decider* is one of the methods that it compares. A block of the cube is some
grid points, its *rows*, times a range of runs. It has a *chunk*, an array (rows, runs, ...) in one file, for each
*slot*, which is one variable of one decider.

The block's *marker* has an entry for each chunk: `done = [64, 32]` says that the first 64 runs of row 0 and 32 of row 1
are committed. `work.py` puts newly computed runs (`Cells`) in here, and `tasks.py` has them written.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.batches import batches_of
from demsweep.cubes.moments import summarise
from demsweep.cubes.surface import SUMMARISED
from demsweep.problems.cells import Cells, Request, Values
from demsweep.spec.names import WARNED
from demsweep.sweep.coding import encode
from demsweep.sweep.subtasks import Counts
from demsweep_storage.chunks import extend_chunk, open_chunk
from demsweep_storage.manifest import Block, Manifest, Slot
from demsweep_storage.markers import Entry, Marker
from demsweep_storage.snapshots import Snapshot
from demsweep_storage.stores import Store

_WRITERS = 4  # threads
MOST_REMARKS = 8
"""The most rows of a chunk whose first error is quoted in the marker."""
_MOST_MESSAGES, OTHER_MESSAGES = 20, "other messages"
_COUNTED = {"failed": "errors", WARNED: "warnings"}
"""The variables whose markers count runs by message, and under which key."""


@dataclass(frozen=True)
class Contested:
    """Another attempt at a task wrote some of these chunks first, so nothing that this one wrote may be committed."""

    slots: list[Slot]


class Chunks:
    """A block's chunks in memory. Each is read when it is first needed. Runs count from the block's first."""

    def __init__(self, store: Store, manifest: Manifest, block: Block, marker: Marker) -> None:
        self.store, self._manifest, self._block, self._marker = store, manifest, block, marker
        self._first_run = manifest.run_range(block).start
        self._values: dict[Slot, NDArray[Any]] = {}
        self._files: dict[Slot, Snapshot] = {}
        self._done: dict[Slot, Counts] = {}
        self._first_errors: dict[Slot, dict[int, tuple[int, str]]] = defaultdict(dict)
        """By row, the first run that failed, and its error."""
        self._messages: dict[Slot, Counter[str]] = defaultdict(Counter)

    def stored(self, slots: Iterable[Slot], row: int, runs: slice) -> Values:
        """By variable, the values of some runs in one row."""
        return {slot.variable: self._chunk(slot)[row, runs] for slot in slots}

    def missing(self, slots: Iterable[Slot], row: int, stop: int) -> list[str]:
        """The variables of those slots that have fewer than `stop` runs in this row."""
        return [slot.variable for slot in slots if self._done_in(slot)[row] < stop]

    def keep(self, slots: Iterable[Slot], row: int, request: Request, cells: Cells) -> None:
        """Append the newly computed `cells` to this row of each slot, unless that would leave a gap in its runs."""
        start, stop = request.runs.start - self._first_run, request.runs.stop - self._first_run
        for slot in slots:
            done = self._done_in(slot)
            # Committed values stay as they are, even if a decider would now answer otherwise.
            first_new = done[row]
            if not start <= first_new < stop:
                continue
            if cells.has(slot.variable):
                values = encode(self._manifest, slot.variable, request.decider, cells)
                self._chunk(slot)[row, first_new:stop] = values[first_new - start :]
            done[row] = stop  # a variable that the cells lack does not apply to them, and keeps its fill value
            if slot.variable in _COUNTED:
                self._count(slot, row, cells.errors if slot.variable == "failed" else cells.warnings, first_new)

    def write(self) -> Marker | Contested:
        """Write the chunks that have gained runs, and return their entries for the driver to commit."""
        extended = [slot for slot, done in self._done.items() if (done > self._committed(slot)).any()]
        if "run_weight" in self._manifest.variables and any(slot.variable in SUMMARISED for slot in extended):
            self._chunk(Slot("run_weight"))  # loaded now, for the summaries that the threads below make
        # Writes mostly wait for the disk or the network, so they go side by side.
        with ThreadPoolExecutor(_WRITERS) as pool:
            written = zip(extended, pool.map(self._write, extended), strict=True)
            entries = {slot: entry for slot, entry in written if entry}
        return entries if len(entries) == len(extended) else Contested(extended)

    def _write(self, slot: Slot) -> Entry | None:
        """Write one chunk, and return its entry with any summary and messages. None if the chunk is contested."""
        values, done = self._chunk(slot), self._done[slot]
        entry = extend_chunk(self.store, self._manifest, self._block, slot, values, done, self._files[slot])
        if entry is None:
            return None
        if slot.variable in SUMMARISED:
            batches = batches_of(self._manifest) if slot.variable == "distance" else None
            batches = batches if batches and batches.batched[slot.decider] else None
            weights = self._values.get(Slot("run_weight"))
            entry = replace(entry, summary=summarise(values, done, weights, batches, self._first_run))
        if slot.variable == "distance":
            entry = replace(entry, above_zero=count_above_zero(values))
        return self._with_messages(slot, entry) if slot.variable in _COUNTED else entry

    def _with_messages(self, slot: Slot, entry: Entry) -> Entry:
        """The entry with the counts of errors or warnings, old and new. Its `remarks` quote the rows' first errors."""
        before, key = self._marker.get(slot, entry), _COUNTED[slot.variable]
        errors = self._first_errors[slot] | {row: (run, error) for row, run, error in before.remarks or ()}
        remarks = [[row, *errors[row]] for row in sorted(errors)[:MOST_REMARKS]]
        counts = commonest(Counter((before.counts or {}).get(key)) + self._messages[slot])
        return replace(entry, remarks=remarks or None, counts={key: counts} if counts else None)

    def _count(self, slot: Slot, row: int, messages: Mapping[int, str], first: int) -> None:
        """Count the errors or warnings of one row from the block's run `first` on. `messages` are keyed by run."""
        if new := {run: message for run, message in messages.items() if run >= self._first_run + first}:
            self._messages[slot].update(new.values())
            if slot.variable == "failed":
                self._first_errors[slot].setdefault(row, min(new.items()))

    def _done_in(self, slot: Slot) -> Counts:
        if slot not in self._done:
            self._done[slot] = self._committed(slot).copy()
        return self._done[slot]

    def _committed(self, slot: Slot) -> Counts:
        return self._marker[slot].done if slot in self._marker else np.zeros(self._manifest.tile_points, np.int64)

    def _chunk(self, slot: Slot) -> NDArray[Any]:
        if slot not in self._values:
            entry = self._marker.get(slot)
            self._values[slot], self._files[slot] = open_chunk(self.store, self._manifest, self._block, slot, entry)
        return self._values[slot]


def count_above_zero(losses: NDArray[Any]) -> list[int]:
    """For each row of a chunk, the runs whose loss is above 0."""
    return [int(np.count_nonzero(row)) for row in losses > 0]


def commonest(counts: Counter[str]) -> dict[str, int]:
    """The counts of the commonest messages, and one count for the rest, since messages may quote their data."""
    rest = counts.pop(OTHER_MESSAGES, 0)
    common = dict(sorted(counts.items(), key=lambda item: (-item[1], item[0]))[:_MOST_MESSAGES])
    rest += counts.total() - sum(common.values())
    return common | ({OTHER_MESSAGES: rest} if rest else {})
