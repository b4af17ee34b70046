"""A local worker's process. It reads its scheduler's address from standard input, and ends when that closes."""

import asyncio
import gc
import logging
import os
import sys
import threading
from importlib import import_module

from demsweep.processes import die_with_parent


async def serve() -> None:
    import dask
    from distributed import Worker

    import_module("demsweep.sweep.tasks")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    dask.config.set({"distributed.worker.profile.enabled": False})
    address = sys.stdin.readline().strip()
    threading.Thread(target=_leave_when_told, daemon=True).start()
    options = {"nthreads": 1, "memory_limit": 0, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    if address:
        async with Worker(address, dashboard=False, **options) as worker:  # type: ignore[arg-type]
            await worker.finished()


def _leave_when_told() -> None:
    from demsweep.usercode.sandbox import stop_idle

    os.read(0, 1)
    stop_idle()
    os._exit(0)


if __name__ == "__main__":
    die_with_parent(int(sys.argv[1]))
    gc.set_threshold(100_000)
    asyncio.run(serve())
