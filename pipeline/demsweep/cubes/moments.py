"""Weighted means and their standard errors, from summaries that merge.

Summaries of 16 runs are merged pairwise, up a tree that the runs' indices alone fix. So a surface has the same bits
however the runs were cut into blocks, provided that blocks are a power of two long.

A summary's last axis holds: runs, Σw, mean, Σw², Σw²(x − mean), Σw²(x − mean)².

Where runs come in batches, each batch is a node of that tree, and six sums over the batches follow. With a batch's
runs n, weight W, mean m and its own last field Q, they are: Σn², ΣW², ΣW²(m − mean), ΣW²(m − mean)², ΣQ, ΣQ².

A sweep stores one summary for each block of runs, and `surface` merges those without reading the runs themselves.
"""

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.batches import Batches, BatchSums

Floats = NDArray[np.float64]

FIELDS, FIELDS_WITH_BATCHES = 6, 12
"""The length of a summary, without and with the sums over batches."""
_LEAF = 16
"""The runs in each leaf of the tree."""
_STRETCH = 1024
"""The most runs in the nodes of the tree that are first tested for being all 0."""


def summarise(
    values: Floats,
    done: NDArray[np.int64],
    weights: Floats | None = None,
    batches: Batches | None = None,
    first_run: int = 0,
) -> Floats:
    """The summaries (rows, fields) of the first `done` values in each row.

    NaN marks a failed run, which does not count.
    """
    first_batch = len(batches.of_run(first_run)) if batches else 0
    # Empty nodes change no sum, so the tree need only reach the runs that are done, and the first batch.
    reach = min(max(_LEAF, 1 << (int(done.max()) - 1).bit_length(), first_batch), values.shape[1])
    stretch = min(max(first_batch, _LEAF) if batches else _STRETCH, _STRETCH, reach)
    runs = np.clip(done[:, None] - np.arange(0, reach, stretch), 0, stretch)
    values = values[:, :reach].reshape(*runs.shape, stretch)

    # Where errors are rare, nearly every stretch has only losses of 0, and its summary needs no arithmetic.
    fields = np.zeros((FIELDS, *runs.shape))
    fields[[0, 1, 3]] = runs
    if (varies := (runs > 0) & (weights is not None or (values != 0).any(axis=2))).any():
        weights = None if weights is None else weights[:, :reach].reshape(values.shape)[varies]
        leaves = _leaves(values[varies], runs[varies], weights)
        fields[:, varies] = _merge_up_tree(leaves, None, range(0, stretch, _LEAF)).T

    summaries = _merge_up_tree(fields.transpose(0, 2, 1), batches, range(first_run, first_run + reach, stretch))
    # The sums over batches are 0 in a block that is shorter than its batch.
    return np.pad(summaries, [(0, 0), (0, FIELDS_WITH_BATCHES - summaries.shape[1])]) if batches else summaries


def _leaves(values: Floats, done: NDArray[np.int64], weights: Floats | None) -> Floats:
    """The summaries of each 16 runs, as (fields, leaves, rows)."""
    rows, length = values.shape
    counts = np.clip(done[:, None] - np.arange(0, length, _LEAF), 0, _LEAF).astype(float)
    live = np.ones((), bool) if (done == length).all() else np.arange(length) < done[:, None]
    if (failed := np.isnan(values) & live).any():
        live = live & ~failed
        counts -= failed.reshape(rows, -1, _LEAF).sum(axis=2)

    def by_leaf(array: Floats, fill: float) -> Floats:
        # With the leaf's runs on the first axis, each sum is sixteen long vector additions in a fixed order.
        filled = array if live.ndim == 0 else np.where(live, array, fill)
        return filled.reshape(rows, -1, _LEAF).transpose(2, 0, 1).copy()

    def total(array: Floats) -> Floats:
        return np.asarray(sum(array[1:], array[0]))

    x = by_leaf(values, 0.0)
    w = None  # while every run counts, with the weight 1
    if weights is not None or live.ndim > 0:
        w = by_leaf(np.ones(values.shape) if weights is None else weights, 0.0)
    with np.errstate(all="ignore"):
        infinite = np.isinf(x).any(axis=0)
        infinite_mean = x.sum(axis=0) if infinite.any() else np.inf  # of either sign, or NaN where both occur
        # Measured from its first value, a constant leaf has a spread of exactly 0.
        first = x[0].copy() if w is None else np.take_along_axis(x, (w > 0).argmax(axis=0)[None], axis=0)[0]
        x -= first
        mass, squared_mass = (counts, counts) if w is None else (total(w), total(w * w))
        offset = total(x if w is None else w * x) / np.where(mass > 0, mass, 1)
        x -= offset
        if w is not None:
            x *= w
        mean = np.where(infinite, infinite_mean, first + offset)
        fields = [counts, mass, mean, squared_mass, total(x if w is None else w * x), total(x * x)]
    return np.stack(fields).transpose(0, 2, 1)


def merge_all(summaries: Floats, batches: Batches | None = None, block_runs: int = _LEAF) -> Floats:
    """One summary from those along the first axis, which are of a cube's blocks from its first run on."""
    # The sweep may end early in its first batch, whose node the tree must still reach.
    runs = max(len(summaries) * block_runs, len(batches.of_run(0)) if batches else 0)
    return _merge_up_tree(np.moveaxis(summaries, -1, 0), batches, range(0, runs, block_runs))


def mean_and_stderr(summary: Floats, is_sharing: bool = False) -> tuple[Floats, Floats]:
    """A summary's mean and standard error.

    With equal weights that is sd/√n, unless the runs of a batch err together.
    """
    runs, mass, mean, _, _, squares, *of_batches = np.moveaxis(summary, -1, 0)
    with np.errstate(all="ignore"):
        if of_batches:
            runs_squared, _, _, between, within, within_squared = of_batches
            sums = BatchSums(runs, runs_squared, between, within, within_squared)
            squares = np.maximum(squares, sums.variance(squares, is_sharing))
        stderr = np.sqrt(np.maximum(squares, 0) * runs / (runs - 1)) / mass
    return np.where(runs > 0, mean, np.nan), np.where((runs > 1) & np.isfinite(mean), stderr, np.nan)


def _merge_up_tree(fields: Floats, batches: Batches | None, nodes: range) -> Floats:
    """One summary from (fields, summaries, ...). With the fields first, each step works on long vectors.

    `nodes` holds the first run of each summary.
    """
    if batches and len(batches.of_run(nodes.stop - 1)) < nodes.step:
        batches = None  # later batches are never shorter, so every batch lies inside one of these summaries
    starts = np.array(batches.starts(range(nodes.start, nodes.stop)) if batches else [], np.int64)
    lengths = np.array([len(batches.of_run(start)) for start in starts.tolist()] if batches else [], np.int64)
    while True:
        if len(whole := (starts[lengths == nodes.step] - nodes.start) // nodes.step):
            # The sums over batches are only added at the first level that has one, since they double a merge's work.
            fields = np.concatenate([fields, np.zeros((FIELDS_WITH_BATCHES - len(fields), *fields.shape[1:]))])
            fields[FIELDS:, whole] = _as_batches(fields[:, whole])
        if len(nodes) == 1:
            return np.moveaxis(fields[:, 0], 0, -1).copy()
        if fields.shape[1] % 2:
            fields = np.concatenate([fields, np.zeros_like(fields[:, :1])], axis=1)
        fields, nodes = _merge(fields[:, 0::2].copy(), fields[:, 1::2].copy()), nodes[::2]


def _as_batches(fields: Floats) -> list[Floats]:
    """The six fields of sums over batches, for summaries that are each of exactly one batch."""
    runs, mass, nothing, squares = fields[0], fields[1], np.zeros_like(fields[0]), fields[5]
    with np.errstate(over="ignore"):
        return [runs**2, mass**2, nothing, nothing, squares, squares**2]


def _merge(a: Floats, b: Floats) -> Floats:
    """The summaries (fields, ...) of the runs of both a and b."""

    def about(mean: Floats, field: int) -> list[Floats]:
        """The squared weights at this field, and the two sums that follow them, about the common mean."""
        first, second = np.zeros_like(mean), np.zeros_like(mean)
        for side in (a, b):
            moved = side[2] - mean
            first += side[field + 1] + moved * side[field]
            second += side[field + 2] + moved * (2 * side[field + 1] + moved * side[field])
        return [a[field] + b[field], first, second]

    # The fields are in the order of the module's docstring: 0 is the runs, 1 the weight and 2 the mean.
    with np.errstate(all="ignore"):
        mass = a[1] + b[1]
        mean = np.where(np.isinf(a[2]) | np.isinf(b[2]), a[2] + b[2], a[2] + (b[2] - a[2]) * (b[1] / mass))
        fields = [a[0] + b[0], mass, mean, *about(mean, 3)]
        if len(a) > FIELDS:
            fields += [a[6] + b[6], *about(mean, 7), a[10] + b[10], a[11] + b[11]]
    merged = np.stack(fields)
    return merged if a[0].all() and b[0].all() else np.where(b[0] == 0, a, np.where(a[0] == 0, b, merged))
