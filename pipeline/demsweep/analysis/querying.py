"""DEM and the other measures, over any part of a cube."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.answers import GRID, Answer, texts
from demsweep.analysis.estimates import means, variances
from demsweep.analysis.intervals import bounded_means, checked_level, interval
from demsweep.analysis.measures import DETECTING, build_measure, error_table
from demsweep.analysis.notes import notes_on
from demsweep.analysis.raw import raw_dataset
from demsweep.analysis.reading import Measure, Reading
from demsweep.analysis.selection import Selection, Where, select, shares
from demsweep.analysis.sorting import quantiles_of, roc_curves
from demsweep.cubes.results import Results
from demsweep.errors import InputError
from demsweep_storage.stores import Location

if TYPE_CHECKING:
    import xarray as xr

Arrays = dict[str, NDArray[Any]]


def query(
    cube: Location | Results,
    *,
    measure: str = "dem",
    where: Where | None = None,
    over: str | Sequence[str] = (),
    by_truth: bool = False,
    level: float | None = None,
    quantiles: float | Sequence[float] | None = None,
    raw: bool = False,
    cap: float | None = None,
    cost: Any = None,
    positive: str | None = None,
    false_alarms: float | Sequence[float] | None = None,
) -> "xr.Dataset":
    """A measure for each decider and grid point, with its `stderr` and the `runs` that it rests on.

    measure: dem, excess, floor, error_rate, cost, confusion, detection, false_alarm, youden, roc, auc, squared_loss or
        log_loss. It is NaN where it is undefined.
    where: by axis a value, a list or a `slice(low, high)` that includes both ends; by "decider" one or more names.
    over: axes to average over.
    by_truth: split the measure by the truth component that made the run.
    level: add `ci_low` and `ci_high`, which cover each single value with this chance.
    quantiles: give these quantiles of a run's loss in place of its mean.
    raw: give the runs themselves, as a lazy Dataset.
    cap: no run's distance counts for more than this.
    cost: for the measure cost, a matrix [truth][decision], in the hypotheses' order or by name.
    positive: the hypothesis to detect. By default the second of two, or each of more in turn.
    false_alarms: where to read the ROC curve. By default at 0, 0.01, ..., 1.
    """
    selection = select(cube, where, over)
    details = {"cap": cap, "cost": cost, "positive": positive, "false_alarms": false_alarms}
    if raw:
        check_raw(measure, over=over, by_truth=by_truth, level=level, quantiles=quantiles, **details)
        return raw_dataset(selection)
    chosen = build_measure(selection.results, measure, **details)
    return answer_query(selection, chosen, by_truth=by_truth, level=level, quantiles=quantiles).dataset()


def check_raw(measure: str, **options: Any) -> None:
    given = [name for name, it in options.items() if it is not None and it is not False and np.size(it)]
    if given := given + ["measure"] * (measure != "dem"):
        raise InputError(f"raw: single runs are given as they are stored. Leave out {given[0]}, or leave out raw.")


def answer_query(selection: Selection, measure: Measure, *, by_truth: bool, level: Any, quantiles: Any) -> Answer:
    results, name = selection.results, measure.name
    if name in DETECTING and by_truth:
        raise InputError(f"by_truth: {name} is split by the truth already. Leave by_truth out, or ask for confusion.")
    if quantiles is not None and measure.labels:
        raise InputError(f"quantiles: {name} is no loss of a single run. Choose another measure, such as dem.")
    if level is not None and (quantiles is not None or name == "roc"):
        raise InputError("level: intervals are for means, not for quantiles or the ROC curve. Leave it out.")
    if name == "floor":  # it is the same for every decider
        selection = replace(selection, deciders=selection.deciders[:1])
    reading = Reading(selection, measure, by_truth or name == "confusion")
    labels: Arrays = {"decider": texts(selection.names)} if name != "floor" else {}
    if reading.by_truth:
        labels["truth"] = texts(results.components)
    if quantiles is not None:
        labels["quantile"] = shares(quantiles, "quantiles")
        values, runs = quantiles_of(reading, labels["quantile"])
        arrays = {
            "distance" if name == "dem" else name: values,
            "runs": np.broadcast_to(runs[:, :, None], values.shape),
        }
    elif name == "roc":
        values, runs = roc_curves(reading)
        arrays = {"detection": values, "runs": np.broadcast_to(runs[:, None, None], values.shape)}
    else:
        arrays = _means(reading) if level is None else _intervals(reading, checked_level(level))
    labels |= measure.labels
    variables = {key: ((*labels, GRID), values) for key, values in arrays.items()}
    if name == "confusion":
        outcomes = texts(["right", "wrong", "undefined"])[np.nan_to_num(error_table(results), nan=2).astype(int)]
        variables["outcome"] = ("truth", "decision"), outcomes
    value = next(iter(arrays))
    attributes = (
        selection.describe(measure.variables)
        | {"value": value}
        | ({} if level is None else {"level": checked_level(level)})
    )
    notes = notes_on(selection, name, arrays[value], by_truth=by_truth)
    return Answer(selection.axes, labels, variables, notes, attributes)


def _means(reading: Reading) -> Arrays:
    selection, measure = reading.selection, reading.measure
    if measure.name == "dem" and measure.cap == np.inf and not reading.by_truth and not selection.averages:
        return dict(zip(("dem", "stderr", "runs"), map(selection.take, selection.results.surface), strict=True))
    found = means(reading)
    return {measure.name: found.value, "stderr": np.sqrt(variances(found)), "runs": found.runs}


def _intervals(reading: Reading, level: float) -> Arrays:
    bounded = bounded_means(reading)
    found = interval(bounded, (1 - level) / 2)
    estimate = {reading.measure.name: found.value, "stderr": found.stderr, "runs": bounded.means.runs}
    return estimate | {"ci_low": found.low, "ci_high": found.high}
