"""The optimal plan between two layers, from a rough one: simplex steps on listed arcs, and searches for more."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from demsweep.distances.checks import Floats
from demsweep.distances.compiler.cache import call
from demsweep.distances.kernels import network, offers, tour
from demsweep.distances.kernels.network import Arcs, Basis
from demsweep.distances.kernels.offers import Priced
from demsweep.distances.large.plans import TransportPlan, basis_of, partners, plan_of
from demsweep.distances.large.prices import CAP, OFFERS, Layers, Prices
from demsweep.distances.launch import Indices
from demsweep.distances.means import lengths_between, power_mean

# The simplex method sees the largest gain as this whole number, and ignores arcs that cost `FARTHEST` times as much.
RESOLUTION, FARTHEST = 2.0**32, 2.0**10


class Solved(NamedTuple):
    layers: Layers
    plan: TransportPlan
    row_potentials: Floats


def solve_level(
    layers: Layers, plan: TransportPlan, coarse: Solved, tolerance: float, report: Callable[[int], None]
) -> Solved:
    """A plan in which no arc gains `tolerance` of the mean cost. `report` hears how many points can still gain."""
    n, m = len(layers.x), len(layers.y)
    row_potentials, listed = _first_guess(layers, plan, coarse)
    basis = basis_of(plan, row_potentials, m)
    for turn in count():
        value = power_mean(lengths_of(plan, layers), plan.flows.astype(float), layers.order)
        if value == 0:
            return Solved(layers, plan, np.zeros(n))
        layers = _in_units_of(value, layers, basis)
        prices = Prices(layers)
        _set_potentials(basis, prices)
        x, y = _priced(prices.x, basis, slice(n)), _priced(prices.y, basis, slice(n, n + m))
        if turn:
            # Either side's search covers all pairs. Taking turns finds more varied arcs.
            arcs, reduced = prices.from_rows(x, y, plan) if turn % 2 else prices.from_columns(x, y, plan)
            gaining = int((reduced[:, 0] < -tolerance * (value / layers.unit) ** layers.order).sum())
            if not gaining:
                break
            report(gaining)
            listed = _union(listed, arcs)
        reduced = _improve(basis, listed, prices, x, y)
        most = 2 * OFFERS * max(n, m)
        if turn and len(listed) > most:
            listed = listed[np.sort(np.argsort(reduced, kind="stable")[:most])]
        plan = plan_of(basis)
    return Solved(layers, plan, basis.potential[:n])


def lengths_of(plan: TransportPlan, layers: Layers) -> Floats:
    return lengths_between(layers.x[plan.rows], layers.y[plan.columns], layers.numeric, layers.mismatch)


def _first_guess(layers: Layers, plan: TransportPlan, coarse: Solved) -> tuple[Floats, Indices]:
    """The rows' potentials and the likely arcs, from the highest potentials that the coarse rows' allow."""
    across = Prices(replace(layers, x=coarse.layers.x))
    aims = coarse.layers.y[partners(coarse.plan, len(across.x))] * across.stretch
    highest = across.search(_guessed(across.y), _guessed(across.x, coarse.row_potentials), aims, 1)[1][:, 0]
    prices = Prices(layers)
    y = _guessed(prices.y, highest)
    from_rows, reduced = prices.from_rows(_guessed(prices.x), y, plan)
    from_columns = prices.from_columns(_guessed(prices.x, reduced[:, 0]), y, plan)[0]
    return reduced[:, 0], _union(from_rows, from_columns, plan.rows * y.size + plan.columns)


def _in_units_of(value: float, layers: Layers, basis: Basis) -> Layers:
    """A unit in which the plan's mean cost is a little below 1. It seldom changes, since that rounds each cost anew."""
    if math.log(1e-3) < layers.order * (math.log(value) - math.log(layers.unit)) <= 0:
        return layers
    unit = value * 2 ** (1 / layers.order)
    stretch = math.exp(min(layers.order * (math.log(layers.unit) - math.log(unit)), 100))
    basis.potential[:], basis.remainder[:] = np.clip(basis.potential * stretch, -CAP, CAP), 0
    return replace(layers, unit=unit)


def _set_potentials(basis: Basis, prices: Prices) -> None:
    """The search prunes only to a share of the potentials' size, so an offset that a far point gave them is removed."""
    arguments = basis, prices.cost, prices.x, prices.y
    call(network.set_potentials, *arguments, np.zeros(basis.root + 1, np.int32))
    rows = basis.potential[: basis.n]
    if abs(offset := np.median(rows)) > 1e9:
        # Only the root's rows keep what is written here, and they may have any potentials.
        rows[:], basis.remainder[: basis.n] = rows - offset + basis.remainder[: basis.n], 0
        call(network.set_potentials, *arguments, np.zeros(basis.root + 1, np.int32))


def _improve(basis: Basis, listed: Indices, prices: Prices, x: Priced, y: Priced) -> Floats:
    """Make the basis optimal on the listed arcs, as far as whole-number costs tell. Gives their earlier reduced costs.

    Rounding goes with the largest gain, so each call leaves gains that are some nine digits smaller.
    """
    rows, columns = (part.astype(np.int32) for part in np.divmod(listed, y.size))
    reduced = np.empty(len(listed))
    call(offers.reduce_arcs, prices.cost, x, y, len(listed), rows, columns, reduced)
    if (gain := -float(reduced.min())) > 0:
        active, nodes = np.flatnonzero(reduced < FARTHEST * gain), basis.root + 1
        # Rounded up, so that what lowers these costs lowers the true ones.
        costs = np.ceil(reduced[active] / gain * RESOLUTION).astype(np.int64)
        arcs = Arcs(len(active), rows[active], columns[active] + np.int32(x.size), costs)
        stride = max(math.isqrt(len(active)) // 5, 16)
        call(network.improve, basis, arcs, stride, tour.empty_tour(nodes), network.empty_cycle(nodes), prices.stop)
    return reduced


def _priced(points: Floats, basis: Basis, nodes: slice) -> Priced:
    return Priced(len(points), points, basis.potential[nodes], basis.remainder[nodes])


def _guessed(points: Floats, potentials: Floats | None = None) -> Priced:
    zeros = np.zeros(len(points))
    return Priced(len(points), points, zeros if potentials is None else np.ascontiguousarray(potentials), zeros)


def _union(*arcs: Indices) -> Indices:
    merged = np.sort(np.concatenate(arcs))
    return merged[np.diff(merged, prepend=-1) > 0]
