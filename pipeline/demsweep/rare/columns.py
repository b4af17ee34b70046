"""Some of a run's standard normal numbers, such as those of its noise and not those of its bits."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

CHOICE = "choice"
"""The method of a draw among a few equal options, such as symbols or orders. None is further out than another."""


class Section(NamedTuple):
    """The numbers that one call of `rng` takes."""

    start: int
    stop: int
    method: str


@dataclass(frozen=True, eq=False)
class Columns:
    masks: Mapping[str, NDArray[np.bool_]] = field(default_factory=dict)
    """By stream. Numbers past the end of a mask go with its last one."""
    has_other_streams: bool = False

    def mask(self, stream: str, count: int) -> NDArray[np.bool_]:
        """For the first so many numbers of a stream."""
        if stream not in self.masks:
            return np.full(count, self.has_other_streams)
        return self.masks[stream].take(np.arange(count), mode="clip")

    @property
    def count(self) -> int:
        return sum(int(mask.sum()) for mask in self.masks.values())

    def __invert__(self) -> "Columns":
        return Columns({stream: ~mask for stream, mask in self.masks.items()}, not self.has_other_streams)


EVERY_COLUMN = ~Columns()


def columns_of(chosen: Collection[tuple[str, Section]], sections: Mapping[str, Sequence[Section]]) -> Columns:
    """Those of the chosen sections, each with its stream, among all the `sections` of a run."""
    masks = {stream: np.zeros(listed[-1].stop, bool) for stream, listed in sections.items()}
    for stream, section in chosen:
        masks[stream][section.start : section.stop] = True
    return Columns(masks)


def choices_among(sections: Mapping[str, Sequence[Section]]) -> list[tuple[str, Section]]:
    return [(stream, each) for stream, listed in sections.items() for each in listed if each.method == CHOICE]
