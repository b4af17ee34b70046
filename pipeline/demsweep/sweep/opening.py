"""Taking hold of a cube for writing: making it, or growing it to fit a spec, and mending what is damaged."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import partial

from demsweep.clusters.pool import Pool
from demsweep.cubes.status import cells_decided
from demsweep.cubes.surface import finished_surface
from demsweep.errors import DemsweepWarning, InputError, suggest
from demsweep.recipe import Recipe, load_recipe
from demsweep.scratch import clear_abandoned
from demsweep.sweep.behaviour import check_behaviour, has_work, keeps_runs, kept_deciders
from demsweep.sweep.changes import forgetting, in_doubt, join
from demsweep.sweep.checks import REVISED, revised_estimators
from demsweep.sweep.manifests import grown, new_manifest
from demsweep.sweep.probing import probed
from demsweep.sweep.remeasuring import remeasuring_start
from demsweep.sweep.sketches import record_draws
from demsweep.sweep.subtasks import stage_of
from demsweep.versions import changed_versions
from demsweep_storage.cube import Cube, Damage, digest_of, open_cube, require_manifest
from demsweep_storage.manifest import Block, Manifest, Slot
from demsweep_storage.stores import WRITE_PATIENCE, Location, open_store
from demsweep_storage.verify import damaged_chunks
from demsweep_storage.writer import Writer, create_cube, holds_cube


def open_for_writing(
    location: Location,
    recipe: Recipe | None,
    pool_for: Callable[[Manifest, Recipe], Pool],
    *,
    redo: Collection[str] = (),
    decisions_from: Location | None = None,
    workers: int | None = None,
) -> tuple[Writer, Recipe]:
    """Without a recipe, the cube's own is used. The pool is only asked for if stored runs have to be checked."""
    clear_abandoned()
    store, is_new = open_store(location), False
    for name in redo:
        if recipe and name not in recipe.spec.deciders:
            raise InputError(f"--redo {name}: {recipe.name} has no such decider. {suggest(name, recipe.spec.deciders)}")
    if recipe is None:
        require_manifest(store)  # before the lease, which would write to a place that is no cube
    elif not holds_cube(store):
        if decisions_from is None:
            recipe = probed(recipe)
            manifest = new_manifest(recipe, workers)
        else:
            source = open_cube(open_store(decisions_from))
            manifest, recipe = remeasuring_start(source, recipe, redo)
            pool, edited = partial(pool_for, manifest, recipe), _edited_code(source, manifest, recipe)
            check_behaviour(source, manifest, recipe, pool, in_doubt=set(edited) - {"distance"}, measuring=False)
        create_cube(store, manifest, recipe.files())
        redo, is_new = (), True
    writer = Writer(open_store(location, patience=WRITE_PATIENCE), finished_surface)
    try:
        cube = writer.cube
        if recipe is None:
            manifest, recipe = cube.manifest, load_recipe(cube.store, cube.manifest)
        else:
            manifest, recipe = fitted_to(cube, recipe, redo)
            writer.attach(data for data in recipe.files() if digest_of(data) in cube.manifest.files)  # if damaged
        damage = cube.damage + damaged_chunks(cube, cube.markers)
        if (damage or not cube.is_filled() or recipe.spec.has_target) and (revised := revised_estimators(recipe)):
            raise InputError(
                f"{store.location} cannot be resumed for {', '.join(revised)}: {REVISED}. Run its spec with "
                f"{' '.join(f'--redo {name}' for name in revised)}."
            )
        sound, edited = cube.without(damage), _edited_code(cube, manifest, recipe)
        is_busy, is_afresh = has_work(sound, manifest, recipe), not keeps_runs(sound, manifest)
        if edited or (is_busy and not is_new):
            pool = partial(pool_for, manifest, recipe)
            if outdated := check_behaviour(sound, manifest, recipe, pool, in_doubt=edited):
                writer.void({block: set(outdated) for block in cube.markers})
        _warn_of_versions(cube)
        if manifest != cube.manifest:
            writer.attach(recipe.files())
            writer.grow(manifest)
        if damage:
            mend(writer, damage)
        writer.prepare()
        if is_busy and recipe.spec.draws_repeat:
            record_draws(writer, recipe, afresh=is_afresh)
    except BaseException:
        writer.close()
        raise
    return writer, recipe


def fitted_to(cube: Cube, recipe: Recipe, redo: Collection[str]) -> tuple[Manifest, Recipe]:
    """The manifest and recipe of the cube once it has grown to hold this spec too."""
    manifest = cube.manifest
    # A decider that never gave a result may be corrected without more ado.
    barren = [name for index, name in enumerate(manifest.deciders) if not cells_decided(cube, index)]
    stored = load_recipe(cube.store, manifest, spare=recipe)
    union, changed = join(stored, recipe, replaceable=[*redo, *barren], location=cube.store.location)
    union = forgetting(union, changed | set(redo))
    if changed or redo or len(union.spec.deciders) > len(manifest.deciders):
        union = probed(union)
    return grown(manifest, union, changed | set(redo)), union


def _edited_code(cube: Cube, manifest: Manifest, recipe: Recipe) -> list[str]:
    """The paths of the code that only its behaviour can clear."""
    if manifest.recipe["code"] == cube.manifest.recipe["code"]:
        return []
    kept = {manifest.deciders[index] for index in kept_deciders(cube, manifest)}
    return in_doubt(load_recipe(cube.store, cube.manifest, spare=recipe), recipe, set(manifest.deciders) - kept)


def mend(writer: Writer, damage: Iterable[Damage]) -> None:
    """Void the damaged chunks, with all that was made from them, so that the stages compute them again."""
    lost: dict[Block, set[Slot]] = defaultdict(set)
    for harm in damage:
        if harm.block is not None:
            lost[harm.block].update(_dependents(writer.cube.manifest, harm.slot) if harm.slot else ())
    writer.void(lost)


def _dependents(manifest: Manifest, slot: Slot) -> list[Slot]:
    # A decider with a mind of its own could answer differently.
    if slot.decider is not None and slot.variable != "score" and stage_of(slot.variable, manifest) == "decide":
        return [own for own in manifest.slots() if own.decider == slot.decider]
    return [slot]


def _warn_of_versions(cube: Cube) -> None:
    if changed := changed_versions(cube.manifest.recipe["versions"]):
        message = (
            f"{cube.store.location} was begun with {changed}. New cells may differ from what those versions would give."
        )
        warnings.warn(message, DemsweepWarning, stacklevel=2)
