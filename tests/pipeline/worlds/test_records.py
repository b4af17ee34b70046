"""What is kept of each run: arrays with their types, shapes and labels, and a decider's time and warnings."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import demsweep
from tests.support import assert_same_bits, binary
from tests.support import demsweep as command


def opened(cube):
    return demsweep.open(cube).compute(scheduler="sync")


def walk(rng, runs):
    states = rng.normal(size=(runs, 6, 2)).cumsum(axis=1)
    return states, states


def test_a_track_is_one_point_unless_a_metric_is_named(run_spec):
    spec = {"runs": 40, "world": walk, "dims": ["step", "state"], "deciders": {"backwards": lambda x: x[:, ::-1]}}
    cube = run_spec(spec)
    ds = xr.open_zarr(cube, chunks=None)
    assert ds.decision_value.dims == ("decider", "run", "step", "state")
    truth = ds.truth_value.values
    np.testing.assert_allclose(ds.distance[0], np.linalg.norm(truth[:, ::-1] - truth, axis=(1, 2)))
    assert (opened(run_spec(spec | {"distance": {"metric": "wasserstein"}})).distance == 0).all()


def test_booleans_count_their_errors_and_types_are_kept(run_spec):
    def world(rng):
        return None, np.array([True, False, True, True])

    def decider(data):
        return {"decision": np.zeros(4, bool), "steps": np.uint8(200), "gain": np.ones(2, np.float32)}

    cube = run_spec({"runs": 3, "world": world, "deciders": {"never": decider}})
    for ds in (opened(cube), xr.open_zarr(cube, chunks=None)):
        assert ds.dem.item() == 3
        assert [ds[name].dtype for name in ("truth_value", "steps", "gain")] == [bool, np.uint8, np.float32]


def test_bits_take_a_byte_each_and_keep_their_type_for_every_reader(run_into, tmp_path):
    def world(rng, runs, top):
        sent = rng.choice([-1, 0, top], (runs, 300), p=[0.1, 0.1, 0.8])
        return sent, sent

    def energy(truth, decision):
        return np.einsum("ij,ij->i", truth, decision)  # which would overflow in int8

    def check(stored_type):
        ds, answer = opened(cube), demsweep.query(cube, measure={"energy": energy})
        assert xr.open_zarr(cube).decision_value.dtype == stored_type
        assert ds.truth_value.dtype == ds.decision_value.dtype == np.int64
        np.testing.assert_array_equal(ds.decision_value.squeeze("decider"), abs(ds.truth_value))
        products = (ds.truth_value * ds.decision_value).sum("coordinate")
        np.testing.assert_allclose(answer.energy.values.ravel(), products.mean("run").values.ravel())

    spec = {"runs": 70, "grid": {"top": [1]}, "world": world, "deciders": {"size": np.abs}}
    cube = run_into(spec, tmp_path / "cube")
    check(np.int8)
    wider = spec | {"grid": {"top": [1, 1000]}}
    run_into(wider, cube)
    check(np.int64)
    assert_same_bits(cube, run_into(wider, tmp_path / "fresh"))


def test_arrays_of_names_count_their_errors(run_spec):
    cube = run_spec(
        {"runs": 3, "world": lambda rng: (None, list("abca")), "deciders": {"d": lambda data: list("abxb")}}
    )
    ds = opened(cube)
    assert ds.dem.item() == 2
    assert ds.element_name.values[ds.decision_label.values[0, 0].astype(int)].tolist() == list("abxb")
    assert demsweep.query(cube, measure="element_error_rate").element_error_rate.item() == 0.5


def test_a_bare_output_of_the_decisions_shape_takes_its_labels(run_spec):
    def fit(data):
        return {"decision": pd.Series({"Intercept": 0.0, "b": 2.0, "a": 1.0}), "se": np.array([9.0, 0.2, 0.1])}

    spec = {"runs": 3, "world": lambda rng: (None, pd.Series({"a": 0.0, "b": 0.0})), "deciders": {"fit": fit}}
    ds = opened(run_spec(spec | {"measures": {"z": lambda truth, decision, se: (decision - truth) / se}}))
    first = ds.isel(decider=0, run=0)
    assert first.se.to_series().to_dict() == {"a": 0.1, "b": 0.2, "Intercept": 9.0}
    assert first.z.sel(term=["a", "b"]).values.tolist() == [10, 10]


def test_no_length_of_a_shared_part_is_special(run_spec):
    def world(rng, runs, length):
        return (rng.random(runs), np.arange(length)), 0.0

    decider = {"call": lambda data: data[1].sum(), "per_run": True}
    ds = opened(run_spec({"runs": 9, "grid": {"length": [5, 7, 64]}, "world": world, "deciders": {"sum": decider}}))
    assert ds.dem.values.tolist() == [[10, 21, 2016]]


@pytest.mark.slow
@pytest.mark.parametrize("length", [2, 5, 64])
def test_a_batch_may_have_one_constant_truth(run_spec, length):
    truth = pd.Series(np.arange(length, dtype=float), [f"b{index}" for index in range(length)])
    for constant in (truth, truth.to_numpy(), truth.tolist()):
        spec = {"runs": 70, "world": lambda rng, runs, constant=constant: (rng.random((runs, length)), constant)}
        ds = opened(run_spec(spec | {"deciders": {"d": np.array}}))
        assert (ds.truth_value.values == truth.to_numpy()).all()
        np.testing.assert_allclose(ds.distance[0], np.linalg.norm(ds.decision_value[0] - truth.to_numpy(), axis=1))


def test_a_dataset_stands_for_its_cube(run_into, run_spec):
    spec = {"runs": 4, "world": lambda rng: (3.0, 1.0), "deciders": {"d": float}}
    ds = demsweep.open(run_spec(spec))
    assert demsweep.replay(ds, "d", run=1).distance == 2
    assert opened(run_spec(spec | {"distance": {"period": 3}}, decisions_from=ds)).dem.item() == 1
    assert demsweep.status(run_into(spec | {"runs": 9}, ds)).cells_done == 9
    with pytest.raises(demsweep.InputError, match="A Dataset is no cube"):
        demsweep.status(xr.Dataset())


@pytest.mark.slow
def test_a_cube_widens_for_new_shapes_labels_and_deciders(run_into, run_spec, tmp_path):
    def world(rng, terms):
        truth = pd.Series(rng.integers(9, size=terms), list("cabd")[:terms])
        return truth, truth

    def halves(x):
        return {"decision": pd.concat([x / 2, pd.Series({"extra": 1.0})])[::-1], "path": np.arange(len(x) + 5)}

    spec = {"runs": 20, "grid": {"terms": [2]}, "world": world, "deciders": {"same": lambda x: x}}
    cube = run_into(spec, tmp_path / "grown")
    assert opened(cube).decision_value.dtype == np.int64
    spec |= {"runs": 50, "grid": {"terms": [2, 4]}, "deciders": spec["deciders"] | {"halves": halves}}
    assert_same_bits(run_into(spec, cube), run_spec(spec))
    assert "no damage" in command("verify", cube, "--recompute", 20).stdout.lower()


def test_a_decision_that_is_a_boolean_in_some_runs_only_keeps_every_value(run_spec):
    spec = {"runs": 200, "block_runs": 16, "world": lambda rng: (rng.random(), 0.0)}
    deciders = {"mixed": lambda x: x if x > 0.97 else True, "x": float}
    ds = opened(run_spec(spec | {"deciders": deciders}))
    x = ds.decision_value.sel(decider="x")
    np.testing.assert_array_equal(ds.decision_value.sel(decider="mixed"), np.where(x > 0.97, x, 1))


def test_an_angle_is_wrapped(run_spec):
    spec = {"runs": 4, "world": lambda rng: (None, [359.0, 2.0]), "deciders": {"off": lambda data: [2.0, 358.0]}}
    assert opened(run_spec(spec | {"distance": {"period": 360}})).dem.item() == pytest.approx(5)


def test_warnings_and_failures_are_counted_by_message(run_into, tmp_path):
    def fit(x):
        if x < 0.1:
            raise ValueError("singular")
        if x > 0.7:
            warnings.warn("not converged", RuntimeWarning, stacklevel=1)
        return x

    spec = {"world": lambda rng: (rng.random(), 0.0), "deciders": {"fit": fit, "x": float}, "on_error": "record"}
    run_into(spec | {"runs": 70, "block_runs": 64}, cube := tmp_path / "cube")
    x = opened(run_into(spec | {"runs": 200}, cube)).distance.sel(decider="x").values
    status = demsweep.status(cube)
    assert status.errors == {"fit": {"ValueError: singular": (x < 0.1).sum()}}
    assert status.warnings == {"fit": {"RuntimeWarning: not converged": (x > 0.7).sum()}}
    assert f"fit: {(x > 0.7).sum()} × RuntimeWarning: not converged" in command("status", cube).stdout


def test_a_decider_among_hypotheses_may_give_arrays(run_spec):
    def decide(x):
        return {"decision": (x.mean(axis=(1, 2)) > 1).astype(int), "sorted": np.sort(x[..., 0], axis=1)}

    cube = run_spec(binary(runs=30, sample_size=3, deciders={"own": decide, "ML": {"rule": "ml"}}))
    again = demsweep.replay(cube, "own", run=29, where={"p": 0.7, "r": 2})
    stored = opened(cube)["sorted"].sel(decider="own", p=0.7, r=2)[29]
    assert stored.values.tolist() == again.outputs["sorted"].tolist() == sorted(again.data[:, 0])


def terms(rng):
    return None, pd.Series({"a": 1.0, "b": 2.0})


def vector(rng):
    return rng.random(3), np.zeros(3)


def lacking(data):
    return pd.Series({"a": 1.0, "c": 2.0})


def too_long(data):
    return {"decision": data, "trace": np.zeros(2**20 + 1)}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"world": terms, "deciders": {"d": lacking}}, r"run 0, lacking returned the labels \['a', 'c'\].*'b'.*Return"),
        ({"deciders": {"d": np.diff}}, r"run 0, diff returned the shape \(2,\), and the truth has \(3,\). Return"),
        ({"deciders": {"d": np.vstack}}, r"run 0, vstack returned the shape \(3, 1\), and the truth has \(3,\)"),
        ({"dims": ["step", "state"]}, r"dims: .*run 0 has the shape \(3,\).*one name for each dimension"),
        ({"deciders": {"d": lambda x: (0.0, 1.0)}}, "beside it in a dict"),
        ({"deciders": {"d": lambda x: x * np.nan}}, 'set on_error = "record"'),
        ({"world": lambda rng: (0, {"a": 1.0})}, "truth of run 0, .*no default distance.*Series"),
        ({"world": lambda rng, runs: (np.ones((runs, 64)), rng.random(64))}, "Return one truth for each run"),
        ({"distance": lambda decision, truth: 0}, r"distance: it takes \(decision, truth\)"),
        ({"period": 360}, r"belongs to the table \[distance\]"),
        ({"dims": ["run"]}, "dims: it lists 'run'"),
        ({"deciders": {"d": too_long}}, r"'trace' of run 0, too_long returned .* past the limit of 1,048,576"),
        ({"world": lambda rng: (0, np.zeros(2**20 + 1))}, "truth of run 0, <lambda> returned .* past the limit"),
        ({"deciders": {"d": lambda x: {"decision": x, "threshold": 1}}}, "the output 'threshold'.*Rename it"),
        ({"grid": {"failed": [1]}}, "grid.failed: .*Rename the axis"),
        ({"grid": {"spurious": [1]}, "distance": {"metric": "gospa", "cutoff": 1}}, "grid.spurious: .*Rename"),
        ({"world": lambda rng: (0, "cat"), "distance": {"period": 360}}, "distance.period: .*no number"),
    ],
)
def test_a_misfit_is_refused_before_anything_is_stored(run_into, tmp_path, changes, message):
    with pytest.raises(demsweep.InputError, match=message):
        run_into({"runs": 50, "world": vector, "deciders": {"d": np.abs}} | changes, tmp_path / "cube")
    assert not (tmp_path / "cube").exists()


@pytest.mark.parametrize("groups", [[frozenset({0, 1}), frozenset({2, 3})], [(0,), (1, 2, 3)]])
def test_a_list_of_groups_does_not_pass_for_labels(groups):
    with pytest.raises(demsweep.InputError, match="the label of each item's group"):
        demsweep.distance(groups, [0, 1], metric="partition")


def test_laws_and_points_keep_their_default_distance(run_spec):
    world = lambda rng: (None, demsweep.Points([[0.0], [2.0]]))  # noqa: E731
    deciders = {"set": lambda data: demsweep.Points([[2.0], [0.0]]), "law": lambda data: stats.uniform(0, 2)}
    ds = opened(run_spec({"runs": 2, "world": world, "deciders": deciders, "measures": {"one": lambda t, d: 1}}))
    assert ds.dem.sel(decider=["set", "law"]).values == pytest.approx([0, 0.5])
