"""What a sweep asks of a problem, and what it gets back."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from demsweep.record.columns import Column
from demsweep.record.schema import Schema
from demsweep.record.sorting import Record
from demsweep.record.stacks import Places
from demsweep.spec.names import CPU_TIME, WARNED
from demsweep.spec.values import Point

LOSS_VARIABLES = ("distance", "floor", "member", "threshold_swing")
"""Those that taking the loss gives."""

UNREPEATED = (CPU_TIME, WARNED)
"""The variables that may differ between two equal sweeps. A library may warn only once."""

Values = dict[str, NDArray[Any]]
"""By variable, with the runs along the first axis."""

Restore = Callable[[Collection[str]], Iterable[tuple[Places, Record]]]
"""Gives the records of some runs that have been decided, with those of these outputs that the decider has."""


class Request(NamedTuple):
    point: Point
    decider: str | None
    """None for what the deciders share."""
    runs: range
    stored: Values = {}  # noqa: RUF012 - never altered
    """For measuring: the `decision` of these runs and what tells of their threshold, where the cube has them."""
    restore: Restore | None = None
    """For measuring, if the records can be had without deciding again."""
    wanted: Collection[str] | None = None
    """For measuring, the variables that are missing. None stands for all."""

    def wants(self, variable: str) -> bool:
        return self.wanted is None or variable in self.wanted


class Cells(NamedTuple):
    """The answer to a request, for exactly its runs. A variable that is left out holds its fill value."""

    values: Values
    """Those whose type and shape are ours."""
    columns: Mapping[str, Column] = {}
    """By variable, those whose type, shape and labels are the user's."""
    schema: Schema | None = None
    """What the code returned. A world's `component` and `decision` index the names in it."""
    errors: Mapping[int, str] = {}
    """By run, of the failed runs that `on_error` keeps."""
    warnings: Mapping[int, str] = {}
    """By run."""

    def has(self, variable: str) -> bool:
        return variable in self.values or variable in self.columns

    def including(self, other: "Cells") -> "Cells":
        """With other variables of the same runs."""
        schema = self.schema.joined(other.schema) if self.schema and other.schema else self.schema or other.schema
        columns = {**self.columns, **other.columns}
        return self._replace(values=self.values | other.values, columns=columns, schema=schema)

    def within(self, runs: range, whole: range) -> "Cells":
        """Only these of the `whole` runs that it holds."""
        part = slice(runs.start - whole.start, runs.stop - whole.start)
        return Cells(
            {name: array[part] for name, array in self.values.items()},
            {name: column[part] for name, column in self.columns.items()},
            self.schema,
            {run: error for run, error in self.errors.items() if run in runs},
            {run: warning for run, warning in self.warnings.items() if run in runs},
        )


Results = Iterator[tuple[int, Cells | Exception]]
"""With the position of the request. One that another's failure has cut short is left out, and may be asked again."""
