"""The front door: picks the exact method for a pair of operands."""

from typing import Any

import numpy as np

from demsweep.distances.metric import Metric
from demsweep.distances.operands import Gaussian, Mixture, Points, dimensions, masses_of, simplest
from demsweep.errors import InputError


def distance(a: Any, b: Any, order: float = 1, *, metric: str = "wasserstein", **options: Any) -> float:
    return between(a, b, Metric(metric, order, **options))


def why_undefined(a: Any, b: Any, metric: Metric) -> str | None:
    a, b = simplest(a), simplest(b)
    if dimensions(a) != dimensions(b):
        return "The operands differ in dimensions."
    if metric.name != "wasserstein":
        return f"The metric {metric.name!r} is not available yet."
    if dimensions(a) == 1 or (isinstance(a, Points) and isinstance(b, Points)):
        return None
    if metric.order == 2 and all(isinstance(v, Gaussian) or (isinstance(v, Points) and len(v.x) == 1) for v in (a, b)):
        return None
    return "No exact value exists for these operands."


def _quantiles(v: Any, u: Any) -> Any:
    from scipy import special

    if isinstance(v, Gaussian):
        return v.mean[0] + np.sqrt(v.cov[0, 0]) * special.ndtri(u)
    if isinstance(v, Points):
        at = np.argsort(v.x[:, 0])
        return v.x[at, 0][np.minimum(np.searchsorted(np.cumsum(masses_of(v)[at]), u), len(at) - 1)]
    if isinstance(v, Mixture):
        x = np.concatenate([_quantiles(part, u[::8]) for part in v.parts])
        return _quantiles(Points(x, np.repeat(v.weights, len(u[::8]))), u)
    return v.ppf(u)


def between(a: Any, b: Any, metric: Metric) -> float:
    a, b = simplest(a), simplest(b)
    if why := why_undefined(a, b, metric):
        raise InputError(why)
    p = metric.order
    if isinstance(a, Points) and isinstance(b, Points):
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial.distance import cdist

        x, y = (metric.ground._stretch(v.x) if metric.ground else v.x for v in (a, b))
        cost = cdist(x, y) ** p
        if a.weights is None and b.weights is None and (len(x) == len(y) or metric.unequal == "subset"):
            return float(cost[linear_sum_assignment(cost)].mean() ** (1 / p))
        import ot

        return float(ot.emd2(masses_of(a), masses_of(b), cost, numItermax=10**9) ** (1 / p))
    if dimensions(a) > 1 or (p == 2 and isinstance(a, Gaussian) and isinstance(b, Gaussian)):
        means, roots = [], []
        for v in (a, b):
            values, vectors = np.linalg.eigh(v.cov if isinstance(v, Gaussian) else np.zeros((v.dimensions,) * 2))
            means.append(v.mean if isinstance(v, Gaussian) else v.x[0])
            roots.append(vectors * np.sqrt(values.clip(0)))
        left, _, right = np.linalg.svd(roots[1].T @ roots[0])
        return float(np.hypot(np.linalg.norm(means[0] - means[1]), np.linalg.norm(roots[0] - roots[1] @ left @ right)))
    u = (np.arange(8192) + 0.5) / 8192
    return float(np.mean(np.abs(_quantiles(a, u) - _quantiles(b, u)) ** p) ** (1 / p))
