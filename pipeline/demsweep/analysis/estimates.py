"""Means and their variances, in two passes over the runs.

Grid points and deciders share their random numbers, so only runs are independent of each other. A run's influence is
its share of an estimate's error, summed over all the points, terms and deciders that it enters. The variance is the sum
of the squared influences. For one unweighted mean, that is sd²/n.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby
from typing import Any

import numpy as np

from demsweep.analysis import thresholds
from demsweep.analysis.named import Named, where
from demsweep.analysis.reading import MeasureReader, Piece


@dataclass(frozen=True)
class Contrast:
    """Every decider's value less that of a baseline, or with the sign 1, plus it."""

    baseline: Named
    """The decider, for each group of points."""
    sign: int = -1

    def of(self, array: Named) -> Named:
        other = array.at(decider=self.baseline)
        return array - other if self.sign < 0 else array + other


@dataclass(frozen=True)
class Means:
    """The fields are by term and point. `value`, `runs` and `left_out` are by group."""

    reading: MeasureReader
    mean: Named
    mass: Named
    count: Named
    heaviest: Named
    """The largest share of the weight that one run has."""
    unused: Named
    """The runs that failed or were NaN."""
    threshold_move: Named

    @cached_property
    def value(self) -> Named:
        with np.errstate(all="ignore"):
            return self.reading.selection.by_group(self.summarised(self.mean.sum("term")))

    @property
    def runs(self) -> Named:
        return self.reading.selection.by_group(self.count.sum("term"), np.min)

    @property
    def left_out(self) -> Named:
        return self.reading.selection.by_group(self.unused.sum("term"), np.max)

    def summarised(self, mean: Named) -> Named:
        """The measure at each point, were this the mean of the runs' values."""
        if self.reading.measure.summary == "mean":
            return mean
        return (mean * self.count / (self.count - 1) if self.reading.measure.summary == "sd" else mean) ** 0.5

    @cached_property
    def slope(self) -> Named:
        """Of a group's value against the mean at one of its points."""
        share = 1 / self.reading.selection.group_size
        if self.reading.measure.summary == "mean":
            return Named(share)
        return where(self.mean > 0, share * self.summarised(self.mean) / (2 * self.mean), 0.0)

    @cached_property
    def leverage(self) -> Named:
        """What turns a run's weighted distance from the mean into its influence."""
        return (self.count / (self.count - 1)) ** 0.5 / self.mass * self.slope


@dataclass(frozen=True)
class Errors:
    """By group."""

    variance: Named
    """NaN if a mean is not finite or has one run only."""
    lowest: Named
    highest: Named
    """The most that one run moved the estimate down and up, or 0 if that was not asked for."""


def means(reading: MeasureReader, watch: Callable[[Piece], None] | None = None, *, also: tuple[str, ...] = ()) -> Means:
    """`watch` is shown every piece, with the variables in `also`."""
    if reading.measure.summary == "sd" and reading.centre is None:
        plain = replace(reading, measure=replace(reading.measure, summary="mean"))
        reading = replace(reading, centre=means(plain).mean)
    terms = {"term": reading.measure.terms} if reading.measure.terms > 1 else {}
    sizes = {**terms, **reading.sizes, "point": len(reading.selection.points)}
    total, mass, heaviest = (Named.full(sizes, 0.0) for _ in range(3))
    is_calibrated = thresholds.depends_on_threshold(reading)
    is_weighted = "run_weight" in reading.selection.results.variables
    count, unused, moved = Named.full(sizes, 0), Named.full(sizes, 0), Named.full(sizes, 0.0)
    with np.errstate(all="ignore"):
        for piece in replace(reading, also=(*also, *thresholds.VARIABLES * is_calibrated)).pieces():
            total.merge(
                np.add, (piece.values * piece.weights if is_weighted else piece.values).sum("run"), point=piece.places
            )
            mass.merge(np.add, weight := piece.weights.sum("run"), point=piece.places)
            count.merge(np.add, (piece.weights > 0).sum("run") if is_weighted else weight, point=piece.places)
            heaviest.merge(np.maximum, piece.weights.max("run") if is_weighted else weight > 0, point=piece.places)
            if piece.left_out is not None:
                unused.merge(np.add, piece.left_out.sum("run"), point=piece.places)
            if is_calibrated:
                moves = thresholds.threshold_moves(reading, piece)
                moved.merge(np.add, (moves * piece.weights).sum("run"), point=piece.places)
            if watch:
                watch(piece)
        return Means(reading, total / mass, mass, count, heaviest / mass, unused, moved / mass)


def errors(found: Means, contrast: Contrast | None = None, *, extremes: bool = False) -> Errors:
    """Of `found.value`, or of its contrasts."""
    selection = found.reading.selection
    squares, lowest, highest = (Named.full(found.value.sizes, 0.0) for _ in range(3))
    with np.errstate(all="ignore"):
        for groups, summed in _influences_by_group(found, contrast):
            squares.merge(np.add, summed.squares("run"), group=groups)
            if extremes:
                lowest.merge(np.maximum, -summed.min("run"), group=groups)
                highest.merge(np.maximum, summed.max("run"), group=groups)
        fewest = selection.by_group(found.count.min("term"), np.min)
        is_constant = squares * fewest < (1e-14 * found.value) ** 2  # but for rounding
        squares = where(is_constant, 0.0, squares)
        if found.reading.measure.summary == "sd" and contrast is None and not selection.averages:
            squares = _variance_of_sd(found.value, squares, fewest)
        variance = squares + _threshold_variance(found, contrast)
    return Errors(where(np.isfinite(found.value) & (fewest > 1), variance, np.nan), lowest, highest)


def influences(found: Means, piece: Piece, centre: Named, contrast: Contrast | None) -> Named:
    """Of each run at each of the piece's points."""
    own = piece.values - centre
    if not piece.is_plain:
        own *= piece.weights
    own *= found.leverage.at(point=piece.places)
    own = own.sum("term")
    if contrast is None:
        return own
    baseline = contrast.baseline.at(group=piece.places // found.reading.selection.group_size).rename(group="point")
    if contrast.sign < 0:
        own -= own.at(decider=baseline)
    else:
        own += own.at(decider=baseline)
    return own


def _influences_by_group(found: Means, contrast: Contrast | None) -> Iterator[tuple[Any, Named]]:
    """Some groups, and the influences of some runs on them."""
    reading, size = found.reading, found.reading.selection.group_size

    def of(piece: Piece) -> Named:
        return influences(found, piece, found.mean.at(point=piece.places), contrast)

    if size == 1:
        yield from ((piece.places, of(piece).rename(point="group")) for piece in reading.pieces())
        return
    for groups in reading.batches(reading.span):
        for _, same_range in groupby(reading.pieces(groups), lambda piece: piece.runs.span.start // reading.span):
            summed = Named.full({**reading.sizes, "group": groups.stop - groups.start, "run": reading.span}, 0.0)
            for piece in same_range:
                first = piece.runs.span.start % reading.span
                into = summed.at(run=slice(first, first + len(piece.runs.span))).to("group", *reading.sizes, "run")
                for group, own in zip(piece.places // size, of(piece).to("point", *reading.sizes, "run"), strict=True):
                    into[group - groups.start] += own
            yield groups, summed


def _variance_of_sd(sd: Named, observed: Named, runs: Named) -> Named:
    """Morris's formula, which is for normal decisions, unless the runs show that their tails are surely heavier."""
    normal = sd**2 / (2 * (runs - 1))
    return where(observed > normal * (1 + 3 * np.sqrt(6 / runs)), observed, normal)


def _threshold_variance(found: Means, contrast: Contrast | None) -> Named:
    """One decider's thresholds err together over the grid, and those of two deciders independently."""
    variance = found.reading.selection.by_group(found.threshold_move.sum("term") * found.slope, np.sum) ** 2
    if contrast is None:
        return variance
    is_baseline = Named(np.arange(found.reading.sizes["decider"]), "decider") == contrast.baseline
    return where(is_baseline, 0.0, variance + variance.at(decider=contrast.baseline))
