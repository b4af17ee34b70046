"""Kill sweeps at random moments, resume them, and count those that end with the bits of a clean run.

python benchmarks/soak.py [KILLS] [SEED]
"""

import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
import xarray as xr

import demsweep

COMMAND = str(Path(sys.executable).with_name("demsweep"))
SPEC = """
runs = {runs}
sample_size = 24
grid = {{ p = {p}, r = [0.5, 2] }}
hypotheses = {{ H0 = {{ law = "normal", mean = [0, 0] }}, H1 = {{ law = "normal", mean = [0.3, 0], cov = "r" }} }}
truth = {{ H0 = {{ weight = "p" }}, H1 = {{ weight = "1 - p" }} }}
deciders = {{ ML = {{ rule = "ml" }}, mine = {{ call = "mine.py:decide" }} }}
distance = {{ truth = "data", decided = "data" }}
"""
DECIDER = "def decide(z, rng):\n    return z[..., 0].mean(axis=1) > rng.normal(0.15, 0.05, len(z))\n"
BLOWS = ("the driver", "a worker", "everything", "Ctrl-C", "SIGTERM")


def start(*arguments: object) -> psutil.Popen:
    flags = ("--workers", "2", "--no-prefect")
    return psutil.Popen([COMMAND, *map(str, arguments), *flags], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def strike(driver: psutil.Popen, blow: str, rng: random.Random) -> list[psutil.Process]:
    """Returns the processes that the sweep had started."""
    family: list[psutil.Process] = []
    with suppress(psutil.NoSuchProcess):
        family, workers = driver.children(recursive=True), driver.children()
        victims = {"a worker": rng.sample(workers, 1) if workers else [driver], "everything": [driver, *family]}
        for victim in victims.get(blow, [driver]):
            with suppress(psutil.NoSuchProcess):
                victim.send_signal({"Ctrl-C": signal.SIGINT, "SIGTERM": signal.SIGTERM}.get(blow, signal.SIGKILL))
    return family


def is_running(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def contents(cube: Path) -> dict[str, bytes]:
    dataset = xr.open_zarr(cube, chunks=None).sortby("p")
    return {str(name): variable.values.tobytes() for name, variable in dataset.items()}


def soak(folder: Path, kills: int, rng: random.Random) -> bool:
    small, large, cube = folder / "small.toml", folder / "large.toml", folder / "cube"
    small.write_text(SPEC.format(runs=300, p=[0.2, 0.8]))
    large.write_text(SPEC.format(runs=1500, p=[0.2, 0.5, 0.8]))
    (folder / "mine.py").write_text(DECIDER)
    start("run", small, "-o", folder / "small").wait()
    began = time.monotonic()
    start("run", large, "-o", folder / "clean").wait()
    duration, clean = time.monotonic() - began, contents(folder / "clean")
    identical, strays, moments = 0, 0, Counter[str]()
    while moments.total() < kills:
        shutil.rmtree(cube, ignore_errors=True)
        if growing := rng.random() < 0.5:
            shutil.copytree(folder / "small", cube)
        driver = start("run", large, "-o", cube)
        time.sleep(rng.uniform(0.1, 1) * duration)
        if driver.poll() is not None:
            continue  # it finished first, which tests nothing
        blow = rng.choice(BLOWS)
        family = strike(driver, blow, rng)
        driver.wait(300)
        status = demsweep.status(cube) if cube.exists() else None
        begun = status is not None and status.runs == 1500
        moment = "before it took hold" if not begun else "finished anyway" if status.complete else "left unfinished"
        moments[f"{'growth' if growing else 'creation'}, {moment}"] += 1
        succeeded = (start("resume", cube) if begun else start("run", large, "-o", cube)).wait(300) == 0
        same = succeeded and demsweep.status(cube).complete and contents(cube) == clean
        identical, strays = identical + same, strays + sum(map(is_running, family))
        print(f"{moments.total()}: {blow}, {moment}: {'identical' if same else 'DIFFERENT'}", file=sys.stderr)
    print(f"{identical} of {kills} ended identical; {strays} processes were left running")
    for moment, count in sorted(moments.items()):
        print(f"  {count:3}  {moment}")
    return identical == kills and not strays


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or, in the background, children would ignore Ctrl-C
    count, seed = (int(it) for it in [*sys.argv[1:], *["100", "0"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as temporary:
        raise SystemExit(not soak(Path(temporary), count, random.Random(seed)))
