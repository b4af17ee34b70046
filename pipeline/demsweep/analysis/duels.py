"""Pairs of deciders that stopped at different run counts, each read only where it is asked about, and only once."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.common_runs import of_pair
from demsweep.analysis.named import Named, minimum
from demsweep.analysis.reading import MeasureReader
from demsweep.cubes.results import Results

Judge = Callable[[MeasureReader, Named], dict[str, Named]]
"""Columns by group, from the reading of a pair and a number that is given for each group."""

_NOTHING = Named(0.0)


@dataclass(frozen=True)
class _Judged:
    """One pair's columns. The arrays have the dimensions of the measure's labels, and lastly that of the groups."""

    runs: NDArray[np.float64]
    given: NDArray[np.float64]
    """What the columns were worked out from. NaN where they have not been."""
    columns: dict[str, NDArray[np.float64]]


@dataclass(frozen=True)
class Pairs:
    """Serves one selection and measure. The cube may gain runs between two questions."""

    judge: Judge
    names: tuple[str, ...]
    """Of the columns."""
    _judged: dict[tuple[int, int], _Judged] = field(default_factory=dict)

    def columns(
        self, reading: MeasureReader, first: Named, second: Named, asked: Named, given: Named = _NOTHING
    ) -> dict[str, Named]:
        """Of `first` against `second`, which are places among the reading's deciders. NaN where not `asked`.

        A pair is read as far as both got. In an average that is as far as they got at all of its points: estimates
        that stopped each at a lucky moment would lean the same way, however many of them were averaged.
        """
        places = {dim: size for dim, size in reading.sizes.items() if dim != "decider"}
        places["group"] = len(reading.selection.groups)
        sizes = {"decider": asked.sizes.get("decider", 1), **places}
        done = runs_at_all_points(reading)
        common = minimum(done.at(decider=first), done.at(decider=second))
        arrays = asked & (common > 0), first * reading.sizes["decider"] + second, common, given
        is_asked, codes, runs, numbers = (array.spread(sizes).to(*sizes) for array in arrays)
        found = {name: np.full(is_asked.shape, np.nan) for name in self.names}
        cut: dict[int, Results] = {}
        for code, cells in _by_code(codes, is_asked):
            pair, at = divmod(code, reading.sizes["decider"]), cells[1:]
            judged = self._of(pair, tuple(places.values()))
            is_new = (judged.runs[at] != runs[cells]) | (judged.given[at] != numbers[cells])
            judged.runs[at], judged.given[at] = runs[cells], numbers[cells]
            for count in np.unique(runs[cells][is_new]).tolist():
                groups = np.unique(at[-1][is_new & (runs[cells] == count)])
                results = cut.get(count) or cut.setdefault(count, reading.selection.results.first_runs(count))
                part = _of_groups(of_pair(reading, *pair), groups, results)
                for name, column in self.judge(part, Named(judged.given[..., groups], *places)).items():
                    judged.columns[name][..., groups] = column.to(*places)
            for name, array in found.items():
                array[cells] = judged.columns[name][at]
        named = {name: Named(array, *sizes) for name, array in found.items()}
        return named if "decider" in asked.dims else {name: array.at(decider=0) for name, array in named.items()}

    def _of(self, pair: tuple[int, int], shape: tuple[int, ...]) -> _Judged:
        if pair not in self._judged:
            runs, given, *columns = np.full((2 + len(self.names), *shape), np.nan)
            self._judged[pair] = _Judged(runs, given, dict(zip(self.names, columns, strict=True)))
        return self._judged[pair]


def runs_at_all_points(reading: MeasureReader) -> Named:
    """By decider and group, failed runs included."""
    selection = reading.selection
    return selection.by_group(selection.of_surface(selection.results.runs_done), np.min)


def _by_code(codes: NDArray[np.intp], chosen: NDArray[np.bool_]) -> list[tuple[int, tuple[NDArray[np.intp], ...]]]:
    """Each distinct code among the chosen cells, with the indices of its cells."""
    flat = np.flatnonzero(chosen)[order := np.argsort(codes[chosen], kind="stable")]
    distinct, starts = np.unique(codes[chosen][order], return_index=True)
    cells = (np.unravel_index(part, chosen.shape) for part in np.split(flat, starts)[1:])
    return list(zip(distinct.tolist(), cells, strict=True))


def _of_groups(reading: MeasureReader, groups: NDArray[np.intp], results: Results) -> MeasureReader:
    selection, settings = reading.selection, reading.selection.settings
    taken = selection.groups.taken(groups)
    settings = None if settings is None else settings.at(point=selection.places(taken.points))
    return replace(reading, selection=replace(selection, results=results, groups=taken, settings=settings))
