"""A measure's value and weight for each run, in pieces of bounded size."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis import runs as stored
from demsweep.analysis.drawn_labels import expected_values
from demsweep.analysis.measures.base import Conditional, Measure, is_labelled
from demsweep.analysis.named import Named, apply, is_element_dim, maximum, where
from demsweep.analysis.runs import BASELINE, Runs, Wanted
from demsweep.analysis.selection import Selection
from demsweep.cubes.results import TRUTHS_AND_DECISIONS
from demsweep.errors import InputError
from demsweep.spec.names import DRAWN_COMPONENT

VALUES_IN_A_PIECE = 2**17
"""About how many values a measure is given at once. No answer depends on it, except by rounding."""


@dataclass(frozen=True)
class Piece:
    """A measure's values and weights for some runs at some grid points."""

    places: NDArray[np.intp]
    """The positions of its points among the selection's."""
    runs: Runs
    values: Named
    """Each run's value, or 0 where its weight is 0."""
    weights: Named
    left_out: Named | None
    """The runs that would count, had they not failed or been NaN."""
    is_plain: bool
    """Whether every weight is 1, which spares some arithmetic."""

    @property
    def total(self) -> Named:
        """The weighted sum over the runs."""
        is_unweighted = self.is_plain or self.weights.values.dtype.kind == "b"
        return (self.values if is_unweighted else self.values * self.weights).sum("run")


@dataclass(frozen=True)
class MeasureReader:
    """Reads one measure of a selection's runs, leaving out those that failed or lack what the measure needs."""

    selection: Selection
    measure: Measure
    by_truth: bool = False
    paired: bool = False
    """A run counts only if it does for every decider that gives the measure."""
    also: tuple[str, ...] = ()
    """More variables to read, where the cube has them."""
    centres: Mapping[str, Named] = field(default_factory=dict)
    """CENTRE and CENTRE_RUNS by point, once they are known for a measure that has a `centre`."""

    @cached_property
    def sizes(self) -> dict[str, int]:
        """The dimensions of the answer at one point."""
        truths = {"truth": len(self.selection.results.components)} if self.by_truth else {}
        labels = {dim: len(values) for dim, values in self.measure.labels.items()}
        return {"decider": len(self.selection.deciders), **truths, **labels}

    @cached_property
    def cell_sizes(self) -> dict[str, int]:
        """The dimensions of the means at one point, before terms and pooled elements are put together."""
        terms = {"term": self.measure.terms} if self.measure.terms > 1 else {}
        return {**terms, **self.sizes, **self.measure.pooled}

    @property
    def averages(self) -> bool:
        return self.selection.averages or math.prod(self.measure.pooled.values()) > 1

    @property
    def is_weighted(self) -> bool:
        """Whether runs weigh unequally: by their stored weights, their numbers of elements or their drawn labels."""
        has_weights = "run_weight" in self.selection.results.variables
        return has_weights or self.measure.gather == "mean" or self.uses_label_draws

    @property
    def uses_label_draws(self) -> bool:
        """Whether the measure is averaged over the labels that `score` drew for the runs that have none."""
        return self._needs_labels and DRAWN_COMPONENT in self.selection.results.variables

    @cached_property
    def lacks_label_draws(self) -> bool:
        """Whether the measure needs labels that an older cube from `score` has for only some of its runs."""
        results = self.selection.results
        has_all_or_none = results.recipe.get("form", "labelled") in ("labelled", "agreement")
        if has_all_or_none or not self._needs_labels or self.uses_label_draws:
            return False
        blocks = stored.by_block(self.selection, Wanted(["component"]), self.selection.points)
        return any((runs["component"] < 0).any() for runs in blocks)

    @property
    def _needs_labels(self) -> bool:
        return self.by_truth or self._values_need_labels

    @property
    def _values_need_labels(self) -> bool:
        """Whether a run's value depends on its label. The stored distance is its mean over the labels already."""
        recipe, measure = self.selection.results.recipe, self.measure
        is_between_classes = "distance" in measure.variables and recipe.get("form") == "inferred"
        return "component" in measure.variables or (is_between_classes and (self.by_truth or measure.cap < math.inf))

    @cached_property
    def gives(self) -> Named:
        """Which of the deciders give the measure."""
        able = self.measure.deciders
        return Named([able is None or decider in able for decider in self.selection.deciders], "decider")

    @cached_property
    def applies(self) -> Named:
        """By decider and group: whether the decider applies at every one of the group's points."""
        return self.selection.by_group(self.selection.of_surface(self.selection.results.applies), np.min)

    @property
    def leaves_out(self) -> bool:
        """Whether runs are expected to be left out, so that answers count them even if there are none."""
        return self._heeds_failures or not set(self.measure.skips) <= {*TRUTHS_AND_DECISIONS, BASELINE, "distance"}

    @property
    def span(self) -> int:
        """The length of the ranges in which runs come. Each range comes for all the points before the next."""
        selection = self.selection
        if not self.measure.sorts:
            return selection.results.block_runs
        return selection.most_runs if self.measure.nulls is None else selection.results.runs

    def batches(self, length: int) -> Iterator[slice]:
        """Groups of points, so many at a time that memory holds `length` numbers for each of their estimates."""
        count, step = len(self.selection.groups), max(1, stored.MOST_HELD // (math.prod(self.sizes.values()) * length))
        return (slice(start, min(start + step, count)) for start in range(0, count, step))

    def pieces(self, groups: slice = slice(None)) -> Iterator[Piece]:
        """The values and weights of all the runs, for these groups of points."""
        for runs, left_out in self.usable_runs(groups):
            places = self.selection.places(runs.positions)
            counts: Named | None
            if self.uses_label_draws:
                values, weights = expected_values(self.evaluate_with, runs, values_vary=self._values_need_labels)
                counts = weights > 0
            else:
                (values, counts), weights = self.evaluate(runs), runs.weights
            if self.lacks_label_draws:  # the runs that were chosen for labelling are not typical
                counts = Named(False)
            live = runs.done if counts is None else runs.done & counts
            if self.measure.gathered:
                values, live, weights = self._gathered(values, live, weights)
            is_weighted, is_whole = self.is_weighted, bool(live.all())
            if not is_whole:
                values, weights = where(live, values, 0.0), where(live, weights, 0.0) if is_weighted else live
            if left_out is not None and counts is not None:
                left_out = left_out & counts
            yield Piece(places, runs, values, weights, left_out, is_whole and not is_weighted)

    def _gathered(self, values: Named, live: Named, weights: Named) -> tuple[Named, Named, Named]:
        """One value for each run from those of its elements, whether the run counts, and its weight."""
        dims = self.measure.gathered
        total = (values if live.all() else where(live, values, 0.0)).sum(*dims)
        if self.measure.gather != "mean":
            return total if self.measure.gather == "sum" else np.sign(total), live.any(*dims), weights
        count = live.spread({dim: values.sizes[dim] for dim in dims}).sum(*dims)
        return total / maximum(count, 1), count > 0, weights * count

    def evaluate(self, runs: Runs) -> tuple[Named, Named | None]:
        """Each run's value, and the runs that count if not all do."""
        if self.centres:
            places = self.selection.places(runs.positions)
            runs = runs.with_variables(**{name: array.at(point=places) for name, array in self.centres.items()})
        with np.errstate(all="ignore"):
            evaluated = self.measure.evaluate(runs)
        values, counts = evaluated if isinstance(evaluated, Conditional) else (evaluated, None)
        if self.by_truth:
            of_truth = runs["component"] == Named(np.arange(self.sizes["truth"]), "truth")
            counts = of_truth if counts is None else counts & of_truth
        return values, counts

    def evaluate_with(self, runs: Runs, labels: Named) -> tuple[Named, Named]:
        """Each run's value, and whether it counts, if these were the labels of the runs of a cube from `score`."""
        runs = runs.with_variables(component=labels)
        if "distance" in self.measure.variables and self.selection.results.recipe["form"] == "inferred":
            runs = runs.with_variables(distance=apply(self._class_distance, labels, runs["decision"]))
        values, counts = self.evaluate(runs)
        return values, Named(True) if counts is None else counts

    def _class_distance(self, truth: NDArray[np.intp], decision: NDArray[np.intp]) -> NDArray[np.float64]:
        distances = self._class_distances
        return np.asarray(1.0 * (truth != decision) if distances is None else distances[truth, decision])

    @cached_property
    def _class_distances(self) -> NDArray[np.float64] | None:
        """(truths, decisions), or None where every error costs 1."""
        stated = self.selection.results.recipe.get("class_distances")
        return None if stated is None else np.array(stated)

    def usable_runs(self, groups: slice = slice(None)) -> Iterator[tuple[Runs, Named | None]]:
        """Parts of the runs, in which `done` marks those that the measure can use, each with those it leaves out."""
        for runs in self._parts(self.selection.points[self.selection.groups.places(groups)]):
            done = self._for_all(runs.done)
            if not (self._heeds_failures or any(_is_missing(runs, name).any() for name in self.measure.skips)):
                yield replace(runs, done=done), None
                continue
            failed = runs["failed"] == 1 if self._heeds_failures else Named(False)
            spoilt, absent = self._gaps(runs, done & ~failed)
            left_out = done & ~self._for_all(~(failed | (spoilt & ~absent).fold(np.any, self.measure.gathered)))
            yield replace(runs, done=done & ~left_out & ~absent), left_out

    def _gaps(self, runs: Runs, answered: Named) -> tuple[Named, Named]:
        """Where the user's code gave no number, and where a run has no such element, as when its arrays are shorter."""
        spoilt, absent, lacks = Named(False), Named(False), {}
        for variable, deciders in self.measure.skips.items():
            array, heeded = runs[variable], self.selection.among(deciders)
            missing, lacks[variable] = _is_missing(runs, variable), Named(False)
            if missing.any():
                # The sign bit tells the user's NaN from padding, which only arrays have.
                has_sign_bit = Named(np.signbit(array.values.real) & (array.values.dtype.kind != "i"), *array.dims)
                is_users_nan = missing & has_sign_bit if any(map(is_element_dim, array.dims)) else missing
                lacks[variable] = missing & ~is_users_nan
                spoilt = spoilt | (is_users_nan & heeded)
        compared = next((name for name in ("decision_value", "truth_value") if name in lacks), None)
        for variable, deciders in self.measure.skips.items():
            lacking = lacks[variable] & self.selection.among(deciders)
            if compared and variable not in (*TRUTHS_AND_DECISIONS, BASELINE):
                # The element is there and this output of it is not, as when only selected terms have an `se`.
                spoilt, lacking = spoilt | (lacking & ~lacks[compared]), lacking & lacks[compared]
            absent = absent | lacking
        if self.measure.compares:
            truth, decision = self.measure.compares
            self._check_shapes(runs, lacks[truth], lacks[decision], answered & self.selection.has(decision))
        return spoilt, absent

    def _check_shapes(self, runs: Runs, no_truth: Named, no_decision: Named, answered: Named) -> None:
        """Refuse a decision of another shape than its truth. Only an element with a label may lack a truth."""
        assert self.measure.compares
        has_labels = is_labelled(self.selection.results, self.measure.compares[0])
        differs = answered & (no_decision & ~no_truth if has_labels else no_decision != no_truth)
        if differs.any():
            cells = differs.any("term", *filter(is_element_dim, differs.dims)).to("decider", "point", "run")
            decider, point, run = np.argwhere(cells)[0]
            place = self.selection.describe_point(int(runs.positions[point]))
            raise InputError(
                f"{self.measure.name} compares element by element, but in run {runs.span[run]}"
                f"{f' at {place}' * bool(place)} the answer of {self.selection.names[decider]} has another shape than "
                "the truth. Leave that decider out with `where`, or choose another measure, such as dem."
            )

    @property
    def _heeds_failures(self) -> bool:
        return "failed" in self.selection.results.variables and "failed" not in self.measure.variables

    def _for_all(self, holds: Named) -> Named:
        """Where `holds` is true for a decider that gives the measure, or if paired, for all that give it."""
        if self.measure.deciders is None:
            return holds.all("decider") if self.paired else holds
        return self.gives & ((holds | ~self.gives).all("decider") if self.paired else holds)

    def _parts(self, positions: NDArray[np.intp]) -> Iterator[Runs]:
        """The stored variables that the measure needs, at these positions in the grid, in parts of bounded size."""
        selection, results = self.selection, self.selection.results
        optional = [*self.also, *(["component"] if self.by_truth else []), "run_weight", "failed"]
        optional += [DRAWN_COMPONENT, "decision"] if self.uses_label_draws else []
        variables = list(
            dict.fromkeys([*self.measure.variables, *(name for name in optional if name in results.variables)])
        )
        wanted = Wanted(variables, self.measure.elements, self.measure.baseline, self.paired and bool(self.gives.all()))
        # The draws are shared by all deciders, and are taken one at a time.
        built_in = [name for name in variables if name not in results.elements and name != DRAWN_COMPONENT]
        widths = [len(results.labels[dim]) for name in built_in for dim in results.variables[name].dims]
        widths.append(math.prod(map(len, wanted.elements.values())))
        depth = len(selection.deciders) * max(widths)
        if self.measure.sorts:
            yield from stored.by_point(selection, wanted, positions, depth=depth, nulls=self.measure.nulls)
            return
        cells = max(VALUES_IN_A_PIECE // max(math.prod(self.cell_sizes.values()), depth), 16)
        for block in stored.by_block(selection, wanted, positions):
            step = max(1, cells // len(block.span))
            for point in range(0, len(block.positions), step):
                for run in range(0, len(block.span), cells):
                    if (part := block.part(slice(point, point + step), slice(run, run + cells))).done.any():
                        yield part


def _is_missing(runs: Runs, variable: str) -> Named:
    """Where the variable has no value: NaN, or the code -1 for text."""
    return runs[variable] == -1 if variable in ("truth_label", "decision_label") else apply(np.isnan, runs[variable])
