"""Questions on cubes of rare sampling, here made of repeats whose law is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from demsweep import DemsweepWarning, InputError, audit, compare, query, solve
from demsweep.analysis.measures import measures_of
from demsweep.cubes.results import open_results

REPEATS = 12


@pytest.fixture
def searched(gridded):
    """From each decider's estimates of the false-alarm and the miss probability, as (2, points, repeats)."""

    def store(estimates, swing=0.0, unit=1e-15):
        alarm, miss = np.moveaxis(np.array(list(estimates.values())), 1, 0)
        chances = np.stack([1 - alarm, alarm, miss, 1 - miss], axis=-1) * [0.25, 0.25, 0.75, 0.75]
        losses = np.broadcast_to([0.0, 2, 2, 0], chances.shape)
        swings = swing * np.stack([-alarm, alarm, -miss, miss], axis=-1) * [0.25, 0.25, 0.75, 0.75]
        values = {
            "chances": chances,
            "pair_loss": losses,
            "unseen": np.full(chances.shape, unit),
            "chances_swing": swings,
        }
        values |= {"distance": (chances * losses).sum(-1), "threshold_swing": (swings * losses).sum(-1)}
        values["shown"] = np.full(alarm.shape, 1e5)
        return gridded(list(estimates), values, [REPEATS] * alarm.shape[1], errors="repeats")

    return store


def noisy(chances, seed=0, spread=0.4):
    """Skewed, with these means."""
    shape = (*np.shape(chances), REPEATS)
    return np.array(chances)[..., None] * np.random.default_rng(seed).lognormal(-(spread**2) / 2, spread, shape)


def test_rates_keep_their_digits_next_to_1(searched):
    alarm, miss = noisy([[1e-9], [1e-12]])[:, 0]
    cube = searched({"A": [[alarm], [miss]]})
    errors = 0.25 * alarm + 0.75 * miss
    for measure, repeats in {"dem": 2 * errors, "error_rate": errors, "false_alarm": alarm}.items():
        found = query(cube, measure=measure).squeeze()
        assert_allclose([found[measure], found.stderr, found.runs], [repeats.mean(), stats.sem(repeats), 1.2e6], 1e-6)
    assert_allclose(query(cube, measure="detection").stderr.item(), stats.sem(miss), 1e-6)
    assert_allclose(query(cube, measure="youden").stderr.item(), np.hypot(stats.sem(miss), stats.sem(alarm)), 1e-6)
    assert_allclose(query(cube, by_truth=True).dem.squeeze(), [2 * alarm.mean(), 2 * miss.mean()])
    assert_allclose(query(cube, measure="confusion").confusion.squeeze()[1], [miss.mean(), 1])
    assert_allclose(query(cube, measure="cost", cost=[[0, 1], [0, 0]]).cost, alarm.mean() / 4)
    assert_allclose(query(cube, measure="rejection").rejection, 0.75)
    found = query(cube, measure="detection", level=0.95).squeeze()
    factor = np.exp(stats.t.isf(0.025, REPEATS - 1) * stats.sem(miss) / miss.mean())
    assert_allclose([1 - found.ci_high, 1 - found.ci_low], [miss.mean() / factor, miss.mean() * factor], 1e-3)


def test_intervals_cover_and_equals_tie(searched):
    cube = searched({name: noisy(np.full((2, 200), 1e-9), seed, 0.3) for seed, name in enumerate("AB")})
    found = query(cube, measure="false_alarm", level=0.9)
    assert 0.86 < ((found.ci_low <= 1e-9) & (found.ci_high >= 1e-9)).mean() < 0.94
    assert (compare(cube, "A", "B").verdict == "tie").all()


def test_comparisons_are_unpaired_and_thresholds_err_together(searched):
    estimates = {"A": noisy([[1e-9, 4e-9], [1e-9, 4e-9]]), "B": noisy([[9e-9, 4e-8], [9e-9, 4e-8]], 1)}
    cube = searched(estimates, swing=0.1)
    alarms = np.array([own[0] for own in estimates.values()])
    sampling, move = stats.sem(alarms, axis=-1), 0.1 * alarms.mean(axis=-1)
    pair = compare(cube, "A", "B", measure="false_alarm").squeeze()
    assert_allclose(pair.stderr**2, (sampling**2 + move**2).sum(axis=0), 1e-6)
    assert (pair.verdict == "A").all()
    averaged = query(cube, measure="false_alarm", over="x").stderr.squeeze()
    assert_allclose(averaged**2, (sampling**2).sum(axis=1) / 4 + move.mean(axis=1) ** 2, 1e-6)
    assert_allclose(query(cube).stderr, open_results(cube).surface.stderr, 1e-6)
    assert compare(cube, tune="x").verdict.values.tolist() == ["1", "1"]


def test_solve_follows_a_falling_rate(searched):
    cube = searched({"A": noisy([stats.norm.sf([4, 5, 6, 7])] * 2)})
    found = solve(cube, "x", measure="false_alarm", equals=1e-8, level=0.99).squeeze()
    assert found.ci_low < stats.norm.isf(1e-8) - 3 < found.ci_high < found.ci_low + 0.2


def test_repeats_that_disagree_are_warned_of_unless_they_only_count(searched):
    wild = noisy([[1e-9, 1e-9], [1e-9, 1e-9]], spread=0.1)
    wild[0, 1, 0] = 1e-7
    cube = searched({"A": wild})
    with pytest.warns(DemsweepWarning, match=r"disagree for A at x = 2, .* about 4e\+10 runs"):
        query(cube)
    assert not query(cube, measure="detection").notes
    counts = np.random.default_rng(0).poisson(0.5, (2, 1, REPEATS)) / 2000
    assert not query(searched({"A": counts}, unit=0.5 / 2000)).notes


def test_an_error_that_no_search_met_has_a_bound(searched):
    cube = searched({"A": noisy([[0], [1e-3]])})
    found = query(cube, measure="false_alarm", level=0.9).squeeze()
    assert (found.false_alarm, found.ci_low) == (0, 0)
    assert_allclose(found.ci_high, -np.log(0.05) / REPEATS * 1e-15 / 0.25)
    assert "up to 1e-15" in found.notes[0]
    assert not query(cube).notes


def test_what_needs_single_runs_is_refused_by_name(searched):
    cube = searched({"A": noisy([[1e-9], [1e-9]])})
    rates = {"error_rate", "confusion", "detection", "false_alarm", "youden", "rejection"}
    assert set(measures_of(open_results(cube))) == {"dem", *rates}
    refused = {"raw": True, "quantiles": 0.5, "cap": 1}
    for name, options in [*((key, {key: value}) for key, value in refused.items()), ("roc", {"measure": "roc"})]:
        with pytest.raises(InputError, match=f"{name} needs single runs"):
            query(cube, **options)
    with pytest.raises(InputError, match="audit needs single runs"):
        audit(cube)
