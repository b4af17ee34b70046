"""Random numbers are addressed, not consumed: a run's numbers depend on the seed and the run's index alone.

Stored cubes rest on every detail here. A change would make old and new cells of one cube disagree.
"""

import hashlib
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_PAGE_RUNS = 1024
_PAGE_VALUES = 2**14


def generator(seed: int, stream: str, *address: int) -> np.random.Generator:
    key = hashlib.sha256(repr((seed, stream, *map(int, address))).encode()).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(key, "little")))


def power_of_two_below(value: float, low: int, high: int) -> int:
    return 1 << (int(min(max(value, low), high)).bit_length() - 1)


def paged(
    draw: Callable[[np.random.Generator, int], NDArray[Any]],
    seed: int,
    stream: str,
    runs: range,
    shape: tuple[int, int] = (1, 1),
    longest_page: int = MAX_PAGE_RUNS,
) -> NDArray[Any]:
    """These runs' share of whole pages, each made by `draw(generator, length)`. `shape` is that of one run."""
    length = power_of_two_below(_PAGE_VALUES / (shape[0] * shape[1]), 1, longest_page)
    first = runs.start // length
    pages = [draw(generator(seed, stream, page, *shape), length) for page in range(first, -(-runs.stop // length))]
    whole = pages[0] if len(pages) == 1 else np.concatenate(pages)
    return whole[runs.start - first * length : runs.stop - first * length]


def choose(weights: tuple[float, ...], uniforms: NDArray[np.float64]) -> NDArray[np.intp]:
    """An index for each uniform number. One of weight 0 is never chosen, whatever the rounding."""
    last = max(index for index, weight in enumerate(weights) if weight > 0)
    return np.searchsorted(np.cumsum(weights)[:last], uniforms, side="right")
