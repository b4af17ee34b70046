"""The values of some runs that are alike in type, shape and labels, as one array.

That description is the stack's *kind*. It includes the *container* that the user's code returned, such as a list or a
pandas Series, so that a measure can be handed the same sort of object again.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from demsweep.record.kinds import ArrayKind, Dimension

Places = NDArray[np.intp]
"""The positions of some runs among others, in rising order."""

_MOST_CACHED_PLACES = 2**19


def consecutive(start: int, stop: int) -> Places:
    """`np.arange(start, stop)`, not to be altered. Batches need many such arrays, so most are views of a cached one."""
    if not 0 <= start < stop <= _MOST_CACHED_PLACES:
        return np.arange(start, stop)
    return _counting_to(1 << (stop - 1).bit_length())[start:stop]


@cache
def _counting_to(stop: int) -> Places:
    places = np.arange(stop)
    places.flags.writeable = False
    return places


@dataclass(frozen=True, eq=False)
class Stack:
    """The values of some runs of one kind. `stack[i]` is a fresh copy of one run's value, in its original container."""

    values: NDArray[Any]
    """(runs, *kind.shape). Text is held as indices into `kind.words`."""
    kind: ArrayKind

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[Any]:
        return map(self._in_container, self.plain())

    @overload
    def __getitem__(self, which: int) -> Any: ...
    @overload
    def __getitem__(self, which: slice | Places) -> "Stack": ...
    def __getitem__(self, which: int | slice | Places) -> Any:
        if isinstance(which, slice | np.ndarray):
            return Stack(self.values[which], self.kind)
        return self._in_container(self[np.array([which])].plain()[0])

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.plain(), dtype, copy=copy)

    def plain(self) -> NDArray[Any]:
        """The runs as a numpy array, with text as text."""
        return np.array(self.kind.words, str)[self.values] if self.kind.is_text else self.values

    def as_batch(self) -> Any:
        """A fresh copy of all the runs, as a batched function would have returned them."""
        values, container, dims = self.plain().copy(), self.kind.container, self.kind.dims
        if container == "columns":
            return tuple(np.moveaxis(values, 1, 0))
        if container == "masked":
            return np.ma.masked_where(np.isnan(values), values)
        if container == "pandas" and len(dims) == 1:
            return _pandas(values, (Dimension(len(values)), *dims))
        if container == "xarray":
            return _xarray(values, (Dimension(len(values), "run"), *dims))
        return values

    def selected(self, axis: int, positions: Sequence[int]) -> "Stack":
        """The stack with only these elements along one labelled dimension, in this order."""
        dims = list(self.kind.dims)
        labels = dims[axis].labels or ()
        dims[axis] = replace(dims[axis], length=len(positions), labels=tuple(labels[at] for at in positions))
        return Stack(self.values.take(positions, axis + 1), replace(self.kind, dims=tuple(dims)))

    def transposed(self, axes: Sequence[int]) -> "Stack":
        dims = tuple(self.kind.dims[axis] for axis in axes)
        return Stack(self.values.transpose(0, *(axis + 1 for axis in axes)), replace(self.kind, dims=dims))

    def flatten(self) -> "Stack":
        """The stack with each run's numbers as a flat vector without labels. A complex number becomes two."""
        values = self.values
        if values.dtype.kind == "c":
            values = np.stack([values.real, values.imag], axis=-1)
        values = values.reshape(len(values), -1)
        dims = () if values.shape[1] == 1 else (Dimension(values.shape[1]),)
        kind = replace(self.kind, dims=dims, container="other", dtype="str" if self.kind.is_text else values.dtype.name)
        is_flattened = self.values.dtype.kind == "c" or (len(self.kind.dims) > 1 and bool(dims))
        return Stack(values if dims else values[:, 0], replace(kind, is_flattened=is_flattened))

    def _in_container(self, value: Any) -> Any:
        match self.kind.container:
            case "python":
                return value.tolist()
            case "tuple":
                return tuple(value.tolist())
            case "columns":
                return tuple(value.copy())
            case "masked":
                return np.ma.masked_where(np.isnan(value), value)
            case "pandas" if self.kind.dims:
                return _pandas(value.copy(), self.kind.dims)
            case "xarray":
                return _xarray(value.copy(), self.kind.dims)
        return value.copy() if self.kind.dims else value


def _pandas(values: NDArray[Any], dims: Sequence[Dimension]) -> Any:
    import pandas as pd

    indexes = [pd.Index(dim.labels or range(dim.length), name=dim.name) for dim in dims]
    return pd.Series(values, indexes[0]) if len(dims) == 1 else pd.DataFrame(values, indexes[0], indexes[1])


def _xarray(values: NDArray[Any], dims: Sequence[Dimension]) -> Any:
    import xarray as xr

    names = [dim.name or f"dim_{axis}" for axis, dim in enumerate(dims)]
    coords = {name: list(dim.labels) for name, dim in zip(names, dims, strict=True) if dim.labels is not None}
    return xr.DataArray(values, dims=names, coords=coords)
