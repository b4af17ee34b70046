"""What the votes suggest before any label is seen, and the ways in which labels may overrule that."""

from dataclasses import dataclass

import numpy as np

from demsweep.scoring.choice.options import Options, Singles, count_options, list_options
from demsweep.scoring.sets import Floats, Ints

# The share of the vote that is lent to every answer, and what is lent besides, as voters disagree, to those not given.
_LENT, _LENT_BY_DISCORD = 0.03, 0.3
# Standard deviations, in logits: of trust in single voters, all told; of a class's bias; of the consensus's strength;
# of steps in that strength; and of the chance that all voters are wrong, when they differ and when they agree.
_TRUST, _BIAS, _STRENGTH, _STEPS, _UNVOTED, _UNANIMOUS = 1.5, 0.7, 0.5, 0.5, 1.0, 1.3
# One voter may know more than the rest. Its answer then gains one of these logits.
EXPERTISE = np.array([0.0, 1.0, 2.0])
# Patterns are alike if they differ in under this part of the votes in which two voters usually differ.
_NEIGHBOURHOOD = 0.25
# Only voters that differ far less often than usual count as near copies, since good voters must agree.
_COPY_POWER = 30
_WAVES, _CLASS_AXES = 192, 16
_SAMPLE_OPTIONS = 10_000


@dataclass(frozen=True)
class Regime:
    """How far labels follow the votes. Each regime is fitted, and counts by how well it foresaw the labels."""

    trust: float
    """The scale of the effects that all patterns share."""
    local: float
    """The standard deviation of an effect that only like patterns share."""


# In the second, runs with the same votes mostly share their class, whatever the majority says of it.
_VOTES_ALONE = (Regime(1.0, 0.7), Regime(1.0, 3.0))
_WITH_EVALUATOR = (Regime(0.5, 0.4), Regime(1.0, 1.0))


@dataclass(frozen=True, eq=False)
class LabelPrior:
    """An option's logit is the product of its features with unknown weights."""

    votes: Ints
    """(patterns, voters)"""
    classes: int
    start: Floats | None
    """(patterns, classes): the chances to start from. Without them, the consensus gives the start."""
    regimes: dict[Regime, float]
    """With the chance of each."""
    widths: Ints
    """For each pattern, a bound on its number of options."""
    voice: Floats
    """For each voter, its part of the vote once near copies have shared theirs."""
    credit: Floats
    """The same, weighted by how much more often than chance the voter agrees with the others."""
    class_axes: Singles
    frequencies: Singles
    signs: Singles
    phases: Singles

    @property
    def standing(self) -> Floats:
        """Each voter's chance of being the one that knows more. Even one that agrees with nobody has some."""
        sharp = self.credit**2 / self.voice
        return np.asarray((self.voice + 2 * sharp / sharp.sum()) / 3)

    def doubts(self, patterns: Ints) -> Floats:
        """The chance that two draws from a pattern's start differ. It counts as 1 where only votes are known."""
        return np.ones(len(patterns)) if self.start is None else 1 - np.square(self.start[patterns]).sum(axis=1)

    def options(self, patterns: Ints) -> Options:
        return list_options(self.votes, patterns, self.classes)

    def fitting(self, patterns: Ints, options: int) -> Ints:
        """The first of these patterns, as many as have that many options between them."""
        return patterns[: max(int(np.searchsorted(np.cumsum(self.widths[patterns]), options)), 1)]

    def spreads(self, regime: Regime) -> Floats:
        """The weights' standard deviations, in the order of `features`. The last weight is fixed at 1."""
        rest = np.repeat([_STRENGTH, _STEPS, _UNVOTED, _UNANIMOUS, _BIAS], [2, 3, 2, 1, self.class_axes.shape[1]])
        shared = np.concatenate([_TRUST * np.sqrt(self.standing), rest])
        return np.concatenate([regime.trust * shared, np.full(_WAVES, regime.local), [0]])

    def features(self, options: Options) -> Singles:
        """(options, features). The voters come first, and the starting logit last."""
        owner, support = options.owner, options.support
        share, plain = _shares(options, self.credit), _shares(options, self.voice)
        unvoted, discord = share == 0, (1 - options.total(share**2))[owner]
        if self.start is None:
            lent = (_LENT + _LENT_BY_DISCORD * discord) * options.size / (self.classes - 1)
            start, strength = np.log(np.where(unvoted, lent, share + _LENT)), np.log(share + _LENT)
        else:
            chances = self.start_of(options)
            start, strength = np.log(chances + 1e-9), np.log(chances + _LENT)
        # Labels are asked for where voters differ, and say little of how often all agree on a mistake.
        disputed = (discord > 1e-9) | (self.start is not None)
        # Random Fourier features of a kernel that joins options of one class whose patterns are alike.
        angles = options.total((support @ self.frequencies) * self.signs[options.label])[owner]
        columns = (
            support - share[:, None].astype(np.float32) * (self.votes[options.patterns] >= 0)[owner],
            strength * disputed,
            np.log(plain + _LENT) - np.log(share + _LENT),
            np.clip((share[:, None] - [0.2, 0.5, 0.8]) / 0.2, -0.5, 0.5) * disputed[:, None],
            unvoted & disputed,
            unvoted * discord,
            unvoted & ~disputed,
            self.class_axes[options.label],
            np.cos(angles + self.phases[options.label]) * np.float32(np.sqrt(2 / _WAVES)),
            start,
        )
        return np.hstack([column.reshape(len(owner), -1) for column in columns], dtype=np.float32)

    def start_of(self, options: Options) -> Floats:
        """The starting chance of each option."""
        assert self.start is not None
        single = options.label < self.classes
        chances = single * self.start[options.patterns[options.owner], np.where(single, options.label, 0)]
        return np.where(single, chances, np.maximum(1 - options.total(chances), 0)[options.owner])


def build_prior(votes: Ints, runs: Floats, classes: int, start: Floats | None, rng: np.random.Generator) -> LabelPrior:
    """`votes` is (patterns, voters), and `runs` says how many runs have each pattern."""
    widths, voters = count_options(votes), votes.shape[1]
    step = -(-int(widths.sum()) // _SAMPLE_OPTIONS)
    # Common patterns are all kept, and the rare ones thinned.
    sampled = np.diff(np.cumsum(runs) // (runs.sum() * step / len(runs)), prepend=0) if step > 1 else runs
    options = list_options(votes, np.flatnonzero(sampled), classes)
    weights = (sampled[options.patterns] / sampled.sum())[options.owner]

    together = options.support.T @ (options.support * weights[:, None])
    apart = np.maximum(np.add.outer(together.diagonal(), together.diagonal()) / 2 - together, 0)
    usual = max(float(np.median(apart[np.triu_indices(voters, 1)])), 1e-3) if voters > 1 else 1.0
    voice = 1 / (np.maximum(1 - apart / usual, 0) ** _COPY_POWER).sum(axis=1)
    voice /= voice.sum()
    credit = _credit(options, weights, voice)

    axes = np.eye(classes + 1)
    if classes >= _CLASS_AXES:
        axes = rng.normal(size=(classes + 1, _CLASS_AXES)) / np.sqrt(_CLASS_AXES)
    frequencies = rng.normal(size=(voters, _WAVES)) * np.sqrt((voice + credit) / (4 * usual * _NEIGHBOURHOOD))[:, None]
    signs = rng.choice([-1.0, 1.0], (classes + 1, _WAVES)) if classes > 2 else np.array([[1], [-1], [0]]) / np.sqrt(2)
    phases = rng.uniform(0, 2 * np.pi, (classes + 1, _WAVES))
    singles = (array.astype(np.float32) for array in (axes, frequencies, signs, phases))
    return LabelPrior(votes, classes, start, _regimes(votes, runs, start), widths, voice, credit, *singles)


def _regimes(votes: Ints, runs: Floats, start: Floats | None) -> dict[Regime, float]:
    if start is not None:
        return dict.fromkeys(_WITH_EVALUATOR, 0.5)
    # A few labels can hardly tell the regimes apart. Where disputes recur, it costs more to miss the second.
    disputed = runs[np.ptp(votes, axis=1) > 0]
    local = 0.05 + 0.9 * disputed[disputed > 1].sum() / max(disputed.sum(), 1)
    return dict(zip(_VOTES_ALONE, (1 - local, local), strict=True))


def _shares(options: Options, weights: Floats) -> Floats:
    """Each option's share of the votes that were cast."""
    cast = options.support @ weights
    return np.asarray(cast / np.maximum(options.total(cast), 1e-12)[options.owner])


def _credit(options: Options, weights: Floats, voice: Floats) -> Floats:
    """Cohen's kappa with the others' consensus, which is 0 for a voter that guesses or always says the same."""
    credit, cast = voice, weights[:, None] * options.support
    answered = np.maximum(cast.sum(axis=0), 1e-12)
    for _ in range(2):
        share = _shares(options, credit)
        agreement = (share @ cast / answered - credit) / np.maximum(1 - credit, 1e-12)
        by_chance = np.bincount(options.label, share * weights)[options.label] @ cast / answered
        credit = voice * (np.clip((agreement - by_chance) / np.maximum(1 - by_chance, 1e-12), 0, 1) + 0.02)
        credit /= credit.sum()
    return credit
