"""The runs themselves."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from demsweep.analysis.answers import texts
from demsweep.analysis.export import Columns
from demsweep.analysis.measures.base import refuse_if_rare
from demsweep.analysis.runs import Runs, by_block
from demsweep.analysis.selection import Selection
from demsweep.cubes.results import Results
from demsweep.errors import InputError

if TYPE_CHECKING:
    import xarray as xr

_CELLS = 2**20


def check_raw(measure: Any, **options: Any) -> None:
    given = [name for name, value in options.items() if value is not None and value is not False and np.size(value)]
    if measure not in ("dem", ["dem"]):
        given.append("measure")
    if given:
        raise InputError(f"raw: single runs are given as they are stored. Leave out {given[0]}, or leave out raw.")


def raw_dataset(selection: Selection) -> "xr.Dataset":
    from demsweep.cubes.dataset import open

    results = selection.results
    refuse_if_rare(results, "raw")
    chosen = {axis: np.flatnonzero(np.isin(results.axes[axis], values)) for axis, values in selection.axes.items()}
    cube = open(results.cube.store.location).isel({"decider": selection.deciders, **chosen})
    return cube.isel(run=slice(selection.most_runs)).assign_attrs(selection.describe())


def raw_columns(selection: Selection) -> Iterator[Columns]:
    """A row for each run that is done, in the order in which they are stored."""
    results = selection.results
    refuse_if_rare(results, "raw")
    selection.describe()
    shown = ["component", "decision", "distance", "floor", "run_size", "run_weight", "truth_value", "decision_value"]
    variables = [name for name in (*shown, *results.outputs, "failed") if name in results.variables]
    for index in selection.deciders:
        for block in by_block(replace(selection, deciders=[index]), variables, selection.points):
            cells = np.argwhere(block.done.at(decider=0).to("point", "run"))
            width = sum(array.values.size for array in block.variables.values()) // block.done.values.size
            for part in np.array_split(cells, len(cells) * width // _CELLS + 1):
                yield _rows(results, block, *part.T)


def _rows(results: Results, block: Runs, points: Any, runs: Any) -> Columns:
    shape = [len(values) for values in results.axes.values()]
    places = np.unravel_index(block.positions[points], shape) if shape else ()
    columns = {
        "decider": np.repeat(texts([results.deciders[block.deciders[0]]]), len(runs)),
        **{axis: values[place] for (axis, values), place in zip(results.axes.items(), places, strict=True)},
        "run": block.span.start + runs,
    }
    names = {"component": texts([*results.components, ""]), "decision": texts([*results.hypotheses, ""])}
    for variable, array in block.variables.items():
        last = [dim for dim in array.dims if dim not in block.done.dims]
        values = array.at(decider=0).to("point", "run", *last)[points, runs]
        if last:
            own = {f"{variable}_{index}": column for index, column in enumerate(values.T)}
        elif variable in names:
            own = {"truth" if variable == "component" else variable: names[variable][values]}
        else:
            own = {variable: values == 1 if variable == "failed" else values}
        columns |= {name + ("_" if name in columns else ""): column for name, column in own.items()}
    return columns
