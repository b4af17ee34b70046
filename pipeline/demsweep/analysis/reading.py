"""A measure's value for each run, read in pieces of bounded size."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.selection import Selection
from demsweep.cubes.layout import VARIABLES
from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Slab
from demsweep.errors import InputError

MOST_HELD = 2**24
"""Values that are gathered in memory, unless a single grid point has more."""
MOST_SORTED = 2**27

_PIECE = 2**17


@dataclass(frozen=True)
class Measure:
    """A sum of terms, most often one. Each term is a weighted mean of values over the runs that count for it."""

    name: str
    variables: tuple[str, ...]
    evaluate: Callable[[Slab], tuple[Floats, NDArray[np.bool_] | bool]]
    """The values as (terms, deciders, labels, points, runs), and which of them count."""
    bounds: tuple[float, float] | None
    """Of the measure, and of any run's value. None for losses whose range is only known from the runs."""
    labels: dict[str, NDArray[Any]] = field(default_factory=dict)
    terms: int = 1
    sorts: bool = False
    """A run's value depends on the other runs, so all must be at hand."""
    cap: float = math.inf

    @property
    def width(self) -> int:
        return math.prod(map(len, self.labels.values()))


@dataclass(frozen=True)
class Piece:
    places: NDArray[np.intp]
    """In the selection's points."""
    runs: range
    values: Floats
    """(terms, deciders, truths, labels, points, runs), and 0 where the weight is."""
    weights: Floats
    """Broadcasts against the values."""
    slab: Slab


@dataclass(frozen=True)
class Reading:
    selection: Selection
    measure: Measure
    by_truth: bool = False
    paired: bool = False
    """Only runs that every decider has done count."""
    also: tuple[str, ...] = ()
    """More variables to read."""

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Terms, deciders, truths and labels."""
        truths = len(self.selection.results.components) if self.by_truth else 1
        return self.measure.terms, len(self.selection.deciders), truths, self.measure.width

    @property
    def span(self) -> int:
        """Runs come in ranges of this length, each for all points before the next."""
        results = self.selection.results
        return results.runs if self.measure.sorts else results.cube.manifest.block_runs

    def pieces(self, points: NDArray[np.intp] | None = None) -> Iterator[Piece]:
        for slab in self._slabs(self.selection.points if points is None else points):
            if self.paired:
                slab = Slab(slab.runs, slab.points, slab.values, np.asarray(slab.done.all(axis=0))[None])
            with np.errstate(all="ignore"):
                values, counts = self.measure.evaluate(slab)
            live = slab.done[None, :, None] if counts is True else slab.done[None, :, None] & counts
            values, live = values[:, :, None], live[:, :, None]
            if self.by_truth:
                live = live & (slab.values["component"] == np.arange(self.shape[2])[:, None, None, None])
            weights = slab.values.get("run_weight", np.ones(slab.done.shape[1:]))[None, None, None, None]
            if not live.all():
                values, weights = np.where(live, values, 0.0), np.where(live, weights, 0.0)
            values = np.broadcast_to(values, (*self.shape, *slab.done.shape[1:]))
            yield Piece(self.selection.places(slab.points), slab.runs, values, weights, slab)

    def _slabs(self, points: NDArray[np.intp]) -> Iterator[Slab]:
        results, deciders = self.selection.results, self.selection.deciders
        optional = ["component"] * self.by_truth + ["run_weight"] * ("run_weight" in results.variables)
        variables = list(dict.fromkeys([*self.measure.variables, *self.also, *optional]))
        depth = len(results.hypotheses) if "score" in variables else 1
        if self.measure.sorts:
            for whole in whole_slabs(self.selection, variables, points, len(deciders) * depth):
                yield from (_part(whole, slice(it, it + 1), slice(None)) for it in range(len(whole.points)))
            return
        cells = max(_PIECE // max(math.prod(self.shape), len(deciders) * depth), 64)
        for slab in results.slabs(variables, deciders=deciders, points=points.tolist()):
            step = max(1, cells // len(slab.runs))
            for point in range(0, len(slab.points), step):
                for run in range(0, len(slab.runs), cells):
                    if (part := _part(slab, slice(point, point + step), slice(run, run + cells))).done.any():
                        yield part


def whole_slabs(selection: Selection, variables: Sequence[str], points: NDArray[np.intp], depth: int) -> Iterator[Slab]:
    """Slabs of all runs, for as many points at a time as memory allows. `depth` values are stored for each run."""
    results = selection.results
    check_sortable(depth * results.runs)
    step = max(1, MOST_HELD // (depth * results.runs))
    for start in range(0, len(points), step):
        batch, values = np.sort(points[start : start + step]), {}
        done = np.zeros((len(selection.deciders), len(batch), results.runs), bool)
        for slab in results.slabs(variables, deciders=selection.deciders, points=batch.tolist()):
            own = np.searchsorted(batch, slab.points), slice(slab.runs.start, slab.runs.stop)
            done[:, *own] = slab.done
            for name, it in slab.values.items():
                first = int(VARIABLES[name].by_decider)
                if name not in values:
                    values[name] = np.empty(done.shape[1 - first :] + it.shape[first + 2 :], it.dtype)
                np.moveaxis(values[name], (first, first + 1), (0, 1))[own] = np.moveaxis(it, (first, first + 1), (0, 1))
        yield Slab(range(results.runs), batch, values, done)


def check_sortable(values: int) -> None:
    if values > MOST_SORTED:
        raise InputError(
            f"This question must sort {values:,} values at once, past the limit of {MOST_SORTED:,}. "
            "Ask about fewer deciders, or average over fewer points."
        )


def _part(slab: Slab, points: slice, runs: slice) -> Slab:
    values = {
        name: it[:, points, runs] if VARIABLES[name].by_decider else it[points, runs]
        for name, it in slab.values.items()
    }
    return Slab(slab.runs[runs], slab.points[points], values, slab.done[:, points, runs])
