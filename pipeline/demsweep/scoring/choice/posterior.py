"""Draws of the regression's weights, given the labels.

The labels' likelihood is replaced by a Gaussian one, fitted on average over the posterior (variational inference). The
prior is a mixture of Gaussians, one for each voter that may know more, so the posterior is such a mixture too.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve, qr, solve_triangular
from scipy.special import logsumexp, softmax

from demsweep.scoring.choice.options import Options, Singles, find_options
from demsweep.scoring.choice.prior import EXPERTISE, LabelPrior, Regime
from demsweep.scoring.sets import Floats, Ints

# Labels beyond this many options count as their own runs' truth, but teach nothing about other runs.
_MOST_OPTIONS = 8000
_NEWTON_STEPS, _AVERAGED_STEPS, _DAMPING, _TRIAL_DRAWS = 30, 3, 0.6, 128


@dataclass(frozen=True, eq=False)
class _Regression:
    """Logits are `offset + design @ weights`, and the weights are standard normal about one of the `centres`."""

    options: Options
    seen: Floats
    """For each option, how many labels fell on it."""
    design: Floats
    offset: Floats
    centres: Floats
    """(weights, components)"""
    log_shares: Floats
    """The components' prior chances."""

    def chances(self, weights: Floats) -> Floats:
        return np.asarray(self.options.softmax((self.offset + (self.design @ weights).T).T))

    def log_likelihood(self, weights: Floats) -> Floats:
        return np.asarray(self.seen @ np.log(self.chances(weights)))

    def quadratic(self, at: Floats, chances: Floats, unexplained: Floats | float = 1.0) -> tuple[Floats, Floats]:
        """The log-likelihood as `pull @ w - w @ curvature @ w / 2`, with the slope and curvature of these chances."""
        expected = self.options.total(self.seen)[self.options.owner] * chances
        scaled = self.options.centred(self.design, chances) * np.sqrt(expected * unexplained)[:, None]
        curvature = scaled.T @ scaled
        return self.design.T @ (self.seen - expected) + curvature @ at, curvature


@dataclass(frozen=True, eq=False)
class _Mixture:
    """Gaussians that share a covariance, `root @ root.T`."""

    means: Floats
    root: Floats
    shares: Floats
    log_mass: float

    def draw(self, count: int, rng: np.random.Generator) -> tuple[Floats, Ints]:
        components = _apportion(self.shares, count, rng)
        return self.means[:, components] + self.root @ _mirrored(len(self.root), count, rng), components


def draw_weights(prior: LabelPrior, patterns: Ints, labels: Ints, count: int, rng: np.random.Generator) -> Singles:
    """(features, count). `patterns` and `labels` have an entry for each labelled run."""
    options, seen = _tally(prior, patterns, labels, rng)
    features = prior.features(options).astype(float)
    voters = np.tile(np.arange(prior.votes.shape[1]), len(EXPERTISE))
    log_shares = np.log(prior.standing[voters] / len(EXPERTISE))
    fits, log_chances = [], []
    for regime, chance in prior.regimes.items():
        spreads = prior.spreads(regime)
        shifts = np.repeat(EXPERTISE, prior.votes.shape[1]) / spreads[voters]
        # A few labels speak of a few directions only. In all others the prior stands.
        scaled = features * spreads
        basis = qr(scaled.T, mode="economic")[0] if len(scaled) < len(spreads) else np.eye(len(spreads))
        regression = _Regression(options, seen, scaled @ basis, features[:, -1], basis[voters].T * shifts, log_shares)
        mixture, evidence = _fit(regression, rng)
        fits.append((regime, basis, shifts, mixture))
        log_chances.append(np.log(chance) + evidence)

    def complete(regime: Regime, basis: Floats, shifts: Floats, mixture: _Mixture, count: int) -> Floats:
        learnt, components = mixture.draw(count, rng)
        weights = _mirrored(len(basis), count, rng)
        weights[voters[components], np.arange(count)] += shifts[components]
        weights += basis @ (learnt - basis.T @ weights)
        weights *= prior.spreads(regime)[:, None]
        weights[-1] = 1
        return weights

    counts = np.bincount(_apportion(softmax(log_chances), count, rng), minlength=len(fits))
    return np.hstack([complete(*fit, own) for fit, own in zip(fits, counts, strict=True)], dtype=np.float32)


def _tally(prior: LabelPrior, patterns: Ints, labels: Ints, rng: np.random.Generator) -> tuple[Options, Floats]:
    """The options of the labelled patterns, and how many labels each has. With no labels, any pattern will do."""
    chosen = np.sort(prior.fitting(rng.permutation(np.unique(patterns) if len(patterns) else [0]), _MOST_OPTIONS))
    options, kept = prior.options(chosen), np.isin(patterns, chosen)
    owners = np.searchsorted(chosen, patterns[kept])
    found = find_options(options.owner, options.label, owners, labels[kept], prior.classes)
    return options, np.bincount(found, minlength=len(options.owner)).astype(float)


def _fit(regression: _Regression, rng: np.random.Generator) -> tuple[_Mixture, float]:
    """The posterior, and a lower bound on the log of the labels' chance under this prior."""
    at = _mode(regression)
    chances, unexplained = regression.chances(at), np.ones(len(regression.seen))
    for step in range(_AVERAGED_STEPS + 1):
        pull, curvature = regression.quadratic(at, chances, unexplained)
        mixture = _condition(regression, pull, curvature)
        weights, _ = mixture.draw(_TRIAL_DRAWS, rng)
        if step < _AVERAGED_STEPS:
            draws, options = regression.chances(weights), regression.options
            at += _DAMPING * (weights.mean(axis=1) - at)
            chances += _DAMPING * (draws.mean(axis=1) - chances)
            unexplained += _DAMPING * (options.unexplained(draws)[options.owner] - unexplained)
    stand_in = pull @ weights - (weights * (curvature @ weights)).sum(axis=0) / 2
    return mixture, mixture.log_mass + float(np.mean(regression.log_likelihood(weights) - stand_in))


def _mode(regression: _Regression) -> Floats:
    """Newton's method, for the component in which no voter knows more."""

    def height(weights: Floats) -> float:
        return float(regression.log_likelihood(weights) - weights @ weights / 2)

    at = np.zeros(regression.design.shape[1])
    for _ in range(_NEWTON_STEPS):
        pull, curvature = regression.quadratic(at, regression.chances(at))
        step, before = cho_solve(cho_factor(curvature + np.eye(len(at))), pull) - at, height(at)
        while (after := height(at + step)) < before - 1e-9:
            step /= 2
        at += step
        if after - before < 0.1:
            break
    return at


def _condition(regression: _Regression, pull: Floats, curvature: Floats) -> _Mixture:
    identity, centres = np.eye(len(pull)), regression.centres
    root = solve_triangular(np.linalg.cholesky(curvature + identity), identity, lower=True).T
    whitened = root.T @ (pull[:, None] + centres)
    logs = regression.log_shares + ((whitened**2).sum(axis=0) - (centres**2).sum(axis=0)) / 2
    return _Mixture(root @ whitened, root, softmax(logs), float(logsumexp(logs) + np.log(root.diagonal()).sum()))


def _apportion(shares: Floats, count: int, rng: np.random.Generator) -> Ints:
    """Systematic sampling: each position comes as nearly in proportion to its share as can be."""
    return np.searchsorted(np.cumsum(shares)[:-1], (np.arange(count) + rng.random()) / count)


def _mirrored(rows: int, count: int, rng: np.random.Generator) -> Floats:
    """Standard normal columns in opposite pairs, whose errors in a mean cancel."""
    half = rng.standard_normal((rows, (count + 1) // 2))
    return np.stack([half, -half], axis=2).reshape(rows, -1)[:, :count]
