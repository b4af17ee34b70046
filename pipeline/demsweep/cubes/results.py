"""Reading a cube: the one way in for every question that is asked of it. It runs none of the cube's code."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.surface import Surface, reduce_surface
from demsweep.errors import DemsweepWarning
from demsweep_storage.cube import Cube, open_cube
from demsweep_storage.manifest import Slot
from demsweep_storage.stores import Location, open_store


@dataclass(frozen=True)
class Slab:
    """One block's share of some variables, checked against its marker."""

    runs: range
    points: NDArray[np.intp]
    """Flat positions in the sorted grid."""
    values: dict[str, NDArray[Any]]
    """(deciders, points, runs) or (points, runs), and then any last dimension. NaN or -1 where not done."""
    done: NDArray[np.bool_]
    """(deciders, points, runs): where every one of the variables is done."""


@dataclass(frozen=True)
class Results:
    """A cube as it was when opened, with its axes sorted."""

    cube: Cube

    @property
    def deciders(self) -> list[str]:
        return self.cube.manifest.deciders

    @property
    def hypotheses(self) -> list[str]:
        return self.cube.manifest.labels["hypothesis"]

    @property
    def components(self) -> list[str]:
        return self.cube.manifest.labels["truth"]

    @property
    def runs(self) -> int:
        return self.cube.manifest.runs

    @property
    def recipe(self) -> dict[str, Any]:
        return self.cube.manifest.recipe

    @property
    def variables(self) -> list[str]:
        return list(self.cube.manifest.variables)

    @cached_property
    def axes(self) -> dict[str, NDArray[np.float64]]:
        return {name: np.sort(values) for name, values in self.cube.manifest.axes.items()}

    @cached_property
    def right(self) -> NDArray[np.bool_]:
        """(components, hypotheses): the right answers. A truth that is no candidate has none."""
        return np.array([np.isin(np.arange(len(self.hypotheses)), answers) for answers in self.recipe["right"]])

    @cached_property
    def surface(self) -> Surface:
        return Surface(*(self.in_sorted_order(array) for array in reduce_surface(self.cube)))

    def in_sorted_order(self, array: Any, first_axis: int = 1) -> Any:
        for axis, values in enumerate(self.cube.manifest.axes.values(), first_axis):
            if values != sorted(values):
                array = array[(slice(None),) * axis + (np.argsort(values),)]
        return array

    def point(self, position: int) -> dict[str, float]:
        indices = np.unravel_index(position, self.cube.manifest.grid_shape)
        return {name: float(values[index]) for (name, values), index in zip(self.axes.items(), indices, strict=True)}

    def slabs(
        self, variables: Sequence[str], *, deciders: Sequence[int] | None = None, points: Sequence[int] | None = None
    ) -> Iterator[Slab]:
        """All tiles of one range of runs come before the next range. Memory holds one slab at a time."""
        manifest = self.cube.manifest
        chosen = range(len(self.deciders)) if deciders is None else deciders
        stored = np.arange(math.prod(manifest.grid_shape)).reshape(manifest.grid_shape)
        sorted_position = np.append(np.argsort(self.in_sorted_order(stored, 0).ravel()), -1)
        wanted = np.append(np.isin(stored.ravel(), stored if points is None else points), False)
        tiles = {tile: sorted_position[manifest.positions(tile)] for tile in manifest.tiles()}
        for block in manifest.blocks():
            rows = np.flatnonzero(wanted[tiles[block[:-1]]])
            if not len(rows):
                continue
            runs, values = manifest.run_range(block), {}
            done = np.full((len(chosen), len(rows)), len(runs))
            for name in variables:
                by_decider = manifest.variables[name].by_decider
                slots = [Slot(name, index) for index in chosen] if by_decider else [Slot(name)]
                chunks = [self.cube.read(block, slot)[rows, : len(runs)] for slot in slots]
                values[name] = np.stack(chunks) if by_decider else chunks[0]
                done = np.minimum(done, [self.cube.done(block, slot)[rows] for slot in slots])
            yield Slab(runs, tiles[block[:-1]][rows], values, np.arange(len(runs)) < done[..., None])


def open_results(location: Location) -> Results:
    cube = open_cube(open_store(location))
    if cube.damage:
        first = cube.damage[0]
        warnings.warn(
            f"{cube.store.location} is damaged: {first.key} {first.problem}. Damaged cells are left out; "
            "`demsweep resume` mends them.",
            DemsweepWarning,
            stacklevel=3,
        )
    return Results(cube)
