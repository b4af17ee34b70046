"""Every measure that the cube can give, with its values and its verdicts, as far as time and room allow."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from demsweep.analysis import query
from demsweep.analysis.measures import MeasureOptions, measures_of, options_of
from demsweep.analysis.race_contests import RaceContest, contest_of
from demsweep.analysis.reading import MeasureReader
from demsweep.analysis.selection import element_labels
from demsweep.errors import InputError
from demsweep.figures.answers import ViewAnswer
from demsweep.figures.axis import Axis, Picks
from demsweep.figures.scales import landmarks_of, nominal_value, spans_widely
from demsweep.figures.view import View
from demsweep.figures.words import listing
from demsweep.reporting.advice import measure_noun
from demsweep.reporting.introduction import definitions
from demsweep.reporting.packing import MAX_VALUES, Json, Packer
from demsweep.reporting.reproduction import measure_options
from demsweep.reporting.standings import has_overall_verdict
from demsweep.reporting.verdicts import Budget, affordable_pairs, pack_verdicts

MAX_CELLS = 30_000_000
"""The most deciders × runs × elements that are read for one measure besides the report's own."""
MAX_SORTED_CELLS = 4_000_000
"""The same for the measures that are slow to read: those that sort their runs, and all on a table's holdout."""
MAX_SORTED_POINTS = 1_000
"""A measure that sorts its runs reads one grid point at a time, which is slow even where the runs are few."""
MAX_CLASSES = 12
"""Past so many hypotheses or named elements, a measure with a value for each is left out."""
MAX_ELEMENTS = 10_000
"""Past so many deciders × elements, such as the steps of a track, a measure is left out too."""
MAX_VERDICT_CELLS = 200_000_000
"""The budget for the verdicts by the report's own measure. All the other measures share as much again."""

_ROC_RATES = np.array([1e-5, 3e-5, 1e-4, 3e-4, 0.001, 0.002, 0.005, 0.01, 0.02, 0.035, *np.arange(1, 21) / 20])


def pack_main_measure(view: View, packer: Packer, usual: list[str], verdicts: ViewAnswer | None) -> Json:
    """The measure that the page opens with. `verdicts` are those among the `usual` deciders."""
    estimates = view.estimates(packer.picks)
    packed = _pack_measure(view, packer, packer.picks, estimates)
    packed |= _pack_judgements(view, packer, packer.picks, estimates, Budget(MAX_VERDICT_CELLS), usual, verdicts)
    return packed


def pack_other_measures(view: View, packer: Packer, usual: list[str]) -> tuple[Json, list[str]]:
    """The measures besides the view's, as `others`, `confusion` and `roc`, and notes on any that are left out."""
    packed: Json = {"others": [], "confusion": None, "roc": None}
    crowded, to_judge = [], []
    for sibling in _siblings(view):
        try:
            if _is_crowded(sibling):
                crowded.append(sibling.measure)
                continue
            sibling = sibling.of_deciders_with_measure()
            picks = _affordable_picks(sibling, packer)
            estimates = sibling.estimates(picks, intervals=sibling.definition.builtin != "confusion")
        except InputError:
            continue
        if _says_nothing(sibling, estimates, picks):
            continue
        measure = _pack_measure(sibling, packer, picks, estimates)
        if sibling.definition.builtin in ("confusion", "roc"):
            packed[sibling.measure] = measure
            continue
        if measure["isWhole"]:  # verdicts hold for all settings at once, so they take the whole grid
            to_judge.append((sibling, measure, picks, estimates))
        packed["others"].append(measure)
    # A measure with no better side names no winner, so its pairs get only what the others leave of the budget.
    budget = Budget(MAX_VERDICT_CELLS)
    for sibling, measure, picks, estimates in sorted(to_judge, key=lambda entry: entry[0].side is None):
        measure |= _pack_judgements(sibling, packer, picks, estimates, budget, usual)
    if packed["confusion"]:
        results = view.results
        packed["confusion"] |= {
            "truths": results.components,
            "decisions": results.hypotheses,
            "isRight": results.right.tolist(),
        }
    note = f"Too many classes or elements for this page: only `demsweep query` gives {listing(crowded)}."
    return packed, [note] if crowded else []


def _siblings(view: View) -> Iterator[View]:
    """The view with each other measure. Each keeps the options that it takes too, such as the hypothesis to detect."""
    for name, definition in measures_of(view.results).items():
        options = view.options.only(options_of(view.results, name))
        if definition.builtin == "roc":
            options = replace(options, false_alarms=_ROC_RATES)
        # The floor is the same for all deciders, and the classifiers that `score` ranks reject nothing.
        is_idle = definition.builtin == "floor" or (definition.builtin == "rejection" and "form" in view.results.recipe)
        if name != view.measure and not is_idle:
            yield replace(view, measure=name, options=options, better=None)
        if definition.builtin == "rmse" and options.by is None:
            # The usual curve of a tracker: its RMSE at each step.
            for dim, labels in element_labels(view.results).items():
                if not Axis.of_elements(dim, labels).is_named and dim not in view.over:
                    yield replace(view, measure=name, options=MeasureOptions(by=[dim]), better=None)


def _is_crowded(view: View) -> bool:
    axes = view.measure_axes.values()
    has_many_names = any(len(axis) > MAX_CLASSES and axis.is_named for axis in axes)
    return has_many_names or len(view.deciders) * math.prod(map(len, axes)) > MAX_ELEMENTS


def _affordable_picks(view: View, packer: Packer) -> Picks:
    """The page's grid points, or an even spread of them if the measure would take too long or too much room."""
    is_slow = view.definition.sorts or view.results.recipe["table"]
    values_at_point = len(view.deciders) * math.prod(map(len, view.measure_axes.values()))
    elements = math.prod(map(len, view.definition.elements.values()))
    runs_at_point = len(view.deciders) * view.runs_wanted.max(axis=0).sum() / len(view.selection.groups)
    max_cells = MAX_SORTED_CELLS if is_slow else MAX_CELLS
    max_points = min(MAX_VALUES // values_at_point, int(max_cells / (elements * runs_at_point)))
    return packer.spread_of_grid(min(max_points, MAX_SORTED_POINTS) if view.definition.sorts else max_points)


def _says_nothing(view: View, estimates: ViewAnswer, picks: Picks) -> bool:
    """Whether a measure is undefined everywhere, counts no warning, or is an excess over a floor of 0."""
    if view.definition.builtin == "warning_rate" and not estimates.value.fillna(0).any():
        return True
    if view.definition.builtin == "excess":
        return bool(np.allclose(estimates.value, view.ask(query, picks=picks).value, rtol=1e-9, atol=0))
    return bool(estimates.value.isnull().all())


def _pack_measure(view: View, packer: Packer, picks: Picks, estimates: ViewAnswer) -> Json:
    """A measure's values, and the words that go with it."""
    names = {"stderr": "stderr", "low": "ci_low", "high": "ci_high", "runs": "runs"}
    columns = {"value": estimates.value} | {key: estimates[name] for key, name in names.items() if name in estimates}
    is_whole = all(len(indices) == len(view.axes[name]) for name, indices in picks.items())
    is_variant = view.measure == "rmse" and view.options.by is not None and packer.view.options.by is None
    indifference = _indifference(view)
    suffix = f" by {listing(view.options.by)}" if is_variant else ""
    return {
        "name": view.measure + suffix,
        "title": view.title,
        "menuTitle": view.title + suffix,
        "noun": measure_noun(view),
        "meaning": view.meaning,
        "definitions": definitions(view, indifference),
        "options": measure_options(view),
        "notes": [note for note in estimates.notes if note not in estimates.doubts],
        "warnings": estimates.doubts,
        "side": view.side,
        "indifference": indifference,
        "nominal": nominal_value(view),
        "landmarks": landmarks_of(view),
        "isLog": spans_widely(estimates.value.values),
        "isUsers": not view.definition.builtin,
        "isWhole": is_whole,
        "lacksOnlyLaterRuns": view.lacks_only_later_runs,
        "field": packer.pack(columns, picks),
        "exists": _pack_existence(view, packer, picks, is_whole=is_whole),
        "verdicts": None,
        "overall": None,
    }


def _indifference(view: View) -> float | None:
    """That of the cube's race, if the verdicts by the view's measure name its survivors."""
    contest = contest_of(MeasureReader(view.selection, view.definition), view.side, 1 - view.level)
    return contest.race.indifference if isinstance(contest, RaceContest) else None


def _pack_existence(view: View, packer: Packer, picks: Picks, *, is_whole: bool) -> Json | None:
    """The field that says which places along the view's axes are settings, or None if all are."""
    # To find the elements that exist takes a pass over all the runs.
    exists = view.exists if is_whole or view is packer.view else view.listed
    if exists.all():
        return None
    coordinates = {name: axis.values for name, axis in view.measure_axes.items() if name in exists.dims}
    return packer.pack_whole({"value": exists.assign_coords(coordinates)}, picks)


def _pack_judgements(
    view: View,
    packer: Packer,
    picks: Picks,
    estimates: ViewAnswer,
    budget: Budget,
    usual: list[str],
    usual_verdicts: ViewAnswer | None = None,
) -> Json:
    """The `verdicts` at each setting, and the `overall` ones about the mean over all settings."""
    if view.definition.builtin == "threshold" or view.definition.is_direction:
        return {}  # `compare` refuses these
    favourites = _best_first(view, estimates, usual)
    places = math.prod(len(picks.get(name, axis)) for name, axis in view.axes.items())
    pairs = affordable_pairs(view, places, budget, favourites, at_least_one=view is packer.view)
    packed = {"verdicts": pack_verdicts(view, packer, picks, pairs, budget, usual, usual_verdicts=usual_verdicts)}
    if has_overall_verdict(view) and len(view.deciders) > 1:
        pairs = affordable_pairs(view, 1, budget, favourites, at_least_one=False)
        packed["overall"] = pack_verdicts(view, packer, {}, pairs, budget, usual, over=[*view.over, *view.axes])
    return packed


def _best_first(view: View, estimates: ViewAnswer, usual: list[str]) -> list[int]:
    """The positions of the view's deciders by the mean of their losses, with the `usual` ones before any oracle."""
    values = estimates.value.transpose("decider", ...).values.reshape(len(view.deciders), -1)
    if isinstance(view.side, float):
        losses = np.abs(values - view.side)
    else:
        losses = -values if view.side == "higher" else values
    means = np.ma.masked_invalid(losses).mean(axis=1).filled(np.inf)
    return list(np.lexsort((means, ~np.isin(view.deciders, usual))).tolist())
