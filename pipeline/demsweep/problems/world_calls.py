"""The functions that `InAWorld` calls in the sandbox, to run a world and its deciders.

In `run_batch`, the main one, the world makes some runs, the deciders answer, and their records are measured. All of
that happens in the sandbox because truths, data and decisions may be any objects. Only arrays come back.

Each function first takes `codes`: the loaded code of the world, the loss, the measures and the deciders, in that order.

The sandbox is the child process that holds the user's code. A *round* is some runs that the world has made, on which
every decider is called before the next are made. A *record* maps "truth", "decision" and each output's name to its
values in runs of like shape, and `places` are positions within a range of runs.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from demsweep.errors import InputError
from demsweep.laws.base import Floats
from demsweep.losses.elements import default_loss, has_default_distance
from demsweep.problems.cells import Cells, Values
from demsweep.problems.measuring import Measurements, Measuring, differs_from_null
from demsweep.randomness import quick_generator
from demsweep.record.batches import RunValues, as_slice, take_runs
from demsweep.record.columns import ValueColumn
from demsweep.record.matching import Unfit, in_order_of_truth, match_record
from demsweep.record.schema import Schema
from demsweep.record.sorting import Record, SortedRuns, groups_of, sort_runs
from demsweep.record.stacks import Places, Stack, consecutive
from demsweep.usercode.answers import Answers, DeciderCaller, OutputContract
from demsweep.usercode.byproducts import Byproducts
from demsweep.usercode.calls import Call, Function
from demsweep.usercode.functions import as_statistic
from demsweep.usercode.loading import Code
from demsweep.usercode.worlds import World, rounds, trial_round


@dataclass(frozen=True)
class DeciderCall:
    """How to call one decider at one grid point, and on which runs."""

    name: str
    call: Call
    per_run: bool
    """Whether it takes one run at a time, even in a batched world."""
    contract: OutputContract
    runs: range
    null: Any
    """For a statistic, the value of the truth under which False is right."""


@dataclass(frozen=True)
class Storing:
    """How a cube stores a world's truths and decisions."""

    digits: bool
    """Whether any number is a name, such as a class's. Otherwise only 0 and 1 are, as False and True."""
    flat: bool
    """Whether each value is stored as a flat vector of real numbers, without its labels."""
    are_sets: bool
    """Whether values are sets of points. Those are not stored as arrays, even if they all have one size."""
    are_orders: bool
    """Whether values are rankings. There the position is what counts, so labels are not matched."""

    def sorted(self, values: RunValues) -> SortedRuns:
        """One value for each run, sorted into groups of like type, shape and labels."""
        if self.are_sets:
            return SortedRuns.of_one_kind(values, None)
        runs = sort_runs(values)
        if self.are_orders:
            bare = [
                None if stack is None else Stack(stack.values, stack.kind.without_labels()) for stack in runs.stacks
            ]
            return replace(runs, stacks=bare)
        return runs

    def stored(self, record: Record, side: str) -> Stack | None:
        """The array to store for a record's `side`, "truth" or "decision". None if the values form no array."""
        if not self.flat:
            return record[side].stack
        stack = in_order_of_truth(record, drops_extras=False)[side].stack
        return None if stack is None else stack.flatten()


def run_batch(
    codes: list[Code], world: World, runs: range, deciders: Sequence[tuple[DeciderCall, Measuring]], storing: Storing
) -> tuple[Cells, list[Cells]]:
    """Make, decide and measure some runs. Returns the truth's cells for `runs`, and each decider's for its runs."""
    function, column = Function(codes[0], world.call), ValueColumn(len(runs), digits=storing.digits)
    buffers = [ResultBuffer(codes, world, decider, measuring, storing) for decider, measuring in deciders]
    for world_round in rounds(codes[0], world, runs):
        truths, wanted = storing.sorted(world_round.truths), _overlap(world_round.runs, runs)
        for group, record in groups_of({"truth": truths[_places(wanted, world_round.runs)]}):
            try:
                column.put(_places(wanted, runs)[as_slice(group)], storing.stored(record, "truth"))
            except Unfit as error:
                function.blame(run := wanted[group[0]])
                raise InputError(f"as the truth of run {run}, {function.name} returned {error}") from None
        answered: dict[Any, list[Answers]] = {}  # points that differ only in how they measure share answers
        for buffer, (decider, _) in zip(buffers, deciders, strict=True):
            if asked := _overlap(world_round.runs, decider.runs):
                key = decider.name, repr(decider.call), asked
                if key not in answered:
                    answered[key] = world_round.ask(buffer.caller, asked, decider.per_run)
                for answers in answered[key]:
                    buffer.enter(world_round.runs, truths, answers)
    shared = Cells(column.as_names("component"), column.as_array("truth"), Schema(truth=column.kind))
    return shared, [buffer.cells() for buffer in buffers]


def first_truth(codes: list[Code], world: World) -> tuple[str, bool]:
    """From the truth of run 0: the name of the default loss, and whether that truth is one real number."""
    truths = next(rounds(codes[0], world, range(1))).truths[:1]
    is_number = isinstance(truths[0], int | float | np.integer | np.floating) and not isinstance(truths[0], bool)
    return default_loss(sort_runs(truths).as_uniform_runs()), is_number


def decided_shapes(codes: list[Code], world: World, decider: DeciderCall) -> set[tuple[Any, bool]]:
    """The shapes of a decider's decisions, each paired with whether a default loss can compare it with the truth."""
    caller, shapes = _caller_of(codes, world, decider), set()
    for world_round in rounds(codes[0], world, decider.runs):
        for answers in world_round.ask(caller, _overlap(world_round.runs, decider.runs), decider.per_run):
            truths = take_runs(world_round.truths, answers.numbers - world_round.runs.start)
            for _, record in groups_of({"truth": sort_runs(truths), "decision": sort_runs(answers.decisions)}):
                stack = record["decision"].stack
                shape = None if stack is None else stack.kind.shape
                shapes.add((shape, has_default_distance(record["truth"], record["decision"])))
    return shapes


def try_shapes(codes: list[Code], world: World, decider: DeciderCall) -> None:
    """Call a decider on a batch of an unusual length, and raise if it does not return one decision for each run.

    A decider that reduces along the wrong axis could pass on a batch that happens to be as long as a sample.
    """
    world_round = trial_round(codes[0], world)
    world_round.ask(_caller_of(codes, world, decider), world_round.runs, decider.per_run)


def one_answer(codes: list[Code], world: World, decider: DeciderCall) -> Any:
    """The decision for the first of `decider.runs`, as the decider returned it. None if that run failed."""
    world_round, run = next(rounds(codes[0], world, decider.runs)), decider.runs.start
    for answers in world_round.ask(_caller_of(codes, world, decider), decider.runs, decider.per_run):
        if run in answers.runs:
            return answers.decisions[answers.runs.index(run)]
    return None


def under_the_null(codes: list[Code], world: World, decider: DeciderCall, runs: range) -> Floats:
    """A statistic's values in these runs. Runs that fail are left out, and so are those whose truth is not the null."""
    caller, values = _caller_of(codes, world, decider), [np.empty(0)]
    for world_round in rounds(codes[0], world, runs):
        for answers in world_round.ask(caller, _overlap(world_round.runs, runs), decider.per_run):
            if len(answers.runs):
                is_counted = (runs.start <= answers.numbers) & (answers.numbers < runs.stop)
                if decider.null is not None:
                    is_counted &= ~differs_from_null(
                        take_runs(world_round.truths, answers.numbers - world_round.runs.start), decider.null
                    )
                values.append(as_statistic(answers.decisions, len(answers.runs))[is_counted])
    return np.concatenate(values)


class ResultBuffer:
    """Collects one decider's answers, measures them, and turns them into `Cells`."""

    def __init__(
        self, codes: list[Code], world: World, decider: DeciderCall, measuring: Measuring, storing: Storing
    ) -> None:
        self.caller = _caller_of(codes, world, decider)
        # A bound method would make a reference cycle, which keeps the arrays alive until the next garbage collection.
        self._blame = partial(_blame, Function(codes[0], world.call), self.caller.function)
        self._decider, self._threshold, self._storing = decider, measuring.threshold, storing
        self._runs = consecutive(decider.runs.start, decider.runs.stop)
        self._decisions = ValueColumn(len(decider.runs), digits=storing.digits)
        self._byproducts = Byproducts.empty(len(decider.runs))
        self._statistics = np.full(len(decider.runs) if measuring.threshold else 0, np.nan)
        self._measurements = Measurements(codes, measuring, decider.runs, self._blame)

    def enter(self, round_runs: range, truths: SortedRuns, answers: Answers) -> None:
        """Add some answers, less any beyond the decider's runs. `truths` has one value for each of `round_runs`."""
        self._byproducts.note_trouble(answers, self._runs)
        low, high = (bisect_left(answers.runs, run) for run in (self._decider.runs.start, self._decider.runs.stop))
        if not (runs := answers.runs[low:high]):
            return
        places, decisions = _places(runs, self._decider.runs), answers.decisions[low:high]
        self._byproducts.seconds[as_slice(places)] = answers.seconds[low:high]
        values = {name: sort_runs(output[low:high]) for name, output in answers.outputs.items()}
        if self._threshold is not None:
            self.caller.function.blame(runs[0])
            self._statistics[places] = statistics = as_statistic(decisions, len(places))
            values["statistic"], decisions = sort_runs(statistics), self._threshold.is_passed(statistics)
        values |= {"truth": truths[_places(runs, round_runs)], "decision": self._storing.sorted(decisions)}
        for group, record in groups_of(values):
            record, run, of_group = match_record(record), runs[group[0]], places[as_slice(group)]
            try:
                self._decisions.put(of_group, self._storing.stored(record, "decision"))
            except Unfit as error:
                raise InputError(
                    f"as the decision of run {run}, {self._blame('decision', run)} returned {error}"
                ) from None
            outputs = {name: record[name] for name in answers.outputs}
            self._byproducts.put_outputs(self.caller, of_group, run, outputs)
            self._measurements.enter(of_group, record)

    def cells(self) -> Cells:
        name, kind, byproducts = self._decider.name, self._decisions.kind, self._byproducts.merge_pieces()
        failed = np.zeros(len(self._runs), bool)
        failed[self._runs.searchsorted(list(byproducts.errors))] = True
        values: Values = {"failed": failed, **byproducts.values, **self._decisions.as_names("decision")}
        if self._threshold is not None:
            nearness = np.where(failed, np.nan, self._threshold.nearness(self._statistics))
            values |= {"statistic": self._statistics, "near_threshold": nearness}
        schema = Schema(decisions={name: kind}, outputs={name: byproducts.kinds}) if kind else None
        columns = byproducts.outputs | self._decisions.as_array("decision")
        decided = Cells(values, columns, schema, byproducts.errors, byproducts.warnings)
        return decided.including(self._measurements.cells())


def _blame(world: Function, decider: Function, side: str, run: int) -> str:
    """Mark the function that returned a run's "truth" or "decision" as the cause of the next error.

    Returns its name.
    """
    function = world if side == "truth" else decider
    function.blame(run)
    return function.name


def _caller_of(codes: list[Code], world: World, decider: DeciderCall) -> DeciderCaller:
    """What calls the decider and checks its answers, with a separate stream of random numbers."""
    stream = f"decider {decider.name}" + ("" if world.stream == "world" else f", {world.stream}")
    function = Function(codes[decider.call.bundle_index], decider.call)
    return DeciderCaller(function, partial(quick_generator, world.seed, stream), decider.contract)


def _overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def _places(runs: Sequence[int], among: range) -> Places:
    """The positions of `runs`, counted from the start of `among`."""
    if isinstance(runs, range):
        return consecutive(runs.start - among.start, runs.stop - among.start)
    return np.array(runs, np.intp) - among.start
