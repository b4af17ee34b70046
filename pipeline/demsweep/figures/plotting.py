"""The front door for plots."""

import io
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from demsweep.analysis.measures import MeasureOptions, options_of
from demsweep.analysis.selection import Where, element_labels
from demsweep.analysis.sources import Measures, Source
from demsweep.errors import InputError, suggest
from demsweep.figures.axis import Axis
from demsweep.figures.curves import MOST_LINES, convergence, curves
from demsweep.figures.files import checked_output, write_whole
from demsweep.figures.loops import nested_loop
from demsweep.figures.maps import heatmaps, winners
from demsweep.figures.roc import roc
from demsweep.figures.sheet import STYLE, PlotRequest
from demsweep.figures.view import View, open_view
from demsweep.figures.zips import zip_plot


class PlotKind(NamedTuple):
    draw: Callable[[PlotRequest], Figure]
    takes: tuple[str, ...]
    measure: str | None = None
    """The only one that it draws."""


KINDS = {
    "curves": PlotKind(curves, ("x", "hue", "log", "linear", "better")),
    "heatmap": PlotKind(heatmaps, ("x", "y", "log", "linear")),
    "winner": PlotKind(winners, ("x", "y", "better")),
    "convergence": PlotKind(convergence, ("log", "linear")),
    "roc": PlotKind(roc, ("log", "linear"), "roc"),
    "nested-loop": PlotKind(nested_loop, ("x", "log", "linear", "better")),
    "zip": PlotKind(zip_plot, (), "coverage"),
}
_UNDATED: dict[str, dict[str, None]] = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def plot(
    cube: Source,
    output: str | os.PathLike[str] | None = None,
    *,
    kind: str = "curves",
    x: str | None = None,
    y: str | None = None,
    where: Where | None = None,
    over: str | Sequence[str] = (),
    level: float = 0.95,
    log: bool = False,
    measure: Measures = "dem",
    hue: str | None = None,
    linear: bool = False,
    ax: Axes | Iterable[Axes] | None = None,
    better: str | float | None = None,
    positive: str | None = None,
    alpha: float | None = None,
    cap: float | None = None,
    cost: Any = None,
    null: Where | None = None,
    by: str | Sequence[str] | None = None,
    baseline: str | None = None,
) -> Figure:
    """Draw a measure of a cube.

    Parameters
    ----------
    cube
        The cube's folder or URL, or the Dataset that `run` or `open` returned.
    output
        A .png, .svg or .pdf file to write. Without it, nothing is written.
    kind
        "curves", "heatmap", "winner", "convergence", "roc", "nested-loop" or "zip".
    x, y
        The axes that a panel draws, by default the longest. Each value of the other axes gets a panel.
        The dimensions of arrays count as axes.
    where, over
        What to keep, and which axes to average over, as in `query`.
    level
        The confidence of intervals and verdicts.
    log, linear
        Put the measure on that scale. With neither, the scale is logarithmic if the values span a factor above 10,000.
    measure
        Any measure that `query` gives for this cube.
    hue
        An axis whose values get a line each, in place of a panel each.
    ax
        Your own matplotlib Axes, one for each panel. They keep your style, and get no heading or caption.
    better
        Which values win, as in `compare`, for a measure that does not say so itself.
    positive, alpha, cap, cost, null, by, baseline
        The measure's options, as in `query`.

    Returns
    -------
    matplotlib.figure.Figure
        A new figure, which pyplot does not know of, or else that of `ax`.

    Examples
    --------
    >>> import demsweep
    >>> world = lambda rng, n: (rng.normal(size=n), 0.0)
    >>> spec = {"runs": 50, "grid": {"n": [5, 20]}, "world": world, "deciders": {"first": lambda x: x[0]}}
    >>> _ = demsweep.run(spec, "plot.zarr", workers=1, progress=False)
    >>> demsweep.plot("plot.zarr", "rmse.png", measure="rmse").axes[0].get_ylabel()
    'RMSE'
    """
    chosen = _kind(kind, measure, {"x": x, "y": y, "hue": hue, "log": log, "linear": linear, "better": better})
    path = None if output is None else checked_output(output, list(_UNDATED))
    panels = None if ax is None else _panels(ax)
    options = MeasureOptions(cap, cost, positive, None, alpha, null, by, baseline)
    view = open_view(cube, where, over, level, measure=chosen.measure or measure, better=better, options=options)
    view = replace(view, along=tuple(filter(None, (x, y, hue))) or None)
    # To draw rmse along a dimension is to keep it.
    gathered = [name for name in (x, y, hue) if name in element_labels(view.results) and name not in view.own_axes]
    if gathered and by is None and "by" in options_of(view.results, view.measure):
        view = replace(view, options=replace(options, by=gathered))
    if len(view.deciders) > MOST_LINES:
        raise InputError(
            f"A plot has room for {MOST_LINES} deciders, and there are {len(view.deciders):,}. "
            "Choose some with --where decider=A,B."
        )
    across, up, lines = _drawn_axes(view, {"x": x, "y": y, "hue": hue}, chosen, has_one_panel=len(panels or ()) == 1)
    request = PlotRequest(view, across, up, lines, log=True if log else False if linear else None, panels=panels)
    # The user's choice of fonts holds, since only they know one that has the letters of their names.
    fonts = {key: matplotlib.rcParams[key] for key in ("font.family", "font.sans-serif", "font.serif")}
    with nullcontext() if panels else matplotlib.style.context(["default", STYLE, fonts]), warnings.catch_warnings():
        if path is not None and path.suffix.lower() == ".svg":  # it keeps text as text, for the viewer's fonts
            warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = chosen.draw(request)
        if path is not None:
            _save(figure, path)
    return figure


def _kind(name: str, measure: Measures, options: dict[str, Any]) -> PlotKind:
    name = "roc" if (name, str(measure).casefold()) == ("curves", "roc") else name
    if name not in KINDS:
        raise InputError(f"kind: {name!r} is not known. {suggest(str(name), KINDS)}")
    kind = KINDS[name]
    if str(measure).casefold() not in ("dem", kind.measure) if kind.measure else str(measure).casefold() == "roc":
        raise InputError(f"measure: a plot of the kind {name} cannot draw {measure}. Change either.")
    for option, given in options.items():
        if given is not None and given is not False and option not in kind.takes:
            raise InputError(f"{option}: a plot of the kind {name} has no use for it. Leave it out.")
    if options["log"] and options["linear"]:
        raise InputError("log and linear ask for different scales. Leave one out.")
    return kind


def _panels(ax: Any) -> list[Axes]:
    panels = list(np.ravel(np.array(list(ax) if isinstance(ax, Iterable) else [ax], object)))
    if not panels or not all(isinstance(panel, Axes) for panel in panels):
        raise InputError(f"ax: give matplotlib Axes, as from plt.subplots(), and not this {type(ax).__name__}.")
    return panels


def _drawn_axes(view: View, names: dict[str, str | None], kind: PlotKind, *, has_one_panel: bool) -> list[Axis | None]:
    """For x, y and hue. Left to us, numbers go before names, and long axes before short ones."""
    if "x" not in kind.takes:
        return [None] * len(names)
    taken: dict[str, str] = {}
    for option, name in names.items():
        if name is None:
            continue
        if name not in view.axes:
            problem = "has one value here, or is averaged over" if name in view.results.grid_names else "is no axis"
            if name in element_labels(view.results):
                problem = f"has one value here, is averaged over, or is no dimension of {view.measure}"
            raise InputError(f"{option}: {name!r} {problem}. {suggest(str(name), view.axes)}")
        if name in taken:
            raise InputError(f"{taken[name]} and {option} are both {name!r}. Name two axes.")
        taken[name] = option
    if len(view.axes) == 1 and names["hue"]:
        raise InputError(f"hue: {names['hue']!r} is the only axis here, so it must run across. Leave hue out.")
    free = [axis for name, axis in view.axes.items() if name not in taken]
    free.sort(key=lambda axis: (axis.is_named, -len(axis)))
    wanted = {"x": True, "y": "y" in kind.takes, "hue": "hue" in kind.takes and has_one_panel}
    return [
        view.axes[name] if name else free.pop(0) if free and wanted[option] else None for option, name in names.items()
    ]


def _save(figure: Figure, path: Path) -> None:
    suffix, buffer = path.suffix.lower(), io.BytesIO()
    figure.savefig(buffer, format=suffix[1:], metadata=_UNDATED[suffix])
    write_whole(path, buffer.getvalue())
