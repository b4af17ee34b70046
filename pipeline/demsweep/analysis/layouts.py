"""Listed settings laid out on several axes, for a table or a picture. Most places may then have no row."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.groups import Indices
from demsweep.cubes.settings import Settings
from demsweep.errors import InputError

MOST_PLACES = 4_000_000
_MOST_LINES = 12


@dataclass(frozen=True, eq=False)
class Layout:
    axes: dict[str, NDArray[Any]]
    rows: Indices
    """(*axes): the row at each place, or -1."""

    @classmethod
    def of(cls, rows: Settings, parts: Mapping[str, Sequence[str]]) -> "Layout":
        """An axis of each name, for the combinations of its columns. Together they must tell the rows apart."""
        axes = {name: rows.axis(columns)[1] for name, columns in parts.items()}
        if (places := math.prod(shape := [len(labels) for labels in axes.values()])) > MOST_PLACES:
            raise InputError(
                f"Laid out along {', '.join(parts)}, the listed settings would take {places:,} places, past the limit "
                f"of {MOST_PLACES:,}. Select fewer with `where`."
            )
        at = np.full(shape, -1, np.intp)
        at[tuple(rows.kinds(columns)[1] for columns in parts.values())] = np.arange(len(rows)) if parts else 0
        return cls(axes, at)


def for_a_picture(rows: Settings, along: Sequence[str]) -> Layout:
    """These columns become axes, and so does one whose every value meets all the rest. The others stay together."""
    if rows.dimension in along:
        return Layout.of(rows, {rows.dimension: rows.varying} if rows.varying else {})
    apart = [name for name in rows.varying if name in along]
    left_out = [*apart, *(rows.followers(apart) if apart else ())]
    together = [name for name in rows.varying if name not in left_out]
    for name in _crossed(rows, together):
        apart.append(name)
        together.remove(name)
    apart += together if len(together) == 1 else []
    parts = {name: [name] for name in rows.columns if name in apart}
    return Layout.of(rows, parts | ({rows.dimension: together} if len(together) > 1 else {}))


def _crossed(rows: Settings, names: list[str]) -> list[str]:
    every = rows.count(names)
    return [
        name
        for name in names
        if len(rows.columns[name].values) * rows.count([other for other in names if other != name]) == every
    ]


def natural_column(rows: Settings) -> list[str]:
    """The column of numbers along which the rows fall into the fewest lines, if those are few and long. Or nothing."""
    tangled = [name for name in rows.varying if name not in _crossed(rows, rows.varying)]
    counts = {
        name: rows.count([other for other in tangled if other != name])
        for name in tangled
        if rows.columns[name].values.dtype.kind in "iuf"
    }
    best = sorted(counts, key=counts.__getitem__)[:1]
    return [name for name in best if counts[name] <= min(_MOST_LINES, rows.count(tangled) / 2)]
