"""DEM and the other measures, over any part of a cube."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import NormalDist
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.answers import Answer, texts
from demsweep.analysis.arguments import names_in, shares
from demsweep.analysis.estimates import errors, means
from demsweep.analysis.intervals import Interval, checked_level
from demsweep.analysis.margins import has_margins, scored_stderr
from demsweep.analysis.measures import MeasureOptions, build_measure, measure_name, options_of
from demsweep.analysis.measures.base import is_rare, refuse_if_rare
from demsweep.analysis.measures.choices import error_table
from demsweep.analysis.named import Named, where
from demsweep.analysis.notes import notes_on, on_unvarying
from demsweep.analysis.quantiles import quantiles_of, runs_needed
from demsweep.analysis.rare import Repeats
from demsweep.analysis.raw import check_raw, raw_dataset
from demsweep.analysis.reading import MeasureReader
from demsweep.analysis.roc import roc_curves
from demsweep.analysis.sampled import Sampled
from demsweep.analysis.selection import Selection, Where, select
from demsweep.analysis.typesetting import WideTable
from demsweep.analysis.wide import check_layout, wide_table
from demsweep.cubes.results import Results
from demsweep.errors import InputError
from demsweep_storage.stores import Location

if TYPE_CHECKING:
    import xarray as xr

Arrays = dict[str, Named]

_BESIDE_VALUE = ("stderr", "runs", "ci_low", "ci_high", "left_out")


@overload
def query(cube: Location | Results, *, wide: Literal[True], **options: Any) -> WideTable: ...
@overload
def query(cube: Location | Results, *, wide: Literal[False] = False, **options: Any) -> "xr.Dataset": ...
def query(  # type: ignore[misc]
    cube: Location | Results,
    *,
    measure: str | Sequence[str] = "dem",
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
    alpha: float | None = None,
    null: Where | None = None,
    wide: bool = False,
    down: str | Sequence[str] | None = None,
    better: Any = None,
) -> "xr.Dataset | WideTable":
    """Give a measure for each decider and grid point, with its Monte Carlo error.

    Parameters
    ----------
    cube
        The cube's folder or URL.
    measure
        The name of an output, or one of: dem, excess, floor, error_rate, cost, confusion, detection, false_alarm,
        youden, rejection, roc, auc, squared_loss, log_loss, bias, empirical_se, rmse, model_se, coverage, failure_rate
        and threshold. A list gives several.
    where
        By axis a value, a list or a `slice(low, high)` that includes both ends; by "decider" one or more names.
    over
        Axes to average over.
    by_truth
        Split the measure by the truth component that made the run.
    level
        Add `ci_low` and `ci_high`, which cover each single value with this chance.
    quantiles
        Give these quantiles of a run's value in place of its mean.
    raw
        Give the runs themselves, as a lazy Dataset.
    cap
        For dem: no run's distance counts for more than this.
    cost
        For cost: a matrix [truth][decision], in the hypotheses' order or by name.
    positive
        The hypothesis to detect. By default the second of two, or each of more in turn.
    false_alarms
        For roc: where to read the curve. By default at 0, 0.01, ..., 1.
    alpha
        For rejection: reject where the output `p_value` is at most this.
    null
        For roc and auc: the axis values, such as `{"effect": 0}`, whose runs are the negative ones.
    wide
        Give a table for a paper: axes down, deciders across, each value rounded to its error, the surely best marked.
    down
        For `wide`: the axes that run down, in order. The others go across, above the deciders. By default all run down.
    better
        For `wide`: which side is best, as in `compare`. With several measures, by measure: `{"coverage": 0.95}`.

    Returns
    -------
    xarray.Dataset
        A variable named after the measure, NaN where that is undefined, with its `stderr` and the `runs` that it rests
        on. Where runs can fail or be NaN, `left_out` counts those. With several measures, these names begin with the
        measure's, as in `bias_stderr`. `attrs["notes"]` holds the caveats.
    WideTable
        With `wide`. It prints as text with its `notes`, and has `to_latex`, `to_markdown`, `to_csv` and `to_frame`.

    Examples
    --------
    >>> import demsweep
    >>> spec = {"runs": 20, "world": lambda rng: (3.0, 2.0), "deciders": {"same": lambda x: x}}
    >>> _ = demsweep.run(spec, "query.zarr", workers=1, progress=False)
    >>> demsweep.query("query.zarr", measure="bias").bias.item()
    1.0
    """
    selection = select(cube, where, over)
    options = MeasureOptions(cap=cap, cost=cost, positive=positive, false_alarms=false_alarms, alpha=alpha, null=null)
    check_layout(wide=wide, down=down, better=better)
    if raw:
        check_raw(measure, over=over, by_truth=by_truth, level=level, quantiles=quantiles, wide=wide, **options)
        return raw_dataset(selection)
    answers = answer_each(selection, measure, options, by_truth=by_truth, level=level, quantiles=quantiles)
    if wide:
        joined(answers).warn()
        return wide_table(selection, answers, options, down=down, level=level, better=better)
    return joined(answers).dataset()


def answer_each(selection: Selection, measures: Any, options: Mapping[str, Any], **more: Any) -> dict[str, Answer]:
    """By measure. Each gets the options that go with it."""
    results = selection.results
    names = list(dict.fromkeys(measure_name(results, name) for name in names_in(measures, results.outputs)))
    if not names:
        raise InputError("measure: the list is empty. Name at least one, such as dem.")
    taken = {option for name in names for option in options_of(name)}
    return {
        name: answer_query(
            selection,
            name,
            {key: options[key] for key in options if key in options_of(name) or key not in taken},
            **more,
        )
        for name in names
    }


def joined(answers: dict[str, Answer]) -> Answer:
    first = next(iter(answers.values()))
    if len(answers) == 1:
        return first
    labels: dict[str, NDArray[Any]] = {}
    variables: Arrays = {}
    for name, answer in answers.items():
        labels |= answer.labels
        value = answer.attributes["value"]
        variables |= {name if key == value else f"{name}_{key}": array for key, array in answer.variables.items()}
    notes = list(dict.fromkeys(note for answer in answers.values() for note in answer.notes))
    complete = min(answer.attributes["complete"] for answer in answers.values())
    doubts = [warning for answer in answers.values() for warning in answer.warnings]
    attributes = first.attributes | {"value": next(iter(answers)), "complete": complete}
    return Answer(first.axes, labels, variables, notes, attributes, doubts)


def answer_query(
    selection: Selection,
    name: str,
    options: Mapping[str, Any],
    *,
    by_truth: bool = False,
    level: Any = None,
    quantiles: Any = None,
) -> Answer:
    """For one measure. `options` are those that `build_measure` takes."""
    results, measure = selection.results, build_measure(selection.results, name, **options)
    name, tail = measure.name, None if level is None else (1 - checked_level(level)) / 2
    if name == "floor":  # it is the same for every decider
        selection = replace(selection, deciders=selection.deciders[:1])
    reading = MeasureReader(selection, measure, by_truth or name == "confusion")
    _check(reading, by_truth=by_truth, quantiles=quantiles)
    labels: dict[str, NDArray[Any]] = {"decider": texts(selection.names)} if name != "floor" else {}
    labels |= {"truth": texts(results.components)} if reading.by_truth else {}
    doubts: list[str] = []
    if quantiles is not None:
        refuse_if_rare(results, "quantiles")
        labels["quantile"] = shares(quantiles, "quantiles")
        arrays, value = quantiles_of(reading, labels["quantile"], tail), "distance" if name == "dem" else name
        notes = _notes_on_quantiles(reading, arrays, labels["quantile"])
    elif is_rare(results) and name != "threshold":
        repeats, value = Repeats(reading), name
        arrays = {"value": repeats.value, "stderr": repeats.stderr, "runs": repeats.runs, "left_out": repeats.left_out}
        arrays |= {} if tail is None else _ends(repeats.interval(tail))
        notes, doubts = notes_on(reading, repeats.value, repeats.left_out) + repeats.notes, repeats.warnings
    else:
        estimate = {"roc": roc_curves, "threshold": _thresholds}.get(name, _means)
        arrays, value = estimate(reading, tail), "detection" if name == "roc" else name
        notes = notes_on(reading, arrays["value"], arrays["left_out"])
        if tail is None:
            notes += _notes_on_certainty(reading, arrays)
    if not reading.leaves_out:
        del arrays["left_out"]
    if value in _BESIDE_VALUE:
        value += "_"
    shown = {value: arrays["value"]} | {key: arrays[key] for key in _BESIDE_VALUE if key in arrays}
    variables = {key: array.spread(arrays["value"].sizes) for key, array in shown.items()}
    if name == "floor":
        variables = {key: array.at(decider=0) for key, array in variables.items()}
    if name == "confusion":
        outcomes = texts(["right", "wrong", "undefined"])[np.nan_to_num(error_table(results), nan=2).astype(int)]
        variables["outcome"] = Named(outcomes, "truth", "decision")
    attributes = selection.describe(measure.variables) | {"value": value}
    attributes |= {} if level is None else {"level": checked_level(level)}
    return Answer(selection.axes, labels | measure.labels, variables, notes, attributes, doubts)


def _check(reading: MeasureReader, *, by_truth: bool, quantiles: Any) -> None:
    measure, name = reading.measure, reading.measure.name
    if by_truth and "hypothesis" in measure.labels:
        raise InputError(f"by_truth: {name} is split by the truth already. Leave by_truth out, or ask for confusion.")
    if by_truth and (name == "threshold" or not reading.selection.results.components):
        problem = "a threshold is the same for every truth" if name == "threshold" else "this world's truth is no name"
        raise InputError(f"by_truth: {problem}. Leave by_truth out.")
    if quantiles is not None and (measure.labels or measure.summary != "mean" or name == "threshold"):
        raise InputError(f"quantiles: {name} is no loss of a single run. Choose another measure, such as dem.")


def _means(reading: MeasureReader, tail: float | None) -> Arrays:
    selection, measure = reading.selection, reading.measure
    if tail is not None:
        sampled = Sampled(reading)
        found, arrays = sampled.means, _ends(sampled.interval(tail))
    elif measure.name == "dem" and measure.cap == math.inf and not reading.by_truth and not selection.averages:
        return _from_surface(selection) | ({"stderr": scored_stderr(reading)} if has_margins(reading) else {})
    else:
        found = means(reading)
        arrays = {"stderr": np.sqrt(errors(found).variance)}
    fewest = selection.by_group(found.count.min("term"), np.min)
    return arrays | {"value": found.value, "runs": found.runs, "left_out": found.left_out, "fewest": fewest}


def _ends(found: Interval) -> Arrays:
    return {"stderr": found.stderr, "ci_low": found.low, "ci_high": found.high}


def _from_surface(selection: Selection) -> Arrays:
    results = selection.results
    surfaces = [*results.surface, results.runs_done - results.surface.runs]
    arrays = (selection.of_surface(surface).rename(point="group") for surface in surfaces)
    return dict(zip(("value", "stderr", "runs", "left_out"), arrays, strict=True))


def _thresholds(reading: MeasureReader, tail: float | None) -> Arrays:
    """One decider's thresholds err together over the grid, so an average has the average error."""
    selection = reading.selection
    value, stderr = (selection.by_group(selection.of_surface(array)) for array in selection.results.thresholds.values())
    arrays = {"value": value, "stderr": stderr, "left_out": Named(0)}
    if tail is None:
        return arrays
    half = -NormalDist().inv_cdf(tail) * stderr
    return arrays | {"ci_low": value - half, "ci_high": value + half}


def _notes_on_certainty(reading: MeasureReader, arrays: Arrays) -> list[str]:
    if "runs" not in arrays:
        return []
    stderr, rates = arrays["stderr"], reading.measure.labels.get("false_alarm")
    if rates is not None:  # always to raise the alarm surely detects
        stderr = where(Named(rates, "false_alarm") < 1, stderr, np.nan)
    return on_unvarying(reading.measure.name, stderr, arrays.get("fewest", arrays["runs"]))


def _notes_on_quantiles(reading: MeasureReader, arrays: Arrays, levels: NDArray[np.float64]) -> list[str]:
    missing = (np.isnan(arrays["value"]) & (arrays["runs"] > 0)).any("decider", "truth", "group").values
    extreme = sorted(set(levels[missing].tolist()) - {0, 1}, key=runs_needed, reverse=True)[:3]
    needs = "; ".join(f"{level:.12g} needs {runs_needed(level):,}" for level in extreme)
    cause = f"the runs are too few for the quantile ({needs})" if extreme else ""
    notes = notes_on(reading, arrays["value"], arrays["left_out"], cause=cause)
    if levels[0] == 0 or levels[-1] == 1:
        notes.append("The quantiles 0 and 1 are the least and the greatest value seen. More runs may go beyond them.")
    return notes
