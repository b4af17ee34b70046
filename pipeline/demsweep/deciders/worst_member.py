"""The members of a composite null that may need the highest threshold.

To calibrate at every member is dear. So all are tried on few runs, and the worst of them on more. They share their
random numbers, which makes their order far surer than their levels.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cache

import numpy as np

from demsweep.deciders.calibration import cut_from
from demsweep.errors import InputError
from demsweep.laws.base import Family, Law
from demsweep.laws.continuum import Continuum
from demsweep.rare.tails import Tail

MOST_CALIBRATED = 17
"""A null that lists no more members than this is calibrated at each."""

_FIRST_SHARE, _SECOND_SHARE = 1 / 16, 1 / 4
_FINALISTS, _HALVINGS = 3, 5

Trial = Callable[[Law, float], Tail]
"""A statistic's tail under a law, from about this share of the runs of a calibration."""
Place = tuple[float, ...]
"""A value of each unknown."""
Severity = tuple[float, float]


def has_many_members(null: Family) -> bool:
    return null.continuum is not None or len(null.members) > MOST_CALIBRATED


def suspects(null: Family, alpha: float, trial: Trial) -> list[Law]:
    """The laws to calibrate at. With a continuous unknown they may lie between its nodes."""
    if not has_many_members(null):
        return list(null.members)

    def severity(law: Law, share: float = _SECOND_SHARE) -> Severity:
        """The level that it needs and, since a statistic with few values has ties, how often that is passed."""
        level = cut_from(tail := trial(law, share), alpha).level
        return level, float(tail.masses[tail.values > level].sum())

    ranked = sorted(range(len(null.members)), key=lambda index: severity(null.members[index], _FIRST_SHARE))
    ranked = sorted(ranked[-max(len(ranked) // 8, 8) :], key=lambda index: severity(null.members[index]))
    finalists = ranked[-_FINALISTS:]
    laws = [null.members[index] for index in finalists]
    if (continuum := null.continuum) is None:
        return laws

    @cache
    def severity_at(place: Place) -> Severity:
        with suppress(InputError):  # values between the nodes need not give a law
            return severity(continuum.member(np.array(place)))
        return -np.inf, 0.0

    starts = [tuple(null.values[index][unknown.name] for unknown in continuum.unknowns) for index in finalists]
    worst = max((_climbed(continuum, start, severity_at) for start in starts), key=severity_at)
    return laws if worst in starts else [*laws, continuum.member(np.array(worst))]


def _climbed(continuum: Continuum, place: Place, severity_at: Callable[[Place], Severity]) -> Place:
    """The worst place between a node's neighbours, by steps that halve. Past the last node it goes to a bound."""
    gaps = {}
    for axis, unknown in enumerate(continuum.unknowns):
        if unknown.prior:
            marks = np.append(unknown.nodes, [end for end in unknown.prior.bounds if np.isfinite(end)])
            below, above = marks[marks < place[axis]], marks[marks > place[axis]]
            gaps[axis] = float(below.max() if len(below) else place[axis]), float(min(above, default=place[axis]))
    for _ in range(_HALVINGS):
        for axis, (low, high) in gaps.items():
            line = [low, (low + place[axis]) / 2, place[axis], (place[axis] + high) / 2, high]
            tried = {step: (*place[:axis], line[step], *place[axis + 1 :]) for step in (2, 1, 3)}
            step, place = max(tried.items(), key=lambda item: severity_at(item[1]))
            gaps[axis] = line[step - 1], line[step + 1]
    return place
