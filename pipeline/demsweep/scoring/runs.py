"""Which rows of a table make up each run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from demsweep.errors import InputError
from demsweep.scoring.sets import Floats, Ints, Sets, places
from demsweep.scoring.warning import warn
from demsweep.tables.labels import read_spellings, refuse_missing
from demsweep.tables.table import Table


@dataclass(frozen=True, eq=False)
class GroupedRows:
    """The rows of each run. Runs come in order of their first rows.

    `rows` lists the table's rows, run after run, and `sizes` says how many each run has. `groups` gives each run's
    position among `names`, the values of the group column, if there is one.
    """

    rows: Ints
    sizes: Ints
    groups: Ints
    names: list[str] | None

    def __len__(self) -> int:
        return len(self.sizes)

    @property
    def first_rows(self) -> Ints:
        return np.asarray(self.rows[np.cumsum(self.sizes) - self.sizes])

    @property
    def named(self) -> bool:
        """Whether each run is a whole group, and so goes by its name."""
        return self.names is not None and len(self.names) == len(self)

    @property
    def run_of_row(self) -> Ints:
        """For each of the table's rows, its run."""
        return np.asarray(np.repeat(np.arange(len(self)), self.sizes)[np.argsort(self.rows)])

    def mean(self, values: Floats) -> Floats:
        """The mean (runs, columns) over each run's rows of `values` (the table's rows, columns)."""
        in_run_order = values[self.rows]
        return Sets(in_run_order, self.sizes).mean(in_run_order)

    def gather(self, points: Floats, columns: Ints) -> Sets:
        """These columns of the table's `points`, as a set for each run."""
        return Sets(points[np.ix_(self.rows, columns)], self.sizes)

    def commonest(self, labels: Ints, classes: int) -> tuple[Ints, Ints]:
        """Each run's commonest label among its rows' (-1 if they have none), and the runs that hold several."""
        if len(self) == len(self.rows):
            return labels[self.rows], np.empty(0, np.int64)
        counts = np.zeros((len(self), classes + 1), np.int32)
        np.add.at(counts, (np.repeat(np.arange(len(self)), self.sizes), labels[self.rows]), 1)
        counts = counts[:, :-1]
        return np.where(counts.any(axis=1), counts.argmax(axis=1), -1), np.flatnonzero((counts > 0).sum(axis=1) > 1)


def labels_of_runs(
    table: Table, layout: GroupedRows, labels: Ints, classes: Sequence[str], *, has_windows: bool
) -> Ints:
    """Each run's true class, from the `labels` of the table's rows, or -1 if none of its rows has one.

    A window may straddle a change of class, and takes its commonest. A whole group has one class, or is refused.
    """
    truth, mixed = layout.commonest(labels, len(classes))
    if mixed.size and layout.names is not None and not has_windows:
        in_group = labels[layout.run_of_row == mixed[0]]
        first, second = (classes[label] for label in np.unique(in_group[in_group >= 0])[:2])
        raise InputError(
            f"{table.name}: the group {layout.names[layout.groups[mixed[0]]]!r} has the true labels {first!r} and "
            f"{second!r}, and {len(mixed):,} of the {len(layout):,} groups have several. A `group` is one run with one "
            "class. For rows that are only alike, such as the questions of a topic, name the column as `cluster`."
        )
    if mixed.size:
        warn(f"{table.name}: {len(mixed):,} runs hold several true labels. Each takes its commonest.")
    return truth


def find_runs(table: Table, group: str | None, window: int | None, labels: Ints | None = None) -> GroupedRows:
    """The table's runs: rows that share `group`, cut further into windows if asked. No run holds two `labels`."""
    count = len(table)
    if group is not None:
        groups, names = read_spellings(table, group)
        refuse_missing(table, group, groups, names, "group")
        keys = groups if labels is None else groups * (labels.max() + 1) + labels
    elif window is None:
        return GroupedRows(np.arange(count), np.ones(count, np.int64), np.arange(count), None)
    elif labels is None:
        keys = np.zeros(count, np.int64)
    else:
        # References that are not in stretches of one class are no time series, and are pooled by class.
        stretches = np.cumsum(np.diff(labels, prepend=labels[0]) != 0)
        keys = stretches if np.median(np.bincount(stretches)) >= window else labels
    rows = np.argsort(keys, kind="stable")
    sizes = np.unique(keys, return_counts=True)[1]
    if window is not None:
        sizes = np.diff(np.flatnonzero(places(sizes) % window == 0), append=count)
    order = np.argsort(rows[np.cumsum(sizes) - sizes])
    rows, sizes = rows[Sets(np.empty(0), sizes).rows(order)], sizes[order]
    if group is None:
        return GroupedRows(rows, sizes, np.arange(len(sizes)), None)
    return GroupedRows(rows, sizes, groups[rows[np.cumsum(sizes) - sizes]], names)
