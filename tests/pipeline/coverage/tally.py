"""How often the product's intervals hold a known value, and how often it tells two equal deciders apart."""

from typing import NamedTuple

import numpy as np

from demsweep import query
from demsweep.analysis.comparing import answer_comparison
from demsweep.analysis.measures import MeasureOptions, build_measure
from demsweep.analysis.selection import select
from demsweep.analysis.sources import opened_for_one

TWINS = ["a", "b"]
"""Deciders that differ run by run, and are equal by every measure."""


class Figures(NamedTuple):
    covered: float
    false_verdicts: float
    """NaN where there are no verdicts."""
    studies: int


def figures(cube, measure, right, *, verdicts=True, **options):
    """`right` broadcasts against the answer, whose studies come last. An undefined interval counts as a miss."""
    results, where, name = opened_for_one(cube, {"decider": TWINS}, measure)
    found = query(results, measure=name, where=where, level=0.95, **options).transpose(..., "study")
    covered = float(((found.ci_low.values <= right) & (right <= found.ci_high.values)).mean())
    if not verdicts:
        return Figures(covered, np.nan, found.sizes["study"])
    built = build_measure(selection := select(results, where), name, MeasureOptions(**options))
    better = "lower" if built.better is None else built.better
    # Each study is a question of its own, so they do not share the risk.
    answer = answer_comparison(selection, *TWINS, built, level=0.95, better=better, jointly=False)
    return Figures(covered, float(np.isin(answer["verdict"].values, TWINS).mean()), found.sizes["study"])
