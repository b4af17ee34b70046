import numpy as np
import pytest
from scipy import stats

from demsweep.distances import Gaussian, Ground, Points, distance, pairwise
from demsweep.errors import InputError


def one_by_one(xs, ys, order=1, **options):
    return np.array([[distance(x, y, order, **options) for y in ys] for x in xs])


@pytest.mark.parametrize("shape", [(20,), (20, 1), (1, 3), (20, 3), (80, 2)])
def test_arrays_of_sets(shape):
    xs, ys = (np.random.default_rng(count).normal(size=(count, *shape)) for count in (3, 4))
    np.testing.assert_array_equal(pairwise(xs, ys, 2), one_by_one(xs, ys, 2))
    np.testing.assert_array_equal(pairwise(xs, xs).diagonal(), 0)


@pytest.mark.parametrize("d", [1, 2])
@pytest.mark.parametrize("options", [{}, {"metric": "hausdorff"}, {"metric": "total-variation"}, {"ground": "scaled"}])
def test_lists_of_any_sizes_and_weights(d, options):
    rng = np.random.default_rng(0)
    options = {"ground": Ground([3] * d)} if "ground" in options else options
    sets = [rng.normal(size=(n, d)) for n in (1, 5, 5, 17, 70, 2)]
    sets += [Points(x, rng.random(len(x))) for x in sets[1:4]]
    np.testing.assert_array_equal(pairwise(sets, sets[::-1], **options), one_by_one(sets, sets[::-1], **options))


def test_the_best_subset_among_sets_of_any_sizes():
    sets = [np.random.default_rng(n).normal(size=(n, 2)) for n in (1, 5, 17, 70, 40)]
    np.testing.assert_array_equal(
        pairwise(sets, sets[1:], unequal="subset"), one_by_one(sets, sets[1:], unequal="subset")
    )


def test_laws_among_sets():
    operands = [[0, 1], stats.expon(), Gaussian(0, 1), np.array([2**60 + 1, 2**60])]
    np.testing.assert_array_equal(pairwise(operands, iter(operands)), one_by_one(operands, operands))


def test_threads_change_no_bit():
    xs = np.random.default_rng(1).normal(size=(30, 64, 2))
    np.testing.assert_array_equal(pairwise(xs, xs + 1, threads=3), pairwise(xs, xs + 1))


@pytest.mark.slow
def test_a_cluster_changes_no_bit():
    from distributed import Client, LocalCluster

    xs = np.random.default_rng(2).normal(size=(23, 20, 1))
    ys = [*xs[:7] + 1, stats.norm(), Points([1, 2], [1, 3])]
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        np.testing.assert_array_equal(pairwise(xs, ys, client=client), pairwise(xs, ys))
        with pytest.raises(InputError, match="dimensions"):
            pairwise(xs, [np.ones((2, 2))], client=client)


def test_an_empty_collection_gives_an_empty_table():
    assert pairwise([], [[1, 2]]).shape == (0, 1)


@pytest.mark.parametrize(
    ("xs", "options", "message"),
    [
        ([[1, 2], [np.nan]], {}, r"xs\[1\]: There is nan"),
        (np.array([[1, np.inf]]), {}, r"inf at index \[0, 1\] in `xs`"),
        ([[1], [[1, 2]]], {}, "2 and 1 dimensions"),
        (Gaussian(0, 1), {}, "must be a list of operands"),
        ([[1]], {"threads": 0}, "`threads` must be"),
    ],
)
def test_bad_input_is_located(xs, options, message):
    with pytest.raises(InputError, match=message):
        pairwise(xs, [[0]], **options)
