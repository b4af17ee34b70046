"""Reading and writing one *chunk*: the file that holds one variable of one decider (a `Slot`) in one block of the cube.

A block is a box of grid points, its *tile*, times a range of runs, so a chunk is an array (points of a tile, runs of a
block, *shape of one run's value). The block's *marker* has an `Entry` for each chunk, with a checksum and `done`: `done
= [64, 32]` says that the first 64 runs of row 0 and 32 of row 1 have values. zarr's own arrays are not used here, since
they do not flush to disk, and cannot check a chunk against its entry.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep_storage import wording
from demsweep_storage.encoding import CHECKSUM_BYTES, as_bytes, checksum, pack, pack_shuffled, trailing_checksum, unpack
from demsweep_storage.errors import DamageError
from demsweep_storage.manifest import Block, Manifest, Slot, fill_value
from demsweep_storage.markers import Entry
from demsweep_storage.snapshots import ABSENT, Snapshot
from demsweep_storage.stores import Store


def read_chunk(store: Store, manifest: Manifest, block: Block, slot: Slot, entry: Entry | None) -> NDArray[Any]:
    """A chunk's committed values, checked against its marker's `entry`, with the fill value everywhere else."""
    return open_chunk(store, manifest, block, slot, entry)[0]


def open_chunk(
    store: Store, manifest: Manifest, block: Block, slot: Slot, entry: Entry | None
) -> tuple[NDArray[Any], Snapshot]:
    """A chunk's committed values, and the snapshot of its file to pass to `extend_chunk`."""
    variable = manifest.variables[slot.variable]
    if entry is None or not entry.done.any():
        return np.full(manifest.chunk_shape(slot.variable), variable.fill, variable.dtype), ABSENT
    key = manifest.chunk_key(block, slot)
    try:
        file = store.snapshot(key)
        data = unpack(file.data)
        is_just_the_entry = checksum(data) == entry.checksum
        if is_just_the_entry and entry.rewrite is None:
            return _as_array(data, variable.dtype, manifest.chunk_shape(slot.variable)), file
        values = _decode(data, manifest, slot.variable, entry)
    except DamageError as error:
        raise DamageError(
            f"{store.location}: the chunk {key} {error}. `demsweep verify` lists all damage, and "
            f"{wording.command('resume')} mends it."
        ) from None
    # Runs beyond the entry are another task's, and may have been committed since. No write may replace such a file.
    holds_more = (entry.done < manifest.block_runs).any() and not is_just_the_entry
    return values, ABSENT if holds_more else file


def _decode(data: bytes, manifest: Manifest, name: str, entry: Entry) -> NDArray[Any]:
    """The values in a chunk's uncompressed bytes, with the type and shape that the manifest gives the variable.

    While a variable is being widened, its file may be in the old form or the new, so both are tried.
    """
    dtype, shape, rewrite = manifest.variables[name].dtype, manifest.chunk_shape(name), entry.rewrite
    if rewrite is None or rewrite.form != manifest.forms[name]:
        return _checked_array(data, dtype, shape, entry.done, entry.checksum)
    with suppress(DamageError):  # unless the chunk has been rewritten already
        narrow = _checked_array(
            data, rewrite.widening.dtype, shape[:2] + rewrite.widening.shape, entry.done, entry.checksum
        )
        return rewrite.widening.apply(narrow, entry.done, manifest, name)
    return _checked_array(data, dtype, shape, entry.done, rewrite.checksum)


def _checked_array(
    data: bytes, dtype: str, shape: tuple[int, ...], done: NDArray[np.int64], expected: int
) -> NDArray[Any]:
    """The bytes as an array, with the fill value beyond `done`. Its checksum must be `expected`."""
    values = _as_array(data, dtype, shape)
    _blank_beyond(values, done)
    if checksum(as_bytes(values)) != expected:
        raise DamageError("disagrees with its marker")
    return values


def _as_array(data: bytes, dtype: str, shape: tuple[int, ...]) -> NDArray[Any]:
    if len(data) != math.prod(shape) * np.dtype(dtype).itemsize:
        raise DamageError("has the wrong size")
    return np.frombuffer(data, dtype).reshape(shape).copy()


def write_chunk(
    store: Store,
    manifest: Manifest,
    block: Block,
    slot: Slot,
    values: NDArray[Any],
    done: NDArray[np.int64],
    summary: NDArray[np.float64] | None = None,
) -> Entry:
    """Write a chunk whatever its file holds, and return its entry. Only the holder of the lease may call this.

    The chunk counts only once the entry is in the block's marker.
    """
    packed, entry = _encode(manifest, slot, np.array(values, manifest.variables[slot.variable].dtype), done)
    store.put(manifest.chunk_key(block, slot), packed)
    return replace(entry, summary=summary)


def extend_chunk(
    store: Store,
    manifest: Manifest,
    block: Block,
    slot: Slot,
    values: NDArray[Any],
    done: NDArray[np.int64],
    before: Snapshot,
) -> Entry | None:
    """Write a chunk if its file is still as `open_chunk` saw it, and return its entry. Otherwise return None.

    Tasks write this way, since another task may have taken their place. The values begin with the committed ones, so
    the old marker stays true until the new one is written. `values` is the array that `open_chunk` gave.
    """
    packed, entry = _encode(manifest, slot, values, done)
    return entry if store.swap(manifest.chunk_key(block, slot), before, packed) else None


def packed_chunk(manifest: Manifest, variable: str, values: NDArray[Any]) -> bytes:
    """The file that holds these values of a variable, which must have its type."""
    return pack_shuffled(values) if manifest.is_shuffled(variable) else pack(as_bytes(values))


def _encode(manifest: Manifest, slot: Slot, values: NDArray[Any], done: NDArray[np.int64]) -> tuple[bytes, Entry]:
    """The bytes of a chunk's file, and its entry for the marker. The values beyond `done` are blanked in place."""
    _blank_beyond(values, done)
    packed = packed_chunk(manifest, slot.variable, values)
    entry = Entry(done.copy(), checksum(as_bytes(values)), manifest.revision(slot), form=manifest.forms[slot.variable])
    return packed, replace(entry, file_checksum=trailing_checksum(packed))


def is_as_written(store: Store, key: str, entry: Entry) -> bool:
    """Whether the file is known to be the very one that gave this entry. If not, it may still be sound."""
    if entry.file_checksum is None or (packed := store.get(key)) is None:
        return False
    return checksum(packed[:-CHECKSUM_BYTES]) == entry.file_checksum == trailing_checksum(packed)


def _blank_beyond(values: NDArray[Any], done: NDArray[np.int64]) -> None:
    """Put the fill value in place of each row's runs that are not done."""
    fill = fill_value(values.dtype.name)
    for row in np.flatnonzero(done < values.shape[1]):
        values[row, done[row] :] = fill
