"""The primal simplex method: from a feasible tree to an optimal one."""

import math
from typing import Any

from demsweep.distances.compiler.primitives import (
    Pointer,
    Vector,
    bits,
    first_bit,
    float64,
    full,
    least,
    load,
    sqrt,
    watch,
)
from demsweep.distances.kernels.costs import STRIP
from demsweep.distances.kernels.masses import WHOLE
from demsweep.distances.kernels.tree import Tree, push, rehang


def improve(tree: Tree, cost: Pointer, tolerance: float, careful: bool, stop: Pointer) -> None:
    """Bring in the best arc of each block of rows, until a whole round of the rows offers none."""
    n, width, i, idle = tree.n, tree.width, 0, 0
    block = int(sqrt(n / width) * 2.5) + 1
    while idle < n and not watch(stop):
        best, row = -tolerance, -1
        for _ in range(block):
            lowest = full(STRIP, math.inf, float64)
            for k in range(0, width, STRIP):
                lowest = min(_offers(tree, cost + i * width, i, k, careful), lowest)
            reduced = least(lowest) - (0.0 if careful else tree.potential[i])
            row, best = i if reduced < best else row, min(reduced, best)
            i = i + 1 if i + 1 < n else 0
        idle = idle + block if row < 0 else 0
        if row >= 0:
            column = _best_column(tree, cost + row * width, row, width, careful)
            _pivot(tree, row, tree.height + column, cost[row * width + column], careful)


def _offers(tree: Tree, costs: Pointer, i: int, k: int, careful: bool) -> Vector:
    """A strip of a row's reduced costs; unless careful, before the row's own potential is taken off."""
    potentials = load(tree.potential + tree.height + k, STRIP)
    if not careful:
        return load(costs + k, STRIP) - potentials
    remainders = load(tree.remainder + tree.height + k, STRIP) + tree.remainder[i]
    # The markup exceeds the rounding of this line, so an arc that seems to gain does gain.
    return load(costs + k, STRIP) * (1 + 2e-15) - (potentials + tree.potential[i]) - remainders


def _best_column(tree: Tree, costs: Pointer, i: int, width: int, careful: bool) -> Any:
    best, strip = math.inf, 0
    for k in range(0, width, STRIP):
        lowest = least(_offers(tree, costs, i, k, careful))
        strip, best = k if lowest < best else strip, min(lowest, best)
    offers = _offers(tree, costs, i, strip, careful)
    return strip + first_bit(bits(offers == least(offers)))


def _pivot(tree: Tree, row: int, column: int, cost: float, careful: bool) -> None:
    # Climb to where the two ends meet. Flow falls on the rows' arcs above `row` and the columns' arcs above `column`.
    a, b, a_least, b_least, a_leaving, b_leaving = row, column, 2 * WHOLE, 2 * WHOLE, 0, 0
    while a != b:
        if tree.depth[a] > tree.depth[b]:
            if a < tree.height and tree.flow[a] < a_least:
                a_least, a_leaving = tree.flow[a], a
            a = tree.parent[a]
        else:
            if b >= tree.height and tree.flow[b] <= b_least:
                b_least, b_leaving = tree.flow[b], b
            b = tree.parent[b]
    moved = min(a_least, b_least)
    push(tree, row, column, moved)
    node, above, leaving = row, column, a_leaving
    if b_least <= a_least:
        node, above, leaving = column, row, b_leaving
    rehang(tree, node, above, leaving, moved, cost, careful)
