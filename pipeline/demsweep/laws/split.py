"""A labelled table as laws: a holdout that the truth draws from, and reference rows that stand for each class."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from demsweep.distances import Points
from demsweep.errors import InputError
from demsweep.gaps import filled, fit_fill
from demsweep.laws.base import Floats, Law
from demsweep.laws.sampling import rows_per_class
from demsweep.randomness import generator

if TYPE_CHECKING:
    from demsweep.tables import Labelled

_GOLDEN_RATIO = (1 + 5**0.5) / 2


@dataclass(frozen=True, eq=False)
class Scaled:
    """A table's points as a sweep sees them. Rows are scaled as they are taken, so that the table is held once."""

    points: Floats
    centre: Floats
    scale: Floats
    categorical: tuple[int, ...]
    fill: Floats | None = None
    """The scaled value for each column's gaps, if the table has any."""

    def take(self, rows: NDArray[np.intp]) -> Floats:
        return (self.points[rows] - self.centre) / self.scale

    def filled(self, x: Floats) -> Floats:
        return x if self.fill is None else filled(x, self.fill)


class TableRows(Law):
    """Draws from `rows` with replacement, gaps and all, and is measured as `reference`."""

    def __init__(self, table: Scaled, rows: NDArray[np.intp], reference: Points) -> None:
        self._table, self._rows, self._reference = table, rows, reference
        self.dimensions, self.categorical = table.points.shape[1], table.categorical

    def filled(self, x: Floats) -> Floats:
        return self._table.filled(x)

    def draw(self, rng: np.random.Generator, runs: int, size: int) -> Floats:
        return self._table.take(self._rows[self.pick(rng, runs, size)])

    def pick(self, rng: np.random.Generator, runs: int, size: int) -> NDArray[np.intp]:
        return (rng.random((runs, size)) * len(self._rows)).astype(np.intp)

    def half(self, which: int) -> "TableRows":
        """0 or 1. A row is in the same half under every split, whatever pattern the table's order has."""
        rows = self._rows[(self._rows * _GOLDEN_RATIO % 1 < 0.5) == bool(which)]
        if not len(rows):
            raise InputError("its null has too few reference rows both to train and to calibrate. Lower `holdout`.")
        return TableRows(self._table, rows, self._reference)

    @cached_property
    def operand(self) -> Any:
        return self._reference

    @cached_property
    def stand_in(self) -> Law:
        x = self._reference.x
        as_they_are = Scaled(x, np.zeros(self.dimensions), np.ones(self.dimensions), self.categorical)
        return TableRows(as_they_are, np.arange(len(x)), self._reference)


@dataclass(frozen=True, eq=False)
class Split:
    """The tuples have an entry for each class of the table."""

    table: Scaled
    holdout: tuple[TableRows, ...]
    reference: tuple[TableRows, ...]
    holdout_rows: tuple[NDArray[np.intp], ...]
    sampled_rows: tuple[NDArray[np.intp], ...]
    """The reference rows that stand for the class in distances, in random order."""
    sizes: tuple[int, ...]
    """How many reference rows there are."""
    training_rows: NDArray[np.intp]
    """The reference rows of the classes that deciders know."""


def split_table(
    table: "Labelled", known: list[int], holdout: float, scale: str, seed: int, class_rows: int | None = None
) -> Split:
    if not 0 < holdout < 1:
        raise InputError(f"data.holdout: {holdout:g} is not allowed. Use a share between 0 and 1, such as 0.5.")
    order = generator(seed, "split").permutation(len(table.labels))
    held, kept = [], []
    for label, name in enumerate(table.classes):
        rows = order[table.labels[order] == label]
        if len(rows) < 2:
            raise InputError(
                f"data.label: the class {name!r} has one row, and a split needs two. Check that this column holds "
                "the labels, or remove the row."
            )
        count = min(max(round(holdout * len(rows)), 1), len(rows) - 1)
        held.append(np.sort(rows[:count]))
        kept.append(rows[count:])
    training = np.sort(np.concatenate([kept[label] for label in known]))
    scaled, sizes = _scaled(table, training, scale), tuple(map(len, kept))
    # On a line, sorting gives the exact distance at any size.
    on_a_line = len(table.columns) == 1 and not table.categorical
    most = class_rows or (max(sizes) if on_a_line else rows_per_class(sizes))
    references = [Points(scaled.filled(scaled.take(np.sort(rows[:most])))) for rows in kept]

    def laws(classes: list[NDArray[np.intp]]) -> tuple[TableRows, ...]:
        return tuple(TableRows(scaled, np.sort(rows), own) for rows, own in zip(classes, references, strict=True))

    return Split(scaled, laws(held), laws(kept), tuple(held), tuple(rows[:most] for rows in kept), sizes, training)


def _scaled(table: "Labelled", training: NDArray[np.intp], scale: str) -> Scaled:
    x = table.points[training]
    fill = fit_fill(x, table.categorical) if np.isnan(table.points).any() else None
    centre, spread = fit_scale(x if fill is None else filled(x, fill), scale)
    centre[list(table.categorical)], spread[list(table.categorical)] = 0, 1
    return Scaled(table.points, centre, spread, table.categorical, None if fill is None else (fill - centre) / spread)


def fit_scale(x: Floats, scale: str) -> tuple[Floats, Floats]:
    if scale == "none":
        return np.zeros(x.shape[1]), np.ones(x.shape[1])
    width = np.ptp(x, axis=0)
    if scale == "range":
        centre, spread = x.min(axis=0), width
    else:
        unit = np.where(width > 0, width, 1)  # squares of very large or small units would overflow
        centre, spread = x.mean(axis=0), (x / unit).std(axis=0) * unit
    if scale == "robust":
        low, centre, high = np.quantile(x, [0.25, 0.5, 0.75], axis=0)
        spread = np.where(high > low, high - low, spread)
    return centre, np.where(width > 0, spread, 1)
