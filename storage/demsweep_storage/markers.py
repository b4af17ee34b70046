"""A block's *marker*: the small file that says which of its runs count as done.

A block is some grid points, its *rows*, times a range of runs. It has a file of values, a *chunk*, for each `Slot`,
which is one variable of one decider. Values count only once the marker lists them:

    {Slot("distance", 0): Entry(done=array([64, 32]), checksum=..., revision=0)}

Here decider 0 has losses for the first 64 runs of row 0, and 32 of row 1. A marker also has the *tag*, a short digest,
of the manifest (the cube's description) under which it was written. A variable's *form* is a digest of its type and
labels.
"""

from base64 import b64decode, b64encode
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep_storage.encoding import pack_json, unpack_json
from demsweep_storage.manifest import Block, Slot
from demsweep_storage.widening import Widening

MARKERS = "demsweep/blocks"
UNTAGGED = ""
"""The tag of a marker that names no manifest, as those of early releases do not."""


@dataclass(frozen=True)
class Rewrite:
    """The form and checksum that a chunk will have once its variable has a wider type or more labels.

    Until it is rewritten, its file may be in either form.
    """

    form: str
    checksum: int
    widening: Widening


@dataclass(frozen=True, eq=False)
class Entry:
    """What a marker says of one chunk."""

    done: NDArray[np.int64]
    """For each row of the chunk, how many of its leading runs are done."""
    checksum: int
    """The CRC-32C of the chunk's values, with all that is not done set to the fill value."""
    revision: int
    """The decider's revision when the chunk was written. Redoing a decider raises that, and so voids the entry."""
    summary: NDArray[np.float64] | None = None
    """(rows, statistics): a few numbers for each row, so that readers need not open the chunk."""
    above_zero: list[int] | None = None
    """For each row of a chunk of losses, the done runs whose loss is above 0."""
    remarks: list[Any] | None = None
    """The first error in some rows, each as [row, run, message]."""
    counts: dict[str, dict[str, int]] | None = None
    """`{"errors": {message: runs}, "warnings": {message: runs}}`, of all the chunk's done runs; either may be missing.

    Storage keeps it as it is given. Whoever extends a chunk adds the new runs to the counts of the entry before.
    """
    form: str | None = None
    """The variable's digest in `Manifest.forms` when the chunk was written. None stands for the present one."""
    rewrite: Rewrite | None = None
    file_checksum: int | None = None
    """The checksum of the file as it was just written, to check it without unpacking. No marker stores it."""

    def is_readable_as(self, form: str) -> bool:
        """Whether the chunk can be read in this form."""
        return self.form in (None, form) or (self.rewrite is not None and self.rewrite.form == form)


Marker = dict[Slot, Entry]


class StoredMarker(NamedTuple):
    """A marker as its file holds it, before it is checked against the manifest."""

    block: Block
    tag: str
    """The tag of the manifest under which the marker was written."""
    entries: Marker


def marker_key(block: Block) -> str:
    return f"{MARKERS}/{'.'.join(map(str, block))}"


def encode_marker(block: Block, tag: str, marker: Marker) -> bytes:
    entries = [_encode_entry(slot, entry) for slot, entry in sorted(marker.items())]
    return pack_json({"block": block, "manifest": tag, "entries": entries})


def _encode_entry(slot: Slot, entry: Entry) -> dict[str, Any]:
    required = {
        "variable": slot.variable,
        "decider": slot.decider,
        "revision": entry.revision,
        "done": entry.done.tolist(),
        "checksum": entry.checksum,
        "summary": None if entry.summary is None else b64encode(entry.summary.astype("<f8").tobytes()).decode(),
    }
    optional = {
        "form": entry.form,
        "above_zero": entry.above_zero,
        "remarks": entry.remarks,
        "counts": entry.counts,
        "rewrite": entry.rewrite and asdict(entry.rewrite),
    }
    return required | {key: value for key, value in optional.items() if value}


def decode_marker(packed: bytes | None) -> StoredMarker:
    document = unpack_json(packed)
    marker = {Slot(entry["variable"], entry["decider"]): _decode_entry(entry) for entry in document["entries"]}
    return StoredMarker(tuple(document["block"]), document.get("manifest", UNTAGGED), marker)


def _decode_entry(stored: dict[str, Any]) -> Entry:
    done, summary, rewrite = stored["done"], stored["summary"], stored.get("rewrite")
    return Entry(
        done=np.array(done, np.int64),
        checksum=stored["checksum"],
        revision=stored["revision"],
        summary=summary and np.frombuffer(b64decode(summary), "<f8").reshape(len(done), -1),
        above_zero=stored.get("above_zero"),
        remarks=stored.get("remarks"),
        counts=stored.get("counts"),
        form=stored.get("form"),
        rewrite=rewrite and Rewrite(rewrite["form"], rewrite["checksum"], Widening(**rewrite["widening"])),
    )
