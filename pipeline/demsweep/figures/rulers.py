"""Laying an axis's values along a line, and choosing which to label."""

from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from matplotlib.ticker import MaxNLocator

from demsweep.cubes.moments import Floats

_ROOM = 38
"""How many characters of labels fit along a panel."""


@dataclass(frozen=True, eq=False)
class Ruler:
    values: Floats

    @cached_property
    def is_logarithmic(self) -> bool:
        """Whether the values span a factor of ten, and lie much more evenly by their logarithms."""
        sizes = np.abs(self.values[self.values != 0])
        if len(sizes) < 3 or sizes.max() / 10 < sizes.min():
            return False
        linear, logarithmic = (_unevenness(it) for it in (self.values, self.logarithm(self.values)))
        return linear > 0.25 and logarithmic < linear / 2

    @cached_property
    def _unit(self) -> float:
        """Far below this size, the logarithm gives way to a straight line, which has room for zero."""
        smallest = float(np.abs(self.values[self.values != 0]).min())
        return smallest * (1e-6 if self.values[0] > 0 else 0.4)

    def logarithm(self, values: Any) -> Any:
        return np.arcsinh(np.asarray(values) / self._unit)

    def exponential(self, places: Any) -> Any:
        return np.sinh(places) * self._unit

    def place(self, values: Any) -> Any:
        """From 0 at the first value to 1 at the last, as curves are drawn."""
        warp = self.logarithm if self.is_logarithmic else np.asarray
        first, last = warp(self.values[[0, -1]])
        return (warp(values) - first) / (last - first)

    def cell(self, values: Any) -> Any:
        """As maps are drawn: each grid value has a cell of the same size, centred on its index."""
        return np.interp(self.place(values), self.place(self.values), np.arange(len(self.values)))

    def round_ticks(self) -> dict[float, str]:
        """For curves."""
        low, high = self.values[[0, -1]]
        if self.is_logarithmic:
            powers = np.array([float(f"1e{power}") for power in range(-300, 301)])
            powers = powers[powers >= np.abs(self.values[self.values != 0]).min()]
            ticks = np.concatenate([-powers[::-1], [0], powers])
        else:
            ticks = np.asarray(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]).tick_values(low, high))
        ticks = ticks[np.abs(self.place(ticks.clip(2 * low - high, 2 * high - low)) - 0.5) < 0.5 + 1e-9]
        own = len(ticks) < 3 or (self.is_logarithmic and len(self.values) <= 6)
        return _spaced(self.values if own else ticks, self.place)

    def cell_ticks(self) -> dict[float, str]:
        """For maps. Round numbers would mislead where the cells stand for uneven steps."""
        if len(self.values) > 12 and _unevenness(self.place(self.values)) < 0.01:
            return self.round_ticks()
        return _spaced(self.values, lambda values: self.cell(values) / (len(self.values) - 1))


def labels_of(values: Floats) -> list[str]:
    """With few digits, yet enough that no two values read the same."""
    for digits in range(3, 18):
        labels = [f"{value + 0.0:.0f}" if _is_plain(value) else f"{value:.{digits}g}" for value in values]
        if len(set(labels)) == len(labels):
            break
    return labels


def _is_plain(value: float) -> bool:
    return abs(value) < 1e6 and value == round(value)


def _unevenness(places: Floats) -> float:
    return float(np.abs((places - places[0]) / (places[-1] - places[0]) - np.linspace(0, 1, len(places))).max())


def _spaced(values: Floats, place: Any) -> dict[float, str]:
    """Every value, or every second or third, as fits."""
    for step in count(max(1, len(values) // _ROOM)):
        kept = values[::step]
        labels = labels_of(kept)
        widths = np.array([len(label) + 1.5 for label in labels]) / _ROOM
        if (np.diff(place(kept)) >= (widths[1:] + widths[:-1]) / 2).all():
            break
    return dict(zip(kept.tolist(), labels, strict=True))
