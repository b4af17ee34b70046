"""Intervals that cover even where errors are so rare that none was seen."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demsweep.analysis.estimates import Baseline, Means, means, variances
from demsweep.analysis.ranges import Seen
from demsweep.analysis.reading import Reading
from demsweep.analysis.selection import number
from demsweep.cubes.moments import Floats
from demsweep.errors import InputError


@dataclass(frozen=True)
class Bounded:
    """Means, with the least and the greatest value that a run can have at each point."""

    means: Means
    least: Floats
    greatest: Floats


@dataclass(frozen=True)
class Interval:
    """Arrays (deciders, truths, labels, groups)."""

    value: Floats
    stderr: Floats
    low: Floats
    high: Floats


def checked_level(level: Any) -> float:
    if not 0.5 <= (value := number(level, "level")) < 1:
        raise InputError(f"level: {value:g} is not allowed. Give a chance from 0.5 to below 1, such as 0.95.")
    return value


def bounded_means(reading: Reading) -> Bounded:
    if reading.measure.bounds is not None:
        least, greatest = (np.full(len(reading.selection.points), it) for it in reading.measure.bounds)
        return Bounded(means(reading), least, greatest)
    seen = Seen(reading)
    return Bounded(means(reading, seen.watch(replace(reading, also=("component", "decision")))), *seen.range())


def interval(bounded: Bounded, tail: float, baseline: Baseline = None) -> Interval:
    """Each end is wrong with a chance of at most `tail`."""
    found, least, greatest = bounded.means, bounded.least, bounded.greatest
    selection, value, variance = found.reading.selection, found.value, variances(found, baseline)
    stderr, share, row_effect = np.sqrt(variance), found.heaviest, np.zeros(())
    if selection.results.recipe.get("table"):
        from demsweep.analysis.holdout import holdout_effects

        more, row_effect, row_share = holdout_effects(found, baseline)
        variance, share = variance + more, np.maximum(share, row_share)

    def averaged(array: Floats) -> Floats:
        return np.asarray(selection.grouped(array).mean(axis=-1))

    with np.errstate(invalid="ignore"):
        mean = found.mean
        if baseline is not None:
            points = np.repeat(baseline, selection.groups.shape[1])
            mean = mean - np.take_along_axis(mean, points[None, None, None, None], axis=1)
            value = value - np.take_along_axis(value, baseline[None, None, None], axis=0)
            least, greatest = least - greatest, greatest - least
        if found.reading.measure.terms > 1:  # any one run counts for a single term, whose own bounds are unknown
            down = up = averaged(((greatest - least) * share).max(axis=0))
        else:
            down, up = (averaged(np.maximum(it, 0)[0] * share[0]) for it in (mean - least, greatest - mean))
        low = value - reach(variance, np.maximum(down, row_effect), tail)
        high = value + reach(variance, np.maximum(up, row_effect), tail)
    lowest, highest = found.reading.measure.bounds or (0, found.reading.measure.cap)
    if baseline is not None:
        lowest, highest = lowest - highest, highest - lowest
    low, high = (np.where(np.isinf(value), value, np.clip(it, lowest, highest)) for it in (low, high))
    return Interval(value, stderr, low, high)


def reach(variance: Floats, jump: Floats, tail: float) -> Floats:
    """How far the truth may lie to one side of an estimate that one run could move by `jump` to that side.

    The worst case is that all the variance comes from such jumps. Their number is then a Poisson count, whose exact
    limit this is. With none seen it is jump × log(1 / tail); with many it tends to the normal z × stderr.
    """
    from scipy.special import gammainccinv, ndtri

    with np.errstate(all="ignore"):
        count = np.where(variance > 0, variance / jump**2, 0)
        poisson = jump * (gammainccinv(np.minimum(count, 1e12) + 1, tail) - count)
        return np.where(np.isnan(variance), np.inf, np.where(count < 1e12, poisson, -ndtri(tail) * np.sqrt(variance)))
