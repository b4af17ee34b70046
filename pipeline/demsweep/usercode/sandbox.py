"""Calling the user's code in a child process, so that a crash or a hang costs one call and not a worker.

This guards against accidents. It is no security boundary: the child has all of the user's rights.

The rest of demsweep uses `call` and `call_together`, and `child.py` is the other end. A *bundle* is a snapshot of one
function's source files and objects, which a child loads once, as a `Code`. Children are kept for later calls. Before
each call of the user's code, the child *announces* the bundle and the run in shared memory, so that a crash or a hang
can be attributed.
"""

import select
import signal
import threading
import time
import weakref
from base64 import b64decode
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from multiprocessing import Pipe
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import SweepError
from demsweep.forks.forking import Fork, libraries_named_in, template
from demsweep.processes import on_leaving, start_cleaner
from demsweep.scratch import Scratch, clear_abandoned
from demsweep.usercode.bundle import Bundle
from demsweep.usercode.loading import Code, loaded_here
from demsweep.usercode.passed_files import PassedFile
from demsweep.usercode.shared_memory import SharedArray, SharedMemory

T = TypeVar("T")

_LOAD_LIMIT = 600.0  # seconds that loading a bundle may always take
_IDLE_LIMIT = 10.0  # seconds after which an idle child is ended
_MOST_IDLE = 8  # children of one thread
_INLINE = ContextVar("inline", default=False)
_IS_TOO_LATE = ContextVar[Callable[[], bool]]("is too late", default=lambda: False)
_THREAD = threading.local()
"""Each thread's shared `memory`, the array `staged` in it, and a weak reference to what that was `copied` from."""


class Fault(SweepError):
    """The user's code gave no answer.

    `kind` is "error" if it raised, "refusal" if what it returned was refused, "crash", "timeout", "repetition" if it
    seeds itself alike in every call, or "inapplicable" if it raised `NotApplicable`. `trace` is its traceback.
    """

    def __init__(self, message: str, kind: str = "error", trace: str = "") -> None:
        super().__init__(message)
        self.kind, self.trace = kind, trace
        self.bundle_index = 0
        """The position of the failing code's bundle among those of the request."""
        self.path = ""
        """The failing code's place in the spec, where the request had several functions."""
        self.run: int | None = None
        """The first run of the call that failed. Calls on earlier runs did not fail, but their results are lost."""


def is_inapplicable(outcome: object) -> bool:
    """Whether a result is the fault of code that raised `NotApplicable`."""
    return isinstance(outcome, Fault) and outcome.kind == "inapplicable"


def call(bundle: Bundle, time_limit: float, function: Callable[..., T], *arguments: Any) -> T:
    """The result of `function(code, *arguments)` in a child process, where `code` is the loaded bundle.

    `function` is one of demsweep's, which calls the user's. A failure raises `Fault`.
    """
    result: T = call_together([bundle], [time_limit], partial(_with_single_code, function), *arguments)
    return result


def call_together(
    bundles: Sequence[Bundle], time_limits: Sequence[float], function: Callable[..., T], *arguments: Any
) -> T:
    """The result of `function(codes, *arguments)` in a child process, where `codes` are the loaded bundles.

    Each bundle has a time limit in seconds, which starts anew whenever its `Code` announces a call.
    """
    if _INLINE.get():
        with loaded_here(bundles) as codes:
            return function(codes, *arguments)
    _give_up_if_too_late()
    environment = "".join(sorted({bundle.environment for bundle in bundles}))
    if (child := _IDLE.take(environment)) is None:
        template().load(name for bundle in bundles for name in libraries_named_in(b64decode(bundle.objects or "")))
        child = _Child(environment)
    try:
        for bundle_index, bundle in enumerate(bundles):
            if bundle.digest not in child.loaded:
                child.load(bundle, [max(limit, _LOAD_LIMIT) for limit in time_limits], bundle_index)
        staged = getattr(_THREAD, "staged", None)
        sent = [
            SharedArray(staged.shape, staged.dtype.str) if staged is not None and argument is staged else argument
            for argument in arguments
        ]
        result: T = child.ask(([bundle.digest for bundle in bundles], function, sent), time_limits)
    except BaseException as error:
        if isinstance(error, Fault) and error.kind in ("error", "refusal", "repetition", "inapplicable"):
            _IDLE.put_back(child)
        else:
            child.stop()
        raise
    _IDLE.put_back(child)
    return result


def stage(shape: tuple[int, ...], dtype: Any) -> NDArray[Any]:
    """An empty array in shared memory, which reaches the child without a copy when it is an argument of a call.

    The next call of `stage` reuses that memory. An array that does not fit there is an ordinary one.
    """
    staged = _thread_memory().array(shape, dtype)
    _THREAD.staged, _THREAD.copied = staged, None
    return np.empty(shape, dtype) if staged is None else staged


def staged_copy(array: NDArray[Any]) -> NDArray[Any]:
    """A copy of an array that never changes, which reaches the child through the shared memory.

    The same array is not copied twice in a row. One that is too large is returned as it is.
    """
    copied = getattr(_THREAD, "copied", None)
    if copied is None or copied() is not array:
        staged = stage(array.shape, array.dtype)
        if staged is not _THREAD.staged:
            return array
        staged[...] = array
        _THREAD.copied = weakref.ref(array)
    copy: NDArray[Any] = _THREAD.staged
    return copy


def _with_single_code(function: Callable[..., T], codes: list[Code], *arguments: Any) -> T:
    codes[0].activate()
    return function(codes[0], *arguments)


def _thread_memory() -> SharedMemory:
    """The memory that this thread shares with its children."""
    if not hasattr(_THREAD, "memory"):
        _THREAD.memory = SharedMemory()
    memory: SharedMemory = _THREAD.memory
    return memory


@contextmanager
def inline() -> Iterator[None]:
    """Run the user's code in this process instead, for a debugger's sake."""
    token = _INLINE.set(True)
    try:
        yield
    finally:
        _INLINE.reset(token)


@contextmanager
def giving_up(is_too_late: Callable[[], bool]) -> Iterator[None]:
    """Have this thread's calls raise `CancelledError` once `is_too_late()`, even those that have begun."""
    token = _IS_TOO_LATE.set(is_too_late)
    try:
        yield
    finally:
        _IS_TOO_LATE.reset(token)


def _give_up_if_too_late() -> None:
    if _IS_TOO_LATE.get()():
        raise CancelledError


class _Child:
    """A sandbox process as the worker sees it. It serves bundles that have the same `environment`."""

    def __init__(self, environment: str) -> None:
        self.environment = environment
        self.loaded: set[str] = set()
        """The digests of the bundles that it has loaded."""
        self.has_modules = False
        # It shares this thread's memory, so no other thread may call it.
        self.owner = threading.current_thread()
        self.last_used = time.monotonic()
        self.busy_seconds = 0.0
        self.passed_files: set[PassedFile] = set()
        self._sent_digests: set[str] = set()
        self._memory = _thread_memory()
        self._pipe, child_end = Pipe()
        self._replies = select.poll()
        self._replies.register(self._pipe, select.POLLIN)
        self._scratch = Scratch()
        descriptors = [child_end.fileno(), self._memory.file.fileno()]
        with child_end:
            try:
                self.process = Fork("demsweep.usercode.child:serve", descriptors, self._scratch.path)
            except BaseException:
                self._pipe.close()
                self._scratch.close()
                raise
        self._cleaner = start_cleaner(self.process.pid, self._scratch.path)
        clear_abandoned()

    def load(self, bundle: Bundle, time_limits: Sequence[float], bundle_index: int) -> None:
        """Have the child load a bundle. Each large array or file is sent only once."""
        new = {key: data for key, data in bundle.buffer_data.items() if key not in self._sent_digests}
        self.ask(replace(bundle, buffer_data=new) if bundle.shared_digests else bundle, time_limits, bundle_index)
        self.loaded.add(bundle.digest)
        self._sent_digests.update(new)
        self.has_modules |= bool(bundle.modules)

    def ask(self, request: Any, time_limits: Sequence[float], bundle_index: int = 0) -> Any:
        """Send a request and return its result. A `Fault` is given the bundle and the run that were in progress."""
        self._memory.announce(bundle_index, -1)
        began = time.monotonic()
        try:
            return self._exchange(request, time_limits)
        except Fault as fault:
            _, fault.bundle_index, run = self._memory.current_call()
            fault.run = None if run < 0 else run
            raise
        finally:
            self.busy_seconds += time.monotonic() - began

    def _exchange(self, request: Any, time_limits: Sequence[float]) -> Any:
        try:
            self._pipe.send(request)
            libraries, passed_files, succeeded, *rest = self._receive(time_limits)
        except (EOFError, OSError):
            deadline = time.monotonic() + 2
            while self.process.status() is None and time.monotonic() < deadline:
                time.sleep(0.002)
            status = self.process.status() or 0
            ending = f"signal {-status}: {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
            raise Fault(f"its process died ({ending})", "crash") from None
        self.process.template.load(libraries)
        self.passed_files.update(passed_files)
        if not succeeded:
            raise Fault(*rest)
        return rest[0]

    def _receive(self, time_limits: Sequence[float]) -> Any:
        """Wait for the reply, for as long as each call keeps within its bundle's time limit."""
        last_seen, since = self._memory.current_call(), time.monotonic()
        while not self._replies.poll(1000 * min(*time_limits, 0.25)):
            if self.process.status() is not None:  # a process that it forked may hold the pipe open
                raise EOFError
            _give_up_if_too_late()
            if (now := self._memory.current_call()) != last_seen:
                last_seen, since = now, time.monotonic()
            elif time.monotonic() - since > (limit := time_limits[last_seen.bundle_index]):
                raise Fault(f"timed out: no answer within the time_limit of {limit:g} s", "timeout")
        return self._memory.unpack_reply(self._pipe.recv_bytes())

    def is_listening(self) -> bool:
        """Whether the child is alive. Between requests, its pipe is readable only if it has died."""
        return not self._replies.poll(0)

    def stop(self) -> None:
        self._pipe.close()
        self.process.kill()
        self._scratch.close()
        with self._cleaner:
            self._cleaner.kill()


class _IdleChildren:
    """Children between calls. They are ended after a while, since a shared cluster outlives the sweep."""

    def __init__(self) -> None:
        self._children: list[_Child] = []
        self._lock = threading.Lock()
        self._watching = False

    def take(self, environment: str) -> _Child | None:
        """An idle child of this thread that serves this environment, or None."""
        with self._lock:
            for child in self._of_this_thread():
                if child.environment == environment and child.is_listening():
                    self._children.remove(child)
                    return child
        return None

    def put_back(self, child: _Child) -> None:
        child.last_used = time.monotonic()
        with self._lock:
            self._children.append(child)
            if sum(idle.owner is child.owner for idle in self._children) > _MOST_IDLE:
                self._children.pop(0).stop()
            if not self._watching:
                self._watching = True
                threading.Thread(target=self._watch, daemon=True).start()

    def stop(self, idle_for: float = 0.0) -> None:
        """End the children that have been idle for at least `idle_for` seconds."""
        with self._lock:
            for child in [idle for idle in self._children if time.monotonic() - idle.last_used >= idle_for]:
                self._children.remove(child)
                child.stop()

    def unload(self) -> None:
        """Have the next calls load their code anew. Objects are quickly unpickled, but modules need a new process."""
        with self._lock:
            for child in list(self._children):
                if child.has_modules:
                    self._children.remove(child)
                    child.stop()
                child.loaded.clear()

    def busy_seconds(self) -> float:
        """How long the children have worked so far. A new one would take no longer to load and compile their code."""
        with self._lock:
            return sum(child.busy_seconds for child in self._children)

    def passed_files(self) -> set[PassedFile]:
        """The files through which the user's code has passed data, in the children of this thread."""
        with self._lock:
            return set().union(*(child.passed_files for child in self._of_this_thread()))

    def forget_passed_files(self) -> None:
        with self._lock:
            for child in self._of_this_thread():
                child.passed_files.clear()

    def _of_this_thread(self) -> list[_Child]:
        return [child for child in self._children if child.owner is threading.current_thread()]

    def _watch(self) -> None:
        while True:
            time.sleep(1)
            self.stop(_IDLE_LIMIT)


_IDLE = _IdleChildren()
stop_idle, unload = _IDLE.stop, _IDLE.unload
busy_seconds = _IDLE.busy_seconds
passed_files, forget_passed_files = _IDLE.passed_files, _IDLE.forget_passed_files
on_leaving(stop_idle)
