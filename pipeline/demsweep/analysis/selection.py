"""Which deciders and grid points a question is about."""

import math
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.arguments import index_of, listed, names_in
from demsweep.analysis.conditions import Where, indices_on, rows_where
from demsweep.analysis.groups import Groups
from demsweep.analysis.named import Named
from demsweep.cubes.results import Elements, Results, positions_in
from demsweep.cubes.settings import Settings
from demsweep.errors import DemsweepWarning, InputError, suggest

__all__ = ["Selection", "Where", "indices_on", "listed", "select"]


@dataclass(frozen=True, eq=False)
class Selection:
    """Its dimensions are `decider` and `point`. Points are averaged into `group`s, of one point each without `over`."""

    results: Results
    deciders: list[int]
    axes: dict[str, NDArray[Any]]
    """Those that are not averaged over."""
    groups: Groups
    """For each point of `axes`, the flat positions in the grid that are averaged into it."""
    settings: Named | None = None
    """(decider, point). If one decider's settings compete in place of deciders: the position of each in the grid."""
    elements: Elements = field(default_factory=dict)
    """The labels that `where` chose along dimensions of the user's arrays."""
    pooled: tuple[str, ...] = ()
    """The dimensions of the user's arrays that are averaged over."""
    rows: Settings | None = None
    """The listed settings along the first of `axes`, with the columns that are not averaged over."""

    @property
    def names(self) -> list[str]:
        return [self.results.deciders[index] for index in self.deciders]

    @property
    def points(self) -> NDArray[np.intp]:
        return self.groups.points

    @property
    def group_size_at_points(self) -> Named:
        """The size of each point's group. It is one number where all are alike."""
        sizes = self.groups.sizes
        return Named(int(sizes[0])) if (sizes == sizes[0]).all() else Named(sizes[self.groups.by_place], "point")

    @property
    def averages(self) -> bool:
        return self.groups.largest > 1

    def values_of(self, name: str) -> NDArray[Any] | None:
        """Those of an axis, or the distinct ones of a column. None if it is neither, or is averaged over."""
        return self.rows.columns[name].values if self.rows and name in self.rows.columns else self.axes.get(name)

    @cached_property
    def most_runs(self) -> int:
        return int(self.take(self.results.runs_wanted).max())

    def places(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        """Where these positions of the grid stand in `points`."""
        return self._order[np.searchsorted(self._sorted, positions)]

    def take(self, surface: NDArray[Any]) -> NDArray[Any]:
        """(deciders, points), from an array over all deciders and axes."""
        flat = surface.reshape(len(surface), -1)
        return np.asarray(flat[np.array(self.deciders)[:, None], self.positions.to("decider", "point")])

    def of_surface(self, surface: NDArray[Any]) -> Named:
        return Named(self.take(surface), "decider", "point")

    def by_group(self, array: Named, reduce: Callable[..., Any] = np.mean) -> Named:
        others = [dim for dim in array.dims if dim != "point"]
        return Named(self.groups.reduced(array.to(*others, "point"), reduce), *others, "group")

    def has(self, variable: str) -> Named:
        """Which of the deciders have it."""
        return Named([self.results.has(variable, decider) for decider in self.deciders], "decider")

    def among(self, deciders: Collection[int]) -> Named:
        """Which of the deciders are among these."""
        return Named([decider in deciders for decider in self.deciders], "decider")

    @cached_property
    def unfinished(self) -> int:
        results = self.results
        return int(self.take(results.runs_done < results.runs_wanted).sum())

    def describe(self, variables: Collection[str] = ()) -> dict[str, Any]:
        """The attributes of an answer from these variables. Warns if it rests on part of the runs."""
        results = self.results
        lacking = [name for name in variables if name in results.variables and results.lacks_runs(name, self.deciders)]
        if self.unfinished or lacking:
            cells = len(self.deciders) * len(self.points)
            wanted = f"{results.runs:,} runs" if (results.runs_wanted == results.runs).all() else "runs"
            gap = f"{self.unfinished:,} of the {cells:,} means asked about lack some of their {wanted}"
            gap = gap if self.unfinished else f"some runs lack their {lacking[0]}"
            warnings.warn(
                f"{results.location} is unfinished: {gap}. `runs` says how many each value rests on; "
                "`demsweep resume` finishes the sweep.",
                DemsweepWarning,
                stacklevel=4,
            )
        return {"measured": results.recipe["measured"], "complete": int(not (self.unfinished or lacking))}

    def describe_point(self, position: int) -> str:
        point = self.results.point(position).items()
        return ", ".join(f"{axis} = {f'{value:.12g}' if isinstance(value, float) else value}" for axis, value in point)

    @property
    def positions(self) -> Named:
        """In the grid, of each point."""
        return Named(self.points, "point") if self.settings is None else self.settings

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        return np.argsort(self.points)

    @cached_property
    def _sorted(self) -> NDArray[np.intp]:
        return self.points[self._order]


def select(results: Results, where: Where | None = None, over: str | Sequence[str] | None = None) -> Selection:
    where, axes, elements = checked_where(where), results.axes, element_labels(results)
    dims = [*results.grid_names, *elements]
    over = names_in(() if over is None else over, dims)
    for option, names, known in (("where", where, ["decider", *dims]), ("over", over, dims)):
        for name in names:
            if name not in known:
                raise InputError(f"{option}: the cube has no axis {name!r}. {suggest(str(name), known)}")
    chosen = {
        name: indices_on(name, values, where[name]) if name in where else np.arange(len(values))
        for name, values in axes.items()
    }
    rows, columns = results.rows, []
    if rows:
        chosen[rows.dimension] = rows_where(rows, where, chosen[rows.dimension])
        columns = [] if rows.dimension in over else [name for name in rows.columns if name not in over]
        # With some columns left, the rows are merged below, and not as an axis is.
        over = over if columns else [*over, rows.dimension]
    grid = np.arange(math.prod(map(len, axes.values()))).reshape([len(values) for values in axes.values()])
    kept = {name: values[chosen[name]] for name, values in axes.items() if name not in over}
    order = sorted(range(len(axes)), key=lambda index: list(axes)[index] in over)
    groups = Groups.of(
        np.transpose(grid[np.ix_(*chosen.values())], order).reshape(math.prod(map(len, kept.values())), -1)
    )
    if rows := rows.taken(chosen[rows.dimension]) if rows and columns else None:
        first, kinds = rows.kinds(columns)
        del kept[rows.dimension]
        kept, groups, rows = dict([rows.axis(columns)]) | kept, _merged(groups, kinds), rows.taken(first, columns)
    picked = {dim: labels[indices_on(dim, labels, where[dim])] for dim, labels in elements.items() if dim in where}
    deciders = deciders_in(results, where.get("decider", results.deciders))
    return Selection(results, deciders, kept, groups, None, picked, tuple(dim for dim in elements if dim in over), rows)


def _merged(groups: Groups, kinds: NDArray[np.intp]) -> Groups:
    """Of groups that lie along (rows, other axes), those whose rows are of one kind become one."""
    others = len(groups) // len(kinds)
    targets = np.add.outer(kinds * others, np.arange(others)).ravel()[groups.by_place]
    return Groups(groups.points[np.argsort(targets, kind="stable")], np.bincount(targets))


def checked_where(where: Any) -> Where:
    if not isinstance(where := {} if where is None else where, Mapping):
        raise InputError(f'where: {where!r} is not a mapping. Give one such as {{"p": 0.3}}.')
    return where


def element_labels(results: Results) -> Elements:
    """By dimension, the labels that any of the user's arrays has."""
    every: Elements = {}
    for elements in results.elements.values():
        for dim, labels in elements.items():
            every[dim] = union(every.get(dim, labels), labels)
    return every


def union(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """The labels of both. Numbers are sorted, and names keep the order of a side that has them all."""
    if first.dtype.kind in "iuf" and second.dtype.kind in "iuf":
        return np.union1d(first, second)
    new = second[positions_in(first, second) < 0]
    return second if len(first) + len(new) == len(second) else np.concatenate([first, new])


def deciders_in(results: Results, given: Any) -> list[int]:
    if not (names := names_in(given, results.deciders)):
        raise InputError("where: the list of deciders is empty. Name at least one.")
    return list(dict.fromkeys(index_of(name, results.deciders, "decider") for name in names))
