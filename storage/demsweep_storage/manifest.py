"""The *manifest*: what a cube holds, and how it is cut into blocks.

The grid is cut into *tiles*, which are boxes of points, and the runs into ranges. A *block* is one tile with one range.
It has a *chunk*, one file, for each variable and decider, with a *row* for each point of the tile. A point's *position*
is its flat index in the grid, and a *cell* is one run of one decider at one point.

Take a grid of shape (4, 3), with `tile = [2, 3]` and `block_runs = 64`. The block (1, 0, 2) has the positions 6 to 11
and the runs 128 to 191. Its chunk for `Slot("distance", 0)` has the shape (6, 64), and the key "distance/c/0/1/0/2".
"""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from functools import cached_property
from itertools import chain, product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep_storage.errors import InputError
from demsweep_storage.spellings import SPELLINGS, USUAL, Spelling

FORMAT = 3
"""The format that this release writes, and the newest that it reads."""

SUBGROUP = "demsweep"
"""The zarr group of the cube's own files, and of the variables `demsweep/NAME`, which plain xarray does not show."""

SURFACE = ("dem", "stderr")
"""The summary arrays (decider, *axes) that every cube has: the mean loss and its standard error."""
TAG_LENGTH = 16  # hexadecimal digits

Block = tuple[int, ...]
"""The index of a tile along each axis, then that of a range of runs."""

Labels = list[Any] | range
"""Names or numbers, or `range(n)` for a dimension that has only a length."""


class Slot(NamedTuple):
    """Which chunk of a block: a variable, and a decider's index unless the deciders share the variable."""

    variable: str
    decider: int | None = None


@dataclass(frozen=True)
class Variable:
    """An array with a value for each run, at each point of the grid."""

    dtype: str
    """numpy's name of a bool, int, uint, float or complex type."""
    by_decider: bool
    dims: tuple[str, ...] = ()
    """The dimensions of one run's value. Their labels are the manifest's."""
    only: list[int] | None = None
    """The indices of the deciders that have the variable, if not all do."""

    def __post_init__(self) -> None:
        dtype = np.dtype(self.dtype)
        if dtype.kind not in "biufc" or dtype.itemsize > (16 if dtype.kind == "c" else 8):
            raise InputError(f"A cube cannot store the type {dtype}. Return booleans, or numbers of up to 64 bits.")

    @property
    def fill(self) -> Any:
        return fill_value(self.dtype)


def fill_value(dtype: str) -> Any:
    """What stands where there is no value: a positive NaN, -1, the greatest unsigned integer, or False."""
    kind = np.dtype(dtype).kind
    return np.iinfo(dtype).max if kind == "u" else {"b": False, "i": -1, "f": math.nan, "c": complex(math.nan, 0)}[kind]


@dataclass(frozen=True)
class Manifest:
    """The description of a cube: its dimensions, its variables and the size of its chunks. See storage/FORMAT.md."""

    axes: dict[str, list[Any]]
    """The values of each axis of the grid. Those of one axis are all numbers, all names or all booleans."""
    deciders: list[str]
    revisions: list[int]
    """A counter for each decider, which rises when it is redone. Cells of another revision no longer count."""
    runs: int
    labels: dict[str, Labels]
    """The coordinates of the variables' own dimensions, such as `{"hypothesis": ["H0", "H1"]}`."""
    variables: dict[str, Variable]
    tile: list[int]
    """The length of a tile along each axis."""
    block_runs: int
    """The runs of a block."""
    files: list[str]
    """The digests of the attached files."""
    recipe: dict[str, Any]
    """The spec and all else that says how the cells are made. In this package, only `migration` looks inside."""
    surfaces: list[str] = field(default_factory=list)
    """Arrays (decider, *axes) besides `dem` and `stderr`."""
    point_runs: list[list[int]] | None = None
    """The runs by decider and position in the grid, where they may differ. `runs` is then the greatest."""
    spellings: dict[str, str] = field(default_factory=dict)
    """By array, the spelling of chunks' keys where it is not the usual. `create_cube` and `Writer.grow` choose it."""
    columns: dict[str, dict[str, list[Any]]] = field(default_factory=dict)
    """For an axis that lists settings, the rows of a table, `{axis: {column: [its value in each row]}}`.

    A point has a value for each of these columns in place of one for the axis.
    """
    shuffles_integers: bool = True
    """Whether the chunks of wide integers are compressed by Blosc. Cubes of earlier formats use zstd for all."""
    format: int = field(default=FORMAT, init=False, compare=False)
    """The format of `text`. A manifest that `dataclasses.replace` makes is of the present format."""

    @cached_property
    def text(self) -> str:
        """The manifest as JSON."""
        document = {member.name: getattr(self, member.name) for member in fields(self)}
        if not self.columns:
            del document["columns"]
        document["labels"] = {dim: _labels_as_json(labels) for dim, labels in self.labels.items()}
        document["variables"] = {name: asdict(variable) for name, variable in self.variables.items()}
        return json.dumps(document, separators=(",", ":"))

    def stored_as(self, text: str, format: int) -> "Manifest":
        """An equal manifest that has this text, and so the digest and the tag by which a cube's files know it."""
        manifest = replace(self)
        vars(manifest).update(text=text, format=format)
        return manifest

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def tag(self) -> str:
        """The short name by which markers and later manifests refer to this one."""
        return self.digest[:TAG_LENGTH]

    @classmethod
    def from_text(cls, text: str) -> "Manifest":
        document = json.loads(text)
        del document["format"]
        for dim, labels in document["labels"].items():
            document["labels"][dim] = range(labels) if isinstance(labels, int) else labels
        for name, variable in document["variables"].items():
            document["variables"][name] = Variable(**variable | {"dims": tuple(variable["dims"])})
        return cls(**document)

    @property
    def arrays(self) -> list[str]:
        """The names of all the cube's zarr arrays: surfaces, variables and coordinates."""
        return [
            *SURFACE,
            "decider",
            *self.surfaces,
            *self.variables,
            *self.labels,
            *self.axes,
            *chain(*self.columns.values()),
        ]

    @property
    def public_variables(self) -> dict[str, Variable]:
        """The variables that plain xarray shows."""
        return {name: variable for name, variable in self.variables.items() if not name.startswith(f"{SUBGROUP}/")}

    @cached_property
    def forms(self) -> dict[str, str]:
        """For each variable, a short digest of its type, dimensions and labels, which give its bytes their meaning."""
        forms = {}
        for name, variable in self.variables.items():
            form = [variable.dtype, *([dim, _labels_as_json(self.labels[dim])] for dim in variable.dims)]
            forms[name] = hashlib.sha256(json.dumps(form).encode()).hexdigest()[:TAG_LENGTH]
        return forms

    @property
    def grid_shape(self) -> tuple[int, ...]:
        return tuple(len(values) for values in self.axes.values())

    @property
    def cells(self) -> int:
        """The runs of all deciders over the whole grid."""
        return int(self.runs_wanted.sum())

    def cells_of(self, decider: int | None) -> int:
        """The runs of one decider over the whole grid, or with None, those of a variable that the deciders share."""
        return int(self.runs_of(decider).sum())

    @cached_property
    def runs_wanted(self) -> NDArray[np.int64]:
        """(deciders, points): the runs that each decider has at each point when the sweep is finished."""
        runs = np.array(self.runs if self.point_runs is None else self.point_runs, np.int64)
        return np.broadcast_to(runs, (len(self.deciders), math.prod(self.grid_shape)))

    @cached_property
    def runs_at(self) -> NDArray[np.int64]:
        """(points,): the most runs of any decider. A variable that the deciders share has so many."""
        return np.asarray(self.runs_wanted.max(axis=0, initial=0))

    def runs_of(self, decider: int | None) -> NDArray[np.int64]:
        """(points,): the runs of one decider, or with None, those of a variable that the deciders share."""
        return self.runs_at if decider is None else np.asarray(self.runs_wanted[decider])

    def with_runs(self, runs: NDArray[np.int64]) -> "Manifest":
        """The manifest with these counts of runs, (deciders, points)."""
        return replace(self, runs=int(runs.max()), point_runs=runs.tolist())

    @property
    def run_ranges(self) -> int:
        """The number of ranges into which the runs are cut."""
        return -(-self.runs // self.block_runs)

    def tiles(self) -> list[tuple[int, ...]]:
        """Every tile, as its index along each axis."""
        counts = [-(-size // step) for size, step in zip(self.grid_shape, self.tile, strict=True)]  # rounded up
        return list(product(*map(range, counts)))

    def blocks(self) -> Iterator[Block]:
        """The blocks that have runs. Early runs come first, so that an unfinished sweep covers the whole grid."""
        runs_by_tile = {tile: int(self._runs_of_rows(tile).max()) for tile in self.tiles()}
        for index in range(self.run_ranges):
            runs_by_tile = {tile: runs for tile, runs in runs_by_tile.items() if runs > index * self.block_runs}
            yield from ((*tile, index) for tile in runs_by_tile)

    def blocks_of(self, decider: int | None) -> int:
        """The number of blocks in which a decider has runs, or with None, any decider."""
        return sum(-(-int(self._runs_of_rows(tile, decider).max()) // self.block_runs) for tile in self.tiles())

    def slots(self) -> list[Slot]:
        """The chunks that a block has."""
        return [
            Slot(name, decider)
            for name, variable in self.variables.items()
            for decider in (range(len(self.deciders)) if variable.by_decider else [None])
            if self.has(Slot(name, decider))
        ]

    def has(self, slot: Slot) -> bool:
        """Whether the cube has this variable for this decider."""
        variable = self.variables.get(slot.variable)
        if variable is None or variable.by_decider != (slot.decider is not None):
            return False
        if slot.decider is None:
            return True
        return slot.decider in (range(len(self.deciders)) if variable.only is None else variable.only)

    def revision(self, slot: Slot) -> int:
        return 0 if slot.decider is None else self.revisions[slot.decider]

    def run_range(self, block: Block) -> range:
        return range(block[-1] * self.block_runs, min(self.runs, (block[-1] + 1) * self.block_runs))

    def positions(self, tile: tuple[int, ...]) -> NDArray[np.intp]:
        """The flat position in the grid of each of a tile's rows, or -1 where the tile overhangs the grid."""
        if tile not in self._positions:
            self._positions[tile] = self._find_positions(tile)
            self._positions[tile].flags.writeable = False
        return self._positions[tile]

    @cached_property
    def _positions(self) -> dict[tuple[int, ...], NDArray[np.intp]]:
        return {}

    def _find_positions(self, tile: tuple[int, ...]) -> NDArray[np.intp]:
        if not self.axes:
            return np.zeros(1, np.intp)
        indices = np.indices(self.tile).reshape(len(self.tile), -1) + np.multiply(tile, self.tile)[:, None]
        inside = (indices < np.array(self.grid_shape)[:, None]).all(axis=0)
        return np.where(inside, np.ravel_multi_index(tuple(indices), self.grid_shape, mode="clip"), -1)

    def point(self, position: int) -> dict[str, Any]:
        """The grid point at a flat position, as a value for each axis, or for each column of listed settings."""
        indices = zip(self.axes, np.unravel_index(position, self.grid_shape), strict=True)
        return {name: values[index] for axis, index in indices for name, values in self._columns_along(axis).items()}

    def values_along(self, axis: str) -> list[dict[str, Any]]:
        """For each index on an axis, its part of a point: the axis's value, or a row of listed settings."""
        columns = self._columns_along(axis)
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]

    def indices_of(self, point: Mapping[str, Any]) -> list[int]:
        """A point's index on each axis."""
        return [
            self.values_along(axis).index({name: point[name] for name in self._columns_along(axis)})
            for axis in self.axes
        ]

    def _columns_along(self, axis: str) -> dict[str, list[Any]]:
        """The values along an axis, by name: those of its columns if it lists settings, and otherwise its own."""
        return self.columns.get(axis) or {axis: self.axes[axis]}

    def wanted(self, block: Block, decider: int | None = None) -> NDArray[np.int64]:
        """(points of a tile,): the runs in each row of a finished chunk, of a decider or, with None, a shared one."""
        beyond_start = self._runs_of_rows(block[:-1], decider) - block[-1] * self.block_runs
        return np.minimum(np.maximum(beyond_start, 0), self.block_runs)

    def _runs_of_rows(self, tile: tuple[int, ...], decider: int | None = None) -> NDArray[np.int64]:
        """(points of a tile,): each row's runs over all blocks, or 0 where the tile overhangs the grid."""
        positions = self.positions(tile)
        return np.where(positions >= 0, self.runs_of(decider)[positions], 0)

    @property
    def tile_points(self) -> int:
        return math.prod(self.tile)

    def chunk_shape(self, variable: str) -> tuple[int, ...]:
        """A chunk's shape in memory: (points of a tile, runs of a block, *elements)."""
        return (self.tile_points, self.block_runs, *(len(self.labels[dim]) for dim in self.variables[variable].dims))

    def is_shuffled(self, variable: str) -> bool:
        """Whether a variable's chunks are compressed by Blosc, with a shuffle of their bits, and not by zstd."""
        dtype = np.dtype(self.variables[variable].dtype)
        has_values = all(self.chunk_shape(variable))
        return self.shuffles_integers and dtype.kind in "iu" and has_values

    def chunk_key(self, block: Block, slot: Slot) -> str:
        """The key of a chunk's file in the store."""
        decider_index = [] if slot.decider is None else [slot.decider]
        element_indices = [0] * len(self.variables[slot.variable].dims)
        return self.spelling(slot.variable).key(slot.variable, [*decider_index, *block, *element_indices])

    def spelling(self, array: str) -> Spelling:
        return SPELLINGS[self.spellings.get(array, USUAL)]


def _labels_as_json(labels: Labels) -> list[Any] | int:
    return len(labels) if isinstance(labels, range) else labels
