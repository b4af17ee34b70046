"""The peaks of each run's likelihood over a hypothesis's continuous unknowns."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demsweep.laws.continuum import Continuum, Values
from demsweep.laws.resolution import is_refined, search_axes
from demsweep.laws.search import Floats, Indices, grid_peaks, grid_points, maximise

_MOST_PEAKS_ON_A_LINE, _MOST_PEAKS = 32, 6
_MOST_POINTS = 256


@dataclass(frozen=True)
class Likelihood:
    """Of some runs, with the other unknowns held at `listed`. Places are arrays (continuous unknowns, runs)."""

    continuum: Continuum
    listed: Values
    summary: Floats

    def values(self, places: Floats) -> Values:
        names = (unknown.name for unknown in self.continuum.continuous)
        return {**self.listed, **dict(zip(names, places, strict=True))}

    def log(self, places: Floats, runs: Indices | slice = slice(None)) -> Floats:
        if not len(summary := self.summary[runs]):
            return np.empty(0)
        return np.fmax(self.continuum.members.log_likelihood(self.values(places), summary), -np.inf)

    def at_nodes(self, nodes: Floats) -> Floats:
        """(nodes, runs), from places that all runs share."""
        values = {name: np.broadcast_to(each, nodes.shape[1]) for name, each in self.values(nodes).items()}
        heights: Floats = np.array(list(self.continuum.members.at_nodes(values, self.summary)))
        return np.fmax(heights, -np.inf, out=heights)

    @property
    def bounds(self) -> list[tuple[float, float]]:
        return [unknown.prior.bounds for unknown in self.continuum.unknowns if unknown.prior]


class Peaks(NamedTuple):
    runs: Indices
    heights: Floats
    places: Floats

    def highest(self) -> "Peaks":
        """Of each run that has any."""
        order = np.lexsort((-self.heights, self.runs))
        first = order[np.unique(self.runs[order], return_index=True)[1]]
        return Peaks(self.runs[first], self.heights[first], self.places[:, first])


def find_peaks(likelihood: Likelihood) -> Peaks:
    """Climb from each node that is likelier than its neighbours, and then from the spikes that no node sees."""
    axes = search_axes(likelihood.continuum)
    nodes, spacings = grid_points(axes), grid_points([np.gradient(axis) for axis in axes])
    most = _MOST_PEAKS_ON_A_LINE if len(axes) == 1 or is_refined(likelihood.continuum) else _MOST_PEAKS
    with np.errstate(all="ignore"):
        heights = likelihood.at_nodes(nodes)
        runs, starts = grid_peaks(heights.reshape(*map(len, axes), -1), most)
        found = [_climb(likelihood, runs, nodes[:, starts], spacings[:, starts])]
        best, highest = np.repeat(nodes[:, :1], len(likelihood.summary), axis=1), found[0].highest()
        best[:, highest.runs] = highest.places
        for axis, line in _through_points(likelihood, best):
            found.append(_spikes(likelihood, best, axis, line, spacings[:, :1], most))
    return Peaks(*(np.concatenate(field, axis=-1) for field in zip(*found, strict=True)))


def _climb(likelihood: Likelihood, runs: Indices, starts: Floats, steps: Floats) -> Peaks:
    return Peaks(
        runs, *maximise(lambda rows, places: likelihood.log(places, runs[rows]), starts, steps, likelihood.bounds)
    )


def _through_points(likelihood: Likelihood, best: Floats) -> Iterator[tuple[int, Floats]]:
    """For each unknown that moves a centre, its values (values, runs) that put the centre on the points and between.

    They are exact if the centre is linear in the unknown, and otherwise no more than further places to try.
    """
    unknowns, data = likelihood.continuum.continuous, likelihood.summary

    def centres_at_ends(places: Floats, axis: int) -> Iterator[tuple[Floats, Floats]]:
        ends = np.array([places, places])
        ends[:, axis] = unknowns[axis].nodes[[0, -1], None]
        return zip(*(likelihood.continuum.members.centres(likelihood.values(end)) for end in ends), strict=True)

    # Which coordinates move must not depend on the runs at hand.
    typical = np.array([unknown.typical for unknown in unknowns])
    for axis, unknown in enumerate(unknowns):
        for usual, (first, last) in zip(centres_at_ends(typical, axis), centres_at_ends(best, axis), strict=True):
            if (moves := np.broadcast_to(np.not_equal(*usual)[0, 0], data.shape[2])).any():
                shares = np.nan_to_num((data - first) / (last - first), posinf=0, neginf=0)[..., moves]
                shares = np.sort(shares.reshape(len(data), -1), axis=1).T
                shares = shares[:: -(-len(shares) // _MOST_POINTS)]
                line = np.clip(unknown.nodes[0] + np.ptp(unknown.nodes) * shares, *likelihood.bounds[axis])
                yield axis, np.insert(line, np.arange(1, len(line)), (line[1:] + line[:-1]) / 2, axis=0)


def _spikes(likelihood: Likelihood, best: Floats, axis: int, line: Floats, spacings: Floats, most: int) -> Peaks:
    """The peaks that show when one coordinate of each run's best place goes along its `line`."""
    places = np.repeat(best[None], len(line), axis=0)
    places[:, axis] = line
    heights = np.array([likelihood.log(place) for place in places])
    runs, indices = grid_peaks(heights, most)
    starts, level = places[indices, :, runs].T, heights[indices, runs]
    before, after = (line[np.clip(indices + side, 0, len(line) - 1), runs] for side in (-1, 1))
    steps = np.repeat(spacings, len(runs), axis=1)
    steps[axis] = np.where(after > before, (after - before) / 2, steps[axis])
    overshadowed = (
        np.minimum(*(likelihood.log(place, runs) for place in (best[:, runs], (starts + best[:, runs]) / 2))) >= level
    )
    new = ~overshadowed & ((before < starts[axis]) | (indices == 0))
    # The others cannot be the highest, so they are not worth a climb. An integral must still know where they are.
    _, level[new], starts[:, new] = _climb(likelihood, runs[new], starts[:, new], steps[:, new])
    return Peaks(runs, level, starts)
