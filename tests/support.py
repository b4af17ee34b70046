"""Small specs, and ways to run and watch the real command."""

import copy
import os
import subprocess
import sys
import time
from pathlib import Path

import xarray as xr

import demsweep as library

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
COMMAND = str(Path(sys.executable).with_name("demsweep"))

_BINARY = {
    "runs": 200,
    "grid": {"p": [0.2, 0.7], "r": [0.5, 2]},
    "hypotheses": {"H0": {"law": "normal", "mean": 0, "cov": 1}, "H1": {"law": "normal", "mean": 2, "cov": "r"}},
    "truth": {"H0": {"weight": "p"}, "H1": {"weight": "1 - p"}},
    "deciders": {"ML": {"rule": "ml"}, "MAP": {"rule": "map", "prior": {"H0": "p", "H1": "1 - p"}}},
    "distance": {"order": 2},
}


def binary(**changes):
    """Two normal hypotheses on a small grid. A key that is given as None is left out."""
    return {key: value for key, value in (copy.deepcopy(_BINARY) | changes).items() if value is not None}


def environment(**more):
    """Without any Prefect server that the person running the tests has set."""
    return {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")} | more


def demsweep(*arguments, expect=0, env=None, **options):
    command = [COMMAND, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, env=env or environment(), timeout=900, **options)
    assert done.returncode == expect, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)


def assert_same_bits(cube, other):
    first, second = (library.open(it).sortby("decider").compute(scheduler="sync") for it in (cube, other))
    xr.testing.assert_identical(first, second)
    for name in ("distance", "dem", "stderr"):
        assert first[name].values.tobytes() == second[name].values.tobytes()
