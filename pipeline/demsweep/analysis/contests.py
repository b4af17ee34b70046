"""Differences between deciders, and which of them are sure."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demsweep.analysis.answers import texts
from demsweep.analysis.arguments import Better
from demsweep.analysis.error_models import ErrorModel, error_model
from demsweep.analysis.estimates import Contrast
from demsweep.analysis.intervals import Interval
from demsweep.analysis.measures.elements import existing
from demsweep.analysis.named import Named, is_element_dim, minimum, stack, where
from demsweep.analysis.reading import MeasureReader


@dataclass(frozen=True)
class Contest:
    reading: MeasureReader
    better: Better
    risk: float
    """The chance that any verdict is wrong."""
    jointly: bool = True
    """Whether that risk is shared by all points and elements, or is each one's."""

    @cached_property
    def estimates(self) -> ErrorModel:
        return error_model(self.reading)

    @cached_property
    def exists(self) -> Named:
        return existing(self.estimates.runs, self.estimates.left_out)

    @property
    def places(self) -> int:
        """How many points and elements there are to judge."""
        labels = self.reading.measure.labels
        sizes = {dim: len(labels[dim]) for dim in filter(is_element_dim, labels)}
        return int(self.exists.spread(sizes | {"group": len(self.reading.selection.groups)}).sum().values)

    @property
    def tail(self) -> float:
        """The chance that one end of one interval is wrong."""
        count = int(self.reading.gives.sum().values)
        others = [size for dim, size in self.reading.sizes.items() if dim != "decider" and not is_element_dim(dim)]
        places = self.places * math.prod(others)
        # The winner is picked from the same runs, so every pair of deciders counts as tested, in both directions.
        return self.estimates.tail(self.risk, (places if self.jointly else 1) * max(count * (count - 1), 2))

    @property
    def values(self) -> Named:
        return self.estimates.value

    def pair(self, names: Sequence[str]) -> dict[str, Named]:
        """The first decider against the second."""
        gap = self._gaps(Named(1))
        difference, stderr, low, high = (array.at(decider=0) for array in (gap.value, gap.stderr, gap.low, gap.high))
        first, second = _verdict_names(names)[:: self._sign]
        verdict = where(high < 0, first, where(low > 0, second, where(np.isnan(low), "", "tie")))
        verdict = _as_text(where(self.better is None, "", verdict))
        return {"difference": difference, "stderr": stderr, "verdict": verdict, "ci_low": low, "ci_high": high}

    def ranking(self, names: Sequence[str]) -> dict[str, Named]:
        """Every decider against the best. `first` and `second` are indices, and -1 where there is none."""
        gives = self.reading.gives
        losses = abs(self.values - self.better) if isinstance(self.better, float) else self._sign * self.values
        order = (where(gives, 0.0, np.nan) if self.better is None else losses).argsort("decider")
        first, second = order.at(decider=0), order.at(decider=min(1, len(names) - 1))
        is_defined = ~(np.isnan(losses) & gives).any("decider") & gives.any()
        known, rivals = is_defined & (self.better is not None), int(gives.sum().values)
        gap = self._gaps(first)
        contender = known & gives & ~(gap.low > 0 if self._sign > 0 else gap.high < 0)
        alone = contender.sum("decider") == 1
        regret = where(known, where(losses == losses.at(decider=first), 0.0, self._sign * gap.value), np.nan)
        # With no better side, only two deciders have one difference to show.
        has_difference = known & (rivals > 1) | is_defined & (rivals == 2)
        winner = Named(_verdict_names(names), "decider").at(decider=first)
        # An element that no point has keeps its undefined regret.
        counts = (self.exists | ~self.exists.any("group")).spread(regret.sizes)
        return {
            "first": where(known, first, -1),
            "verdict": _as_text(where(alone, winner, where(known, "tie", ""))),
            "second": where(known & (rivals > 1), second, -1),
            "difference": where(has_difference, 0.0 - gap.value.at(decider=second), np.nan),
            "stderr": where(has_difference, gap.stderr.at(decider=second), np.nan),
            "mean_regret": where(counts, regret, 0.0).sum("group") / counts.sum("group"),
            "worst_regret": where(counts, regret, -np.inf).max("group"),
            "wins": (contender & alone).sum("group"),
            "ties": (contender & ~alone).sum("group"),
            "regret": regret,
            "contender": contender,
        }

    @property
    def _sign(self) -> int:
        return -1 if self.better == "higher" else 1

    def _gaps(self, baseline: Named) -> Interval:
        """Each decider's value less the baseline's, or with a target, likewise their distances from it."""
        baseline = baseline.spread({"group": len(self.reading.selection.groups)})
        if not isinstance(self.better, float):
            return self.estimates.interval(self.tail, Contrast(baseline))
        # |a| − |b| has a kink at 0, but is the smaller in size of a − b and a + b, which have none.
        less, plus = (self.estimates.interval(self.tail / 2, Contrast(baseline, sign)) for sign in (-1, 1))
        offset = 2 * self.better

        def gap(difference: Named, total: Named) -> Named:
            size = minimum(abs(difference), abs(total - offset))
            return where((difference > 0) == (total > offset), size, 0.0 - size)

        corners = stack((gap(one, other) for one in (less.low, less.high) for other in (plus.low, plus.high)), "corner")
        stderr = where(abs(less.value) <= abs(plus.value - offset), less.stderr, plus.stderr)
        return Interval(gap(less.value, plus.value), stderr, corners.min("corner"), corners.max("corner"))


def _verdict_names(names: Sequence[str]) -> np.ndarray:
    return texts([f"{name} (the decider)" if name == "tie" else name for name in names])


def _as_text(names: Named) -> Named:
    return Named(names.values.astype(object), *names.dims)
