"""Maps over two axes: each decider's DEM, and the winner. Every grid point has a cell of the same size."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, SymLogNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from numpy.typing import NDArray

from demsweep.analysis import compare, query
from demsweep.figures.curves import linear_below
from demsweep.figures.lettering import shortened
from demsweep.figures.looks import INK, MUTED, NEUTRAL
from demsweep.figures.rulers import Ruler
from demsweep.figures.sheet import Request, Sheet, facets_of, new_sheet

_INFINITE: dict[str, Any] = {"facecolor": "#f6d5e5", "edgecolor": "#882255", "hatch": "xxxx", "linewidth": 0}
_UNFINISHED: dict[str, Any] = {"facecolor": "none", "edgecolor": "#b3261e", "hatch": "..", "linewidth": 0}
_TIE: dict[str, Any] = {"facecolor": "none", "edgecolor": "#b9bfc9", "hatch": "////", "linewidth": 0}
_TINT = 0.22


def heatmaps(request: Request) -> Figure:
    view = request.view
    facets = facets_of(view, [request.x, request.y], max(1, min(24 // len(view.deciders), 6)))
    answers = view.ask(query, picks=facets.picks)
    dem, unfinished = answers["dem"], answers["runs"] < view.results.runs
    top = float(np.max(dem, where=np.isfinite(dem), initial=0)) or 1.0
    norm = SymLogNorm(linear_below(dem), linscale=0.4, vmin=0, vmax=top) if request.log else Normalize(0, top)
    names, each = shortened(view.deciders, 26), len(facets.titles)
    columns = len(names) if each > 1 and 1 < len(names) <= 6 else None
    sheet = new_sheet(request, len(names) * each, columns=columns, height=None if request.y else 1.2)
    cells = [(decider, index) for index in facets.indices for decider in range(len(names))]
    for panel, (decider, index) in zip(sheet.panels, cells, strict=True):
        own = _plane(request, dem[decider, *index])
        image = _paint(panel, np.ma.masked_invalid(own), norm=norm, cmap=colormaps["viridis"])
        _cover(panel, np.isinf(own), _INFINITE)
        _write_values(panel, own, image, sheet.panel_points)
        _cover(panel, _plane(request, unfinished[decider, *index]), _UNFINISHED)
    bar = sheet.figure.colorbar(image, ax=sheet.panels, label="DEM", format="%.6g", fraction=0.04, pad=0.02, aspect=30)
    bar.ax.spines[:].set_visible(False)
    _label(request, sheet, [f"{name}\n{title}".strip() for title in facets.titles for name in names])
    legend = [(Patch(**_INFINITE), "infinite")] * bool(np.isinf(dem).any())
    legend += [(Patch(**_UNFINISHED), "runs are missing")] * bool(unfinished.any())
    return sheet.finish("DEM of each decider (darker is better)", legend, facets.notes + answers.notes)


def winners(request: Request) -> Figure:
    view = request.view
    facets = facets_of(view, [request.x, request.y], 12)
    # The whole selection is asked about, so that the verdicts are those of `demsweep compare`.
    answers = view.ask(compare, level=view.level)
    judged = answers["contender"] & (answers["winner"] != "")
    dem, contender, finished = (view.picked(it, facets.picks) for it in (answers["dem"], judged, view.finished))
    sheet = new_sheet(request, len(facets.titles), height=None if request.y else 1.3)
    for panel, index in zip(sheet.panels, facets.indices, strict=True):
        best = _plane(request, contender[:, *index])
        _paint(panel, _colours(request, _plane(request, dem[:, *index]), best))
        _cover(panel, best.sum(axis=0) > 1, _TIE)
        _cover(panel, _plane(request, np.asarray(~finished[:, *index].all(axis=0))), _UNFINISHED)
        _mark(request, panel, best, sheet.panel_points)
    _label(request, sheet, facets.titles)
    legend: list[tuple[Any, str]] = [
        ((Patch(color=look.colour), Line2D([], [], **_mark_style(look.marker, _on(look.colour), 5))), name)
        for look, name in zip(view.looks, shortened(view.deciders, 44), strict=True)
    ]
    legend += [(Patch(facecolor=NEUTRAL, edgecolor=_TIE["edgecolor"], hatch=_TIE["hatch"], linewidth=0), "tie")]
    legend += [(Patch(**_UNFINISHED), "runs are missing")] * (not finished.all())
    lead = (
        "A solid cell has one clear winner. A hatched one is a tie, tinted for the lowest DEM and, where there is "
        "room, marked with the tied deciders."
    )
    title = "Which decider is best, and where" if len(view.deciders) > 1 else "One decider, so it has no rival"
    return sheet.finish(title, legend, [lead, *facets.notes, *answers.notes])


def _plane(request: Request, values: NDArray[Any]) -> NDArray[Any]:
    """(..., rows, columns), from a facet's axes in the cube's order."""
    if request.y is None:
        return values[..., None, :]
    names = list(request.view.axes)
    return values.swapaxes(-1, -2) if names.index(str(request.x)) < names.index(request.y) else values


def _paint(panel: Axes, cells: Any, **colouring: Any) -> Any:
    rows, columns = cells.shape[:2]
    if max(rows, columns) <= 30:
        panel.hlines(np.arange(rows - 1) + 0.5, -0.5, columns - 0.5, color="white", linewidth=0.6, zorder=2)
        panel.vlines(np.arange(columns - 1) + 0.5, -0.5, rows - 0.5, color="white", linewidth=0.6, zorder=2)
    panel.spines[:].set_visible(False)
    return panel.imshow(cells, origin="lower", aspect="auto", interpolation="none", **colouring)


def _cover(panel: Axes, cells: NDArray[np.bool_], style: dict[str, Any]) -> None:
    """One path, with a box for each stretch of cells in a row."""
    row, edge = np.nonzero(np.diff(np.pad(cells, [(0, 0), (1, 1)]), axis=1))
    if len(row):
        left, right, bottom, top = edge[::2] - 0.5, edge[1::2] - 0.5, row[::2] - 0.5, row[::2] + 0.5
        boxes = np.array([[left, bottom], [right, bottom], [right, top], [left, top]]).transpose(2, 0, 1)
        panel.add_artist(PathPatch(Path.make_compound_path_from_polys(boxes), **style))


def _write_values(panel: Axes, dem: NDArray[Any], image: Any, room: tuple[float, float]) -> None:
    if 0.9 * room[0] / dem.shape[1] < 30 or room[1] / len(dem) < 14:
        return
    for row, column in np.argwhere(np.isfinite(dem)):
        value = dem[row, column]
        text, colour = f"{value:.3g}" if 0.01 <= value < 999 else f"{value:.2g}", _on(image.to_rgba(value))
        panel.text(column, row, text, color=colour, size=7.5, ha="center", va="center", in_layout=False)


def _colours(request: Request, dem: NDArray[Any], best: NDArray[np.bool_]) -> NDArray[Any]:
    lowest = best & (dem == np.where(best, dem, np.inf).min(axis=0))
    colours = np.array([to_rgb(look.colour) for look in request.view.looks])[lowest.argmax(axis=0)]
    tied = best.sum(axis=0) > 1
    colours[tied] = 1 - _TINT * (1 - colours[tied])
    colours[lowest.sum(axis=0) > 1] = to_rgb(NEUTRAL)
    colours[~best.any(axis=0)] = 1
    return np.asarray(colours)


def _mark(request: Request, panel: Axes, best: NDArray[np.bool_], room: tuple[float, float]) -> None:
    """Each decider's sign on its cells, or on a lattice of them where cells are small. Lengths are in points."""
    (rows, columns), count = best.shape[1:], best.sum(axis=0)
    width, height = room[0] / columns, room[1] / rows
    down, across = (math.ceil(18 / it) if it < 8 else 1 for it in (height, width))
    lattice = np.zeros_like(count, bool)
    lattice[min(down, rows) // 2 :: down, min(across, columns) // 2 :: across] = True
    size = float(np.clip(0.22 * min(width, height), 4, 6.5))
    pitch, rank = 1.35 * size, best.cumsum(axis=0) - 1
    abreast, stacked = (max(int(0.9 * it / pitch), 1) if down == across == 1 else 1 for it in (width, height))
    lines = -(-np.maximum(count, 1) // abreast)
    each = -(-np.maximum(count, 1) // lines)
    row, column = np.indices(count.shape)
    column = column + (rank % each - (np.minimum(each, count - rank // each * each) - 1) / 2) * pitch / width
    row = row - (rank // each - (lines - 1) / 2) * pitch / height
    for decider, look in enumerate(request.view.looks):
        for colour, cells in ((_on(look.colour), count == 1), (look.colour, count > 1)):
            own = decider, best[decider] & cells & lattice & (lines <= stacked)
            style = _mark_style(look.marker, colour, size)
            panel.plot(column[own], row[own], scalex=False, scaley=False, zorder=3, **style)


def _mark_style(marker: str, colour: str, size: float) -> dict[str, Any]:
    size *= {"*": 1.5, "s": 0.9, "D": 0.85}.get(marker, 1.1)
    return {"marker": marker, "color": colour, "markersize": size, "markeredgewidth": 0, "linestyle": "none"}


def _on(colour: Any) -> str:
    return INK if np.dot(to_rgb(colour), [0.3, 0.59, 0.11]) > 0.55 else "white"


def _label(request: Request, sheet: Sheet, titles: list[str]) -> None:
    for axis, name in ((sheet.panels[0].xaxis, request.x), (sheet.panels[0].yaxis, request.y)):
        if name is None:
            axis.set_ticks([])
        else:
            ruler = Ruler(request.view.axes[name])
            ticks = ruler.cell_ticks()
            axis.set_ticks(ruler.cell(list(ticks)), list(ticks.values()))
    for panel in sheet.panels:
        panel.tick_params(length=2, color=MUTED)
    sheet.name_panels(titles, request.x or "", request.y or "")
