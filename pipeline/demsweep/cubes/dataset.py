"""A cube as a lazy xarray Dataset."""

import uuid
from functools import partial
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from demsweep.cubes.results import Results, open_results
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
        Axes of numbers are sorted. A run that is not done, or that failed, is NaN, or -1 in the integer variables.
        `dem` and `stderr` are NaN until all of a cell's runs are done, and `runs` counts those that they rest on.

    Examples
    --------
    >>> import demsweep
    >>> spec = {"runs": 20, "world": lambda rng: (0.0, 2.0), "deciders": {"same": lambda x: x}}
    >>> _ = demsweep.run(spec, "open.zarr", workers=1, progress=False)
    >>> demsweep.open("open.zarr").dem.item()
    2.0
    """
    results = open_results(cube)
    manifest, (dem, stderr, runs) = results.cube.manifest, results.surface
    on_surface = ("decider", *manifest.axes)
    variables: dict[str, Any] = {}
    for name, variable in manifest.public_variables.items():
        dimensions = (*on_surface[not variable.by_decider :], "run", *variable.dims)
        variables[name] = dimensions, results.in_sorted_order(_lazy(results, name), int(variable.by_decider))
    finished = results.runs_done == results.runs_wanted
    variables["dem"] = on_surface, np.where(finished, dem, np.nan)
    variables["stderr"] = on_surface, np.where(finished, stderr, np.nan)
    variables["runs"] = on_surface, runs
    variables |= {name: (on_surface, values) for name, values in results.thresholds.items()}
    names = {name: as_coordinate(labels) for name, labels in {"decider": manifest.deciders, **results.labels}.items()}
    attributes = {"demsweep_format": manifest.format, "measured": results.recipe["measured"]}
    return xr.Dataset(variables, {**names, **results.axes}, attributes)


def _lazy(results: Results, name: str) -> Any:
    manifest = results.cube.manifest
    variable = manifest.variables[name]
    last = manifest.chunk_shape(name)[2:]
    shape = (*([len(manifest.deciders)] if variable.by_decider else []), *manifest.grid_shape, manifest.runs, *last)
    chunk = (*([1] if variable.by_decider else []), *manifest.tile, manifest.block_runs, *last)
    return dask.array.map_blocks(
        partial(_read, results, name, shape, chunk),
        name=f"{name}-{uuid.uuid4().hex}",
        chunks=dask.array.core.normalize_chunks(chunk, shape),
        meta=np.empty((0,) * len(shape), variable.dtype),
        dtype=variable.dtype,
    )


def _read(
    results: Results, name: str, shape: tuple[int, ...], chunk: tuple[int, ...], block_id: tuple[int, ...]
) -> NDArray[Any]:
    manifest = results.cube.manifest
    first = int(manifest.variables[name].by_decider)
    block = tuple(block_id[first : first + len(manifest.axes) + 1])
    values = results.read(block, Slot(name, block_id[0] if first else None)).reshape(chunk)
    return values[tuple(slice(size - index * step) for size, step, index in zip(shape, chunk, block_id, strict=True))]
