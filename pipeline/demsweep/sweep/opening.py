"""Opening a cube for a sweep to write: making it, or growing it to fit an edited spec, and mending any damage.

`stages.py` calls this before any stage runs, with the *recipe* (the spec with its code) from `gathering.py`. To *grow*
a cube is to give it a new *manifest*, its list of axes, deciders, variables and wanted runs. All checks come first, so
a spec that is refused leaves the cube as it was. A *slot* is one variable of one decider, stored as one file, a
*chunk*, in each block of the cube. To *void* a chunk is to count it as not done, so that it is computed again.
"""

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import NamedTuple

from demsweep.clusters.pool import Pool
from demsweep.cubes.status import cells_decided
from demsweep.cubes.surface import finished_surface
from demsweep.errors import DemsweepWarning, InputError, suggest
from demsweep.recipe import Recipe, load_recipe
from demsweep.scratch import clear_abandoned
from demsweep.sweep.behaviour import Checked, check_behaviour, has_work, keeps_runs, slots_of_measures
from demsweep.sweep.changes import edited_measures, join, trains_alike, without_findings_of
from demsweep.sweep.checklist import CheckReason
from demsweep.sweep.coding import stored_records_of
from demsweep.sweep.discards import NOTHING, Discards
from demsweep.sweep.early_runs import EarlyRuns
from demsweep.sweep.head_start import HeadStart, head_start_of
from demsweep.sweep.manifests import manifest_for_recipe, new_manifest
from demsweep.sweep.migrating import upgrade_recipe
from demsweep.sweep.probing import probe_code
from demsweep.sweep.pruning import retained_part, write_pruned
from demsweep.sweep.remeasuring import remeasuring_start
from demsweep.sweep.sharing import with_sharing
from demsweep.sweep.sketches import record_draws
from demsweep.sweep.stopping import check_targets_apply
from demsweep.sweep.stored_models import read_model_files, with_models_of, without_damaged_models
from demsweep.sweep.subtasks import stage_of
from demsweep.sweep.vetting import Elsewhere, vet_code
from demsweep.versions import changed_versions
from demsweep_storage import wording
from demsweep_storage.cube import Cube, Damage, digest_of, open_cube, require_manifest
from demsweep_storage.manifest import Block, Manifest, Slot
from demsweep_storage.stores import WRITE_PATIENCE, Location, open_store
from demsweep_storage.verify import damaged_chunks
from demsweep_storage.writer import Writer, create_cube, holds_cube

Trial = Callable[[Recipe, Collection[str], Collection[str]], Recipe]
"""A function that tries some deciders and measures on a few runs, and returns the recipe with what it has learnt."""


class Growth(NamedTuple):
    """What a cube is about to become."""

    manifest: Manifest
    recipe: Recipe
    outdated: Collection[Slot] = ()
    """The slots of edited measures, which must be voided before the manifest is stored."""


class Opened(NamedTuple):
    """A cube that is ready for its stages."""

    writer: Writer
    recipe: Recipe
    held_back: Collection[str]
    """The deciders that the spec no longer lists, and that are to gain no cells."""
    head_start: HeadStart


def open_for_writing(
    location: Location,
    recipe: Recipe | None,
    pool: Pool,
    discards: Discards = NOTHING,
    *,
    decisions_from: Location | None = None,
    workers: int | None = None,
) -> Opened:
    """Make or grow the cube to fit the recipe, and take the exclusive right to write to it.

    Without a recipe, the cube's stored one is used. The pool is only connected if its workers have something to check.
    """
    clear_abandoned()
    store, redo = open_store(location), discards.deciders
    for name in redo:
        if recipe and name not in recipe.spec.deciders:
            raise InputError(
                f"{wording.redo([name])}: {recipe.name} has no such decider. {suggest(name, recipe.spec.deciders)}"
            )
    if recipe is None:
        require_manifest(store)  # before the lease, which would write to a place that is no cube
    elif not holds_cube(store):
        return _open_new(location, recipe, pool, redo, decisions_from, workers)
    with _writer_of(location) as writer:
        cube = writer.cube
        if recipe is None:
            growth = Growth(cube.manifest, load_recipe(cube.store, cube.manifest))
        elif discards.everything:
            return _start_over(writer, recipe, pool, decisions_from, workers)
        elif discards.unlisted and not retained_part(cube.manifest, recipe).is_all_of(cube.manifest):
            return _prune(writer, recipe, pool, redo, workers)
        else:
            growth = plan_growth(cube, recipe, redo, partial(_try_code, pool=pool))
            # The files that the cube lists are written again, in case they are damaged.
            writer.attach(data for data in growth.recipe.files() if digest_of(data) in cube.manifest.files)
        return _check_and_grow(writer, growth, pool, is_new=False)


def _open_new(
    location: Location,
    recipe: Recipe,
    pool: Pool,
    redo: Collection[str],
    decisions_from: Location | None,
    workers: int | None,
) -> Opened:
    """Try the code, make a new cube, and open it."""
    with closing(EarlyRuns(workers if pool.is_local else None)) as early_runs:
        manifest = None
        if decisions_from is not None:
            recipe, manifest = _from_decisions(decisions_from, recipe, pool, redo)
        if manifest is None:
            recipe = probe_code(recipe, recipe.spec.deciders, recipe.spec.measures)
            early_runs.begin(recipe)
            recipe = vet_code(recipe, recipe.spec.deciders, _elsewhere(pool))
            recipe = with_sharing(recipe, recipe.spec.deciders, is_new=True)
            manifest = new_manifest(recipe, workers)
        store = open_store(location)
        check_targets_apply(store, manifest, recipe)
        manifest = create_cube(store, manifest, chain(recipe.files(), read_model_files(recipe)))
        with _writer_of(location) as writer:
            opened = _check_and_grow(writer, plan_growth(writer.cube, recipe, (), None), pool, is_new=True)
            # Another process may have made the cube meanwhile, of another spec.
            if pool.is_local and writer.cube.manifest.digest == manifest.digest:
                return opened._replace(head_start=head_start_of(recipe, manifest, early_runs.finish))
            return opened


@contextmanager
def _writer_of(location: Location) -> Iterator[Writer]:
    """The cube's writer, which stays open unless the block fails."""
    writer = Writer(open_store(location, patience=WRITE_PATIENCE), finished_surface)
    try:
        yield writer
    except BaseException:
        writer.close()
        raise


def _start_over(
    writer: Writer, recipe: Recipe, pool: Pool, decisions_from: Location | None, workers: int | None
) -> Opened:
    """Replace the cube by a new one for this recipe."""
    location = writer.cube.store.location
    if writer.cube.manifest.recipe["kind"] != "sweep":
        raise InputError(f"{location} holds results that no sweep made. They are left alone; choose another path.")
    if decisions_from is not None and open_store(decisions_from).location == location:
        raise InputError(f"{wording.redo_all()} would throw away the decisions to be measured. Run into another cube.")
    return _replace_cube(
        writer, partial(open_for_writing, recipe=recipe, pool=pool, decisions_from=decisions_from, workers=workers)
    )


def _prune(writer: Writer, recipe: Recipe, pool: Pool, redo: Collection[str], workers: int | None) -> Opened:
    """Replace the cube by a copy with only what the spec lists.

    If the copy does not fit the spec, nothing is removed.
    """
    cube = writer.cube
    stored, retained = load_recipe(cube.store, cube.manifest, spare=recipe), retained_part(cube.manifest, recipe)
    if retained.is_nothing:  # as when the path is that of another study, which this refuses
        join(stored, recipe, replaceable=stored.spec.deciders, location=cube.store.location)
        return _start_over(writer, recipe, pool, None, workers)
    damage = cube.damage + damaged_chunks(cube, cube.markers)
    intact = _without_slots(cube.without(damage), _slots_to_void(cube.manifest, stored, damage), ())

    def open_pruned_copy(draft: str) -> Opened:
        write_pruned(intact, stored, retained, open_store(draft, patience=WRITE_PATIENCE))
        opened = open_for_writing(draft, recipe, pool, Discards(redo))
        if opened.recipe.problem.draws_repeat:
            record_draws(opened.writer, opened.recipe, afresh=False)
        return opened

    return _replace_cube(writer, open_pruned_copy)


def _replace_cube(writer: Writer, open_draft: Callable[[str], Opened]) -> Opened:
    """Open a draft beside the cube, and put it in the cube's place once it has passed every check."""
    with writer.replacement() as draft:
        try:
            opened = open_draft(draft)
        except InputError as error:
            raise InputError(error.args[0].replace(draft, writer.cube.store.location)) from None
        with closing(opened.writer):
            if opened.writer.cube.is_filled():
                opened.writer.seal()
    return opened._replace(writer=writer)


def plan_growth(cube: Cube, recipe: Recipe, redo: Collection[str], trial: Trial | None = probe_code) -> Growth:
    """The manifest and recipe that the cube needs to hold this recipe's runs as well as its own.

    Nothing is written. `trial` is None if the code has just been tried.
    """
    manifest = cube.manifest
    # A decider that never gave a result may be corrected without being named in `redo`.
    without_runs = [name for index, name in enumerate(manifest.deciders) if not cells_decided(cube, index)]
    stored = load_recipe(cube.store, manifest, spare=recipe)
    union, changed = join(stored, recipe, replaceable=[*redo, *without_runs], location=cube.store.location)
    redone, edited = changed | set(redo), edited_measures(stored, union)
    # If only the function that uses a model was edited, the fitted models are kept.
    still_trained = [name for name in changed.difference(redo) if trains_alike(stored, union, name)]
    union = with_models_of(without_findings_of(union, redone, edited), stored, still_trained)
    has_new_measures = edited or union.spec.measures.keys() - stored.spec.measures.keys()
    untried = [
        name for name in union.spec.deciders if has_new_measures or name in redone or name not in stored.spec.deciders
    ]
    untried = [name for name in untried if name not in union.unlisted]
    if trial and untried:
        union = trial(union, untried, recipe.spec.measures)
        union = with_sharing(union, redone | (union.spec.deciders.keys() - stored.spec.deciders.keys()), is_new=False)
    outdated = slots_of_measures(manifest, union, edited)
    if (loss := union.problem.loss.measure) != stored.problem.loss.measure:
        outdated += [slot for slot in slots_of_measures(manifest, union, [str(loss)]) if slot.variable != loss]
    return Growth(manifest_for_recipe(manifest, union, redone), union, outdated)


def _try_code(recipe: Recipe, deciders: Collection[str], measures: Collection[str], pool: Pool) -> Recipe:
    """The recipe with all that a trial of these deciders and measures shows. Refuses code that fails it."""
    return vet_code(probe_code(recipe, deciders, measures), deciders, _elsewhere(pool))


def _elsewhere(pool: Pool) -> Elsewhere | None:
    """How to try code on a worker, if workers may have what this machine lacks."""
    return None if pool.is_local else partial(pool.result, "trial")


def _from_decisions(
    decisions_from: Location, recipe: Recipe, pool: Pool, redo: Collection[str]
) -> tuple[Recipe, Manifest | None]:
    """The recipe and manifest of a cube that measures another's decisions. None if no decision can be taken over."""
    source = open_cube(open_store(decisions_from))
    manifest, recipe = remeasuring_start(source, recipe, redo)
    if manifest is None:
        return recipe, None
    recipe = upgrade_recipe(source, manifest, recipe)
    manifest = manifest_for_recipe(manifest, recipe, ())
    edited = [path for path in _edited_code(source, recipe) if not _is_for_measuring(path)]
    recipe = check_behaviour(source, manifest, recipe, pool, CheckReason(True, edited, measuring=False)).recipe
    return recipe, manifest_for_recipe(manifest, recipe, ())


def _check_and_grow(writer: Writer, growth: Growth, pool: Pool, *, is_new: bool) -> Opened:
    """Check that the cube's stored runs and its new ones belong together, and only then change anything."""
    cube = writer.cube
    manifest, recipe, outdated = growth
    manifest, recipe = without_damaged_models(cube.store, manifest, recipe)
    if manifest != cube.manifest:
        check_targets_apply(cube.store, manifest, recipe)
    damage = cube.damage + damaged_chunks(cube, cube.markers)
    intact = _without_slots(cube.without(damage), _slots_to_void(cube.manifest, recipe, damage), outdated)
    gains_cells, is_afresh = has_work(intact, manifest, recipe), not keeps_runs(intact, manifest)
    if gains_cells and (current := upgrade_recipe(intact, manifest, recipe)) is not recipe:
        manifest, recipe = manifest_for_recipe(manifest, current, ()), current
    held_back = list[str]()
    if not is_new:
        remade = {f"measures.{slot.variable}" for slot in outdated}
        reason = CheckReason(gains_cells, [path for path in _edited_code(cube, recipe) if path not in remade])
        current, changed, held_back = _check_stored_runs(intact, manifest, recipe, pool, reason)
        outdated = [*outdated, *changed]
        if current is not recipe:
            manifest, recipe = manifest_for_recipe(manifest, current, ()), current
    if outdated:
        writer.void({block: set(outdated) for block in cube.markers})
    _warn_of_versions(cube)
    if manifest != cube.manifest:
        writer.attach(recipe.files())
        writer.grow(manifest)
    if damage:
        mend(writer, recipe, damage)
    writer.prepare()
    if gains_cells and recipe.problem.draws_repeat:
        record_draws(writer, recipe, afresh=is_afresh)
    return Opened(writer, recipe, held_back, HeadStart())


def _check_stored_runs(cube: Cube, manifest: Manifest, recipe: Recipe, pool: Pool, reason: CheckReason) -> Checked:
    """Check the cube's stored runs. If they differ because an earlier release made them, that is only a warning.

    It stays an error for a cube that is about to gain cells.
    """
    try:
        return check_behaviour(cube, manifest, recipe, pool, reason)
    except InputError as mismatch:
        try:
            upgrade_recipe(cube, manifest, recipe)
        except InputError as outdated:
            if reason.gains_cells:
                raise
            warnings.warn(str(outdated), DemsweepWarning, stacklevel=2)
            return Checked(recipe, [], [])
        raise mismatch


def _without_slots(cube: Cube, by_block: Mapping[Block, set[Slot]], everywhere: Collection[Slot]) -> Cube:
    """A view of the cube in which these slots count as not done. Nothing is written."""
    markers = {
        block: {slot: marker[slot] for slot in marker if slot not in everywhere and slot not in by_block.get(block, ())}
        for block, marker in cube.markers.items()
    }
    return replace(cube, markers=markers)


def _is_for_measuring(path: str) -> bool:
    return path == "distance" or path.startswith("measures.")


def _edited_code(cube: Cube, recipe: Recipe) -> list[str]:
    """The spec's paths of the code whose files differ from the cube's copies."""
    stored = cube.manifest.recipe["code_hashes"]
    return [
        path
        for path, bundle in recipe.bundles.items()
        if stored.get(path) not in (None, bundle.digest, bundle.contents_digest)
    ]


def mend(writer: Writer, recipe: Recipe, damage: Iterable[Damage]) -> None:
    """Void the damaged chunks, with all that was made from them, so that the stages compute them again."""
    writer.void(_slots_to_void(writer.cube.manifest, recipe, damage))


def _slots_to_void(manifest: Manifest, recipe: Recipe, damage: Iterable[Damage]) -> dict[Block, set[Slot]]:
    """By block, the slots that are damaged, or were made from damaged ones."""
    slots: dict[Block, set[Slot]] = defaultdict(set)
    for damaged in damage:
        if damaged.block is not None:
            slots[damaged.block].update(_dependents(manifest, recipe, damaged.slot) if damaged.slot else ())
    return slots


def _dependents(manifest: Manifest, recipe: Recipe, slot: Slot) -> list[Slot]:
    """The slots to void with a damaged one.

    A decider that must be called again loses all its slots in the block, since it may now answer differently.
    """
    if recipe.problem.keeps_in_step:
        return manifest.slots()
    if slot.decider is None or slot.variable == "score":
        return [slot]
    is_derived = stage_of(slot.variable, manifest) == "measure"
    if is_derived and stored_records_of(manifest, recipe.problem, manifest.deciders[slot.decider]):
        return [slot]
    return [candidate for candidate in manifest.slots() if candidate.decider == slot.decider]


def _warn_of_versions(cube: Cube) -> None:
    if changed := changed_versions(cube.manifest.recipe["versions"]):
        message = (
            f"{cube.store.location} was begun with {changed}. New cells may differ from what those versions would give."
        )
        warnings.warn(message, DemsweepWarning, stacklevel=2)
