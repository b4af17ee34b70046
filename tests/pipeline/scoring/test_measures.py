"""Probabilities as deciders, and `Ranking.measure`."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from demsweep.errors import DemsweepWarning, InputError
from demsweep.scoring import score

pytestmark = pytest.mark.filterwarnings("ignore::demsweep.errors.DemsweepWarning")

NAMES = np.array(["cat", "dog", "eel", "fox", "gnu", "hen", "ibis"])


def models(classes, runs=240, seed=0):
    """Three models that see the true log-probabilities through noise and are too sure, and the true labels."""
    rng = np.random.default_rng(seed)
    logits = 2 * rng.normal(size=(runs, classes))
    truth = NAMES[(logits + rng.gumbel(size=logits.shape)).argmax(axis=1)]
    stated = {f"m{noise}": softmax(1.5 * logits + noise * rng.normal(size=logits.shape), axis=1) for noise in (1, 2, 3)}
    return {name: pd.DataFrame(values, columns=NAMES[:classes]) for name, values in stated.items()}, truth


def by_the_book(name, truth, frame):
    decided, is_binary = frame.idxmax(axis=1), frame.shape[1] == 2
    if name == "auc":
        areas = [metrics.roc_auc_score(truth == label, frame[label]) for label in frame]
        return np.mean(areas[is_binary:])
    if name == "calibration":
        gaps = (decided == truth) - frame.max(axis=1)
        return gaps.groupby(pd.cut(frame.max(axis=1), np.arange(11) / 10)).sum().abs().sum() / len(truth)
    if name in ("accuracy", "cost"):
        return np.mean((decided == truth) == (name == "accuracy"))
    options = {"pos_label": "dog"} if is_binary else {"average": "macro"}
    return getattr(metrics, f"{name}_score")(truth, decided, zero_division=0, **options)


MEASURES = ("accuracy", "f1", "precision", "recall", "auc", "calibration", "cost")
FRAMES, TRUTH = models(3)
FEW = np.where(np.arange(240) < 40, TRUTH, None)


@pytest.mark.parametrize("classes", [2, 3])
def test_with_all_labels_each_measure_is_the_textbook_one(classes):
    frames, truth = models(classes)
    ranking = score(decisions=frames, truth=truth)
    for name in MEASURES:
        table = ranking.measure(name)
        assert table.columns.tolist() == ["decider", name, "low", "high"]
        wanted = [by_the_book(name, truth, frames[decider]) for decider in table.decider]
        assert table[name].tolist() == pytest.approx(wanted, abs=1e-12)
        assert ((table.low < table[name]) & (table[name] < table.high)).all()


def test_ties_and_tiny_differences_count_in_auc_as_in_scikit_learn():
    frames, truth = models(2)
    for second in (frames["m2"].dog.round(1), 1 - 1e-10 * frames["m2"].cat):
        table = score(decisions={"m": pd.DataFrame({"cat": 1 - second, "dog": second})}, truth=truth).measure("auc")
        assert table.auc[0] == pytest.approx(metrics.roc_auc_score(truth, second), abs=1e-12)


def test_one_class_and_costs_of_ones_own():
    ranking, decided = score(decisions={"m": FRAMES["m2"]}, truth=TRUTH), FRAMES["m2"].idxmax(axis=1)
    assert ranking.measure("f1", positive="eel").f1[0] == pytest.approx(
        metrics.f1_score(TRUTH == "eel", decided == "eel")
    )
    costs = pd.DataFrame([[0, 1, 2], [7, 0, 1], [3, 4, -1]], NAMES[:3], NAMES[:3])
    wanted = np.mean([costs.loc[pair] for pair in zip(TRUTH, decided, strict=True)])
    for form in (costs.iloc[::-1, ::-1], costs.to_numpy()):
        assert ranking.measure("cost", cost=form).cost[0] == pytest.approx(wanted)


@pytest.mark.parametrize(
    "decisions",
    [
        {name: frame.iloc[:, ::-1] for name, frame in FRAMES.items()},
        pd.concat(FRAMES, axis=1),
        pd.concat([frame.add_prefix(f"{name}:") for name, frame in FRAMES.items()], axis=1),
        FRAMES | {"m3": FRAMES["m3"][::-1]},
    ],
    ids=["columns reversed", "two levels", "named columns", "rows reversed"],
)
def test_every_layout_of_probabilities_gives_the_same(decisions):
    tables = (score(decisions=each, truth=FEW).measure("auc") for each in (decisions, FRAMES))
    pd.testing.assert_frame_equal(*tables)


def test_columns_of_zeros_and_ones_are_probabilities_only_if_they_sum_to_one():
    table = pd.DataFrame({"tree:0": [1, 0, 1], "tree:1": [0, 1, 0], "llama:8b": [0, 1, 1], "llama:70b": [0, 1, 0]})
    errors = score(decisions=table, truth=[0, 1, 1]).table.set_index("decider").dem
    assert errors.to_dict() == pytest.approx({"llama:8b": 0, "llama:70b": 1 / 3, "tree": 1 / 3})


def test_a_decider_without_probabilities_has_no_auc():
    ranking = score(decisions=FRAMES | {"plain": FRAMES["m2"].idxmax(axis=1)}, truth=FEW)
    assert ranking.measure("auc").set_index("decider").auc.isna().to_dict() == {
        "plain": True,
        **dict.fromkeys(FRAMES, False),
    }
    assert ranking.measure("f1").notna().all(axis=None)


def test_an_estimators_probabilities_are_used_unasked(plant):
    points, labels = plant.reference[list("pqrs")], plant.reference.label
    logistic, margin = LogisticRegression().fit(points, labels), LinearSVC().fit(points, labels)
    frame = pd.DataFrame(logistic.predict_proba(plant.data), columns=logistic.classes_)
    data = plant.data.assign(half=np.arange(600) // 300)
    deciders = {"fitted": logistic, "frame": frame, "margin": margin}
    ranking = score(data, plant.reference, deciders, label="label", truth=plant.truth, ignore=["half"])
    areas = ranking.measure("auc", by="half").query("half == 1").set_index("decider").auc
    wanted = metrics.roc_auc_score(plant.truth[300:], frame[300:], multi_class="ovr")
    assert areas[["fitted", "frame", "margin"]].tolist() == pytest.approx([wanted, wanted, np.nan], 1e-4, nan_ok=True)


@pytest.mark.filterwarnings("error::demsweep.errors.DemsweepWarning")
def test_probabilities_past_the_limit_are_never_dropped_in_silence(plant, monkeypatch):
    points, labels = plant.reference[list("pqrs")], plant.reference.label
    logistic, margin = LogisticRegression().fit(points, labels), LinearSVC().fit(points, labels)
    frame = pd.DataFrame(logistic.predict_proba(plant.data), columns=logistic.classes_)
    monkeypatch.setattr("demsweep.scoring.probabilities.MAX_PROBABILITIES", frame.size)

    def with_auc(**deciders):
        ranking = score(plant.data, plant.reference, deciders, label="label", truth=plant.truth)
        return ranking.measure("auc").dropna().decider.tolist()

    # Deciders that have no probabilities take up no room.
    assert with_auc(fitted=logistic, margin=margin, plain=plant.decisions.blur1) == ["fitted"]
    with pytest.warns(DemsweepWarning, match="3,600 .* limit is 1,800.* decisions of 'fitted' .*fewer") as caught:
        assert with_auc(fitted=logistic, frame=frame) == ["frame"]
    assert [warning.filename for warning in caught] == [__file__]
    with pytest.raises(InputError, match=r"3,600 probabilities, and the limit is 1,800\. Use a sample"):
        with_auc(frame=frame, again=frame)


def test_slices_are_sorted_keep_their_type_and_add_up():
    months = pd.Series(
        pd.to_datetime(["2024-03-01", "2024-01-01", "2024-02-01"]).take(np.arange(240) % 5 % 3), name="month"
    )
    ranking = score(decisions=FRAMES | {"month": months}, truth=FEW, ignore=["month"])
    table, overall = ranking.measure("accuracy", by="month"), ranking.table.set_index("decider")
    assert table.columns.tolist() == ["decider", "month", "accuracy", "low", "high"]
    assert table.month.unique().tolist() == sorted(set(months))
    weighted = (table.accuracy * table.month.map(months.value_counts(normalize=True))).groupby(table.decider).sum()
    assert weighted.to_dict() == pytest.approx(overall.accuracy.to_dict())
    pd.testing.assert_frame_equal(ranking.measure("accuracy", by=months), table)
    np.testing.assert_array_equal(ranking.measure("accuracy").low, overall.accuracy_low)


def test_labels_show_a_slice_in_which_all_deciders_fail_alike():
    rng = np.random.default_rng(0)
    truth, period = rng.integers(2, size=1200), np.arange(1200) % 4
    shared = rng.random(1200) < np.where(period == 3, 0.4, 0.02)
    decisions = pd.DataFrame({name: truth ^ shared ^ (rng.random(1200) < 0.05) for name in "abc"})
    table = score(decisions=decisions, truth=np.where(np.arange(1200) < 240, truth, np.nan)).measure(
        "accuracy", by=period
    )
    true = decisions.eq(truth, axis=0).groupby(period).mean().stack()[list(zip(table.by, table.decider, strict=True))]
    assert ((table.low <= true.values) & (true.values <= table.high)).all()
    assert np.abs(table.accuracy - true.values).max() < 0.1


@pytest.mark.parametrize(
    ("decider", "message"),
    [
        (100 * FRAMES["m1"], "position 0: the probabilities of 'm' are .* sum to 1"),
        (FRAMES["m1"].mask(FRAMES["m1"] > 0.99), "sum to 1"),
        (FRAMES["m1"].assign(note="x"), "only probabilities"),
        (FRAMES["m1"].set_axis(["cat", "dog", "dog"], axis=1), "name a class twice"),
        (FRAMES["m1"].to_numpy(), "columns=classes"),
        (FRAMES["m1"].set_axis(range(3), axis=1), "Name the classes alike"),
    ],
)
def test_bad_probabilities_are_named(decider, message):
    with pytest.raises(InputError, match=message):
        score(decisions={"m": decider}, truth=TRUTH)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("recal", {}, "Did you mean 'recall'"),
        ("auc", {}, "needs probabilities"),
        ("f1", {"positive": "yak"}, "no class 'yak'"),
        ("f1", {"cost": [[0]]}, "goes with the measure cost"),
        ("cost", {"cost": [[0, 1], [1, 0]]}, "a row for each truth"),
        ("f1", {"by": "site"}, "no column 'site'"),
        ("f1", {"by": FEW}, "is missing"),
    ],
)
def test_bad_questions_are_named(name, options, message):
    with pytest.raises(InputError, match=message):
        score(decisions={"m": FRAMES["m1"].idxmax(axis=1)}, truth=TRUTH).measure(name, **options)


def test_agreement_does_not_pass_for_accuracy():
    ranking = score(decisions=FRAMES)
    for table in (ranking.table, ranking.by_class()):
        assert table.accuracy.isna().all()
        assert table.agreement.between(0, 1).all()
    with pytest.raises(InputError, match="agreement does not show it"):
        ranking.measure("accuracy")


@pytest.mark.slow
@pytest.mark.parametrize(("classes", "labels"), [(2, 40), (7, 40), (2, 300)])
def test_intervals_cover_the_source(classes, labels):
    frames, truth = models(classes, 30_000, seed=99)
    true = {name: {model: by_the_book(name, truth, frame) for model, frame in frames.items()} for name in MEASURES}
    covered = {name: [] for name in MEASURES}
    for seed in range(15):
        frames, truth = models(classes, 300, seed)
        ranking = score(decisions=frames, truth=np.where(np.arange(300) < labels, truth, None))
        for name in MEASURES:
            table = ranking.measure(name)
            covered[name] += table.decider.map(true[name]).between(table.low, table.high).tolist()
    assert min(map(np.mean, covered.values())) >= 0.85
    assert np.mean([*covered.values()]) >= 0.9


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::demsweep.DemsweepWarning")
def test_auc_covers_where_no_decider_knows_a_class():
    from scipy.special import softmax
    from sklearn.metrics import roc_auc_score

    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=600)
    evidence = 5 * np.eye(4)[labels, :3] + 2 * rng.normal(size=(600, 3)) * (labels == 3)[:, None]
    stated = {name: pd.DataFrame(softmax(evidence + rng.normal(size=(600, 3)), axis=1)) for name in "abc"}
    right = roc_auc_score(labels, np.column_stack([stated["a"], np.zeros(600)]), multi_class="ovr")
    covered = []
    for seed in range(10):
        truth = np.where(rng.permutation(600) < 60, labels, np.nan)
        row = score(decisions=stated, truth=truth, seed=seed).measure("auc").set_index("decider").loc["a"]
        covered.append(row.low <= right <= row.high)
    assert sum(covered) >= 9


def test_a_measure_of_one_class_names_it():
    ranking = score(decisions={"a": ["ok", "ok", "fraud", "ok"]}, truth=["ok", "fraud", "fraud", "ok"])
    for positive, named, recall in ((None, "ok", 1.0), ("fraud", "fraud", 0.5)):
        table = ranking.measure("recall", positive=positive)
        assert (table.attrs["positive"], table.recall.item()) == (named, recall)
