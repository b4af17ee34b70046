"""The stored runs of a selection, on named dimensions and in parts that fit in memory."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.named import Named
from demsweep.analysis.selection import Selection
from demsweep.cubes.results import Results
from demsweep.errors import InputError

MOST_HELD = 2**24
"""Values that are gathered in memory, unless a single grid point has more."""
MOST_SORTED = 2**27


@dataclass(frozen=True)
class Runs:
    """Variables over (decider, point, run), with any last dimension of their own. Shared ones lack `decider`."""

    deciders: list[int]
    span: range
    positions: NDArray[np.intp]
    """Of the points, in the flattened grid."""
    variables: dict[str, Named]
    done: Named

    def __getitem__(self, variable: str) -> Named:
        return self.variables[variable]

    @property
    def weights(self) -> Named:
        if "run_weight" in self.variables:
            return self["run_weight"]
        return Named(np.ones((len(self.positions), len(self.span))), "point", "run")

    def part(self, points: slice, runs: slice = slice(None)) -> "Runs":
        variables = {name: array.at(point=points, run=runs) for name, array in self.variables.items()}
        done = self.done.at(point=points, run=runs)
        return Runs(self.deciders, self.span[runs], self.positions[points], variables, done)

    def but(self, **variables: Named) -> "Runs":
        return replace(self, variables=self.variables | variables)


def by_block(selection: Selection, variables: Sequence[str], positions: NDArray[np.intp]) -> Iterator[Runs]:
    """Each range of runs comes for all the points before the next."""
    results = selection.results
    if selection.settings is None:
        yield from _stored(results, variables, selection.deciders, positions)
        return
    step = max(1, MOST_HELD // (len(selection.deciders) * results.cube.manifest.block_runs))
    batches = [positions[start : start + step] for start in range(0, len(positions), step)]

    def of_batch(batch: NDArray[np.intp]) -> Iterator[Runs]:
        wanted = _sources(selection, batch)
        blocks = _stored(results, variables, selection.deciders[:1], np.unique(wanted.values))
        for span, same_span in groupby(blocks, lambda runs: runs.span):
            yield _gathered(selection, same_span, span, batch, wanted)

    streams = [of_batch(batch) for batch in batches]
    while streams:
        for stream in list(streams):
            if (runs := next(stream, None)) is None:
                streams.remove(stream)
            else:
                yield runs


def by_point(
    selection: Selection,
    variables: Sequence[str],
    positions: NDArray[np.intp],
    *,
    depth: int,
    nulls: NDArray[np.intp] | None = None,
) -> Iterator[Runs]:
    """All the runs of one point at a time. `depth` values are stored for each run.

    `nulls` gives another position for each one of the grid. A point's runs and the other's then stand along `term`.
    """
    results = selection.results
    deciders = selection.deciders if selection.settings is None else selection.deciders[:1]

    def sources(batch: NDArray[np.intp]) -> Named:
        own = _sources(selection, batch)
        return own if nulls is None else Named([own.values, nulls[own.values]], "term", *own.dims)

    def most_runs(wanted: Named) -> int:
        return int(results.runs_wanted.ravel()[wanted.values].max())

    each = depth * most_runs(sources(positions)) * (1 if nulls is None else 2)
    check_sortable(each)
    step = max(1, MOST_HELD // each)
    for start in range(0, len(positions), step):
        wanted = sources(batch := positions[start : start + step])
        blocks = _stored(results, variables, deciders, np.unique(wanted.values))
        whole = _gathered(selection, blocks, range(most_runs(wanted)), batch, wanted)
        for index in range(len(batch)):
            yield whole.part(slice(index, index + 1), slice(most_runs(wanted.at(point=index))))


def check_sortable(values: int) -> None:
    if values > MOST_SORTED:
        raise InputError(
            f"This question must sort {values:,} values at once, past the limit of {MOST_SORTED:,}. "
            "Ask about fewer deciders, or average over fewer points."
        )


def _stored(
    results: Results, variables: Sequence[str], deciders: list[int], positions: NDArray[np.intp]
) -> Iterator[Runs]:
    dims = {}
    for name in variables:
        variable = results.cube.manifest.variables[name]
        leading = ["decider", "point", "run"] if variable.by_decider else ["point", "run"]
        dims[name] = [*leading, *variable.dims]
    for block in results.block_data(variables, deciders=deciders, points=positions.tolist()):
        arrays = {name: Named(values, *dims[name]) for name, values in block.values.items()}
        yield Runs(deciders, block.runs, block.points, arrays, Named(block.done, "decider", "point", "run"))


def _sources(selection: Selection, positions: NDArray[np.intp]) -> Named:
    if selection.settings is None:
        return Named(positions, "point")
    return selection.settings.at(point=selection.places(positions))


def _gathered(
    selection: Selection, blocks: Iterable[Runs], span: range, positions: NDArray[np.intp], sources: Named
) -> Runs:
    """Blocks put together. `sources` says which position of the grid each of the result's points is read from."""
    is_plain = sources.dims == ("point",)
    held = sources.values if is_plain else np.unique(sources.values)
    order, sizes = np.argsort(held), {"point": len(held), "run": len(span)}
    whole: dict[str | None, Named] = {}
    for block in blocks:
        places = order[np.searchsorted(held, block.positions, sorter=order)]
        first, last = block.span.start - span.start, min(block.span.stop, span.stop) - span.start
        for name, array in [(None, block.done), *block.variables.items()] if first < last else ():
            if name not in whole:
                fill = False if name is None else selection.results.cube.manifest.variables[name].fill
                whole[name] = Named.full(array.sizes | sizes, np.array(fill, array.values.dtype))
            whole[name].at(run=slice(first, last)).put(array.at(run=slice(last - first)), point=places)
    if not is_plain:
        index = Named(np.searchsorted(held, sources.values), *sources.dims)
        only = {"decider": 0} if "decider" in sources.dims else {}
        whole = {name: array.at(**only, point=index) for name, array in whole.items()}
    variables = {name: array for name, array in whole.items() if name}
    return Runs(selection.deciders, span, positions, variables, whole[None])
