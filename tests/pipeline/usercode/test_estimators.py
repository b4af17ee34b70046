"""An estimator in a sweep decides as it does when fitted by hand to the same rows of the user's table."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy.stats import norm
from sklearn.base import BaseEstimator, clone
from sklearn.compose import make_column_transformer
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import demsweep
from demsweep.clusters import ClusterOptions
from demsweep.errors import DemsweepWarning, InputError, SweepError
from demsweep.sweep.gathering import gather
from demsweep.sweep.stages import open_sweep, run_stages
from demsweep.usercode import sandbox
from demsweep_storage.manifest import Slot
from tests.support import binary

RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "cell size": RNG.normal(50, 10, 400).round(1),
        "plan": RNG.choice(["basic", "Plus", "pro"], 400),
        "visits": RNG.integers(1, 8, 400),
    }
)
IS_SPAM = (X["cell size"] + 12 * (X.plan == "Plus") + 9 * (X.visits == 3) + RNG.normal(0, 5, 400) > 56).to_numpy()
Y = np.where(IS_SPAM, "Spam", "ham")
TYPED, NUMBERS = X.astype({"plan": "category"}), X[["cell size", "visits"]]
RUNS = range(256)


class Study:
    """One estimator on one table, decided in this process."""

    def __init__(self, folder, model, x=X, y=Y, **changes):
        x.assign(y=y).to_csv(folder / "table.csv", index=False)
        data = {"table": str(folder / "table.csv"), "label": "y"}
        self.spec = {"runs": len(RUNS), "data": data, "deciders": {"model": model}, "distance": {"metric": "mismatch"}}
        self.problem = gather(self.spec | changes).problem
        scenario = self.problem.scenario
        self.split, self.rows = scenario.split({}), scenario.rows_drawn({}, RUNS)[:, 0]
        self.references = np.setdiff1d(np.arange(len(x)), np.concatenate(self.split.holdout_rows))
        self.scaled = self.split.table.take(np.arange(len(x)))

    def answers(self):
        return decided(self.problem)

    def by_hand(self, model, x, y):
        fitted = clone(model).fit(x.take(self.references, axis=0), y[self.references])
        return fitted.predict(x.take(self.rows, axis=0)).astype(str).tolist()


def decided(problem, runs=RUNS, point=None):
    with sandbox.inline():
        return np.take(problem.scenario.names, problem.cell(point or {}, "model", runs).values["decision"]).tolist()


def encoding(last=None):
    columns = make_column_transformer((OneHotEncoder(), ["plan", "visits"]), remainder="passthrough")
    return make_pipeline(columns, last or LogisticRegression(max_iter=999))


def by_words():
    return make_pipeline(
        FunctionTransformer(lambda x: np.c_[x["plan"] == "Plus", x["cell size"] > 50, x["visits"] == 3]),
        DecisionTreeClassifier(random_state=0),
    )


def boosting(kind, **options):
    return kind(n_estimators=9, n_jobs=1, random_state=0, **options)


class Weighing(BaseEstimator):
    def __init__(self, favourite=1):
        self.favourite = favourite

    def fit(self, x, y):
        self.answer_ = next(label for label in y if label == self.favourite)
        return self

    def predict(self, x):
        return np.full(len(x), self.answer_)


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (LogisticRegression(class_weight={1: 50}), 1 + IS_SPAM),
        (LogisticRegression(class_weight={"Spam": 9}), Y),
        (LogisticRegression(class_weight={True: 9}), IS_SPAM),
        (Weighing(1), 1 + IS_SPAM),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.9), Y),
        (FixedThresholdClassifier(LogisticRegression(), threshold=0.9, pos_label="Spam"), Y),
        (DummyClassifier(strategy="constant", constant=1), 1 + IS_SPAM),
        (LinearSVC(), Y),
        (boosting(LGBMClassifier, verbose=-1), Y),
    ],
    ids=["1 and 2", "words", "truths", "own", "threshold", "positive", "constant", "margins", "lightgbm"],
)
@pytest.mark.filterwarnings("ignore:X does not have valid feature names")
@pytest.mark.slow
def test_a_model_for_arrays_gets_own_labels_with_scaled_codes(tmp_path, model, y):
    study = Study(tmp_path, model, y=y)
    assert study.answers() == study.by_hand(model, study.scaled, y)


@pytest.mark.parametrize(
    "model",
    [
        boosting(XGBClassifier),
        GridSearchCV(DecisionTreeClassifier(random_state=0), {"min_samples_leaf": [99, 9]}, scoring="f1", cv=2),
        LogisticRegression(class_weight={1: 9}),
    ],
    ids=["xgboost", "f1", "weights"],
)
@pytest.mark.slow
def test_a_model_that_needs_positions_gets_them(tmp_path, model):
    study = Study(tmp_path, model)
    wanted = study.by_hand(model, study.scaled, IS_SPAM.astype(int))
    assert study.answers() == [{"0": "ham", "1": "Spam"}[answer] for answer in wanted]


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (encoding(), X),
        pytest.param(by_words(), X, marks=pytest.mark.slow),
        pytest.param(
            HistGradientBoostingClassifier(max_iter=9, categorical_features=["plan"]), X, marks=pytest.mark.slow
        ),
        pytest.param(
            make_pipeline(FunctionTransformer(lambda x: x[["plan"]]), boosting(LGBMClassifier, verbose=-1)),
            TYPED,
            marks=pytest.mark.slow,
        ),
    ],
    ids=["names", "words and units", "named categories", "lightgbm"],
)
def test_a_model_for_frames_gets_the_tables_own_values(tmp_path, model, x):
    study = Study(tmp_path, model)
    assert study.answers() == study.by_hand(model, x, Y)


@pytest.mark.parametrize(
    ("model", "x", "y"),
    [
        (LogisticRegression(), NUMBERS.to_numpy(), Y),
        (LinearSVC(), NUMBERS.iloc[:, ::-1], Y),
        (encoding(), X, Y),
        (boosting(LGBMClassifier, verbose=-1), TYPED, Y),
        (boosting(XGBClassifier, enable_categorical=True), TYPED, IS_SPAM.astype(int)),
    ],
    ids=["array", "other order", "text", "lightgbm", "xgboost"],
)
@pytest.mark.slow
def test_a_frozen_model_decides_as_it_does_on_the_table(tmp_path, model, x, y):
    model.fit(x, y)
    study = Study(tmp_path, FrozenEstimator(model), X if x.shape[1] == 3 else NUMBERS, y)
    assert study.answers() == model.predict(x)[study.rows].astype(str).tolist()


@pytest.mark.slow
def test_a_threshold_around_a_frozen_model(tmp_path):
    model = FixedThresholdClassifier(FrozenEstimator(encoding().fit(X, Y)), threshold=0.9)
    study = Study(tmp_path, model)
    assert study.answers() == study.by_hand(model, X, Y)


@pytest.mark.slow
def test_a_frozen_model_of_other_classes_is_refused(tmp_path):
    model = FrozenEstimator(LogisticRegression().fit(NUMBERS, np.where(IS_SPAM, "Spam", "eggs")))
    with pytest.raises(InputError, match=r"'eggs'.*classes_"):
        Study(tmp_path, model, NUMBERS).answers()


@pytest.mark.slow
def test_a_fitted_model_is_fitted_anew_with_a_note(tmp_path):
    with pytest.warns(DemsweepWarning, match=r"deciders.model: it is fitted already.*FrozenEstimator"):
        study = Study(tmp_path, LogisticRegression().fit(NUMBERS, ~IS_SPAM), NUMBERS)
    assert study.answers() == study.by_hand(LogisticRegression(), study.scaled, Y)


class Shares(Weighing):
    def fit(self, x, y):
        self.labels_, counts = np.unique(y, return_counts=True)
        self.shares_ = counts / len(y)
        self.answer_ = self.labels_[counts.argmax()]
        return self

    def predict_proba(self, x):
        return np.tile(self.shares_, (len(x), 1))


@pytest.mark.slow
def test_probabilities_without_classes_are_in_the_order_of_the_labels(tmp_path):
    study = Study(tmp_path, Shares(), y=np.where(np.arange(400) < 100, "Spam", "ham"))
    with sandbox.inline():
        scores = study.problem.cell({}, "model", range(1)).values["score"]
    assert study.problem.scenario.names == ("ham", "Spam")
    assert np.exp(scores[0]) == pytest.approx([0.75, 0.25])


def on_laws(model, **changes):
    hypotheses = {"quiet": {"law": "normal"}, "loud": {"law": "normal", "mean": 2}}
    return gather({"runs": 64, "hypotheses": hypotheses, "deciders": {"model": model}} | changes).problem


@pytest.mark.parametrize(("threshold", "size"), [(0.05, 1), (0.95, 1), (0.95, 3)])
@pytest.mark.slow
def test_a_threshold_is_on_the_second_hypothesis(threshold, size):
    model = FixedThresholdClassifier(LinearDiscriminantAnalysis(), threshold=threshold, response_method="predict_proba")
    truth = {"loud": {"weight": 1}}
    problem = on_laws({"estimator": model, "training_size": 20_000}, truth=truth, sample_size=size)
    per_point = norm.sf(np.log(threshold / (1 - threshold)) / 2 - 1)
    wanted = per_point if size == 1 else per_point**2 * (3 - 2 * per_point)
    assert decided(problem, range(2048)).count("loud") / 2048 == pytest.approx(wanted, abs=0.035)


@pytest.mark.slow
def test_a_model_that_guesses_guesses_anew():
    first, second = np.reshape(decided(on_laws(DummyClassifier(strategy="uniform"))), (2, -1)) == "loud"
    assert 0.3 < first.mean() < 0.7
    assert 0.3 < (first == second).mean() < 0.7


@pytest.mark.slow
def test_a_model_can_see_the_whole_run():
    def tone(runs, size, rng, height):
        return height * np.cos(np.pi / 4 * np.arange(size)) + rng.normal(size=(runs, size))

    hypotheses = {name: {"law": "simulator", "call": tone, "height": h} for name, h in (("noise", 0), ("tone", 0.5))}
    model = {"estimator": LinearDiscriminantAnalysis(), "whole_run": True}
    problem = on_laws(model, hypotheses=hypotheses, sample_size=64, distance={"metric": "mismatch"})
    with sandbox.inline():
        errors = problem.cell({}, "model", range(2048)).values["distance"].mean()
    assert errors == pytest.approx(norm.sf(0.5 * np.sqrt(32) / 2), abs=0.025)


@pytest.mark.slow
def test_a_model_gets_gaps_or_an_error_with_the_remedy(tmp_path, run_spec):
    gaps = NUMBERS.mask(RNG.random(NUMBERS.shape) < 0.3 * IS_SPAM[:, None])
    model = HistGradientBoostingClassifier(max_iter=9, random_state=0)
    with pytest.warns(DemsweepWarning, match="missing values"):
        study = Study(tmp_path, model, gaps)
    assert study.answers() == study.by_hand(model, study.scaled, Y)
    assert np.array_equal(np.isnan(study.scaled), gaps.isna())
    with pytest.warns(DemsweepWarning), pytest.raises(SweepError, match="SimpleImputer"):
        run_spec(study.spec | {"deciders": {"plain": LogisticRegression()}})


@pytest.mark.slow
def test_cells_of_the_first_revision_are_not_mixed_with_others(tmp_path, run_into, client):
    threshold = FixedThresholdClassifier(LogisticRegression(), threshold=0.5001)
    spec = binary(runs=64, grid={"p": [0.5], "r": [1]}, deciders={"plain": LogisticRegression(), "cut": threshold})
    cube = tmp_path / "cube.zarr"
    with open_sweep(cube, gather(spec), ClusterOptions(scheduler=client)) as sweep:
        run_stages(sweep, progress=False)
        manifest = sweep.writer.cube.manifest
        sweep.writer.void({block: {Slot("distance", 0)} for block in manifest.blocks()})
        sweep.writer.grow(replace(manifest, recipe=manifest.recipe | {"revision": 1}))
    for grow in (
        lambda: demsweep.resume(cube, scheduler=client, progress=False),
        lambda: run_into(spec | {"runs": 128}, cube),
    ):
        with pytest.raises(InputError, match=r"redo=\['cut'\]") as caught:
            grow()
        assert "plain" not in str(caught.value)
    run_into(spec | {"runs": 128}, cube, redo=["cut"])
    assert demsweep.open(run_into(spec | {"runs": 192}, cube)).sizes["run"] == 192
