"""What each decider's DEM may turn out to be, once every run is labelled."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from demsweep.scoring.choice.options import Options, Singles, distinct_rows, find_options
from demsweep.scoring.choice.posterior import draw_weights
from demsweep.scoring.choice.prior import LabelPrior, build_prior
from demsweep.scoring.sets import Floats, Ints, sample

_MOST_DRAWS, _FEWEST_DRAWS, _DRAWN_OPTIONS = 400, 128, 20_000_000
# Each draw of the weights is joined with so many draws of the labels.
_LABELLINGS = 4
_BLOCK_OPTIONS = 8000
_MOST_RUNS = 5000


@dataclass(frozen=True, eq=False)
class Forecast:
    """The fitted regression, and the unlabelled runs to which it applies."""

    prior: LabelPrior
    weights: Singles
    """(features, draws)"""
    runs: Ints
    """The unlabelled runs, or a sample that stands for them."""
    patterns: Ints
    """The pattern of each of those."""
    decisions: Ints
    """(patterns, deciders)"""
    costs: Floats | None
    """(classes, classes), or None for the 0/1 distance."""

    def judging(self, decisions: Ints) -> "Forecast":
        """For other deciders, as (deciders, runs), who have no vote. One run speaks for its whole pattern."""
        by_pattern = np.zeros((len(self.decisions), len(decisions)), np.int64)
        by_pattern[self.patterns] = decisions.T[self.runs]
        return replace(self, decisions=by_pattern)

    def chances(self, options: Options) -> Singles:
        """(options, draws)"""
        return np.asarray(options.softmax(self.prior.features(options) @ self.weights))

    def losses(self, options: Options) -> Floats:
        """(options, deciders): the loss if the run's class is that option."""
        decided = self.decisions[options.patterns]
        if self.costs is None:
            return np.asarray(decided[options.owner] != options.label[:, None], dtype=float)
        assert self.prior.start is not None
        single = options.label < self.prior.classes
        unvoted = self.prior.start[options.patterns] + 1e-12
        unvoted[options.owner[single], options.label[single]] = 0
        pooled = unvoted @ self.costs / np.maximum(unvoted.sum(axis=1, keepdims=True), 1e-300)
        own = self.costs[np.where(single, options.label, 0)[:, None], decided[options.owner]]
        return np.where(single[:, None], own, np.take_along_axis(pooled, decided, axis=1)[options.owner])


@dataclass(frozen=True, eq=False)
class Prospects:
    """Draws of each decider's DEM on these runs. With every run labelled there is one draw, and no forecast."""

    dems: Floats
    """(deciders, draws, labellings)"""
    forecast: Forecast | None = None

    @cached_property
    def chance_best(self) -> Floats:
        """Deciders that share the first place share its chance."""
        first = self._gaps <= 1e-9 * np.abs(self.dems).max()
        return np.asarray((first / first.sum(axis=0)).mean(axis=1))

    @cached_property
    def regret(self) -> Floats:
        return np.asarray(self._gaps.mean(axis=1))

    @property
    def covariance(self) -> Floats:
        return np.atleast_2d(np.cov(self.dems.reshape(len(self.dems), -1), ddof=0))

    def about(self, dems: Floats) -> "Prospects":
        """The same doubt, about these means."""
        return replace(self, dems=self.dems - self.dems.mean(axis=(1, 2), keepdims=True) + dems[:, None, None])

    @property
    def _gaps(self) -> Floats:
        return np.asarray((self.dems - self.dems.min(axis=0)).reshape(len(self.dems), -1))


@dataclass(frozen=True, eq=False)
class Expected:
    """The posterior chance of each option of the unlabelled patterns."""

    patterns: Ints
    labels: Ints
    sizes: Ints
    chances: Floats

    def chance_of(self, patterns: Ints, labels: Ints, classes: int) -> Floats:
        """The chance that a run of each pattern has that label, which is 0 for an abstention."""
        found = find_options(self.patterns, self.labels, patterns, labels, classes)
        return np.where(labels >= 0, self.chances[found] / self.sizes[found], 0)


def forecast_by_votes(decisions: Ints, truth: Ints, classes: int, rng: np.random.Generator) -> Forecast:
    """`decisions` is (deciders, runs). Those that agree on every run are one voter."""
    votes = decisions[distinct_rows(decisions)[0]].T
    first, patterns = distinct_rows(votes)
    prior = build_prior(votes[first], np.bincount(patterns).astype(float), classes, None, rng)
    known = truth >= 0
    weights = draw_weights(prior, patterns[known], truth[known], _draws(prior), rng)
    return Forecast(prior, weights, np.flatnonzero(~known), patterns[~known], decisions.T[first], None)


def forecast_by_evaluator(
    decisions: Ints, voters: int, truth: Ints, start: Floats, costs: Floats, rng: np.random.Generator
) -> Forecast:
    """`start` is (runs, classes), reached without each run's own label. Its likeliest class is one more vote.

    `decisions` is (deciders, runs), of whom the first `voters` vote.
    """
    known, unknown = np.flatnonzero(truth >= 0), np.flatnonzero(truth < 0)
    if not len(known):  # Nothing is learnt, so only the size of the doubt is wanted.
        unknown = unknown[sample(len(unknown), _MOST_RUNS, rng)]
    runs = np.concatenate([known, unknown])
    votes = np.vstack([decisions[:voters, runs], start[runs].argmax(axis=1)])
    prior = build_prior(votes[distinct_rows(votes)[0]].T, np.ones(len(runs)), len(costs), start[runs], rng)
    weights = draw_weights(prior, np.arange(len(known)), truth[known], _draws(prior), rng)
    return Forecast(prior, weights, unknown, np.arange(len(known), len(runs)), decisions.T[runs], costs)


def lessons(forecast: Forecast, expected: Expected) -> Floats:
    """(unlabelled runs, classes): what the labels add to the logits of the start."""
    start, single = forecast.prior.start, expected.labels < forecast.prior.classes
    assert start is not None
    own = expected.patterns[single], expected.labels[single]
    rest = np.maximum(1 - np.bincount(own[0], start[own], len(start)), 0)
    unvoted = np.bincount(expected.patterns[~single], expected.chances[~single], len(start))
    ratios = np.repeat(((unvoted + 1e-9) / (rest + 1e-9))[:, None], start.shape[1], axis=1)
    ratios[own] = (expected.chances[single] + 1e-9) / (start[own] + 1e-9)
    return np.asarray(np.log(ratios[forecast.patterns]))


def foresee(forecast: Forecast, truth: Ints, groups: Ints, rng: np.random.Generator) -> tuple[Prospects, Expected]:
    """The part of each DEM that the unlabelled runs make up. `Prospects.about` adds the rest."""
    prior, deciders, draws = forecast.prior, forecast.decisions.shape[1], forecast.weights.shape[1]
    stands_for = (truth < 0).sum() / len(forecast.runs)
    runs = np.bincount(forecast.patterns) * stands_for
    variances = np.bincount(forecast.patterns, _company(forecast, groups[forecast.runs], stands_for)) * stands_for
    totals, covariance, parts = np.zeros((deciders, draws)), np.zeros((deciders, deciders)), []
    present = np.flatnonzero(runs)
    for patterns in np.split(present, np.flatnonzero(np.diff(np.cumsum(prior.widths[present]) // _BLOCK_OPTIONS)) + 1):
        options = prior.options(patterns)
        chances, losses, own = forecast.chances(options), forecast.losses(options), patterns[options.owner]
        mean = chances.mean(axis=1).astype(float)
        mean /= options.total(mean)[options.owner]
        totals += (losses.T * runs[own]).astype(np.float32) @ chances
        spread = np.sqrt(mean * variances[own] * options.unexplained(chances)[options.owner])
        deviations = options.centred(losses, mean) * spread[:, None]
        covariance += deviations.T @ deviations
        parts.append((own, options.label, options.size, mean))
    # Deciders that agree on all these runs must get the very same draws, or rounding would break their tie.
    first, position = distinct_rows(forecast.decisions[present].T)
    lengths, axes = np.linalg.eigh(covariance[np.ix_(first, first)])
    noise = (axes * np.sqrt(np.maximum(lengths, 0))) @ rng.standard_normal((len(first), draws * _LABELLINGS))
    dems = (totals[first, :, None] + noise.reshape(len(first), draws, _LABELLINGS))[position] / len(truth)
    return Prospects(dems, forecast), Expected(*map(np.concatenate, zip(*parts, strict=True)))


def _draws(prior: LabelPrior) -> int:
    return int(np.clip(_DRAWN_OPTIONS // prior.widths.sum(), _FEWEST_DRAWS, _MOST_DRAWS))


def _company(forecast: Forecast, groups: Ints, stands_for: float) -> Floats:
    """What each run's variance is multiplied by, since the runs of a group may well share their label."""
    sizes, doubts = np.bincount(groups), np.sqrt(forecast.prior.doubts(forecast.patterns) + 1e-3)
    others = np.bincount(groups, doubts) ** 2 / np.maximum(np.bincount(groups, doubts**2), 1e-12) - 1
    return np.asarray(1 + np.where(sizes > 1, others * stands_for, 0)[groups])
