"""Making a small sweep's runs on a second core, while its code is still being vetted and its cube created.

Those steps take about as long as the runs of a small sweep, and keep only one core busy. `opening.py` begins the early
runs once the first part of the *trial* has shown that the code is quick, and `head_start.py` hands them to the sweep.
Whatever fails or comes late is dropped, and the sweep then makes it as usual.

The user's code runs in a *sandbox*, a child process. Each thread has its own, so a thread is enough to use a core.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from demsweep.errors import InputError, SweepError
from demsweep.parts import points
from demsweep.problems.cells import Cells, Request
from demsweep.problems.world import InAWorld
from demsweep.randomness import cut_at_multiples, power_of_two_below
from demsweep.recipe import Recipe
from demsweep.spec.values import Point
from demsweep.sweep.head_start import Made, may_keep_trial
from demsweep.sweep.manifests import new_manifest
from demsweep.usercode import sandbox

MOST_SECONDS = 2.0
"""No runs are made early if they might take longer than this. Workers would then be worth their start.

The trial's calls are short, so for quick code its estimate is several times too high.
"""
_FEWEST_SHARES, _LEAST_RUNS_OF_A_SHARE = 8, 256

Share = list[Request]
"""What one call to the sandbox makes: some runs of all deciders, at the points that have the same world."""


class EarlyRuns:
    """The early runs of one sweep. `workers` is the number of cores that it may use here, and None on a cluster."""

    def __init__(self, workers: int | None) -> None:
        self._workers = workers
        self._thread = ThreadPoolExecutor(1)
        self._is_closed = threading.Event()
        self._shares: list[tuple[Future[Made], Callable[[Callable[[], bool]], Made]]] = []

    def begin(self, recipe: Recipe) -> None:
        """Have the second thread work through the sweep's runs, if they are few and quick."""
        if isinstance(recipe.problem, InAWorld) and _is_worthwhile(recipe, self._workers):
            for share in _shares_of(recipe.problem):
                make = partial(_make, recipe.problem, share)
                self._shares.append((self._thread.submit(make, self._is_closed.is_set), make))

    def finish(self) -> Made:
        """The runs that were made. This thread now joins in, and takes each share that the other has not begun."""
        deadline, made = time.monotonic() + MOST_SECONDS, Made()
        sandbox.unload()  # what the trial has left in the user's objects must not reach the cube
        for future, make in self._shares:
            if future.cancel():
                made += make(lambda: time.monotonic() > deadline)
        for future, _ in self._shares:
            with suppress(CancelledError, TimeoutError):
                made += future.result(deadline - time.monotonic())
        return sorted(made, key=lambda cells: cells[0].runs.start)

    def close(self) -> None:
        """Break off the second thread's work."""
        self._is_closed.set()
        self._thread.shutdown(cancel_futures=True)


def _is_worthwhile(recipe: Recipe, workers: int | None) -> bool:
    """Whether the sweep is so small that no worker would be started, and yet outlasts the start of a sandbox."""
    if workers is None or workers < 2 or recipe.trial_cell_seconds is None or not may_keep_trial(recipe):
        return False
    if sandbox.passed_files():  # two processes could overwrite each other's, before that has been vetted
        return False
    spec = recipe.spec
    seconds = recipe.trial_cell_seconds * spec.grid.size * spec.runs * (len(spec.deciders) + 1)
    if not sandbox.busy_seconds() < seconds < MOST_SECONDS:
        return False
    return len(list(new_manifest(recipe, workers).blocks())) == 1


def _shares_of(problem: InAWorld) -> list[Share]:
    """The sweep's runs in enough shares for two threads to end together. Statistics have no threshold yet."""
    spec = problem.spec
    names = [None, *(name for name, decider in spec.deciders.items() if not decider.threshold)]
    by_world: dict[Any, list[Point]] = defaultdict(list)
    for point in points(spec.grid, spec.grid):
        by_world[problem.scenario.parameters.key(point)].append(point)
    length = power_of_two_below(2 * spec.runs * len(by_world) / _FEWEST_SHARES, _LEAST_RUNS_OF_A_SHARE, 2**31)
    return [
        [Request(point, name, runs) for point in together for name in names if problem.findings.applies(point, name)]
        for runs in cut_at_multiples(range(spec.runs), length)
        for together in by_world.values()
    ]


def _make(problem: InAWorld, share: Share, is_too_late: Callable[[], bool]) -> Made:
    """The cells of a share, less any that failed."""
    with suppress(CancelledError, InputError, SweepError), sandbox.giving_up(is_too_late):
        replies = problem.replies(share, measured=True)
        return [(request, cells) for request, cells in zip(share, replies, strict=True) if isinstance(cells, Cells)]
    return []
