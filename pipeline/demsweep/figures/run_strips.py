"""A strip above each panel of curves, with the runs at which each decider stopped."""

from collections.abc import Sequence

import numpy as np
from matplotlib.ticker import LogLocator, NullLocator
from numpy.typing import NDArray

from demsweep.figures.axis import Axis
from demsweep.figures.looks import MUTED, Look
from demsweep.figures.series import places_of, widening
from demsweep.figures.sheet import Sheet
from demsweep.figures.words import brief_count

_HEIGHT, _GAP = 0.26, 0.05
"""As shares of the panel's height."""


def draw_runs(sheet: Sheet, x: Axis, runs: Sequence[NDArray[np.int64]], looks: Sequence[Look]) -> None:
    """For each panel, `runs` is (series, x). The figure grows by the strips, so that the panels keep their size."""
    if not (counts := np.concatenate([own[own > 0] for own in runs])).size:
        return
    limits = 10 ** np.floor(np.log10(counts.min())) / 1.5, 10 ** np.ceil(np.log10(counts.max())) * 1.5
    for panel, own, (row, column) in zip(sheet.panels, runs, sheet.cells, strict=True):
        strip = panel.inset_axes((0, 1 + _GAP, 1, _HEIGHT), sharex=panel)
        for index, look in enumerate(looks):
            sizes = {"linewidth": 1, "markersize": 3} | {key: 0.7 * size for key, size in widening(own, index).items()}
            style = look.marks(markersize=3) if x.is_named else look.line(**sizes)
            strip.plot(places_of(x, index, len(looks))[own[index] > 0], own[index][own[index] > 0], **style)
        strip.set(yscale="log", ylim=limits)
        strip.yaxis.set_major_locator(LogLocator(numticks=4))
        strip.yaxis.set_minor_locator(NullLocator())
        strip.yaxis.set_major_formatter(lambda count, _: brief_count(count))
        is_first = (row, column - 1) not in sheet.cells
        strip.tick_params(which="both", labelbottom=False, labelleft=is_first)
        strip.set_ylabel("Runs" * is_first, color=MUTED)
        strip.grid(axis="y")
    width, height = sheet.figure.get_size_inches()
    sheet.figure.set_size_inches(width, height * (1 + 0.8 * (_HEIGHT + _GAP)))
