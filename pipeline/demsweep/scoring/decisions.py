"""Each decider's decision on each run, from a table, an array, an estimator or a function."""

import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from demsweep.errors import DemsweepWarning, InputError
from demsweep.scoring.inputs import UNKNOWN_CLASS, Inputs
from demsweep.scoring.models import ask, is_model
from demsweep.scoring.sets import Ints
from demsweep.tables.features import without
from demsweep.tables.labels import read_labels, read_spellings
from demsweep.tables.sources import read_table
from demsweep.tables.table import Table

MAX_DECIDERS = 1000


def read_decisions(source: Any, inputs: Inputs) -> dict[str, Ints]:
    """Positions among the classes, by decider in order of name."""
    if source is None:
        return {}
    if is_model(source):
        source = [source]
    if isinstance(source, list | tuple) and source and all(map(is_model, source)):
        names = [getattr(model, "__name__", type(model).__name__) for model in source]
        source = {name if names.count(name) == 1 else f"{name}-{i + 1}": source[i] for i, name in enumerate(names)}
    decisions = {}
    if isinstance(source, Mapping):
        decisions = {str(name): ask(str(name), model, inputs) for name, model in source.items() if is_model(model)}
        source = {name: column for name, column in source.items() if not is_model(column)} or None
    if source is not None:
        decisions |= _from_table(_as_table(source), inputs)
    if len(decisions) > MAX_DECIDERS:
        raise InputError(
            f"There are {len(decisions):,} deciders, and the limit is {MAX_DECIDERS:,}. Rank them in parts."
        )
    return dict(sorted(decisions.items()))


def _as_table(source: Any) -> Table:
    return read_table(source, name="`decisions`")


def preload(source: Any) -> Any:
    """The table, if the decisions are one, so that its columns can be looked at before anything else is read."""
    return _as_table(source) if isinstance(source, str | os.PathLike) or hasattr(source, "iloc") else source


def _from_table(table: Table, inputs: Inputs) -> dict[str, Ints]:
    key = table.find(inputs.group) if inputs.group else None
    names = without(table, [*(inputs.reserved if table.has_header else []), *filter(None, [key])])
    if not names:
        raise InputError(f"{table.name} has no column of decisions. Give it a column for each decider.")
    layout = inputs.layout
    by_point = len(table) == len(layout.rows) > len(layout)
    rows = _rows_by_name(table, key, inputs) if key and layout.named and not by_point else _in_order(table, key, inputs)
    if by_point:
        message = f"{table.name} has a row for each point, not each run. A run takes its rows' commonest decision."
        warnings.warn(message, DemsweepWarning, stacklevel=4)
    remedy = f"{UNKNOWN_CLASS} If the column is no decider, leave it out with `ignore`."
    decisions = {}
    for name in names:
        decided = read_labels(table, name, inputs.classes, what="decision", remedy=remedy)
        decisions[name] = layout.commonest(decided, len(inputs.classes))[0] if by_point else decided[rows]
    return decisions


def _rows_by_name(table: Table, key: str, inputs: Inputs) -> Ints:
    codes, names = read_spellings(table, key)
    wanted, data = inputs.layout.names or [], inputs.table.name
    if len(names) < len(codes):
        row = int(np.argmax(codes != np.arange(len(codes))))
        raise InputError(f"{table.at(row, key)}: the run {names[codes[row]]!r} comes again. Keep one row for each run.")
    rows = {name: row for row, name in enumerate(names)}
    if lacking := [name for name in wanted if name not in rows]:
        raise InputError(
            f"{table.name} has no row for {len(lacking):,} of the {len(wanted):,} runs of {data}, the first being "
            f"{key} = {lacking[0]!r}. Add their decisions, or delete those runs."
        )
    if extra := rows.keys() - set(wanted):
        row = min(rows[name] for name in extra)
        raise InputError(f"{table.at(row, key)}: {data} has no run {names[row]!r}. Delete this row, or add that run.")
    return np.array([rows[name] for name in wanted])


def _in_order(table: Table, key: str | None, inputs: Inputs) -> Ints:
    layout, data = inputs.layout, inputs.table
    if len(table) not in (len(layout), len(data)):
        runs = f"{len(data):,} rows"
        if len(layout) < len(data):
            runs = f"{len(layout):,} runs ({runs}, of which the last run has {layout.sizes[-1]:,})"
        raise InputError(
            f"{table.name} has {len(table):,} rows, but {data.name} has {runs}. Give one row of decisions for each "
            "run, in order. Runs of several rows are made with `group` or `window`."
        )
    if key and layout.names:
        codes, names = read_spellings(table, key)
        groups = layout.groups
        if len(table) > len(layout):
            groups = np.repeat(groups, layout.sizes)[np.argsort(layout.rows)]
        if (differing := np.flatnonzero(np.array(names)[codes] != np.array(layout.names)[groups])).size:
            row = differing[0]
            raise InputError(
                f"{table.at(row, key)}: {data.name} has {layout.names[groups[row]]!r} in this place. "
                "Put the decisions in the order of the data."
            )
    elif len(table) == len(data) and table.index and data.index:
        own, theirs = (_first_index(it) for it in (table, data))
        # A fresh 0, 1, 2, ... says nothing about where the rows came from.
        fresh = np.arange(len(table)).astype(str)
        if all((it != fresh).any() for it in (own, theirs)) and (own != theirs).any() and set(own) == set(theirs):
            raise InputError(
                f"{table.name} and {data.name} have the same index in different orders, and rows are matched by "
                "order. Sort both by the index, or drop it from one."
            )
    return np.arange(len(table))


def _first_index(table: Table) -> Any:
    codes, names = read_spellings(table, next(iter(table.index)))
    return np.array(names)[codes]
