"""From the user's choice of cluster to a Dask client."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from demsweep.errors import InputError, SweepError

if TYPE_CHECKING:
    from distributed import Client

SCHEDULER_WAIT = 30


@dataclass(frozen=True)
class ClusterOptions:
    workers: int | None = None
    """Local worker processes; by default, one for each core."""
    scheduler: "str | Path | Client | None" = None
    """An existing cluster: its address, its scheduler file, or a client of it."""
    cluster: str | Path | None = None
    """A cluster file, which names a cluster manager and its options."""
    worker_timeout: float = 600.0

    def __post_init__(self) -> None:
        if self.workers is not None and not 1 <= self.workers <= 1024:
            raise InputError(f"--workers {self.workers} is not allowed. Use from 1 to 1,024.")
        if not self.worker_timeout > 0:
            raise InputError(f"--worker-timeout {self.worker_timeout} is not allowed. Give seconds above 0.")


@contextmanager
def connect(options: ClusterOptions, *, most_useful: int | None = None) -> Iterator["Client"]:
    """`most_useful` bounds the default number of local workers."""
    if options.scheduler is None:
        from demsweep.clusters.local import local_client

        with local_client(options.workers, most_useful) as client:
            yield client
        return
    from distributed import Client

    if isinstance(options.scheduler, Client):
        yield options.scheduler
        return
    try:
        client = Client(str(options.scheduler), timeout=SCHEDULER_WAIT, set_as_default=False)
    except OSError:
        raise SweepError(f"No scheduler answered at {options.scheduler}. Check the address.") from None
    with client:
        yield client
