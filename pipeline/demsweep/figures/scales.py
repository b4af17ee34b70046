"""Which scale an axis or a measure gets, and what it must make room for. matplotlib places the ticks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis as Edge
from matplotlib.ticker import FixedLocator, FuncFormatter, LogLocator, MaxNLocator, NullFormatter, NullLocator
from numpy.typing import NDArray

from demsweep.analysis.measures.inference import USUAL_ALPHA
from demsweep.cubes.moments import Floats
from demsweep.figures.axis import Axis
from demsweep.figures.view import View
from demsweep.figures.words import literal, shortened

_WIDE_SPAN = 1e3
"""Values that differ by more than this factor cannot all be read off a linear scale."""


@dataclass(frozen=True)
class Scale:
    """The scale of a measure, and the range from `low` to `high` that it must show."""

    name: str
    """As matplotlib calls it: "linear", "log" or "symlog"."""
    options: dict[str, Any]
    """The keywords for matplotlib's `set_yscale`."""
    low: float
    high: float

    @property
    def is_log(self) -> bool:
        return self.name == "log"

    def lacks_ends(self, bands: Floats) -> NDArray[np.bool_]:
        """(2, ...): where the low and the high end of a drawn value's interval have no place on this scale."""
        value, ends = bands[0], bands[1:]
        is_drawn = np.isfinite(value) & ((value > 0) | (not self.is_log))
        return np.asarray(is_drawn & (np.isinf(ends) | (self.is_log & (ends <= 0))))


def nominal_value(view: View) -> float | None:
    """The value that a faultless decider would have, if the measure has one that is no edge of its range."""
    measure, alpha = view.definition, view.options.alpha
    if isinstance(view.side, float):
        return view.side
    # A decider does not tell the level of its own intervals. They get the usual one, and captions say which that is.
    if measure.builtin.endswith("coverage"):
        return 1 - (USUAL_ALPHA if alpha is None else float(alpha))
    return float(alpha) if measure.builtin == "rejection" and alpha is not None else None


def landmarks_of(view: View) -> list[float]:
    """The values that a linear scale shows whatever the data: the ideal, or the whole range of a power curve."""
    measure = view.definition
    if isinstance(side := view.side, float):
        return [side]
    if measure.is_rate and measure.better != "lower" and not measure.builtin.endswith("coverage"):
        return [0, 1]
    return [0] if measure.bounds[0] == 0 and measure.better == "lower" else []


def spans_widely(values: Floats) -> bool:
    """Whether the values, apart from 0, are all positive and too far apart for a linear scale."""
    finite = values[np.isfinite(values) & (values != 0)]
    return bool(len(finite) and finite.min() > 0 and finite.max() > _WIDE_SPAN * finite.min())


def scale_of(view: View, bands: Floats, log: bool | None) -> Scale:
    """The scale for `bands`, of the shape (3, ...): values, and the ends of their intervals.

    It has room for every finite value and end. If `log` is None, it is logarithmic where the values span widely.
    """
    values = bands[0][np.isfinite(bands[0])]
    numbers = bands[np.isfinite(bands) & np.isfinite(bands[0])]
    if (spans_widely(values) if log is None else log) and numbers.any():
        if (values < 0).any():
            return Scale("symlog", {"linthresh": linear_below(np.abs(values))}, numbers.min(), numbers.max())
        if len(positive := numbers[numbers > 0]):
            return Scale("log", {}, positive.min() / 1.2, positive.max() * 1.1)
    marks = [*numbers, *landmarks_of(view)] or [0, 1]
    return Scale("linear", {}, min(marks), max(marks))


def scales_of_panels(view: View, bands: Sequence[Floats], groups: list[list[int]], log: bool | None) -> list[Scale]:
    """A scale for each panel's `bands`. The panels in each of the `groups` get the same one."""
    scales: dict[int, Scale] = {}
    for group in groups:
        scale = scale_of(view, np.stack([bands[panel] for panel in group], axis=1), log)
        scales |= dict.fromkeys(group, scale)
    return [scales[panel] for panel in range(len(bands))]


def linear_below(values: Floats) -> float:
    """The power of ten below which a symmetric logarithmic scale for these values is linear."""
    least = np.min(values, where=values > 0, initial=np.inf)
    return float(10 ** np.floor(np.log10(max(least, 1e-100)))) if np.isfinite(least) else 1.0


def lay_across(panel: Axes, axis: Axis) -> None:
    """Give a panel of curves the scale and the ticks of this axis."""
    if axis.is_named:
        label_cells(panel.xaxis, axis)
        panel.set_xlim(-0.5, len(axis) - 0.5)
        return
    if axis.is_logarithmic and axis.values[0] > 0:
        panel.set_xscale("log")
        if axis.values[-1] < 100 * axis.values[0]:
            panel.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        panel.xaxis.set_major_formatter("{x:g}")
        panel.xaxis.set_minor_formatter(NullFormatter())
    elif axis.is_logarithmic:
        panel.set_xscale("asinh", linear_width=axis.linear_width)
    elif (axis.values == axis.values.round()).all():
        panel.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    is_even = (np.diff(axis.values) > np.ptp(axis.values) / 9).all()
    if len(axis) <= 6 and (axis.is_logarithmic or is_even):
        panel.set_xticks(axis.values, axis.labels)
        panel.xaxis.set_minor_locator(NullLocator())


def across_title(axis: Axis) -> str:
    return axis.title + (" (log scale)" if axis.is_logarithmic else "")


def label_cells(edge: Edge, axis: Axis) -> None:
    """Put the axis's labels on an edge along which each value stands at its index, as in a map."""
    labels = [literal(label) for label in shortened(axis.brief(22), 22)]
    if axis.is_named or len(axis) <= 6:
        edge.set_major_locator(FixedLocator(range(len(axis)), nbins=24))
        if edge is edge.axes.xaxis and len(axis) * max(map(len, labels)) > 36:
            edge.set_tick_params(labelrotation=90 if len(axis) > 6 else 30)
    else:
        edge.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 2.5, 5, 10]))
    edge.set_major_formatter(FuncFormatter(lambda at, _: labels[round(at)] if 0 <= at < len(labels) else ""))
