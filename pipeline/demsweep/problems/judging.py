"""One trip to the sandbox: a world makes some runs, its deciders answer, and their losses are taken.

All of that happens there because truths, data and decisions may be any objects. Only numbers come back.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.deciders.calibration import Cut
from demsweep.distances import BadRun
from demsweep.errors import InputError
from demsweep.laws.base import Floats
from demsweep.losses.base import ValueLoss
from demsweep.problems.base import Cells, Values
from demsweep.problems.columns import Column
from demsweep.problems.schema import Schema
from demsweep.randomness import quick_generator
from demsweep.rare.particles import Shortage
from demsweep.rare.steering import play
from demsweep.spec.values import shown
from demsweep.usercode.answers import Answers, Asker, OutputContract
from demsweep.usercode.batches import Runs
from demsweep.usercode.calls import Call, Function
from demsweep.usercode.functions import as_statistic
from demsweep.usercode.loading import Code
from demsweep.usercode.worlds import Round, World, rounds, trial_round

# Calibration gives up on a null that is rarer than this.
_LEAST_NULL_SHARE = 1 / 200


@dataclass(frozen=True)
class DeciderCall:
    """A decider at one grid point."""

    name: str
    call: Call
    per_run: bool
    terms: OutputContract
    runs: range
    loss: ValueLoss | None = None
    cut: Cut | None = None
    null: Any = None
    """For a statistic, the value of the truth under which False is right."""


@dataclass(frozen=True)
class Storing:
    digits: bool
    are_sets: bool


def run_batch(
    codes: list[Code], world: World, runs: range, entrants: Sequence[DeciderCall], storing: Storing
) -> tuple[Cells, list[Cells]]:
    """The truth's cells over `runs`, and each entrant's over its own."""
    truths = Column(len(runs), digits=storing.digits, are_sets=storing.are_sets)
    sheets = [ResultBuffer(codes, world, entrant, storing) for entrant in entrants]
    for made in rounds(codes[0], world, runs):
        wanted = _overlap(made.runs, runs)
        first = wanted.start - made.runs.start
        truths.put(np.arange(wanted.start, wanted.stop) - runs.start, made.truths[first : first + len(wanted)])
        answered: dict[Any, tuple[list[Answers], Any]] = {}  # points that differ only in their loss share answers
        for sheet, entrant in zip(sheets, entrants, strict=True):
            if own := _overlap(made.runs, entrant.runs):
                key = entrant.name, repr(entrant.call), own
                if key not in answered:
                    answered[key] = made.ask(sheet.asker, own, entrant.per_run), sheet.asker.outputs
                parts, sheet.asker.outputs = answered[key]
                for answers in parts:
                    sheet.enter(made, answers)
    return Cells(truths.arrays("component", "truth_value"), Schema(truth=truths.kind)), [s.cells() for s in sheets]


def first_truth(codes: list[Code], world: World) -> str:
    """Whether it is a "name", a "number" or "other"."""
    truth = next(rounds(codes[0], world, range(1))).truths[0]
    if isinstance(truth, str | bool | np.bool_):
        return "name"
    return "number" if isinstance(truth, int | float | np.integer | np.floating) else "other"


def try_shapes(codes: list[Code], world: World, entrant: DeciderCall) -> None:
    """A decider that reduces along the wrong axis could pass on a page that happens to be as long as a sample."""
    made = trial_round(codes[0], world)
    made.ask(_asker(codes, world, entrant), made.runs, entrant.per_run)


def one_decision(codes: list[Code], world: World, entrant: DeciderCall) -> Any:
    """As the decider returned it."""
    made, run = next(rounds(codes[0], world, entrant.runs)), entrant.runs.start
    for answers in made.ask(_asker(codes, world, entrant), entrant.runs, entrant.per_run):
        if run in answers.runs:
            return answers.decisions[answers.runs.index(run)]
    return None


def under_the_null(codes: list[Code], world: World, entrant: DeciderCall, count: int) -> Floats:
    """The statistic on `count` runs, of those whose truth is the entrant's null if it has one."""
    asker, values, found = _asker(codes, world, entrant), [], 0
    for made in rounds(codes[0], world, range(2**62)):
        for answers in made.ask(asker, made.runs, entrant.per_run):
            if len(answers.runs):
                own = as_statistic(answers.decisions, len(answers.runs))
                if entrant.null is not None:
                    own = own[~_differ(_picked(made.truths, np.asarray(answers.runs) - made.runs.start), entrant.null)]
                values.append(own)
                found += len(own)
        if found >= count:
            break
        if made.runs.stop > 2000 and found < _LEAST_NULL_SHARE * made.runs.stop:
            what = "give it a value" if entrant.null is None else f"have the truth {shown(entrant.null)}"
            raise InputError(
                f"only {found:,} of {made.runs.stop:,} runs {what}. Name the axis values at which the null holds, "
                "as in null = { effect = 0 }."
            )
    return np.concatenate(values)[:count]


def steered(codes: list[Code], world: World, entrant: DeciderCall, normals: Floats) -> Floats | Shortage:
    """(runs, 2): the statistic, and whether the null is false, which is NaN if the truth does not say."""
    outcome = play(codes, world, _asker(codes, world, entrant), entrant.per_run, normals)
    if isinstance(outcome, Shortage):
        return outcome
    truths = np.asarray(outcome.truths) if entrant.null is None else _differ(outcome.truths, entrant.null)
    says = truths.ndim == 1 and truths.dtype.kind in "biuf" and ((truths == 0) | (truths == 1)).all()
    return np.stack([outcome.statistics, truths if says else np.full(len(truths), np.nan)], axis=1)


class ResultBuffer:
    """One entrant's cells, as they are filled."""

    def __init__(self, codes: list[Code], world: World, entrant: DeciderCall, storing: Storing) -> None:
        self._codes, self._world, self._entrant = codes, Function(codes[0], world.call), entrant
        self.asker = _asker(codes, world, entrant)
        self._decisions = Column(len(entrant.runs), digits=storing.digits, are_sets=storing.are_sets)
        self._values: Values = {}
        self._errors: dict[int, str] = {}

    def enter(self, made: Round, answers: Answers) -> None:
        entrant = self._entrant
        self._errors |= {run: error for run, error in answers.errors.items() if run in entrant.runs}
        runs = np.arange(r.start, r.stop) if isinstance(r := answers.runs, range) else np.array(r, np.intp)
        own = slice(*np.searchsorted(runs, [entrant.runs.start, entrant.runs.stop]))
        if own.start == own.stop:
            return
        runs, decisions = runs[own], answers.decisions[own]
        truths, values = _picked(made.truths, runs - made.runs.start), {k: v[own] for k, v in answers.outputs.items()}
        if entrant.cut is not None:
            self.asker.function.blame(int(runs[0]))
            values["statistic"] = as_statistic(decisions, len(runs))
            truths = truths if entrant.null is None else _differ(truths, entrant.null)
            decisions = entrant.cut.is_passed(values["statistic"])
            values |= self._swing(runs, truths, entrant.cut.nearness(values["statistic"]))
        values |= self._losses(runs, truths, decisions)
        places = runs - entrant.runs.start
        self._decisions.put(places, decisions)
        for name, array in values.items():
            if name not in self._values:
                self._values[name] = np.full(len(entrant.runs), np.nan)
            self._values[name][places] = array

    def cells(self) -> Cells:
        name, runs, kind, outputs = self._entrant.name, self._entrant.runs, self._decisions.kind, self.asker.outputs
        failed = np.zeros(len(runs), bool)
        failed[np.fromiter(self._errors, np.intp) - runs.start] = True
        values = {"distance": np.full(len(runs), np.nan), "failed": failed} | self._values
        values |= self._decisions.arrays("decision", "decision_value")
        schema = Schema(decisions={name: kind}, outputs={name: outputs or ()}) if kind else None
        return Cells(values, schema, self._errors)

    def _swing(self, runs: NDArray[np.intp], truths: Runs, weights: Floats) -> Values:
        swing, near = np.zeros(len(runs)), np.flatnonzero(weights)
        if len(near):
            below, above = (
                self._losses(runs[near], _picked(truths, near), np.full(len(near), side))["distance"]
                for side in (False, True)
            )
            with np.errstate(invalid="ignore"):
                swing[near] = np.nan_to_num(weights[near] * (above - below), posinf=0, neginf=0)
        return {"near_threshold": weights, "threshold_swing": swing}

    def _losses(self, runs: NDArray[np.intp], truths: Runs, decisions: Runs) -> Values:
        assert self._entrant.loss
        self.asker.function.blame(int(runs[0]))
        try:
            return self._entrant.loss(self._codes, runs, truths, decisions)
        except BadRun as error:
            function, run = self._world if error.side == "truth" else self.asker.function, int(runs[error.index])
            function.blame(run)
            clause = str(error)
            if error.side != "truth" and isinstance(answer := decisions[error.index], dict):
                clause = f"a dict of {shown(list(answer))}. Put the decision in it too, under the key 'decision'."
            raise InputError(f"as the {error.side} of run {run}, {function.name} returned {clause}") from None


def _asker(codes: list[Code], world: World, entrant: DeciderCall) -> Asker:
    stream = f"decider {entrant.name}" + ("" if world.stream == "world" else f", {world.stream}")
    function = Function(codes[entrant.call.who], entrant.call)
    return Asker(function, partial(quick_generator, world.seed, stream), entrant.terms)


def _overlap(first: range, second: range) -> range:
    return range(max(first.start, second.start), min(first.stop, second.stop))


def _picked(values: Runs, places: NDArray[np.intp]) -> Runs:
    return values[places] if isinstance(values, np.ndarray) else [values[place] for place in places.tolist()]


def _differ(truths: Runs, null: Any) -> NDArray[np.bool_]:
    if not all(map(np.isscalar, truths[:1])) or isinstance(truths[0], str) != isinstance(null, str):
        raise InputError(
            f"its null is {shown(null)}, and the world's truth is {shown(truths[0])}. Give a value that the truth "
            "takes, or axis values, as in null = { effect = 0 }."
        )
    return np.asarray(np.asarray(truths) != null)
