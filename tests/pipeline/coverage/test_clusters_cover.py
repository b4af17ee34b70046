"""Intervals cover for runs in clusters, however few and uneven. `pytest -s -m slow` on this file prints the figures."""

import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import demsweep
from demsweep.cubes.results import open_results
from tests.pipeline.coverage.studies import MIDPOINTS, TRUTH, of_estimates
from tests.pipeline.coverage.tally import TWINS, figures

STUDIES = 300
DESIGNS = {
    "40 clusters of 5": ([5] * 40, 0.5),
    "4 clusters of 50": ([50] * 4, 0.5),
    "12 clusters of 2 to 60": ([2, 3, 4, 6, 8, 10, 12, 16, 20, 26, 33, 60], 0.5),
    "one cluster of 120 and 10 of 8": ([120] + [8] * 10, 0.5),
}
"""The clusters' sizes, and the share of the variance that a cluster's runs have in common."""


def noises(sizes, shared, deciders):
    """A row for each decider, study and run, with a standard normal `noise`."""
    rng, clusters = np.random.default_rng(0), np.repeat(np.arange(len(sizes)), sizes)
    keys = {"method": deciders, "study": range(STUDIES), "rep": range(len(clusters))}
    rows = pd.MultiIndex.from_product(keys.values(), names=keys).to_frame(index=False)
    common = rng.normal(size=(len(deciders), STUDIES, len(sizes)))[..., clusters].ravel()
    noise = math.sqrt(shared) * common + math.sqrt(1 - shared) * rng.normal(size=len(rows))
    return rows.assign(group=clusters[rows.rep], noise=noise, uniform=rng.choice(MIDPOINTS, len(rows)))


def read(rows, cube, **roles):
    demsweep.from_table(rows, cube, decider="method", run="rep", axes="study", cluster="group", **roles)
    return open_results(cube)


def of_design(sizes, shared, folder):
    rows = noises(sizes, shared, [*TWINS, "baseline"])
    rows = rows.assign(b=TRUTH + 0.3 + rows.noise, se=0.5 + rows.uniform)
    yield from of_estimates(read(rows, folder / "estimates", decision="b", truth=TRUTH, outputs="se"), stats.norm(0.3))
    rows = rows.query("method != 'baseline'").assign(signal=lambda rows: rows.rep % 2 == 0)
    rows = rows.assign(statistic=rows.noise + 2 * rows.signal, alarm=rows.noise + 2 * rows.signal > 1)
    cube, error = read(rows, folder / "tests", decision="alarm", truth="signal", outputs="statistic"), stats.norm.sf(1)
    for name, right in {"error_rate": error, "youden": 1 - 2 * error, "auc": stats.norm.cdf(math.sqrt(2))}.items():
        yield name, figures(cube, name, right)
    yield "roc", figures(cube, "roc", stats.norm.sf(stats.norm.isf(0.2) - 2), false_alarms=0.2)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover_and_verdicts_hold(design, tmp_path):
    found, noise = dict(of_design(*DESIGNS[design], tmp_path)), math.sqrt(0.95 * 0.05 / STUDIES)
    print(design, {name: f"{own.covered:.1%} / {own.false_verdicts:.1%}" for name, own in found.items()})
    assert {name: own for name, own in found.items() if own.covered < 0.93 - noise} == {}
    assert {name: own for name, own in found.items() if own.false_verdicts > 0.05 + noise} == {}


@pytest.mark.slow
def test_verdicts_hold_where_the_clusters_differences_are_skewed(tmp_path):
    """Student's test on the clusters' means is wrong in 11% of such studies."""
    rows = noises([2] * 14, 1.0, TWINS)
    rows["loss"] = np.where(rows.method == "a", stats.expon.isf(stats.norm.sf(rows.noise)), 1.0)
    assert figures(read(rows, tmp_path / "cube", loss="loss"), "dem", 1.0).false_verdicts <= 0.05
