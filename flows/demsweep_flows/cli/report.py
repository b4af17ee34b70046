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
    JudgedBy,
    Null,
    Over,
    Positive,
    Where,
    parse_measure,
    parse_where,
)


def report(
    cube: options.Cube,
    output: Annotated[Path, typer.Option("-o", "--output", metavar="FILE", help="The page.")] = Path("report.html"),
    where: Where = None,
    over: Over = None,
    level: Annotated[
        float | None, typer.Option(metavar="CHANCE", help="Of intervals and verdicts: 0.95, or a race's own.")
    ] = None,
    measure: JudgedBy = None,
    better: Better = None,
    positive: Positive = None,
    alpha: Alpha = None,
    cap: Cap = None,
    cost: Cost = None,
    null: Null = None,
    by: By = None,
    baseline: Baseline = None,
) -> None:
    """Write advice by one measure, with charts, comparisons and an audit, as one HTML file that works offline."""
    from demsweep.reporting import page

    path = page.report(
        cube,
        output,
        where=parse_where(where),
        over=over or (),
        level=level,
        measure=measure and parse_measure(measure),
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
