"""The stage that fits the models which a cube lacks, before any run is decided. `stages.py` runs it.

Each model is fitted once, on a worker. Its pickle goes into the cube as a file, and is listed in the cube's *recipe*,
the spec with its code and the `findings` of running it. The trained deciders then get their *trial*, a few runs that
catch mistakes before any run is stored.
"""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

from demsweep.clusters.pool import Lost, Pool
from demsweep.cubes.status import cells_decided
from demsweep.errors import InputError, SweepError
from demsweep.problems import prepared
from demsweep.problems.applying import why_unprepared
from demsweep.recipe import Recipe
from demsweep.spec.values import Point, describe_point
from demsweep.sweep.manifests import manifest_for_recipe
from demsweep.sweep.preparing import groups_to_commit
from demsweep.sweep.probing import probe_code
from demsweep.sweep.progress import Progress
from demsweep.sweep.sharing import with_sharing
from demsweep.sweep.tasks import problem_to_prepare
from demsweep.sweep.vetting import vet_code
from demsweep.usercode import sandbox
from demsweep_storage.cube import FILES, Cube, digest_of
from demsweep_storage.writer import Writer


@dataclass(frozen=True)
class Fitted:
    """What a worker returns from one fit."""

    model: bytes | str | None
    """The contents of the model's file, or why there is none. None if the decider does not apply."""
    paths: frozenset[str]
    """The files through which the fit passed data."""


def train_missing(writer: Writer, recipe: Recipe, pool: Pool, report: Callable[[Progress], None]) -> Recipe:
    """Fit and store the missing models, and return the recipe that lists them.

    For a fit that fails the reason is stored, and the decider then fails with it at those points.
    """
    _remove_unlisted_files(writer)
    missing = recipe.problem.untrained
    for group in groups_to_commit(_arrivals(writer, pool, missing), "train", len(missing), report):
        recipe = _with_models(recipe, group)
        writer.grow(manifest_for_recipe(writer.cube.manifest, recipe, ()))
    return recipe


def _arrivals(writer: Writer, pool: Pool, missing: list[tuple[str, Point]]) -> Iterator[list[tuple[str, Point, Any]]]:
    """Keep the workers fitting, and yield what has come back after each wait, as (decider, point, result)."""

    def submit(index: int) -> None:
        pool.submit(index, "train", fit, writer.cube.store.location, writer.lease.token, *missing[index])

    def stored(model: bytes | str | None) -> Any:
        if not isinstance(model, bytes):
            return model
        writer.attach([model])
        return {"file": digest_of(model)}

    waiting = deque(range(len(missing)))
    for fits in chain(_side_by_side(pool, submit, waiting), _in_turn(pool, submit, waiting)):
        yield [(*missing[index], stored(fitted.model)) for index, fitted in fits.items()]


def _side_by_side(pool: Pool, submit: Callable[[int], None], waiting: deque[int]) -> Iterator[dict[int, Fitted]]:
    """Fit on all workers, until two fits use one file. Either may have read the other's data, so both wait again."""
    uses_of_paths: Counter[str] = Counter()
    held: dict[int, tuple[Fitted, set[Hashable]]] = {}  # with the fits that may yet turn out to share its files
    have_clashed = False

    def shares_a_file(fitted: Fitted) -> bool:
        return any(uses_of_paths[path] > 1 for path in fitted.paths)

    while (waiting and not have_clashed) or pool.in_flight:
        while waiting and not have_clashed and pool.has_room():
            submit(waiting.popleft())
        for index, fitted in _take(pool).items():
            uses_of_paths.update(fitted.paths)
            have_clashed |= shares_a_file(fitted)
            held[index] = fitted, set(pool.in_flight) if fitted.paths else set()
        sound = {}
        for index in [index for index, (_, others) in held.items() if others.isdisjoint(pool.in_flight)]:
            fitted, _ = held.pop(index)
            if shares_a_file(fitted):
                waiting.append(index)
            else:
                sound[index] = fitted
        yield sound


def _in_turn(pool: Pool, submit: Callable[[int], None], waiting: deque[int]) -> Iterator[dict[int, Fitted]]:
    while waiting:
        submit(waiting.popleft())
        while pool.in_flight:
            yield _take(pool)


def _take(pool: Pool) -> dict[int, Fitted]:
    """A fit that has come back, by its index, or none if a moment passes without one."""
    if (taken := pool.take()) is None:
        return {}
    index, result = taken
    return {index: Fitted(result.reason, frozenset()) if isinstance(result, Lost) else result}


def fit(location: str, lease: str, decider: str, point: Point) -> Fitted:
    """A worker's task, which fits one model."""
    sandbox.forget_passed_files()
    model: bytes | str | None
    try:
        model = problem_to_prepare(location, lease, "train").train(decider, point)
    except (InputError, SweepError) as error:
        model = why_unprepared(error)
    return Fitted(model, frozenset(file.path for file in sandbox.passed_files()))


def trained_without_runs(cube: Cube, recipe: Recipe) -> list[str]:
    """The trained deciders that have no runs yet. They had no model when the other code had its trial."""
    names = [name for name in recipe.problem.trainings if name not in recipe.unlisted]
    return [name for name in names if not cells_decided(cube, cube.manifest.deciders.index(name))]


def try_trained_deciders(recipe: Recipe, deciders: list[str], pool: Pool) -> Recipe:
    """The recipe with what a trial on a few runs shows of these deciders, now that they have models.

    Refuses a decider that could not be trained at any point.
    """
    for name in deciders:
        table = recipe.findings.models.get(name, {})
        point = next((point for owner, point in recipe.problem.untrained if owner == name), None)
        if point is not None and not table["found"]:
            where = describe_point({axis: point[axis] for axis in table["axes"]})
            reason = prepared.entry_at(table, point).rstrip(".")
            place = f" at {where}, or anywhere" if where else ""
            raise InputError(
                f"{recipe.name}: deciders.{name}: it could not be trained{place}: {reason}. Correct it, or take it out "
                "of the spec."
            )
    # A measure may be meant for the outputs of another decider, which has yet to answer.
    knows_all_outputs = recipe.spec.deciders.keys() <= {*deciders, *recipe.findings.schema.decisions}
    try:
        recipe = probe_code(recipe, deciders, recipe.spec.measures if knows_all_outputs else ())
        recipe = vet_code(recipe, deciders, None if pool.is_local else partial(pool.result, "trial"))
        return with_sharing(recipe, deciders, is_new=False)
    finally:
        sandbox.stop_idle()


def _with_models(recipe: Recipe, results: list[tuple[str, Point, Any]]) -> Recipe:
    tables = prepared.with_results(
        recipe.findings.models, lambda name: recipe.problem.trainings[name].fit.axes, results
    )
    return replace(recipe, findings=replace(recipe.findings, models=tables))


def _remove_unlisted_files(writer: Writer) -> None:
    """Delete the files that the manifest no longer lists, such as replaced models, which may be large."""
    store, listed = writer.cube.store, {f"{FILES}/{digest}" for digest in writer.cube.manifest.files}
    for key in set(store.keys(FILES)) - listed:
        writer.lease.check()
        store.delete(key)
