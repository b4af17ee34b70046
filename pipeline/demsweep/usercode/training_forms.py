"""The ways in which training points and their labels can be offered to a classifier.

Classifiers differ in what they accept, so `estimators.py` tries each way in turn. A *point* is one observation, a row
of features. A *frozen* estimator is one that the user has fitted already.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.classifiers import Floats, Ints, as_array, as_fitted, columns_wanted, sorts_alike, typed_labels
from demsweep.usercode.units import Units

Form = Callable[[Floats], Any]
"""A function that turns a sweep's points, (rows, columns), into what a model takes, such as a data frame."""


@dataclass(frozen=True, eq=False)
class Training:
    """Points to fit on: row i of `x` is of the hypothesis `names[y[i]]`. Points from a table have `units`."""

    x: Floats
    y: Ints
    names: tuple[str, ...]
    units: Units | None


def forms_to_try(frozen: Any, training: Training) -> list[Form]:
    """The forms in which to offer the points to an estimator, in order. `frozen` is its fitted part, or None.

    An estimator that takes a plain array gets the sweep's scaled points. Any other, and a frozen one, gets the values
    of the user's table.
    """
    if (units := training.units) is None:
        return [np.array]
    if training.x.shape[1] != len(units.columns):  # whole runs
        width = len(units.columns)
        return [np.array if frozen is None else lambda x: units.unscaled(x.reshape(-1, width)).reshape(x.shape)]
    frames: list[Form] = [units.frame, lambda x: units.as_categories(units.frame(x))]
    if frozen is None:
        if not units.levels:
            return [np.array, units.frame]
        return [np.array, *frames, lambda x: units.frame(x, with_names=False)]
    if (wanted := columns_wanted(frozen, units.columns)) is None:
        return [lambda x: as_array(units.frame(x)), *frames]

    def renamed(form: Form) -> Form:
        return lambda x: form(x)[list(wanted.values())].set_axis(list(wanted), axis=1)

    return [renamed(form) for form in frames]


def labellings_to_try(frozen: Any, training: Training) -> list[NDArray[Any]]:
    """The sets of labels to try, each with a label for every hypothesis: its name, or for XGBoost its position."""
    names = training.names
    from_names, positions = typed_labels(names), np.arange(len(names))
    if (fitted_classes := getattr(frozen, "classes_", None)) is not None:
        order = as_fitted(frozen, names, ordered=training.units is None).order or []
        return [np.asarray(fitted_classes)[np.argsort(order)] if sorted(order) == positions.tolist() else from_names]
    if from_names.tolist() == positions.tolist():
        return [from_names]
    # Priors and thresholds follow the order of the labels, and a spec's hypotheses are in its author's order.
    return [from_names, positions] if training.units or sorts_alike(names) else [positions, from_names]
