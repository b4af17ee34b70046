"""However its replacement is cut short, a cube is the old one or the new one, whole, and the user's files stay."""

import numpy as np
import pytest
import xarray as xr

from demsweep_storage.cube import open_cube
from demsweep_storage.folders import Folder
from demsweep_storage.manifest import Variable
from demsweep_storage.stores import open_store
from tests.storage.support import RUNS, files_of, fill, kills, manifest_of, read_back, writer_of

OLD = np.arange(6.0 * RUNS).reshape(2, 3, RUNS)
NEW = -np.arange(12.0 * RUNS).reshape(2, 3, RUNS, 2)


def write_old(store):
    fill(
        store,
        manifest_of({"value": Variable("float64", True), "gone": Variable("float64", True)}),
        {"value": OLD, "gone": OLD},
    )


def write_new(store):
    fill(store, manifest_of({"value": Variable("float64", True, ("term",))}, {"term": ["a", "b"]}), {"value": NEW})


def replace(store):
    with writer_of(store) as writer, writer.replacement() as draft:
        write_new(open_store(draft))


@pytest.mark.slow
def test_a_kill_at_any_write_leaves_one_cube_or_the_other(tmp_path):
    users = {"report.html": b"mine", "value/notes.txt": b"mine too"}
    expected, seen = {}, []
    for name, write in {"old": write_old, "new": write_new}.items():
        write(Folder(tmp_path / name))
        for key, data in users.items():
            (tmp_path / name / key).write_bytes(data)
        expected[name] = files_of(tmp_path / name)
    for cube in kills(tmp_path / "old", replace):
        opened = open_cube(Folder(cube))
        seen.append(name := "old" if "gone" in opened.manifest.variables else "new")
        assert opened.is_complete()
        np.testing.assert_array_equal(read_back(Folder(cube), "value"), OLD if name == "old" else NEW)
        with writer_of(Folder(cube)):
            assert files_of(cube) == expected[name]
    assert seen == ["old"] + ["new"] * (len(seen) - 1)


def test_a_replacement_that_fails_leaves_no_trace_and_one_that_succeeds_no_old_array(tmp_path):
    write_old(store := Folder(tmp_path / "cube"))
    before = files_of(store.root)

    def fail_at_the_end():
        with writer_of(store) as writer, writer.replacement() as draft:
            write_new(open_store(draft))
            raise ValueError("refused")

    with pytest.raises(ValueError, match="refused"):
        fail_at_the_end()
    assert files_of(store.root) == before
    replace(store)
    assert not (store.root / "gone").exists()
    np.testing.assert_array_equal(xr.open_zarr(store.root).value, NEW)
