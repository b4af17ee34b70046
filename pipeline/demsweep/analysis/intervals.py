"""Intervals that cover even where errors are so rare that none was seen."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demsweep.analysis.arguments import number
from demsweep.analysis.estimates import Contrast, errors
from demsweep.analysis.named import Named, apply, maximum, where
from demsweep.analysis.ranges import RangedMeans
from demsweep.cubes.moments import Floats
from demsweep.errors import InputError

_ROUNDING = 1e-13


@dataclass(frozen=True)
class Interval:
    value: Named
    stderr: Named
    low: Named
    high: Named

    @property
    def columns(self) -> dict[str, Named]:
        return {"stderr": self.stderr, "ci_low": self.low, "ci_high": self.high}


def checked_level(level: Any) -> float:
    if not 0.5 <= (value := number(level, "level")) < 1:
        raise InputError(f"level: {value:g} is not allowed. Give a chance from 0.5 to below 1, such as 0.95.")
    return value


def interval(ranged: RangedMeans, tail: float, contrast: Contrast | None = None) -> Interval:
    """Each end is wrong with a chance of at most `tail`."""
    found, measure = ranged.means, ranged.means.reading.measure
    spread = errors(found, contrast, extremes=measure.sorts or not ranged.is_shared)
    variance, share, row_effect = spread.variance, found.heaviest, Named(0.0)
    if found.reading.selection.results.recipe["table"]:
        from demsweep.analysis.holdout import holdout_effects

        more, row_effect, row_share = holdout_effects(found, contrast)
        variance, share = variance + more, maximum(share, row_share)
    with np.errstate(all="ignore"):
        value, (down, up), (lowest, highest) = found.value, _possible_jumps(ranged, share), measure.bounds
        met_down, met_up, slack = spread.lowest, spread.highest, Named(0.0)
        if contrast is not None:
            value, other = contrast.of(value), [jump.at(decider=contrast.baseline) for jump in (down, up)]
            down, up = (down + other[1], up + other[0]) if contrast.sign < 0 else (down + other[0], up + other[1])
            lowest, highest = (lowest - highest, highest - lowest) if contrast.sign < 0 else (2 * lowest, 2 * highest)
            # Deciders that seldom differ may so far have done so in one direction only.
            met_down = met_up = maximum(met_down, met_up)
            if not ranged.is_shared:  # two ways to compute one number must tie
                size = (
                    Named(1.0)
                    if measure.is_ratio
                    else found.summarised(maximum(abs(ranged.least), abs(ranged.greatest)))
                )
                slack = _ROUNDING * found.averaged(where(np.isfinite(size), size, 0.0))
        if not ranged.is_shared:
            down, up = (where(variance > 0, 0.0, jump) for jump in (down, up))
        low = value - slack - apply(reach, variance, maximum(maximum(down, met_down), row_effect), tail)
        high = value + slack + apply(reach, variance, maximum(maximum(up, met_up), row_effect), tail)
    low, high = (where(np.isinf(value), value, apply(np.clip, end, lowest, highest)) for end in (low, high))
    return Interval(value, np.sqrt(spread.variance), low, high)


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


def _possible_jumps(ranged: RangedMeans, share: Named) -> tuple[Named, Named]:
    """How far one run, with this share of the weight, could move each value down and up."""
    found, by_group = ranged.means, ranged.means.averaged
    if found.reading.measure.is_ratio:  # of two variances, which have no bounds
        return Named(0.0), Named(0.0)
    if found.reading.measure.terms > 1:  # any one run counts for a single term, whose own bounds are unknown
        either = by_group(((ranged.greatest - ranged.least) * share).max("term"))
        return either, either
    down, up = maximum(found.mean - ranged.least, 0) * share, maximum(ranged.greatest - found.mean, 0) * share
    if found.reading.measure.summary != "mean":
        now = found.summarised(found.mean)
        down, up = now - found.summarised(found.mean - down), found.summarised(found.mean + up) - now
    return by_group(down), by_group(up)
