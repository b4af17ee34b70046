"""Deciders that lack different runs, against plain numpy on the losses."""

import shutil
from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import demsweep
from demsweep import DemsweepWarning, audit, compare, query, solve
from tests.pipeline.figures.contaminated import contaminated_spec

RUNS = 256


@pytest.fixture(scope="module")
def contaminated(run_into, tmp_path_factory):
    return run_into(contaminated_spec(), tmp_path_factory.mktemp("contaminated") / "cube")


@pytest.fixture(scope="module")
def errors(contaminated):
    return demsweep.open(contaminated).decision_value.compute(scheduler="sync")


@pytest.fixture(scope="module")
def of_losses(gridded):
    """Makes a cube of (deciders, points, runs) losses, in which NaN is a failed run."""

    def store(losses, runs=None):
        values = {"distance": losses, "failed": np.isnan(losses)}
        return gridded(list("abcde"[: len(losses)]), values, runs or [losses.shape[2]] * losses.shape[1])

    return store


def rms(values):
    return np.sqrt(np.nanmean(np.square(values), axis=-1))


def stars(cube, **options):
    return query(cube, wide=True, **options).to_frame().map(lambda text: "*" in text).values


@pytest.mark.slow
def test_a_third_decider_that_fails_does_not_crown_the_worst(contaminated, errors):
    where = {"share": 0.1, "decider": ["mean", "median", "blunt"]}
    found = compare(contaminated, measure="rmse", where=where).squeeze()
    mean, median, _ = own = errors.sel(where).values
    assert_allclose(found.rmse, rms(own))
    assert (found.verdict, found.runner_up, found.runs) == ("median", "blunt", np.isfinite(own[2]).sum())
    assert found.difference.item() == pytest.approx(rms(median + 0 * own[2]) - rms(own[2]))
    assert found.regret.sel(decider="mean").item() == pytest.approx(rms(mean) - rms(median))
    assert stars(contaminated, measure="rmse", where=where).tolist() == [[False, True, False]]
    assert audit(contaminated, where=where).winner.sel(measure="dem") == "median"


@pytest.mark.slow
def test_a_decider_that_only_skips_the_hard_runs_is_no_sure_winner(contaminated):
    where = {"share": 0.1, "decider": ["mean", "median", "wary"]}
    found = compare(contaminated, measure="rmse", where=where).squeeze()
    assert found.rmse.idxmin() == "wary"
    assert (found.verdict, found.contender.values.tolist()) == ("tie", [False, True, True])
    assert found.lacks_runs.values.tolist() == [False, False, True]
    assert not stars(contaminated, measure="rmse", where=where).any()


@pytest.mark.slow
def test_runs_that_a_measure_leaves_out_count_as_failed_ones_do(contaminated, errors):
    def tame(truth, decision):
        return np.where(abs(decision) > 1, np.nan, abs(decision))

    where = {"share": 0.1, "decider": ["mean", "median", "blunt"]}
    found = compare(contaminated, measure=tame, better="lower", where=where).squeeze()
    own = tame(0, errors.sel(where))
    assert_allclose(found.tame, np.nanmean(own, axis=1))
    first, second = own[np.argsort(np.nanmean(own, axis=1))[:2]]
    assert found.difference.item() == pytest.approx(np.nanmean(first - second))


@pytest.mark.slow
def test_where_a_decider_always_fails_the_others_are_ranked_without_it(contaminated):
    found = compare(contaminated, measure="rmse", where={"share": 1}).squeeze()
    assert (found.verdict, found.runner_up) == ("median", "mean")
    assert found.contender.values.tolist() == [False, True, False, False]


@pytest.mark.slow
def test_the_change_of_winner_is_the_same_beside_a_decider_that_fails(contaminated):
    beside = solve(contaminated, "share", "mean", "median", measure="rmse")
    assert beside.identical(solve(contaminated, "share", measure="rmse", where={"decider": ["mean", "median"]}))
    assert (beside.before, beside.after) == ("mean", "median")


def test_verdicts_that_go_round_in_a_circle_name_nobody(of_losses):
    """Each pair shares one third of the runs, on which a beats b, b beats c, and c beats a."""
    thirds = np.array([[1, np.nan, 2], [2, 1, np.nan], [np.nan, 2, 1]])
    cube = of_losses((np.repeat(thirds, 64, axis=1) + np.random.default_rng(0).random((3, 192)) / 10)[:, None])
    assert [compare(cube, *pair).verdict.item() for pair in ("ab", "bc", "ca")] == ["a", "b", "c"]
    assert compare(cube).verdict == "tie"
    assert audit(cube).holds_resampled.item() == 0


def test_deciders_without_a_common_run_tie(of_losses):
    halves = np.repeat([[1, np.nan], [np.nan, 2]], 32, axis=1)[:, None]
    found = compare(of_losses(halves)).squeeze()
    assert (found.verdict, found.runs, found.dem.values.tolist()) == ("tie", 0, [1, 2])


@pytest.mark.slow
def test_a_decider_that_is_behind_takes_no_runs_from_the_others(run_spec, run_into):
    spec = contaminated_spec() | {"grid": {"share": [0.1]}, "block_runs": 256}
    deciders = {name: spec["deciders"][name] for name in ("mean", "median")}
    cube = run_spec(spec | {"deciders": deciders})
    before, markers = compare(cube), cube / "demsweep/blocks"
    kept = shutil.copytree(markers, cube.parent / "markers")
    run_into(spec | {"deciders": deciders | {"first": lambda x: 9 + x[1]}}, cube)
    for marker in kept.glob("*.[12]"):
        shutil.copy(marker, markers)
    with pytest.warns(DemsweepWarning, match="unfinished"):
        after = compare(cube)
    assert after.lacks_runs.values.ravel().tolist() == [False, False, True]
    for name in ("verdict", "difference", "stderr", "runs"):
        assert after[name] == before[name]


def test_settings_with_unequal_runs_keep_their_own_values(of_losses):
    losses = np.random.default_rng(0).random((1, 3, RUNS)) + np.array([0, 0.2, 1])[:, None]
    found = compare(of_losses(losses, [RUNS, RUNS, 64]), tune="x").squeeze()
    assert_allclose(found.dem, [*losses[0, :2].mean(axis=1), losses[0, 2, :64].mean()])
    gaps = losses[0, 0] - losses[0, 1]
    assert_allclose([found.difference, found.stderr, found.runs], [gaps.mean(), stats.sem(gaps), RUNS])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_no_mark_contradicts_the_printed_values(of_losses, seed):
    rng, count, points = np.random.default_rng(seed), 3 + seed % 3, 6
    is_hard = rng.random(RUNS) < 0.2
    easy, hard = rng.uniform(0, 1, (count, points, 1)), rng.uniform(0, 6, (count, points, 1))
    losses = np.where(is_hard, hard, easy) + rng.random((count, points, RUNS))
    chances = rng.choice([0, 0, 0.3, 1], (count, points, 1)) * np.where(is_hard, 1, rng.choice([0, 0.2]))
    losses[rng.random(losses.shape) < chances] = np.nan
    cube, names = of_losses(losses), np.array(list("abcde"[:count]))
    for over, gathered in (((), np.asarray), ("x", lambda values: values.mean(axis=-1, keepdims=True))):
        found, values = compare(cube, over=over), gathered(np.nanmean(losses, axis=2))
        contender, level = found.contender.values.reshape(values.shape), 1 - 0.05 / (count * (count - 1) / 2)
        assert_allclose(found.dem.values.reshape(values.shape), values)
        assert_allclose(found.regret.values.reshape(values.shape), values - values.min(axis=0), atol=1e-12)
        assert np.array_equal(stars(cube, over=over).T, contender & (contender.sum(axis=0) == 1))
        pairs = {
            (a, b): compare(cube, *names[[a, b]], over=over, level=level) for a, b in permutations(range(count), 2)
        }
        for point, order in enumerate(values.argsort(axis=0).T):
            first, second = order[:2]
            difference = gathered(np.nanmean(losses[first] - losses[second], axis=1))[point]
            assert found.difference.values.flat[point] == pytest.approx(difference)
            beats = {pair: own.verdict.values.flat[point] == names[pair[0]] for pair, own in pairs.items()}
            is_sure = all(beats[first, other] for other in order[1:])
            assert found.verdict.values.flat[point] == (names[first] if is_sure else "tie")
            inside, outside = np.flatnonzero(contender[:, point]), np.flatnonzero(~contender[:, point])
            assert all(any(beats[a, b] for a in inside) for b in outside)
            if np.isnan(losses[:, point]).any():
                assert values[inside, point].max() < values[outside, point].min(initial=np.inf)
    assert (audit(cube).winner.values.ravel() == names[np.nanmean(losses, axis=2).argmin(axis=0)]).all()


@pytest.mark.slow
def test_the_best_constant_is_judged_on_the_runs_that_failed_too(run_spec):
    def picky(x):
        if x > 1:
            raise ArithmeticError("too large")
        return bool(x > 0.5)

    def world(rng):
        truth = bool(rng.random() < 0.6)
        return rng.normal(2 * truth), truth

    deciders = {"picky": picky, "plain": lambda x: bool(x > 1)}
    cube = run_spec({"runs": 400, "on_error": "record", "world": world, "deciders": deciders})
    found = audit(cube).sel(measure="error_rate")
    share = query(cube, by_truth=True, where={"decider": "plain"}).runs.sel(truth="False").item() / 400
    assert (found.best_constant.item(), found.constant_choice) == (pytest.approx(share), "True")
