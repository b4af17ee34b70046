"""What `run` and `resume` have in common."""

import signal
import sys
from collections.abc import Collection
from contextlib import ExitStack
from shlex import quote

from demsweep.clusters import ClusterOptions
from demsweep.cubes.results import Results
from demsweep.cubes.summary import summarise_surface
from demsweep.sweep.progress import shown_progress
from demsweep.sweep.recipe import Recipe
from demsweep.sweep.running import run_stages
from demsweep.sweep.stages import open_sweep
from demsweep_flows.cli import Terminated
from demsweep_flows.server import prefect_server


def sweep_and_summarise(
    cube: str,
    recipe: Recipe | None,
    cluster: ClusterOptions,
    *,
    prefect: bool,
    redo: Collection[str] = (),
    decisions_from: str | None = None,
) -> None:
    try:
        with ExitStack() as stack:
            # The server is slowest to start, so it goes first and loads while the cube and the cluster are set up.
            await_server = stack.enter_context(prefect_server()) if prefect else None
            sweep = stack.enter_context(open_sweep(cube, recipe, cluster, redo=redo, decisions_from=decisions_from))
            if await_server is None:
                run_stages(sweep, progress=True)
            else:
                from demsweep_flows.flow import run_as_flow

                await_server()
                with shown_progress(sweep.listeners, enabled=True):
                    run_as_flow(sweep)
    except KeyboardInterrupt as interruption:
        print(f"Stopped. What was committed is safe; `demsweep resume {quote(cube)}` goes on.", file=sys.stderr)
        raise SystemExit(128 + (signal.SIGTERM if isinstance(interruption, Terminated) else signal.SIGINT)) from None
    print(summarise_surface(Results(sweep.writer.cube)))
