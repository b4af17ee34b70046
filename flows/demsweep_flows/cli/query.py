from typing import Annotated

import typer

from demsweep.analysis.measures import MEASURES, build_measure
from demsweep.analysis.querying import answer_query, check_raw
from demsweep.analysis.raw import raw_columns
from demsweep.analysis.selection import select
from demsweep_flows.cli import options, output


def query(
    cube: options.Cube,
    where: output.Where = None,
    over: output.Over = None,
    measure: Annotated[str, typer.Option(metavar="NAME", help=f"{', '.join(MEASURES)}.")] = "dem",
    by_truth: Annotated[bool, typer.Option("--by-truth", help="Split by the truth component.")] = False,
    level: Annotated[
        float | None, typer.Option(metavar="CHANCE", help="Add intervals at this level, such as 0.95.")
    ] = None,
    quantiles: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Quantiles of a run's loss, such as 0.5,0.99.")
    ] = None,
    raw: Annotated[bool, typer.Option("--raw", help="A row for each run.")] = False,
    cap: output.Cap = None,
    cost: output.Cost = None,
    positive: Annotated[
        str | None, typer.Option(metavar="NAME", help="The hypothesis to detect. By default, the second of two.")
    ] = None,
    false_alarms: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Where to read the ROC curve, such as 0.01,0.05.")
    ] = None,
    format: output.Exported = None,
    path: output.Output = None,
) -> None:
    """Give DEM, or another measure, for each decider and grid point. Works while a sweep runs."""
    chosen = output.chosen_format(format, path)
    selection = select(cube, output.parse_where(where), over)
    details = {"cap": cap, "cost": cost, "positive": positive, "false_alarms": false_alarms}
    if raw:
        check_raw(measure, over=over, by_truth=by_truth, level=level, quantiles=quantiles, **details)
        output.emit(raw_columns(selection), chosen, path)
        return
    measured = build_measure(selection.results, measure, **details)
    answer = answer_query(selection, measured, by_truth=by_truth, level=level, quantiles=quantiles)
    output.emit(answer.columns(), chosen, path, notes=answer.notes)
