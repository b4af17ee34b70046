"""Thresholds of a log-likelihood ratio that hold the false-alarm probability at alpha."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial

import numpy as np

from demsweep.deciders.calibration import Cut, cut_from, plain_tail, unsearchable
from demsweep.deciders.evidence import best_log_likelihood, log_likelihood
from demsweep.deciders.worst_member import MOST_CALIBRATED, suspects
from demsweep.draws import Draws, Source
from demsweep.errors import InputError
from demsweep.laws.base import Family, Floats, Law
from demsweep.laws.build import support
from demsweep.laws.normal import Normal
from demsweep.pieces import in_pieces
from demsweep.randomness import cut_at_multiples, generator
from demsweep.rare.draws import SteeredDraws
from demsweep.rare.particles import Particles
from demsweep.rare.tails import SMALLEST_ALPHA, Tail, rough_tail, search_tail

_TIE = 1e-9
_MOST_ATOMS = 2_000_000
_MOST_RUNS, _ALARMS = 2**24, 400

SEARCHED_BELOW = _ALARMS / _MOST_RUNS
"""Plain sampling cannot calibrate a smaller alpha."""


def log_ratio(alternative: Floats, null: Floats) -> Floats:
    """Data that both rule out, or where both have a pole, favour neither."""
    with np.errstate(invalid="ignore"):
        return np.where(alternative == null, 0.0, alternative - null)


def find_threshold(null: Family, others: tuple[Family, ...], size: int, alpha: float, seed: int) -> Cut:
    if alpha in (0, 1):
        return Cut(-math.inf, 1.0) if alpha else Cut(math.inf)
    pair = _simple_pair(null, others)
    if pair and (exact := _between_normals(*pair, size, alpha) or _between_discrete(*pair, size, alpha)):
        return exact
    # Under a composite null, alpha must hold for the worst member.
    tail = partial(_tail, null, others, size, alpha, seed)
    found = [_with_error(tail(law), alpha) for law in suspects(null, alpha, tail)]
    return max(found, key=lambda cut: (cut.level, -cut.chance_at_level))


threshold = lru_cache(maxsize=16384)(find_threshold)
"""For those that the cube does not keep."""


def has_closed_form(null: Family, others: tuple[Family, ...]) -> bool:
    pair = _simple_pair(null, others)
    return pair is not None and _ratio_of_covariances(*pair) is not None


def _simple_pair(null: Family, others: tuple[Family, ...]) -> tuple[Law, Law] | None:
    is_simple = null.is_simple and len(others) == 1 and others[0].is_simple
    return (null.members[0], others[0].members[0]) if is_simple else None


def _ratio_of_covariances(null: Law, other: Law) -> float | None:
    if not (isinstance(null, Normal) and isinstance(other, Normal)):
        return None
    r = float(other.cov[0, 0] / null.cov[0, 0])
    return r if np.allclose(other.cov, r * null.cov, rtol=1e-14, atol=0) else None


def _between_normals(null: Law, other: Law, size: int, alpha: float) -> Cut | None:
    """For covariances in the ratio r. In standard units the log ratio is a (z² + χ²) + b z + c, with z ~ N(0, 1)."""
    if (r := _ratio_of_covariances(null, other)) is None:
        return None
    assert isinstance(null, Normal)
    assert isinstance(other, Normal)
    spread = np.sqrt(null.cov.diagonal())
    gap = (other.mean - null.mean) / spread
    shift = size * float(gap @ np.linalg.solve(null.cov / spread / spread[:, None], gap))
    freedom = size * null.dimensions
    a, b, c = (r - 1) / (2 * r), math.sqrt(shift) / r, -shift / (2 * r) - freedom * math.log(r) / 2
    if a == b == 0:
        return Cut(0.0, alpha, _TIE)
    tail = _quadratic_tail(a, b, freedom)
    low, high = -(reach := abs(a) * (3 * freedom + 3000) + 40 * b), reach
    for _ in range(100):
        middle = (low + high) / 2
        low, high = (middle, high) if tail(middle) > alpha else (low, middle)
    return Cut(high + c)


def _quadratic_tail(a: float, b: float, freedom: int) -> Callable[[float], float]:
    """P(a (z² + χ²) + b z > t), where χ² has one degree of freedom fewer."""

    def on_a_line(t: float) -> float:
        if (discriminant := b * b + 4 * a * t) <= 0:
            return float(a > 0)
        # In this form the near root stays accurate as a goes to 0, and the far one leaves for infinity.
        half = (b + math.sqrt(discriminant)) / 2
        beyond_near = math.erfc(t / half / math.sqrt(2)) / 2
        beyond_far = math.erfc(half / abs(a) / math.sqrt(2)) / 2 if a else 0.0
        return beyond_near + math.copysign(beyond_far, a)

    if freedom == 1 or a == 0:
        return on_a_line
    from scipy import stats

    if (centrality := min(b / abs(2 * a), 1e100) ** 2) < 1e4 + 100 * freedom:
        tail = stats.ncx2.sf if a > 0 else stats.ncx2.cdf
        return lambda t: float(tail(t / a + centrality, freedom, centrality))
    # The noncentral law breaks down near r = 1. There the linear term rules, and the average over χ² is smooth.
    nodes, weights = np.polynomial.hermite_e.hermegauss(48)
    squares = np.where(
        nodes < 0, stats.chi2.ppf(stats.norm.cdf(nodes), freedom - 1), stats.chi2.isf(stats.norm.sf(nodes), freedom - 1)
    )
    return lambda t: float(weights @ [on_a_line(t - a * square) for square in squares] / weights.sum())


def _between_discrete(null: Law, other: Law, size: int, alpha: float) -> Cut | None:
    """By convolving the law of one point's log ratio, if that leaves few enough atoms."""
    if null.density != "discrete" or null.dimensions != 1 or not (hasattr(null.operand, "support")):
        return None
    values, masses = support(null)
    if masses.sum() < 1 - 1e-9:
        return None
    if alpha < SEARCHED_BELOW:  # the tails that the support leaves out would count
        values = np.arange(values[0] - 2 * len(values) - 20, values[-1] + 2 * len(values) + 20)
        masses = np.exp(log_likelihood(null, values[:, None, None]))
    points = values[:, None, None]
    one = total = _merged(log_ratio(log_likelihood(other, points), log_likelihood(null, points)), masses)
    for _ in range(size - 1):
        if len(total[0]) * len(one[0]) > _MOST_ATOMS:
            return None
        total = _merged(np.add.outer(total[0], one[0]).ravel(), np.multiply.outer(total[1], one[1]).ravel())
    return _spending(*total, alpha)


def _tail(
    null: Family, others: tuple[Family, ...], size: int, alpha: float, seed: int, maker: Law, share: float = 1
) -> Tail:
    """The ratio's values on data from `maker`, from this share of a calibration's runs."""

    def ratios(draws: Draws) -> Floats:
        data = draws.data(Source(maker, 0.0, size))
        best = np.max([best_log_likelihood(family, data) for family in others], axis=0)
        return log_ratio(best, best_log_likelihood(null, data))

    def look(particles: Particles) -> Floats:
        return ratios(SteeredDraws(seed, particles))[:, None]

    if alpha < SEARCHED_BELOW:
        try:
            if alpha < SMALLEST_ALPHA:
                raise InputError("no threshold is searched for an alpha below 1e-12")
            return search_tail(look, alpha, seed) if share == 1 else rough_tail(look, alpha, seed, share)
        except InputError as error:
            raise unsearchable(error, alpha) from None
    values = size * maker.dimensions
    work = values * min(len(null.members), MOST_CALIBRATED) * sum(len(family.members) for family in (null, *others))
    runs = int(share * min(max(min(2**27 / work, 2**20), _ALARMS / min(alpha, 1 - alpha)), _MOST_RUNS))
    step, stream = max(1, 2**20 // values), int(generator(seed, "calibration").integers(2**63))

    def make(some: range) -> Floats:
        return np.concatenate([ratios(Draws(stream, part)) for part in cut_at_multiples(some, step)])

    # A matrix product's last bits may depend on its size, so pieces hold whole steps.
    return plain_tail(np.concatenate(in_pieces(make, range(runs), lambda run: run - run % step + step)), alpha)


def _with_error(tail: Tail, alpha: float) -> Cut:
    atoms, masses = _merged(tail.values, tail.masses)
    cut, band = _spending(atoms, masses, alpha), cut_from(tail, alpha)
    if (mass := float(masses[np.searchsorted(atoms, cut.level)])) > 3 * tail.error:  # then the error is the coin's
        low = float(np.nextafter(cut.level - cut.width, -np.inf))
        return replace(cut, low=low, high=cut.level + cut.width, weight=tail.error / mass, runs=tail.shown)
    return replace(band, level=cut.level, chance_at_level=cut.chance_at_level, width=cut.width)


def _merged(ratios: Floats, masses: Floats) -> tuple[Floats, Floats]:
    """Sorted atoms. Ratios that differ only by rounding are one atom."""
    order = np.argsort(ratios, kind="stable")
    order = order[masses[order] > 1e-30]
    ratios, masses = ratios[order], masses[order]
    with np.errstate(invalid="ignore"):
        apart = np.diff(ratios) > _TIE * (1 + np.minimum(np.abs(ratios[1:]), np.abs(ratios[:-1])))
    starts = np.flatnonzero(np.concatenate([[True], apart]))
    return ratios[starts], np.add.reduceat(masses, starts)


def _spending(ratios: Floats, masses: Floats, alpha: float) -> Cut:
    from_top = np.cumsum(masses[::-1])
    index = min(int(np.searchsorted(from_top, alpha, side="right")), len(masses) - 1)
    level, mass = float(ratios[::-1][index]), float(masses[::-1][index])
    width = _TIE * (1 + abs(level)) if math.isfinite(level) else 0.0
    return Cut(level, min(max((alpha - (from_top[index] - mass)) / mass, 0.0), 1.0), width)
