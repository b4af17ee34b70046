"""Gathers one variable's values over a range of runs, and turns them into the array that the cube stores.

Values arrive in pieces. Each is a `Stack`, an array of runs of one *kind* (type, shape and labels), with its *places*:
those runs' positions in the range. Runs may differ in kind, so `Column.to_chunk_array` pads them and aligns their
labels, for a *chunk*, which is one stored piece of a cube's array. If one run gave {a: 1} and the next {b: 2, a: 3}, as
pandas Series, the array along the labels (a, b) is [[1, NaN], [3, 2]].
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.record.kinds import MAX_NAMES, MAX_NUMBERS, ArrayKind, Dimension, Label, ValueKind
from demsweep.record.matching import Unfit
from demsweep.record.sorting import SortedRuns
from demsweep.record.stacks import Places, Stack, consecutive
from demsweep.spec.fields import MAX_NAME

BOOLEANS = ("False", "True")
_ABSENT = {"f": np.nan, "c": np.nan, "i": -1}
"""What stands for no value, by the kind of a numpy type."""


@dataclass(frozen=True)
class StoredAxis:
    """One of a stored variable's dimensions."""

    stored: Sequence[Label]
    """The labels as they lie in a chunk. A `range` if there are none, so that elements go by position."""
    shown: Sequence[Label]
    """The same labels in the order in which a bare array lists them."""

    def positions(self, dimension: Dimension) -> NDArray[np.intp]:
        """The index in a chunk of each element along a value's dimension."""
        if isinstance(self.stored, range):
            return np.arange(dimension.length)
        # As text, since a dimension that has both numbers and names as labels stores them all as names.
        position = {str(label): index for index, label in enumerate(self.stored)}
        labels = self.shown[: dimension.length] if dimension.labels is None else dimension.labels
        return np.array([position[str(label)] for label in labels], np.intp)


@dataclass
class Column:
    """One variable's values over `runs` runs, gathered in pieces. A run may have no value."""

    runs: int
    kind: ArrayKind | None = None
    """A kind that covers all the values, and any that were known before."""
    pieces: list[tuple[Places, Stack]] = field(default_factory=list)
    """Each is the positions of some runs, and their values."""

    def put(self, places: Places, stack: Stack) -> None:
        """Add the values of the runs at `places`. Raises `Unfit` if they cannot lie in one array with the others."""
        check_size(stack)
        if any(dim.labels is not None and len(set(dim.labels)) < dim.length for dim in stack.kind.dims):
            stack = Stack(stack.values, stack.kind.without_labels())
        joined = stack.kind.joined(self.kind or stack.kind)
        if joined is None or not joined.fits_an_array:
            before = (self.kind or stack.kind).shape
            if len(before) != len(stack.kind.shape):
                raise Unfit(
                    f"the shape {stack.kind.shape}, and on other runs {before}. Return as many dimensions on every "
                    "run, or NaN where there is no value."
                )
            raise Unfit(
                f"the shape {stack.kind.shape}, which with those of other runs comes to more than {MAX_NUMBERS:,} "
                f"numbers, or {MAX_NAMES:,} labels that change. Return the same shape and labels on every run."
            )
        self.kind = joined
        self.pieces.append((places, stack))

    def __getitem__(self, part: slice) -> "Column":
        if part.stop - part.start == self.runs:
            return self
        pieces = []
        for places, stack in self.pieces:
            low, high = np.searchsorted(places, [part.start, part.stop])
            if low < high:
                pieces.append((places[low:high] - part.start, stack[low:high]))
        return Column(part.stop - part.start, self.kind, pieces)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle a column of one whole piece without its places, which would double what is sent between processes."""
        if len(self.pieces) == 1 and len(self.pieces[0][0]) == self.runs:
            return _whole_column, (self.kind, self.pieces[0][1])
        return Column, (self.runs, self.kind, self.pieces)

    def by_kind(self) -> SortedRuns:
        """The runs, sorted into stacks of one kind each. Those without a value have the stack None."""
        stack_of_run, row_of_run = np.full(self.runs, len(self.pieces)), np.zeros(self.runs, np.intp)
        for index, (places, _) in enumerate(self.pieces):
            stack_of_run[places], row_of_run[places] = index, range(len(places))
        return SortedRuns(None, [*(stack for _, stack in self.pieces), None], stack_of_run, row_of_run)

    def merge_pieces(self) -> "Column":
        """The same column with one piece for each kind, which is quicker to send and to place."""
        by_kind = defaultdict(list)
        for places, stack in self.pieces:
            by_kind[stack.kind].append((places, stack.values))
        pieces = []
        for kind, parts in by_kind.items():
            all_places, all_values = zip(*parts, strict=True)
            values = all_values[0] if len(parts) == 1 else np.concatenate(all_values)
            is_in_order = all(before[-1] < after[0] for before, after in pairwise(all_places))
            is_whole = is_in_order and len(values) == self.runs
            places = consecutive(0, self.runs) if is_whole else np.concatenate(all_places)
            if not is_in_order:
                places, values = np.sort(places), values[np.argsort(places)]
            pieces.append((places, Stack(values, kind)))
        return Column(self.runs, self.kind, pieces)

    def to_chunk_array(self, axes: Sequence[StoredAxis], dtype: str, words: Sequence[str] = ()) -> NDArray[Any]:
        """The values as a chunk holds them, (runs, *axes), in `dtype` or a wider type.

        Text becomes indices into `words`. Padding is -1 in text, and NaN in numbers. A NaN that the user's code
        returned is stored as -NaN, so that it can be told from padding when the value is read back.
        """
        shape = (self.runs, *(len(axis.stored) for axis in axes))
        pieces = [(places, stack) for places, stack in self.pieces if stack.kind.size]
        wide = np.result_type(dtype, *(stack.values.dtype for _, stack in pieces if not stack.kind.is_text))
        is_by_position = all(isinstance(axis.stored, range) for axis in axes)
        if is_by_position and len(pieces) == 1 and pieces[0][1].values.shape == shape:
            return _as_stored(pieces[0][1], words).astype(wide, copy=False)
        placed = np.full(shape, _ABSENT.get(wide.kind, 0), wide)
        for places, stack in pieces:
            values = _as_stored(stack, words)
            if len(stack.kind.dims) != len(axes):  # one number, which stands for every element
                placed[places] = values.reshape(len(values), *[1] * len(axes))
            elif is_by_position and values.shape[1:] == shape[1:]:
                placed[places] = values
            else:
                positions = (axis.positions(dim) for axis, dim in zip(axes, stack.kind.dims, strict=True))
                placed[np.ix_(places, *positions)] = values
        return placed


class ValueColumn:
    """Gathers truths or decisions, which may be stored as names, as an array, both ways or not at all.

    A *name* is a single word or boolean, stored as an index into the list of distinct names. With `digits`, any number
    is a name, such as "3". Otherwise only 0 and 1 are, as "False" and "True".
    """

    def __init__(self, runs: int, *, digits: bool) -> None:
        self.kind: ValueKind | None = None
        self._digits, self._arrays = digits, Column(runs)
        self._codes = np.full(runs, -1, np.int16)
        self._names: dict[str, int] = {}

    def put(self, places: Places, stack: Stack | None) -> None:
        """Add the values of the runs at `places`. None stands for values that are no arrays, so that none is stored."""
        if stack is None:
            self.kind = ValueKind(None, None)
            return
        check_size(stack)
        names = self._put_names(places, stack)
        array = None
        if self.kind is None or self.kind.array is not None:
            try:
                self._arrays.put(places, _as_bits(stack))
                array = self._arrays.kind
            except Unfit:
                self._arrays.pieces.clear()
        self.kind = ValueKind(names, array).joined(self.kind and ValueKind(self.kind.names, array))

    def as_names(self, variable: str) -> dict[str, NDArray[Any]]:
        """`{variable: each run's index into the kind's names, or -1}`. Empty if the values are not all names."""
        if self.kind is None or self.kind.names is None:
            return {}
        index_of_code = np.searchsorted(self.kind.names, list(self._names))
        return {variable: np.append(index_of_code, -1)[self._codes]}  # the code -1 picks the appended -1

    def as_array(self, side: str) -> dict[str, Column]:
        """`{variable: column}` for `side`, "truth" or "decision". Empty if the values make no array.

        The column is returned even if these values are all names, since other runs may turn out to need the array.
        """
        if self.kind is None or self.kind.array is None:
            return {}
        return {variable_of(side, self.kind.array): self._arrays.merge_pieces()}

    def _put_names(self, places: Places, stack: Stack) -> tuple[str, ...] | None:
        """Record the runs' values as names, and return the distinct ones, or None if they cannot be names."""
        if stack.kind.size != 1 or stack.values.dtype.kind == "c" or (self.kind and self.kind.names is None):
            return None
        values = stack.values.ravel()
        if stack.kind.is_text:
            distinct, codes = np.unique(values, return_inverse=True)
            names = [stack.kind.words[code] for code in distinct[: MAX_NAMES + 1]]
        elif self._digits:
            distinct, codes = np.unique(values, return_inverse=True)
            names = [name_of(value, digits=True) for value in distinct[: MAX_NAMES + 1].tolist()]
        elif values[0] in (0, 1) and ((values == 0) | (values == 1)).all():
            names, codes = list(BOOLEANS), values.astype(np.intp)
        else:
            return None
        if len(names) > MAX_NAMES or max(map(len, names)) > MAX_NAME:
            return None
        self._codes[places] = np.array([self._names.setdefault(name, len(self._names)) for name in names])[codes]
        return tuple(sorted(set(names)))


def variable_of(side: str, kind: ArrayKind) -> str:
    """The variable that holds the elements of the truth or of a decision."""
    return f"{side}_label" if kind.is_text else f"{side}_value"


def name_of(value: str | float, *, digits: bool) -> str:
    """A value as a name. 0 and 1 become "False" and "True", unless `digits` keeps them as numbers."""
    if isinstance(value, str):
        return value
    if not digits and value in (0, 1):
        return BOOLEANS[int(value)]
    return str(int(value)) if float(value).is_integer() else repr(value)


def check_size(stack: Stack) -> None:
    """Raise `Unfit` if one run's value has more numbers than a cube stores."""
    if stack.kind.size > MAX_NUMBERS:
        raise Unfit(
            f"the shape {stack.kind.shape}, which is {stack.kind.size:,} numbers for one run, past the limit of "
            f"{MAX_NUMBERS:,}. Return a part of them, or a summary."
        )


def _as_bits(stack: Stack) -> Stack:
    """An array of the integers 0, 1 and -1 as int8. Any other stack is returned as it is.

    A decoder's bits come as int64, and moving and compressing those would take longer than decoding them. Larger
    integers keep their type, since their squares would overflow a byte for whoever reads the cube with plain zarr.
    """
    if stack.kind.size < 2 or stack.kind.is_text or stack.values.dtype.kind != "i":
        return stack
    if stack.values.max() > 1 or stack.values.min() < -1:
        return stack
    return Stack(stack.values.astype(np.int8), replace(stack.kind, is_bits=True))


def _whole_column(kind: ArrayKind | None, stack: Stack) -> Column:
    return Column(len(stack), kind, [(consecutive(0, len(stack)), stack)])


def _as_stored(stack: Stack, words: Sequence[str]) -> NDArray[Any]:
    """A stack's values with text as indices into `words`, and with the sign bit set in each NaN."""
    values = stack.values
    if stack.kind.is_text:
        code = {word: index for index, word in enumerate(words)}
        return np.asarray(np.array([code[word] for word in stack.kind.words], np.int16)[values])
    if values.dtype.kind in "fc" and (is_nan := np.isnan(values.real)).any():
        values = values.copy()
        values.real[is_nan] = -np.nan
    return values
