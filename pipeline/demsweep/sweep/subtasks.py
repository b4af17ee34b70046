"""A block's work, in subtasks: groups of chunks that are computed together and advance together."""

from functools import reduce
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.layout import is_measured_as_decided
from demsweep_storage.manifest import Block, Manifest, Slot
from demsweep_storage.markers import Marker

Stage = Literal["decide", "measure"]
Counts = NDArray[np.int64]

_MEASURED = ("distance", "floor", "member", "threshold_swing")


def stage_of(variable: str, manifest: Manifest) -> Stage:
    return "measure" if variable in _MEASURED and not is_measured_as_decided(manifest) else "decide"


def counted_in(stage: Stage, manifest: Manifest) -> str:
    """The variable by which a stage's cells are counted."""
    return "distance" if stage_of("distance", manifest) == stage else "decision"


class Subtask(NamedTuple):
    stage: Stage
    decider: int | None
    """None for what the deciders share: the truth's draws, or the floor."""

    def slots(self, manifest: Manifest) -> list[Slot]:
        slots = (Slot(name, self.decider) for name in manifest.variables if stage_of(name, manifest) == self.stage)
        return list(filter(manifest.has, slots))

    def done(self, manifest: Manifest, marker: Marker) -> Counts:
        slots = self.slots(manifest)
        if len(counts := [marker[slot].done for slot in slots if slot in marker]) < len(slots):
            return np.zeros(manifest.tile_points, np.int64)
        return np.array(reduce(np.minimum, counts))

    def goal(self, manifest: Manifest, block: Block, marker: Marker) -> Counts:
        """How far it can go now. Only what has been decided can be measured."""
        if self.stage == "decide":
            return manifest.wanted(block)
        return np.minimum(
            Subtask("decide", None).done(manifest, marker), Subtask("decide", self.decider).done(manifest, marker)
        )


def subtasks_of(stage: Stage, manifest: Manifest) -> list[Subtask]:
    subtasks = [Subtask(stage, decider) for decider in (None, *range(len(manifest.deciders)))]
    return [subtask for subtask in subtasks if subtask.slots(manifest)]
