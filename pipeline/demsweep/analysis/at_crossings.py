"""What `solve` derives from a crossing, the x at which a curve reaches its target value.

`gaps` gives the distance between two deciders' crossings, as in "0.8 dB more than the baseline", and `values_at` reads
a second measure at a crossing. A row is one curve of an `Along`, and a step lies between two neighbouring grid values.
With `is_whole` the axis is a count, and crossings are rounded up.

Either result has an error of its own, and one from the crossing. A reach is the distance from an estimate to one end of
its interval. The two errors' reaches are combined by their correlation, separately below and above, which keeps their
skew (Zou and Donner, "Construction of confidence limits about effect measures", 2008). A bend, the allowance for the
error of interpolation, is a bias and not noise, so it is added in full.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.along import Along
from demsweep.analysis.crossings import Crossing
from demsweep.analysis.interpolating import Curve
from demsweep.analysis.joint_errors import joint_errors
from demsweep.cubes.moments import Floats


class Estimate(NamedTuple):
    value: float = math.nan
    low: float = math.nan
    high: float = math.nan
    noise: float = math.nan
    """The width that the interval would have if the interpolation were exact."""


def gaps(
    curves: Along, crossings: Sequence[Crossing], baselines: NDArray[np.intp], tail: float, *, is_whole: bool
) -> list[Estimate]:
    """Each row's crossing minus its baseline's. `baselines` gives, for each row, the row of the baseline decider."""
    crosses = np.array([item.gradient is not None for item in crossings])
    estimates = [Estimate(0, 0, 0, 0) if item else Estimate() for item in crosses & crosses[baselines]]
    rows = np.flatnonzero(crosses & crosses[baselines] & (baselines != np.arange(len(crossings))))
    of_rows = curves.sums(rows, [_gradient(crossings[row]) for row in rows.tolist()])
    of_baselines = curves.sums(baselines[rows], [-_gradient(crossings[row]) for row in baselines[rows]])
    for row, correlation, least in zip(rows.tolist(), *joint_errors(of_rows, of_baselines, tail), strict=True):
        estimates[row] = gap_between(crossings[row], crossings[baselines[row]], correlation, least, is_whole=is_whole)
    return estimates


def gap_between(
    crossing: Crossing, baseline: Crossing, correlation: float, least: float, *, is_whole: bool
) -> Estimate:
    """One crossing less another. `correlation` is that of their errors, and `least` is the least reach."""
    reaches = crossing.at - crossing.noise_low, crossing.noise_high - crossing.at
    down, up = _combine_reaches(
        reaches, (baseline.at - baseline.noise_low, baseline.at - baseline.noise_high), correlation, least
    )
    bends = np.array(
        [
            crossing.noise_low - crossing.low + baseline.high - baseline.noise_high,
            crossing.high - crossing.noise_high + baseline.noise_low - baseline.low,
        ]
    )
    gap = crossing.at - baseline.at
    bends = np.where(
        np.isfinite(bends), np.fmin(bends, _shared_bend(crossing, baseline, abs(gap) + max(down, up))), bends
    )
    low, high = gap - down - bends[0], gap + up + bends[1]
    if is_whole:  # rounding both up moves their difference to a whole number on either side
        gap = round_up(crossing.at) - round_up(baseline.at)
        low = max(np.floor(low), round_up(crossing.low) - round_up(baseline.high))
        high = min(np.ceil(high), round_up(crossing.high) - round_up(baseline.low))
    return Estimate(gap, low, high, down + up)


def _shared_bend(crossing: Crossing, baseline: Crossing, gap: float) -> float:
    """A tighter bend for the gap of two crossings in the same step, or infinity if there is none.

    Two curves of similar shape have similar errors of interpolation, which mostly cancel. What remains is the error in
    their difference, and in the slope that turns that difference into a gap. `gap` bounds the gap's size.
    """
    first, second = crossing.step, baseline.step
    if not (first and second and first.is_smooth and second.is_smooth and np.array_equal(first.x, second.x)):
        return math.inf
    rise = min(first.rise, second.rise)
    of_each, of_difference = (
        max(first.allowance, second.allowance) / rise,
        first.allowance_of(first.y - second.y, abs(first.rise - second.rise)) / rise,
    )
    if crossing.is_geometric:
        return max(crossing.high, baseline.high) * first.width * of_difference + gap * of_each * (4 + first.width)
    return first.width * of_difference + gap * of_each * 4


def values_at(
    curves: Along,
    crossings: Sequence[Crossing],
    second_curves: Along,
    pairs: NDArray[np.intp],
    tail: float,
    *,
    is_whole: bool,
) -> list[Estimate]:
    """For each pair of a row of `curves` and a row of `second_curves`, the second's value at the first's crossing.

    `pairs` is (pairs, 2), with -1 for no row.
    """
    scale, estimates, readable = second_curves.scale(), [Estimate()] * len(pairs), {}
    for index, (row, other_row) in enumerate(pairs):
        if min(row, other_row) < 0:
            continue
        curve = Curve(second_curves.x, second_curves.bands[other_row], scale)
        if curve.spans(crossings[row].at):
            readable[index] = curve, crossings[row]
    rows, other_rows = pairs[list(readable)].T
    with np.errstate(all="ignore"):
        at_crossing = second_curves.sums(
            other_rows, [curve.gradient(crossing.at) for curve, crossing in readable.values()]
        )
        moved = curves.sums(
            rows,
            [
                curve.slope(crossing.noise_low, crossing.noise_high) * _gradient(crossing)
                for curve, crossing in readable.values()
            ],
        )
        errors = joint_errors(at_crossing, moved, tail)
        for (index, (curve, crossing)), correlation, least in zip(readable.items(), *errors, strict=True):
            value, low, high, noise = value_at(curve, crossing, correlation, least, is_whole=is_whole)
            low, high = np.clip([low, high], *second_curves.reader.measure.bounds)
            estimates[index] = Estimate(value, low, high, noise) if math.isfinite(value) else Estimate()
    return estimates


def value_at(curve: Curve, crossing: Crossing, correlation: float, least: float, *, is_whole: bool) -> Estimate:
    """A curve's value at a crossing, with an interval for its own error, the crossing's, and the interpolation's."""
    shown = round_up if is_whole else float
    if not (curve.spans(shown(crossing.low)) and curve.spans(shown(crossing.high))):  # nothing is known of it out there
        return Estimate(curve.read([shown(crossing.at)]).value[0], -math.inf, math.inf, math.inf)
    near = curve.read([crossing.at, crossing.noise_low, crossing.noise_high])
    value, before, after = near.value
    down, up = _combine_reaches((near.down[0], near.up[0]), (before - value, after - value), correlation, least)
    noisy, wide = (
        curve.read_between(crossing.noise_low, crossing.noise_high),
        curve.read_between(crossing.low, crossing.high),
    )
    lowest, highest = min(noisy.value.min(), value), max(noisy.value.max(), value)
    bends = np.minimum(
        [
            max(lowest - wide.value.min(), 0) + wide.bend_down.max(),
            max(wide.value.max() - highest, 0) + wide.bend_up.max(),
        ],
        _bend_against(curve, crossing),
    )
    # The measure may have a trough or a peak between the ends of the crossing's interval.
    low = value - down - (near.value.min() - lowest) - bends[0]
    high = value + up + (highest - near.value.max()) + bends[1]
    if is_whole:  # the whole number is up to one further on, and is one of those that the interval holds
        value, change = (
            curve.read([shown(crossing.at)]).value[0],
            np.diff(curve.read([crossing.at, crossing.at + 1]).value)[0],
        )
        whole = curve.read_between(shown(crossing.low), shown(crossing.high))
        low = min(max(low + min(change, 0), (whole.value - whole.down - whole.bend_down).min()), value)
        high = max(min(high + max(change, 0), (whole.value + whole.up + whole.bend_up).max()), value)
    return Estimate(value, low, high, down + up)


def _bend_against(curve: Curve, crossing: Crossing) -> Floats:
    """The allowance down and up where two measures bend alike, so that the errors of their interpolations cancel.

    What is left is the error of the part of the curve that is not in proportion to the one that crosses.
    """
    (step, scale), crossed = curve.step_at(crossing.at), crossing.step
    if not (crossed and crossed.is_smooth and step.is_smooth and np.array_equal(step.x, crossed.x)):
        return np.full(2, np.inf)
    rest = step.y - crossed.y * (step.y[1] - step.y[0]) / (crossed.y[1] - crossed.y[0])
    allowance = step.allowance_of(rest, step.rise) * (1 + 4 * crossed.allowance / crossed.rise)
    value = curve.read([crossing.at]).value
    return np.abs(scale.back(scale.forth(value) + np.array([-allowance, allowance])) - value)


def _combine_reaches(
    reaches: Sequence[float], moves: Sequence[float], correlation: float, least: float
) -> tuple[float, float]:
    """The reaches down and up of an estimate that a crossing's error also moves. Neither is below `least`.

    `reaches` are its own, down and up. `moves` are its changes if the crossing is at the low or the high end of its
    interval. The `correlation` is that of its own error with the one that the crossing brings; NaN assumes the worst.
    """
    joined = []
    for side, reach in zip((-1, 1), reaches, strict=True):
        options = []
        for end, move in zip((-1, 1), moves, strict=True):
            if move * side > 0:
                # Past a peak of the measure, an end of the crossing's interval pulls against the general slope.
                signed = 1.0 if math.isnan(correlation) else correlation * side * end * np.sign(moves[1] - moves[0])
                square = reach**2 + move**2 + 2 * signed * reach * abs(move)
                options.append(math.sqrt(max(square, 0)) if math.isfinite(square) else math.inf)
        joined.append(float(np.fmax(max(options, default=reach), least)))
    return joined[0], joined[1]


def round_up(value: float) -> float:
    """The next whole number up, unless the value is whole but for rounding."""
    return float(np.ceil(value - 1e-9))


def _gradient(crossing: Crossing) -> Floats:
    assert crossing.gradient is not None
    return crossing.gradient
