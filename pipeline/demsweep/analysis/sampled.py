"""A measure's values and intervals from plainly sampled runs. `rare.Repeats` is its like for rare sampling."""

from dataclasses import replace

import numpy as np

from demsweep.analysis.estimates import Contrast
from demsweep.analysis.intervals import Interval, interval
from demsweep.analysis.margins import as_scored
from demsweep.analysis.measures.base import Conditional
from demsweep.analysis.named import Named, where
from demsweep.analysis.ranges import ranged_means
from demsweep.analysis.reading import MeasureReader
from demsweep.analysis.runs import Runs


class Sampled:
    def __init__(self, reading: MeasureReader) -> None:
        self._reading, self._ranged = reading, ranged_means(reading)
        self.means = self._ranged.means
        self.value, self.runs, self.left_out = self.means.value, self.means.runs, self.means.left_out
        self.notes: list[str] = []
        self.warnings: list[str] = []

    def interval(self, tail: float, contrast: Contrast | None = None) -> Interval:
        found = as_scored(interval(self._ranged, tail, contrast), self._reading, tail, contrast)
        if contrast is None or contrast.sign > 0 or not np.isinf(self.value).any():
            return found
        return self._with_infinities(found, tail, contrast)

    def _with_infinities(self, found: Interval, tail: float, contrast: Contrast) -> Interval:
        """The other decider may have yet to meet a rare infinite loss, so one must be surely more frequent."""

        def infinities(runs: Runs) -> Conditional:
            values, counts = self._reading.evaluate(runs)
            return Conditional(where(np.isinf(values), np.sign(values), 0.0), Named(True) if counts is None else counts)

        bounds = -float(bool((self.value == -np.inf).any())), 1.0
        counting = replace(self._reading.measure, name="", evaluate=infinities, bounds=bounds, summary="mean")
        chances = interval(ranged_means(replace(self._reading, measure=counting)), tail, contrast)
        undefined = np.isnan(self.value) | np.isnan(self.value.at(decider=contrast.baseline))
        kept = np.isfinite(found.value) | undefined
        low = where((found.value == np.inf) & (chances.low > 0), np.inf, -np.inf)
        high = where((found.value == -np.inf) & (chances.high < 0), -np.inf, np.inf)
        return replace(found, low=where(kept, found.low, low), high=where(kept, found.high, high))
