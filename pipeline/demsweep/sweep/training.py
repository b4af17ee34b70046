"""Fitting the models that a cube lacks. Each is fitted once, on a worker, and stored as soon as it comes back."""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from demsweep.clusters.pool import Lost, Pool
from demsweep.cubes.status import cells_decided
from demsweep.errors import InputError, SweepError
from demsweep.problems import prepared
from demsweep.problems.applying import why_unprepared
from demsweep.recipe import Recipe
from demsweep.spec.values import Point, describe_point
from demsweep.sweep.dispatch import Progress
from demsweep.sweep.manifests import grown
from demsweep.sweep.probing import probed
from demsweep.sweep.sharing import with_sharing
from demsweep.sweep.sizing import MOST_SHARE_FOR_COMMITS
from demsweep.sweep.tasks import problem_to_prepare
from demsweep.sweep.vetting import vetted
from demsweep.usercode.sandbox import stop_idle
from demsweep_storage.cube import FILES, Cube, digest_of
from demsweep_storage.writer import Writer


def trained(writer: Writer, recipe: Recipe, pool: Pool, report: Callable[[Progress], None]) -> Recipe:
    """A fit that fails leaves its reason, with which the decider then fails at those points."""
    _remove_unlisted_files(writer)
    missing, location = recipe.problem.untrained, writer.cube.store.location
    waiting, landed, finished, next_commit = deque(range(len(missing))), dict[int, Any](), 0, 0.0
    while waiting or pool.flying:
        while waiting and pool.has_room():
            pool.submit(waiting[0], "train", fit, location, writer.lease.token, *missing[waiting.popleft()])
        report(Progress("train", finished, len(missing)))
        if (taken := pool.take()) is not None:
            index, result = taken
            if isinstance(result, bytes):
                writer.attach([result])
                result = {"file": digest_of(result)}
            landed[index], finished = result.reason if isinstance(result, Lost) else result, finished + 1
        if landed and (time.monotonic() >= next_commit or finished == len(missing)):
            began = time.monotonic()
            recipe, landed = _with_models(recipe, [(*missing[index], landed[index]) for index in landed]), {}
            writer.grow(grown(writer.cube.manifest, recipe, ()))
            next_commit = began + (time.monotonic() - began) / MOST_SHARE_FOR_COMMITS
    report(Progress("train", finished, len(missing)))
    return recipe


def fit(location: str, lease: str, decider: str, point: Point) -> bytes | str | None:
    """A worker's task: the model's file, or why there is none. None if the decider does not apply here."""
    try:
        return problem_to_prepare(location, lease, "train").train(decider, point)
    except (InputError, SweepError) as error:
        return why_unprepared(error)


def untried(cube: Cube, recipe: Recipe) -> list[str]:
    """The trained deciders that have no runs yet. They had no model when the other code had its trial."""
    names = [name for name in recipe.problem.trainings if name not in recipe.unlisted]
    return [name for name in names if not cells_decided(cube, cube.manifest.deciders.index(name))]


def tried(recipe: Recipe, deciders: list[str], pool: Pool) -> Recipe:
    """With what the trial of new code shows of these deciders, now that they have models."""
    for name in deciders:
        table = recipe.findings.models.get(name, {})
        point = next((point for owner, point in recipe.problem.untrained if owner == name), None)
        if point is not None and not table["found"]:
            where = describe_point({axis: point[axis] for axis in table["axes"]})
            reason = prepared.entry_at(table, point).rstrip(".")
            raise InputError(
                f"{recipe.name}: deciders.{name}: it could not be trained{f' at {where}, or anywhere' * bool(where)}: "
                f"{reason}. Correct it, or take it out of the spec."
            )
    # A measure may be meant for the outputs of another decider, which has yet to answer.
    is_known = recipe.spec.deciders.keys() <= {*deciders, *recipe.findings.schema.decisions}
    try:
        recipe = probed(recipe, deciders, recipe.spec.measures if is_known else ())
        recipe = vetted(recipe, deciders, None if pool.is_local else partial(pool.result, "trial"))
        return with_sharing(recipe, deciders, is_new=False)
    finally:
        stop_idle()


def _with_models(recipe: Recipe, results: list[tuple[str, Point, Any]]) -> Recipe:
    tables = prepared.with_results(
        recipe.findings.models, lambda name: recipe.problem.trainings[name].fit.axes, results
    )
    return replace(recipe, findings=replace(recipe.findings, models=tables))


def _remove_unlisted_files(writer: Writer) -> None:
    """Such as the models that are about to be replaced, which may be large."""
    store, listed = writer.cube.store, {f"{FILES}/{digest}" for digest in writer.cube.manifest.files}
    for key in set(store.keys(FILES)) - listed:
        writer.lease.check()
        store.delete(key)
