"""The count of jobs, against a stand-in for a queue that accepts three jobs at a time and starts none."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import pytest

from demsweep import InputError
from demsweep.clusters import ClusterOptions, connect, scaling
from demsweep.clusters.pool import Pool
from tests.support import wait_until

_COMMANDS = {
    "sbatch": """[ "$(ls queue | wc -l)" -lt 3 ] || { echo "too many jobs" >&2; exit 1; }
                 echo >> count; id=$(wc -l < count); touch "queue/$id"; echo "Submitted batch job $id" """,
    "scancel": 'for id; do rm "queue/$id"; done',
    "squeue": "",
}
_FILE = """
class = "dask_jobqueue:SLURMCluster"
max_workers = {}
options = {{ cores = 2, memory = "1GB", scheduler_options = {{ host = "127.0.0.1" }} }}
"""


@pytest.fixture
def queue(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    for name, script in _COMMANDS.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "queue").mkdir()
    return lambda: sorted(it.name for it in (tmp_path / "queue").iterdir())


def pool_of(tmp_path, max_workers):
    (tmp_path / "cluster.toml").write_text(_FILE.format(max_workers))
    return closing(Pool(ClusterOptions(cluster=tmp_path / "cluster.toml")))


def fill(pool):
    pool.connect()
    while pool.has_room():
        pool.submit(object(), "wait", int)


def test_jobs_follow_the_work_and_the_oldest_keeps_its_place(queue, tmp_path, monkeypatch):
    (tmp_path / "cluster.toml").write_text(_FILE.format(7))
    monkeypatch.setattr(scaling, "_LULL", 0)
    with connect(ClusterOptions(cluster="cluster.toml"), scaling_state=(scaling_state := scaling.ScalingState())):
        for tasks, jobs in ((0, ["1"]), (50, ["1", "2", "3"]), (3, ["1", "2"]), (0, ["1"])):
            scaling_state.tasks = tasks
            wait_until(lambda jobs=jobs: queue() == jobs)
    assert queue() == []


def test_a_limit_on_jobs_slows_a_sweep_but_does_not_end_it(queue, tmp_path, caplog):
    with pool_of(tmp_path, 100) as pool:
        fill(pool)
        wait_until(lambda: not pool.take() and "The queue refused a job (too many jobs)" in caplog.text)
        assert pool.take() is None
        assert queue() == ["1", "2", "3"]


def test_a_machine_without_the_queues_commands(queue, tmp_path, monkeypatch):
    (tmp_path / "sbatch").unlink()
    (tmp_path / "sh").symlink_to("/bin/sh")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pool_of(tmp_path, 2) as pool, pytest.raises(InputError, match="there is no sbatch on this machine"):
        wait_until(pool.take)


def test_reading_a_cluster_file_leaves_ctrl_c_alone(tmp_path):
    (tmp_path / "cluster.toml").write_text(_FILE.format(2))
    script = (
        "import signal; from demsweep.clusters import ClusterOptions\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "ClusterOptions(cluster='cluster.toml'); signal.raise_signal(signal.SIGINT)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True).returncode == -signal.SIGINT
    )
