"""DEM, and its parts."""

import math
from typing import Any

from demsweep.analysis.arguments import number
from demsweep.analysis.measures.base import Measure, having, require_stored
from demsweep.analysis.named import Named, minimum, where
from demsweep.analysis.runs import Runs
from demsweep.cubes.results import Results
from demsweep.errors import InputError
from demsweep.stored import StoredLoss

_STORE_FLOOR = "Put `floor = true` in [distance]"


def dem(results: Results, cap: Any = None) -> Measure:
    least, greatest = StoredLoss(results).bounds
    # A measure of the user's own may stand as the loss, and its NaN leaves a run out.
    skips = {"distance": having(results)} if results.recipe["measures"] else {}
    if cap is None:
        return Measure(("distance",), lambda runs: runs["distance"], (least, greatest), skips=skips)
    if not least < (limit := number(cap, "cap")) < math.inf:
        raise InputError(
            f"cap: {limit:g} is not allowed. Give a finite loss{f' above {least:g}' * (least > -math.inf)}."
        )
    return Measure(
        ("distance",),
        lambda runs: minimum(runs["distance"], limit),
        (least, min(greatest, limit)),
        skips=skips,
        cap=limit,
    )


def floor(results: Results) -> Measure:
    require_stored(results, "floor", "floor", _STORE_FLOOR)
    return Measure(("floor",), lambda runs: runs["floor"], StoredLoss(results).bounds)


def excess(results: Results) -> Measure:
    require_stored(results, "excess", "floor", _STORE_FLOOR)
    least, greatest = StoredLoss(results).bounds

    def above_floor(runs: Runs) -> Named:
        # Where every hypothesis is infinitely far, no decision could have done better.
        return where(runs["distance"] <= runs["floor"], 0.0, runs["distance"] - runs["floor"])

    return Measure(("distance", "floor"), above_floor, (0, greatest - least))
