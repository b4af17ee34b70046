"""A long calibration that can be paused, kept, and shared among workers, though its code reads as one plain function.

The function does its dear work through `in_pieces`. Each such call is a step, and steps are known by their order. Run
again with a `Ledger`, the function takes the pieces that exist, and so soon comes to where it was paused.
"""

import math
import pickle
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from demsweep.errors import InputError, SweepError

T = TypeVar("T")
BatchEnd = Callable[[int], int]
"""From a unit to the one after the batch that holds it."""

_GROWTH, _LEAST_SECONDS, _MOST_PIECES_FOR_EACH_WORKER = 8, 0.25, 64


class Place(NamedTuple):
    step: int
    units: range
    """Runs, or repeats of a search."""


class Paused(Exception):
    """The time is up. `ahead` are pieces that the present step still needs, which anyone may make."""

    def __init__(self, ahead: list[Place]) -> None:
        self.ahead = ahead


class Outdated(Exception):
    """A piece that was kept is not what the code makes of it now."""


@dataclass
class Ledger:
    known: dict[Place, Any]
    """Each piece's value, or the error that it ended in."""
    seconds: float
    """That a piece should take at most. The function is paused after a third of that."""
    workers: int
    only: Place | None = None
    """If this is given, the function is paused as soon as it is made."""
    doubts: bool = False
    """Whether to make the first pieces of each step again, since the code or its files may have changed."""
    new: dict[Place, Any] = field(default_factory=dict)
    _step: int = -1
    _began: float = field(default_factory=time.monotonic)
    _deadline: float | None = None

    def pieces(self, make: Callable[[range], T], units: range, batch_end: BatchEnd) -> Iterator[T]:
        self._step += 1
        if self.only is not None and self.only.step == self._step:
            self.new[self.only] = _outcome(make, self.only.units)
            raise Paused([])
        at_hand = {place.units.start: place for place in self.known if place.step == self._step}
        start, length, unit_seconds = units.start, 1, math.inf
        while start < units.stop:
            if (place := at_hand.get(start)) is not None:
                value = self.known[place]
                is_early = start == units.start or time.monotonic() - self._began < self.seconds
                if self.doubts and is_early and len(units) > 1:
                    _check_same(value, _outcome(make, place.units))
            else:
                if self._is_late():
                    raise Paused(self._ahead(range(start, units.stop), at_hand, unit_seconds, batch_end))
                place = self._new_place(range(start, units.stop), length, at_hand, batch_end)
                began = time.monotonic()
                value = self.new[place] = _outcome(make, place.units)
                unit_seconds = min(unit_seconds, (time.monotonic() - began) / len(place.units))
                length = max(int(min(_GROWTH * len(place.units), _LEAST_SECONDS / unit_seconds)), 1)
            if isinstance(value, Exception):
                raise value
            yield value
            start = place.units.stop

    def _new_place(self, left: range, length: int, at_hand: dict[int, Place], batch_end: BatchEnd) -> Place:
        """The first `length` units that are left and the rest of their batch, but none that a known piece has."""
        stop = min(batch_end(left.start + length - 1), left.stop, *(later for later in at_hand if later > left.start))
        return Place(self._step, range(left.start, stop))

    def _is_late(self) -> bool:
        """Never before the first new piece. Coming back to here should take at most a fifth of the time."""
        if self._deadline is None:
            self._deadline = time.monotonic() + max(self.seconds / 3, 4 * (time.monotonic() - self._began))
        return time.monotonic() > self._deadline

    def _ahead(self, units: range, at_hand: dict[int, Place], unit_seconds: float, batch_end: BatchEnd) -> list[Place]:
        if unit_seconds == math.inf:
            return []
        # Several short pieces for each worker let them finish together.
        seconds = min(max(len(units) * unit_seconds / (4 * self.workers), _LEAST_SECONDS), self.seconds)
        length, ahead, start = max(int(seconds / unit_seconds), 1), list[Place](), units.start
        while start < units.stop and len(ahead) < _MOST_PIECES_FOR_EACH_WORKER * self.workers:
            if (place := at_hand.get(start)) is None:
                ahead.append(place := self._new_place(range(start, units.stop), length, at_hand, batch_end))
            start = place.units.stop
        return ahead


_LEDGER: ContextVar[Ledger | None] = ContextVar("ledger", default=None)


@contextmanager
def kept_in(ledger: Ledger | None) -> Iterator[None]:
    token = _LEDGER.set(ledger)
    try:
        yield
    finally:
        _LEDGER.reset(token)


def in_pieces(make: Callable[[range], T], units: range, batch_end: BatchEnd = lambda unit: unit + 1) -> list[T]:
    """`make` of ranges that cover the units, in order. What is done with them must not depend on the cuts."""
    ledger = _LEDGER.get()
    return [make(units)] if ledger is None else list(ledger.pieces(make, units, batch_end))


def in_one_piece(make: Callable[[], T]) -> T:
    """For work that cannot be shared, but should not be done twice."""
    return in_pieces(lambda _: make(), range(1))[0]


def _outcome(make: Callable[[range], T], units: range) -> T | Exception:
    try:
        with kept_in(None):
            return make(units)
    except (InputError, SweepError) as error:  # the function may catch it, and go on by another way
        return error


def _check_same(kept: Any, made: Any) -> None:
    # Equal values may pickle to other bytes if only one of them has been through a pickle already.
    if pickle.dumps(kept) != pickle.dumps(pickle.loads(pickle.dumps(made))):
        raise Outdated
