"""Deciders that state a probability for each class: as a data frame each, or as columns named DECIDER:CLASS."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from demsweep.errors import InputError
from demsweep.scoring.runs import GroupedRows
from demsweep.scoring.sets import Floats, Ints
from demsweep.tables import Table
from demsweep.tables.numbers import holds_numbers, read_any_numbers

MAX_PROBABILITIES = 200_000_000
# Probabilities that were rounded for a file miss a sum of 1 by a little.
_SUM_TOLERANCE = 0.03

ProbabilityColumns = dict[str, dict[str, str]]
"""For each decider, its columns and the class that each is for."""


@dataclass(frozen=True, eq=False)
class Panel:
    """The deciders' answers, by name."""

    decisions: dict[str, Ints]
    """Each run's decision as a position among the classes, or -1 for an abstention. The names are sorted."""
    probabilities: dict[str, Floats]
    """(runs, classes), for the deciders that state any."""

    @property
    def probabilities_by_position(self) -> dict[int, Floats]:
        names = enumerate(self.decisions)
        return {position: self.probabilities[name] for position, name in names if name in self.probabilities}


@dataclass(frozen=True, eq=False)
class StatedProbabilities:
    """One decider's probabilities, as its table has them."""

    classes: list[str]
    values: Floats
    """(rows, classes). A row of NaN is an abstention."""

    def of_runs(self, decider: str, positions: Ints, classes: int, rows: Ints, layout: GroupedRows) -> Floats:
        """(runs, classes). `positions` has the class of each column, and `rows` the row for each row or run."""
        if len(set(positions)) < len(positions) or positions.min() < 0:
            raise InputError(
                f"The probabilities of {decider!r} have the columns {', '.join(map(repr, self.classes[:30]))}, which "
                "do not each name another class. Give one column for each class."
            )
        placed = np.zeros((len(rows), classes))
        placed[:, positions] = np.nan_to_num(self.values[rows], nan=1 / len(positions))
        return layout.mean(placed) if len(rows) > len(layout) else placed


def spread_frames(decisions: Any) -> tuple[Any, ProbabilityColumns]:
    """The decisions with each frame of probabilities spread into Series named DECIDER:CLASS, and those names."""
    decisions = frames_by_decider(decisions)
    if not isinstance(decisions, Mapping):
        return decisions, {}
    flat: dict[Any, Any] = {}
    columns: ProbabilityColumns = {}
    for name, answers in decisions.items():
        if isinstance(answers, pd.DataFrame):
            frame, columns[str(name)] = with_decider_name(str(name), answers)
            flat |= dict(frame.items())
        else:
            flat[name] = answers
    return flat, columns


def frames_by_decider(decisions: Any) -> Any:
    """The decisions, as a mapping if they are a frame with the two levels of columns that `pd.concat` makes of one."""
    if isinstance(decisions, pd.DataFrame) and decisions.columns.nlevels == 2:
        decisions = {name: decisions[name] for name in decisions.columns.unique(0)}
    if not isinstance(decisions, Mapping):
        return decisions
    checked = {}
    for name, answers in decisions.items():
        if isinstance(answers, np.ndarray) and answers.ndim == 2 and answers.shape[1] > 1:
            raise InputError(
                f"The decider {name!r} is an array with {answers.shape[1]:,} columns, and nothing says which class "
                "each is for. Give probabilities as pd.DataFrame(probabilities, columns=classes)."
            )
        is_one_column = isinstance(answers, pd.DataFrame) and answers.shape[1] == 1
        checked[name] = answers.iloc[:, 0] if is_one_column else answers
    return checked


def with_decider_name(decider: str, frame: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """A decider's frame of probabilities with its columns named DECIDER:CLASS, and the class of each."""
    classes = {f"{decider}:{label}": str(label) for label in frame.columns}
    if len(classes) < max(frame.shape[1], 1):
        raise InputError(f"The probabilities of {decider!r} name a class twice, or none. Give one column for each.")
    return frame.set_axis(list(classes), axis=1), classes


def take_probabilities(table: Table, declared: ProbabilityColumns) -> tuple[Table, dict[str, StatedProbabilities]]:
    """The table with each decider's probabilities replaced by a column of its likeliest classes, and the probabilities.

    Columns that are not `declared` count as probabilities if they are named DECIDER:CLASS and sum to 1.
    """
    columns, by_decider = dict(table.columns), {}
    for decider, classes in (_named_like_probabilities(table, declared) | declared).items():
        remedy = "A data frame as a decider holds only probabilities, with a column for each class."
        values = np.column_stack([read_any_numbers(table, column, remedy=remedy) for column in classes])
        is_faulty = _is_faulty(values)
        # Columns of whole numbers may be the decisions of deciders with such names as llama:8b and llama:70b.
        are_probabilities = is_faulty.mean() <= 0.5 if (values % 1 > 0).any() else not is_faulty.any()
        if decider not in declared and not are_probabilities:
            continue
        if is_faulty.any():
            row = int(is_faulty.argmax())
            raise InputError(
                f"{table.name}, {table.row_word} {table.row_numbers[row]}: the probabilities of {decider!r} are "
                f"{', '.join(f'{value:g}' for value in values[row, :10])}{', ...' * (len(classes) > 10)}. Give numbers "
                "from 0 to 1 that sum to 1, with a column for every class."
            )
        if decider in columns:
            raise InputError(f"{table.name} has both decisions and probabilities for {decider!r}. Rename one of them.")
        by_decider[decider] = StatedProbabilities(list(classes.values()), values)
        likeliest = pa.array(np.nan_to_num(values).argmax(axis=1), mask=np.isnan(values[:, 0]))
        columns = {name: cells for name, cells in columns.items() if name not in classes}
        columns[decider] = pa.array(list(classes.values())).take(likeliest)
    return replace(table, columns=columns), by_decider


def check_probability_count(deciders: int, runs: int, classes: int) -> None:
    if excess := excess_of_probabilities(deciders, runs, classes):
        raise InputError(f"{excess} Use a sample of the runs, or give decisions.")


def excess_of_probabilities(deciders: int, runs: int, classes: int) -> str | None:
    """A sentence that says that these are too many probabilities to hold, or None if they are not."""
    if (count := deciders * runs * classes) <= MAX_PROBABILITIES:
        return None
    return f"There are {count:,} probabilities, and the limit is {MAX_PROBABILITIES:,}."


def _named_like_probabilities(table: Table, declared: ProbabilityColumns) -> ProbabilityColumns:
    taken = {column for classes in declared.values() for column in classes}
    candidates: ProbabilityColumns = {}
    for column in table.columns:
        decider, _, label = column.rpartition(":")
        if decider.strip() and label.strip() and column not in taken and holds_numbers(table, column):
            candidates.setdefault(decider.strip(), {})[column] = label.strip()
    return {decider: classes for decider, classes in candidates.items() if len(classes) > 1}


def _is_faulty(values: Floats) -> Any:
    """For each row, whether it is neither a set of probabilities nor wholly empty."""
    is_valid = (values >= 0).all(axis=1) & (abs(np.abs(values).sum(axis=1) - 1) <= _SUM_TOLERANCE)
    return ~(is_valid | np.isnan(values).all(axis=1))
