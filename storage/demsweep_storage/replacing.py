"""Putting another cube in a cube's place, so that a kill leaves the one or the other, whole.

The new cube is first written inside the old one, as a draft. One small file then makes it count. From that moment
readers go to the draft, and a writer copies it over the old cube's files before it does anything else.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from demsweep_storage.folders import SCRATCH, Folder
from demsweep_storage.hierarchy import ROOT, SPARE_MANIFEST, read_copies
from demsweep_storage.lease import LEASES, Lease
from demsweep_storage.manifest import SUBGROUP
from demsweep_storage.stores import WRITE_PATIENCE, Store, open_store

DRAFT = f"{SUBGROUP}/draft"
_DRAFT_COUNTS = f"{SUBGROUP}/draft-counts"
_THREADS = 16


def draft_of(store: Store) -> str:
    return f"{store.location}/{DRAFT}"


def in_force(store: Store) -> Store:
    """Where the cube is to be read."""
    return store if store.get(_DRAFT_COUNTS) is None else open_store(draft_of(store))


def adopt_draft(store: Store, lease: Lease) -> None:
    lease.check()
    store.put(_DRAFT_COUNTS, b"1")
    settle_draft(store, lease)


def settle_draft(store: Store, lease: Lease) -> None:
    """Move a draft that counts into the cube's place, and throw away one that does not."""
    drafted, emptied = store.keys(DRAFT), {SUBGROUP}
    if store.get(_DRAFT_COUNTS) is not None:
        draft = open_store(draft_of(store), patience=WRITE_PATIENCE)
        emptied |= _delete_contents(store, lease)
        keys = [key for key in draft.keys("") if not key.startswith((LEASES, SCRATCH))]
        # The old manifest says which files to delete, should this be cut short. So it is replaced last.
        for group in ({*keys} - {ROOT, SPARE_MANIFEST}, [ROOT], [SPARE_MANIFEST]):
            _for_each(group, lease, lambda key: store.put(key, draft.get(key) or b""))
        _for_each([_DRAFT_COUNTS], lease, store.delete)
    _for_each(drafted, lease, store.delete)
    if drafted and isinstance(store, Folder):
        for name in emptied:
            for folder, _, _ in os.walk(store.root / name, topdown=False):
                with suppress(OSError):  # it holds files
                    os.rmdir(folder)


def _delete_contents(store: Store, lease: Lease) -> set[str]:
    """All of the cube's own files but its manifest and its lease; none of the user's. Returns its arrays' names."""
    keys = {key for folder in ("notes", "blocks", "files") for key in store.keys(f"{SUBGROUP}/{folder}")}
    arrays = set[str]()
    for copy in read_copies(store):
        for name in copy.manifest.arrays:
            keys.update(copy.manifest.spelling(name).stored_keys(store, name), {f"{name}/{ROOT}"} & {*store.keys(name)})
            arrays.add(name)
    _for_each(keys, lease, store.delete)
    return arrays


def _for_each(keys: Iterable[str], lease: Lease, change: Callable[[str], None]) -> None:
    def checked(key: str) -> None:
        lease.check()
        change(key)

    with ThreadPoolExecutor(_THREADS) as pool:
        try:
            list(pool.map(checked, keys))
        finally:
            pool.shutdown(cancel_futures=True)
