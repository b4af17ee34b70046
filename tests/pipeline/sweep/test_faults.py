"""A decider that fails costs only its own cells."""

import numpy as np
import pytest
import xarray as xr

import demsweep
from tests.support import assert_same_bits, binary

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
    if count < 2:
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
    with pytest.raises(demsweep.SweepError, match=r"bad failed to decide at p=0.5, r=2"):
        run_into(spec, cube)
    status = demsweep.status(cube)
    assert (status.complete, status.cells_done, status.cells_total) == (False, 800, 900)
    ((decider, point, error),) = [(it["decider"], it["point"], it["error"]) for it in status.failures]
    assert (decider, point) == ("bad", {"p": 0.5, "r": 2})
    assert message in error
    for ds in (demsweep.open(cube), xr.open_zarr(cube)):
        assert np.argwhere(ds.dem.isnull().values).tolist() == [[2, 0, 1]]
        assert ds.distance.isnull().sum() == 100
    spec["deciders"]["bad"] = faulty(r="r", fault="none")
    assert_same_bits(run_into(spec, cube, redo=["bad"]), run_spec(spec))
    assert demsweep.status(cube).failures == []


@pytest.mark.parametrize("fault", ["raise", "die"])
def test_a_passing_fault_is_retried(run_spec, tmp_path, faulty, fault):
    (tmp_path / "tries").mkdir()
    flaky = faulty("flaky", folder={"text": str(tmp_path / "tries")}, fault=fault)
    assert demsweep.status(run_spec(binary(runs=64, grid={"p": [0.5], "r": [1]}, deciders={"flaky": flaky}))).complete
    assert len(list((tmp_path / "tries").iterdir())) == 2


def test_a_failed_run_can_be_replayed_and_a_barren_decider_corrected(run_into, tmp_path, faulty):
    spec = binary(runs=20, grid={"p": [0.5], "r": [2]}, deciders={"bad": faulty(r="r", fault="raise")})
    with pytest.raises(demsweep.SweepError):
        run_into(spec, tmp_path / "cube")
    (tmp_path / "faulty.py").unlink()
    again = demsweep.replay(tmp_path / "cube", "bad", run=7)
    assert again.data.shape == (1, 1)
    assert 'raise RuntimeError("no such luck")' in again.error
    with pytest.raises(RuntimeError, match="no such luck"):
        demsweep.replay(tmp_path / "cube", "bad", run=7, debug=True)
    run_into(spec | {"deciders": {"bad": {"rule": "ml"}}}, tmp_path / "cube")
    assert np.array_equal(demsweep.replay(tmp_path / "cube", "bad", run=7).data, again.data)
