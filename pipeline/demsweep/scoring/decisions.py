"""Each decider's decision on each run, and any probabilities, from a table, an array, an estimator or a function."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pandas as pd

from demsweep.errors import InputError
from demsweep.scoring.answers import read_labels
from demsweep.scoring.inputs import UNKNOWN_CLASS, ScoreInputs
from demsweep.scoring.matching import match_rows
from demsweep.scoring.models import as_classes, ask, is_model
from demsweep.scoring.probabilities import (
    Panel,
    ProbabilityColumns,
    check_probability_count,
    excess_of_probabilities,
    frames_by_decider,
    take_probabilities,
    with_decider_name,
)
from demsweep.scoring.warning import first_few, warn
from demsweep.tables import ReadOptions, Table, read_table
from demsweep.tables.features import without

MAX_DECIDERS = 1000


def read_decisions(source: Any, inputs: ScoreInputs) -> Panel:
    """The answers of the deciders, which may be a table, a model, a list of models, or a mapping from names."""
    source, reading = _with_names(frames_by_decider(source)), inputs.table.reading
    if not isinstance(source, Mapping):
        parts = [] if source is None else [_from_table(_as_table(source, reading), inputs, {})]
    else:
        parts, arrays = [], {}
        has_room = _has_room_for_probabilities(source, inputs)
        # Each Series and each frame has an index of its own to be matched by.
        for key, decider in source.items():
            name = str(key)
            if isinstance(decider, pd.DataFrame):
                frame, classes = with_decider_name(name, decider)
                parts.append(_from_table(_as_table(frame, reading), inputs, {name: classes}))
            elif isinstance(decider, pd.Series):
                parts.append(_from_table(_as_table(decider.to_frame(name), reading), inputs, {}))
            elif is_model(decider):
                decided, probabilities = ask(name, decider, inputs, with_probabilities=has_room)
                parts.append(Panel({name: decided}, {} if probabilities is None else {name: probabilities}))
            else:
                arrays[key] = decider
        if arrays:
            parts.append(_from_table(_as_table(arrays, reading), inputs, {}))
    decisions = {name: decided for part in parts for name, decided in part.decisions.items()}
    stated = {name: values for part in parts for name, values in part.probabilities.items()}
    check_panel_size(len(decisions))
    check_probability_count(len(stated), len(inputs.layout), len(inputs.classes))
    return Panel(dict(sorted(decisions.items())), stated)


def _has_room_for_probabilities(deciders: Mapping[Any, Any], inputs: ScoreInputs) -> bool:
    """Whether the estimators' probabilities fit beside those given as data frames. It warns if they do not.

    That is no reason to refuse, since the user did not ask for them, and can still rank by the decisions.
    """
    frames = sum(isinstance(decider, pd.DataFrame) for decider in deciders.values())
    names = [str(key) for key, decider in deciders.items() if is_model(decider) and hasattr(decider, "predict_proba")]
    excess = excess_of_probabilities(frames + len(names), len(inputs.layout), len(inputs.classes))
    if excess and names:
        listed = first_few([repr(name) for name in names])
        warn(
            f"{excess} So only the decisions of {listed} are used, which give no auc or calibration. To keep their "
            "probabilities, score fewer deciders at a time, or a sample of the runs."
        )
    return not excess


def _with_names(source: Any) -> Any:
    """A model, or a list of them, as a mapping from their names. Anything else stays as it is."""
    models = [source] if is_model(source) else source
    if not (isinstance(models, list | tuple) and models and all(map(is_model, models))):
        return source
    names = [getattr(model, "__name__", type(model).__name__) for model in models]
    return {name if names.count(name) == 1 else f"{name}-{i + 1}": models[i] for i, name in enumerate(names)}


def check_panel_size(count: int) -> None:
    if count > MAX_DECIDERS:
        raise InputError(f"There are {count:,} deciders, and the limit is {MAX_DECIDERS:,}. Rank them in parts.")


def preload(source: Any, reading: ReadOptions) -> Any:
    """The table, if the decisions are one, so that its columns can be looked at before anything else is read."""
    source = frames_by_decider(source)
    return _as_table(source, reading) if isinstance(source, str | os.PathLike) or hasattr(source, "iloc") else source


def _as_table(source: Any, reading: ReadOptions) -> Table:
    return read_table(source, replace(reading, companion=True, names=()), name="`decisions`")


def _from_table(table: Table, inputs: ScoreInputs, declared: ProbabilityColumns) -> Panel:
    """The answers in one table, matched with the data's runs."""
    layout, data = inputs.layout, inputs.table
    rows, keys = match_rows(table, data, layout, inputs.group)
    table, stated = take_probabilities(table, declared)
    names = without(table, [*(inputs.reserved if table.has_header else []), *keys])
    if not names:
        raise InputError(f"{table.name} has no column of decisions. Give it a column for each decider.")
    if len(rows) not in (len(layout), len(data)):
        runs = f"{len(data):,} rows"
        if len(layout) < len(data):
            runs = f"{len(layout):,} runs ({runs}, of which the last run has {layout.sizes[-1]:,})"
        raise InputError(
            f"{table.name} has {len(table):,} rows, but {data.name} has {runs}. Give one row of decisions for each "
            "run, in order. Runs of several rows are made with `group` or `window`. If a first row was misread, "
            "set `header`."
        )
    if by_point := len(rows) > len(layout):
        warn(f"{table.name} has a row for each point, not each run. A run takes its rows' commonest decision.")
    if table.format:
        matched = f", matched by {', '.join(keys)}" if keys else ""
        inputs.notes.append(table.describe(f"{len(names):,} of decisions{matched}"))
    remedy = f"{UNKNOWN_CLASS} If the column is no decider, leave it out with `ignore`."
    decisions, probabilities = {}, {}
    for name in names:
        if name in stated:
            positions = as_classes(name, stated[name].classes, inputs.classes, what="column of probabilities")
            probabilities[name] = stated[name].of_runs(name, positions, len(inputs.classes), rows, layout)
        decided = read_labels(table, name, inputs.classes, what="decision", remedy=remedy)[rows]
        decisions[name] = layout.commonest(decided, len(inputs.classes))[0] if by_point else decided
    return Panel(decisions, probabilities)
