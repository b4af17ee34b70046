"""Worlds: what reaches the user's functions, and what is stored of what they return."""

import itertools
import random

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import demsweep
from tests.support import assert_same_bits


def centre(rng, n, noise):
    return getattr(rng, noise)(3.0, 1.0, n), 3.0


def with_se(x):
    return {"decision": x.mean(), "se": x.std(ddof=1) / np.sqrt(len(x))}


CENTRE = {
    "runs": 150,
    "grid": {"n": [4, 9], "noise": ["normal", "laplace"]},
    "world": centre,
    "deciders": {"mean": with_se, "median": np.median},
}


@pytest.fixture(scope="module")
def centred(run_into, tmp_path_factory):
    return run_into(CENTRE, tmp_path_factory.mktemp("worlds") / "centre.zarr")


def test_every_stored_value_follows_from_the_replayed_data(centred):
    ds = demsweep.open(centred).compute(scheduler="sync")
    assert ds.noise.values.tolist() == ["normal", "laplace"]
    again = demsweep.replay(centred, "mean", run=77, where={"n": 9, "noise": "laplace"})
    cell = ds.sel(n=9, noise="laplace", run=77)
    assert again.truth == cell.truth_value == 3
    assert cell.decision_value.values.tolist() == [again.data.mean(), np.median(again.data)]
    assert cell.distance[0] == again.distance == abs(again.decision - 3)
    assert cell.se[0] == again.outputs["se"] == pytest.approx(stats.sem(again.data))
    assert ds.se.sel(decider="median").isnull().all()
    expected = np.sqrt(2 / np.pi / ds.n)
    assert (abs(ds.dem - expected) < 4 * ds.stderr).sel(decider="mean", noise="normal").all()


def test_plain_xarray_reads_it(centred):
    plain, opened_here = xr.open_zarr(centred), demsweep.open(centred)
    assert plain.attrs["demsweep_format"] == 3
    assert plain.noise.values.tolist() == ["normal", "laplace"]
    for name in ("dem", "se", "decision_value"):
        np.testing.assert_array_equal(plain[name], opened_here[name])


def test_growth_on_every_axis_equals_a_fresh_cube(centred, run_into, tmp_path):
    small = CENTRE | {"runs": 40, "grid": {"n": [9], "noise": ["normal"]}, "deciders": {"median": np.median}}
    cube = run_into(small | {"block_runs": 32}, tmp_path / "grown")
    assert_same_bits(run_into(CENTRE, cube), centred)


def test_no_decider_sees_what_another_did_to_the_data(run_spec):
    def world(rng, form):
        x = rng.random(3)
        draws = iter(lambda: rng.random(), None)
        data = {"array": x, "nested": {"x": [x]}, "frame": pd.DataFrame({"x": x}), "stream": draws}
        return (data | {"closure": lambda: rng.random(), "global": (np.random.rand() for _ in itertools.count())})[
            form
        ], x

    def vandal(data, form):
        if form in ("stream", "global", "closure"):
            return np.full(3, data() if form == "closure" else next(data))
        if form == "frame":
            received = data.x.to_numpy().copy()
            data["x"] = 0
            return received
        x = data if form == "array" else data["x"].pop()
        received, x[:] = x.copy(), 0
        return received

    forms = ["array", "nested", "frame", "stream", "closure", "global"]
    spec = {"runs": 20, "grid": {"form": forms}, "world": world, "deciders": {"first": vandal, "second": vandal}}
    ds = demsweep.open(run_spec(spec)).compute(scheduler="sync")
    np.testing.assert_array_equal(*ds.decision_value.values)
    assert (ds.dem.sel(form=forms[:3]) == 0).all()
    assert (ds.decision_value.std("run") > 0.1).all()


def test_a_scipy_law_in_the_data_draws_anew_in_each_run_and_for_each_seed(run_into, tmp_path):
    spec = {"runs": 400, "world": lambda rng: ({"law": stats.norm(5)}, 5.0)}
    spec["deciders"] = {"draw": lambda data: data["law"].rvs()}
    cubes = [run_into(spec | {"seed": seed}, tmp_path / f"{name}.zarr") for name, seed in enumerate([1, 1, 2])]
    first, again, reseeded = (demsweep.open(cube).decision_value.values.ravel() for cube in cubes)
    np.testing.assert_array_equal(first, again)
    assert len({*first, *reseeded}) == 800
    assert stats.kstest(first, stats.norm(5).cdf).pvalue > 0.001


def test_a_scipy_law_in_a_batch_is_not_frozen_at_one_state(run_spec):
    def world(rng, runs):
        return {"law": stats.norm(5), "noise": rng.random(runs)}, 5.0

    draw = {"call": lambda data: data["law"].rvs(), "per_run": True}
    draws = demsweep.open(run_spec({"runs": 400, "world": world, "deciders": {"draw": draw}})).decision_value
    assert len(set(draws.values.ravel())) == 400


def test_axes_reach_functions_by_name_and_the_world_runs_once(run_spec, tmp_path):
    def world(rng, n, fast, log):
        with open(log, "a") as file:
            print(n if (tmp_path / "cube0.zarr").exists() else "", file=file)  # trials come before the cube
        return float(type(n) is int and type(fast) is bool), 0.0

    def scaled(n, gain):  # the data may have an axis's name
        return n * gain

    spec = {
        "runs": 300,
        "grid": {"n": [2], "fast": [True], "gain": [0.5, 1, 2], "power": [1, 2]},
        "world": {"call": world, "log": {"text": str(tmp_path / "log")}},
        "deciders": {"scaled": scaled, "twin": scaled},
        "distance": lambda truth, decision, power: (decision - truth) ** power,
    }
    dem = demsweep.open(run_spec(spec, workers=1)).dem.squeeze()  # with more, runs may be made before the cube too
    assert (dem == dem.gain**dem.power).all()
    assert 300 <= len((tmp_path / "log").read_text().split()) < 2 * 300  # of 12 cells a run


def test_an_axis_that_nothing_takes_is_warned_of(run_spec):
    spec = {"runs": 2, "grid": {"cut": [1, 2]}, "world": lambda rng: (0, 0), "deciders": {"d": lambda x: x}}
    with pytest.warns(demsweep.DemsweepWarning, match="nothing takes the axis 'cut'"):
        run_spec(spec)


def test_random_numbers_are_addressed_and_independent(run_spec):
    def world(rng):
        return (rng.random(), np.random.rand(), random.random(), rng.spawn(1)[0].random()), 0.0

    def look(data, rng):
        return {"decision": data[0], "a": data[1], "b": data[2], "c": data[3], "d": rng.random(), "e": np.random.rand()}

    spec = {"runs": 600, "world": world, "deciders": {"look": look}}
    cube = run_spec(spec)
    assert_same_bits(cube, run_spec(spec | {"block_runs": 16}))
    ds = demsweep.open(cube)
    columns = np.array([ds[name].values[0] for name in ("decision_value", *"abcde")])
    assert abs(np.corrcoef(columns) - np.eye(6)).max() < 4.5 / np.sqrt(600)
    assert min(stats.kstest(column, "uniform").pvalue for column in columns) > 1e-4


def test_batches_and_single_runs_of_a_batched_world_agree(run_spec):
    def world(rng, runs, n):
        return {"x": rng.normal(size=(runs, n, 2)) + 1j, "weights": np.ones(n) / n}, np.full((runs, 2), 1j)

    deciders = {
        "batch": lambda data: np.einsum("rnd,n->rd", data["x"], data["weights"]),
        "single": {"call": lambda data: data["weights"] @ data["x"], "per_run": True},
    }
    spec = {"runs": 300, "grid": {"n": [64]}, "world": world, "deciders": deciders}
    cube = run_spec(spec)
    ds = demsweep.open(cube).squeeze().compute(scheduler="sync")
    np.testing.assert_allclose(*ds.decision_value.values, atol=1e-14)
    assert ds.truth_value[0].values.tolist() == [1j, 1j]
    assert abs(ds.dem[0] - np.sqrt(np.pi / 2) / 8) < 4 * ds.stderr[0]
    assert_same_bits(cube, run_spec(spec | {"block_runs": 16}))


@pytest.mark.slow
def test_names_that_turn_up_late_give_the_same_cube_in_any_order(run_spec):
    def world(rng):
        name = rng.choice(["cat", "dog", "emu", "ant"], p=[0.5, 0.48, 0.01, 0.01])
        return name, name

    spec = {"runs": 500, "world": world, "deciders": {"bold": lambda name: "yak" if name == "ant" else name}}
    cube = run_spec(spec)
    assert_same_bits(cube, run_spec(spec | {"block_runs": 16}))
    for ds in (demsweep.open(cube), xr.open_zarr(cube)):
        truths, decided = ds.truth.values[ds.component.values], ds.hypothesis.values[ds.decision.values[0]]
        assert set(truths[truths != decided]) == {"ant"}
        assert ds.dem.values.item() == pytest.approx(np.mean(decided == "yak"))
    assert demsweep.open(cube).hypothesis.values.tolist() == ["ant", "cat", "dog", "emu", "yak"]


def test_a_decision_whose_shape_varies_is_stored_with_gaps_and_replayed(run_spec):
    def chosen(x):
        return np.zeros(3 if x > 0.99 else 2)

    spec = {"runs": 400, "world": lambda rng: (rng.random(), None), "deciders": {"chosen": chosen}}
    cube = run_spec(spec | {"distance": lambda truth, decision: -len(decision)})
    ds = demsweep.open(cube)
    for opened in (ds, xr.open_zarr(cube)):
        assert (np.isfinite(opened.decision_value.values).sum(axis=-1) == -ds.distance.values).all()
    run = int(ds.distance.argmin("run").compute().item())
    assert demsweep.replay(cube, "chosen", run=run).decision.shape == (3,)


@pytest.mark.parametrize("batched", [False, True])
def test_failed_runs_are_kept_and_left_out(run_spec, batched):
    def fragile(x):
        if np.any(x < 0.1):
            raise ArithmeticError("too small")
        return np.where(x > 0.8, np.nan, x)

    world = (lambda rng, runs: (rng.random(runs), 0.0)) if batched else (lambda rng: (rng.random(), 0.0))
    cube = run_spec({"runs": 100, "on_error": "record", "world": world, "deciders": {"fragile": fragile, "x": np.abs}})
    ds, status = demsweep.open(cube).compute(scheduler="sync"), demsweep.status(cube)
    x = ds.distance.sel(decider="x").values
    failed = (x < 0.1) | (x > 0.8)
    assert status.complete
    assert ds.failed[0].values.tolist() == failed.tolist()
    assert (ds.dem[0], ds.stderr[0], ds.runs[0]) == pytest.approx(
        (x[~failed].mean(), stats.sem(x[~failed]), sum(~failed))
    )
    assert [failure["first_run"] for failure in status.failures] == [failed.argmax()]
    assert "too small" in demsweep.replay(cube, "fragile", run=int(x.argmin())).error


def test_a_crash_costs_only_that_setting_of_that_decider(run_into, tmp_path):
    def brittle(x, k):
        if k == 2 and x > 0.97:
            __import__("os")._exit(1)
        return x

    spec = {"runs": 60, "grid": {"k": [1, 2]}, "world": lambda rng: (rng.random(), 0.0)}
    with pytest.raises(demsweep.SweepError, match=r"brittle failed to decide at k=2.*died"):
        run_into(spec | {"deciders": {"brittle": brittle, "sound": float}}, tmp_path / "cube")
    ds, (failure,) = demsweep.open(tmp_path / "cube"), demsweep.status(tmp_path / "cube").failures
    assert ds.dem.isnull().values.tolist() == [[False, True], [False, False]]
    assert failure["first_run"] == (ds.distance[1, 0].values > 0.97).argmax()


@pytest.mark.slow
def test_a_world_from_files_with_two_versions_of_one_module(run_into, tmp_path):
    code = "def world(rng, n):\n    return rng.random(n), 0.5\n\ndef old(x):\n    return x.max()\n"
    spec = 'runs = 20\n[grid]\nn = {}\n[world]\ncall = "study.py:world"\n[deciders]\n{} = {{ call = "study.py:{}" }}\n'
    for name, sizes, source in (("old", [2], code), ("new", [2, 3], code.replace("old", "new").replace("max", "min"))):
        (tmp_path / "study.py").write_text(source)
        (tmp_path / "spec.toml").write_text(spec.format(sizes, name, name))
        cube = run_into(tmp_path / "spec.toml", tmp_path / "cube")
    old, new = demsweep.open(cube).decision_value.sel(n=3).values
    assert (old > new).all()


def test_a_world_that_fails_at_one_point_is_named_once_with_the_remedy_that_mends_it(tmp_path):
    spec = {"runs": 8, "grid": {"n": [-1, 0, 1]}, "deciders": {"a": float, "b": abs}}
    with pytest.raises(demsweep.SweepError, match=r"`redo=True` starts the cube over\.$") as raised:
        demsweep.run(spec | {"world": lambda rng, n: (rng.random() + 1 // n, 0.0)}, tmp_path / "cube", progress=False)
    assert str(raised.value).count("ZeroDivisionError") == 1
    (failure,) = demsweep.status(tmp_path / "cube").failures
    assert (failure["decider"], failure["point"]) == (None, {"n": 0})
    mended = spec | {"world": lambda rng, n: (rng.random() + n, 0.0)}
    assert demsweep.run(mended, tmp_path / "cube", redo=True, progress=False).dem.notnull().all()
