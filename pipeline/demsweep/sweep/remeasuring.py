"""Measuring a sweep's decisions under another distance, in a new cube."""

import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from demsweep.errors import DemsweepWarning, InputError, SweepError
from demsweep.recipe import Recipe, load_recipe
from demsweep.sweep.changes import forgetting, join
from demsweep.sweep.manifests import grown
from demsweep.sweep.subtasks import subtasks_of
from demsweep_storage.chunks import write_chunk
from demsweep_storage.cube import Cube, open_cube
from demsweep_storage.errors import DamageError
from demsweep_storage.manifest import Manifest
from demsweep_storage.stores import open_store
from demsweep_storage.writer import Writer


def remeasuring_start(source: Cube, recipe: Recipe, redo: Collection[str]) -> tuple[Manifest, Recipe]:
    """The new cube takes the source's layout, so that decisions carry over chunk by chunk."""
    stored = load_recipe(source.store, source.manifest, spare=recipe)
    if stored.problem.measures_as_it_decides or recipe.problem.measures_as_it_decides:
        raise InputError(
            "--decisions-from: a world's runs, and those of rare sampling, are measured as they are decided, and not "
            "all decisions are stored. Run the spec into a new cube without it."
        )
    stored = replace(stored, document=stored.document | {"distance": recipe.document.get("distance", {})})
    own_loss = {path: bundle for path, bundle in recipe.bundles.items() if path == "distance"}
    stored = replace(stored, bundles=stored.bundles | own_loss)
    variables = dict(source.manifest.variables)
    if recipe.spec.distance.floor is False:
        variables.pop("floor", None)
    origin = {"decisions_from": {"location": source.store.location, "manifest": source.manifest.digest}}
    start = replace(source.manifest, variables=variables, recipe=source.manifest.recipe | origin)
    union, changed = join(stored, recipe, replaceable=redo, location=source.store.location)
    union = forgetting(union, changed | set(redo))
    return grown(start, union, changed | set(redo)), union


def copy_decisions(writer: Writer) -> None:
    """Take over what the source has and this cube lacks. Whatever cannot be had is left to the deciders."""
    cube, manifest = writer.cube, writer.cube.manifest
    origin = manifest.recipe.get("decisions_from")
    slots = [slot for subtask in subtasks_of("decide", manifest) for slot in subtask.slots(manifest)]
    if origin is None or all(cube.count(slot) * len(manifest.deciders) == manifest.cells for slot in slots):
        return
    try:
        source = open_cube(open_store(origin["location"]))
        if source.manifest.digest != origin["manifest"]:
            raise InputError("it has changed")
    except (InputError, SweepError):
        message = f"{origin['location']} is gone or has changed, so the missing decisions are made afresh."
        warnings.warn(message, DemsweepWarning, stacklevel=2)
        return
    for block, marker in source.markers.items():
        entries = {}
        for slot in slots:
            entry = marker.get(slot)
            if entry and entry.revision == manifest.revision(slot) and not cube.done(block, slot).any():
                writer.lease.check()
                with suppress(DamageError):
                    copied = write_chunk(cube.store, manifest, block, slot, source.read(block, slot), entry.done)
                    entries[slot] = replace(copied, remarks=entry.remarks)
        if entries:
            writer.commit(block, entries)
