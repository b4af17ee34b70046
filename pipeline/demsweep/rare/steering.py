"""Simulators, worlds and statistics as functions of given standard normal numbers. This runs in the sandbox."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.randomness import USUAL_PAGE
from demsweep.rare.batches import Maker
from demsweep.rare.particles import Floats, Numbers, Shortage
from demsweep.rare.trials import Made, Rows
from demsweep.record.batches import Runs, by_run
from demsweep.record.copies import IMMUTABLE, private_copy
from demsweep.usercode.batches import taken
from demsweep.usercode.calls import Call, Function, describe, seed_globals
from demsweep.usercode.functions import as_statistic, checked_page
from demsweep.usercode.generators import seed_held
from demsweep.usercode.loading import Code
from demsweep.usercode.worlds import World, checked_pair, paging_of


def simulate(code: Code, call: Call, shape: tuple[int, int], longest: int, numbers: Numbers) -> NDArray[Any] | Shortage:
    """`shape` is that of one run, and `longest` the most plain runs in a call."""
    function = Function(code, call)

    def make(rng: np.random.Generator, rows: Rows) -> Made:
        return [checked_page(function, function.with_rng(rng, len(rows), shape[0]), (len(rows), *shape))]

    return _made([code], Maker(make, (function.key, shape), longest), numbers)


def evaluate(code: Code, call: Call, z: Floats, places: Rows, per_run: bool, numbers: Numbers) -> Floats | Shortage:
    """The values of a statistic that takes `rng`. `places` are those of its runs among the `numbers`."""
    function = Function(code, call)

    def make(rng: np.random.Generator, rows: Rows) -> Made:
        data = z.take(rows, axis=0, mode="wrap")  # a trial may ask for more runs than there are
        return [_statistics([function.with_rng(rng, data[0])] if per_run else function.with_rng(rng, data), len(rows))]

    maker = Maker(make, (function.key, z.shape[1:]), 1 if per_run else USUAL_PAGE)
    values = _made([code], maker, Numbers(numbers.normals[places], numbers.seed, numbers.real))
    if isinstance(values, Shortage):
        return values
    everyones = np.full(len(numbers.normals), np.nan)
    everyones[places] = values
    return everyones


def play(
    codes: list[Code], world: World, call: Call, per_run: bool, of_truths: Callable[[Runs], Floats], numbers: Numbers
) -> Floats | Shortage:
    """(runs, 2): the statistic, and a number for the truth."""
    function, statistic = Function(codes[0], world.call), Function(codes[call.who], call)
    paging = paging_of(codes[0], function, world) if world.batched else None
    of_truth = lru_cache(typed=True)(lambda truth: of_truths([truth]))
    takes_rng = "rng" in describe(codes[call.who], call.target, 1).names

    def make(rng: np.random.Generator, rows: Rows) -> Made:
        function.activate()
        runs, own = len(rows), rng.spawn(1)[0] if takes_rng else rng
        data, truth = checked_pair(function, function.with_rng(rng, **{"runs": runs} if paging else {}), "a search")
        seen = np.empty((runs, 2))
        if paging is None or paging.truth:
            seen[:, 1] = of_truth(truth) if isinstance(truth, IMMUTABLE) else of_truths([truth])
        else:
            truths = by_run(truth, runs)
            assert truths is not None  # the probe has seen to that
            seen[:, 1] = of_truths(truths)
        statistic.activate()
        if paging is None:
            answer = [statistic.with_rng(own, private_copy(data))]
        elif per_run:
            each = (private_copy(taken(data, paging.nesting, run)) for run in range(runs))
            answer = [private_copy(statistic.with_rng(own, one)) for one in each]
        else:
            answer = statistic.with_rng(own, private_copy(data))
        seen[:, 0] = _statistics(answer, runs)
        return [seen, *(_arrays_by_run(data, paging.nesting) if paging else ())]

    maker = Maker(make, (function.key, statistic.key, per_run), paging.longest if paging else 1)
    return _made([codes[0], codes[call.who]], maker, numbers)


def _made(codes: list[Code], maker: Maker, numbers: Numbers) -> NDArray[Any] | Shortage:
    """Generators other than `rng` are not steered, but they must not draw alike in every process."""
    seed_globals(np.random.default_rng([numbers.seed, 1]))
    for position, code in enumerate(codes):
        seed_held(code.generators, (numbers.seed, position))
    return maker.made(numbers)


def _statistics(answer: Any, runs: int) -> Floats:
    """`answer` is a batch's, or a list of single runs' answers. Outputs are not kept."""

    if isinstance(answer, list):
        if runs == 1 == len(answer) and isinstance(value := answer[0], float) and value == value:
            return np.array(answer)  # the usual answer about a single run, for which the checks would take longest
        return as_statistic(list(map(_decision, answer)), runs)
    return as_statistic(_decision(answer), runs)


def _decision(answer: Any) -> Any:
    return answer["decision"] if isinstance(answer, dict) and "decision" in answer else answer


def _arrays_by_run(data: Any, nesting: Any) -> Iterator[NDArray[Any]]:
    """A statistic may be too flat to show whose numbers a run was made from, and its data are not."""
    if not isinstance(nesting, bool):
        for key in nesting if isinstance(nesting, dict) else range(len(nesting)):
            yield from _arrays_by_run(data[key], nesting[key])
    elif nesting and hasattr(data, "__array__") and (array := np.asarray(data)).dtype.kind in "biufc":
        yield array
