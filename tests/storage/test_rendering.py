import json
import warnings

import numpy as np
import pytest
import xarray as xr
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec, ZstdCodec

from demsweep_storage.folders import Folder
from demsweep_storage.manifest import Manifest, Variable
from demsweep_storage.rendering import arrays_of, render
from demsweep_storage.writer import create_cube

AXES = {"x": [1.5, -0.0, 3.0], "flag": [False, True], "n": [1, -1], "name": ["a", "", "ünï", "Z"], "no": [False]}
VARIABLES = {
    "distance": Variable("float64", True),
    "failed": Variable("int8", True),
    "component": Variable("int16", False),
    "score": Variable("float64", True, ("hypothesis",)),
    "bits": Variable("bool", True, ("step", "hypothesis")),
    "count": Variable("uint8", False),
    "gain": Variable("complex64", True),
    "demsweep/cpu_time": Variable("float32", True),
}


def manifest_of(axes):
    labels = {"hypothesis": ["H0", "H1"], "truth": [], "step": range(3), "long": [float(n) for n in range(5000)]}
    return Manifest(axes, ["b", "a"], [0, 0], 40, labels, VARIABLES, [2] * len(axes), 16, [], {}, ["threshold"])


def without_nulls(text):
    """Some releases of zarr write a null where others leave the key out."""
    return {key: value for key, value in json.loads(text).items() if value is not None}


@pytest.mark.parametrize("axes", [{}, AXES])
def test_the_files_are_those_that_zarr_writes(axes):
    manifest = manifest_of(axes)
    dem = np.random.default_rng(0).random((2, *manifest.grid_shape))
    dem[0] = np.nan
    surface = {"dem": dem, "threshold": np.full_like(dem, np.inf)}
    ours, theirs = render(manifest, surface), {}
    store = zarr.storage.MemoryStore(theirs)
    group = zarr.create_group(store, attributes=json.loads(ours["zarr.json"])["attributes"], zarr_format=3)
    group.create_group("demsweep")
    shuffling = BloscCodec(cname="lz4", clevel=5, shuffle="bitshuffle")
    for name, array in arrays_of(manifest, surface).items():
        names, shape, chunks = zip(*array.dimensions, strict=True)
        zarr_array = group.create_array(
            name,
            shape=shape,
            chunks=chunks,
            dtype=str if array.dtype == object else array.dtype,
            fill_value={"O": "", "f": np.nan, "i": -1, "b": False, "u": 255, "c": np.nan + 0j}[array.dtype.kind],
            dimension_names=names,
            compressors=[shuffling if name in ("component", "count", "failed") else ZstdCodec(level=1), Crc32cCodec()],
        )
        if array.values is not None:
            zarr_array[...] = array.values
    with warnings.catch_warnings(action="ignore"):
        zarr.consolidate_metadata(store)
    assert ours.keys() == theirs.keys()
    for key, data in ours.items():
        read = without_nulls if key.endswith(".json") else bytes
        assert read(data) == read(theirs[key].to_bytes()), key


def test_the_users_zarr_settings_do_not_change_the_format(tmp_path):
    with zarr.config.set({"default_zarr_format": 2}):
        create_cube(Folder(tmp_path), manifest_of(AXES), [])
    assert xr.open_zarr(tmp_path, zarr_format=3).name.values.tolist() == AXES["name"]
