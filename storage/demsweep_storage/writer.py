"""The driver's side of a cube: create, grow, commit, void and seal, each safe against a kill at any point."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import psutil

from demsweep_storage.backlog import Backlog
from demsweep_storage.cube import FILES, NOTES, Cube, digest_of, open_cube
from demsweep_storage.encoding import checksum, pack_json
from demsweep_storage.errors import InputError, StoreError
from demsweep_storage.folders import SCRATCH, Folder, sync_folder
from demsweep_storage.hierarchy import SPARE_MANIFEST, SURFACE, read_copies, read_manifest
from demsweep_storage.lease import LEASES, Lease
from demsweep_storage.manifest import TAG_LENGTH, Block, Manifest, Slot
from demsweep_storage.markers import Marker, encode_marker, marker_key
from demsweep_storage.rendering import Surface, render
from demsweep_storage.stores import Store
from demsweep_storage.verify import untagged_strays

_LEFT_BY_CREATION = re.compile(f"({FILES}|{LEASES}|{SCRATCH})/[0-9a-f]{{10,}}")


def holds_cube(store: Store) -> bool:
    """False if a cube may be made here. A place that holds anything else is refused."""
    if read_manifest(store) is not None:
        return True
    is_file = isinstance(store, Folder) and store.root.exists() and not store.root.is_dir()
    if is_file or not all(_LEFT_BY_CREATION.fullmatch(key) for key in store.keys("", limit=10_000)):
        if read_manifest(store) is not None:  # made a moment ago
            return True
        raise InputError(f"{store.location} exists and is not a demsweep cube. It is left alone; choose another path.")
    return False


def create_cube(store: Store, manifest: Manifest, files: Iterable[bytes]) -> None:
    """Make an empty cube, unless another process is quicker."""
    if isinstance(store, Folder) and not store.root.exists():
        _create_beside(store, manifest, files)
        return
    lease = Lease(store)
    try:
        if read_manifest(store) is None:
            _write_empty(store, manifest, files)
    finally:
        lease.release()


def _create_beside(store: Folder, manifest: Manifest, files: Iterable[bytes]) -> None:
    """Build under another name and rename, so that a folder of the final name can always be resumed."""
    prefix = f".{store.root.name[:100]}.creating-"
    with suppress(OSError):
        for left in store.root.parent.iterdir():
            pid = left.name.removeprefix(prefix)
            if left.name.startswith(prefix) and pid.isdecimal() and not psutil.pid_exists(int(pid)):
                shutil.rmtree(left)
    draft = store.root.with_name(f"{prefix}{os.getpid()}")
    try:
        _write_empty(Folder(draft), manifest, files)
        draft.rename(store.root)
        sync_folder(store.root.parent)
    except OSError as error:
        if not holds_cube(store):
            raise StoreError(f"Cannot create {store.root}: {error.strerror}. Choose another path.") from None
    except StoreError as error:
        raise StoreError(str(error).replace(str(draft), str(store.root))) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _write_empty(store: Store, manifest: Manifest, files: Iterable[bytes]) -> None:
    rendered = render(manifest, {})
    _attach(store, files)
    store.put(SPARE_MANIFEST, _spare(manifest, ()))  # from here on the cube can be resumed
    for key, data in rendered.items():
        store.put(key, data)


def _attach(store: Store, files: Iterable[bytes]) -> None:
    for data in files:
        _put_if_changed(store, f"{FILES}/{digest_of(data)}", data)


def _spare(manifest: Manifest, history: tuple[str, ...]) -> bytes:
    return pack_json({"format": manifest.format, "manifest": manifest.text, "history": history})


def _put_if_changed(store: Store, key: str, data: bytes) -> None:
    if store.get(key) != data:
        store.put(key, data)


class Writer:
    """Holds the lease until closed. `reduce` gives a cube's surface, with NaN wherever runs are missing."""

    def __init__(self, store: Store, reduce: Callable[[Cube], Surface]) -> None:
        self._store, self._reduce = store, reduce
        self._backlog = Backlog(self._write_marker)
        self.lease = Lease(store)
        try:
            cube = open_cube(store, heed_noted_damage=False)
            strays = untagged_strays(cube, reduce)
            cube.strays.extend(found.block for found in strays if found.block)
            self.cube = cube.without(strays)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        try:
            self._backlog.close(seconds=5)
        finally:
            self.lease.release()

    def attach(self, files: Iterable[bytes]) -> None:
        _attach(self._store, files)

    def grow(self, manifest: Manifest) -> None:
        """Change to a manifest that extends the present one. A kill leaves one or the other."""
        self.flush()
        before = self.cube.manifest
        # A chunk that the new manifest drops or shapes otherwise must be void before that manifest counts.
        retired = {
            slot
            for slot in before.slots()
            if not manifest.has(slot) or manifest.chunk_shape(slot.variable) != before.chunk_shape(slot.variable)
        }
        if lost := {block: retired for block, marker in self.cube.markers.items() if retired & marker.keys()}:
            self.void(lost)
        markers = {
            block: {slot: entry for slot, entry in marker.items() if entry.revision == manifest.revision(slot)}
            for block, marker in self.cube.markers.items()
        }
        self._unseal()
        for block, slot in product(lost, retired):
            self._store.delete(before.chunk_key(block, slot))
        history = tuple(dict.fromkeys([*self.cube.history, before.tag]))
        self.cube = replace(self.cube, manifest=manifest, markers=markers, damage=[], history=history)
        self._publish()
        for name in {*before.variables, *before.labels} - {*manifest.variables, *manifest.labels}:
            for key in self._store.keys(name):
                self._store.delete(key)

    def commit(self, block: Block, entries: Marker) -> None:
        self.commit_soon(block, entries)
        self.flush()

    def commit_soon(self, block: Block, entries: Marker) -> None:
        """Work may build on these entries at once: whatever extends their chunks leaves any earlier marker true."""
        self.cube.markers[block] = self.cube.markers.get(block, {}) | entries
        self._backlog.add(block, self.cube.markers[block])

    def flush(self) -> None:
        self._backlog.flush()

    def void(self, lost: Mapping[Block, set[Slot]]) -> None:
        """Count these chunks as not done, so that they are computed again."""
        self.flush()
        self._unseal()
        kept = {
            block: {slot: entry for slot, entry in self.cube.markers.get(block, {}).items() if slot not in slots}
            for block, slots in lost.items()
        }
        self.cube.markers.update(kept)
        self._publish()
        for block, marker in kept.items():
            self._backlog.add(block, marker)
        self.flush()

    def prepare(self) -> None:
        """Clear away what earlier writers left, so that plain zarr readers meet no void cells."""
        self.flush()
        self.write_note("damage", None)
        self.cube.damage.clear()
        self._clear_scratch()
        manifest = self.cube.manifest
        if any(copy.manifest.digest != manifest.digest for copy in read_copies(self._store)):
            self._publish()  # a growth was cut short, and workers go by the root
        if not self.cube.is_filled():
            self._unseal()
            counted = {
                manifest.chunk_key(block, slot) for block, marker in self.cube.markers.items() for slot in marker
            }
            for name in manifest.variables:
                for key in set(self._store.keys(f"{name}/c")) - counted:
                    self._store.delete(key)

    def seal(self) -> None:
        """Write the surface, and record the checksums of all that no marker covers."""
        self.flush()
        self._clear_scratch()  # a worker may have been killed as it wrote
        files = self._publish()
        seal = {
            "manifest": self.cube.manifest.digest,
            "filled": self.cube.is_filled(),
            "checksums": {key: checksum(data) for key, data in files.items()},
            "digests": {key: digest_of(data)[:TAG_LENGTH] for key, data in files.items()},
        }
        self.write_note("seal", seal)

    def write_note(self, name: str, document: Any) -> None:
        self.lease.check()
        if document:
            _put_if_changed(self._store, f"{NOTES}/{name}", pack_json(document))
        else:
            self._store.delete(f"{NOTES}/{name}")

    def _clear_scratch(self) -> None:
        for key in self._store.keys(SCRATCH):
            self._store.delete(key)

    def _unseal(self) -> None:
        """Strays go first, since it may be the seal that shows them to be strays."""
        while self.cube.strays:
            self.lease.check()
            self._store.delete(marker_key(self.cube.strays.pop()))
        self.write_note("seal", None)

    def _write_marker(self, block: Block, marker: Marker) -> None:
        self.lease.check()
        self._store.put(marker_key(block), encode_marker(block, self.cube.manifest.tag, marker))

    def _publish(self) -> dict[str, bytes]:
        manifest, history = self.cube.manifest, self.cube.history
        files = render(manifest, self._reduce(self.cube), history) | {SPARE_MANIFEST: _spare(manifest, history)}
        self.lease.check()
        for name in (*SURFACE, *manifest.surfaces):
            for key in set(self._store.keys(f"{name}/c")) - set(files):
                self._store.delete(key)
        for key, data in files.items():
            _put_if_changed(self._store, key, data)
        return files
