"""A scikit-learn model as a decider in a world, where a run is a row and its truth the target. In the sandbox."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demsweep.errors import InputError
from demsweep.record.batches import described
from demsweep.spec.values import Record
from demsweep.usercode import assembly
from demsweep.usercode.batches import parts_with_runs, stacked
from demsweep.usercode.calls import Call, seed_globals
from demsweep.usercode.generators import held_generators, seed_held
from demsweep.usercode.loading import Code

_REMEDY = "Give it as `fit` and `call`, two functions of your own"


@dataclass(frozen=True)
class Predictor:
    """Cubes hold pickles of it, so its place and its fields are part of their format."""

    estimator: Any
    nesting: Any
    """Of the data, as `outline` gives it."""
    batched: bool
    columns: Any
    """Those of the rows that it was fitted on, if they were a data frame."""
    shape: tuple[int, ...]
    """Of one run's truth."""
    terms: Any
    """The truth's labels, if it has any."""

    def __call__(self, data: Any) -> Any:
        rows = _rows(data if self.batched else stacked([data]), self.nesting)
        predicted = self.estimator.predict(rows if self.columns is None else rows[self.columns])
        decisions = np.asarray(predicted).reshape(rows.shape[0], *self.shape)
        decisions = np.array(decisions.tolist()) if decisions.dtype.hasobject else decisions
        if self.terms is None:
            return decisions if self.batched else decisions[0]
        import pandas as pd

        return pd.DataFrame(decisions, columns=self.terms) if self.batched else pd.Series(decisions[0], self.terms)


def check_estimator(code: Code, target: str, parameters: Record) -> None:
    estimator = assembly.build(code, target, parameters)
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise InputError(f"{type(estimator).__name__} has no fit and predict. Name a classifier or a regressor.")
    assembly.check_parameters(estimator)


def fitted(
    code: Code, call: Call, rng: np.random.Generator, data: Any, truth: Any, nesting: Any, *, batched: bool
) -> Predictor:
    estimator, rows, targets = assembly.build(code, call.target, call.parameters), _rows(data, nesting), _targets(truth)
    if seeds := assembly.unset_seeds(estimator, rng):
        estimator.set_params(**seeds)
    seed_globals(rng)
    seed_held(held_generators(*map(type, assembly.parts(estimator))), rng.bit_generator.state)
    flat = targets.reshape(len(targets), -1)
    estimator.fit(rows, flat[:, 0] if flat.shape[1] == 1 else flat)
    columns, terms = (getattr(each, "columns", None) for each in (rows, truth))
    return Predictor(estimator, nesting, batched, columns, targets.shape[1:], terms)


def _rows(data: Any, nesting: Any) -> Any:
    """A run's numbers side by side. A lone data frame, sparse matrix or column of text is left for a pipeline."""
    parts = parts_with_runs(data, nesting)
    if len(parts) == 1 and (hasattr(parts[0], "columns") or hasattr(parts[0], "toarray")):
        return parts[0]
    arrays = [_array(part, "data") for part in parts]
    if len(arrays) == 1 and arrays[0].dtype.kind == "U":
        return arrays[0]
    flat = [array.reshape(len(array), -1) for array in arrays]
    return np.hstack([np.hstack([each.real, each.imag]) if each.dtype.kind == "c" else each for each in flat])


def _targets(truth: Any) -> np.ndarray[Any, Any]:
    if isinstance(truth, tuple):
        return _array([_array(part, "truths") for part in truth], "truths").swapaxes(0, 1)
    return _array(truth, "truths")


def _array(runs: Any, what: str) -> np.ndarray[Any, Any]:
    try:
        array = np.asarray(runs)
        array = np.array(array.tolist()) if array.dtype.hasobject else array
    except ValueError:
        raise InputError(f"the {what} of its runs differ in shape, so they make no table. {_REMEDY}.") from None
    if array.dtype.hasobject:
        raise InputError(f"an estimator needs arrays, and the {what} are {described(runs)}. {_REMEDY}.")
    return array
