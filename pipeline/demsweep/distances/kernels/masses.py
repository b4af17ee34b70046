"""Weights as whole numbers with equal totals, so that flows add up exactly."""

from typing import Any

from demsweep.distances.compiler.primitives import Pointer

WHOLE = 2**61


def quantise(weights: Pointer, count: int, quanta: Pointer, corrections: Pointer) -> None:
    """Share out `WHOLE` quanta, at least one each. A point's quanta times its correction is its true share."""
    heaviest, summed, lost, left = 0, 0.0, 0.0, WHOLE
    for i in range(count):
        heaviest = i if weights[i] > weights[heaviest] else heaviest
    for i in range(count):
        corrections[i] = weights[i] / weights[heaviest]
        term = corrections[i] - lost
        lost, summed = (summed + term - summed) - term, summed + term  # Kahan's sum
    for i in range(count):
        share = corrections[i] * (WHOLE / summed)
        quanta[i] = max(int(share), 1)
        corrections[i] = share / quanta[i]
        left -= quanta[i]
    quanta[heaviest] += left


def true_flow(flow: int, i: int, j: int, quanta: Pointer, corrections: Pointer, points: int) -> Any:
    """The mass that a flow stands for. What only rounding made counts as none, however far it goes."""
    lighter = i if quanta[i] < quanta[j] else j
    return 0.0 if flow < 2048 + 2 * points and flow < quanta[lighter] >> 20 else flow * corrections[lighter]
