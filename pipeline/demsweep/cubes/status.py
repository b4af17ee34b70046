"""`demsweep.status`: how far a sweep is, and what has failed.

The counts come from the cube's markers, the small files that record which runs of each block are done. So this is
quick, and works while a sweep is writing. A slot is one variable of one decider.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import Any

from demsweep.cubes.applying import applicable_cells
from demsweep.spec.values import describe_point
from demsweep_storage import wording
from demsweep_storage.cube import Cube, open_cube, read_note
from demsweep_storage.lease import current_holder
from demsweep_storage.manifest import Slot
from demsweep_storage.stores import Location, open_store
from demsweep_storage.verify import missing_files

_MOST_FAILURES = 1000


@dataclass(frozen=True)
class Status:
    """How far a sweep is. A cell is one decider at one grid point in one run."""

    complete: bool
    cells_done: int
    cells_decided: int
    """The cells that have a decision, whether or not its loss is measured yet."""
    cells_total: int
    runs: int
    """The most runs of any decider at any point."""
    axes: dict[str, int]
    """The number of values on each axis."""
    deciders: dict[str, int]
    """The cells that each decider has done."""
    deciders_total: dict[str, int]
    """The cells that each has when it is finished. Under a target they differ, and rise until it has stopped."""
    holder: str | None
    """Who is writing the cube."""
    failures: list[dict[str, Any]]
    """What failed, each with its "decider", "stage", "point", "first_run", "last_run", "error" and "traceback"."""
    damage: list[str]
    errors: dict[str, dict[str, int]]
    """By decider and message, the failed runs that `on_error` kept."""
    warnings: dict[str, dict[str, int]]
    """By decider and message, the runs in which it warned. A batch's warning counts for each of its runs."""
    not_applicable: dict[str, int]
    """By decider, the grid points at which it or the world raised `NotApplicable`. Their cells count as done."""


def status(cube: Location) -> Status:
    """The state of a cube, which may be in the middle of a sweep.

    Parameters
    ----------
    cube
        The cube's folder or URL.

    Returns
    -------
    Status
        Whether it is `complete`, the counts of cells, who holds it, any `failures` and `damage`, and the runs with
        `errors` and `warnings` by decider and message. `not_applicable` counts each decider's empty grid points.

    Examples
    --------
    >>> import demsweep
    >>> spec = {"runs": 20, "world": lambda rng: (1, 0), "deciders": {"same": float}}
    >>> _ = demsweep.run(spec, "status.zarr", workers=1, progress=False)
    >>> demsweep.status("status.zarr").cells_done
    20
    """
    store = open_store(cube)
    opened, holder = open_cube(store), current_holder(store)
    if holder is None or holder.is_alive() is False:
        holder, opened = None, opened.without(missing_files(opened))  # a writer removes void chunks as it goes
    manifest = opened.manifest
    done = {name: opened.count(Slot("distance", index)) for index, name in enumerate(manifest.deciders)}
    complete = opened.is_complete()
    empty = (~applicable_cells(manifest)[:-1]).sum(axis=1).tolist()  # each decider's points that do not apply
    return Status(
        complete=complete,
        cells_done=sum(done.values()),
        cells_decided=sum(cells_decided(opened, index) for index in range(len(done))),
        cells_total=manifest.cells,
        runs=manifest.runs,
        axes={name: len(values) for name, values in manifest.axes.items()},
        deciders=done,
        deciders_total={name: manifest.cells_of(index) for index, name in enumerate(manifest.deciders)},
        holder=str(holder) if holder else None,
        failures=([] if complete else read_note(store, "failures") or []) + recorded_failures(opened),
        damage=[f"{damaged.key} {damaged.problem}" for damaged in opened.damage],
        errors=_by_message(opened, "errors"),
        warnings=_by_message(opened, "warnings"),
        not_applicable={name: points for name, points in zip(manifest.deciders, empty, strict=True) if points},
    )


def cells_decided(cube: Cube, decider: int) -> int:
    """The cells in which a decider has decided, whether or not they are measured yet."""
    return max(cube.count(slot) for slot in cube.manifest.slots() if slot.decider == decider)


def _by_message(cube: Cube, key: str) -> dict[str, dict[str, int]]:
    """The runs with "errors" or with "warnings", by decider and message."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for marker in cube.markers.values():
        for slot, entry in marker.items():
            if entry.counts and key in entry.counts:
                counts[cube.manifest.deciders[slot.decider or 0]].update(entry.counts[key])
    return {decider: dict(counts[decider].most_common()) for decider in cube.manifest.deciders if decider in counts}


def recorded_failures(cube: Cube) -> list[dict[str, Any]]:
    """The first failed run that `on_error` kept, for each decider and point."""
    manifest, first = cube.manifest, dict[tuple[int, int], tuple[int, str]]()
    for block, marker in sorted(cube.markers.items()):
        for slot, entry in marker.items():
            for row, run, error in entry.remarks or ():
                first.setdefault((int(manifest.positions(block[:-1])[row]), slot.decider or 0), (run, error))
    return [
        {"decider": manifest.deciders[decider], "stage": "decide", "point": manifest.point(position)}
        | {"first_run": run, "last_run": run, "error": error, "traceback": ""}
        for (position, decider), (run, error) in sorted(first.items())[:_MOST_FAILURES]
    ]


def describe_failures(failures: list[dict[str, Any]], most: int = 10) -> str:
    lines = [
        f"  {failure['decider'] or 'the sweep'} failed to {failure['stage']} "
        f"at {describe_point(failure['point']) or 'its one point'} "
        f"(runs {failure['first_run']} to {failure['last_run']}): {failure['error']}"
        for failure in failures[:most]
    ]
    if len(failures) > most:
        full_list = wording.either(shell="`demsweep status --format json`", python="`demsweep.status(cube).failures`")
        lines.append(f"  and at more points; {full_list} lists up to {len(failures):,}.")
    return "\n".join(lines)
