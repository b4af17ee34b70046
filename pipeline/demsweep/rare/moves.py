"""Markov chains that stay in one level of a search, and so turn its few survivors into a whole population."""

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.rare.columns import EVERY_COLUMN, Columns
from demsweep.rare.leads import Event, Level
from demsweep.rare.particles import Floats, Particles

CHECKED = 13
"""The runs that are made again, to see that they repeat."""

_MOVES = 3
"""Between two states of a chain that are kept."""
_ACCEPTANCE, _LONGEST_SCALE = 0.35, 3.0
_PINNED = 0.25
"""A wider spread than this says more of how few ancestors the survivors have than of the level."""
_STALLED = 0.05
"""A level at which no move is accepted more often than this holds little but copies."""


@dataclass
class _Mover:
    """Moves of some columns, whose length follows how many are accepted."""

    columns: Columns
    scale: float = 0.6
    spreads: dict[str, Floats] = field(default_factory=dict)
    """Of the level's survivors. A number that the level pins down takes short steps, and need not slow the others."""
    accepted: float = 0.0
    """The share of the latest move."""

    def steps(self, stream: str, count: int) -> Floats:
        spreads, known = np.ones(count), self.spreads.get(stream, np.empty(0))[:count]
        spreads[: len(known)] = np.minimum(known / _PINNED, 1)
        return np.asarray(np.minimum(self.scale * spreads, 1) * self.columns.mask(stream, count))

    def moved(
        self, event: Event, level: Level, particles: Particles, seen: Floats | None
    ) -> tuple[Particles, Floats | None]:
        proposal = particles.proposed(self.steps)
        found = None if seen is None else event.seen(proposal)
        inside = level.holds(event, proposal, found)
        self.accepted = float(inside.mean())
        self.scale = min(self.scale * math.exp(self.accepted - _ACCEPTANCE), _LONGEST_SCALE)
        if seen is not None and found is not None:
            seen = np.where(inside[:, None], found, seen)
        return particles.accepting(proposal, inside), seen


class Chains:
    """Wherever `seen` is given, it is of the runs as they are. It is None for a level without a height."""

    def __init__(self, event: Event, choices: Columns | None, usual: Floats) -> None:
        """`usual` are the scores of plain runs."""
        self.event, self._usual = event, usual[:, None]
        self._main = _Mover(EVERY_COLUMN if choices is None else ~choices)
        self._of_choices = None if choices is None else _Mover(choices)

    def check(self, level: Level, survivors: Particles, seen: Floats | None) -> None:
        """Numbers that the search does not steer may matter only this far out. A stray one may be rounding."""
        rows = np.arange(len(survivors))[:: -(-len(survivors) // CHECKED)]
        some, again, differs = survivors.at(rows), None, np.zeros(len(rows), bool)
        if seen is not None:
            again = self.event.seen(some)
            differs = differing(seen[rows, :1], again[:, :1], self._usual)
        if level.stretches:
            differs |= ~level.holds(self.event, some, again)
        if differs.mean() > 0.2:
            raise unrepeatable()

    def grown(self, level: Level, seeds: Particles, seen: Floats | None, size: int) -> tuple[Particles, Floats | None]:
        """About `size` particles: the seeds, and then the states of their chains in turn."""
        particles, most_accepted = seeds, 0.0
        states, self._main.spreads = [(particles, seen)], seeds.spreads()
        for state in range(max(2, round(size / len(seeds))) - 1):
            if self._of_choices and state % 4 == 0:
                particles, seen = self._of_choices.moved(self.event, level, particles, seen)
            for _ in range(_MOVES):
                particles, seen = self._main.moved(self.event, level, particles, seen)
                most_accepted = max(most_accepted, self._main.accepted)
            states.append((particles, seen))
        if most_accepted < _STALLED:
            self._unstick(level, particles, seen)
        joined = Particles.joined([particles for particles, _ in states])
        return joined, None if seen is None else np.concatenate([seen for _, seen in states if seen is not None])

    def _unstick(self, level: Level, particles: Particles, seen: Floats | None) -> None:
        """Either the steps are far too long, or no step is short enough."""
        proposal = particles.proposed(lambda stream, count: self._main.steps(stream, count) / 100)
        found = None if seen is None else self.event.seen(proposal)
        if level.holds(self.event, proposal, found).mean() < _ACCEPTANCE:
            raise jumpy()
        self._main.scale /= 10


def differing(seen: Floats, again: Floats, usual: Floats, tolerance: float = 1e-4) -> NDArray[np.bool_]:
    """For each row, whether it has changed by more than this share of its size and of the `usual` rows' spread."""
    rounding = tolerance * np.array([spread(column) for column in usual.T])
    return np.asarray(~np.isclose(again, seen, rtol=tolerance, atol=rounding, equal_nan=True).all(axis=1))


def unrepeatable() -> InputError:
    return InputError(
        "the same random numbers gave another result the second time. For a search, each run must depend on its own "
        "draws from `rng` alone: not on another generator, nor on the other runs of its batch"
    )


def jumpy() -> InputError:
    return InputError(
        "a slight change in a run's random numbers gives another run altogether, as when `rng` only seeds another "
        "generator. For a search, draw from `rng` itself"
    )


def spread(scores: Floats) -> float:
    finite = scores[np.abs(scores) < 1e300]
    return float(np.subtract(*np.quantile(finite, [0.75, 0.25]))) if len(finite) else 0.0
