"""How busy one driver keeps a large cluster. It takes about six minutes:

python benchmarks/scale.py [THREADS] [SECONDS]

The driver, its commits and the Dask scheduler are real, and share one process, as they do on a batch queue. The workers
are real Dask workers of 16 threads, but their tasks sleep and then report what a world with 4 deciders on 105 points
would. The time that a worker would wait for the store does not count as busy. A long block takes four tasks, and a
short one 0.4 s. The baseline has tasks of one block and at most 1.5 s, and writes one marker at a time.
"""

import asyncio
import logging
import math
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from unittest.mock import patch

import dask
import numpy as np
from distributed import Client, LocalCluster, Worker

from demsweep.clusters import ClusterOptions
from demsweep.clusters.quiet import quiet_dask
from demsweep.cubes.moments import FIELDS
from demsweep.processes import die_with_parent
from demsweep.sweep import sizing, tasks
from demsweep.sweep.stages import open_sweep
from demsweep.sweep.steps import Steps
from demsweep_storage import backlog
from demsweep_storage.folders import Folder
from demsweep_storage.hierarchy import read_manifest
from demsweep_storage.markers import Entry
from demsweep_storage.stores import open_store

THREADS_EACH = 16
WARM_UP = 12.0
TASKS_A_BLOCK, SHORT_SECONDS = 4, 0.4
SPEC = {
    "runs": 2**24,
    "block_runs": 256,
    "grid": {"shift": list(range(21)), "scale": list(range(1, 6))},
    "world": lambda rng, shift, scale: (rng.normal(shift, scale), shift),
    "deciders": {"a": lambda x: x, "b": lambda x: x / 2, "c": lambda x: x + 1, "d": lambda x: 0.0},
}


class EnoughError(Exception):
    pass


@dataclass
class Sample:
    when: float
    cpu: float


async def serve(address: str, cube: str, threads: int, latency: float, blocks: str) -> None:
    """The workers' process. They share `naps`, which lists when each task began and will end."""
    naps: list[tuple[float, float]] = []
    manifest = read_manifest(open_store(cube))[0]
    step = manifest.block_runs // (TASKS_A_BLOCK if blocks == "long" else 1)
    summary = np.random.default_rng(0).random((manifest.tile_points, FIELDS))

    def sleep_instead(task: tasks.Task) -> tasks.TaskOutcome:
        seconds = (task.seconds if blocks == "long" else SHORT_SECONDS) * random.uniform(0.75, 1.25)
        naps.append((time.time(), time.time() + seconds))
        entries = {}
        for subtask, goal in task.goals.items():
            done = np.minimum(subtask.done(manifest, task.marker) + step, goal)
            for slot in subtask.slots(manifest):
                entries[slot] = Entry(done, 0, 0, summary * random.random() if slot.variable == "distance" else None)
        # The lease takes two requests. Chunks are read one by one, and written four at a time.
        time.sleep(seconds + latency * (2 + len(task.marker) + math.ceil(len(entries) / 4)))
        return tasks.TaskOutcome(entries, [], cell_seconds=seconds / step / manifest.tile_points)

    tasks.compute, tasks.write = sleep_instead, lambda task, outcome: outcome
    where = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    workers = [Worker(address, nthreads=THREADS_EACH, **where) for _ in range(threads // THREADS_EACH)]
    for worker in workers:
        worker.naps = naps
        await worker
    await workers[0].finished()


def measure(threads: int, seconds: float, latency: float, blocks: str) -> str:
    samples: list[Sample] = []

    def watch(_: object) -> None:
        if not samples or time.time() - samples[0].when > WARM_UP + seconds * (len(samples) - 1):
            samples.append(Sample(time.time(), time.process_time()))
        if len(samples) == 3:
            raise EnoughError

    def put_slowly(store: Folder, key: str, data: bytes, put=Folder.put) -> None:
        time.sleep(latency)
        put(store, key, data)

    with (
        quiet_dask(),
        tempfile.TemporaryDirectory() as cube,
        LocalCluster(
            n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0", scheduler_kwargs={"dashboard": False}
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
        open_sweep(cube, SPEC, ClusterOptions(scheduler=client)) as sweep,
        subprocess.Popen(
            [sys.executable, __file__, "serve", cluster.scheduler_address, cube, str(threads), str(latency), blocks],
            start_new_session=True,
        ) as process,
    ):
        try:
            client.wait_for_workers(threads // THREADS_EACH, timeout=300)
            sweep.listeners.append(watch)
            with patch.object(Folder, "put", put_slowly), suppress(EnoughError):
                sweep.finish(Steps())
            one = list(client.nthreads())[:1]
            (naps,) = client.run(lambda dask_worker: dask_worker.naps, workers=one).values()
        finally:
            process.kill()
    _, first, last = samples
    began, ended = np.array(naps).T
    busy = np.diff(np.clip([began, ended], first.when, last.when), axis=0).sum() / threads / (last.when - first.when)
    landed = np.count_nonzero((first.when < ended) & (ended < last.when))
    return (
        f"{threads} threads, {blocks} blocks, {1000 * latency:g} ms a write: {busy:.1%} busy; "
        f"{landed / (last.when - first.when):.0f} commits a second, of {np.mean(ended - began):.1f} s; "
        f"{1000 * (last.cpu - first.cpu) / landed:.1f} ms of the "
        f"driver's CPU for each; load {os.getloadavg()[0]:.1f}"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["serve"]:
        die_with_parent(os.getppid())
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        # All the workers share one event loop, which their own upkeep would fill.
        dask.config.set({"distributed.admin.tick.interval": "2s", "distributed.admin.system-monitor.interval": "10s"})
        dask.config.set({"distributed.worker.profile.enabled": False})
        asyncio.run(serve(sys.argv[2], sys.argv[3], int(sys.argv[4]), float(sys.argv[5]), sys.argv[6]))
    else:
        count, window = (int(word) for word in [*sys.argv[1:], *["512", "35"][len(sys.argv) - 1 :]])
        for delay, length in [(0.0, "long"), (0.03, "long"), (0.0, "short")]:
            print(measure(count, window, delay, length), flush=True)
            with (
                patch.multiple(sizing, _SECONDS_PER_THREAD=0, _MOST_BLOCKS_IN_A_TASK=1),
                patch.object(backlog, "_MOST_THREADS", 1),
            ):
                print("  baseline:", measure(count, window, delay, length), flush=True)
