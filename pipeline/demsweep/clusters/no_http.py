"""A Dask preload that closes the HTTP port of a scheduler or a worker.

Dask opens that port even without a dashboard, and it shows logs, tasks and metrics to anyone, with no key.
Batch jobs load a copy of this file, so it imports nothing of demsweep.
"""

from typing import Any


async def dask_setup(node: Any) -> None:
    server = node.services.pop("dashboard")
    server.stop()
    await server.close_all_connections()
