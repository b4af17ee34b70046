"""The standard normal numbers of some runs, as they are handed out draw by draw."""

import math
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from demsweep.errors import InputError
from demsweep.rare.columns import Section
from demsweep.rare.particles import MAX_NORMALS, Floats

Shape = tuple[int, ...]
Stream = tuple[int, ...]
"""Names a generator, by its place among those that have been spawned."""


class NotByRuns(InputError):
    """A batch's draws are not those of its `Layout`, so their numbers cannot be told apart by run."""


@dataclass(frozen=True)
class Layout:
    """Where the runs lie in each draw of a batch."""

    draws: tuple[tuple[int, Shape], ...]
    """The axis that grows with the runs, and the draw's shape for one run."""
    interleaved: bool = False
    """Where an axis holds k numbers for each run, whether it is (k, runs) made flat, and not (runs, k)."""


class Tape:
    """`normals` has a row for each run. If they run out, others fill in, and `needed` says how many there should be.

    Several runs need a `layout`. Without one every number is a filler, and the tape only learns the draws' `shapes`.
    """

    def __init__(self, normals: Floats, layout: Layout | None = None, most: int = MAX_NORMALS) -> None:
        self.runs, self.needed = len(normals), 0
        self.shapes: list[Shape] = []
        self.sections: list[Section] = []
        """Of the numbers that were lacking."""
        self._normals, self._layout, self._most = normals, layout, most
        self._columns: dict[Stream, list[int]] = {}
        self._refusal: InputError | None = None

    @property
    def is_short(self) -> bool:
        return bool(self.needed > self._normals.shape[1])

    @property
    def is_complete(self) -> bool:
        """Whether every draw of the layout has been made."""
        return self._layout is None or len(self.shapes) == len(self._layout.draws)

    def take(self, shape: Shape, stream: Stream, position: int) -> tuple[Floats, int]:
        """The numbers of a stream from this position on, and the position after them."""
        if not (count := math.prod(shape)):
            return np.empty(shape), position
        self.shapes.append(shape)
        if self.runs == 1:
            return self._block(stream, position, count).reshape(shape), position + count
        if self._layout is None:
            return np.random.default_rng(len(self.shapes)).standard_normal(shape), position
        axis, own = self._expected(self._layout)
        count //= self.runs
        block = self._block(stream, position, count).reshape(self.runs, *own)
        return np.moveaxis(block, 0, axis + self._layout.interleaved).reshape(shape), position + count

    def name_draw(self, method: str) -> None:
        """Note that this method took the numbers that have been lacking since the last draw."""
        start = self.sections[-1].stop if self.sections else self._normals.shape[1]
        if self.needed > start:
            self.sections.append(Section(start, self.needed, method))

    def refuse(self, refusal: InputError) -> NoReturn:
        self._refusal = refusal
        raise refusal

    def raise_refusal(self) -> None:
        """Raise any refusal again, since the user's code may have caught it."""
        if self._refusal:
            raise self._refusal

    def _expected(self, layout: Layout) -> tuple[int, Shape]:
        """The layout's entry for the latest draw."""
        expected = layout.draws[len(self.shapes) - 1 : len(self.shapes)]
        if [self.shapes[-1]] != [(*own[:axis], own[axis] * self.runs, *own[axis + 1 :]) for axis, own in expected]:
            self.refuse(NotByRuns(f"it draws the shape {self.shapes[-1]} for {self.runs} runs"))
        return expected[0]

    def _block(self, stream: Stream, position: int, count: int) -> Floats:
        """(runs, count). A stream is given columns as it needs them, so that a copy of it finds the same ones."""
        columns = self._columns.setdefault(stream, [])
        if (lacking := position + count - len(columns)) > 0:
            self.needed += lacking
            if self.needed > self._most:
                self.refuse(
                    InputError(f"a run takes {self.needed:,} random numbers or more, past the limit of {MAX_NORMALS:,}")
                )
            columns.extend(range(self.needed - lacking, self.needed))
        first, last = columns[position], columns[position + count - 1]
        if last >= self._normals.shape[1]:
            return np.random.default_rng(first).standard_normal((self.runs, count))
        if last - first < count:
            return self._normals[:, first : last + 1].copy()
        return self._normals[:, columns[position : position + count]]


def layouts(first: Tape, second: Tape) -> list[Layout]:
    """Those that fit the draws of two batches, whose lengths have no common factor. So no length is special."""
    if len(first.shapes) != len(second.shapes):
        return []
    draws = []
    for shape, other in zip(first.shapes, second.shapes, strict=True):
        axes = [axis for axis, (a, b) in enumerate(zip(shape, other, strict=False)) if a != b]
        if len(shape) != len(other) or len(axes) != 1 or shape[axes[0]] * second.runs != other[axes[0]] * first.runs:
            return []
        draws.append((axes[0], tuple(n // first.runs if axis in axes else n for axis, n in enumerate(shape))))
    return [Layout(tuple(draws)), Layout(tuple(draws), interleaved=True)]
