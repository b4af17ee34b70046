"""Scoring deciders on runs whose points are known, given labelled references."""

from typing import TYPE_CHECKING

import numpy as np

from demsweep.distances import Ground, Metric
from demsweep.laws.class_distances import covariance_of_dems, dem_moves
from demsweep.scoring.beliefs import class_chances
from demsweep.scoring.checks import run_checks
from demsweep.scoring.choice.regression import Evidence, Regression, fit_regression
from demsweep.scoring.evaluator.fitting import assess
from demsweep.scoring.inputs import ScoreInputs
from demsweep.scoring.losses import class_distances, fit_of_runs, fit_scales, rescaled
from demsweep.scoring.outcome import ON_CLASSES, ClassTotals, Geometry, Outcome, with_baselines
from demsweep.scoring.probabilities import Panel
from demsweep.scoring.sets import Floats

if TYPE_CHECKING:
    from demsweep.clusters.pool import Pool


def measure_by_points(
    inputs: ScoreInputs,
    panel: Panel,
    *,
    form: str,
    scale: str,
    order: float,
    baselines: bool,
    seed: int,
    pool: "Pool | None",
) -> Outcome:
    """Every decider's loss on every run, where an error costs the distance between the two classes."""
    truth, classes, rng = inputs.truth, len(inputs.classes), np.random.default_rng(seed)
    scales = fit_scales(inputs, scale)
    metric = Metric(order=order, ground=Ground(categorical=inputs.categorical) if inputs.categorical else None)
    costs, cost_stderrs, notes = class_distances(rescaled(inputs, scales), metric, seed, pool)
    assessment, regression = None, None
    if (truth >= 0).all():
        form = "labelled" if form == "inferred" else form
        posterior, novelty = np.eye(classes)[truth], np.zeros(len(truth))
    else:
        assessment = assess(
            inputs.references, inputs.labels, inputs.runs, truth, categorical=inputs.categorical, seed=seed, pool=pool
        )
        votes = np.array(list(panel.decisions.values()), dtype=np.int64).reshape(-1, len(truth))
        start = class_chances(assessment, votes)
        evidence = Evidence(votes, panel.probabilities_by_position, truth, inputs.clustering.codes, classes, start)
        regression = fit_regression(evidence, rng)
        posterior, novelty = _posterior(regression, start), assessment.novelty

    on_classes, runs = form in ON_CLASSES, np.arange(len(truth))
    risks = posterior @ costs if on_classes else fit_of_runs(rescaled(inputs, scales), form, metric, pool)
    names, decisions = with_baselines(panel.decisions, int(risks.mean(axis=0).argmin()), inputs, seed)
    shown = len(names) if baselines or not panel.decisions else len(panel.decisions)
    losses, hits = risks[runs, decisions], posterior[runs, decisions]
    if on_classes:
        losses_by_class = np.array([(posterior * costs[decided]).sum(axis=0) for decided in decisions])
    else:
        losses_by_class = losses @ posterior
    pairs = zip(decisions, hits, strict=True)
    hits_by_class = np.array([np.bincount(decided, row, classes) for decided, row in pairs], float)
    errors = np.maximum(1 - hits, 0)

    # Labels are chosen by the distance between classes, whatever the form.
    class_dems = (losses if on_classes else (posterior @ costs)[runs, decisions])[:shown].mean(axis=1)
    cost_moves = np.array([dem_moves(posterior, decided, cost_stderrs) for decided in decisions[:shown]])
    return Outcome(
        inputs=inputs,
        form=form,
        scale=scale,
        seed=seed,
        names=names,
        shown=shown,
        decisions=decisions,
        probabilities=panel.probabilities_by_position,
        losses=losses,
        errors=errors,
        by_class=ClassTotals(posterior.sum(axis=0), hits_by_class, losses_by_class),
        likeliest=posterior.argmax(axis=1),
        chance=posterior.max(axis=1),
        regression=regression,
        draws_by_votes=None,
        geometry=Geometry(
            inputs=inputs,
            order=order,
            scales=scales,
            costs=costs,
            class_dems=class_dems,
            cost_covariance=covariance_of_dems(cost_moves),
            risks=risks,
            novelty=novelty,
            notes=notes if on_classes else [],
        ),
        checks=run_checks(assessment, truth, losses.mean(axis=1), form),
    )


def _posterior(regression: Regression, start: Floats) -> Floats:
    """(runs, classes): each run's chance of each class. Without labels that is the `start`."""
    truth = regression.evidence.truth
    is_labelled = truth >= 0
    if not is_labelled.any():
        return start
    posterior = np.zeros_like(start)
    posterior[is_labelled, truth[is_labelled]] = 1
    for block in regression.blocks(regression.patterns):
        options = regression.prior.options(regression.patterns[block])
        posterior[regression.runs[block]] = regression.by_class(options, regression.chances(options).mean(axis=1))
    return posterior
