"""Questions that are given a Dataset in place of a path."""

import shutil

import numpy as np
import pytest
import xarray as xr

import demsweep
from demsweep import InputError, audit, compare, query, solve


@pytest.fixture(scope="module")
def counts(client, tmp_path_factory):
    """The Dataset that `run` returned."""

    def world(rng, runs, rate):
        return rng.poisson(rate, (runs, 3)), np.full((runs, 3), rate)

    deciders = {
        "same": lambda x: {"decision": x, "any": x.any(axis=1)},
        "more": lambda x: {"decision": x + 1, "any": x[:, 0] > 0},
    }
    spec = {"runs": 128, "block_runs": 64, "grid": {"rate": [4, 1, 2]}, "world": world, "deciders": deciders}
    return demsweep.run(spec, tmp_path_factory.mktemp("counts") / "cube", scheduler=client, progress=False)


@pytest.mark.parametrize("question", [query, compare, audit, lambda cube: solve(cube, "p", "ML", "NP")])
def test_every_question_takes_a_dataset_from_any_folder(simple, question, monkeypatch, tmp_path):
    monkeypatch.chdir(simple.parent)
    dataset = demsweep.open(simple.name)
    monkeypatch.chdir(tmp_path)
    xr.testing.assert_identical(question(dataset), question(simple))


@pytest.mark.parametrize(
    "part",
    [
        {"rate": 2},
        {"rate": [4, 1]},
        {"rate": slice(2, None), "decider": "more"},
        {"coordinate": [0, 2]},
        {"coordinate": 1},
    ],
)
def test_a_selection_is_honoured(counts, part):
    wanted = query(counts.encoding["source"], measure="rmse", where=part)
    xr.testing.assert_identical(query(counts.sel(part), measure="rmse"), wanted)
    xr.testing.assert_identical(query(counts.compute(scheduler="sync").sel(part), measure="rmse"), wanted)


def test_where_narrows_a_selection_and_cannot_widen_it(counts):
    part = counts.sel(rate=[1, 2], decider=["more"])
    assert query(part, where={"rate": slice(2, 9)}).rate.values.tolist() == [2]
    with pytest.raises(InputError, match="rate has no value 4"):
        query(part, where={"rate": 4})
    with pytest.raises(InputError, match="'same'"):
        query(part, where={"decider": "same"})


@pytest.mark.parametrize(
    "change",
    [
        lambda cube: cube.isel(run=slice(50)),
        lambda cube: cube.isel(run=0),
        lambda cube: cube.assign(distance=2 * cube.distance),
        lambda cube: cube.where(cube.distance < 2),
        lambda cube: cube.mean("rate"),
        lambda cube: cube.sel(rate=2, drop=True),
        lambda cube: cube.isel(coordinate=0, drop=True),
        lambda cube: cube.assign_coords(rate=[2.0, 1.0, 4.0]),
        lambda cube: cube.distance,
        lambda cube: query(cube),
        lambda cube: cube.dem.to_dataframe(),
    ],
)
def test_any_other_change_is_refused(counts, change):
    with pytest.raises(InputError, match="path"):
        query(change(counts))


def test_whole_numbers_and_booleans_that_are_not_done_are_nan(counts, tmp_path):
    assert (counts.decision_value.dtype.kind, counts["any"].dtype.kind) == ("i", "b")
    cube = shutil.copytree(counts.encoding["source"], tmp_path / "cube")
    for marker in (cube / "demsweep/blocks").glob("*.1"):
        marker.unlink()
    unfinished = demsweep.open(cube).compute(scheduler="sync")
    for name in ("truth_value", "decision_value", "any"):
        assert unfinished[name].isel(run=slice(64, None)).isnull().all()
        assert (unfinished[name] == counts[name].compute(scheduler="sync")).isel(run=slice(64)).all()
