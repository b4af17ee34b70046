"""The stage that finds the thresholds which a cube lacks, such as that which gives a test its `alpha`.

`stages.py` calls `calibrate_missing` in the driver, the process that the user started. Each threshold is computed once,
and stored with the cube's recipe (the spec with its code and what was learnt by running it).

A worker begins a calibration. If that is slow it pauses, and names the *pieces*, ranges of runs, that it still needs.
Those go to all workers, and then the calibration goes on. Until the threshold is stored, finished pieces are kept as
*notes*, small files in the cube, so that an interrupted sweep loses little. `demsweep/pieces.py` does the pausing, and
its `Place` identifies a piece.
"""

import json
import pickle
import uuid
from base64 import b64decode, b64encode
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

from demsweep.clusters.pool import Lost, Pool
from demsweep.errors import InputError, SweepError
from demsweep.pieces import Checkpoint, Outdated, Paused, Place, using_checkpoint
from demsweep.problems import prepared
from demsweep.problems.applying import why_unprepared
from demsweep.recipe import Recipe
from demsweep.spec.values import Point
from demsweep.sweep.manifests import manifest_for_recipe
from demsweep.sweep.preparing import groups_to_commit
from demsweep.sweep.progress import Progress
from demsweep.sweep.sizing import task_seconds
from demsweep.sweep.tasks import problem_to_prepare
from demsweep.versions import versions
from demsweep_storage.cube import NOTES, digest_of, read_note
from demsweep_storage.stores import open_store
from demsweep_storage.writer import Writer

_PREFIX = "calibration-"

CalibrationResult = list[dict[str, Any]] | str | None
"""A calibration's result, in one of three forms:

- a threshold for each sample size, as `[{"size": 10, "level": 1.64, ...}]` with the other fields of a `Threshold`;
- a str that says why the calibration failed;
- None if the decider does not apply at that point.
"""


@dataclass
class Calibration:
    """The state of one threshold's calibration."""

    decider: str
    point: Point
    prefix: str
    """The start of the names of its notes."""
    notes: list[str]
    doubts: bool
    """Whether the notes are from an earlier sweep, and have not been checked against the present code."""
    ahead: deque[Place] = field(default_factory=deque)
    """The pieces that it needs, and that have not been sent to a worker."""
    pieces_out: int = 0
    """The number of its pieces that workers are making."""


class Unfinished(NamedTuple):
    """What a task returns that has made some pieces, and no threshold yet."""

    pieces: str | None
    """The new pieces, as the text of a note. None if the stored ones are outdated."""
    ahead: list[Place]
    """The pieces that are needed next."""
    has_failed: bool = False


def missing_thresholds(recipe: Recipe) -> list[tuple[str, Point]]:
    """A decider and a point for each threshold that is still to be calibrated."""
    problem, tables = recipe.problem, recipe.findings.thresholds
    return [
        (name, point)
        for name in problem.calibrated
        for point in prepared.missing_points(tables.get(name, {}), recipe.spec.grid, problem.calibration_axes(name))
    ]


def calibrate_missing(writer: Writer, recipe: Recipe, pool: Pool, report: Callable[[Progress], None]) -> Recipe:
    """Find and store the missing thresholds, and return the recipe that has them.

    For a calibration that fails the reason is stored, and the decider then fails with it at those points.
    """
    calibrations = _pending_calibrations(writer, recipe)
    for group in groups_to_commit(_arrivals(writer, pool, calibrations), "calibrate", len(calibrations), report):
        recipe = _with_thresholds(recipe, group)
        writer.grow(manifest_for_recipe(writer.cube.manifest, recipe, ()))
        for calibration, _ in group:
            _delete_notes(writer, calibration.notes)
    return recipe


def _arrivals(
    writer: Writer, pool: Pool, calibrations: list[Calibration]
) -> Iterator[list[tuple[Calibration, CalibrationResult]]]:
    """Keep the workers calibrating, and yield the calibrations that have ended after each wait, with their results."""
    waiting = deque(range(len(calibrations)))
    while waiting or pool.in_flight:
        while waiting and pool.has_room():
            _submit(writer, pool, waiting[0], calibrations[waiting[0]])
            if not calibrations[waiting[0]].ahead:
                waiting.popleft()
        ended = []
        if (taken := pool.take()) is not None:
            (index, place), result = taken  # `place` is None if the task was the calibration itself, and no piece
            calibration = calibrations[index]
            if place is None and not isinstance(result, Unfinished):
                ended.append((calibration, result.reason if isinstance(result, Lost) else result))
            else:
                _store_pieces(writer, calibration, place, result)
                if (place is None or not calibration.pieces_out) and index not in waiting:
                    waiting.appendleft(index)
        yield ended


def calibrate(
    location: str, lease: str, calibration: Calibration, workers: int, only: Place | None
) -> CalibrationResult | Unfinished:
    """A worker's task: to make the one piece `only`, or else to go on with the calibration for a few seconds."""
    problem, store = problem_to_prepare(location, lease, "calibrate"), open_store(location)
    stored_pieces: dict[Place, Any] = {}
    # A piece of the first step, which is often the only step, needs no other pieces.
    needs_notes = only is None or only.step > 0
    for name in calibration.notes if needs_notes else ():
        if text := read_note(store, name):
            stored_pieces |= pickle.loads(b64decode(text))
    checkpoint = Checkpoint(stored_pieces, task_seconds(workers), workers, only, calibration.doubts)
    try:
        with using_checkpoint(checkpoint):
            cuts = problem.calibrate(calibration.decider, calibration.point)
    except Paused as pause:
        has_failed = any(isinstance(value, Exception) for value in checkpoint.new.values())
        return Unfinished(b64encode(pickle.dumps(checkpoint.new)).decode(), pause.ahead, has_failed)
    except Outdated:
        return Unfinished(None, [])
    except (InputError, SweepError) as error:
        return why_unprepared(error)
    return [{"size": size, **asdict(cut)} for size, cut in sorted(cuts.items())]


def with_any_thresholds(recipe: Recipe) -> Recipe:
    """The recipe with every calibrated threshold at 0, for a trial in which the decisions do not matter."""
    if not recipe.problem.calibrated:
        return recipe
    # With no axes, the one key "[]" covers every point, and the size 0 covers every sample size.
    table = {"axes": [], "found": {"[]": [{"size": 0, "level": 0.0}]}}
    return replace(
        recipe, findings=replace(recipe.findings, thresholds=dict.fromkeys(recipe.problem.calibrated, table))
    )


def _pending_calibrations(writer: Writer, recipe: Recipe) -> list[Calibration]:
    """The missing calibrations, with the notes that a sweep of the very same recipe has left.

    Other notes are deleted.
    """
    entries = recipe.entries()
    inputs = json.dumps([versions(), *(entries[key] for key in ("spec", "code", "table", "models", "batches"))])
    recipe_digest = digest_of(inputs.encode())
    names = [key.removeprefix(f"{NOTES}/") for key in writer.cube.store.keys(NOTES)]
    unclaimed, calibrations = {name for name in names if name.startswith(_PREFIX)}, []
    for decider, point in missing_thresholds(recipe):
        prefix = _PREFIX + digest_of(repr((recipe_digest, decider, point)).encode())[:16]
        notes = sorted(name for name in unclaimed if name.startswith(prefix))
        calibrations.append(Calibration(decider, point, prefix, notes, doubts=bool(notes)))
        unclaimed.difference_update(notes)
    _delete_notes(writer, list(unclaimed))
    return calibrations


def _submit(writer: Writer, pool: Pool, index: int, calibration: Calibration) -> None:
    """Send out one of the pieces that a calibration needs or, once all are back, the calibration itself."""
    place = calibration.ahead.popleft() if calibration.ahead else None
    if place is not None or not calibration.pieces_out:
        calibration.pieces_out += place is not None
        arguments = writer.cube.store.location, writer.lease.token, replace(calibration, ahead=deque())
        pool.submit((index, place), "calibrate", calibrate, *arguments, max(pool.threads, 1), place)


def _store_pieces(writer: Writer, calibration: Calibration, place: Place | None, result: Any) -> None:
    """Store the pieces that a task has made.

    A piece's failure is left for the calibration itself to meet and report.
    """
    calibration.doubts = False
    calibration.pieces_out -= place is not None
    if not isinstance(result, Unfinished) or result.has_failed:
        calibration.ahead.clear()
    if isinstance(result, Unfinished):
        calibration.ahead.extend(result.ahead)
        if result.pieces is None:
            _delete_notes(writer, calibration.notes)
        else:
            calibration.notes.append(f"{calibration.prefix}-{uuid.uuid4().hex}")
            writer.write_note(calibration.notes[-1], result.pieces)


def _delete_notes(writer: Writer, notes: list[str]) -> None:
    """Delete these notes from the cube, and from the list."""
    while notes:
        writer.write_note(notes.pop(), None)


def _with_thresholds(recipe: Recipe, results: list[tuple[Calibration, CalibrationResult]]) -> Recipe:
    by_point = [(calibration.decider, calibration.point, result) for calibration, result in results]
    tables = prepared.with_results(recipe.findings.thresholds, recipe.problem.calibration_axes, by_point)
    return replace(recipe, findings=replace(recipe.findings, thresholds=tables))
