"""Sorting runs into groups whose values are alike, so that each group can be handled as arrays.

Runs are alike if their values are of one *kind*: the same type, shape and labels. The runs [1, 2], [3] and [4, 5] are
sorted into two `Stack`s, [[1, 2], [4, 5]] and [[3]], with `stack_of_run` [0, 1, 0] and `row_of_run` [0, 0, 1]. *Places*
are the positions of some runs among the others.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from demsweep.record.arrays import PYTHON_SCALARS, Array, as_array, as_stack
from demsweep.record.batches import Parts, RunValues, take_runs
from demsweep.record.stacks import Places, Stack, consecutive

_REALS = frozenset({int, float, np.int64, np.float64})


class UniformRuns(NamedTuple):
    """One value, such as the truth, in some runs in which it has one type, shape and set of labels."""

    original: RunValues
    """The value in each run, as the user's code returned it."""
    stack: Stack | None
    """The same values as one array. None if they are not arrays."""

    def part(self, places: Places) -> "UniformRuns":
        return UniformRuns(take_runs(self.original, places), None if self.stack is None else self.stack[places])


Record = dict[str, UniformRuns]
"""The "truth", the "decision" and each output of some runs."""


@dataclass(frozen=True)
class SortedRuns:
    """One value, such as the truth, in runs that may differ in kind, with one stack for each kind."""

    original: RunValues | None
    """The value in each run, as the user's code returned it. None if only the stacks are left."""
    stacks: list[Stack | None]
    stack_of_run: Places
    """For each run, the index of its stack."""
    row_of_run: Places
    """For each run, its index within its stack."""

    @classmethod
    def of_one_kind(cls, original: RunValues, stack: Stack | None) -> "SortedRuns":
        return cls(original, [stack], np.zeros(len(original), np.intp), consecutive(0, len(original)))

    def __len__(self) -> int:
        return len(self.row_of_run)

    def __getitem__(self, places: Places) -> "SortedRuns":
        if len(places) == len(self):
            return self
        original = None if self.original is None else take_runs(self.original, places)
        return SortedRuns(original, self.stacks, self.stack_of_run[places], self.row_of_run[places])

    def as_uniform_runs(self) -> UniformRuns:
        """All the runs as one `UniformRuns`. They must be of one kind."""
        stack = self.stacks[self.stack_of_run[0]]
        if stack is not None and len(stack) > len(self):
            stack = stack[self.row_of_run]
        original = stack if self.original is None else self.original
        assert original is not None
        return UniformRuns(original, stack)


def sort_runs(values: RunValues) -> SortedRuns:
    """Sort the runs' values into one stack for each type, shape and set of labels."""
    stack = _as_one_stack(values)
    if stack is not None:
        return SortedRuns.of_one_kind(values, stack)
    arrays, groups = list(map(as_array, values)), defaultdict(list)
    for place, array in enumerate(arrays):
        groups[array and _likeness(array)].append(place)
    stacks: list[Stack | None] = []
    stack_of_run, row_of_run = np.empty((2, len(arrays)), np.intp)
    for places in groups.values():
        stack_of_run[places], row_of_run[places] = len(stacks), range(len(places))
        members = [array for place in places if (array := arrays[place])]
        if members:
            container = "columns" if isinstance(values, Parts) else members[0].container
            stacks.append(as_stack(np.array([member.values for member in members]), container, members[0].dims))
        else:
            stacks.append(None)
    return SortedRuns(values, stacks, stack_of_run, row_of_run)


def groups_of(values: Mapping[str, SortedRuns]) -> Iterator[tuple[Places, Record]]:
    """Split runs into groups within which each of the `values` is of one kind.

    Yields each group's positions among the runs, and its record. Groups come in the order of their first runs.
    """
    varied = [runs.stack_of_run for runs in values.values() if len(runs.stacks) > 1]
    groups = [consecutive(0, len(next(iter(values.values()))))]
    if varied:
        group_of_run = np.unique(varied, axis=1, return_inverse=True)[1].ravel()
        in_order = np.argsort(group_of_run, kind="stable")
        groups = sorted(np.split(in_order, np.flatnonzero(np.diff(group_of_run[in_order])) + 1), key=min)
    for places in groups:
        if len(places):
            yield places, {name: runs[places].as_uniform_runs() for name, runs in values.items()}


def _as_one_stack(values: RunValues) -> Stack | None:
    """The values as one stack, in the usual cases that need no look at each run. Otherwise None."""
    if isinstance(values, Stack):
        return values
    if isinstance(values, np.ndarray):
        array = as_array(values) if values.dtype.kind != "O" and len(values) else None
        return None if array is None else as_stack(array.values, array.container)
    if isinstance(values, Parts) or not values:
        return None
    types = set(map(type, values))
    is_one_scalar = len(types) == 1 and (types <= PYTHON_SCALARS or isinstance(values[0], np.generic))
    if types == {np.ndarray}:
        if len({(value.shape, value.dtype) for value in values}) > 1:
            return None
    elif not (is_one_scalar or types <= _REALS):
        return None
    array = as_array(np.array(values))
    return None if array is None else as_stack(array.values, "python" if types <= PYTHON_SCALARS else array.container)


def _likeness(array: Array) -> tuple[Any, ...]:
    """A key that arrays share if they can be stacked."""
    dtype = array.values.dtype
    return "text" if dtype.kind == "U" else dtype, array.values.shape, array.container, array.dims
