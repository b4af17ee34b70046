"""Asking a decider, and parting its decisions from its outputs and failures. This runs in the sandbox."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.distances.labelled import Labels, with_rows
from demsweep.errors import InputError
from demsweep.record.batches import Runs, by_run, described, picked
from demsweep.record.copies import private_copy
from demsweep.record.kinds import ArrayKind
from demsweep.record.stacks import Places
from demsweep.spec.names import why_unfit
from demsweep.usercode.calls import Function, Generators
from demsweep.usercode.contents import are_alike
from demsweep.usercode.failing import are_nan, fails_the_run, is_nan, summary
from demsweep.usercode.seeds import draws_as_seeded, seeding_in, seeds_itself
from demsweep.usercode.watching import Watch, watching

Floats = NDArray[np.float64]

MAX_OUTPUTS = 64


@dataclass(frozen=True)
class OutputContract:
    """What a decider's answers must keep to."""

    records_errors: bool = False
    outputs: Mapping[str, ArrayKind] | None = None
    """If it has answered before."""
    taken: Collection[str] = ()
    """Names that no output may have."""
    needs_finite: bool = False
    """Whether the loss cannot take an infinite decision, which then fails its run as NaN does."""
    is_on_trial: bool = False
    """Whether some batches are asked again, to see that the decider draws anew for each."""


@dataclass
class Answers:
    """Of one batch, or of some runs that were asked one by one."""

    runs: Sequence[int] = ()
    """Those that did not fail. The decisions, outputs and seconds are theirs."""
    decisions: Runs = ()
    outputs: dict[str, Runs] = field(default_factory=dict)
    seconds: Floats = field(default_factory=lambda: np.empty(0))
    errors: dict[int, str] = field(default_factory=dict)
    """By run."""
    warnings: dict[int, str] = field(default_factory=dict)
    """By run. A batch's warning is given for each of its runs."""
    is_batch: bool = False

    @property
    def numbers(self) -> Places:
        """Its runs as an array."""
        if isinstance(self.runs, range):  # numpy would go through it number by number
            return np.arange(self.runs.start, self.runs.stop)
        return np.array(self.runs, np.intp)

    def places_among(self, runs: Places) -> Places:
        """The positions of its runs among these, which hold them all."""
        if isinstance(self.runs, range):
            return self.numbers - (self.runs.start - runs.searchsorted(self.runs.start))
        return runs.searchsorted(self.runs)


class Asker:
    def __init__(self, function: Function, generators: Generators, contract: OutputContract) -> None:
        self.function, self._generators, self.contract = function, generators, contract
        self._outputs = None if contract.outputs is None else tuple(sorted(contract.outputs))
        self._watch = Watch()

    def watched(self, ask: Callable[[], list[Answers]]) -> list[Answers]:
        """The answers with their warnings, and with their seconds as the CPU's."""
        with watching() as self._watch:
            parts = ask()
        for answers in parts:
            answers.seconds *= self._watch.cpu_share
        return parts

    def each(self, runs: Sequence[int], data_of: Callable[[int], Any]) -> Answers:
        """`data_of(position)` gives one run's data, for the decider to keep."""
        function, generators, records = self.function, self._generators, self.contract.records_errors
        answered, decisions, outputs, seconds, errors, warnings = [], [], [], [], {}, {}
        caught = self._watch.caught
        for position, run in enumerate(runs):
            data = data_of(position)
            try:
                answer = function(run, generators, data)
            except Exception as error:
                if not (records and fails_the_run(error)):
                    raise
                errors[run] = summary(error)
                continue
            finally:
                took = perf_counter() - function.began
                if caught:
                    warnings[run] = self._watch.warning()
            if self._outputs != () or isinstance(answer, dict):
                if records and is_nan(answer.get("decision") if isinstance(answer, dict) else answer):
                    errors[run] = "it returned NaN"  # a bare NaN is a failure, not a change of outputs
                    continue
                answer, named = self._parted(answer, f"run {run}")
                outputs.append([private_copy(named[name]) for name in self._outputs or ()])
            answered.append(run)
            seconds.append(took)
            decisions.append(private_copy(answer))  # the decider may write its next answer into the same array
        columns: dict[str, Runs] = dict(zip(self._outputs or (), map(list, zip(*outputs, strict=True)), strict=False))
        return self._without_nan(Answers(answered, decisions, columns, np.array(seconds), errors, warnings))

    def batch(
        self, runs: Sequence[int], address: int, data_of: Callable[[slice], Any], rows: Labels | None = None
    ) -> list[Answers]:
        """`address` is the batch's first run, and `rows` the index of its truth, if that is a pandas object.

        A batch that raises is halved until the runs that fail are found.
        """
        try:
            answer = self.function(address, self._generators, data_of(slice(None)))
        except Exception as error:
            if not (self.contract.records_errors and fails_the_run(error)):
                raise
            warnings = self._warnings(runs)
            if len(runs) == 1:
                return [Answers(errors={runs[0]: summary(error)}, warnings=warnings)]
            halves = slice(len(runs) // 2), slice(len(runs) // 2, len(runs))
            return [
                part
                for half in halves
                for part in self.batch(runs[half], address, _within(data_of, half, runs), rows and rows[half])
            ]
        seconds, warnings = np.full(len(runs), (perf_counter() - self.function.began) / len(runs)), self._warnings(runs)
        place = f"runs {runs[0]} to {runs[-1]}"
        answer, named = self._parted(answer, place)
        if (decisions := by_run(with_rows(private_copy(answer), rows), len(runs))) is None:
            raise InputError(
                f"it returned {described(answer)} for {len(runs)} runs ({self.function.name}, {place}). Return one "
                "decision for each run, along the first axis, or set per_run = true to be called on one run at a time."
            )
        outputs: dict[str, Runs] = {}
        named = {name: private_copy(value) for name, value in named.items()}
        if self.contract.is_on_trial and len(runs) > 2 and self._repeats_its_noise(address, data_of, len(runs)):
            raise seeds_itself(self.function.name, "every batch has the same random numbers")
        for name, value in named.items():
            if isinstance(value, int | float | np.number) and self._is_constant(name, value, address, data_of, runs):
                value = np.full(len(runs), value)
            if (values := by_run(with_rows(value, rows), len(runs))) is None:
                raise InputError(
                    f"it returned {described(value)} as the output {name!r} ({self.function.name}, {place}). Return a "
                    f"value for each of the {len(runs)} runs, along the first axis."
                )
            outputs[name] = values
        return [self._without_nan(Answers(runs, decisions, outputs, seconds, {}, warnings, is_batch=len(runs) > 1))]

    def _is_constant(
        self, name: str, value: Any, address: int, data_of: Callable[[slice], Any], runs: Sequence[int]
    ) -> bool:
        """One number may stand for all runs, such as the degrees of freedom, if it does not come from their data."""
        if len(runs) == 1:
            return True
        half = len(runs) // 2
        for part in (slice(0, half), slice(half, len(runs))):
            again = self.function(address, self._generators, data_of(part))
            self._watch.caught.clear()
            if not np.array_equal(self._parted(again, f"run {runs[0]}")[1][name], value, equal_nan=True):
                return False
        return True

    def _repeats_its_noise(self, address: int, data_of: Callable[[slice], Any], count: int) -> bool:
        """Whether a fixed seed makes a run's decision depend on its position in the batch."""

        def decisions(first: int) -> list[Any]:
            answer = self.function(address, self._generators, data_of(slice(first, count)))
            decided = by_run(private_copy(self._parted(answer, "a trial")[0]), count - first)
            return [] if decided is None else list(decided)

        try:
            whole, has_seed = seeding_in(partial(decisions, 0))
            if not has_seed or self.function.holds_generators or are_alike(whole[1:], decisions(1)):
                return False
            if draws_as_seeded(lambda rng: self.function.with_rng(rng, data_of(slice(None)))):
                return False
            return are_alike(whole, decisions(0))
        except Exception:  # it need not serve a shorter batch
            return False

    def _warnings(self, runs: Sequence[int]) -> dict[int, str]:
        return dict.fromkeys(runs, self._watch.warning()) if self._watch.caught else {}

    def _parted(self, answer: Any, place: str) -> tuple[Any, dict[str, Any]]:
        decision, outputs = answer, {}
        if isinstance(answer, dict) and "decision" in answer:
            outputs = dict(answer)
            decision = outputs.pop("decision")
        if self._outputs is None:
            self._outputs = self._checked_names(outputs, place)
        elif len(outputs) != len(self._outputs) or not all(name in outputs for name in self._outputs):
            raise InputError(
                f"it returned the outputs {list(outputs)} ({self.function.name}, {place}), and on other runs "
                f"{list(self._outputs)}. Return the same outputs on every run, with NaN for one that has no value."
            )
        return decision, outputs

    def _checked_names(self, outputs: dict[Any, Any], place: str) -> tuple[str, ...]:
        if len(outputs) > MAX_OUTPUTS:
            raise InputError(f"it returned {len(outputs)} outputs ({self.function.name}, {place}). Return at most 64.")
        for name in outputs:
            if reason := why_unfit(name, self.contract.taken):
                raise InputError(f"it returned the output {name!r} ({self.function.name}, {place}), {reason}.")
        return tuple(sorted(outputs))

    def _without_nan(self, answers: Answers) -> Answers:
        if not self.contract.records_errors:
            return answers
        failed = are_nan(answers.decisions, or_infinite=self.contract.needs_finite)
        if not failed.any():
            return answers
        kept, runs = np.flatnonzero(~failed), np.array(answers.runs)
        messages = np.where(are_nan(answers.decisions)[failed], "it returned NaN", "it returned an infinite value")
        return replace(
            answers,
            runs=runs[kept].tolist(),
            decisions=picked(answers.decisions, kept),
            outputs={name: picked(values, kept) for name, values in answers.outputs.items()},
            seconds=answers.seconds[kept],
            errors=answers.errors | dict(zip(runs[failed].tolist(), messages.tolist(), strict=True)),
        )


def _within(data_of: Callable[[slice], Any], half: slice, runs: Sequence[int]) -> Callable[[slice], Any]:
    def part(which: slice) -> Any:
        positions = range(len(runs))[half][which]
        return data_of(slice(positions.start, positions.stop))

    return part
