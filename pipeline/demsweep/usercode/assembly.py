"""Building an estimator from a spec's entry, and what can be told of it before it is fitted."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from demsweep.classifiers import class_named, own_labels, sorts_alike
from demsweep.errors import InputError, suggest
from demsweep.spec.values import Record
from demsweep.usercode.calls import check_function
from demsweep.usercode.loading import Code

_KNOWN_PACKAGES = ("sklearn.", "lightgbm.", "xgboost.")
# Their `predict` is the likeliest class of their `predict_proba`, or that of the estimators within them.
_LIKELIEST = (
    *("LogisticRegression", "LogisticRegressionCV", "DiscriminantAnalysis", "NB", "KNeighborsClassifier"),
    *("TreeClassifier", "TreesClassifier", "ForestClassifier", "BoostingClassifier", "AdaBoostClassifier"),
    *("MLPClassifier", "BaggingClassifier", "CalibratedClassifierCV", "VotingClassifier", "StackingClassifier"),
    *("Pipeline", "SearchCV", "LGBMClassifier", "XGBClassifier"),
)


def build(code: Code, target: str, parameters: Record) -> Any:
    def built(value: Any) -> Any:
        if isinstance(value, Record) and isinstance(value.get("estimator"), str):
            return build(code, value["estimator"], Record(pair for pair in value.items() if pair[0] != "estimator"))
        return [built(item) for item in value] if isinstance(value, tuple) else code.plain(value)

    given, keywords = code[target], {key: built(value) for key, value in parameters.items()}
    for key in ("steps", "estimators", "transformers"):  # scikit-learn wants these as lists of tuples
        if isinstance(keywords.get(key), list):
            keywords[key] = [tuple(step) if isinstance(step, list) else step for step in keywords[key]]
    if inspect.isclass(given) or not (hasattr(given, "fit") or hasattr(given, "predict")):
        check_function(code, target, parameters, 0)
        return given(**keywords)
    from sklearn.base import clone

    estimator = clone(given, safe=False)
    if keywords:
        estimator.set_params(**keywords)
    return estimator


def parameters_of(estimator: Any) -> dict[str, Any]:
    return estimator.get_params() if hasattr(estimator, "get_params") else {}


def check_parameters(estimator: Any) -> None:
    if hasattr(estimator, "_parameter_constraints") and hasattr(estimator, "_validate_params"):
        estimator._validate_params()


def unset_seeds(estimator: Any, rng: np.random.Generator) -> dict[str, int]:
    """A value for each `random_state` that has none."""
    unset = [key for key, value in parameters_of(estimator).items() if value is None]
    return {key: int(rng.integers(2**31)) for key in sorted(unset) if key.endswith("random_state")}


def is_frozen(estimator: Any) -> bool:
    return type(estimator).__name__ == "FrozenEstimator" or not hasattr(estimator, "fit")


def frozen_part(estimator: Any) -> Any:
    """The first part that its owner fitted, or None."""
    return next(filter(is_frozen, parts(estimator)), None)


def labelled_parameters(estimator: Any, names: Sequence[str], labels: Sequence[Any]) -> dict[str, Any]:
    """Those parameters that name classes, rewritten for a fit on `labels`."""
    parameters = parameters_of(estimator)
    rewritten: dict[str, Any] = {}
    for key, value in parameters.items():
        own = key.rpartition("__")[2]
        is_answer = own == "constant" and parameters.get(key.removesuffix(own) + "strategy") == "constant"
        if own == "class_weight" and isinstance(value, dict):
            rewritten[key] = {labels[_position(name, names, own)]: weight for name, weight in value.items()}
        elif is_answer or (own == "pos_label" and value is not None):
            rewritten[key] = labels[_position(value, names, own)]
    return rewritten


def decides_as_first_revision(estimator: Any, names: Sequence[str], *, from_table: bool) -> bool:
    """Whether it surely decides as it did when estimators were fitted on positions and asked for probabilities."""
    for part in parts(estimator):
        kind = type(part)
        if is_frozen(part) or (hasattr(part, "predict") and not kind.__module__.startswith(_KNOWN_PACKAGES)):
            return False
        if hasattr(part, "predict_proba") and not kind.__name__.endswith(_LIKELIEST):
            return False
    if from_table and not sorts_alike(names):
        return False
    labels = own_labels(names).tolist()
    renumbered = any(name.lstrip("-").isdigit() for name in names) and labels != list(range(len(names)))
    searched = any(key.endswith(("param_grid", "param_distributions", "scoring")) for key in parameters_of(estimator))
    return not (renumbered and (searched or labelled_parameters(estimator, names, labels)))


def parts(estimator: Any) -> list[Any]:
    inner = parameters_of(estimator).values()
    return [estimator, *(part for part in inner if hasattr(part, "fit") and not inspect.isclass(part))]


def _position(label: Any, names: Sequence[str], key: str) -> int:
    """A label names its class. Where the classes are all words, a whole number is a position among them."""
    if (found := class_named(label, names)) is not None:
        return found
    if label in range(len(names)) and not any(name.lstrip("-").isdigit() for name in names):
        return int(label)
    raise InputError(f"{key}: {label!r} is no hypothesis. {suggest(str(label), names)}")
