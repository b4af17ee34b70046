"""The driver's record of what has failed, and of what is no longer worth trying."""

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

# An error costs a moment and is tried in every block. A crash or a hang is dear, so a point is given up after a few.
_OUT = 6
_STRIKES = {"error": 0, "refusal": 0, "crash": 2, "timeout": 3}
_MOST_NOTED = 1000
_MOST_TRACES = 20

EmptyCell = tuple[int | None, int]
"""The decider, or None for the whole point, and the position in the grid."""


@dataclass
class Failures:
    keeps_in_step: bool = False
    """As in `Problem`. Then a fault stops all deciders at that point, and an error is not tried again on other data."""
    unlisted: Collection[int] = ()
    held_back: Collection[int] = ()
    """The deciders that the spec no longer lists, and those of them that are not to be called."""
    empty_cells: set[EmptyCell] = field(default_factory=set)
    """Those that do not apply, and that the cube does not list yet. They wait until it does."""
    _waiting: defaultdict[tuple[int | None, Block], set[int]] = field(default_factory=lambda: defaultdict(set))
    """Their rows, by decider and tile."""
    _first: dict[tuple[Subtask, int], Failure] = field(default_factory=dict)
    """By subtask and position in the grid."""
    _passed_over: defaultdict[tuple[Subtask, Block], set[int]] = field(default_factory=lambda: defaultdict(set))
    _strikes: defaultdict[tuple[Subtask, Block], Counter[int]] = field(default_factory=lambda: defaultdict(Counter))
    """By subtask and tile, then by row."""

    def add(self, manifest: Manifest, block: Block, failure: Failure) -> None:
        key = failure.subtask, int(manifest.positions(block[:-1])[failure.row])
        if failure.kind in get_args(Extent):
            holder = failure.subtask.decider if failure.kind == "empty cell" else None
            self.empty_cells.add((holder, key[1]))
            self._waiting[holder, block[:-1]].add(failure.row)
            return
        if key not in self._first or failure.runs.start < self._first[key].runs.start:
            self._first[key] = failure
        self._passed_over[failure.subtask, block].add(failure.row)
        is_final = self.keeps_in_step and (not _STRIKES[failure.kind] or failure.subtask.decider in self.unlisted)
        self._strikes[failure.subtask, block[:-1]][failure.row] += _OUT if is_final else _STRIKES[failure.kind]

    def take_empty_cells(self) -> set[EmptyCell]:
        """For the cube to list, after which they are barred no longer."""
        cells, self.empty_cells = self.empty_cells, set()
        self._waiting.clear()
        return cells

    def note_progress(self, subtask: Subtask, block: Block, rows: NDArray[np.intp]) -> None:
        if strikes := self._strikes.get((subtask, block[:-1])):
            for row in rows.tolist():
                if not (self.keeps_in_step and strikes[row] >= _OUT):
                    strikes.pop(row, None)

    def barred(self, subtask: Subtask, block: Block, others: Iterable[Subtask]) -> list[int]:
        """The rows not to try now. `others` are the subtasks that share its task."""
        leading = [other for other in others if self.keeps_in_step and other.decider not in self.unlisted]
        return [row for each in (subtask, *leading) for row in self._barred(each, block)]

    def _barred(self, subtask: Subtask, block: Block) -> list[int]:
        out = [row for row, count in self._strikes.get((subtask, block[:-1]), {}).items() if count >= _OUT]
        waiting = [row for holder in (None, subtask.decider) for row in self._waiting.get((holder, block[:-1]), ())]
        return [*self._passed_over.get((subtask, block), ()), *out, *waiting]

    def any_in(self, stage: Stage) -> bool:
        return any(subtask.stage == stage for subtask, _ in self._first)

    def try_again(self, manifest: Manifest, stage: Stage) -> None:
        self._passed_over = defaultdict(
            set, {key: rows for key, rows in self._passed_over.items() if key[0].stage != stage}
        )
        out = {
            (subtask, int(manifest.positions(tile)[row]))
            for (subtask, tile), strikes in self._strikes.items()
            for row, count in strikes.items()
            if count >= _OUT
        }
        self._first = {key: failure for key, failure in self._first.items() if key[0].stage != stage or key in out}

    def note(self, manifest: Manifest) -> list[dict[str, Any]]:
        """The first failure at each point, for `status`. Every decider gets its turn before the list is cut."""
        turns: Counter[Subtask] = Counter()
        ranked = []
        for (subtask, position), failure in sorted(self._first.items(), key=lambda item: item[0][1]):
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
