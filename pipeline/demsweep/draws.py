"""Draws the data of a range of runs in a study among hypotheses, and caches what is computed from them.

The truth is a mixture of *components*. Each run picks a component, then a *member* (one of the laws that the component
allows, if it has unknown parameters), and then a sample size. A *row* is a run's position within the range, and a
*stream* is a name for one use of random numbers, such as "noise". A *page* is a fixed range of runs whose numbers
are drawn in one call; see `randomness.py`.

Many laws are a *standard* law, shifted and scaled: N(3, 2²) is drawn as 2 × N(0, 1) + 3. A law's `placement` holds
that standard law, shift and scale. Laws with the same standard law share its draws.

The cache is keyed by laws, never by grid point or decider. So `deciders/` and `losses/` compute a likelihood or a
distance once for all the points and deciders that need it.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import DTypeLike, NDArray

from demsweep.laws.base import Family, Floats, Law
from demsweep.laws.continuum import Continuum
from demsweep.randomness import Pages, choose, draw_by_pages, power_of_two_below
from demsweep.usercode.functions import Placing

Rows = NDArray[np.intp]
"""Positions within the range of runs."""

_MEMORY = 128 * 2**20
"""The bytes of arrays that one `Draws` may cache."""


class Source(NamedTuple):
    """All that a run's data depend on besides its index: a law, the scale of added noise, and a sample size."""

    law: Law
    noise: float
    size: int


@dataclass(frozen=True)
class Truth:
    """The truth mixture at one grid point. The first three fields have an entry for each component."""

    families: tuple[Family, ...]
    weights: tuple[float, ...]
    noises: tuple[float, ...]
    sizes: tuple[int, ...]


@dataclass(frozen=True)
class Drawn:
    """What each run of a range drew from the truth mixture."""

    component: Rows
    """(runs,): the index of each run's component."""
    groups: list[tuple[Source, Rows]]
    """Each source that occurs, with the rows of its runs: [(source_a, [0, 3]), (source_b, [1, 2])] for four runs."""
    largest_size: int
    """The largest sample size that any run could have."""


class Draws:
    """The random data of a range of runs. Arrays are made on demand, and cached within a fixed amount of memory."""

    def __init__(self, seed: int, runs: range) -> None:
        self.seed, self.runs = seed, runs
        self._cache: LRUCache[Hashable, Any] = LRUCache(
            _MEMORY, getsizeof=lambda array: min(array.nbytes + 500, _MEMORY)
        )
        self._members: LRUCache[Hashable, Law] = LRUCache(4096)

    def uniforms(self, stream: str) -> Floats:
        """(runs,): a uniform number for each run, from the named stream."""
        return self._cached(
            stream, lambda: draw_by_pages(lambda rng, length: rng.random(length), self.seed, stream, self.runs)
        )

    def choices(self, weights: tuple[float, ...], sizes: int) -> tuple[Rows, Rows]:
        """The index of each run's component, and of its sample size among `sizes` of them. Both are (runs,)."""
        component = self._cached(weights, lambda: choose(weights, self.uniforms("component")))
        if sizes == 1:
            return component, np.zeros(len(self.runs), np.intp)
        return component, (self.uniforms("size") * sizes).astype(np.intp)

    def drawn(self, truth: Truth) -> Drawn:
        """Each run's component, member and sample size under this truth."""
        component, size_choice = self.choices(truth.weights, len(truth.sizes))
        groups = []
        for index, (family, noise) in enumerate(zip(truth.families, truth.noises, strict=True)):
            (rows,) = (component == index).nonzero()
            laws = (family.continuum,) if family.continuum else family.members
            member = None if len(laws) == 1 else choose(family.weights, self.uniforms("member"))
            for law, of_member in group_rows(laws, member, rows):
                for size, of_size in group_rows(truth.sizes, size_choice, of_member):
                    groups.append((Source(law, noise, size), of_size))
        return Drawn(component, groups, max(truth.sizes))

    def data(self, source: Source) -> Floats:
        """(runs, size, dimensions): every run's data, had this source made them all."""
        law, noise, size = source
        if not noise:
            return self._cached(source, lambda: self._sample(law, size, "truth"))

        def noisy() -> Floats:
            normals = self._noise("noise", (size, law.dimensions))
            normals[..., list(law.categorical)] = 0
            clean = self.data(Source(law, 0.0, size))
            if np.iscomplexobj(clean):  # circular, of the same power
                normals = (normals + 1j * self._noise("noise i", (size, law.dimensions))) / np.sqrt(2)
            return np.asarray(clean + noise * normals)

        return self._cached(source, noisy)

    def unknowns(self, source: Source) -> Floats:
        """(runs, unknowns): the values behind `data`, for a source that draws them from a continuous prior."""
        law, _, size = source
        assert isinstance(law, Continuum)
        shape = size, law.dimensions
        return self._cached(
            (law, size, "unknowns"),
            lambda: draw_by_pages(law.draw_unknowns, self.seed, "truth", self.runs, shape, law.longest_page),
        )

    def member(self, continuum: Continuum, values: Floats) -> Law:
        """The law of a continuous family at these values of its unknowns.

        It is cached, so that the same values give the same object, and distances to that object can be cached too.
        """
        key = continuum, values.tobytes()
        if (law := self._members.get(key)) is None:
            law = self._members[key] = continuum.member(values)
        return law

    def gather(self, groups: list[tuple[Source, Rows]], wanted: Rows, empty: Callable[..., Floats]) -> Floats:
        """The data of the rows `wanted`, (rows, size, dimensions), in an array that `empty(shape, dtype)` makes.

        `groups` gives the source of each of those rows, and all its sources have one size.
        """
        shape = len(wanted), groups[0][0].size, groups[0][0].law.dimensions
        if (standardised := self.standard_draws(groups, wanted)) is not None:
            standard, shifts_and_scales = standardised
            return shifts_and_scales.apply(standard, slice(None), out=empty(shape, float))
        parts = [self.data(source)[rows] for source, rows in groups]
        z = empty(shape, np.result_type(*{part.dtype for part in parts}))
        for (_, rows), part in zip(groups, parts, strict=True):
            z[np.searchsorted(wanted, rows)] = part
        return z

    def standard_draws(self, groups: list[tuple[Source, Rows]], wanted: Rows) -> tuple[Floats, Placing] | None:
        """The data of the rows `wanted` as standard draws, and the shifts and scales that turn those into the data.

        Returns None if a source adds noise, or if the laws are not all shifted and scaled versions of one standard law.
        """
        standard_law = _shared_standard_law([source for source, _ in groups])
        if standard_law is None:
            return None
        shifts, scales = np.empty((2, len(self.runs), 1, standard_law.dimensions))
        is_scaled = False
        for source, rows in groups:
            assert source.law.placement is not None
            _, shift, scale = source.law.placement
            shifts[rows], scales[rows] = shift, scale
            is_scaled |= bool((scale != 1).any())
        standard = self._standard(standard_law, groups[0][0].size, "truth")
        if len(wanted) < len(self.runs):
            standard, shifts, scales = standard[wanted], shifts[wanted], scales[wanted]
        return standard, Placing(shifts, scales if is_scaled else None)

    def sets(self, law: Law, size: int, count: int, stream: str) -> Floats:
        """Fresh sets from a law for each run: (runs, count, size, dimensions)."""
        return self._cached(
            (law, size, count, stream),
            lambda: np.stack([self._sample(law, size, f"{stream} {index}") for index in range(count)], axis=1),
        )

    def per_run(
        self, key: Hashable, rows: Rows, compute: Callable[[Rows], Any], dtype: DTypeLike = float
    ) -> NDArray[Any]:
        """A value for each of the rows. `compute(rows)` is called only for those not yet cached under this key."""

        def empty_table() -> NDArray[Any]:
            return np.zeros(len(self.runs), np.dtype([("value", dtype), ("is_set", bool)], align=True))

        table = self._cached((key, "per run"), empty_table)
        missing = rows[~table["is_set"][rows]]
        if len(missing):
            table["value"][missing] = compute(missing)
            table["is_set"][missing] = True
        values: NDArray[Any] = table["value"][rows]
        return values

    def _noise(self, stream: str, shape: tuple[int, int]) -> Floats:
        """(runs, *shape): standard normal numbers from the named stream."""
        return draw_by_pages(
            lambda rng, length: rng.standard_normal((length, *shape)), self.seed, stream, self.runs, shape
        )

    def _sample(self, law: Law, size: int, stream: str) -> Floats:
        """(runs, size, dimensions): a sample from the law for each run."""
        if law.placement is None:
            return law.draw_pages(
                Pages.covering(self.seed, stream, self.runs, (size, law.dimensions), law.longest_page)
            )
        standard_law, shift, scale = law.placement
        standard = self._standard(standard_law, size, stream)
        # Flat rows are several times quicker than broadcasting over a short last axis.
        rows = standard.reshape(len(standard), -1) * np.tile(scale, size)
        rows += np.tile(shift, size)
        return np.asarray(rows.reshape(standard.shape))

    def _standard(self, law: Law, size: int, stream: str) -> Floats:
        """(runs, size, dimensions): cached draws of a standard law, which its shifted and scaled versions share."""
        pages = Pages.covering(self.seed, stream, self.runs, (size, law.dimensions), law.longest_page)
        return self._cached((law, size, stream, "standard"), lambda: law.draw_pages(pages))

    def _cached(self, key: Hashable, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        array: NDArray[Any] | None = self._cache.get(key)
        if array is None:
            array = self._cache[key] = make()
        return array


def _shared_standard_law(sources: list[Source]) -> Law | None:
    """The standard law of which all these sources are shifted and scaled versions without noise, if there is one."""
    standard_laws = {law.placement.standard if law.placement and not noise else None for law, noise, _ in sources}
    return standard_laws.pop() if len(standard_laws) == 1 else None


def runs_in_memory(values_per_run: int) -> int:
    """The most runs to hold at once: a power of two, such that they have at most about 2**21 numbers.

    It also caps the length of a batch, which can affect rounding. So changing it would change stored results.
    """
    return power_of_two_below(2**21 / values_per_run, 1, 2**20)


def as_real(*arrays: Floats) -> list[Floats]:
    """The arrays (..., dimensions) as real ones. If any is complex, all get their imaginary parts as more columns."""
    if not any(map(np.iscomplexobj, arrays)):
        return list(arrays)
    return [np.concatenate([array.real, array.imag], axis=-1) for array in arrays]


def group_rows(options: tuple[Any, ...], choice: Rows | None, rows: Rows) -> list[tuple[Any, Rows]]:
    """Each option that some of the rows take, with those rows. `choice` has an option's index for every run."""
    if len(options) == 1 or choice is None:
        return [(options[0], rows)] if len(rows) else []
    choice_of_row = choice[rows]
    return [(options[index], rows[choice_of_row == index]) for index in np.unique(choice_of_row)]
