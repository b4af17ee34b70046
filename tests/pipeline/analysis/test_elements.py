"""Questions about arrays, against plain numpy on the stored runs."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import demsweep
from demsweep import InputError, compare, query, solve
from demsweep.analysis.raw import raw_columns
from demsweep.analysis.selection import select
from demsweep.cubes.results import open_results

RUNS, STEPS = 300, 6


def loaded(cube):
    return demsweep.open(cube).compute(scheduler="sync")


def assert_mean(found, name, values):
    """The answer has the mean of these values over the runs, and its plain standard error."""
    xr.testing.assert_allclose(found[name], values.mean("run").transpose(*found[name].dims), atol=1e-12)
    stderr = values.std("run", ddof=1) / np.sqrt(values.count("run"))
    assert_allclose(found.stderr, stderr.transpose(*found.stderr.dims), atol=1e-12)


@pytest.fixture(scope="module")
def tracks(run_into, tmp_path_factory):
    """The errors of a run's steps are alike, and its dimensions have names that the analysis uses itself."""

    def walk(rng, runs, noise):
        states = rng.normal(size=(runs, STEPS, 2)).cumsum(axis=1)
        drift = rng.normal(0, noise, (runs, 1, 1)) * np.arange(1, STEPS + 1)[:, None]
        return states + drift + rng.normal(0, 0.1, states.shape), states

    deciders = {"same": lambda seen: seen, "high": lambda seen: seen + 1}
    spec = {"runs": RUNS, "block_runs": 128, "grid": {"noise": [1, 0.5]}, "world": walk, "deciders": deciders}
    return run_into(spec | {"dims": ["point", "group"]}, tmp_path_factory.mktemp("tracks") / "cube")


@pytest.fixture(scope="module")
def errors(tracks):
    runs = loaded(tracks)
    return runs.decision_value - runs.truth_value


@pytest.fixture(scope="module")
def fits(run_into, tmp_path_factory):
    """Named terms in differing orders. The truth varies by run, and has no intercept."""

    def world(rng):
        effects = pd.Series({"dose": 2 + rng.normal(), "age": -1.0})
        return effects + rng.normal(0, [0.5, 0.2]), effects

    def full(seen):
        decision = pd.Series({"Intercept": 7 + seen["age"], "age": seen["age"], "dose": seen["dose"]})
        return {"decision": decision, "se": pd.Series({"dose": 0.5, "Intercept": 0.1, "age": 0.2}), "df": 9}

    def shrunk(seen):
        return {"decision": 0.8 * seen[::-1], "se": 0.1 * abs(seen) + 0.2}

    spec = {"runs": RUNS, "world": world, "deciders": {"full": full, "shrunk": shrunk}}
    return run_into(spec, tmp_path_factory.mktemp("fits") / "cube")


@pytest.mark.parametrize("over", [[], ["point"], ["point", "group"], ["noise", "group"]])
def test_an_average_over_elements_is_formed_within_each_run(tracks, errors, over):
    where = {"point": slice(1, 4)}
    for measure, values in {"bias": errors, "mse": errors**2}.items():
        assert_mean(query(tracks, measure=measure, where=where, over=over), measure, values.sel(where).mean(over))


@pytest.mark.parametrize(
    ("options", "summed"),
    [({}, ["point", "group"]), ({"by": "point"}, ["group"]), ({"where": {"point": [0, 5]}}, ["point", "group"])],
)
def test_rmse_sums_over_the_dimensions_that_it_does_not_keep(tracks, errors, options, summed):
    squares = (errors.sel(options.get("where", {})) ** 2).sum(summed)
    found, root = query(tracks, measure="rmse", **options), np.sqrt(squares.mean("run"))
    xr.testing.assert_allclose(found.rmse, root.transpose(*found.rmse.dims))
    assert_allclose(found.stderr, (squares.std("run", ddof=1) / np.sqrt(RUNS) / 2 / root).transpose(*found.rmse.dims))


def test_deciders_are_compared_element_by_element(tracks, errors):
    gaps = errors.sel(decider="same", drop=True) ** 2 - errors.sel(decider="high", drop=True) ** 2
    assert_mean(compare(tracks, "same", "high", measure="mse"), "difference", gaps)
    assert_mean(compare(tracks, "same", "high", measure="mse", over="point"), "difference", gaps.mean("point"))
    ranked = compare(tracks, measure="rmse", by="point", where={"noise": 0.5})
    assert ranked.verdict.values.ravel().tolist()[:2] == ["same", "same"]
    assert "all 6 points together" in ranked.notes[-1]


def test_solve_goes_along_a_dimension(tracks):
    where = {"decider": "same", "noise": 1}
    found = solve(tracks, "point", measure="rmse", by="point", equals=3.5 * np.sqrt(2), where=where, level=0.999)
    assert found.ci_low.item() < 2.5 < found.ci_high.item() < found.ci_low.item() + 1.5
    with pytest.raises(InputError, match="Give by='point'"):
        solve(tracks, "point", measure="rmse", equals=3, where={"group": 0})


def test_raw_runs_keep_to_the_chosen_elements(tracks):
    where = {"decider": "high", "noise": 1, "point": [2, 3]}
    wanted = loaded(tracks).decision_value.sel(where)
    assert_array_equal(query(tracks, raw=True, where=where).decision_value.squeeze(), wanted)
    parts = list(raw_columns(select(open_results(tracks), where)))
    assert sum(name.startswith("decision_value") for name in parts[0]) == 4
    assert_array_equal(np.concatenate([part["decision_value_3_1"] for part in parts]), wanted.sel(point=3, group=1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"point": 1}}, "dem has no value for each point"),
        ({"over": "group"}, "dem has no value for each group"),
        ({"measure": "bias", "where": {"point": 9}}, "point has no value 9"),
        ({"measure": "bias", "by": "point"}, "by: it goes with the measure error_rate or element_error_rate or rmse"),
        ({"measure": "rmse", "by": "points"}, "Did you mean 'point'"),
        ({"measure": "precision_gain", "baseline": "sane"}, "Did you mean 'same'"),
        ({"measure": "mse", "over": "point", "quantiles": 0.5}, "Leave its dimensions out of `over`"),
    ],
)
def test_what_a_measure_cannot_heed_is_refused(tracks, options, message):
    with pytest.raises(InputError, match=message):
        query(tracks, **options)


def test_quantiles_are_of_each_element(tracks, errors):
    found = query(tracks, measure="bias", quantiles=[0.1, 0.5]).bias
    assert_allclose(found, errors.quantile([0.1, 0.5], "run", method="inverted_cdf").transpose(*found.dims))


@pytest.mark.parametrize("term", ["dose", "age"])
@pytest.mark.parametrize(("decider", "quantile"), [("full", stats.t.isf(0.05, 9)), ("shrunk", stats.norm.isf(0.05))])
def test_measures_of_named_terms_follow_their_formulas(fits, term, decider, quantile):
    runs = loaded(fits).sel(term=term)
    own, other = runs.sel(decider=decider), runs.sel(decider="full")
    decision, truth, se = own.decision_value.values, own.truth_value.values, own.se.values
    error, half = decision - truth, quantile * se
    of_each_run = {
        "estimate": decision,
        "bias": error,
        "mse": error**2,
        "relative_bias": error / truth,
        "width": 2 * half,
        "coverage": abs(error) <= half,
        "bias_eliminated_coverage": abs(error - error.mean()) <= half,
        "rejection": abs(decision) > half,
    }
    others = {
        "empirical_se": error.std(ddof=1),
        "model_se_error": np.sqrt((se**2).mean()) / error.std(ddof=1) - 1,
        "precision_gain": (other.decision_value - truth).values.var() / error.var() - 1,
    }
    found = query(fits, measure=[*of_each_run, *others], alpha=0.1, baseline="full").sel(term=term, decider=decider)
    for name, values in of_each_run.items():
        assert_allclose([found[name], found[f"{name}_stderr"]], [values.mean(), stats.sem(values)], atol=1e-12)
    assert_allclose([found[name] for name in others], list(others.values()), atol=1e-12)


def test_a_term_that_the_truth_lacks_is_estimated_and_not_compared(fits):
    runs = loaded(fits)
    assert query(fits, measure="bias").term.values.tolist() == ["dose", "age"]
    found = query(fits, measure=["estimate", "bias"]).sel(term="Intercept")
    assert_allclose(found.estimate, [runs.decision_value.sel(decider="full", term="Intercept").mean(), np.nan])
    assert found.bias.isnull().all()
    squares = (runs.decision_value - runs.truth_value).sel(term=["dose", "age"]) ** 2
    assert_allclose(query(fits, measure="rmse").rmse, np.sqrt(squares.sum("term").mean("run")))
    with pytest.raises(InputError, match=r"bias has no value at this term.*Choose from: dose, age"):
        query(fits, measure="bias", where={"term": "Intercept"})


def test_a_wide_table_takes_terms_as_an_axis(fits):
    frame = query(fits, measure=["bias", "rmse"], wide=True).to_frame()
    assert frame.index.tolist() == [("Bias", "dose"), ("Bias", "age"), ("RMSE", "")]
    assert frame.loc[("Bias", "age"), "full"].endswith("*")
    across = query(fits, measure="bias", wide=True, down=[]).to_frame()
    assert across[("term = age", "shrunk")].item() == frame.loc[("Bias", "age"), "shrunk"]


def test_arrays_of_differing_lengths_count_the_elements_that_they_have(run_spec):
    def world(rng, most):
        bits = rng.random(rng.integers(1, most + 1)) < 0.5
        return bits ^ (rng.random(len(bits)) < 0.2), bits

    cube = run_spec({"runs": RUNS, "grid": {"most": [2, 5]}, "world": world, "deciders": {"same": lambda x: x}})
    runs = loaded(cube)
    wrong = abs(runs.decision_value - runs.truth_value)
    assert_mean(query(cube, measure="error_rate"), "error_rate", wrong.max("coordinate"))
    found, counts = query(cube, measure="element_error_rate"), wrong.count("coordinate")
    rate = wrong.sum(["coordinate", "run"]) / counts.sum("run")
    assert_allclose(found.element_error_rate, rate)
    ratio_error = (wrong.sum("coordinate") - rate * counts).std("run", ddof=1) / np.sqrt(RUNS) / counts.mean("run")
    assert_allclose(found.stderr, ratio_error)
    each = query(cube, measure="element_error_rate", by="coordinate")
    assert_allclose(each.element_error_rate, wrong.mean("run").transpose(*each.runs.dims))
    assert_array_equal(each.runs, wrong.count("run").transpose(*each.runs.dims))
    assert "left_out" not in each
    assert_allclose(query(cube, measure="bias", over="coordinate").bias.sel(most=2), _mean_error(runs.sel(most=2)))


def _mean_error(runs):
    return (runs.decision_value - runs.truth_value).mean("run").mean("coordinate")


@pytest.mark.parametrize(
    "symbols",
    [
        [0, 1, 2],
        [-1.0, 1.0, 3.0],
        ["a", "bb", "c"],
        [1 + 1j, 1 - 1j, -1j],
        [-0.707, 0.707, 0.1],
        [0.7 + 0.7j, 0.7 - 0.7j, -0.7j],
    ],
)
def test_symbols_of_any_type_have_block_and_element_errors(run_spec, symbols):
    def world(rng, runs):
        sent = rng.integers(0, 3, (runs, 4))
        flips = rng.random((runs, 4)) < 0.1
        return {"received": (sent + flips) % 3, "flips": flips}, np.array(symbols)[sent]

    def decide(data):
        return {"decision": np.array(symbols)[data["received"]], "flips": data["flips"]}

    cube = run_spec({"runs": RUNS, "world": world, "deciders": {"read": decide}, "distance": {"metric": "hamming"}})
    flips = loaded(cube).flips.squeeze().values
    found = query(cube, measure=["error_rate", "element_error_rate"]).squeeze()
    for name, values in {"error_rate": flips.any(axis=1), "element_error_rate": flips.mean(axis=1)}.items():
        assert_allclose([found[name], found[f"{name}_stderr"]], [values.mean(), stats.sem(values)])


def test_fractions_have_no_error_rate(tracks, run_spec):
    with pytest.raises(InputError, match="truth has fractions"):
        query(tracks, measure="error_rate")
    deciders = {"soft": lambda x: x, "hard": np.sign}
    cube = run_spec({"runs": 20, "world": lambda rng: (rng.uniform(1, 2, 3), np.ones(3)), "deciders": deciders})
    found = query(cube, measure="error_rate")
    assert_array_equal(found.error_rate, [np.nan, 0])
    assert "not whole" in found.notes[0]


def test_a_period_wraps_every_error(run_spec):
    def compass(rng, runs):
        angle = rng.uniform(-10, 10, runs) % 360
        return (angle + rng.normal(1, 5, runs)) % 360, angle

    deciders = {
        "wald": lambda z: {"decision": z, "se": np.full(len(z), 5.0)},
        "arc": lambda z: {"decision": z, "low": (z - 4) % 360, "high": (z + 4) % 360},
    }
    cube = run_spec({"runs": RUNS, "world": compass, "deciders": deciders, "distance": {"period": 360}})
    runs = loaded(cube).sel(decider="wald")
    error = np.angle(np.exp(1j * np.radians(runs.decision_value - runs.truth_value).values), deg=True)
    wanted = {"bias": error.mean(), "rmse": np.sqrt((error**2).mean()), "empirical_se": error.std(ddof=1)}
    found = query(cube, measure=[*wanted, "coverage", "width"])
    assert_allclose([found[name].sel(decider="arc") for name in wanted], list(wanted.values()))
    halves = np.array([5 * stats.norm.isf(0.025), 4])
    assert_allclose(found.coverage, (abs(error) <= halves[:, None]).mean(axis=1))
    assert_allclose(found.width, 2 * halves)


def test_complex_errors_have_parts_and_a_modulus(run_spec):
    def channel(rng, runs):
        gain = rng.normal(size=(runs, 3)) + 1j * rng.normal(size=(runs, 3))
        return gain + rng.normal(0.5, 1, (runs, 3)) + 2j * rng.normal(size=(runs, 3)), gain

    cube = run_spec({"runs": RUNS, "world": channel, "deciders": {"same": lambda z: z}})
    runs = loaded(cube).squeeze()
    error = (runs.decision_value - runs.truth_value).values
    found = query(cube, measure=["bias", "mse", "rmse", "empirical_se"]).squeeze()
    assert_allclose(found.bias.sel(part="real") + 1j * found.bias.sel(part="imag"), error.mean(axis=0))
    assert_allclose(found.mse, (abs(error) ** 2).mean(axis=0))
    assert_allclose(found.rmse, np.sqrt((abs(error) ** 2).sum(axis=1).mean()))
    assert_allclose(found.empirical_se, error.std(axis=0, ddof=1))


def test_a_p_value_meets_alpha_in_its_own_type_and_booleans_reject_by_element(run_spec):
    def world(rng, runs):
        return rng.random((runs, 2)), np.zeros((runs, 2), bool)

    def giving(p_value):
        return lambda x: {"decision": x < [0.1, 0.6], "p_value": np.full(x.shape, p_value)}

    deciders = {"single": giving(np.float32(0.05)), "widened": giving(float(np.float32(0.05)))}
    cube = run_spec({"runs": RUNS, "world": world, "deciders": deciders})
    assert query(cube, measure="rejection", alpha=0.05).rejection.values.tolist() == [[1, 1], [0, 0]]
    assert_mean(query(cube, measure="rejection"), "rejection", 1.0 * loaded(cube).decision_value)


@pytest.mark.slow
def test_memory_does_not_grow_with_the_runs(run_spec):
    def world(rng, runs):
        return rng.normal(size=(runs, 1000)), np.zeros((runs, 1000))

    def peak(runs):
        deciders = {"same": lambda x: x, "half": lambda x: x / 2}
        cube = run_spec({"runs": runs, "block_runs": 256, "world": world, "deciders": deciders})
        questions = [
            lambda: query(cube, measure=["bias", "empirical_se"], level=0.95),
            lambda: compare(cube, measure="mse", over="coordinate"),
            lambda: query(cube, measure={"size": lambda truth, decision: abs(decision)}),
        ]
        peaks = []
        for question in questions:
            question()
            tracemalloc.start()
            question()
            peaks.append(tracemalloc.get_traced_memory()[1])
            tracemalloc.stop()
        return np.array(peaks)

    assert (peak(10_240) < 1.3 * peak(1024)).all()
