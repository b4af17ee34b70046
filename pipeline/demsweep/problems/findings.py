"""What has been learnt by running the user's code, and is kept in the cube."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from demsweep.record.layout import SHARED
from demsweep.record.schema import Schema
from demsweep.spec.values import Point, describe_point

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
    inapplicable: Mapping[str, list[Point]] = field(default_factory=dict)
    """By decider, the points at which it does not apply. Under `SHARED`, those that have no data."""
    models: Mapping[str, Any] = field(default_factory=dict)
    """By trained decider, in the same form as the thresholds."""

    @property
    def model_files(self) -> list[str]:
        """The digests of all the models."""
        return sorted({model["file"] for table in self.models.values() for model in table["found"].values()})

    def applies(self, point: Point, decider: str | None) -> bool:
        """Whether the cell is to have runs, as far as is known. No decider stands for the truth."""
        if not self.inapplicable:
            return True
        return self._empty_cells.isdisjoint((holder, frozenset(point.items())) for holder in (SHARED, decider))

    def with_inapplicable(self, cells: Iterable[tuple[str | None, Point]]) -> "Findings":
        """With these cells too, each a decider or None for the whole point. Their order leaves no trace."""
        listed = {holder: list(points) for holder, points in self.inapplicable.items()}
        for decider, point in cells:
            if self.applies(point, decider):
                listed.setdefault(SHARED if decider is None else decider, []).append(point)
        return replace(self, inapplicable={name: sorted(listed[name], key=describe_point) for name in sorted(listed)})

    @cached_property
    def _empty_cells(self) -> set[tuple[str | None, frozenset[Any]]]:
        return {(holder, frozenset(point.items())) for holder, points in self.inapplicable.items() for point in points}

    def without(self, deciders: Collection[str], measures: Collection[str]) -> "Findings":
        def kept(by_decider: Mapping[str, Any]) -> dict[str, Any]:
            return {name: found for name, found in by_decider.items() if name not in deciders}

        return Findings(
            self.schema.without(deciders, measures),
            kept(self.thresholds),
            self.repeatability.without(deciders),
            kept(self.inapplicable),
            kept(self.models),
        )
