"""Answers that need all of a cell's runs in order: quantiles and the ROC curve."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis import scores
from demsweep.analysis.reading import MOST_HELD, Reading, check_sortable
from demsweep.cubes.moments import Floats

Counts = NDArray[np.int64]


def quantiles_of(reading: Reading, levels: Floats) -> tuple[Floats, Counts]:
    """(deciders, truths, levels, groups), and the runs as (deciders, truths, groups).

    A quantile is the least value that so large a share of the weight does not exceed. The points of a group are pooled,
    each with the same weight.
    """
    selection = reading.selection
    (groups, size), (_, deciders, truths, _) = selection.groups.shape, reading.shape
    check_sortable(size * selection.results.runs * truths)
    found, runs = np.full((deciders, truths, len(levels), groups), np.nan), np.zeros((deciders, truths, groups), int)
    step = max(1, MOST_HELD // (size * selection.results.runs * truths))
    for decider, index in enumerate(selection.deciders):
        own = replace(reading, selection=replace(selection, deciders=[index]))
        for start in range(0, groups, step):
            points = selection.groups[start : start + step]
            values, weights = np.zeros((2, truths, points.size, selection.results.runs))
            for piece in own.pieces(points.ravel()):
                into = slice(None), piece.places - start * size, slice(piece.runs.start, piece.runs.stop)
                values[into], weights[into] = piece.values[0, 0, :, 0], piece.weights[0, 0, :, 0]
            for truth, group in np.ndindex(truths, len(points)):
                x, w = (it[truth, group * size : (group + 1) * size] for it in (values, weights))
                runs[decider, truth, start + group] = fewest = (w > 0).sum(axis=1).min()
                if fewest:
                    found[decider, truth, :, start + group] = _quantiles(x, w, levels)
    return found, runs


def _quantiles(values: Floats, weights: Floats, levels: Floats) -> Floats:
    live = weights > 0
    if np.isnan(values).any():
        return np.full(len(levels), np.nan)
    if live.all() and weights.min() == weights.max():
        return np.quantile(values, levels, method="inverted_cdf")
    order = np.argsort(values[live])
    below = np.cumsum((weights / weights.sum(axis=1, keepdims=True))[live][order])
    return np.asarray(values[live][order[np.searchsorted(below, levels * below[-1] * (1 - 1e-12))]])


def roc_curves(reading: Reading) -> tuple[Floats, Counts]:
    """(deciders, hypotheses, false alarms, groups), and the runs as (deciders, groups)."""
    selection, labels = reading.selection, reading.measure.labels
    reading = replace(reading, measure=replace(reading.measure, labels={"hypothesis": labels["hypothesis"]}))
    _, deciders, _, hypotheses = reading.shape
    curves = np.empty((deciders, hypotheses, len(labels["false_alarm"]), len(selection.points)))
    runs = np.empty((deciders, len(selection.points)), int)
    for piece in reading.pieces():
        weights = np.broadcast_to(piece.weights, piece.values.shape)[:, :, 0, :, 0]
        for decider, index in np.ndindex(deciders, hypotheses):
            sides = weights[:, decider, index]
            live, evidence = sides.any(axis=0), piece.values[:, decider, 0, index, 0].sum(axis=0)
            runs[decider, piece.places] = live.sum()
            curves[decider, index, :, piece.places[0]] = scores.roc(
                evidence[live], sides[:, live], labels["false_alarm"]
            )
    return selection.grouped(curves).mean(axis=-1), selection.grouped(runs).min(axis=-1)
