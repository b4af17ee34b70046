"""A labelled table as laws: a holdout that the truth draws from, and reference rows that stand for each class."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from demsweep.distances import Points
from demsweep.errors import InputError
from demsweep.laws.base import Floats, Law
from demsweep.randomness import generator

if TYPE_CHECKING:
    from demsweep.tables import Labelled


class TableRows(Law):
    """Draws from `rows` with replacement, and is measured as `reference`."""

    def __init__(self, rows: Floats, reference: Points, categorical: tuple[int, ...]) -> None:
        self._rows, self._reference = rows, reference
        self.dimensions, self.categorical = rows.shape[1], categorical

    def draw(self, rng: np.random.Generator, runs: int, size: int) -> Floats:
        return self._rows[self.pick(rng, runs, size)]

    def pick(self, rng: np.random.Generator, runs: int, size: int) -> NDArray[np.intp]:
        return (rng.random((runs, size)) * len(self._rows)).astype(np.intp)

    @cached_property
    def operand(self) -> Any:
        return self._reference

    @cached_property
    def stand_in(self) -> Law:
        return TableRows(self._reference.x, self._reference, self.categorical)


@dataclass(frozen=True, eq=False)
class Split:
    """The first three fields have an entry for each class of the table."""

    holdout: tuple[TableRows, ...]
    reference: tuple[TableRows, ...]
    holdout_rows: tuple[NDArray[np.intp], ...]
    training: tuple[Floats, NDArray[np.intp]]
    """The scaled reference rows of the classes that deciders know, with their hypotheses."""
    centre: Floats
    scale: Floats


def split_table(table: "Labelled", known: list[int], holdout: float, scale: str, seed: int) -> Split:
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
        kept.append(np.sort(rows[count:]))
    training = np.sort(np.concatenate([kept[label] for label in known]))
    centre, spread = _fit_scale(table.points[training], scale)
    centre[list(table.categorical)], spread[list(table.categorical)] = 0, 1
    x = (table.points - centre) / spread
    references = [Points(x[rows]) for rows in kept]
    return Split(
        holdout=tuple(TableRows(x[rows], it, table.categorical) for rows, it in zip(held, references, strict=True)),
        reference=tuple(TableRows(it.x, it, table.categorical) for it in references),
        holdout_rows=tuple(held),
        training=(x[training], np.searchsorted(known, table.labels[training])),
        centre=centre,
        scale=spread,
    )


def _fit_scale(x: Floats, scale: str) -> tuple[Floats, Floats]:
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
