"""Nodes that lie close enough for a search to see each peak of a likelihood.

A likelihood oscillates where the law's parameters do, as a tone's mean does with its frequency. So nodes are added
until every parameter is nearly straight from one to the next. That depends on the law alone, and not on any run.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.laws.continuum import Continuum, Unknown
from demsweep.laws.search import Floats

# As a share of a parameter's range. It gives a cosine at least 11 nodes in each period.
_MOST_BEND = 0.02
# No whole number of periods between two nodes looks straight at both of these shares of the gap.
_PROBES = ((3 - 5**0.5) / 2, 2**-0.5)
# A jump never gets straight.
_MOST_HALVINGS = 12
_MOST_NODES = 2**18
_VALUES_AT_ONCE = 2**21


def search_axes(continuum: Continuum) -> list[Floats]:
    """For each continuous unknown, its nodes and any more that the search needs."""
    if continuum.search_axes is None:
        axes: list[Floats] = []
        for unknown in continuum.continuous:
            axes.append(_refined(continuum, unknown, _MOST_NODES // math.prod(map(len, axes))))
        continuum.search_axes = axes
    return continuum.search_axes


def is_refined(continuum: Continuum) -> bool:
    pairs = zip(search_axes(continuum), continuum.continuous, strict=True)
    return any(len(axis) > len(unknown.nodes) for axis, unknown in pairs)


def _refined(continuum: Continuum, unknown: Unknown, room: int) -> Floats:
    # The others matter: an amplitude of 0 hides a frequency, and the highest order oscillates the most.
    settings = [
        {
            other.name: np.append(other.typical, [other.nodes.min(), other.nodes.max()])[[which]]
            for other in continuum.unknowns
        }
        for which in range(3 if len(continuum.unknowns) > 1 else 1)
    ]

    def parameters(x: Floats) -> Floats:
        found = (each({**others, unknown.name: x}) for others in settings for each in continuum.parameters)
        table = np.hstack([np.broadcast_to(own.reshape(len(own), -1), (len(x), own[0].size)) for own in found])
        return np.where(np.isfinite(table), table, np.nan)

    nodes = unknown.nodes
    with np.errstate(all="ignore"):
        for _ in range(_MOST_HALVINGS if continuum.parameters else 0):
            if not (bent := _bent_gaps(parameters, nodes)).any():
                break
            nodes = np.union1d(nodes, (nodes[:-1][bent] + nodes[1:][bent]) / 2)
            if len(nodes) > room:
                break
    if len(nodes) > room:
        raise InputError(
            f"the law changes so fast with the unknown {unknown.name!r} that {_MOST_NODES:,} nodes would not show "
            "every peak of its likelihood. Narrow the unknowns' ranges, list their `members`, or write the test as a "
            "statistic."
        )
    return nodes


def _bent_gaps(parameters: Callable[[Floats], Floats], nodes: Floats) -> NDArray[np.bool_]:
    """Whether some parameter strays from the straight line between two nodes. `parameters` gives (places, numbers)."""
    step = max(1, _VALUES_AT_ONCE // parameters(nodes[:1]).size)
    parts = [nodes[start : start + step + 1] for start in range(0, len(nodes) - 1, step)]
    ends = np.vstack([end.reduce(parameters(part)) for part in parts for end in (np.fmin, np.fmax)])
    least, greatest = np.fmin.reduce(ends), np.fmax.reduce(ends)
    allowed = _MOST_BEND * (greatest - least) + 1e-12 * np.maximum(np.abs(greatest), np.abs(least))
    bent = []
    for part in parts:
        at_nodes = parameters(part)
        strays = (
            parameters(part[:-1] + share * np.diff(part)) - at_nodes[:-1] - share * np.diff(at_nodes, axis=0)
            for share in _PROBES
        )
        bent.append(np.any([(np.abs(stray) > allowed).any(axis=1) for stray in strays], axis=0))
    return np.concatenate(bent)
