from pathlib import Path
from typing import Annotated

import typer

from demsweep_flows.cli import options
from demsweep_flows.cli.output import Over, Where, parse_where


def plot(
    cube: options.Cube,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", metavar="FILE", help="A .png, .svg or .pdf. By default, KIND.png.")
    ] = None,
    kind: Annotated[str, typer.Option(metavar="KIND", help="curves, heatmap, winner or convergence.")] = "curves",
    x: Annotated[str | None, typer.Option(metavar="AXIS", help="Runs across. By default, the longest axis.")] = None,
    y: Annotated[str | None, typer.Option(metavar="AXIS", help="Runs up a map. By default, the next longest.")] = None,
    where: Where = None,
    over: Over = None,
    level: Annotated[float, typer.Option(metavar="CHANCE", help="The confidence of bands and verdicts.")] = 0.95,
    log: Annotated[bool, typer.Option("--log", help="Put DEM on a logarithmic scale.")] = False,
) -> None:
    """Draw DEM curves, heat maps, a map of the winner, or convergence."""
    from demsweep.figures import plotting

    path = output or Path(f"{kind}.png")
    plotting.plot(cube, path, kind=kind, x=x, y=y, where=parse_where(where), over=over or (), level=level, log=log)
    print(f"wrote {path}")
