"""Feeding a cluster a bounded number of tasks, and noticing when it has gone."""

import operator
import pickle
import pkgutil
import queue
import time
import uuid
from collections.abc import Callable, Hashable
from concurrent.futures import CancelledError
from contextlib import ExitStack
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from demsweep.clusters.connecting import ClusterOptions, connect
from demsweep.errors import InputError, SweepError
from demsweep.versions import versions

if TYPE_CHECKING:
    from distributed import Client

_CENSUS_EVERY = 1.0


@dataclass(frozen=True)
class Lost:
    """The result of a task whose workers kept dying."""

    reason: str


class Pool:
    """Connects when first used, so that a finished cube needs no cluster."""

    def __init__(self, options: ClusterOptions, *, most_useful: int | None = None) -> None:
        self._options, self._most_useful = options, most_useful
        self._stack = ExitStack()
        self._client: Client | None = None
        self.flying: dict[Hashable, Any] = {}
        self._landed: queue.SimpleQueue[Hashable] = queue.SimpleQueue()
        self._threads, self._counted, self._last_staffed = 0, 0.0, time.monotonic()

    def connect(self) -> "Client":
        if self._client is None:
            self._client = self._stack.enter_context(connect(self._options, most_useful=self._most_useful))
            self._last_staffed = time.monotonic()
        return self._client

    def close(self) -> None:
        for future in self.flying.values():
            future.release()
        self._stack.close()

    def has_room(self) -> bool:
        """Two tasks for each thread, so that a worker never waits for the driver."""
        return len(self.flying) < 2 * max(self._threads, self._options.workers or 2)

    def submit(self, label: Hashable, name: str, function: Callable[..., Any], *arguments: Any) -> None:
        from dask.task_spec import Task

        # Dask shuts down a worker that cannot unpickle a task, and then waits for ever. So the task is made of the
        # standard library alone, and finds demsweep by name: its absence is then an ordinary error.
        perform = Task(None, pkgutil.resolve_name, "demsweep.clusters.remote:perform")
        payload = pickle.dumps((function, arguments))
        future = self.connect().submit(operator.call, perform, versions(), payload, key=f"{name}-{uuid.uuid4().hex}")
        self.flying[label] = future
        future.add_done_callback(lambda _: self._landed.put(label))

    def take(self) -> tuple[Any, Any] | None:
        """A finished task's label and result, or None if a moment passes without one."""
        self._census()
        try:
            label = self._landed.get(timeout=0.25)
        except queue.Empty:
            return None
        future = self.flying.pop(label)
        try:
            return label, self._result(future)
        finally:
            future.release()  # while it is held, Dask would run it again should its worker die

    def _result(self, future: Any) -> Any:
        from distributed import KilledWorker

        try:
            if future.status in ("lost", "pending"):
                return Lost("its worker died before handing over the result")
            succeeded, value = pickle.loads(future.result(timeout=30))
        except TimeoutError:
            return Lost("its worker died before handing over the result")
        except KilledWorker:
            return Lost("the workers that ran it kept dying, perhaps for want of memory")
        except (CancelledError, OSError):
            raise self._no_scheduler() from None
        except ImportError as error:
            raise InputError(f"A worker cannot load demsweep ({error}). Give all workers this environment.") from None
        if not succeeded:
            raise value
        return value

    def _census(self) -> None:
        if (now := time.monotonic()) - self._counted < _CENSUS_EVERY:
            return
        self._counted = now
        if self.connect().status != "running":
            raise self._no_scheduler()
        try:
            self._threads = sum(self.connect().nthreads().values())
        except OSError:
            raise self._no_scheduler() from None
        if self._threads:
            self._last_staffed = now
        elif now - self._last_staffed > self._options.worker_timeout:
            raise SweepError(
                f"The cluster has had no workers for {self._options.worker_timeout:g} s. Start some, or raise "
                "--worker-timeout; `demsweep resume` goes on from here."
            )

    def _no_scheduler(self) -> SweepError:
        return SweepError("The connection to the Dask scheduler was lost. `demsweep resume` goes on from here.")
