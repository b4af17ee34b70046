"""Tasks: what the driver (the user's process) asks of a worker, the functions that the worker runs, and what comes
back.

A task adds runs to one block of the cube (some grid points, its *rows*, times a range of runs) for a few seconds. The
worker writes the block's files, its *chunks*, but they count only once the driver has committed the outcome to the
block's *marker*. A *subtask* is deciding or measuring for one decider, and a *cell* is one run of one decider at one
point. A slow task may be cut into *pieces*, which several workers compute and one writes. `work.py` does the computing.
"""

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

from demsweep.deciders.shared_fits import sharing_fits
from demsweep.problems.base import Problem
from demsweep.recipe import load_recipe
from demsweep.record.schema import Schema
from demsweep.sweep.chunks import Contested
from demsweep.sweep.subtasks import Counts, Subtask
from demsweep.sweep.work import Failure, Precomputed, Work, WorkerContext
from demsweep.usercode import sandbox
from demsweep_storage.cube import require_manifest
from demsweep_storage.errors import LeaseError, StoreError
from demsweep_storage.hierarchy import read_manifest
from demsweep_storage.lease import check_lease
from demsweep_storage.manifest import Block, Manifest
from demsweep_storage.markers import Marker
from demsweep_storage.stores import WRITE_PATIENCE, open_store


@dataclass(frozen=True)
class Task:
    """A few seconds of work on one block."""

    location: str
    """The cube's folder or URL."""
    manifest_digest: str
    lease: str
    """The token of the driver's exclusive right to write to the cube."""
    block: Block
    marker: Marker
    """What is committed of the block so far."""
    goals: dict[Subtask, Counts]
    """By subtask, all of one stage, the number of runs to reach in each row of the block."""
    seconds: float
    """After this long it stops, so that its work is committed."""
    precomputed: Sequence[Precomputed] = ()
    """Cells that need only be written: those of the task's pieces, or of the trial of the code."""
    cell_seconds: float | None = None
    """What one run of one decider is expected to take. Without it, the first step is of one run."""


@dataclass(frozen=True)
class TaskOutcome:
    """What a task has written, and what failed."""

    entries: Marker
    """The new entries for the block's marker, by slot."""
    failures: list[Failure]
    outgrown: Schema | None = None
    """The schema of what the user's code returned, if the cube must grow before it can hold that."""
    cell_seconds: float | None = None
    """What one run of one decider took."""


class PieceOutcome(NamedTuple):
    """The cells that one worker has computed as its piece of a slow task."""

    precomputed: list[Precomputed]
    is_whole: bool
    """Whether the piece was finished. If not, the task that writes the block meets the trouble, and reports it."""
    cell_seconds: float | None = None


Outcome = TaskOutcome | Contested | LeaseError | StoreError
"""Errors in reaching the cube are returned, not raised: only the driver can tell whether one worker alone has them."""

_PATIENCE_WITH_A_PIECE = 4
"""A piece may take this many times its planned seconds. If it stopped early, the pieces after it would be lost."""


def perform_in_turn(*tasks: Task) -> list[tuple[Outcome, float]]:
    """Perform tasks in order until their shared time is up. Returns the outcome and seconds of each that was begun.

    Each block is written while the next is computed, since writing mostly waits for the disk or the network.
    """
    writes, times = list[Future[Outcome]](), [time.monotonic()]
    with ThreadPoolExecutor(1) as writer:
        for task in tasks:
            work = compute(replace(task, seconds=task.seconds - (times[-1] - times[0])))
            wait(writes[-1:])  # so that at most two blocks are in memory
            writes.append(writer.submit(write, task, work))
            times.append(time.monotonic())
            if times[-1] - times[0] >= task.seconds:
                break
    times[-1] = time.monotonic()
    return [(written.result(), end - start) for written, (start, end) in zip(writes, pairwise(times), strict=True)]


def perform_here(task: Task) -> tuple[Outcome, float]:
    """Perform a task in the driver, which keeps nothing of it afterwards. Returns its outcome and its seconds."""
    sandbox.unload()  # what the trial has left in the user's objects must not reach the cube
    try:
        return perform_in_turn(task)[0]
    finally:
        _context.cache_clear()
        _lasting_context.cache_clear()


def compute(task: Task) -> Work | LeaseError | StoreError:
    """Compute a task's cells, until its goals are reached or its time is up."""
    try:
        work = Work(_context(task.location, task.manifest_digest), task.block, task.marker, task.goals)
        if task.cell_seconds is not None:
            work.expect(task.cell_seconds)
        with sharing_fits(work.chunks.store, task.lease):
            work.advance(task.seconds, task.precomputed)
    except (LeaseError, StoreError) as error:
        return error
    return work


def write(task: Task, work: Work | LeaseError | StoreError) -> Outcome:
    """Write the cells that `compute` gave, or pass on its error."""
    if not isinstance(work, Work):
        return work
    try:
        check_lease(work.chunks.store, task.lease)  # a worker can outlive its driver
    except (LeaseError, StoreError) as error:
        return error
    if isinstance(written := work.chunks.write(), Contested):
        return written
    return TaskOutcome(written, work.failures, work.outgrown, work.cell_seconds)


def compute_piece(task: Task, first: int) -> PieceOutcome:
    """Compute a piece: the task's cells from the run `first` of its block on. Nothing is written."""
    try:
        work = Work(_context(task.location, task.manifest_digest), task.block, task.marker, task.goals, ahead=first)
        with sharing_fits(work.chunks.store, task.lease):
            work.advance(_PATIENCE_WITH_A_PIECE * task.seconds)
    except (LeaseError, StoreError):
        return PieceOutcome([], False)
    return PieceOutcome(work.precomputed, work.is_finished and not work.failures, work.cell_seconds)


@lru_cache(maxsize=1)
def problem_to_prepare(location: str, lease: str, stage: str) -> Problem[Any]:
    """The cube's problem, for a worker that trains or calibrates.

    It is cached by the lease and the stage, not by the manifest, which changes as each model or threshold is stored.
    """
    check_lease(open_store(location), lease)
    store = open_store(location, patience=WRITE_PATIENCE)
    return load_recipe(store, require_manifest(store)[0].manifest).problem


@lru_cache(maxsize=2)
def _context(location: str, digest: str) -> WorkerContext:
    """The worker's view of the cube with this manifest. All of it is read from the cube, so a worker may join late."""
    store = open_store(location)
    stored = read_manifest(store)
    if stored is None or stored[0].digest != digest:
        raise LeaseError(f"{location} is gone, or is not this sweep's cube.")
    manifest = stored[0]
    return replace(_lasting_context(location, replace(manifest, runs=0, point_runs=None).text), manifest=manifest)


@lru_cache(maxsize=2)
def _lasting_context(location: str, manifest_without_runs: str) -> WorkerContext:
    """A context that is reused while a cube only gains runs, and with it the laws, fitted estimators and paces."""
    store, manifest = open_store(location, patience=WRITE_PATIENCE), Manifest.from_text(manifest_without_runs)
    return WorkerContext(store, manifest, load_recipe(store, manifest).problem)
