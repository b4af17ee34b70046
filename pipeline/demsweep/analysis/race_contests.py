"""Verdicts on the cube of a race, whose runs stopped when a verdict was in sight.

Every interval must then hold wherever the runs stopped, and a decider that stopped early has too rough a value to be
ranked by it. The question that the race itself asked has a survivor for its answer.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from demsweep.analysis.arguments import Better
from demsweep.analysis.contests import Contest, Order
from demsweep.analysis.duels import Pairs, runs_at_all_points
from demsweep.analysis.error_models import error_model
from demsweep.analysis.leaders import LOOKS, Duels, Standings, shortfall, standings
from demsweep.analysis.named import Named, apply, maximum, where
from demsweep.analysis.races import Race, Referee, race_of, why_unsettled
from demsweep.analysis.reading import MeasureReader

_OF_PAIRS = ("difference", "stderr", "ci_low", "ci_high", "runs", "left_out", "runs_needed")


def contest_of(reading: MeasureReader, better: Better, risk: float, jointly: bool = True) -> Contest:
    race = race_of(reading.selection.results)
    return (
        Contest(reading, better, risk, jointly)
        if race is None
        else RaceContest(reading, better, risk, jointly, race=race)
    )


@dataclass(frozen=True)
class RaceContest(Contest):
    race: Race = field(kw_only=True)

    on_uneven_runs: ClassVar[str] = (
        "Each value is on its decider's own runs, and is rough if the race stopped that decider early. Winners, "
        "differences and regrets come from the runs that a pair has in common."
    )

    @cached_property
    def is_the_race(self) -> bool:
        """Whether this is the question that the race asked, perhaps of fewer points or deciders."""
        reading, measure, selection = self.reading, self.reading.measure, self.reading.selection
        is_same_measure = measure.name == self.race.measure and not measure.options.given and not selection.elements
        is_other = reading.paired or reading.averages or selection.settings is not None
        has_racers = not set(selection.names) <= set(self.race.baselines)
        return (
            is_same_measure
            and self.better == measure.better
            and has_racers
            and not is_other
            and self.race.fits(measure)
        )

    @cached_property
    def tail(self) -> float:
        return super().tail / LOOKS

    @property
    def values(self) -> Named:
        return self._own["value"]

    @property
    def runs(self) -> Named:
        return self._own["runs"]

    @property
    def left_out(self) -> Named:
        return self._own["left_out"]

    @cached_property
    def ranked(self) -> Named:
        return self._with_values & ~self._is_baseline if self.is_the_race else self._with_values

    @property
    def promise(self) -> str:
        """What the verdicts mean, where they name survivors."""
        scope = " at all points together" * (self.places > 1)
        return (
            f"{str(self.better).capitalize()} is better. A verdict names the survivor of the race: with "
            f"{100 * (1 - self.risk):g}% confidence{scope}, no other decider beats it by {self.race.indifference:g} or "
            "more, nor by more than `within`. Only where that is 0 is it surely the best."
        )

    @property
    def notes(self) -> list[str]:
        notes, names = [*super().notes], self.reading.selection.names
        if self.is_the_race:
            if baselines := [name for name in names if name in self.race.baselines]:
                notes.append(f"Baselines are told the truth, and take no part in a race: {', '.join(baselines)}.")
            if self._unsettled and not self._is_as_raced:
                notes.append(
                    f"{self._unsettled} The race stopped once it had a survivor among all deciders at "
                    f"{100 * self.race.level:g}% confidence."
                )
            return notes
        notes.append(
            f"The runs stopped as soon as a race by {self.race.measure} had a survivor. Intervals are wider to allow "
            "for that, and a tie here does not undo the race."
        )
        if self.reading.selection.averages:
            notes.append("Over several points, a pair is judged on the runs that it has at all of them.")
        return notes

    @property
    def warnings(self) -> list[str]:
        if not (self.is_the_race and self._unsettled and self._is_as_raced):
            return super().warnings
        found, is_unfinished = self._standings, self.reading.selection.unfinished
        why = "The sweep is unfinished." if is_unfinished else why_unsettled(found, self.reading.selection.results)
        return [*super().warnings, f"{self._unsettled} {why}"]

    def ranking(self, names: Sequence[str]) -> dict[str, Named]:
        found = super().ranking(names)
        if not self.is_the_race:
            return found
        return found | {"within": where(found["first"] >= 0, shortfall(self._standings), np.nan)}

    @cached_property
    def order(self) -> Order:
        """By the differences from the leader."""
        if self.better is None:
            return super().order
        found, duels = self._standings, self._standings.duels
        # With a NaN for the gap of a rival that has no run in common with the leader, it still comes before the others.
        gaps = where(found.rivals, np.fmin(0.0 - duels["behind"], np.finfo(float).max), np.nan)
        second, has_rival = gaps.argsort("decider").at(decider=0), found.rivals.any("decider")
        lead = {
            "difference": self._sign * duels["behind"].at(decider=second) + 0.0,
            "stderr": duels["stderr"].at(decider=second),
        }
        for name, own in self._counts.items():
            lead[name] = where(has_rival, _whole(duels[name].at(decider=second)), own.at(decider=found.leader))
        regret = where(found.leads, 0.0, maximum(0.0 - duels["behind"], 0.0))
        if self.is_the_race:  # a baseline has all the runs that the leader has
            regret = where(self._is_baseline, self._losses - self._losses.at(decider=found.leader), regret)
        needed = self._referee.runs_needed(duels) if self.is_the_race else duels["runs_needed"]
        needed = where(found.threats, needed, np.nan).reduce(np.fmax.reduce, "decider")
        return Order(found.leader, second, lead, found.leads | found.threats, regret, needed)

    @cached_property
    def _referee(self) -> Referee:
        return Referee(replace(self.race, level=1 - self.risk), self.reading)

    @cached_property
    def _standings(self) -> Standings:
        if self.is_the_race:
            return self._referee.standings(self.reading, self.ranked)
        losses = self._losses
        takes_part = (self.ranked & ~np.isnan(losses)).spread(losses.sizes)
        return standings(losses, runs_at_all_points(self.reading), takes_part, self._duels, 0.0)

    def _duels(self, leader: Named, rivals: Named) -> Duels:
        indices = Named(np.arange(self.reading.sizes["decider"]), "decider")
        found = self._by_pairs.columns(self.reading, leader, indices, rivals)
        at_most = found["ci_high"] if self._sign > 0 else 0.0 - found["ci_low"]
        return found | {"behind": self._sign * found["difference"], "at_most": at_most}

    def _first_less_second(self) -> dict[str, Named]:
        if not self.reading.selection.averages:
            return super()._first_less_second()
        found = self._by_pairs.columns(self.reading, Named(0), Named(1), Named(True))
        return found | {name: _whole(found[name]) for name in self._counts}

    @cached_property
    def _by_pairs(self) -> Pairs:
        return Pairs(lambda reading, _: self._of_pair(error_model(reading)), _OF_PAIRS)

    @cached_property
    def _own(self) -> dict[str, Named]:
        """For DEM these are stored, which spares reading the runs."""
        estimates, reading = self.estimates, self.reading
        if reading.measure.builtin == "dem" and not (reading.paired or reading.averages):
            return estimates.columns(None)
        return {"value": estimates.value, "runs": estimates.runs, "left_out": estimates.left_out}

    @property
    def _with_values(self) -> Named:
        return where(self.has_no_run, False, self.reading.gives & self.reading.applies)

    @property
    def _is_baseline(self) -> Named:
        return Named(np.isin(self.reading.selection.names, self.race.baselines), "decider")

    @property
    def _is_as_raced(self) -> bool:
        """Whether the sweep was to settle this, which it is not for fewer deciders or at a higher level."""
        racers = set(self.reading.selection.results.deciders) - set(self.race.baselines)
        return racers <= set(self.reading.selection.names) and self.risk >= 1 - self.race.level

    @property
    def _unsettled(self) -> str:
        if not (count := int(self._standings.threats.any("decider").sum().values)):
            return ""
        place = f" at {count:,} of the {self.places:,} points" * (self.places > 1)
        return f"The race is not settled{place}, so the verdict is a tie."


def _whole(counts: Named) -> Named:
    return apply(lambda values: np.nan_to_num(values).astype(np.int64), counts)
