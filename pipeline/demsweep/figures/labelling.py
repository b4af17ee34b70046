"""Words beside the points of a panel, placed so that they hide neither the points, the curves nor each other."""

import warnings
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from demsweep.figures.words import literal

_SIDES = ((1, 1), (1, -1), (-1, 1), (-1, -1))
_MOST_LABELS = 150
"""In one panel. There is no room for more."""


class Label(NamedTuple):
    text: str
    place: tuple[float, float]
    colour: str
    is_needed: bool
    """Whether it stands in for a legend. Others are left out where there is no room."""


def label_points(panels: Sequence[Axes], labels: Sequence[Sequence[Label]]) -> None:
    """Call it last, when the panels have their sizes. Earlier labels have the first choice of room."""
    if any(labels):
        with warnings.catch_warnings(action="ignore"):  # they come again when the figure is shown or saved
            panels[0].figure.figure.draw_without_rendering()
    for panel, own in zip(panels, labels, strict=True):
        pixels = panel.figure.dpi / 72
        marks = [panel.transData.transform(label.place) for label in own[:_MOST_LABELS]]
        taken = [Bbox([mark - 2.5 * pixels, mark + 2.5 * pixels]) for mark in marks]
        curves = [
            panel.transData.transform_path(line.get_path()) for line in panel.lines if line.get_linestyle() != "None"
        ]
        for label, mark in zip(own, marks, strict=False):
            size = 8.5 if label.is_needed else 7
            text = panel.annotate(
                literal(label.text), label.place, (0, 0), textcoords="offset points", color=label.colour, size=size
            )
            text.set(in_layout=False, ha="center", va="center")
            half = np.array(text.get_window_extent().size) / 2
            rows = range(12 if label.is_needed else 1)
            moves = [side * (half * [1, 1 + 2 * row] + 3 * pixels) for row in rows for side in np.array(_SIDES)]
            boxes = [Bbox([mark + move - half, mark + move + half]) for move in moves]
            faults = [
                box.count_overlaps(taken)
                + (panel.bbox.count_contains(box.corners()) < 4)
                + any(curve.intersects_bbox(box, filled=False) for curve in curves)
                for box in boxes
            ]
            if faults[best := int(np.argmin(faults))] and not label.is_needed:
                text.remove()
                continue
            text.set_position(tuple(moves[best] / pixels))
            taken.append(boxes[best])
