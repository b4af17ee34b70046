"""Where along the cube's dimension `run` each of a table's runs stands.

Errors are summed over the points that share a place, and only then squared. That is right whether or not those runs
depend on each other. So one id has the same place at every point, and ids that never meet at a point may share one:
a cube is then no longer than its fullest scenario needs, even if every scenario has ids of its own.
"""

from typing import NamedTuple

import numpy as np

from demsweep.importing.keys import Ints, dense, joined


class Places(NamedTuple):
    of_runs: Ints
    cluster_lengths: Ints | None
    """Each cluster is a range of places, the same at every point. The longest comes first."""


def place_runs(points: Ints, ids: Ints, clusters: Ints | None) -> Places:
    """All three have an entry for each run."""
    if clusters is None:
        return Places(_packed(dense(ids)[0], points), None)
    # Clusters that share a range are paired off by their size, so that little of it stays empty.
    by_size = np.argsort(np.argsort(-np.bincount(clusters), kind="stable"))[clusters]
    part_of_run, firsts = joined([by_size, points])
    ranges = _packed(by_size[firsts], points[firsts])[part_of_run]
    within = _packed(joined([by_size, ids])[0], part_of_run)
    lengths = np.zeros(ranges.max() + 1, np.int64)
    np.maximum.at(lengths, ranges, within + 1)
    order, starts = np.argsort(-lengths, kind="stable"), np.empty_like(lengths)
    starts[order] = lengths[order].cumsum() - lengths[order]
    return Places(starts[ranges] + within, lengths[order])


def _packed(units: Ints, sites: Ints) -> Ints:
    """A small number for each distinct pair of a unit and a site: the same for one unit, and no two alike at a site.

    Units that are at the very same sites form a lot, which gets a range of numbers. The widest lots go first.
    """
    degrees, by_unit = np.bincount(units), sites[np.argsort(units, kind="stable")]
    firsts = degrees.cumsum() - degrees
    # Sums of random 64-bit numbers tell sets of sites apart.
    tokens = np.random.default_rng(0).integers(2**64, size=sites.max() + 1, dtype=np.uint64)
    sums = np.add.reduceat(tokens[by_unit], firsts)
    _, leaders, lots, counts = np.unique(sums, return_index=True, return_inverse=True, return_counts=True)
    is_shared = degrees[leaders] > 1
    of_shared = (is_shared[lots] & (leaders[lots] == np.arange(len(lots))))[units]
    shared_lots, shared_sites = lots[units[of_shared]], sites[of_shared]
    is_alone = np.bincount(shared_sites, minlength=len(tokens))[shared_sites] == 1
    contested = np.unique(shared_lots[~is_alone])
    starts, free = np.zeros(len(leaders), np.int64), np.zeros(len(tokens), np.int64)
    is_settled = ~np.isin(shared_lots, contested)
    free[shared_sites[is_settled]] = counts[shared_lots[is_settled]]
    for lot in contested[np.lexsort([leaders[contested], -degrees[leaders[contested]]])].tolist():
        own = by_unit[firsts[leaders[lot]] :][: degrees[leaders[lot]]]
        starts[lot] = free[own].max()
        free[own] = starts[lot] + counts[lot]
    starts[~is_shared] = free[by_unit[firsts[leaders[~is_shared]]]]
    ranks = np.empty_like(lots)
    ranks[np.argsort(lots, kind="stable")] = np.arange(len(lots)) - np.repeat(counts.cumsum() - counts, counts)
    return np.asarray((starts[lots] + ranks)[units])
