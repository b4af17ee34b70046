import os
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import psutil
import pytest

from demsweep import InputError
from demsweep.clusters import ClusterOptions
from tests.pipeline.clusters.gated import gated, lab  # noqa: F401
from tests.pipeline.clusters.servers import free_port

# ruff: noqa: F811

_TWICE = """
import gc, logging, operator, sys
from contextlib import closing
from demsweep.clusters import ClusterOptions
from demsweep.clusters.dask_pool import DaskPool

logging.basicConfig()  # Dask then logs through the root, where its own way to be silent does not reach
for _ in range(2):
    with closing(DaskPool(ClusterOptions(workers=3), preload=["tidy"])) as pool:
        pool.submit("sum", "sum", operator.add, 1, 2)
        while (landed := pool.take()) is None:
            pass
        pool.connect().wait_for_workers(3)
    gc.collect()
    print(landed[1])
assert not any(name.startswith(("demsweep.sweep", "demsweep.usercode")) for name in sys.modules)
"""
_TIDY = """
import os, pathlib
from demsweep.processes import on_leaving

on_leaving(lambda: pathlib.Path(f"left-{os.getpid()}").touch())
"""


@pytest.mark.slow
def test_two_clusters_in_one_process_are_silent_and_their_workers_tidy_up(tmp_path):
    (tmp_path / "tidy.py").write_text(_TIDY)
    (temporary := tmp_path / "tmp").mkdir()
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    env = os.environ | {"PYTHONPATH": path, "TMPDIR": str(temporary)}
    done = subprocess.run([sys.executable, "-c", _TWICE], cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "3\n3\n", "")
    assert len(list(tmp_path.glob("left-*"))) == 6
    assert not list(temporary.iterdir())


# The scheduler is built in another thread, which goes on after Ctrl-C has reached the main one.
_INTERRUPTED = """
import os, signal, threading, time
import distributed
from demsweep.clusters import ClusterOptions, connect

build, built = distributed.Scheduler.__init__, threading.Event()

def late(*arguments, **options):
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.5)
    build(*arguments, **options)
    built.set()

distributed.Scheduler.__init__ = late
try:
    with connect(ClusterOptions(workers=1)):
        pass
except KeyboardInterrupt:
    print(built.wait(30))
"""


@pytest.mark.slow
def test_ctrl_c_as_the_scheduler_starts_leaves_no_folder(tmp_path):
    env = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", _INTERRUPTED], env=env, capture_output=True, text=True)
    assert done.stdout == "True\n"
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_dashboard_is_served_on_loopback(lab, gated):
    port = free_port()
    driver = lab.demsweep("run", gated.spec, "-o", gated.cube, "--workers", 1, "--no-prefect", "--dashboard", port)
    driver.until(lambda: f"http://127.0.0.1:{port}/status" in driver.output)
    with build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/status") as page:
        assert b"Bokeh" in page.read()
    sockets = psutil.Process(driver.pid).net_connections()
    assert {socket.laddr.ip for socket in sockets if socket.status == "LISTEN"} == {"127.0.0.1"}
    gated.open()
    assert "no password, so every user of this machine can see" in driver.ends()


@pytest.mark.parametrize(
    "options", [{"dashboard": True}, {"dashboard": 70000}, {"dashboard": 0, "scheduler": "127.0.0.1:9"}]
)
def test_a_dashboard_that_cannot_be_served_is_refused(options):
    with pytest.raises(InputError, match="dashboard="):
        ClusterOptions(**options)
