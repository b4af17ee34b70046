"""The runs themselves."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from demsweep.analysis.answers import texts
from demsweep.analysis.export import Columns
from demsweep.analysis.selection import Selection

if TYPE_CHECKING:
    import xarray as xr

_ROWS = 2**17


def raw_dataset(selection: Selection) -> "xr.Dataset":
    from demsweep.cubes.dataset import open

    cube = open(selection.results.cube.store.location).sel({"decider": selection.names, **selection.axes})
    return cube.assign_attrs(selection.describe())


def raw_columns(selection: Selection) -> Iterator[Columns]:
    """A row for each run that is done, in the order in which they are stored."""
    results = selection.results
    selection.describe()
    shared = [name for name in ("floor", "run_size", "run_weight") if name in results.variables]
    truths, hypotheses = texts([*results.components, ""]), texts(results.hypotheses)
    shape = [len(values) for values in results.axes.values()]
    for index, name in zip(selection.deciders, selection.names, strict=True):
        variables = ["component", "decision", "distance", *shared]
        for slab in results.slabs(variables, deciders=[index], points=selection.points.tolist()):
            cells = np.argwhere(slab.done[0])
            for points, runs in (it.T for it in np.array_split(cells, len(cells) // _ROWS + 1)):
                places = np.unravel_index(slab.points[points], shape) if shape else ()
                yield {
                    "decider": np.repeat(texts([name]), len(runs)),
                    **{axis: values[it] for (axis, values), it in zip(results.axes.items(), places, strict=True)},
                    "run": slab.runs.start + runs,
                    "truth": truths[slab.values["component"][points, runs]],
                    "decision": hypotheses[slab.values["decision"][0, points, runs]],
                    "distance": slab.values["distance"][0, points, runs],
                    **{it: slab.values[it][points, runs] for it in shared},
                }
