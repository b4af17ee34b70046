"""The grid of a study: listed settings, if there are any, crossed with axes.

To a spec and to the user's code, a column of the settings is an axis like any other, and a point has a value for each.
In a cube, all the columns share one dimension, which has a place for each row.
"""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from demsweep.spec.axis import Axis, AxisValue


class Setting(str):
    """A row of listed settings, as a label such as "n=20, p=2". Two rows have one label only if their values agree."""

    cells: dict[str, AxisValue]
    """By column."""

    @classmethod
    def of(cls, cells: Mapping[str, AxisValue]) -> "Setting":
        setting = cls(", ".join(f"{column}={_written(value)}" for column, value in cells.items()))
        setting.cells = dict(cells)
        return setting


def _written(value: AxisValue) -> str:
    if isinstance(value, str):
        return repr(value) if "=" in value or value[:1] in "'\"" else value
    return repr(value).removesuffix(".0").lower()


def spread_out(place: Mapping[str, Any]) -> dict[str, Any]:
    """The point at one value of each of a cube's dimensions, with the columns in place of a setting."""
    point: dict[str, Any] = {}
    for name, value in place.items():
        point |= value.cells if isinstance(value, Setting) else {name: value}
    return point


def dimension_beside(names: Collection[str]) -> str:
    """The name of the dimension of settings, which gives way to the user's axes and columns."""
    name = "setting"
    while name in names:
        name += "_"
    return name


class Grid(dict[str, Axis]):
    """By name, the distinct values of each column of the settings, and then those of each axis of [grid]."""

    rows: tuple[Setting, ...] = ()
    """The listed settings, in the order in which they are shown."""

    @classmethod
    def of(cls, axes: Mapping[str, Axis], rows: Sequence[Setting] = ()) -> "Grid":
        grid = cls(axes)
        grid.rows = tuple(rows)
        return grid

    def __eq__(self, other: object) -> bool:
        return super().__eq__(other) is True and self.rows == getattr(other, "rows", ())

    def __ne__(self, other: object) -> bool:
        return not self == other

    @property
    def columns(self) -> list[str]:
        return list(self.rows[0].cells) if self.rows else []

    @property
    def crossed(self) -> dict[str, Axis]:
        """The axes of [grid]."""
        columns = self.columns
        return {name: axis for name, axis in self.items() if name not in columns}

    @property
    def dimensions(self) -> dict[str, tuple[AxisValue, ...]]:
        """Those of the cube, whose product is all the points: the settings, and then the axes of [grid]."""
        return {**({dimension_beside(self): self.rows} if self.rows else {}), **self.crossed}

    @property
    def size(self) -> int:
        """The number of points."""
        return math.prod(map(len, self.dimensions.values()))

    @property
    def names(self) -> set[str]:
        """All that it takes up in a cube."""
        return {*self, *self.dimensions}

    def path(self, name: str) -> str:
        """Where an axis or a column stands in the spec."""
        return f"settings.{name}" if name in self.columns else f"grid.{name}"

    def cells_at(self, labels: Sequence[Any]) -> dict[str, list[AxisValue]]:
        """By column, the values of the rows that have these labels."""
        cells = {str(row): row.cells for row in self.rows}
        return {name: [cells[label][name] for label in labels] for name in self.columns}

    def within(self, kept: Mapping[str, Sequence[Any]]) -> "Grid":
        """The part that has these values along each of its dimensions."""
        labels = set(kept[dimension_beside(self)] if self.rows else ())
        rows = [row for row in self.rows if row in labels]
        values = {**kept, **{name: list(dict.fromkeys(row.cells[name] for row in rows)) for name in self.columns}}
        return Grid.of({name: Axis.of(list(map(axis.argument, values[name]))) for name, axis in self.items()}, rows)

    def distinct_rows(self, names: Collection[str]) -> list[Setting]:
        """The first row for each combination of values of the columns that are among these names."""
        columns, first = [name for name in self.columns if name in names], dict[tuple[AxisValue, ...], Setting]()
        for row in self.rows:
            first.setdefault(tuple(row.cells[name] for name in columns), row)
        return list(first.values())

    def moved(self, point: Mapping[str, Any], name: str, value: AxisValue) -> dict[str, Any]:
        """A point of the grid that has this value, and is otherwise like the given one as far as the rows allow."""
        if name not in self.columns or point[name] == value:
            return {**point, name: value}
        return {**point, **next(row for row in reversed(self.rows) if row.cells[name] == value).cells}
