"""Time and peak memory of `demsweep score` as the data grow, beside pandas merely reading the same files.

python benchmarks/ranking_scale.py [ROWS ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

COLUMNS, CLASSES, DECIDERS, REFERENCES = 10, 4, 6, 2000
SCORE = ["from demsweep_flows.cli import main; main()", "score", "data.csv", "--label", "label"]
FILES = ["--reference", "reference.csv", "--decisions", "decisions.csv"]
READ = ["import pandas; tables = pandas.read_csv('data.csv'), pandas.read_csv('decisions.csv')"]


def write(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    means = rng.normal(size=(CLASSES, COLUMNS))
    labels = rng.integers(CLASSES, size=REFERENCES + rows)
    points = pd.DataFrame(means[labels] + rng.normal(size=(len(labels), COLUMNS))).round(4).add_prefix("x")
    points.assign(label=labels)[:REFERENCES].to_csv(folder / "reference.csv", index=False)
    points[REFERENCES:].to_csv(folder / "data.csv", index=False)
    wrong = rng.random((rows, DECIDERS)) < np.linspace(0.05, 0.3, DECIDERS)
    decisions = pd.DataFrame((labels[REFERENCES:, None] + wrong) % CLASSES).add_prefix("decider")
    decisions.to_csv(folder / "decisions.csv", index=False)


def cost(folder: Path, arguments: list[str]) -> str:
    with subprocess.Popen([sys.executable, "-c", *arguments], cwd=folder, stdout=subprocess.DEVNULL) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return f"{usage.ru_utime + usage.ru_stime:.1f} CPU seconds, {usage.ru_maxrss / 1024:.0f} MiB"


if __name__ == "__main__":
    for count in map(int, sys.argv[1:] or (100_000, 1_000_000)):
        with tempfile.TemporaryDirectory() as name:
            write(Path(name), count)
            print(
                f"{count:,} rows: score {cost(Path(name), SCORE + FILES)}; pandas {cost(Path(name), READ)}", flush=True
            )
