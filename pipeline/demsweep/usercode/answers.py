"""Asking a decider, and parting its decisions from its outputs and failures. This runs in the sandbox."""

import traceback
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.usercode.batches import Runs, by_run, described
from demsweep.usercode.calls import Function, Generators

Floats = NDArray[np.float64]

MAX_OUTPUTS = 64
_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


@dataclass(frozen=True)
class OutputContract:
    """What a decider's answers must keep to."""

    records_errors: bool = False
    outputs: tuple[str, ...] | None = None
    """Their names, sorted, if it has answered before."""
    taken: Collection[str] = ()
    """Names that no output may have."""


@dataclass
class Answers:
    """Of one batch, or of some runs that were asked one by one."""

    runs: Sequence[int] = ()
    """Those that did not fail. The decisions and outputs are theirs."""
    decisions: Runs = ()
    outputs: dict[str, Floats] = field(default_factory=dict)
    errors: dict[int, str] = field(default_factory=dict)
    """By run."""


class Asker:
    def __init__(self, function: Function, generators: Generators, terms: OutputContract) -> None:
        self.function, self._generators, self._terms = function, generators, terms
        self.outputs = terms.outputs

    def each(self, runs: Sequence[int], data_of: Callable[[int], Any]) -> Answers:
        """`data_of(position)` gives one run's data, for the decider to keep."""
        function, generators, records = self.function, self._generators, self._terms.records_errors
        answered, decisions, outputs, errors = [], [], [], {}
        for position, run in enumerate(runs):
            data = data_of(position)
            try:
                answer = function(run, generators, data)
            except Exception as error:
                if not records:
                    raise
                errors[run] = _summary(error)
                continue
            if self.outputs != () or isinstance(answer, dict):
                if records and _is_nan(answer.get("decision") if isinstance(answer, dict) else answer):
                    errors[run] = "it returned NaN"  # a bare NaN is a failure, not a change of outputs
                    continue
                answer, own = self._parted(answer, f"run {run}")
                for name, value in own.items():
                    if not isinstance(value, _NUMBERS) and not _are_numbers(value, ()):
                        raise self._no_number(name, value, f"run {run}", "one real number")
                outputs.append([own[name] for name in self.outputs or ()])
            answered.append(run)
            # The decider may write its next answer into the same array.
            decisions.append(answer.copy() if isinstance(answer, np.ndarray | list) else answer)
        columns = np.array(outputs, float).T if self.outputs and outputs else ()
        return self._without_nan(
            Answers(answered, decisions, dict(zip(self.outputs or (), columns, strict=False)), errors)
        )

    def batch(self, runs: Sequence[int], address: int, data_of: Callable[[slice], Any]) -> list[Answers]:
        """`address` is the batch's first run. One that raises is halved until the runs that fail are found."""
        try:
            answer = self.function(address, self._generators, data_of(slice(None)))
        except Exception as error:
            if not self._terms.records_errors:
                raise
            if len(runs) == 1:
                return [Answers(errors={runs[0]: _summary(error)})]
            halves = slice(len(runs) // 2), slice(len(runs) // 2, len(runs))
            return [part for half in halves for part in self.batch(runs[half], address, _within(data_of, half, runs))]
        place = f"runs {runs[0]} to {runs[-1]}"
        answer, own = self._parted(answer, place)
        if (decisions := by_run(answer, len(runs))) is None:
            raise InputError(
                f"it returned {described(answer)} for {len(runs)} runs ({self.function.name}, {place}). Return one "
                "decision for each run, along the first axis, or set per_run = true to be called on one run at a time."
            )
        for name, value in own.items():
            if not _are_numbers(value, (len(runs),)):
                raise self._no_number(name, value, place, f"{len(runs)} real numbers, one for each run")
        outputs = {name: np.array(value, float).reshape(-1) for name, value in own.items()}
        kept = decisions.copy() if isinstance(decisions, np.ndarray) else decisions
        return [self._without_nan(Answers(runs, kept, outputs))]

    def _parted(self, answer: Any, place: str) -> tuple[Any, dict[str, Any]]:
        decision, outputs = answer, {}
        if isinstance(answer, dict) and "decision" in answer:
            outputs = dict(answer)
            decision = outputs.pop("decision")
        if self.outputs is None:
            self.outputs = self._checked_names(outputs, place)
        elif len(outputs) != len(self.outputs) or not all(name in outputs for name in self.outputs):
            raise InputError(
                f"it returned the outputs {list(outputs)} ({self.function.name}, {place}), and on other runs "
                f"{list(self.outputs)}. Return the same outputs on every run, with NaN for one that has no value."
            )
        return decision, outputs

    def _checked_names(self, outputs: dict[Any, Any], place: str) -> tuple[str, ...]:
        if len(outputs) > MAX_OUTPUTS:
            raise InputError(f"it returned {len(outputs)} outputs ({self.function.name}, {place}). Return at most 64.")
        for name in outputs:
            if not isinstance(name, str) or not name[:1].isalpha() or set(name) & set("/\\") or len(name) > 60:
                problem = (
                    "which cannot name an array. Begin with a letter, leave out / and \\, and keep to 60 characters"
                )
            elif name in self._terms.taken or not name.isprintable():
                problem = f"a name that an axis, a measure or the cube itself has. Rename it, say to 'own_{name}'"
            else:
                continue
            raise InputError(f"it returned the output {name!r} ({self.function.name}, {place}), {problem}.")
        return tuple(sorted(outputs))

    def _no_number(self, name: str, value: Any, place: str, wanted: str) -> InputError:
        return InputError(
            f"it returned {described(value)} as the output {name!r} ({self.function.name}, {place}). Return {wanted}."
        )

    def _without_nan(self, answers: Answers) -> Answers:
        if not self._terms.records_errors:
            return answers
        decisions = answers.decisions
        if isinstance(decisions, np.ndarray) and decisions.dtype.kind != "O":
            failed = np.asarray(decisions != decisions).reshape(len(decisions), -1).any(axis=1)
        else:
            failed = np.fromiter(map(_is_nan, decisions), bool, len(decisions))
        if not failed.any():
            return answers
        kept, runs = np.flatnonzero(~failed), np.array(answers.runs)
        return Answers(
            runs[kept].tolist(),
            decisions[kept] if isinstance(decisions, np.ndarray) else [decisions[index] for index in kept.tolist()],
            {name: values[kept] for name, values in answers.outputs.items()},
            answers.errors | dict.fromkeys(runs[failed].tolist(), "it returned NaN"),
        )


def _within(data_of: Callable[[slice], Any], half: slice, runs: Sequence[int]) -> Callable[[slice], Any]:
    def part(which: slice) -> Any:
        positions = range(len(runs))[half][which]
        return data_of(slice(positions.start, positions.stop))

    return part


def _is_nan(decision: Any) -> bool:
    if isinstance(decision, list | tuple):
        return any(map(_is_nan, decision))
    if isinstance(decision, float | complex | np.inexact):
        return bool(decision != decision)
    values = np.asarray(decision) if hasattr(decision, "__array__") else None
    return values is not None and values.dtype.kind in "fc" and bool(np.isnan(values).any())


def _are_numbers(value: Any, shape: tuple[int, ...]) -> bool:
    try:
        values = np.asarray(value)
    except ValueError:
        return False
    return values.dtype.kind in "biuf" and values.shape in (shape, (*shape, 1) if shape else shape)


def _summary(error: Exception) -> str:
    return "".join(traceback.format_exception_only(error)).strip()[:500]
