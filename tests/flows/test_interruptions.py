"""The real command, stopped in every way. Afterwards the cube alone gives the bits of a clean run."""

import json
import os
import resource
import shutil
import signal
import subprocess
from contextlib import contextmanager, suppress

import numpy as np
import psutil
import pytest

import demsweep as library
from tests.support import COMMAND, assert_same_bits, demsweep, environment, wait_until

SPEC = """
runs = 640
block_runs = 64
unrepeatable = ["gated"]  # so that a resume makes no calls to check it, and every call can be counted
grid = { p = [0.2, 0.7] }
hypotheses = { H0 = { law = "normal" }, H1 = { law = "normal", mean = 1 } }
truth = { H0 = { weight = "p" }, H1 = { weight = "1 - p" } }
deciders = { ML = { rule = "ml" }, gated = { call = "gated.py:decide" } }
distance = { truth = "data", order = 2 }
"""
GATED = """
import os, pathlib, time

def decide(z):
    "Where GATE names a folder: counts its calls there after the trial, and after eight waits for it to open."
    if (gate := os.environ.get("GATE")) and len(z) == 64:
        with open(f"{gate}/calls", "a") as calls:
            calls.write(".")
        while os.path.getsize(f"{gate}/calls") > 8 and not pathlib.Path(gate, "open").exists():
            time.sleep(0.02)
    return z[:, 0, 0] > 0.5
"""


def write_spec(folder):
    (folder / "gated.py").write_text(GATED)
    (folder / "spec.toml").write_text(SPEC)
    return folder / "spec.toml"


@pytest.fixture(scope="module")
def clean(run_into, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    return run_into(write_spec(folder), folder / "cube")


def alive(processes):
    def is_alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    return [process for process in processes if is_alive(process)]


@contextmanager
def stalled_sweep(folder, *flags):
    """A sweep that has committed some cells, and whose decider now waits."""
    command = [COMMAND, "run", write_spec(folder), "-o", folder / "cube", "--workers", "2", *flags]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "start_new_session": True}
    with psutil.Popen(command, env=environment(GATE=str(folder)), **options) as driver:
        try:
            calls = folder / "calls"
            wait_until(lambda: calls.exists() and calls.stat().st_size >= 10)
            wait_until(lambda: library.status(folder / "cube").cells_decided > 256)
            yield driver, driver.children(recursive=True)
        finally:
            with suppress(psutil.NoSuchProcess):
                driver.kill()


def assert_resumes(folder, clean):
    cube = folder / "cube"
    for name in ("spec.toml", "gated.py", "calls"):
        (folder / name).unlink()
    (folder / "open").touch()
    before = json.loads(demsweep("status", cube, "--format", "json").stdout)
    assert not before["complete"]
    assert before["holder"] is None
    decided = int((library.open(cube).decision.sel(decider="gated") >= 0).sum())
    demsweep("resume", cube, "--no-prefect", env=environment(GATE=str(folder)))
    assert (folder / "calls").stat().st_size * 64 == 2 * 640 - decided, "no finished batch is decided again"
    assert_same_bits(cube, clean)


slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("how", "flag", "status"),
    [
        ("kill", "--no-prefect", -9),
        pytest.param("kill", "--prefect", -9, marks=slow),
        pytest.param("kill all", "--no-prefect", -9, marks=slow),
        pytest.param("ctrl-c", "--no-prefect", 130, marks=slow),
        pytest.param("ctrl-c", "--prefect", 130, marks=slow),
        pytest.param("term", "--no-prefect", 143, marks=slow),
        pytest.param("term", "--prefect", 143, marks=slow),
    ],
)
def test_a_stopped_sweep_leaves_nothing_running_and_resumes(tmp_path, clean, how, flag, status):
    with stalled_sweep(tmp_path, flag) as (driver, family):
        assert len(family) >= 4
        if how == "ctrl-c":
            os.killpg(driver.pid, signal.SIGINT)
        else:
            for process in [driver, *family * (how == "kill all")]:
                with suppress(psutil.NoSuchProcess):
                    process.send_signal(signal.SIGTERM if how == "term" else signal.SIGKILL)
        output = driver.communicate(timeout=60)[0]  # which also shows that nothing holds the pipe open
    assert driver.returncode == status, output
    assert "Traceback" not in output
    assert status < 0 or "demsweep resume" in output
    wait_until(lambda: not alive(family), 20)
    assert_resumes(tmp_path, clean)


@pytest.mark.slow
def test_a_sweep_admits_readers_refuses_a_second_writer_and_outlives_its_workers(tmp_path, clean):
    with stalled_sweep(tmp_path, "--no-prefect") as (driver, family):
        refusal = demsweep("run", tmp_path / "spec.toml", "-o", tmp_path / "cube", "--no-prefect", expect=2)
        assert f"process {driver.pid}" in refusal.stderr
        partial, whole = (library.open(it).distance.values for it in (tmp_path / "cube", clean))
        assert np.isnan(partial).any()
        assert ((partial == whole) | np.isnan(partial)).all()
        assert not [it for process in (driver, *family) for it in process.net_connections() if it.status == "LISTEN"]
        for worker in driver.children():
            worker.kill()
        (tmp_path / "open").touch()
        output = driver.communicate(timeout=120)[0]
    assert driver.returncode == 0, output
    assert "Traceback" not in output
    assert_same_bits(tmp_path / "cube", clean)


@slow
@pytest.mark.parametrize("flag", ["--no-prefect", "--prefect"])
def test_a_refused_write_is_explained_and_loses_nothing(tmp_path, flag, run_spec):
    spec = write_spec(tmp_path)
    spec.write_text(SPEC.replace("runs = 640\nblock_runs = 64", "runs = 9000\nblock_runs = 8192"))
    limit = 100_000  # above the metadata, and below a chunk of distances
    done = demsweep(
        *("run", spec, "-o", tmp_path / "cube", flag),
        expect=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert "error: " in done.stderr
    demsweep("verify", tmp_path / "cube")
    demsweep("resume", tmp_path / "cube", "--no-prefect")
    assert_same_bits(tmp_path / "cube", run_spec(spec))


@slow
def test_a_disk_that_fills_up(tmp_path, clean):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300k", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        done = demsweep("run", write_spec(tmp_path), "-o", disk / "cube", "--no-prefect", expect=1)
        assert "No space left on device. Free some space" in done.stderr
        assert library.status(disk / "cube").cells_decided > 0
        subprocess.run(["mount", "-o", "remount,size=20m", disk], check=True)
        demsweep("resume", disk / "cube", "--no-prefect")
        assert_same_bits(disk / "cube", clean)
    finally:
        subprocess.run(["umount", disk], check=True)


@slow
def test_a_growth_that_is_stopped_before_it_takes_hold_is_not_told_to_resume(tmp_path, clean):
    cube = shutil.copytree(clean, tmp_path / "cube")
    (spec := write_spec(tmp_path)).write_text(SPEC.replace("runs = 640", "runs = 700"))
    # The command waits for a sign of life from this holder, and so cannot have grown the cube.
    (cube / "demsweep/lease/0000000001").write_text(json.dumps({"token": "theirs", "machine": "another"}))
    command = [COMMAND, "run", spec, "-o", cube, "--no-prefect"]
    with subprocess.Popen(command, env=environment(), stderr=subprocess.PIPE, text=True) as driver:
        assert "sign of life" in driver.stderr.readline()
        driver.terminate()
        assert driver.stderr.read() == "Stopped. What was committed is safe; run the same command again.\n"
    assert driver.returncode == 143


TRACKS = """
import os, pathlib, time

def walk(rng):
    states = rng.normal(size=(5, 2)).cumsum(axis=0)
    return states + rng.normal(size=(5, 2)), states

def same(seen):
    return seen

def squares(truth, decision):
    "Where GATE names a folder: stalls after 200 calls, and says so."
    if gate := os.environ.get("GATE"):
        with open(f"{gate}/calls", "a") as calls:
            calls.write(".")
        if os.path.getsize(f"{gate}/calls") > 200:
            pathlib.Path(gate, "stalled").touch()
            time.sleep(600)
    return ((decision - truth) ** 2).sum(axis=1)
"""


@pytest.mark.slow
@pytest.mark.parametrize("is_added", [False, True], ids=["with the runs", "added later"])
def test_a_kill_while_an_array_is_measured_loses_nothing(tmp_path, run_into, is_added):
    (tmp_path / "tracks.py").write_text(TRACKS)
    spec, cube = tmp_path / "spec.toml", tmp_path / "cube"
    text = 'runs = 400\nblock_runs = 16\nworld.call = "tracks.py:walk"\ndeciders.same.call = "tracks.py:same"\n'
    if is_added:
        spec.write_text(text)
        run_into(spec, cube)
    spec.write_text(text + 'measures.squares = { call = "tracks.py:squares", dims = ["step"] }\n')
    command = [COMMAND, "run", spec, "-o", cube, "--workers", "2", "--no-prefect"]
    with psutil.Popen(command, env=environment(GATE=str(tmp_path)), stderr=subprocess.DEVNULL) as driver:
        try:
            wait_until((tmp_path / "stalled").exists)
            wait_until(lambda: library.open(cube).squares.notnull().any().compute(scheduler="sync"))
        finally:
            driver.kill()
    assert not library.status(cube).complete
    demsweep("resume", cube, "--no-prefect")
    assert_same_bits(cube, run_into(spec, tmp_path / "clean"))
