"""The values of one grid point over a range of runs."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.deciders.baselines import Baseline
from demsweep.deciders.evidence import Evidence
from demsweep.draws import Drawn, Draws, Rows
from demsweep.errors import SweepError
from demsweep.laws.base import Floats
from demsweep.losses import fitted_member, hypothesis_loss, least_loss
from demsweep.problem import Problem
from demsweep.spec.values import Point

Values = dict[str, NDArray[Any]]
"""By variable. One that is left out holds its fill value."""


@dataclass(frozen=True)
class Cells:
    problem: Problem
    point: Point
    draws: Draws
    keeps_scores: bool = True

    @cached_property
    def drawn(self) -> Drawn:
        return self.draws.drawn(self.problem.truth(self.point))

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.problem.candidates(self.point), self.draws, self.drawn, self.keeps_scores)

    def truth(self) -> Values:
        return {
            "component": self.drawn.component,
            "run_size": np.take(self.problem.sizes(self.point), self.drawn.size_choice),
            "run_weight": np.take(self.problem.run_weights(self.point), self.drawn.size_choice),
        }

    def decide(self, name: str) -> Values:
        decider = self.problem.deciders[name](self.point)
        if isinstance(decider, Baseline):
            return {"decision": np.take(decider.choices, self.drawn.component)}
        decisions, scores = decider(self.evidence)
        return {"decision": decisions} if scores is None else {"decision": decisions, "score": scores}

    def measure(self, decisions: Mapping[str, Rows]) -> dict[str, Values]:
        """Each decider's losses. A run whose decision is -1 is passed over, and its value means nothing."""
        measured = {}
        for treatment in {self.problem.treatment(name) for name in decisions}:
            own = {name: it for name, it in decisions.items() if self.problem.treatment(name) == treatment}
            losses, members = self._losses(np.stack(list(own.values())), treatment)
            runs = np.arange(len(self.draws.runs))
            for name, decided in own.items():
                measured[name] = {"distance": losses[decided, runs]}
                if members is not None:
                    measured[name]["member"] = members[decided, runs]
        return measured

    def floor(self) -> Values:
        gauge, floor = self.problem.gauge(self.point), np.full(len(self.draws.runs), np.inf)
        for source, rows in self.drawn.groups:
            for family in self.problem.candidates(self.point).families:
                floor[rows] = np.minimum(floor[rows], least_loss(self.draws, gauge, source, rows, family))
        return {"floor": _checked(floor)}

    def _losses(self, decisions: Rows, treatment: str) -> tuple[Floats, Floats | None]:
        """(hypotheses, runs), filled where some decider chose that hypothesis; and likewise the fitted members."""
        gauge, families = self.problem.gauge(self.point), self.problem.candidates(self.point).families
        unknown = self.problem.spec.unknown_names if treatment == "most-likely" else []
        losses = np.zeros((len(families), decisions.shape[1]))
        members = np.full((*losses.shape, len(unknown)), np.nan) if unknown else None
        for index, family in enumerate(families):
            chosen = (decisions == index).any(axis=0)
            for source, made in self.drawn.groups:
                if len(rows := made[chosen[made]]):
                    losses[index, rows] = hypothesis_loss(self.draws, gauge, source, rows, family, treatment)
                    if members is not None and not family.is_simple:
                        values = np.array([[it.get(name, np.nan) for name in unknown] for it in family.values])
                        members[index, rows] = values[fitted_member(self.draws, source, rows, family)]
        return _checked(losses), members


def _checked(losses: Floats) -> Floats:
    if np.isnan(losses).any():
        raise SweepError("the distance is not a number; check the laws' parameters, and `f` if there is one")
    return losses
