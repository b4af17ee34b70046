"""Reading and writing one chunk.

zarr's own arrays are passed over here: they do not flush to disk, and cannot check a chunk against its marker.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep_storage.encoding import checksum, pack, unpack
from demsweep_storage.errors import DamageError
from demsweep_storage.manifest import Block, Manifest, Slot
from demsweep_storage.markers import Entry
from demsweep_storage.stores import Store


def read_chunk(store: Store, manifest: Manifest, block: Block, slot: Slot, entry: Entry | None) -> NDArray[Any]:
    """The committed values, checked, with the fill value everywhere else."""
    variable, shape = manifest.variables[slot.variable], manifest.chunk_shape(slot.variable)
    if entry is None or not entry.done.any():
        return np.full(shape, variable.fill, variable.dtype)
    key = manifest.chunk_key(block, slot)
    try:
        values = np.frombuffer(unpack(store.get(key)), np.uint8)
        if values.size != np.prod(shape) * np.dtype(variable.dtype).itemsize:
            raise DamageError("has the wrong size")
        values = values.view(variable.dtype).reshape(shape).copy()
        if checksum(_committed_bytes(values, entry.done, variable.fill)) != entry.checksum:
            raise DamageError("disagrees with its marker")
    except DamageError as error:
        raise DamageError(
            f"{store.location}: the chunk {key} {error}. `demsweep verify` lists all damage, and "
            "`demsweep resume` mends it."
        ) from None
    return values


def write_chunk(
    store: Store,
    manifest: Manifest,
    block: Block,
    slot: Slot,
    values: NDArray[Any],
    done: NDArray[np.int64],
    summary: NDArray[np.float64] | None = None,
) -> Entry:
    """The chunk counts only once the returned entry is in the block's marker.

    A chunk is only ever replaced by one that extends it, so the old marker holds until the new one is written.
    """
    variable = manifest.variables[slot.variable]
    data = _committed_bytes(np.array(values, variable.dtype), done, variable.fill)
    store.put(manifest.chunk_key(block, slot), pack(data))
    return Entry(done.copy(), checksum(data), manifest.revision(slot), summary)


def _committed_bytes(values: NDArray[Any], done: NDArray[np.int64], fill: float) -> bytes:
    for row in np.flatnonzero(done < values.shape[1]):
        values[row, done[row] :] = fill
    return values.tobytes()
