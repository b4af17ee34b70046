"""The ROC curve of one decider at one point, from its evidence in the positive and in the negative runs.

Evidence is any number that rises with the decider's belief in the positive hypothesis, such as a test statistic. A side
is the positive runs or the negative ones, and a run raises an alarm if its evidence passes the threshold. The measures
roc and auc are built on this.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import Floats

FEWEST_ALARMS = 5
"""A threshold is placed only if so many negative runs lie on each side of it."""


@dataclass(frozen=True)
class RocCurve:
    """An empirical ROC curve. Each of its fields has the positive runs first, and the negative ones second."""

    masses: Floats
    """(2, distinct values of the evidence, rising): the share of each side's weight that has that value."""
    ranks: list[NDArray[np.intp]]
    """Each run's place among the distinct values."""
    runs: list[float]
    """Each side's effective number of runs, (Σw)² / Σw²."""

    @classmethod
    def of(cls, evidence: Floats, weights: list[Floats]) -> "RocCurve | None":
        """The curve for the evidence of the positive runs followed by the negative ones.

        `weights` is [the positive runs', the negative runs']. None if any evidence is NaN, or a side has no runs.
        """
        if np.isnan(evidence).any() or not all(map(len, weights)):
            return None
        distinct, rank = np.unique(evidence, return_inverse=True)
        ranks = np.split(rank, [len(weights[0])])
        masses = [
            np.bincount(side_ranks, side, len(distinct)) / side.sum()
            for side_ranks, side in zip(ranks, weights, strict=True)
        ]
        return cls(np.stack(masses), ranks, [side.sum() ** 2 / (side @ side) for side in weights])

    def detection(self, false_alarms: Floats) -> Floats:
        """The highest detection rate at each false-alarm rate. Between two thresholds, a coin decides."""
        alarming, next_chance = self._threshold(false_alarms)
        detections = self._corners[0]
        following = np.minimum(alarming + 1, len(detections) - 1)
        return np.asarray(
            (detections[alarming] + next_chance * (detections[following] - detections[alarming])) / detections[-1]
        )

    def supports(self, false_alarms: Floats) -> NDArray[np.bool_]:
        """Whether there are enough negative runs to place a threshold for each false-alarm rate."""
        fewer = np.minimum(false_alarms, 1 - false_alarms) * self.runs[1]
        return np.asarray((fewer >= FEWEST_ALARMS * (1 - 1e-9)) | (false_alarms == 1))

    def slope(self, false_alarms: Floats) -> Floats:
        """The curve's slope, across one and a half standard errors of the false-alarm rate to each side."""
        step = 1.5 * np.sqrt(false_alarms * (1 - false_alarms) / self.runs[1])
        rise = self.detection(np.minimum(false_alarms + step, 1)) - self.detection(np.maximum(false_alarms - step, 0))
        return np.asarray(rise / np.where(step > 0, 2 * step, 1))

    def area_terms(self) -> list[Floats]:
        """Each run's value, such that the two sides' means add up to the AUC and have DeLong's variance.

        A positive run's value is the share of negative ones that it outranks, and these average to the AUC. A negative
        run's is the share of positive ones that outrank it, less the AUC.
        """
        positive, negative = self.masses
        outranks = np.cumsum(negative) - negative / 2
        outranked = 1 - np.cumsum(positive) + positive / 2
        return [outranks[self.ranks[0]], outranked[self.ranks[1]] - positive @ outranks]

    def detection_terms(self, false_alarms: Floats) -> list[Floats]:
        """Each run's share in the detection rate, for its standard error: for each side, an array (rates, runs).

        The two sides' means add up to the detection rate. A negative run that passes the threshold pushes it up, and so
        lowers the detection. A false-alarm rate for which there are too few runs gets NaN.
        """
        alarming, next_chance = (array[:, None] for array in self._threshold(false_alarms))
        from_top = (self.masses.shape[1] - 1 - rank for rank in self.ranks)
        detected, alarmed = (np.where(place == alarming, next_chance, place < alarming) for place in from_top)
        threshold_effect = self.slope(false_alarms)[:, None] * (false_alarms[:, None] - alarmed)
        return [np.where(self.supports(false_alarms)[:, None], term, np.nan) for term in (detected, threshold_effect)]

    def _threshold(self, false_alarms: Floats) -> tuple[NDArray[np.intp], Floats]:
        """How many of the highest distinct values raise an alarm, and the chance that the next one does."""
        alarms = self._corners[1]  # sums of floats, so the search below allows for their rounding
        alarming = np.searchsorted(alarms, false_alarms * (1 + 1e-11), side="right") - 1
        following = np.minimum(alarming + 1, len(alarms) - 1)
        gap = np.where(following > alarming, alarms[following] - alarms[alarming], 1)
        return alarming, np.maximum(false_alarms - alarms[alarming], 0) / gap

    @cached_property
    def _corners(self) -> Floats:
        """(2, thresholds): the detection and false-alarm rates, from the highest threshold down."""
        return np.cumsum(np.pad(self.masses[:, ::-1], ((0, 0), (1, 0))), axis=1)


def negatives_needed(false_alarm: float) -> int:
    """The negative runs that it takes to place a threshold for this false-alarm rate."""
    return math.ceil(FEWEST_ALARMS / min(false_alarm, 1 - false_alarm) * (1 - 1e-9))
