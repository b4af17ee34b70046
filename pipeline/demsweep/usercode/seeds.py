"""Refusing code that uses the same fixed seed in every call, so that its runs repeat each other.

An example is `rng = np.random.default_rng(0)` inside a *world*, the user's function that makes a run's data and truth.
Equal runs alone prove nothing, since a world may have no noise, or only rare events. Nor does a seed alone, which may
make a fixed design matrix. So code is refused for showing both, or for equal batches that look like noise. `trying.py`
and `answers.py` make these checks in the sandbox, the child process that holds the user's code.
"""

import random
import re
import sys
from collections.abc import Callable
from functools import cache
from numbers import Integral
from types import CodeType, FrameType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.randomness import quick_generator
from demsweep.usercode.contents import contents_of
from demsweep.usercode.generators import DRAWING_METHODS, is_users_module

T = TypeVar("T")

_SEEDS = re.compile(
    r"(\w+_)?seed(_everything)?|default_rng|Random(State)?|SeedSequence|PRNGKey|PCG64\w*|MT19937|Philox"
)
_SEED_PARAMETERS = ("seed", "random_state", "rng")
# `_has_fixed_noise` compares so many batches, in so many numbers of each run, and tells noise from a pattern that
# repeats within so many runs.
_BATCHES, _MOST_COLUMNS, _LONGEST_PATTERN = 4, 256, 16


class Repetition(InputError):
    """The user's code would give the same random numbers again and again."""


def call_and_detect_seeding(call: Callable[[], T]) -> tuple[T, bool]:
    """The call's result, and whether it seeded a generator.

    A profiler's hook watches every function that runs, for either of two signs:

    - A library's function was given a whole number as its seed, as in `rvs(random_state=0)`.
    - The user's own code names a way to make a generator, such as `default_rng`, and nothing called `os.urandom`, as
      a generator without a seed would.
    """
    users_names, gave_seed, asks_the_system = set[str](), False, False

    @cache
    def seeds_named_by(code: CodeType) -> set[str]:
        return set(filter(_SEEDS.fullmatch, code.co_names))

    def watch(frame: FrameType, event: str, argument: Any) -> None:
        nonlocal gave_seed, asks_the_system
        asks_the_system |= event == "c_call" and getattr(argument, "__name__", "") == "urandom"
        if event != "call" or (module := str(frame.f_globals.get("__name__"))).startswith("demsweep."):
            return
        if (names := seeds_named_by(frame.f_code)) and is_users_module(module):
            users_names.update(names)
        elif names:
            gave_seed |= any(isinstance(frame.f_locals.get(name), Integral) for name in _SEED_PARAMETERS)

    previous_profiler = sys.getprofile()
    sys.setprofile(watch)
    try:
        result = call()
    finally:
        sys.setprofile(previous_profiler)
    # RandomState calls urandom even when it has a seed, so there that call proves nothing.
    is_fresh = asks_the_system and "RandomState" not in users_names
    return result, gave_seed or (bool(users_names) and not is_fresh)


def uses_our_randomness(call: Callable[[np.random.Generator], object]) -> bool:
    """Whether the call draws from the generator that it gets, or from a global one that it has not seeded itself."""

    def next_numbers(seed: int, call: Callable[[np.random.Generator], object]) -> list[float]:
        random.seed(seed)
        np.random.seed(seed)
        call(rng := np.random.default_rng(seed))
        return [rng.random(), random.random(), np.random.random()]

    untouched, first, second = next_numbers(0, lambda _: None), next_numbers(0, call), next_numbers(1, call)
    # Ours is a generator that the call has advanced, and whose state still depends on the seed that we gave it.
    return any(
        after != before and after != after_other_seed
        for before, after, after_other_seed in zip(untouched, first, second, strict=True)
    )


def check_batches(name: str, make: Callable[[np.random.Generator], list[Any]], seed: int) -> None:
    """Refuse the batched function `name` if a fixed seed gives every batch the same random numbers.

    `make(rng)` calls the function, and returns those parts of its batch that hold the runs.
    """
    first = [_by_run(part) for part in make(quick_generator(seed, "trial", 0))]
    parts, has_seed = call_and_detect_seeding(lambda: make(quick_generator(seed, "trial", 1)))
    pairs = list(zip(first, map(_by_run, parts), strict=True))
    varied = [part for part in first if (part != part[:1]).any()]
    is_duplicate = all(np.array_equal(*pair) for pair in pairs)
    repeats_whole_batch = is_duplicate and any(has_seed or _looks_random(part) for part in varied)
    if repeats_whole_batch or (has_seed and _has_fixed_noise(make, seed)):
        raise seeds_itself(name, "every batch has the same random numbers")


def seeds_itself(name: str, consequence: str) -> Repetition:
    """The error for the function `name`, which seeds itself alike in every call."""
    return Repetition(
        f"{name} seeds a generator alike in every call, so {consequence}, and the runs are not independent. Take the "
        "parameter `rng` and draw from that. Make anything that should stay fixed outside the function."
    )


def _by_run(part: Any) -> NDArray[np.float64]:
    """A part of a batch as an array (runs, numbers). It has no columns if the runs have unequal counts of numbers."""
    if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
        return np.asarray(np.nan_to_num(part), float).reshape(len(part), -1)
    rows = [contents_of(run).numbers for run in (np.asarray(part) if hasattr(part, "__array__") else part)]
    return np.nan_to_num(np.array(rows)) if len(set(map(len, rows))) == 1 else np.empty((len(rows), 0))


def _looks_random(batch: NDArray[np.float64]) -> bool:
    """Whether a batch (runs, numbers) goes up and down like noise, unlike `arange(runs) % 2` or a `linspace`.

    By this a fixed seed is noticed even in compiled code.
    """
    steps = np.sign(np.diff(batch, axis=0))
    reversals = (steps[1:] * steps[:-1] < 0).mean(axis=0) if len(batch) > 2 else np.zeros(1)
    return len(np.unique(batch, axis=0)) > len(batch) / 2 and bool(reversals.max() > 0.4)


def _has_fixed_noise(make: Callable[[np.random.Generator], list[Any]], seed: int) -> bool:
    """Whether some of the runs' noise comes from a fixed seed, though the rest may come from `rng`.

    With an `rng` that gives all runs the same numbers, what still sets them apart comes from elsewhere. That is noise
    from a fixed seed if it is alike in every batch, and no plain design such as classes in turn.
    """
    try:
        batches = [
            make(_ConstantDraws(quick_generator(seed, "trial", index).bit_generator)) for index in range(_BATCHES)
        ]
    except Exception:  # the code may not cope with such numbers, as when it inverts a matrix of them
        return False
    for part in zip(*batches, strict=True):
        arrays = [_by_run(batch)[:, :_MOST_COLUMNS] for batch in part]
        if len({batch.shape for batch in arrays}) == 1 and len(arrays[0]) >= 2 * _LONGEST_PATTERN:
            with np.errstate(all="ignore"):
                standardised = np.array([(batch - batch.mean(axis=0)) / batch.std(axis=0) for batch in arrays])
                varies = np.ptp(arrays[0], axis=0) > 0
                if (varies & _is_alike_in_every_batch(standardised) & _has_no_short_pattern(standardised[0])).any():
                    return True
    return False


def _is_alike_in_every_batch(batches: NDArray[np.float64]) -> NDArray[np.bool_]:
    """By column of standardised (batches, runs, columns), whether the first batch correlates well with the rest."""
    correlations = (batches[0] * batches[1:]).mean(axis=1)
    return np.asarray((np.abs(correlations) > 0.8).all(axis=0))


def _has_no_short_pattern(batch: NDArray[np.float64]) -> NDArray[np.bool_]:
    """By column of a standardised batch (runs, columns), whether it differs from itself at every short lag.

    For noise the differences have the variance 2. It is near 0 for a cycle at its period, and for a ramp at lag 1.
    """
    variances = [(batch[lag:] - batch[:-lag]).var(axis=0) for lag in range(1, _LONGEST_PATTERN + 1)]
    return np.asarray(np.min(variances, axis=0) > 0.5)


class _ConstantDraws(np.random.Generator):
    """A Generator that fills each array that it returns with one random number."""


def _constant_method(name: str) -> Callable[..., Any]:
    """The Generator's method `name`, wrapped to repeat its first number."""

    def draw(rng: _ConstantDraws, *arguments: Any, **keywords: Any) -> Any:
        values = getattr(np.random.Generator, name)(rng, *arguments, **keywords)
        if isinstance(values, np.ndarray) and values.size:
            values[...] = values.flat[0]
        return values

    return draw


for _name in DRAWING_METHODS:
    setattr(_ConstantDraws, _name, _constant_method(_name))
