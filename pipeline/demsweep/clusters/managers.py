"""Starting the cluster that a cluster file describes, and ending it with the sweep."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import Any

from distributed import Client

from demsweep.clusters.cluster_file import read_cluster_file
from demsweep.clusters.jobs import Jobs
from demsweep.clusters.joining import SCHEDULER_WAIT, check_versions
from demsweep.clusters.queues import queue_options
from demsweep.clusters.scaling import ScalingState, scaled
from demsweep.errors import InputError

_REMIND_EVERY = 30.0


@contextmanager
def managed_client(
    location: str | os.PathLike[str], scaling_state: ScalingState, scheduler_options: dict[str, Any]
) -> Iterator[Client]:
    file = read_cluster_file(location)
    with ExitStack() as stack:
        try:
            options = stack.enter_context(queue_options(file, scheduler_options)) if file.is_queue else file.options
            cluster = stack.enter_context(file.manager(**options))
            client = stack.enter_context(Client(cluster, timeout=SCHEDULER_WAIT, set_as_default=False))
        except InputError:
            raise
        except Exception as error:
            raise file.refusal(error) from None
        check_versions(client)
        scaling_state.advice = f"Look at {file.manager.__name__}'s logs"
        if file.max_workers is not None:
            jobs = stack.enter_context(closing(Jobs(file, cluster, client, scaling_state))) if file.is_queue else None
            stack.enter_context(scaled(scaling_state, file.max_workers, jobs.resize if jobs else _resizer(cluster)))
        yield client


def _resizer(cluster: Any) -> Callable[[int], None]:
    """Some managers replace a lost worker only when they are told the size again."""
    asked, when = 0, 0.0

    def resize(workers: int) -> None:
        nonlocal asked, when
        if workers != asked or time.monotonic() - when > _REMIND_EVERY:
            cluster.scale(workers)
            asked, when = workers, time.monotonic()

    return resize
