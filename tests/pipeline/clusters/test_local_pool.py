"""Local workers are forks, and must still be as a new process would."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import psutil
import pytest

from demsweep.clusters.local_pool import LocalPool
from demsweep.clusters.pool import WORKERS_DIED
from tests.support import wait_until


def result(function, *arguments):
    with closing(LocalPool(1)) as pool:
        return pool.result("task", function, *arguments)


def test_a_worker_has_the_folder_and_variables_of_the_moment(tmp_path, monkeypatch):
    assert result(os.getenv, "A_SETTING") is None
    monkeypatch.setenv("A_SETTING", "on")
    monkeypatch.chdir(tmp_path)
    assert (result(os.getenv, "A_SETTING"), result(os.getcwd)) == ("on", str(tmp_path))


def test_workers_share_no_global_random_numbers():
    for module in ("numpy.random", "random"):
        assert len({result(eval, f"__import__('importlib').import_module({module!r}).random()") for _ in range(3)}) == 3


def test_an_error_comes_back_and_a_task_that_kills_its_workers_is_given_up():
    with pytest.raises(ValueError, match="negative dimensions"):
        result(np.zeros, -1)
    assert result(signal.raise_signal, signal.SIGKILL) == WORKERS_DIED.reason


def test_no_worker_outlives_its_pool_and_a_killed_template_is_replaced():
    with closing(LocalPool(1)) as pool:
        worker = pool.result("task", os.getpid)
        pool.submit("long", "task", signal.pause)
    assert not psutil.pid_exists(worker)
    os.kill(template := result(os.getppid), signal.SIGKILL)
    wait_until(lambda: psutil.Process(template).status() == psutil.STATUS_ZOMBIE)
    assert result(os.getppid) != template


@pytest.mark.slow
def test_a_program_may_fork_itself_between_sweeps(tmp_path):
    script = """
import multiprocessing, demsweep

def study(shift):
    spec = {"runs": 20, "world": lambda rng: (shift, 0), "deciders": {"same": float}}
    return demsweep.run(spec, workers=1, progress=False).dem.item()

first = study(1)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(first, *pool.map(study, [2, 3]), study(4))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert done.stdout == "1.0 2.0 3.0 4.0\n", done.stderr
