"""From the user's choice of cluster to a Dask client.

`ClusterOptions` holds and checks the arguments of `run` that say where to compute. `DaskPool` calls `connect`, which
starts a local cluster, starts one from a cluster file, or joins one that is running.
"""

import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass
from importlib.util import find_spec
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any

from demsweep.clusters.local import Workers, local_client
from demsweep.clusters.open_files import raise_file_limit, workers_that_fit
from demsweep.clusters.quiet import quiet_dask
from demsweep.clusters.scaling import ScalingState
from demsweep.errors import DemsweepWarning, InputError
from demsweep_storage import wording

if TYPE_CHECKING:
    from distributed import Client


@dataclass(frozen=True)
class ClusterOptions:
    """Where a sweep's tasks run: on this machine, on a running cluster, or on one that a cluster file starts."""

    workers: int | None = None
    """Local worker processes; by default, one for each core."""
    scheduler: "str | Path | Client | None" = None
    """An existing cluster: its address, its scheduler file, or a client of it."""
    cluster: str | Path | None = None
    """A cluster file, which names a cluster manager and its options."""
    worker_timeout: float = 600.0
    """The seconds to wait while the cluster has no workers."""
    dashboard: int | None = None
    """The port on loopback for Dask's dashboard, or 0 for any that is free."""

    def __post_init__(self) -> None:
        if self.scheduler is not None and self.cluster is not None:
            raise InputError(
                f"{wording.option('scheduler')} and {wording.option('cluster')} do not go together. Choose one: the "
                "first joins a running cluster, and the second starts one."
            )
        if self.workers is not None and (self.scheduler is not None or self.cluster is not None):
            message = (
                f"{wording.option('workers')} has no effect here: it counts local processes, and a cluster sets "
                "its own size."
            )
            warnings.warn(message, DemsweepWarning, stacklevel=2)
        if self.workers is not None and not 1 <= self.workers <= 1024:
            raise InputError(f"{wording.option('workers', self.workers)} is not allowed. Use from 1 to 1,024.")
        if not self.worker_timeout > 0:
            raise InputError(
                f"{wording.option('worker_timeout', self.worker_timeout)} is not allowed. Give seconds above 0."
            )
        if self.dashboard is not None:
            self._check_dashboard()
        # What can be refused without a connection is refused here, before any cube is made or changed.
        if self.cluster is not None:
            from demsweep.clusters.cluster_file import read_cluster_file

            if not read_cluster_file(self.cluster).is_queue and self.dashboard is not None:
                raise InputError(
                    f"{wording.option('dashboard')} cannot reach this manager's scheduler. Set it up under [options]."
                )
        if self.scheduler is not None:
            from demsweep.clusters.joining import check_scheduler

            check_scheduler(self.scheduler)

    @property
    def needs_dask(self) -> bool:
        """On one machine, Dask is only started if its dashboard is wanted."""
        return not self.is_local or self.dashboard is not None

    @property
    def is_local(self) -> bool:
        return self.scheduler is None and self.cluster is None

    def workers_on_this_machine(self) -> int | None:
        """How many tasks run at once, if all run on this machine. None for a cluster, which may grow to any size."""
        if self.is_local:
            return self.workers or count_cores()
        # A client's scheduler on loopback can have workers on no other machine, but they may be many threads.
        scheduler = getattr(self.scheduler, "scheduler", None)
        if scheduler is None or not scheduler.address.startswith(("tcp://127.0.0.1:", "tls://127.0.0.1:", "inproc://")):
            return None
        assert not isinstance(self.scheduler, str | Path | None)
        return max(count_cores(), sum(self.scheduler.nthreads().values()))

    @property
    def scheduler_options(self) -> dict[str, Any]:
        """The options for a scheduler in this process.

        Even without a dashboard Dask opens a port, by default to all.
        """
        return {"dashboard": self.dashboard is not None, "dashboard_address": f"127.0.0.1:{self.dashboard or 0}"}

    def _check_dashboard(self) -> None:
        if type(self.dashboard) is not int or not 0 <= self.dashboard < 2**16:
            raise InputError(
                f"{wording.option('dashboard', self.dashboard)} is no port. Give one such as 8787, or 0 for any."
            )
        if self.scheduler is not None:
            raise InputError(
                f"{wording.option('dashboard')} does not go with {wording.option('scheduler')}: a running scheduler "
                "serves its own dashboard."
            )
        if find_spec("bokeh") is None:
            raise InputError(
                f'{wording.option("dashboard")} needs bokeh. Install the extra: pip install ".[dashboard]".'
            )


def count_cores() -> int:
    """The cores that this process may use, within any limit of its container."""
    from dask.system import CPU_COUNT  # here, since Dask takes a tenth of a second to import

    return int(CPU_COUNT)


@contextmanager
def connect(
    options: ClusterOptions,
    *,
    local: Workers | None = None,
    scaling_state: ScalingState | None = None,
) -> Iterator["Client"]:
    """A Dask client while inside. A cluster that is started here is closed on leaving.

    `local` are local workers that have already begun to load. A cluster file's cluster is sized by `scaling_state`.
    """
    if options.scheduler is None:
        raise_file_limit()
    if options.cluster is not None:
        from demsweep.clusters.managers import managed_client

        with (
            quiet_dask(),
            managed_client(options.cluster, scaling_state or ScalingState(), options.scheduler_options) as client,
        ):
            _mention_dashboard(client)
            yield client
    elif options.scheduler is None:
        with nullcontext(local) if local else closing(Workers(())) as processes:
            count = options.workers or count_cores()
            with local_client(processes, workers_that_fit(count), options.scheduler_options) as client:
                _mention_dashboard(client)
                yield client
    elif isinstance(options.scheduler, str | os.PathLike):
        from demsweep.clusters.joining import joined_client

        with quiet_dask(), joined_client(options.scheduler) as client:
            yield client
    else:
        yield options.scheduler


def _mention_dashboard(client: "Client") -> None:
    """Say where a scheduler in this process serves its dashboard, if it does, and who can see it."""
    from distributed import Scheduler

    scheduler = getattr(client.cluster, "scheduler", None)
    if isinstance(scheduler, Scheduler) and (server := scheduler.services.get("dashboard")):
        who = "every user of this machine" if ip_address(server.address).is_loopback else "whoever can reach that port"
        logging.getLogger("demsweep").warning(
            f"Dask's dashboard is at http://{server.address}:{server.port}/status. It has no password, so {who} can "
            "see the names of your deciders, their progress and the workers' logs."
        )
