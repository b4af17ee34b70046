"""Cubes of every released format open, and resume, for ever. The archives in `tests/fixtures` must never be remade.

Each holds cubes that were stopped half way, and `finished.json`: the losses that their own release went on to.
The other archives hold complete cubes.
"""

import json
import shutil
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import demsweep
from demsweep.clusters import ClusterOptions
from demsweep.recipe import load_recipe
from demsweep.sweep.extending import extend
from demsweep.sweep.stages import open_sweep, run_stages
from demsweep_storage.cube import open_cube
from demsweep_storage.manifest import FORMAT
from demsweep_storage.stores import open_store
from demsweep_storage.verify import verify

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"


SWEEPS = {1: ["laws", "table"], 2: ["world", "statistic", "rare"], 3: ["bits", "terms", "simulator"]}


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
    if name == "rare":  # a search now draws other runs, and finds errors that it used to miss
        with pytest.raises(demsweep.InputError, match=r"could miss the likeliest errors.*redo=\['ML'"):
            demsweep.resume(cube, scheduler=client, progress=False)
        np.testing.assert_array_equal(demsweep.open(cube).distance, before)
        with pytest.warns(demsweep.DemsweepWarning, match="is unfinished"):
            assert demsweep.query(cube, measure="error_rate", level=0.95).error_rate.notnull().any()
        return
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
    grown, fresh = (demsweep.open(path).compute(scheduler="sync") for path in (cube, tmp_path / "fresh"))
    assert grown.sizes["run"] == manifest.runs + 21
    # The archive was made on one type of CPU, and the last bits of its cells are that one's.
    xr.testing.assert_allclose(grown, fresh, rtol=1e-9)
    xr.testing.assert_identical(*(ds.distance.isel(run=slice(manifest.runs, None)) for ds in (grown, fresh)))


@pytest.mark.filterwarnings("ignore:.*an earlier demsweep took its truth, a matrix")
@pytest.mark.parametrize("name", ["grown", "tracks", "targets"])
def test_a_complete_old_cube_is_still_complete_after_a_resume(tmp_path, client, name):
    shutil.unpack_archive(FIXTURES / "complete-formats-1-and-2.zip", tmp_path)
    before = demsweep.open(tmp_path / name).compute(scheduler="sync")
    after = demsweep.resume(tmp_path / name, scheduler=client, progress=False)
    assert demsweep.status(tmp_path / name).complete
    xr.testing.assert_equal(after.compute(scheduler="sync"), before)


@pytest.fixture
def old_worlds(tmp_path, monkeypatch):
    """Complete cubes of format 2 whose values are arrays, and the spec of each. `study.py` holds their functions."""
    shutil.unpack_archive(FIXTURES / "arrays-format-2.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    return lambda name: json.loads(Path("specs.json").read_text())[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["counts", "signal", "targets"])
def test_an_old_world_gains_runs_deciders_and_measures(old_worlds, run_into, name):
    before, spec = demsweep.open(name).compute(scheduler="sync"), old_worlds(name)
    spec |= {
        "runs": 40,
        "measures": {"worst": "study.py:worst"},
        "deciders": spec["deciders"] | {"e": spec["deciders"]["d"]},
    }
    grown, fresh = (demsweep.open(run_into(spec, cube)).compute(scheduler="sync") for cube in (name, "fresh"))
    by_run = [variable for variable in before if "run" in before[variable].dims]
    xr.testing.assert_equal(grown[by_run].sel(decider=["d"]).isel(run=slice(12)), before[by_run])
    xr.testing.assert_allclose(grown[["distance", "worst"]], fresh[["distance", "worst"]])


@pytest.mark.parametrize(
    ("name", "reason"), [("track", "a set of rows"), ("bits", "root of the count"), ("terms", "by position")]
)
def test_an_old_world_whose_meaning_changed_is_kept_but_not_grown(old_worlds, run_into, name, reason):
    before, spec = demsweep.open(name).compute(scheduler="sync"), old_worlds(name)
    with pytest.raises(demsweep.InputError, match=reason):
        run_into(spec | {"runs": 40, "unrepeatable": ["world"]}, name)
    assert demsweep.open(name).attrs["demsweep_format"] == 2
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".*{reason}")  # given if the runs that are made again show it
        xr.testing.assert_equal(demsweep.open(run_into(spec, name)).compute(scheduler="sync"), before)


def test_redoing_a_decider_of_an_old_world_matches_its_labels(old_worlds, run_into):
    assert abs(demsweep.query("terms", measure="bias").bias).min() > 3
    run_into(old_worlds("terms") | {"runs": 100}, "terms", redo=["d"])
    assert abs(demsweep.query("terms", measure="bias").bias).max() < 0.4


def test_a_matrix_that_was_stored_flat_is_not_handed_to_a_measure(old_worlds):
    with pytest.raises(demsweep.InputError, match="Add the measure to the spec"):
        demsweep.query("track", measure={"steps": lambda truth, decision: len(truth)})
    assert demsweep.query("counts", measure={"steps": lambda truth, decision: len(truth)}).steps.item() == 3


def test_a_cube_of_format_3_with_uneven_runs_opens_and_goes_on_to_more_errors(tmp_path):
    cube, finished = unpacked(3, "errors", tmp_path)
    assert verify(open_store(cube))[1] == []
    np.testing.assert_array_equal(demsweep.open(cube).distance, finished)
    recipe = load_recipe(open_store(cube), open_cube(open_store(cube)).manifest)
    tighter = replace(recipe, document=recipe.document | {"target_errors": 90})
    with open_sweep(cube, tighter, ClusterOptions(workers=2)) as sweep:
        run_stages(sweep, progress=False)
    grown, was_done = demsweep.open(cube).distance.values, ~np.isnan(finished)
    assert ((grown > 0).sum(axis=-1) >= 90).all()
    np.testing.assert_array_equal(grown[..., : finished.shape[-1]][was_done], finished[was_done])


def test_an_old_ranking_opens(tmp_path):
    cube, finished = unpacked(1, "ranking", tmp_path)
    assert demsweep.status(cube).complete
    assert np.array_equal(demsweep.open(cube).distance, finished)
    np.testing.assert_allclose(demsweep.query(cube).dem, finished.mean(axis=1))
