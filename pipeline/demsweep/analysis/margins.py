"""The errors, intervals and verdicts of `score`, which its cube keeps so that every question gives the same ones.

Stored losses cannot show that runs came in groups, or that a loss is an expectation over an unknown label.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.estimates import Contrast
from demsweep.analysis.intervals import Interval, reach
from demsweep.analysis.named import Named
from demsweep.analysis.reading import MeasureReader
from demsweep.cubes.moments import Floats


@dataclass(frozen=True, eq=False)
class Margins:
    """How far the deciders' DEMs, and their differences, may be from the truth."""

    dems: Floats
    covariance: Floats
    """(deciders, deciders), from the sampling of runs and from unknown labels. NaN for one group of runs."""
    groups: int
    """How many independent groups of runs there are."""
    runs: int
    least: float
    greatest: float
    """The range of one run's loss."""
    is_agreement: bool
    """Agreement's interval is the loss's whole range, since all deciders may share a mistake."""

    def variance(self, baseline: int | NDArray[np.intp] | None = None) -> Floats:
        """Of each DEM, or of each DEM less the baseline's."""
        own = self.covariance.diagonal()
        if baseline is None:
            return own
        return np.asarray(np.maximum(own + own[baseline] - 2 * self.covariance[np.arange(len(own)), baseline], 0))

    def interval(self, tail: float) -> tuple[Floats, Floats]:
        """Each decider's lowest and highest DEM. Each end is wrong with a chance of at most `tail`."""
        return self._around(self.dems, self.variance(), self.least, self.greatest, tail)

    def difference(self, baseline: int | NDArray[np.intp], tail: float) -> tuple[Floats, Floats]:
        """The lowest and highest value of each DEM less the baseline's, which may be another for each decider."""
        span = self.greatest - self.least
        return self._around(self.dems - self.dems[baseline], self.variance(baseline), -span, span, tail)

    def to_recipe(self) -> dict[str, Any]:
        lower = self.covariance[np.tril_indices(len(self.dems))]
        stored = {name: getattr(self, name) for name in ("groups", "runs", "least", "greatest")}
        covariance = lower.tolist() if np.isfinite(lower).all() else None  # JSON has no NaN
        return {"margins": {"dems": self.dems.tolist(), "covariance": covariance, **stored}}

    @classmethod
    def from_recipe(cls, recipe: Mapping[str, Any]) -> "Margins":
        stored = recipe["margins"]
        dems = np.array(stored["dems"])
        covariance = np.full((len(dems), len(dems)), np.nan)
        if stored["covariance"] is not None:
            rows, columns = np.tril_indices(len(dems))
            covariance[rows, columns] = covariance[columns, rows] = stored["covariance"]
        return cls(**stored | {"dems": dems, "covariance": covariance}, is_agreement=recipe["form"] == "agreement")

    def _around(
        self, value: Floats, variance: Floats, least: float, greatest: float, tail: float
    ) -> tuple[Floats, Floats]:
        from scipy.special import ndtri, stdtrit

        if self.is_agreement:
            variance = np.full_like(variance, np.nan)
        # Student's allowance for a variance that is estimated from few groups.
        variance = variance * (stdtrit(self.groups - 1, tail) / ndtri(tail)) ** 2
        down, up = (
            reach(variance, np.maximum(jump, 0) / self.runs, tail) for jump in (value - least, greatest - value)
        )
        return np.maximum(value - down, np.minimum(least, value)), np.minimum(value + up, np.maximum(greatest, value))


def has_margins(reading: MeasureReader) -> bool:
    """Whether this reads the very DEMs that `score` ranked. Its verdicts are made pair by pair, with no correction."""
    plain = reading.measure.name == "dem" and reading.measure.cap == np.inf and not reading.by_truth
    return plain and "margins" in reading.selection.results.recipe


def as_scored(found: Interval, reading: MeasureReader, tail: float, contrast: Contrast | None) -> Interval:
    """The error and interval that `score` gave in place of these, if the cube keeps them."""
    if not has_margins(reading) or (contrast is not None and contrast.sign > 0):
        return found
    margins, deciders = Margins.from_recipe(reading.selection.results.recipe), list(reading.selection.deciders)
    baseline = None if contrast is None else deciders[contrast.baseline.values.item()]
    ends = margins.interval(tail) if baseline is None else margins.difference(baseline, tail)
    arrays = np.sqrt(margins.variance(baseline)), *ends
    stderr, low, high = (Named(array[deciders], "decider").spread(found.value.sizes) for array in arrays)
    return replace(found, stderr=stderr, low=low, high=high)


def scored_stderr(reading: MeasureReader) -> Named:
    """For a reading that `has_margins`, where no interval is asked for."""
    variance = Margins.from_recipe(reading.selection.results.recipe).variance()
    return Named(np.sqrt(variance[list(reading.selection.deciders)]), "decider")


def notes_on_score(reading: MeasureReader) -> list[str]:
    """How an answer on a cube from `score` stands to that command's own."""
    recipe = reading.selection.results.recipe
    if recipe["kind"] != "score":
        return []
    if has_margins(reading):
        notes = ["Errors and verdicts are those of `demsweep score`: each pair is judged alone, with no correction."]
    elif reading.measure.name in ("dem", "excess", "floor"):
        notes = [
            "Errors here treat the runs as independent and their losses as exact. The verdicts of `demsweep score` "
            "also allow for groups of runs and for unknown labels, so prefer those."
        ]
    elif recipe.get("form") != "labelled":
        notes = ["Only labelled runs count here. If `to-label` chose them, they are not typical of the rest."]
    else:
        notes = []
    if recipe.get("form") == "agreement":
        notes.append("No run is labelled, so DEM is only agreement among the deciders.")
    return notes
