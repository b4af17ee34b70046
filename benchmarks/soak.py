"""Strike sweeps at random moments, and count the strikes after which the cube ends with the bits of a clean run.

python benchmarks/soak.py [STRIKES] [SEED] [CPU_MINUTES] [KIND]...

The kinds of sweep take turns, and every other cube of each kind is made by a Prefect flow. A cube is struck up to six
times as it is made or grown and then resumed, and is then left to finish. A strike counts only if it met a running
command. It fails if a cube differs, or if a process or a temporary file is left. It needs Linux.

Imports would take most of the time. So each command is forked from a process that has made them, and the flows share
one Prefect server. Workers and users' code start as they always do.
"""

import atexit
import ctypes
import itertools
import multiprocessing
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil

import demsweep
from demsweep_flows.cli import main
from demsweep_flows.server import NO_TELEMETRY

CODE = """
def decide(z, rng):
    return z[..., 0].mean(axis=1) > rng.normal(0.15, 0.05, len(z))

def world(rng, p):
    truth = rng.random() < p
    return rng.normal(truth, 1, 8), truth

def energy(data):
    return (data**2).sum()

def guess(data, rng):
    return data.mean() > rng.random()

def total(z):
    return z.sum(axis=(1, 2)) / 2

def walk(rng, p):
    states = rng.normal(size=(4 if p != 0.5 else 9, 2)).cumsum(axis=0)  # the cube widens for p = 0.5
    return states + rng.normal(0, p, states.shape), states

def shrink(seen, rng):
    return {"decision": 0.9 * seen, "gains": rng.integers(9, size=len(seen))}

def weighted(truth, decision, gains):
    return gains * ((decision - truth) ** 2).sum(axis=1)
"""
# Each has `runs` and `p` to grow by. The first of each pair is the small cube, and the second the large one.
KINDS = {
    "one-of-M": (
        (300, 900),
        """
        sample_size = 12
        hypotheses = { H0 = { law = "normal", mean = [0, 0] }, H1 = { law = "normal", mean = [0.3, 0], cov = 2 } }
        truth = { H0 = { weight = "p" }, H1 = { weight = "1 - p" } }
        deciders = { ML = { rule = "ml" }, mine = { call = "mine.py:decide" } }
        distance = { truth = "data", decided = "data" }
        """,
    ),
    "world": (
        (500, 2000),
        """
        block_runs = 128
        world = { call = "mine.py:world" }
        [deciders]
        guess = { call = "mine.py:guess" }
        energy = { statistic = "mine.py:energy", alpha = 0.2, null = { p = 0 } }
        """,
    ),
    "arrays": (
        (500, 2000),
        """
        block_runs = 128
        dims = ["step", "state"]
        world = { call = "mine.py:walk" }
        deciders = { shrink = { call = "mine.py:shrink" } }
        measures = { weighted = { call = "mine.py:weighted", dims = ["step"] } }
        """,
    ),
    "rare": (
        (2000, 6000),
        """
        sampling = "rare"
        sample_size = 4
        hypotheses = { null = { law = "normal" }, signal = { law = "normal", mean = 1 } }
        truth = { null = { weight = 1 } }
        deciders = { test = { statistic = "mine.py:total", null = "null", threshold = "4 + p" } }
        distance = { metric = "mismatch" }
        """,
    ),
}
GRIDS = ([0.2, 0.8], [0.2, 0.5, 0.8])
BLOWS = ("the driver", "a worker", "everything", "Ctrl-C", "SIGTERM")
MOST_STRIKES_A_CUBE = 6
PRELOADED = ("demsweep_flows.cli.run", "demsweep_flows.cli.resume", "demsweep_flows.flow", "distributed", "__main__")
SERVER = """
import os, sys
from demsweep_flows.server import prefect_server
with prefect_server():
    from prefect.settings import get_current_settings
    print(os.environ["PREFECT_API_URL"], get_current_settings().api.auth_string.get_secret_value(), flush=True)
    sys.stdin.read()
"""
_PR_SET_CHILD_SUBREAPER = 36


@dataclass
class Kind:
    """The files of one kind of sweep, and what a clean run of it gives and takes."""

    small: Path
    spec: Path
    clean: dict[str, bytes]
    seconds: float


@dataclass
class Tally:
    identical: int = 0
    cubes: int = 0
    strikes: Counter[str] = field(default_factory=Counter)
    moments: Counter[str] = field(default_factory=Counter)
    processes: int = 0
    files: int = 0


def command(log: Path, *arguments: str) -> None:
    """In the forked process: what `demsweep ARGUMENTS` does."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv = ["demsweep", *arguments]
    try:
        main()
    finally:
        atexit._run_exitfuncs()


def start(folder: Path, *arguments: object, prefect: bool = False) -> BaseProcess:
    words = [*map(str, arguments), "--workers", "2", "--prefect" if prefect else "--no-prefect"]
    driver = multiprocessing.get_context("forkserver").Process(target=command, args=(folder / "log", *words))
    driver.start()
    return driver


def succeeds(driver: BaseProcess) -> bool:
    driver.join(600)
    return driver.exitcode == 0


def strike(driver: BaseProcess, rng: random.Random) -> str | None:
    """The blow, if it met a running command."""
    try:
        process = psutil.Process(driver.pid)
        family = process.children(recursive=True)
        workers = [member for member in family if "demsweep.forks.template" in member.cmdline()]
        blow = rng.choice([blow for blow in BLOWS if workers or blow != "a worker"])
        victims = {"a worker": rng.sample(workers, bool(workers)), "everything": [process, *family]}
        if not driver.is_alive():
            return None
        for victim in victims.get(blow, [process]):
            with suppress(psutil.NoSuchProcess):
                victim.send_signal({"Ctrl-C": signal.SIGINT, "SIGTERM": signal.SIGTERM}.get(blow, signal.SIGKILL))
    except psutil.NoSuchProcess:
        return None
    return blow


def contents(cube: Path) -> dict[str, bytes]:
    dataset = demsweep.open(cube).compute(scheduler="sync")
    return {str(name): variable.values.tobytes() for name, variable in dataset.items()}


def prepare(folder: Path, name: str) -> Kind:
    runs, text = KINDS[name]
    cubes = [folder / f"{name}-{size}" for size in ("small", "large")]
    for cube, count, grid in zip(cubes, runs, GRIDS, strict=True):
        cube.with_suffix(".toml").write_text(f"runs = {count}\ngrid = {{ p = {grid} }}\n{text}")
        began = time.monotonic()
        if not succeeds(start(folder, "run", cube.with_suffix(".toml"), "-o", cube)):
            raise SystemExit((folder / "log").read_text())
    seconds = time.monotonic() - began
    return Kind(cubes[0], cubes[1].with_suffix(".toml"), contents(cubes[1]), seconds)


def try_one_cube(folder: Path, kind: Kind, most: int, prefect: bool, rng: random.Random) -> tuple[list[str], bool]:
    """The moments at which it was struck, and whether it ended as the clean one."""
    shutil.rmtree(cube := folder / "cube", ignore_errors=True)
    (folder / "log").write_text("")
    if growing := rng.random() < 0.5:
        shutil.copytree(kind.small, cube)
    moments: list[str] = []
    origin, driver = "growth" if growing else "creation", start(folder, "run", kind.spec, "-o", cube, prefect=prefect)
    began = time.monotonic()
    while len(moments) < most:
        driver.join(rng.uniform(0, max(0.9 * kind.seconds - (time.monotonic() - began), 0.1 * kind.seconds)))
        if not (blow := strike(driver, rng)):
            kind.seconds *= 0.9  # it was quicker than that
            break
        if blow == "a worker":
            moments.append(f"{origin}, a worker alone")
            continue
        driver.join(600)
        status = demsweep.status(cube) if cube.exists() else None
        has_spec = status is not None and status.axes["p"] == len(GRIDS[1])
        moment = "before it took hold" if not has_spec else "finished anyway" if status.complete else "left unfinished"
        moments.append(f"{origin}, {moment}")
        kind.seconds *= 1 if has_spec else 1.05
        arguments = ("resume", cube) if has_spec else ("run", kind.spec, "-o", cube)
        driver, began = start(folder, *arguments, prefect=prefect), time.monotonic()
        if has_spec and status.complete:
            break
    ended_well = succeeds(driver) and demsweep.status(cube).complete and "Traceback" not in (folder / "log").read_text()
    return moments, ended_well and contents(cube) == kind.clean


def left_running(standing: set[psutil.Process]) -> list[psutil.Process]:
    """Orphans become this process's children, so none is missed. They get five seconds to end."""
    others = set(psutil.Process().children(recursive=True)) - standing
    return psutil.wait_procs(others, timeout=5)[1]


def left_files(folder: Path) -> list[Path]:
    places = ("tmp/*", ".cube.creating-*", "cube/demsweep/scratch/*", "cube/demsweep/lease/*")
    return [path for place in places for path in folder.glob(place)]


def cpu_minutes() -> float:
    seconds = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
    return seconds / 60


@contextmanager
def surroundings(folder: Path) -> Iterator[None]:
    """A Prefect server, a temporary folder for the commands alone, and the process that they are forked from."""
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
    for name in [name for name in os.environ if name.startswith("PREFECT_")]:
        del os.environ[name]
    os.environ.update(NO_TELEMETRY, PREFECT_HOME=str(folder / "prefect"), PREFECT_CLIENT_MAX_RETRIES="1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([sys.executable, "-c", SERVER], cwd=folder, text=True, **pipes) as server:
        (folder / "tmp").mkdir()
        url, password = server.stdout.readline().split()
        os.environ.update(PREFECT_API_URL=url, PREFECT_API_AUTH_STRING=password, TMPDIR=str(folder / "tmp"))
        multiprocessing.set_forkserver_preload(list(PRELOADED))
        yield


def soak(folder: Path, strikes: int, rng: random.Random, minutes: float, names: list[str]) -> Tally:
    (folder / "mine.py").write_text(CODE)
    kinds, tally = {name: prepare(folder, name) for name in names}, Tally()
    standing, seen = set(psutil.Process().children()), set[Path]()
    while (left := strikes - tally.strikes.total()) and cpu_minutes() < minutes:
        name, prefect = min(itertools.product(names, (False, True)), key=lambda turn: tally.strikes[label(*turn)])
        moments, same = try_one_cube(folder, kinds[name], min(left, MOST_STRIKES_A_CUBE), prefect, rng)
        processes, files = left_running(standing), set(left_files(folder)) - seen
        tally.cubes += 1
        tally.identical += same * len(moments)
        tally.strikes[label(name, prefect)] += len(moments)
        tally.moments.update(moments)
        tally.processes, tally.files = tally.processes + len(processes), tally.files + len(files)
        standing.update(processes)
        seen.update(files)
        print(tally.strikes.total(), label(name, prefect), *processes, *files, file=sys.stderr)
        if not same:
            tally.identical -= not moments  # a cube that was never struck must come out right too
            print(f"DIFFERENT after {moments}:\n{(folder / 'log').read_text()}", file=sys.stderr)
    return tally


def label(name: str, prefect: bool) -> str:
    return f"{name}, {'with' if prefect else 'without'} Prefect"


if __name__ == "__main__":
    count, seed, budget = (int(word) for word in [*sys.argv[1:4], *["300", "0", "60"][len(sys.argv) - 1 :]])
    with tempfile.TemporaryDirectory() as temporary, surroundings(Path(temporary)):
        found = soak(Path(temporary), count, random.Random(seed), budget, sys.argv[4:] or list(KINDS))
        print(f"{found.identical} of {found.strikes.total()} strikes, on {found.cubes} cubes, ended identical")
        print(f"{found.processes} processes and {found.files} files were left; {cpu_minutes():.1f} minutes of CPU")
    for what, number in (*sorted(found.strikes.items()), *sorted(found.moments.items())):
        print(f"  {number:3}  {what}")
    raise SystemExit(found.identical < found.strikes.total() or found.processes + found.files > 0)
