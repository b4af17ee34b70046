"""A sweep that stops halfway until a test lets it go on, so that no test depends on how fast the machine is."""

import shutil

import pytest

import demsweep
from tests.pipeline.clusters.servers import Lab

SPEC = """
runs = 1024
block_runs = 64
unrepeatable = ["mine"]  # a resume would call it to check it, and wait at the gate before the sweep has begun

[grid]
p = [0.2, 0.7]

[hypotheses]
H0 = { law = "normal", mean = 0, cov = 1 }
H1 = { law = "normal", mean = 2, cov = 1 }

[truth]
H0 = { weight = "p" }
H1 = { weight = "1 - p" }

[deciders]
ML = { rule = "ml" }
mine = { call = "mine.py:decide" }
"""

DECIDER = """
import os
import time


def decide(data):
    if (gate := os.environ.get("GATE")) and len(data) == 64:  # the trial's batches are shorter
        with open(f"{gate}.calls", "a") as calls:
            calls.write(f"{os.environ.get('WHO', '')}\\n")
        with open(f"{gate}.calls") as calls:
            early = len(calls.readlines()) <= 12
        while os.path.exists(gate) and not early:
            time.sleep(0.05)
    return (data.mean(axis=(1, 2)) > 0.8).astype(int)
"""


def write_spec(folder):
    folder.mkdir()
    (folder / "mine.py").write_text(DECIDER)
    (folder / "spec.toml").write_text(SPEC)
    return folder / "spec.toml"


class Gated:
    def __init__(self, lab):
        self.spec, self.cube = write_spec(lab.folder / "project"), lab.folder / "cube.zarr"
        self._gate = lab.folder / "gate"
        self._gate.touch()
        lab.env["GATE"] = str(self._gate)

    @property
    def calls(self):
        """For each call of the decider, the value of WHO in its process."""
        log = self._gate.with_suffix(".calls")
        return log.read_text().splitlines() if log.exists() else []

    def is_halfway(self):
        return len(self.calls) > 12

    def open(self):
        self._gate.unlink()

    def lose_the_files(self):
        shutil.rmtree(self.spec.parent)


@pytest.fixture
def lab(tmp_path):
    with Lab(tmp_path) as opened:
        yield opened


@pytest.fixture
def gated(lab):
    return Gated(lab)


@pytest.fixture(scope="session")
def clean(tmp_path_factory, client):
    """The same sweep, undisturbed on this machine."""
    folder = tmp_path_factory.mktemp("clean")
    demsweep.run(write_spec(folder / "project"), folder / "cube.zarr", scheduler=client, progress=False)
    return folder / "cube.zarr"
