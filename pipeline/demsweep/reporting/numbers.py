"""Numbers for the page's text and for its script."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.figures.rulers import Ruler, labels_of
from demsweep.figures.view import Picks, View


def rounded(value: float) -> str:
    if not math.isfinite(value):
        return "–" if math.isnan(value) else "∞" if value > 0 else "−∞"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e9 else f"{value:.4g}"


def packed(values: NDArray[Any]) -> list[Any]:
    """As one row of JSON, which has no NaN or infinity. JavaScript reads the words as those numbers."""
    if values.dtype.kind != "f":
        return list(values.astype(int).ravel().tolist())
    return [
        float(f"{it:.7g}") if math.isfinite(it) else str(it).replace("inf", "Infinity")
        for it in values.ravel().tolist()
    ]


def packed_axes(view: View, picks: Picks) -> list[dict[str, Any]]:
    return [_packed_axis(name, values[picks[name]]) for name, values in view.axes.items()]


def _packed_axis(name: str, values: NDArray[np.float64]) -> dict[str, Any]:
    axis: dict[str, Any] = {"name": name, "labels": labels_of(values)}
    if len(values) > 1:
        ruler = Ruler(values)
        axis |= {
            "log": bool(ruler.is_logarithmic),
            "places": packed(ruler.place(values)),
            "ticks": [[float(ruler.place(it)), label] for it, label in ruler.round_ticks().items()],
            "cellTicks": [[float(ruler.cell(it)), label] for it, label in ruler.cell_ticks().items()],
        }
    return axis
