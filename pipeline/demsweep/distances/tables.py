"""Every operand of one collection against every operand of another."""

from typing import Any

import numpy as np

from demsweep.distances.checks import Floats
from demsweep.distances.dispatch import distance


def pairwise(xs: Any, ys: Any, order: float = 1, **options: Any) -> Floats:
    return np.array([[distance(x, y, order, **options) for y in ys] for x in xs])
