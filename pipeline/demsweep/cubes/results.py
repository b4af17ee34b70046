"""Reading a cube: the one way in for every question that is asked of it. It runs none of the cube's code."""

import math
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.surface import Surface, reduce_surface, runs_done
from demsweep.cubes.thresholds import threshold_surfaces
from demsweep.errors import DemsweepWarning
from demsweep_storage.cube import Cube, open_cube
from demsweep_storage.hierarchy import as_coordinate
from demsweep_storage.manifest import Block, Slot
from demsweep_storage.stores import Location, open_store

NAMED_BY = {"decision": "hypothesis", "component": "truth"}


@dataclass(frozen=True)
class BlockData:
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
    """A cube as it was when opened, with its axes of numbers sorted."""

    cube: Cube

    @property
    def deciders(self) -> list[str]:
        return self.cube.manifest.deciders

    @property
    def hypotheses(self) -> list[str]:
        """The names that `decision` indexes. There are none in a world whose decisions are no names."""
        return self.labels.get("hypothesis", [])

    @property
    def components(self) -> list[str]:
        """The names that `component` indexes. There are none in a world whose truth is no name."""
        return self.labels.get("truth", [])

    @cached_property
    def labels(self) -> dict[str, list[Any]]:
        """A world's names are stored in the order in which they turned up, and read in an order of their own."""
        return {**self.cube.manifest.labels, **self.recipe.get("names", {})}

    @property
    def is_world(self) -> bool:
        return bool(self.recipe.get("scenario") == "world")

    @property
    def outputs(self) -> dict[str, list[str]]:
        """By output, the deciders that give it. Each output is a variable of its name."""
        return dict(self.recipe.get("outputs", {}))

    @property
    def statistics(self) -> dict[str, dict[str, str]]:
        """For each decider that is a statistic, its decisions `below` and `above` the threshold."""
        return dict(self.recipe.get("statistics", {}))

    def title(self, name: str, *, of: str = "axes") -> str:
        """What to call one of the "axes" or "deciders" before people."""
        return str(self.recipe.get("titles", {}).get(of, {}).get(name, name))

    def has(self, variable: str, decider: int) -> bool:
        return self.cube.manifest.has(Slot(variable, decider))

    @property
    def runs(self) -> int:
        """The most that any point has."""
        return self.cube.manifest.runs

    @property
    def recipe(self) -> dict[str, Any]:
        return self.cube.manifest.recipe

    @property
    def variables(self) -> list[str]:
        return list(self.cube.manifest.variables)

    @cached_property
    def axes(self) -> dict[str, NDArray[Any]]:
        """Numbers are sorted. Names (as objects) and booleans keep the order in which they were written."""
        stored = {name: as_coordinate(values) for name, values in self.cube.manifest.axes.items()}
        return {name: np.sort(values) if values.dtype.kind == "f" else values for name, values in stored.items()}

    @cached_property
    def runs_wanted(self) -> NDArray[np.int64]:
        """(*axes): the runs that each point has when it is finished."""
        manifest = self.cube.manifest
        return np.asarray(self.in_sorted_order(manifest.runs_at.reshape(manifest.grid_shape), 0))

    @cached_property
    def runs_done(self) -> NDArray[np.int64]:
        """(decider, *axes), failed runs included."""
        return np.asarray(self.in_sorted_order(runs_done(self.cube)))

    @cached_property
    def thresholds(self) -> dict[str, NDArray[np.float64]]:
        """The calibrated thresholds and their standard errors, as (decider, *axes), if there are any."""
        return {name: self.in_sorted_order(array) for name, array in threshold_surfaces(self.cube.manifest).items()}

    @cached_property
    def right(self) -> NDArray[np.bool_]:
        """(components, hypotheses): the right answers. A truth that is no candidate has none."""
        rows = [np.isin(np.arange(len(self.hypotheses)), answers) for answers in self.recipe["right"]]
        return np.array(rows, bool).reshape(len(rows), len(self.hypotheses))

    @cached_property
    def surface(self) -> Surface:
        return Surface(*(self.in_sorted_order(array) for array in reduce_surface(self.cube)))

    def in_sorted_order(self, array: Any, first_axis: int = 1) -> Any:
        for axis, values in enumerate(self.cube.manifest.axes.values(), first_axis):
            if isinstance(values[0], float) and values != sorted(values):
                array = array[(slice(None),) * axis + (np.argsort(values),)]
        return array

    def point(self, position: int) -> dict[str, Any]:
        indices = np.unravel_index(position, self.cube.manifest.grid_shape)
        return {name: values.item(index) for (name, values), index in zip(self.axes.items(), indices, strict=True)}

    def read(self, block: Block, slot: Slot) -> NDArray[Any]:
        """One chunk, checked. A decider that lacks the variable has the fill value throughout."""
        values = self.cube.read(block, slot)
        return values if slot.variable not in self._recoding else self._recoding[slot.variable][values]

    @cached_property
    def _recoding(self) -> dict[str, NDArray[np.int16]]:
        tables = {}
        for variable, dimension in NAMED_BY.items():
            stored, shown = self.cube.manifest.labels.get(dimension, []), self.labels.get(dimension, [])
            if stored != shown:
                tables[variable] = np.array(
                    [*(shown.index(name) if name in shown else -1 for name in stored), -1], "i2"
                )
        return tables

    def block_data(
        self, variables: Sequence[str], *, deciders: Sequence[int] | None = None, points: Sequence[int] | None = None
    ) -> Iterator[BlockData]:
        """All tiles of one range of runs come before the next range. Memory holds one block at a time."""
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
                chunks = [self.read(block, slot)[rows, : len(runs)] for slot in slots]
                values[name] = np.stack(chunks) if by_decider else chunks[0]
                counted = [slot if manifest.has(slot) else Slot("distance", slot.decider) for slot in slots]
                done = np.minimum(done, [self.cube.done(block, slot)[rows] for slot in counted])
            yield BlockData(runs, tiles[block[:-1]][rows], values, np.arange(len(runs)) < done[..., None])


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
