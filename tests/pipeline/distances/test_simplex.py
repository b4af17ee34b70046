"""The simplex method's guessed start and its merging of repeats, which must never show in a result."""

import math

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from demsweep.distances import Points, distance, launch
from demsweep.distances.kernels import simplex
from tests.pipeline.distances.test_sets import KINDS, by_pot, close, draw


def weights_of(rng, size):
    """Over 30 powers of ten, and some are 0."""
    return np.where(np.arange(size) % 7 == 3, 0, 10 ** -rng.exponential(4, size).clip(max=30))


@pytest.mark.parametrize("kind", KINDS)
def test_sets_of_random_sizes_and_faint_weights_match_pot(kind):
    rng = np.random.default_rng(0)
    for n, m in rng.integers(2, 100, (25, 2)):
        (x, y), order = draw(kind, rng, n, m, rng.integers(2, 6)), rng.choice([1, 2, 2.5])
        a, b = weights_of(rng, n), weights_of(rng, m)
        assert distance(Points(x, a), Points(y, b), order) == close(by_pot(cdist(x, y), order, a, b), 1e-9), (n, m)


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_a_guess_that_primal_pivots_must_finish_matches_pot(kind):
    assert simplex.DUAL_UP_TO < 900 * 601 < simplex.GUESS_UP_TO
    rng = np.random.default_rng(1)
    # In the first two, dual pivots run out of work on some kinds of set. The last gets none.
    for n, m, order in [(500, 333, 1), (4000, 30, 2), (900, 601, 1)]:
        x, y = draw(kind, rng, n, m, 2)
        assert distance(x, y, order) == close(by_pot(cdist(x, y), order), 1e-9), (n, m)


@pytest.mark.parametrize("order", [1, 2])
def test_distinct_points_with_many_equal_costs_match_pot(order):
    rng = np.random.default_rng(2)
    lattice, corners = np.argwhere(np.ones((12, 12))), np.argwhere(np.ones((2,) * 7))
    for x, y in [(lattice, lattice[:100]), (corners, corners[::3]), (np.eye(60)[:35], np.eye(60)[35:])]:
        for a in (None, rng.integers(1, 4, len(x))):
            assert distance(Points(x, a), y, order) == close(by_pot(cdist(x, y), order, a), 1e-9)


def test_faint_repeats_add_up():
    x = [[0.0, 0.0], *[[1e20, 0.0], [1e20, -0.0]] * 2]
    faint = Points(x, [1, 1e-25, 2e-25, 3e-30, 4e-25])
    assert distance(faint, [[1, 1], [-1, -1]], 2) == close(1e20 * math.sqrt(7.00003e-25), 1e-9)


def test_merging_repeats_sends_no_mass_between_distant_clusters():
    rng = np.random.default_rng(3)
    x, y, a = rng.integers(0, 2, (200, 2)), rng.integers(0, 9, (30, 2)), rng.random(200)
    first = Points([*x, *x[::-1] + 2.0**45], [*a, *a[::-1]])
    assert distance(first, [*y + 2.0**45, *y], 2) == close(by_pot(cdist(x, y), 2, a))


@pytest.mark.parametrize("kind", KINDS)
def test_the_bits_do_not_depend_on_what_the_workspace_held(monkeypatch, kind):
    rng = np.random.default_rng(4)
    pairs, results = [draw(kind, rng, n, m, 3) for n, m in [(7, 6), (17, 9), (33, 49), (150, 3), (81, 65)]], set()
    for litter in (0.0, math.nan, -1e300):
        monkeypatch.setattr(launch, "_allocate", lambda doubles, litter=litter: np.full(doubles, litter))
        results.add(tuple(distance(x, y) for x, y in pairs))
    assert len(results) == 1
