import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from demsweep import audit, query
from tests.support import EXAMPLES, binary


def test_langfords_figures_for_two_balanced_classes(simple):
    found = audit(simple, where={"p": 0.5, "r": 1}).squeeze()
    figures = {"dem": 0.5, "error_rate": 0.5, "squared_loss": 0.25, "log_loss": 0, "auc": 0.5}
    assert found.variation.to_series().to_dict() == pytest.approx(figures)
    assert_allclose(found.bound, [2, 1, 1, np.inf, 1])
    assert_allclose(found.best_constant, [1, 0.5, 0.25, np.log(2), 0.5])
    assert found.atomic.values.tolist() == [True, True, True, True, False]


@pytest.mark.parametrize("classes", [3, 7])
def test_langfords_figure_for_more_classes(run_spec, classes):
    hypotheses = {f"H{it}": {"law": "normal", "mean": it} for it in range(classes)}
    cube = run_spec(
        {"runs": 50, "hypotheses": hypotheses, "deciders": {"ML": {"rule": "ml"}}, "distance": {"order": 2}}
    )
    found = audit(cube)
    assert found.variation.sel(measure="error_rate") == pytest.approx((classes - 1) / classes)
    dem = found.sel(measure="dem")
    assert (dem.constant_choice, dem.bound) == (f"H{classes // 2}", pytest.approx(classes - 1))
    assert dem.best_constant == pytest.approx(np.abs(np.arange(classes) - classes // 2).mean())


def test_the_constant_decider_follows_the_truth_and_the_cost(simple):
    found = (
        audit(simple, where={"p": 0.2, "r": 1}, cost=[[0, 10], [1, 0]]).squeeze().sel(measure=["error_rate", "cost"])
    )
    assert found.constant_choice.values.tolist() == ["H1", "H0"]
    assert_allclose(found.variation, [0.2, 0.08])


@pytest.mark.slow
def test_an_unbounded_dem_gets_a_capped_one_beside_it(run_spec):
    deciders = {name: {"rule": "constant", "choice": name} for name in ("H0", "H1")}
    cube = run_spec(binary(runs=2000, grid={"p": [0.2], "r": [1]}, deciders=deciders, distance={"truth": "data"}))
    found = audit(cube).squeeze()
    assert found.bound.values[:2].tolist() == [np.inf, found.attrs["cap"]]
    assert found.variation[0] == 0 < found.variation[1]
    assert found.best_constant[0] == pytest.approx(query(cube).dem.values.min(), rel=0.05)
    assert found.best_constant[1] == pytest.approx(query(cube, cap=found.attrs["cap"]).dem.values.min(), rel=0.05)


@pytest.mark.slow
def test_the_bound_covers_every_treatment_of_a_composite_hypothesis(run_spec):
    cube = run_spec(EXAMPLES / "composite.toml")
    largest = query(cube, quantiles=1).distance.max(["decider", "quantile"])
    assert (audit(cube).bound.sel(measure="dem") >= largest).all()


@pytest.mark.parametrize("disaster", [500, np.inf])
def test_one_disaster_decides_an_unbounded_loss_but_not_a_capped_one(stored, disaster):
    steady, bold = 1 + np.random.default_rng(0).random((2, 300))
    bold -= 0.5
    bold[7] = disaster
    found = audit(stored({"steady": steady, "bold": bold}), cap=3).sel(measure=["dem", "capped_dem"])
    assert found.winner.values.tolist() == ["steady", "bold"]
    assert found.one_run_decides.values.tolist() == [True, False]
    assert_allclose(found.holds_resampled, [1 - np.exp(-1), 1], atol=0.07)


@pytest.mark.parametrize("seed", range(5))
def test_dropping_a_run_agrees_with_brute_force(stored, seed):
    rng = np.random.default_rng(seed)
    losses, weights = rng.lognormal(size=(3, 30)), rng.uniform(1, 2, 30)
    totals = losses @ weights
    winners = {(totals - losses[:, run] * weights[run]).argmin() for run in range(30)}
    found = audit(stored(dict(zip("ABC", losses, strict=True)), run_weight=weights)).sel(measure="dem")
    assert (found.winner, found.one_run_decides) == ("ABC"[totals.argmin()], winners != {totals.argmin()})


def test_a_ranking_holds_as_often_as_its_margin_says(stored):
    noise = stats.zscore(np.random.default_rng(0).normal(size=5000))
    losses = {"A": np.full(5000, 10), "copy": np.full(5000, 10), "B": 10 + noise + 0.7 / np.sqrt(5000)}
    found = audit(stored(losses)).sel(measure="dem")
    assert found.holds_resampled == pytest.approx(stats.norm.cdf(0.7), abs=0.06)
    assert found.holds_doubled == pytest.approx(stats.norm.cdf(1.4), abs=0.04)


def test_auc_ranks_as_query_does(weighted):
    areas = query(weighted, measure="auc").auc.mean("hypothesis")
    assert (audit(weighted).winner.sel(measure="auc") == areas.idxmax("decider")).all()


def test_without_a_spec_constant_deciders_are_judged_from_the_decisions_made(stored):
    truth = np.arange(40) < 10
    decisions = np.array([truth, ~truth])
    found = audit(stored({"right": [0] * 40, "wrong": [4] * 40}, component=truth, decision=decisions)).sel(
        measure="dem"
    )
    assert (found.bound, found.best_constant, found.variation, found.constant_choice) == (4, 1, 0.25, "no")
    varying = audit(stored({"right": np.arange(40)}, component=truth, decision=decisions[:1]))
    assert np.isnan(varying.best_constant.sel(measure="dem"))
