"""Whichever file is harmed, and however, it is found, never read as a result, and mended."""

import json
import shutil
import warnings

import numpy as np
import pytest

import demsweep
from demsweep_storage.stores import open_store
from demsweep_storage.verify import note_damage, verify
from tests.support import assert_same_bits, binary


def flip(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 4
    path.write_bytes(data)


HARMS = {
    "flip": flip,
    "cut": lambda path: path.write_bytes(path.read_bytes()[:9]),
    "delete": lambda path: path.unlink(),
}


@pytest.fixture(scope="module")
def clean(run_into, tmp_path_factory):
    return run_into(binary(runs=40, block_runs=32), tmp_path_factory.mktemp("damage") / "clean")


@pytest.fixture
def cube(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "cube")


@pytest.mark.parametrize("harm", HARMS)
def test_verify_names_any_harmed_file(clean, cube, harm):
    keys = [key for key in open_store(cube).keys("") if "notes" not in key or harm != "delete"]
    assert len(keys) > 40
    for key in keys:
        HARMS[harm](cube / key)
        assert [it.key for it in verify(open_store(cube))[1]] == [key]
        shutil.copy(clean / key, cube / key)
    assert verify(open_store(cube))[1] == []


@pytest.mark.parametrize(
    ("key", "harm"),
    [
        ("distance/c/1/0/0/1", "flip"),
        ("decision/c/0/0/0/0", "delete"),
        ("component/c/0/0/0", "cut"),
        ("score/c/0/0/0/1/0", "flip"),
        ("demsweep/blocks/0.0.0", "flip"),
        ("demsweep/blocks/0.0.1", "delete"),
        ("dem/c/0/0/0", "flip"),
        ("p/c/0", "cut"),
        ("zarr.json", "delete"),
    ],
)
@pytest.mark.parametrize("verified", [True, False])
def test_resume_mends(clean, cube, client, key, harm, verified):
    HARMS[harm](cube / key)
    if verified:
        note_damage(open_store(cube), verify(open_store(cube))[1])
        assert not demsweep.status(cube).complete
        with pytest.warns(demsweep.DemsweepWarning, match="is damaged"):
            demsweep.open(cube)
    demsweep.resume(cube, scheduler=client, progress=False)
    assert demsweep.status(cube).complete
    assert verify(open_store(cube))[1] == []
    assert_same_bits(cube, clean)


def test_a_sound_chunk_in_the_wrong_place_is_not_read(clean, cube):
    shutil.copy(cube / "distance/c/0/0/0/0", cube / "distance/c/1/0/0/0")
    with pytest.raises(demsweep.SweepError, match="disagrees with its marker"):
        demsweep.open(cube).distance.compute()
    assert np.array_equal(demsweep.open(cube).dem, demsweep.open(clean).dem)
    note_damage(open_store(cube), verify(open_store(cube))[1])
    with warnings.catch_warnings(action="ignore"):
        ds = demsweep.open(cube)
    assert ds.runs.values[:, 0, 0].tolist() == [40, 8]
    assert ds.dem[1].isnull().all()


def test_a_newer_format_is_refused_by_name(cube, run_into):
    root = json.loads((cube / "zarr.json").read_text())
    root["attributes"]["demsweep_format"] = 4
    (cube / "zarr.json").write_text(json.dumps(root))
    for attempt in (demsweep.open, demsweep.resume, lambda it: run_into(binary(), it)):
        with pytest.raises(demsweep.InputError, match="format 4"):
            attempt(cube)


@pytest.mark.parametrize("name", ["notes.txt", "zarr.json", "demsweep/mine.py", "deep/down/file"])
def test_a_folder_that_is_no_cube_is_left_alone(tmp_path, run_into, name):
    (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / name).write_text("{}")
    for target in (tmp_path, tmp_path / name):
        with pytest.raises(demsweep.InputError, match="is not a demsweep cube"):
            run_into(binary(), target)
    assert open_store(tmp_path).keys("") == [name]
