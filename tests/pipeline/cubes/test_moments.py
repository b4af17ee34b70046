import numpy as np
import pytest

from demsweep.cubes.moments import mean_and_stderr, merge_all, summarise


def in_blocks(values, length, weights=None):
    def cut(array):
        return np.append(array, np.full(-len(array) % length, np.nan)).reshape(-1, length)

    done = np.clip(len(values) - np.arange(0, len(values), length), 0, length)
    rows = zip(cut(values), done, cut(np.ones(len(values)) if weights is None else weights), strict=True)
    summaries = [summarise(x[None], n[None], None if weights is None else w[None])[0] for x, n, w in rows]
    return [float(it) for it in mean_and_stderr(merge_all(np.array(summaries)))]


@pytest.mark.parametrize("seed", range(12))
def test_any_blocks_give_the_same_bits_and_the_direct_formula(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.integers(2, 700))
    values = rng.choice([0, 1e6]) + rng.exponential(size=count)
    weights = rng.uniform(0.1, 9, count) if seed % 2 else None
    w = np.ones(count) if weights is None else weights
    mean = np.average(values, weights=w)
    stderr = np.sqrt(np.sum((w * (values - mean)) ** 2) * count / (count - 1)) / w.sum()
    results = [in_blocks(values, length, weights) for length in (16, 64, 1024)]
    assert results[0] == results[1] == results[2] == pytest.approx([mean, stderr], rel=1e-9)


@pytest.mark.parametrize("seed", range(4))
def test_rare_losses_among_long_stretches_of_zeros_give_the_direct_formula_in_any_blocks(seed):
    rng = np.random.default_rng(seed)
    values = np.zeros(int(rng.integers(5000, 9000)))
    values[rng.choice(len(values), 4, replace=False)] = [*rng.exponential(size=3), np.nan]
    counted = values[~np.isnan(values)]
    results = [in_blocks(values, length) for length in (16, 1024, 16384)]
    expected = [counted.mean(), counted.std(ddof=1) / np.sqrt(len(counted))]
    assert results[0] == results[1] == results[2] == pytest.approx(expected, rel=1e-9)


def test_a_constant_has_no_error_at_all():
    assert in_blocks(np.full(1001, 0.1), 64) == [0.1, 0]


@pytest.mark.parametrize("place", [0, 17, 99])
def test_one_infinite_loss_makes_the_mean_infinite(place):
    mean, stderr = in_blocks(np.where(np.arange(100) == place, np.inf, 1.0), 16)
    assert mean == np.inf
    assert np.isnan(stderr)


def test_one_run_has_a_mean_and_no_error():
    mean, stderr = in_blocks(np.array([3.0]), 16)
    assert mean == 3
    assert np.isnan(stderr)


def test_summarising_a_single_leaf_leaves_its_values_alone():
    values = np.arange(16.0)[None]
    assert summarise(values, np.array([16]))[0, 2] == 7.5
    assert values.tolist() == [list(range(16))]


@pytest.mark.parametrize("extremes", [[np.inf], [-np.inf], [-np.inf, -np.inf], [np.inf, -np.inf]])
@pytest.mark.parametrize("gap", [1, 40])
def test_infinite_losses_give_the_mean_that_numpy_gives(extremes, gap):
    losses = np.random.default_rng(0).normal(size=64)
    losses[3 + gap * np.arange(len(extremes))] = extremes
    mean, stderr = mean_and_stderr(summarise(losses[None], np.array([64])))
    np.testing.assert_equal([mean[0], stderr[0]], [sum(extremes), np.nan])
