"""What the user's code turns out to return, which settles the arrays of a cube.

No spec says so: a name may first turn up in the millionth run. Schemas only widen, and joined in whatever order
they come to the same. So a cube does not depend on which worker saw what first.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

MAX_NAMES = 1000


@dataclass(frozen=True)
class ValueKind:
    """How truths or decisions can be stored."""

    names: tuple[str, ...] | None
    """Those seen, sorted, if every value is a name. Booleans are names too."""
    shape: tuple[int, ...] | None
    """If every value is numbers of this shape."""
    booleans: bool = False

    def joined(self, other: "ValueKind | None") -> "ValueKind":
        if other is None or other == self:
            return self
        names = None if self.names is None or other.names is None else tuple(sorted({*self.names, *other.names}))
        return ValueKind(
            names if names is not None and len(names) <= MAX_NAMES else None,
            self.shape if self.shape == other.shape else None,
            self.booleans and other.booleans,
        )


@dataclass(frozen=True)
class Schema:
    metric: str | None = None
    """For a world without one in its spec, the one that its first truth called for."""
    digits: bool = False
    """Whether any number is a name, as a class's is. Otherwise only 0 and 1 are, as False and True."""
    truth: ValueKind | None = None
    decisions: Mapping[str, ValueKind] = field(default_factory=dict)
    outputs: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By decider. One that is missing has not answered yet, or has hypotheses and no outputs."""

    def joined(self, other: "Schema") -> "Schema":
        decisions = {name: kind.joined(self.decisions.get(name)) for name, kind in other.decisions.items()}
        return replace(
            self,
            truth=self.truth.joined(other.truth) if self.truth else other.truth,
            decisions={**self.decisions, **decisions},
            outputs={**other.outputs, **self.outputs},  # a decider that disagrees with itself is refused when it runs
        )

    def without(self, deciders: set[str]) -> "Schema":
        return replace(
            self,
            decisions={name: kind for name, kind in self.decisions.items() if name not in deciders},
            outputs={name: outputs for name, outputs in self.outputs.items() if name not in deciders},
        )

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> "Schema":
        def kind(names: list[str] | None, shape: list[int] | None, booleans: bool) -> ValueKind:
            return ValueKind(None if names is None else tuple(names), None if shape is None else tuple(shape), booleans)

        return cls(
            stored["metric"],
            stored["digits"],
            stored["truth"] and kind(**stored["truth"]),
            {name: kind(**fields) for name, fields in stored["decisions"].items()},
            {name: tuple(outputs) for name, outputs in stored["outputs"].items()},
        )
