"""The statistics of `compare`: differences between deciders, and which of them are sure.

Arrays are `Named`, mostly over "decider" and "group", where a group is the grid points that are averaged into one
value. A measure of the user's arrays has a value for each element too, and each group and element gets its own verdict.
An index such as `first` is itself such an array, since the best decider differs from point to point.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar

import numpy as np

from demsweep.analysis.answers import texts
from demsweep.analysis.arguments import Better
from demsweep.analysis.common_runs import contenders, lacks_runs, of_pair
from demsweep.analysis.error_models import ErrorModel, error_model
from demsweep.analysis.estimates import Contrast
from demsweep.analysis.intervals import Interval
from demsweep.analysis.measures.elements import existing
from demsweep.analysis.named import Named, apply, is_element_dim, maximum, minimum, stack, where
from demsweep.analysis.reading import MeasureReader
from demsweep.analysis.settling import runs_to_settle


@dataclass(frozen=True)
class Order:
    """The order of the deciders at each point and element. Where no winner can be named, the fields mean nothing."""

    first: Named
    second: Named
    """The indices of the best and the second best decider."""
    lead: dict[str, Named]
    """The `difference`, `stderr`, `runs` and `left_out` of the first decider against the second."""
    contender: Named
    """Whether each decider may still be the best."""
    regret: Named
    """How much worse each decider's value is than the first's."""
    runs_needed: Named


@dataclass(frozen=True)
class Contest:
    """The comparison of the selected deciders by one measure, with Bonferroni's correction for all its claims."""

    reader: MeasureReader
    """The measure, and the deciders and grid points to read it for."""
    better: Better
    risk: float
    """The chance that any verdict is wrong."""
    jointly: bool = True
    """Whether that risk is shared by all points and elements, or is each one's."""
    _pairs: dict[int, dict[str, Named]] = field(default_factory=dict)
    """The columns of pairs that were judged on their common runs, by first × deciders + second."""

    on_uneven_runs: ClassVar[str] = (
        "Each value is on its decider's own runs, and a regret is the gap between two values. A difference and its "
        "verdict are on the runs that both have. A sure winner has the best value and also beats each of the others."
    )

    @cached_property
    def estimates(self) -> ErrorModel:
        return error_model(self.reader)

    @cached_property
    def exists(self) -> Named:
        """Whether each point has each element of the measure."""
        return existing(self.runs, self.left_out)

    @property
    def places(self) -> int:
        """How many points and elements there are to judge."""
        labels = self.reader.measure.labels
        sizes = {dim: len(labels[dim]) for dim in filter(is_element_dim, labels)}
        return int(self.exists.spread(sizes | {"group": len(self.reader.selection.groups)}).sum().values)

    @property
    def tail(self) -> float:
        """The chance that one end of one interval is wrong."""
        count = int(self.reader.gives.sum().values)
        other_sizes = [size for dim, size in self.reader.sizes.items() if dim != "decider" and not is_element_dim(dim)]
        places = self.places * math.prod(other_sizes)
        # The winner is picked from the same runs, so every pair of deciders counts as tested, in both directions.
        return self.estimates.tail(self.risk, (places if self.jointly else 1) * max(count * (count - 1), 2))

    @property
    def values(self) -> Named:
        return self.estimates.value

    @property
    def runs(self) -> Named:
        return self.estimates.runs

    @property
    def left_out(self) -> Named:
        return self.estimates.left_out

    @property
    def notes(self) -> list[str]:
        return self.estimates.notes

    @property
    def warnings(self) -> list[str]:
        return self.estimates.warnings

    @property
    def has_no_run(self) -> Named:
        """Whether every run of a decider is left out."""
        return where(np.isnan(self.values), (self.runs == 0) & (self.left_out > 0), False)

    @cached_property
    def ranked(self) -> Named:
        """The deciders that take part: those that give the measure, where they apply and have some runs."""
        return where(self.has_no_run, False, self.reader.gives & self.reader.applies)

    @cached_property
    def lacking(self) -> Named:
        """Whether each decider may lack runs that another has, by group."""
        return lacks_runs(self.reader, self.runs, self.left_out)

    @cached_property
    def is_uneven(self) -> Named:
        """Where the ranked deciders may not all have the same runs."""
        return (self.lacking & self.ranked).any("decider")

    def pair(self, names: Sequence[str]) -> dict[str, Named]:
        """The difference of the first decider less the second, with its interval and verdict.

        The reader must be `paired`.
        """
        columns = self._first_less_second()
        low, high = columns["ci_low"], columns["ci_high"]
        if_negative, if_positive = _verdict_names(names)[:: self._sign]  # the winner, by the sign of the difference
        verdict = where(high < 0, if_negative, where(low > 0, if_positive, where(np.isnan(low), "", "tie")))
        verdict = _as_text(where(self.better is None, "", verdict))
        columns["runs_needed"] = where(verdict == "tie", columns["runs_needed"], np.nan)
        return {"difference": columns["difference"], "stderr": columns["stderr"], "verdict": verdict} | columns

    def ranking(self, names: Sequence[str]) -> dict[str, Named]:
        """The columns of a ranking. `first` and `second` are indices of deciders, and -1 where there is none."""
        ranked, rivals, order = self.ranked, self.ranked.sum("decider"), self.order
        has_winner = self._is_defined & (self.better is not None)
        contender = has_winner & ranked & order.contender
        alone = contender.sum("decider") == 1
        regret = where(has_winner, order.regret, np.nan)
        winner = Named(_verdict_names(names), "decider").at(decider=order.first)
        # An element that no point has keeps its undefined regret.
        is_judged = self.exists & self.reader.applies.any("decider")
        is_counted = (is_judged | ~is_judged.any("group")).spread(regret.sizes)
        return {
            "first": where(has_winner, order.first, -1),
            "verdict": _as_text(where(alone, winner, where(has_winner, "tie", ""))),
            "second": where(has_winner & (rivals > 1), order.second, -1),
            "difference": where(self._has_difference, order.lead["difference"], np.nan),
            "stderr": where(self._has_difference, order.lead["stderr"], np.nan),
            "runs": where(self._is_defined, order.lead["runs"], self._fewest_runs),
            "left_out": order.lead["left_out"],
            "runs_needed": where(has_winner & ~alone, order.runs_needed, np.nan),
            "mean_regret": where(is_counted, regret, 0.0).sum("group") / is_counted.sum("group"),
            "worst_regret": where(is_counted, regret, -np.inf).max("group"),
            "wins": (contender & alone).sum("group"),
            "ties": (contender & ~alone).sum("group"),
            "regret": regret,
            "contender": contender,
        }

    @cached_property
    def order(self) -> Order:
        """The deciders, ordered by their values."""
        ranked, rivals, losses = self.ranked, self.ranked.sum("decider"), self.losses
        order = (where(ranked, 0.0, np.nan) if self.better is None else losses).argsort("decider")
        first, second = order.at(decider=0), order.at(decider=min(1, self.reader.sizes["decider"] - 1))
        has_winner = self._is_defined & (self.better is not None)
        gap = self.gaps(self.estimates, first, self.tail)
        contender = ~(gap.low > 0 if self._sign > 0 else gap.high < 0)
        # Unlike -x, 0.0 - x never gives a negative zero.
        lead = {"difference": 0.0 - gap.value.at(decider=second), "stderr": gap.stderr.at(decider=second)}
        lead |= {
            key: where(has_winner, count.at(decider=first), count.max("decider")) for key, count in self._counts.items()
        }
        if self.is_uneven.any():
            by_pairs = contenders(order, where(has_winner & self.is_uneven, rivals, 0), self._beats)
            contender = where(self.is_uneven, by_pairs, contender)
            lead = self._between(first, second, self._has_difference & self.is_uneven, lead)
        regret = where(losses == losses.at(decider=first), 0.0, self._sign * gap.value)
        needed = self._runs_needed(order, has_winner & ranked & contender, gap, lead["runs"])
        return Order(first, second, lead, contender, regret, needed)

    @property
    def losses(self) -> Named:
        """The values, turned so that lower is better."""
        return abs(self.values - self.better) if isinstance(self.better, float) else self._sign * self.values

    @property
    def _is_defined(self) -> Named:
        """Where at least one decider takes part, and none of those has the value NaN."""
        return where((self.ranked & np.isnan(self.values)).any("decider"), False, self.ranked.any("decider"))

    @property
    def _has_difference(self) -> Named:
        """Whether there is a difference to show. With no better side, that needs exactly two deciders."""
        rivals = self.ranked.sum("decider")
        return self._is_defined & (rivals == 2 if self.better is None else rivals > 1)

    def _first_less_second(self) -> dict[str, Named]:
        return self._of_pair(self.estimates)

    @property
    def _sign(self) -> int:
        """The factor that makes lower values the better ones."""
        return -1 if self.better == "higher" else 1

    @property
    def _counts(self) -> dict[str, Named]:
        return {"runs": self.runs, "left_out": self.left_out}

    @property
    def _fewest_runs(self) -> Named:
        runs = self.runs
        return where(self.reader.gives, runs, runs.max("decider")).min("decider")

    def _of_pair(self, estimates: ErrorModel) -> dict[str, Named]:
        """The columns of the first of two deciders less the second."""
        gap = self.gaps(estimates, Named(1), self.tail)
        columns = {key: array.at(decider=0) for key, array in {"difference": gap.value, **gap.columns}.items()}
        runs, left_out = estimates.runs.max("decider"), estimates.left_out.max("decider")
        needed = runs_to_settle(gap, runs, self.tail).at(decider=0)
        return columns | {"runs": runs, "left_out": left_out, "runs_needed": needed}

    def _runs_needed(self, order: Named, contender: Named, gap: Interval, runs: Named) -> Named:
        """The runs needed to show that the first decider in `order` is better than each of the other contenders."""
        first, needed, by_decider = order.at(decider=0), Named(np.nan), runs_to_settle(gap, runs, self.tail)
        for rank in range(1, order.sizes["decider"]):
            rival = order.at(decider=rank)
            if (is_open := contender.at(decider=rival)).any():
                on_all_runs = {"runs_needed": by_decider.at(decider=rival)}
                for_rival = self._between(first, rival, is_open & self.is_uneven, on_all_runs)["runs_needed"]
                needed = apply(np.fmax, needed, where(is_open, for_rival, np.nan))
        return needed

    def _between(self, first: Named, second: Named, asked: Named, otherwise: dict[str, Named]) -> dict[str, Named]:
        """The columns of `first` against `second` on their common runs where `asked`, and `otherwise` elsewhere."""
        count, columns = self.reader.sizes["decider"], otherwise
        pairs = where(asked, first * count + second, -1)
        for pair in np.unique(pairs.values[pairs.values >= 0]).tolist():
            if pair not in self._pairs:
                self._pairs[pair] = self._of_pair(error_model(of_pair(self.reader, *divmod(pair, count))))
            columns = {key: where(pairs == pair, self._pairs[pair][key], array) for key, array in columns.items()}
        return columns

    def _beats(self, first: Named, second: Named, asked: Named) -> Named:
        """Whether `first` surely beats `second` on their common runs. It is false wherever `asked` is false."""
        end = "ci_high" if self._sign > 0 else "ci_low"
        return self._between(first, second, asked, {end: Named(np.nan)})[end] * -self._sign > 0

    def gaps(self, estimates: ErrorModel, baseline: Named, tail: float) -> Interval:
        """Each decider's value minus the baseline's. If `better` is a number, the same of their distances from it."""
        baseline = baseline.spread({"group": estimates.value.sizes["group"]})
        if not isinstance(self.better, float):
            return estimates.interval(tail, Contrast(baseline))
        # |a| − |b| has a kink at 0, but is the smaller in size of a − b and a + b, which have none.
        differences, totals = (estimates.interval(tail / 2, Contrast(baseline, sign)) for sign in (-1, 1))
        offset = 2 * self.better

        def gap(difference: Named, total: Named) -> Named:
            size = minimum(abs(difference), abs(total - offset))
            return where((difference > 0) == (total > offset), size, 0.0 - size)

        corners = stack(
            (
                gap(difference_end, total_end)
                for difference_end in (differences.low, differences.high)
                for total_end in (totals.low, totals.high)
            ),
            "corner",
        )
        stderr = where(abs(differences.value) <= abs(totals.value - offset), differences.stderr, totals.stderr)
        low, high, lasting = corners.min("corner"), corners.max("corner"), maximum(differences.lasting, totals.lasting)
        return Interval(gap(differences.value, totals.value), stderr, low, high, lasting)


def _verdict_names(names: Sequence[str]) -> np.ndarray:
    """The deciders' names as verdicts, so that one called "tie" is not taken for a tie."""
    return texts([f"{name} (the decider)" if name == "tie" else name for name in names])


def _as_text(names: Named) -> Named:
    return Named(names.values.astype(object), *names.dims)
