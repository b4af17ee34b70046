"""Asking a fitted classifier of scikit-learn's kind for decisions. Sweeps and `score` both do it here.

The work is in matching a model to the study. Its labels, which may be spelled otherwise or be 0, 1, 2, ..., are mapped
to positions in the study's list of classes, and the columns that it was fitted to are mapped to the table's.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError, suggest

if TYPE_CHECKING:
    import pandas as pd

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]

GAP_REMEDY = (
    "The table has missing values, which a decider gets as they are. Put sklearn.impute.SimpleImputer before it in a "
    "pipeline, or use a model that takes NaN, such as HistGradientBoostingClassifier."
)


@dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted model, with the mapping from its labels to the study's classes."""

    model: Any
    count: int
    """The number of the study's classes."""
    position: Callable[[Any], int]
    """The function from one of the model's labels to its class's position."""
    order: list[int] | None
    """The class of each column of its probabilities or margins, if that is known."""

    def predict(self, x: Any) -> Ints:
        """The class of each row of x, as a position among the classes."""
        answers = np.asarray(self.model.predict(x)).reshape(-1)
        if len(answers) != len(x):
            raise InputError(f"predict returned {len(answers):,} answers in place of {len(x):,}. Return one for each.")
        distinct, codes = np.unique(answers.astype(str) if answers.dtype == object else answers, return_inverse=True)
        return np.array([self.position(answer) for answer in distinct.tolist()])[codes]

    def chances(self, x: Any) -> Floats | None:
        """The probabilities (points, classes), or None if the model gives none.

        A class that it does not know gets 0.
        """
        if (order := self.order) is None or not hasattr(self.model, "predict_proba"):
            return None
        probabilities = np.asarray(self.model.predict_proba(x), float)
        if probabilities.shape != (len(x), len(order)) or not (probabilities >= 0).all():
            raise InputError(f"predict_proba gave no {len(order)} probabilities for each point. Correct the estimator.")
        chances = np.zeros((len(x), self.count))
        for column, class_index in enumerate(order):
            chances[:, class_index] += probabilities[:, column]
        return chances

    def margins(self, x: Any) -> Floats | None:
        """The model's `decision_function` as (points, classes), or None if it has none with a column for each class."""
        model, order = self.model, self.order
        by_pairs = getattr(model, "decision_function_shape", "") == "ovo"
        if order is None or by_pairs or not hasattr(model, "decision_function"):
            return None
        values = np.asarray(model.decision_function(x), float)
        values = np.stack([-values / 2, values / 2], axis=1) if values.ndim == 1 else values
        has_all_classes = values.shape == (len(x), self.count) and len(set(order)) == self.count
        return values[:, np.argsort(order)] if has_all_classes else None

    def has_own_rule(self, x: Any) -> bool:
        """Whether `predict` departs on these points from picking the likeliest class, as with a tuned threshold."""
        if (chances := self.chances(x)) is None:
            return True
        answers = self.predict(x)
        guesses = not np.ptp(chances) and np.ptp(answers) > 0
        return bool(guesses or (chances[np.arange(len(answers)), answers] < chances.max(axis=1) - 1e-6).any())

    def decide(self, x: Any, size: int, *, own_rule: bool) -> tuple[Ints, Floats | None]:
        """The decisions on runs of `size` consecutive rows, and their summed log probabilities if there are any.

        On one point the decision is `predict`. A run takes its likeliest class, or, for a model with a rule of its
        own, the commonest of its points' answers.
        """
        shape, scores = (-1, size, self.count), None
        if (chances := self.chances(x)) is not None:
            # A tree gives probabilities of 0. Clipping keeps their logs finite, so one point cannot veto a class.
            logs = np.log(np.maximum(chances, np.finfo(float).tiny)).reshape(shape)
            scores = np.einsum("rpc->rc", logs)  # the sum over each run's points, and much quicker than `sum`
            if size > 1 and not own_rule:
                return scores.argmax(axis=1), scores
        votes = (self.predict(x)[:, None] == np.arange(self.count)).reshape(shape).sum(axis=1)
        leading = votes == votes.max(axis=1, keepdims=True)
        return np.where(leading, 0 if scores is None else scores, -np.inf).argmax(axis=1), scores


def as_fitted(model: Any, classes: Sequence[str], *, ordered: bool = False) -> Classifier:
    """The `Classifier` for a model that the user fitted.

    `ordered` says that the user also chose the order of the classes.
    """
    by_position = answers_by_position(model, classes)
    if by_position and not ordered and not sorts_alike(classes):
        raise InputError(
            f"Its classes_ are numbers, and it is not clear which of {', '.join(classes[:30])} each stands for, as "
            "their order depends on case. Fit it on the labels themselves, or write them all in one case."
        )

    def position(label: Any) -> int:
        if (index := class_named(label, classes)) is not None and not by_position:
            return index
        if label in range(len(classes)) and (by_position or (ordered and not hasattr(model, "classes_"))):
            return int(label)
        hint = suggest(str(label), classes)
        raise InputError(f"{label!r}, among its answers or its classes_, is not a class that is known here. {hint}")

    labels = getattr(model, "classes_", range(len(classes)) if ordered else None)
    order = None if labels is None else [*map(position, np.asarray(labels).tolist())]
    return Classifier(model, len(classes), position, order)


def answers_by_position(model: Any, classes: Sequence[str]) -> bool:
    """Whether a model was fitted on 0, 1, 2, ... in place of the labels, as XGBoost has to be."""
    labels = np.asarray(getattr(model, "classes_", ())).tolist()
    return labels == list(range(len(classes))) and any(class_named(label, classes) is None for label in labels)


def class_named(label: Any, classes: Sequence[str]) -> int | None:
    """The position of the class that a model's label names, however it is spelled, or None."""
    if str(label) in classes:
        return classes.index(str(label))
    from demsweep.tables import match_label

    return match_label(label, classes)


def typed_labels(texts: Sequence[str]) -> NDArray[Any]:
    """Labels or categories with the type that pandas would read them as: integers, booleans or text."""
    if all(re.fullmatch(r"-?(0|[1-9][0-9]{0,17})", text) for text in texts):
        return np.array([int(text) for text in texts])
    if len({text.lower() for text in texts} & {"false", "true"}) == len(texts):
        return np.array([text.lower() == "true" for text in texts])
    return np.array(texts, object)


def sorts_alike(names: Sequence[str]) -> bool:
    """Whether scikit-learn, given these names as labels, would put them in this order."""
    return bool((np.argsort(typed_labels(names)) == np.arange(len(names))).all())


def own_values(codes: Floats, levels: Sequence[str]) -> NDArray[Any]:
    """A categorical column's codes, with NaN for a gap, as the values that they stand for."""
    values, gaps = typed_labels(levels), np.isnan(codes)
    if values.dtype == object and not any(re.match(r"0\d", level) for level in levels):
        with suppress(ValueError):
            values = values.astype(float)
    if gaps.any():
        values = np.append(values.astype(object) if values.dtype == bool else values, np.nan)
    return values[np.where(gaps, -1, codes).astype(np.intp)]


def columns_wanted(model: Any, columns: Sequence[str]) -> dict[str, str] | None:
    """The table's name for each column that the model was fitted to, if it was fitted to a data frame."""
    fitted = getattr(model, "feature_names_in_", None)
    names = [] if fitted is None else [str(name) for name in fitted]
    # LightGBM makes names up for an array, and writes spaces as underscores.
    if not names or (names == [f"Column_{j}" for j in range(len(names))] and names[0] not in columns):
        return None
    by_bare_name = {re.sub(r"[\s_]", "", name).casefold(): name for name in columns}
    wanted = {
        name: name if name in columns else by_bare_name.get(re.sub(r"[\s_]", "", name).casefold(), "") for name in names
    }
    for name, column in wanted.items():
        if not column:
            raise InputError(f"It was fitted to a column {name!r}, which it cannot be given. {suggest(name, columns)}")
    return wanted


def as_array(frame: "pd.DataFrame") -> NDArray[Any]:
    """The frame as an array, for a model that was fitted to one: of floats, or of objects if any column holds text."""
    return np.asarray(frame.to_numpy(object if any(kind.kind == "O" for kind in frame.dtypes) else float))
