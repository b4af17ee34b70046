"""Calling the user's deciders and simulators, and checking what they return. All this runs in the sandbox."""

import inspect
import random
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError, suggest
from demsweep.randomness import generator
from demsweep.spec.values import Record, shown
from demsweep.usercode.collect import is_local
from demsweep.usercode.loading import Code

Floats = NDArray[np.float64]
Verdicts = tuple[NDArray[np.intp], Floats | None]
"""Each run's hypothesis, and the scores (runs, hypotheses) if the decider gives any."""

Address = tuple[int, str]
"""A seed and a stream."""


def check_function(code: Code, target: str, parameters: Record, positional: int) -> None:
    function = code[target]
    if not callable(function):
        raise InputError(f"{target} is not a function. Name one.")
    if (signature := _signature(function)) is None:
        return
    open_ended = any(it.kind is it.VAR_KEYWORD for it in signature.parameters.values())
    for key in parameters:
        if key not in signature.parameters and not open_ended:
            raise InputError(
                f"{target} has no parameter {key!r}. {suggest(key, list(signature.parameters)[positional:])}"
            )
    try:
        signature.bind(*[None] * positional, **parameters, **{"rng": None} if _wants_rng(function) else {})
    except TypeError as error:
        raise InputError(f"{target} cannot be called so: {error}. Give its parameters in the spec.") from None


def stray_modules(code: Code) -> dict[str, str]:
    """Local modules that were loaded, though no import statement showed the way to them."""
    files = {name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())}
    ours = ("__main__", "__mp_main__", "sitecustomize", "usercustomize", *code.bundle.modules)
    return {name: file for name, file in files.items() if name not in ours and file and is_local(name, file)}


def decide_batch(
    code: Code, target: str, parameters: Record, names: Sequence[str], z: Floats, address: Address, first_run: int
) -> Verdicts:
    answer = _invoke(code[target], [z], code.plain(parameters), generator(*address, first_run, z.shape[1]))
    return interpret(answer, len(z), names)


def decide_singly(
    code: Code, target: str, parameters: Record, names: Sequence[str], z: Floats, address: Address, runs: Sequence[int]
) -> Verdicts:
    decisions, scores = np.empty(len(z), np.intp), np.full((len(z), len(names)), np.nan)
    for index, run in enumerate(runs):
        answer = _invoke(code[target], [z[index]], code.plain(parameters), generator(*address, run, z.shape[1]))
        decisions[index : index + 1], own = interpret([answer], 1, names)
        if own is not None:
            scores[index] = own[0]
        code.sign_of_life()
    return decisions, scores


def simulate(
    code: Code, target: str, parameters: Record, shape: tuple[int, int, int], rng: np.random.Generator
) -> Floats:
    answer = _invoke(code[target], shape[:2], code.plain(parameters), rng)
    try:
        x = np.array(answer, float)
    except (ValueError, TypeError):
        raise InputError(f"{target} returned {shown(answer)}. Return an array of numbers of shape {shape}.") from None
    if x.shape != shape and (*x.shape, 1) != shape:
        raise InputError(f"{target} returned the shape {x.shape}. Return {shape}, or correct `dimensions`.")
    if not np.isfinite(x).all():
        raise InputError(f"{target} returned NaN or infinite values. Return finite ones.")
    return x.reshape(shape)


def interpret(answer: Any, runs: int, names: Sequence[str]) -> Verdicts:
    wanted = f"Return each run's hypothesis, as an index or a name, or scores of shape {(runs, len(names))}."
    try:
        values = np.asarray(answer)
    except ValueError:
        raise InputError(f"it returned rows of differing length. {wanted}") from None
    if np.ma.is_masked(answer):
        raise InputError(f"it returned masked values. {wanted}")
    if values.dtype.kind == "O" and all(isinstance(it, int | float | np.number | np.bool_) for it in values.flat):
        values = values.astype(float)
    if values.shape == (runs, len(names)) and values.dtype.kind in "biuf":
        scores = values.astype(float)
        if np.isnan(scores).any():
            raise InputError("it returned NaN among its scores. Return numbers; -inf rules a hypothesis out.")
        return scores.argmax(axis=1), scores
    if values.shape not in ((runs,), (runs, 1)):
        what = f"the shape {values.shape}" if values.ndim else shown(answer)
        raise InputError(f"it returned {what} for {runs} runs. {wanted}")
    known: dict[Any, int] = {name: index for index, name in enumerate(names)}
    if values.dtype.kind in "biuf":
        known = {index: index for index in range(len(names))}
    answers = values.ravel().tolist()
    for it in answers:
        if not isinstance(it, str | int | float) or it not in known:
            choices = f"an index from 0 to {len(names) - 1}, or one of {shown(list(names))}"
            raise InputError(f"it returned {shown(it)}, which is no hypothesis. Return {choices}.")
    return np.array([known[it] for it in answers], np.intp), None


def seed_globals(rng: np.random.Generator) -> None:
    """Code that uses the global generators is reproducible too."""
    seed = int(rng.integers(2**32))
    random.seed(seed)
    np.random.seed(seed)


def _invoke(function: Callable[..., Any], positional: Sequence[Any], keywords: Any, rng: np.random.Generator) -> Any:
    seed_globals(rng)
    return function(*positional, **keywords, **{"rng": rng} if _wants_rng(function) else {})


_SIGNATURES: dict[int, tuple[Any, inspect.Signature | None]] = {}


def _signature(function: Callable[..., Any]) -> inspect.Signature | None:
    if id(function) not in _SIGNATURES:  # by id, since a callable object need not be hashable
        try:
            _SIGNATURES[id(function)] = function, inspect.signature(function)
        except (ValueError, TypeError):
            _SIGNATURES[id(function)] = function, None
    return _SIGNATURES[id(function)][1]


def _wants_rng(function: Callable[..., Any]) -> bool:
    signature = _signature(function)
    return signature is not None and "rng" in signature.parameters
