"""A block's work, in subtasks: groups of chunks that are computed together and advance together."""

from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.problems.cells import LOSS_VARIABLES
from demsweep_storage.cube import Cube
from demsweep_storage.manifest import Block, Manifest, Slot
from demsweep_storage.markers import Marker

Stage = Literal["decide", "measure"]
Counts = NDArray[np.int64]


def stage_of(variable: str, manifest: Manifest) -> Stage:
    """The record is decided. Losses and measures are derived from it."""
    return "measure" if variable in LOSS_VARIABLES or variable in manifest.recipe["derived"] else "decide"


class Subtask(NamedTuple):
    stage: Stage
    decider: int | None
    """None for what the deciders share: the truth's draws, or the floor."""

    def slots(self, manifest: Manifest, *, with_derived: bool = False) -> list[Slot]:
        """`with_derived` gives deciding those of measuring too, for a problem that measures as it decides."""
        has_all = with_derived and self.stage == "decide"
        names = (name for name in manifest.variables if has_all or stage_of(name, manifest) == self.stage)
        return [slot for name in names if manifest.has(slot := Slot(name, self.decider))]

    def done(self, manifest: Manifest, marker: Marker) -> Counts:
        """One that has nothing to store is done."""
        slots = self.slots(manifest)
        if len(counts := [marker[slot].done for slot in slots if slot in marker]) < len(slots):
            return np.zeros(manifest.tile_points, np.int64)
        return reduce(np.minimum, counts, np.full(manifest.tile_points, manifest.block_runs))

    def goal(self, manifest: Manifest, block: Block, marker: Marker) -> Counts:
        """How far it can go now. Only what has been decided can be measured."""
        wanted = manifest.wanted(block, self.decider)
        if self.stage == "decide":
            return wanted
        decided = (Subtask("decide", decider).done(manifest, marker) for decider in (None, self.decider))
        return reduce(np.minimum, decided, wanted)


def subtasks_of(stage: Stage, manifest: Manifest) -> list[Subtask]:
    subtasks = [Subtask(stage, decider) for decider in (None, *range(len(manifest.deciders)))]
    return [subtask for subtask in subtasks if subtask.slots(manifest)]


def is_unfinished(cube: Cube, manifest: Manifest, subtask: Subtask) -> bool:
    """Whether the cube lacks any of its cells under this manifest, which may be one that it is about to grow to."""
    stored = cube.manifest
    for slot in subtask.slots(manifest):
        if not stored.has(slot) or stored.revision(slot) != manifest.revision(slot):
            return True
        if cube.count(slot) < manifest.cells_of(slot.decider):
            return True
    return False


def unfinished_deciders(cube: Cube) -> set[str]:
    """Those that lack cells. All do, if something that they share is lacking."""
    manifest = cube.manifest
    short = {slot.decider for slot in manifest.slots() if cube.count(slot) < manifest.cells_of(slot.decider)}
    return {name for index, name in enumerate(manifest.deciders) if short & {index, None}}
