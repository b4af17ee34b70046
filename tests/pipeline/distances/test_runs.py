import enum
import itertools
import pickle

import numpy as np
import pytest
from scipy import stats

from demsweep import InputError, distance, pairwise
from demsweep.distances import METRICS, BadRun, Gaussian, Ground, Metric, Points, against, between_runs


def losses(truths, decisions, name="wasserstein", **options):
    return between_runs(truths, decisions, Metric(name, **options))["distance"]


def random_sets(rng, runs, most, d=2):
    return [rng.uniform(0, 4, (size, d)) if size else [] for size in rng.integers(0, most + 1, runs)]


def best_partial_matching(x, y, cutoff, order):
    """GOSPA's power, its localisation and the number of matches, over all ways to pair some of the points."""
    return min(
        (placing + cutoff**order / 2 * (len(x) + len(y) - 2 * size), placing, size)
        for size in range(min(len(x), len(y)) + 1)
        for rows in itertools.combinations(range(len(x)), size)
        for columns in itertools.permutations(range(len(y)), size)
        for placing in [sum(np.linalg.norm(x[i] - y[j]) ** order for i, j in zip(rows, columns, strict=True))]
    )


@pytest.mark.parametrize("order", [1, 2, 3.5])
def test_ospa_and_gospa_by_brute_force(order):
    rng = np.random.default_rng(0)
    xs, ys = random_sets(rng, 60, 4), random_sets(rng, 60, 4)
    n, m = (np.array(list(map(len, sets))) for sets in (xs, ys))
    power, placing, matches = np.array([best_partial_matching(x, y, 2, order) for x, y in zip(xs, ys, strict=True)]).T
    result = between_runs(xs, ys, Metric("gospa", order, cutoff=2))
    expected = {
        "distance": power ** (1 / order), "localisation": placing, "missed": n - matches, "spurious": m - matches
    }  # fmt: skip
    assert tuple(result) == ("distance", *METRICS["gospa"].outputs)
    for name, values in expected.items():
        np.testing.assert_allclose(result[name], values, rtol=1e-13)
    larger = np.maximum(n, m)
    ospa = ((placing + 2**order * (larger - matches)) / np.maximum(larger, 1)) ** (1 / order)
    np.testing.assert_allclose(losses(xs, ys, "ospa", order=order, cutoff=2), ospa, rtol=1e-13)


@pytest.mark.parametrize(("unit", "order"), [(1e-200, 2), (1e200, 2), (1, 400)])
def test_ospa_with_a_far_cutoff_is_wasserstein(unit, order):
    x, y = np.random.default_rng(1).normal(size=(2, 20, 3)) * unit
    ospa = distance(x, y, order, metric="ospa", cutoff=1e100 * unit)
    assert ospa == pytest.approx(distance(x, y, order), rel=1e-12, abs=0)


def test_forms_of_a_set_of_targets():
    truths = [[1, 5], {5, 1}, Points([1, 5]), [1j, 5j], np.empty((0, 3)), [[0, 0]]]
    decisions = [[5.5], {5.5}, 5.5, [5.5j], [], [[0, 2]]]
    result = between_runs(truths, decisions, Metric("gospa", cutoff=2))
    assert result["distance"].tolist() == [1.5, 1.5, 1.5, 1.5, 0, 2]
    assert result["spurious"].tolist() == [0, 0, 0, 0, 0, 1]
    assert distance([[0, 0]], [[30, 4]], metric="ospa", cutoff=9, ground=Ground([10, 1])) == 5


@pytest.mark.parametrize("items", [0, 1, 2, 9, 40])
def test_orders_by_brute_force(items):
    rng = np.random.default_rng(items)
    truths, decisions = rng.permuted(np.broadcast_to(np.arange(items) * 3 - 5, (2, 20, items)), axis=2)
    places = [[list(t).index(item) for item in d] for t, d in zip(truths, decisions, strict=True)]
    kendall = [sum(a > b for a, b in itertools.combinations(row, 2)) for row in places]
    footrule = [sum(abs(a - b) for a, b in enumerate(row)) for row in places]
    for form in (np.asarray, np.ndarray.tolist, lambda a: a.astype(str), lambda a: a.astype(str).tolist()):
        assert losses(form(truths), form(decisions), "kendall").tolist() == kendall
        assert losses(form(truths), form(decisions), "footrule").tolist() == footrule
    assert losses(truths, decisions.astype(float), "kendall").tolist() == kendall


def test_partition_by_brute_force():
    rng = np.random.default_rng(2)
    truths, decisions = rng.integers(0, rng.integers(1, 5, (2, 80, 1)), (2, 80, 9))
    renamings = np.array(list(itertools.permutations(range(4))))
    expected = (renamings[:, decisions] != truths).sum(axis=2).min(axis=0)
    np.testing.assert_array_equal(losses(truths * 7, np.array(list("wxyz"))[decisions], "partition"), expected)
    assert distance([], [], metric="partition") == 0


@pytest.mark.parametrize("groups", [40, 700])
def test_partition_of_many_groups(groups):
    from scipy.optimize import linear_sum_assignment

    a, b = np.random.default_rng(3).integers(0, [[groups], [groups - 30]], (2, 3 * groups))
    table = stats.contingency.crosstab(a, b).count
    expected = len(a) - table[linear_sum_assignment(-table)].sum()
    assert losses([a, b], [b, a], "partition").tolist() == [expected] * 2


def test_labels():
    truths = [[1, 2, 3], ["a", "b"], [1, "a"], [0, None], np.eye(2), [2**63 + 1, -1], [True, False]]
    decisions = [[1, 3, 2], ["a", "b"], ["1", "a"], [None, None], np.ones((2, 2)), [2**63, -1], [1, 0]]
    assert losses(truths, decisions, "hamming").tolist() == [2, 0, 1, 1, 2, 1, 0]
    assert losses(truths, decisions, "mismatch").tolist() == [1, 0, 1, 1, 1, 1, 0]
    assert losses(["a", "b", True, {1, 2}, [1], []], ["a", "bb", 1, {2, 1}, [1, 2], []], "mismatch").tolist() == [
        0, 1, 0, 0, 1, 0
    ]  # fmt: skip


def test_members_of_an_enumeration_are_names():
    state = enum.Enum("State", {"ON": "on", "UP": "up"}, type=str)
    assert losses([state.ON] * 3, [state.ON, state.UP, "on"], "mismatch").tolist() == [0, 1, 0]
    assert losses([state.ON] * 2, [state.ON, state.UP], "mismatch").tolist() == [0, 1]


def test_a_number_or_vector_is_one_point():
    truths = [1, [0, 0], 1j, [0, 0], [[0], [2]], 0.0, [0, 0], 2**60, [1e200, 0]]
    decisions = [3.5, [3, 4], 3 + 5j, [[3, 4], [0, 1]], [[1], [5]], stats.norm(), Points([[6, 8]]), 2**60 + 1, [0, 0]]
    np.testing.assert_allclose(losses(truths, decisions), [2.5, 5, 5, 3, 2, np.sqrt(2 / np.pi), 10, 1, 1e200])
    assert losses([[0, 0], [0, 0]], [[30, 4], [30j, 4]], ground=Ground([10, 1])).tolist() == [5, 5]
    ground = Ground([2], categorical=[0], mismatch=4)
    assert losses([["a", 0], [7, 0]], [["b", 6], [9, 6]], ground=ground).tolist() == [5, 5]
    assert losses([Gaussian(0, 1), 1], [Gaussian(2, 1), 2], "kl").tolist() == [2, np.inf]


@pytest.mark.parametrize("name", METRICS)
def test_a_run_has_the_same_bits_in_any_batch(name):
    rng, definition = np.random.default_rng(4), METRICS[name]
    f = (lambda r: (r - 1) ** 2 / (r + 1)) if name == "f-divergence" else None
    metric = Metric(name, 2, f=f, cutoff=1.5 if definition.needs_cutoff else None)
    if definition.between_laws or definition.needs_cutoff:
        d = 1 if definition.family == "statistic" else 3
        truths, decisions = ([rng.normal(size=(n, d)) for n in rng.integers(1, 4, 30)] for _ in range(2))
    else:
        truths, decisions = ([rng.permutation(n % 5 + 1) for n in range(30)] for _ in range(2))
    together = between_runs(truths, decisions, metric)
    assert together["distance"].max() <= definition.bound(metric)
    for run, (truth, decision) in enumerate(zip(truths, decisions, strict=True)):
        alone = between_runs(truth[None], decision[None], metric)
        assert {key: values[0] for key, values in alone.items()} == {key: together[key][run] for key in together}
        assert distance(truth, decision, 2, metric=name, f=f, cutoff=metric.cutoff) == pytest.approx(
            alone["distance"][0]
        )
    assert between_runs([], [], metric)["distance"].shape == (0,)


@pytest.mark.parametrize(
    ("name", "good", "bad", "words"),
    [
        ("kendall", [0, 1, 2], [0, 0, 2], r"^\[0, 0, 2\], which is no order of the truth's 3 items. Return each item"),
        ("footrule", [0, 1, 2], [0, 1], "no order"),
        ("kendall", [0, 1], ["0", "1"], "no order"),
        ("hamming", [0, 1], [0], "has shape"),
        ("hamming", [0, 1], ["0", "1"], "is text"),
        ("hamming", [0, 1], [0, np.nan], "not finite"),
        ("partition", [0, 1, 1], [[0], [1, 2]], "not a list of the groups"),
        ("mismatch", "a", 0, "not text"),
        ("mismatch", "a", None, "no name"),
        ("mismatch", True, 0.7, "True or False"),
        ("mismatch", 1, [1], "has shape"),
        ("wasserstein", 1.0, np.nan, "not finite"),
        ("wasserstein", 1.0, 10**400, "no point"),
        ("wasserstein", 1.0, "1", "not made of numbers"),
        ("wasserstein", 1.0, None, "not made of numbers"),
        ("wasserstein", 1.0, [1, 2], "1 point in 2 dimensions"),
        ("wasserstein", 1.0, [], "empty"),
        ("wasserstein", [1, 2], np.ma.masked_equal([1, 2], 2), "masked"),
        ("gospa", [[0, 0]], [0, 0], "2 points in 1 dimension"),
        ("gospa", [[0, 0]], [[0, np.inf]], "not finite"),
        ("gospa", [[0, 0]], [[0, 0], [1]], "no set"),
        ("ospa", [], None, "no set"),
    ],
)
def test_a_bad_decision_is_named(name, good, bad, words):
    with pytest.raises(BadRun, match=words) as caught:
        losses([good] * 4, [good, good, bad, bad], name, cutoff=1 if "ospa" in name else None)
    sent = pickle.loads(pickle.dumps(caught.value))
    assert (sent.index, sent.side, str(sent)) == (2, "decision", str(caught.value))


def test_the_first_bad_run_is_named_whatever_is_wrong_with_later_ones():
    with pytest.raises(BadRun, match="repeats") as caught:
        losses([[0, 1], [0, 0, 1], [0, 1], [1, 1]], [[0, 1], [0], [0, 0], [0, 1]], "kendall")
    assert (caught.value.index, caught.value.side) == (1, "truth")


def test_the_front_door():
    assert pairwise([[0, 1, 2], [2, 1, 0]], np.array([[0, 2, 1]]), metric="kendall").tolist() == [[1], [2]]
    assert pairwise([[], [1]], [[], [1.5, 9]], metric="gospa", cutoff=2).tolist() == [[0, 2], [1, 1.5]]
    with pytest.raises(InputError, match=r"^`b` is \[1, 1\], which is no order .* Give each item once"):
        distance([0, 1], [1, 1], metric="kendall")
    with pytest.raises(InputError, match=r"^ys\[1\] is"):
        pairwise([[0, 1]], [[0, 1], [1, 1]], metric="kendall")
    with pytest.raises(InputError, match="needs `cutoff`"):
        distance([0], [1], metric="ospa")
    with pytest.raises(InputError, match="`cutoff` belongs"):
        distance([0], [1], cutoff=1)
    with pytest.raises(InputError, match="not laws or data sets"):
        against(np.zeros((1, 2, 1)), Gaussian(0, 1), Metric("hamming"))
