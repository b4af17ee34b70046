"""How a worker advances one block of the cube, which is some grid points (its *rows*) times a range of runs.

`tasks.py` makes a `Work` for each task, and it goes in *steps*, whose length `pace.py` chooses. Each step asks the
*problem*, which computes any run of the study, for the next runs of all rows and deciders at once, so that they share
their work. The answers (`Cells`) go into the block's arrays, its *chunks*. A *subtask* is deciding or measuring for one
decider, and a *schema* lists the types, shapes and labels that the user's code has returned.
"""

import time
import traceback
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from demsweep.errors import InputError, SweepError
from demsweep.problems.applying import Extent, as_refusal, extent_of
from demsweep.problems.base import Problem
from demsweep.problems.cells import Cells, Request
from demsweep.record.restoring import StoredRecords
from demsweep.record.schema import Schema
from demsweep.sweep.chunks import Chunks
from demsweep.sweep.coding import for_measuring, stored_records_of
from demsweep.sweep.pace import Pace
from demsweep.sweep.subtasks import Counts, Subtask
from demsweep.usercode.sandbox import Fault
from demsweep_storage.manifest import Block, Manifest
from demsweep_storage.markers import Marker
from demsweep_storage.stores import Store

# How far past its deadline a step may run, since breaking it off loses the work that its points share.
_SECONDS_MORE_INSIDE_STEP = 2.0
# Once the code has returned something that the cube has no room for, such as a new class, the task goes on this long to
# find more, since each enlargement of the cube makes all workers wait.
_SECONDS_AFTER_OUTGROWING = 0.3
# Past this many runs, a step of half the length is as quick, and leaves room for the copies of its data.
_LONGEST_WHOLE_STEP = 4096
_GOLDEN_SHARE = 0.618034  # its multiples, less their whole parts, are spread evenly however many there are


class Failure(NamedTuple):
    """Some runs that failed, for one subtask in one row of a block."""

    subtask: Subtask
    row: int
    runs: range
    kind: str
    """The `kind` of the `Fault`, or "empty cell" or "empty point" for a `NotApplicable`."""
    error: str
    trace: str = ""


class Precomputed(NamedTuple):
    """Cells of one subtask in one row, which were computed ahead of the task that writes them."""

    subtask: Subtask
    row: int
    runs: range
    cells: Cells


@dataclass(frozen=True)
class WorkerContext:
    """What a worker keeps of a cube from one task to the next."""

    store: Store
    manifest: Manifest
    problem: Problem[Any]
    paces: dict[Subtask, Pace] = field(default_factory=dict)
    extents: dict[tuple[str | None, str], Extent | None] = field(default_factory=dict)
    """By decider and point, what a `NotApplicable` there has turned out to mean."""

    @cached_property
    def records(self) -> dict[str | None, StoredRecords | None]:
        """By decider, the reader of its stored records, or None if measuring must decide again."""
        return {name: stored_records_of(self.manifest, self.problem, name) for name in self.manifest.deciders}


class Work:
    """The computing of one task. `goals` has, by subtask, the number of runs to reach in each row.

    Inside, a `subtask` is a position among the goals. `_next` and `_goal` are (subtasks, rows), and count runs from the
    block's first.
    """

    def __init__(
        self,
        context: WorkerContext,
        block: Block,
        marker: Marker,
        goals: dict[Subtask, Counts],
        ahead: int | None = None,
    ) -> None:
        """With `ahead`, the work is a piece: it begins at that run, and fills `precomputed` in place of the chunks."""
        self._context, self._problem, self._manifest = context, context.problem, context.manifest
        self._subtasks = list(goals)
        self._pace = context.paces.setdefault(self._subtasks[-1], Pace(self._manifest.block_runs))
        self._measuring = self._subtasks[-1].stage == "measure"
        self._names = [
            None if subtask.decider is None else self._manifest.deciders[subtask.decider] for subtask in goals
        ]
        with_derived = self._problem.measures_as_it_decides
        self._slots = [subtask.slots(self._manifest, with_derived=with_derived) for subtask in goals]
        self._next = np.maximum([subtask.done(self._manifest, marker) for subtask in goals], ahead or 0)
        self._goal = np.array(list(goals.values()))
        self._first_run = self._manifest.run_range(block).start
        positions, rows = self._manifest.positions(block[:-1]), np.flatnonzero((self._next < self._goal).any(axis=0))
        # Each block begins at another row, so that workers do not all fit the same classifier at the same time.
        rows = np.roll(rows, -int(len(rows) * (block[-1] * _GOLDEN_SHARE % 1)))
        self._points = {int(row): self._manifest.point(positions[row]) for row in rows}
        self._longest = {
            row: self._problem.longest_step(point, measuring=self._measuring) for row, point in self._points.items()
        }
        self._deadline = 0.0
        self.chunks = Chunks(context.store, context.manifest, block, marker)
        self._is_ahead, self.precomputed = ahead is not None, list[Precomputed]()
        self.cell_seconds: float | None = None
        """The seconds for one cell in the quickest step. The first steps also load code, and are too short to tell."""
        self.failures: list[Failure] = []
        self.outgrown: Schema | None = None
        """The schema of what the code has returned, if the cube has no room for it. From then on no cells are kept."""

    @property
    def is_finished(self) -> bool:
        return bool((self._next >= self._goal).all())

    def expect(self, cell_seconds: float) -> None:
        """Begin with steps of a length that suits code which takes this long for one cell."""
        self._pace.expect(cell_seconds * int((self._next < self._goal).sum()))

    def advance(self, seconds: float, precomputed: Iterable[Precomputed] = ()) -> None:
        """Keep the `precomputed` cells, and then take steps until the goals are reached or the seconds are up.

        The precomputed cells must be in the order of their runs. Any that would leave a gap are dropped.
        """
        self._deadline = time.monotonic() + seconds
        for subtask, row, runs, cells in precomputed:
            index = self._subtasks.index(subtask)
            start, stop = runs.start - self._first_run, runs.stop - self._first_run
            if self._next[index, row] == start and stop <= self._goal[index, row]:
                self._keep(index, row, Request(self._points[row], self._names[index], runs), cells)
        self._fill_empty_cells()
        while not self.is_finished and time.monotonic() < self._deadline:
            runs, rows, is_paced = self._next_step()
            began, before = time.monotonic(), self._next.sum()
            share = self._step(runs, rows)
            took = time.monotonic() - began
            if is_paced and share:
                self._pace.record(took / share)
            if cells_made := int(self._next.sum() - before):
                self.cell_seconds = min(self.cell_seconds or took, took / cells_made)

    def _fill_empty_cells(self) -> None:
        """Mark as done the runs of each decider and point that do not apply. They hold the fill value."""
        for subtask, row in np.argwhere(self._next < self._goal).tolist():
            if not self._problem.findings.applies(self._points[row], self._names[subtask]):
                runs = range(self._first_run + self._next[subtask, row], self._first_run + self._goal[subtask, row])
                self._keep(subtask, row, Request(self._points[row], self._names[subtask], runs), Cells({}))

    def _next_step(self) -> tuple[range, list[int], bool]:
        """The runs that are furthest behind, the rows that need them, and whether the pace set their number."""
        behind = np.where(self._next < self._goal, self._next, np.iinfo(np.int64).max).min(axis=0)
        row = int(behind.argmin())
        start, longest = self._first_run + int(behind[row]), self._longest[row]
        length = min(self._pace.runs, longest if longest <= _LONGEST_WHOLE_STEP else longest // 2)
        stop = min(start - start % length + length, self._first_run + int(self._goal.max()))
        first, last = (self._problem.batch_of(self._points[row], self._names[-1], run) for run in (start, stop - 1))
        runs = range(first.start, last.stop)
        rows = [
            row for row in self._points if behind[row] < runs.stop - self._first_run and self._longest[row] == longest
        ]
        return runs, rows, len(runs) >= self._pace.runs

    def _step(self, runs: range, rows: list[int]) -> float:
        """Compute these runs in these rows. Returns the share of the step that was done before time ran out."""
        stops = np.minimum(self._goal, runs.stop - self._first_run)
        places = [
            (subtask, row) for row in rows for subtask in np.flatnonzero(self._next[:, row] < stops[:, row]).tolist()
        ]
        requests = [self._request(subtask, row, int(stops[subtask, row])) for subtask, row in places]
        if self._measuring:
            replies = self._problem.measure(requests, runs)
        else:
            replies = self._problem.decide(requests, runs, scores="score" in self._manifest.variables)
        answered = 0
        for index, reply in replies:
            answered += 1
            if isinstance(reply, Exception):
                self._fail(*places[index], requests[index].runs, reply)
            else:
                self._keep(*places[index], requests[index], reply)
            is_last_of_row = index + 1 == len(places) or places[index + 1][1] != places[index][1]
            if is_last_of_row and time.monotonic() > self._deadline + _SECONDS_MORE_INSIDE_STEP:
                break
        return answered / len(requests)

    def _request(self, subtask: int, row: int, stop: int) -> Request:
        """The request for a subtask's next runs in a row, up to the run `stop` of the block."""
        start, name = int(self._next[subtask, row]), self._names[subtask]
        request = Request(self._points[row], name, range(self._first_run + start, self._first_run + stop))
        if not self._measuring:
            return request
        request = request._replace(wanted=self.chunks.missing(self._slots[subtask], row, stop))
        read = partial(self.chunks.stored, row=row, runs=slice(start, stop))
        return for_measuring(request, self._manifest, self._context.records.get(name), read)

    def _keep(self, subtask: int, row: int, request: Request, cells: Cells) -> None:
        """Put a request's cells into the chunks, unless they are for a piece or the cube has no room for them."""
        self._next[subtask, row] = request.runs.stop - self._first_run
        if self._is_ahead:
            self.precomputed.append(Precomputed(self._subtasks[subtask], row, request.runs, cells))
            return
        schema = self.outgrown or self._problem.findings.schema
        if cells.schema is not None and (joined := schema.joined(cells.schema)) != schema:
            if self.outgrown is None:
                self._deadline = time.monotonic() + _SECONDS_AFTER_OUTGROWING
            self.outgrown = joined
        if self.outgrown is None:
            self.chunks.keep(self._slots[subtask], row, request, cells)

    def _extent(self, decider: str | None, row: int) -> Extent | None:
        """What a `NotApplicable` in this row applies to. Finding that out calls the code, so it is cached."""
        extents, point = self._context.extents, repr(self._points[row])
        if extents.get((None, point)):
            return "empty point"
        if (decider, point) not in extents:
            extents[decider, point] = extent_of(self._problem, self._points[row], decider)
        return extents[decider, point]

    def _fail(self, subtask: int, row: int, runs: range, error: Exception) -> None:
        """Record a failure, and lower the row's goal to the run at which it came."""
        kind, trace = "error", "".join(traceback.format_exception(error))
        if isinstance(error, Fault):
            kind, trace = error.kind, error.trace
            if error.run is not None and error.run >= runs.stop:
                return  # another request of the step went further, and this one may yet succeed alone
            if kind == "inapplicable" and (extent := self._extent(self._names[subtask], row)):
                kind = extent
            else:
                runs = range(max(runs.start, error.run or 0), runs.stop)
                if kind == "inapplicable":
                    kind, error = "refusal", as_refusal(error)
        message = str(error) if isinstance(error, InputError | SweepError) else f"{type(error).__name__}: {error}"
        if self.outgrown is None:
            self.failures.append(Failure(self._subtasks[subtask], row, runs, kind, message, trace))
        stops_all = self._problem.keeps_in_step and self._names[subtask] not in self._manifest.recipe["unlisted"]
        stopped = slice(None) if stops_all else slice(subtask, subtask + 1)
        goals = self._goal[stopped, row]
        np.minimum(goals, runs.start - self._first_run, out=goals)  # the runs before the fault are made again
