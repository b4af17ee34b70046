"""Answers as JSON for the page's script, which finds each value by its place along shared dimensions."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from demsweep.figures.axis import Axis, Picks, spread_picks
from demsweep.figures.view import View
from demsweep.figures.words import shortened

MOST_VALUES = 120_000
"""In one array of the page."""
DIGITS = 7

Json = dict[str, Any]


@dataclass(frozen=True)
class Packer:
    view: View
    picks: Picks
    """The values of the view's axes that the page offers."""
    dimensions: list[Json] = field(default_factory=list)
    """The deciders, the view's axes, and then whatever other measures add."""

    @classmethod
    def of(cls, view: View) -> "Packer":
        packer = cls(view, spread_picks(view.axes, MOST_VALUES // len(view.deciders)))
        packer.dimensions.append({"name": "decider", "labels": view.deciders})
        packer.dimensions.extend(_described(axis.taken(packer.picks[name])) for name, axis in view.axes.items())
        return packer

    @property
    def points(self) -> int:
        return math.prod(map(len, self.picks.values()))

    def fewer(self, most: int) -> Picks:
        """At most so many of the page's grid points."""
        offered = {
            name: self.view.axes[name].taken(kept) for name, kept in self.picks.items() if name in self.view.grid
        }
        return {name: self.picks[name][kept] for name, kept in spread_picks(offered, most).items()}

    def whole(self, **columns: xr.DataArray) -> Json:
        """From arrays over all of the view."""
        picked = {name: array.isel(self.picks, missing_dims="ignore") for name, array in columns.items()}
        return self.part(self.picks, picked)

    def part(self, picks: Picks, columns: Mapping[str, xr.DataArray]) -> Json:
        """From arrays over these picks. The first array has all the dimensions."""
        first = next(iter(columns.values()))
        first = first.squeeze([name for name in first.dims if name != "decider" and first.sizes[name] == 1])
        names = [str(name) for name in first.dims]
        layout = [[self._dimension(first, name), first.sizes[name]] for name in names]
        # A value that is missing from these lists is one that the array does not cover.
        covered = [
            [self._dimension(first, name), np.searchsorted(self.picks[name], kept).tolist()]
            for name, kept in picks.items()
            if len(kept) < len(self.picks[name])
        ]
        arrays = {name: array.broadcast_like(first).transpose(*names, ...).values for name, array in columns.items()}
        digits = _digits_needed(arrays["value"], arrays["stderr"]) if "stderr" in arrays else DIGITS
        rows = {name: packed(array, digits) for name, array in arrays.items()}
        return {"layout": layout, "covered": covered, "columns": rows}

    def _dimension(self, array: xr.DataArray, name: str) -> int:
        known = ["decider", *self.view.axes]
        if name in known:
            return known.index(name)
        described = _described(replace(Axis.of_elements(name, array[name].values), title=name.rstrip("_")))
        if described not in self.dimensions:
            self.dimensions.append(described)
        return self.dimensions.index(described)


def _described(axis: Axis) -> Json:
    return {
        "name": axis.name,
        "title": axis.title,
        "labels": axis.labels,
        "short": shortened(axis.brief(16), 16),
        "ofSettings": axis.is_of_settings,
        "values": None if axis.is_named else axis.values.tolist(),
        "log": bool(axis.is_logarithmic),
    }


def _digits_needed(values: NDArray[np.float64], stderr: NDArray[np.float64]) -> int:
    """More than usual for values that are known very well, such as a detection rate of 1 − 1e-12."""
    with np.errstate(all="ignore"):
        known = np.log10(np.abs(values) / stderr)
    return int(np.clip(known.max(where=np.isfinite(known), initial=0) + 4, DIGITS, 17))


def packed(values: NDArray[Any], digits: int = DIGITS) -> list[Any]:
    """As one row of JSON, which has no NaN or infinity. JavaScript reads the words as those numbers."""
    if values.dtype.kind != "f":
        return list(values.astype(int).ravel().tolist())
    return [
        float(f"{value:.{digits}g}") if math.isfinite(value) else str(value).replace("inf", "Infinity")
        for value in values.ravel().tolist()
    ]
