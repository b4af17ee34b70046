"""Weighted means and their standard errors, from summaries that merge.

Summaries of 16 runs are merged pairwise, up a tree that the runs' indices alone fix. So a surface has the same bits
however the runs were cut into blocks, provided that blocks are a power of two long.

A summary's last axis holds: runs, Σw, mean, Σw², Σw²(x − mean), Σw²(x − mean)².
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

FIELDS = 6
_LEAF = 16


def summarise(values: Floats, done: NDArray[np.int64], weights: Floats | None = None) -> Floats:
    """A summary of the first `done` values in each row. NaN marks a failed run, which does not count."""
    rows, length = values.shape
    counts = np.clip(done[:, None] - np.arange(0, length, _LEAF), 0, _LEAF).astype(float)
    live = np.ones((), bool) if (done == length).all() else np.arange(length) < done[:, None]
    if (failed := np.isnan(values) & live).any():
        live = live & ~failed
        counts -= failed.reshape(rows, -1, _LEAF).sum(axis=2)

    def leaves(array: Floats, fill: float) -> Floats:
        # With the leaf's runs on the first axis, each sum is sixteen long vector additions in a fixed order.
        kept = array if live.ndim == 0 else np.where(live, array, fill)
        return kept.reshape(rows, -1, _LEAF).transpose(2, 0, 1).copy()

    def total(array: Floats) -> Floats:
        return np.asarray(sum(array[1:], array[0]))

    x = leaves(values, 0.0)
    w = (
        None
        if weights is None and live.ndim == 0
        else leaves(np.ones(values.shape) if weights is None else weights, 0.0)
    )
    with np.errstate(all="ignore"):
        infinite = np.isinf(x).any(axis=0)
        # Measured from its first value, a constant leaf has a spread of exactly 0.
        first = x[0].copy() if w is None else np.take_along_axis(x, (w > 0).argmax(axis=0)[None], axis=0)[0]
        x -= first
        mass, squared_mass = (counts, counts) if w is None else (total(w), total(w * w))
        offset = total(x if w is None else w * x) / np.where(mass > 0, mass, 1)
        x -= offset
        if w is not None:
            x *= w
        mean = np.where(infinite, np.inf, first + offset)
        fields = [counts, mass, mean, squared_mass, total(x if w is None else w * x), total(x * x)]
    return _merged(np.stack(fields).transpose(0, 2, 1))


def merge_all(summaries: Floats) -> Floats:
    """Merge along the first axis."""
    return _merged(np.moveaxis(summaries, -1, 0))


def mean_and_stderr(summary: Floats) -> tuple[Floats, Floats]:
    """With equal weights the standard error is sd/√n."""
    runs, mass, mean, _, _, squares = np.moveaxis(summary, -1, 0)
    with np.errstate(all="ignore"):
        stderr = np.sqrt(np.maximum(squares, 0) * runs / (runs - 1)) / mass
    return np.where(runs > 0, mean, np.nan), np.where((runs > 1) & np.isfinite(mean), stderr, np.nan)


def _merged(fields: Floats) -> Floats:
    """One summary from (fields, summaries, ...). With the fields first, each step works on long vectors."""
    while fields.shape[1] > 1:
        if fields.shape[1] % 2:
            fields = np.concatenate([fields, np.zeros_like(fields[:, :1])], axis=1)
        fields = _merge(fields[:, 0::2].copy(), fields[:, 1::2].copy())
    return np.moveaxis(fields[:, 0], 0, -1).copy()


def _merge(a: Floats, b: Floats) -> Floats:
    with np.errstate(all="ignore"):
        mass = a[1] + b[1]
        mean = np.where(np.isinf(a[2]) | np.isinf(b[2]), np.inf, a[2] + (b[2] - a[2]) * (b[1] / mass))
        first, second = np.zeros_like(mass), np.zeros_like(mass)
        for side in (a, b):
            moved = side[2] - mean
            first += side[4] + moved * side[3]
            second += side[5] + moved * (2 * side[4] + moved * side[3])
    merged = np.stack([a[0] + b[0], mass, mean, a[3] + b[3], first, second])
    return merged if a[0].all() and b[0].all() else np.where(b[0] == 0, a, np.where(a[0] == 0, b, merged))
