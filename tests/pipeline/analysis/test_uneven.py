"""Cubes whose points have different runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

from demsweep import audit, compare, query
from demsweep.analysis.raw import raw_columns
from demsweep.analysis.selection import select
from demsweep.cubes.results import open_results

RUNS = [40, 200, 100]
_rng = np.random.default_rng(0)
TRUTH = _rng.integers(2, size=(3, 256))
EVIDENCE = TRUTH + _rng.normal(size=(2, 3, 256))
LOSS = _rng.exponential(size=(2, 3, 256)) + _rng.exponential(size=256)


@pytest.fixture(scope="module")
def cube(gridded):
    values = {"component": TRUTH, "distance": LOSS, "decision": EVIDENCE > 0.5}
    values["score"] = np.stack([0 * EVIDENCE, EVIDENCE], axis=-1)
    return gridded(["A", "B"], values, RUNS)


def each(function, values):
    return [function(own[:runs]) for own, runs in zip(values, RUNS, strict=True)]


def variance_of_average(values):
    """Runs of the same index share their random numbers."""
    influences = each(
        lambda own: np.pad((own - own.mean()) / np.sqrt(len(own) * (len(own) - 1)), (0, 256 - len(own))), values
    )
    return (np.mean(influences, axis=0) ** 2).sum()


@pytest.mark.parametrize("options", [{}, {"level": 0.9}])
def test_each_point_rests_on_its_own_runs(cube, options):
    found = query(cube, **options).sel(decider="B")
    assert_allclose([found.dem, found.stderr], [each(np.mean, LOSS[1]), each(stats.sem, LOSS[1])])
    assert (found.runs.values.tolist(), found.complete) == (RUNS, 1)


def test_averages_weigh_points_equally(cube):
    found, pair = query(cube, over="x").sel(decider="A"), compare(cube, "A", "B", over="x")
    assert_allclose([found.dem, found.stderr**2], [np.mean(each(np.mean, LOSS[0])), variance_of_average(LOSS[0])])
    assert_allclose(pair.stderr**2, variance_of_average(LOSS[0] - LOSS[1]))
    weights = np.concatenate([np.full(runs, 1 / runs) for runs in RUNS])
    pooled = np.quantile(np.concatenate(each(np.copy, LOSS[0])), 0.713, weights=weights, method="inverted_cdf")
    assert query(cube, over="x", quantiles=0.713).distance[0] == pooled


def test_sorted_answers_and_raw_runs(cube):
    medians = each(lambda own: np.quantile(own, 0.5, method="inverted_cdf"), LOSS[0])
    assert_allclose(query(cube, quantiles=0.5).distance[0, 0], medians)
    assert_allclose(query(cube, quantiles=0.5, where={"x": 1}).distance[0, 0], medians[:1])
    areas = [metrics.roc_auc_score(TRUTH[point, :runs], EVIDENCE[0, point, :runs]) for point, runs in enumerate(RUNS)]
    assert_allclose(query(cube, measure="auc").auc[0, 0], areas)
    assert_allclose(query(cube, measure="auc", over="x").auc[0, 0], np.mean(areas))
    assert sum(len(part["run"]) for part in raw_columns(select(open_results(cube)))) == 2 * sum(RUNS)
    assert audit(cube).runs[0].values.tolist() == RUNS


def test_settings_are_ranked_by_their_own_values(cube):
    assert_allclose(compare(cube, tune="x").dem, query(cube).dem)
