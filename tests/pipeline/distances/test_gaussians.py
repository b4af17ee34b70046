import math

import mpmath
import numpy as np
import pytest
from scipy import stats

from demsweep.distances import Gaussian, Ground, Mixture, Points, distance


def bures(first, second):
    """The textbook formula, with enough digits to survive its cancellation."""
    with mpmath.workdps(150):
        a, b = mpmath.matrix(first.tolist()), mpmath.matrix(second.tolist())
        values, vectors = mpmath.eigsy(a)
        root = vectors * mpmath.diag([mpmath.sqrt(max(value, 0)) for value in values]) * vectors.T
        shared = sum(mpmath.sqrt(max(value, 0)) for value in mpmath.eigsy(root * b * root)[0])
        return float(mpmath.sqrt(sum(a[k, k] + b[k, k] for k in range(len(first))) - 2 * shared))


def covariance(rng, d, rank):
    rows = rng.integers(-4, 5, (rank, d)).astype(float)
    return rows.T @ rows


def spread_distance(first, second):
    return distance(Gaussian(0, first), Gaussian(0, second), 2)


@pytest.mark.parametrize("ranks", [(9, 9), (2, 9), (1, 1), (3, 2), (0, 4)])
@pytest.mark.parametrize("unit", [1, 2.0**-900, 2.0**900])
def test_any_rank_in_any_units(ranks, unit):
    rng = np.random.default_rng(sum(ranks))
    first, second = (covariance(rng, 5, rank) for rank in ranks)
    expected = pytest.approx(bures(first, second) * math.sqrt(unit), rel=1e-12, abs=0)
    assert spread_distance(first * unit, second * unit) == expected
    assert spread_distance(second * unit, first * unit) == expected


@pytest.mark.parametrize("rank", [2, 8])
@pytest.mark.parametrize("gap", [2.0**-15, 2.0**-30])
def test_nearly_equal_covariances(rank, gap):
    first = covariance(np.random.default_rng(1), 4, rank)
    assert spread_distance(first, first * (1 + gap)) == pytest.approx(bures(first, first * (1 + gap)), rel=0, abs=2e-14)
    assert spread_distance(first, first) == 0


def test_a_huge_shared_variance_does_not_blur_the_others():
    rng = np.random.default_rng(2)
    first, second = covariance(rng, 4, 8), covariance(rng, 4, 8)
    first[1, :] = first[:, 1] = second[1, :] = second[:, 1] = 0
    first[1, 1] = second[1, 1] = 1e24
    assert spread_distance(first, second) == pytest.approx(bures(first, second), rel=1e-12)


def test_a_singular_covariance_as_numpy_estimates_it():
    x = np.random.default_rng(3).normal(size=(10, 60))
    cov = np.cov(x.T)
    assert spread_distance(cov, 4 * cov) == pytest.approx(math.sqrt(np.trace(cov)), rel=1e-7)
    assert spread_distance(cov.astype(np.float32), 4 * cov) == pytest.approx(math.sqrt(np.trace(cov)), rel=1e-3)


def test_the_forms_of_a_covariance_agree():
    other = Gaussian([4, 4], 1)
    for law in (Gaussian([1, 0], 9), Gaussian([1, 0], [9, 9]), stats.multivariate_normal([1, 0], 9 * np.eye(2))):
        assert distance(law, other, 2) == pytest.approx(math.sqrt(25 + 8))


def test_a_shift_is_its_length_at_any_order():
    assert distance(
        Gaussian([0, 0], [[2, 1], [1, 2]]), Gaussian([3e200, 4e200], [[2, 1], [1, 2]]), 1.5
    ) == pytest.approx(5e200)


def test_a_ground_is_a_change_of_coordinates():
    rng = np.random.default_rng(4)
    first, second, cov = (covariance(rng, 3, 7) for _ in range(3))
    whiten, mean = np.linalg.inv(np.linalg.cholesky(cov)), np.array([1.0, 2, 3])
    expected = math.hypot(np.linalg.norm(whiten @ mean), bures(whiten @ first @ whiten.T, whiten @ second @ whiten.T))
    assert distance(Gaussian(mean, first), Gaussian(0, second), 2, ground=Ground(cov=cov)) == pytest.approx(expected)
    assert distance(Gaussian([0, 8], [1, 4]), Gaussian([0, 0], [1, 64]), 2, ground=Ground([1, 2])) == pytest.approx(5)


def test_one_point_against_a_mixture():
    mixture = Mixture([Gaussian([1, 1], [[2, 1], [1, 3]]), Points([[0, 2], [4, 0]], [3, 1])], [1, 3])
    assert distance([[0, 0]], mixture, 2) == pytest.approx(math.sqrt((2 + 5) / 4 + (3 * 4 + 16) / 4 * 3 / 4))
