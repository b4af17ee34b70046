"""`Scenario`, the interface of whatever makes each run's data and truth.

A sweep uses it to draw runs, to check a spec before it starts, and to notice if the user's code has begun to make other
data. For that it keeps a sketch, a few summary numbers of the first runs' data. A point is a dict from each axis to its
value, and a bundle is the packed code of one of the user's functions.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from demsweep.spec.model import LawSpec, Spec
from demsweep.spec.values import Point
from demsweep.usercode.bundle import Bundle
from demsweep.usercode.contents import Contents
from demsweep.usercode.sketching import Sketch

if TYPE_CHECKING:
    from demsweep.tables import Labelled


@dataclass(frozen=True)
class BatchLengths:
    """The most runs in one call of the user's code. Random numbers are drawn by batch, so a cube keeps its own."""

    simulator: int = 4096
    decider: int = 4096
    """For a decider among hypotheses. In a world, a decider gets the world's batches."""
    world: int = 32768


@dataclass(frozen=True, eq=False)
class Inputs:
    """What a scenario is built from: the spec, with the user's code and table."""

    spec: Spec
    bundles: Mapping[str, Bundle]
    """The user's code, by the path in the spec of the table that names it."""
    table: "Labelled | None" = None
    batches: BatchLengths = BatchLengths()
    is_on_trial: bool = False
    """Whether the code is only being tried, before anything is stored."""
    location: str = ""
    """The location of the cube that holds the models of trained deciders."""
    has_plain_samples: bool = False
    """Whether samples stand for a table's large classes with no correction, as in cubes of earlier releases."""


class Scenario(ABC):
    """A source of each run's data and truth."""

    draws_name = "the draws"
    """What a message calls its runs' data and truth."""
    code_name = "simulators"
    """The name for the user's code that makes the data, in messages and in the spec's `unrepeatable`."""

    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.spec = inputs, inputs.spec

    @property
    @abstractmethod
    def axes(self) -> set[str]:
        """The axes on which the data or the truth depend."""

    @abstractmethod
    def check(self) -> None:
        """Refuse what is wrong at any grid point, without calling the user's code."""

    @abstractmethod
    def sample(self, point: Point, run: int) -> tuple[Any, Any]:
        """One run's data and truth."""

    @property
    def has_code(self) -> bool:
        """Whether the user's code makes any of its data."""
        return any(isinstance(owner, LawSpec) or owner.path == "world" for owner in self.spec.code_owners)

    @abstractmethod
    def contents(self, point: Point, runs: range) -> Contents:
        """The contents of what the user's code makes for these runs, to tell whether it makes the same again."""

    @abstractmethod
    def check_seeds(self, point: Point) -> None:
        """Raise a `Fault` if the user's code seeds itself, so that its runs repeat each other."""

    @abstractmethod
    def sketches(self, point: Point, runs: int) -> dict[str, Sketch]:
        """A sketch of the first runs' draws, for each truth component or world that makes data."""

    @abstractmethod
    def runs_to_sketch(self, point: Point) -> tuple[int, int]:
        """The fewest runs that are worth sketching, and a larger number that costs up to some 16 times as much."""

    @abstractmethod
    def maker(self, name: str) -> str:
        """How a message refers to the source of the sketch `name`, such as "the world" or "the truth 'H1'"."""
