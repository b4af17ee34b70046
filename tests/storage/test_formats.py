"""Cubes of every released format open, and resume, for ever. The archives in `tests/fixtures` must never be remade.

Each holds cubes that were stopped half way, and `finished.json`: the losses that their own release went on to.
One more archive holds complete cubes.
"""

import json
import shutil
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import demsweep
from demsweep.clusters import ClusterOptions
from demsweep.recipe import load_recipe
from demsweep.sweep.running import extend, run_stages
from demsweep.sweep.stages import open_sweep
from demsweep_storage.cube import open_cube
from demsweep_storage.manifest import FORMAT
from demsweep_storage.stores import open_store
from demsweep_storage.verify import verify

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


SWEEPS = {1: ["laws", "table"], 2: ["world", "statistic", "rare"]}


def unpacked(version, name, folder):
    shutil.unpack_archive(FIXTURES / f"format-{version}.zip", folder)
    return folder / name, np.array(json.loads((folder / "finished.json").read_text())[name])


@pytest.fixture(autouse=True)
def _other_versions_are_no_news():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* was begun with")
        yield


@pytest.mark.parametrize(("version", "name"), [(v, name) for v in SWEEPS for name in SWEEPS[v]])
def test_an_old_sweep_opens_and_resumes(tmp_path, client, version, name):
    cube, finished = unpacked(version, name, tmp_path)
    assert verify(open_store(cube))[1] == []
    before = demsweep.open(cube).distance.values
    done = ~np.isnan(before)
    assert 0.3 < done.mean() < 0.7
    assert np.array_equal(before[done], finished[done])
    after = demsweep.resume(cube, scheduler=client, progress=False)
    assert after.attrs["demsweep_format"] == FORMAT
    np.testing.assert_allclose(after.distance, finished, rtol=1e-7)
    np.testing.assert_array_equal(xr.open_zarr(cube).dem, after.dem)


@pytest.mark.slow
@pytest.mark.parametrize("name", SWEEPS[1])
def test_a_cube_of_format_1_grows_into_a_fresh_one(tmp_path, client, name):
    cube, _ = unpacked(1, name, tmp_path)
    manifest = open_cube(open_store(cube)).manifest
    axis, values = next(iter(manifest.axes.items()))
    extend(cube, grid={axis: [sum(values[:2]) / 2]}, runs=manifest.runs + 21, scheduler=client, progress=False)
    recipe = load_recipe(open_store(cube), open_cube(open_store(cube)).manifest)
    with open_sweep(tmp_path / "fresh", recipe, ClusterOptions(scheduler=client)) as sweep:
        run_stages(sweep, progress=False)
    grown, fresh = (demsweep.open(own).compute(scheduler="sync") for own in (cube, tmp_path / "fresh"))
    assert grown.sizes["run"] == manifest.runs + 21
    # The archive was made on one type of CPU, and the last bits of its cells are that one's.
    xr.testing.assert_allclose(grown, fresh, rtol=1e-9)
    xr.testing.assert_identical(*(ds.distance.isel(run=slice(manifest.runs, None)) for ds in (grown, fresh)))


@pytest.mark.parametrize("name", ["grown", "tracks", "targets"])
def test_a_complete_old_cube_is_still_complete_after_a_resume(tmp_path, client, name):
    shutil.unpack_archive(FIXTURES / "complete-formats-1-and-2.zip", tmp_path)
    before = demsweep.open(tmp_path / name).compute(scheduler="sync")
    after = demsweep.resume(tmp_path / name, scheduler=client, progress=False)
    assert demsweep.status(tmp_path / name).complete
    xr.testing.assert_equal(after.compute(scheduler="sync"), before)


def test_an_old_ranking_opens(tmp_path):
    cube, finished = unpacked(1, "ranking", tmp_path)
    assert demsweep.status(cube).complete
    assert np.array_equal(demsweep.open(cube).distance, finished)
    np.testing.assert_allclose(demsweep.query(cube).dem, finished.mean(axis=1))
