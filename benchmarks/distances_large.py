"""Large sets beside POT: CPU time on one core, and the peak memory of a whole process, which is fresh for each solve.

Run `python benchmarks/distances_large.py`, or with `--quick` for the two targets alone. It takes about five minutes,
prints Markdown, and exits with 1 if a target is missed. With `--million` it solves a million points instead.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from demsweep import Points, distance


class Case(NamedTuple):
    """Standard normal sets, the second one shifted on every axis."""

    points: int
    dimensions: int
    order: int
    weighted: bool = False
    shift: float = 0


class Measured(NamedTuple):
    value: float
    seconds: float
    mebibytes: float


def solve(case: Case, solver: str) -> Measured:
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, case.points, case.dimensions))
    y += case.shift
    a, b = (w / w.sum() for w in rng.random((2, case.points))) if case.weighted else (None, None)
    if solver.startswith("POT"):
        import ot
    distance(
        Points(np.linspace([0, 0], [1, 1], 8192), np.arange(1, 8193)), np.linspace([0, 1], [1, 3], 8200)
    )  # compiles
    distance(x[:9], y[:9], metric="sliced-wasserstein"), distance(x[:9], y[:8], metric="sliced-wasserstein")
    start = time.process_time()
    with threadpool_limits(1):
        if solver == "POT":
            cost = "sqeuclidean" if case.order == 2 else "euclidean"
            value = ot.lp.emd2_lazy(x, y, a, b, cost, numItermax=10**12, return_matrix=False) ** (1 / case.order)
        elif solver == "POT sliced":
            value = ot.sliced_wasserstein_distance(x, y, a, b, 256, case.order, seed=0)
        else:
            value = distance(Points(x, a), Points(y, b), case.order, metric=solver)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Measured(float(value), time.process_time() - start, peak)


def compare(case: Case, own: str = "wasserstein", peer: str | None = None) -> tuple[Measured, float]:
    """Prints a row, and gives our figures and the speed-up."""
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        found = list(pool.map(partial(solve, case), [own, peer] if peer else [own]))
    np.testing.assert_allclose(found[0].value, found[-1].value, rtol=1e-9)
    gain = found[-1].seconds / found[0].seconds
    cells = [f"{each.seconds:.1f} s, {each.mebibytes:,.0f} MiB" for each in found]
    cells += [f"{gain:.1f}×"] if peer else ["", ""]
    kind = ", ".join(["weighted"] * case.weighted + ["shifted"] * bool(case.shift) + ["sliced"] * ("sliced" in own))
    print(f"| {case.points:,} × {case.dimensions} | {case.order} | {kind} | {' | '.join(cells)} |", flush=True)
    return found[0], gain


def other_cases() -> None:
    for options in [(2, 2, True), (2, 1), (3, 2)]:
        compare(Case(100_000, *options))
    compare(Case(20_000, 100, 2), "sliced-wasserstein", "POT sliced")
    compare(Case(10_000, 10, 2))
    compare(Case(100_000, 2, 1, shift=2))


def million() -> bool:
    measured = compare(Case(1_000_000, 2, 2))[0]
    print("\nTarget: 4,096 MiB and 300 s.")
    return measured.mebibytes <= 4096 and measured.seconds <= 300


def up_to_100_000() -> bool:
    gain, largest = compare(Case(10_000, 2, 2), peer="POT")[1], compare(Case(100_000, 2, 2))[0]
    if "--quick" not in sys.argv:
        other_cases()
    print("\nTargets: 20× POT at 10,000 points; 1,536 MiB and 60 s at 100,000.")
    return gain >= 20 and largest.mebibytes <= 1536 and largest.seconds <= 60


if __name__ == "__main__":
    print("| Points × dimensions | Order | | demsweep | POT | Gain |\n| --- | --- | --- | ---: | ---: | ---: |")
    sys.exit(not (million() if "--million" in sys.argv else up_to_100_000()))
