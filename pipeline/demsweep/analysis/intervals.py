"""Confidence intervals that keep their level even where errors are so rare that none was seen.

The usual z × stderr is 0 for a rate with no event. So each end here also allows for a jump, the most that one more run
could move the estimate that way. `reach` turns a variance and a jump into the distance from the estimate to that end. A
contrast is each decider's difference from a baseline decider, or its sum with it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from demsweep.analysis.arguments import number
from demsweep.analysis.estimates import Contrast, Errors, errors
from demsweep.analysis.measures.base import Measure
from demsweep.analysis.named import Named, apply, maximum, minimum, where
from demsweep.analysis.ranges import RangedMeans
from demsweep.cubes.moments import Floats
from demsweep.errors import InputError

_ROUNDING = 1e-13
"""The relative error that floating-point arithmetic may leave in a mean."""
# How `_seen_jumps` extends the largest jump under a heavy tail: from what multiple of an exponential tail's largest
# jump, by what factor at most, and in full up to how many units that carry the variance.
# Set by simulation, on lognormal, Pareto and Student tails and against normal and exponential ones.
_LIGHT_TAIL, _MOST_EXTENSION, _FEW_CARRIERS = 1.25, 3, 8


@dataclass(frozen=True)
class Interval:
    """An estimate with its standard error, and the two ends of its interval."""

    value: Named
    stderr: Named
    low: Named
    high: Named
    lasting: Named = field(default_factory=lambda: Named(0.0))
    """The variance that more runs would leave, such as that of a calibrated threshold."""

    @property
    def columns(self) -> dict[str, Named]:
        return {"stderr": self.stderr, "ci_low": self.low, "ci_high": self.high}


def checked_level(level: Any) -> float:
    if not 0.5 <= (value := number(level, "level")) < 1:
        raise InputError(f"level: {value:g} is not allowed. Give a chance from 0.5 to below 1, such as 0.95.")
    return value


def interval(
    ranged: RangedMeans, tail: float, contrast: Contrast | None = None, errors: Callable[..., Errors] = errors
) -> Interval:
    """The interval of an estimate or of its contrasts. Each end is wrong with a chance of at most `tail`.

    Each end lies at the `reach` of the variance and of the largest jump that one run could give the estimate to that
    side. `errors` gives the variance, and may be replaced for runs whose dependence the cube does not show.
    """
    estimate, measure = ranged.means, ranged.means.reader.measure
    results = estimate.reader.selection.results
    key = None if contrast is None else (contrast.baseline.values.tobytes(), contrast.sign)
    remembered = ranged.by_contrast.setdefault(key, {})
    if "errors" not in remembered:
        needs_extremes = measure.sorts or not ranged.is_shared or results.batches is not None
        remembered["errors"] = errors(estimate, contrast, extremes=needs_extremes)
    spread = remembered["errors"]
    variance, lasting = spread.interval_variance(tail), spread.of_thresholds
    share, row_effect = estimate.heaviest, Named(0.0)
    if results.recipe["table"]:  # the runs resample the finite rows of a [data] table
        from demsweep.analysis.holdout import holdout_effects
        from demsweep.analysis.sampled_classes import class_distance_variance

        if "holdout" not in remembered:
            remembered["holdout"] = holdout_effects(estimate, contrast)
            remembered["classes"] = class_distance_variance(estimate, contrast)
        of_holdout, row_effect, row_share = remembered["holdout"]
        of_table = of_holdout + remembered["classes"]
        variance, lasting, share = variance + of_table, lasting + of_table, maximum(share, row_share)
    with np.errstate(all="ignore"):
        # `down` and `up` are the jumps that a run could make, and `seen_down` and `seen_up` those that runs did make.
        value, slack = estimate.value, Named(0.0)
        lowest, highest = measure.bounds
        down, up = _possible_jumps(ranged, share)
        seen_down, seen_up = _seen_jumps(ranged, spread)
        if contrast is not None:
            value = contrast.of(value)
            baseline_down, baseline_up = down.at(decider=contrast.baseline), up.at(decider=contrast.baseline)
            if contrast.sign < 0:
                down, up = down + baseline_up, up + baseline_down
                lowest, highest = lowest - highest, highest - lowest
            else:
                down, up = down + baseline_down, up + baseline_up
                lowest, highest = 2 * lowest, 2 * highest
            # Deciders that seldom differ may so far have done so in one direction only.
            seen_down = seen_up = maximum(seen_down, seen_up)
            if not ranged.is_shared:
                slack = _rounding_slack(ranged)
        if spread.is_sharing.any():
            down, up = (jump * _runs_as_one(spread, estimate.fewest) for jump in (down, up))
        if not ranged.is_shared:
            down, up = (where(variance > 0, 0.0, jump) for jump in (down, up))
        low = value - slack - apply(reach, variance, maximum(maximum(down, seen_down), row_effect), tail)
        high = value + slack + apply(reach, variance, maximum(maximum(up, seen_up), row_effect), tail)
        if contrast is None:
            high = _upper_end_on_log_scale(measure, value, high, spread)
    low, high = (where(np.isinf(value), value, apply(np.clip, end, lowest, highest)) for end in (low, high))
    return Interval(value, np.sqrt(spread.variance), low, high, lasting)


def _upper_end_on_log_scale(measure: Measure, value: Named, high: Named, spread: Errors) -> Named:
    """The upper end `high`, raised where the measure errs by a factor and not by an amount.

    A reach of r times the value's height above its `origin` becomes a factor of exp(r) on that height.
    """
    widening = Named(1.0)
    if measure.is_ratio:  # the measure is the ratio less 1
        origin, relative_reach, applies = -1, (high - value) / (value + 1), value > -1
    elif measure.bounds == (0, math.inf):  # few batches give a size, such as a variance, only to within a factor
        origin, relative_reach, applies = 0, high / value - 1, spread.is_sharing & (value > 0) & np.isfinite(high)
        if measure.centre:  # a spread about the batches' own mean lacks one batch's worth of the variance
            widening = (spread.units / (spread.units - 1)) ** 0.5
    else:
        return high
    factor = np.exp(relative_reach) * widening
    return where(applies, (value - origin) * factor + origin, high)


def _rounding_slack(ranged: RangedMeans) -> Named:
    """How far rounding alone may move a difference. Two ways to compute one number must tie."""
    estimate = ranged.means
    if estimate.reader.measure.is_ratio:
        size = Named(1.0)
    else:
        size = estimate.measure_from_mean(maximum(abs(ranged.least), abs(ranged.greatest)))
    return _ROUNDING * estimate.group_mean(where(np.isfinite(size), size, 0.0))


def reach(variance: Floats, jump: Floats | float, tail: float) -> Floats:
    """How far the truth may lie to one side of an estimate that one run could move by `jump` to that side.

    The worst case is that all the variance comes from such jumps. Their number is then a Poisson count, whose exact
    limit this is. With none seen it is jump × log(1 / tail); with many it tends to the normal z × stderr.
    """
    from scipy.special import gammainccinv, ndtri

    with np.errstate(all="ignore"):
        count = np.where(variance > 0, variance / np.square(jump), 0)
        poisson = jump * (gammainccinv(np.minimum(count, 1e12) + 1, tail) - count)
        return np.where(np.isnan(variance), np.inf, np.where(count < 1e12, poisson, -ndtri(tail) * np.sqrt(variance)))


def _seen_jumps(ranged: RangedMeans, spread: Errors) -> tuple[Named, Named]:
    """How far one run or batch could move each value down and up, to judge by those that were made.

    The largest of n moves with an exponential tail is about log n times their mean. Where it is much more, the tail is
    heavy, and the runs that were not made hold larger ones yet. That matters less as more units carry the variance.
    """
    measure = ranged.means.reader.measure
    if ranged.is_shared and not measure.sorts:  # the whole range is allowed for already
        return where(spread.is_sharing, spread.lowest, 0.0), where(spread.is_sharing, spread.highest, 0.0)
    if all(map(math.isfinite, measure.bounds)):
        return spread.lowest, spread.highest

    def extend_for_heavy_tail(jump: Named) -> Named:
        excess = apply(np.clip, jump / (_LIGHT_TAIL * spread.typical * np.log(spread.units)), 1, _MOST_EXTENSION) - 1
        carriers = maximum(spread.of_runs, spread.of_batches) / jump**2
        return jump * (apply(np.nan_to_num, excess * minimum(_FEW_CARRIERS / carriers, 1)) + 1)

    return extend_for_heavy_tail(spread.lowest), extend_for_heavy_tail(spread.highest)


def _runs_as_one(spread: Errors, runs: Named) -> Named:
    """How many runs move together: the design effect, or a whole batch where no run has differed from another."""
    effect = where(spread.of_runs > 0, maximum(spread.of_batches / spread.of_runs, 1), runs / spread.units)
    return where(spread.is_sharing, effect, 1.0)


def _possible_jumps(ranged: RangedMeans, share: Named) -> tuple[Named, Named]:
    """How far one run, with this share of the weight, could move each value down and up."""
    estimate, by_group = ranged.means, ranged.means.group_mean
    if estimate.reader.measure.is_ratio:  # of two variances, which have no bounds
        return Named(0.0), Named(0.0)
    if estimate.reader.measure.terms > 1:  # any one run counts for a single term, whose own bounds are unknown
        either = by_group(((ranged.greatest - ranged.least) * share).max("term"))
        return either, either
    down, up = maximum(estimate.mean - ranged.least, 0) * share, maximum(ranged.greatest - estimate.mean, 0) * share
    if estimate.reader.measure.summary != "mean":
        current = estimate.measure_from_mean(estimate.mean)
        down, up = (
            current - estimate.measure_from_mean(estimate.mean - down),
            estimate.measure_from_mean(estimate.mean + up) - current,
        )
    return by_group(down), by_group(up)
