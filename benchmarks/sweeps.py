"""Speed and scale of whole sweeps, as the command line runs them. Run on an idle machine:

python benchmarks/sweeps.py [examples | peer | workers | scale | tiny | overhead]...
"""

import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import tomllib
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import demsweep
from demsweep.clusters import ClusterOptions, connect
from demsweep_flows.server import prefect_server
from demsweep_storage.stores import open_store

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"
COMMAND = str(Path(sys.executable).with_name("demsweep"))
PEER_RUNS = 150


@dataclass(frozen=True)
class Cost:
    seconds: float
    mebibytes: float

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.mebibytes:,.0f} MiB"


def command(*arguments: object) -> Cost:
    """Wall time, and the peak of the resident memory summed over the command's processes."""
    began, peak = time.perf_counter(), 0
    with (
        tempfile.TemporaryFile("w+") as log,
        psutil.Popen([COMMAND, *map(str, arguments)], stdout=log, stderr=log) as it,
    ):
        while it.poll() is None:
            with suppress(psutil.Error):
                peak = max(peak, sum(process.memory_full_info().pss for process in (it, *it.children(recursive=True))))
            with suppress(psutil.TimeoutExpired):
                it.wait(0.25)
        seconds = time.perf_counter() - began
        log.seek(0)
        if "error: " in (output := log.read()) or "Traceback" in output:
            raise SystemExit(output)
    return Cost(seconds, peak / 2**20)


def sweep(example: str, *flags: str, **lines: object) -> Cost:
    """Run an example into a fresh `cube`, with the lines that set some keys replaced."""
    text = (EXAMPLES / f"{example}.toml").read_text()
    for key, value in lines.items():
        text = re.sub(rf"^{key} = .*", f"{key} = {value}", text, count=1, flags=re.MULTILINE)
    Path("spec.toml").write_text(text)
    shutil.rmtree("cube", ignore_errors=True)
    return command("run", "spec.toml", "-o", "cube", "--workers", 2, *flags)


def on_disk() -> str:
    sizes = [path.stat().st_size for path in Path("cube").rglob("*") if path.is_file()]
    return f"{len(sizes):,} files, {sum(sizes) / 1e6:,.0f} MB"


def examples() -> None:
    for name in ("paper", "sets", "tumours"):
        print(f"{name}.toml: {sweep(name)}; {on_disk()}")


def careful_script(point: tuple[float, float]) -> np.ndarray:
    """One grid point of sets.toml with scipy. Each (run, decided hypothesis) is solved once."""
    p, r = point
    rng = np.random.default_rng(round(1e6 * p + 1e3 * r))
    means, spreads = np.array([[0, 0], [0.25, 0]]), np.sqrt([1, r])
    truth = (rng.random(PEER_RUNS) >= p).astype(int)
    data = means[truth, None] + spreads[truth, None, None] * rng.standard_normal((PEER_RUNS, 64, 2))
    ratio = ((data**2).sum(axis=(1, 2)) - ((data - means[1]) ** 2).sum(axis=(1, 2)) / r) / 2 - 64 * np.log(r)
    with np.errstate(divide="ignore"):
        levels = [0, np.log(p) - np.log(1 - p), np.log(p / 2) - np.log(1 - p / 2), np.inf]
    decisions, losses = (ratio[:, None] > levels).astype(int), np.empty((PEER_RUNS, 4))
    for run, decided in enumerate(decisions):
        for hypothesis in set(decided):
            sets = means[hypothesis] + spreads[hypothesis] * rng.standard_normal((8, 64, 2))
            costs = [cdist(data[run], reference) for reference in sets]
            losses[run, decided == hypothesis] = np.mean([cost[linear_sum_assignment(cost)].mean() for cost in costs])
    return losses


def peer() -> None:
    ours = statistics.median(sweep("sets", runs=10_000).seconds for _ in range(3))
    surface = demsweep.open("cube").dem.transpose("p", "r", "decider")
    began = time.perf_counter()
    with ProcessPoolExecutor(2) as pool:
        losses = np.array(list(pool.map(careful_script, [(p, r) for p in surface.p.values for r in surface.r.values])))
    theirs = (time.perf_counter() - began) * 10_000 / PEER_RUNS
    z = (losses.mean(axis=1) - surface.values.reshape(-1, 4)) / (losses.std(axis=1, ddof=1) / np.sqrt(PEER_RUNS))
    if np.abs(z).max() > 5:
        raise SystemExit(f"The two disagree by {np.abs(z).max():.1f} standard errors.")
    print(f"sets.toml at 10,000 runs: {ours:.1f} s against {theirs:.0f} s, {theirs / ours:.0f}×; {on_disk()}")
    bare = sweep("sets", "--no-prefect", runs=10_000).seconds
    print(f"  with --no-prefect: {bare:.1f} s, {theirs / bare:.0f}×; largest z {np.abs(z).max():.1f}")


def workers() -> None:
    spec, seconds = tomllib.loads((EXAMPLES / "sets.toml").read_text()), {}
    for count in (1, 2):
        with connect(ClusterOptions(workers=count)) as client:
            client.wait_for_workers(count)
            for runs in (256, 20_000):  # the first loads the workers' libraries
                shutil.rmtree("cube", ignore_errors=True)
                began = time.perf_counter()
                demsweep.run(spec | {"runs": runs}, "cube", scheduler=client, progress=False)
                seconds[count] = time.perf_counter() - began
    print(
        f"sets.toml, 20,000 runs: {seconds[1]:.1f} s on one, {seconds[2]:.1f} s on two, {seconds[1] / seconds[2]:.2f}×"
    )


def scale() -> None:
    once, tenfold = sweep("paper"), sweep("paper", runs=1_000_000)
    ratios = f"{tenfold.seconds / once.seconds:.1f}× the time, {tenfold.mebibytes / once.mebibytes:.2f}× the memory"
    print(f"paper.toml: {once}; at ten times the runs: {tenfold}, {ratios}; {on_disk()}")
    for name in ("query", "status"):
        began = time.perf_counter()
        subprocess.run([COMMAND, name, "cube"], check=True, capture_output=True)
        print(f"  {name} on its 420 million cells: {time.perf_counter() - began:.2f} s")
    axes = {"p": "{ start = 0, stop = 1, num = 100 }", "r": "{ start = 0.25, stop = 4, num = 100 }"}
    print(f"paper.toml on 10,000 grid points at 1,000 runs: {sweep('paper', runs=1000, **axes)}; {on_disk()}")


def tiny() -> None:
    def median(flag: str) -> float:
        return statistics.median(sweep("paper", flag, runs=100, p="[0.5]").seconds for _ in range(5))

    print(
        f"a tiny sweep: {median('--no-prefect'):.1f} s without Prefect, {median('--prefect'):.1f} s on a private server"
    )
    for module in ("prefect.flows", "prefect.server.api.server"):
        load = partial(
            subprocess.run, [sys.executable, "-c", f"import gc, os; gc.disable(); import {module}; os._exit(0)"]
        )
        print(f"importing {module} alone: {statistics.median(timeit.repeat(load, number=1, repeat=5)):.1f} s")
    with prefect_server():  # the commands find it in the environment, as they would the user's own
        from prefect.settings import get_current_settings

        os.environ["PREFECT_API_AUTH_STRING"] = get_current_settings().api.auth_string.get_secret_value()
        print(f"on a server that is running already: {median('--prefect'):.1f} s")


def overhead() -> None:
    """The driver's process holds the scheduler too, so its CPU time for each task bounds the size of a cluster."""
    spec = tomllib.loads((EXAMPLES / "paper.toml").read_text()) | {"block_runs": 16, "scores": False}
    with connect(ClusterOptions(workers=2)) as client:
        spent = []
        for blocks in (4, 100, 600):
            shutil.rmtree("cube", ignore_errors=True)
            began = time.process_time()
            demsweep.run(spec | {"runs": 16 * blocks}, "cube", scheduler=client, progress=False)
            spent.append(time.process_time() - began)
    marker, began = Path("cube/demsweep/blocks/0.0.0").read_bytes(), time.perf_counter()
    for _ in range(200):
        open_store("cube").put("probe", marker)
    write, task = (time.perf_counter() - began) / 200, (spent[2] - spent[1]) / (2 * 500)
    print(f"driver and scheduler: {1e3 * task:.1f} ms of CPU for each task, and {1e3 * write:.1f} ms for each write")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (examples, peer, workers, scale, tiny, overhead)}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for chosen in sys.argv[1:] or parts:
            parts[chosen]()
