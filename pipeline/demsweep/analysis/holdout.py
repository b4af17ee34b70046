"""The uncertainty that a finite holdout leaves, however many runs are drawn from it."""

import math
from dataclasses import replace

import numpy as np

from demsweep.analysis.estimates import Contrast, Means, influences, means
from demsweep.analysis.named import Named, apply, maximum
from demsweep.stored import Holdout


def holdout_effects(found: Means, contrast: Contrast | None) -> tuple[Named, Named, Named]:
    """The variance from resampling each class's rows, the size of the effects that make it up, and a row's share.

    To first order, a row's effect is the summed influence of the runs that drew it, measured from their class's mean.
    That sum also carries the runs' own noise, which is counted already. Even and odd runs agree on the effect but not
    on the noise, so their difference tells how much to take off.
    """
    reading, holdout = found.reading, Holdout(found.reading.selection.results)
    classes = found if reading.by_truth else means(replace(reading, by_truth=True))
    variance, typical = Named.full(found.value.sizes, 0.0), Named.full(found.value.sizes, 0.0)
    with np.errstate(all="ignore"):
        for groups in reading.batches(2 * holdout.table_rows):
            halves = _effects(found, apply(np.nan_to_num, classes.mean), contrast, holdout, groups)
            effect, noise = halves.sum("half"), (halves.at(half=0) - halves.at(half=1)).squares("row")
            drawn, squares = maximum((effect != 0).sum("row"), 1), effect.squares("row")
            # The noise is itself estimated, so a standard error of it is left in.
            variance.put(maximum(squares - noise, 0) + 2 * noise / np.sqrt(drawn), group=groups)
            typical.put(apply(np.nan_to_num, (abs(effect) ** 3).sum("row") / squares), group=groups)
        rows = Named([holdout.class_sizes(int(position)) for position in reading.selection.points], "point", "truth")
        share = classes.mass / found.mass / rows
    return variance, typical, share if reading.by_truth else share.max("truth")


def _effects(found: Means, class_means: Named, contrast: Contrast | None, holdout: Holdout, groups: slice) -> Named:
    """Of each row of the table, from the even runs and from the odd ones."""
    reading = replace(found.reading, also=("component",))
    each = math.prod(reading.sizes.values())
    # The last row takes what belongs to none.
    halves = np.zeros((groups.stop - groups.start, holdout.table_rows + 1, 2, *reading.sizes.values()))
    for piece in reading.pieces(groups):
        centre = class_means.at(point=piece.places)
        if not reading.by_truth:
            centre = centre.at(truth=piece.runs["component"])
        own = influences(found, piece, centre, contrast).to("point", "run", *reading.sizes)
        parity = np.array(piece.runs.span) % 2
        for place, position, effects in zip(piece.places, piece.runs.positions, own, strict=True):
            # Flat, since only then is `add.at` quick.
            sums, flat = halves[reading.selection.groups.by_place[place] - groups.start].ravel(), effects.ravel()
            for rows in holdout.drawn(int(position), piece.runs.span).T:
                np.add.at(sums, np.add.outer((2 * rows + parity) * each, np.arange(each)).ravel(), flat)
    return Named(halves[:, :-1], "group", "row", "half", *reading.sizes)
