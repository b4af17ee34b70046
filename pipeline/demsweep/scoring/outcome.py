"""Every decider's loss on every run, and what those losses rest on."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from demsweep.distances import Ground, Metric
from demsweep.scoring.beliefs import certain, infer
from demsweep.scoring.checks import run_checks
from demsweep.scoring.evaluator.fitting import assess
from demsweep.scoring.inputs import Inputs
from demsweep.scoring.losses import class_distances, fit_of_runs, fit_scales, rescaled
from demsweep.scoring.sets import Floats, Ints

if TYPE_CHECKING:
    from demsweep.clusters.pool import Pool


@dataclass(frozen=True, eq=False)
class Outcome:
    """Arrays by decider end with the two baselines. Only the first `shown` deciders are ranked."""

    inputs: Inputs
    form: str
    scale: str
    order: float
    scales: Floats
    names: list[str]
    shown: int
    decisions: Ints
    """(deciders, runs)"""
    losses: Floats
    """(deciders, runs)"""
    by_class: Floats
    """(3, deciders, classes): the expected runs of each class, those decided rightly, and their summed loss."""
    posterior: Floats
    """(runs, classes)"""
    risks: Floats
    """(runs, classes): the loss of each decision, for a decider that has no vote."""
    costs: Floats
    """(classes, classes)"""
    novelty: Floats
    checks: dict[str, float]

    @property
    def on_classes(self) -> bool:
        """Whether a loss is a distance between classes, and so depends on the run's label."""
        return self.form in ("inferred", "labelled")

    @property
    def ranked(self) -> Ints:
        return np.argsort(self.losses[: self.shown].mean(axis=1), kind="stable")


def measure(
    inputs: Inputs,
    panel: dict[str, Ints],
    *,
    form: str,
    scale: str,
    order: float,
    baselines: bool,
    seed: int,
    pool: "Pool | None",
) -> Outcome:
    truth, classes = inputs.truth, len(inputs.classes)
    scales = fit_scales(inputs, scale)
    metric = Metric(order=order, ground=Ground(categorical=inputs.categorical) if inputs.categorical else None)
    costs = class_distances(rescaled(inputs, scales), metric, seed, pool)
    votes = np.array(list(panel.values()), dtype=np.int64).reshape(len(panel), len(truth))
    if (truth >= 0).all():
        assessment, belief, novelty = None, certain(truth, classes, len(panel)), np.zeros(len(truth))
        form = "labelled" if form == "inferred" else form
    else:
        assessment = assess(
            inputs.references, inputs.labels, inputs.runs, truth, categorical=inputs.categorical, seed=seed, pool=pool
        )
        belief, novelty = infer(assessment, votes, truth), assessment.novelty
    posterior = belief.posterior()
    on_classes = form in ("inferred", "labelled")
    risks = posterior @ costs if on_classes else fit_of_runs(rescaled(inputs, scales), form, metric, pool)

    constant = int(risks.mean(axis=0).argmin())
    guesses = np.random.default_rng(seed).integers(classes, size=len(truth))
    decisions = np.vstack([votes, np.full(len(truth), constant), guesses])
    losses, by_class = np.empty(decisions.shape), np.empty((3, len(decisions), classes))
    for index, decided in enumerate(decisions):
        chances = belief.posterior(without=index) if index < len(panel) else posterior
        parts = chances * (costs[decided] if on_classes else risks[np.arange(len(truth)), decided, None])
        losses[index] = parts.sum(axis=1)
        right = np.bincount(decided, chances[np.arange(len(truth)), decided], classes)
        by_class[:, index] = chances.sum(axis=0), right, parts.sum(axis=0)

    names = list(panel)
    for name in (f"always {inputs.classes[constant]}", "random"):
        while name in names:
            name += " (baseline)"
        names.append(name)
    return Outcome(
        inputs=inputs,
        form=form,
        scale=scale,
        order=order,
        scales=scales,
        names=names,
        shown=len(names) if baselines or not panel else len(panel),
        decisions=decisions,
        losses=losses,
        by_class=by_class,
        posterior=posterior,
        risks=risks,
        costs=costs,
        novelty=novelty,
        checks=run_checks(assessment, truth, losses.mean(axis=1), form),
    )
