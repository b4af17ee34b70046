"""Finding out, in the trial of new code, whether the runs of a batch share a random draw.

Batched code that draws one channel for all its runs, say, makes them dependent, and standard errors must allow for
that. A short sweep has too few batches to show it. Counting the code's draws settles most cases. Where it does not, the
deciders are tried on many short batches, and the spread between those is compared with the spread within them.

`opening.py` and `training.py` call `with_sharing`, which lists the affected deciders in the *recipe*, the spec with its
code that the cube stores. A *batch* is the runs that vectorised code gets in one call.
"""

import time
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from demsweep.cubes.batches import Batches
from demsweep.errors import InputError, SweepError
from demsweep.laws.base import Floats, Law, Mixed
from demsweep.laws.simulated import Simulated
from demsweep.parts import parameters_of
from demsweep.problems.cells import Cells
from demsweep.problems.world import InAWorld
from demsweep.randomness import page_of
from demsweep.recipe import Recipe
from demsweep.scenarios.base import BatchLengths
from demsweep.spec.values import Point, holds_names
from demsweep.sweep.calibrating import with_any_thresholds
from demsweep.sweep.probing import corners_with_data
from demsweep.usercode import calls, counting, sandbox
from demsweep.usercode.calls import Call
from demsweep.usercode.counting import Drawing

SHORT_BATCHES = BatchLengths(16, 16, 16)
"""The batch lengths of a new cube whose runs share a draw. Only batches are independent, so there must be many."""

_STAGES = ((8, 128), (16, 1024), (64, 8192))
"""Pairs of a batch's length and the runs to try.

Each stage can detect weaker dependence than the one before, and is tried only if that took under `_QUICK_SECONDS`.
"""
_QUICK_SECONDS = 0.2
_SURE = 4.5  # standard deviations. Many values are tested, and a false alarm would stay with the cube
# The most grid points to try, and the most elements of an array-valued result to test.
_MOST_POINTS, _MOST_ELEMENTS = 8, 4


def with_sharing(recipe: Recipe, deciders: Collection[str], *, is_new: bool) -> Recipe:
    """The recipe, with `sharing` updated to say which of these deciders have dependent runs within a batch.

    A cube that `is_new` may also get shorter batches.
    """
    if recipe.spec.is_rare or not (deciders and recipe.spec.on_batches and recipe.bundles):
        return recipe
    sure, unclear = set[str](), dict[str, list[Point]]()
    for point, names, drawing in _count_draws(recipe, deciders):
        for name in names:
            if drawing == "for the batch too":
                sure.add(name)
            elif drawing == "unclear" and point not in unclear.setdefault(name, []):
                unclear[name].append(point)
    stages = {name: _stage_that_shows(recipe, name, points) for name, points in unclear.items() if name not in sure}
    dependent = sure | {name for name, stage in stages.items() if stage is not None}
    # The draws depend on the batches, so those must not depend on how many stages this machine had time for.
    batches = SHORT_BATCHES if is_new and (sure or 0 in stages.values()) else recipe.batches
    return replace(recipe, sharing=tuple(sorted(set(recipe.sharing).difference(deciders) | dependent)), batches=batches)


def _count_draws(recipe: Recipe, deciders: Collection[str]) -> Iterator[tuple[Point, Collection[str], Drawing]]:
    """How each batched function draws at some points: the point, the deciders that it affects, and the verdict."""
    scenario, (first, last) = recipe.problem.scenario, corners_with_data(recipe)
    # A name may choose a branch of the code, as in fading = ["none", "block", "fast"].
    named = (
        recipe.spec.grid.moved(last, axis, name)
        for axis, values in recipe.spec.grid.items()
        if holds_names(values)
        for name in values[:_MOST_POINTS]
    )
    points = list({repr(point): point for point in (last, first, *named)}.values())[:_MOST_POINTS]
    for point in {repr([point[axis] for axis in sorted(scenario.axes)]): point for point in points}.values():
        with suppress(sandbox.Fault):  # the sweep will meet that too
            yield from ((point, deciders, drawing) for drawing in _drawing_of_data(recipe, point))
    for name in sorted(deciders):
        spec = recipe.spec.deciders[name]
        with suppress(sandbox.Fault):
            if spec.kind in ("call", "statistic") and not spec.per_run and _takes_rng(recipe, name):
                yield from ((point, [name], _drawing_of_decider(recipe, name, point)) for point in points)


def _drawing_of_data(recipe: Recipe, point: Point) -> Iterator[Drawing]:
    """How the world, or each simulator, draws at this point."""
    scenario, limit = recipe.problem.scenario, recipe.spec.time_limit

    def simulated(law: Law) -> list[Simulated]:
        if isinstance(law, Mixed):
            return [inner for part in law.parts for inner in simulated(part)]
        return [law] if isinstance(law, Simulated) else []

    if recipe.spec.world:
        yield sandbox.call(scenario.bundle, limit, counting.of_world, scenario.at(point).call)
    elif any(path.startswith(("hypotheses.", "truth.")) for path in recipe.bundles):
        truth = scenario.truth(point)
        for family in truth.families:
            for law in simulated(family.members[-1]):
                yield sandbox.call(law.bundle, limit, counting.of_simulator, law.call, min(truth.sizes))


def _takes_rng(recipe: Recipe, name: str) -> bool:
    spec = recipe.spec.deciders[name]
    signature = recipe.signatures.get(spec.path) or sandbox.call(
        recipe.bundles[spec.path], recipe.spec.time_limit, calls.describe, spec.target, 1
    )
    return "rng" in signature.names


def _drawing_of_decider(recipe: Recipe, name: str, point: Point) -> Drawing:
    """How a batched decider draws at this point."""
    problem, spec = recipe.problem, recipe.spec.deciders[name]
    drawing: Drawing
    if isinstance(problem, InAWorld):
        world, call = problem.scenario.at(point).call, problem.decider_call(point, name, range(0)).call
        drawing = problem.call_in_sandbox([name], counting.of_decider_in_world, world, call)
    else:
        call = Call(
            spec.target, parameters_of(recipe.spec.grid, spec)(point), model=problem.contexts[name].model(point)
        )
        data, limit = problem.scenario.sample(point, 0), problem.contexts[name].time_limit
        drawing = sandbox.call(recipe.bundles[spec.path], limit, counting.of_decider, call, data[0])
    return drawing


def _stage_that_shows(recipe: Recipe, decider: str, points: list[Point]) -> int | None:
    """The first of `_STAGES` in which the decider's runs are surely alike within a batch, at any of these points."""
    from demsweep.analysis.batches import design_effects

    for stage, (length, runs) in enumerate(_STAGES):
        problem = with_any_thresholds(replace(recipe, batches=BatchLengths(length, length, length))).problem
        batches = Batches(partial(page_of, longest=length), np.ones(1, bool), np.zeros(1, bool))
        began = time.monotonic()
        for point in points:
            with suppress(sandbox.Fault, InputError, SweepError):
                values = _rank_features(problem.cell(point, decider, range(runs)), runs)
                if (design_effects(batches, values, False, None, _SURE) > 1).any():
                    return stage
        if time.monotonic() - began > _QUICK_SECONDS:
            break
    return None


def _rank_features(cells: Cells, runs: int) -> Floats:
    """The centred ranks of some of the cells' values, and of their distances from the middle, as (values, runs).

    Ranks keep a heavy tail from hiding what the runs share.
    """
    rows = [cells.values[name] for name in ("distance", "decision", "statistic", "failed") if name in cells.values]
    for column in cells.columns.values():
        elements = np.zeros((_MOST_ELEMENTS, runs))
        for places, stack in column.pieces:
            if stack.values.dtype.kind in "biufc":
                first_elements = stack.values.reshape(len(places), -1)[:, :_MOST_ELEMENTS].real
                elements[: first_elements.shape[1], places] = first_elements.T
        rows += list(elements)
    ranks = np.array([_ranks(row) for row in rows])
    spreads = np.array([_ranks(abs(row)) for row in ranks])
    return np.concatenate([ranks, spreads])


def _ranks(values: Floats) -> Floats:
    """The ranks of the values, scaled to lie between −1 and 1. Equal values share a rank."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((2 * np.cumsum(counts) - counts - len(values))[places] / len(values))
