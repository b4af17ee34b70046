"""Variables of any type and shape come back bit for bit, through the markers and through plain xarray."""

import json
from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from demsweep_storage.cube import open_cube
from demsweep_storage.errors import InputError
from demsweep_storage.folders import Folder
from demsweep_storage.manifest import Manifest, Slot, Variable
from demsweep_storage.verify import verify
from demsweep_storage.writer import create_cube
from tests.storage.support import RUNS, assert_bits, fill, manifest_of, read_back, writer_of

LABELS = {"step": range(3), "state": ["x", "v"], "level": [0.5, 0.25]}
WHOLE = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
DTYPES = ["bool", *WHOLE, "float16", "float32", "float64", "complex64", "complex128"]


def any_bits(dtype, shape):
    """Random bytes, and among them the fill value and NaNs of both signs."""
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    values = rng.integers(2 if dtype.kind == "b" else 256, size=np.prod(shape) * dtype.itemsize, dtype="u1").view(dtype)
    values[0] = Variable(dtype.name, True).fill
    if dtype.kind in "fc":
        values[1:3] = np.nan, -np.nan
    return values.reshape(shape)


@pytest.mark.parametrize("dims", [(), ("step", "state", "level")])
def test_every_type_keeps_its_bits(tmp_path, dims):
    shape = (2, 3, RUNS, *(len(LABELS[dim]) for dim in dims))
    values = {dtype: any_bits(dtype, shape) for dtype in DTYPES}
    fill(Folder(tmp_path), manifest_of({dtype: Variable(dtype, True, dims) for dtype in DTYPES}, LABELS), values)
    plain = xr.open_zarr(tmp_path, chunks=None)
    for dtype in DTYPES:
        assert_bits(read_back(Folder(tmp_path), dtype), values[dtype])
        assert_bits(plain[dtype].values, values[dtype])
        assert plain[dtype].dims == ("decider", "x", "run", *dims)
    assert {dim: plain[dim].values.tolist() for dim in LABELS} == {dim: list(LABELS[dim]) for dim in LABELS}


@pytest.mark.parametrize("length", [0, 2**20])
def test_a_dimension_without_labels_is_one_number_in_the_manifest(tmp_path, length):
    manifest = manifest_of({"bits": Variable("bool", True, ("place",))}, {"place": range(length)})
    values = np.random.default_rng(0).integers(2, size=(2, 3, RUNS, length), dtype=bool)
    fill(Folder(tmp_path), manifest, {"bits": values})
    assert json.loads(manifest.text)["labels"] == {"place": length}
    assert open_cube(Folder(tmp_path)).manifest == Manifest.from_text(manifest.text) == manifest
    assert_bits(read_back(Folder(tmp_path), "bits"), values)
    assert_bits(xr.open_zarr(tmp_path, chunks=None).bits.values, values)


def test_labels_may_mix_names_and_numbers(tmp_path):
    create_cube(Folder(tmp_path), manifest_of({}, {"term": [0, "const"]}), [])
    assert open_cube(Folder(tmp_path)).manifest.labels["term"] == [0, "const"]
    assert xr.open_zarr(tmp_path).term.values.tolist() == ["0", "const"]


@pytest.mark.parametrize("consolidated", [True, False])
def test_plain_xarray_does_not_show_the_subgroup(tmp_path, consolidated):
    dtypes = {"distance": "float64", "demsweep/cpu_time": "float32", "demsweep/warned": "int8"}
    values = {name: any_bits(dtype, (2, 3, RUNS)) for name, dtype in dtypes.items()}
    fill(Folder(tmp_path), manifest_of({name: Variable(dtype, True) for name, dtype in dtypes.items()}), values)
    assert set(xr.open_zarr(tmp_path, consolidated=consolidated)) == {"distance", "dem", "stderr"}
    for name in dtypes:
        assert_bits(read_back(Folder(tmp_path), name), values[name])
    assert verify(Folder(tmp_path))[1] == []


def test_an_entry_keeps_its_counts(tmp_path):
    fill(Folder(tmp_path), manifest_of({"failed": Variable("int8", True)}), {"failed": np.ones((2, 3, RUNS))})
    counts, slot = {"errors": {"ValueError: ünï\n": 3}, "warnings": {"slow": 1, "": 2}}, Slot("failed", 1)
    with writer_of(Folder(tmp_path)) as writer:
        writer.commit((0, 0), {slot: replace(writer.cube.markers[0, 0][slot], counts=counts)})
    assert [entry.counts for entry in open_cube(Folder(tmp_path)).markers[0, 0].values()] == [None, counts]


@pytest.mark.parametrize("name", ["x", "dem", "demsweep", "demsweep/blocks", "Zarr.json", "..", "a/b", ""])
def test_a_name_that_would_take_anothers_files_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="Rename"):
        create_cube(Folder(tmp_path), manifest_of({name: Variable("float64", True)}), [])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dtype", ["object", "U3", "datetime64[s]"])
def test_a_type_that_is_no_number_is_refused(dtype):
    with pytest.raises(InputError, match="cannot store the type"):
        Variable(dtype, True)
