"""Trying a world and its new deciders on a few runs, before anything is stored.

That refuses the plainest mistakes at once, and shows which arrays the cube needs. Later runs may call for more.
"""

import time
from dataclasses import replace

from demsweep.errors import InputError
from demsweep.problems import judging
from demsweep.problems.base import Request
from demsweep.problems.rare import Rare, unserved
from demsweep.problems.schema import Schema
from demsweep.problems.world import InAWorld
from demsweep.recipe import Recipe
from demsweep.spec.values import Point, describe_point
from demsweep.sweep.calibrating import with_any_thresholds
from demsweep.usercode.sandbox import Fault
from demsweep.usercode.worlds import TRIAL_RUNS

_RUNS = 32
_SECONDS = 0.2


def probed(recipe: Recipe) -> Recipe:
    recipe = _with_world_tried(recipe)
    if isinstance(problem := with_any_thresholds(recipe).problem if recipe.spec.is_rare else None, Rare):
        point = {name: values[0] for name, values in recipe.spec.grid.items()}
        for name in recipe.spec.deciders:
            try:
                problem.try_out(point, name)
            except (InputError, Fault) as error:
                if not isinstance(error, Fault) or error.kind == "refusal":
                    raise unserved(f"{recipe.name}: deciders.{name}: {error}") from None
    return recipe


def _with_world_tried(recipe: Recipe) -> Recipe:
    spec, schema = recipe.spec, recipe.findings.schema
    names = [name for name in spec.deciders if name not in schema.outputs]
    if spec.world is None or not names:
        return recipe
    first, last = ({name: values[end] for name, values in spec.grid.items()} for end in (0, -1))
    if schema.truth is None:
        recipe = with_schema(recipe, _by_first_truth(recipe, first))
    if spec.world.batched:
        names = [name for name in names if _takes_a_batch(recipe, first, name)]
    for point, runs in ((first, 1), (last, 1), (first, _RUNS), (last, _RUNS)):
        began = time.monotonic()
        schema, names = _tried(recipe, point, names, range(min(runs, spec.runs)))
        recipe = with_schema(recipe, schema)
        if point is last and (time.monotonic() - began) * _RUNS / runs > _SECONDS:
            break
    return recipe


def with_schema(recipe: Recipe, schema: Schema) -> Recipe:
    return replace(recipe, findings=replace(recipe.findings, schema=schema))


def _by_first_truth(recipe: Recipe, point: Point) -> Schema:
    problem, metric = recipe.problem.plain, recipe.spec.distance.metric
    assert isinstance(problem, InAWorld)
    try:
        truth = problem.call_in_sandbox([], judging.first_truth, problem.scenario.at(point))
    except Fault as fault:
        raise _refusal(recipe, point, None, fault) from None
    schema = Schema("mismatch" if truth == "name" else "wasserstein", digits=metric == "mismatch" and truth == "number")
    problem = with_schema(recipe, schema).problem
    try:
        problem.check()
    except InputError as error:
        raise InputError(f"{recipe.name}: {error}") from None
    return schema


def _takes_a_batch(recipe: Recipe, point: Point, name: str) -> bool:
    problem = recipe.problem.plain
    assert isinstance(problem, InAWorld)
    try:
        entrant = problem.entrant(point, name, range(TRIAL_RUNS))
        problem.call_in_sandbox([name], judging.try_shapes, problem.scenario.at(point), entrant)
    except Fault as fault:
        if fault.kind == "refusal":
            raise _refusal(recipe, point, name, fault) from None
        return fault.kind == "error"
    return True


def _tried(recipe: Recipe, point: Point, names: list[str], runs: range) -> tuple[Schema, list[str]]:
    """A decider that raises is left to the sweep, which finishes all else."""
    problem, schema = with_any_thresholds(recipe).problem.plain, recipe.findings.schema
    waiting, sound = [None, *names], []
    while waiting:
        requests = [Request(point, name, runs) for name in waiting]
        for index, result in problem.decide(requests, runs, scores=False):
            waiting.remove(name := requests[index].decider)
            if isinstance(result, Fault) and (result.kind == "refusal" or (result.who == 0 and not schema.truth)):
                raise _refusal(recipe, point, name, result)
            if not isinstance(result, Exception):
                schema = schema.joined(result.schema or Schema())
                sound += [name] if name else []
    return schema, [name for name in names if name in sound]


def _refusal(recipe: Recipe, point: Point, name: str | None, fault: Fault) -> InputError:
    where = f"at {describe_point(point)}, " if point else ""
    culprit = f"deciders.{name}: " if name and fault.who > 1 else ""
    remedy = "" if fault.kind == "refusal" else f" (run {fault.run or 0}). Correct the function."
    return InputError(f"{recipe.name}: {culprit}{where}{fault}{remedy}")
