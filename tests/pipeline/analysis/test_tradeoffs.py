"""Gaps from a baseline, and a measure at a solution."""

import json

import numpy as np
import pytest
import xarray as xr
from scipy import optimize, special, stats

from demsweep import InputError, query, solve
from demsweep.analysis import runs as stored
from demsweep.analysis.along import values_along
from demsweep.analysis.at_crossings import gap_between, value_at
from demsweep.analysis.crossings import crossing
from demsweep.analysis.interpolating import Curve, Scale
from demsweep.analysis.joint_errors import joint_errors
from demsweep.analysis.measures import build_measure
from demsweep.analysis.selection import select
from demsweep.cubes.results import open_results
from tests.support import demsweep

SIZE = {"measure": "rejection", "equals": 0.1}
AT_NULL = {"where": {"effect": 0}, **SIZE}
LIMIT = stats.norm.isf(0.1)


def two_samples(**changes):
    """One-sided tests on two samples. `near` seldom differs from `first`, `same` never, and `shy` never rejects."""

    def world(rng, runs, effect):
        return rng.normal(effect, 1, (runs, 2)), np.full(runs, effect > 0)

    def test(*weights):
        return lambda z, limit: {"decision": z @ weights > limit, "margin": z @ weights - limit}

    weights = {"first": (1, 0), "same": (1, 0), "near": (1.02, 0), "mean": (0.5, 0.5), "shy": (0, 0)}
    grid = {"effect": [0, 1, 2], "limit": [0.4, 0.7, 1, 1.3, 1.6, 1.9]}
    deciders = {name: test(*own) for name, own in weights.items()}
    return {"runs": 4000, "block_runs": 1024, "grid": grid, "world": world, "deciders": deciders} | changes


@pytest.fixture(scope="module")
def cube(run_into, tmp_path_factory):
    return run_into(two_samples(), tmp_path_factory.mktemp("tests") / "cube")


def covers(found, right):
    return bool(((found.ci_low <= right) & (right <= found.ci_high)).all())


@pytest.mark.slow
def test_gaps_are_paired(cube):
    found = solve(cube, "limit", baseline="first", level=0.99, **AT_NULL).squeeze()
    for name, factor in {"first": 1, "same": 1, "near": 1.02, "mean": 0.5**0.5}.items():
        assert covers(found.sel(decider=name), (factor - 1) * LIMIT)
    np.testing.assert_allclose(found.gap, found.limit - found.limit.sel(decider="first"))
    widths, own = found.ci_high - found.ci_low, found.limit_ci_high - found.limit_ci_low
    assert widths.sel(decider="first") == 0 < widths.sel(decider="same") < widths.sel(decider="near")
    assert widths.sel(decider="near") < own.sel(decider="near") / 2
    assert found.gap.sel(decider="shy").isnull()
    np.testing.assert_array_equal(found.limit_ci_low, solve(cube, "limit", level=0.99, **AT_NULL).squeeze().ci_low)
    alone = solve(cube, "limit", baseline="first", level=0.99, where={"effect": 0, "decider": "mean"}, **SIZE)
    assert alone.ci_low.item() == pytest.approx(found.ci_low.sel(decider="mean").item())
    lost = solve(cube, "limit", baseline="shy", **AT_NULL)
    assert lost.gap.isnull().all()
    assert "shy has no limit" in lost.notes[-1]


@pytest.mark.slow
def test_power_at_a_given_size(cube):
    where = {"decider": ["first", "mean"], "effect": [1, 2]}
    found = solve(cube, "limit", then="rejection", at={"effect": 0}, where=where, level=0.99, **SIZE)
    assert covers(found, stats.norm.sf(LIMIT - np.outer([1, 2**0.5], [1, 2])))
    assert (found.ci_high - found.ci_low < 0.15).all()
    averaged = solve(cube, "limit", then="rejection", at={"effect": 0}, where=where, over="effect", **SIZE)
    np.testing.assert_allclose(averaged.rejection, found.rejection.mean("effect"), atol=0.005)
    spot = {"alarms": lambda truth, decision: 100.0 * decision}
    both = solve(cube, "limit", then=spot, at={"effect": 0}, where=where, baseline="first", **SIZE)
    np.testing.assert_allclose(both.alarms, 100 * found.rejection, atol=0.5)
    assert covers(both.sel(decider="mean"), (0.5**0.5 - 1) * LIMIT)
    assert (both.alarms_ci_low < both.alarms).all()


@pytest.mark.slow
def test_errors_that_cancel_leave_a_narrow_interval(cube):
    where = {"decider": "first", "effect": 0}
    found = solve(cube, "limit", then="rejection", where=where, **SIZE)
    plain = query(cube, measure="rejection", where=where | {"limit": 1.3}, level=0.95)
    assert found.rejection.item() == pytest.approx(0.1)
    assert (found.ci_high - found.ci_low).item() < (plain.ci_high - plain.ci_low).item() / 2


@pytest.mark.slow
def test_a_measure_where_the_winner_changes(cube):
    """At an effect of 1, both reject half the time at a limit of 1."""
    found = solve(cube, "limit", "first", "mean", measure="rejection", then="rejection", where={"effect": 1})
    assert list(found.decider.values) == ["first", "mean"]
    assert covers(found, 0.5)
    assert (found.ci_high - found.ci_low < 0.25).all()


@pytest.mark.slow
@pytest.mark.parametrize("held", [2**24, 1])
def test_the_correlation_is_that_of_the_runs(cube, monkeypatch, held):
    monkeypatch.setattr(stored, "MOST_HELD", held)
    selection, rng = select(open_results(cube), {"decider": ["first", "mean"]}), np.random.default_rng(0)
    rates, sizes = (
        values_along(selection, build_measure(selection, name), "limit", 0.95) for name in ("rejection", "margin")
    )
    rows, others, weights = np.arange(6), rng.permutation(6), rng.normal(size=(2, 6, 6))
    found = joint_errors(rates.sums(rows, weights[0]), sizes.sums(others, weights[1]), 0.025)
    runs = xr.open_zarr(cube).sel(decider=["first", "mean"]).compute(scheduler="sync")
    excess = runs.margin.transpose("decider", "effect", "limit", "run").values.reshape(6, 6, -1)
    first, second = np.einsum("rx,rxn->rn", weights[0], excess > 0), np.einsum("rx,rxn->rn", weights[1], excess[others])
    np.testing.assert_allclose(found.correlation, np.corrcoef(first, second).diagonal(6), atol=1e-6)
    np.testing.assert_allclose(found.reach, 1.96 * (first + second).std(axis=1) / 4000**0.5, rtol=0.1)


SHAPES = [lambda x: special.expit(3 * x), lambda x: np.exp(-np.exp(-2 * x)), lambda x: stats.cauchy.cdf(2 * x)]


@pytest.mark.slow
def test_both_intervals_allow_for_the_interpolation():
    """Without noise, on grids from fine to far too coarse, for curves of like and unlike shapes."""
    rng, gaps, values = np.random.default_rng(0), [], []
    for _ in range(100):
        (first, second), level, count = rng.choice(SHAPES, 2), rng.uniform(0.15, 0.85), rng.integers(3, 8)
        root, other = (optimize.brentq(lambda x, f=f, level=level: f(x) - level, -9, 9) for f in (first, second))
        step = rng.uniform(0.1, 1)
        x, gap = root + step * (np.arange(count) - rng.uniform(0.3, count - 1.3)), step * rng.uniform(-0.3, 0.3)
        y, moved = first(x), second(x - root - gap + other)
        own, base = (crossing(x, each, each, each, level, special.ndtri) for each in (moved, y))
        found = gap_between(own, base, 0.0, 0.0, is_whole=False)
        gaps.append(found.low <= gap <= found.high)
        found = value_at(
            Curve(x, np.array([moved] * 3), Scale(special.ndtri, special.ndtr)), base, 0.0, 0.0, is_whole=False
        )
        values.append(found.low <= second(other - gap) <= found.high)
    assert min(np.mean(gaps), np.mean(values)) >= 0.95


@pytest.mark.slow
def test_counts_and_precision_gain(run_spec):
    def world(rng, runs, n):
        return rng.normal(size=(runs, 40))[:, :n], 0.0

    deciders = {
        "all": lambda x: x.mean(axis=1),
        "four": lambda x: x[:, :4].mean(axis=1),
        "wide": lambda x: 1.2 * x.mean(axis=1),
    }
    cube = run_spec({"runs": 8000, "grid": {"n": [4, 6, 9, 13, 19, 28]}, "world": world, "deciders": deciders})
    found = solve(cube, "n", measure="mse", equals=1 / 9.5, baseline="all", then="rmse").sel(decider=["all", "wide"])
    assert (found.n.values.tolist(), found.gap.values.tolist()) == ([10, 14], [0, 4])
    assert covers(found, [0, 4])
    assert ((found.rmse_ci_low < (right := [10**-0.5, 1.2 * 14**-0.5])) & (right < found.rmse_ci_high)).all()
    gain = solve(cube, "n", measure="precision_gain", equals=1.5, baseline="four", whole=False)
    assert "gap" not in gain
    assert covers(gain.sel(decider="all"), 10)
    both = solve(cube, "n", measure="mse", equals=0.1, baseline="wide", then="precision_gain", where={"decider": "all"})
    assert both.precision_gain.item() == pytest.approx(0.44)
    assert both.gap.item() < 0


@pytest.mark.slow
def test_refine_narrows_the_gap(run_spec, client):
    spec = two_samples(runs=500, grid={"effect": [0], "limit": [0.4, 1.2, 2]})
    spec["deciders"] = {name: spec["deciders"][name] for name in ("first", "mean")}
    running = {"scheduler": client, "progress": False}
    found = solve(run_spec(spec), "limit", baseline="first", refine=0.25, level=0.99, **running, **SIZE).sel(
        decider="mean"
    )
    assert covers(found, (0.5**0.5 - 1) * LIMIT)
    assert found.ci_high - found.ci_low <= 0.25


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": "frist"}, "Did you mean 'first'"),
        ({"baseline": "first", "equals": None}, "Give that value as `equals`"),
        ({"baseline": "first", "a": "near", "b": "mean"}, "not by two names"),
        ({"then": "margn"}, "then: 'margn' is not known"),
        ({"then": ["dem", "margin"]}, "then: .* one measure at a time"),
        ({"then": "dem", "cost": [[0, 1], [1, 0]]}, "cost: it goes with"),
        ({"at": {"effect": 0}}, "there is no `then`"),
        ({"then": "dem", "at": {"effect": [0, 1]}}, "at: effect has 2 values"),
        ({"then": "dem", "at": {"effect": 7}}, "at: effect has no value 7"),
        ({"then": "dem", "at": {"limit": 1}}, "cannot be fixed"),
    ],
)
def test_bad_questions(cube, options, message):
    with pytest.raises(InputError, match=message):
        solve(cube, "limit", **SIZE | options)


@pytest.mark.slow
def test_the_command(cube):
    options = "--measure rejection --equals 0.1 --at effect=0 --then rejection --baseline first --format json"
    (row,) = json.loads(
        demsweep("solve", cube, "limit", *options.split(), "--where=effect=1", "--where=decider=mean").stdout
    )
    assert row["gap"] == pytest.approx((0.5**0.5 - 1) * LIMIT, abs=0.08)
    assert row["rejection_ci_low"] < stats.norm.sf(LIMIT - 2**0.5) < row["rejection_ci_high"]
