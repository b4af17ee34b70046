"""One repeat's estimate of how often each truth meets each decision."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from demsweep.rare.checks import plain_looks
from demsweep.rare.particles import Floats, Particles
from demsweep.rare.subset import Population, first_population, levels

Rows = NDArray[np.intp]

TRUTH, DECISION, NEARNESS, LEADS = 0, 1, 2, slice(3, None)
"""The columns of what a `Subject` observes."""

_TRIED = 32


@dataclass(frozen=True)
class Subject:
    """A decider at one grid point, on one part of the truth."""

    share: float
    observe: Callable[[Particles], Floats]
    """A row for each particle. A decider that ignores the data has no leads."""
    losses: Callable[[Particles, Rows, Rows], Floats]
    """Of particles with these truths, under decisions (rows, particles)."""
    possible: NDArray[np.bool_]
    """The hypotheses that it could decide on."""
    longest: int
    """The most plain runs to hold at once."""
    null: int | None = None
    """Its decision below a threshold. Above it, it takes the other hypothesis with the highest lead."""


class Tally:
    """The arrays are (truths, hypotheses), and are those of FORMAT.md."""

    def __init__(self, truths: int, hypotheses: int) -> None:
        self.chances, self.swings, self.unseen, self.losses = np.zeros((4, truths, hypotheses))
        self.loss_swing, self.shown = 0.0, 0

    def add(self, subject: Subject, rng: np.random.Generator) -> None:
        self._add(subject, first_population(subject.observe, rng), searches=True)

    def add_plainly(self, subject: Subject, rng: np.random.Generator, runs: int) -> None:
        """By counting, in place of a search."""
        parts = []
        for plain, seen in plain_looks(subject.observe, rng, runs, subject.longest, "batches"):
            parts.append(part := Tally(*self.chances.shape))
            part._add(subject, Population(plain, seen, 1.0, len(plain)), searches=False)
        chances, swings, unseen, losses = np.array(
            [[own.chances, own.swings, own.unseen, own.losses] for own in parts]
        ).swapaxes(0, 1)
        # A pair that no run had takes its loss from the parts that had its truth.
        weights = np.where(chances.any(axis=0), chances, chances.any(axis=2, keepdims=True))
        with np.errstate(invalid="ignore"):
            self.losses += np.where(weights > 0, weights * losses / weights.sum(axis=0), 0).sum(axis=0)
        self.chances += chances.mean(axis=0)
        self.swings += swings.mean(axis=0)
        self.unseen += unseen.max(axis=0) / len(parts)
        self.loss_swing += float(np.mean([part.loss_swing for part in parts]))
        self.shown += sum(part.shown for part in parts)

    def _add(self, subject: Subject, first: Population, *, searches: bool) -> None:
        self.shown += first.shown
        for truth in np.unique(first.seen[:, TRUTH]).astype(int).tolist():
            self._add_truth(subject, first, truth, searches=searches)

    def _add_truth(self, subject: Subject, first: Population, truth: int, *, searches: bool) -> None:
        """The usual decision needs no search. All the others are sought together, and it gets what they leave."""
        own = np.flatnonzero(first.seen[:, TRUTH] == truth)
        decided, count = first.seen[own, DECISION].astype(np.intp), len(subject.possible)
        usual = int(np.bincount(decided).argmax())

        def look(particles: Particles) -> Floats:
            return _scored(subject.observe(particles), truth, usual)

        last = replace(first, seen=_scored(first.seen, truth, usual), shown=0)
        if searches and first.seen[:, LEADS].size and subject.possible.sum() > 1:
            for last in levels(last, look):  # noqa: B020 - the last population is wanted
                if last.next_level >= 0:
                    break
        self.shown += last.shown
        seen, unit = last.seen[:, 1:], subject.share * last.unit

        def losses(population: Population, rows: Rows, decisions: Rows) -> Floats:
            return subject.losses(population.particles.at(rows), np.full(len(rows), truth), decisions)

        tried = own[:_TRIED]
        self.losses[truth] = losses(first, tried, np.repeat(np.arange(count)[:, None], len(tried), axis=1)).mean(axis=1)
        self.losses[truth, usual] = losses(first, own[decided == usual], decided[decided == usual][None]).mean()
        if len(rows := np.flatnonzero((seen[:, TRUTH] == truth) & (seen[:, DECISION] != usual))):
            others = seen[rows, DECISION].astype(np.intp)
            found, sums = (
                np.bincount(others, minlength=count),
                np.bincount(others, losses(last, rows, others[None])[0], count),
            )
            self.chances[truth] = unit * found
            self.losses[truth, found > 0] = sums[found > 0] / found[found > 0]
        self.chances[truth, usual] = subject.share * len(own) * first.unit - self.chances[truth].sum()
        self.unseen[truth] = unit * subject.possible
        near = (seen[:, TRUTH] == truth) & (seen[:, NEARNESS] > 0)
        if subject.null is not None and len(rows := np.flatnonzero(near)):
            weights, others = unit * seen[rows, NEARNESS], np.delete(np.arange(count), subject.null)
            rivals = others[seen[rows, LEADS][:, others].argmax(axis=1)]
            below, above = losses(last, rows, np.stack([np.full(len(rows), subject.null), rivals]))
            self.swings[truth, others] = [weights[rivals == other].sum() for other in others]
            self.swings[truth, subject.null] = -weights.sum()
            self.loss_swing += float(np.nan_to_num(weights @ (above - below), posinf=0, neginf=0))

    @property
    def loss(self) -> float:
        return float(self.chances[self.chances != 0] @ self.losses[self.chances != 0])


def _scored(observed: Floats, truth: int, usual: int) -> Floats:
    """With a first column that says how near each run is to another decision. It is at least 0 for all that count."""
    leads, margin = observed[:, LEADS], np.full(len(observed), -np.inf)
    if leads.shape[1] > 1:
        with np.errstate(invalid="ignore"):
            margin = np.delete(leads, usual, axis=1).max(axis=1) - leads[:, usual]
    counts = (observed[:, DECISION] != usual) | (observed[:, NEARNESS] > 0)
    margin = np.where(counts, np.fmax(margin, 0), np.fmin(np.where(np.isnan(margin), -np.inf, margin), -1e-300))
    return np.column_stack([np.where(observed[:, TRUTH] == truth, margin, -np.inf), observed])
