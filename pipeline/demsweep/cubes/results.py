"""`Results`, the read-only view of a cube that every question uses. None of the study's code is run.

A cube's manifest describes its axes and variables, and holds the recipe, a dict that records how the runs were made
(storage/FORMAT.md lists its keys). A variable has a value for each run, and may have element dimensions: those of an
array that the user's code returned. Runs are stored in blocks, each a tile of grid points by a range of runs. A chunk
is one block of one variable and decider, which a `Slot` names, and has a row for each point of the tile.

A cube grows by appending, so its axes are stored in the order in which their values were added. `Results` shows them
sorted, and a position here is a flat index into that sorted grid.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.applying import applicable_cells
from demsweep.cubes.batches import Batches, batches_of
from demsweep.cubes.clusters import clusters_of
from demsweep.cubes.settings import Settings, columns_of, labels_of
from demsweep.cubes.surface import Surface, reduce_surface, runs_done
from demsweep.cubes.thresholds import threshold_surfaces
from demsweep.errors import DemsweepWarning
from demsweep.spec.names import NAMED_BY, RUN_ID
from demsweep.spec.rows import expand_settings
from demsweep_storage import wording
from demsweep_storage.cube import Cube, open_cube
from demsweep_storage.hierarchy import as_coordinate
from demsweep_storage.manifest import Block, Labels, Slot, Variable
from demsweep_storage.stores import Location, open_store

TRUTHS_AND_DECISIONS = ("truth_value", "decision_value", "truth_label", "decision_label")

Elements = dict[str, NDArray[Any]]
"""The labels along each dimension of one run's array, such as {"term": array(["intercept", "slope"])}."""


@dataclass(frozen=True)
class BlockData:
    """Some variables' values in one block, checked against their checksums."""

    runs: range
    points: NDArray[np.intp]
    """Flat positions in the sorted grid."""
    values: dict[str, NDArray[Any]]
    """By variable: (deciders, points, runs), or (points, runs) if it is shared, and then its element dimensions.

    Runs that are not done hold the variable's fill value.
    """
    done: NDArray[np.bool_]
    """(deciders, points, runs): where every one of the variables is done."""


@dataclass(frozen=True)
class OwnMeasure:
    """A measure that the user named: the mean of an output, or of what a function of theirs gives for each run."""

    variable: str
    title: str
    root: bool = False
    """Whether the measure is the square root of that mean."""
    better: str | None = None
    is_output: bool = False


@dataclass(frozen=True)
class Derived:
    """A measure whose values are not in the cube, but were computed from its variables."""

    measure: OwnMeasure
    variable: Variable
    labels: Mapping[str, Labels]
    needs: Sequence[str]
    """The variables that it was computed from."""
    read: Callable[[Block, int], NDArray[Any]]
    """The function that gives its chunk for a block and a decider."""


@dataclass(frozen=True)
class Results:
    """A cube as it was when opened, with its axes of numbers sorted."""

    cube: Cube
    derived: Mapping[str, Derived] = field(default_factory=dict)
    """The measures that a question brought as functions, by name."""

    @property
    def location(self) -> str:
        return self.cube.store.location

    @property
    def errors(self) -> Literal["independent", "clusters", "repeats"]:
        """How the runs depend on each other: not at all, within clusters, or as repeats of a search for rare errors."""
        return self.recipe["errors"]  # type: ignore[no-any-return]

    @cached_property
    def batches(self) -> Batches | None:
        """The runs that went through the user's code together, and so may be alike, or else the stated clusters."""
        return batches_of(self.cube.manifest) or clusters_of(self.cube.manifest)

    @property
    def keeps_runs(self) -> bool:
        """Whether there are single runs. A repeat of a search keeps only the chances of truths and decisions."""
        return self.errors != "repeats"

    @property
    def spec(self) -> dict[str, Any]:
        """The spec as it was given. It is empty for results that were made elsewhere."""
        return dict(self.recipe.get("spec", {}))

    @property
    def deciders(self) -> list[str]:
        return self.cube.manifest.deciders

    @property
    def hypotheses(self) -> list[str]:
        """The names that `decision` indexes. There are none in a world whose decisions are no names."""
        return list(self.labels.get("hypothesis", []))

    @property
    def components(self) -> list[str]:
        """The names that `component` indexes. There are none in a world whose truth is no name."""
        return list(self.labels.get("truth", []))

    @property
    def candidates(self) -> list[str]:
        """The hypotheses, if they were listed before any run. A world's are only the names that turned up."""
        return [] if self.recipe["scenario"] == "world" else self.hypotheses

    @cached_property
    def labels(self) -> dict[str, Any]:
        """The labels of each dimension.

        Names are stored in the order in which they turned up, and read in a fixed one.
        """
        names = {dim: order for dim, order in self.recipe["names"].items() if dim in NAMED_BY.values()}
        return {**self.cube.manifest.labels, **names}

    @cached_property
    def own_measures(self) -> dict[str, OwnMeasure]:
        """The user's measures, by name: outputs, the spec's `measures`, and those that a question brought."""
        measures = {name: OwnMeasure(name, name, is_output=True) for name in self.outputs}
        for name, entry in self.recipe["measures"].items():
            measures[name] = OwnMeasure(name, entry["label"] or name, entry["root"], entry["better"])
        return measures | {name: derived.measure for name, derived in self.derived.items()}

    @cached_property
    def elements(self) -> dict[str, Elements]:
        """For each of the user's arrays, the labels that it really has, in the order in which they are shown."""
        names = [*TRUTHS_AND_DECISIONS, *self.outputs, *self.recipe["measures"], *self._derived]
        return {name: self._elements_of(name) for name in names if name in self.variables}

    def _elements_of(self, variable: str) -> Elements:
        stated, elements = self.recipe["arrays"].get(variable, {}).get("labels", {}), {}
        for dim, stored in self.stored_labels(variable).items():
            order = self.shown_order(dim, stored)
            if dim in stated and len(present := set(stated[dim])) < len(stored):
                order = order[[stored[position] in present for position in order]]
            elements[dim] = as_coordinate(stored)[order]
        return elements

    def shown_order(self, dim: str, labels: Labels) -> NDArray[np.intp]:
        """The positions of some labels of an array's dimension, in the order in which they are shown."""
        if (values := as_coordinate(labels)).dtype.kind in "iuf":
            return np.argsort(values, kind="stable")
        ranks = {label: rank for rank, label in enumerate(self.recipe["names"].get(dim, ()))}
        return np.argsort([ranks.get(label, len(ranks)) for label in labels], kind="stable")

    def stored_labels(self, variable: str) -> Mapping[str, Labels]:
        """The labels of each of a variable's own dimensions, in the order of its chunks."""
        if variable in self._derived:
            return self._derived[variable].labels
        return {dim: self.cube.manifest.labels[dim] for dim in self.variables[variable].dims}

    def given_dtype(self, variable: str, decider: int | None = None) -> np.dtype[Any]:
        """The type that the user's code returned, which may differ from the stored one."""
        dtypes = self.recipe["arrays"].get(variable, {}).get("dtypes", {})
        dtype: str = dtypes.get("" if decider is None else self.deciders[decider], self.variables[variable].dtype)
        return np.dtype(dtype)

    @property
    def outputs(self) -> dict[str, list[str]]:
        """By output, the deciders that give it. Each output is a variable of its name."""
        return dict(self.recipe["outputs"])

    @property
    def statistics(self) -> dict[str, dict[str, str]]:
        """For each decider that is a statistic, its decisions `below` and `above` the threshold."""
        return dict(self.recipe["statistics"])

    def title(self, name: str, *, of: str = "axes") -> str:
        """The label for people of an axis, or with `of="deciders"` of a decider."""
        return str(self.recipe["titles"][of].get(name, name))

    def has(self, variable: str, decider: int) -> bool:
        """Whether the decider with this index has this variable of its own."""
        described = self.variables.get(variable)
        return bool(described and described.by_decider and (described.only is None or decider in described.only))

    def lacks_runs(self, variable: str, deciders: Sequence[int]) -> bool:
        """Whether a variable lacks runs whose distances are done, as it does while it is being added to a cube."""
        if variable in self._derived:
            return any(self.lacks_runs(name, deciders) for name in self._derived[variable].needs)
        manifest = self.cube.manifest
        slots = filter(manifest.has, (Slot(variable, decider) for decider in (None, *deciders)))
        measured: dict[int | None, int] = {index: self.cube.count(Slot("distance", index)) for index in deciders}
        measured[None] = max(measured.values(), default=0)
        return any(self.cube.count(slot) < measured[slot.decider] for slot in slots)

    def first_runs(self, runs: int) -> "Results":
        """These results cut short, for questions that read the runs.

        `surface` is not cut, since it sums whole blocks.
        """
        manifest = self.cube.manifest
        point_runs = manifest.point_runs and np.minimum(manifest.runs_wanted, runs).tolist()
        manifest = replace(manifest, runs=runs, point_runs=point_runs)
        return Results(replace(self.cube, manifest=manifest), self.derived)

    @property
    def runs(self) -> int:
        """The most runs that any decider has at any point."""
        return self.cube.manifest.runs

    @property
    def recipe(self) -> dict[str, Any]:
        return self.cube.manifest.recipe

    @property
    def block_runs(self) -> int:
        return self.cube.manifest.block_runs

    @cached_property
    def variables(self) -> dict[str, Variable]:
        return self.cube.manifest.variables | {name: derived.variable for name, derived in self._derived.items()}

    @cached_property
    def _derived(self) -> dict[str, Derived]:
        """The entries of `derived`, by the name of their variable."""
        return {derived.measure.variable: derived for derived in self.derived.values()}

    @cached_property
    def axes(self) -> dict[str, NDArray[Any]]:
        """The values of each axis.

        Numbers are sorted, and names and booleans keep the order in which they were written. Any listed settings come
        first, as one axis whose labels are `Setting`s.
        """
        manifest = self.cube.manifest
        stored = {
            name: labels_of(manifest.columns[name]) if name in manifest.columns else as_coordinate(values)
            for name, values in manifest.axes.items()
        }
        return {name: values[self._orders.get(name, slice(None))] for name, values in stored.items()}

    @cached_property
    def _orders(self) -> dict[str, NDArray[np.intp]]:
        """For each axis that is not stored as it is shown, the stored positions in the order of showing."""
        manifest = self.cube.manifest
        orders = {
            name: self.shown_order(name, values)
            for name, values in manifest.axes.items()
            if name in manifest.columns or type(values[0]) in (int, float)
        }
        return {name: order for name, order in orders.items() if (np.diff(order) < 0).any()}

    @cached_property
    def rows(self) -> Settings | None:
        """The listed settings, the grid points that the spec lists row by row, or None. They are the first axis."""
        return next((Settings.of(dim, columns_of(self.axes[dim])) for dim in self.cube.manifest.columns), None)

    def rows_at(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        """The distinct rows of the listed settings that these flat positions in the sorted grid belong to."""
        return np.unique(positions // math.prod(self.cube.manifest.grid_shape[1:]))

    def where_settings(self, positions: NDArray[np.intp]) -> dict[str, NDArray[Any]]:
        """A `where` that keeps the listed settings of these positions in the grid."""
        dimension, labels = next(iter(self.axes.items()))
        return {dimension: labels[self.rows_at(positions)]}

    @property
    def grid_names(self) -> list[str]:
        """The names by which points can be chosen: the columns of any settings, and the axes."""
        return [*(self.rows.columns if self.rows else ()), *self.axes]

    @cached_property
    def runs_wanted(self) -> NDArray[np.int64]:
        """(decider, *axes): the runs that each has when it is finished. They are always the first ones."""
        manifest = self.cube.manifest
        return np.asarray(self.in_sorted_order(manifest.runs_wanted.reshape(-1, *manifest.grid_shape)))

    @property
    def has_stopping(self) -> bool:
        """Whether a sweep's targets have decided how many runs each decider has at each point."""
        return bool(self.spec) and self.cube.manifest.point_runs is not None

    @cached_property
    def runs_done(self) -> NDArray[np.int64]:
        """(decider, *axes): the runs that are done, failed ones included."""
        return np.asarray(self.in_sorted_order(runs_done(self.cube)))

    @property
    def runs_left_out(self) -> NDArray[np.int64]:
        """(decider, *axes): the runs that are done, and failed or have no loss."""
        return np.where(self.applies, self.runs_done - self.surface.runs - self.gaps, 0).clip(0)

    @cached_property
    def gaps(self) -> NDArray[np.int64]:
        """(*axes): how many of `runs_wanted` are only padding, for ids that an imported table has at other points."""
        shape = self.cube.manifest.grid_shape
        return np.asarray(self.in_sorted_order(np.reshape(self.recipe.get("gaps") or np.zeros(shape, int), shape), 0))

    @cached_property
    def applies(self) -> NDArray[np.bool_]:
        """(decider, *axes): False where `NotApplicable` was raised. Such a cell is finished, and has no runs."""
        return np.asarray(self.in_sorted_order(self._applies[:-1].reshape(-1, *self.cube.manifest.grid_shape)))

    @property
    def cause_of_empty_cells(self) -> str:
        """Why `applies` is False, as the subject of a sentence."""
        return "A lack of rows in the table" if "origin" in self.recipe else "NotApplicable"

    @cached_property
    def _applies(self) -> NDArray[np.bool_]:
        return applicable_cells(self.cube.manifest)

    def runs_available(self, block: Block, slot: Slot, decider: int | None) -> NDArray[np.int64]:
        """For each row of a chunk, its leading runs that are done, or 0 where this decider does not apply."""
        applies = self._applies[-1 if decider is None else decider, self.cube.manifest.positions(block[:-1])]
        return np.where(applies, self.cube.done(block, slot), 0)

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
        """DEM, its stderr and its number of runs, each as (decider, *axes)."""
        return Surface(*(self.in_sorted_order(array) for array in reduce_surface(self.cube)))

    def in_sorted_order(self, array: Any, first_axis: int = 1) -> Any:
        """An array whose grid axes begin at `first_axis`, taken from their stored order to the one that is shown."""
        for axis, name in enumerate(self.cube.manifest.axes, first_axis):
            if name in self._orders:
                array = array[(slice(None),) * axis + (self._orders[name],)]
        return array

    def point(self, position: int) -> dict[str, Any]:
        """The value of each axis and column at a flat position in the sorted grid."""
        indices = np.unravel_index(position, self.cube.manifest.grid_shape)
        return expand_settings(
            {name: values.item(index) for (name, values), index in zip(self.axes.items(), indices, strict=True)}
        )

    def read(self, block: Block, slot: Slot) -> NDArray[Any]:
        """One chunk, checked. A decider that lacks the variable has the fill value throughout."""
        if slot.variable in self._derived:
            return self._derived[slot.variable].read(block, slot.decider or 0)
        values = self.cube.read(block, slot)
        return values if slot.variable not in self._recoding else self._recoding[slot.variable][values]

    @cached_property
    def _recoding(self) -> dict[str, NDArray[np.int16]]:
        """A lookup table from stored codes to shown ones, for each variable whose names are shown in another order.

        Each table ends in -1, so that the code -1, which stands for no name, stays as it is.
        """
        tables = {}
        for variable, dimension in NAMED_BY.items():
            stored, shown = self.cube.manifest.labels.get(dimension, []), self.labels.get(dimension, [])
            if stored != shown:
                tables[variable] = np.array(
                    [*(shown.index(name) if name in shown else -1 for name in stored), -1], "i2"
                )
        return tables

    def block_data(
        self,
        variables: Sequence[str],
        deciders: Sequence[int],
        points: NDArray[np.intp],
        elements: Elements,
        most_runs: NDArray[np.int64] | None = None,
    ) -> Iterator[BlockData]:
        """The blocks, one at a time. All tiles of one range of runs come before the next range.

        `elements` picks labels along the dimensions of the user's arrays. `most_runs` is as in `blocks_at`.
        """
        manifest = self.cube.manifest
        picks = {name: self._picks(name, elements) for name in variables}
        for block, rows, positions in self.blocks_at(points, most_runs):
            runs, values = manifest.run_range(block), {}
            for name in variables:
                by_decider = self.variables[name].by_decider
                slots = [Slot(name, index) for index in deciders] if by_decider else [Slot(name)]
                chunks = [_take_elements(self.read(block, slot)[rows, : len(runs)], picks[name]) for slot in slots]
                values[name] = np.stack(chunks) if by_decider else chunks[0]
            done = np.array([self.done_in_all(block, variables, decider)[rows] for decider in deciders])
            is_done = np.arange(len(runs)) < done[..., None]
            if self.recipe.get("gaps"):
                is_done &= self.read(block, Slot(RUN_ID))[rows, : len(runs)] >= 0
            yield BlockData(runs, positions, values, is_done)

    def blocks_at(
        self, points: NDArray[np.intp], most_runs: NDArray[np.int64] | None = None
    ) -> Iterator[tuple[Block, NDArray[np.intp], NDArray[np.intp]]]:
        """Yield each block that holds some of these `points`, with their rows in it and their sorted positions.

        `most_runs` gives the runs to read at each position. A block that begins past that in all those rows is skipped.
        """
        manifest = self.cube.manifest
        stored = np.arange(math.prod(manifest.grid_shape)).reshape(manifest.grid_shape)
        # A row of a tile that overhangs the grid has the position -1, which picks the entry that is appended here.
        sorted_position = np.append(np.argsort(self.in_sorted_order(stored, 0).ravel()), -1)
        wanted = np.append(np.isin(stored.ravel(), points), False)
        tiles = {tile: sorted_position[manifest.positions(tile)] for tile in manifest.tiles()}
        for block in manifest.blocks():
            if len(rows := np.flatnonzero(wanted[tiles[block[:-1]]])):
                positions = tiles[block[:-1]][rows]
                if most_runs is None or most_runs[positions].max() > block[-1] * manifest.block_runs:
                    yield block, rows, positions

    def done_in_all(self, block: Block, variables: Sequence[str], decider: int) -> NDArray[np.int64]:
        """For each row of a block, how many runs are done in all of these variables.

        A variable that the decider lacks counts as done wherever its `distance` is.
        """
        names: list[str] = []
        for name in variables:
            names += self._derived[name].needs if name in self._derived else [name]
        slots = {Slot(name, decider if self.variables[name].by_decider else None) for name in names}
        slots = {slot if self.cube.manifest.has(slot) else Slot("distance", decider) for slot in slots}
        counts = [self.runs_available(block, slot, decider) for slot in slots]
        # A shared variable, such as the truth, may have more runs than this decider.
        return np.asarray(np.min([*counts, self.cube.manifest.wanted(block, decider)], axis=0))

    def _picks(self, variable: str, elements: Elements) -> dict[int, NDArray[np.intp]]:
        """By axis of a chunk, the positions to take, where these are not all in their stored order."""
        picks = {}
        for axis, (dim, labels) in enumerate(self.stored_labels(variable).items(), 2):
            if variable in self.elements and dim in elements:
                positions = positions_in(as_coordinate(labels), elements[dim])
                if not np.array_equal(positions, np.arange(len(labels))):
                    picks[axis] = positions
        return picks


def _take_elements(chunk: NDArray[Any], picks: Mapping[int, NDArray[np.intp]]) -> NDArray[Any]:
    for axis, positions in picks.items():
        chunk = chunk.take(positions, axis)
    return chunk


def positions_in(labels: NDArray[Any], wanted: NDArray[Any]) -> NDArray[np.intp]:
    """The position of each wanted label among `labels`, or -1."""
    if np.array_equal(labels, wanted):
        return np.arange(len(labels))
    positions = {label: position for position, label in enumerate(labels.tolist())}
    return np.array([positions.get(label, -1) for label in wanted.tolist()], np.intp)


def open_results(location: Location) -> Results:
    """Open a cube for questions, with a warning if it is damaged."""
    cube = open_cube(open_store(location))
    if cube.damage:
        first = cube.damage[0]
        warnings.warn(
            f"{cube.store.location} is damaged: {first.key} {first.problem}. Damaged cells are left out; "
            f"{wording.command('resume')} mends them.",
            DemsweepWarning,
            stacklevel=3,
        )
    return Results(cube)
