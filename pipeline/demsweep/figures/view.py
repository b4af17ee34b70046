"""The part of a cube that a picture shows. Its numbers all come from `demsweep.analysis`."""

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.intervals import checked_level
from demsweep.analysis.selection import Selection, Where, listed, select
from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results
from demsweep.errors import DemsweepWarning
from demsweep.figures.looks import Look, look_of
from demsweep_storage.stores import Location

Picks = dict[str, NDArray[np.intp]]
"""For some axes, the indices of the values that are kept."""


@dataclass(frozen=True)
class Answers:
    """An analysis's variables as plain arrays, which end in the view's axes if they vary over the grid."""

    dataset: Any
    view: "View"

    def __getitem__(self, name: str) -> NDArray[Any]:
        axes = self.view.selection.axes
        while name in axes:
            name += "_"
        variable = self.dataset[name]
        lone = [it for it in variable.dims if it in axes and it not in self.view.axes]
        return np.asarray(variable.squeeze(lone).values)

    @property
    def notes(self) -> list[str]:
        return list(self.dataset.attrs["notes"])


@dataclass(frozen=True, eq=False)
class View:
    selection: Selection
    where: Where
    over: list[str]
    level: float

    @property
    def results(self) -> Results:
        return self.selection.results

    @property
    def deciders(self) -> list[str]:
        return self.selection.names

    @property
    def looks(self) -> list[Look]:
        return [look_of(position) for position in self.selection.deciders]

    @cached_property
    def axes(self) -> dict[str, Floats]:
        """Those with more than one value."""
        return {name: values for name, values in self.selection.axes.items() if len(values) > 1}

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))

    @property
    def percent(self) -> str:
        return f"{100 * self.level:.10g}%"

    @property
    def measured(self) -> str:
        return str(self.results.recipe["measured"])

    @cached_property
    def finished(self) -> NDArray[np.bool_]:
        """(deciders, *axes): where no run is missing."""
        fewest = self.selection.grouped(self._runs).min(axis=-1)
        return np.asarray(fewest == self.results.runs).reshape(-1, *self.shape)

    @property
    def unfinished(self) -> str:
        """A warning, or nothing."""
        if self.finished.all():
            return ""
        share = math.floor(1000 * self._runs.mean() / self.results.runs) / 10
        return f"Unfinished: {share:g}% of the runs are done, so all this may change. `demsweep resume` finishes them."

    @property
    def scope(self) -> str:
        parts = [f"{counted(self.results.runs, 'run')}{' planned' * bool(self.unfinished)}"]
        parts[0] += " at each grid point" * bool(self.results.axes)
        parts += [f"{name} = {it[0]:.12g}" for name, it in self.selection.axes.items() if len(it) == 1]
        for name, it in self.unaveraged().selection.axes.items():
            if name in self.over:
                parts.append(f"averaged over {counted(len(it), 'value')} of {name} ({it[0]:.6g} to {it[-1]:.6g})")
        return "; ".join(parts) + "."

    def ask(self, question: Callable[..., Any], *names: str, picks: Picks | None = None, **options: Any) -> Answers:
        """`question` is `query`, `compare` or `audit`."""
        where = {**self.where, **{name: self.axes[name][it] for name, it in (picks or {}).items()}}
        if self.over:
            options.setdefault("over", self.over)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* is unfinished", DemsweepWarning)  # `open_view` has said so
            return Answers(question(self.results, *names, where=where, **options), self)

    def picked(self, values: NDArray[Any], picks: Picks) -> NDArray[Any]:
        """From an array that ends in the axes."""
        for axis, name in enumerate(self.axes, -len(self.axes)):
            if name in picks:
                values = values.take(picks[name], axis)
        return values

    def unaveraged(self) -> "View":
        return replace(self, selection=select(self.results, self.where), over=[])

    def first_runs(self, runs: int) -> "View":
        """Only for questions that read the runs: the stored summaries are of whole blocks."""
        cube = self.results.cube
        shorter = Results(replace(cube, manifest=replace(cube.manifest, runs=runs)))
        return replace(self, selection=replace(self.selection, results=shorter))

    @cached_property
    def _runs(self) -> NDArray[np.int64]:
        return self.selection.take(self.results.surface.runs)


def open_view(cube: Location, where: Where | None, over: str | Sequence[str], level: float) -> View:
    view = View(select(cube, where, over), where or {}, listed(over), checked_level(level))
    if view.unfinished:
        warnings.warn(f"{view.results.cube.store.location}: {view.unfinished}", DemsweepWarning, stacklevel=3)
    return view


def spread_picks(axes: Mapping[str, Floats], most: int) -> Picks:
    """At most so many points of these axes, evenly spread. An axis that keeps one value keeps its middle one."""
    counts = {name: min(len(values), max(most, 1)) for name, values in axes.items()}
    while math.prod(counts.values()) > max(most, 1):
        counts[max(reversed(counts), key=counts.__getitem__)] -= 1
    return {
        name: (np.linspace(0, len(axes[name]) - 1, size) if size > 1 else np.array([len(axes[name]) // 2]))
        .round()
        .astype(np.intp)
        for name, size in counts.items()
    }


def describe_picks(view: View, picks: Picks) -> str:
    """Empty if nothing is left out."""
    sizes = {name: len(view.axes[name]) for name in picks}
    return " and ".join(
        f"{len(it):,} of the {sizes[name]:,} values of {name}" for name, it in picks.items() if len(it) < sizes[name]
    )


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
