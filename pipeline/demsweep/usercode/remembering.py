"""A numpy Generator that caches its large draws. Batched worlds and simulators get it as their `rng`.

Grid points share their random numbers, so such code mostly asks for the very same draws at each. The cache's key is
the generator's state with the method and its arguments, and a hit also advances the state. So the numbers are exactly
those of a plain Generator.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from cachetools import LRUCache

from demsweep.randomness import quick_generator

# The size of the cache, and of the smallest draw worth caching, in bytes.
_MEMORY, _LEAST_BYTES = 24 * 2**20, 2**14
_DRAWS: LRUCache[str, tuple[Any, Any]] = LRUCache(_MEMORY, getsizeof=lambda draw: draw[0].nbytes)
"""By key, the values that were drawn and the generator's state afterwards."""
# Uniform numbers are left out, as they are drawn about as fast as they are copied.
_METHODS = (
    *("beta", "binomial", "chisquare", "exponential", "gamma", "gumbel", "laplace", "logistic", "lognormal"),
    *("poisson", "rayleigh", "standard_cauchy", "standard_gamma", "standard_normal", "standard_t", "weibull"),
)


@dataclass
class _Usage:
    """How well the cache is doing. Copies cost time, so while it has no hits only a few draws are kept, as a test."""

    bytes_since_hit: int = 0
    """The bytes that were drawn since a draw was last found in the cache."""
    draws: int = 0

    def is_worth_keeping(self, size: int) -> bool:
        self.bytes_since_hit += size
        self.draws += 1
        return self.bytes_since_hit < 2 * _MEMORY or self.draws % 17 == 0


_USAGE = _Usage()


class Remembering(np.random.Generator):
    """A Generator whose methods in `_METHODS` look in the cache first."""

    def normal(self, loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Any:
        """Large draws are standard ones, scaled and shifted, so that points with other noise levels share them.

        numpy does the same arithmetic, one number at a time and more slowly.
        """
        if (shape := _shape_of_large_draw(loc, scale, size)) is None or not _numpy_rounds_twice():
            return super().normal(loc, scale, size)
        values = self.standard_normal(shape)
        with np.errstate(all="ignore"):
            values *= scale
            values += loc
        return values


@cache
def _numpy_rounds_twice() -> bool:
    """False if numpy's `normal` was compiled to multiply and add in one step, as on ARM, which changes last bits."""
    first, second = np.random.default_rng(0), np.random.default_rng(0)
    return np.array_equal(first.normal(0.1, 0.3, 256), second.standard_normal(256) * 0.3 + 0.1)


def _shape_of_large_draw(loc: Any, scale: Any, size: Any) -> tuple[int, ...] | None:
    """The shape of a normal draw. None if it is small, or if its arguments are unusual and best left to numpy."""
    is_plain_shape = type(size) is tuple and all(type(length) is int for length in size)
    if is_plain_shape and type(loc) in (int, float) and isinstance(scale, float):
        # The usual call. The checks below would take as long as thousands of draws.
        return tuple(size) if scale > 0 and 8 * math.prod(size) >= _LEAST_BYTES else None
    if not all(_is_real(value) for value in (loc, scale)) or not np.all(scale > 0):
        return None
    try:
        shape = np.broadcast_shapes(np.shape(loc), np.shape(scale), () if size is None else size)
    except (TypeError, ValueError):
        return None
    fits_size = size is None or shape == np.broadcast_shapes(size)
    return shape if fits_size and 8 * math.prod(shape) >= _LEAST_BYTES else None


def _is_real(value: Any) -> bool:
    """Whether this is a number or a plain array that numpy's `normal` takes as float64."""
    is_numeric = type(value) in (int, float, np.ndarray) or isinstance(value, np.generic)
    return is_numeric and np.can_cast(np.asarray(value).dtype, np.float64)


def remembering_generator(seed: int, stream: str, run: int) -> np.random.Generator:
    """A generator with the numbers of `quick_generator(seed, stream, run)`, whose large draws are cached."""
    return Remembering(quick_generator(seed, stream, run).bit_generator)


def _caching_method(name: str) -> Callable[..., Any]:
    """The Generator's method `name`, wrapped to use the cache."""
    fresh = getattr(np.random.Generator, name)

    def draw(rng: Remembering, *arguments: Any, **keywords: Any) -> Any:
        if not _are_plain((*arguments, *keywords.values())):
            return fresh(rng, *arguments, **keywords)
        key = repr((rng.bit_generator.state, name, arguments, keywords))
        if (cached := _DRAWS.get(key)) is not None:
            values, rng.bit_generator.state = cached
            _USAGE.bytes_since_hit = 0
            return values.copy()
        values = fresh(rng, *arguments, **keywords)
        if _LEAST_BYTES <= getattr(values, "nbytes", 0) <= _MEMORY and _USAGE.is_worth_keeping(values.nbytes):
            _DRAWS[key] = values.copy(), rng.bit_generator.state
        return values

    return draw


def _are_plain(arguments: tuple[Any, ...]) -> bool:
    """Whether the arguments are plain numbers, so that their `repr` is exact whatever numpy's print options are."""
    return all(_are_plain(value) if type(value) is tuple else type(value) in (int, float) for value in arguments)


for _name in _METHODS:
    setattr(Remembering, _name, _caching_method(_name))
