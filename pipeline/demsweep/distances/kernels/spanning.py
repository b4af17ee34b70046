"""The spanning tree of least reduced cost, which shares most of its arcs with the optimal one.

A `table` holds the reduced costs in single precision, by row and then again by column, so that the arcs of any node
can be read as vectors. Its padding is infinite.
"""

import math
from typing import Any

from demsweep.distances.compiler.primitives import (
    Pointer,
    arange,
    float32,
    full,
    int32,
    least,
    lesser,
    load,
    reinterpret,
    store,
    where,
)
from demsweep.distances.kernels.costs import STRIP
from demsweep.distances.kernels.tree import Tree


def transpose(tree: Tree, table: Pointer) -> None:
    """Fill the table's second half from its first."""
    height, width = tree.height, tree.width
    for first in range(0, height, STRIP):
        for j in range(tree.m):
            for i in range(first, first + STRIP, 4):
                old, new = table + i * width + j, table + height * (width + j) + i
                new[0], new[1], new[2], new[3] = old[0], old[width], old[2 * width], old[3 * width]


def _arcs_of(tree: Tree, table: Pointer, node: int) -> Any:
    """The costs of a node's arcs, the node at the other end of the first, and their padded count."""
    is_row = node < tree.height
    start = node * tree.width if is_row else (tree.width + node - tree.height) * tree.height
    return table + start, tree.height if is_row else 0, tree.width if is_row else tree.height


def lower_reach(tree: Tree, table: Pointer, node: int, surcharge: float, reach: Pointer) -> None:
    """Bring each node's `reach` down to the cost of its arc from this one, with the surcharge."""
    costs, first, count = _arcs_of(tree, table, node)
    for k in range(0, count, STRIP):
        store(reach + first + k, lesser(load(costs + k, STRIP) + surcharge, load(reach + first + k, STRIP)))


def cheapest(costs: Pointer, surcharges: Pointer, count: int) -> Any:
    """The first index at which the sum of the two is least."""
    best, strip = full(STRIP, math.inf, float32), full(STRIP, 0, int32)
    for k in range(0, count, STRIP):
        sums = load(costs + k, STRIP) + load(surcharges + k, STRIP)
        strip, best = where(sums < best, k, strip), min(sums, best)
    return least(where(best == least(best), strip + arange(STRIP, int32), count))


def nearest_neighbour(tree: Tree, table: Pointer, node: int, surcharges: Pointer) -> Any:
    """The node to which this one's arc is cheapest, with that node's surcharge."""
    costs, first, count = _arcs_of(tree, table, node)
    return first + cheapest(costs, surcharges + first, count)


def cheapest_tree(tree: Tree, table: Pointer, descent: Pointer, work: Pointer) -> None:
    """Set the parents, by Prim's method, and list each node after its parent.

    Every row's cheapest arc is in the tree. So a column joins along with the rows whose favourite it is, and the
    search for the nearest node runs only once for each column.
    """
    size, reach = tree.root, work
    # As surcharges, each of these bars the nodes that the other admits.
    outside, inside = work + size, work + 2 * size
    # `ring` links each column with those rows. A column is its own favourite.
    ring, favourite = reinterpret(work + 3 * size, int32), reinterpret(work + 4 * size, int32)
    for k in range(0, size, STRIP):
        store(reach + k, full(STRIP, math.inf, float32))
        store(outside + k, full(STRIP, 0.0, float32))
        store(inside + k, full(STRIP, math.inf, float32))
        store(ring + k, arange(STRIP, int32) + k)
        store(favourite + k, arange(STRIP, int32) + k)
    for row in range(tree.n):
        column = favourite[row] = nearest_neighbour(tree, table, row, outside)
        ring[row], ring[column] = ring[column], row
    count, entry, above = 0, 0, tree.root
    while True:
        first, column = count, favourite[entry]
        count = _attach(tree, entry, above, descent, count)
        if column != entry:
            count = _attach(tree, column, entry, descent, count)
        row = ring[column]
        while row != column:
            if row != entry:
                count = _attach(tree, row, column, descent, count)
            row = ring[row]
        if count == tree.n + tree.m:
            return
        for at in range(first, count):
            outside[descent[at]], inside[descent[at]] = math.inf, 0.0
            lower_reach(tree, table, descent[at], 0.0, reach)
        entry = cheapest(reach, outside, size)
        above = nearest_neighbour(tree, table, entry, inside)


def _attach(tree: Tree, node: int, above: int, descent: Pointer, count: int) -> int:
    tree.parent[node], descent[count] = above, node
    return count + 1
