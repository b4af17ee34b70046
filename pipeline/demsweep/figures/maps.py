"""Maps over two axes: each decider's measure, and the winner. Every grid point has a cell of the same size."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize, SymLogNorm, to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.figures.facets import facets_of
from demsweep.figures.looks import INK, MUTED, NEUTRAL, WARNING
from demsweep.figures.panels import Legend, PanelGrid, decider_labels, new_panel_grid
from demsweep.figures.ranking import ranking
from demsweep.figures.request import PlotRequest
from demsweep.figures.scales import label_cells, linear_below, scale_of
from demsweep.figures.words import brief_count, in_sentence, literal, rounded

_INFINITE: dict[str, Any] = {"facecolor": "#f6d5e5", "edgecolor": "#882255", "hatch": "xxxx", "linewidth": 0}
_UNFINISHED: dict[str, Any] = {"facecolor": "none", "edgecolor": WARNING, "hatch": "..", "linewidth": 0}
_TIE: dict[str, Any] = {"facecolor": "none", "edgecolor": "#b9bfc9", "hatch": "////", "linewidth": 0}
_TINT = 0.22


def heatmaps(request: PlotRequest) -> Figure:
    """Draw a map of the measure for each decider."""
    if request.x is None and request.y is None:
        return ranking(request)
    view, names = request.view, decider_labels(request.view, 26)
    facets = facets_of(request, view.axes, max(1, min(24 // len(names), 6)), [request.x, request.y])
    columns = len(names) if len(facets.titles) > 1 and 1 < len(names) <= 6 else None
    count, places = len(names) * len(facets.titles), facets.cells if len(names) == 1 else None
    grid = new_panel_grid(request, count, columns=columns, cells=places, size=(None, _row_height(request)))
    answer = view.estimates(facets.picks, intervals=False)
    values = answer.value
    unfinished = ~view.finished.isel(facets.picks, missing_dims="ignore").broadcast_like(values)
    runs = view.uneven_runs
    runs = None if runs is None else runs.isel(facets.picks, missing_dims="ignore").broadcast_like(values)
    cells = [index | {"decider": decider} for index in facets.indices for decider in range(len(names))]
    darkens_downwards = True
    for group in facets.scale_groups:
        positions = [facet * len(names) + decider for facet in group for decider in range(len(names))]
        planes = [_plane(request, values.isel(cells[position])) for position in positions]
        colouring = _colouring(request, np.array(planes))
        darkens_downwards &= colouring["cmap"].name == "viridis"  # colours that part at 0 are dark at both ends
        for position, plane in zip(positions, planes, strict=True):
            panel, index = grid.panels[position], cells[position]
            image = _paint(panel, np.ma.masked_invalid(plane), **colouring)
            _cover(panel, np.isinf(plane), _INFINITE)
            runs_in_plane = None if runs is None else _plane(request, runs.isel(index))
            has_runs = _write_values(panel, plane, image, grid.panel_points, runs_in_plane)
            _cover(panel, _plane(request, unfinished.isel(index)), _UNFINISHED)
        panels = [grid.panels[position] for position in positions]
        bar = grid.figure.colorbar(image, ax=panels, label=literal(view.title), fraction=0.04, pad=0.02, aspect=30)
        bar.ax.spines[:].set_visible(False)
    _label(request, grid, [f"{name}\n{title}".strip() for title in facets.titles for name in names])
    legend = [(Patch(**_INFINITE), "infinite")] if np.isinf(values).any() else []
    if unfinished.any():
        legend.append((Patch(**_UNFINISHED), "runs are missing"))
    is_error = view.measure == "dem" and view.side == "lower"
    hint = " (darker is better)" if darkens_downwards else " (lower is better)"
    title = f"{view.title} of each decider" + (hint if is_error else "")
    notes = ["Under each value are its runs."] if has_runs else []
    return grid.finish(title, legend, [*notes, *facets.notes, *answer.notes])


def _colouring(request: PlotRequest, values: NDArray[np.float64]) -> dict[str, Any]:
    """The `norm` and the `cmap` for these values. Values of both signs get colours that part at 0."""
    scale, shades = scale_of(request.view, np.stack([values] * 3), request.log), colormaps["viridis"]
    low, high = scale.low, scale.high
    if low < 0 < high:
        low, high, shades = -max(-low, high), max(-low, high), colormaps["RdBu_r"]
    if scale.name == "linear":
        return {"norm": Normalize(low, high if high > low else low + 1), "cmap": shades}
    if not (values <= 0).any():
        return {"norm": LogNorm(low, high), "cmap": shades}
    return {"norm": SymLogNorm(linear_below(np.abs(values)), 0.4, vmin=min(low, 0), vmax=high), "cmap": shades}


def winners(request: PlotRequest) -> Figure:
    """Draw a map of the decider that wins at each grid point, with ties hatched."""
    if request.x is None and request.y is None:
        return ranking(request)
    view = request.view
    facets = facets_of(request, view.axes, 12, [request.x, request.y])
    grid = new_panel_grid(request, len(facets.titles), cells=facets.cells, size=(None, _row_height(request)))
    if (verdicts := view.winners()) is None:
        raise InputError(f"better: {view.measure} does not say which values win. Give higher, lower or a number.")
    judged = verdicts["contender"] & (verdicts["winner"] != "")
    arrays = verdicts["regret"], judged, view.finished.broadcast_like(judged)
    regret, contender, finished = (array.isel(facets.picks) for array in arrays)
    for panel, index in zip(grid.panels, facets.indices, strict=True):
        best = _plane(request, contender.isel(index))
        _paint(panel, _colours(request, _plane(request, regret.isel(index)), best))
        _cover(panel, best.sum(axis=0) > 1, _TIE)
        _cover(panel, ~_plane(request, finished.isel(index).all("decider")), _UNFINISHED)
        _mark(request, panel, best, grid.panel_points)
    _label(request, grid, facets.titles)
    legend: Legend = [
        ((Patch(color=look.colour), Line2D([], [], **_mark_style(look.marker, _readable_on(look.colour), 5))), name)
        for look, name in zip(view.looks, decider_labels(view), strict=True)
    ]
    legend += [(Patch(facecolor=NEUTRAL, edgecolor=_TIE["edgecolor"], hatch=_TIE["hatch"], linewidth=0), "tie")]
    if not finished.all():
        legend.append((Patch(**_UNFINISHED), "runs are missing"))
    solid = "one clear winner" if verdicts.indifference is None else "the survivor of its race"
    lead = (
        f"A solid cell has {solid}. A hatched one is a tie, tinted for the decider that leads and, where there "
        "is room, marked with the tied deciders."
    )
    title = "Which decider is best, and where" + (f", by {in_sentence(view.title)}" if view.measure != "dem" else "")
    title = title if len(view.deciders) > 1 else "One decider, so it has no rival"
    return grid.finish(title, legend, [lead, *facets.notes, *verdicts.notes])


def _row_height(request: PlotRequest) -> float | None:
    return None if request.y else 1.3


def _plane(request: PlotRequest, values: xr.DataArray) -> NDArray[Any]:
    """The values as a map has them, in the shape (..., rows, columns)."""
    drawn = [axis.name for axis in (request.y, request.x) if axis is not None]
    plane = values.transpose(..., *drawn).values
    if request.y is None:
        return plane[..., None, :]
    return plane[..., None] if request.x is None else plane


def _paint(panel: Axes, cells: Any, **colouring: Any) -> Any:
    """Fill a panel with `cells`, which are numbers or colours by row and column, and return the image."""
    rows, columns = cells.shape[:2]
    if max(rows, columns) <= 30:
        panel.hlines(np.arange(rows - 1) + 0.5, -0.5, columns - 0.5, color="white", linewidth=0.6, zorder=2)
        panel.vlines(np.arange(columns - 1) + 0.5, -0.5, rows - 0.5, color="white", linewidth=0.6, zorder=2)
    panel.spines[:].set_visible(False)
    return panel.imshow(cells, origin="lower", aspect="auto", interpolation="none", **colouring)


def _cover(panel: Axes, cells: NDArray[np.bool_], style: dict[str, Any]) -> None:
    """Lay a hatching over the marked cells. It is one path, with a box for each stretch of cells in a row."""
    row, edge = np.nonzero(np.diff(np.pad(cells, [(0, 0), (1, 1)]), axis=1))
    if len(row):
        left, right, bottom, top = edge[::2] - 0.5, edge[1::2] - 0.5, row[::2] - 0.5, row[::2] + 0.5
        boxes = np.array([[left, bottom], [right, bottom], [right, top], [left, top]]).transpose(2, 0, 1)
        panel.add_artist(PathPatch(Path.make_compound_path_from_polys(boxes), **style))


def _write_values(
    panel: Axes, values: NDArray[Any], image: Any, room: tuple[float, float], runs: NDArray[Any] | None
) -> bool:
    """Write each value in its cell, if the panel's `room` in points allows. Return whether the runs fitted too."""
    if room[0] / values.shape[1] < 34 or room[1] / len(values) < 14:
        return False
    runs = runs if room[1] / len(values) >= 22 else None
    for row, column in np.argwhere(np.isfinite(values)):
        value = values[row, column]
        text = rounded(value) if 0.01 <= abs(value) < 999 else f"{value:.2g}"
        colour = _readable_on(image.to_rgba(value))
        text += "" if runs is None else f"\n{brief_count(runs[row, column])}"
        panel.text(column, row, text, color=colour, size=7.5, ha="center", va="center", in_layout=False)
    return runs is not None


def _colours(request: PlotRequest, regret: NDArray[Any], best: NDArray[np.bool_]) -> NDArray[Any]:
    """Each cell's colour, as (rows, columns, 3), from arrays of the shape (deciders, rows, columns)."""
    lowest = best & (regret == 0)
    colours = np.array([to_rgb(look.colour) for look in request.view.looks])[lowest.argmax(axis=0)]
    tied = best.sum(axis=0) > 1
    colours[tied] = 1 - _TINT * (1 - colours[tied])
    colours[lowest.sum(axis=0) > 1] = to_rgb(NEUTRAL)
    colours[~best.any(axis=0)] = 1
    return np.asarray(colours)


def _mark(request: PlotRequest, panel: Axes, best: NDArray[np.bool_], room: tuple[float, float]) -> None:
    """Put each decider's marker in the cells where it is among the `best`, which is (deciders, rows, columns).

    Where cells are small, only a lattice of them is marked. `room` is the panel's size, and all lengths are in points.
    """
    (rows, columns), marks_in_cell = best.shape[1:], best.sum(axis=0)
    width, height = room[0] / columns, room[1] / rows
    row_step, column_step = (math.ceil(18 / side) if side < 8 else 1 for side in (height, width))
    is_on_lattice = np.zeros((rows, columns), bool)
    is_on_lattice[min(row_step, rows) // 2 :: row_step, min(column_step, columns) // 2 :: column_step] = True

    # The marks of a tie stand in lines of about equal length, around the middle of their cell.
    size = float(np.clip(0.22 * min(width, height), 4, 6.5))
    pitch, has_large_cells = 1.35 * size, row_step == column_step == 1
    max_per_line, max_lines = (max(int(0.9 * side / pitch), 1) if has_large_cells else 1 for side in (width, height))
    lines = np.ceil(np.maximum(marks_in_cell, 1) / max_per_line)
    per_line = np.ceil(np.maximum(marks_in_cell, 1) / lines)
    line, place_in_line = np.divmod(best.cumsum(axis=0) - 1, per_line)
    marks_in_line = np.minimum(per_line, marks_in_cell - line * per_line)
    row, column = np.indices((rows, columns))
    x = column + (place_in_line - (marks_in_line - 1) / 2) * pitch / width
    y = row - (line - (lines - 1) / 2) * pitch / height

    for decider, look in enumerate(request.view.looks):
        for colour, cells in ((_readable_on(look.colour), marks_in_cell == 1), (look.colour, marks_in_cell > 1)):
            is_marked = best[decider] & cells & is_on_lattice & (lines <= max_lines)
            style = _mark_style(look.marker, colour, size)
            panel.plot(x[decider, is_marked], y[decider, is_marked], scalex=False, scaley=False, zorder=3, **style)


def _mark_style(marker: str, colour: str, size: float) -> dict[str, Any]:
    size *= {"*": 1.5, "s": 0.9, "D": 0.85}.get(marker, 1.1)
    return {"marker": marker, "color": colour, "markersize": size, "markeredgewidth": 0, "linestyle": "none"}


def _readable_on(colour: Any) -> str:
    return INK if np.dot(to_rgb(colour), [0.3, 0.59, 0.11]) > 0.55 else "white"


def _label(request: PlotRequest, grid: PanelGrid, titles: list[str]) -> None:
    for panel in grid.panels:
        panel.tick_params(length=2, color=MUTED)
        for edge, axis in ((panel.xaxis, request.x), (panel.yaxis, request.y)):
            if axis is None:
                edge.set_ticks([])
            else:
                label_cells(edge, axis)
    grid.name_panels(titles, *(axis.title if axis else "" for axis in (request.x, request.y)))
