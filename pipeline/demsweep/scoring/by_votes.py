"""Scoring deciders from their decisions or probabilities alone, under the 0/1 distance."""

import numpy as np

from demsweep.scoring.checks import run_checks
from demsweep.scoring.choice.loss_draws import draw_losses, known_losses, loss_model
from demsweep.scoring.choice.regression import Evidence, OptionChances, Regression, fit_regression
from demsweep.scoring.outcome import ClassTotals, Outcome, with_baselines
from demsweep.scoring.predictions import Predictions
from demsweep.scoring.sets import Floats, Ints


def measure_by_votes(inputs: Predictions, *, baselines: bool, seed: int) -> Outcome:
    """Every decider's chance of being wrong on every run."""
    truth, classes, panel = inputs.truth, len(inputs.classes), inputs.panel
    is_labelled, rng = truth >= 0, np.random.default_rng(seed)
    votes = np.array(list(panel.decisions.values()))
    class_runs = np.bincount(truth[is_labelled], minlength=classes).astype(float)
    likeliest, chance, regression = truth.copy(), np.ones(len(truth)), None
    if not is_labelled.all():
        evidence = Evidence(votes, panel.probabilities_by_position, truth, inputs.clustering.codes, classes)
        regression = fit_regression(evidence, rng)
        draws, posterior = draw_losses(loss_model(regression, votes, None), rng)
        class_runs += _runs_by_class(regression, posterior)
        likeliest[~is_labelled] = _likeliest(posterior, regression.patterns, classes)
        chance[~is_labelled] = regression.chance_of(posterior, likeliest[~is_labelled])

    names, decisions = with_baselines(panel.decisions, int(class_runs.argmax()), inputs, seed)
    shown = len(names) if baselines else len(votes)
    hits = ((decisions == truth) & is_labelled).astype(float)
    if regression is not None:
        for row, decided in zip(hits, decisions, strict=True):
            row[~is_labelled] = regression.chance_of(posterior, decided[~is_labelled])
    errors = np.maximum(1 - hits, 0)
    error_rates = errors.mean(axis=1)
    if regression is None:
        draws = known_losses(error_rates[:shown])
    else:
        if baselines:
            draws, _ = draw_losses(loss_model(regression, decisions, None), rng)
        draws = draws.centred_on(error_rates[:shown])

    # The first count is of abstentions.
    pairs = zip(decisions, hits, strict=True)
    hits_by_class = np.array([np.bincount(decided + 1, row, classes + 1)[1:] for decided, row in pairs], float)
    form = _form(truth)
    return Outcome(
        inputs=inputs,
        form=form,
        scale="0/1",
        seed=seed,
        names=names,
        shown=shown,
        decisions=decisions,
        probabilities=panel.probabilities_by_position,
        losses=errors,
        errors=errors,
        by_class=ClassTotals(class_runs, hits_by_class, np.maximum(class_runs - hits_by_class, 0)),
        likeliest=likeliest,
        chance=chance,
        regression=regression,
        draws_by_votes=draws,
        geometry=None,
        checks=run_checks(None, truth, error_rates, form),
    )


def _form(truth: Ints) -> str:
    if (truth >= 0).all():
        return "labelled"
    return "inferred" if (truth >= 0).any() else "agreement"


def _runs_by_class(regression: Regression, posterior: OptionChances) -> Floats:
    """How many of the unlabelled runs are expected to be of each class."""
    classes, runs = regression.prior.classes, np.bincount(regression.patterns)
    totals, patterns = np.zeros(classes), np.flatnonzero(runs)
    for block in regression.blocks(patterns):
        options = regression.prior.options(patterns[block])
        first = np.searchsorted(posterior.patterns, options.patterns[0])
        totals += runs[options.patterns] @ regression.by_class(options, posterior.chances[first:][: len(options.owner)])
    return totals


def _likeliest(posterior: OptionChances, patterns: Ints, classes: int) -> Ints:
    """Each pattern's likeliest class among those with an option of their own. If all abstain, the first class."""
    order = np.lexsort((-posterior.chances, posterior.labels == classes, posterior.patterns))
    return np.asarray(posterior.labels[order[np.searchsorted(posterior.patterns, patterns)]] % classes)
