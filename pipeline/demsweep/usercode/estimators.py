"""Fitting a scikit-learn style classifier to hypotheses or a table's classes, and deciding with it.

This runs in the sandbox, the child process that holds the user's code, where fitted classifiers are cached. Here a
*point* is one observation, a row of features, and a run is a sample of one or more points. Estimators differ in what
they accept, so `fit` tries several *forms* of the points (arrays, data frames) and sets of labels. A *frozen* estimator
is one that the user has fitted already.
"""

import inspect
import math
import pickle
import re
import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from time import perf_counter
from typing import Any

import numpy as np
from cachetools import LRUCache
from numpy.typing import NDArray

from demsweep.classifiers import (
    GAP_REMEDY,
    Classifier,
    Floats,
    as_fitted,
)
from demsweep.errors import InputError, NotApplicable
from demsweep.randomness import generator
from demsweep.spec.values import FrozenDict
from demsweep.usercode import assembly
from demsweep.usercode.byproducts import IN_ITS_BATCH, Byproducts
from demsweep.usercode.calls import seed_globals
from demsweep.usercode.functions import CallPlan, Decisions
from demsweep.usercode.generators import HeldGenerator, held_generators, seed_held
from demsweep.usercode.loading import Code
from demsweep.usercode.models import MAX_MODEL_BYTES
from demsweep.usercode.training_forms import Form, Training, forms_to_try, labellings_to_try
from demsweep.usercode.watching import watching

_TRIAL_ROWS = 1000
# A classifier goes to other workers only if it took this long to fit, and is small for that time.
_LEAST_SECONDS_TO_SHARE, _SHARED_BYTES_PER_SECOND = 0.02, 20e6


@dataclass(frozen=True, eq=False)
class _Fitted:
    """A fitted classifier, with the form in which it takes points."""

    classifier: Classifier
    form: Form
    trial: Floats
    """Some of the training rows, on which to try the classifier out."""
    generators: list[HeldGenerator]
    """The random generators that the fitted model holds."""

    @cached_property
    def own_rule(self) -> bool:
        """Whether its `predict` is something else than the likeliest class of its `predict_proba`."""
        seed_globals(generator(0, "trial"))
        return self.classifier.has_own_rule(self.form(self.trial))


_FITTED: LRUCache[Hashable, _Fitted] = LRUCache(256)


def check_estimator(code: Code, target: str, parameters: FrozenDict, names: Sequence[str]) -> str | None:
    """Refuse an estimator that is no classifier. Returns a warning for the user, or None."""
    estimator = assembly.build(code, target, parameters)
    if not hasattr(estimator, "predict"):
        raise InputError(f"{target} has no fit and predict. Name a classifier, or use `call` for a function.")
    if rewritten := assembly.labelled_parameters(estimator, names, range(len(names))):
        estimator.set_params(**rewritten)
    assembly.check_parameters(estimator)
    models = [model for model in (code[target], estimator) if not inspect.isclass(model)]
    is_fitted = (getattr(model, "classes_", None) is not None for model in models)
    if assembly.frozen_part(estimator) is None and any(is_fitted):
        return "it is fitted already, but is fitted anew. To keep its fit, wrap it in sklearn.frozen.FrozenEstimator."
    return None


def is_revised(code: Code, target: str, variants: Sequence[FrozenDict], names: Sequence[str], from_table: bool) -> bool:
    """Whether the estimator, with any of these sets of parameters, may decide otherwise than in cubes of revision 1."""
    estimators = (assembly.build(code, target, parameters) for parameters in variants)
    return not all(
        assembly.decides_as_first_revision(estimator, names, from_table=from_table) for estimator in estimators
    )


def fit(
    code: Code,
    key: Hashable,
    target: str,
    parameters: FrozenDict,
    seed: int,
    training: Training,
    pickled: bytes | None,
    is_pickle_wanted: bool,
) -> bytes | None:
    """Fit the estimator, and keep it in this process under `key`. Returns a pickle, if one is wanted and worthwhile.

    Each form of the points is tried with each set of labels, until the estimator takes one. Given the pickle that
    another process returned, nothing is fitted.
    """
    frozen = assembly.frozen_part(assembly.build(code, target, parameters))
    errors, labellings = [], labellings_to_try(frozen, training)
    ways = list(product(forms_to_try(frozen, training), labellings))
    if pickled is not None:
        estimator, way = pickle.loads(pickled)
        form, labels = ways[way]
        _FITTED[key] = _ready(estimator, form, labels, training)
        return None
    for way, (form, labels) in enumerate(ways):
        try:
            estimator, began = assembly.build(code, target, parameters), perf_counter()
            _fit_in_place(estimator, form, labels, seed, training)
            seconds = perf_counter() - began
            _FITTED[key] = fitted = _ready(estimator, form, labels, training)
        except (MemoryError, NotApplicable):
            raise
        except Exception as error:
            errors.append(error)
        else:
            return _faithful_pickle(fitted, way, seconds) if is_pickle_wanted else None
    # Of a model that only asks for a data frame, the next failure says more.
    by_form = errors[len(labellings) - 1 :: len(labellings)]  # each form's error with the last labelling
    asks_for_frame = re.search(r"(?i)data ?frame|ndarray' object|valid indices|by name|feature name", str(by_form[0]))
    raise _with_remedy(by_form[1] if asks_for_frame and by_form[1:] else by_form[0], training.x)


def predict(
    code: Code, key: Hashable, z: Floats, plan: CallPlan, sample_size: int, keeps_scores: bool
) -> Decisions | None:
    """Decide the runs `z`, (runs, points, columns). None if this process has yet to fit the estimator under `key`."""
    if (fitted := _FITTED.get(key)) is None:
        return None
    runs, parts, byproducts = plan.runs, [], Byproducts.empty(len(z))
    with watching() as watch:
        for batch, low, high in plan.rows_by_batch():
            code.announce(0, -1)  # each batch has the whole time limit
            rng = generator(plan.seed, plan.stream, batch.start, sample_size)
            *answer, seconds = _predict_batch(fitted, z[low:high], rng, keeps_scores)
            parts.append(answer)
            byproducts.seconds[low:high] = seconds / (high - low)
            if watch.caught:
                byproducts.warned[low:high] = IN_ITS_BATCH
                byproducts.warnings |= dict.fromkeys(runs[low:high].tolist(), watch.warning())
    byproducts.seconds *= watch.cpu_share
    decisions, scores = zip(*parts, strict=True)
    has_scores = all(part is not None for part in scores)
    return Decisions(np.concatenate(decisions), np.concatenate(scores) if has_scores else None, byproducts=byproducts)


def _predict_batch(
    fitted: _Fitted, z: Floats, rng: np.random.Generator, keeps_scores: bool
) -> tuple[Any, Floats | None, float]:
    """One batch's decisions and scores, and the seconds that deciding took."""
    classifier, size = fitted.classifier, z.shape[1]
    seed_globals(rng)
    seed_held(fitted.generators, rng.bit_generator.state)
    if type(classifier.model).__name__ == "DummyClassifier":  # which would guess alike in every batch
        classifier.model.random_state = int(rng.integers(2**31))
    x, began = fitted.form(z.reshape(-1, z.shape[2])), perf_counter()
    try:
        decisions, scores = classifier.decide(x, size, own_rule=size > 1 and fitted.own_rule)
    except Exception as error:
        raise _with_remedy(error, z) from error.__cause__
    seconds = perf_counter() - began
    if not keeps_scores:
        return decisions, None, seconds
    if scores is not None:
        return decisions, log_softmax(scores), seconds
    margins = classifier.margins(x)
    if margins is None:
        return decisions, None, seconds
    return decisions, margins.reshape(len(z), size, -1).mean(axis=1), seconds


def log_softmax(scores: Floats) -> Floats:
    """Scores (runs, hypotheses), shifted so that each row's exponentials sum to 1. Infinite scores are allowed."""
    with np.errstate(invalid="ignore"):
        top = scores.max(axis=1, keepdims=True)
        shifted = np.where(scores == top, 0.0, scores - top)
    result: Floats = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return result


def _fit_in_place(estimator: Any, form: Form, labels: NDArray[Any], seed: int, training: Training) -> None:
    """Fit the estimator on one form of the points and one set of labels, unless it is frozen."""
    rng = generator(seed, "estimator")
    seeds = assembly.unset_seeds(estimator, rng)
    if settings := seeds | assembly.labelled_parameters(estimator, training.names, labels.tolist()):
        estimator.set_params(**settings)
    seed_globals(rng)
    seed_held(held_generators(*map(type, assembly.parts(estimator))), rng.bit_generator.state)
    if not assembly.is_frozen(estimator):
        with warnings.catch_warnings():
            # A search whose scorer or candidates cannot take these labels would only warn, and then pick blindly.
            warnings.filterwarnings("error", "(?s).*(failed|non-finite).*(pos_label|class_weight)")
            estimator.fit(form(training.x), labels[training.y])


def _ready(estimator: Any, form: Form, labels: NDArray[Any], training: Training) -> _Fitted:
    """A fitted estimator with all that deciding needs, after a check that it can decide."""
    if assembly.is_frozen(estimator):
        classifier = as_fitted(estimator, training.names, ordered=training.units is None)
    else:
        position = _position_among(labels.tolist())
        classes = np.asarray(getattr(estimator, "classes_", np.sort(labels))).tolist()
        classifier = Classifier(estimator, len(training.names), position, [*map(position, classes)])
    trial = training.x[:: math.ceil(len(training.x) / _TRIAL_ROWS)]
    classifier.decide(form(trial[::5]), 1, own_rule=True)
    return _Fitted(classifier, form, trial, held_generators(estimator))


def _faithful_pickle(fitted: _Fitted, way: int, seconds_to_fit: float) -> bytes | None:
    """The pickle of (estimator, way), if it saves time and its copy gives the same probabilities, bit for bit.

    Only scikit-learn's own estimators are known to keep all that they have learnt in themselves.
    """
    classifier = fitted.classifier
    are_known = all(type(part).__module__.startswith("sklearn.") for part in assembly.parts(classifier.model))
    if seconds_to_fit < _LEAST_SECONDS_TO_SHARE or not are_known:
        return None
    with suppress(Exception):  # it holds a lambda, or the like
        pickled = pickle.dumps((classifier.model, way))
        if len(pickled) < min(_SHARED_BYTES_PER_SECOND * seconds_to_fit, MAX_MODEL_BYTES):
            copy = replace(classifier, model=pickle.loads(pickled)[0])
            chances, of_copy = (each.chances(fitted.form(fitted.trial)) for each in (classifier, copy))
            if chances is not None and of_copy is not None and np.array_equal(chances, of_copy):
                return pickled
    return None


def _position_among(labels: list[Any]) -> Callable[[Any], int]:
    """A function from a predicted label, or its text, to its position in `labels`."""
    positions = {key: position for position, label in enumerate(labels) for key in (label, str(label))}

    def position(answer: Any) -> int:
        if answer not in positions:
            raise InputError(f"predict gave values that are no classes, such as {answer!r}. Name a classifier.")
        return positions[answer]

    return position


def _with_remedy(error: Exception, points: Floats) -> Exception:
    """The error, or one that names the remedy if missing values among the points seem to be its cause."""
    if np.isnan(points).any() and re.search(r"(?i)\bnans?\b|missing|probabilities", str(error)):
        return InputError(f"{str(error).strip().splitlines()[0].rstrip('.')}. {GAP_REMEDY}")
    return error
