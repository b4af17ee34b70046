"""A world's truths or decisions as arrays, as far as they are names or numbers of one shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.problems.schema import MAX_NAMES, ValueKind
from demsweep.spec.fields import MAX_NAME
from demsweep.usercode.batches import Runs

MAX_NUMBERS = 1024
BOOLEANS = ("False", "True")
_NEITHER = ValueKind(None, None)


class Column:
    def __init__(self, runs: int, *, digits: bool, are_sets: bool) -> None:
        self.kind: ValueKind | None = None
        self._runs, self._digits, self._are_sets = runs, digits, are_sets
        self._codes = np.full(runs, -1, np.int16)
        self._names: dict[str, int] = {}
        self._numbers: NDArray[np.float64] | None = None

    def put(self, places: NDArray[np.intp], values: Runs) -> None:
        if self._are_sets or self.kind == _NEITHER:  # a set of three points is no fixed shape, however often it comes
            self.kind = _NEITHER
            return
        if not isinstance(values, np.ndarray) or values.dtype.kind == "O":
            is_text = np.fromiter((isinstance(value, str) for value in values), bool, len(values))
            if is_text.any() and not is_text.all():  # in one array, the numbers would turn into text
                for own in (np.flatnonzero(is_text), np.flatnonzero(~is_text)):
                    self.put(places[own], [values[index] for index in own.tolist()])
                return
        array = _as_array(values)
        booleans = array.dtype.kind == "b" and array.size == len(array)
        kind = ValueKind(self._put_names(places, array), self._put_numbers(places, array), booleans)
        self.kind = kind.joined(self.kind)

    def arrays(self, as_names: str, as_numbers: str) -> dict[str, NDArray[Any]]:
        """Under these names of variables. Codes index the kind's names."""
        arrays: dict[str, NDArray[Any]] = {}
        if self.kind and self.kind.names is not None:
            arrays[as_names] = np.append(np.searchsorted(self.kind.names, list(self._names)), -1)[self._codes]
        if self.kind and self.kind.shape is not None and self._numbers is not None and not self.kind.booleans:
            arrays[as_numbers] = self._numbers if self.kind.shape else self._numbers[:, 0]
        return arrays

    def _put_names(self, places: NDArray[np.intp], array: NDArray[Any]) -> tuple[str, ...] | None:
        if array.size != len(array) or array.dtype.kind not in "biufU" or (self.kind and self.kind.names is None):
            return None
        array = array.ravel()
        if array.dtype.kind != "U" and not self._digits:
            if not ((array == 0) | (array == 1)).all():
                return None
            names, codes = list(BOOLEANS), array.astype(np.intp)
        else:
            distinct, codes = np.unique(array, return_inverse=True)
            names = [name_of(value, digits=True) for value in distinct[: MAX_NAMES + 1].tolist()]
            if len(names) > MAX_NAMES or max(map(len, names)) > MAX_NAME:
                return None
        self._codes[places] = np.array([self._names.setdefault(name, len(self._names)) for name in names])[codes]
        return tuple(sorted(set(names)))

    def _put_numbers(self, places: NDArray[np.intp], array: NDArray[Any]) -> tuple[int, ...] | None:
        if array.dtype.kind == "c":
            array = np.stack([array.real, array.imag], axis=-1)
        width = array.size // len(array)
        if array.dtype.kind not in "biuf" or not 0 < width <= MAX_NUMBERS:
            return None
        if self._numbers is None:
            self._numbers = np.full((self._runs, width), np.nan)
        if self._numbers.shape[1] != width:
            return None
        self._numbers[places] = array.reshape(-1, width)
        return array.shape[1:] if width > 1 else ()


def name_of(value: str | float, *, digits: bool) -> str:
    if isinstance(value, str):
        return value
    if not digits and value in (0, 1):
        return BOOLEANS[int(value)]
    return str(int(value)) if float(value).is_integer() else repr(value)


def _as_array(values: Runs) -> NDArray[Any]:
    if isinstance(values, np.ndarray) and values.dtype.kind != "O":
        return np.asarray(values.tolist() if values.dtype.kind == "T" else values)
    try:
        return np.array(list(values))
    except Exception:  # ragged, or objects that only pass for sequences
        return np.empty(len(values), object)
