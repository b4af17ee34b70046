"""The basis of a transport problem with a full table of costs: a spanning tree, its flows and its potentials."""

from typing import NamedTuple

from demsweep.distances.compiler.primitives import Pointer, Vector, arange, float64, full, int64, store
from demsweep.distances.kernels.costs import STRIP
from demsweep.distances.kernels.masses import WHOLE


class Tree(NamedTuple):
    """By node: `n` rows padded to `height`, then `m` columns padded to `width`, then a root that stands for no point.

    A node keeps the arc to its parent, and flow runs from rows to columns. The tree is *feasible* if no flow is
    negative and only rows' arcs are empty, which rules out cycling.
    """

    n: int
    m: int
    height: int
    width: int
    root: int
    quanta: Pointer
    parent: Pointer
    depth: Pointer
    following: Pointer  # with `preceding`, threads the nodes in depth-first order
    preceding: Pointer
    flow: Pointer
    arc_cost: Pointer
    potential: Pointer
    remainder: Pointer  # of the potential, beyond a double's precision


def node_at(tree: Tree, at: int) -> int:
    """The node of a point, counted without the padding."""
    return at if at < tree.n else at - tree.n + tree.height


def is_point(tree: Tree, first: int) -> Vector:
    """Which nodes of the strip from `first` on are not padding."""
    return arange(STRIP, int64) + first < (tree.n if first < tree.height else tree.height + tree.m)


def plant(tree: Tree, descent: Pointer) -> None:
    """Set the thread, depths and flows from the parents. `descent` lists the nodes, each after its parent."""
    for k in range(0, tree.root + 1, STRIP):
        store(tree.flow + k, full(STRIP, WHOLE, int64))  # so that padding is never infeasible
        store(tree.potential + k, full(STRIP, 0.0, float64))
        store(tree.remainder + k, full(STRIP, 0.0, float64))
    tree.depth[tree.root], count = 0, tree.n + tree.m
    _link(tree, tree.root, tree.root)
    for at in range(count):
        node = descent[at]
        above = tree.parent[node]
        tree.depth[node], tree.flow[node] = tree.depth[above] + 1, tree.quanta[node]
        _link(tree, node, tree.following[above])
        _link(tree, above, node)
    for at in range(count):
        node = descent[count - 1 - at]
        tree.flow[tree.parent[node]] -= tree.flow[node]


def set_potentials(tree: Tree, cost: Pointer, detour: float, careful: bool) -> None:
    """Give each of the tree's arcs a reduced cost of 0. Mass that goes by way of the root costs `detour`."""
    node = tree.following[tree.root]
    while node != tree.root:
        row, column = min(node, tree.parent[node]), max(node, tree.parent[node])
        if column == tree.root:
            tree.arc_cost[node] = 0.0 if node < tree.height else detour
        else:
            tree.arc_cost[node] = cost[row * tree.width + column - tree.height]
        _inherit(tree, node, careful)
        node = tree.following[node]


def push(tree: Tree, row: int, column: int, moved: int) -> None:
    """Change the flows on the path between two nodes, as if `moved` went straight from one to the other."""
    while row != column:
        from_row = tree.depth[row] > tree.depth[column]
        node = row if from_row else column
        tree.flow[node] += -moved if int(node < tree.height) == int(from_row) else moved
        above = tree.parent[node]
        row, column = above if from_row else row, column if from_row else above


def rehang(tree: Tree, node: int, above: int, leaving: int, flow: int, cost: float, careful: bool) -> None:
    """Hang `node` below `above`, and turn round its chain of parents as far as `leaving`."""
    anchor, head, last, depth = above, node, -1, tree.depth[above]
    while True:
        old_parent, old_depth = tree.parent[node], tree.depth[node]
        depth += 1
        tree.parent[node], tree.depth[node] = above, depth
        tree.flow[node], flow = flow, tree.flow[node]
        tree.arc_cost[node], cost = cost, tree.arc_cost[node]
        _inherit(tree, node, careful)
        end, below = node, tree.following[node]
        while tree.depth[below] > old_depth:
            tree.depth[below] += depth - old_depth
            _inherit(tree, below, careful)
            end, below = below, tree.following[below]
        _link(tree, tree.preceding[node], below)
        if last >= 0:
            _link(tree, last, node)
        last = end
        if node == leaving:
            break
        node, above = old_parent, node
    _link(tree, last, tree.following[anchor])
    _link(tree, anchor, head)


def _link(tree: Tree, first: int, second: int) -> None:
    tree.following[first], tree.preceding[second] = second, first


def _inherit(tree: Tree, node: int, careful: bool) -> None:
    """A potential comes afresh from the parent's, so that rounding does not pile up from pivot to pivot."""
    cost, above = tree.arc_cost[node], tree.potential[tree.parent[node]]
    high = cost - above
    if careful:
        part = high - cost
        low = (cost - (high - part)) - (above + part) - tree.remainder[tree.parent[node]]
        tree.potential[node] = high + low
        tree.remainder[node] = low - (tree.potential[node] - high)
    else:
        tree.potential[node] = high
