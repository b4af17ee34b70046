"""Every decider's loss on every run, and what those losses rest on."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from demsweep.analysis.margins import Margins
from demsweep.scoring.choice.label_draws import Labels, draw_labels
from demsweep.scoring.choice.loss_draws import LossDraws, draw_losses, known_losses, loss_model
from demsweep.scoring.choice.regression import Regression, fit_regression
from demsweep.scoring.inputs import ScoreInputs
from demsweep.scoring.predictions import Predictions
from demsweep.scoring.sets import Floats, Ints

# The forms in which a loss is a distance between classes, and so depends on the run's label.
ON_CLASSES = ("inferred", "labelled", "agreement")
# Where only the spread of a mean loss is wanted, a sample of so many unlabelled runs gives it.
_SAMPLE_RUNS = 5000


@dataclass(frozen=True, eq=False)
class Geometry:
    """What only points and references can tell."""

    inputs: ScoreInputs
    order: float
    scales: Floats
    costs: Floats
    """(classes, classes): the distances between the classes."""
    class_dems: Floats
    """(shown,): each decider's mean distance between the true and the decided class, whatever the form."""
    cost_covariance: Floats
    """(shown, shown): the covariance that the DEMs have from estimated `costs`. It is 0 where those are exact."""
    risks: Floats
    """(runs, classes): the loss of each decision."""
    novelty: Floats
    """For each run, its distance from the references. Above 1, it fits no class."""
    notes: list[str]


@dataclass(frozen=True, eq=False)
class ClassTotals:
    """Expected sums over the runs of each true class."""

    runs: Floats
    """(classes,)"""
    hits: Floats
    """(deciders, classes): the runs that are decided rightly."""
    losses: Floats
    """(deciders, classes)"""


@dataclass(frozen=True, eq=False)
class Outcome:
    """Arrays by decider end with the two baselines. Only the first `shown` deciders are ranked."""

    inputs: ScoreInputs | Predictions
    form: str
    scale: str
    seed: int
    names: list[str]
    shown: int
    decisions: Ints
    """(deciders, runs), -1 for an abstention."""
    probabilities: dict[int, Floats]
    """(runs, classes), for the deciders that state any."""
    losses: Floats
    """(deciders, runs): the expected loss."""
    errors: Floats
    """(deciders, runs): the chance that the decision is wrong."""
    by_class: ClassTotals
    likeliest: Ints
    chance: Floats
    """Each run's likeliest class, and the chance of that."""
    regression: Regression | None
    """The posterior of the missing labels, if any are missing."""
    draws_by_votes: LossDraws | None
    """Without `geometry`: the `error_draws`, which finding the posterior has already made."""
    geometry: Geometry | None
    checks: dict[str, float]

    @property
    def on_classes(self) -> bool:
        return self.form in ON_CLASSES

    @property
    def is_agreement(self) -> bool:
        return self.form == "agreement"

    @cached_property
    def dems(self) -> Floats:
        return np.asarray(self.losses[: self.shown].mean(axis=1))

    @property
    def ranked(self) -> Ints:
        """The deciders that are shown, the lowest DEM first."""
        return np.argsort(self.dems, kind="stable")

    @cached_property
    def dem_draws(self) -> LossDraws:
        """Draws of the shown deciders' mean distances between classes, whatever the form."""
        if self.geometry is None:
            return self.error_draws
        return self._draws_about(self.geometry.class_dems, self.geometry.costs)

    @cached_property
    def error_draws(self) -> LossDraws:
        """Draws of the shown deciders' error rates."""
        return self.draws_by_votes or self._draws_about(self.errors[: self.shown].mean(axis=1), None)

    @cached_property
    def margins(self) -> Margins:
        """The DEMs' errors, from the sampling of runs, the missing labels and any estimated distances."""
        if self.geometry is None:
            return self.error_margins
        clustering = self.inputs.clustering
        covariance, possible = clustering.covariance_of_means(self.losses[: self.shown]), self.geometry.risks
        if self.on_classes:
            covariance = covariance + self.dem_draws.covariance + self.geometry.cost_covariance
            possible = self.geometry.costs
        return clustering.margins(self.dems, covariance, (float(possible.min()), float(possible.max())))

    @cached_property
    def error_margins(self) -> Margins:
        """The error rates' errors, from the sampling of runs and the missing labels."""
        clustering, errors = self.inputs.clustering, self.errors[: self.shown]
        covariance = clustering.covariance_of_means(errors)
        if not self.is_agreement:
            covariance = covariance + self.error_draws.covariance
        return clustering.margins(errors.mean(axis=1), covariance, (0.0, 1.0), is_agreement=self.is_agreement)

    @cached_property
    def label_draws(self) -> Labels:
        """(draws, runs): sets of labels from the posterior. With every run labelled there is one."""
        return self.label_draws_by(None)

    def label_draws_by(self, slices: Ints | None) -> Labels:
        """(draws, runs): sets of labels from a fit in which each run's slice may depart from the others."""
        if self.regression is None:
            return self.inputs.truth[None].astype(np.int16)
        rng = np.random.default_rng([self.seed, 2])
        with threadpool_limits(1):
            regression = self.regression if slices is None else fit_regression(self.regression.evidence, rng, slices)
            return draw_labels(regression, rng)

    def _draws_about(self, means: Floats, costs: Floats | None) -> LossDraws:
        """Draws of the shown deciders' mean losses about these `means`, under `costs` or else the 0/1 distance."""
        if self.regression is None:
            return known_losses(means)
        rng = np.random.default_rng([self.seed, 1])
        with threadpool_limits(1):  # so that the caller's threads change no result
            model = loss_model(self.regression.thinned(_SAMPLE_RUNS, rng), self.decisions[: self.shown], costs)
            draws, _ = draw_losses(model, rng)
        return draws.centred_on(means)


def with_baselines(
    panel: dict[str, Ints], constant: int, inputs: ScoreInputs | Predictions, seed: int
) -> tuple[list[str], Ints]:
    """The names and decisions of the panel, of a decider that always answers `constant`, and of one that guesses."""
    names, runs = list(panel), len(inputs.truth)
    for name in (f"always {inputs.classes[constant]}", "random"):
        while name in names:
            name += " (baseline)"
        names.append(name)
    guesses = np.random.default_rng(seed).integers(len(inputs.classes), size=runs)
    return names, np.vstack([*panel.values(), np.full(runs, constant), guesses])
