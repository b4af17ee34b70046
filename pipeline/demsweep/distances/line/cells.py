"""Many sets of n points against one law on a line.

The k-th point of a sorted set takes the k-th of the law's n cells of equal mass. The cells are integrated once.
"""

import math
from typing import Any

import numpy as np
from cachetools import LRUCache, cached
from numpy.polynomial import chebyshev

from demsweep.distances.checks import EPSILON, Floats
from demsweep.distances.line.adapt import as_law, quietly
from demsweep.distances.line.laws import LineLaw, chance, level_of
from demsweep.distances.line.quadrature import PROBES, TO_SERIES, WEIGHTS, Panels, integrate, panels_between
from demsweep.distances.line.wasserstein import MIDDLE, extent_of, weighed

POINTS_AT_ONCE = 2**16


def sets_against_law(sets: Floats, operand: Any, order: float) -> Floats:
    """`sets` is (runs, n)."""
    with quietly():
        cells = _cells(operand, sets.shape[1], order)
        if math.inf in cells.extent.rest:
            return np.full(len(sets), np.inf)
        measure = cells.order_one if order == 1 else cells.order_two if order == 2 else cells.any_order
        step = max(1, POINTS_AT_ONCE // (sets.shape[1] if order in (1, 2) else 8 * len(cells.panels.low)))
        chunks = (np.sort(np.ascontiguousarray(sets[at : at + step])) for at in range(0, len(sets), step))
        return np.concatenate([measure(chunk - cells.law.shift - cells.median) for chunk in chunks])


class LineCells:
    """Places are measured from the law's median."""

    def __init__(self, law: LineLaw, n: int, order: float) -> None:
        self.law, self.n, self.order, self.median = law, n, order, float(law.probed[MIDDLE])
        breaks = law.breaks[np.isfinite(law.breaks)]
        between = breaks + 1e-9, law.quantile(breaks + 1e-9) - self.median
        self.extent = extent_of(law.probed - self.median, np.isfinite(law.probed), order, between)
        self.unit = self.extent.unit or 1.0
        if math.inf in self.extent.rest:
            return
        self.edges = level_of(np.arange(n + 1) / n, np.arange(n, -1, -1) / n)

        def integrand(levels: Floats, _: Any) -> tuple[Floats, None]:
            # Free of kinks, yet as heavy in the tails as the distance itself.
            places = self._places(levels)
            heavy = weighed(np.hypot(places, self.unit), levels, self.unit, order)
            return places / self.unit * chance(levels) + 2 * heavy, None

        first = panels_between(self.extent.low, self.extent.high, PROBES, breaks, self.edges)
        found = integrate(integrand, first)[1]
        found = found.take(np.argsort(found.low))
        self.panels = found._replace(owner=np.searchsorted(self.edges, (found.low + found.high) / 2) - 1)
        levels, half = self.panels.nodes(), (found.high - found.low)[:, None] / 2
        places = self._places(levels) / self.unit
        moments = places * chance(levels) * half
        areas = np.einsum("pn,n->p", moments, WEIGHTS)
        ends = np.array([self.extent.low, self.extent.high])
        # Beyond the last panels: of the place itself at order 1; at order 2 the place's tail decays faster by a half.
        outer = self._places(ends) / self.unit * chance(ends)
        rest = np.array(self.extent.rest)
        outer = (
            rest * [-1, 1] if order == 1 else np.where(rest > 0, 2 * outer / (1 + outer**2 / chance(ends) / rest), 0)
        )
        self.means = np.bincount(self.panels.owner, areas, n) * n
        np.add.at(self.means, [0, n - 1], outer * n)
        self.series = chebyshev.chebint(np.einsum("kn,pn->kp", TO_SERIES, moments), lbnd=-1)
        self.before = np.concatenate([[0], np.cumsum(areas)[:-1]]) + outer[0]
        self.at_starts = np.concatenate([[0], self.before[np.searchsorted(self.panels.owner, np.arange(1, n))]])
        self.bounds = np.concatenate([[-np.inf], self._places(self.edges[1:-1]), [np.inf]])
        squares = weighed(places - self.means[self.panels.owner, None], levels, 1.0, 2) * half
        self.scatter = math.sqrt(np.einsum("pn,n->", squares, WEIGHTS) + rest.sum())

    def _places(self, levels: Floats) -> Floats:
        return self.law.quantile(levels) - self.median

    def order_one(self, x: Floats) -> Floats:
        gaps = x - self.means * self.unit
        costs = np.abs(gaps)
        # A point within its own cell splits it, and takes mass from both sides.
        runs, cell = np.nonzero((x > self.bounds[:-1]) & (x < self.bounds[1:]))
        inside = x[runs, cell]
        levels = np.clip(self.law.level(inside + self.median), self.edges[cell], self.edges[cell + 1])
        levels = np.clip(levels, self.extent.low, self.extent.high)
        panel = np.clip(np.searchsorted(self.panels.low, levels, side="right") - 1, 0, None)
        low, high = self.panels.low[panel], self.panels.high[panel]
        partial = chebyshev.chebval((2 * levels - low - high) / (high - low), self.series[:, panel], tensor=False)
        moment = (self.before[panel] - self.at_starts[cell] + partial) * self.unit
        mass = np.where(levels <= 0, chance(levels) - cell / self.n, (self.n - cell) / self.n - chance(levels))
        split = 2 * self.n * (inside * mass - moment) - gaps[runs, cell]
        costs[runs, cell] = np.maximum(split, costs[runs, cell])
        return np.asarray(costs.mean(axis=1))

    def order_two(self, x: Floats) -> Floats:
        gaps = x - self.means * self.unit
        widest = np.maximum(np.abs(gaps).max(axis=1), 1e-300)
        return np.asarray(
            np.hypot(np.sqrt(np.square(gaps / widest[:, None]).mean(axis=1)) * widest, self.scatter * self.unit)
        )

    def any_order(self, x: Floats) -> Floats:
        runs, cells = len(x), self.panels.owner
        units = np.maximum(np.abs(x - self.means * self.unit).max(axis=1), self.unit / self.n)

        def integrand(levels: Floats, run: Any) -> tuple[Floats, Floats]:
            cell = np.searchsorted(self.edges, levels[:, levels.shape[1] // 2]) - 1
            gaps = x[run, cell, None] - self._places(levels)
            return weighed(gaps, levels, units[run, None], self.order), gaps

        panels = Panels(
            np.tile(self.panels.low, runs), np.tile(self.panels.high, runs), np.repeat(np.arange(runs), len(cells))
        )
        moved = integrate(integrand, panels, EPSILON**2)[0]
        if rest := sum(self.extent.rest):
            moved += rest * (self.unit / units) ** self.order
        return np.asarray(units * moved ** (1 / self.order))


@cached(LRUCache(64), key=lambda operand, n, order: (id(operand), n, order))
def _remembered(operand: Any, n: int, order: float) -> tuple[Any, LineCells]:
    """The operand is kept too, so that its id cannot pass to another."""
    return operand, LineCells(as_law(operand), n, order)


def _cells(operand: Any, n: int, order: float) -> LineCells:
    # scipy's newer laws can be changed in place, so they are not remembered.
    return LineCells(as_law(operand), n, order) if hasattr(operand, "icdf") else _remembered(operand, n, order)[1]
