"""Which of a cube's models still serve, when it is opened to be written. None of them is loaded."""

import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace

from demsweep.errors import DemsweepWarning
from demsweep.parts import points
from demsweep.problems.prepared import key_of
from demsweep.recipe import Recipe
from demsweep.sweep.changes import forgetting
from demsweep.sweep.manifests import grown
from demsweep_storage.cube import read_file
from demsweep_storage.errors import DamageError
from demsweep_storage.manifest import Manifest
from demsweep_storage.stores import Store, open_store


def without_damaged_models(store: Store, manifest: Manifest, recipe: Recipe) -> tuple[Manifest, Recipe]:
    """A fit need not repeat, so a decider that has lost a model loses its runs and thresholds in the same step."""
    damaged = {digest for digest in recipe.findings.model_files if _read(store, digest) is None}
    tables = recipe.findings.models
    harmed = [name for name in tables if any(each["file"] in damaged for each in tables[name]["found"].values())]
    if not harmed:
        return manifest, recipe
    message = f"{store.location}: a model of {', '.join(harmed)} is damaged. It is fitted again, and its runs redone."
    warnings.warn(message, DemsweepWarning, stacklevel=2)
    sound = _keeping(recipe, lambda name, key: tables[name]["found"][key]["file"] not in damaged)
    recipe = with_models_of(forgetting(recipe, harmed), sound, harmed)
    return grown(manifest, recipe, harmed), recipe


def with_models_of(recipe: Recipe, other: Recipe, deciders: Collection[str]) -> Recipe:
    kept = {name: table for name, table in other.findings.models.items() if name in deciders}
    models = dict(sorted({**recipe.findings.models, **kept}.items()))
    return replace(recipe, findings=replace(recipe.findings, models=models)) if kept else recipe


def with_needed_models(recipe: Recipe) -> Recipe:
    """Without those for values that its grid no longer has."""
    needed = {
        name: {key_of(table["axes"], point) for point in points(recipe.spec.grid, table["axes"])}
        for name, table in recipe.findings.models.items()
    }
    return _keeping(recipe, lambda name, key: key in needed[name])


def model_files(recipe: Recipe) -> Iterator[bytes]:
    """One at a time, for a new cube that takes over those of another. That one finds out which were damaged."""
    for digest in recipe.findings.model_files:
        if (data := _read(open_store(recipe.location), digest)) is not None:
            yield data


def _keeping(recipe: Recipe, is_kept: Callable[[str, str], bool]) -> Recipe:
    """`is_kept` takes the decider and the model's key."""
    models = {
        name: {**table, "found": {key: each for key, each in table["found"].items() if is_kept(name, key)}}
        for name, table in recipe.findings.models.items()
    }
    return replace(recipe, findings=replace(recipe.findings, models=models))


def _read(store: Store, digest: str) -> bytes | None:
    with suppress(DamageError):
        return read_file(store, digest)
    return None
