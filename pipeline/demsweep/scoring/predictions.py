"""From a table of decisions alone, and any true labels, to checked arrays."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from demsweep.errors import InputError
from demsweep.scoring.class_checks import check_classes, refuse_class_named_as_gap
from demsweep.scoring.clustering import Clustering
from demsweep.scoring.decisions import check_panel_size
from demsweep.scoring.long_format import RUN_NAMES, columns_named, find_long_columns, widen
from demsweep.scoring.matching import match_rows
from demsweep.scoring.models import is_model
from demsweep.scoring.probabilities import Panel, check_probability_count, spread_frames, take_probabilities
from demsweep.scoring.run_columns import RunTable
from demsweep.scoring.runs import GroupedRows, find_runs, labels_of_runs
from demsweep.scoring.sets import Ints
from demsweep.scoring.warning import first_few, warn
from demsweep.tables import ReadOptions, Table, read_table
from demsweep.tables.features import expand, without
from demsweep.tables.labels import read_levels, read_spellings
from demsweep.tables.table import MISSING, fold, plain

_TRUTH = "(truth)"
_TRUTH_NAMES = ("truth", "label", "labels", "true_label", "y_true", "y", "target", "gold", "ground_truth")


@dataclass(frozen=True, eq=False)
class Predictions:
    """The checked answers. Decisions and labels are positions among the classes, and -1 stands for none."""

    table: Table
    layout: GroupedRows
    ids: Any
    """What the user calls each run, as an array, or None."""
    run_table: RunTable
    clustering: Clustering
    panel: Panel
    truth: Ints
    classes: tuple[str, ...]
    notes: list[str]


def read_predictions(
    decisions: Any,
    truth: Any,
    *,
    long: str | Sequence[str] | None,
    group: str | None,
    cluster: Any,
    window: int | None,
    columns: Sequence[str] | None,
    ignore: Sequence[str],
    reading: ReadOptions,
) -> Predictions:
    """Read and check a table of answers, wide or long, and any true labels."""
    expected = [name for name in (truth, group, cluster) if isinstance(name, str)]
    decisions, declared = spread_frames(decisions)
    source = read_table(_as_tabular(decisions), replace(reading, names=expected), name="`decisions`")
    table, stated = take_probabilities(source, declared)
    label = None
    if isinstance(truth, str) and (table.find(truth) or not os.path.isfile(truth)):
        label, truth = table.require(truth, "named as `truth`"), None
    group = table.require(group, "named as `group`") if group else None
    ignored = expand(ignore, [table], "ignore")
    if isinstance(cluster, str):
        ignored.append(table.require(cluster, "named as `cluster`"))

    ordered, key, long_rows = True, None, None
    if roles := find_long_columns(table, long, group, [label, *ignored]):
        key, group = roles[0], None if group == roles[0] else group
        if _has_length(truth, len(table)) and len(read_spellings(table, key)[1]) < len(table):
            table, label, truth = _with_truth(table, truth, None, None, ordered=True), _TRUTH, None
        table, ordered, long_rows = widen(table, roles, [name for name in (label, group) if name])
        _warn_of_unused_truth(
            source, [*roles, *ignored], has_truth=label is not None or truth is not None, use="not used"
        )
    elif keys := [name for name in columns_named(table, RUN_NAMES, [label, group]) if _names_rows(table, name)]:
        key = keys[0]
        ignored += keys
    if truth is not None:
        table, label = _with_truth(table, truth, key, group, window=window, ordered=ordered), _TRUTH

    names = without(table, [*ignored, *filter(None, (label, group))])
    if columns is not None:
        wanted = expand(columns, [table], "columns")
        names = [name for name in names if name in wanted]
    if not names:
        raise InputError(f"{table.name} has no column of decisions. Give it a column for each decider.")
    check_panel_size(len(names))
    if not roles:
        _warn_of_unused_truth(table, without(table, names), has_truth=label is not None, use="ranked as a decider")

    names.sort()
    stated = {name: stated[name] for name in names if name in stated}
    headings = list(dict.fromkeys(heading for columns in stated.values() for heading in columns.classes))
    coded, class_of_heading, classes = _read_classes(table, [*names, *filter(None, [label])], headings)
    votes, labels = coded[: len(names)], coded[-1] if label else np.full(len(table), -1)
    layout = find_runs(table, group, window)
    run_labels = labels_of_runs(table, layout, labels, classes, has_windows=window is not None)
    check_classes(table, names, votes, labels, classes)
    check_probability_count(len(stated), len(table), len(classes))
    if len(layout) < len(table):
        warn(
            f"{table.name} has several rows for a run. A run takes its rows' commonest decision. If each row is a run "
            "of its own, and the rows of a group are only alike, name that column as `cluster`."
        )
    decided = {name: layout.commonest(row, len(classes))[0] for name, row in zip(names, votes, strict=True)}
    _warn_of_abstentions(table, decided)
    probabilities = {}
    for name, stated_columns in stated.items():
        positions = np.array([class_of_heading[heading] for heading in stated_columns.classes])
        probabilities[name] = stated_columns.of_runs(name, positions, len(classes), np.arange(len(table)), layout)

    kinds = f"{roles[2]!r} holds the decisions of {len(names):,} deciders" if roles else f"{len(names):,} of decisions"
    if stated:
        kinds = f"the answers of {len(names):,} deciders, {len(stated):,} of them as probabilities"
    run_table = RunTable(table, layout, group, source if roles else None, long_rows)
    return Predictions(
        table=table,
        layout=layout,
        ids=_ids(table, key, layout),
        run_table=run_table,
        clustering=run_table.clustering(cluster),
        panel=Panel(decided, probabilities),
        truth=run_labels,
        classes=classes,
        notes=[source.describe(kinds)] if source.format or roles else [],
    )


def _as_tabular(decisions: Any) -> Any:
    """The decisions in a form that `read_table` takes. Series are joined by their indexes."""
    parts = list(decisions.values()) if isinstance(decisions, Mapping) else decisions
    if any(map(is_model, parts if isinstance(parts, list | tuple) else [parts])):
        raise InputError("A model needs `data` to decide on. Give `data`, `reference` and `label`, or its predictions.")
    if isinstance(decisions, Mapping) and (series := [part for part in parts if isinstance(part, pd.Series)]):
        if all(part.index.equals(series[0].index) for part in series):
            if all(_has_length(part, len(series[0])) for part in parts):
                return pd.DataFrame(dict(decisions))
        elif len(series) == len(parts) and all(part.index.is_unique for part in series):
            _check_joinable({str(name): part.index for name, part in decisions.items()})
            # As objects, since pandas would round large integers to make room for NaN.
            return pd.concat({name: part.astype(object) for name, part in decisions.items()}, axis=1)
        else:
            raise InputError("The Series in `decisions` have different indexes. Join them in one data frame.")
    return decisions


def _check_joinable(indexes: Mapping[str, pd.Index]) -> None:
    """Refuse indexes that do not seem to name the same runs. Joined, each decider would abstain on the others' runs."""
    longest = max(indexes, key=lambda name: len(indexes[name]))
    for name, index in indexes.items():
        pair = index, indexes[longest]
        is_shared = index.isin(indexes[longest])
        one_counts_rows = any(each.name is None and each.equals(pd.RangeIndex(len(each))) for each in pair)
        was_reset = one_counts_rows and len(index) == len(indexes[longest]) and not is_shared.all()
        if was_reset or (len(index) and not is_shared.any()):
            first, second = (text.rpartition(":")[0] or text for text in (name, longest))
            raise InputError(
                f"In `decisions`, the indexes of {first!r} and {second!r} do not name the same runs. Give both the "
                "same index to match their rows by it, or pass plain arrays to match them by order."
            )


def _has_length(values: Any, length: int) -> bool:
    return hasattr(values, "__len__") and not isinstance(values, str | Mapping) and len(values) == length


def _names_rows(table: Table, column: str) -> bool:
    """Whether the column has another value in every row, as an id has."""
    return len(read_spellings(table, column)[1]) == len(table)


def _with_truth(
    table: Table, truth: Any, key: str | None, group: str | None, *, window: int | None = None, ordered: bool
) -> Table:
    """The table with labels that came apart from it in its index. `key` is the column that names its rows."""
    if isinstance(truth, Mapping) and not any(map(np.ndim, truth.values())):
        if not truth:
            return replace(table, index={**table.index, _TRUTH: pa.nulls(len(table), pa.string())})
        truth = pd.Series(truth, dtype=object).rename_axis(key)
    elif isinstance(truth, pd.Series) and truth.index.name is None and truth.index.dtype.kind not in "iu":
        # Whole numbers may be the frame's own index, but other values can only be ids.
        truth = truth.rename_axis(key)
    labels = read_table(truth, replace(table.reading, companion=True, names=[key] if key else ()), name="`truth`")
    layout = find_runs(table, group, window)
    rows, keys = match_rows(labels, table, layout, group, partial=True)
    names = [name for name in labels.columns if name not in keys]
    if len(names) != 1:
        raise InputError(f"{labels.name} has {len(names)} columns. As `truth`, give one column of labels, and any id.")
    if len(rows) not in (len(table), len(layout)):
        raise InputError(
            f"{labels.name} has {len(labels):,} labels, but {table.name} has {len(layout):,} runs. Give one each, "
            "with an empty cell where the label is unknown, or give both an index with a name."
        )
    if not ordered and key and not labels.find(key) and np.array_equal(rows, np.arange(len(labels))):
        raise InputError(
            f"{table.name} lists its runs in no one order, so labels cannot be matched by order. Give `truth` a "
            f"column or an index called {key!r}."
        )
    if len(rows) != len(table):
        rows = rows[layout.run_of_row]
    return replace(table, index={**table.index, _TRUTH: labels[names[0]].take(pa.array(rows, mask=rows < 0))})


def _read_classes(
    table: Table, columns: list[str], headings: list[str]
) -> tuple[list[Ints], dict[str, int], tuple[str, ...]]:
    """The columns and the `headings` of probabilities as positions among the classes, and the classes.

    The classes are whatever was decided, labelled or given a probability, short of the words for a missing value.
    """
    places = [(table, column) for column in columns]
    if headings:
        heading_table = Table(table.name, {"(classes)": pa.array(headings)}, {}, np.arange(len(headings)))
        places.append((replace(heading_table, reading=table.reading), "(classes)"))
    coded, levels = read_levels(places)
    heading_codes = coded.pop() if headings else np.empty(0, np.int64)
    refuse_class_named_as_gap(table, columns, coded, levels)
    meant = [None if level.lower() in MISSING else level for level in levels]
    if {fold(level) for level in meant if level} - {"0", "1"} in ({"true"}, {"false"}, {"true", "false"}):
        # The first few labels may show only one of 0 and 1.
        words = {fold(level): level for level in levels}
        meant = [{"0": words.get("false", "0"), "1": words.get("true", "1")}.get(level or "", level) for level in meant]
    classes = {level: position for position, level in enumerate(dict.fromkeys(filter(None, meant)))}
    positions = np.array([*(classes.get(level or "", -1) for level in meant), -1])
    class_of_heading = dict(zip(headings, positions[heading_codes].tolist(), strict=True))
    return [positions[codes] for codes in coded], class_of_heading, tuple(classes)


def _warn_of_unused_truth(table: Table, taken: Sequence[str], *, has_truth: bool, use: str) -> None:
    names = columns_named(table, _TRUTH_NAMES, taken)
    if names and not has_truth:
        warn(f"{table.name} has a column {names[0]!r}, which is {use}. If it holds true labels, name it as `truth`.")


def _warn_of_abstentions(table: Table, panel: dict[str, Ints]) -> None:
    counts = [f"{name!r} on {count:,}" for name, row in panel.items() if (count := int((row < 0).sum()))]
    if counts:
        listed = first_few(counts)
        warn(f"In {table.name}, some deciders give no decision on some runs: {listed}. Each counts as an error.")


def _ids(table: Table, key: str | None, layout: GroupedRows) -> Any:
    """The user's id of each run, or None if the runs have no ids beyond their positions."""
    key = key or next((name for name in table.index if name != _TRUTH), None)
    if key is None or len(layout) < len(table):
        return None
    cells = plain(table[key])
    ids = np.array(cells.to_pylist(), object) if cells.null_count else np.asarray(cells.to_numpy(zero_copy_only=False))
    return None if key.startswith("Unnamed: ") and np.array_equal(ids, np.arange(len(ids))) else ids
