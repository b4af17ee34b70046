"""Starting the cluster that a cluster file describes, and ending it with the sweep.

A cluster file is TOML that names a *manager*, a Dask class such as `SLURMCluster`, and its options. A *queue* is a
manager from dask-jobqueue. `connecting.py` calls `managed_client`.
"""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from distributed import Client, LocalCluster

from demsweep.clusters import no_http
from demsweep.clusters.cluster_file import ClusterFile, read_cluster_file
from demsweep.clusters.jobs import Jobs
from demsweep.clusters.joining import SCHEDULER_WAIT, check_versions
from demsweep.clusters.open_files import workers_that_fit
from demsweep.clusters.privacy import closed_unless_dashboard, fresh_key, preloads
from demsweep.clusters.queues import queue_options
from demsweep.clusters.scaling import ScalingState, keep_scaled
from demsweep.errors import InputError
from demsweep.scratch import Scratch

_REMIND_EVERY = 30.0  # seconds


@contextmanager
def managed_client(
    location: str | os.PathLike[str], scaling_state: ScalingState, scheduler_options: dict[str, Any]
) -> Iterator[Client]:
    """A client of the cluster that a cluster file describes. The cluster is closed on leaving."""
    file = read_cluster_file(location)
    with ExitStack() as stack:
        try:
            options = file.options
            if file.is_queue:
                options = stack.enter_context(queue_options(file, scheduler_options))
            elif isinstance(file.manager, type) and issubclass(file.manager, LocalCluster):
                options = stack.enter_context(_local_options(file))
            cluster = stack.enter_context(file.manager(**options))
            client = stack.enter_context(Client(cluster, timeout=SCHEDULER_WAIT, set_as_default=False))
        except InputError:
            raise
        except Exception as error:
            raise file.refusal(error) from None
        check_versions(client)
        scaling_state.advice = f"Look at {file.manager.__name__}'s logs"
        if file.max_workers is not None:
            max_workers, resize = file.max_workers, _resizer(cluster)
            if file.is_queue:
                max_workers = workers_that_fit(max_workers, in_steps_of=options["processes"])
                resize = stack.enter_context(closing(Jobs(file, cluster, client, scaling_state))).resize
            stack.enter_context(keep_scaled(scaling_state, max_workers, resize))
        yield client


@contextmanager
def _local_options(file: ClusterFile) -> Iterator[dict[str, Any]]:
    """The options for a `LocalCluster`, with TLS and closed HTTP ports unless the file asks otherwise."""
    options = dict(file.options)
    for_scheduler = {"dashboard": "dashboard_address" in options} | options.get("scheduler_kwargs", {})
    options["scheduler_kwargs"] = closed_unless_dashboard(for_scheduler)
    options.setdefault("dashboard_address", "127.0.0.1:0")
    # A worker that is retired in the middle of a heartbeat would print a traceback, though nothing is wrong.
    options.setdefault("silence_logs", logging.CRITICAL)
    if "worker_dashboard_address" not in options:
        options["preload"] = [no_http.__name__, *preloads("worker", options)]
    with closing(Scratch()) as scratch:
        is_plain = options.get("security") is False or not options.get("protocol", "tls").startswith("tls")
        yield options | {"security": None if is_plain else fresh_key(scratch.path)}


def _resizer(cluster: Any) -> Callable[[int], None]:
    """A function that scales the cluster.

    It repeats the size now and then, since only that replaces some lost workers.
    """
    asked, asked_at = 0, 0.0

    def resize(workers: int) -> None:
        nonlocal asked, asked_at
        if workers != asked or time.monotonic() - asked_at > _REMIND_EVERY:
            cluster.scale(workers)
            asked, asked_at = workers, time.monotonic()

    return resize
