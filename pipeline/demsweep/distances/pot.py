"""POT as a second exact solver, which shares no solving code with ours.

POT's tolerances are absolute, it stops at a cap on its steps, and its own costs lose the gaps between far points. So
the costs are made here, in units of the result, and a plan counts only once its potentials prove it optimal.
"""

import math
import sys

import numpy as np
import ot
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from demsweep.distances.checks import EPSILON, Floats, shares
from demsweep.distances.launch import Indices, SetStack, room_for
from demsweep.distances.means import lengths_between, power_mean
from demsweep.distances.metric import Metric
from demsweep.errors import InputError

# How far above the proven lower bound a plan's cost may be, as a share.
TOLERANCE = 1e-9
BYTES_A_PAIR = 72
MOST_ATTEMPTS = 12


def between_sets_by_pot(x: SetStack, y: SetStack, metric: Metric) -> float:
    """Each stack holds one set, which the ground has placed already."""
    x, y = sorted((x, y), key=lambda stack: stack.size)
    a, b = _masses(x, y), _masses(y, x)
    if metric.unequal == "subset" and x.size < y.size:
        # A spare row takes the points that are left over, at no cost.
        lengths = np.vstack([_lengths(x, y, metric), np.zeros(y.size)])
        a, b = np.append(np.ones(x.size), y.size - x.size), np.ones(y.size)
        return _transport(lengths, a, b, metric.order) * math.pow(y.size / x.size, 1 / metric.order)
    if x.rows.shape[1] > 1 or metric.categories:
        return _transport(_lengths(x, y, metric), a, b, metric.order)
    plan = ot.emd_1d(x.rows[:, 0], y.rows[:, 0], a, b, metric="cityblock", dense=False)
    real = _is_real(plan.data, plan.row, plan.col, a, b)
    lengths = lengths_between(x.rows[plan.row[real]], y.rows[plan.col[real]], 1, 1.0)
    return power_mean(lengths, plan.data[real], metric.order)


def _masses(own: SetStack, other: SetStack) -> Floats:
    """Whole numbers where that is possible, so that flows add up exactly."""
    if own.weights is None and other.weights is None:
        return np.full(own.size, float(other.size))
    return shares(np.ones(own.size) if own.weights is None else own.weights)


def _lengths(x: SetStack, y: SetStack, metric: Metric) -> Floats:
    room_for(x.size, y.size, BYTES_A_PAIR * x.size * y.size)
    numeric = x.rows.shape[1] - metric.categories
    sizes = np.abs(np.concatenate([x.rows, y.rows]))
    if metric.categories or sizes.max() > 1e140 or sizes.min(where=sizes > 0, initial=1) < 1e-130:
        return np.array([lengths_between(point, y.rows, numeric, metric.mismatch) for point in x.rows])
    return np.asarray(cdist(x.rows, y.rows))


def _transport(lengths: Floats, a: Floats, b: Floats, order: float) -> float:
    # Capping the costs keeps one far point from blurring the rest, and any bound on capped costs holds for true ones.
    unit, cap, best = float(lengths.max()), 1e3, np.inf
    if unit == 0:
        return 0.0
    for _ in range(MOST_ATTEMPTS if unit < np.inf else 0):
        with np.errstate(over="ignore", invalid="ignore"):
            costs = np.minimum((lengths / unit) ** order, cap)
            plan, log = ot.emd(a, b, costs, numItermax=sys.maxsize, log=True)
        if log["warning"]:
            break
        rows, columns = np.nonzero(plan)
        real = _is_real(plan[rows, columns], rows, columns, a, b)
        rows, columns = rows[real], columns[real]
        flows = plan[rows, columns] / a.sum()
        value = power_mean(lengths[rows, columns], flows, order)
        if value == 0:
            return value
        if costs[rows, columns].max() == cap:
            cap *= 100
        elif _excess(costs, log["v"], rows, columns, flows) < TOLERANCE * (value / unit) ** order:
            return value
        unit = best = min(value, best)
    raise InputError(
        "POT gave no plan that its potentials prove optimal, since the costs or weights span too many orders of "
        "magnitude. Leave out `solver`."
    )


def _is_real(flows: Floats, rows: Indices, columns: Indices, a: Floats, b: Floats) -> NDArray[np.bool_]:
    """What only the rounding of weights made counts as no flow, however far it goes."""
    rounding = 8 * EPSILON * a.sum() * np.sqrt(len(a) + len(b))
    return np.asarray(flows > np.minimum(rounding, 1e-6 * np.minimum(a[rows], b[columns])))


def _excess(costs: Floats, potentials: Floats, rows: Indices, columns: Indices, flows: Floats) -> float:
    """At most how much cheaper any other plan is, by the columns' potentials, with their rounding."""
    offers = costs - potentials
    missed = offers[rows, columns] - offers.min(axis=1)[rows]
    return float(flows @ (missed + 4 * EPSILON * np.abs(potentials[columns])))
