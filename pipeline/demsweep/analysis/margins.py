"""The intervals and verdicts of `score`, which its cube keeps so that `compare` and `report` give the same ones.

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
from demsweep.analysis.reading import Reading
from demsweep.cubes.moments import Floats


@dataclass(frozen=True, eq=False)
class Margins:
    """How far the deciders' DEMs, and their differences, may be from the truth."""

    dems: Floats
    covariance: Floats | None
    """(deciders, deciders), from the sampling of runs and from unknown labels. None if nothing bounds the DEMs."""
    groups: int
    """How many independent groups of runs there are."""
    runs: int
    least: float
    greatest: float
    """The range of one run's loss."""

    def interval(self, tail: float) -> tuple[Floats, Floats]:
        """Each decider's lowest and highest DEM. Each end is wrong with a chance of at most `tail`."""
        variance = np.nan if self.covariance is None else self.covariance.diagonal()
        return self._around(self.dems, variance, self.least, self.greatest, tail)

    def difference(self, baseline: int | NDArray[np.intp], tail: float) -> tuple[Floats, Floats]:
        """The lowest and highest value of each DEM less the baseline's, which may be another for each decider."""
        variance: Any = np.nan
        if self.covariance is not None:
            own = self.covariance.diagonal()
            variance = np.maximum(own + own[baseline] - 2 * self.covariance[np.arange(len(own)), baseline], 0)
        span = self.greatest - self.least
        return self._around(self.dems - self.dems[baseline], variance, -span, span, tail)

    def to_recipe(self) -> dict[str, Any]:
        lower = None if self.covariance is None else self.covariance[np.tril_indices(len(self.dems))].tolist()
        return {"margins": vars(self) | {"dems": self.dems.tolist(), "covariance": lower}}

    @classmethod
    def from_recipe(cls, recipe: Mapping[str, Any]) -> "Margins":
        stored = recipe["margins"]
        dems, covariance = np.array(stored["dems"]), None
        if stored["covariance"] is not None:
            covariance = np.empty((len(dems), len(dems)))
            rows, columns = np.tril_indices(len(dems))
            covariance[rows, columns] = covariance[columns, rows] = stored["covariance"]
        return cls(**stored | {"dems": dems, "covariance": covariance})

    def _around(
        self, value: Floats, variance: Any, least: float, greatest: float, tail: float
    ) -> tuple[Floats, Floats]:
        from scipy.special import ndtri, stdtrit

        # Student's allowance for a variance that is estimated from few groups.
        variance = variance * (stdtrit(self.groups - 1, tail) / ndtri(tail)) ** 2
        down, up = (
            reach(variance, np.maximum(jump, 0) / self.runs, tail) for jump in (value - least, greatest - value)
        )
        return np.maximum(value - down, np.minimum(least, value)), np.minimum(value + up, np.maximum(greatest, value))


def has_margins(reading: Reading) -> bool:
    """Whether this reads the very DEMs that `score` ranked. Its verdicts are made pair by pair, with no correction."""
    plain = reading.measure.name == "dem" and reading.measure.cap == np.inf and not reading.by_truth
    return plain and "margins" in reading.selection.results.recipe


def as_scored(found: Interval, reading: Reading, tail: float, contrast: Contrast | None) -> Interval:
    """The interval that `score` gave in place of this one, if the cube keeps it."""
    if not has_margins(reading) or (contrast is not None and contrast.sign > 0):
        return found
    margins, deciders = Margins.from_recipe(reading.selection.results.recipe), list(reading.selection.deciders)
    if contrast is None:
        ends = margins.interval(tail)
    else:
        ends = margins.difference(deciders[contrast.baseline.values.item()], tail)
    low, high = (Named(end[deciders], "decider").spread(found.value.sizes) for end in ends)
    return replace(found, low=low, high=high)


def notes_on_score(reading: Reading) -> list[str]:
    """How an answer on a cube from `score` stands to that command's own."""
    recipe = reading.selection.results.recipe
    if recipe["kind"] != "score":
        return []
    if has_margins(reading):
        notes = ["Intervals and verdicts are those of `demsweep score`: each pair is judged alone, with no correction."]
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
