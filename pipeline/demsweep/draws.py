"""The samples of a range of runs, and a memory of what has been computed from them.

Work is remembered by the laws that it depends on, never by grid point or decider. That is how a likelihood or a
distance comes to be computed once for all the points and deciders that need it.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from demsweep.laws.base import Family, Floats, Law
from demsweep.randomness import choose, paged

Rows = NDArray[np.intp]
"""Positions within the range of runs."""

_MEMORY = 128 * 2**20


class Source(NamedTuple):
    """All that a run's data depend on, but for its index."""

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
    component: Rows
    size_choice: Rows
    groups: list[tuple[Source, Rows]]


class Draws:
    def __init__(self, seed: int, runs: range) -> None:
        self.seed, self.runs = seed, runs
        self._memory: LRUCache[Hashable, Any] = LRUCache(_MEMORY, getsizeof=lambda it: min(it.nbytes + 500, _MEMORY))

    def uniforms(self, stream: str) -> Floats:
        return self._kept(stream, lambda: paged(lambda rng, length: rng.random(length), self.seed, stream, self.runs))

    def drawn(self, truth: Truth) -> Drawn:
        component = self._kept(truth.weights, lambda: choose(truth.weights, self.uniforms("component")))
        size_choice = np.zeros(len(self.runs), np.intp)
        if len(truth.sizes) > 1:
            size_choice = (self.uniforms("size") * len(truth.sizes)).astype(np.intp)
        groups = []
        for index, (family, noise) in enumerate(zip(truth.families, truth.noises, strict=True)):
            rows = np.flatnonzero(component == index)
            member = None if family.is_simple else choose(family.weights, self.uniforms("member"))
            for law, of_member in grouped(family.members, member, rows):
                for size, of_size in grouped(truth.sizes, size_choice, of_member):
                    groups.append((Source(law, noise, size), of_size))
        return Drawn(component, size_choice, groups)

    def data(self, source: Source) -> Floats:
        """Every run's data, had this source made them all."""
        law, noise, size = source
        if not noise:
            return self._kept(source, lambda: self._sample(law, size, "truth"))

        def noisy() -> Floats:
            shape = (size, law.dimensions)
            normals = paged(lambda rng, n: rng.standard_normal((n, *shape)), self.seed, "noise", self.runs, shape)
            normals[..., list(law.categorical)] = 0
            return np.asarray(self.data(Source(law, 0.0, size)) + noise * normals)

        return self._kept(source, noisy)

    def sets(self, law: Law, size: int, count: int, stream: str) -> Floats:
        """Fresh sets from a law for each run: (runs, count, size, dimensions)."""
        return self._kept(
            (law, size, count, stream),
            lambda: np.stack([self._sample(law, size, f"{stream} {index}") for index in range(count)], axis=1),
        )

    def per_run(self, key: Hashable, rows: Rows, compute: Callable[[Rows], Any], dtype: type = float) -> NDArray[Any]:
        """A value for each of the rows. Only those not yet known under this key are computed."""
        known = self._kept(
            (key, "known"), lambda: np.zeros(len(self.runs), np.dtype([("value", dtype), ("is_set", bool)], align=True))
        )
        missing = rows[~known["is_set"][rows]]
        if len(missing):
            known["value"][missing], known["is_set"][missing] = compute(missing), True
        values: NDArray[Any] = known["value"][rows]
        return values

    def _sample(self, law: Law, size: int, stream: str) -> Floats:
        shape = (size, law.dimensions)
        return paged(lambda rng, n: law.draw(rng, n, size), self.seed, stream, self.runs, shape, law.longest_page)

    def _kept(self, key: Hashable, make: Callable[[], NDArray[Any]]) -> NDArray[Any]:
        found: NDArray[Any] | None = self._memory.get(key)
        if found is None:
            found = self._memory[key] = make()
        return found


def grouped(options: tuple[Any, ...], choice: Rows | None, rows: Rows) -> list[tuple[Any, Rows]]:
    """The rows, by the option that each takes. `choice` has an entry for every run."""
    if len(options) == 1 or choice is None:
        return [(options[0], rows)] if len(rows) else []
    taken = choice[rows]
    return [(options[index], rows[taken == index]) for index in np.unique(taken)]
