"""The front door for reports."""

import base64
import hashlib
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

from demsweep.analysis.measures import MeasureOptions, build_measure
from demsweep.analysis.selection import Where
from demsweep.analysis.sources import Measures, Source
from demsweep.errors import InputError
from demsweep.figures.axis import describe_picks
from demsweep.figures.files import checked_output, write_whole
from demsweep.figures.view import View, open_view
from demsweep.figures.words import counted, listing, rounded, shortened
from demsweep.reporting.advising import advise
from demsweep.reporting.auditing import audit_for
from demsweep.reporting.caveats import caveats
from demsweep.reporting.introducing import introduce
from demsweep.reporting.measures import measures_for
from demsweep.reporting.packing import Json, Packer
from demsweep.reporting.pairs import pairs_of
from demsweep.reporting.reproducing import reproduction

_ASSETS = resources.files("demsweep.reporting") / "assets"
_SCRIPTS = ("numbers", "state", "elements", "saving", "scales", "charts", "verdicts", "exploring", "measures", "page")


def report(
    cube: Source,
    output: str | os.PathLike[str],
    *,
    where: Where | None = None,
    over: str | Sequence[str] = (),
    level: float | None = None,
    measure: Measures | None = None,
    better: str | float | None = None,
    positive: str | None = None,
    alpha: float | None = None,
    cap: float | None = None,
    cost: Any = None,
    null: Where | None = None,
    by: str | Sequence[str] | None = None,
    baseline: str | None = None,
) -> Path:
    """Write a cube up as one HTML file, which opens with advice and needs no network.

    Parameters
    ----------
    cube
        The cube's folder or URL, or the Dataset that `run` or `open` returned.
    output
        The page, a name that ends in .html.
    where, over
        What to keep, and which axes to average over, as in `query`.
    level
        The confidence of intervals and verdicts. It is 0.95 by default, or a race's `target_verdict`.
    measure
        What the advice and the verdicts go by, as in `compare`. The page shows the cube's other measures too.
    better
        Which values win, as in `compare`, for a measure that does not say so itself.
    positive, alpha, cap, cost, null, by, baseline
        The measure's options, as in `query`.

    Returns
    -------
    pathlib.Path
        The page's path.

    Examples
    --------
    >>> import demsweep
    >>> deciders = {"first": lambda x: x[0], "mean": lambda x: x.mean()}
    >>> spec = {"runs": 200, "world": lambda rng: (rng.normal(size=20), 0.0), "deciders": deciders}
    >>> _ = demsweep.run(spec, "report.zarr", workers=1, progress=False)
    >>> "Use mean" in demsweep.report("report.zarr", "report.html").read_text("utf-8")
    True
    """
    path = checked_output(output, [".html", ".htm"])
    options = MeasureOptions(cap, cost, positive, None, alpha, null, by, baseline)
    view = open_view(cube, where, over, level, measure=measure, better=better, options=options)
    if view.definition.builtin in ("roc", "confusion", "floor", "threshold"):
        raise InputError(
            f"measure: {view.measure} cannot say which decider is better. Leave it out, or choose another."
        )
    write_whole(path, _render(view).encode(errors="replace"))
    return path


def _render(view: View) -> str:
    packer, name, advice = Packer.of(view), _name(view), advise(view)
    pairs, pair_limits = pairs_of(view, packer, advice.leader, is_race=advice.indifference is not None)
    measures, measure_notes = measures_for(view, packer)
    audit, audit_notes = audit_for(view, packer)
    cut = describe_picks(view.axes, packer.picks)
    data = measures | {
        "name": name,
        "deciders": _deciders(view),
        "usual": [view.deciders.index(decider) for decider in advice.usable],
        "axes": len(view.axes),
        "dimensions": packer.dimensions,
        "percent": view.percent,
        "averaged": listing([axis.title for axis in view.averaged.values()]),
        "target": view.side if isinstance(view.side, float) else None,
        "hasSettings": not view.listed.all(),
        "indifference": advice.indifference,
        "onlyStops": view.lacks_only_later_runs,
        "isCut": bool(cut),
        "shades": [to_hex(shade) for shade in colormaps["viridis"](np.linspace(0, 1, 64))],
        "finished": packer.whole(value=view.finished),
        "exists": None if view.exists.all() else packer.whole(value=view.exists),
        "verdicts": advice.verdicts(packer),
        "pairs": pairs,
        "audit": audit,
    }
    script = "\n".join(_asset(f"{script}.js") for script in _SCRIPTS)
    return _template().render(
        view=view,
        name=name,
        loss_side=build_measure(view.of_whole_runs().selection, "dem").better,
        finding=advice.finding,
        indifference=advice.indifference,
        caveats=caveats(view, view.deciders[advice.leader]),
        oracles=_others(view, view.deciders, advice.usable),
        left_out=_others(view, view.results.deciders, view.asked_for),
        about=introduce(view),
        settings=counted(int(view.exists.sum()), "setting"),
        notes={
            "verdicts": (advice.among_all or view.estimates(intervals=False)).notes
            + ([f"The charts show {cut}. The advice rests on the whole grid."] if cut else []),
            "pairs": pair_limits,
            "measures": measure_notes,
            "audit": audit_notes,
        },
        again=reproduction(view, name),
        version=metadata.version("demsweep"),
        data=data,
        style=_asset("page.css"),
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _others(view: View, deciders: list[str], besides: list[str]) -> str:
    return listing([view.results.title(name, of="deciders") for name in deciders if name not in besides])


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"rounded": rounded, "prose": _prose}
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    return environment.from_string(_asset("page.html"))


def _prose(text: str) -> str:
    """Messages put commands and options in backticks."""
    return Markup(re.sub(r"`(demsweep[ .][a-z][\w -]*|[a-z_-]+)`", r"<code>\1</code>", str(escape(text))))


def _asset(name: str) -> str:
    return (_ASSETS / name).read_text("utf-8")


def _name(view: View) -> str:
    """A page gets passed on, so it leaves out where the cube lies."""
    location = view.results.location
    return Path(urlsplit(location).path if "://" in location else os.path.abspath(location)).name or "cube"


def _deciders(view: View) -> list[Json]:
    titles = view.decider_titles
    return [
        {"title": title, "short": short, "colour": look.colour, "dashes": look.dashes, "sign": _sign(look.marker)}
        for title, short, look in zip(titles, shortened(titles, 40), view.looks, strict=True)
    ]


def _sign(marker: str) -> str:
    """The plots' marker as an SVG path, about 9 units wide."""
    style = MarkerStyle(marker)
    size = {"*": 13, "s": 8, "D": 7.5}.get(marker, 9)
    letters = {Outline.MOVETO: "M", Outline.LINETO: "L", Outline.CURVE4: "C"}
    segments = style.get_path().iter_segments(style.get_transform() + Affine2D().scale(size, -size), simplify=False)
    return "".join(
        letters[code] + " ".join(f"{number:.1f}" for number in points) if code in letters else "Z"
        for points, code in segments
    )
