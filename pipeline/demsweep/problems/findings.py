"""What has been learnt by running the user's code, and is kept in the cube."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from demsweep.record.schema import Schema

DECISION = "decision"
"""Among the variables that vary, it stands for all of a decider's, since they follow from it."""


@dataclass(frozen=True)
class Repeatability:
    """What comes out otherwise when a run is made twice."""

    draws: bool = True
    """Whether a run's data and truth come out the same."""
    varying: Mapping[str, list[str]] = field(default_factory=dict)
    """By decider, the variables that differ from call to call."""
    by_process: list[str] = field(default_factory=list)
    """The deciders that decide otherwise in each process, as one does that fits an unseeded model on its first call."""

    def joined(self, other: "Repeatability") -> "Repeatability":
        deciders = sorted({*self.varying, *other.varying})
        varying = {name: sorted({*self.varying.get(name, ()), *other.varying.get(name, ())}) for name in deciders}
        return Repeatability(self.draws and other.draws, varying, sorted({*self.by_process, *other.by_process}))

    def without(self, deciders: Collection[str]) -> "Repeatability":
        varying = {name: variables for name, variables in self.varying.items() if name not in deciders}
        return Repeatability(self.draws, varying, [name for name in self.by_process if name not in deciders])

    def decides_alike(self, decider: str) -> bool:
        return DECISION not in self.varying.get(decider, ()) and decider not in self.by_process


@dataclass(frozen=True)
class Findings:
    schema: Schema = field(default_factory=Schema)
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    """By decider, as in FORMAT.md."""
    repeatability: Repeatability = field(default_factory=Repeatability)

    def without(self, deciders: Collection[str], measures: Collection[str]) -> "Findings":
        thresholds = {name: table for name, table in self.thresholds.items() if name not in deciders}
        schema, repeatability = self.schema.without(deciders, measures), self.repeatability.without(deciders)
        return replace(self, schema=schema, thresholds=thresholds, repeatability=repeatability)
