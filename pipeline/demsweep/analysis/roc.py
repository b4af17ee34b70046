"""The ROC curves of a selection, with their errors. Each point's runs are sorted once, for any number of rates."""

import numpy as np

from demsweep.analysis.curves import Curve
from demsweep.analysis.intervals import reach
from demsweep.analysis.measures.ranks import Ranker
from demsweep.analysis.named import Named
from demsweep.analysis.reading import MeasureReader
from demsweep.cubes.moments import Floats

_COLUMNS = ("value", "stderr", "ci_low", "ci_high")


def roc_curves(reading: MeasureReader, tail: float | None) -> dict[str, Named]:
    """`value`, `stderr`, `runs`, `left_out` and `fewest`, and with a `tail`, `ci_low` and `ci_high`.

    An average over points gets the average of their errors, which is the most that its own error can be.
    """
    selection, ranker = reading.selection, reading.measure.evaluate
    assert isinstance(ranker, Ranker)
    assert ranker.false_alarms is not None
    columns, points = _COLUMNS[: 4 if tail else 2], len(selection.points)
    found = np.full(
        (points, len(selection.deciders), len(ranker.hypotheses), len(columns), len(ranker.false_alarms)), np.nan
    )
    sizes = {"term": 2, "decider": len(selection.deciders), "hypothesis": len(ranker.hypotheses), "point": points}
    counted, unused = Named.full(sizes, 0), Named.full(sizes, 0)
    for runs, left_out in reading.usable_runs():
        place, counts = selection.places(runs.positions), ranker.counts(runs)
        counted.put((runs.done & counts).sum("run"), point=place)
        if left_out is not None:
            unused.put((left_out & counts).sum("run"), point=place)
        for decider, hypothesis, curve, _ in ranker.curves(runs):
            found[place, decider, hypothesis] = _read_off(curve, ranker.false_alarms, tail)
    every = selection.by_group(Named(found, "point", "decider", "hypothesis", "column", "false_alarm"))
    return {name: every.at(column=index) for index, name in enumerate(columns)} | {
        "runs": selection.by_group(counted.sum("term"), np.min),
        "left_out": selection.by_group(unused.sum("term"), np.max),
        "fewest": selection.by_group(counted.min("term"), np.min),
    }


def _read_off(curve: Curve, rates: Floats, tail: float | None) -> Floats:
    """The error has two parts: the share of positive runs that pass the threshold, and where that threshold lies."""
    (positives, negatives), detection = curve.runs, curve.detection(rates)
    of_detection, of_rate = np.maximum(detection * (1 - detection), 0) / positives, rates * (1 - rates) / negatives
    columns = [detection, np.sqrt(of_detection + curve.slope(rates) ** 2 * of_rate)]
    if tail:
        lower = curve.detection(np.maximum(rates - reach(of_rate, rates / negatives, tail), 0))
        higher = curve.detection(np.minimum(rates + reach(of_rate, (1 - rates) / negatives, tail), 1))
        down = np.hypot(detection - lower, reach(of_detection, detection / positives, tail))
        up = np.hypot(higher - detection, reach(of_detection, (1 - detection) / positives, tail))
        columns += [np.where(rates < 1, np.maximum(detection - down, 0), 1), np.minimum(detection + up, 1)]
    return np.where(curve.supports(rates), columns, np.nan)
