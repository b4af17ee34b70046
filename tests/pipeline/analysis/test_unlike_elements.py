"""Deciders, outputs and grid points that do not all have the same elements."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import demsweep
from demsweep import compare, query

pytestmark = pytest.mark.slow

Z = stats.norm.isf(0.025)


def loaded(cube):
    return demsweep.open(cube).compute(scheduler="sync")


@pytest.fixture(scope="module")
def nuisances(run_into, tmp_path_factory):
    """The truth has b only where terms = 2. One decider always fits b and a wild intercept."""

    def world(rng, runs, terms):
        return rng.normal(size=(runs, 3)), pd.DataFrame(0.0, range(runs), ["a", "b"][:terms])

    def fit(values, names):
        decision = pd.DataFrame(values, columns=names)
        return {"decision": decision, "se": 0.5 + abs(decision)}

    deciders = {
        "plain": lambda z, terms: fit(z[:, :terms], ["a", "b"][:terms]),
        "wild": lambda z: fit(z * [0.5, 0.6, 30], ["a", "b", "const"]),
    }
    spec = {"runs": 200, "grid": {"terms": [1, 2]}, "world": world, "deciders": deciders}
    return run_into(spec, tmp_path_factory.mktemp("nuisances") / "cube")


def test_every_average_over_terms_is_over_those_of_the_truth(nuisances):
    runs = loaded(nuisances)
    decision, se = (array.where(runs.truth_value.notnull()) for array in (runs.decision_value, runs.se))
    by_term = {
        "estimate": decision.mean("run"),
        "empirical_se": decision.std("run", ddof=1),
        "model_se": np.sqrt((se**2).mean("run")),
        "width": 2 * Z * se.mean("run"),
        "se": se.mean("run"),
    }
    found = query(nuisances, measure=list(by_term), over="term")
    for name, values in by_term.items():
        assert_allclose(found[name], values.mean("term").transpose(*found[name].dims))
    ranked = compare(nuisances, measure="empirical_se", over="term")
    assert_allclose(ranked.empirical_se, found.empirical_se)
    assert ranked.verdict.values.tolist() == ["wild", "wild"]


def test_a_decider_that_lacks_a_chosen_term_has_no_average(nuisances):
    options = {"measure": "empirical_se", "over": "term", "where": {"term": ["a", "const"], "terms": 2}}
    wanted = loaded(nuisances).decision_value.sel(options["where"]).std("run", ddof=1).mean("term", skipna=False)
    assert_allclose(query(nuisances, **options).empirical_se.squeeze(), wanted)
    assert wanted.isnull().values.tolist() == [True, False]
    assert compare(nuisances, "plain", "wild", **options).verdict.item() == ""
    assert "no value at term const" in query(nuisances, **options | {"measure": "bias"}).notes[-1]


def test_an_element_that_a_point_lacks_is_no_row_column_or_contest(nuisances):
    down = query(nuisances, measure="mse", wide=True).to_frame()
    assert down.index.tolist() == [("MSE", "a", "1"), ("MSE", "a", "2"), ("MSE", "b", "2")]
    across = query(nuisances, measure="mse", wide=True, down=[]).to_frame()
    assert_array_equal(across.values.ravel(), down.values.ravel())
    ranked = compare(nuisances, measure="mse")
    assert "all 3 points together" in ranked.notes[-1]
    assert not any("Leave such deciders out" in note for note in ranked.notes)
    runs = loaded(nuisances)
    mse = ((runs.decision_value - runs.truth_value) ** 2).mean("run").sel(term=["a", "b"])
    assert_allclose(ranked.mean_regret, (mse - mse.min("decider")).mean("terms").transpose(*ranked.mean_regret.dims))


def test_no_star_goes_to_a_value_that_looks_worse(run_spec):
    def picky(x):
        return 1.1 * x if abs(x) < 0.5 else np.nan

    deciders = {"steady": lambda x: x, "picky": picky}
    cube = run_spec({"runs": 200, "on_error": "record", "world": lambda rng: (rng.normal(), 0.0), "deciders": deciders})
    assert compare(cube, "steady", "picky", measure="mse").verdict == "steady"
    assert compare(cube, measure="mse").verdict == "tie"
    assert query(cube, measure="mse").mse.idxmin("decider") == "picky"
    assert not any("*" in cell for cell in query(cube, measure="mse", wide=True).to_frame().values.ravel())


@pytest.mark.parametrize("is_wald", [True, False])
def test_coverage_of_a_term_is_over_the_runs_that_selected_it(run_spec, is_wald):
    def select(z):
        kept = z[abs(z) > 0.5]
        interval = {"se": 0 * kept + 0.5} if is_wald else {"low": kept - Z / 2, "high": kept + Z / 2}
        return {"decision": kept.reindex(z.index, fill_value=0), **interval}

    def world(rng):
        return pd.Series(rng.normal(size=2), ["a", "b"]), pd.Series(0.0, ["a", "b"])

    cube = run_spec({"runs": 40, "world": world, "deciders": {"select": select}})
    decision = loaded(cube).decision_value
    found, is_selected = query(cube, measure="coverage"), decision != 0
    assert_allclose(found.coverage, (abs(decision) <= Z / 2).where(is_selected).mean("run"))
    assert_array_equal(found.left_out, (~is_selected).sum("run"))
    assert "left out of coverage" in found.notes[0]


@pytest.mark.parametrize("se", [xr.DataArray([3.0, 1.0], {"state": ["v", "x"]}), 1.5])
def test_an_se_holds_along_the_dimensions_that_it_lacks(run_spec, se):
    def world(rng):
        truth = xr.DataArray(np.zeros((4, 2)), {"time": np.arange(4) * 0.1, "state": ["x", "v"]})
        return truth.copy(data=rng.normal(size=(4, 2)) * [1, 3]), truth

    cube = run_spec({"runs": 30, "world": world, "deciders": {"same": lambda z: {"decision": z, "se": se}}})
    error = loaded(cube).decision_value
    wanted = {
        "coverage": (abs(error) <= Z * se).mean("run"),
        "rejection": (abs(error) > Z * se).mean("run"),
        "width": (2 * Z * se + 0 * error).mean("run"),
        "model_se_error": se / error.std("run", ddof=1) - 1,
    }
    found = query(cube, measure=list(wanted))
    for name, values in wanted.items():
        assert_allclose(found[name], values.sel(state=found.state).transpose(*found[name].dims))
    assert not any("an event" in note for note in query(cube, measure="width").notes)
    rows = query(cube, measure="rmse", by="time", wide=True).to_frame().index
    assert [time for _, time in rows] == ["0", "0.1", "0.2", "0.3"]
