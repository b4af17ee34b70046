"""Asking fitted estimators and plain functions for their decisions."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from demsweep.errors import InputError
from demsweep.scoring.inputs import UNKNOWN_CLASS, Inputs
from demsweep.scoring.sets import Ints, Sets
from demsweep.tables.labels import label_key, read_labels
from demsweep.tables.numbers import holds_numbers, read_numbers
from demsweep.tables.sources import read_table


def is_model(value: Any) -> bool:
    return callable(value) or (hasattr(value, "predict") and not hasattr(value, "iloc"))


def ask(name: str, model: Any, inputs: Inputs) -> Ints:
    """The model's decision on each run, as a position among the classes."""
    try:
        return _ask_estimator(name, model, inputs) if hasattr(model, "predict") else _ask_function(name, model, inputs)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The decider {name!r} failed on {inputs.table.name} ({type(error).__name__}: {error}). "
            "Pass one that is fitted to these columns, or pass its decisions."
        ) from error


def as_classes(name: str, answers: Any, classes: Sequence[str]) -> Ints:
    table = read_table({name: np.asarray(answers).reshape(-1)}, name="The answers")
    return read_labels(table, next(iter(table.columns)), classes, what="decision", remedy=UNKNOWN_CLASS)


def _ask_estimator(name: str, model: Any, inputs: Inputs) -> Ints:
    x, layout = _rows_for(model, inputs), inputs.layout
    if len(layout) == len(layout.rows) or not (hasattr(model, "predict_proba") and hasattr(model, "classes_")):
        decided = as_classes(name, model.predict(x), inputs.classes)
        _check_count(name, len(decided), len(layout.rows))
        return layout.commonest(decided, len(inputs.classes))[0]
    chances = np.asarray(model.predict_proba(x), dtype=np.float64)
    if chances.shape != (len(layout.rows), len(model.classes_)) or not (chances >= 0).all():
        raise InputError(f"The decider {name!r} gave no probability for each class and row. Correct its predict_proba.")
    # With a floor, no run rules out every class.
    logs = np.log(np.maximum(chances[layout.rows], np.finfo(np.float64).tiny))
    return as_classes(name, np.asarray(model.classes_)[inputs.runs.mean(logs).argmax(axis=1)], inputs.classes)


def _rows_for(model: Any, inputs: Inputs) -> Any:
    """The data in the form that the estimator was fitted to: the columns it names, or else an array of those in use."""
    import pandas as pd

    table, names = inputs.table, getattr(model, "feature_names_in_", None)
    if names is None and not inputs.categorical:
        return inputs.runs.points[np.ix_(np.argsort(inputs.layout.rows), inputs.positions)]
    if names is not None and isinstance(inputs.source, pd.DataFrame) and set(names) <= set(inputs.source.columns):
        return inputs.source[list(names)]
    columns = {}
    for name in inputs.columns if names is None else names:
        column = table.require(name, "to which an estimator was fitted")
        columns[name] = read_numbers(table, column) if holds_numbers(table, column) else table[column].to_pylist()
    return pd.DataFrame(columns).to_numpy() if names is None else pd.DataFrame(columns)


def _ask_function(name: str, function: Any, inputs: Inputs) -> Ints:
    classes = inputs.classes
    # Where the classes are themselves numbers, a number is a class's name and not its position.
    worded = all(label_key(it)[0] for it in classes)
    decided = np.empty(len(inputs.runs), np.int64)
    for chosen, points in Sets(inputs.runs.points[:, inputs.positions], inputs.runs.sizes).by_size():
        answers = np.asarray(function(points))
        if answers.shape == (len(chosen), len(classes)) and answers.dtype.kind in "biuf":
            if np.isnan(answers).any():
                raise InputError(f"The decider {name!r} returned NaN among its scores. Use -inf to rule a class out.")
            answers = np.array(classes)[answers.argmax(axis=1)]
        elif worded and answers.dtype.kind in "biuf" and np.isin(answers, np.arange(len(classes))).all():
            answers = np.array(classes)[answers.astype(np.int64)]
        _check_count(name, answers.size, len(chosen))
        decided[chosen] = as_classes(name, answers, classes)
    return decided


def _check_count(name: str, given: int, wanted: int) -> None:
    if given != wanted:
        raise InputError(
            f"The decider {name!r} returned {given:,} answers in place of {wanted:,}. Return one for each."
        )
