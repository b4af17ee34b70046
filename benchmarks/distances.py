"""demsweep's distances beside scipy, POT, lap and Stone Soup: CPU time on one core, with the results checked to agree.

Run `python benchmarks/distances.py`. It takes about a minute, prints Markdown, and exits with 1 if a target is missed.
"""

import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

import lap
import numpy as np
import ot
from scipy import stats
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from stonesoup.metricgenerator.ospametric import GOSPAMetric, OSPAMetric
from stonesoup.types.state import State
from threadpoolctl import threadpool_limits

from demsweep.distances import (
    Gaussian,
    Metric,
    Mixture,
    Points,
    against,
    between,
    between_runs,
    distance,
    paired,
    pairwise,
)

RNG = np.random.default_rng(0)
ROUNDS = 3
# Points, dimensions, and sets on each side.
SIZES = [(16, 2, 24), (64, 2, 8), (64, 16, 8), (256, 2, 3), (256, 16, 3), (1024, 3, 1)]
# The points of each set, dimensions, whether they have weights, and sets on each side.
UNEQUAL_SHAPES = [
    (5, 7, 2, True, 24), (48, 64, 2, False, 10), (48, 64, 2, True, 10), (20, 500, 2, False, 5),
    (256, 256, 16, True, 3), (700, 501, 10, False, 2),
]  # fmt: skip
# What is made of standard normal points. Of two shifted sets, the second moves by 2 on every axis.
KINDS: dict[str, Callable[[Any], Any]] = {
    "normal": lambda x: x,
    "shifted": lambda x: x,
    "rounded": lambda x: (2 * x).round(),
    "clustered": lambda x: x + 30 * RNG.integers(3, size=(len(x), 1)),
    "collinear": lambda x: x[:, :1] * np.ones(x.shape[1]),
}


def race(*contenders: Callable[[], Any]) -> list[float]:
    """Each contender's best time. They take turns, so that a busy spell slows all alike."""
    best, results = [np.inf] * len(contenders), []
    for round_, (k, contender) in itertools.product(range(ROUNDS), enumerate(contenders)):
        if round_ and k > 1 and best[k] > 2 * min(best[1:]):
            continue  # a peer this far behind another cannot be the fastest
        start = time.process_time()
        results.append(contender())
        best[k] = min(best[k], time.process_time() - start)
    for result in results:
        np.testing.assert_allclose(result, results[0], rtol=1e-9)
    return best


def costs(x: Any, y: Any, order: int) -> Any:
    return cdist(x, y, "euclidean" if order == 1 else "sqeuclidean")


def by_scipy(x: Any, y: Any, order: int) -> Any:
    cost = costs(x, y, order)
    return cost[linear_sum_assignment(cost)].mean() ** (1 / order)


def by_pot(x: Any, y: Any, order: int, a: Any = None, b: Any = None) -> Any:
    a, b = (np.full(len(points), 1 / len(points)) if given is None else given for points, given in ((x, a), (y, b)))
    return ot.emd2(a, b, costs(x, y, order), numItermax=10**9) ** (1 / order)


def by_lap(x: Any, y: Any, order: int) -> Any:
    return (lap.lapjv(costs(x, y, order))[0] / len(x)) ** (1 / order)


def looped(solve: Callable[..., Any], xs: Any, ys: Any, *options: Any) -> Any:
    return [[solve(x, y, *options) for y in ys] for x in xs]


def header(title: str, *columns: str) -> None:
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")


def row(*cells: Any) -> None:
    shown = (
        f"{cell:,.{0 if cell >= 100 else 1 if cell >= 1 else 3}f}" if isinstance(cell, float) else str(cell)
        for cell in cells
    )
    print(f"| {' | '.join(shown)} |", flush=True)


def equal_sets() -> bool:
    header(
        "Equal sets, µs a pair", "points × dimensions", "order", "shift", "demsweep", "scipy", "POT", "lap", "speed-up"
    )
    ratios = []
    for (n, d, count), order, shift in itertools.product(SIZES, (1, 2), (0, 2)):
        xs, ys = RNG.normal(size=(count, n, d)), RNG.normal(size=(max(count, 2), n, d)) + shift
        peers = (partial(looped, peer, xs, ys, order) for peer in (by_pot, by_scipy, by_lap))
        own, pot, scipy, lapjv = (
            1e6 * each / len(xs) / len(ys) for each in race(partial(pairwise, xs, ys, order), *peers)
        )
        ratios.append(min(pot, scipy, lapjv) / own)
        row(f"{n} × {d}", order, shift, own, scipy, pot, lapjv, ratios[-1])
    mean, worst = float(stats.gmean(ratios)), min(ratios)
    print(f"\nOver the fastest peer: {mean:.1f}× as a geometric mean (target 5×), {worst:.1f}× at worst (target 1.5×).")
    return mean >= 5 and worst >= 1.5


def on_a_line() -> bool:
    header("200 × 200 sets of 256 points on a line, µs a pair", "demsweep", "scipy", "speed-up (target 100×)")
    xs, ys = RNG.normal(size=(2, 200, 256))
    whole = race(partial(pairwise, xs, ys))[0] / 200**2
    peer = race(partial(pairwise, xs[:10], ys), partial(looped, stats.wasserstein_distance, xs[:10], ys))[1] / 2000
    row(1e6 * whole, 1e6 * peer, peer / whole)
    return peer / whole >= 100


def beside_pot(n: int, m: int, d: int, weighted: bool, count: int, order: int = 1, kind: str = "normal") -> float:
    """Prints a row for `count` sets a side, and gives the speed-up of `pairwise`."""
    xs, ys = (
        [
            (KINDS[kind](RNG.normal(size=(size, d))), RNG.dirichlet(np.ones(size)) if weighted else None)
            for _ in range(count)
        ]
        for size in (n, m)
    )
    ys = [(y + 2 * (kind == "shifted"), b) for y, b in ys]
    own, pot, singly = (
        1e6 * each / count**2
        for each in race(
            lambda: pairwise([Points(*x) for x in xs], [Points(*y) for y in ys], order),
            lambda: [[by_pot(x, y, order, a, b) for y, b in ys] for x, a in xs],
            lambda: [[distance(Points(*x), Points(*y), order) for y in ys] for x in xs],
        )
    )
    row(f"{n} and {m}", d, f"{kind}, weighted" if weighted else kind, order, own, singly, pot, pot / own)
    return pot / own


def unequal_sets() -> bool:
    columns = "points", "dimensions", "sets", "order", "pairwise", "distance", "POT", "speed-up of pairwise"
    header("Unequal or weighted sets, µs a pair", *columns)
    ratios = [beside_pot(*shape) for shape in UNEQUAL_SHAPES]
    mean, worst = float(stats.gmean(ratios)), min(ratios)
    print(f"\nOver POT: {mean:.1f}× as a geometric mean (target 8×), {worst:.1f}× at worst (target 5×).")
    header("Other unequal sets, µs a pair", *columns)
    for kind, (n, m, count), order in itertools.product(KINDS, [(48, 64, 8), (300, 400, 2)], (1, 2)):
        ratios.append(beside_pot(n, m, 2, False, count, order, kind))
    ratios += [beside_pot(1000, 750, 3, False, 1), beside_pot(4000, 3001, 10, False, 1)]
    return mean >= 8 and worst >= 5 and min(ratios) >= 1


def in_sweeps() -> None:
    header("What sweeps call, µs a distance", "operands", "demsweep")

    def sets(runs: int, n: int, d: int) -> Callable[[], Any]:
        ys = RNG.normal(size=(runs, 8, n, d)) * RNG.uniform(0.77, 1.22, (runs, 1, 1, 1))
        ys[::2, ..., 0] += 0.25
        return partial(paired, RNG.normal(size=(runs, n, d)), ys, Metric())

    def mixtures(other: Any, order: int) -> Callable[[], Any]:
        parts = [Gaussian(mean, 1) for mean in RNG.normal(0, 2, 128)]
        return lambda: distance(Mixture(parts, np.ones(128)), other, order)

    line, space = RNG.normal(size=(10_000, 64, 1)), RNG.normal(size=(100_000, 1, 30))
    for name, count, call in [
        ("64 × 2 against 64 × 2, order 1", 8000, sets(1000, 64, 2)),
        ("16 × 30 against 16 × 30, order 1", 8000, sets(1000, 16, 30)),
        ("64 on a line against 64, order 1", 8000, sets(1000, 64, 1)),
        ("64 on a line against a Gaussian, order 1", 10_000, partial(against, line, Gaussian(0, 1), Metric())),
        ("1 × 30 against 200 × 30, order 1", 100_000, partial(against, space, Points(space[:200, 0]), Metric())),
        (
            "1 × 30 against a Gaussian, order 2",
            100_000,
            partial(against, space, Gaussian(np.zeros(30), 1), Metric(order=2)),
        ),
        ("mixture of 128 Gaussians against a Gaussian, order 2", 1, mixtures(Gaussian(1, 2), 2)),
        ("gamma against lognormal, order 1", 1, partial(distance, stats.gamma(2), stats.lognorm(0.5))),
    ]:
        row(name, 1e6 * race(call)[0] / count)


def targets() -> None:
    header(
        "Sets of up to so many targets in the plane, µs a run",
        "metric",
        "targets",
        "demsweep",
        "Stone Soup",
        "speed-up",
    )
    now = datetime(2020, 1, 1)
    gospa, ospa = GOSPAMetric(c=3, p=2), OSPAMetric(c=3, p=1)
    peers = {
        Metric("gospa", 2, cutoff=3): lambda x, y: gospa.compute_gospa_metric(y, x)[0].value["distance"],
        Metric("ospa", 1, cutoff=3): lambda x, y: ospa.compute_OSPA_distance(y, x).value,
    }
    for (metric, peer), (most, runs) in itertools.product(peers.items(), [(8, 2000), (60, 60)]):
        xs, ys = ([RNG.uniform(0, 10, (n, 2)) for n in RNG.integers(least, most + 1, runs)] for least in (1, 0))
        states = [[[State(point, timestamp=now) for point in points] for points in side] for side in (xs, ys)]
        own, theirs = race(
            lambda xs=xs, ys=ys, metric=metric: between_runs(xs, ys, metric)["distance"],
            lambda peer=peer, states=states: list(map(peer, *states)),
        )
        row(metric.name, most, 1e6 * own / runs, 1e6 * theirs / runs, theirs / own)


def many_hypotheses() -> None:
    header("Every pair of 40 laws on a line, of different centres and scales, µs a pair", "laws", "order 1")
    for name, law in [("Gaussian", Gaussian), ("scipy's norm", stats.norm), ("scipy's laplace", stats.laplace)]:
        laws = [law(k / 10, 1 + k / 100) for k in range(40)]
        row(name, 1e6 * race(partial(looped, between, laws, laws, Metric()))[0] / 40**2)


def start_up() -> None:
    header("The first distance between sets of 64 points, after the import, ms", "compiling", "from the cache")
    code = (
        "import time, numpy; from demsweep.distances import distance; x = numpy.arange(128.0).reshape(64, 2);"
        "start = time.process_time(); distance(x, x**0.5); print(time.process_time() - start)"
    )
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {"DEMSWEEP_CACHE_DIR": folder, "OMP_NUM_THREADS": "1"}
        row(*(1e3 * float(subprocess.check_output([sys.executable, "-c", code], env=environment)) for _ in range(2)))


if __name__ == "__main__":
    with threadpool_limits(1):
        met = [equal_sets(), on_a_line(), unequal_sets()]
        in_sweeps()
        targets()
        many_hypotheses()
        start_up()
    sys.exit(not all(met))
