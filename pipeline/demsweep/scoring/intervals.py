"""Standard errors and intervals of a mean over runs that may come in groups."""

import numpy as np
from scipy.special import stdtrit

from demsweep.scoring.sets import Floats, Ints

LEVEL = 0.95


def standard_error(values: Floats, groups: Ints) -> float:
    """sd/√n where each run is its own group, and its cluster-robust counterpart otherwise. NaN for one group."""
    totals = np.bincount(groups, values - values.mean())
    if len(totals) < 2:
        return np.nan
    return float(np.sqrt(totals @ totals * len(totals) / (len(totals) - 1)) / len(values))


def half_width(values: Floats, groups: Ints, *, doubt: float, step: float) -> float:
    """Half of Student's interval for the mean.

    `doubt` is the variance of the sum that is owed to not knowing the labels. Two more losses of size `step` are
    imagined, since a handful of errors says little about how often errors come.
    """
    count = int(groups.max()) + 1
    if count < 2:
        return np.inf
    variance = standard_error(values, groups) ** 2 + (doubt + 2 * step**2) / len(values) ** 2
    return float(stdtrit(count - 1, (1 + LEVEL) / 2) * np.sqrt(variance))
