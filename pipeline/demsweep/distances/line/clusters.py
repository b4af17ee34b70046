"""Cuts a transport problem where a mixture's parts lie far apart.

Across such a gap the quantile function all but jumps. If both laws jump at one probability, rounding would carry a
trace of mass over the gap; and a narrow part far away needs a shift of its own to keep its digits.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from demsweep.distances.checks import EPSILON, Floats
from demsweep.distances.line.laws import LineLaw, LineNormal, chance, level_of
from demsweep.distances.line.mixtures import Blend, mix
from demsweep.distances.line.quadrature import PROBES


class Portion(LineLaw):
    """What remains of a law without the chances `below` and `above` at its ends. It offers quantiles only."""

    def __init__(self, whole: LineLaw, below: float, kept: float, above: float) -> None:
        self.whole, self.below, self.kept, self.above, self.shift = whole, below, kept, above, whole.shift
        self.has_fitted_tail = whole.has_fitted_tail
        # Just inside the cuts, so that a step which lies on one stays on its own side.
        ends = level_of(np.array([below, below + kept]), np.array([above + kept, above]))
        self._ends = np.sort(np.clip(ends, -700, 700) * (1 + np.sign(ends) * [8, -8] * EPSILON) + [1e-14, -1e-14])
        inner = whole.breaks[(whole.breaks > self._ends[0]) & (whole.breaks < self._ends[1])]
        under, over = _chances(inner)
        self.breaks = level_of(
            np.where(inner <= 0, under - below, kept + above - over) / kept,
            np.where(inner <= 0, kept + below - under, over - above) / kept,
        )

    def _in_whole(self, levels: Floats) -> Floats:
        under, over = _chances(levels)
        return np.asarray(np.clip(level_of(self.below + self.kept * under, self.above + self.kept * over), *self._ends))

    def quantile(self, levels: Floats) -> Floats:
        return self.whole.quantile(self._in_whole(levels))

    def tail(self, x: Floats, upper: Any) -> Floats:
        return np.clip((self.whole.tail(x, upper) - np.where(upper, self.above, self.below)) / self.kept, 0, 1)

    @cached_property
    def probed(self) -> Floats:
        levels, trusted = self._in_whole(PROBES), PROBES[np.isfinite(self.whole.probed)]
        return np.where((levels >= trusted[0]) & (levels <= trusted[-1]), self.whole.quantile(levels), np.nan)


def matched_portions(a: LineLaw, b: LineLaw) -> Iterator[tuple[float, LineLaw, LineLaw]]:
    """Shares of the mass in order, each with the portion of a and the portion of b that hold it."""
    first, second = _clusters(a), _clusters(b)
    i = j = 0
    left, used, passed = [first[0][0], second[0][0]], [0.0, 0.0], 0.0
    while i < len(first) and j < len(second):
        # By how much a's cluster outlasts b's. From the top if that is the shorter way, lest a faint end be lost.
        later = sum(weight for weight, _ in first[i + 1 :]), sum(weight for weight, _ in second[j + 1 :])
        excess, size = (
            (later[1] - later[0], max(later)) if max(later) < 0.5 else (left[0] - left[1], passed + min(left))
        )
        excess = 0.0 if abs(excess) <= 8 * EPSILON * size else excess
        share, rest = left[1] if excess > 0 else left[0], (max(excess, 0.0), max(-excess, 0.0))
        yield share, _portion(first[i][1], used[0], share, rest[0]), _portion(second[j][1], used[1], share, rest[1])
        i, j, passed = i + (excess <= 0), j + (excess >= 0), passed + share
        for side, (clusters, at) in enumerate(((first, i), (second, j))):
            used[side] = used[side] + share if rest[side] else 0.0
            left[side] = rest[side] or (clusters[at][0] if at < len(clusters) else 0.0)


def _portion(law: LineLaw, below: float, kept: float, above: float) -> LineLaw:
    total = below + kept + above
    return Portion(law, below / total, kept / total, above / total) if below or above else law


def _chances(levels: Floats) -> tuple[Floats, Floats]:
    near = chance(levels)
    return np.where(levels <= 0, near, 1 - near), np.where(levels <= 0, 1 - near, near)


def _clusters(law: LineLaw) -> list[tuple[float, LineLaw]]:
    """In order, the groups of parts that have no mass to speak of in common, with their weights."""
    if not isinstance(law, Blend):
        return [(1.0, law)]
    hulls = np.array([_hull(part) for part in law.parts]) + law.offsets[:, None]
    order = np.argsort(hulls[:, 0])
    gaps = np.flatnonzero(hulls[order[1:], 0] > np.maximum.accumulate(hulls[order[:-1], 1]))
    if not len(gaps):
        return [(1.0, law)]
    found = []
    for group in np.split(order, gaps + 1):
        parts, weights = [law.parts[k] for k in group], law.weights[group]
        found.append((float(weights.sum()), mix(parts, weights / weights.sum()) if len(parts) > 1 else parts[0]))
    return found


def _hull(law: LineLaw) -> Any:
    if isinstance(law, LineNormal):
        return -38 * law.scale, 38 * law.scale
    return np.where(np.isfinite(law.probed[[0, -1]]), law.probed[[0, -1]], law.support)
