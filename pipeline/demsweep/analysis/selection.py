"""Which deciders and grid points a question is about."""

import math
import re
import warnings
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.results import Results, open_results
from demsweep.errors import DemsweepWarning, InputError, suggest
from demsweep_storage.stores import Location

Where = Mapping[str, Any]

_ROUNDING = 1e-9


@dataclass(frozen=True, eq=False)
class Selection:
    results: Results
    deciders: list[int]
    axes: dict[str, NDArray[np.float64]]
    """Those that are not averaged over."""
    groups: NDArray[np.intp]
    """For each point of `axes`, the flat positions in the grid that are averaged into it."""

    @property
    def names(self) -> list[str]:
        return [self.results.deciders[index] for index in self.deciders]

    @property
    def points(self) -> NDArray[np.intp]:
        return self.groups.ravel()

    @property
    def averages(self) -> bool:
        return len(self.groups[0]) > 1

    def places(self, positions: NDArray[np.intp]) -> NDArray[np.intp]:
        """Where these positions of the grid stand in `points`."""
        return self._order[np.searchsorted(self._sorted, positions)]

    def take(self, surface: NDArray[Any]) -> NDArray[Any]:
        """(deciders, points), from an array over all deciders and axes."""
        return surface.reshape(len(surface), -1).take(self.deciders, axis=0).take(self.points, axis=1)

    def grouped(self, values: NDArray[Any]) -> NDArray[Any]:
        """The last dimension, of points, as (groups, points in each)."""
        return values.reshape(*values.shape[:-1], *self.groups.shape)

    @cached_property
    def unfinished(self) -> int:
        return int((self.take(self.results.surface.runs) < self.results.runs).sum())

    def describe(self, variables: Collection[str] = ()) -> dict[str, Any]:
        """The attributes of an answer from these variables. Warns if it rests on part of the runs."""
        results, cube = self.results, self.results.cube
        # Scores and floors can be added to a cube whose distances are all done.
        late = [it for it in cube.manifest.slots() if it.variable in {"score", "floor"}.intersection(variables)]
        each = cube.manifest.cells // len(results.deciders)
        lacking = [it.variable for it in late if it.decider in (None, *self.deciders) and cube.count(it) < each]
        if self.unfinished or lacking:
            cells = len(self.deciders) * len(self.points)
            gap = f"{self.unfinished:,} of the {cells:,} means asked about lack some of their {results.runs:,} runs"
            gap = gap if self.unfinished else f"some runs lack their {lacking[0]}"
            warnings.warn(
                f"{cube.store.location} is unfinished: {gap}. `runs` says how many each value rests on; "
                "`demsweep resume` finishes the sweep.",
                DemsweepWarning,
                stacklevel=4,
            )
        return {"measured": results.recipe["measured"], "complete": int(not (self.unfinished or lacking))}

    @cached_property
    def _order(self) -> NDArray[np.intp]:
        return np.argsort(self.points)

    @cached_property
    def _sorted(self) -> NDArray[np.intp]:
        return self.points[self._order]


def select(cube: Location | Results, where: Where | None, over: str | Sequence[str] | None = None) -> Selection:
    results = cube if isinstance(cube, Results) else open_results(cube)
    if not isinstance(where := {} if where is None else where, Mapping):
        raise InputError(f'where: {where!r} is not a mapping. Give one such as {{"p": 0.3}}.')
    axes, over = results.axes, _names(() if over is None else over, results.axes)
    for option, names, known in (("where", where, ["decider", *axes]), ("over", over, list(axes))):
        for name in names:
            if name not in known:
                raise InputError(f"{option}: the cube has no axis {name!r}. {suggest(str(name), known)}")
    chosen = {
        name: _indices(name, values, where[name]) if name in where else np.arange(len(values))
        for name, values in axes.items()
    }
    grid = np.arange(math.prod(map(len, axes.values()))).reshape([len(it) for it in axes.values()])
    kept = {name: values[chosen[name]] for name, values in axes.items() if name not in over}
    order = sorted(range(len(axes)), key=lambda index: list(axes)[index] in over)
    groups = np.transpose(grid[np.ix_(*chosen.values())], order).reshape(math.prod(map(len, kept.values())), -1)
    return Selection(results, _deciders(results, where.get("decider", results.deciders)), kept, groups)


def listed(given: Any) -> list[Any]:
    if hasattr(given, "tolist") or hasattr(given, "__array__"):
        given = np.asarray(given).tolist()
    return list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def index_of(name: Any, known: Sequence[str], kind: str) -> int:
    if str(name) not in known:
        raise InputError(f"The cube has no {kind} {name!r}. {suggest(str(name), known)}")
    return known.index(str(name))


def number(given: Any, option: str) -> float:
    try:
        if not isinstance(given, bool) and not math.isnan(value := float(given)):
            return value
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f"{option}: {given!r} is not a number. Write one such as 0.25.")


def shares(given: Any, option: str) -> NDArray[np.float64]:
    """Sorted numbers from 0 to 1. Text may list several, with commas."""
    values = np.unique([number(it, option) for it in _items(given)])
    if not len(values) or values[0] < 0 or values[-1] > 1:
        raise InputError(f"{option}: give one or more numbers from 0 to 1, such as 0.5,0.9.")
    return values


def _items(given: Any) -> list[Any]:
    return [item for it in listed(given) for item in (it.split(",") if isinstance(it, str) else [it])]


def _names(given: Any, known: Collection[str]) -> list[str]:
    """Commas part names, unless they belong to one."""
    parts = [name for it in map(str, listed(given)) for name in ([it] if it in known else it.split(","))]
    return [name if name in known else name.strip() for name in parts]


def _deciders(results: Results, given: Any) -> list[int]:
    if not (names := _names(given, results.deciders)):
        raise InputError("where: the list of deciders is empty. Name at least one.")
    return list(dict.fromkeys(index_of(name, results.deciders, "decider") for name in names))


def _indices(name: str, values: NDArray[np.float64], given: Any) -> NDArray[np.intp]:
    found = [_matches(name, values, item) for item in _items(given)]
    if not found:
        raise InputError(f"where: the list for {name} is empty. Give at least one value.")
    return np.unique(np.concatenate(found))


def _matches(name: str, values: NDArray[np.float64], item: Any) -> NDArray[np.intp]:
    def snapped(given: Any) -> float:
        """0.1 + 0.2 means the grid's 0.3."""
        value = number(given, f"where {name}")
        nearest = float(values[np.abs(values - value).argmin()])
        return nearest if math.isclose(nearest, value, rel_tol=_ROUNDING) else value

    if isinstance(item, str) and len(ends := re.split(r":|\.\.", item)) == 2:
        item = slice(*(end.strip() or None for end in ends))
    if isinstance(item, slice):
        if item.step is not None:
            raise InputError(f"where {name}: a range takes no step. List the values instead.")
        low = -math.inf if item.start is None else snapped(item.start)
        high = math.inf if item.stop is None else snapped(item.stop)
        wanted = f"from {low:.12g} to {high:.12g}"
    else:
        low = high = snapped(item)
        wanted = f"{low:.12g}"
    if not len(found := np.flatnonzero((values >= low) & (values <= high))):
        start = max(0, min(int(np.searchsorted(values, low)) - 30, len(values) - 60))
        near = ["..."] * (start > 0) + [f"{it:.12g}" for it in values[start : start + 60]]
        near += ["..."] * (start + 60 < len(values))
        raise InputError(f"where: {name} has no value {wanted}. Choose from: {', '.join(near)}")
    return found
