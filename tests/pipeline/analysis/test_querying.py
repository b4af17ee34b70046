import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import demsweep
from demsweep import DemsweepWarning, InputError, query
from demsweep.analysis import reading
from demsweep.analysis import runs as stored_runs
from demsweep_storage.cube import Cube
from tests.support import binary


def mean_and_stderr(x, weights, over=()):
    """By the delta method, from all runs in memory."""
    mean, runs = x.weighted(weights).mean("run"), (weights > 0).sum("run")
    influence = weights * (x - mean) / weights.sum("run") * np.sqrt(runs / (runs - 1))
    return mean.mean(over), np.sqrt((influence.mean(over) ** 2).sum("run"))


def assert_matches(found, name, expected):
    for variable, wanted in zip((name, "stderr"), expected, strict=True):
        assert_allclose(found[variable], wanted.transpose(*found[variable].dims), rtol=1e-10, atol=1e-14)


def test_the_plain_query_reads_no_chunk(weighted, runs, monkeypatch):
    monkeypatch.delattr(Cube, "read")
    found = query(weighted)
    assert_matches(found, "dem", mean_and_stderr(runs.distance, runs.run_weight))
    assert found.dem.dims == ("decider", "p", "r")
    assert (found.runs == 300).all()


@pytest.mark.parametrize("over", [["p"], ["r"], ["p", "r"]])
def test_averages_respect_the_shared_random_numbers(weighted, runs, over):
    found = query(weighted, over=over)
    assert_matches(found, "dem", mean_and_stderr(runs.distance, runs.run_weight, over))
    as_if_independent = np.sqrt((runs.stderr**2).mean(over) / np.prod([runs.sizes[it] for it in over]))
    assert (found.stderr > 1.1 * as_if_independent).all()


def test_an_unweighted_average_has_the_error_of_the_runs_own_averages(simple):
    averages = demsweep.open(simple).distance.mean("p").compute(scheduler="sync")
    assert_allclose(query(simple, over="p").stderr, averages.std("run", ddof=1) / np.sqrt(2000))


@pytest.mark.parametrize("over", [(), ["r"]])
def test_loss_by_truth(weighted, runs, over):
    found = query(weighted, by_truth=True, over=over)
    for index, truth in enumerate("abc"):
        weights = runs.run_weight * (runs.component == index)
        assert_matches(found.sel(truth=truth), "dem", mean_and_stderr(runs.distance, weights, over))
    assert (found.runs.sum("truth") == 300).all()


def test_cap_floor_and_excess(weighted, runs):
    assert_matches(query(weighted, cap=1.5), "dem", mean_and_stderr(runs.distance.clip(max=1.5), runs.run_weight))
    assert_matches(query(weighted, measure="floor"), "floor", mean_and_stderr(runs.floor, runs.run_weight))
    excess = mean_and_stderr(runs.distance - runs.floor, runs.run_weight)
    assert_matches(query(weighted, measure="excess"), "excess", excess)


def test_quantiles_are_weighted_and_pooled(weighted, runs):
    levels = [0, 0.313, 0.5007, 1]
    one = runs.sel(decider="MAP", p=0.2)
    for where, over in (({"r": 2}, ()), ({"r": [1, 2]}, "r")):
        own = one.sel(where)
        weights = (own.run_weight / own.run_weight.sum("run")).values.ravel()
        wanted = np.quantile(own.distance.values.ravel(), levels, weights=weights, method="inverted_cdf")
        found = query(weighted, quantiles=levels, where={"decider": "MAP", "p": 0.2, **where}, over=over)
        assert_allclose(found.distance.squeeze(), wanted)


def test_quantiles_with_infinite_losses(stored):
    found = query(stored({"A": [0, 1, 2, np.inf] * 10}), quantiles=[0.25, 0.75, 0.8])
    assert found.distance.values.tolist() == [[0, 2, np.inf]]


@pytest.mark.parametrize(
    "options",
    [
        {"over": "p", "by_truth": True, "level": 0.9},
        {"over": "r", "measure": "auc"},
        {"measure": "roc", "false_alarms": 0.2},
        {"measure": "confusion"},
        {"quantiles": 0.7, "by_truth": True},
    ],
)
def test_answers_do_not_depend_on_how_much_is_held_in_memory(weighted, monkeypatch, options):
    whole = query(weighted, where={"decider": ["MAP", "ML"], "p": "0.1:0.3"}, **options)
    monkeypatch.setattr(stored_runs, "MOST_HELD", 1)
    monkeypatch.setattr(reading, "VALUES_IN_A_PIECE", 1)
    xr.testing.assert_allclose(query(weighted, where={"decider": ["MAP", "ML"], "p": "0.1:0.3"}, **options), whole)


@pytest.mark.parametrize(
    ("given", "values"),
    [
        (0.1 + 0.2, [0.3]),
        ("0.3", [0.3]),
        ([0.6, 0.1, 0.1], [0.1, 0.6]),
        (np.array([0.2, 0.4]), [0.2, 0.4]),
        (slice(0.2, 0.4), [0.2, 0.3, 0.4]),
        ("0.25:", [0.3, 0.4, 0.6]),
        ("0.1..0.2, 0.6", [0.1, 0.2, 0.6]),
    ],
)
def test_where(weighted, runs, given, values):
    found = query(weighted, where={"p": given})
    assert found.p.values.tolist() == values
    assert_allclose(found.dem, runs.dem.sel(p=values))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": {"p": 0.35}}, r"no value 0.35. Choose from: 0.1, 0.2, 0.3, 0.4, 0.6"),
        ({"where": {"p": "0.7:0.9"}}, "no value from 0.7 to 0.9"),
        ({"where": {"p": "many"}}, "not a number"),
        ({"where": {"p": "nan"}}, "not a number"),
        ({"where": {"p": []}}, "empty"),
        ({"where": {"P": 0.1}}, "Did you mean 'p'"),
        ({"where": {"decider": "map"}}, "Did you mean 'MAP'"),
        ({"where": "p=0.1"}, "not a mapping"),
        ({"over": "decider"}, "no axis"),
        ({"measure": "error"}, "error_rate"),
        ({"measure": "auc", "cap": 1}, "goes with the measure dem"),
        ({"measure": "auc", "quantiles": 0.5}, "no loss of a single run"),
        ({"measure": "youden", "by_truth": True}, "already"),
        ({"measure": "bias"}, "a truth that is a number"),
        ({"measure": "coverage"}, '"low": number, "high": number'),
        ({"measure": "rejection"}, "True or False, or two hypotheses"),
        ({"measure": "threshold"}, "calibrates"),
        ({"measure": "delay"}, '"delay": number'),
        ({"cap": 0}, "above 0"),
        ({"level": 95}, "such as 0.95"),
        ({"quantiles": [50]}, "from 0 to 1"),
        ({"raw": True, "over": "p"}, "Leave out over"),
    ],
)
def test_bad_questions_name_their_remedy(weighted, options, message):
    with pytest.raises(InputError, match=message):
        query(weighted, **options)


def test_raw_runs_stay_lazy(weighted, runs):
    found = query(weighted, raw=True, where={"p": 0.2, "decider": "MAP"})
    assert found.distance.chunks
    assert_allclose(found.distance.compute(scheduler="sync"), runs.distance.sel(p=[0.2], decider=["MAP"]))


@pytest.mark.parametrize("options", [{}, {"cap": 100}, {"over": "p"}])
def test_an_unfinished_cube_says_so(simple, unfinished, options):
    with pytest.warns(DemsweepWarning, match="unfinished"):
        found = query(unfinished, **options)
    kept = demsweep.open(simple).distance.compute(scheduler="sync").drop_isel(run=range(512, 1024))
    assert_matches(found, "dem", mean_and_stderr(kept, xr.ones_like(kept), options.get("over", ())))
    assert (found.runs == 2000 - 512).all()
    assert not found.attrs["complete"]


def test_axes_keep_names_that_columns_also_have(run_spec):
    spec = binary(grid={"p": [0.5], "r": [1], "cost": [1, 2], "false_alarm": [7]})
    cube = run_spec(spec)
    found = query(cube, measure="cost", cost=[[0, 1], [1, 0]])
    assert found.cost.values.tolist() == [1, 2]
    assert_allclose(found[found.attrs["value"]], query(cube, measure="error_rate").error_rate)
    assert query(cube, measure="roc").sizes["false_alarm_"] == 101


def test_a_constant_loss_has_no_error_and_an_infinite_one_none_defined(stored):
    found = query(stored({"same": [0.1] * 77, "far": [1] * 76 + [np.inf]}), by_truth=True).sel(truth="no")
    assert_allclose(found.dem, [0.1, np.inf])
    assert found.stderr[0] == 0
    assert np.isnan(found.stderr[1])
