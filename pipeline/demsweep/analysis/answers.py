"""Labelled arrays that become a table or a Dataset. Commands do without xarray, which is slow to load."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.export import Columns

if TYPE_CHECKING:
    import xarray as xr

GRID = "/grid"
"""Stands for all the axes, flattened. No axis can have this name."""


@dataclass(frozen=True)
class Answer:
    axes: dict[str, NDArray[np.float64]]
    labels: dict[str, NDArray[Any]]
    """The other dimensions. Every variable has its dimensions in this order, and then GRID."""
    variables: dict[str, tuple[tuple[str, ...], NDArray[Any]]]
    notes: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self.variables[name][1]

    def columns(self, names: Sequence[str] | None = None) -> Columns:
        """A row for each combination of the dimensions that these variables have."""
        chosen = {name: self.variables[name] for name in names or self.variables}
        sizes = {name: len(values) for name, values in self.labels.items()}
        sizes[GRID] = math.prod(map(len, self.axes.values()))
        sizes = {name: size for name, size in sizes.items() if any(name in it for it, _ in chosen.values())}

        def spread(dimensions: Sequence[str], values: NDArray[Any]) -> NDArray[Any]:
            shape = [size if name in dimensions else 1 for name, size in sizes.items()]
            return np.broadcast_to(values.reshape(shape), tuple(sizes.values())).ravel()

        labels = {self.free(name): spread([name], it) for name, it in self.labels.items() if name in sizes}
        grid = zip(self.axes, np.meshgrid(*self.axes.values(), indexing="ij"), strict=True) if GRID in sizes else ()
        axes = {name: spread([GRID], values) for name, values in grid}
        return labels | axes | {self.free(name): spread(*variable) for name, variable in chosen.items()}

    def dataset(self) -> "xr.Dataset":
        import xarray as xr

        coordinates = {self.free(name): values for name, values in self.labels.items()} | self.axes
        variables = {}
        for name, (dimensions, values) in self.variables.items():
            named = [it for own in dimensions for it in (self.axes if own == GRID else [self.free(own)])]
            variables[self.free(name)] = named, np.array(values).reshape([len(coordinates[it]) for it in named])
        value = {"value": self.free(self.attributes["value"])} if "value" in self.attributes else {}
        return xr.Dataset(variables, coordinates, {**self.attributes, **value, "notes": self.notes})

    def free(self, name: str) -> str:
        """Axes are named by users, and keep their names. A column of ours gives way."""
        return self.free(f"{name}_") if name in self.axes else name


def texts(names: Sequence[str]) -> NDArray[np.object_]:
    return np.array(names, object)
