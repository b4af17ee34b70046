"""Each decider's decision on each run, from a table, an array, an estimator or a function."""

import os
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from demsweep.errors import DemsweepWarning, InputError
from demsweep.scoring.answers import read_labels
from demsweep.scoring.inputs import UNKNOWN_CLASS, ScoreInputs
from demsweep.scoring.matching import match_rows
from demsweep.scoring.models import ask, is_model
from demsweep.scoring.sets import Ints
from demsweep.tables import ReadOptions, Table, read_table
from demsweep.tables.features import without

MAX_DECIDERS = 1000


def read_decisions(source: Any, inputs: ScoreInputs) -> dict[str, Ints]:
    """Positions among the classes, by decider in order of name."""
    if source is None:
        return {}
    if is_model(source):
        source = [source]
    if isinstance(source, list | tuple) and source and all(map(is_model, source)):
        names = [getattr(model, "__name__", type(model).__name__) for model in source]
        source = {name if names.count(name) == 1 else f"{name}-{i + 1}": source[i] for i, name in enumerate(names)}
    decisions, reading = {}, inputs.table.reading
    if isinstance(source, Mapping):
        decisions = {str(name): ask(str(name), model, inputs) for name, model in source.items() if is_model(model)}
        # Each Series has an index of its own to be matched by.
        for name, column in source.items():
            if hasattr(column, "to_frame") and hasattr(column, "iloc"):
                decisions |= _from_table(_as_table(column.to_frame(str(name)), reading), inputs)
        source = {name: column for name, column in source.items() if str(name) not in decisions} or None
    if source is not None:
        decisions |= _from_table(_as_table(source, reading), inputs)
    check_panel_size(len(decisions))
    return dict(sorted(decisions.items()))


def check_panel_size(count: int) -> None:
    if count > MAX_DECIDERS:
        raise InputError(f"There are {count:,} deciders, and the limit is {MAX_DECIDERS:,}. Rank them in parts.")


def preload(source: Any, reading: ReadOptions) -> Any:
    """The table, if the decisions are one, so that its columns can be looked at before anything else is read."""
    return _as_table(source, reading) if isinstance(source, str | os.PathLike) or hasattr(source, "iloc") else source


def _as_table(source: Any, reading: ReadOptions) -> Table:
    return read_table(source, replace(reading, companion=True, names=()), name="`decisions`")


def _from_table(table: Table, inputs: ScoreInputs) -> dict[str, Ints]:
    layout, data = inputs.layout, inputs.table
    rows, keys = match_rows(table, data, layout, inputs.group)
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
        message = f"{table.name} has a row for each point, not each run. A run takes its rows' commonest decision."
        warnings.warn(message, DemsweepWarning, stacklevel=4)
    if table.format:
        matched = f", matched by {', '.join(keys)}" if keys else ""
        inputs.notes.append(table.describe(f"{len(names):,} of decisions{matched}"))
    remedy = f"{UNKNOWN_CLASS} If the column is no decider, leave it out with `ignore`."
    decisions = {}
    for name in names:
        decided = read_labels(table, name, inputs.classes, what="decision", remedy=remedy)[rows]
        decisions[name] = layout.commonest(decided, len(inputs.classes))[0] if by_point else decided
    return decisions
