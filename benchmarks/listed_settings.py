"""Listed settings of 8 columns with distinct values, beside a grid of as many points. Times are CPU seconds.

python benchmarks/listed_settings.py [ROWS ...]
"""

import os
import resource
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import demsweep

DECIDERS = {"mean": lambda x: x.mean(axis=1), "median": lambda x: np.median(x, axis=1)}


def world(rng, runs, a, b=0.5, c=0.5, d=0.5, e=0.5, f=0.5, g=0.5, h=0.5):
    return rng.normal(0, a + b + c + d + e + f + g + h, (runs, 5)), 0.0


def seconds(job):
    """With those of the processes that it started."""
    before = sum(os.times()[:4])
    job()
    return round(sum(os.times()[:4]) - before, 2)


def measure(points, folder):
    cube, spec = folder / "cube", {"runs": 256, "world": world, "deciders": DECIDERS, **points}
    jobs = {
        "run": partial(demsweep.run, spec, cube, workers=1, progress=False),
        "query": partial(demsweep.query, cube, level=0.95, where={"a": "0.1:0.9"}),
        "compare": partial(demsweep.compare, cube),
        "plot": partial(demsweep.plot, cube, folder / "plot.png", x="a"),
        "report": partial(demsweep.report, cube, folder / "report.html"),
    }
    found = {name: seconds(job) for name, job in jobs.items()}
    found["cube MiB"] = round(sum(path.stat().st_size for path in cube.rglob("*") if path.is_file()) / 2**20, 1)
    return found | {"peak MiB so far": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024}


if __name__ == "__main__":
    results = {}
    for rows in [10, *(map(int, sys.argv[1:]) if sys.argv[1:] else [200, 2000])]:
        table = pd.DataFrame(np.random.default_rng(0).random((rows, 8)), columns=list("abcdefgh"))
        for kind, points in {"grid": {"a": table.a.tolist()}, "settings": table}.items():
            with tempfile.TemporaryDirectory() as folder:
                results[rows, kind] = measure({kind: points}, Path(folder))
    print(pd.DataFrame(results).T.iloc[2:].to_string())  # the first ones load the libraries
