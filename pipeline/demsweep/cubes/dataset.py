"""A cube as a lazy xarray Dataset."""

import uuid
from functools import partial
from typing import Any

import dask.array
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from demsweep.cubes.results import open_results
from demsweep_storage.cube import Cube
from demsweep_storage.manifest import FORMAT, Slot
from demsweep_storage.stores import Location


def open(cube: Location) -> xr.Dataset:
    """The cube with its axes sorted. Nothing is read until it is used, and all that is read is checked.

    A run that is not done is NaN, or -1 in the integer variables. `dem` and `stderr` are NaN until all of a cell's
    runs are done, and `runs` counts those that are.
    """
    results = open_results(cube)
    manifest, (dem, stderr, runs) = results.cube.manifest, results.surface
    on_surface = ("decider", *manifest.axes)
    variables: dict[str, Any] = {}
    for name, variable in manifest.variables.items():
        dimensions = (*on_surface[not variable.by_decider :], "run", *filter(None, [variable.last_dimension]))
        variables[name] = dimensions, results.in_sorted_order(_lazy(results.cube, name), int(variable.by_decider))
    variables["dem"] = on_surface, np.where(runs == manifest.runs, dem, np.nan)
    variables["stderr"] = on_surface, np.where(runs == manifest.runs, stderr, np.nan)
    variables["runs"] = on_surface, runs
    names = {
        name: np.array(labels, object) for name, labels in {"decider": manifest.deciders, **manifest.labels}.items()
    }
    attributes = {"demsweep_format": FORMAT, "measured": results.recipe["measured"]}
    return xr.Dataset(variables, {**names, **results.axes}, attributes)


def _lazy(cube: Cube, name: str) -> Any:
    manifest = cube.manifest
    variable = manifest.variables[name]
    last = manifest.chunk_shape(name)[2:]
    shape = (*[len(manifest.deciders)] * variable.by_decider, *manifest.grid_shape, manifest.runs, *last)
    chunk = (*[1] * variable.by_decider, *manifest.tile, manifest.block_runs, *last)
    return dask.array.map_blocks(
        partial(_read, cube, name, shape, chunk),
        name=f"{name}-{uuid.uuid4().hex}",
        chunks=dask.array.core.normalize_chunks(chunk, shape),
        meta=np.empty((0,) * len(shape), variable.dtype),
        dtype=variable.dtype,
    )


def _read(
    cube: Cube, name: str, shape: tuple[int, ...], chunk: tuple[int, ...], block_id: tuple[int, ...]
) -> NDArray[Any]:
    first = int(cube.manifest.variables[name].by_decider)
    block = tuple(block_id[first : first + len(cube.manifest.axes) + 1])
    values = cube.read(block, Slot(name, block_id[0] if first else None)).reshape(chunk)
    return values[tuple(slice(size - index * step) for size, step, index in zip(shape, chunk, block_id, strict=True))]
