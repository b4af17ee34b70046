"""From the user's data and references to checked arrays."""

import hashlib
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demsweep.errors import DemsweepWarning, InputError
from demsweep.scoring.runs import Runs, find_runs
from demsweep.scoring.sets import Floats, Ints, Sets
from demsweep.tables.features import expand, read_features
from demsweep.tables.labels import UNLABELLED, read_classes, read_labels
from demsweep.tables.sources import SET_COLUMN, read_table
from demsweep.tables.table import Table

MAX_CLASSES = 500
UNKNOWN_CLASS = "Correct it, or add rows of that class to the references."


@dataclass(frozen=True, eq=False)
class Inputs:
    """The points' columns are in an order that depends on their values alone. `columns` is in the references' order."""

    table: Table
    source: Any
    group: str | None
    layout: Runs
    runs: Sets
    truth: Ints
    references: Sets
    labels: Ints
    classes: tuple[str, ...]
    columns: tuple[str, ...]
    positions: Ints
    reserved: list[str]
    categorical: tuple[int, ...]


def read_inputs(
    data: Any,
    reference: Any,
    *,
    label: Any,
    truth: Any,
    group: str | None,
    window: int | None,
    columns: Sequence[str] | None,
    ignore: Sequence[str],
    categorical: Sequence[str],
    beside: Any,
) -> Inputs:
    """`beside` is the decisions. If they are a table, `ignore` may name its columns too."""
    old, new = read_table(reference, name="`reference`"), read_table(data, name="`data`")
    old_group, new_group = _group(old, group, required=False), _group(new, group, required=True)
    layout = find_runs(new, new_group, window)

    old, label = _with_labels(old, label, "label", find_runs(old, old_group, None))
    labels, classes = read_classes(old, label)
    _check_classes(old, label, labels)
    reserved = [group] if group else []
    known = np.full(len(layout), UNLABELLED)
    if truth is not None:
        new, truth = _with_labels(new, truth, "truth", layout)
        known = _read_truth(new, truth, classes, layout)
    elif new.has_header and new.find(label):
        message = f"{new.name} has a column {label!r}, which is not used. If it holds true labels, name it as `truth`."
        warnings.warn(message, DemsweepWarning, stacklevel=3)

    reserved += expand(ignore, [old, new, *([beside] if isinstance(beside, Table) else [])], "ignore")
    # Without a header, one name such as x1 may be the labels in one table and a measurement in the other.
    old = _set_aside(old, [label, truth] if old.has_header else [label])
    new = _set_aside(new, [label, truth] if new.has_header else [truth])
    features = read_features([old, new], reserved=reserved, columns=columns, categorical=categorical)
    old_points, new_points = features.points
    if not np.ptp(old_points, axis=0).any():
        raise InputError(f"All rows of {old.name} are the same point, so nothing tells its classes apart. Add columns.")
    order = _canonical_order(old_points, features.columns)
    sets = find_runs(old, old_group, window, labels)
    return Inputs(
        table=new,
        source=data,
        group=new_group,
        layout=layout,
        runs=layout.gather(new_points, order),
        truth=known,
        references=sets.gather(old_points, order),
        labels=labels[sets.first_rows],
        classes=classes,
        columns=features.columns,
        reserved=reserved,
        positions=np.argsort(order),
        categorical=tuple(np.flatnonzero(np.isin(order, features.categorical)).tolist()),
    )


def _group(table: Table, group: str | None, *, required: bool) -> str | None:
    if SET_COLUMN in table.index:
        return SET_COLUMN
    if group is None:
        return None
    return table.require(group, "named as `group`") if required else table.find(group)


def _set_aside(table: Table, names: Sequence[str | None]) -> Table:
    found = {table.find(name) for name in names if name is not None}
    return replace(table, columns={name: cells for name, cells in table.columns.items() if name not in found})


def _with_labels(table: Table, labels: Any, option: str, layout: Runs) -> tuple[Table, str]:
    """The table with its labels as a column, and that column's name, if they came apart from it."""
    if isinstance(labels, str) and (table.find(labels) or not os.path.isfile(labels)):
        return table, table.require(labels, f"named as `{option}`")
    given = read_table(labels, name=f"`{option}`")
    if len(given.columns) != 1:
        raise InputError(f"{given.name} has {len(given.columns)} columns. As `{option}`, give one column of labels.")
    (cells,) = given.columns.values()
    if len(given) not in (len(table), len(layout)):
        raise InputError(
            f"{given.name} has {len(given):,} labels, but {table.name} has {len(table):,} rows. Give one each."
        )
    if len(given) != len(table):
        cells = cells.take(np.repeat(np.arange(len(layout)), layout.sizes)[np.argsort(layout.rows)])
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


def _read_truth(table: Table, column: str, classes: tuple[str, ...], layout: Runs) -> Ints:
    remedy = f"{UNKNOWN_CLASS} An empty cell marks a run as unlabelled."
    labels = read_labels(table, column, classes, what="true label", remedy=remedy, optional=True)
    truth, mixed = layout.commonest(labels, len(classes))
    if mixed:
        message = f"{table.name}, column {column!r}: {mixed:,} runs hold several true labels. Each takes its commonest."
        warnings.warn(message, DemsweepWarning, stacklevel=4)
    if (truth == UNLABELLED).all():
        warnings.warn(f"{table.name}, column {column!r} holds no labels.", DemsweepWarning, stacklevel=4)
    return truth


def _canonical_order(points: Floats, names: Sequence[str]) -> Ints:
    """Trees pick columns at random. Sorting these by their ranks makes the result blind to their order and units."""
    rows = points[:: max(len(points) // 5000, 1)]
    keys = [
        (hashlib.sha256(np.unique(column, return_inverse=True)[1].astype("<i8").data).digest(), column.std(), name)
        for column, name in zip(rows.T, names, strict=True)
    ]
    return np.array(sorted(range(len(keys)), key=keys.__getitem__))
