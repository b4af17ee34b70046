"""What a search is about: one decider's runs at one grid point, and the events among them that it has to seek."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from demsweep.rare.leads import Event, Leads
from demsweep.rare.particles import Floats, Particles
from demsweep.rare.subset import PARTICLES
from demsweep.rare.survey import COMMON, survey

Rows = NDArray[np.intp]

TRUTH, DECISION, NEARNESS, DIGEST, LOSS, WRONG_ELEMENTS, ELEMENTS, CASE = range(8)
MARGINS = slice(8, None)
"""The columns of what a `Subject` observes.

DIGEST sums up the run's data. CASE tells apart the names or numbers that count as one truth. The highest margin is the
decision.
"""


def observed(runs: int, margins: Floats | None = None, **columns: NDArray[np.generic] | float) -> Floats:
    """What a `Subject` observes. The columns that are not named, in small letters, hold 0."""
    names = "truth", "decision", "nearness", "digest", "loss", "wrong_elements", "elements", "case"
    named = [np.broadcast_to(np.asarray(columns.get(name, 0), float), runs) for name in names]
    return np.column_stack([*named, *([] if margins is None else [margins])])


@dataclass(frozen=True)
class Subject:
    """A decider at one grid point, on one part of the truth."""

    share: float
    observe: Callable[[Particles], Floats]
    """A row for each particle."""
    losses: Callable[[Particles, Floats, Rows], Floats]
    """Of particles that were observed so, under decisions (rows, particles)."""
    truths: tuple[int, ...]
    """Those that its runs could have."""
    possible: NDArray[np.bool_]
    """The hypotheses that it could decide on."""
    longest: int
    """The most plain runs to hold at once."""
    null: int | None = None
    """Its decision below a threshold. Above it, it takes the other hypothesis with the highest margin."""
    reads_data: bool = True


@dataclass(frozen=True)
class Sought:
    """The runs of one truth whose decision is not `usual`, or could be turned by the error of a threshold."""

    truth: int
    usual: int
    leads: Leads
    is_scarce: bool = False
    """Whether the truth is itself too rare to count. Each of its decisions is then sought."""

    def event(self, subject: Subject) -> Event:
        return Event(lambda particles: scored(subject.observe(particles), self.truth, self.usual))


@dataclass(frozen=True)
class Plan:
    """What every repeat of a subject's search seeks."""

    sought: list[Sought]
    shown: int
    """The runs that it took to settle that."""


def planned(subject: Subject, rng: np.random.Generator) -> Plan:
    seen, sought, shown = subject.observe(Particles(rng, PARTICLES)), [], PARTICLES
    climbs, nowhere = bool(seen[:, MARGINS].size), Leads(climbs=False)
    for truth in subject.truths:
        decided = seen[seen[:, TRUTH] == truth, DECISION].astype(np.intp)
        is_scarce = len(decided) < COMMON * len(seen)
        for usual in range(len(subject.possible)) if is_scarce else [int(np.bincount(decided).argmax())]:
            leads, event = nowhere, Sought(truth, usual, nowhere).event(subject)
            if subject.reads_data and subject.possible.sum() > 1:
                leads = survey(event, rng, climbs=climbs and len(decided) > 0, cases=partial(_cases, truth))
            sought.append(Sought(truth, usual, leads, is_scarce))
            shown += event.shown
    return Plan(sought, shown)


def _cases(truth: int, with_scores: Floats) -> tuple[Floats, Floats]:
    """As `survey` takes them, of what `scored` gives."""
    seen = with_scores[:, 1:]
    return np.where(seen[:, TRUTH] == truth, seen[:, CASE], np.nan), seen[:, DIGEST]


def scored(seen: Floats, truth: int, usual: int) -> Floats:
    """With a first column that says how near each run is to another decision. It is at least 0 for all that count."""
    margins, margin = seen[:, MARGINS], np.full(len(seen), -np.inf)
    if margins.shape[1] > 1:
        with np.errstate(invalid="ignore"):
            margin = np.delete(margins, usual, axis=1).max(axis=1) - margins[:, usual]
    counts = (seen[:, DECISION] != usual) | (seen[:, NEARNESS] > 0)
    margin = np.where(counts, np.fmax(margin, 0), np.fmin(np.where(np.isnan(margin), -np.inf, margin), -1e-300))
    return np.column_stack([np.where(seen[:, TRUTH] == truth, margin, -np.inf), seen])
