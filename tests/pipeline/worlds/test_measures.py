"""Measures of one's own in a spec: how they are called, and what adding, editing or remeasuring costs."""

from pathlib import Path

import numpy as np
import pytest

import demsweep
from demsweep_storage.cube import open_cube
from demsweep_storage.manifest import Slot
from demsweep_storage.stores import open_store
from tests.support import assert_same_bits, binary
from tests.support import demsweep as command


def opened(cube):
    return demsweep.open(cube).compute(scheduler="sync")


def noisy(rng):
    truth = rng.normal(size=3)
    return truth + rng.normal(size=3), truth


def batches(rng, runs):
    return rng.normal(size=(runs, 3)), np.zeros((runs, 3))


def largest(truth, decision):
    return np.abs(decision - truth).max()


@pytest.fixture
def counted(tmp_path):
    """A spec whose decider counts its calls, and what gives the calls since it was last asked."""
    log = str(tmp_path / "calls")

    def shrink(x):
        with open(log, "a") as file:
            file.write(".")
        return {"decision": x / 2, "size": np.abs(x)}

    def calls():
        count = len(Path(log).read_text())
        Path(log).write_text("")
        return count

    return {"runs": 600, "world": noisy, "deciders": {"shrink": shrink, "zero": np.zeros_like}}, calls


def test_adding_and_editing_a_measure_use_the_stored_records(run_into, run_spec, tmp_path, counted):
    (spec, calls), cube = counted, tmp_path / "cube"
    run_into(spec | {"measures": {"first": largest}}, cube)
    assert calls() >= 600
    measures = {"first": lambda truth, decision: decision - truth, "scaled": lambda truth, decision, size: size * 2}
    ds = opened(run_into(spec | {"measures": measures}, cube))
    assert calls() < 100 + 600 / 4, "a trial, and the check of stored runs"
    np.testing.assert_array_equal(ds["first"], (ds.decision_value - ds.truth_value).transpose(*ds["first"].dims))
    np.testing.assert_array_equal(ds.scaled, 2 * ds["size"])
    assert ds.scaled.sel(decider="zero").isnull().all()
    assert_same_bits(cube, run_spec(spec | {"measures": measures}))


def test_a_measure_that_the_spec_no_longer_lists_stays_and_grows(run_into, run_spec, tmp_path):
    spec = {"runs": 20, "world": noisy, "deciders": {"same": np.array}}
    run_into(spec | {"measures": {"largest": largest}}, cube := tmp_path / "cube")
    assert_same_bits(
        run_into(spec | {"runs": 90}, cube), run_spec(spec | {"runs": 90, "measures": {"largest": largest}})
    )


def test_a_measure_whose_file_of_settings_changed_is_taken_again_in_every_run(run_into, run_spec, tmp_path):
    (scale := tmp_path / "scale").write_text("2")
    measures = {"scaled": lambda truth, decision: float(scale.read_text()) * decision.sum()}
    spec = {"runs": 20, "world": noisy, "deciders": {"same": np.array}, "measures": measures}
    run_into(spec, cube := tmp_path / "cube")
    scale.write_text("3")
    ds = opened(run_into(spec | {"runs": 40}, cube))
    np.testing.assert_allclose(ds.scaled, 3 * ds.decision_value.sum("coordinate"))


@pytest.mark.slow
def test_a_measure_may_gain_and_lose_dimensions(run_into, run_spec, tmp_path):
    spec = {"runs": 20, "world": noisy, "deciders": {"same": np.array}}
    for measure in (lambda truth, decision: np.outer(truth, decision), largest, lambda truth, decision: truth):
        edited = spec | {"measures": {"m": measure}}
        assert_same_bits(run_into(edited, tmp_path / "cube"), run_spec(edited))


def test_a_bad_edit_of_a_measure_loses_nothing(run_into, tmp_path):
    spec = {"runs": 20, "world": noisy, "deciders": {"same": np.array}}
    before = opened(run_into(spec | {"measures": {"m": largest}}, cube := tmp_path / "cube"))
    with pytest.raises(demsweep.InputError, match="ZeroDivisionError"):
        run_into(spec | {"measures": {"m": lambda truth, decision: 1 / 0}}, cube)
    assert demsweep.status(cube).complete
    assert opened(cube).identical(before)


@pytest.mark.slow
@pytest.mark.parametrize("distance", [{"period": 2}, {"scales": [1, 2, 3]}, largest], ids=["period", "scales", "own"])
def test_another_distance_uses_the_stored_records(run_spec, counted, distance):
    spec, calls = counted
    spec |= {"runs": 3000, "measures": {"largest": largest}, "unrepeatable": ["shrink"]}
    source = run_spec(spec)
    calls()
    remeasured = run_spec(spec | {"distance": distance}, decisions_from=source)
    assert calls() < 100
    assert_same_bits(remeasured, run_spec(spec | {"distance": distance}))


@pytest.mark.slow
def test_records_that_were_not_stored_are_made_again(run_spec):
    def world(rng):
        targets = rng.normal(size=(rng.integers(3), 2))
        return targets, targets

    spec = {"runs": 40, "world": world, "deciders": {"first": lambda x: x[:1]}}
    source = run_spec(spec | {"distance": {"metric": "gospa", "cutoff": 1}})
    for distance in (
        {"metric": "gospa", "cutoff": 3},
        {"metric": "ospa", "cutoff": 2},
        lambda truth, decision: len(truth),
    ):
        changed = spec | {"distance": distance}
        assert_same_bits(run_spec(changed, decisions_from=source), run_spec(changed))


def test_the_first_measure_stands_as_the_loss_where_there_is_no_default(run_into, tmp_path):
    def world(rng):
        truth = set(rng.choice(6, 2).tolist())
        return truth, truth

    hits = {"call": lambda truth, decision: len(truth & decision), "better": "higher"}
    spec = {"runs": 50, "world": world, "deciders": {"all": set, "low": lambda x: {0, 1}}, "measures": {"hits": hits}}
    ds = opened(run_into(spec, cube := tmp_path / "cube"))
    np.testing.assert_array_equal(ds.distance, ds.hits)
    assert demsweep.compare(cube, "all", "low").verdict.item() == "all"
    spec["measures"] = {"misses": lambda truth, decision: len(truth - decision), "hits": hits}
    ds = opened(run_into(spec, cube))
    np.testing.assert_array_equal(ds.distance, ds.misses)
    np.testing.assert_allclose(ds.dem, ds.misses.mean("run"))


def test_selections_of_varying_length_have_no_default_distance_but_one_misfit_is_refused(run_spec):
    spec = {"runs": 30, "world": lambda rng: (rng.random(5), np.array([0, 1]))}
    spec["measures"] = {"found": lambda truth, decision: np.isin(truth, decision).mean()}
    best_two = {"best two": lambda x: np.argsort(x)[:2]}
    ds = opened(run_spec(spec | {"deciders": best_two | {"above": lambda x: np.flatnonzero(x > 0.5)}}))
    np.testing.assert_array_equal(ds.distance, ds.found)
    with pytest.raises(demsweep.InputError, match=r"returned the shape \(5,\), and the truth has \(2,\)"):
        run_spec(spec | {"deciders": best_two | {"all": np.argsort}})


def test_measures_among_hypotheses_get_names_and_axes(run_into, run_spec, tmp_path):
    def missed(truth, decision, r):
        return np.where(truth == "H1", r * (decision == "H0"), np.nan)

    run_into(binary(), cube := tmp_path / "cube")
    ds = opened(run_into(binary(measures={"missed": missed}), cube))
    expected = (ds.r * (ds.decision == 0)).where(ds.component == 1)
    np.testing.assert_array_equal(ds.missed, expected.transpose(*ds.missed.dims))
    assert_same_bits(cube, run_spec(binary(measures={"missed": missed})))


def test_a_damaged_measure_is_taken_again_without_the_decider(run_into, run_spec, tmp_path, counted, client):
    spec, calls = counted
    spec |= {"measures": {"errors": lambda truth, decision: decision - truth}}
    cube = run_into(spec, tmp_path / "cube")
    (cube / open_cube(open_store(cube)).manifest.chunk_key((0,), Slot("errors", 0))).write_bytes(b"rot")
    calls()
    demsweep.resume(cube, scheduler=client, progress=False)
    assert calls() <= 600 / 4, "the check of stored runs"
    assert_same_bits(cube, run_spec(spec))


@pytest.mark.slow
def test_measures_from_a_file_and_the_command_line(tmp_path):
    (tmp_path / "study.py").write_text(
        "def world(rng):\n    return None, [1.0, 2.0]\n"
        "def zero(data):\n    return [0.0, 0.0]\n"
        "def power(truth, decision, exponent):\n    return [abs(d - t) ** exponent for t, d in zip(truth, decision)]\n"
    )
    (tmp_path / "study.toml").write_text(
        'runs = 4\ndims = ["part"]\n[world]\ncall = "study.py:world"\n[deciders.zero]\ncall = "study.py:zero"\n'
        '[measures.rms]\ncall = "study.py:power"\nexponent = 4\nroot = true\n'
    )
    command("run", "study.toml", "-o", "cube", "--no-prefect", "--workers", 1, cwd=tmp_path)
    assert demsweep.query(tmp_path / "cube", measure="rms").rms.sel(decider="zero", part=[0, 1]).values.tolist() == [
        1,
        4,
    ]


def raising(truth, decision):
    raise KeyError("age")


def over_the_batch(truth, decision):
    return (decision - decision.mean(axis=0))[:, 0]


@pytest.mark.parametrize(
    ("measure", "changes", "message"),
    [
        (raising, {}, r"measures.m: for d, .*KeyError: 'age'.*run 0.*to return a number or an array"),
        (lambda truth, decision, se: se, {}, "measures.m: it takes 'se', which is no axis, and no decider's output"),
        (lambda truth, decision: "good", {}, "for run 0, <lambda> returned 'good'. Return a real number"),
        (lambda decision, truth: 1, {}, r"measures.m: it takes \(decision, truth\)"),
        (lambda truth: 1, {}, "measures.m: .*cannot be called so"),
        ({"call": largest, "dims": ["step"]}, {}, r"run 0, largest returned the shape \(\).*`dims` are \['step'\]"),
        ({"call": largest, "better": "more"}, {}, "measures.m.better"),
        (largest, {"world": batches}, "largest returned .*per_run = true"),
        (over_the_batch, {"world": batches}, "over_the_batch for run .* changes with the other runs in its batch"),
        (largest, {"grid": {"m": [1]}, "world": lambda rng, m: noisy(rng)}, "measures: one is called 'm'"),
    ],
)
def test_a_bad_measure_is_refused_before_anything_is_stored(run_into, tmp_path, measure, changes, message):
    spec = {"runs": 50, "world": noisy, "deciders": {"d": np.abs}, "measures": {"m": measure}} | changes
    with pytest.raises(demsweep.InputError, match=message):
        run_into(spec, tmp_path / "cube")
    assert not (tmp_path / "cube").exists()
