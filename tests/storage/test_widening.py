"""A variable that widens keeps its values, whenever the writer is killed. Any other change voids it, and it alone."""

from dataclasses import replace

import numpy as np
import pytest
import xarray as xr

from demsweep_storage.chunks import write_chunk
from demsweep_storage.cube import open_cube
from demsweep_storage.folders import Folder
from demsweep_storage.manifest import Slot, Variable
from demsweep_storage.verify import verify
from tests.storage.support import RUNS, assert_bits, files_of, fill, kills, manifest_of, read_back, writer_of

OTHER = np.arange(6.0 * RUNS).reshape(2, 3, RUNS)


def manifest_with(dtype, labels):
    return manifest_of({"other": Variable("float64", True), "value": Variable(dtype, True, tuple(labels))}, labels)


def cube_with(cube, dtype, labels):
    shape = (2, 3, RUNS, *map(len, labels.values()))
    values = np.random.default_rng(0).integers(-2, 100, shape).astype(dtype)
    values.flat[:2] = {"i": (-1, np.iinfo("i8").max if dtype == "int64" else 5), "f": (np.nan, -np.nan), "b": (0, 1)}[
        values.dtype.kind
    ]
    fill(Folder(cube), manifest_with(dtype, labels), {"other": OTHER, "value": values})
    return values


def widened_by_hand(values, before, dtype, after, fill):
    wide = np.full((2, 3, RUNS, *map(len, after.values())), fill, dtype)
    for index in np.ndindex(values.shape[3:]):
        places = [
            at if isinstance(before[dim], range) else after[dim].index(before[dim][at])
            for dim, at in zip(before, index, strict=True)
        ]
        wide[(..., *places)] = values[(..., *index)]
    return wide


def grow(store, manifest):
    with writer_of(store) as writer:
        writer.grow(manifest)


def assert_sound_and_complete(cube, expected):
    fill(Folder(cube), None, {})  # with no values to give, this fails if any is missing
    opened, damage = verify(Folder(cube))
    assert (opened.is_complete(), damage) == (True, [])
    plain = xr.open_zarr(cube, chunks=None)
    assert_bits(plain.value.values, expected)
    assert_bits(plain.other.values, OTHER)


WIDENINGS = {
    "int to float": ("int64", {}, "float64", {}, np.nan),
    "bool to int": ("bool", {}, "int16", {}, -1),
    "single to double": ("float32", {"i": range(2)}, "float64", {"i": range(2)}, np.nan),
    "real to complex": ("float64", {"i": range(1)}, "complex128", {"i": range(2)}, np.nan),
    "longer": ("int16", {"i": range(2), "j": range(3)}, "float64", {"i": range(4), "j": range(5)}, np.nan),
    "longer ints": ("int16", {"i": range(2)}, "int16", {"i": range(3)}, -1),
    "from nothing": ("float64", {"i": range(0)}, "float64", {"i": range(2)}, np.nan),
    "labels at the end": ("float64", {"term": ["x"]}, "float64", {"term": ["x", "a"]}, np.nan),
    "labels between": (
        "float64",
        {"t": ["x", "b"], "i": range(2)},
        "float64",
        {"t": ["a", "b", "x"], "i": range(3)},
        np.nan,
    ),
    "labels reordered": ("float64", {"term": ["x", "b"]}, "float64", {"term": ["b", "x"]}, np.nan),
    "first labels": ("float64", {"term": range(2)}, "float64", {"term": ["b", "a"]}, np.nan),
}


@pytest.mark.parametrize("case", WIDENINGS)
def test_values_are_kept(tmp_path, case):
    narrow, before, wide, after, padding = WIDENINGS[case]
    expected = widened_by_hand(cube_with(tmp_path, narrow, before), before, wide, after, padding)
    grow(Folder(tmp_path), manifest_with(wide, after))
    assert_bits(read_back(Folder(tmp_path), "value"), expected)
    assert_sound_and_complete(tmp_path, expected)


@pytest.mark.parametrize("case", ["int to float", "labels between", "labels reordered"])
def test_a_kill_at_any_write_loses_nothing(tmp_path, case):
    narrow, before, wide, after, padding = WIDENINGS[case]
    values, grown, met = cube_with(tmp_path / "cube", narrow, before), manifest_with(wide, after), set()
    expected = {False: values, True: widened_by_hand(values, before, wide, after, padding)}
    for killed in kills(tmp_path / "cube", lambda store: grow(store, grown)):
        met.add(has_grown := open_cube(Folder(killed)).manifest == grown)
        assert_bits(read_back(Folder(killed), "value"), expected[has_grown])
        assert_sound_and_complete(killed, expected[has_grown])
    assert met == {False, True}


def test_a_widening_that_was_killed_may_be_followed_by_another(tmp_path):
    first, second, third = ({"i": range(length)} for length in (1, 2, 3))
    expected = widened_by_hand(cube_with(tmp_path / "cube", "float32", first), first, "float64", third, np.nan)
    for killed in kills(tmp_path / "cube", lambda store: grow(store, manifest_with("float32", second))):
        grow(Folder(killed), manifest_with("float64", third))
        assert_sound_and_complete(killed, expected)


def test_runs_that_are_not_done_take_the_new_fill_value_and_entries_keep_what_they_carry(tmp_path):
    cube_with(tmp_path, "int16", {})
    store, slot, summary = Folder(tmp_path), Slot("value", 0), np.ones((2, 6))
    carried = {"counts": {"errors": {"no": 1}}, "remarks": [[0, 0, "no"]]}
    with writer_of(store) as writer:
        entry = write_chunk(store, writer.cube.manifest, (0, 0), slot, -np.ones((2, 4)), np.array([1, 0]), summary)
        writer.commit((0, 0), {slot: replace(entry, **carried)})
        writer.grow(manifest_with("float64", {}))
    cube = open_cube(store)
    assert_bits(cube.read((0, 0), slot), np.array([[-1] + [np.nan] * 3, [np.nan] * 4]))
    entry = cube.markers[0, 0][slot]
    assert {"counts": entry.counts, "remarks": entry.remarks} == carried
    assert_bits(entry.summary, summary)


def test_a_damaged_chunk_is_void_and_the_others_are_kept(tmp_path):
    values = cube_with(tmp_path, "int16", {}).astype(float)
    (tmp_path / "value/c/1/0/0").write_bytes(b"damaged")
    grow(Folder(tmp_path), manifest_with("float64", {}))
    values[1, :2, :4] = np.nan
    assert_bits(read_back(Folder(tmp_path), "value"), values)
    assert open_cube(Folder(tmp_path)).count(Slot("value", 1)) == 3 * RUNS - 8


def test_a_block_copied_in_from_before_the_widening_is_not_misread(tmp_path):
    cube_with(tmp_path, "int64", {})
    narrow = files_of(tmp_path)
    grow(Folder(tmp_path), manifest_with("float64", {}))
    for key in ("demsweep/blocks/0.0", "value/c/0/0/0"):
        (tmp_path / key).write_bytes(narrow[key])
    assert {slot.variable for slot in open_cube(Folder(tmp_path)).markers[0, 0]} == {"other"}


@pytest.mark.parametrize(
    ("dtype", "labels"),
    [
        ("float32", {"term": ["a", "b"]}),
        ("int64", {"term": ["a", "b"]}),
        ("float64", {"term": ["a"]}),
        ("float64", {"term": ["a", "c"]}),
        ("float64", {"term": range(2)}),
        ("float64", {"state": ["a", "b"]}),
        ("float64", {}),
    ],
)
def test_any_other_change_voids_the_variable_alone(tmp_path, dtype, labels):
    cube_with(tmp_path, "float64", {"term": ["a", "b"]})
    grow(Folder(tmp_path), manifest_with(dtype, labels))
    assert open_cube(Folder(tmp_path)).count(Slot("value", 0)) == 0
    assert Folder(tmp_path).keys("value/c") == []
    assert_bits(read_back(Folder(tmp_path), "other"), OTHER)


@pytest.mark.parametrize("name", ["fdr", "demsweep/cpu_time"])
def test_adding_and_removing_a_variable_leaves_the_others_untouched(tmp_path, name):
    values, plain = cube_with(cube := tmp_path / "cube", "float64", {}), manifest_with("float64", {})
    written = {key: (cube / key).stat().st_ino for key in files_of(cube) if key.startswith(("value", "other"))}
    names = set(files_of(cube))
    grow(Folder(cube), manifest_of(plain.variables | {name: Variable("int8", True, ("i",))}, {"i": range(2)}))
    fill(Folder(cube), None, {name: np.ones((2, 3, RUNS, 2))})
    for killed in kills(cube, lambda store: grow(store, plain)):
        assert_bits(read_back(Folder(killed), "value"), values)
    grow(Folder(cube), plain)
    assert_sound_and_complete(cube, values)
    assert set(files_of(cube)) == names
    assert {key: (cube / key).stat().st_ino for key in written} == written
