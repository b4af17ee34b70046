"""The *kind* of a value, which is its type, shape and labels, and how the kinds of many runs join into one.

A spec does not say what the user's code returns, so the cube's arrays are sized from the kinds that turn up. A Series
of floats with the index ["a", "b"] has the kind

    ArrayKind("float64", (Dimension(2, labels=("a", "b")),), "pandas")

Joining it with a run that has the index ["a", "c"] gives a dimension with the labels ("a", "b", "c"), marked as ragged.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from demsweep.spec.fields import MAX_NAME

MAX_NUMBERS = 2**20
"""The most numbers in one value of one run."""
MAX_NAMES = 1000
"""The most distinct names, or labels that change from run to run, that a value may have."""

Label = str | int | float
Container = Literal["array", "python", "tuple", "columns", "masked", "pandas", "xarray", "other"]
"""What held the numbers, so that a value can be rebuilt.

"python" is a plain number or nested lists, and "columns" a batch's tuple of arrays. "other" cannot be rebuilt exactly.
"""


@dataclass(frozen=True)
class Dimension:
    """One dimension of a value, over one run or many."""

    length: int
    name: str | None = None
    labels: tuple[Label, ...] | None = None
    is_ragged: bool = False
    """Whether some runs lack some of its elements."""
    is_ordered: bool = True
    """Whether each run's labels are the first of `labels`, in order. If not, `labels` is sorted."""

    def joined(self, other: "Dimension") -> "Dimension":
        """The dimension that has room for the elements of both."""
        name, is_ragged = self.name if self.name == other.name else None, self.is_ragged or other.is_ragged
        shorter, longer = sorted((self, other), key=lambda dimension: dimension.length)
        if shorter.labels is None or longer.labels is None:
            return Dimension(longer.length, name, None, is_ragged or shorter.length < longer.length)
        labels = longer.labels
        is_ordered = self.is_ordered and other.is_ordered and labels[: shorter.length] == shorter.labels
        if not is_ordered:
            labels = tuple(sorted({*shorter.labels, *labels}, key=lambda label: (isinstance(label, str), label)))
        return Dimension(len(labels), name, labels, is_ragged or shorter.length < len(labels), is_ordered)


@dataclass(frozen=True)
class ArrayKind:
    """The type, shape and labels of an array."""

    dtype: str
    """numpy's name for the type, or "str"."""
    dims: tuple[Dimension, ...] = ()
    container: Container = "array"
    like: tuple[str, ...] = ()
    """Which of "decision" and "truth" have the same elements as this value, as a standard error has the decision's."""
    words: tuple[str, ...] = ()
    """The distinct elements of text, sorted."""
    is_blank: bool = False
    """Whether it is a lone NaN, which may stand for an output or a measure of any shape."""
    is_flattened: bool = False
    """Whether it was a matrix or complex, and is kept as a flat vector of real numbers."""
    is_bits: bool = False
    """Whether it holds only the integers 0, 1 and -1, and is stored with a byte for each."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(dimension.length for dimension in self.dims)

    @property
    def labels(self) -> tuple[tuple[Label, ...] | None, ...]:
        return tuple(dimension.labels for dimension in self.dims)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def stored_dtype(self) -> str:
        return "int8" if self.is_bits else self.dtype

    @property
    def is_text(self) -> bool:
        return self.dtype == "str"

    @property
    def is_ragged(self) -> bool:
        return any(dimension.is_ragged for dimension in self.dims)

    @property
    def is_labelled(self) -> bool:
        return any(dimension.labels is not None for dimension in self.dims)

    @property
    def is_exact(self) -> bool:
        """Whether the stored numbers are enough to rebuild the value exactly as the user's code returned it."""
        return self.container != "other" and ("truth" in self.like or all(dim.is_ordered for dim in self.dims))

    def without_labels(self) -> "ArrayKind":
        if not self.is_labelled:
            return self
        dims = tuple(Dimension(dimension.length, is_ragged=dimension.is_ragged) for dimension in self.dims)
        return replace(self, dims=dims, container="other")

    def joined(self, other: "ArrayKind") -> "ArrayKind | None":
        """The kind that holds the values of both, or None if no array can. The order of joining does not matter."""
        if other == self:
            return self
        if (self.size == 0) != (other.size == 0):  # an empty list is of no type
            empty, full = sorted((self, other), key=lambda kind: kind.size)
            if empty.dtype != full.dtype:
                return replace(empty, dtype=full.dtype).joined(full)
        if self.is_text != other.is_text:
            return None
        dtype = "str" if self.is_text else np.result_type(self.dtype, other.dtype).name
        like = tuple(name for name in self.like if name in other.like)
        if len(self.dims) == len(other.dims):
            dims = tuple(dim.joined(other_dim) for dim, other_dim in zip(self.dims, other.dims, strict=True))
            container = self._container_with(other)
        elif self.is_blank or other.is_blank:
            return replace(other if self.is_blank else self, dtype=dtype, container="other", is_bits=False)
        elif self.size == other.size == 1:
            dims, container = (), "other"
        else:
            return None
        words = tuple(sorted({*self.words, *other.words}))
        kind = ArrayKind(
            dtype,
            dims,
            container,
            like,
            words,
            is_blank=self.is_blank and other.is_blank,
            is_flattened=self.is_flattened or other.is_flattened,
            is_bits=self.is_bits and other.is_bits,
        )
        return kind if kind.fits_an_array else None

    @property
    def fits_an_array(self) -> bool:
        """Whether it is within the limits on size, labels and words."""
        # Labels that change from run to run, such as the numbers of sampled rows, could go on without end.
        has_endless_labels = any(d.is_ragged and not d.is_ordered and d.length > MAX_NAMES for d in self.dims)
        has_endless_words = len(self.words) > MAX_NAMES or any(len(word) > MAX_NAME for word in self.words)
        return self.size <= MAX_NUMBERS and not has_endless_labels and not has_endless_words

    def _container_with(self, other: "ArrayKind") -> Container:
        if (self.dtype == "bool") != (other.dtype == "bool") or self.is_labelled != other.is_labelled:
            return "other"
        if self.container == other.container:
            return self.container
        return "array" if not self.dims and {self.container, other.container} == {"array", "python"} else "other"

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> "ArrayKind":
        """The kind whose `dataclasses.asdict` was stored as JSON."""
        dims = tuple(
            Dimension(**fields | {"labels": None if fields["labels"] is None else tuple(fields["labels"])})
            for fields in stored["dims"]
        )
        return replace(cls(**stored), dims=dims, like=tuple(stored["like"]), words=tuple(stored["words"]))


@dataclass(frozen=True)
class ValueKind:
    """How truths, or one decider's decisions, can be stored: as names, as an array, both ways or not at all."""

    names: tuple[str, ...] | None
    """The distinct names so far, sorted, if every value is one name. Booleans are names too."""
    array: ArrayKind | None
    """The kind of the values as an array, or None if no one array can hold them."""

    @property
    def booleans(self) -> bool:
        """Whether every value is True or False."""
        return self.names is not None and self.array is not None and self.array.dtype == "bool"

    @property
    def elements(self) -> ArrayKind | None:
        """The kind of the array that is stored. None if the values are stored only as names, or not at all."""
        if self.array is None or self.booleans or (self.array.is_text and self.names is not None):
            return None
        return self.array

    def joined(self, other: "ValueKind | None") -> "ValueKind":
        """The kind that covers the values of both."""
        if other is None or other == self:
            return self
        names = None if self.names is None or other.names is None else tuple(sorted({*self.names, *other.names}))
        return ValueKind(
            names if names is not None and len(names) <= MAX_NAMES else None,
            self.array and other.array and self.array.joined(other.array),
        )

    @classmethod
    def decode(cls, stored: dict[str, Any]) -> "ValueKind":
        names, array = stored["names"], stored["array"]
        return cls(None if names is None else tuple(names), array and ArrayKind.decode(array))
