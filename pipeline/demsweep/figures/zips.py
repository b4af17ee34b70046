"""The zip plot of simulation studies: each run's interval, with those furthest from the truth on top."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from demsweep.analysis import query
from demsweep.cubes.moments import Floats
from demsweep.errors import InputError
from demsweep.figures.looks import INK
from demsweep.figures.sheet import PlotRequest, decider_labels, facets_of, new_sheet

MOST_READ = 100_000
MOST_DRAWN = 500
_COVERS, _MISSES = "#9ec5e0", "#d55e00"


def zip_plot(request: PlotRequest) -> Figure:
    view = request.view
    if view.over:
        raise InputError("over: a zip plot draws single runs, which cannot be averaged. Leave it out.")
    names = decider_labels(view, 26)
    facets = facets_of(request, view.axes, max(12 // len(names), 1))
    columns = len(names) if len(facets.titles) > 1 and 1 < len(names) <= 4 else None
    sheet = new_sheet(request, len(names) * len(facets.titles), columns=columns)
    coverage, raw = view.estimates(facets.picks), view.ask(query, picks=facets.picks, raw=True)
    runs = raw.dataset[["low", "high", "truth_value"]].isel(run=slice(MOST_READ)).compute(scheduler="sync")
    cells = [(decider, index) for index in facets.indices for decider in range(len(names))]
    titles, ends = [], []
    for panel, (decider, index) in zip(sheet.panels, cells, strict=True):
        ends.append(_draw_intervals(panel, runs.isel(decider=decider).isel(index)))
        covered, *bounds = 100 * coverage.at(index).bands()[:, decider]
        panel.hlines(bounds, 0, 1, transform=panel.get_yaxis_transform(), color=INK, linewidth=0.6, linestyle="--")
        panel.axvline(0, color=INK, linewidth=0.8)
        titles.append(f"{names[decider]}: " + ("no runs" if np.isnan(covered) else f"{covered:.1f}% cover"))
    # A few wild intervals would squeeze all the others.
    sizes = np.abs(np.concatenate(ends, axis=None))
    reach = 1.05 * np.quantile(sizes[np.isfinite(sizes)], 0.995) if np.isfinite(sizes).any() else 1
    for panel in sheet.panels:
        panel.set(xlim=(-(reach or 1), reach or 1), ylim=(0, 100))
    places = np.repeat(facets.titles, len(names))
    titles = [f"{title}\n{place}".strip() for title, place in zip(titles, places, strict=True)]
    sheet.name_panels(titles, "Interval − truth", "Centile of the miss")
    legend = [(Line2D([], [], color=colour), text) for colour, text in ((_MISSES, "misses"), (_COVERS, "covers"))]
    lead = (
        "Intervals are sorted by how far their middle is from the truth, for their width, and at most "
        f"{MOST_DRAWN} are drawn, evenly spread. The dashed lines are the {view.percent} interval of the coverage."
    )
    notes = [lead, *([f"They are from the first {MOST_READ:,} runs."] if view.results.runs > MOST_READ else [])]
    return sheet.finish("Which intervals hold the truth", legend, notes + facets.notes + coverage.notes)


def _draw_intervals(panel: Axes, runs: xr.Dataset) -> Floats:
    """Returns the ends that are drawn."""
    ends = np.stack([(runs[end] - runs["truth_value"]).values for end in ("low", "high")])
    low, high = ends = ends[:, ~np.isnan(ends).any(axis=0)]
    covers = (low <= 0) & (high >= 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        miss = np.nan_to_num(np.abs(low + high) / (high - low))
    order = np.lexsort((miss, ~covers))
    centiles = (np.arange(count := min(len(order), MOST_DRAWN)) + 0.5) / count
    drawn = order[(centiles * len(order)).astype(int)]
    colours = np.where(covers[drawn], _COVERS, _MISSES).tolist()
    far = 1e3 * np.abs(ends).max(where=np.isfinite(ends), initial=1)
    left, right = ends[:, drawn].clip(-far, far)
    panel.hlines(100 * centiles, left, right, colors=colours, linewidth=0.7)
    return np.asarray(ends[:, drawn])
