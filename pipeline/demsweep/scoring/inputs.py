"""From the user's data and references to checked arrays."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from demsweep.errors import InputError
from demsweep.gaps import filled, fit_fill, warn_of_gaps
from demsweep.scoring.answers import UNLABELLED, read_labels
from demsweep.scoring.clustering import Clustering
from demsweep.scoring.matching import match_columns, match_rows, widened
from demsweep.scoring.run_columns import RunTable
from demsweep.scoring.runs import GroupedRows, find_runs, labels_of_runs
from demsweep.scoring.sets import Floats, Ints, Sets
from demsweep.scoring.warning import warn
from demsweep.tables import ReadOptions, Table, read_table
from demsweep.tables.features import choose_columns, expand, read_points
from demsweep.tables.labels import read_classes
from demsweep.tables.memory import SET_COLUMN

MAX_CLASSES = 500
UNKNOWN_CLASS = "Correct it, or add rows of that class to the references."


@dataclass(frozen=True, eq=False)
class ScoreInputs:
    """The checked data and references. The points' columns are in an order that depends on their values alone."""

    table: Table
    source: Any
    """The data as the user passed them."""
    group: str | None
    layout: GroupedRows
    run_table: RunTable
    clustering: Clustering
    runs: Sets
    """With their gaps filled, as the references' are."""
    runs_with_gaps: Sets
    """With NaN in their gaps, for the deciders."""
    truth: Ints
    """Each run's position among the classes, or -1 if it is unlabelled."""
    references: Sets
    labels: Ints
    """The class of each reference set."""
    classes: tuple[str, ...]
    columns: tuple[str, ...]
    """The measurements' names in the references, in their order there."""
    data_names: tuple[str, ...]
    """What the data call `columns`."""
    positions: Ints
    """For each of `columns`, its position among the points' columns."""
    reserved: list[str]
    """The columns that are neither measurements nor deciders."""
    categorical: tuple[int, ...]
    """The positions of the points' columns that hold codes."""
    notes: list[str]
    """How each table was read."""


def read_inputs(
    data: Any,
    reference: Any,
    *,
    label: Any,
    truth: Any,
    group: str | None,
    cluster: Any,
    window: int | None,
    columns: Sequence[str] | None,
    ignore: Sequence[str],
    categorical: Sequence[str],
    decisions: Any,
    reading: ReadOptions,
) -> ScoreInputs:
    """Read and check the data and the references. If `decisions` is a table, `ignore` may name its columns too."""
    named = [name for name in (label, truth, group, cluster) if isinstance(name, str)]
    old = read_table(reference, replace(reading, names=named), name="`reference`")
    named += old.columns if old.has_header else []
    new = read_table(data, replace(reading, names=named), name="`data`")
    reference_group, data_group = _group(old, group, required=False), _group(new, group, required=True)
    layout = find_runs(new, data_group, window)

    run_table = RunTable(new, layout, data_group)
    clustering = run_table.clustering(cluster)
    reserved = [name for name in (group, cluster) if isinstance(name, str)]
    # A table of labels or of decisions may share an ignored column, such as an id, with the points.
    label, truth = _read_apart(label, old, "label"), _read_apart(truth, new, "truth")
    companions = [table for table in (decisions, label, truth) if isinstance(table, Table)]
    reserved += expand(ignore, [old, new, *companions], "ignore")
    old, label = _with_labels(old, label, "label", find_runs(old, reference_group, None), reference_group)
    labels, classes = read_classes(old, label)
    _check_classes(old, label, labels)
    run_labels = np.full(len(layout), UNLABELLED)
    if truth is not None:
        new, truth = _with_labels(new, truth, "truth", layout, data_group)
        run_labels = _read_truth(new, truth, classes, layout, has_windows=window is not None)
    elif new.has_header and new.find(label):
        warn(f"{new.name} has a column {label!r}, which is not used. If it holds true labels, name it as `truth`.")

    # Without a header, one name such as x1 may be the labels in one table and a measurement in the other.
    old = _set_aside(old, [label, truth] if old.has_header else [label])
    new = _set_aside(new, [label, truth] if new.has_header else [truth])
    old, new = widened(old, new), widened(new, old)
    names = choose_columns([old, new], reserved, columns)
    data_names = match_columns(old, names, new, reserved, strict=columns is None)
    raw_points, levels, kinds = read_points([old, new], [names, data_names], columns, categorical)
    warn_of_gaps([(old.name, raw_points[0]), (new.name, raw_points[1])], names)
    fill = fit_fill(raw_points[0], list(levels))
    old_points, new_points = (filled(points, fill) for points in raw_points)
    if not np.ptp(old_points, axis=0).any():
        raise InputError(f"All rows of {old.name} are the same point, so nothing tells its classes apart. Add columns.")
    order = _canonical_order(old_points, names)
    sets = find_runs(old, reference_group, window, labels)
    runs = layout.gather(new_points, order)
    return ScoreInputs(
        table=new,
        source=data,
        group=data_group,
        layout=layout,
        run_table=run_table,
        clustering=clustering,
        runs=runs,
        runs_with_gaps=runs if new_points is raw_points[1] else layout.gather(raw_points[1], order),
        truth=run_labels,
        references=sets.gather(old_points, order),
        labels=labels[sets.first_rows],
        classes=classes,
        columns=tuple(names),
        data_names=tuple(data_names),
        reserved=reserved,
        positions=np.argsort(order),
        categorical=tuple(np.flatnonzero(np.isin(order, list(levels))).tolist()),
        notes=[old.describe(kinds), new.describe(kinds)],
    )


def _group(table: Table, group: str | None, *, required: bool) -> str | None:
    """The column whose values name the runs, if the table has one."""
    if SET_COLUMN in table.index:
        return SET_COLUMN
    if group is None:
        return None
    return table.require(group, "named as `group`") if required else table.find(group)


def _set_aside(table: Table, names: Sequence[str | None]) -> Table:
    """The table without these columns."""
    aside = {table.find(name) for name in names if name is not None}
    return replace(table, columns={name: cells for name, cells in table.columns.items() if name not in aside})


def _read_apart(labels: Any, table: Table, option: str) -> Table | str | None:
    """Labels that come apart from their points, as a table. A column's name stays a name."""
    if labels is None or (isinstance(labels, str) and (table.find(labels) or not os.path.isfile(labels))):
        return labels
    return read_table(labels, replace(table.reading, companion=True), name=f"`{option}`")


def _with_labels(
    table: Table, labels: Table | str, option: str, layout: GroupedRows, group: str | None
) -> tuple[Table, str]:
    """The table with its labels as a column, and that column's name."""
    if isinstance(labels, str):
        return table, table.require(labels, f"named as `{option}`")
    rows, keys = match_rows(labels, table, layout, group, partial=option == "truth")
    names = [name for name in labels.columns if name not in keys]
    if len(names) != 1:
        raise InputError(f"{labels.name} has {len(names)} columns. As `{option}`, give one column of labels.")
    if len(rows) not in (len(table), len(layout)):
        raise InputError(
            f"{labels.name} has {len(labels):,} labels, but {table.name} has {len(table):,} rows. Give one each."
        )
    if len(rows) != len(table):
        rows = rows[layout.run_of_row]
    cells = labels[names[0]].take(pa.array(rows, mask=rows < 0))
    return replace(table, index={**table.index, f"({option})": cells}), f"({option})"


def _check_classes(table: Table, column: str, labels: Ints) -> None:
    sizes, where = np.bincount(labels), f"{table.name}, column {column!r}"
    if len(sizes) < 2:
        raise InputError(f"{where} holds only one class, so no decision can be wrong. Add rows of the other classes.")
    if len(sizes) > MAX_CLASSES or np.median(sizes) < 2:
        raise InputError(
            f"{where} holds {len(sizes):,} classes in {len(labels):,} rows. Name a column with at most {MAX_CLASSES} "
            "classes as `label`, most of them on several rows."
        )


def _read_truth(table: Table, column: str, classes: tuple[str, ...], layout: GroupedRows, *, has_windows: bool) -> Ints:
    remedy = f"{UNKNOWN_CLASS} An empty cell marks a run as unlabelled."
    labels = read_labels(table, column, classes, what="true label", remedy=remedy, optional=True)
    truth = labels_of_runs(table, layout, labels, classes, has_windows=has_windows)
    if (truth == UNLABELLED).all():
        warn(f"{table.name}, column {column!r} holds no labels.")
    return truth


def _canonical_order(points: Floats, names: Sequence[str]) -> Ints:
    """An order of the columns that depends on the ranks of their values, and so not on their order or units.

    Trees pick columns at random, so any other order would change the result.
    """
    rows = points[:: max(len(points) // 5000, 1)]
    keys = [
        (hashlib.sha256(np.unique(column, return_inverse=True)[1].astype("<i8").data).digest(), column.std(), name)
        for column, name in zip(rows.T, names, strict=True)
    ]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))
