"""Advancing some lanes of one block for a few seconds, step by step, and writing their chunks."""

import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import summarise
from demsweep.deciders.custom import batch_of
from demsweep.draws import Draws
from demsweep.errors import InputError, SweepError
from demsweep.problem import Problem
from demsweep.spec.values import Point
from demsweep.sweep.cells import Cells, Values
from demsweep.sweep.lanes import Counts, Lane
from demsweep.sweep.pace import Pace
from demsweep.usercode.sandbox import Fault
from demsweep_storage.chunks import read_chunk, write_chunk
from demsweep_storage.errors import DamageError, StoreError
from demsweep_storage.manifest import Block, Manifest, Slot
from demsweep_storage.markers import Marker
from demsweep_storage.stores import Store

# Stopping between steps loses nothing. Stopping inside one forgets what its points shared, so that comes later.
_SECONDS_BETWEEN_STEPS = 1.5
_SECONDS_INSIDE_STEP = 3.5
_WRITERS = 4


class Failure(NamedTuple):
    lane: Lane
    row: int
    runs: range
    kind: str
    error: str
    trace: str = ""


@dataclass(frozen=True)
class Context:
    store: Store
    manifest: Manifest
    problem: Problem
    paces: dict[Lane, Pace] = field(default_factory=dict)


class Work:
    def __init__(self, context: Context, block: Block, marker: Marker, goals: dict[Lane, Counts]) -> None:
        self._context, self._block, self._marker = context, block, marker
        manifest = self._manifest = context.manifest
        self._lanes = list(goals)
        self._done = np.array([lane.done(manifest, marker) for lane in goals])
        self._goal = np.array(list(goals.values()))
        self._first_run = manifest.run_range(block).start
        positions = manifest.positions(block[:-1])
        self._points = {int(row): manifest.point(positions[row]) for row in np.flatnonzero(self._open().any(axis=0))}
        self._chunks: dict[Slot, NDArray[Any]] = {}
        self._began = self._done.copy()
        self.failures: list[Failure] = []

    def advance(self) -> None:
        began, problem, lane = time.monotonic(), self._context.problem, self._lanes[-1]
        pace = self._context.paces.setdefault(lane, Pace(self._manifest.block_runs))
        batched = lane.stage == "decide" and lane.decider is not None and problem.is_batched(self._name(lane))
        longest = {
            row: problem.longest_step(point, measuring=lane.stage == "measure") for row, point in self._points.items()
        }
        while (waiting := self._open()).any() and time.monotonic() - began < _SECONDS_BETWEEN_STEPS:
            behind = np.where(waiting, self._done, np.iinfo(np.int64).max).min(axis=0)
            start, most = self._first_run + int(behind.min()), longest[int(behind.argmin())]
            length = min(pace.runs, most)
            runs = batch_of(start, most) if batched else range(start, start - start % length + length)
            if not batched:
                runs = range(start, min(runs.stop, self._first_run + int(self._goal.max())))
            rows = [row for row in self._points if behind[row] < runs.stop - self._first_run and longest[row] == most]
            step_began, draws = time.monotonic(), Draws(problem.spec.seed, runs)
            count = 0
            while count < len(rows) and (not count or time.monotonic() - began < _SECONDS_INSIDE_STEP):
                self._step(rows[count], self._points[rows[count]], draws)
                count += 1
            if len(runs) == pace.runs:
                pace.record((time.monotonic() - step_began) * len(rows) / count)

    def write(self) -> Marker:
        # Writes mostly wait for the disk or the network, so they go side by side.
        with ThreadPoolExecutor(_WRITERS) as pool:
            writing = {
                slot: pool.submit(
                    write_chunk, self._context.store, self._manifest, self._block, slot, *self._contents(slot, done)
                )
                for lane, began, done in zip(self._lanes, self._began, self._done, strict=True)
                if (done > began).any()
                for slot in lane.slots(self._manifest)
            }
        return {slot: future.result() for slot, future in writing.items()}

    def _contents(self, slot: Slot, lane_done: Counts) -> tuple[NDArray[Any], Counts, NDArray[np.float64] | None]:
        done, summary = np.maximum(lane_done, self._marker[slot].done if slot in self._marker else 0), None
        if slot.variable == "distance":
            weights = self._chunk(Slot("run_weight")) if "run_weight" in self._manifest.variables else None
            summary = summarise(self._chunk(slot), done, weights)
        return self._chunk(slot), done, summary

    def _open(self) -> NDArray[np.bool_]:
        return np.asarray(self._done < self._goal)

    def _step(self, row: int, point: Point, draws: Draws) -> None:
        offset = draws.runs.start - self._first_run
        spans = {
            index: (int(done), min(int(goal), offset + len(draws.runs)))
            for index, (done, goal) in enumerate(zip(self._done[:, row], self._goal[:, row], strict=True))
        }
        spans = {index: (low, high) for index, (low, high) in spans.items() if low < high}
        cells = Cells(self._context.problem, point, draws, "score" in self._manifest.variables)
        together = [
            index for index in spans if self._lanes[index].stage == "measure" and self._lanes[index].decider is not None
        ]
        for group in filter(None, [together, *([index] for index in spans if index not in together)]):
            try:
                computed = self._compute(cells, row, offset, {self._lanes[index]: spans[index] for index in group})
            except (StoreError, DamageError):
                raise
            except Exception as error:
                for index in group:
                    self._fail(index, row, range(*(self._first_run + it for it in spans[index])), error)
                continue
            for index, values in zip(group, computed, strict=True):
                self._keep(index, row, offset, spans[index], values)

    def _compute(self, cells: Cells, row: int, offset: int, spans: dict[Lane, tuple[int, int]]) -> list[Values]:
        lane = next(iter(spans))
        if lane.decider is None:
            return [cells.truth() if lane.stage == "decide" else cells.floor()]
        if lane.stage == "decide":
            return [cells.decide(self._name(lane))]
        decisions = {}
        for lane, (low, high) in spans.items():
            own = decisions[self._name(lane)] = np.full(len(cells.draws.runs), -1, np.intp)
            own[low - offset : high - offset] = self._chunk(Slot("decision", lane.decider))[row, low:high]
        measured = cells.measure(decisions)
        return [measured[name] for name in decisions]

    def _keep(self, index: int, row: int, offset: int, span: tuple[int, int], values: Values) -> None:
        for slot in self._lanes[index].slots(self._manifest):
            # Committed values stay as they are, even if a decider would now answer otherwise.
            low, high = max(span[0], self._marker[slot].done[row] if slot in self._marker else 0), span[1]
            if slot.variable in values:
                self._chunk(slot)[row, low:high] = values[slot.variable][low - offset : high - offset]
        self._done[index, row] = span[1]

    def _fail(self, index: int, row: int, runs: range, error: Exception) -> None:
        kind, trace = (error.kind, error.trace) if isinstance(error, Fault) else ("error", traceback.format_exc())
        message = str(error) if isinstance(error, InputError | SweepError) else f"{type(error).__name__}: {error}"
        self.failures.append(Failure(self._lanes[index], row, runs, kind, message, trace))
        self._goal[index, row] = self._done[index, row]

    def _chunk(self, slot: Slot) -> NDArray[Any]:
        if slot not in self._chunks:
            self._chunks[slot] = read_chunk(
                self._context.store, self._manifest, self._block, slot, self._marker.get(slot)
            )
        return self._chunks[slot]

    def _name(self, lane: Lane) -> str:
        assert lane.decider is not None
        return self._manifest.deciders[lane.decider]
