from pathlib import Path
from typing import Annotated

import typer

from demsweep_flows.cli import options
from demsweep_flows.cli.output import Over, Where, parse_where


def report(
    cube: options.Cube,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The page.")] = Path("report.html"),
    where: Where = None,
    over: Over = None,
    level: Annotated[float, typer.Option(metavar="CHANCE", help="The confidence of intervals and verdicts.")] = 0.95,
) -> None:
    """Write the finding, charts, comparisons and audit as one HTML file that works offline."""
    from demsweep.reporting import page

    path = page.report(cube, output, where=parse_where(where), over=over or (), level=level)
    print(f"wrote {path}")
