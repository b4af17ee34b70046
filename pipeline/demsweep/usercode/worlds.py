"""Running a world, the user's function that returns (data, truth), and calling deciders on the runs that it made.

This runs in the sandbox, the child process that holds the user's code, for `problems/world_calls.py`. `rounds` makes
the runs a few at a time, to bound memory. A *batched* world takes `runs`, and makes a *page* of runs in each call.
Pages are fixed by `randomness.page_of`, whichever runs are wanted, so a run's data never depend on the request.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from cachetools import LRUCache

from demsweep.distances.labelled import row_labels
from demsweep.errors import InputError
from demsweep.randomness import page_of, power_of_two_below, quick_generator
from demsweep.record.arrays import Array, as_array, as_stack
from demsweep.record.batches import RunValues, by_run, describe_value
from demsweep.record.copies import private_copy
from demsweep.usercode.answers import Answers, DeciderCaller
from demsweep.usercode.batches import bytes_in, holds_runs, nesting_of, select_runs
from demsweep.usercode.calls import Call, Function
from demsweep.usercode.contents import are_alike
from demsweep.usercode.copying import copier_of, copy_data, is_plain
from demsweep.usercode.loading import Code
from demsweep.usercode.passed_files import WORLD_RETURNED
from demsweep.usercode.remembering import remembering_generator

TRIAL_LENGTHS = 5, 7
"""The lengths of two trial batches, which are never stored.

An array whose first axis has length 5 in one and 7 in the other must hold the runs. No page has these lengths.
"""

_PAGE_BYTES = 4 * 2**20  # roughly the most data in one round
_ROUND_RUNS = 256  # the most runs in a round of a world that is not batched


@dataclass(frozen=True)
class World:
    """The user's world at one grid point."""

    call: Call
    batched: bool
    seed: int
    longest_page: int
    stream: str = "world"
    """With `seed`, this names the random numbers. Runs for training or calibration have streams of their own."""


@dataclass(frozen=True)
class Round:
    """Some runs that the world has made. Every decider is called on them before the next are made."""

    runs: range
    truths: RunValues
    ask: Callable[[DeciderCaller, range, bool], list[Answers]]
    """`ask(caller, runs, per_run)` calls a decider on some of the runs. Unless `per_run`, it gets the whole page."""
    data: Callable[[int], Any]
    """`data(position)` gives a copy of one run's data."""


@dataclass(frozen=True)
class Paging:
    """How a batched world's runs are made at one grid point."""

    longest: int
    """The most runs in a page."""
    nesting: Any
    """Which parts of the data hold the runs, as `batches.nesting_of` gives it."""
    truth: Array | None
    """If the world returns one constant truth for a whole batch, that value. Otherwise None."""


_PAGINGS: LRUCache[Any, Paging] = LRUCache(4096)


def rounds(code: Code, world: World, runs: range) -> Iterator[Round]:
    """Make these runs, some at a time. A batched world makes whole pages, which may reach past them at both ends."""
    function, start = Function(code, world.call), runs.start
    is_shared = world.batched and world.stream == "world"
    generators = partial(remembering_generator if is_shared else quick_generator, world.seed, world.stream)
    paging = paging_of(code, function, world) if world.batched and runs else None
    while start < runs.stop:
        if paging:
            generated = _page(function, generators, page_of(start, paging.longest), paging)
        else:
            generated = _one_by_one(function, generators, range(start, min(start + _ROUND_RUNS, runs.stop)))
        yield generated
        start = generated.runs.stop


def trial_round(code: Code, world: World) -> Round:
    """A batch that belongs to no cube, for checking shapes."""
    function = Function(code, world.call)
    generators = partial(quick_generator, world.seed, "trial")
    return _page(function, generators, range(TRIAL_LENGTHS[0]), paging_of(code, function, world))


def _one_by_one(function: Function, generators: Callable[[int], Any], runs: range) -> Round:
    """The first of these runs, made by one call each, until their data fill `_PAGE_BYTES`."""

    def make() -> list[tuple[Any, Any]]:
        pairs, total_bytes = [], 0
        for run in runs:
            answer = function(run, generators)
            if type(answer) is tuple and len(answer) == 2:  # the usual case, which spares a call for each run
                data, truth = answer
            else:
                data, truth = checked_pair(function, answer, f"run {run}")
            if run == runs.start:
                sys.audit(WORLD_RETURNED, data)
            # Copied at once, since the world may write the next run into the same arrays.
            pairs.append((copier_of(data), private_copy(truth)))
            total_bytes += data.nbytes if isinstance(data, np.ndarray) else bytes_in(data)
            total_bytes += getattr(truth, "nbytes", 0)
            if total_bytes > _PAGE_BYTES:
                break
        return pairs

    pairs = function.run_reproducibly(make)
    runs = runs[: len(pairs)]

    def data_of(position: int) -> Any:
        if (copy := pairs[position][0]) is not None:
            return copy()
        return _checked_remade_data(
            function, function(runs[position], generators), pairs[position][1], f"run {runs[position]}"
        )

    def ask(caller: DeciderCaller, wanted: range, per_run: bool) -> list[Answers]:
        seeding = _seeding(caller, is_copyable=all(copy is not None for copy, _ in pairs))
        skipped = wanted.start - runs.start
        wanted_data = (lambda index: data_of(skipped + index)) if skipped else data_of
        return seeding(lambda: [caller.run_by_run(wanted, wanted_data)])

    return Round(runs, [truth for _, truth in pairs], ask, data_of)


def _page(function: Function, generators: Callable[[int], Any], runs: range, paging: Paging) -> Round:
    """One page of runs, made by one call of a batched world."""
    place = f"runs {runs.start} to {runs.stop - 1}"

    def make() -> tuple[Any, Any]:
        return checked_pair(function, function(runs.start, generators, runs=len(runs)), place)

    data, truth = function.run_reproducibly(make)
    truth = private_copy(truth)
    truths = truths_of_batch(function, truth, len(runs), place, paging.truth)
    is_copyable = is_plain(data) or copier_of(data) is not None

    def data_of(which: int | slice) -> Any:
        whole = data if is_copyable else _checked_remade_data(function, make(), truth, place)
        if which == slice(None):
            return copy_data(whole) if is_copyable else whole
        part = select_runs(whole, paging.nesting, which)
        return copy_data(part, part_of_batch=which) if is_copyable else part

    def ask(caller: DeciderCaller, wanted: range, per_run: bool) -> list[Answers]:
        seeding = _seeding(caller, is_copyable=is_copyable)
        if per_run:
            skipped = wanted.start - runs.start
            return seeding(lambda: [caller.run_by_run(wanted, lambda index: data_of(skipped + index))])
        return seeding(lambda: caller.batch(runs, runs.start, data_of, None if paging.truth else row_labels(truth)))

    return Round(runs, truths, ask, data_of)


def _checked_remade_data(function: Function, answer: Any, truth: Any, place: str) -> Any:
    """The data that the world returned when it made the same runs again. Their truth must be as before.

    A stream or a closure cannot be copied, so each decider gets one that is made anew.
    """
    if not are_alike(answer[1], truth):
        raise InputError(
            f"its data are a stream or a closure, which is made again for each decider, and it did not repeat its "
            f"truth ({function.name}, {place}). Draw from the parameter `rng`, not from a generator without a seed, or "
            "return the data as an array."
        )
    return answer[0]


def _seeding(caller: DeciderCaller, *, is_copyable: bool) -> Callable[[Callable[[], list[Answers]]], list[Answers]]:
    """A function that makes a decider's calls, timed and with the global generators seeded.

    Data that cannot be copied may be a stream that draws from those generators as it is read. Then they stay as the
    world left them.
    """
    seeded = caller.function.run_reproducibly if is_copyable else caller.function.run_unseeded
    return lambda ask: seeded(partial(caller.run_watched, ask))


def paging_of(code: Code, function: Function, world: World) -> Paging:
    """How a batched world's runs are made.

    Two trial batches show how large the data are, and which of their parts hold the runs.
    """
    key = code.bundle.digest, repr(world.call.parameters), world.seed, world.longest_page
    if key not in _PAGINGS:
        function.activate()
        (data, truth), (second_data, second_truth) = (_trial(function, world, runs) for runs in TRIAL_LENGTHS)
        constant = None if holds_runs(nesting_of((truth, second_truth), TRIAL_LENGTHS)) else as_array(truth)
        for runs, trial_truth in zip(TRIAL_LENGTHS, (truth, second_truth), strict=True):
            truths_of_batch(function, trial_truth, runs, f"runs 0 to {runs - 1}", constant)
        nesting = nesting_of((data, second_data), TRIAL_LENGTHS)
        if not holds_runs(nesting):
            raise InputError(
                f"it returned {describe_value(second_data)} as the data of {TRIAL_LENGTHS[1]} runs ({function.name}). "
                "Put the runs along the first axis of each array, or drop the parameter `runs` to make one run at a "
                "time."
            )
        longest = power_of_two_below(_PAGE_BYTES * TRIAL_LENGTHS[0] / max(bytes_in(data), 1), 2, world.longest_page)
        _PAGINGS[key] = Paging(longest, nesting, constant)
    return _PAGINGS[key]


def _trial(function: Function, world: World, runs: int) -> tuple[Any, Any]:
    """The data and the truth of a trial batch."""
    place = f"runs 0 to {runs - 1}"
    answer = function(-1, lambda _: quick_generator(world.seed, "trial", 0), runs=runs)
    data, truth = checked_pair(function, answer, place)
    # The world may put its next batch into the same dict.
    copy = copier_of(data)
    return data if copy is None else copy(), private_copy(truth)


def checked_pair(function: Function, answer: Any, place: str) -> tuple[Any, Any]:
    """What a world returned, as (data, truth). `place` names the runs, for the error if it is no pair."""
    if not isinstance(answer, tuple | list) or len(answer) != 2:
        raise InputError(
            f"it returned {describe_value(answer)} ({function.name}, {place}). Return the pair (data, truth)."
        )
    return answer[0], answer[1]


def truths_of_batch(function: Function, truth: Any, runs: int, place: str, constant: Array | None) -> RunValues:
    """A batch's truth, with one entry for each run.

    One value may stand for all runs if it is the `constant` that the trial batches gave. A random one is refused, since
    runs that shared it would not be independent.
    """
    array = None if constant is None else as_array(truth)
    if constant and array and array.dims == constant.dims and np.array_equal(array.values, constant.values):
        values = np.repeat(array.values[None], runs, axis=0)
        if array.container == "other":
            return [truth] * runs
        return values if array.dims is None else as_stack(values, array.container, array.dims)
    if constant or (truths := by_run(truth, runs)) is None:
        raise InputError(
            f"it returned {describe_value(truth)} as the truth of {runs} runs ({function.name}, {place}). Return "
            "one truth for each run, along the first axis."
        )
    return truths
