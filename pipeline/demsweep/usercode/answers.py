"""Calling a decider, and splitting what it returns into decisions, outputs and failures.

A decider returns its decision, or a dict such as `{"decision": 1, "iterations": 12}`, whose other keys are its
*outputs*. It is called on one run at a time, or on a *batch* of runs along the first axis. `functions.py` and
`worlds.py` use `DeciderCaller` for both. This runs in the sandbox, the child process that holds the user's code.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.distances.labelled import Labels, with_rows
from demsweep.errors import InputError
from demsweep.record.batches import RunValues, by_run, describe_value, take_runs
from demsweep.record.copies import private_copy
from demsweep.record.kinds import ArrayKind
from demsweep.record.stacks import Places
from demsweep.spec.names import name_problem
from demsweep.usercode.calls import Function, Generators
from demsweep.usercode.contents import are_alike
from demsweep.usercode.failing import are_nan, error_summary, fails_the_run, is_nan
from demsweep.usercode.seeds import call_and_detect_seeding, seeds_itself, uses_our_randomness
from demsweep.usercode.watching import Watch, watching

Floats = NDArray[np.float64]

MAX_OUTPUTS = 64


@dataclass(frozen=True)
class OutputContract:
    """The rules that a decider's return values must keep to."""

    records_errors: bool = False
    """Whether an exception or a NaN fails only its run, as with `on_error = "record"`."""
    outputs: Mapping[str, ArrayKind] | None = None
    """The type, shape and labels of each output, if the decider has returned any before."""
    taken: Collection[str] = ()
    """Names that no output may have."""
    needs_finite: bool = False
    """Whether the loss cannot take an infinite decision, which then fails its run as NaN does."""
    is_on_trial: bool = False
    """Whether to repeat some calls, to check that the decider does not reuse one seed for every batch."""


@dataclass
class Answers:
    """What a decider returned for one batch, or for some runs on which it was called one by one."""

    runs: Sequence[int] = ()
    """The runs that did not fail. `decisions`, `outputs` and `seconds` have an entry for each of them."""
    decisions: RunValues = ()
    outputs: dict[str, RunValues] = field(default_factory=dict)
    seconds: Floats = field(default_factory=lambda: np.empty(0))
    errors: dict[int, str] = field(default_factory=dict)
    """The message of each run that failed, by the run's index."""
    warnings: dict[int, str] = field(default_factory=dict)
    """The first warning of each run that had any, by the run's index. A batch's is given for each of its runs."""
    is_batch: bool = False

    @property
    def numbers(self) -> Places:
        """`runs` as an array."""
        if isinstance(self.runs, range):  # numpy would go through it number by number
            return np.arange(self.runs.start, self.runs.stop)
        return np.array(self.runs, np.intp)

    def places_among(self, runs: Places) -> Places:
        """The positions of `self.runs` in `runs`, which is sorted and holds them all."""
        if isinstance(self.runs, range):
            return self.numbers - (self.runs.start - runs.searchsorted(self.runs.start))
        return runs.searchsorted(self.runs)


class DeciderCaller:
    """Calls one decider on runs or on batches, and checks what it returns against the contract."""

    def __init__(self, function: Function, generators: Generators, contract: OutputContract) -> None:
        self.function, self._generators, self.contract = function, generators, contract
        self._output_names = None if contract.outputs is None else tuple(sorted(contract.outputs))
        self._watch = Watch()

    def run_watched(self, ask: Callable[[], list[Answers]]) -> list[Answers]:
        """Call `ask` while warnings are caught, and turn its answers' seconds on the clock into CPU time."""
        with watching() as self._watch:
            parts = ask()
        for answers in parts:
            answers.seconds *= self._watch.cpu_share
        return parts

    def run_by_run(self, runs: Sequence[int], data_of: Callable[[int], Any]) -> Answers:
        """Call the decider on one run at a time. `data_of(position)` gives a copy of the data of `runs[position]`."""
        function, generators, records_errors = self.function, self._generators, self.contract.records_errors
        answered_runs, decisions, outputs, seconds = [], [], [], []
        errors, warnings = {}, {}
        caught = self._watch.caught
        for position, run in enumerate(runs):
            data = data_of(position)
            try:
                answer = function(run, generators, data)
            except Exception as error:
                if not (records_errors and fails_the_run(error)):
                    raise
                errors[run] = error_summary(error)
                continue
            finally:
                elapsed = perf_counter() - function.began
                if caught:
                    warnings[run] = self._watch.warning()
            if self._output_names != () or isinstance(answer, dict):
                if records_errors and is_nan(answer.get("decision") if isinstance(answer, dict) else answer):
                    errors[run] = "it returned NaN"  # a bare NaN is a failure, not a change of outputs
                    continue
                answer, run_outputs = self._split_outputs(answer, f"run {run}")
                outputs.append([private_copy(run_outputs[name]) for name in self._output_names or ()])
            answered_runs.append(run)
            seconds.append(elapsed)
            decisions.append(private_copy(answer))  # the decider may write its next answer into the same array
        by_output = map(list, zip(*outputs, strict=True))  # from a list for each run to a list for each output
        columns: dict[str, RunValues] = dict(zip(self._output_names or (), by_output, strict=False))
        return self._without_nan(Answers(answered_runs, decisions, columns, np.array(seconds), errors, warnings))

    def batch(
        self, runs: Sequence[int], address: int, data_of: Callable[[slice], Any], rows: Labels | None = None
    ) -> list[Answers]:
        """Call the decider on a batch.

        If errors are recorded, a batch that raises is split in halves until the failing runs are found. `address` is
        the whole batch's first run, which fixes its random numbers. `data_of(a slice of runs)` gives a copy of their
        data. `rows` is the index of the batch's truth, if that is a pandas object.
        """
        try:
            answer = self.function(address, self._generators, data_of(slice(None)))
        except Exception as error:
            if not (self.contract.records_errors and fails_the_run(error)):
                raise
            warnings = self._warnings(runs)
            if len(runs) == 1:
                return [Answers(errors={runs[0]: error_summary(error)}, warnings=warnings)]
            halves = slice(len(runs) // 2), slice(len(runs) // 2, len(runs))
            return [
                part
                for half in halves
                for part in self.batch(runs[half], address, _data_of_half(data_of, half, runs), rows and rows[half])
            ]
        seconds = np.full(len(runs), (perf_counter() - self.function.began) / len(runs))
        warnings = self._warnings(runs)
        place = f"runs {runs[0]} to {runs[-1]}"
        answer, raw_outputs = self._split_outputs(answer, place)
        if (decisions := by_run(with_rows(private_copy(answer), rows), len(runs))) is None:
            raise InputError(
                f"it returned {describe_value(answer)} for {len(runs)} runs ({self.function.name}, {place}). "
                "Return one "
                "decision for each run, along the first axis, or set per_run = true to be called on one run at a time."
            )
        outputs: dict[str, RunValues] = {}
        raw_outputs = {name: private_copy(value) for name, value in raw_outputs.items()}
        if self.contract.is_on_trial and len(runs) > 2 and self._repeats_its_noise(address, data_of, len(runs)):
            raise seeds_itself(self.function.name, "every batch has the same random numbers")
        for name, value in raw_outputs.items():
            if isinstance(value, int | float | np.number) and self._is_same_for_all_runs(
                name, value, address, data_of, runs
            ):
                value = np.full(len(runs), value)
            if (values := by_run(with_rows(value, rows), len(runs))) is None:
                raise InputError(
                    f"it returned {describe_value(value)} as the output {name!r} ({self.function.name}, "
                    f"{place}). Return a "
                    f"value for each of the {len(runs)} runs, along the first axis."
                )
            outputs[name] = values
        return [self._without_nan(Answers(runs, decisions, outputs, seconds, {}, warnings, is_batch=len(runs) > 1))]

    def _is_same_for_all_runs(
        self, name: str, value: Any, address: int, data_of: Callable[[slice], Any], runs: Sequence[int]
    ) -> bool:
        """Whether a scalar output, such as the degrees of freedom, may be broadcast to every run of a batch.

        It may if each half of the batch gives the same value, which suggests that it does not depend on the data.
        """
        if len(runs) == 1:
            return True
        half = len(runs) // 2
        for part in (slice(0, half), slice(half, len(runs))):
            again = self.function(address, self._generators, data_of(part))
            self._watch.caught.clear()
            if not np.array_equal(self._split_outputs(again, f"run {runs[0]}")[1][name], value, equal_nan=True):
                return False
        return True

    def _repeats_its_noise(self, address: int, data_of: Callable[[slice], Any], count: int) -> bool:
        """Whether a fixed seed makes a run's decision depend on its position in the batch."""

        def decisions(first: int) -> list[Any]:
            answer = self.function(address, self._generators, data_of(slice(first, count)))
            decided = by_run(private_copy(self._split_outputs(answer, "a trial")[0]), count - first)
            return [] if decided is None else list(decided)

        try:
            whole, has_seed = call_and_detect_seeding(partial(decisions, 0))
            if not has_seed or self.function.holds_generators or are_alike(whole[1:], decisions(1)):
                return False
            if uses_our_randomness(lambda rng: self.function.with_rng(rng, data_of(slice(None)))):
                return False
            return are_alike(whole, decisions(0))
        except Exception:  # the decider may not accept a shorter batch
            return False

    def _warnings(self, runs: Sequence[int]) -> dict[int, str]:
        return dict.fromkeys(runs, self._watch.warning()) if self._watch.caught else {}

    def _split_outputs(self, answer: Any, place: str) -> tuple[Any, dict[str, Any]]:
        """The decision and the outputs in a return value. `place` names the runs, for errors."""
        decision, outputs = answer, {}
        if isinstance(answer, dict) and "decision" in answer:
            outputs = dict(answer)
            decision = outputs.pop("decision")
        if self._output_names is None:
            self._output_names = self._checked_names(outputs, place)
        elif len(outputs) != len(self._output_names) or not all(name in outputs for name in self._output_names):
            raise InputError(
                f"it returned the outputs {list(outputs)} ({self.function.name}, {place}), and on other runs "
                f"{list(self._output_names)}. Return the same outputs on every run, with NaN for one that has no value."
            )
        return decision, outputs

    def _checked_names(self, outputs: dict[Any, Any], place: str) -> tuple[str, ...]:
        """The outputs' names, sorted. Too many outputs, or a name that cannot be stored, are refused."""
        if len(outputs) > MAX_OUTPUTS:
            raise InputError(f"it returned {len(outputs)} outputs ({self.function.name}, {place}). Return at most 64.")
        for name in outputs:
            if reason := name_problem(name, self.contract.taken):
                raise InputError(f"it returned the output {name!r} ({self.function.name}, {place}), {reason}.")
        return tuple(sorted(outputs))

    def _without_nan(self, answers: Answers) -> Answers:
        """The answers with each NaN decision turned into a failed run, if errors are recorded."""
        if not self.contract.records_errors:
            return answers
        failed = are_nan(answers.decisions, or_infinite=self.contract.needs_finite)
        if not failed.any():
            return answers
        succeeded, runs = np.flatnonzero(~failed), np.array(answers.runs)
        messages = np.where(are_nan(answers.decisions)[failed], "it returned NaN", "it returned an infinite value")
        return replace(
            answers,
            runs=runs[succeeded].tolist(),
            decisions=take_runs(answers.decisions, succeeded),
            outputs={name: take_runs(values, succeeded) for name, values in answers.outputs.items()},
            seconds=answers.seconds[succeeded],
            errors=answers.errors | dict(zip(runs[failed].tolist(), messages.tolist(), strict=True)),
        )


def _data_of_half(data_of: Callable[[slice], Any], half: slice, runs: Sequence[int]) -> Callable[[slice], Any]:
    """`data_of` for one half of a batch, so that its slices count from the start of that half."""

    def part(which: slice) -> Any:
        positions = range(len(runs))[half][which]
        return data_of(slice(positions.start, positions.stop))

    return part
