"""Trying stretches on a few runs, and keeping those that make an event common."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from demsweep.errors import InputError
from demsweep.rare.columns import Columns
from demsweep.rare.leads import Event, Stretch
from demsweep.rare.particles import Floats, View
from demsweep.rare.quantiles import special
from demsweep.rare.subset import Population
from demsweep.usercode.sandbox import Fault

TRIED = 500
AIM, LEAST = 0.15, 0.01
"""Shares of stretched runs in the event: the one to begin a search with, and the least that makes a lead."""
WIDER = 2.0, 4.0, 8.0, 64.0, 512.0, 4096.0
NARROWER = 1 / 8, 1 / 4096

_FAR = 8
"""Past this factor, a stretch is only lengthened if the event is still scarce."""
_BISECTIONS = 6
_COVERED = 0.9


def of_spikes(columns: Columns) -> Stretch:
    """A stretch of the two or so numbers of a run that lie furthest out."""
    return Stretch(columns, 2.0, beyond=-float(special.ndtri(1 / max(columns.count, 3))))


class Candidates:
    """All are tried on the same particles."""

    def __init__(self, event: Event, plain: Population) -> None:
        assert plain.seen is not None
        self.event, self.least = event, max(LEAST, 3 * float(np.mean(plain.scores >= event.goal)))
        self._particles, self.plain = plain.particles.at(np.arange(TRIED)), plain.seen[:TRIED]
        self.kept: list[Stretch] = []
        self._seen_of_kept: list[Floats] = []
        self.met = [plain.seen[plain.scores >= event.goal]]
        """What was seen of the runs that were in the event, be they plain or stretched."""

    def consider(self, stretch: Stretch, factors: tuple[float, ...] = WIDER) -> None:
        """Keep it, at the least factor that makes the event common, if any does."""
        if self._repeats_a_lead(stretch):
            return
        tried = list(self._rising(stretch, factors))
        shares = [self.share(seen) for _, seen in tried]
        if max(shares, default=0) < self.least:
            return
        aim = min(AIM, 0.7 * max(shares))
        first = next(index for index, share in enumerate(shares) if share >= aim)
        (stretch, seen), low = tried[first], tried[first - 1][0].amount if first else 0.0
        for _ in range(_BISECTIONS):
            if self.share(seen) < 1.3 * aim:
                break
            middle = stretch.with_amount((low + stretch.amount) / 2)
            if (found := self.stretched(middle)) is not None and self.share(found) >= aim:
                stretch, seen = middle, found
            else:
                low = middle.amount
        self.kept.append(stretch)
        self._seen_of_kept.append(seen)

    def hold_the_highest(self) -> bool:
        """Whether the stretches that were kept lead wherever the score does."""
        scores = self.plain[:, 0]
        if not self.kept or not (highest := scores > np.quantile(scores, 1 - AIM / 2, method="lower")).any():
            return False
        held = np.any([seen[highest, 0] >= self.event.goal for seen in self._seen_of_kept], axis=0)
        return bool(held.mean() >= _COVERED)

    def heed_only_signs(self, columns: Columns) -> bool:
        """Whether the runs do so with these numbers, as with those of a fair coin."""
        seen = self.stretched(Stretch(columns, WIDER[-1]))
        return seen is not None and np.array_equal(seen, self.plain, equal_nan=True)

    def share(self, seen: Floats) -> float:
        return float(np.mean(seen[:, 0] >= self.event.goal))

    def stretched(self, stretch: Stretch) -> Floats | None:
        if (seen := self.changed(stretch.applied)) is not None:
            self.met.append(seen[seen[:, 0] >= self.event.goal])
        return seen

    def changed(self, change: Callable[[str, Floats], Floats]) -> Floats | None:
        """What is seen of the runs with their numbers changed. None if the code cannot take them, which is no fault."""
        # A copy, since such runs may take far more numbers than any that is searched later.
        copy = self._particles.at(np.arange(TRIED))
        try:
            return self.event.seen(View(copy, None, change))
        except (InputError, Fault):
            return None

    def _repeats_a_lead(self, stretch: Stretch) -> bool:
        """Whether it makes the very runs of a stretch that was kept."""
        for kept, seen in zip(self.kept, self._seen_of_kept, strict=True):
            if (kept.factor > 1, kept.is_of_mean) == (stretch.factor > 1, stretch.is_of_mean):
                again = self.stretched(replace(stretch, factor=kept.factor))
                return again is not None and np.array_equal(again, seen, equal_nan=True)
        return False

    def _rising(self, stretch: Stretch, factors: tuple[float, ...]) -> Iterator[tuple[Stretch, Floats]]:
        for factor in factors:
            if (seen := self.stretched(stretch := replace(stretch, factor=factor))) is None:
                return
            yield stretch, seen
            if self.share(seen) >= (AIM if factor < _FAR else AIM / 3):
                return
