import json
import math
from dataclasses import asdict
from datetime import timedelta
from typing import Annotated

import typer
from dask.system import CPU_COUNT
from rich.filesize import decimal

from demsweep.sweep import planning
from demsweep.sweep.gathering import gather
from demsweep_flows.cli import options


def plan(
    spec: options.Spec,
    cube: Annotated[str | None, typer.Option("-o", "--output", metavar="CUBE", help="A cube to reuse.")] = None,
    workers: Annotated[int | None, typer.Option(metavar="N", min=1, help="Workers to reckon with.")] = None,
    redo: options.Redo = None,
    format: options.Formatted = options.Format.table,
) -> None:
    """Check a spec, and estimate its time and disk from a small trial. Writes nothing."""
    recipe = gather(spec, tell=True)
    workers = workers or CPU_COUNT
    it = planning.plan(recipe, cube, redo or (), workers)
    if format == "json":
        print(json.dumps(asdict(it), indent=2))
    elif format == "csv":
        numbers = {key: value for key, value in asdict(it).items() if isinstance(value, int | float)}
        print(",".join(numbers), ",".join(map(repr, numbers.values())), sep="\n")
    else:
        values = len(it.deciders) * math.prod(it.axes.values())
        shape = [f"{len(it.deciders)} deciders", *(f"{n:,} {name}" for name, n in it.axes.items())]
        shape.append(f"{'up to ' * (it.cells_total < values * it.runs)}{it.runs:,} runs")
        wall = timedelta(seconds=min(round(it.core_seconds / workers), 10**12))
        print(f"cells       {it.cells_total:,} ({' × '.join(shape)})")
        print(f"reused      {it.cells_reused:,}")
        print(f"to compute  {it.cells_to_compute:,}")
        print(f"time        about {wall} on {workers} workers ({it.core_seconds:,.1f} core-seconds), plus start-up")
        print(f"disk        about {decimal(it.disk_bytes)} more; the cube will have about {it.files:,} files")
        if it.fits:
            print(f"models      {it.fits:,} to fit; the time counts neither that nor the runs that need them")
        if recipe.spec.is_rare:
            print("a run here is one whole search; the spec's runs and targets may call for more of them")
        elif (most := recipe.spec.max_runs * values) > it.cells_total:
            target = " and ".join(recipe.spec.targets)
            print(f"{target} may raise the cells to {most:,}, and the time and disk with them")
        for failure in it.failures:
            print(f"failed in the trial: {failure}")
