"""Simulators, worlds and deciders as functions of given standard normal numbers. This runs in the sandbox."""

import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from demsweep.distances.labelled import row_labels, with_rows
from demsweep.errors import InputError
from demsweep.randomness import USUAL_PAGE
from demsweep.rare.batches import Maker
from demsweep.rare.particles import Floats, Numbers, Shortage
from demsweep.rare.trials import Made, Rows
from demsweep.record.batches import Runs, by_run, described
from demsweep.record.copies import private_copy
from demsweep.usercode.batches import parts_with_runs, taken
from demsweep.usercode.calls import THE_MODEL, Call, Function, describe, seed_globals
from demsweep.usercode.functions import as_statistic, checked_page, interpret
from demsweep.usercode.generators import GLOBAL_GENERATORS, next_number, seed_held
from demsweep.usercode.loading import Code
from demsweep.usercode.worlds import TRIAL_LENGTHS, World, checked_pair, paging_of, truths_of_batch

Judge = Callable[[Runs, Runs], Floats]
"""Gives a row of numbers for each run, from the truths and the answers."""

_DRAWS_ELSEWHERE: LRUCache[tuple[str, str], bool] = LRUCache(4096)


def simulate(code: Code, call: Call, shape: tuple[int, int], longest: int, numbers: Numbers) -> NDArray[Any] | Shortage:
    """`shape` is that of one run, and `longest` the most plain runs in a call."""
    function = Function(code, call)

    def make(rng: np.random.Generator, rows: Rows) -> Made:
        return [checked_page(function, function.with_rng(rng, len(rows), shape[0]), (len(rows), *shape))]

    if not numbers.real:
        _check_own_generators(code, function, lambda rng: make(rng, np.arange(TRIAL_LENGTHS[0])))
    return _made([code], Maker(make, (function.key, shape), longest), numbers)


def evaluate(
    code: Code, call: Call, z: Floats, places: Rows, per_run: bool, names: Sequence[str] | None, numbers: Numbers
) -> Floats | Shortage:
    """The answers of a function that takes `rng`: a statistic's values, or a decider's choices among these `names`.

    `places` are those of its runs among the `numbers`.
    """
    function = Function(code, call)

    def make(rng: np.random.Generator, rows: Rows) -> Made:
        data = z.take(rows, axis=0, mode="wrap")  # a trial may ask for more runs than there are
        answer = [_decision(function.with_rng(rng, data[0]))] if per_run else _decision(function.with_rng(rng, data))
        return [as_statistic(answer, len(rows)) if names is None else interpret(answer, len(rows), names).decisions]

    maker = Maker(make, (function.key, z.shape[1:]), 1 if per_run else USUAL_PAGE)
    values = _made([code], maker, Numbers(numbers.normals[places], numbers.seed, numbers.real))
    if isinstance(values, Shortage):
        return values
    everyones = np.full(len(numbers.normals), np.nan)
    everyones[places] = values
    return everyones


def play(
    codes: list[Code], world: World, call: Call, per_run: bool, judge: Judge, numbers: Numbers
) -> Floats | Shortage:
    """For each run of a world, what `judge` makes of it, and then the digest of its data."""
    function, decider = Function(codes[0], world.call), Function(codes[call.who], call)
    paging = paging_of(codes[0], function, world) if world.batched else None
    takes_rng = call.target != THE_MODEL and "rng" in describe(codes[call.who], call.target, 1).names

    def generate(rng: np.random.Generator, runs: int) -> tuple[Any, Any]:
        function.activate()
        return checked_pair(function, function.with_rng(rng, **{"runs": runs} if paging else {}), "a search")

    def decide(rng: np.random.Generator, data: Any) -> Any:
        decider.activate()
        return private_copy(_decision(decider.with_rng(rng, private_copy(data))))

    def make_one(rng: np.random.Generator, rows: Rows) -> Made:
        """Single runs are judged together afterwards, which is far quicker."""
        own, made = rng.spawn(1)[0] if takes_rng else rng, np.empty((1, 3), object)
        data, truth = generate(rng, 1)
        made[0, 0], made[0, 2] = private_copy(truth), digests(_arrays_in(data), 1)[0]
        made[0, 1] = decide(own, data)
        return [made]

    def make_batch(rng: np.random.Generator, rows: Rows) -> Made:
        assert paging is not None
        runs, own = len(rows), rng.spawn(1)[0] if takes_rng else rng
        data, truth = generate(rng, runs)
        truths = truths_of_batch(function, truth := private_copy(truth), runs, "a search", paging.truth)
        if per_run:
            answers: Runs | None = [decide(own, taken(data, paging.nesting, run)) for run in range(runs)]
        else:
            answer = decide(own, data)
            answers = by_run(with_rows(answer, None if paging.truth else row_labels(truth)), runs)
        if answers is None:
            raise InputError(f"it returned {described(answer)} for {runs} runs. Return one decision for each run")
        # Decisions may be too flat to show whose numbers a run was made from, and its data are not.
        arrays = [array for part in parts_with_runs(data, paging.nesting) for array in _arrays_in(part)]
        arrays = [array for array in arrays if array.shape[:1] == (runs,)]
        return [np.column_stack([judge(truths, answers), digests(arrays, runs)]), *arrays]

    if not numbers.real:
        _check_own_generators(codes[0], function, lambda rng: generate(rng, TRIAL_LENGTHS[0]))
    maker = Maker(
        make_batch if paging else make_one, (function.key, decider.key, per_run), paging.longest if paging else 1
    )
    made = _made([codes[0], codes[call.who]], maker, numbers)
    if paging or isinstance(made, Shortage):
        return made
    return np.column_stack([judge(made[:, 0].tolist(), made[:, 1].tolist()), made[:, 2].astype(float)])


def digests(arrays: Iterable[NDArray[Any]], runs: int) -> Floats:
    """A number for each run that changes gently with any of its data. Each array has the runs along its first axis."""
    total = np.zeros(runs)
    for array in arrays:
        flat = array.reshape(runs, -1)
        with np.errstate(all="ignore"):
            total += (flat.real + flat.imag if flat.dtype.kind == "c" else flat) @ _weights(flat.shape[1])
    return total


@lru_cache(maxsize=256)
def _weights(count: int) -> Floats:
    """Unequal ones, since the data may have been centred."""
    return np.cos(np.arange(count))


def _made(codes: list[Code], maker: Maker, numbers: Numbers) -> NDArray[Any] | Shortage:
    _seed_others(codes, numbers.seed)
    with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):  # stretched runs may be far from usual
        return maker.made(numbers)


def _seed_others(codes: list[Code], seed: int) -> None:
    """Generators other than `rng` are not steered, but they must not draw alike in every process."""
    seed_globals(np.random.default_rng([seed, 1]))
    for position, code in enumerate(codes):
        seed_held(code.generators, (seed, position))


def _check_own_generators(code: Code, function: Function, generate: Callable[[np.random.Generator], Any]) -> None:
    """A draw from another generator may do nothing but bring about a rare event, which no trial of the runs meets."""

    def next_numbers() -> list[float]:
        return list(map(next_number, (*GLOBAL_GENERATORS, *(held.generator for held in code.generators))))

    if function.key not in _DRAWS_ELSEWHERE:
        _seed_others([code], 0)
        untouched = next_numbers()
        _seed_others([code], 0)
        generate(np.random.default_rng(0))
        _DRAWS_ELSEWHERE[function.key] = next_numbers() != untouched
    if _DRAWS_ELSEWHERE[function.key]:
        raise InputError(
            f"{function.name} draws from another generator than `rng`, such as np.random, which cannot be steered"
        )


def _decision(answer: Any) -> Any:
    """Outputs are not kept."""
    return answer["decision"] if isinstance(answer, dict) and "decision" in answer else answer


def _arrays_in(data: Any) -> list[NDArray[Any]]:
    """Those of numbers. Streams and other objects are left alone."""
    if isinstance(data, dict | tuple):
        return [array for part in (data.values() if isinstance(data, dict) else data) for array in _arrays_in(part)]
    if isinstance(data, list) and data and not isinstance(data[0], float):
        return [array for part in data for array in _arrays_in(part)]
    if isinstance(data, int | float | complex | list) or hasattr(data, "__array__"):
        with suppress(ValueError, TypeError):
            return [array] if (array := np.asarray(data)).dtype.kind in "biufc" else []
    return []
