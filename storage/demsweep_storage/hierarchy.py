"""Reading a cube's *manifest*, its description, from the two files that hold it.

One is the *root*, the zarr.json of the cube's zarr group, and the other is a *spare* in case that is damaged. Each also
has the cube's *history*: the *tags*, or short digests, of the manifests that it had before it grew.
"""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep_storage.encoding import unpack_json
from demsweep_storage.errors import DamageError, InputError
from demsweep_storage.manifest import FORMAT, Labels, Manifest
from demsweep_storage.markers import UNTAGGED
from demsweep_storage.migration import manifest_from
from demsweep_storage.stores import Store

ROOT = "zarr.json"
SPARE_MANIFEST = "demsweep/manifest"


def as_coordinate(values: Labels) -> NDArray[Any]:
    """Labels as the array that the cube stores. If any label is a name, all become names.

    Names have the type object, since a fixed width would cut a longer one that is added later.
    """
    if isinstance(values, range):
        return np.arange(len(values))
    if not values or str in set(map(type, values)) or isinstance(values[0], str):
        return np.array(list(map(str, values)), object)
    return np.array(values)


@dataclass(frozen=True)
class ManifestCopy:
    """The manifest as one of its two files holds it."""

    key: str
    manifest: Manifest
    history: tuple[str, ...]
    """The tags of the manifests that this one grew from."""

    def covers(self, tag: str) -> bool:
        """Whether `tag` is that of this manifest, or of one that it grew from."""
        return tag == self.manifest.tag or tag in self.history


def read_manifest(store: Store) -> tuple[Manifest, bool] | None:
    """The manifest, and whether the root held it intact. None if there is no cube.

    Before any cell is trusted, `open_cube` must tell whether this copy is stale, or comes from another cube.
    """
    copy = next(read_copies(store), None)
    return None if copy is None else (copy.manifest, copy.key == ROOT)


def read_copies(store: Store) -> Iterator[ManifestCopy]:
    """The copies of the manifest that are intact, the root first."""
    attributes = _root_attributes(store)
    version, text = attributes.get("demsweep_format"), str(attributes.get("demsweep_manifest"))
    _refuse_newer(store, version)
    digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()
    is_root_intact = digest == attributes.get("demsweep_manifest_sha256")
    if is_root_intact:
        yield ManifestCopy(ROOT, manifest_from(text), _history(attributes.get("demsweep_history")))
    packed = store.get(SPARE_MANIFEST)
    if packed is None and version is None:
        return  # neither file shows a cube
    try:
        spare = unpack_json(packed)
    except DamageError:  # also if the spare is missing
        if is_root_intact:
            return
        raise DamageError(
            f"{store.location}: both {ROOT} and {SPARE_MANIFEST} are damaged. Restore one from a copy, or run the "
            "spec into a new cube."
        ) from None
    _refuse_newer(store, spare["format"])
    yield ManifestCopy(SPARE_MANIFEST, manifest_from(spare["manifest"]), _history(spare.get("history")))


def _history(stored: Any) -> tuple[str, ...]:
    """The stored list of earlier tags. A release that kept no history wrote markers without tags."""
    return tuple(map(str, stored)) if isinstance(stored, list) else (UNTAGGED,)


def _root_attributes(store: Store) -> dict[str, Any]:
    try:
        return dict(json.loads(store.get(ROOT) or b"")["attributes"])
    except (ValueError, KeyError, TypeError, RecursionError):
        return {}


def _refuse_newer(store: Store, version: Any) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise InputError(
            f"{store.location} is a cube of format {version}, and this demsweep reads up to format {FORMAT}. "
            "Upgrade demsweep to open it."
        )
