"""What deciders' scores say. Hypotheses are on the last axis: log-probabilities, probabilities, or other numbers."""

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import Floats

_SUM_TOLERANCE = 1e-5  # probabilities may have been single precision


def squared_loss(scores: Floats, right: NDArray[np.bool_]) -> Floats:
    """Half the squared distance to certainty, so from 0 to 1. Several right answers count as one."""
    chances = np.exp(_log_chances(scores))
    loss = ((1 - (chances * right).sum(axis=-1)) ** 2 + (chances**2 * ~right).sum(axis=-1)) / 2
    return np.where(right.any(axis=-1), loss, np.nan)


def log_loss(scores: Floats, right: NDArray[np.bool_]) -> Floats:
    logs = np.logaddexp.reduce(np.where(right, _log_chances(scores), -np.inf), axis=-1)
    return np.where(right.any(axis=-1), np.maximum(-logs, 0.0), np.nan)


def evidence_for(scores: Floats, hypothesis: int) -> Floats:
    """For each run, a number that rises with the decider's belief in the hypothesis."""
    own, others = scores[:, hypothesis], np.delete(scores, hypothesis, axis=1)
    if _are_chances(scores).all() or not others.size:
        return own
    if _are_chances(np.exp(scores)).all():
        # Odds tell near-certainties apart, as probabilities cannot. Rounding keeps equal probabilities tied.
        return np.asarray(np.round(own - np.logaddexp.reduce(others, axis=1), 11))
    return np.where(own == others.max(axis=1), 0.0, own - others.max(axis=1))


def placements(evidence: Floats, weights: Floats) -> Floats:
    """The AUC as two terms with DeLong's variance. `weights` is (2, runs), for the positive and the negative runs.

    A positive run's value is the share of negative ones that it outranks, and these average to the AUC. A negative
    run's is the share of positive ones that outrank it, less the AUC.
    """
    if (masses := _masses(evidence, weights)) is None:
        return np.full(weights.shape, np.nan)
    (positive, negative), rank = masses
    outranks = np.cumsum(negative) - negative / 2
    outranked = 1 - np.cumsum(positive) + positive / 2
    return np.stack([outranks[rank], outranked[rank] - positive @ outranks])


def roc(evidence: Floats, weights: Floats, false_alarms: Floats) -> Floats:
    """The highest detection probability at each false-alarm probability. Between thresholds, a coin decides."""
    if (masses := _masses(evidence, weights)) is None:
        return np.full(len(false_alarms), np.nan)
    detections, alarms = np.cumsum(np.pad(masses[0][:, ::-1], ((0, 0), (1, 0))), axis=1)
    last = np.searchsorted(alarms, false_alarms * (1 + 1e-11), side="right") - 1
    following = np.minimum(last + 1, len(alarms) - 1)
    gap = np.where(following > last, alarms[following] - alarms[last], 1)
    rise = (detections[following] - detections[last]) * np.maximum(false_alarms - alarms[last], 0) / gap
    return np.asarray((detections[last] + rise) / detections[-1])


def _masses(evidence: Floats, weights: Floats) -> tuple[Floats, NDArray[np.intp]] | None:
    """Each side's share at every distinct value, and each run's place among those."""
    if np.isnan(evidence).any() or not weights.any(axis=1).all():
        return None
    _, rank = np.unique(evidence, return_inverse=True)
    return np.stack([np.bincount(rank, side) / side.sum() for side in weights]), rank


def _are_chances(scores: Floats) -> NDArray[np.bool_]:
    return np.asarray((scores >= 0).all(axis=-1) & (np.abs(scores.sum(axis=-1) - 1) < _SUM_TOLERANCE))


def _log_chances(scores: Floats) -> Floats:
    """NaN where the scores are no probabilities."""
    logs = np.where(_are_chances(np.exp(scores))[..., None], scores, np.nan)
    return logs if not np.isnan(logs).any() else np.where(_are_chances(scores)[..., None], np.log(scores), logs)
