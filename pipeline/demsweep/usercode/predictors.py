"""A scikit-learn model as a decider in a world: each run's data are one row of X, and its truth is y.

This runs in the sandbox, the child process that holds the user's code. `fitting.py` calls `fit_predictor`. The data's
*nesting* says which of their arrays hold the runs, such as `[True, False]` for `(x, shared_matrix)`.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demsweep.errors import InputError
from demsweep.record.batches import describe_value
from demsweep.spec.values import FrozenDict
from demsweep.usercode import assembly
from demsweep.usercode.batches import parts_with_runs, stack_runs
from demsweep.usercode.calls import Call, seed_globals
from demsweep.usercode.generators import held_generators, seed_held
from demsweep.usercode.loading import Code

_REMEDY = "Give it as `fit` and `call`, two functions of your own"


@dataclass(frozen=True)
class Predictor:
    """A fitted estimator as a function from a world's data to decisions of the truth's shape.

    Cubes hold pickles of it, so its module, its name and its fields are part of their format.
    """

    estimator: Any
    nesting: Any
    """Which parts of the data hold the runs, as `batches.nesting_of` gives it."""
    batched: bool
    columns: Any
    """The columns of the rows that it was fitted on, if they were a data frame."""
    shape: tuple[int, ...]
    """The shape of one run's truth."""
    terms: Any
    """The names of the truth's elements, if the training truths were a data frame. Otherwise None."""

    def __call__(self, data: Any) -> Any:
        rows = _rows(data if self.batched else stack_runs([data]), self.nesting)
        predicted = self.estimator.predict(rows if self.columns is None else rows[self.columns])
        decisions = np.asarray(predicted).reshape(rows.shape[0], *self.shape)
        decisions = np.array(decisions.tolist()) if decisions.dtype.hasobject else decisions
        if self.terms is None:
            return decisions if self.batched else decisions[0]
        import pandas as pd

        return pd.DataFrame(decisions, columns=self.terms) if self.batched else pd.Series(decisions[0], self.terms)


def check_estimator(code: Code, target: str, parameters: FrozenDict) -> None:
    """Refuse an estimator that lacks `fit` or `predict`, or whose parameters are wrong."""
    estimator = assembly.build(code, target, parameters)
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise InputError(f"{type(estimator).__name__} has no fit and predict. Name a classifier or a regressor.")
    assembly.check_parameters(estimator)


def fit_predictor(
    code: Code, call: Call, rng: np.random.Generator, data: Any, truth: Any, nesting: Any, *, batched: bool
) -> Predictor:
    """The estimator of `call`, built and fitted on a batch of training runs."""
    estimator = assembly.build(code, call.target, call.parameters)
    rows, targets = _rows(data, nesting), _targets(truth)
    _seed(estimator, rng)
    flat = targets.reshape(len(targets), -1)
    estimator.fit(rows, flat[:, 0] if flat.shape[1] == 1 else flat)
    columns, terms = getattr(rows, "columns", None), getattr(truth, "columns", None)
    return Predictor(estimator, nesting, batched, columns, targets.shape[1:], terms)


def _seed(estimator: Any, rng: np.random.Generator) -> None:
    """Seed all three sources of an estimator's randomness from `rng`, so that its fit repeats.

    The first two steps draw from `rng`, so another order would fit other models than those that cubes hold.
    """
    # Its `random_state` parameters, except those that the user has set.
    if seeds := assembly.unset_seeds(estimator, rng):
        estimator.set_params(**seeds)
    # The global generators behind `np.random.rand()` and `random.random()`.
    seed_globals(rng)
    # Generators that the user's own estimator classes refer to, such as a module's `RNG = default_rng()`.
    classes = [type(part) for part in assembly.parts(estimator)]
    seed_held(held_generators(*classes), key=rng.bit_generator.state)


def _rows(data: Any, nesting: Any) -> Any:
    """A batch as (runs, features), with all of a run's numbers side by side.

    A lone data frame, sparse matrix or column of text is left as it is, for a pipeline.
    """
    parts = parts_with_runs(data, nesting)
    if len(parts) == 1 and (hasattr(parts[0], "columns") or hasattr(parts[0], "toarray")):
        return parts[0]
    arrays = [_array(part, "data") for part in parts]
    if len(arrays) == 1 and arrays[0].dtype.kind == "U":
        return arrays[0]
    flat = [array.reshape(len(array), -1) for array in arrays]
    return np.hstack([np.hstack([block.real, block.imag]) if block.dtype.kind == "c" else block for block in flat])


def _targets(truth: Any) -> np.ndarray[Any, Any]:
    """The truths of a batch as an array (runs, ...)."""
    if isinstance(truth, tuple):
        return _array([_array(part, "truths") for part in truth], "truths").swapaxes(0, 1)
    return _array(truth, "truths")


def _array(runs: Any, what: str) -> np.ndarray[Any, Any]:
    """Runs as an array without objects. `what` is "data" or "truths", for errors."""
    try:
        array = np.asarray(runs)
        array = np.array(array.tolist()) if array.dtype.hasobject else array
    except ValueError:
        raise InputError(f"the {what} of its runs differ in shape, so they make no table. {_REMEDY}.") from None
    if array.dtype.hasobject:
        raise InputError(f"an estimator needs arrays, and the {what} are {describe_value(runs)}. {_REMEDY}.")
    return array
