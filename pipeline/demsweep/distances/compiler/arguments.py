"""From Python's arguments to a C function's: their kinds, for which it is compiled, and their values."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

_NUMBERS = {int: "int", float: "float"}
_ELEMENTS = {np.dtype(name): name for name in ("int32", "int64", "float32", "float64")}


class Constant(NamedTuple):
    """An int or a function that is compiled in."""

    value: Any


class TupleKind(NamedTuple):
    """The kind of a named tuple."""

    type: Any
    fields: "Kinds"


# "int" and "float" are numbers, and the name of a numpy type is a pointer to it.
Kinds = tuple[str | Constant | TupleKind, ...]


def described(arguments: Iterable[Any]) -> tuple[Kinds, list[Any]]:
    """The kinds, and the flattened values, in which an array is its address."""
    kinds: list[Any] = []
    values: list[Any] = []
    for argument in arguments:
        kind = type(argument)
        if kind in _NUMBERS:
            kinds.append(_NUMBERS[kind])
            values.append(argument)
        elif isinstance(argument, np.ndarray) and argument.flags.c_contiguous and argument.dtype in _ELEMENTS:
            kinds.append(_ELEMENTS[argument.dtype])
            values.append(argument.ctypes.data)
        elif kind is Constant:
            kinds.append(argument)
        elif isinstance(argument, tuple):
            fields, inner = described(argument)
            kinds.append(TupleKind(kind, fields))
            values += inner
        else:
            raise TypeError(f"a kernel cannot take this {kind.__name__}")
    return tuple(kinds), values


def flattened(kinds: Kinds) -> Iterator[str]:
    for kind in kinds:
        if isinstance(kind, TupleKind):
            yield from flattened(kind.fields)
        elif isinstance(kind, str):
            yield kind


def spelled(kinds: Kinds) -> str:
    """The same in every process."""
    words = []
    for kind in kinds:
        if isinstance(kind, TupleKind):
            words.append(f"{kind.type.__name__}({spelled(kind.fields)})")
        elif isinstance(kind, Constant):
            words.append(f"{kind.value.__module__}.{kind.value.__name__}" if callable(kind.value) else repr(kind.value))
        else:
            words.append(kind)
    return " ".join(words)
