"""Every measure that the cube can give, at the page's own grid points as far as time and room allow."""

import math
from dataclasses import replace

import numpy as np

from demsweep.analysis import query
from demsweep.analysis.measures import measures_of, options_of
from demsweep.analysis.selection import element_labels
from demsweep.cubes.results import Elements, positions_in
from demsweep.errors import InputError
from demsweep.figures.axis import Picks
from demsweep.figures.scales import landmarks_of, spans_widely
from demsweep.figures.view import Reply, View
from demsweep.figures.words import listing
from demsweep.reporting.packing import MOST_VALUES, Json, Packer

MOST_CELLS = 30_000_000
"""Deciders × runs × elements that are read for one measure."""
MOST_SORTED_CELLS = 4_000_000
MOST_CLASSES = 12
"""Past so many hypotheses or named elements, a measure of each single one is left out."""
MOST_ELEMENTS = 10_000
"""Likewise for deciders × elements, such as the steps of a track."""

_RATES = np.array([0.001, 0.002, 0.005, 0.01, 0.02, 0.035, *np.arange(1, 21) / 20])


def measures_for(view: View, packer: Packer) -> tuple[Json, list[str]]:
    """The view's own measure comes first. The notes are those of the others."""
    lead = view.estimates(packer.picks)
    found, notes, crowded, others = [_column(view, packer, packer.picks, lead)], [], [], []
    drawn: Json = {"confusion": None, "roc": None}
    # An interval that allows for a table's holdout draws all its rows again, which costs many times the mean.
    has_intervals = not view.results.recipe["table"]
    for name in measures_of(view.results):
        if name in (view.measure, "floor"):
            continue
        other = _sibling(view, name)
        try:
            if _is_crowded(other):
                crowded.append(name)
                continue
            picks = _affordable(other, packer, MOST_SORTED_CELLS if name in ("auc", "roc") else MOST_CELLS)
            answer = other.estimates(picks, intervals=has_intervals and name != "confusion")
        except InputError:
            continue
        if answer.value.isnull().all() or (name == "excess" and _repeats(answer, other, picks)):
            continue
        if other.definition.builtin == "warning_rate" and not answer.value.any():
            continue
        notes += answer.notes
        others.append((other, picks, answer))
    labels = _labels_of_page(packer, [answer for _, _, answer in others])
    for other, picks, answer in others:
        own = {dim: values for dim, values in labels.items() if dim in answer.dataset.dims}
        column = _column(other, packer, picks, replace(answer, dataset=answer.dataset.reindex(own)))
        if other.measure in drawn:
            drawn[other.measure] = column
        else:
            found.append(column)
    if crowded:
        notes.append(f"Too many classes or elements for this page: only `demsweep query` gives {listing(crowded)}.")
    if drawn["confusion"]:
        results = view.results
        drawn["confusion"] |= {"truths": results.components, "decisions": results.hypotheses}
        drawn["confusion"]["right"] = results.right.tolist()
    return {"measures": found, **drawn}, [note for note in dict.fromkeys(notes) if note not in lead.notes]


def _is_crowded(view: View) -> bool:
    axes = view.own_axes.values()
    has_many_names = any(len(axis) > MOST_CLASSES and axis.is_named for axis in axes)
    return has_many_names or len(view.deciders) * math.prod(map(len, axes)) > MOST_ELEMENTS


def _labels_of_page(packer: Packer, answers: list[Reply]) -> Elements:
    """Two measures may differ in their labels along one dimension, as an estimate has an intercept and a bias none."""
    view, labels = packer.view, Elements()
    for dim, every in element_labels(view.results).items():
        if had := [answer.dataset[dim].values for answer in answers if dim in answer.dataset.dims]:
            labels[dim] = every[positions_in(np.concatenate(had), every) >= 0]
    return labels | {name: view.axes[name].values[packer.picks[name]] for name in view.own_axes if name in packer.picks}


def _affordable(view: View, packer: Packer, cells: int) -> Picks:
    """The page's grid points, or an even spread of them."""
    values = len(view.deciders) * math.prod(map(len, view.own_axes.values()))
    width = len(view.deciders) * math.prod(map(len, view.definition.elements.values()))
    read = width * int(view.runs_wanted.max(axis=0).sum() / len(view.selection.groups))
    return packer.fewer(min(MOST_VALUES // values, cells // read))


def _sibling(view: View, measure: str) -> View:
    """It keeps those of the user's options that it takes too, such as the hypothesis to detect."""
    options = view.options.only(options_of(view.results, measure))
    options = replace(options, false_alarms=_RATES) if measure == "roc" else options
    return replace(view, measure=measure, options=options, better=None)


def _repeats(excess: Reply, view: View, picks: Picks) -> bool:
    """Where the floor is 0, the excess is DEM again."""
    return bool(np.allclose(excess.value, view.ask(query, picks=picks).value, 1e-9, 0))


def _column(view: View, packer: Packer, picks: Picks, answer: Reply) -> Json:
    names = {"stderr": "stderr", "low": "ci_low", "high": "ci_high", "runs": "runs"}
    columns = {"value": answer.value} | {key: answer[name] for key, name in names.items() if name in answer}
    return {
        "name": view.measure,
        "title": view.title,
        "meaning": view.meaning,
        "landmarks": landmarks_of(view),
        "log": spans_widely(answer.value.values),
        "field": packer.part(picks, columns),
    }
