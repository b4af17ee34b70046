"""Measures of the user's own: kept in the cube, and taken on the spot."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import demsweep
from demsweep import DemsweepWarning, InputError, compare, query, solve

RUNS = 200


def fdr(truth, decision):
    return (decision & ~truth).sum() / decision.sum() if decision.any() else np.nan


@pytest.fixture(scope="module")
def screens(run_into, tmp_path_factory):
    def genes(rng, effect):
        real = np.arange(8) < 3
        return rng.normal(effect * real), real

    def strict(z):
        if z[7] > 1.5:
            raise ArithmeticError("no answer")
        return {"decision": z > 2, "width": z.max()}

    measures = {
        "fdr": fdr,
        "bias": {"call": lambda truth, decision: decision[truth].mean(), "better": "higher", "label": "Power"},
        "spread": {"call": lambda truth, decision, width: width**2, "root": True},
    }
    spec = {"runs": RUNS, "block_runs": 64, "on_error": "record", "grid": {"effect": [3, 1, 2]}, "world": genes}
    spec |= {"deciders": {"strict": strict, "lax": lambda z: z > 1}, "measures": measures}
    return run_into(spec, tmp_path_factory.mktemp("screens") / "cube")


@pytest.fixture(scope="module")
def screened(screens):
    return demsweep.open(screens).compute(scheduler="sync")


def test_a_stored_measure_is_the_mean_of_the_runs_that_have_it(screens, screened):
    made = screened.decision_value.sum("coordinate")
    values = (screened.decision_value * (1 - screened.truth_value)).sum("coordinate") / made.where(made > 0)
    found = query(screens, measure="fdr")
    assert_allclose(found.fdr, values.mean("run"))
    assert_allclose(found.stderr, values.std("run", ddof=1) / np.sqrt(values.count("run")))
    assert_array_equal(found.left_out, values.isnull().sum("run"))


def test_a_root_is_of_the_mean_and_needs_its_output(screens, screened):
    found = query(screens, measure="spread")
    assert_allclose(found.spread, np.sqrt((screened.width**2).mean("run")))
    assert "undefined for lax" in found.notes[0]


def test_own_names_come_before_built_in_ones(screens, screened):
    assert_allclose(query(screens, measure="width").width, screened.width.mean("run"))
    assert_allclose(query(screens, measure="bias").bias, screened.decision_value[..., :3].mean(["coordinate", "run"]))
    assert query(screens, measure="bias", wide=True).to_frame().index[0][0] == "Power"


def test_an_axis_keeps_the_name_of_a_measure(run_spec):
    spec = {"runs": 20, "grid": {"mse": [1, 3]}, "world": lambda rng, mse: (mse, 0.0), "deciders": {"same": float}}
    found = query(run_spec(spec), measure="mse")
    assert (found.mse.values.tolist(), found.mse_.values.tolist()) == ([1, 3], [[1, 9]])


def test_there_is_a_verdict_only_with_a_better_side(screens):
    plain = compare(screens, "strict", "lax", measure="fdr")
    assert (plain.verdict == "").all()
    assert (plain.ci_high < 0).all()
    assert (compare(screens, "strict", "lax", measure="fdr", better="lower").verdict == "strict").all()
    assert (compare(screens, measure="bias").verdict == "lax").all()
    assert (compare(screens, measure={"new": {"call": fdr, "better": "lower"}}).verdict == "strict").all()


@pytest.mark.parametrize("options", [{"level": 0.9}, {"over": "effect"}, {"where": {"effect": 2}, "quantiles": 0.9}])
def test_on_the_spot_a_measure_is_what_it_is_when_stored(screens, options):
    xr.testing.assert_equal(query(screens, measure={"fdr": fdr}, **options), query(screens, measure="fdr", **options))


def test_the_function_gets_axes_and_outputs_once_for_each_chosen_run(screens, screened):
    calls = []

    def above(truth, decision, width, effect):
        calls.append(effect)
        return width - effect

    found = query(screens, measure=[{"above": above}, "width"], where={"effect": [1, 3]}, level=0.95)
    assert_allclose(found.above, found.width - found.effect)
    assert len(calls) == screened.width.sel(effect=[1, 3]).count()


def test_an_array_on_the_spot_has_the_dimensions_of_the_truth(screens, screened):
    missed = {"missed": lambda truth, decision: truth & ~decision}
    wanted = (screened.truth_value * (1 - screened.decision_value)).sel(coordinate=[1, 5])
    found = query(screens, measure=missed, where={"coordinate": [1, 5]}).missed
    xr.testing.assert_allclose(found, wanted.mean("run").transpose(*found.dims))


def test_an_array_on_the_spot_may_have_labels_and_lengths_of_its_own(screens, screened):
    def kinds(truth, decision):
        return pd.Series({"true": (decision & truth).sum(), "false": (decision & ~truth).sum()}).rename_axis("kind")

    lax = {"decider": "lax", "effect": 1}
    made = screened.decision_value.sel(lax).values
    found = query(screens, measure={"found": kinds}, where=lax).found.squeeze()
    assert_allclose(found.sel(kind=["true", "false"]), [made[:, :3].sum() / RUNS, made[:, 3:].sum() / RUNS])
    places = {"place": {"call": lambda truth, decision: np.flatnonzero(decision), "dims": ["rank"]}}
    found = query(screens, measure=places, where=lax).squeeze()
    assert found.runs.values.tolist() == [(made.sum(axis=1) > rank).sum() for rank in range(int(made.sum(1).max()))]
    assert not found.left_out.any()


def test_solve_takes_a_function(screens):
    power = {"power": lambda truth, decision: decision[truth].mean()}
    found = solve(screens, "effect", measure=power, equals=stats.norm.cdf(1.2), where={"decider": "lax"}, level=0.999)
    assert found.ci_low.item() < 2.2 < found.ci_high.item() < 3


def test_over_hypotheses_a_function_gets_names(simple, unfinished):
    wrong = {"wrong": lambda truth, decision: truth != decision}
    assert_allclose(query(simple, measure=wrong).wrong, query(simple, measure="error_rate").error_rate)
    with pytest.warns(DemsweepWarning, match="unfinished"):
        found = query(unfinished, measure=[wrong, "error_rate"])
    assert_allclose(found.wrong, found.error_rate)
    assert (found.wrong_runs == 2000 - 512).all()


@pytest.mark.parametrize(
    ("measure", "message"),
    [
        (lambda truth, decision: 0.0, "this function needs a name"),
        ({"new": 3}, "give a function of the truth and the decision"),
        ({"stderr": fdr}, "Rename it"),
        ({"new": lambda truth, decision: truth[99]}, "of strict at effect=.*for run 0.*IndexError"),
        ({"new": lambda truth, decision, widht: 0}, "Did you mean 'width'"),
        ({"new": lambda truth, decision: "high"}, "Return a real number"),
        ({"new": lambda truth, decision, width=None: 1.0 if width is None else truth}, "as many dimensions"),
    ],
)
def test_a_function_that_cannot_serve_is_refused(screens, measure, message):
    with pytest.raises(InputError, match=message):
        query(screens, measure=measure)


def test_warnings_and_times_are_measures(run_spec):
    def wary(x):
        if x > 0.5:
            warnings.warn("large", stacklevel=1)
        return x

    cube = run_spec(
        {"runs": RUNS, "world": lambda rng: (rng.normal(), 0.0), "deciders": {"wary": wary, "plain": float}}
    )
    runs = demsweep.open(cube).compute(scheduler="sync")
    assert not [name for name in runs.variables if "/" in name]
    found = query(cube, measure=["warning_rate", "cpu_time"])
    assert_allclose(found.warning_rate, [(runs.decision_value[0] > 0.5).mean(), 0])
    assert_allclose(found.cpu_time, zarr.open_array(cube / "demsweep/cpu_time")[:].astype(float).mean(axis=1))
    assert (found.cpu_time > 0).all()


def test_a_warning_in_a_batch_gives_no_rate(run_spec):
    def wary(x):
        warnings.warn("large", stacklevel=1)
        return x

    spec = {"runs": RUNS, "world": lambda rng, runs: (rng.normal(size=runs), np.zeros(runs))}
    found = query(run_spec(spec | {"deciders": {"wary": wary}}), measure="warning_rate")
    assert np.isnan(found.warning_rate.item())
    assert "per_run = true" in found.notes[0]


@pytest.mark.parametrize("better", ["higher", None])
def test_the_first_measure_stands_as_the_loss_with_its_own_side(run_spec, tmp_path, better):
    def gain(truth, decision):
        return np.nan if truth["level"] > 1 else decision["guess"]

    spec = {"runs": RUNS, "world": lambda rng: (level := rng.normal(), {"level": level})}
    spec["deciders"] = {"low": lambda x: {"decision": {"guess": x}}, "high": lambda x: {"decision": {"guess": x + 1}}}
    cube = run_spec(spec | {"measures": {"gain": {"call": gain} | ({"better": better} if better else {})}})
    values = demsweep.open(cube).gain.compute(scheduler="sync")
    for level in (None, 0.95):
        found = query(cube, level=level)
        assert_allclose(found.dem, values.mean("run"))
        assert_array_equal(found.left_out, values.isnull().sum("run"))
    assert compare(cube).verdict.item() == ("high" if better else "")
    page = demsweep.report(cube, tmp_path / "page.html").read_text("utf-8")
    assert f"for which {better or 'neither side'} is better" in page
    assert ("Use high" in page, "lower is better." in page.partition("<script")[0]) == (bool(better), False)


def test_a_bare_function_gives_the_measure_its_name(run_spec):
    def doubled(truth, decision):
        return 2 * (decision - truth)

    cube = run_spec({"runs": 5, "world": lambda rng: (3.0, 2.0), "deciders": {"same": lambda x: x}})
    assert query(cube, measure=doubled).doubled.item() == 2
    assert query(cube, measure=["bias", doubled]).doubled.item() == 2


@pytest.mark.slow
def test_a_measure_of_runs_that_all_failed_says_so(run_spec):
    spec = {"runs": 5, "on_error": "record", "world": lambda rng: (3.0, 2.0), "deciders": {"broken": lambda x: np.nan}}
    for measure in ("bias", "coverage", "an_output"):
        with pytest.raises(InputError, match=r"every run of every decider failed\. `demsweep.status"):
            query(run_spec(spec), measure=measure)
    spec["deciders"]["same"] = lambda x: x
    assert "undefined for broken. Every run failed" in query(run_spec(spec), measure="bias").notes[0]
