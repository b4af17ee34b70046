from pathlib import Path
from typing import Annotated

import typer

from demsweep_flows.cli import options
from demsweep_flows.cli.output import (
    Alpha,
    Baseline,
    Better,
    By,
    Cap,
    Cost,
    Measure,
    Null,
    Over,
    Positive,
    Where,
    parse_measure,
    parse_where,
)


def plot(
    cube: options.Cube,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="A .png, .svg or .pdf. By default, KIND.png.")
    ] = None,
    kind: Annotated[
        str, typer.Option(metavar="KIND", help="curves, heatmap, winner, convergence, roc, nested-loop or zip.")
    ] = "curves",
    x: Annotated[
        str | None, typer.Option(metavar="NAME", help="Runs across: an axis, by default the longest, or a measure.")
    ] = None,
    y: Annotated[str | None, typer.Option(metavar="AXIS", help="Runs up a map. By default, the next longest.")] = None,
    where: Where = None,
    over: Over = None,
    level: Annotated[
        float | None, typer.Option(metavar="CHANCE", help="Of bands and verdicts: 0.95, or a race's own.")
    ] = None,
    log: Annotated[bool, typer.Option("--log", help="Put the measure on a logarithmic scale.")] = False,
    measure: Measure = "dem",
    hue: Annotated[str | None, typer.Option(metavar="AXIS", help="A line for each value, and not a panel.")] = None,
    linear: Annotated[bool, typer.Option("--linear", help="Keep a linear scale, however wide the values.")] = False,
    better: Better = None,
    positive: Positive = None,
    alpha: Alpha = None,
    cap: Cap = None,
    cost: Cost = None,
    null: Null = None,
    by: By = None,
    baseline: Baseline = None,
    x_at: Annotated[
        list[str] | None,
        typer.Option(metavar="AXIS=VALUE", help="Where to read the measure --x, such as effect=0 for a test's size."),
    ] = None,
    along: Annotated[
        str | None, typer.Option(metavar="AXIS", help="With a measure as --x: the axis that curves follow.")
    ] = None,
) -> None:
    """Draw any measure as curves or maps, or draw the winner, convergence, ROC, a nested loop or a zip plot."""
    from demsweep.figures import plotting

    path = output or Path(f"{kind}.png")
    plotting.plot(
        cube,
        path,
        kind=kind,
        x=None if x is None else parse_measure(x),
        y=y,
        x_at=parse_where(x_at, "--x-at") or None,
        along=along,
        where=parse_where(where),
        over=over or (),
        level=level,
        log=log,
        measure=parse_measure(measure),
        hue=hue,
        linear=linear,
        better=better,
        positive=positive,
        alpha=alpha,
        cap=cap,
        cost=cost,
        null=parse_where(null, "--null") or None,
        by=by,
        baseline=baseline,
    )
    print(f"wrote {path}")
