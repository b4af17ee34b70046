"""Divergences, each the integral of a function of two densities or masses p and q."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from demsweep.distances.checks import EPSILON, Floats
from demsweep.distances.line.expectation import expectation
from demsweep.distances.line.laws import LineLaw
from demsweep.distances.line.mixtures import seen_by
from demsweep.distances.metric import Metric
from demsweep.errors import InputError


def term(log_ratio: Floats, metric: Metric) -> Floats:
    """The integrand divided by p + q, from log(p / q)."""
    return _TERMS[metric.name](log_ratio) if metric.f is None else _given_term(log_ratio, metric.f)


def _kullback_leibler(log_ratio: Floats) -> Floats:
    # p log(p / q) - p + q, which is never negative, so that a small divergence is not lost among large terms.
    bounded = np.maximum(log_ratio, -800)
    return np.asarray(bounded / (1 + np.exp(-bounded)) - np.tanh(bounded / 2))


_TERMS: dict[str, Callable[[Floats], Floats]] = {
    "kl": _kullback_leibler,
    "symmetric-kl": lambda log_ratio: log_ratio * np.tanh(log_ratio / 2),
    "total-variation": lambda log_ratio: np.abs(np.tanh(log_ratio / 2)) / 2,
}


def apart(metric: Metric) -> float:
    """The divergence between laws that have nothing in common."""
    return float(term(np.array([-np.inf, np.inf]), metric).sum())


def between_masses(log_p: Floats, log_q: Floats, metric: Metric) -> Floats:
    """Summed along the last axis."""
    present = np.maximum(log_p, log_q) > -np.inf
    terms = term(np.where(present, log_p - log_q, 0), metric)
    return np.asarray(np.where(np.isinf(terms), terms, terms * (np.exp(log_p) + np.exp(log_q))).sum(axis=-1))


def between_laws(a: LineLaw, b: LineLaw, metric: Metric) -> float:
    return _under(a, b, 1, metric) + _under(b, a, -1, metric)


def _under(own: LineLaw, other: LineLaw, sign: int, metric: Metric) -> float:
    """The mean of the term under one of the two laws; `sign` is 1 if that law is p."""
    offset, result = other.shift - own.shift, 0.0
    alone = float(term(np.array([sign * np.inf]), metric)[0])
    if len(own.atoms):

        def at_atoms(x: Floats) -> Floats:
            return term(sign * (own.log_mass(x) - other.log_mass(seen_by(other, x, offset))), metric)

        result = float((at_atoms(own.atoms) * own.masses).sum()) + own.mean_beyond_atoms(at_atoms)
    overhang = np.nan_to_num((np.array(own.support) - other.support - offset) * [-1, 1], nan=0).max()
    if alone == math.inf and overhang > 2 * EPSILON * (abs(own.shift) + abs(other.shift)):
        return math.inf
    if own.smooth is None:
        return result
    if other.smooth is None:
        return result + own.smooth[0] * alone

    def function(x: Floats) -> tuple[Floats, Floats]:
        ratios = own.log_density(x) - other.log_density(x - offset)
        return term(sign * ratios, metric), ratios

    value = expectation(own.smooth[1], function, other.landmarks + offset)
    if math.isnan(value):
        raise InputError("scipy gives NaN for the density of one of the laws. Check its parameters.")
    return result + own.smooth[0] * value


def _given_term(log_ratio: Floats, f: Callable[[Any], Any]) -> Floats:
    """f(r) / (1 + r). Past ratios of e to the ±300, it goes on as it does there: level, linear or exponential."""
    bounded = np.clip(log_ratio, -300, 300)
    anchors = np.array([-100, -200, -300, 100, 200, 300, 0])
    ratios = np.exp(np.concatenate([anchors, np.nan_to_num(bounded).ravel()]))
    try:
        values = np.asarray(f(ratios), dtype=np.float64)
    except TypeError as error:
        raise InputError(f"`f` must take an array of ratios, as numpy's functions do; it raised: {error}") from error
    if values.shape != ratios.shape or np.isnan(values).any() or abs(values[6]) > 1e-12:
        raise InputError("`f` must give one number for each positive ratio in an array, and f(1) must be 0.")
    values = values / (1 + ratios)
    result = np.where(np.isnan(log_ratio), np.nan, values[7:].reshape(log_ratio.shape))
    for sign, (near, middle, far) in ((-1, values[:3]), (1, values[3:6])):
        if far == math.inf or far - middle > 1e-6 * max(abs(far), 1):
            steps = (sign * log_ratio - 300) / 100
            onward = (
                far * (far / middle) ** steps if far - middle > 1000 * (middle - near) else far + (far - middle) * steps
            )
            result = np.where(steps > 0, math.inf if far == math.inf else onward, result)
    return result
