"""What every picture has: a heading, a legend, a grid of panels, and notes."""

import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.transforms import ScaledTranslation

from demsweep.figures.lettering import Lettering, shortened
from demsweep.figures.looks import INK, MUTED, RULE
from demsweep.figures.rulers import labels_of
from demsweep.figures.view import Picks, View, describe_picks, spread_picks

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": "#aab1bc",
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": RULE,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
    "hatch.linewidth": 0.6,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "demsweep",
}
_MARGIN = 0.18


@dataclass(frozen=True)
class Request:
    view: View
    letter: Lettering
    x: str | None
    y: str | None
    log: bool


@dataclass(frozen=True)
class Facets:
    """A panel for each combination of values of the axes that a panel does not draw."""

    picks: Picks
    titles: list[str]
    indices: list[tuple[int | slice, ...]]
    """Into an answer about the picked values."""
    notes: list[str]


def facets_of(view: View, drawn: Sequence[str | None], most: int) -> Facets:
    picks = spread_picks({name: values for name, values in view.axes.items() if name not in drawn}, most)
    names = dict(zip(view.axes, shortened(list(view.axes), 18), strict=True))
    labels = [[f"{names[name]} = {it}" for it in labels_of(view.axes[name][kept])] for name, kept in picks.items()]
    choices: list[Sequence[int | slice]] = [range(len(picks[it])) if it in picks else [slice(None)] for it in view.axes]
    cut = describe_picks(view, picks)
    notes = [f"Shown are {cut}; choose others with --where, or average with --over."] * bool(cut)
    return Facets(picks, [", ".join(it) for it in product(*labels)], list(product(*choices)), notes)


@dataclass(frozen=True)
class Sheet:
    view: View
    letter: Lettering
    figure: Figure
    panels: list[Axes]
    columns: int

    @property
    def panel_points(self) -> tuple[float, float]:
        """About how wide and how tall a panel will be."""
        width, height = 72 * self.figure.get_size_inches()
        return (width - 70) / self.columns - 12, (height - 40) / math.ceil(len(self.panels) / self.columns) - 25

    def name_panels(self, titles: Sequence[str], x: str, y: str) -> None:
        x, y = (self.letter(shortened([name], 28)[0]) for name in (x, y))
        letters = int(10 * self.figure.get_figwidth() / self.columns) - 2
        for index, (panel, title) in enumerate(zip(self.panels, titles, strict=True)):
            panel.set_title(self.letter("\n".join(_wrapped(line, letters) for line in title.splitlines())))
            if index + self.columns >= len(self.panels):
                panel.set_xlabel(x)
                panel.tick_params(labelbottom=True)
            if index % self.columns == 0:
                panel.set_ylabel(y, rotation=90 * (len(y) > 2), va="bottom" if len(y) > 2 else "center", labelpad=7)

    def finish(self, title: str, legend: Sequence[tuple[Any, str]], notes: Sequence[str]) -> Figure:
        """The text is measured, and the figure grows by its height, so that the panels keep their size."""
        view, figure = self.view, self.figure
        width, body = figure.get_size_inches()
        above = self._write(title, _MARGIN, size=13, weight="bold")
        above = self._write(f"Loss: {view.measured}. {view.scope}", above, color=MUTED)
        if view.unfinished:
            above = self._write(view.unfinished.replace("`", ""), above, color="#b3261e", weight="bold")
        if legend:
            above = self._add_legend(legend, above)
        below = self._write(
            " ".join(notes).replace("`", ""),
            _MARGIN,
            from_top=False,
            size=7.5,
            color=MUTED,
        )
        height = above + body + below
        figure.set_size_inches(width, height)
        rect = (0.1 / width, below / height, 1 - 0.25 / width, body / height)
        figure.set_layout_engine(ConstrainedLayoutEngine(rect=rect, wspace=0.04, hspace=0.05))
        return figure

    def _write(self, text: str, offset: float, *, from_top: bool = True, size: float = 9, **style: Any) -> float:
        if not text:
            return offset
        artist = self.figure.text(
            0, int(from_top), "", transform=self._shifted(-offset if from_top else offset), size=size, **style
        )
        artist.set(va="top" if from_top else "bottom", linespacing=1.35)
        room = 0.97 * self.figure.get_figwidth() - 2 * _MARGIN  # text is a little wider at other resolutions
        letters = int(room * 140 / size)
        while not artist.get_text() or self._inches(artist)[0] > room:
            artist.set_text(self.letter(_wrapped(text, letters)))
            letters = int(letters * 0.94)
        return offset + self._inches(artist)[1] + 0.08

    def _add_legend(self, entries: Sequence[tuple[Any, str]], offset: float) -> float:
        room = self.figure.get_figwidth() - 2 * _MARGIN
        for columns in range(min(len(entries), 8), 0, -1):
            legend = self.figure.legend(
                [handle for handle, _ in entries],
                ["-"] * len(entries),  # set below, since a legend drops labels that begin with an underscore
                loc="upper left",
                bbox_to_anchor=(0, 1),
                bbox_transform=self._shifted(-offset - 0.04),
                ncols=math.ceil(len(entries) / math.ceil(len(entries) / columns)),
                borderaxespad=0,
                borderpad=0,
                handlelength=2.8,
                handleheight=1.2,
                columnspacing=1.6,
            )
            for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
                text.set_text(self.letter(label))
            if self._inches(legend)[0] <= room or columns == 1:
                break
            legend.remove()
        return offset + self._inches(legend)[1] + 0.16

    def _shifted(self, inches: float) -> Any:
        return self.figure.transFigure + ScaledTranslation(_MARGIN, inches, self.figure.dpi_scale_trans)

    def _inches(self, artist: Artist) -> tuple[float, float]:
        box = artist.get_window_extent()
        return box.width / self.figure.dpi, box.height / self.figure.dpi


def _wrapped(text: str, letters: int) -> str:
    """An axis stays on the line of its value."""
    return textwrap.fill(text.replace(" = ", "\0=\0"), letters, break_on_hyphens=False).replace("\0", " ")


def new_sheet(request: Request, count: int, *, columns: int | None = None, height: float | None = None) -> Sheet:
    """`height` is that of a row, in inches."""
    columns = columns or (count if count <= 3 else 2 if count == 4 else 3 if count <= 9 else 4)
    rows = math.ceil(count / columns)
    # Many deciders need larger panels.
    zoom = 1.25 if len(request.view.deciders) > 6 and count > 1 else 1
    size = zoom * max(7.6, min(3.3 * columns, 2.2 * columns + 3.6), 4.4 * min(columns, 2))
    figure = Figure(
        (size, rows * (height or zoom * {1: 4.0, 2: 3.0}.get(columns, 2.6)) + 0.3), dpi=150, facecolor="white"
    )
    FigureCanvasAgg(figure)
    panels = list(figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False).flat)
    for spare in panels[count:]:
        spare.remove()
    return Sheet(request.view, request.letter, figure, panels[:count], columns)
