"""A measure's value and weight for each run, in pieces of bounded size."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis import runs as stored
from demsweep.analysis.measures.base import Conditional, Measure
from demsweep.analysis.named import Named, where
from demsweep.analysis.runs import Runs
from demsweep.analysis.selection import Selection

_PIECE = 2**17


@dataclass(frozen=True)
class Piece:
    places: NDArray[np.intp]
    """Of its points, in the selection's."""
    runs: Runs
    values: Named
    """0 where the weight is."""
    weights: Named
    left_out: Named | None
    """The runs that would count, had they not failed or been NaN."""
    is_plain: bool
    """Whether every weight is 1, which spares some arithmetic."""


@dataclass(frozen=True)
class MeasureReader:
    selection: Selection
    measure: Measure
    by_truth: bool = False
    paired: bool = False
    """A run counts only if it does for every decider that gives the measure."""
    also: tuple[str, ...] = ()
    """More variables to read, where the cube has them."""
    centre: Named | None = None
    """If given, a run's value is its squared distance from this."""

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The dimensions of the answer at one point."""
        truths = {"truth": len(self.selection.results.components)} if self.by_truth else {}
        labels = {dim: len(values) for dim, values in self.measure.labels.items()}
        return {"decider": len(self.selection.deciders), **truths, **labels}

    @cached_property
    def gives(self) -> Named:
        """Which of the deciders give the measure."""
        able = self.measure.deciders
        return Named([able is None or decider in able for decider in self.selection.deciders], "decider")

    @property
    def leaves_out(self) -> bool:
        return bool(self.measure.skips) or self._heeds_failures

    @property
    def span(self) -> int:
        """Runs come in ranges of this length, each for all points before the next."""
        selection = self.selection
        if not self.measure.sorts:
            return selection.results.cube.manifest.block_runs
        return selection.most_runs if self.measure.nulls is None else selection.results.runs

    def batches(self, length: int) -> Iterator[slice]:
        """Groups of points, so many at a time that memory holds `length` numbers for each of their estimates."""
        count, step = len(self.selection.groups), max(1, stored.MOST_HELD // (math.prod(self.sizes.values()) * length))
        return (slice(start, min(start + step, count)) for start in range(0, count, step))

    def pieces(self, groups: slice = slice(None)) -> Iterator[Piece]:
        for runs, left_out in self.usable_runs(groups):
            places = self.selection.places(runs.positions)
            values, counts = self.evaluate(runs)
            if self.centre is not None:
                with np.errstate(all="ignore"):
                    values = (values - self.centre.at(point=places)) ** 2
            live, weights = runs.done if counts is None else runs.done & counts, runs.weights
            is_weighted, is_whole = "run_weight" in runs.variables, bool(live.all())
            if not is_whole:
                values, weights = where(live, values, 0.0), where(live, weights, 0.0) if is_weighted else live
            if left_out is not None and counts is not None:
                left_out = left_out & counts
            yield Piece(places, runs, values, weights, left_out, is_whole and not is_weighted)

    def evaluate(self, runs: Runs) -> tuple[Named, Named | None]:
        """Each run's value, and the runs that count if not all do."""
        with np.errstate(all="ignore"):
            found = self.measure.evaluate(runs)
        values, counts = found if isinstance(found, Conditional) else (found, None)
        if self.by_truth:
            of_truth = runs["component"] == Named(np.arange(self.sizes["truth"]), "truth")
            counts = of_truth if counts is None else counts & of_truth
        return values, counts

    def usable_runs(self, groups: slice = slice(None)) -> Iterator[tuple[Runs, Named | None]]:
        """In these, `done` marks only the runs that the measure can use. Beside them are those that it leaves out."""
        for runs in self._parts(self.selection.groups[groups].ravel()):
            done, unusable = self._for_all(runs.done), None
            if self.leaves_out:
                unusable = runs["failed"] == 1 if self._heeds_failures else Named(False)
                for variable in self.measure.skips:
                    unusable = unusable | (np.isnan(runs[variable]) & self.selection.has(variable))
                unusable = done & ~self._for_all(~unusable)
            yield replace(runs, done=done if unusable is None else done & ~unusable), unusable

    @property
    def _heeds_failures(self) -> bool:
        return "failed" in self.selection.results.variables and "failed" not in self.measure.variables

    def _for_all(self, holds: Named) -> Named:
        if self.measure.deciders is None:
            return holds.all("decider") if self.paired else holds
        return self.gives & ((holds | ~self.gives).all("decider") if self.paired else holds)

    def _parts(self, positions: NDArray[np.intp]) -> Iterator[Runs]:
        selection, results = self.selection, self.selection.results
        optional = [*self.also, *(["component"] if self.by_truth else []), "run_weight", "failed"]
        variables = list(
            dict.fromkeys([*self.measure.variables, *(name for name in optional if name in results.variables)])
        )
        last_dims = [dim for name in variables for dim in results.cube.manifest.variables[name].dims]
        depth = len(selection.deciders) * max((len(results.labels[dim]) for dim in last_dims), default=1)
        each = self.measure.terms * math.prod(self.sizes.values())
        if self.measure.sorts:
            yield from stored.by_point(selection, variables, positions, depth=depth, nulls=self.measure.nulls)
            return
        cells = max(_PIECE // max(each, depth), 64)
        for block in stored.by_block(selection, variables, positions):
            step = max(1, cells // len(block.span))
            for point in range(0, len(block.positions), step):
                for run in range(0, len(block.span), cells):
                    if (part := block.part(slice(point, point + step), slice(run, run + cells))).done.any():
                        yield part
