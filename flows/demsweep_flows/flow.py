"""A sweep as a Prefect flow: three tasks, however large the sweep, each of which fans out on Dask."""

from contextlib import suppress
from typing import Any
from uuid import UUID

from prefect import flow, get_client, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run
from prefect.states import Crashed

from demsweep.clusters import ClusterOptions
from demsweep.cubes.results import Results
from demsweep.sweep.gathering import gather
from demsweep.sweep.stages import Sweep, open_sweep
from demsweep_flows.artifacts import progress_artifacts, publish_surface


@flow(name="demsweep", persist_result=False)
def sweep(
    cube: str,
    spec: str | dict[str, Any] | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    cluster: str | None = None,
    worker_timeout: float = 600.0,
) -> str:
    """Run `spec` into `cube`, or without a spec resume the cube. A retry goes on from the finished blocks."""
    options = ClusterOptions(workers, scheduler, cluster, worker_timeout)
    with open_sweep(cube, None if spec is None else gather(spec), options) as opened:
        _stages(opened)
    return opened.writer.cube.store.location


def run_as_flow(opened: Sweep) -> None:
    """For the command line, which takes hold of the cube and the cluster while Prefect is still starting."""

    @flow(name="demsweep", persist_result=False)
    def sweep(cube: str) -> None:
        _stages(opened)

    sweep(opened.writer.cube.store.location)


def _stages(opened: Sweep) -> None:
    lease = opened.writer.lease
    if lease.predecessor and lease.predecessor.flow_run not in (None, flow_run.id):
        _close_killed_run(str(lease.predecessor.flow_run))
    lease.note_flow_run(flow_run.id)
    with progress_artifacts(opened.listeners):
        for name, stage in (("decide", opened.decide), ("measure", opened.measure), ("reduce", opened.reduce)):
            task(name=name, description=stage.__doc__, cache_policy=NO_CACHE, persist_result=False)(
                lambda run=stage: run()
            )()
    publish_surface(Results(opened.writer.cube))


def _close_killed_run(identity: str) -> None:
    """A killed driver cannot say that it has ended, so its successor does."""
    # It may have been on another server, or on a private one that is gone.
    with suppress(Exception), get_client(sync_client=True) as client:
        if (state := client.read_flow_run(UUID(identity)).state) and not state.is_final():
            crashed: Any = Crashed(message="Its process ended without warning, and another has taken over the cube.")
            client.set_flow_run_state(UUID(identity), crashed, force=True)
