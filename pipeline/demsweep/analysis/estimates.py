"""Means and their variances, in two passes over the runs.

Grid points and deciders share their random numbers, so only runs are independent of each other. A run's influence is
its share of an estimate's error, summed over all the points, terms and deciders that it enters. The variance is the sum
of the squared influences. For one unweighted mean, that is sd²/n.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.reading import MOST_HELD, Piece, Reading
from demsweep.cubes.moments import Floats

Baseline = NDArray[np.intp] | None
"""For each group of points, the decider whose values are subtracted from everyone's."""


@dataclass(frozen=True)
class Means:
    """Arrays are (terms, deciders, truths, labels, points). The properties are (deciders, truths, labels, groups)."""

    reading: Reading
    mean: Floats
    mass: Floats
    count: NDArray[np.int64]
    heaviest: Floats
    """The largest share of the weight that one run has."""

    @property
    def value(self) -> Floats:
        return np.asarray(self.reading.selection.grouped(self.mean.sum(axis=0)).mean(axis=-1))

    @property
    def runs(self) -> NDArray[np.int64]:
        return np.asarray(self.reading.selection.grouped(self.count.sum(axis=0)).min(axis=-1))


def means(reading: Reading, pieces: Iterator[Piece] | None = None) -> Means:
    total, mass, count, heaviest = np.zeros((4, *reading.shape, len(reading.selection.points)))
    with np.errstate(all="ignore"):
        for piece in pieces or reading.pieces():
            total[..., piece.places] += (piece.values * piece.weights).sum(axis=-1)
            mass[..., piece.places] += piece.weights.sum(axis=-1)
            count[..., piece.places] += (piece.weights > 0).sum(axis=-1)
            heaviest[..., piece.places] = np.maximum(heaviest[..., piece.places], piece.weights.max(axis=-1))
        return Means(reading, total / mass, mass, count.astype(np.int64), heaviest / mass)


def variances(found: Means, baseline: Baseline = None) -> Floats:
    """Of `found.value`, or of its differences from the baseline. NaN if a mean is not finite or has one run only."""
    reading, selection = found.reading, found.reading.selection
    size, rows = selection.groups.shape[1], reading.shape[1:]
    squares = np.zeros((*rows, len(selection.groups)))
    with np.errstate(all="ignore"):
        if not selection.averages:
            for piece in reading.pieces():
                own = influences(found, piece, found.mean[..., piece.places, None], baseline)
                squares[..., piece.places] += np.einsum("...r,...r->...", own, own)
        for groups in batches(reading, reading.span) if selection.averages else ():
            pieces = reading.pieces(selection.groups[groups].ravel())
            for _, of_range in groupby(pieces, lambda it: it.runs.start // reading.span):
                summed = np.zeros((groups.stop - groups.start, *rows, reading.span))
                for piece in of_range:
                    own = influences(found, piece, found.mean[..., piece.places, None], baseline)
                    first = piece.runs.start % reading.span
                    for index, group in enumerate(piece.places // size - groups.start):
                        summed[group, ..., first : first + len(piece.runs)] += own[..., index, :]
                squares[..., groups] += np.einsum("g...r,g...r->...g", summed, summed)
        value, fewest = found.value, selection.grouped(found.count.min(axis=0)).min(axis=-1)
        squares[squares * fewest < (1e-14 * value) ** 2] = 0  # what rounding leaves of a constant
    return np.where(np.isfinite(value) & (fewest > 1), squares, np.nan)


def influences(found: Means, piece: Piece, centre: Floats, baseline: Baseline) -> Floats:
    """(deciders, truths, labels, points, runs)."""
    size, count = found.reading.selection.groups.shape[1], found.count[..., piece.places]
    own = piece.values - centre
    own *= piece.weights
    own *= (np.sqrt(count / (count - 1)) / found.mass[..., piece.places] / size)[..., None]
    summed: Floats = own[0] if len(own) == 1 else own.sum(axis=0)
    if baseline is not None:
        summed -= np.moveaxis(summed[baseline[piece.places // size], :, :, np.arange(len(piece.places))], 0, 2)
    return summed


def batches(reading: Reading, length: int) -> Iterator[slice]:
    """Groups of points, so many at a time that memory holds `length` numbers for each of their estimates."""
    count, step = len(reading.selection.groups), max(1, MOST_HELD // (math.prod(reading.shape[1:]) * length))
    return (slice(start, min(start + step, count)) for start in range(0, count, step))
