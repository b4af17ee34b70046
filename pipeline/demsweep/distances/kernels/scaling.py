"""Reduced costs under nearly optimal potentials, by Sinkhorn's scaling between weighted sets, in single precision."""

import math
from typing import Any, NamedTuple

from demsweep.distances.compiler.primitives import (
    Pointer,
    arange,
    as_columns,
    as_rows,
    column_totals,
    convert,
    float32,
    float64,
    full,
    int32,
    least,
    lesser,
    load,
    load_tile,
    reinterpret,
    row_minima,
    sqrt,
    store,
    total,
    watch,
    where,
)
from demsweep.distances.kernels.costs import STRIP
from demsweep.distances.kernels.masses import WHOLE
from demsweep.distances.kernels.prices import OCTAVE, ONE, exponential, logarithm, rescale, strip_sums
from demsweep.distances.kernels.tree import Tree, is_point

# The schedule was found by search on sets of many kinds and sizes. The time is flat around it.
FIRST_BLUR = 0.15  # as a share of the mean reduced cost
SHARPENING = 0.38  # of the blur, from stage to stage
MOST_STAGES = 32
OVERSHOOT = 1.82  # of each update, which speeds up convergence
LEAD = 1.2  # prices drift the same way from stage to stage, so each change is carried this far
# An arc is in doubt if it is within so many blurs of its row's best. With few in doubt, one more stage is the last.
NEAR, FEW_A_COLUMN = 6, 2.2
# Arcs that stay in doubt for so many stages, times the order, are taken for ties, which no sharpening will part.
MOST_STALLS = 5


class Scaling(NamedTuple):
    """By node, except for `kernel`, which holds the exponentials of the reduced costs in tiles."""

    masses: Pointer
    prices: Pointer
    logs: Pointer  # of the factors by which this stage has scaled the kernel
    factors: Pointer  # times the masses
    sums: Pointer
    kernel: Pointer


def reduce_costs(tree: Tree, cost: Pointer, order: float, table: Pointer, work: Pointer, stop: Pointer) -> bool:
    """Fill the first half of a table as in `spanning`, with the second as room. Says if that is of any use."""
    size, singles = tree.root, reinterpret(work, float32)
    blur = FIRST_BLUR * _subtract_minima(tree, cost, table, work)
    scaling = Scaling(
        singles, singles + size, singles + 2 * size, singles + 3 * size, singles + 4 * size,
        table + tree.height * tree.width,
    )  # fmt: skip
    for k in range(0, size, STRIP):
        # The floor keeps products clear of subnormal numbers, which are slow.
        masses = max(convert(load(tree.quanta + k, STRIP), float32) * (1 / WHOLE), 2.0**-24)
        store(scaling.masses + k, where(is_point(tree, k), masses, 0.0))
        store(scaling.prices + k, full(STRIP, 0.0, float32))
    arcs, before, stalls = tree.n * tree.m, math.inf, 0
    for stage in range(MOST_STAGES):
        if not blur > 1e-20 or watch(stop):
            return False
        near = _exponentiate(tree, table, scaling, OCTAVE / blur)
        doubtful, is_last = near - tree.n, before < FEW_A_COLUMN * tree.m
        stalls += 0.8 * before < doubtful < arcs / 2
        if stalls >= MOST_STALLS * order:
            return False
        # A round carries news only as far as the near arcs reach, so sharper stages need more.
        rounds = int(min(3.5 + 0.45 * sqrt(arcs / max(near, 1)), 14))
        for done in range(rounds):
            _scale(tree, scaling, OVERSHOOT if done else 1.0, OVERSHOOT if done + 1 < rounds else 1.0)
        step = (LEAD if stage and not is_last else 1.0) * blur / OCTAVE
        for k in range(0, size, STRIP):
            store(scaling.prices + k, load(scaling.prices + k, STRIP) + (load(scaling.logs + k, STRIP) - ONE) * step)
        if is_last:
            _subtract_prices(tree, table, scaling, blur)
            return True
        blur, before = blur * SHARPENING, doubtful
    return False


def _subtract_minima(tree: Tree, cost: Pointer, table: Pointer, minima: Pointer) -> Any:
    """Of the rows and then of the columns, before rounding hides what tells the arcs apart. Gives the mean left."""
    width, of_columns = tree.width, minima + tree.height
    for k in range(0, width, STRIP):
        store(of_columns + k, full(STRIP, 1.0, float64))
    for i in range(tree.n):
        lowest = full(STRIP, math.inf, float64)
        for k in range(0, width, STRIP):
            lowest = min(load(cost + i * width + k, STRIP), lowest)
        minima[i] = least(lowest)
        for k in range(0, width, STRIP):
            store(of_columns + k, lesser(load(cost + i * width + k, STRIP) - minima[i], load(of_columns + k, STRIP)))
    summed = full(STRIP, 0.0, float32)
    for i in range(tree.n):
        for k in range(0, width, STRIP):
            reduced = convert(load(cost + i * width + k, STRIP) - minima[i] - load(of_columns + k, STRIP), float32)
            store(table + i * width + k, reduced)
            summed += where(reduced < math.inf, reduced, 0.0)
    for k in range(tree.n * width, tree.height * width, STRIP):
        store(table + k, full(STRIP, math.inf, float32))
    return total(summed) / (tree.n * tree.m)


def _exponentiate(tree: Tree, table: Pointer, scaling: Scaling, gain: float) -> Any:
    """Start a stage, with each row's best arc at 1. Counts the arcs that are near it, itself included."""
    width, column_prices, near = tree.width, scaling.prices + tree.height, full(64, 0.0, float32)
    for i in range(0, tree.n, 8):
        strip = scaling.kernel + i * width
        lowest = full(64, 4.0, float32)  # above any cost, and finite for the sake of the padding
        for k in range(0, width, 8):
            reduced = load_tile(table + i * width + k, width) - as_rows(load(column_prices + k, 8))
            store(strip + k * 8, reduced)
            lowest = min(reduced, lowest)
        store(scaling.prices + i, row_minima(lowest))
        by_row = as_columns(load(scaling.prices + i, 8))
        for k in range(0, width, 8):
            logs = ONE - (load(strip + k * 8, 64) - by_row) * gain
            store(strip + k * 8, exponential(logs))
            near = where(logs > ONE - NEAR * OCTAVE, near + 1.0, near)
    for k in range(0, tree.root, STRIP):
        store(scaling.logs + k, full(STRIP, ONE, float32))
        store(scaling.factors + k, load(scaling.masses + k, STRIP))
        store(scaling.sums + k, full(STRIP, 0.0, float32))
    return total(near)


def _scale(tree: Tree, scaling: Scaling, row_step: float, column_step: float) -> None:
    """Move the rows' sums toward their masses, and then the columns'. Each strip is read twice while it is at hand."""
    width, sums = tree.width, scaling.sums + tree.height
    for i in range(0, tree.n, 8):
        strip = scaling.kernel + i * width
        row_sums = logarithm(strip_sums(strip, width, scaling.factors + tree.height))
        weights = as_columns(rescale(scaling.logs + i, row_sums, row_step, 8) * load(scaling.masses + i, 8))
        for k in range(0, width, 8):
            store(sums + k, load(sums + k, 8) + column_totals(load(strip + k * 8, 64) * weights))
    for k in range(tree.height, tree.root, 8):
        column_sums = logarithm(load(scaling.sums + k, 8))
        factors = rescale(scaling.logs + k, column_sums, column_step, 8)
        store(scaling.factors + k, factors * load(scaling.masses + k, 8))
        store(scaling.sums + k, full(8, 0.0, float32))


def _subtract_prices(tree: Tree, table: Pointer, scaling: Scaling, blur: float) -> None:
    """With the masses counted in, the cheapest arcs are those with the most flow.

    A fixed jitter parts equal costs, among which the cheapest tree would be a star and dual pivots would stall.
    """
    prices, jitter = scaling.prices, 0.05 * blur
    for k in range(0, tree.root, STRIP):
        summed = load(prices + k, STRIP) + (logarithm(load(scaling.masses + k, STRIP)) - ONE) * (blur / OCTAVE)
        store(prices + k, min(max(summed, -1e6), 1e6))  # even NaN becomes finite, as the searches for indices need
    for i in range(tree.n):
        for k in range(0, tree.width, STRIP):
            at = i * tree.width + k
            hashed = (arange(STRIP, int32) + at) * 1640531527
            noise = convert((hashed ^ hashed >> 15) * 1274126177, float32) * (jitter * 2.0**-31)
            store(table + at, load(table + at, STRIP) - load(prices + tree.height + k, STRIP) - prices[i] + noise)
