"""Trying new deciders and measures on a few runs, before anything is stored.

That refuses the plainest mistakes at once, and shows which arrays the cube needs. Later runs may call for more.
"""

import time
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from demsweep.errors import InputError
from demsweep.parts import corners
from demsweep.problems.base import Problem
from demsweep.problems.cells import Cells, Request
from demsweep.recipe import Recipe
from demsweep.record.schema import Schema
from demsweep.record.stored import lacking
from demsweep.spec.values import Point, describe_point
from demsweep.sweep.calibrating import with_any_thresholds
from demsweep.sweep.gathering import blamed_on
from demsweep.usercode.sandbox import Fault

_RUNS = 32
_SECONDS = 0.2


def probed(recipe: Recipe, deciders: Collection[str], measures: Collection[str]) -> Recipe:
    """The recipe with what these deciders return. Each of the `measures` must apply to some decider."""
    first, last = corners(recipe.spec.grid)
    names = [name for name in recipe.spec.deciders if name in deciders]
    with blamed_on(recipe.name):
        if recipe.problem.plain.needs_trial:
            recipe = with_first_schema(recipe, first)
            recipe, sound = _tried(recipe, first, last, names)
            recipe.problem.check_record()
            if sound == names:
                _check_measures(recipe.problem, measures)
                _check_dims(recipe)
        problem = with_any_thresholds(recipe).problem
        for name in names:
            with blamed_on(f"deciders.{name}"):
                problem.try_steering(first, name)
    return recipe


def with_schema(recipe: Recipe, schema: Schema) -> Recipe:
    return replace(recipe, findings=replace(recipe.findings, schema=schema))


def with_first_schema(recipe: Recipe, point: Point) -> Recipe:
    """With what must be known before a run can be measured, such as the loss that the truth calls for."""
    try:
        schema = recipe.problem.plain.first_schema(point)
    except Fault as fault:
        raise _refusal(point, fault) from None
    if schema != recipe.findings.schema:
        recipe = with_schema(recipe, schema)
        recipe.problem.check()
    return recipe


def _tried(recipe: Recipe, first: Point, last: Point, names: list[str]) -> tuple[Recipe, list[str]]:
    """Also returns the deciders that did not fail. The others are left to the sweep, which finishes all else."""
    names = [name for name in names if _may_go_on(recipe.problem.plain, first, name)]
    for point, runs in ((first, 1), (last, 1), (first, _RUNS), (last, _RUNS)):
        began = time.monotonic()
        schema, names = _tried_at(recipe, point, names, range(min(runs, recipe.spec.runs)))
        recipe = with_schema(recipe, schema)
        if point is last and (time.monotonic() - began) * _RUNS / runs > _SECONDS:
            break
    return recipe, names


def _may_go_on(problem: Problem[Any], point: Point, name: str) -> bool:
    try:
        problem.try_out(point, name)
    except Fault as fault:
        if fault.kind == "refusal":
            raise _refusal(point, fault) from None
        return fault.kind == "error"
    return True


def _tried_at(recipe: Recipe, point: Point, names: list[str], runs: range) -> tuple[Schema, list[str]]:
    problem, schema, sound = with_any_thresholds(recipe).problem.plain, recipe.findings.schema, []
    requests = [Request(point, name, runs) for name in (None, *names)]
    for (_, name, *_), result in zip(requests, problem.results(requests, measured=True), strict=True):
        if isinstance(result, Fault) and _is_refused(result, has_truth=schema.truth is not None):
            raise _refusal(point, result, name)
        if isinstance(result, Cells):
            schema = schema.joined(result.schema or Schema())
            sound += [name] if name else []
    return schema, sound


def _is_refused(fault: Fault, *, has_truth: bool) -> bool:
    """A world that has made no run at all, or a measure that raises, would spoil every decider's cells."""
    return fault.kind == "refusal" or fault.path.startswith("measures.") or (fault.path == "world" and not has_truth)


def _refusal(point: Point, fault: Fault, decider: str | None = None) -> InputError:
    where = f"at {describe_point(point)}, " if point else ""
    culprit = f"{fault.path}: " if fault.path.startswith("deciders.") else ""
    if decider and fault.path.startswith("measures."):
        culprit, where = f"{fault.path}: ", f"for {decider}{' ' if point else ', '}{where}"
    remedy = ""
    if fault.kind != "refusal":
        returning = " to return a number or an array for each run, or NaN for no value"
        remedy = f" (run {fault.run or 0}). Correct the function{returning * fault.path.startswith('measures.')}."
    return InputError(f"{culprit}{where}{fault}{remedy}")


def _check_measures(problem: Problem[Any], measures: Collection[str]) -> None:
    spec = problem.spec
    for name in measures:
        if not problem.measured[name]:
            outputs = sorted({output for decider in spec.deciders for output in problem.outputs_of(decider)})
            raise InputError(f"measures.{name}: {lacking(spec.measures[name], outputs, list(spec.grid))}")


def _check_dims(recipe: Recipe) -> None:
    dims, schema = recipe.spec.dims, recipe.findings.schema
    kinds = [kind.array for kind in (schema.truth, *schema.decisions.values()) if kind]
    if dims and all(kind is None or len(kind.dims) != len(dims) for kind in kinds):
        truth = schema.truth and schema.truth.array
        what = f"has the shape {truth.shape} for one run" if truth else "is not kept as an array"
        raise InputError(
            f"dims: it lists {list(dims)}, and the truth that the world returned for run 0 {what}. Give one name for "
            "each dimension of the truth or of the decision, leaving out the runs."
        )
