"""Whom the advice is about, and the verdicts that the page starts from."""

from dataclasses import dataclass

import numpy as np

from demsweep.figures.view import Reply, View
from demsweep.reporting.finding import Finding, find
from demsweep.reporting.packing import Json, Packer, packed
from demsweep.stored import rules_of


@dataclass(frozen=True)
class Advice:
    view: View
    usable: list[str]
    """The deciders that it is about. An oracle would win everywhere, and nobody can use it."""
    finding: Finding
    among_all: Reply | None
    among_usable: Reply | None

    @property
    def leader(self) -> int:
        return self.view.deciders.index(self.finding.standings[0].name) if self.finding.standings else 0

    @property
    def indifference(self) -> float | None:
        """That of a race, if the advice is its survivors."""
        return None if self.among_usable is None else self.among_usable.indifference

    def verdicts(self, packer: Packer) -> Json | None:
        """The page takes these as they are until the reader changes the choice of deciders."""
        if self.among_all is None or self.among_usable is None:
            return None
        names = self.view.deciders
        contender = self.among_usable["contender"].reindex(decider=names, fill_value=False)
        standings = []
        for row in self.finding.standings:
            means = packed(np.array([row.mean, row.mean_regret, row.worst_regret]), digits=17)
            standings.append([names.index(row.name), *means, row.wins, row.ties])
        columns = {name: self.among_all[name] for name in ("regret", "lacks_runs") if name in self.among_all}
        return {"field": packer.whole(**columns, contender=contender), "standings": standings}


def advise(view: View) -> Advice:
    rules, among_all = rules_of(view.results), view.winners()
    usable = [name for name in view.deciders if rules.get(name) != "oracle"] or view.deciders
    advised = view if usable == view.deciders else view.of_deciders(usable)
    among_usable = among_all if advised is view else advised.winners()
    return Advice(view, usable, find(advised, among_usable), among_all, among_usable)
