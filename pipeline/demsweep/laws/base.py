"""What a sweep asks of a law, and the families that composite hypotheses form.

A `Law` is the distribution of one data point. A `Family` is the set of laws, its *members*, that a hypothesis allows. A
law's *operand* is the form in which `distances/` takes it: a `Gaussian`, `Points`, a `Mixture` or a scipy law. A *page*
is a fixed range of runs that are drawn from one generator in one call.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.distances import Metric, Mixture, between
from demsweep.randomness import MAX_PAGE_RUNS, Pages, choose
from demsweep.spec.values import FrozenDict

if TYPE_CHECKING:
    from demsweep.laws.continuum import Continuum

Floats = NDArray[np.float64]


class Placement(NamedTuple):
    """A law as a shifted and scaled standard law: its draws are `standard × scale + shift`, to the bit.

    Laws that differ only in `shift` and `scale`, both (dimensions,), can so share their standard draws.
    """

    standard: "Law"
    shift: Floats
    scale: Floats


class Quirk(NamedTuple):
    """A fault of scipy's at some parameters: its draws do not follow the law that it describes.

    Correcting the draws would change stored cubes. So they stay, and any likelihood or distance that would contradict
    them is refused with the `reason`.
    """

    reason: str
    keeps_density: bool = False
    """Whether the density still describes the draws."""
    keeps_distances: bool = True
    """Whether distances between two laws still hold."""


class Law(ABC):
    """The law of one point. A subclass sets `dimensions` and defines `draw`; the rest is optional.

    Laws compare by identity. Grid points that agree on a law share one object, and so share cached work.
    """

    dimensions: int
    density: Literal["continuous", "discrete"] | None = None
    """What `log_density` gives: a density, a mass, or nothing."""
    categorical: tuple[int, ...] = ()
    """The coordinates that hold codes of categories."""
    longest_page = MAX_PAGE_RUNS
    """The most runs in a page, which is a range of runs that are drawn from one generator."""
    quirk: Quirk | None = None

    @abstractmethod
    def draw(self, rng: np.random.Generator, runs: int, size: int) -> Floats:
        """Draw independent points, as an array (runs, size, dimensions)."""

    def draw_pages(self, pages: Pages) -> Floats:
        """Draw (runs, size, dimensions) for a range of runs, each page of them from that page's generator."""
        return pages.joined([self.draw(rng, length, pages.shape[0]) for rng, length in pages.each()])

    @cached_property
    def placement(self) -> Placement | None:
        """The law as a shift and scale of a standard law, or None if it is not drawn so."""
        return None

    def log_density(self, x: Floats) -> Floats:
        """The log-density or log-mass (runs, size) of points (runs, size, dimensions).

        A run's result must be exactly the same, rounding included, however many runs are passed with it.
        """
        raise TypeError(f"{type(self).__name__} has no density")

    def filled(self, x: Floats) -> Floats:
        """The points `x` with missing values filled in, for a distance to this law. Only a table has any."""
        return x

    @cached_property
    def operand(self) -> Any:
        """The law as `distance` takes it, or None if only samples can stand for it."""
        return None

    @cached_property
    def quick_operand(self) -> Any:
        """The `operand` that a rule compares each run with. For a large class of a table it is a sample of the rows."""
        return self.operand

    def distance_to(self, law: "Law", metric: Metric) -> float:
        """The distance from this law to another. Both must have an `operand`."""
        return between(self.operand, law.operand, metric)

    @property
    def stand_in(self) -> "Law":
        """The law whose draws follow `operand`. Only for a table does it differ from this law."""
        return self


def quirk_of(laws: Iterable[Law]) -> Quirk | None:
    """The quirk among these laws that rules out the most, or None if they have none."""
    quirks = (law.quirk for law in laws if law.quirk)
    return min(quirks, key=lambda quirk: (quirk.keeps_density, quirk.keeps_distances), default=None)


class Mixed(Law):
    """A mixture of laws. Each point, not each run, chooses its part anew."""

    def __init__(self, parts: tuple[Law, ...], weights: tuple[float, ...]) -> None:
        self.parts = tuple(part for part, weight in zip(parts, weights, strict=True) if weight > 0)
        self.weights = tuple(weight for weight in weights if weight > 0)
        self._with_zero_weights = parts, weights
        self.dimensions = parts[0].dimensions
        self.categorical = parts[0].categorical
        self.longest_page = min(part.longest_page for part in parts)
        self.quirk = quirk_of(self.parts)
        densities = {part.density for part in self.parts}
        self.density = densities.pop() if len(densities) == 1 else None

    def draw(self, rng: np.random.Generator, runs: int, size: int) -> Floats:
        parts, weights = self._with_zero_weights
        chosen = choose(weights, rng.random((runs, size)))
        seed = rng.integers(2**63)
        x = np.empty((runs, size, self.dimensions))
        for index in np.unique(chosen):
            # Each point is taken from one part only, so all parts may use the same numbers.
            from_part = parts[index].draw(np.random.default_rng(seed), runs, size)
            x = x.astype(np.result_type(x, from_part), copy=False)
            x[chosen == index] = from_part[chosen == index]
        return x

    def log_density(self, x: Floats) -> Floats:
        total = np.full(x.shape[:2], -np.inf)
        for part, weight in zip(self.parts, self.weights, strict=True):
            total = np.logaddexp(total, np.log(weight) + part.log_density(x))
        return total

    @cached_property
    def operand(self) -> Any:
        operands = [part.operand for part in self.parts]
        return None if any(operand is None for operand in operands) else Mixture(operands, self.weights)

    @cached_property
    def stand_in(self) -> Law:
        parts, weights = self._with_zero_weights
        return Mixed(tuple(part.stand_in for part in parts), weights)


@dataclass(frozen=True, eq=False)
class Family:
    """The laws that a hypothesis allows, its members, with their prior weights. A simple hypothesis has one member."""

    members: tuple[Law, ...]
    weights: tuple[float, ...] = (1.0,)
    values: tuple[FrozenDict, ...] = (FrozenDict(),)
    """Each member's unknown parameters."""
    continuum: "Continuum | None" = None
    """All the members, if an unknown is continuous. `members` then holds only those at the nodes of a grid."""

    @property
    def is_simple(self) -> bool:
        return len(self.members) == 1

    @property
    def dimensions(self) -> int:
        return self.members[0].dimensions

    @cached_property
    def prior_mixture(self) -> Law:
        """The mixture of the members, with their prior weights."""
        return self.members[0] if self.is_simple else Mixed(self.members, self.weights)
