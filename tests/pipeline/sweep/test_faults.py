"""A decider that fails costs only its own cells."""

import os
from pathlib import Path

import numpy as np
import psutil
import pytest
import xarray as xr

import demsweep
from tests.support import assert_same_bits, binary

slow = pytest.mark.slow

FAULTY = """
import ctypes, os, sys, time
import numpy as np

def decide(z, *, r, fault):
    if r == 2:
        if fault == "raise":
            raise RuntimeError("no such luck")
        if fault == "exit":
            sys.exit(3)
        if fault == "die":
            os._exit(3)
        if fault == "segfault":
            ctypes.string_at(0)
        if fault == "hang":
            ctypes.PyDLL(None).sleep(600)
        if fault == "nonsense":
            return np.full(len(z), 7)
    return z[:, 0, 0] > 1

def flaky(z, *, folder, fault):
    count = len(os.listdir(folder))
    if count < 2 and os.path.exists(os.path.join(folder, "../cube0.zarr")):
        open(os.path.join(folder, str(count)), "w").close()
        return decide(z, r=2, fault=fault)
    return z[:, 0, 0] > 1
"""


@pytest.fixture
def faulty(tmp_path):
    (tmp_path / "faulty.py").write_text(FAULTY)
    return lambda name="decide", **keys: {"call": f"{tmp_path}/faulty.py:{name}", **keys}


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raise", "RuntimeError: no such luck"),
        ("nonsense", "it returned 7, which is no hypothesis"),
        pytest.param("exit", "SystemExit: 3", marks=pytest.mark.slow),
        pytest.param("die", "its process died (exit status 3)", marks=pytest.mark.slow),
        ("segfault", "Segmentation fault"),
        ("hang", "time_limit of 1 s"),
    ],
)
def test_the_rest_finishes(run_into, run_spec, tmp_path, faulty, fault, message):
    cube, spec = tmp_path / "cube", binary(runs=100, grid={"p": [0.5], "r": [1, 2, 3]})
    spec["deciders"]["bad"] = faulty(r="r", fault=fault, time_limit=1 if fault == "hang" else 60)
    with pytest.raises(demsweep.SweepError, match=r"bad failed to decide at p=0.5, r=2") as raised:
        run_into(spec, cube)
    assert ("on_error" in str(raised.value)) == (fault not in ("die", "segfault", "hang"))  # it cannot record those
    status = demsweep.status(cube)
    assert (status.complete, status.cells_done, status.cells_total) == (False, 800, 900)
    ((decider, point, error),) = [(it["decider"], it["point"], it["error"]) for it in status.failures]
    assert (decider, point) == ("bad", {"p": 0.5, "r": 2})
    assert message in error
    for ds in (demsweep.open(cube), xr.open_zarr(cube)):
        assert np.argwhere(ds.dem.isnull().values).tolist() == [[2, 0, 1]]
        assert ds.distance.isnull().sum() == 100
    if fault == "raise":
        assert 'raise RuntimeError("no such luck")' in demsweep.replay(cube, "bad", run=7, where=point).error
    spec["deciders"]["bad"] = faulty(r="r", fault="none")
    assert_same_bits(run_into(spec, cube, redo=["bad"]), run_spec(spec))
    assert demsweep.status(cube).failures == []


@pytest.mark.parametrize("fault", ["raise", "die"])
def test_a_passing_fault_is_retried(run_spec, tmp_path, faulty, fault):
    (tmp_path / "tries").mkdir()
    flaky = faulty("flaky", folder={"text": str(tmp_path / "tries")}, fault=fault)
    assert demsweep.status(run_spec(binary(runs=64, grid={"p": [0.5], "r": [1]}, deciders={"flaky": flaky}))).complete
    assert len(list((tmp_path / "tries").iterdir())) == 2


def test_a_failed_run_can_be_replayed_and_a_decider_without_runs_corrected(run_into, tmp_path):
    def in_the_sweep_alone(z, cube=tmp_path / "cube"):
        if cube.exists():
            raise RuntimeError("no such luck")
        return z[:, 0, 0] > 1

    spec = binary(runs=20, grid={"p": [0.5], "r": [2]}, deciders={"bad": in_the_sweep_alone})
    with pytest.raises(demsweep.SweepError):
        run_into(spec, tmp_path / "cube")
    again = demsweep.replay(tmp_path / "cube", "bad", run=7)
    assert again.data.shape == (1, 1)
    assert again.error.endswith("in in_the_sweep_alone\nRuntimeError: no such luck\n")
    with pytest.raises(RuntimeError, match="no such luck"):
        demsweep.replay(tmp_path / "cube", "bad", run=7, debug=True)
    run_into(spec | {"deciders": {"bad": {"rule": "ml"}}}, tmp_path / "cube")
    assert np.array_equal(demsweep.replay(tmp_path / "cube", "bad", run=7).data, again.data)


def counts(rng):
    return rng.binomial(20, 0.1), np.log(1 / 9)


@pytest.mark.parametrize("form", ["number", *(pytest.param(form, marks=slow) for form in ("batch", "vector"))])
def test_an_infinite_estimate_is_a_failed_run(run_spec, form):
    def log_odds(events):
        with np.errstate(divide="ignore"):
            return {"decision": np.log(np.divide(events, 20 - events)), "events": events}

    world = {
        "number": counts,
        "batch": lambda rng, runs: (rng.binomial(20, 0.1, runs), -2.0),
        "vector": lambda rng: (rng.binomial(20, 0.1, 2), np.full(2, -2.0)),
    }[form]
    deciders = {"odds": log_odds, "count": lambda events: {"decision": events * 1.0, "events": events}}
    ds = demsweep.open(run_spec({"runs": 200, "on_error": "record", "world": world, "deciders": deciders})).load()
    has_none = (ds.events.values[1] == 0).reshape(200, -1).any(axis=1)
    assert 10 < has_none.sum() < 70
    assert ds.failed.values.tolist() == [has_none.tolist(), [0] * 200]


@slow
def test_a_loss_of_ones_own_may_take_an_infinite_decision(run_spec):
    spec = {"runs": 50, "on_error": "record", "world": counts, "deciders": {"never": lambda events: np.inf}}
    assert demsweep.open(run_spec(spec | {"distance": lambda truth, decision: min(decision, 7)})).dem.item() == 7


@slow
@pytest.mark.parametrize("fault", ["memory", "disk", "behind another", "package"])
def test_the_machines_trouble_is_not_kept_as_a_failed_run(run_into, run_spec, tmp_path, fault):
    def hungry(events):
        if events == 7 and (tmp_path / "crowded").exists():
            if fault == "package":
                import no_such_package  # noqa: F401
            try:
                Path("/dev/full").write_text("a") if fault == "disk" else np.empty(2**50)
            except MemoryError as error:
                raise error if fault == "memory" else RuntimeError("the fit failed") from None
        return 1 / int(events)

    spec = {"runs": 600, "on_error": "record", "world": counts, "deciders": {"hungry": hungry}}
    (tmp_path / "crowded").touch()
    with pytest.raises(demsweep.SweepError, match="hungry failed to decide"):
        run_into(spec, tmp_path / "cube")
    (tmp_path / "crowded").unlink()
    assert_same_bits(run_into(spec, tmp_path / "cube"), run_spec(spec))


@slow
@pytest.mark.parametrize("on_error", ["raise", "record"])
@pytest.mark.parametrize("spec", [binary(), {"runs": 100, "world": counts, "deciders": {"count": float}}])
def test_a_decider_with_a_typo_is_refused_before_it_is_stored(run_into, tmp_path, spec, on_error):
    spec = spec | {"on_error": on_error}
    with_typo = spec | {"deciders": spec["deciders"] | {"typo": lambda z: np.maen(z)}}
    for _ in ("a new cube", "a stored one"):
        with pytest.raises(demsweep.InputError, match=r"deciders.typo: it failed at every point.*maen"):
            run_into(with_typo, tmp_path / "cube")
        assert "typo" not in demsweep.status(run_into(spec, tmp_path / "cube")).deciders


@slow
def test_a_decider_that_only_the_workers_can_run_is_not_refused(run_into, client, tmp_path):
    def on_a_node(z, driver=os.getpid()):  # noqa: B008
        assert psutil.Process().parent().ppid() != driver, "there is no GPU here"
        return z[:, 0, 0] > 1

    for _ in range(2):
        cube = run_into(binary(deciders={"on a node": on_a_node}), tmp_path / "cube", scheduler=client)
        assert demsweep.status(cube).complete


@slow
def test_a_decider_that_the_spec_no_longer_lists_fails_nothing(client, run_into, run_spec, tmp_path, faulty):
    cube, spec = tmp_path / "cube", binary(runs=64, grid={"p": [0.5], "r": [1, 2]})
    with pytest.raises(demsweep.SweepError):
        run_into(spec | {"deciders": spec["deciders"] | {"bad": faulty(r="r", fault="raise")}}, cube)
    spec |= {"target_stderr": 0.04, "max_runs": 2**14}
    with pytest.warns(demsweep.DemsweepWarning, match="lacks cells of bad"):
        grown = demsweep.open(run_into(spec, cube))
    with pytest.warns(demsweep.DemsweepWarning, match="lacks cells of bad"):
        demsweep.resume(cube, scheduler=client, progress=False)
    xr.testing.assert_equal(grown.dem.drop_sel(decider="bad"), demsweep.open(run_spec(spec)).dem)
    assert grown.dem.sel(decider="bad").notnull().values.tolist() == [[True, False]]
