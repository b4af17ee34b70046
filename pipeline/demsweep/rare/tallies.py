"""One repeat's estimate of how often each truth meets each decision."""

from dataclasses import replace

import numpy as np

from demsweep.rare.checks import plain_looks
from demsweep.rare.leads import Event, Leads
from demsweep.rare.particles import Floats
from demsweep.rare.subjects import (
    DECISION,
    ELEMENTS,
    MARGINS,
    NEARNESS,
    TRUTH,
    WRONG_ELEMENTS,
    Plan,
    Rows,
    Sought,
    Subject,
    scored,
)
from demsweep.rare.subset import Population, first_population, last_level

_TRIED = 32


class Tally:
    """The arrays are (truths, hypotheses), and are those of FORMAT.md."""

    def __init__(self, truths: int, hypotheses: int) -> None:
        self.chances, self.swings, self.unseen, self.hidden = np.zeros((4, truths, hypotheses))
        self.losses, self.wrong_shares = np.zeros((2, truths, hypotheses))
        self.loss_swing, self.shown = 0.0, 0

    def add(self, subject: Subject, plan: Plan, rng: np.random.Generator) -> None:
        plain = Event(subject.observe)
        self._add(subject, first_population(plain, rng), plan.sought)
        self.shown += plain.shown

    def add_plainly(self, subject: Subject, rng: np.random.Generator, runs: int) -> None:
        """By counting, in place of a search."""
        parts = []
        for plain, seen in plain_looks(subject.observe, rng, runs, subject.longest, "batches"):
            truths, decided = seen[:, [TRUTH, DECISION]].astype(np.intp).T
            usual = {truth: int(np.bincount(decided[truths == truth]).argmax()) for truth in np.unique(truths).tolist()}
            parts.append(part := Tally(*self.chances.shape))
            part._add(subject, Population(plain, seen), [Sought(*each, Leads(False)) for each in usual.items()])
            self.shown += len(plain)
        chances, swings, unseen, losses, wrong_shares = np.array(
            [[part.chances, part.swings, part.unseen, part.losses, part.wrong_shares] for part in parts]
        ).swapaxes(0, 1)
        # A pair that no run had takes its loss from the parts that had its truth.
        weights = np.where(chances.any(axis=0), chances, chances.any(axis=2, keepdims=True))
        with np.errstate(invalid="ignore"):
            for total, means in ((self.losses, losses), (self.wrong_shares, wrong_shares)):
                total += np.where(weights > 0, weights * means / weights.sum(axis=0), 0).sum(axis=0)
        self.chances += chances.mean(axis=0)
        self.swings += swings.mean(axis=0)
        self.unseen += unseen.max(axis=0) / len(parts)
        self.loss_swing += float(np.mean([part.loss_swing for part in parts]))

    @property
    def loss(self) -> float:
        return float(self.chances[self.chances != 0] @ self.losses[self.chances != 0])

    def _add(self, subject: Subject, first: Population, sought: list[Sought]) -> None:
        """A truth's usual decision needs no search. All the others are sought together, and it gets what they leave."""
        assert first.seen is not None
        seen, elements = first.seen, float(first.seen[:, ELEMENTS].mean())
        scarce = sorted({each.truth for each in sought if each.is_scarce})
        for truth in {each.truth for each in sought}:
            self._guess_losses(subject, first, truth)
        for each in sought:
            self._add_others(subject, each, self._searched(subject, first, each), elements)
        is_counted = ~np.isin(seen[:, TRUTH], scarce)
        unit = (subject.share - self.chances[scarce].sum()) / is_counted.sum()
        for each in (each for each in sought if not each.is_scarce):
            own, pair = seen[:, TRUTH] == each.truth, (each.truth, each.usual)
            self.chances[pair] = max(unit * own.sum() - self.chances[each.truth].sum(), 0)
            if len(rows := np.flatnonzero(own & (seen[:, DECISION] == each.usual))):
                self._average(subject, first, rows, elements)
        for truth in scarce:  # one that neither plain nor stretched runs have is taken not to occur
            self.unseen[truth] *= any(each.leads.count for each in sought if each.truth == truth)

    def _searched(self, subject: Subject, first: Population, sought: Sought) -> Population:
        """A population that holds all the runs that are sought. Its `seen` is as the subject observes."""
        if not sought.leads.count:
            return first
        assert first.seen is not None
        event = sought.event(subject)
        last = last_level(replace(first, seen=scored(first.seen, sought.truth, sought.usual)), event, sought.leads)
        seen = event.seen(last.particles) if last.seen is None else last.seen
        self.shown += event.shown
        # A score that can be climbed shows the way to errors that the stretch may have lost.
        return replace(last, seen=seen[:, 1:], hidden=0.0 if first.seen[:, MARGINS].size else last.hidden)

    def _guess_losses(self, subject: Subject, first: Population, truth: int) -> None:
        """For the pairs that may stay unseen."""
        assert first.seen is not None
        tried = np.flatnonzero(first.seen[:, TRUTH] == truth)[:_TRIED]
        tried = tried if len(tried) else np.arange(_TRIED)
        seen, decisions = first.seen[tried], np.repeat(np.arange(len(subject.possible))[:, None], len(tried), axis=1)
        seen[:, TRUTH], seen[:, DECISION] = truth, -1
        self.losses[truth] = subject.losses(first.particles.at(tried), seen, decisions).mean(axis=1)
        self.wrong_shares[truth] = self.losses[truth] != 0

    def _add_others(self, subject: Subject, sought: Sought, last: Population, elements: float) -> None:
        assert last.seen is not None
        truth, unit, own = sought.truth, subject.share * last.unit, last.seen[:, TRUTH] == sought.truth
        others = np.arange(len(subject.possible)) != sought.usual
        if len(rows := np.flatnonzero(own & (last.seen[:, DECISION] != sought.usual))):
            self.chances[truth] += unit * np.bincount(last.seen[rows, DECISION].astype(np.intp), minlength=len(others))
            self._average(subject, last, rows, elements)
        self.unseen[truth, others] = unit * subject.possible[others]
        self.hidden[truth, others] = subject.share * last.hidden * subject.possible[others]
        near = np.flatnonzero(own & (last.seen[:, NEARNESS] > 0))
        if subject.null is not None and len(near) and (not sought.is_scarce or sought.usual == subject.null):
            self._add_swings(subject, truth, last, near, unit)

    def _average(self, subject: Subject, population: Population, rows: Rows, elements: float) -> None:
        """Set the mean loss and share of wrong elements of the pairs that these runs, of one truth, have."""
        assert population.seen is not None
        seen = population.seen[rows]
        truth, decided = int(seen[0, TRUTH]), seen[:, DECISION].astype(np.intp)
        losses = subject.losses(population.particles.at(rows), seen, decided[None])[0]
        for decision in np.unique(decided).tolist():
            self.losses[truth, decision] = losses[decided == decision].mean()
            self.wrong_shares[truth, decision] = seen[decided == decision, WRONG_ELEMENTS].mean() / (elements or 1)

    def _add_swings(self, subject: Subject, truth: int, last: Population, rows: Rows, unit: float) -> None:
        assert last.seen is not None
        assert subject.null is not None
        seen: Floats = last.seen[rows]
        weights, others = unit * seen[:, NEARNESS], np.delete(np.arange(len(subject.possible)), subject.null)
        rivals = others[seen[:, MARGINS][:, others].argmax(axis=1)]
        below, above = subject.losses(
            last.particles.at(rows), seen, np.stack([np.full(len(rows), subject.null), rivals])
        )
        self.swings[truth, others] = [weights[rivals == other].sum() for other in others]
        self.swings[truth, subject.null] = -weights.sum()
        self.loss_swing += float(np.nan_to_num(weights @ (above - below), posinf=0, neginf=0))
