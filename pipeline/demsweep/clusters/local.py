"""A cluster on this machine, on loopback only.

Dask's own local workers re-run the caller's script unless it has a main guard, start only after the scheduler, and can
outlive a killed parent. These are plain child processes with none of those habits.
"""

import logging
import os
import subprocess
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from dask.system import CPU_COUNT

from demsweep.errors import SweepError
from demsweep.processes import ONE_THREAD

if TYPE_CHECKING:
    from distributed import Client


@contextmanager
def local_client(workers: int | None, most_useful: int | None) -> Iterator["Client"]:
    address: Future[str] = Future()
    closing = threading.Event()
    count = workers or max(1, min(CPU_COUNT, most_useful or CPU_COUNT))
    keepers = [threading.Thread(target=_keep_worker, args=(address, closing), daemon=True) for _ in range(count)]

    def stop_workers() -> None:
        closing.set()
        for keeper in keepers:
            keeper.join()

    for keeper in keepers:
        keeper.start()
    try:
        from distributed import Client, LocalCluster

        try:
            cluster = LocalCluster(
                n_workers=0,
                host="127.0.0.1",
                dashboard_address="127.0.0.1:0",
                silence_logs=logging.CRITICAL,
                scheduler_kwargs={"dashboard": False, "allowed_failures": 10},
            )
        except RuntimeError as error:
            raise SweepError(f"{error}. Check that the temporary folder exists and has room.") from None
        with cluster, Client(cluster, set_as_default=False) as client:
            address.set_result(cluster.scheduler_address)
            try:
                yield client
            finally:
                stop_workers()
    finally:
        stop_workers()


def _keep_worker(address: Future[str], closing: threading.Event) -> None:
    """Keep one worker alive until closing. It loads its libraries while the scheduler is still starting."""
    while not closing.is_set():
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "demsweep.clusters.worker", str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=2,
            bufsize=0,
            start_new_session=True,  # Ctrl-C is for the driver, which ends its workers itself
            env=os.environ | ONE_THREAD,
        )
        assert worker.stdin
        while not address.done() and not closing.wait(0.01):
            pass
        with suppress(BrokenPipeError), worker.stdin:
            if address.done():
                worker.stdin.write(f"{address.result()}\n".encode())
            while worker.poll() is None and not closing.wait(0.1):
                pass
        with suppress(subprocess.TimeoutExpired):
            worker.wait(1)
        worker.kill()
        worker.wait()
        closing.wait(0.5)
