"""The front door for reports."""

import base64
import hashlib
import math
import os
import re
from collections.abc import Sequence
from importlib import metadata, resources
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import jinja2
import numpy as np
from markupsafe import Markup, escape
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path as Outline
from matplotlib.transforms import Affine2D

from demsweep.analysis import compare
from demsweep.analysis.selection import Where
from demsweep.figures.files import checked_output, write_whole
from demsweep.figures.lettering import shortened
from demsweep.figures.view import View, counted, open_view
from demsweep.reporting.finding import find
from demsweep.reporting.measures import audited, classical, sample_of
from demsweep.reporting.numbers import rounded
from demsweep.reporting.reproducing import reproduction
from demsweep.reporting.surfaces import surfaces
from demsweep_storage.stores import Location

_ASSETS = resources.files("demsweep.reporting") / "assets"


def report(
    cube: Location,
    output: str | os.PathLike[str],
    *,
    where: Where | None = None,
    over: str | Sequence[str] = (),
    level: float = 0.95,
) -> Path:
    """Write one HTML file that needs no network, and return its path.

    `where` selects and `over` averages, as in `query`. `level` is that of the intervals and verdicts.
    """
    path = checked_output(output, [".html", ".htm"])
    view = open_view(cube, where, over, level)
    write_whole(path, _render(view).encode(errors="replace"))
    return path


def _render(view: View) -> str:
    verdicts = view.ask(compare, level=view.level)
    finding = find(view, verdicts)
    grid, limits = surfaces(view, verdicts, finding.standings[0].decider)
    sample = sample_of(view)
    measures, name, deciders = classical(sample), _name(view), _deciders(view)
    script = "\n".join(_asset(it) for it in ("elements.js", "charts.js", "page.js"))
    data = {
        "deciders": deciders,
        "order": [it.decider for it in finding.standings],
        "percent": view.percent,
        "points": math.prod(view.shape),
        "shades": [to_hex(it) for it in colormaps["viridis"](np.linspace(0, 1, 64))],
        "grid": grid,
        "classical": measures.content,
    }
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"rounded": rounded, "prose": _prose}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(_asset("page.html")).render(
        view=view,
        name=name,
        deciders=deciders,
        finding=finding,
        longest=max((it.dem for it in finding.standings if math.isfinite(it.dem)), default=0),
        notes=verdicts.notes,
        limits=limits,
        sampled=sample.limits,
        audited_points=counted(math.prod(map(len, sample.picks.values())), "grid point"),
        classical=measures,
        audit=audited(sample),
        again=reproduction(view, name),
        version=metadata.version("demsweep"),
        data=data,
        style=_asset("page.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _prose(text: str) -> str:
    """Messages put commands and options in backticks."""
    return Markup(re.sub(r"`(demsweep [a-z][\w -]*|[a-z_-]+)`", r"<code>\1</code>", str(escape(text))))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")


def _name(view: View) -> str:
    """A page gets passed on, so it leaves out where the cube lies."""
    location = view.results.cube.store.location
    return Path(urlsplit(location).path if "://" in location else os.path.abspath(location)).name or "cube"


def _deciders(view: View) -> list[dict[str, Any]]:
    return [
        {"name": name, "short": short, "colour": look.colour, "dashes": look.dashes, "sign": _sign(look.marker)}
        for name, short, look in zip(view.deciders, shortened(view.deciders, 40), view.looks, strict=True)
    ]


def _sign(marker: str) -> str:
    """The plots' marker as an SVG path, about 9 units wide."""
    style = MarkerStyle(marker)
    size = {"*": 13, "s": 8, "D": 7.5}.get(marker, 9)
    letters = {Outline.MOVETO: "M", Outline.LINETO: "L", Outline.CURVE4: "C"}
    segments = style.get_path().iter_segments(style.get_transform() + Affine2D().scale(size, -size), simplify=False)
    return "".join(
        letters[code] + " ".join(f"{it:.1f}" for it in points) if code in letters else "Z" for points, code in segments
    )
