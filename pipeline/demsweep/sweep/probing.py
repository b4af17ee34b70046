"""The first part of the *trial*, in which new deciders and measures are tried on a few runs before any is stored.

This part refuses the plainest mistakes, and learns the *schema*: the types, shapes and labels that the code returns,
for which the cube needs arrays. Later runs may call for more. `vetting.py` is the second part.

`opening.py` and `training.py` call `probe_code`. It returns the *recipe*, the spec with its code, with the schema added
to its `findings`. The trial uses the grid's two *corners*, its first and last points. A `Fault` is a failure of the
user's code, whose `path` is that code's place in the spec, such as "deciders.ml".
"""

import time
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import partial
from typing import Any

from demsweep.errors import InputError
from demsweep.parts import corners, points
from demsweep.problems.applying import ONLY_SOME_RUNS, as_refusal, extent_of
from demsweep.problems.base import Problem
from demsweep.problems.cells import Cells, Request
from demsweep.recipe import Recipe
from demsweep.record.schema import Schema
from demsweep.record.stored import why_inapplicable
from demsweep.spec.values import Point, describe_point
from demsweep.sweep.calibrating import with_any_thresholds
from demsweep.sweep.gathering import blamed_on
from demsweep.usercode.sandbox import Fault, is_inapplicable

# The trial goes on to `_RUNS` at each corner, if they would take no longer than `_SECONDS`. A call's fixed cost can
# make one quick run look too slow for that, so then `_FEW_RUNS` come between.
_RUNS, _FEW_RUNS = 32, 4
_SECONDS = 0.2


class _NoData(Exception):
    """The world raised `NotApplicable` at a point that was being tried."""


def probe_code(recipe: Recipe, deciders: Collection[str], measures: Collection[str]) -> Recipe:
    """The recipe with the schema of what these deciders return. Each of the `measures` must apply to some decider."""
    names = [name for name in recipe.spec.deciders if name in deciders]
    with blamed_on(recipe.name):
        if recipe.problem.plain.needs_trial:
            recipe = _try_where_there_are_data(recipe, partial(_with_record, names=names, measures=measures))
        problem, (first, _) = with_any_thresholds(recipe).problem, corners_with_data(recipe)
        for name in names:
            with blamed_on(f"deciders.{name}"):
                problem.try_steering(first, name)
    return recipe


def corners_with_data(recipe: Recipe) -> tuple[Point, Point]:
    """The first and the last point of the grid, leaving out those that are known to have no data."""
    grid, findings = recipe.spec.grid, recipe.findings
    usable = [point for point in points(grid, grid) if findings.applies(point, None)] if findings.inapplicable else []
    return (usable[0], usable[-1]) if usable else corners(grid)


def with_schema(recipe: Recipe, schema: Schema) -> Recipe:
    return replace(recipe, findings=replace(recipe.findings, schema=schema))


def with_first_schema(recipe: Recipe) -> Recipe:
    """The recipe with what must be known before a run can be measured, such as the truth's default loss."""
    return _try_where_there_are_data(recipe, _with_first_schema)


def _try_where_there_are_data(recipe: Recipe, trial: Callable[[Recipe], Recipe]) -> Recipe:
    """The result of a trial at the corners of the grid. If a corner has no data, the trial is repeated further in."""
    try:
        return trial(recipe)
    except _NoData:
        is_begun, listed_before = recipe.findings.schema.truth is not None, recipe.findings.inapplicable
    try:
        tried = trial(_with_empty_ends(recipe))
    except _NoData:
        raise InputError(f"{recipe.problem.scenario.code_name}: {ONLY_SOME_RUNS}") from None
    # An existing cube may hold runs at those points, so it is left to the sweep to mark them as inapplicable.
    return replace(tried, findings=replace(tried.findings, inapplicable=listed_before)) if is_begun else tried


def _with_empty_ends(recipe: Recipe) -> Recipe:
    """The recipe with the points that have no data, at both ends of the grid, listed as inapplicable."""
    problem, everywhere = recipe.problem, list(points(recipe.spec.grid, recipe.spec.grid))
    empty: dict[int, Point] = {}
    for direction in (range(len(everywhere)), reversed(range(len(everywhere)))):
        for position in direction:
            if position not in empty and extent_of(problem, everywhere[position], None) is None:
                break
            empty[position] = everywhere[position]
    if len(empty) == len(everywhere):
        raise InputError(
            f"{problem.scenario.code_name}: NotApplicable is raised at every grid point, so there is nothing to run. "
            "Correct its condition, or add a point that applies."
        )
    return replace(recipe, findings=recipe.findings.with_inapplicable((None, point) for point in empty.values()))


def _with_record(recipe: Recipe, names: list[str], measures: Collection[str]) -> Recipe:
    """The recipe with the schema of these deciders' records. Refuses measures and `dims` that do not fit them."""
    recipe, answered_names = _try_deciders(_with_first_schema(recipe), *corners_with_data(recipe), names)
    recipe.problem.check_record()
    if answered_names == names:
        _check_measures(recipe.problem, measures)
        _check_dims(recipe)
    return recipe


def _with_first_schema(recipe: Recipe) -> Recipe:
    point, _ = corners_with_data(recipe)
    try:
        schema = recipe.problem.plain.first_schema(point)
    except Fault as fault:
        raise _NoData if is_inapplicable(fault) else _refusal(point, fault) from None
    if schema != recipe.findings.schema:
        recipe = with_schema(recipe, schema)
        recipe.problem.check()
    return recipe


def _try_deciders(recipe: Recipe, first: Point, last: Point, names: list[str]) -> tuple[Recipe, list[str]]:
    """Try deciders at two points, on more runs if they are quick.

    Returns the recipe with what they gave, and those that answered and never failed. The rest are left to the sweep.
    """
    names = [name for name in names if _is_worth_trying(recipe.problem.plain, first, name)]
    answering = set[str]()
    empty = {repr(point): list[str]() for point in (first, last)}  # by point, the deciders that do not apply there
    ends = [first] if first == last else [first, last]
    runs: int | None = _fewest_runs(recipe, first)
    cell_seconds = {}
    while runs:
        tried = range(min(runs, recipe.spec.runs))
        for point in ends:
            began, inapplicable = time.monotonic(), empty[repr(point)]
            asked = [name for name in names if name not in inapplicable]
            recipe, answered, newly_inapplicable = _try_at_point(recipe, point, asked, tried)
            seconds = time.monotonic() - began
            cell_seconds[repr(point)] = seconds / len(tried) / (len(asked) + 1)
            inapplicable += newly_inapplicable
            names = [name for name in names if name in (*answered, *inapplicable)]
            answering.update(answered)
        runs = _more_runs(runs, seconds)
    recipe = replace(recipe, trial_cell_seconds=max(cell_seconds.values()))
    return recipe, [name for name in names if name in answering]


def _more_runs(runs: int, seconds: float) -> int | None:
    """How many runs to try after these have taken so long, or None if the trial is to end."""
    return next((more for more in (_RUNS, _FEW_RUNS) if runs < more <= runs * _SECONDS / seconds), None)


def _fewest_runs(recipe: Recipe, point: Point) -> int:
    """The runs to try first: one, or the whole first batch if that is made and decided in any case."""
    spec = recipe.spec
    measures_and_loss = [function for function in (*spec.measures.values(), spec.distance.user_loss) if function]
    if all(function.batched for function in measures_and_loss) and not any(
        decider.per_run for decider in spec.deciders.values()
    ):
        batch = len(recipe.problem.plain.batch_of(point, None, 0))
    else:
        batch = 1
    # It takes two runs to show that a measure mixes those of a batch, and slow code may never be given so many again.
    return max(batch, 2 if any(function.batched for function in measures_and_loss) else 1)


def _is_worth_trying(problem: Problem[Any], point: Point, name: str) -> bool:
    """Whether a decider is worth trying further. One that crashes or hangs is not, and a wrong shape is refused."""
    try:
        problem.try_out(point, name)
    except Fault as fault:
        if fault.kind == "refusal":
            raise _refusal(point, fault) from None
        return fault.kind in ("error", "inapplicable")
    return True


def _try_at_point(recipe: Recipe, point: Point, names: list[str], runs: range) -> tuple[Recipe, list[str], list[str]]:
    """The recipe with what these runs gave, the deciders that answered, and those that do not apply here."""
    problem, schema = with_any_thresholds(recipe).problem.plain, recipe.findings.schema
    answered_names, inapplicable = list[str](), list[str]()
    trial_cells = [(request, cells) for request, cells in recipe.trial_cells if request.point != point]
    requests = [Request(point, name, runs) for name in (None, *names)]
    for request, result in zip(requests, problem.replies(requests, measured=True), strict=True):
        name = request.decider
        if isinstance(result, Fault) and result.kind == "inapplicable":
            if result.path == "world":
                raise _NoData
            if name and extent_of(problem, point, name) is None:
                result.path = result.path or f"deciders.{name}"
                raise _refusal(point, as_refusal(result), name)
            if name:
                inapplicable.append(name)
        elif isinstance(result, Fault) and _is_refused(result, has_truth=schema.truth is not None):
            raise _refusal(point, result, name)
        if isinstance(result, Cells):
            schema = schema.joined(result.schema or Schema())
            if name:
                answered_names.append(name)
            trial_cells.append((request, result))
    return replace(with_schema(recipe, schema), trial_cells=tuple(trial_cells)), answered_names, inapplicable


def _is_refused(fault: Fault, *, has_truth: bool) -> bool:
    """Whether a fault stops the sweep before it begins, as one that would spoil every decider's cells does."""
    return fault.kind == "refusal" or fault.path.startswith("measures.") or (fault.path == "world" and not has_truth)


def _refusal(point: Point, fault: Fault, decider: str | None = None) -> InputError:
    where = f"at {describe_point(point)}, " if point else ""
    culprit = f"{fault.path}: " if fault.path.startswith("deciders.") else ""
    if decider and fault.path.startswith("measures."):
        culprit, where = f"{fault.path}: ", f"for {decider}{' ' if point else ', '}{where}"
    remedy = ""
    if fault.kind != "refusal":
        returning = " to return a number or an array for each run, or NaN for no value"
        how = returning if fault.path.startswith("measures.") else ""
        remedy = f" (run {fault.run or 0}). Correct the function{how}."
    return InputError(f"{culprit}{where}{fault}{remedy}")


def _check_measures(problem: Problem[Any], measures: Collection[str]) -> None:
    """Refuse a measure that needs outputs which no decider has."""
    spec = problem.spec
    for name in measures:
        if not problem.measured[name]:
            outputs = sorted({output for decider in spec.deciders for output in problem.outputs_of(decider)})
            raise InputError(f"measures.{name}: {why_inapplicable(spec.measures[name], outputs, list(spec.grid))}")


def _check_dims(recipe: Recipe) -> None:
    """Refuse the spec's `dims` if neither the truth nor any decision has that many dimensions."""
    dims, schema = recipe.spec.dims, recipe.findings.schema
    kinds = [kind.array for kind in (schema.truth, *schema.decisions.values()) if kind]
    if dims and all(kind is None or len(kind.dims) != len(dims) for kind in kinds):
        truth = schema.truth and schema.truth.array
        what = f"has the shape {truth.shape} for one run" if truth else "is not kept as an array"
        raise InputError(
            f"dims: it lists {list(dims)}, and the truth that the world returned for run 0 {what}. Give one name for "
            "each dimension of the truth or of the decision, leaving out the runs."
        )
