"""Small, slow and uneven studies on two workers, each beside the plain script that its author would otherwise run.

python benchmarks/waiting.py [CASE]...

Run it on an idle machine. It takes about three minutes.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from itertools import product
from pathlib import Path

import numpy as np
import own_code

import demsweep

SIZES, NOISES = [5, 10, 20, 40], ["normal", "laplace"]
MESSAGES = np.array(list(product((0, 1), repeat=4)))
WORDS = 1 - 2.0 * (np.hstack([MESSAGES, MESSAGES @ [[1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 1, 1]] % 2]))


def seconds(job: Callable[[], object], best_of: int = 1) -> float:
    times = []
    for _ in range(best_of):
        began = time.perf_counter()
        job()
        times.append(time.perf_counter() - began)
    return min(times)


def swept(spec: dict) -> Callable[[], object]:
    return lambda: demsweep.run(spec, workers=2, progress=False)


def beside(ours: float, script: float) -> str:
    return f"{ours:.2f} s, against {script:.2f} s: {ours / script:.2f}× the script's time"


def small_try() -> str:
    def sample(rng, n, noise):
        return getattr(rng, noise)(size=n), 0.0

    def script():
        rng = np.random.default_rng(0)
        for n, noise in product(SIZES, NOISES):
            errors = [[np.mean(x), np.median(x)] for x, _ in (sample(rng, n, noise) for _ in range(500))]
            np.sqrt(np.square(errors).mean(axis=0))

    spec = {"runs": 500, "grid": {"n": SIZES, "noise": NOISES}, "world": sample}
    study = swept(spec | {"deciders": {"mean": np.mean, "median": np.median}})
    return beside(seconds(lambda: demsweep.query(study(), measure="rmse"), 6), seconds(script, 6))


def first_answer() -> str:
    script = f"""
import time
began = time.perf_counter()
import numpy as np, demsweep
spec = dict(runs=500, grid=dict(n={SIZES}, noise={NOISES}), deciders=dict(mean=np.mean, median=np.median))
spec["world"] = lambda rng, n, noise: (getattr(rng, noise)(size=n), 0.0)
demsweep.query(demsweep.run(spec, progress=False), measure="rmse")
print(time.perf_counter() - began)
"""
    best = min(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(3))
    return f"{best:.2f} s from the first import, in a new process"


def noise_alone(rng):
    return rng.normal(), False


def slow_runs() -> str:
    def decide(x):
        time.sleep(0.5)
        return x > 2

    return beside(seconds(swept({"runs": 40, "world": noise_alone, "deciders": {"slow": decide}})), 40 * 0.5)


def slow_calibration() -> str:
    def statistic(x):
        time.sleep(0.005)
        return x

    test = {"statistic": statistic, "null": False, "alpha": 0.05, "calibration_runs": 4000}
    return beside(seconds(swept({"runs": 40, "world": noise_alone, "deciders": {"slow": test}})), 4040 * 0.005)


def in_this_session(case: own_code.Case, runs: int) -> str:
    spec, script = case
    return beside(seconds(swept(spec | {"runs": runs})), seconds(lambda: script(runs)))


def estimator() -> str:
    return in_this_session(own_code.estimator(), 400_000)


def simulator() -> str:
    return in_this_session(own_code.simulator(), 600_000)


def waterfall() -> str:
    def channel(rng, runs, decibels):
        sent = rng.integers(16, size=runs)
        return WORDS[sent] + rng.normal(0, (8 / 7 * 10 ** (decibels / 10)) ** -0.5, (runs, 7)), MESSAGES[sent]

    def likeliest(received):
        return MESSAGES[np.argmax(received @ WORDS.T, axis=1)]

    deciders, levels = {"soft": likeliest, "hard": lambda received: likeliest(np.sign(received))}, [0, 2, 4, 6, 8, 8.5]

    def script():
        rng = np.random.default_rng(0)
        for decide, decibels in product(deciders.values(), levels):
            wrong = 0
            while wrong < 100:
                received, bits = channel(rng, 4096, decibels)
                wrong += np.count_nonzero((decide(received) != bits).any(axis=1))

    spec = {"runs": 4096, "target_errors": 100, "grid": {"decibels": levels}, "world": channel, "deciders": deciders}
    return beside(seconds(swept(spec)), seconds(script))


def shared_array() -> str:
    lookup = np.random.default_rng(0).random(10**7 // 8)
    deciders = {f"at {offset}": lambda index, offset=offset: lookup[index + offset] for offset in range(20)}
    spec = {"runs": 200, "world": lambda rng: (rng.integers(10**6), 0.5), "deciders": deciders}
    took = seconds(lambda: demsweep.run(spec, "cube", workers=2, progress=False))
    stored = sum(file.stat().st_size for file in Path("cube").rglob("*") if file.is_file())
    return f"{took:.2f} s, and {stored / lookup.nbytes:.2f} copies on disk"


CASES = [small_try, first_answer, slow_runs, slow_calibration, estimator, simulator, waterfall, shared_array]

if __name__ == "__main__":
    for case in CASES:
        if case.__name__ in sys.argv[1:] or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as folder, chdir(folder):
                print(f"{case.__name__}: {case()}", flush=True)
