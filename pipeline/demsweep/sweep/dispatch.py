"""Handing a stage's blocks to the cluster, and committing what comes back."""

import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from demsweep.clusters.pool import Lost, Pool
from demsweep.errors import InputError
from demsweep.problems.base import Problem
from demsweep.record.schema import Schema
from demsweep.sweep.chunks import Contested
from demsweep.sweep.failures import Failures
from demsweep.sweep.subtasks import Stage, Subtask, subtasks_of
from demsweep.sweep.tasks import Task, TaskOutcome, perform
from demsweep.sweep.work import Failure
from demsweep_storage.errors import DamageError, LeaseError, StoreError
from demsweep_storage.lease import check_lease
from demsweep_storage.manifest import Block, Manifest
from demsweep_storage.writer import Writer

_ATTEMPTS = 3
_MOST_CONTESTS = 20
_NOTE_EVERY = 1.0
# A task costs the driver some milliseconds, so tasks grow with the cluster, and about 50 land a second at most.
_LEAST_SECONDS, _SECONDS_PER_THREAD = 1.5, 0.02


class Progress(NamedTuple):
    stage: str
    done: int
    total: int
    still_open: str = ""
    """Under a target, what has not stopped yet. The total is then only that of the present rung."""


class Job(NamedTuple):
    """The subtasks of a block that go into one task. No two jobs share a chunk."""

    block: Block
    subtasks: tuple[Subtask, ...]

    @property
    def stage(self) -> Stage:
        return self.subtasks[0].stage


def subtask_groups(stage: Stage, manifest: Manifest, problem: Problem[Any]) -> list[tuple[Subtask, ...]]:
    """Subtasks that share work go together. The others go alone, so that a slow one holds up no other."""
    subtasks = subtasks_of(stage, manifest)
    alone = [
        subtask
        for subtask in subtasks
        if stage == "decide" and subtask.decider is not None
        if problem.decides_alone(manifest.deciders[subtask.decider])
    ]
    together = tuple(subtask for subtask in subtasks if subtask not in alone)
    return [group for group in (together, *((subtask,) for subtask in alone)) if group]


def useful_workers(manifest: Manifest, problem: Problem[Any]) -> int:
    """As many as there can be tasks at once."""
    blocks = len(manifest.tiles()) * -(-problem.spec.max_runs // manifest.block_runs)
    return max(blocks * len(subtask_groups("decide", manifest, problem) or [()]), len(problem.untrained))


class Dispatcher:
    def __init__(
        self, writer: Writer, problem: Problem[Any], pool: Pool, report: Callable[[Progress], None], failures: Failures
    ) -> None:
        self._writer, self._problem, self._pool, self._report = writer, problem, pool, report
        self.failures = failures
        self.written: set[Block] = set()
        self.outgrown: Schema | None = None
        """Once this is set, no more is handed out until the cube has grown."""
        self._flying: dict[Job, Task] = {}
        self._flying_in: Counter[Stage] = Counter()
        self._measurable: dict[Block, None] = {}
        self._unreachable: Counter[Job] = Counter()
        self._contests: Counter[Job] = Counter()
        self._advanced = self._cells_done = 0
        self._noted = 0.0

    def run(self, stage: Stage) -> None:
        """Go over the stage's blocks, and over the failed ones again for as long as that helps."""
        manifest, cube = self._manifest, self._writer.cube
        of_deciders = [subtask for subtask in subtasks_of(stage, manifest) if subtask.decider is not None]
        self._cells_done = sum(min(map(cube.count, subtask.slots(manifest))) for subtask in of_deciders)
        while True:
            self.failures.try_again(manifest, stage)
            self._advanced = 0
            self._go_over(stage)
            if self.outgrown or not self._advanced or not self.failures.any_in(stage):
                break
        self._writer.flush()
        self._writer.write_note("failures", self.failures.note(manifest))

    def drain(self) -> None:
        """Wait for the tasks in flight, whose results are dropped if they met damage."""
        while self._pool.flying:
            with suppress(DamageError):
                if (taken := self._pool.take()) is not None:
                    self._accept(*taken, "measure")
        self._flying.clear()
        self._flying_in.clear()

    @property
    def _manifest(self) -> Manifest:
        return self._writer.cube.manifest

    def _go_over(self, stage: Stage) -> None:
        groups = subtask_groups(stage, self._manifest, self._problem)
        fresh = (Job(block, subtasks) for block in self._manifest.blocks() for subtasks in groups)
        begun: deque[Job] = deque()
        while self.outgrown is None:
            while self._pool.has_room() and (job := begun.popleft() if begun else next(fresh, None)):
                self._submit(job)
            if stage == "decide" and not self._problem.measures_as_it_decides:
                self._measure_early()
            self._report(Progress(stage, self._cells_done, self._manifest.cells))
            if not begun and self._pool.has_room() and not self._flying_in[stage]:
                return
            if (taken := self._pool.take()) is not None:
                landed, outcome = taken
                self._accept(landed, outcome, stage)
                if landed.stage == stage:
                    begun.append(landed)  # it may have stopped for time
        self.drain()

    def _measure_early(self) -> None:
        """One measuring task at a time runs beside the deciders, so that a long sweep soon has results to show."""
        if self._flying_in["measure"]:
            return
        # Distances between sets are dear and shared by the deciders, so those wait for all of a block's decisions.
        busy = {job.block for job in self._flying} if self._problem.spec.distance.uses_sets else set()
        for block in [waiting for waiting in self._measurable if waiting not in busy]:
            if self._submit(Job(block, tuple(subtasks_of("measure", self._manifest)))):
                return
            del self._measurable[block]

    def _submit(self, job: Job) -> bool:
        if job in self._flying:
            return False
        manifest, marker = self._manifest, self._writer.cube.markers.get(job.block, {})
        goals = {}
        for subtask in job.subtasks:
            if not (goal := subtask.goal(manifest, job.block, marker)).any():
                continue
            goal[self.failures.barred(subtask, job.block, job.subtasks)] = 0
            if subtask.decider not in self.failures.held_back and (subtask.done(manifest, marker) < goal).any():
                goals[subtask] = goal
        if goals:
            location, lease = self._writer.cube.store.location, self._writer.lease.token
            seconds = max(_LEAST_SECONDS, _SECONDS_PER_THREAD * self._pool.threads)
            self._flying[job] = Task(location, manifest.digest, lease, job.block, marker, goals, seconds)
            self._flying_in[job.stage] += 1
            self._pool.submit(job, job.stage, perform, self._flying[job])
        return bool(goals)

    def _accept(
        self, job: Job, outcome: TaskOutcome | Contested | Lost | LeaseError | StoreError, stage: Stage
    ) -> None:
        task, manifest = self._flying.pop(job), self._manifest
        self._flying_in[job.stage] -= 1
        if isinstance(outcome, LeaseError):
            raise self._explained(outcome)
        if isinstance(outcome, StoreError):
            # A worker that joined during an outage is no reason to stop. This call waits the outage out.
            check_lease(self._writer.cube.store, self._writer.lease.token)
            self._unreachable[job] += 1
            if self._unreachable[job] >= _ATTEMPTS:
                raise StoreError(f"A worker reports: {outcome}")
            return
        if isinstance(outcome, Contested):
            self._roll_back(job, outcome)
            return
        del self._contests[job]
        if isinstance(outcome, Lost):
            outcome = self._all_failed(task, outcome.reason)
        if outcome.outgrown:
            self.outgrown = self.outgrown.joined(outcome.outgrown) if self.outgrown else outcome.outgrown
        if outcome.entries:
            self._writer.commit_soon(job.block, outcome.entries)
            self.written.add(job.block)
            if job.stage == "decide":
                self._measurable[job.block] = None
        for subtask in task.goals:
            gained = subtask.done(manifest, task.marker | outcome.entries) - subtask.done(manifest, task.marker)
            self.failures.note_progress(subtask, job.block, np.flatnonzero(gained))
            if subtask.stage == stage:
                self._advanced += int(gained.sum())
                self._cells_done += 0 if subtask.decider is None else int(gained.sum())
        for failure in outcome.failures:
            self.failures.add(manifest, job.block, failure)
        if outcome.failures and time.monotonic() - self._noted > _NOTE_EVERY:
            self._writer.write_note("failures", self.failures.note(manifest))
            self._noted = time.monotonic()

    def _roll_back(self, job: Job, contested: Contested) -> None:
        """Only the driver knows that what the other run wrote will never be committed. The job is then sent again."""
        self._contests[job] += 1
        if self._contests[job] > _MOST_CONTESTS:
            raise StoreError(
                f"Workers keep finding chunks of {self._writer.cube.store.location} changed. Check that nothing else "
                "writes there, and that no cache shows them old files; what was committed is safe."
            )
        self._writer.roll_back(job.block, contested.slots)

    def _all_failed(self, task: Task, reason: str) -> TaskOutcome:
        runs = self._manifest.run_range(task.block)
        failures = [
            Failure(subtask, int(row), runs, "error", reason)
            for subtask, goal in task.goals.items()
            for row in np.flatnonzero(subtask.done(self._manifest, task.marker) < goal)
        ]
        return TaskOutcome({}, failures)

    def _explained(self, error: LeaseError) -> Exception:
        store = self._writer.cube.store
        check_lease(store, self._writer.lease.token)
        return InputError(
            f"A worker cannot see the cube ({error}) Put it on a file system that all workers mount at this same "
            "path, or on an object store such as s3://BUCKET/PATH."
        )
