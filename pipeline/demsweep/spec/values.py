"""A spec's values as hashable templates, which a grid point turns into plain numbers."""

import dataclasses
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from demsweep.errors import InputError
from demsweep.spec.expressions import Expression, parse_expression

Number = float | Expression
Point = Mapping[str, float]


class Record(Mapping[str, Any]):
    """A frozen table."""

    def __init__(self, items: Iterable[tuple[str, Any]] = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: str) -> Any:
        return self._items[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items.items()))

    def __repr__(self) -> str:
        return repr(self._items)


@dataclass(frozen=True)
class StoredFile:
    """A parameter that names a file. The cube keeps the file, and the user's code gets the path of a copy."""

    name: str


def number(value: Any, names: Collection[str], path: str) -> Number:
    if isinstance(value, str):
        expression = parse_expression(value, names, path)
        return expression if expression.names else expression.at({})
    if isinstance(value, bool) or not isinstance(value, int | float) or value != value:
        raise InputError(f'{path}: {shown(value)} is not a number. Write one, or arithmetic such as "1 - p".')
    if isinstance(value, int) and abs(value) > 1e308:
        raise InputError(f"{path}: the number is too large. Keep it below 1e308.")
    return float(value)


def numbers(value: Any, names: Collection[str], path: str) -> Any:
    """A number, or lists and tables of them."""
    if isinstance(value, dict):
        return Record((key, numbers(value[key], names, f"{path}.{key}")) for key in sorted(value))
    if isinstance(value, list):
        return tuple(numbers(item, names, path) for item in value)
    return number(value, names, path)


def argument(value: Any, names: Collection[str], whole: Collection[str], path: str) -> Any:
    """A parameter of the user's own code, where a string may be arithmetic or plain text."""
    match value:
        case {"text": str(text)} if len(value) == 1:
            return text
        case {"file": str(name)} if len(value) == 1:
            return StoredFile(name)
        case dict():
            return Record((key, argument(item, names, whole, f"{path}.{key}")) for key, item in value.items())
        case list():
            return tuple(argument(item, names, whole, path) for item in value)
        case str():
            return _text_or_arithmetic(value, names, whole, path)
    return value


def _text_or_arithmetic(text: str, names: Collection[str], whole: Collection[str], path: str) -> Any:
    if text.isidentifier() and text not in names:
        return text
    try:
        expression = parse_expression(text, names, path)
    except InputError as error:
        words = re.findall(r"[\w.]+", text)
        has_operand = any(word in names or word.replace(".", "").isdecimal() for word in words)
        if has_operand and re.search(r"\s[-+/^]\s|\*", text):
            raise InputError(f'{error} If it is meant as text, write {{ text = "..." }}.') from None
        return text
    expression = replace(expression, keeps_whole=expression.is_integral(whole))
    return expression if expression.names else expression.at({})


def resolve(template: Any, point: Point) -> Any:
    if isinstance(template, Expression):
        return template.at(point)
    if isinstance(template, tuple):
        return tuple(resolve(item, point) for item in template)
    if isinstance(template, Record):
        return Record((key, resolve(item, point)) for key, item in template.items())
    return template


def walk(template: Any) -> Iterator[Any]:
    """The template and everything in it."""
    yield template
    if isinstance(template, Mapping | tuple):
        for item in template.values() if isinstance(template, Mapping) else template:
            yield from walk(item)
    elif dataclasses.is_dataclass(template) and not isinstance(template, Expression):
        for it in dataclasses.fields(template):
            yield from walk(getattr(template, it.name))


def names_in(template: Any) -> frozenset[str]:
    return frozenset(name for it in walk(template) if isinstance(it, Expression) for name in it.names)


def whole_number(value: float, path: str, low: int, high: int) -> int:
    if not low <= value <= high or not math.isclose(value, round(value), rel_tol=1e-14):
        raise InputError(f"{path}: {value:,.15g} is not allowed. Use a whole number from {low:,} to {high:,}.")
    return round(value)


def shown(value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def describe_point(point: Point) -> str:
    return ", ".join(f"{name}={value:.12g}" for name, value in point.items())
