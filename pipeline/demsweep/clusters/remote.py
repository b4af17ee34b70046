"""What runs on a worker around each task."""

import os
import pickle
import socket
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from importlib import import_module

from demsweep.errors import InputError, SweepError
from demsweep.versions import versions
from demsweep_storage.errors import StoreError


def perform(expected: Mapping[str, str], payload: bytes) -> bytes:
    """The call comes and goes as bytes, so that neither the scheduler nor Dask has to understand it."""
    if differing := [
        f"{name} {versions().get(name)}, not {it}" for name, it in expected.items() if versions().get(name) != it
    ]:
        message = f"Version mismatch: a worker on {socket.gethostname()} has {'; '.join(differing)}."
        return pickle.dumps((False, InputError(f"{message} Give all workers this environment.")))
    function, arguments = pickle.loads(payload)
    try:
        with _ONE_THREAD.held():
            return pickle.dumps((True, function(*arguments)))
    except StoreError as error:
        return pickle.dumps((False, StoreError(f"A worker on {socket.gethostname()} reports: {error}")))
    except (InputError, SweepError) as error:  # as a result, so that Dask does not log them with a traceback
        return pickle.dumps((False, error))


class _OneThread:
    """A sum's last bits depend on the threads that share it. The limit is the process's, so the last task lifts it."""

    def __init__(self) -> None:
        self._lock, self._tasks, self._limit = threading.Lock(), 0, ExitStack()

    @contextmanager
    def held(self) -> Iterator[None]:
        with self._lock:
            if not self._tasks and os.environ.get("OMP_NUM_THREADS") != "1":
                from threadpoolctl import threadpool_limits

                import_module("scipy.linalg")  # only libraries that are loaded can be limited
                self._limit.enter_context(threadpool_limits(1))
            self._tasks += 1
        try:
            yield
        finally:
            with self._lock:
                self._tasks -= 1
                if not self._tasks:
                    self._limit.close()


_ONE_THREAD = _OneThread()
