"""Intervals cover as they say. Where the outcomes can be listed, coverage is summed exactly rather than sampled."""

from itertools import product

import numpy as np
import pytest
from scipy import stats

from demsweep import Gaussian, compare, exact_dem, query
from tests.support import binary


@pytest.mark.parametrize("level", [0.9, 0.999])
def test_means_cover_at_every_error_rate(stored, level):
    runs, errors = 60, np.arange(61)
    found = query(stored({str(count): 3.0 * (np.arange(runs) < count) for count in errors}), level=level)
    rates = np.concatenate([np.geomspace(1e-4, 0.5, 200), 1 - np.geomspace(1e-4, 0.5, 200)])[:, None]
    chances = stats.binom.pmf(errors, runs, rates)
    for missed in (3 * rates < found.ci_low.values, 3 * rates > found.ci_high.values):
        assert (chances * missed).sum(axis=1).max() <= (1 - level) / 2


@pytest.mark.slow
def test_differences_cover_when_disagreements_are_rare(stored):
    runs, most = 400, 12
    first = {f"a{count}": np.arange(runs) < count for count in range(most)}
    cube = stored(first | {f"b{name[1:]}": losses[::-1] for name, losses in first.items()})
    outcomes = list(product(range(most), repeat=2))
    found = [compare(cube, f"a{a}", f"b{b}") for a, b in outcomes]
    low, high = np.array([(it.ci_low, it.ci_high) for it in found]).T
    for rate_a, rate_b in product(np.array([0.01, 0.3, 1, 2, 3, 4.5]) / runs, repeat=2):
        chances = stats.multinomial.pmf(
            [(a, b, runs - a - b) for a, b in outcomes], runs, [rate_a, rate_b, 1 - rate_a - rate_b]
        )
        assert chances[(low <= rate_a - rate_b) & (rate_a - rate_b <= high)].sum() >= 0.95


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
def test_skewed_losses_are_covered_and_not_by_much_more(stored, weighted):
    rng = np.random.default_rng(1)
    weights = {"run_weight": rng.uniform(0.2, 3, 1500)} if weighted else {}
    found = query(stored({str(it): rng.exponential(size=1500) for it in range(200)}, **weights), level=0.8)
    assert 0.78 <= ((found.ci_low <= 1) & (found.ci_high >= 1)).mean() <= 0.93


def test_a_cell_without_errors_takes_their_size_from_the_spec(run_spec):
    hypotheses = {"H0": {"law": "normal"}, "H1": {"law": "normal", "mean": 8}}
    cube = run_spec(binary(grid={"p": [0.5]}, hypotheses=hypotheses))
    found, pair = query(cube, level=0.95), compare(cube, "ML", "MAP")
    assert (found.dem == 0).all()
    assert (found.ci_high > exact_dem(Gaussian(0, 1), Gaussian(8, 1)).dem).all()
    assert found.ci_high.values == pytest.approx(8 * -np.log(0.025) / 200)
    assert pair.ci_high.item() == -pair.ci_low.item() == pytest.approx(8 * -np.log(0.025) / 200)


def test_without_any_loss_to_go_by_there_is_no_upper_end(stored):
    assert query(stored({"A": [0] * 20}), level=0.95).ci_high == np.inf


@pytest.mark.slow
def test_verdicts_hold_over_whole_sweeps(run_spec):
    """From errors in a third of the runs to errors that no run meets."""
    grid = {"p": [0.05, 0.3, 0.5], "gap": [1, 3, 5, 7, 9]}
    hypotheses = {"H0": {"law": "normal"}, "H1": {"law": "normal", "mean": "gap"}}
    exact = np.zeros((2, 3, 5))
    for (i, p), (j, gap) in product(*map(enumerate, grid.values())):
        exact[:, i, j] = [exact_dem(Gaussian(0, 1), Gaussian(gap, 1), p=p, prior=it).dem for it in (0.5, p)]
    all_covered, each_covered = [], []
    for seed in range(40):
        cube = run_spec(binary(runs=500, seed=seed, grid=grid, hypotheses=hypotheses))
        pair, means = compare(cube, "ML", "MAP", level=0.9), query(cube, level=0.9)
        all_covered.append(((pair.ci_low <= exact[0] - exact[1]) & (exact[0] - exact[1] <= pair.ci_high)).all())
        each_covered.append((means.ci_low <= exact) & (exact <= means.ci_high))
    assert np.mean(all_covered) >= 0.9
    assert np.mean(each_covered) >= 0.9
    assert np.mean(each_covered, axis=0).min() >= 0.8
