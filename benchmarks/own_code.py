"""Sweeps of the user's own code, each beside the plain script that its author would otherwise run.

python benchmarks/own_code.py [CASE | growth | sizes]...

Run it on an idle machine. Each side is a fresh process, timed from after its imports, so a sweep's time includes
starting two workers and storing every run.
"""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import demsweep

SHIFTS = [step / 10 for step in range(1, 11)]
CHUNK = 5000
Case = tuple[dict[str, Any], Callable[[int], float]]


def chunks(runs: int) -> Iterator[float]:
    return (shift for shift in SHIFTS for _ in range(runs // CHUNK))


def two_laws(runs: int, size: int, deciders: dict[str, Any]) -> dict[str, Any]:
    hypotheses = {"H0": {"law": "normal"}, "H1": {"law": "normal", "mean": "shift"}}
    return {
        "runs": runs,
        "sample_size": size,
        "grid": {"shift": SHIFTS},
        "hypotheses": hypotheses,
        "deciders": deciders,
    }


def detectors() -> Case:
    """Two vectorised detectors on 128 normal points."""
    deciders = {"power": lambda z: (z * z).mean(axis=(1, 2)) > 1.2, "offset": lambda z: z.mean(axis=(1, 2)) > 0.2}

    def script(runs: int) -> float:
        rng, losses = np.random.default_rng(1), []
        for shift in chunks(runs):
            on = rng.random(CHUNK) < 0.5
            z = rng.standard_normal((CHUNK, 128, 1)) + shift * on[:, None, None]
            losses += [shift * np.mean(decide(z) != on) for decide in deciders.values()]
        return float(np.mean(losses))

    return two_laws(600_000, 128, deciders), script


def batched() -> Case:
    """Two estimators in a world that makes many runs at once."""
    deciders = {"mean": lambda x: x.mean(axis=1), "median": lambda x: np.median(x, axis=1)}

    def world(rng: np.random.Generator, runs: int, shift: float) -> tuple[Any, Any]:
        return rng.standard_t(3, (runs, 50)) + shift, np.full(runs, shift)

    def script(runs: int) -> float:
        rng = np.random.default_rng(1)
        made = (world(rng, CHUNK, shift) for shift in chunks(runs))
        return float(np.mean([np.abs(decide(x) - truth).mean() for x, truth in made for decide in deciders.values()]))

    return {"runs": 600_000, "grid": {"shift": SHIFTS}, "world": world, "deciders": deciders}, script


def one_by_one() -> Case:
    """Two estimators in plain Python, one run at a time."""

    def world(rng: np.random.Generator, shift: float) -> tuple[Any, float]:
        return rng.standard_t(3, 50) + shift, shift

    def middle(x: Any) -> Any:
        ends = np.quantile(x, [0.1, 0.9])
        return x[(x >= ends[0]) & (x <= ends[1])].mean()

    def script(runs: int) -> float:
        rng = np.random.default_rng(1)
        made = (world(rng, shift) for shift in SHIFTS for _ in range(runs))
        return float(np.mean([abs(decide(x) - truth) for x, truth in made for decide in (np.median, middle)]))

    return {
        "runs": 30_000,
        "grid": {"shift": SHIFTS},
        "world": world,
        "deciders": {"median": np.median, "middle": middle},
    }, script


def estimator() -> Case:
    """A boosted classifier, fitted at each point, on runs of four points."""
    from sklearn.ensemble import GradientBoostingClassifier

    def script(runs: int) -> float:
        rng, losses = np.random.default_rng(1), []
        for shift in SHIFTS:
            labels = np.repeat([0, 1], 1000)
            model = GradientBoostingClassifier().fit((rng.standard_normal(2000) + shift * labels)[:, None], labels)
            for _ in range(runs // CHUNK):
                on = rng.random(CHUNK) < 0.5
                points = (rng.standard_normal((CHUNK, 4)) + shift * on[:, None]).reshape(-1, 1)
                decided = model.predict_log_proba(points).reshape(CHUNK, 4, 2).sum(axis=1).argmax(axis=1)
                losses.append(shift * np.mean(decided != on))
        return float(np.mean(losses))

    return two_laws(200_000, 4, {"boosted": GradientBoostingClassifier()}), script


def simulator() -> Case:
    """An energy detector on 64 complex samples from the user's simulator."""

    def receive(runs: int, size: int, *, rng: np.random.Generator, power: float) -> Any:
        return np.sqrt(power / 2) * (rng.standard_normal((runs, size)) + 1j * rng.standard_normal((runs, size)))

    def energy(z: Any) -> Any:
        return (z.real**2 + z.imag**2).mean(axis=(1, 2)) > 1.2

    def script(runs: int) -> float:
        rng, losses = np.random.default_rng(1), []
        for shift in chunks(runs):
            busy = rng.binomial(CHUNK, 0.5)
            alarms = energy(receive(CHUNK - busy, 64, rng=rng, power=1)[..., None]).sum()
            losses.append(
                (alarms + busy - energy(receive(busy, 64, rng=rng, power=1 + shift)[..., None]).sum()) / CHUNK
            )
        return float(np.mean(losses))

    laws = {"idle": {"law": "simulator", "call": receive, "power": 1}}
    laws["busy"] = laws["idle"] | {"power": "1 + shift"}
    return two_laws(600_000, 64, {"energy": energy}) | {"hypotheses": laws, "distance": {"metric": "mismatch"}}, script


def tracks() -> Case:
    """1,000 numbers a run in the truth and in each decision, and a measure for each of 500 steps."""

    def walk(rng: np.random.Generator, runs: int, noise: float) -> tuple[np.ndarray, np.ndarray]:
        states = rng.normal(size=(runs, 500, 2)).cumsum(axis=1)
        return states + rng.normal(0, noise, states.shape), states

    def squares(truth: np.ndarray, decision: np.ndarray) -> np.ndarray:
        return ((decision - truth) ** 2).sum(axis=-1)

    deciders = {"raw": np.array, "shrunk": lambda seen: 0.99 * seen}
    spec = {"runs": 20_000, "grid": {"noise": [1, 2]}, "world": walk, "dims": ["step", "state"], "deciders": deciders}
    return spec | {"measures": {"squares": {"call": squares, "dims": ["step"]}}}, float


def many_hypotheses() -> Case:
    hypotheses = {f"H{index}": {"law": "normal", "mean": f"{index} * gap"} for index in range(200)}
    return {
        "runs": 2000,
        "grid": {"gap": [0.5, 1, 2]},
        "hypotheses": hypotheses,
        "deciders": {"ML": {"rule": "ml"}},
    }, float


def many_points() -> Case:
    grid = {"p": {"start": 0, "stop": 1, "num": 400}, "shift": {"start": 0.1, "stop": 3, "num": 250}}
    truth = {"H0": {"weight": "p"}, "H1": {"weight": "1 - p"}}
    return two_laws(100, 1, {"ML": {"rule": "ml"}}) | {"grid": grid, "truth": truth}, float


CASES = {case.__name__: case for case in (detectors, batched, one_by_one, estimator, simulator)}
SIZES = {case.__name__: case for case in (tracks, many_hypotheses, many_points)}


def one_side(name: str, side: str, share: float) -> None:
    spec, script = (CASES | SIZES)[name]()
    spec["runs"], began = int(spec["runs"] * share), time.perf_counter()
    if side == "plan":
        from demsweep.sweep.gathering import gather
        from demsweep.sweep.planning import plan

        print(json.dumps([plan(gather(spec), None, (), 2).core_seconds, 0]))
        return
    with tempfile.TemporaryDirectory() as folder:
        sweep = lambda: demsweep.run(spec, Path(folder, "cube"), workers=2, progress=False).dem.mean()  # noqa: E731
        mean = float(sweep() if side == "sweep" else script(spec["runs"]))
        print(json.dumps([time.perf_counter() - began, mean]))


def measure(name: str, side: str, share: float = 1) -> tuple[float, float, float]:
    """Seconds, the mean loss, and the peak of the MiB of all processes, with shared pages counted once."""
    peak = 0
    with psutil.Popen([sys.executable, __file__, "--side", name, side, str(share)], stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            try:
                peak = max(
                    peak, sum(own.memory_full_info().pss for own in (process, *process.children(recursive=True)))
                )
                process.wait(0.5)
            except psutil.Error:
                continue
        seconds, mean = json.loads(process.stdout.read())
    return seconds, mean, peak / 2**20


def main(chosen: list[str]) -> None:
    for name in [name for name in chosen if name in CASES]:
        (ours, mean, memory), (theirs, expected, _) = measure(name, "sweep"), measure(name, "script")
        if abs(mean - expected) > (0.05 if name == "estimator" else 0.01) * expected:
            raise SystemExit(f"{name}: the sweep's mean loss is {mean}, and the script's {expected}.")
        planned = measure(name, "plan")[0]
        print(
            f"{name}: {ours:.1f} s, {memory:.0f} MiB, against {theirs:.1f} s: {theirs / ours:.2f}×; plan {planned:.1f}"
        )
    for name in ("detectors", "batched", "tracks") if "growth" in chosen else ():
        few, many = measure(name, "sweep", 0.2), measure(name, "sweep", 2)
        print(f"{name}, ten times the runs: {many[0] / few[0]:.1f}× the time, {many[2] / few[2]:.2f}× the memory")
    for name in SIZES if "sizes" in chosen else ():
        print(f"{name}: {measure(name, 'sweep')[0]:.1f} s; plan {measure(name, 'plan')[0]:.1f} core-seconds")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--side"]:
        one_side(sys.argv[2], sys.argv[3], float(sys.argv[4]))
    else:
        main(sys.argv[1:] or [*CASES, "growth", "sizes"])
