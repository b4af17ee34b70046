"""A small sweep makes its runs in two sandboxes while its code is vetted. That changes no bit, and no failure."""

import os
import time

import numpy as np
import psutil
import pytest

import demsweep
from demsweep.sweep.early_runs import EarlyRuns
from tests.support import assert_same_bits


@pytest.fixture(autouse=True)
def made_early(monkeypatch):
    """Has runs made early however slow the machine is, and lists the requests that were answered so."""
    monkeypatch.setattr("demsweep.sweep.early_runs.MOST_SECONDS", 1e6)
    monkeypatch.setattr("demsweep.sweep.probing._SECONDS", 1e6)  # the trial then makes 1 run, and then 32
    monkeypatch.setattr("demsweep.usercode.sandbox.busy_seconds", lambda: 0)
    finish, requests = EarlyRuns.finish, []

    def noted(self):
        made = finish(self)
        requests.extend(request for request, _ in made)
        return made

    monkeypatch.setattr(EarlyRuns, "finish", noted)
    return requests


def one_by_one(rng, n):
    return rng.normal(size=n) + np.random.normal(), 0.0


def batched(rng, runs, n):
    return rng.normal(size=(runs, n)), np.zeros(runs)


def sometimes_fails(x):
    return {"decision": 1 / int(x[0] < 1), "first": x[0]}


def not_for_two(x):
    if len(x) == 2:
        raise demsweep.NotApplicable
    return x[-1]


def late_label(x):
    return "rare" if x[0] > 3 else "usual"


STUDIES = {
    "points": {"runs": 300, "grid": {"n": [1, 2, 3, 4]}, "deciders": {"mean": np.mean, "last": not_for_two}},
    "one point": {"runs": 3000, "grid": {"n": [2]}, "deciders": {"noisy": lambda x, rng: x[0] + rng.normal()}},
    "one world": {"runs": 600, "grid": {"n": [2], "k": [0, 1]}, "deciders": {"pick": lambda x, k: x[k]}},
    "failures": {"runs": 600, "grid": {"n": [1, 2]}, "on_error": "record", "deciders": {"d": sometimes_fails}},
    "a late name": {
        "runs": 2000,
        "grid": {"n": [1]},
        "world": lambda rng, n: (rng.normal(size=n) * 1.2, "usual"),
        "deciders": {"d": late_label},
    },
    "batches": {
        "runs": 3000,
        "grid": {"n": [2, 3]},
        "world": batched,
        "deciders": {"mean": lambda x: x.mean(axis=1)},
        "measures": {"over": lambda truth, decision: decision > truth},
    },
}


@pytest.mark.parametrize("name", STUDIES)
def test_early_runs_have_the_bits_of_those_that_one_process_makes(run_spec, made_early, name):
    spec = {"world": one_by_one} | STUDIES[name]
    alone = run_spec(spec, workers=1)
    assert made_early == []
    assert_same_bits(run_spec(spec), alone)
    assert max(request.runs.stop for request in made_early) == spec["runs"]


@pytest.mark.parametrize("seconds_left", [0, 0.05])
def test_the_sweep_makes_the_runs_that_came_too_late(run_spec, monkeypatch, seconds_left):
    def hurried(self, finish=EarlyRuns.finish):
        monkeypatch.setattr("demsweep.sweep.early_runs.MOST_SECONDS", seconds_left)
        return finish(self)

    monkeypatch.setattr(EarlyRuns, "finish", hurried)
    spec = {"world": one_by_one, "runs": 2000, "grid": {"n": [1, 2]}, "deciders": {"median": np.median}}
    assert_same_bits(run_spec(spec), run_spec(spec, workers=1))


def test_two_processes_make_the_runs_and_none_twice(run_spec, tmp_path):
    def noting(x):
        with open(log, "a") as file:
            file.write(f"{os.getpid()} {x!r}\n")
        return x

    log = str(tmp_path / "log")
    spec = {"runs": 2048, "world": lambda rng: (rng.normal(), 0.0), "deciders": {"d": noting}}
    last = demsweep.open(run_spec(spec)).decision_value.values[0, 1024:]  # the trial tries some of the first
    processes, values = np.loadtxt(log, unpack=True)
    assert len(set(processes)) == 2
    np.testing.assert_array_equal(np.sort(values[np.isin(values, last)]), np.sort(last))


def test_runs_of_code_that_does_not_repeat_are_not_kept(run_spec, made_early):
    spec = {"runs": 600, "world": lambda: (np.random.default_rng().normal(), 0.0)}
    cube = demsweep.open(run_spec(spec | {"deciders": {"a": float, "b": float}}))
    assert made_early == []
    np.testing.assert_array_equal(*cube.decision_value)


@pytest.mark.parametrize("fault", ["os.abort()", "time.sleep(100)"])
def test_a_crash_or_a_hang_in_an_early_run_is_reported_by_the_sweep(run_into, tmp_path, fault):
    spec = {"runs": 2048, "time_limit": 0.5, "world": lambda rng: (rng.random(), 0.0)}
    data = demsweep.open(run_into(spec | {"deciders": {"d": float}}, tmp_path / "sound")).decision_value.values[0]
    fatal = float(data[1500])
    spec["deciders"] = {"d": lambda x: eval(fault, {"os": os, "time": time}) if x == fatal else x}
    with pytest.raises(demsweep.SweepError, match=r"signal 6|timed out"):
        run_into(spec, tmp_path / "cube")
    stored = demsweep.open(tmp_path / "cube").decision_value.values[0]
    np.testing.assert_array_equal(stored, np.where(np.arange(2048) < 1500, data, np.nan))


def test_a_refusal_breaks_off_an_early_run_that_hangs(run_spec, tmp_path):
    calls, notes = [], str(tmp_path / "hanging")

    def counting(x):
        calls.append(x)
        if len(calls) == 200:  # which only an early run reaches
            with open(notes, "a") as file:
                file.write(str(os.getpid()))
            time.sleep(1000)
        while len(calls) == 34 and calls[0] == calls[1] and not os.path.exists(notes):
            time.sleep(0.01)  # the trial, which alone makes run 0 twice, waits for that
        return len(calls)

    with pytest.raises(demsweep.InputError, match="carries a state"):
        run_spec({"runs": 2048, "world": lambda rng: (rng.random(), 0.0), "deciders": {"d": counting}})
    with open(notes) as file:
        assert not psutil.pid_exists(int(file.read()))
