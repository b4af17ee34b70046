"""Passing fitted classifiers from the worker that fitted them to the others, so that each is fitted about once.

They travel as pickles through the cube's scratch folder, which every sweep empties as it begins and ends. No result
depends on this: a worker that finds no pickle fits the classifier itself. The *lease* is the token of the one sweep
that may write to the cube.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from demsweep_storage.cube import digest_of
from demsweep_storage.encoding import pack, unpack
from demsweep_storage.errors import DamageError, LeaseError, StoreError
from demsweep_storage.folders import SCRATCH
from demsweep_storage.lease import check_lease
from demsweep_storage.stores import Store

_SWEEP = ContextVar[tuple[Store, str] | None]("store and lease", default=None)


@contextmanager
def sharing_fits(store: Store, lease: str) -> Iterator[None]:
    """Share the classifiers that are fitted in this block with the other workers of a sweep."""
    token = _SWEEP.set((store, lease))
    try:
        yield
    finally:
        _SWEEP.reset(token)


def fit_once(identity: Any, fit: Callable[[bytes | None, bool], bytes | None]) -> None:
    """Call `fit(another worker's pickle or None, whether a pickle is wanted)`, and pass on any pickle that it returns.

    The `repr` of `identity` tells this classifier from the sweep's others.
    """
    if (sweep := _SWEEP.get()) is None:
        fit(None, False)
        return
    store, lease = sweep
    key, pickled = f"{SCRATCH}/fits/{digest_of(repr((lease, identity)).encode())}", None
    with suppress(DamageError, StoreError):
        pickled = unpack(store.get(key))
    if (new := fit(pickled, pickled is None)) is not None:
        with suppress(LeaseError, StoreError):
            check_lease(store, lease)
            store.put(key, pack(new))
