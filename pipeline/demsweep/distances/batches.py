"""One distance for each run of a sweep."""

from typing import Any

import numpy as np

from demsweep.distances.checks import Floats
from demsweep.distances.dispatch import between
from demsweep.distances.metric import Metric


def paired(xs: Floats, ys: Floats, metric: Metric) -> Floats:
    """Each run's set (runs, n, d) against its own sets (runs, L, m, d), as (runs, L)."""
    return np.array([[between(x, y, metric) for y in own] for x, own in zip(xs, ys, strict=True)]).reshape(ys.shape[:2])


def against(xs: Floats, operand: Any, metric: Metric, *, swapped: bool = False) -> Floats:
    """Each run's set (runs, n, d) against one operand, which comes first if `swapped`."""
    return np.array([between(operand, x, metric) if swapped else between(x, operand, metric) for x in xs])
