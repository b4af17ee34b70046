"""Two deciders at a time. From these the page also finds the winners among any choice of deciders."""

import math
from itertools import combinations

import numpy as np
import xarray as xr

from demsweep.figures.view import Reply, View
from demsweep.reporting.packing import MOST_VALUES, Json, Packer

MOST_PAIRS = 66
MOST_PAIRED_CELLS = 200_000_000
FIRST, TIE, SECOND, UNJUDGED = range(4)


def pairs_of(view: View, packer: Packer, leader: int, *, is_race: bool) -> tuple[list[Json], list[str]]:
    """The pairs, and what the page must say of their limits."""
    every = list(combinations(range(len(view.deciders)), 2))
    cells = 4 * int(view.runs_wanted.max(axis=0).sum())
    most = max(1, min(MOST_PAIRS, MOST_VALUES // packer.points, MOST_PAIRED_CELLS // cells))
    chosen = every if len(every) <= most else [pair for pair in every if leader in pair]
    limit = (
        f"Only the pairs with {view.decider_titles[leader]} are compared here, so without it the page cannot tell who "
        "is best. `demsweep compare` gives any other."
    )
    return [_pair(view, packer, a, b, is_race=is_race) for a, b in chosen], [limit] if len(chosen) < len(every) else []


def _pair(view: View, packer: Packer, a: int, b: int, *, is_race: bool) -> Json:
    names, count = (view.deciders[a], view.deciders[b]), math.comb(len(view.deciders), 2)
    alone = view.verdicts(*names)
    if is_race:  # who survives between these two. The level of a race holds for any choice of its deciders
        together = view.of_deciders(list(names)).verdicts()
    elif count == 1 or view.side is None:
        together = alone
    else:  # at this level the verdicts of all pairs hold at once, as those of `compare` among all deciders do
        together = view.verdicts(*names, level=1 - (1 - view.level) / count)
    verdict = _coded(alone, names[0])
    columns = {
        "value": alone["difference"],
        "stderr": alone["stderr"],
        "low": alone["ci_low"],
        "high": alone["ci_high"],
    }
    return {
        "a": a,
        "b": b,
        "counts": np.bincount(verdict.transpose(*view.axes).values[view.exists.values], minlength=4).tolist(),
        "field": packer.whole(**columns, verdict=verdict, together=_coded(together, names[0])),
    }


def _coded(answer: Reply, first: str) -> xr.DataArray:
    """A decider that is named "tie" has another name in verdicts."""
    verdict = answer["verdict"].values
    is_first = verdict == (f"{first} (the decider)" if first == "tie" else first)
    codes = np.select([verdict == "", verdict == "tie", is_first], [UNJUDGED, TIE, FIRST], SECOND)
    return answer["verdict"].copy(data=codes)
