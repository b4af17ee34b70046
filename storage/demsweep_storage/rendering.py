"""Generating the files that make a cube a plain zarr group: metadata, coordinates and the surface.

They follow the zarr v3 specification, and the tests compare them with what zarr writes. Writing through zarr itself
would add a sixth to a small sweep's time, and let the user's zarr settings change the format.

The *surface* is the summary arrays, such as `dem` and `stderr`. `Writer` stores what `render` makes from the
*manifest*, the cube's description. The runs themselves are written by `chunks.py`.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numcodecs import VLenUTF8
from numpy.typing import NDArray

from demsweep_storage.encoding import BLOSC_COMPRESSOR, BLOSC_LEVEL, ZSTD_LEVEL, pack
from demsweep_storage.hierarchy import ROOT, as_coordinate
from demsweep_storage.manifest import SUBGROUP, SURFACE, Manifest, fill_value
from demsweep_storage.spellings import Spelling

Surface = Mapping[str, NDArray[np.float64]]
"""Arrays (decider, *axes) by name, such as `dem` and `stderr`."""

# Fixed, so that a coordinate's chunks stay readable under the old metadata while the cube grows.
_COORDINATE_CHUNK = 4096
_GROUP = {"attributes": {}, "zarr_format": 3, "node_type": "group"}


class Dimension(NamedTuple):
    """A dimension of a zarr array, with its length and the length of a chunk along it."""

    name: str
    size: int
    chunk: int


class Array(NamedTuple):
    """A zarr array. It has `values` only if its chunks are written here, as those of coordinates and surfaces are."""

    dimensions: list[Dimension]
    dtype: np.dtype[Any]
    values: NDArray[Any] | None = None
    is_shuffled: bool = False

    @property
    def fill(self) -> Any:
        return "" if self.dtype.kind == "O" else fill_value(self.dtype.name)


def render(manifest: Manifest, surface: Surface, history: Sequence[str] = ()) -> dict[str, bytes]:
    """The files of metadata, coordinates and surfaces by their keys, the root last.

    A surface that is left out is all NaN, and has no chunks.
    """
    arrays = arrays_of(manifest, surface)
    members = {name: _metadata(array, manifest.spelling(name)) for name, array in arrays.items()} | {SUBGROUP: _GROUP}
    # Of the arrays that may share a folder only one can have its metadata there. The root holds that of all.
    files = {f"{name}/{ROOT}": _as_json(members[name]) for name in members if name not in manifest.spellings}
    for name, array in arrays.items():
        files |= {manifest.spelling(name).key(name, index): chunk for index, chunk in _chunks(array)}
    attributes = {
        "demsweep_format": manifest.format,
        "demsweep_manifest": manifest.text,
        "demsweep_manifest_sha256": manifest.digest,
        "demsweep_history": list(history),
    }
    # By this attribute xarray takes the columns for coordinates. It cannot hold a name with a space.
    if columns := [name for names in manifest.columns.values() for name in names if name.split() == [name]]:
        attributes["coordinates"] = " ".join(columns)
    root = _group_metadata(attributes, members | {SUBGROUP: _group_metadata({}, {})})
    return dict(sorted(files.items())) | {ROOT: _as_json(root)}


def arrays_of(manifest: Manifest, surface: Surface) -> dict[str, Array]:
    """Every zarr array of the cube, by its name."""
    arrays = {}
    for name, values in {"decider": manifest.deciders, **manifest.labels, **manifest.axes}.items():
        coordinate = as_coordinate(values)
        arrays[name] = Array([Dimension(name, len(values), _COORDINATE_CHUNK)], coordinate.dtype, coordinate)
    for axis, columns in manifest.columns.items():
        for name, values in columns.items():
            coordinate = as_coordinate(values)
            arrays[name] = Array(arrays[axis].dimensions, coordinate.dtype, coordinate)
    decider = [Dimension("decider", len(manifest.deciders), 1)]
    grid = list(map(Dimension, manifest.axes, manifest.grid_shape, manifest.tile))
    for name, variable in manifest.variables.items():
        leading = decider if variable.by_decider else []
        dimensions = [*leading, *grid, Dimension("run", manifest.runs, manifest.block_runs)]
        lengths = manifest.chunk_shape(name)[2:]
        dimensions += map(Dimension, variable.dims, lengths, [max(length, 1) for length in lengths])
        arrays[name] = Array(dimensions, np.dtype(variable.dtype), is_shuffled=manifest.is_shuffled(name))
    for name in (*SURFACE, *manifest.surfaces):
        arrays[name] = Array(decider + grid, np.dtype("float64"), surface.get(name))
    return arrays


def _metadata(array: Array, spelling: Spelling) -> dict[str, Any]:
    """The contents of an array's zarr.json."""
    names, shape, chunk = zip(*array.dimensions, strict=True)
    kind = array.dtype.kind
    if kind == "O":
        layout: dict[str, Any] = {"name": "vlen-utf8", "configuration": {}}
    else:
        layout = {"name": "bytes"} | ({"configuration": {"endian": "little"}} if array.dtype.itemsize > 1 else {})
    return {
        "shape": shape,
        "data_type": "string" if kind == "O" else array.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
        "chunk_key_encoding": {"name": spelling.encoding, "configuration": {"separator": spelling.separator}},
        "fill_value": {"f": "NaN", "c": ["NaN", 0.0]}.get(kind, array.fill),
        "codecs": [layout, _compression(array), {"name": "crc32c"}],
        "attributes": {},
        "dimension_names": names,
        "zarr_format": 3,
        "node_type": "array",
        "storage_transformers": [],
    }


def _compression(array: Array) -> dict[str, Any]:
    if not array.is_shuffled:
        return {"name": "zstd", "configuration": {"level": ZSTD_LEVEL, "checksum": False}}
    shuffle = {"typesize": array.dtype.itemsize, "shuffle": "bitshuffle", "blocksize": 0}
    return {"name": "blosc", "configuration": {"cname": BLOSC_COMPRESSOR, "clevel": BLOSC_LEVEL, **shuffle}}


def _chunks(array: Array) -> Iterator[tuple[tuple[int, ...], bytes]]:
    """The index and the packed bytes of each chunk that holds anything but the fill value."""
    if array.values is None:
        return
    _, shape, chunk = zip(*array.dimensions, strict=True)
    counts, fill = [-(-size // step) for size, step in zip(shape, chunk, strict=True)], array.fill
    padded = np.full(np.multiply(counts, chunk), fill, array.dtype.newbyteorder("<"))
    padded[tuple(map(slice, shape))] = array.values
    for index in product(*map(range, counts)):
        values = padded[tuple(slice(at * step, (at + 1) * step) for at, step in zip(index, chunk, strict=True))]
        if not (np.isnan(values) if array.dtype.kind == "f" else values == fill).all():
            data = bytes(VLenUTF8().encode(values)) if array.dtype.kind == "O" else values.tobytes()
            yield index, pack(data)


def _group_metadata(attributes: dict[str, Any], members: Mapping[str, Any]) -> dict[str, Any]:
    """The contents of a group's zarr.json, with the metadata of its members inline."""
    inline = {"kind": "inline", "must_understand": False, "metadata": dict(sorted(members.items()))}
    return {"attributes": attributes, "zarr_format": 3, "consolidated_metadata": inline, "node_type": "group"}


def _as_json(document: Any) -> bytes:
    return json.dumps(document).encode()  # an indent would make this ten times as slow
