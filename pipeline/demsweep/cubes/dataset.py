"""`demsweep.open`: a cube as a lazy xarray Dataset.

Each variable that the cube stores for every run becomes a Dask array, with one Dask chunk for each stored chunk. The
means `dem` and `stderr` are small, and are computed at once. The manifest is the cube's description of its own axes,
variables and chunks.
"""

import hashlib
from functools import partial
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from demsweep.cubes.results import Results, open_results
from demsweep.cubes.settings import as_coordinates
from demsweep_storage.hierarchy import as_coordinate
from demsweep_storage.manifest import Slot
from demsweep_storage.stores import Location


def open(cube: Location) -> xr.Dataset:
    """Open a cube as a lazy Dataset. Nothing is read until it is used, and all that is read is checked.

    Parameters
    ----------
    cube
        The cube's folder or URL.

    Returns
    -------
    xarray.Dataset
        Axes of numbers are sorted, and listed settings lie along `setting`, with their columns as coordinates.
        A run that is not done, or that failed, is NaN, or -1 in `decision` and `component`.
        While a cube is unfinished, or has cells that do not apply,
        your own arrays of booleans and whole numbers come as floats, for those NaN.
        `dem` and `stderr` are NaN until all of a cell's runs are done, and `runs` counts those that they rest on.
        Every question takes this Dataset in place of the path, also after `sel` along its labelled dimensions.

    Examples
    --------
    >>> import demsweep
    >>> spec = {"runs": 20, "world": lambda rng: (0.0, 2.0), "deciders": {"same": lambda x: x}}
    >>> _ = demsweep.run(spec, "open.zarr", workers=1, progress=False)
    >>> demsweep.open("open.zarr").dem.item()
    2.0
    """
    return dataset_of(open_results(cube))


def dataset_of(results: Results) -> xr.Dataset:
    """The lazy Dataset of results that are open already."""
    manifest, (dem, stderr, runs) = results.cube.manifest, results.surface
    on_surface = ("decider", *manifest.axes)
    variables: dict[str, Any] = {}
    state = _state(results)
    for name, variable in manifest.public_variables.items():
        leading = on_surface if variable.by_decider else on_surface[1:]
        dimensions = (*leading, "run", *variable.dims)
        variables[name] = (
            dimensions,
            results.in_sorted_order(_lazy_array(results, name, state), int(variable.by_decider)),
        )
    finished = results.runs_done == results.runs_wanted
    variables["dem"] = on_surface, np.where(finished, dem, np.nan)
    variables["stderr"] = on_surface, np.where(finished, stderr, np.nan)
    variables["runs"] = on_surface, runs
    variables |= {name: (on_surface, values) for name, values in results.thresholds.items()}
    names = {name: as_coordinate(labels) for name, labels in {"decider": manifest.deciders, **results.labels}.items()}
    attributes = {"demsweep_format": manifest.format, "measured": results.recipe["measured"]}
    for dim, labels in results.axes.items():
        names |= as_coordinates(dim, labels)
    dataset = xr.Dataset(variables, names, attributes)
    for dim in {dim for elements in results.elements.values() for dim in elements}.intersection(manifest.labels):
        if (np.diff(order := results.shown_order(dim, manifest.labels[dim])) < 0).any():
            dataset = dataset.isel({dim: order})
    dataset.encoding["source"] = results.location
    return dataset


def _state(results: Results) -> str:
    """A hash of the cube's present contents, to name its Dask arrays by. Dask takes arrays of one name as equal."""
    cube = results.cube
    state = results.location, cube.manifest.digest, [cube.count(slot) for slot in cube.manifest.slots()]
    return hashlib.sha256(repr(state).encode()).hexdigest()[:32]


def _lazy_array(results: Results, name: str, state: str) -> Any:
    """A variable as a Dask array in stored order, with one chunk for each of the cube's."""
    manifest = results.cube.manifest
    variable = manifest.variables[name]
    last = manifest.chunk_shape(name)[2:]
    shape = (*([len(manifest.deciders)] if variable.by_decider else []), *manifest.grid_shape, manifest.runs, *last)
    chunk = (*([1] if variable.by_decider else []), *manifest.tile, manifest.block_runs, *last)
    dtype = np.dtype(variable.dtype)
    if name in ("truth_value", "decision_value"):  # bits are stored as int8, whatever type the user's code gave them
        owners = range(len(manifest.deciders)) if variable.by_decider else [None]
        dtype = np.result_type(dtype, *(results.given_dtype(name, owner) for owner in owners))
    if name in results.elements and not name.endswith("_label") and dtype.kind in "biu" and _has_gaps(results):
        dtype = np.dtype(float)
    return dask.array.map_blocks(
        partial(_read, results, name, shape, chunk, dtype),
        name=f"{name}-{state}",
        chunks=dask.array.core.normalize_chunks(chunk, shape),
        meta=np.empty((0,) * len(shape), dtype),
        dtype=dtype,
    )


def _has_gaps(results: Results) -> bool:
    """Whether any place in the arrays holds no run, so that integers must become floats to show NaN there."""
    return not (results.cube.is_filled() and results.applies.all() and (results.runs_wanted == results.runs).all())


def _read(
    results: Results,
    name: str,
    shape: tuple[int, ...],
    chunk: tuple[int, ...],
    dtype: np.dtype[Any],
    block_id: tuple[int, ...],
) -> NDArray[Any]:
    """The chunk at Dask's `block_id`, cut to the array's `shape`."""
    manifest = results.cube.manifest
    first = int(manifest.variables[name].by_decider)
    block = tuple(block_id[first : first + len(manifest.axes) + 1])
    slot = Slot(name, block_id[0] if first else None)
    stored = results.read(block, slot)
    values = stored.astype(dtype, copy=False)
    if stored.dtype.kind in "biu" and dtype.kind == "f":
        values[np.arange(manifest.block_runs) >= results.runs_available(block, slot, slot.decider)[:, None]] = np.nan
    values = values.reshape(chunk)
    return values[tuple(slice(size - index * step) for size, step, index in zip(shape, chunk, block_id, strict=True))]
