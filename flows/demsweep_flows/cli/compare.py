from typing import Annotated

import typer

from demsweep.analysis.comparing import AT_POINTS, OF_DECIDERS, answer_comparison
from demsweep.analysis.measures import LOSSES, build_measure
from demsweep.analysis.selection import select
from demsweep.errors import InputError
from demsweep_flows.cli import options, output


def compare(
    cube: options.Cube,
    a: Annotated[str | None, typer.Argument(metavar="[A]", help="A decider.", show_default=False)] = None,
    b: Annotated[str | None, typer.Argument(metavar="[B]", help="The decider to subtract.", show_default=False)] = None,
    where: output.Where = None,
    over: output.Over = None,
    level: Annotated[float, typer.Option(metavar="CHANCE", help="The chance that no verdict is wrong.")] = 0.95,
    measure: Annotated[str, typer.Option(metavar="NAME", help=f"{', '.join(LOSSES)}.")] = "dem",
    cap: output.Cap = None,
    cost: output.Cost = None,
    regret: Annotated[bool, typer.Option("--regret", help="Only each decider's regret over the grid.")] = False,
    format: output.Exported = None,
    path: output.Output = None,
) -> None:
    """Say whether A or B is better at each grid point. Without names, find the winners and each decider's regret."""
    chosen = output.chosen_format(format, path)
    if regret and a is not None:
        raise InputError("--regret is measured from the best of all deciders. Leave out the names.")
    selection = select(cube, output.parse_where(where), over)
    answer = answer_comparison(
        selection, a, b, build_measure(selection.results, measure, cap=cap, cost=cost), level=level
    )
    if a is not None:
        output.emit(answer.columns(), chosen, path, notes=answer.notes)
        return
    order = answer["mean_regret"].argsort(kind="stable")
    regrets = {name: values[order] for name, values in answer.columns(OF_DECIDERS).items()}
    if chosen == "table" and path is None and not regret:
        output.emit(answer.columns(AT_POINTS), chosen)
        print()
        regret = True
    output.emit(regrets if regret else answer.columns(AT_POINTS), chosen, path, notes=answer.notes)
