"""What the page's script draws over the grid: DEM, the winners, and pairs of deciders."""

import math
from itertools import combinations
from typing import Any

import numpy as np

from demsweep.analysis import compare, query
from demsweep.figures.view import Answers, Picks, View, describe_picks, spread_picks
from demsweep.reporting.numbers import packed, packed_axes

MOST_VALUES = 120_000
"""Deciders × grid points, and likewise pairs × grid points. It keeps a page to about 10 MB."""
MOST_PAIRS = 66
MOST_PAIRED_CELLS = 200_000_000


def surfaces(view: View, verdicts: Answers, leader: int) -> tuple[dict[str, Any], dict[str, list[str]]]:
    """The data, and what the page must say of its limits. Verdicts are always those for the whole selection."""
    picks = spread_picks(view.axes, MOST_VALUES // len(view.deciders))
    means = view.ask(query, picks=picks, level=view.level)
    pairs, of_pairs = _chosen_pairs(view, math.prod(map(len, picks.values())), leader)
    cut = describe_picks(view, picks)
    of_charts = [f"The charts show {cut}. The finding and all counts rest on the whole grid."] * bool(cut)
    data = {name: packed(means[name]) for name in ("dem", "stderr", "ci_low", "ci_high", "runs")}
    return data | {
        "axes": packed_axes(view, picks),
        "contender": packed(view.picked(verdicts["contender"] & (verdicts["winner"] != ""), picks)),
        "finished": packed(view.picked(view.finished, picks)),
        "pairs": [_pair(view, a, b, picks) for a, b in pairs],
    }, {"charts": of_charts, "pairs": of_pairs}


def _chosen_pairs(view: View, points: int, leader: int) -> tuple[list[tuple[int, int]], list[str]]:
    every = list(combinations(range(len(view.deciders)), 2))
    cells = 2 * len(view.selection.points) * view.results.runs
    most = max(1, min(MOST_PAIRS, MOST_VALUES // points, MOST_PAIRED_CELLS // cells))
    if len(every) <= most:
        return every, []
    pairs = [pair for pair in every if leader in pair]
    if len(pairs) == len(every):
        return pairs, []
    name = view.deciders[leader]
    return pairs, [f"Only the pairs with {name} are compared here. `demsweep compare CUBE A B` gives any other."]


def _pair(view: View, a: int, b: int, picks: Picks) -> dict[str, Any]:
    answers = view.ask(compare, view.deciders[a], view.deciders[b], level=view.level)
    # By the interval, since a decider may be named "tie".
    verdict = np.select([answers["verdict"] == "", answers["ci_high"] < 0, answers["ci_low"] > 0], [3, 0, 2], 1)
    return {
        name: packed(view.picked(answers[name], picks)) for name in ("difference", "stderr", "ci_low", "ci_high")
    } | {
        "a": a,
        "b": b,
        "verdict": packed(view.picked(verdict, picks)),
        "counts": np.bincount(verdict.ravel(), minlength=4).tolist(),
    }
