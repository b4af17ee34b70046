"""Solving for a target along an axis, and growing the cube until the answer is precise."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from demsweep.analysis.answers import Answer
from demsweep.analysis.arguments import number
from demsweep.analysis.measures import MeasureOptions
from demsweep.analysis.selection import Selection, Where, select
from demsweep.analysis.solutions import Question, Solution, Uncertainty, solve_along
from demsweep.analysis.sources import Measures, Source, opened
from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results, open_results
from demsweep.errors import InputError
from demsweep.spec.fields import Fields
from demsweep_storage.cube import digest_of, read_note

if TYPE_CHECKING:
    import os

    import xarray as xr

_MOST_ROUNDS = 16
_MOST_GROWTH = 100
"""Of the runs, unless `max_runs` says otherwise."""
_MOST_NEW_VALUES = 16


def solve(
    cube: Source,
    axis: str,
    a: str | None = None,
    b: str | None = None,
    *,
    measure: Measures = "dem",
    equals: float | None = None,
    level: float = 0.95,
    where: Where | None = None,
    over: str | Sequence[str] = (),
    whole: bool | None = None,
    refine: float | None = None,
    max_runs: int | None = None,
    better: str | float | None = None,
    cap: float | None = None,
    cost: Any = None,
    positive: str | None = None,
    false_alarms: float | Sequence[float] | None = None,
    alpha: float | None = None,
    null: Where | None = None,
    by: str | Sequence[str] | None = None,
    baseline: str | None = None,
    workers: int | None = None,
    scheduler: Any = None,
    cluster: "str | os.PathLike[str] | None" = None,
    progress: bool = True,
    then: Measures | None = None,
    at: Where | None = None,
) -> "xr.Dataset":
    """Find where along an axis a measure reaches a value, or where the better of two deciders changes.

    Parameters
    ----------
    cube
        The cube's folder or URL, or the Dataset that `run` or `open` returned.
    axis
        An axis of numbers, such as the SNR or the sample size, or a dimension of arrays, such as their step.
    a, b
        Two deciders, to find where the winner changes.
    measure
        Any that `query` takes.
    equals
        The value for the measure to reach. With two deciders it is that of their difference, and 0 by default.
    baseline
        A decider. Each one's `gap` is its solution less this one's: the decibels, say, that it needs more. With the
        measure precision_gain it is the decider to gain on, as in `query`, and there is no gap.
    then
        Another measure, to read at the solution.
    at
        With `then`: the values of other axes at which `measure` is to reach `equals`, such as `{"shift": 0}` for a
        false alarm. `then` is still read at all the points of `where`.
    level
        The chance that each interval covers its answer.
    whole
        Round up to the first whole number past the crossing. By default this is done on an axis of counts with a
        name such as `n`, `size` or `samples`.
    refine
        Add grid values and runs to the cube until every interval of the solution, or with `baseline` of the gap, is
        at most this wide. This runs the cube's code.
    max_runs
        The most runs that `refine` may give a point. By default, 100 times the cube's.
    where, over, better, cap, cost, positive, false_alarms, alpha, null, by
        As in `query` and `compare`.
    workers, scheduler, cluster, progress
        For `refine`, as in `run`.

    Returns
    -------
    xarray.Dataset
        For each decider and remaining point, a variable named after the axis, which is NaN if the grid holds no
        crossing. `ci_low` and `ci_high` allow for the runs' noise and for the interpolation. With two deciders,
        `before` and `after` name the winners.

        `baseline` adds `gap`, and `then` a variable named after that measure. `ci_low` and `ci_high` are then of the
        first of these two, and the other intervals have names such as `snr_ci_low`.

    Examples
    --------
    >>> import demsweep
    >>> def world(rng, n):
    ...     return rng.normal(size=n), 0.0
    >>> spec = {"runs": 2000, "grid": {"n": [2, 4, 8, 16]}, "world": world, "deciders": {"mean": lambda x: x.mean()}}
    >>> _ = demsweep.run(spec, "solve.zarr", workers=1, progress=False)
    >>> demsweep.solve("solve.zarr", "n", measure="rmse", equals=0.47).n.item()
    5.0
    """
    options = MeasureOptions(cap, cost, positive, false_alarms, alpha, null, by, baseline)
    question = Question(axis, (a, b), measure, equals, level, over, whole, better, options, then, at)
    running = {"workers": workers, "scheduler": scheduler, "cluster": cluster, "progress": progress}
    return refined(cube, where, question, width=refine, max_runs=max_runs, running=running).dataset()


def refined(
    cube: Source,
    where: Where | None,
    question: Question,
    *,
    width: Any,
    max_runs: int | None,
    running: Mapping[str, Any],
) -> Answer:
    """The answer, once the cube has grown enough for intervals of this width, if one is given."""
    axis = question.axis
    if width is not None and not 0 < (width := number(width, "refine")) < math.inf:
        raise InputError(f"refine: give the widest interval that will do, in the units of {axis}, such as 0.1.")
    results, where, _ = opened(cube, where)
    on_axis = {axis: where[axis]} if axis in where and axis in results.grid_names else {}
    values = select(results, on_axis).values_of(axis)
    if values is not None and values.dtype.kind == "f" and 0 < len(_finite(values)) < len(values):
        where = {**where, axis: (values := _finite(values))}  # nothing can be interpolated towards infinity
    if width is None:
        return solve_along(results, where, question).answer
    if results.rows and axis in results.rows.columns:
        raise InputError(
            f"refine: {axis} is a column of the listed settings, and only you can say what other rows there are. List "
            f"more near the answer and run the spec again, or move {axis} to [grid]."
        )
    if not results.spec or values is None:
        solve_along(results, where, question)  # which may have a better word for it
        raise InputError("refine: only the cube of a sweep can grow, and only along an axis of its grid. Leave it out.")
    from demsweep.sweep.extending import extend
    from demsweep.sweep.running import resume

    location, widened = results.location, {**where, axis: slice(values[0], values[-1])}

    def task_at(grid: Sequence[float], runs: int) -> str:
        """Tells this refinement, on a cube that nothing else has grown since, from any other."""
        lengths = {other: len(listed) for other, listed in results.axes.items()} | {axis: len(grid)}
        named = replace(question, measure=_name_of(question.measure), then=None)
        return digest_of(repr((named, widened, width, max_runs, lengths, runs)).encode())

    most = None if max_runs is None else int(min(number(max_runs, "max_runs"), 2**62))
    # Each growth stores how far the refinement has come, so one that was stopped goes on as if it had not been.
    if (begun := results.recipe["refining"]) and not _is_sealed(results):
        resume(location, **running)
    rounds_done = 0
    if begun and begun["task"] == task_at(results.axes[axis].tolist(), _spec_runs(results)):
        rounds_done, most, where = begun["rounds"], begun["max_runs"], widened
    solution = solve_along(open_results(location), where, question)
    if most is None:
        most = _MOST_GROWTH * int(_runs_along(solution.selection, axis).max())
    while rounds_done < _MOST_ROUNDS and (wide := _too_wide(solution, width)):
        selection = solution.selection
        grid = selection.results.axes[axis]
        added = _new_values(wide, _finite(grid), width, is_whole=solution.is_whole)
        present, needed = _runs_needed(wide, selection, axis, width)
        if not added and present >= most:
            break
        # Noise moves the ends of a wide interval, so they may ask for new values for ever: runs must get a turn.
        if rounds_done % 2 and present < most:
            added = []
        runs = max(0 if added else min(needed, most), _spec_runs(selection.results))
        rounds_done += 1
        refining = {"task": task_at([*grid, *added], runs), "rounds": rounds_done, "max_runs": most}
        extend(location, grid={axis: added}, runs=runs, refining=refining, **running)
        solution = solve_along(open_results(location), widened, question)
    if not (wide := _too_wide(solution, width)):
        return solution.answer
    present, needed = _runs_needed(wide, solution.selection, axis, width)
    shortfall = (
        f"refine stopped at {present:,} runs, with {len(wide):,} of the intervals wider than {width:g}. "
        f"They may need {needed:,} runs: raise `max_runs`, or ask for less."
    )
    if results.thresholds:
        shortfall += " The error of a calibrated threshold shrinks only with the decider's calibration_runs."
    return replace(solution.answer, warnings=[*solution.answer.warnings, shortfall])


def _name_of(measure: Measures) -> str:
    """A function's `repr` holds its address, which differs from one process to the next."""
    return ",".join(measure) if isinstance(measure, Mapping) else getattr(measure, "__name__", str(measure))


def _finite(values: Floats) -> Floats:
    return values[np.isfinite(values)]


def _spec_runs(results: Results) -> int:
    return Fields(results.spec, "").whole("runs", 1, 2**62)


def _is_sealed(results: Results) -> bool:
    seal = read_note(results.cube.store, "seal") or {}
    return bool(seal.get("filled")) and seal["manifest"] == results.cube.manifest.digest


def _too_wide(solution: Solution, width: float) -> list[Uncertainty]:
    """None is sought beyond the grid, where the spec's formulas may not hold."""
    return [found for found in solution.uncertainties if found.shown_width > width]


def _new_values(wide: list[Uncertainty], present: Floats, width: float, *, is_whole: bool) -> list[float]:
    """Round values near those answers whose intervals owe much to the interpolation."""
    added: list[float] = []
    for found, place in ((each, place) for each in wide if math.isfinite(each.width) for place in each.places):
        known = np.sort([*present, *added])
        above = min(max(int(np.searchsorted(known, place)), 1), len(known) - 1)
        start, step = known[above - 1], known[above] - known[above - 1]
        # Where a rate at an end of the step is 0 or 1, all the step counts as noise.
        if found.width - found.noise > max(width, found.noise) / 4 or found.noise > step / 2 > width:
            inner = np.clip(place, start + step / 4, start + 3 * step / 4)
            value = round(float(inner), 0 if is_whole else 1 - math.floor(math.log10(step / 2)))
            if value not in known:
                added.append(value)
    return added[:_MOST_NEW_VALUES]


def _runs_needed(wide: list[Uncertainty], selection: Selection, axis: str, width: float) -> tuple[int, int]:
    """The runs that the points around these answers have, and those that they need, with a margin."""
    runs = {index: _runs_along(replace(selection, deciders=[index]), axis) for index in selection.deciders}
    present = np.array(
        [
            min(np.interp(found.places, selection.axes[axis], runs[index]).min() for index in found.deciders)
            for found in wide
        ]
    )
    factors = [max(4 if math.isinf(found.width) else 1.5, (found.noise / (0.7 * width)) ** 2) for found in wide]
    return round(present.min()), math.ceil((present * factors).max())


def _runs_along(selection: Selection, axis: str) -> Floats:
    """For each value of the axis, as a spec's `runs` counts them. Points may have stopped at different runs."""
    results = selection.results
    runs = selection.take(results.runs_done if results.keeps_runs else results.surface.runs).max(axis=0)
    grid = selection.groups.reduced(runs, np.max).reshape(*map(len, selection.axes.values()))
    return np.asarray(
        np.moveaxis(grid, list(selection.axes).index(axis), 0).reshape(len(selection.axes[axis]), -1).max(axis=1)
    )
