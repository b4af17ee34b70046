"""The driver's record of what has failed, and of what is no longer worth trying.

A failure belongs to a subtask (one stage of one decider) at one grid point. A point is named by its position in the
flattened grid, or by its *row* in a *tile*, which is a box of points. `block[:-1]` is a block's tile.

`committing.py` adds the failures, and `dispatch.py` asks which rows to skip. A *block* is a tile times a range of runs.
The dispatcher makes repeated *passes* over all blocks, and a row that fails is skipped for the rest of that pass.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from demsweep.problems.applying import Extent
from demsweep.sweep.subtasks import Stage, Subtask
from demsweep.sweep.work import Failure
from demsweep_storage.manifest import Block, Manifest

# Each failure adds strikes to its point. An error costs only a moment, so it adds none, and every block is tried.
# A crash or a hang is slow, so the point is given up after two or three.
_STRIKES_TO_GIVE_UP = 6
_STRIKES = {"error": 0, "refusal": 0, "crash": 2, "timeout": 3}
_MOST_NOTED = 1000
"""The most failures that are stored for `status`."""
_MOST_TRACES = 20
"""The most failures of one subtask that keep their traceback."""

EmptyCell = tuple[int | None, int]
"""A decider's index, or None for all deciders, and the position of a grid point at which it does not apply."""


@dataclass
class Failures:
    """The failures of one sweep, and the rows that they bar from further tasks."""

    keeps_in_step: bool = False
    """Whether the world cannot repeat a run, so that all deciders must get it together.

    Then a fault stops all deciders at that point, and an error is not tried again on other data.
    """
    unlisted: Collection[int] = ()
    """The deciders that the cube has and the spec no longer lists."""
    held_back: Collection[int] = ()
    """Those of the unlisted deciders that are not to be called."""
    empty_cells: set[EmptyCell] = field(default_factory=set)
    """The cells that do not apply, and that the cube does not list yet. They are barred until it does."""
    _empty_rows: defaultdict[tuple[int | None, Block], set[int]] = field(default_factory=lambda: defaultdict(set))
    """The rows of `empty_cells`, by decider and tile."""
    _first_failures: dict[tuple[Subtask, int], Failure] = field(default_factory=dict)
    """The failure with the earliest run, by subtask and position in the grid."""
    _passed_over: defaultdict[tuple[Subtask, Block], set[int]] = field(default_factory=lambda: defaultdict(set))
    """By subtask and block, the rows that have failed in the present pass over the blocks."""
    _strikes: defaultdict[tuple[Subtask, Block], Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    """By subtask and tile, then by row."""

    def add(self, manifest: Manifest, block: Block, failure: Failure) -> None:
        key = failure.subtask, int(manifest.positions(block[:-1])[failure.row])
        if failure.kind in get_args(Extent):
            decider = failure.subtask.decider if failure.kind == "empty cell" else None
            self.empty_cells.add((decider, key[1]))
            self._empty_rows[decider, block[:-1]].add(failure.row)
            return
        if key not in self._first_failures or failure.runs.start < self._first_failures[key].runs.start:
            self._first_failures[key] = failure
        self._passed_over[failure.subtask, block].add(failure.row)
        is_final = self.keeps_in_step and (not _STRIKES[failure.kind] or failure.subtask.decider in self.unlisted)
        self._strikes[failure.subtask, block[:-1]][failure.row] += (
            _STRIKES_TO_GIVE_UP if is_final else _STRIKES[failure.kind]
        )

    def take_empty_cells(self) -> set[EmptyCell]:
        """Remove and return the empty cells, for the cube to list. They are then barred no longer."""
        cells, self.empty_cells = self.empty_cells, set()
        self._empty_rows.clear()
        return cells

    def note_progress(self, subtask: Subtask, block: Block, rows: NDArray[np.intp]) -> None:
        """Clear the strikes of rows that have gained runs."""
        if strikes := self._strikes.get((subtask, block[:-1])):
            for row in rows.tolist():
                if not (self.keeps_in_step and strikes[row] >= _STRIKES_TO_GIVE_UP):
                    strikes.pop(row, None)

    def barred_rows(self, subtask: Subtask, block: Block, job_subtasks: Iterable[Subtask]) -> list[int]:
        """The rows of a block that a subtask must skip for now. `job_subtasks` are the subtasks computed with it."""
        leading = [peer for peer in job_subtasks if self.keeps_in_step and peer.decider not in self.unlisted]
        return [row for barring in (subtask, *leading) for row in self._rows_barred_by(barring, block)]

    def _rows_barred_by(self, subtask: Subtask, block: Block) -> list[int]:
        given_up = [
            row for row, count in self._strikes.get((subtask, block[:-1]), {}).items() if count >= _STRIKES_TO_GIVE_UP
        ]
        empty = [row for decider in (None, subtask.decider) for row in self._empty_rows.get((decider, block[:-1]), ())]
        return [*self._passed_over.get((subtask, block), ()), *given_up, *empty]

    def any_in(self, stage: Stage) -> bool:
        return any(subtask.stage == stage for subtask, _ in self._first_failures)

    @property
    def are_all_crashes_or_timeouts(self) -> bool:
        return all(failure.kind in ("crash", "timeout") for failure in self._first_failures.values())

    def try_again(self, manifest: Manifest, stage: Stage) -> None:
        """Begin a new pass over a stage: forget its failures, except at the points that are given up."""
        self._passed_over = defaultdict(
            set, {key: rows for key, rows in self._passed_over.items() if key[0].stage != stage}
        )
        given_up = {
            (subtask, int(manifest.positions(tile)[row]))
            for (subtask, tile), strikes in self._strikes.items()
            for row, count in strikes.items()
            if count >= _STRIKES_TO_GIVE_UP
        }
        self._first_failures = {
            key: failure for key, failure in self._first_failures.items() if key[0].stage != stage or key in given_up
        }

    def note(self, manifest: Manifest) -> list[dict[str, Any]]:
        """The first failure at each point, as `status` shows it.

        A long list is cut so that every decider stays in it.
        """
        # Where the data could not be made, every decider has that same failure.
        of_the_data = {
            (position, failure.error)
            for (subtask, position), failure in self._first_failures.items()
            if subtask.decider is None
        }
        # Every subtask's first failure ranks before any subtask's second, and so on.
        turns: Counter[Subtask] = Counter()
        ranked = []
        for (subtask, position), failure in sorted(self._first_failures.items(), key=lambda item: item[0][1]):
            if subtask.decider is None or (position, failure.error) not in of_the_data:
                turns[subtask] += 1
                ranked.append((turns[subtask], position, failure))
        return [
            {
                "decider": None if failure.subtask.decider is None else manifest.deciders[failure.subtask.decider],
                "stage": failure.subtask.stage,
                "point": manifest.point(position),
                "first_run": failure.runs.start,
                "last_run": failure.runs.stop - 1,
                "error": failure.error,
                "traceback": failure.trace if turn <= _MOST_TRACES else "",
            }
            for turn, position, failure in sorted(ranked, key=lambda item: item[0])[:_MOST_NOTED]
        ]
