"""What the driver asks of a worker, and what it gets back."""

from dataclasses import asdict, dataclass, replace
from functools import lru_cache
from typing import Any

from demsweep.errors import InputError, SweepError
from demsweep.problems.applying import why_unprepared
from demsweep.recipe import load_recipe
from demsweep.record.schema import Schema
from demsweep.spec.values import Point
from demsweep.sweep.chunks import Contested
from demsweep.sweep.subtasks import Counts, Subtask
from demsweep.sweep.work import Context, Failure, Work
from demsweep_storage.errors import LeaseError, StoreError
from demsweep_storage.hierarchy import read_manifest
from demsweep_storage.lease import check_lease
from demsweep_storage.manifest import Block, Manifest
from demsweep_storage.markers import Marker
from demsweep_storage.stores import WRITE_PATIENCE, open_store


@dataclass(frozen=True)
class Task:
    location: str
    manifest_digest: str
    lease: str
    block: Block
    marker: Marker
    goals: dict[Subtask, Counts]
    """All of one stage."""
    seconds: float
    """After this long it stops, so that its work is committed."""


@dataclass(frozen=True)
class TaskOutcome:
    entries: Marker
    failures: list[Failure]
    outgrown: Schema | None = None
    """What the user's code returned, if the cube must first grow to hold it."""


def perform(task: Task) -> TaskOutcome | Contested | LeaseError | StoreError:
    """Trouble in reaching the cube is returned: only the driver can tell whether it is this worker's alone."""
    try:
        context = _context(task.location, task.manifest_digest)
        work = Work(context, task.block, task.marker, task.goals)
        work.advance(task.seconds)
        check_lease(context.store, task.lease)  # a worker can outlive its driver
    except (LeaseError, StoreError) as error:
        return error
    written = work.chunks.write()
    return written if isinstance(written, Contested) else TaskOutcome(written, work.failures, work.outgrown)


def calibrate(location: str, digest: str, decider: str, point: Point) -> list[dict[str, Any]] | str | None:
    """A statistic's threshold for each sample size, or why there is none. None if it does not apply here."""
    try:
        cuts = _context(location, digest).problem.calibrate(decider, point)
    except (InputError, SweepError) as error:
        return why_unprepared(error)
    return [{"size": size, **asdict(cut)} for size, cut in sorted(cuts.items())]


@lru_cache(maxsize=2)
def _context(location: str, digest: str) -> Context:
    """A worker learns all from the cube, so it matters neither when it joined nor which files it has."""
    store = open_store(location)
    found = read_manifest(store)
    if found is None or found[0].digest != digest:
        raise LeaseError(f"{location} is gone, or is not this sweep's cube.")
    manifest = found[0]
    return replace(_lasting_context(location, replace(manifest, runs=0, point_runs=None).text), manifest=manifest)


@lru_cache(maxsize=2)
def _lasting_context(location: str, manifest_without_runs: str) -> Context:
    """Laws, fitted estimators and paces serve on when a cube only gains runs."""
    store, manifest = open_store(location, patience=WRITE_PATIENCE), Manifest.from_text(manifest_without_runs)
    return Context(store, manifest, load_recipe(store, manifest).problem)
