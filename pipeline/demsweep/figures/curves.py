"""DEM with its interval: along an axis, as the runs add up, or at the only point."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullLocator

from demsweep.analysis import compare, query
from demsweep.analysis.export import shown
from demsweep.cubes.moments import Floats
from demsweep.figures.lettering import shortened
from demsweep.figures.looks import MUTED, Look
from demsweep.figures.rulers import Ruler
from demsweep.figures.sheet import Request, Sheet, facets_of, new_sheet
from demsweep.figures.view import Answers

_MOST_MARKED = 21


def curves(request: Request) -> Figure:
    view, x = request.view, request.x
    assert x is not None
    facets = facets_of(view, [x], 12)
    answers = view.ask(query, picks=facets.picks, level=view.level)
    bands, finished = _bands(answers), answers["runs"] == view.results.runs
    sheet, ruler = new_sheet(request, len(facets.titles)), Ruler(view.axes[x])
    for panel, index in zip(sheet.panels, facets.indices, strict=True):
        _draw(panel, ruler.values, bands[:, :, *index], finished[:, *index], view.looks)
    if ruler.is_logarithmic:
        sheet.panels[0].set_xscale("function", functions=(ruler.logarithm, ruler.exponential))
    ticks = ruler.round_ticks()
    sheet.panels[0].set_xticks(list(ticks), list(ticks.values()))
    sheet.name_panels(facets.titles, x + " (log scale)" * ruler.is_logarithmic, "DEM")
    notes = ["Hollow marks lack some of their runs."] * bool(view.unfinished) + facets.notes + answers.notes
    return _finish(sheet, "DEM of each decider (lower is better)", bands, request.log, notes)


def convergence(request: Request) -> Figure:
    view = request.view
    facets, total = facets_of(view, [], 9), view.results.runs
    counts = np.unique(np.geomspace(max(min(10, total // 4), total // 1000, 1), total, 16).round().astype(int))
    steps = [view.first_runs(int(it)).ask(query, picks=facets.picks, level=view.level) for it in counts]
    runs = np.stack([it["runs"] for it in steps], axis=-1)
    bands = np.where(runs == counts, np.stack([_bands(it) for it in steps], axis=-1), np.nan)
    sheet = new_sheet(request, len(facets.titles))
    for panel, index in zip(sheet.panels, facets.indices, strict=True):
        _draw(panel, counts.astype(float), bands[:, :, *index], np.ones((len(runs), len(counts)), bool), view.looks)
    sheet.panels[0].set_xscale("log")
    ticks = Ruler(counts.astype(float)).round_ticks() if total > 1 else {1.0: "1"}
    sheet.panels[0].set_xticks(list(ticks), [f"{it:,.0f}" for it in ticks])
    sheet.panels[0].xaxis.set_minor_locator(NullLocator())
    sheet.name_panels(facets.titles, "runs (log scale)", "DEM so far")
    return _finish(sheet, "How DEM settles as the runs add up", bands, request.log, facets.notes + steps[-1].notes)


def _bands(answers: Answers) -> Floats:
    return np.stack([answers[name] for name in ("dem", "ci_low", "ci_high")])


def _style(look: Look) -> dict[str, Any]:
    return {
        "color": look.colour,
        "linestyle": (0, look.dashes) if look.dashes else "-",
        "linewidth": 1.4,
        "marker": look.marker,
        "markersize": 6 if look.marker == "*" else 4,
        "markeredgewidth": 0.6,
    }


def _draw(panel: Axes, x: Floats, bands: Floats, finished: Any, looks: Sequence[Look]) -> None:
    """`bands` is (3, deciders, values)."""
    panel.grid(axis="y")
    step = 1 if len(x) <= _MOST_MARKED and len(x) * len(looks) <= 70 else max(len(x) // 7, 2)
    infinite = np.flatnonzero(np.isinf(bands[0]).any(axis=1)).tolist()
    for index, look in enumerate(looks):
        dem, low, high = np.where(np.isfinite(bands[0, index]), bands[:, index], np.nan)
        known = np.isfinite(np.pad(dem, 1, constant_values=np.nan))
        # Staggered marks show both of two curves that coincide. A point without neighbours has no line to show it.
        marked = (np.arange(len(x)) % step == index * max(step // len(looks), 1) % step) | ~(known[:-2] | known[2:])
        high = np.minimum(high, 1e3 * np.nanmax(dem, initial=1))
        panel.fill_between(x, low, high, color=look.colour, alpha=0.16 if len(looks) <= 6 else 0.09, linewidth=0)
        panel.plot(x, dem, markevery=marked & finished[index], **_style(look))
        marks: dict[str, Any] = _style(look) | {"linestyle": "none"}
        if (hollow := marked & ~finished[index]).any():
            panel.plot(x[hollow], dem[hollow], markerfacecolor="white", **marks)
        if index in infinite:
            at = x[np.isinf(bands[0, index])]
            height = 0.975 - 0.1 * infinite.index(index) / max(len(infinite), 3)
            panel.plot(at, np.full(len(at), height), transform=panel.get_xaxis_transform(), **marks)
    panel.update_datalim([(x[0], 0), (x[-1], 0)], updatey=False)
    if infinite:
        panel.fill_between([0, 1], 0.87, 1, transform=panel.transAxes, color="#f3f4f6", linewidth=0, zorder=1.6)
        panel.text(-0.015, 0.94, "∞", transform=panel.transAxes, ha="right", va="center", color=MUTED, size=11)


def _finish(sheet: Sheet, title: str, bands: Floats, log: bool, notes: list[str]) -> Figure:
    view, panel, has_infinite = sheet.view, sheet.panels[0], bool(np.isinf(bands[0]).any())
    top = _top(bands)
    if log:
        panel.set_yscale("symlog", linthresh=linear_below(bands[0]), linscale=0.4)
    forward = panel.yaxis.get_transform()
    reach = float(forward.transform(np.array([top]))[0])
    panel.set_ylim(*forward.inverted().transform(np.array([-0.025, 1.2 if has_infinite else 1.04]) * reach))
    panel.yaxis.set_major_formatter(FuncFormatter(lambda value, _: "" if value > 1.04 * top else f"{value:.6g}"))
    names = shortened(view.deciders, 44)
    legend = [(Line2D([], [], **_style(look)), name) for look, name in zip(view.looks, names, strict=True)]
    lead = [f"Bands are {view.percent} intervals, each for one mean. Curves whose bands overlap may still differ."]
    return sheet.finish(title, legend, lead + ["Marks in the top strip are infinite."] * has_infinite + notes)


def _top(bands: Floats) -> float:
    """Room for every finite mean, and for the intervals unless they would flatten the curves."""
    dem, high = (float(np.max(it, where=np.isfinite(it), initial=0)) for it in bands[[0, 2]])
    return (min(max(high, dem), 1.5 * dem) if dem else high) or 1.0


def linear_below(dem: Floats) -> float:
    """A logarithmic scale has no room for a DEM of 0, so it is linear below the least positive one."""
    least = np.min(dem, where=dem > 0, initial=np.inf)
    return float(10 ** np.floor(np.log10(max(least, 1e-100)))) if np.isfinite(least) else 1.0


def ranking(request: Request) -> Figure:
    """What curves and maps come to without an axis."""
    view = request.view
    verdicts = view.ask(compare, level=view.level)
    best = verdicts["contender"] & (len(view.deciders) > 1)
    answers = view.ask(query, level=view.level)
    bands, names = _bands(answers), shortened(view.deciders, 36)
    sheet = new_sheet(request, 1, height=0.3 * len(names) + 0.5)
    panel, order, top = sheet.panels[0], np.argsort(bands[0], kind="stable"), _top(bands)
    for row, index in enumerate(order):
        (dem, low, high), look = bands[:, index], view.looks[index]
        if np.isfinite(dem):
            panel.plot([low, min(high, 2 * top)], [row, row], color=look.colour, linewidth=2, alpha=0.55)
            face = look.colour if view.finished[index] else "white"
            panel.plot(dem, row, color=look.colour, marker=look.marker, markersize=7, markerfacecolor=face)
        text = "no runs yet" if np.isnan(dem) else "∞" if np.isinf(dem) else shown(float(dem))
        text += "" if not best[index] else "  best" if best.sum() == 1 else "  tied for best"
        weight = "bold" if best[index] else "normal"
        panel.text(1.02, row, text, transform=panel.get_yaxis_transform(), va="center", weight=weight)
    if request.log:
        panel.set_xscale("symlog", linthresh=linear_below(bands[0]), linscale=0.4)
    panel.set(xlim=(0, 1.04 * top), ylim=(len(names) - 0.4, -0.6))
    for line in panel.lines[1::2]:
        line.set_clip_on(False)
    panel.set_yticks(range(len(names)), [request.letter(names[it]) for it in order])
    panel.tick_params(axis="y", length=0, pad=8, labelsize=9, labelcolor=panel.xaxis.label.get_color())
    panel.grid(axis="x")
    sheet.name_panels([""], "DEM", "")
    lead = f"Bars are {view.percent} intervals, each for one mean. Verdicts rest on paired differences."
    return sheet.finish("DEM of each decider", [], [lead, *verdicts.notes])
