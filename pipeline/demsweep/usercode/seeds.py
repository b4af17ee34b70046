"""Refusing code that seeds itself alike in every call, so that its runs repeat each other. This runs in the sandbox.

Equal runs alone prove nothing, since a world may have no noise, or only rare events. Nor does a seed, which may make a
fixed design. It takes both.
"""

import random
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from numbers import Integral
from types import CodeType, FrameType
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.usercode.contents import contents_of
from demsweep.usercode.generators import is_users

T = TypeVar("T")

_SEEDS = re.compile(
    r"(\w+_)?seed(_everything)?|default_rng|Random(State)?|SeedSequence|PRNGKey|PCG64\w*|MT19937|Philox"
)
_SEED_PARAMETERS = ("seed", "random_state", "rng")
_SURE = 5.0
"""In standard errors of a correlation."""


class Repetition(InputError):
    """The user's code would give the same random numbers again and again."""


@dataclass(frozen=True)
class Seeding:
    """Whether one call seeded a generator."""

    by_users_code: bool
    """Code of the user's ran that names a way to do so, and did not ask the operating system for the seed."""
    by_any_code: bool
    """That, or a library was given a whole number as its seed, as in `rvs(random_state=0)`."""


def seeding_in(call: Callable[[], T]) -> tuple[T, Seeding]:
    users_names, gave_seed, asks_the_system = set[str](), False, False

    @cache
    def seeds_named_by(code: CodeType) -> set[str]:
        return set(filter(_SEEDS.fullmatch, code.co_names))

    def watch(frame: FrameType, event: str, argument: Any) -> None:
        nonlocal gave_seed, asks_the_system
        asks_the_system |= event == "c_call" and getattr(argument, "__name__", "") == "urandom"
        if event != "call" or (module := str(frame.f_globals.get("__name__"))).startswith("demsweep."):
            return
        if (names := seeds_named_by(frame.f_code)) and is_users(module):
            users_names.update(names)
        elif names:
            gave_seed |= any(isinstance(frame.f_locals.get(name), Integral) for name in _SEED_PARAMETERS)

    before = sys.getprofile()
    sys.setprofile(watch)
    try:
        result = call()
    finally:
        sys.setprofile(before)
    is_fresh = asks_the_system and "RandomState" not in users_names  # which asks even when it has a seed
    by_users_code = bool(users_names) and not is_fresh
    return result, Seeding(by_users_code, by_users_code or gave_seed)


def draws_as_seeded(call: Callable[[np.random.Generator], object]) -> bool:
    """Whether the call draws from the generator that it gets, or from a global one that it has not seeded itself."""

    def next_numbers(seed: int, call: Callable[[np.random.Generator], object]) -> list[float]:
        random.seed(seed)
        np.random.seed(seed)
        call(rng := np.random.default_rng(seed))
        return [rng.random(), random.random(), np.random.random()]

    untouched, first, second = next_numbers(0, lambda _: None), next_numbers(0, call), next_numbers(1, call)
    return any(before != after != other for before, after, other in zip(untouched, first, second, strict=True))


def check_batches(name: str, make: Callable[[int], list[Any]]) -> None:
    """`make(index)` gives one of several independent batches, as those of its parts that hold the runs."""
    first = [_by_run(part) for part in make(0)]
    parts, seeding = seeding_in(lambda: make(1))
    pairs = [(one, other) for one, other in zip(first, map(_by_run, parts), strict=True) if one.shape == other.shape]
    varied = [(one, other) for one, other in pairs if (one != one[:1]).any()]
    is_duplicate = len(pairs) == len(first) and all(np.array_equal(*pair) for pair in pairs)
    if (is_duplicate and any(seeding.by_any_code or _looks_random(one) for one, _ in varied)) or (
        seeding.by_users_code and any(_are_correlated(*pair) for pair in varied)
    ):
        raise seeds_itself(name, "every batch has the same random numbers")


def seeds_itself(name: str, consequence: str) -> Repetition:
    return Repetition(
        f"{name} seeds a generator alike in every call, so {consequence}, and the runs are not independent. Take the "
        "parameter `rng` and draw from that. Make anything that should stay fixed outside the function."
    )


def _by_run(part: Any) -> NDArray[np.float64]:
    """(runs, numbers), or no numbers if the runs have unequal counts of them."""
    if isinstance(part, np.ndarray) and part.dtype.kind in "biuf":
        return np.asarray(np.nan_to_num(part), float).reshape(len(part), -1)
    rows = [contents_of(run).numbers for run in (np.asarray(part) if hasattr(part, "__array__") else part)]
    return np.nan_to_num(np.array(rows)) if len(set(map(len, rows))) == 1 else np.empty((len(rows), 0))


def _looks_random(batch: NDArray[np.float64]) -> bool:
    """Unlike a design such as `arange(runs) % 2` or a `linspace`. So a generator in compiled code is noticed too."""
    steps = np.sign(np.diff(batch, axis=0))
    turns = (steps[1:] * steps[:-1] < 0).mean(axis=0) if len(batch) > 2 else np.zeros(1)
    return len(np.unique(batch, axis=0)) > len(batch) / 2 and bool(turns.max() > 0.4)


def _are_correlated(one: NDArray[np.float64], other: NDArray[np.float64]) -> bool:
    """Whether the runs at one position of two batches resemble each other. By signs, as tails may be heavy."""
    if (one % 1 == 0).all():  # labels may be dealt out by position, as in `arange(runs) % 2`
        return False
    signs = [np.sign(batch - np.median(batch, axis=0)) for batch in (one, other)]
    agreement = np.prod([each - each.mean(axis=0) for each in signs], axis=0).mean(axis=1)
    return bool(agreement.mean() > _SURE * agreement.std() / np.sqrt(len(agreement))) and len(agreement) >= 32
