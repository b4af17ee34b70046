"""CPU time and peak memory of `from_table` on a CSV file, beside pandas reading and summarising the same file.

python benchmarks/from_table.py [ROWS ...]
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

METHODS, SIZES = ["ols", "ridge", "lasso", "huber", "median"], [20, 50, 100, 200]

DEMSWEEP = """
import demsweep
roles = dict(decider="method", run="rep", axes="n", decision="b", truth=0.5, outputs="se", cluster={cluster!r})
cube = demsweep.from_table("rows.csv", **roles)
print(demsweep.query(cube, measure="bias").bias.sel(decider="ols", n=20).item())
"""
PANDAS = """
import pandas
rows = pandas.read_csv("rows.csv")
assert not rows.duplicated(["method", "n", "rep"]).any()
print((rows.b - 0.5).groupby([rows.method, rows.n]).agg(["mean", "sem"]).loc[("ols", 20), "mean"])
"""


def write(path: Path, rows: int) -> None:
    """In a random order."""
    rng = np.random.default_rng(0)
    rep, method, size = np.unravel_index(rng.permutation(rows), (rows // 20, len(METHODS), len(SIZES)))
    columns = {"rep": rep, "method": pa.array(METHODS).take(method), "n": np.take(SIZES, size), "site": rep // 10}
    pyarrow.csv.write_csv(pa.table(columns | {"b": rng.normal(0.5, 1, rows), "se": rng.uniform(1, 2, rows)}), path)


def cost(program: str, folder: str) -> str:
    process = subprocess.Popen([sys.executable, "-c", program], cwd=folder, stdout=subprocess.PIPE, text=True)
    _, _, usage = os.wait4(process.pid, 0)
    bias = float(process.communicate()[0])
    return f"{usage.ru_utime + usage.ru_stime:.1f} s, {usage.ru_maxrss / 2**10:,.0f} MiB, bias {bias:.6f}"


def main(counts: list[int]) -> None:
    programs = {"from_table": DEMSWEEP.format(cluster=None), "clustered": DEMSWEEP.format(cluster="site")}
    for rows in counts:
        with tempfile.TemporaryDirectory() as folder:
            # A child starts with its parent's peak memory, so the parent must stay small.
            subprocess.run([sys.executable, __file__, "--write", f"{folder}/rows.csv", str(rows)], check=True)
            for name, program in (programs | {"pandas": PANDAS}).items():
                print(f"{rows:,} rows, {name}: {cost(program, folder)}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--write"]:
        write(Path(sys.argv[2]), int(sys.argv[3]))
    else:
        main(list(map(int, sys.argv[1:])) or [10**5, 10**6, 10**7])
