"""A listed row gives the numbers of the same point of a grid, however the cube came by it."""

import json
import re

import numpy as np
import pytest
import xarray as xr

import demsweep
from demsweep.cubes.results import open_results
from demsweep.errors import DemsweepWarning, InputError
from demsweep.sweep.gathering import gather

pytestmark = pytest.mark.slow

ROWS = [{"n": 8, "law": "t"}, {"n": 3, "law": "normal"}, {"n": 8, "law": "normal"}, {"n": 5, "law": "t"}]


def world(rng, n, law, sd):
    return sd * (rng.standard_t(3, n) if law == "t" else rng.normal(size=n)), 0.0


def study(rows, **more):
    deciders = {"mean": np.mean, "scaled": {"call": lambda x, by: x.sum() / by, "by": "n + 1"}}
    return {"runs": 40, "settings": rows, "grid": {"sd": [1, 2]}, "world": world, "deciders": deciders} | more


def run(spec, path, **options):
    return demsweep.run(spec, path, workers=1, progress=False, **options)


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    run(study(ROWS), path := tmp_path_factory.mktemp("listed") / "fresh")
    return path


def test_a_row_is_a_point_of_a_grid(fresh, tmp_path):
    spec = study(ROWS, grid={"n": [3, 5, 8], "law": ["t", "normal"], "sd": [1, 2]})
    del spec["settings"]
    grid, plain = run(spec, tmp_path / "grid"), xr.open_zarr(fresh).load()
    assert plain.distance.dims == ("decider", "setting", "sd", "run")
    assert sorted(zip(plain.coords["n"].values, plain.coords["law"].values, strict=True)) == sorted(
        tuple(row.values()) for row in ROWS
    )
    for _, row in plain.groupby("setting"):
        same = grid.sel(n=row.n.item(), law=row.law.item())
        np.testing.assert_array_equal(row.distance.squeeze("setting"), same.distance)
    again = demsweep.replay(fresh, "mean", run=7, where={"n": 5, "sd": 2})
    assert again.distance == grid.distance.sel(decider="mean", n=5, law="t", sd=2)[7].compute().item()
    with pytest.raises(InputError, match="fits 2 of the listed settings"):
        demsweep.replay(fresh, "mean", run=7, where={"n": 8, "sd": 2})


def test_rows_come_in_any_order_and_go_by_pruning(fresh, tmp_path):
    cube, whole = tmp_path / "cube", demsweep.open(fresh).load()
    run(study([{"n": 4, "law": "normal"}, ROWS[2]]), cube)
    assert run(study([{"law": "t", "n": 5}]), cube).sizes["setting"] == 3
    xr.testing.assert_identical(run(study(ROWS), cube, prune=True).load(), whole)
    assert demsweep.status(cube).complete


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"n": 3, "law": "t", "k": "first"}, {"n": 4, "law": "t", "k": "second"}], "a column cannot be added"),
        ([{"n": 8.0, "law": "t"}], "settings.n: the code behind the cells"),
        ([{"n": 8, "law": "t", "run": 1}], "settings.run: the cube or its tables use that name"),
    ],
)
def test_a_stored_cube_keeps_its_columns(fresh, rows, message):
    before = open_results(fresh).cube.manifest
    with pytest.raises(InputError, match=re.escape(message)):
        run(study(rows), fresh)
    assert open_results(fresh).cube.manifest == before


def test_columns_obey_the_rules_of_axes():
    with pytest.raises(InputError, match="has a value of its own, and an axis has that name"):
        gather(study(ROWS, deciders={"first": lambda x, n=1: x[:n].mean()}))
    with pytest.warns(DemsweepWarning, match="nothing takes the column 'N'"):
        gather(study([row | {"N": 7} for row in ROWS]))


HYPOTHESES = """
runs = 200
sample_size = "n"
settings = "design.csv"
[hypotheses]
off = { law = "normal", mean = 0, cov = { by = "noise", low = 1, high = 4 } }
on = { law = "normal", mean = "shift", cov = 1 }
[deciders]
sum = { statistic = "study.py:total", null = "off", alpha = 0.1, calibration_runs = 2000 }
"""


def test_rows_from_a_file_share_their_calibration(tmp_path):
    (tmp_path / "study.py").write_text("def total(x):\n    return x.sum(axis=(1, 2))\n")
    (tmp_path / "spec.toml").write_text(HYPOTHESES)
    (design := tmp_path / "design.csv").write_text("n,shift,noise\n4,1,low\n4,0.5,low\n")
    run(tmp_path / "spec.toml", tmp_path / "cube")
    design.write_text("n,shift,noise\n9,1,high\n")
    run(tmp_path / "spec.toml", tmp_path / "cube")
    design.unlink()
    cube = demsweep.resume(tmp_path / "cube", workers=1, progress=False).sel(decider="sum")
    table = open_results(tmp_path / "cube").recipe["thresholds"]["sum"]
    assert (table["axes"], list(map(json.loads, table["found"]))) == (["n", "noise"], [[4, "low"], [9, "high"]])
    exact = 1.2816 * np.sqrt(cube.n) * np.where(cube.noise == "low", 1, 2)
    assert (abs(cube.threshold - exact) < 4 * cube.threshold_stderr).all()
