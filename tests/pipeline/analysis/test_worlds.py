"""The measures of simulations, against their textbook formulas on the stored runs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics

import demsweep
from demsweep import InputError, audit, compare, query
from demsweep.analysis.measures import measures_of
from demsweep.analysis.raw import raw_columns
from demsweep.analysis.selection import select
from demsweep.analysis.summary import summarise_surface
from demsweep.cubes.results import open_results

RUNS = 600
NORMAL = {"noise": "normal", "shifted": False}


@pytest.fixture(scope="module")
def centres(run_into, tmp_path_factory):
    def world(rng, noise, shifted):
        return (rng.normal(size=6) if noise == "normal" else rng.standard_t(3, 6)) + shifted, float(shifted)

    def mean(x):
        se = x.std(ddof=1) / np.sqrt(len(x))
        spread = np.nan if x[0] > 1.5 else -np.ptp(x)
        return {"decision": x.mean(), "se": se, "low": x.mean() - se, "high": x.mean() + se, "Regret": spread}

    def fussy(x):
        if x[1] > 1:
            raise ArithmeticError("no answer")
        return {"decision": x.min(), "se": 1.0, "low": x.min(), "high": x.max()}

    deciders = {"mean": mean, "fussy": fussy, "high": lambda x: x.mean() + 0.3, "again": lambda x: (x / 6).sum()}
    grid = {"noise": ["t, 3", "normal"], "shifted": [True, False]}
    spec = {"runs": RUNS, "block_runs": 256, "on_error": "record", "grid": grid, "world": world, "deciders": deciders}
    return run_into(spec, tmp_path_factory.mktemp("centres") / "cube")


@pytest.fixture(scope="module")
def stored_runs(centres):
    return demsweep.open(centres).compute(scheduler="sync")


@pytest.fixture(scope="module")
def tests(run_into, tmp_path_factory):
    """Two tests on the same evidence, of which one is liberal, and a weaker one."""

    def world(rng, runs, effect):
        return rng.normal(effect, 1, (runs, 2)), np.full(runs, effect != 0)

    def z_test(x, *, size, used):
        p_value = stats.norm.sf(x[:, : int(used)].sum(axis=1) / np.sqrt(used))
        return {"decision": p_value < size, "p_value": p_value}

    sizes = {"liberal": (0.13, 2), "exact": (0.045, 2), "weak": (0.3, 1)}
    deciders = {name: {"call": z_test, "size": size, "used": used} for name, (size, used) in sizes.items()}
    deciders["calibrated"] = {"statistic": lambda x: x.sum(axis=1), "null": {"effect": 0}, "alpha": 0.05}
    spec = {"runs": 4000, "grid": {"effect": [0, 1, 1.5]}, "world": world, "deciders": deciders}
    return run_into(spec, tmp_path_factory.mktemp("tests") / "cube")


@pytest.mark.parametrize("decider", ["mean", "fussy"])
def test_measures_and_their_errors_are_those_of_morris(centres, stored_runs, decider):
    where = {"decider": decider, **NORMAL}
    own = stored_runs.sel(where)
    own = own.isel(run=own.failed.values == 0)
    estimates, se, n = own.decision_value.values, own.se.values, own.sizes["run"]
    covered, sd = ((own.low <= 0) & (own.high >= 0)).values.mean(), estimates.std(ddof=1)
    rmse, model_se = np.sqrt((estimates**2).mean()), np.sqrt((se**2).mean())
    expected = {
        "bias": (estimates.mean(), sd / np.sqrt(n)),
        "empirical_se": (sd, sd / np.sqrt(2 * (n - 1))),
        "rmse": (rmse, stats.sem(estimates**2) / (2 * rmse)),
        "model_se": (model_se, stats.sem(se**2) / (2 * model_se)),
        "coverage": (covered, np.sqrt(covered * (1 - covered) / (n - 1))),
        "dem": (abs(estimates).mean(), stats.sem(abs(estimates))),
    }
    found = query(centres, measure=list(expected), where=where).squeeze()
    for name, wanted in expected.items():
        assert_allclose([found[name], found[f"{name}_stderr"]], wanted)
        assert (found[f"{name}_runs"], found[f"{name}_left_out"]) == (n, RUNS - n)
    assert (decider == "fussy") == any(f"{RUNS - n} runs of a point are left out" in note for note in found.notes)
    failures = query(centres, measure="failure_rate", where=where)
    assert (failures.failure_rate.item(), failures.runs.item()) == (pytest.approx(1 - n / RUNS), RUNS)


def test_heavy_tails_widen_the_error_of_the_empirical_se(stored_runs, centres):
    where = {"decider": "fussy", "noise": "t, 3", "shifted": False}
    x = stored_runs.decision_value.sel(where).dropna("run").values
    found = query(centres, measure="empirical_se", where=where)
    assert found.stderr.item() == pytest.approx(x.std() * np.sqrt((stats.kurtosis(x) + 2) / (4 * len(x))), rel=0.01)


def test_an_output_skips_nan_and_is_undefined_for_deciders_without_it(centres, stored_runs):
    found, values = query(centres, measure="Regret", level=0.95), stored_runs.Regret
    assert_allclose(found.Regret, values.mean("run"))
    assert (found.left_out.sel(decider="mean") == values.sel(decider="mean").isnull().sum("run")).all()
    assert "undefined for fussy, high, again" in found.notes[0]
    own = found.sel(decider="mean", **NORMAL)
    assert 1.9 < (own.Regret - own.ci_low) / own.stderr < 2.4
    assert 1.9 < (own.ci_high - own.Regret) / own.stderr < 2.4
    with pytest.raises(InputError, match="Did you mean 'Regret'"):
        query(centres, measure="regret")


def test_axes_of_names_and_booleans_keep_their_order(centres, stored_runs):
    found = query(centres, where={"noise": ["normal", "t, 3"], "shifted": "false"})
    assert (found.noise.values.tolist(), found.shifted.values.tolist()) == (["t, 3", "normal"], [False])
    assert_allclose(query(centres, over="noise").dem, stored_runs.dem.mean("noise"))
    assert query(centres, raw=True, where={"shifted": False}).shifted.values.tolist() == [False]
    for where, message in [({"noise": "Normal"}, "Did you mean 'normal'"), ({"noise": slice(1)}, "axis of numbers")]:
        with pytest.raises(InputError, match=message):
            query(centres, where=where)


def test_raw_rows_hold_values_outputs_and_failures(centres, stored_runs):
    parts = list(raw_columns(select(open_results(centres), {"decider": "fussy", **NORMAL})))
    own = stored_runs.sel(decider="fussy", **NORMAL)
    for name in ("decision_value", "truth_value", "se", "failed"):
        assert_allclose(np.concatenate([part[name] for part in parts]), own[name])


def test_a_comparison_uses_the_runs_in_which_neither_failed(centres, stored_runs):
    gaps = stored_runs.distance.sel(decider="mean") - stored_runs.distance.sel(decider="fussy")
    found = compare(centres, "mean", "fussy")
    assert_allclose(found.difference, gaps.mean("run"))
    assert_allclose(found.stderr, gaps.std("run", ddof=1) / np.sqrt(gaps.count("run")))
    assert (found.left_out == gaps.isnull().sum("run")).all()
    assert (compare(centres, "mean", "high").left_out == 0).all()


def test_the_smaller_size_of_bias_wins(centres, stored_runs):
    found = compare(centres, "fussy", "high", measure="bias", where=NORMAL)
    assert found.verdict == "high"
    assert found.ci_low < found.difference < found.ci_high
    ranked = compare(centres, measure="bias", where={**NORMAL, "decider": ["fussy", "high"]})
    biases = stored_runs.decision_value.sel(decider=["fussy", "high"], **NORMAL).dropna("run").mean("run")
    assert found.difference.item() == -ranked.difference.item() == pytest.approx(-abs(biases).diff("decider").item())
    assert compare(centres, "fussy", "high", measure="bias", where=NORMAL, better="lower").verdict == "fussy"


@pytest.mark.parametrize("measure", ["dem", "bias", "rmse", "empirical_se"])
def test_two_ways_to_compute_one_estimate_tie(centres, measure):
    assert (compare(centres, "mean", "again", measure=measure).verdict == "tie").all()


def test_coverage_has_a_winner_only_with_a_side(centres):
    plain = compare(centres, "mean", "fussy", measure="coverage", where=NORMAL)
    assert (plain.verdict.item(), plain.ci_high.item() < 0) == ("", True)
    assert (compare(centres, measure="coverage").winner == "").all()
    for better, winner in [("higher", "fussy"), (0.95, "fussy"), (0.6, "mean"), ("lower", "mean")]:
        assert compare(centres, measure="coverage", where=NORMAL, better=better).verdict == winner
    with pytest.raises(InputError, match="a number to be near"):
        compare(centres, measure="coverage", better="best")


def test_a_cube_lists_its_measures_and_says_what_others_need(centres):
    estimates = {"bias", "empirical_se", "rmse", "model_se", "coverage"}
    estimates |= {"estimate", "mse", "relative_bias", "model_se_error", "bias_eliminated_coverage", "width"}
    others = {"dem", "failure_rate", "warning_rate", "cpu_time", "rejection", "se", "low", "high", "Regret"}
    assert set(measures_of(open_results(centres))) == estimates | others
    refusals = {"error_rate": "return .data, name.", "precision_gain": "baseline=", "floor": "A world", "auc": "name"}
    for measure, message in refusals.items():
        with pytest.raises(InputError, match=message):
            query(centres, measure=measure)


def test_an_audit_of_estimates_says_what_has_no_meaning(centres):
    found = audit(centres, where={**NORMAL, "decider": ["high", "mean"]}).squeeze()
    assert (found.measure, found.winner, found.bound) == ("dem", "mean", np.inf)
    assert np.isnan(found.variation)
    assert any("no meaning" in note for note in found.notes)


@pytest.mark.slow
def test_vectors_by_coordinate_far_from_the_origin_and_under_a_negative_loss(run_spec):
    def world(rng, runs):
        return 1e9 + rng.normal([1, -2], [1, 3], (runs, 2)), np.full((runs, 2), 1e9)

    def gain(truth, decision):
        return -5 - abs(decision - truth).sum()

    deciders = {"same": lambda x: x, "wild": lambda x: 1e9 + (x - 1e9) ** 5}
    cube = run_spec({"runs": 2000, "world": world, "deciders": deciders, "distance": {"call": gain}})
    errors = demsweep.open(cube).decision_value.compute(scheduler="sync") - 1e9
    found = query(cube, measure=["bias", "empirical_se", "rmse", "dem"], level=0.95)
    assert_allclose(found.bias, errors.mean("run"))
    assert_allclose(found.empirical_se, errors.std("run", ddof=1))
    assert_allclose(found.rmse, np.sqrt((errors**2).sum("coordinate").mean("run")))
    tame = found.sel(decider="same")
    assert 3.9 < (tame.dem_ci_high - tame.dem_ci_low) / tame.dem_stderr < 4.8
    assert compare(cube, measure="bias").verdict.values.tolist() == ["same", "same"]
    assert compare(cube).verdict == "wild"


def test_rejection_by_decision_and_by_p_value(tests):
    runs = demsweep.open(tests).compute(scheduler="sync")
    assert_allclose(query(tests, measure="rejection").rejection, (runs.decision == 1).mean("run"))
    by_p = query(tests, measure="rejection", alpha=0.2).rejection
    assert_allclose(by_p, (runs.p_value <= 0.2).mean("run").where(runs.p_value.notnull().all("run")))


def test_tests_are_compared_at_one_false_alarm_rate(tests):
    where, options = {"effect": 1}, {"measure": "roc", "false_alarms": 0.05, "null": {"effect": 0}}
    plain = compare(tests, "liberal", "exact", where=where)
    assert plain.verdict == "liberal"
    assert any("at one false-alarm rate" in note for note in plain.notes)
    level = compare(tests, "liberal", "exact", where=where, **options)
    assert (level.verdict.item(), level.difference.item()) == ("tie", 0)
    assert compare(tests, "weak", "exact", where=where, **options).verdict == "exact"
    power = query(tests, where=where, **options).squeeze()
    exact = stats.norm.sf(stats.norm.isf(0.05) - np.sqrt([2, 2, 1, 2]))
    assert (abs(power.detection - exact) < 4 * power.stderr).all()
    statistic = demsweep.open(tests).statistic.sel(decider="calibrated", effect=[0, 1]).values
    area = query(tests, measure="auc", null={"effect": 0}, where=where | {"decider": "calibrated"}).auc
    assert area.item() == pytest.approx(metrics.roc_auc_score(np.repeat([0, 1], 4000), statistic.ravel()))


def test_the_error_of_a_threshold_counts_in_every_measure_of_the_decision(tests):
    where = {"decider": "calibrated", "effect": [1, 1.5]}
    runs = demsweep.open(tests).sel(where).compute(scheduler="sync")
    move, rejected = runs.near_threshold.mean("run"), runs.decision == 1
    assert (move > 0).all()
    expected = np.hypot(rejected.std("run", ddof=1) / np.sqrt(4000), move)
    for options in (
        {},
        {"level": 0.9},
        {"cap": 2},
        *({"measure": name} for name in ("rejection", "detection", "error_rate")),
    ):
        assert_allclose(query(tests, where=where, **options).stderr.squeeze(), expected)
    assert_allclose(query(tests, where=where, cap=0.5).stderr.squeeze(), expected / 2)
    averaged = np.hypot(rejected.mean("effect").std(ddof=1) / np.sqrt(4000), move.mean())
    assert_allclose(query(tests, where=where, over="effect").stderr, averaged)
    other = demsweep.open(tests).decision.sel(where | {"decider": "exact"}).compute(scheduler="sync")
    paired = np.hypot((rejected - other).std("run", ddof=1) / np.sqrt(4000), move)
    assert_allclose(compare(tests, "calibrated", "exact", where={"effect": [1, 1.5]}).stderr, paired)
    found = query(tests, measure="threshold", where={"effect": 1}).squeeze()
    assert found.threshold.isnull().values.tolist() == [True, True, True, False]
    assert abs(found.threshold[3] - np.sqrt(2) * stats.norm.isf(0.05)) < 4 * found.stderr[3]


def test_an_audit_of_tests_judges_their_error_rate(tests):
    found = audit(tests, where={"effect": 1}).squeeze()
    assert found.measure.values.tolist() == ["dem", "error_rate"]
    assert (found.bound.values.tolist(), found.same_winner.all()) == ([1, 1], True)


@pytest.mark.slow
def test_the_best_value_of_a_tuning_axis_has_a_paired_verdict(run_spec):
    """Shrinking by 1 / (1 + noise²) is best."""

    def world(rng, runs, noise):
        truth = rng.normal(size=runs)
        return truth + noise * rng.normal(size=runs), truth

    deciders = {"shrunk": lambda x, factor: factor * x, "plain": lambda x: x}
    grid = {"factor": [0.2, 0.5, 0.8], "noise": [0.5, 1, 2]}
    cube = run_spec({"runs": 1500, "block_runs": 512, "grid": grid, "world": world, "deciders": deciders})
    found, distance = compare(cube, tune="factor"), demsweep.open(cube).distance.compute(scheduler="sync")
    assert found.winner.sel(decider="shrunk").values.tolist() == [0.8, 0.5, 0.2]
    assert found.verdict.values.tolist() == [["0.8", "0.5", "0.2"], ["tie"] * 3]
    assert_allclose(found.dem, distance.mean("run"))
    for options, losses in [
        ({"where": {"noise": 1}}, distance.sel(noise=1)),
        ({"over": "noise"}, distance.mean("noise")),
    ]:
        own = compare(cube, tune="factor", **options).sel(decider="shrunk").squeeze()
        first, second = (losses.sel(decider="shrunk", factor=value.item()) for value in (own.winner, own.runner_up))
        assert_allclose([own.difference, own.stderr], [(first - second).mean(), stats.sem(first - second)])
    with pytest.raises(InputError, match="Did you mean 'factor'"):
        compare(cube, tune="facter")


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.* decides True or False")
def test_dem_names_no_winner_among_tests_of_a_truth_that_is_a_number(run_spec, tmp_path):
    def world(rng, runs, effect):
        return rng.normal(effect, 1 / 7, runs), np.full(runs, float(effect))

    spec = {"runs": 200, "grid": {"effect": [0, 0.4, 1]}, "world": world}
    cube = run_spec(spec | {"deciders": {"z": lambda x: x > 0.25, "never": lambda x: x > 9}})
    assert (compare(cube).verdict == "").all()
    summary = summarise_surface(open_results(cube))
    assert "Neither side is better" in summary
    assert "Ask for the measure rejection" in summary
    assert "worst" not in summary
    assert compare(cube, where={"effect": 0.4}, better="lower").verdict == "never"
    assert compare(cube, where={"effect": 1}).verdict == "z"
    with pytest.raises(InputError, match="Ask for the measure rejection"):
        audit(cube)
    page = demsweep.report(cube, tmp_path / "page.html").read_text("utf-8")
    assert "No winner is named" in page
    assert "so lower is better" not in page
    # These know the truth under which False is right, so their loss is that of a wrong answer.
    test = {"statistic": lambda x: x, "null": 0}
    cube = run_spec(spec | {"deciders": {"z": test | {"threshold": 0.25}, "never": test | {"threshold": 9}}})
    assert compare(cube, where={"effect": 0.4}).verdict == "z"
    assert "Lower is better" in summarise_surface(open_results(cube))
