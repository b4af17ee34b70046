"""One axis of the grid: the coordinates that label its points, and the arguments that the user's code gets there."""

import ast
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

AxisValue = float | str | bool
"""A coordinate."""

LARGEST_EXACT_FLOAT = 2**53


@dataclass(frozen=True)
class Tuple:
    """A tuple for the user's code. In a parsed spec, a plain tuple stands for a list."""

    items: tuple[Any, ...]


class Axis(tuple[AxisValue, ...]):
    """The coordinates, in the order in which they are shown.

    Numbers are sorted floats, or ints if floats would round them. Booleans are themselves. Anything else has a name:
    text is its own, and None or a tuple is named as Python prints it.
    """

    arguments: dict[AxisValue, Any]
    """By coordinate, the value as it was written."""

    @classmethod
    def of(cls, arguments: Sequence[Any]) -> "Axis":
        """Two arguments may turn out to have one coordinate, which is then listed twice."""
        types = set(map(type, arguments))
        is_large = any(type(value) is int and abs(value) > LARGEST_EXACT_FLOAT for value in arguments)
        if types == {bool}:
            coordinates = list(arguments)
        elif types <= {int, float} and not is_large:
            arguments = sorted(arguments)
            coordinates = list(map(float, arguments))
        elif types == {int} and max(map(abs, arguments)) < 2**63:
            coordinates = arguments = sorted(arguments)
        else:
            coordinates = [str(as_python(value)) for value in arguments]
        axis = cls(coordinates)
        axis.arguments = dict(zip(coordinates, arguments, strict=True))
        return axis

    @cached_property
    def types(self) -> set[type]:
        """Of its arguments."""
        return set(map(type, self.arguments.values()))

    def argument(self, coordinate: Any) -> Any:
        """What the user's code gets. A test's null, or a refinement, may ask about a value that is not on the axis."""
        if coordinate in self.arguments:
            return self.arguments[coordinate]
        return int(coordinate) if self.types == {int} and float(coordinate).is_integer() else coordinate

    def joined(self, other: "Axis") -> "Axis":
        """With the values of both. Where both have a coordinate, the other's argument counts."""
        return Axis.of(list((self.arguments | other.arguments).values()))

    def with_coordinates(self, coordinates: Iterable[AxisValue]) -> "Axis":
        return Axis.of([self.argument(coordinate) for coordinate in dict.fromkeys([*self, *coordinates])])


def as_python(argument: Any) -> Any:
    if isinstance(argument, Tuple):
        return tuple(map(as_python, argument.items))
    return list(map(as_python, argument)) if isinstance(argument, tuple) else argument


def position_named(names: Sequence[str], given: Any) -> int | None:
    """Where a name stands, or the value that it is the name of, such as None or (2, 2)."""
    if str(given) in names:
        return names.index(str(given))
    for position, name in enumerate(names):
        with suppress(ValueError, SyntaxError, TypeError):
            if isinstance(given, str):
                is_same = name[:1] in "([" and name.replace(" ", "") == given.replace(" ", "")
            else:
                is_same = name[:1] in "([-0123456789" and _value_named(name) == given
            if is_same:
                return position
    return None


def _value_named(name: str) -> Any:
    """Text that Python would print otherwise, such as the version 1.10, is only a name."""
    return value if repr(value := ast.literal_eval(name)) == name else name
