"""Sweeps against a real `prefect server`."""

import json
import signal
import sys

import httpx
import numpy as np
import pytest

import demsweep
from demsweep.cubes.results import open_results
from tests.pipeline.clusters.gated import SPEC, clean, gated, lab  # noqa: F401
from tests.pipeline.clusters.servers import Lab, free_port, listens, program
from tests.support import assert_same_bits, binary, wait_until

# ruff: noqa: F811


class Server:
    def __init__(self, lab):
        self._lab, self._port = lab, free_port()
        self.url = f"http://127.0.0.1:{self._port}/api"
        lab.env |= {
            "PREFECT_HOME": str(lab.folder),
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
            "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
            "PREFECT_SERVER_UI_ENABLED": "false",
        }

    def start(self):
        if not listens(self._port):
            where = ("--host", "127.0.0.1", "--port", self._port)
            self.process = self._lab.start(program("prefect"), "server", "start", *where)
            self.process.until(lambda: listens(self._port))

    def find(self, kind, **filters):
        answer = httpx.post(f"{self.url}/{kind}/filter", json=filters, timeout=120, trust_env=False)
        return answer.raise_for_status().json()

    def runs_of(self, cube):
        return [it for it in self.find("flow_runs", sort="START_TIME_ASC") if it["parameters"]["cube"] == str(cube)]

    def stages(self, run):
        tasks = self.find("task_runs", flow_runs={"id": {"any_": [run["id"]]}}, sort="EXPECTED_START_TIME_ASC")
        return [(it["name"].partition("-")[0], it["state_type"]) for it in tasks]

    def artifacts(self, run):
        found = self.find("artifacts", artifacts={"flow_run_id": {"any_": [run["id"]]}}, sort="CREATED_DESC")
        return {it["key"]: it["data"] for it in reversed(found)}


@pytest.fixture(scope="module")
def _server(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("prefect")) as own:
        yield Server(own)


@pytest.fixture
def server(_server, lab):
    _server.start()
    lab.env |= {"PREFECT_API_URL": _server.url, "PREFECT_HOME": str(lab.folder / "prefect")}
    return _server


def start(lab, gated):
    return lab.demsweep("run", gated.spec, "-o", gated.cube, "--workers", 1)


@pytest.mark.slow
def test_a_sweep_shows_its_stages_and_no_ending_leaves_it_running(server, lab, gated, clean):
    def await_stages(run, *expected):
        wait_until(lambda: server.stages(run) == list(expected))

    endings = ((signal.SIGINT, 130), (signal.SIGKILL, -9), (signal.SIGTERM, 143))
    for count, (number, status) in enumerate(endings, 1):
        driver = start(lab, gated)
        driver.until(lambda count=count: len(server.runs_of(gated.cube)) == count and gated.is_halfway())
        run = server.runs_of(gated.cube)[-1]
        await_stages(run, ("decide", "RUNNING"))
        driver.until(lambda run=run: 0 < server.artifacts(run).get("demsweep-decide", 0) < 100)
        driver.send_signal(number)
        driver.ends(status)
        assert server.runs_of(gated.cube)[-1]["state_type"] == ("RUNNING" if number == signal.SIGKILL else "CRASHED")
    gated.open()
    lab.demsweep("resume", gated.cube, "--workers", 1).ends()
    assert_same_bits(gated.cube, clean)

    *interrupted, finished = server.runs_of(gated.cube)
    assert [it["state_type"] for it in (*interrupted, finished)] == ["CRASHED", "CRASHED", "CRASHED", "COMPLETED"]
    for run in interrupted:
        await_stages(run, ("decide", "CRASHED"))
    await_stages(finished, ("decide", "COMPLETED"), ("measure", "COMPLETED"), ("reduce", "COMPLETED"))
    artifacts, surface = server.artifacts(finished), demsweep.open(clean)
    assert (artifacts["demsweep-decide"], artifacts["demsweep-measure"]) == (100, 100)
    assert {it["decider"] for it in json.loads(artifacts["demsweep-summary"])} == {"ML", "mine"}
    assert {(it["decider"], it["p"]): it["dem"] for it in json.loads(artifacts["demsweep-surface"])} == {
        (name, p): surface.dem.sel(decider=name, p=p).item() for name in ("ML", "mine") for p in (0.2, 0.7)
    }


_RETRIED = """
import sys
from demsweep_flows import sweep

sweep.with_options(retries=1, retry_delay_seconds=8)(
    sys.argv[1], spec=sys.argv[2], scheduler=sys.argv[3], worker_timeout=2, redo=["mine"]
)
"""


@pytest.mark.slow
def test_a_retry_resumes_and_voids_only_once(server, lab, gated, clean, run_into):
    run_into(gated.spec, gated.cube)
    scheduler = lab.scheduler()
    worker = lab.worker(scheduler.address, env={"WHO": "first"})
    flow = lab.start(sys.executable, "-c", _RETRIED, gated.cube, gated.spec, scheduler.address, env={"GATE": ""})
    flow.until(lambda: gated.is_halfway() and "demsweep-decide" in server.artifacts(server.runs_of(gated.cube)[0]))
    worker.stop()
    flow.until(lambda: "had no workers" in flow.output)
    flow.send_signal(signal.SIGSTOP)  # so that the second attempt finds a worker, however slowly that starts
    gated.open()
    lab.worker(scheduler.address, env={"WHO": "second"})
    flow.send_signal(signal.SIGCONT)
    assert flow.wait(300) == 0, flow.output

    (run,) = server.runs_of(gated.cube)
    assert (run["state_type"], run["run_count"]) == ("COMPLETED", 2)
    assert_same_bits(gated.cube, clean)
    second_attempt = gated.calls.count("second")
    lab.demsweep("run", gated.spec, "-o", "whole.zarr", "--no-prefect", "--scheduler", scheduler.address).ends()
    assert 0 < second_attempt < gated.calls.count("second") - second_attempt


@pytest.mark.slow
def test_a_failing_decider_fails_the_run_and_leaves_the_rest_on_show(server, lab, gated):
    (gated.spec.parent / "mine.py").write_text("def decide(data, p):\n    return data[:, 0, 0] > 1 / (p != 0.7)\n")
    gated.spec.write_text(SPEC.replace('"mine.py:decide"', '"mine.py:decide", p = "p"'))
    assert "ZeroDivisionError" in start(lab, gated).ends(1)
    (run,) = server.runs_of(gated.cube)
    assert run["state_type"] == "FAILED"
    rows = json.loads(server.artifacts(run)["demsweep-surface"])
    assert [(it["decider"], it["p"]) for it in rows if it["dem"] is None] == [("mine", 0.7)]


@pytest.mark.slow
def test_the_servers_death_costs_no_cell(server, lab, gated, clean):
    driver = start(lab, gated)
    driver.until(gated.is_halfway)
    server.process.stop()
    gated.open()
    assert "The Prefect server stopped answering" in driver.ends()
    assert "WARNING" not in driver.output
    assert_same_bits(gated.cube, clean)
    assert "does not answer" in start(lab, gated).ends(1)


@pytest.mark.slow
def test_a_large_surface_is_thinned_and_keeps_its_corners(run_spec):
    from demsweep_flows.artifacts import MOST_ROWS, surface_table

    grid = {"p": {"start": 0.1, "stop": 0.9, "num": 90}, "r": {"start": 3, "stop": 1, "num": 12}}
    cube = run_spec(binary(runs=4, grid=grid))
    rows, description = surface_table(open_results(cube))
    assert 0.9 * MOST_ROWS < len(rows) <= MOST_ROWS
    assert f"{len(rows):,} of 2,160 rows" in description
    assert {(0.1, 1), (0.1, 3), (0.9, 1), (0.9, 3)} <= {(it["p"], it["r"]) for it in rows}
    dem = demsweep.open(cube).dem.to_series()
    np.testing.assert_array_equal([it["dem"] for it in rows], dem[[(it["decider"], it["p"], it["r"]) for it in rows]])


def test_the_package_loads_prefect_only_for_the_flow(lab):
    lab.run(sys.executable, "-c", "import sys, demsweep_flows; assert 'prefect' not in sys.modules")
