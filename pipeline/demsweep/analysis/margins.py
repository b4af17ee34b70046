"""The errors, intervals and verdicts of `score`, which its cube keeps so that every question gives the same ones.

Stored losses cannot show that runs came in groups, or that a loss is an expectation over an unknown label.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.estimates import Contrast, Errors, Means
from demsweep.analysis.intervals import Interval, reach
from demsweep.analysis.named import Named, maximum
from demsweep.analysis.sampled import Sampled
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


class Scored(Sampled):
    """An `ErrorModel` for runs that come with `Margins`. Those are of DEM, and other measures follow them."""

    def tail(self, risk: float, claims: int) -> float:
        """`score` judges pair by pair, with no correction."""
        return risk / (2 if self._is_plain_dem else claims)

    def columns(self, tail: float | None) -> dict[str, Named]:
        columns = super().columns(tail)
        return (
            columns | {"stderr": self._selected(np.sqrt(self._margins.variance()))} if self._is_plain_dem else columns
        )

    def interval(self, tail: float, contrast: Contrast | None = None) -> Interval:
        if not self._is_plain_dem or (contrast is not None and contrast.sign > 0):
            return super().interval(tail, contrast)
        margins, value = self._margins, self.value if contrast is None else contrast.of(self.value)
        baseline = None if contrast is None else self._reading.selection.deciders[contrast.baseline.values.item()]
        ends = margins.interval(tail) if baseline is None else margins.difference(baseline, tail)
        variance, low, high = map(self._selected, (margins.variance(baseline), *ends))
        return Interval(value, variance**0.5, low, high, self._lasting(variance, contrast))

    def _lasting(self, variance: Named, contrast: Contrast | None) -> Named:
        """The part of DEM's variance that is owed to unknown labels, which more runs without labels do not remove."""
        if self._margins.is_agreement:
            return Named(np.inf)
        if contrast is None or self._reading.selection.results.recipe["form"] != "inferred":
            return Named(0.0)
        return maximum(variance - self._errors(self._ranged.means, contrast).variance, 0)

    def _errors(self, found: Means, contrast: Contrast | None = None, *, extremes: bool = False) -> Errors:
        """The cube does not say which runs form a group, so a measure's runs are taken to be as alike as DEM's are."""
        single, margins = super()._errors(found, contrast, extremes=extremes), self._margins
        if (results := self._reading.selection.results).errors != "clusters":
            return single
        with np.errstate(all="ignore"):
            effects = margins.variance() / results.surface.stderr**2
        size = margins.runs / margins.groups
        effect = self._selected(np.clip(np.where(results.surface.stderr > 0, effects, size), 1, size))
        effect = effect if contrast is None else maximum(effect, effect.at(decider=contrast.baseline))
        variance = single.variance * effect
        return replace(
            single, variance=variance, of_batches=variance, is_sharing=Named(True), units=Named(margins.groups)
        )

    @property
    def notes(self) -> list[str]:
        """How the answer stands to that of `score`."""
        results, notes = self._reading.selection.results, []
        if self._is_plain_dem:
            notes.append(
                "Errors and verdicts are those of `demsweep score`: each pair is judged alone, with no correction."
            )
        elif self._reading.measure.builtin == "dem":
            notes.append(
                "Errors here treat the runs' losses as exact. The verdicts of `demsweep score` also allow for unknown "
                "labels, so prefer those."
            )
        else:
            if results.recipe["form"] != "labelled":
                notes.append(
                    "Only labelled runs count here. If `to-label` chose them, they are not typical of the rest."
                )
            if results.errors == "clusters":
                notes.append("These runs come in groups. This error is raised by as much as the groups raise DEM's.")
        if self._margins.is_agreement:
            notes.append("No run is labelled, so DEM is only agreement among the deciders.")
        return notes

    @cached_property
    def _margins(self) -> Margins:
        return Margins.from_recipe(self._reading.selection.results.recipe)

    def _selected(self, array: Floats) -> Named:
        return Named(array[self._reading.selection.deciders, None], "decider", "group")
