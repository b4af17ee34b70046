"""Checks of a world or a simulator on a few trial runs, before anything is stored.

They refuse a fixed seed, and give the runs' `Contents`, all their numbers and text, by which a caller can see whether
the runs repeat. This runs in the sandbox, the child process that holds the user's code.
"""

import time
from typing import Any

import numpy as np

from demsweep.randomness import quick_generator
from demsweep.usercode.batches import parts_with_runs
from demsweep.usercode.calls import Call, Function
from demsweep.usercode.contents import Contents, contents_of
from demsweep.usercode.functions import checked_page
from demsweep.usercode.loading import Code
from demsweep.usercode.seeds import call_and_detect_seeding, check_batches, seeds_itself, uses_our_randomness
from demsweep.usercode.worlds import World, checked_pair, paging_of, rounds

# A world that seeds itself is refused if all its runs are equal, up to this many runs or seconds.
_RUNS_TO_DIFFER, _SECONDS_TO_DIFFER = 4000, 1.0
_LONGEST_BATCH = 256


def world_contents(code: Code, world: World, runs: range) -> Contents:
    """The numbers of these runs' data and truths, and the truths' text.

    Text in the data may be a temporary file's name, so it is left out.
    """
    numbers, texts = [], []
    for generated in rounds(code, world, runs):
        places: Any = [slice(None)] if world.batched else range(len(generated.runs))
        truths = contents_of(generated.truths if isinstance(generated.truths, np.ndarray) else list(generated.truths))
        numbers += [truths.numbers, *(contents_of(generated.data(place)).numbers for place in places)]
        texts += truths.texts
    return Contents(np.concatenate(numbers), texts)


def check_world_seed(code: Code, world: World) -> None:
    """Refuse a world that seeds itself alike in every call."""
    function = Function(code, world.call)
    function.activate()
    if not world.batched:
        _check_single_runs(function, world.seed)
        return
    paging = paging_of(code, function, world)

    def make(rng: np.random.Generator) -> list[Any]:
        answer = function(-1, lambda _: rng, runs=min(paging.longest, _LONGEST_BATCH))
        data, _ = checked_pair(function, answer, "a trial")
        return parts_with_runs(data, paging.nesting)

    check_batches(function.name, make, world.seed)


def check_simulator_seed(code: Code, call: Call, shape: tuple[int, int, int], seed: int) -> None:
    """Refuse a simulator that seeds itself alike in every call. `shape` is (runs, points, dimensions)."""
    function = Function(code, call)

    def make(rng: np.random.Generator) -> list[Any]:
        return [checked_page(function, function(-1, lambda _: rng, *shape[:2]), shape)]

    check_batches(function.name, make, seed)


def _check_single_runs(function: Function, seed: int) -> None:
    """Refuse a world of single runs if it seeds a generator, ignores ours, and makes the same run every time."""

    def make(run: int) -> Contents:
        return contents_of(function(-1, lambda _: quick_generator(seed, "trial", run)))

    first = make(0)
    if not make(1).matches(first):
        return
    _, has_seed = call_and_detect_seeding(lambda: make(0))
    if not has_seed or uses_our_randomness(function.with_rng):
        return
    deadline = time.monotonic() + _SECONDS_TO_DIFFER  # runs that seldom hold an event are mostly alike
    for run in range(2, _RUNS_TO_DIFFER):
        if not make(run).matches(first):
            return
        if run > 4 and time.monotonic() > deadline:
            break
    raise seeds_itself(function.name, "every run has the same data")
