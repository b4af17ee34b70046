"""The second part of the *trial*, in which new code is tried on a few runs before any is stored.

This part refuses code that never answers, or whose runs would not be independent, as with a fixed seed or a shared
file. It also learns whether the code repeats itself. `probing.py` is the first part.

`opening.py` and `training.py` call `vet_code`, with the *recipe*: the spec with its code and the `findings` of running
it. A *step* is a few runs at one grid point. Where a decider's name is expected, None stands for the code that draws
the data, a world or a simulator.
"""

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from demsweep.deciders.training import Untrained
from demsweep.errors import InputError, SweepError
from demsweep.parts import corners, points
from demsweep.problems.base import Problem
from demsweep.problems.cells import Cells, Request
from demsweep.recipe import Recipe
from demsweep.scenarios.base import BatchLengths
from demsweep.spec.rows import Grid, expand_settings
from demsweep.spec.values import Point, describe_point
from demsweep.sweep.calibrating import with_any_thresholds
from demsweep.sweep.gathering import blamed_on
from demsweep.sweep.probing import corners_with_data
from demsweep.sweep.repeating import Quantity, TrialStep, as_pass, find_repeatability, observe_step
from demsweep.usercode import sandbox
from demsweep.usercode.contents import Contents
from demsweep.usercode.passed_files import PassedFile
from demsweep.usercode.sandbox import Fault

Elsewhere = Callable[..., Any]
"""`elsewhere(function, *arguments)` makes that call on one of the cluster's workers."""

# The most grid points to try, the runs in a step of quick code, and the gap between the first runs of two steps.
_MOST_POINTS, _RUNS, _RUNS_BETWEEN_STEPS = 8, 16, 64
_SECONDS = 0.1  # the first pass over the points ends after this long
_QUICK_STEP, _SLOW_STEP, _VERY_SLOW_STEP = 0.01, 0.25, 3.0  # seconds
_BATCHES_OF_THE_TRIAL = BatchLengths(4, 4, 4)
"""Batched code is shown a whole batch for each run that is wanted, so these are short."""
# The limits of the check for a fixed seed.
_BATCHES_FOR_SEEDS, _MOST_POINTS_FOR_SEEDS, _SECONDS_FOR_SEEDS = BatchLengths(32, 32, 32), 64, 2.0
# Failing code is tried `_TRIES` times on one run or, if failed runs are recorded, on each of these numbers of runs.
_TRIES, _RUNS_FOR_AN_ANSWER, _SECONDS_FOR_AN_ANSWER = 3, (1, 32, 1024), 5.0


def vet_code(recipe: Recipe, deciders: Collection[str], elsewhere: Elsewhere | None) -> Recipe:
    """The recipe with what was learnt of how the code repeats. Raises an `InputError` for code that cannot serve.

    Estimators among hypotheses are left out, since they need fitting. `elsewhere` is given if the workers may have what
    this machine lacks, and then failing code is only refused if it fails there too.
    """
    names = [name for name, spec in recipe.spec.deciders.items() if name in deciders and spec.can_be_tried]
    with_short_batches = replace(recipe, batches=_BATCHES_OF_THE_TRIAL)
    problem = with_any_thresholds(with_short_batches).problem.plain
    if not names and not problem.scenario.has_code:
        return recipe
    with blamed_on(recipe.name):
        steps, observations, seconds = _first_pass(problem, names, _points_to_try(recipe))
        _check_passed_files(recipe, problem, names, steps)
        is_slow = seconds[-1] > _SLOW_STEP
        if max(seconds[1:] or seconds) > _QUICK_STEP:  # the corners of the grid do not speak for all of it
            recipe = replace(recipe, trial_cell_seconds=None)
        draws = [None] if problem.scenario.has_code else []  # None stands for the world or the simulators
        for name in [*draws, *names]:
            refusal = None if _has_answered(observations, name) else failure_everywhere(recipe, name)
            if refusal and (elsewhere is None or elsewhere(failure_everywhere, replace(recipe), name)):
                raise InputError(refusal)
        if recipe.spec.max_runs > 1:
            _check_seeds_of_draws(recipe)
            _check_seeds_of_deciders(recipe, [] if is_slow else names)
            _check_files_of_the_world(recipe)
        findings = with_repeatability(with_short_batches, names, steps, observations).findings
        return recipe if findings is recipe.findings else replace(recipe, findings=findings)


def with_repeatability(
    recipe: Recipe,
    deciders: Sequence[str],
    steps: Sequence[TrialStep],
    observations: Sequence[dict[Quantity, Contents]] = (),
    passes: int = 1,
) -> Recipe:
    """The recipe with what differs when these steps are made again, up to `passes` times.

    `observations` is what the steps gave at first, if they have been made already.
    """
    problem = with_any_thresholds(recipe).problem.plain
    first = as_pass(dict(enumerate(observations or [observe_step(problem, deciders, step) for step in steps])))
    learnt = recipe.findings.repeatability.joined(find_repeatability(problem, deciders, steps, first, passes))
    if not learnt.draws and problem.loss.reads_data:
        raise InputError(
            "simulators: a run does not repeat its data, and this distance has to draw them again to measure it. Draw "
            "from the parameter `rng`, not from a generator without a seed."
        )
    if learnt == recipe.findings.repeatability:
        return recipe
    return replace(recipe, findings=replace(recipe.findings, repeatability=learnt))


def failure_everywhere(recipe: Recipe, decider: str | None) -> str | None:
    """The message that refuses a decider (None for the draws) if it fails at every point tried, and else None.

    Code that hangs is left to the sweep.
    """
    problem, tried = with_any_thresholds(recipe).problem.plain, _points_to_try(recipe)
    began, first = time.monotonic(), None
    for runs in _RUNS_FOR_AN_ANSWER if recipe.spec.records_errors else (1,) * _TRIES:
        for point in tried:
            if (fault := _fault_of(problem, decider, TrialStep(point, range(min(runs, recipe.spec.max_runs))))) is None:
                return None
            first = first or (fault, point)
            if time.monotonic() - began > _SECONDS_FOR_AN_ANSWER * _TRIES:
                return None
    assert first is not None
    fault, point = first
    owner = problem.scenario.code_name if decider is None else f"deciders.{decider}"
    remedy = "Correct it" if decider is None else "Correct it, or take it out of the spec"
    if decider is not None and not recipe.spec.records_errors and fault.kind != "crash":
        remedy += '. If it only fails on some data, set on_error = "record"'
    return f"{owner}: it failed at every point that was tried: {str(fault).rstrip('.')}{_where(point)}. {remedy}."


def _fault_of(problem: Problem[Any], decider: str | None, step: TrialStep) -> Fault | None:
    """Why all these runs failed. None if any gave an answer, NaN and `NotApplicable` included."""
    result: Cells | Exception = Cells({})
    try:
        if decider is None:
            problem.scenario.contents(*step)
        else:
            (result,) = problem.replies([Request(step.point, decider, step.runs)])
    except (InputError, SweepError) as error:
        result = error
    if isinstance(result, Cells):
        raised = [message for message in result.errors.values() if not message.startswith("it returned")]
        return Fault(raised[0]) if len(raised) == len(step.runs) else None
    if not isinstance(result, Fault) or isinstance(result, Untrained):  # an untrained decider has its trial later
        return None
    return None if result.kind in ("timeout", "inapplicable") else result


def _first_pass(
    problem: Problem[Any], deciders: Sequence[str], tried: Sequence[Point]
) -> tuple[list[TrialStep], list[dict[Quantity, Contents]], list[float]]:
    """Observe as many points and runs as are quickly made. Returns the steps, what each gave, and its seconds."""
    steps, observations, seconds, spent = [], [], [], 0.0
    for index, point in enumerate([*tried, *tried][: max(len(tried), 2) + 1]):
        start, began = _RUNS_BETWEEN_STEPS * (index + 1), time.monotonic()
        runs = 1 if index < 2 or spent * _RUNS > _SECONDS else _RUNS
        steps.append(TrialStep(point, range(start, start + runs)))
        observations.append(observe_step(problem, deciders, steps[-1]))
        seconds.append(time.monotonic() - began)
        spent = sum(seconds[1:])  # the first also loads and compiles
        if spent > _SECONDS or seconds[-1] > _VERY_SLOW_STEP:
            break
    return steps, observations, seconds


def _has_answered(observations: Sequence[dict[Quantity, Contents]], decider: str | None) -> bool:
    return any(quantity.decider == decider for step in observations for quantity in step)


def _check_passed_files(
    recipe: Recipe, problem: Problem[Any], deciders: Sequence[str], steps: Sequence[TrialStep]
) -> None:
    """Refuse code that passes each run's data through one file, whose name is the same in every process."""
    if not (reused := _reused(sandbox.passed_files())):
        return
    sandbox.stop_idle()
    for step in steps:
        observe_step(problem, deciders, step)
    owners = {bundle.digest: owner for owner, bundle in reversed(recipe.bundles.items())}
    for file in sorted(sandbox.passed_files()):
        if (file.path, file.code) in reused and file.code in owners:
            raise _one_file_error(owners[file.code], file.path)


def _check_files_of_the_world(recipe: Recipe) -> None:
    """Refuse a world that leaves each run in one file, even one for each process: it makes many before any is read.

    A batched world may, since each of its batches is decided before it makes the next.
    """
    if not recipe.spec.on_batches:
        for path, _ in sorted(_reused({file for file in sandbox.passed_files() if file.is_handed_over})):
            raise _one_file_error("world", path)


def _reused(files: set[PassedFile]) -> set[tuple[str, str]]:
    """The pairs (path, code) in which that code has passed different contents at different times."""
    versions = Counter((path, code) for path, code, _ in {(file.path, file.code, file.contents) for file in files})
    return {pair for pair, count in versions.items() if count > 1}


def _one_file_error(owner: str, path: str) -> InputError:
    return InputError(
        f"{owner}: it passes each run's data through the same file, {path}, so that one run could get another's. Give "
        "each call a file or a folder of its own, as from Python's `tempfile`."
    )


def _check_seeds_of_draws(recipe: Recipe) -> None:
    """Refuse a world or simulator with a fixed seed. Many points are tried, since any may choose such a branch."""
    scenario, grid = recipe.problem.scenario, recipe.spec.grid
    if not scenario.has_code:
        return
    everywhere = chain(
        _diagonal(grid, _MOST_POINTS_FOR_SEEDS), islice(points(grid, scenario.axes), _MOST_POINTS_FOR_SEEDS)
    )
    for point in _while_quick({repr([point[axis] for axis in scenario.axes]): point for point in everywhere}.values()):
        try:
            scenario.check_seeds(point)
        except Fault as fault:
            if fault.kind == "repetition":
                raise InputError(f"{scenario.code_name}: {fault}{_where(point)}") from None


def _check_seeds_of_deciders(recipe: Recipe, deciders: Sequence[str]) -> None:
    """Refuse a batched decider that draws the same random numbers for each batch."""
    problem = with_any_thresholds(replace(recipe, is_on_trial=True, batches=_BATCHES_FOR_SEEDS)).problem.plain
    batched = [name for name in deciders if recipe.spec.on_batches and not recipe.spec.deciders[name].per_run]
    for point in _while_quick(_points_to_try(recipe) if batched else ()):
        results = problem.replies([Request(point, name, range(1)) for name in batched])
        for name, result in zip(batched, results, strict=True):
            if isinstance(result, Fault) and result.kind == "repetition":
                raise InputError(f"deciders.{name}: {result}{_where(point)}")


def _while_quick(tried: Iterable[Point]) -> Iterator[Point]:
    """The first two points, and then more for as long as the caller's work on them is quick."""
    began = time.monotonic()
    for index, point in enumerate(tried):
        if index >= 2 and time.monotonic() - began > _SECONDS_FOR_SEEDS:
            return
        yield point


def _where(point: Point) -> str:
    return f" (at {describe_point(point)})" if point else ""


def _points_to_try(recipe: Recipe) -> list[Point]:
    """The grid's diagonal, with its two ends moved to points at which the world or the simulators apply."""
    (first, last), diagonal = corners_with_data(recipe), _diagonal(recipe.spec.grid)
    if (first, last) == corners(recipe.spec.grid):
        return diagonal
    return [last, first, *(point for point in diagonal[2:] if recipe.findings.applies(point, None))]


def _diagonal(grid: Grid, most: int = _MOST_POINTS) -> list[Point]:
    """The last point, the first, and some between them, which have every value of a short axis among them."""
    count = min(max(map(len, grid.dimensions.values()), default=1), most)
    shares = [1.0, *(index / (count - 1) for index in range(count - 1))]
    return [
        expand_settings({name: values[round(share * (len(values) - 1))] for name, values in grid.dimensions.items()})
        for share in shares
    ]
