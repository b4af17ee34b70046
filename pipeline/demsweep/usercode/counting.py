"""Counting the random numbers that batched code draws, to see whether its runs share any. This runs in the sandbox."""

import random
import warnings
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from demsweep.randomness import quick_generator
from demsweep.usercode.calls import Call, Function
from demsweep.usercode.generators import DRAWING_METHODS
from demsweep.usercode.loading import Code
from demsweep.usercode.worlds import TRIAL_LENGTHS

Drawing = Literal["for each run", "for the batch too", "unclear"]

_LEAST_SEED = 10_000


class Counting(np.random.Generator):
    drawn = 0
    gave_seed = False


def of_world(code: Code, call: Call) -> Drawing:
    function = Function(code, call)
    return _drawing(function, lambda rng, runs: function.with_rng(rng, runs=runs))


def of_simulator(code: Code, call: Call, size: int) -> Drawing:
    function = Function(code, call)
    return _drawing(function, lambda rng, runs: function.with_rng(rng, runs, size))


def of_decider(code: Code, call: Call, one_run: Any) -> Drawing:
    function = Function(code, call)
    return _drawing(function, lambda rng, runs: function.with_rng(rng, np.stack([one_run] * runs)), may_be_idle=True)


def of_decider_in_world(codes: list[Code], world: Call, call: Call) -> Drawing:
    maker, function = Function(codes[0], world), Function(codes[call.who], call)

    def data(runs: int) -> Any:
        maker.activate()
        return maker(-1, lambda _: quick_generator(0, "trial", 0), runs=runs)[0]

    batches = {runs: [data(runs), data(runs)] for runs in TRIAL_LENGTHS}
    return _drawing(function, lambda rng, runs: function.with_rng(rng, batches[runs].pop()), may_be_idle=True)


def _drawing(function: Function, call: Callable[[Counting, int], Any], *, may_be_idle: bool = False) -> Drawing:
    """Code that draws a numbers for each run and b for the batch draws a × runs + b in all.

    It is unclear where the count is itself random, and where other generators are at work.
    """
    function.activate()

    def attempt(seed: int) -> list[Counting]:
        generators = [Counting(quick_generator(seed, "trial", runs).bit_generator) for runs in TRIAL_LENGTHS]
        for rng, runs in zip(generators, TRIAL_LENGTHS, strict=True):
            with warnings.catch_warnings(action="ignore"):  # the sweep counts those of its own runs
                call(rng, runs)
        return generators

    before, (few, many), (fewer, more) = _global_states(), TRIAL_LENGTHS, attempt(0)
    for_each, rest = divmod(more.drawn - fewer.drawn, many - few)
    for_batch = fewer.drawn - few * for_each
    if rest or for_each < 0 or for_batch < 0:
        return "unclear"
    if for_batch:
        return "for the batch too" if [rng.drawn for rng in attempt(1)] == [fewer.drawn, more.drawn] else "unclear"
    uses_others = fewer.gave_seed or function.holds_generators or _global_states() != before
    return "unclear" if uses_others or not (for_each or may_be_idle) else "for each run"


def _global_states() -> Any:
    state = np.random.get_state(legacy=False)
    return random.getstate(), state["state"]["pos"], state["state"]["key"].tobytes(), state["has_gauss"]


def _counted(name: str) -> Callable[..., Any]:
    def draw(rng: Counting, *given: Any, **named: Any) -> Any:
        before = rng.drawn  # one method may call another
        values = getattr(np.random.Generator, name)(rng, *given, **named)
        # A large whole number may be the seed of another generator, which then makes a number for each run.
        if name == "bytes" or (name == "integers" and np.max(values, initial=0) > _LEAST_SEED):
            rng.gave_seed = True
        else:
            rng.drawn = before + int(np.size([*given, *named.values()][0] if name == "shuffle" else values))
        return values

    return draw


for _name in DRAWING_METHODS:
    setattr(Counting, _name, _counted(_name))
