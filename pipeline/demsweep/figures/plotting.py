"""The front door for plots."""

import io
import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import matplotlib.style
from matplotlib.figure import Figure

from demsweep.analysis.selection import Where
from demsweep.errors import InputError, suggest
from demsweep.figures.curves import convergence, curves, ranking
from demsweep.figures.files import checked_output, write_whole
from demsweep.figures.lettering import lettering_for
from demsweep.figures.maps import heatmaps, winners
from demsweep.figures.sheet import STYLE, Request
from demsweep.figures.view import View, open_view
from demsweep_storage.stores import Location

MOST_DECIDERS = 60

_KINDS = {
    "curves": (curves, ("x", "log")),
    "heatmap": (heatmaps, ("x", "y", "log")),
    "winner": (winners, ("x", "y")),
    "convergence": (convergence, ("log",)),
}
_UNDATED: dict[str, dict[str, None]] = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def plot(
    cube: Location,
    output: str | os.PathLike[str] | None = None,
    *,
    kind: str = "curves",
    x: str | None = None,
    y: str | None = None,
    where: Where | None = None,
    over: str | Sequence[str] = (),
    level: float = 0.95,
    log: bool = False,
) -> Figure:
    """Draw a cube, and write the picture to `output` (.png, .svg or .pdf) if that is given.

    `kind` is "curves", "heatmap", "winner" or "convergence". `x` and `y` name the axes that a panel draws, by default
    the longest; the others get a panel for each value. `where` selects and `over` averages, as in `query`. `level` is
    that of the bands and verdicts, and `log` puts DEM on a logarithmic scale.
    """
    if kind not in _KINDS:
        raise InputError(f"kind: {kind!r} is not known. {suggest(str(kind), _KINDS)}")
    draw, takes = _KINDS[kind]
    for option, given in (("x", x), ("y", y), ("log", log)):
        if given and option not in takes:
            raise InputError(f"{option}: a plot of the kind {kind} has no use for it. Leave it out.")
    path = None if output is None else checked_output(output, list(_UNDATED))
    view = open_view(cube, where, over, level)
    if len(view.deciders) > MOST_DECIDERS:
        raise InputError(
            f"A plot has room for {MOST_DECIDERS} deciders, and there are {len(view.deciders):,}. "
            "Choose some with --where decider=A,B."
        )
    x, y = _drawn_axes(view, x, y)
    if x is None and draw is not convergence:
        draw = ranking
    is_svg = path is not None and path.suffix.lower() == ".svg"
    letter = lettering_for("".join([*view.deciders, *view.results.axes, view.measured]), viewer_has_fonts=is_svg)
    with matplotlib.style.context(["default", STYLE, {"font.family": letter.families}]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # `lettering_for` has seen to those
        figure = draw(Request(view, letter, x, y, log))
        if path is not None:
            _save(figure, path)
    return figure


def _drawn_axes(view: View, x: str | None, y: str | None) -> tuple[str | None, str | None]:
    for option, name in (("x", x), ("y", y)):
        if name is not None and name not in view.axes:
            problem = "has one value here, or is averaged over" if name in view.results.axes else "is no axis"
            raise InputError(f"{option}: {name!r} {problem}. {suggest(str(name), view.axes)}")
    if x is not None and x == y:
        raise InputError(f"x and y are both {x!r}. Name two axes.")
    free = iter(sorted((it for it in view.axes if it not in (x, y)), key=lambda it: -len(view.axes[it])))
    return x or next(free, None), y or next(free, None)


def _save(figure: Figure, path: Path) -> None:
    suffix, buffer = path.suffix.lower(), io.BytesIO()
    figure.savefig(buffer, format=suffix[1:], metadata=_UNDATED[suffix])
    write_whole(path, buffer.getvalue())
