"""Finding the leads to an event: which of a run's numbers make it common when they are stretched or shrunk.

Stretching them all is not enough. A deep fade needs a small gain beside a large noise, and a miss of an energy detector
needs small numbers. So each draw is tried alone too, both ways.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from demsweep.errors import InputError
from demsweep.rare.columns import CHOICE, EVERY_COLUMN, Columns, Section, choices_among, columns_of
from demsweep.rare.leads import Event, Leads, Stretch
from demsweep.rare.particles import Floats, Particles, View
from demsweep.rare.quantiles import special
from demsweep.rare.subset import PARTICLES, Population, first_population, last_level
from demsweep.usercode.sandbox import Fault

Draws = list[tuple[str, Section]]
"""Some calls of `rng`, each with its stream."""

COMMON = 0.02
"""An event that so many plain runs meet is counted, and not searched."""

_TRIED = 500
_AIM, _LEAST = 0.15, 0.01
"""Shares of stretched runs in the event: the one to begin a search with, and the least that makes a lead."""
_WIDER = 2.0, 4.0, 8.0
_FAR_WIDER = *_WIDER, 64.0, 512.0, 4096.0
_NARROWER = 1 / 8, 1 / 4096
_COMPARED = 500, 4000, 4000
_BISECTIONS = 6
_MOST_DRAWS = 6
_COVERED = 0.9
"""The score is not climbed if the stretches hold this share of its highest runs."""
_WORTH_SEEKING = 0.02


def survey(event: Event, rng: np.random.Generator, *, climbs: bool) -> Leads:
    """`climbs` is whether the score may lead to the event too. No leads at all are needed where it is common."""
    plain = first_population(event, rng)
    if (usual := float(np.mean(plain.scores >= event.goal))) >= COMMON:
        return Leads(climbs=False)
    sections = plain.particles.sections
    choices, groups = choices_among(sections), _groups(sections)
    tried = _Trial(event, plain, usual)
    coins = [group for group in groups if tried.heeds_only_signs(columns_of(group, sections))]
    everything = Stretch(~columns_of(choices, sections), 2.0, is_of_all=True)
    tried.consider(everything, _WIDER)
    alone = [columns_of(group, sections) for group in groups if group not in coins] if len(groups) > 1 else []
    for columns in alone:
        tried.consider(Stretch(columns, 2.0), _FAR_WIDER)
    for columns in [everything.columns, *alone]:
        tried.consider(Stretch(columns, 0.5), _NARROWER)
    if choices:
        tried.consider(Stretch(columns_of(choices, sections), 2.0), _WIDER)
        if not tried.stretches:
            tried.consider(Stretch(EVERY_COLUMN, 2.0), _WIDER)
    apart = columns_of([*choices, *(draw for group in coins for draw in group)], sections)
    leads = Leads(
        climbs and not tried.holds_highest(),
        tuple(tried.stretches),
        apart if apart.count and (~apart).count else None,
    )
    if _may_lose_spikes(event, rng, leads):
        beyond = -float(special.ndtri(1 / everything.columns.count))  # two numbers of a run lie further out
        tried.consider(Stretch(everything.columns, 2.0, beyond), _FAR_WIDER[:-1])
    needed = tuple(each for each in tried.stretches if not (climbs and _follows_score(event, rng, each)))
    return Leads(leads.climbs or len(needed) < len(tried.stretches), needed, leads.choices)


class _Trial:
    """Stretches that are tried on the same few particles, and those of them that are kept."""

    def __init__(self, event: Event, plain: Population, usual: float) -> None:
        """`usual` is the share of the plain runs that lie in the event."""
        assert plain.seen is not None
        self._event, self._least = event, max(_LEAST, 3 * usual)
        self._particles, self._plain = plain.particles.at(np.arange(_TRIED)), plain.seen[:_TRIED]
        self._seen: list[Floats] = []
        self.stretches: list[Stretch] = []

    def consider(self, stretch: Stretch, factors: tuple[float, ...]) -> None:
        """Keep it, at the least factor that makes the event common, if it does so at all."""
        if self._repeats_a_lead(stretch):
            return
        tried = list(self._rising(stretch, factors))
        shares = [self._share(seen) for _, seen in tried]
        if max(shares, default=0) < self._least:
            return
        aim = min(_AIM, 0.7 * max(shares))
        first = next(index for index, share in enumerate(shares) if share >= aim)
        (stretch, seen), low = tried[first], tried[first - 1][0].amount if first else 0.0
        for _ in range(_BISECTIONS):
            if self._share(seen) < 1.3 * aim:
                break
            middle = stretch.with_amount((low + stretch.amount) / 2)
            if (found := self._stretched(middle)) is not None and self._share(found) >= aim:
                stretch, seen = middle, found
            else:
                low = middle.amount
        self.stretches.append(stretch)
        self._seen.append(seen)

    def holds_highest(self) -> bool:
        """Whether the stretches lead wherever the score does."""
        scores = self._plain[:, 0]
        highest = scores > np.quantile(scores, 1 - _AIM / 2, method="lower")
        held = np.any([seen[highest, 0] >= self._event.goal for seen in self._seen], axis=0)
        return bool(self.stretches and highest.any() and held.mean() >= _COVERED)

    def heeds_only_signs(self, columns: Columns) -> bool:
        """As a fair coin does."""
        seen = self._stretched(Stretch(columns, _FAR_WIDER[-1]))
        return seen is not None and np.array_equal(seen, self._plain, equal_nan=True)

    def _repeats_a_lead(self, stretch: Stretch) -> bool:
        """Whether it makes the very runs of the first stretch that was kept in its direction."""
        for kept, seen in zip(self.stretches, self._seen, strict=True):
            if (kept.factor > 1) == (stretch.factor > 1):
                again = self._stretched(replace(stretch, factor=kept.factor))
                return again is not None and np.array_equal(again, seen, equal_nan=True)
        return False

    def _rising(self, stretch: Stretch, factors: tuple[float, ...]) -> Iterator[tuple[Stretch, Floats]]:
        for factor in factors:
            if (seen := self._stretched(stretch := replace(stretch, factor=factor))) is None:
                return
            yield stretch, seen
            if self._share(seen) >= (_AIM if factor < _WIDER[-1] else _AIM / 3):
                return

    def _share(self, seen: Floats) -> float:
        return float(np.mean(seen[:, 0] >= self._event.goal))

    def _stretched(self, stretch: Stretch) -> Floats | None:
        """None if the code cannot take such runs, which is no fault of its own."""
        # A copy, since stretched runs may take far more numbers than any that is searched later.
        copy = self._particles.at(np.arange(len(self._particles)))
        try:
            return self._event.seen(View(copy, None, stretch.applied))
        except (InputError, Fault):
            return None


def _groups(sections: dict[str, list[Section]]) -> list[Draws]:
    """The draws other than choices. Each stands alone if they are few, and else goes with its like, as in a loop."""
    draws = [(stream, each) for stream, listed in sections.items() for each in listed if each.method != CHOICE]
    if len(draws) <= _MOST_DRAWS:
        return [[draw] for draw in draws]
    alike: dict[tuple[str, str, int], Draws] = defaultdict(list)
    for stream, section in draws:
        alike[stream, section.method, section.stop - section.start].append((stream, section))
    groups = list(alike.values())
    rest = [draw for group in groups[_MOST_DRAWS - 1 :] for draw in group]
    return [*groups[: _MOST_DRAWS - 1], *([rest] if rest else [])]


def _follows_score(event: Event, rng: np.random.Generator, stretch: Stretch) -> bool:
    """Whether it brings just the runs of the highest scores into the event, so that climbing does the same for less."""
    for count in _COMPARED:
        particles = Particles(rng, count)
        try:
            scores, hits = event.seen(particles)[:, 0], event.happens(particles, stretch)
        except (InputError, Fault):
            return False
        if hits.all() or not hits.any() or scores[hits].min() <= scores[~hits].max():
            return False
    return True


def _may_lose_spikes(event: Event, rng: np.random.Generator, leads: Leads) -> bool:
    """Where many numbers fail together, a slight stretch makes that common, and swamps a failure by a few."""
    whole = next((stretch for stretch in leads.stretches if stretch.is_of_all), None)
    if whole is None or whole.factor > math.e or whole.columns.count < 8:
        return False
    last = last_level(first_population(event, rng, _TRIED), event, leads)
    chance = last.unit * np.count_nonzero(event.seen(last.particles)[:, 0] >= event.goal)
    return bool(special.ndtr(whole.factor * special.ndtri(_AIM / PARTICLES)) > _WORTH_SEEKING * chance)
