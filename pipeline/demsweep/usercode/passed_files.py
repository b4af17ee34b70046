"""Noticing that the user's code passes a run's data through a file, as to an external program.

If that file has a fixed name, workers overwrite each other's, and one run gets another's data. `sweep/vetting.py`
refuses such code, and `sweep/training.py` has such fits take turns. This file runs in the sandbox, the child process
that holds the user's code, where Python's audit events show which files it opens. Those that Python never opens are
seen only if a world returns their names.
"""

import hashlib
import os
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

WORLD_RETURNED = "demsweep.world_returned"
"""Our own audit event. Its argument is one run's data, which may name a file."""
_STARTS_A_PROGRAM = ("subprocess.Popen", "os.system", "os.posix_spawn")
_TAKES_A_LOCK = ("fcntl.flock", "fcntl.lockf")
_EVENTS = frozenset(("open", "os.rename", WORLD_RETURNED, *_STARTS_A_PROGRAM, *_TAKES_A_LOCK))
_MOST_WRITES = 256  # the trial is over by then, and later calls need not be slowed
_BYTES_TO_COMPARE, _MOST_PARTS = 2**20, 16
_LAG_OF_FILE_TIMES = 0.02  # seconds; the kernel stamps files from a coarse clock


class Caller(NamedTuple):
    """One call of the user's code."""

    count_of_calls: int
    code: str
    """The digest of the function's bundle."""
    makes_the_data: bool
    """Whether the function comes first in its request, as a world does."""


class PassedFile(NamedTuple):
    """A file that a call or its program has written, and the same call, or a decider after the world, may have read."""

    path: str
    code: str
    """The digest of the bundle that wrote it."""
    contents: bytes
    """A hash of what it held."""
    is_handed_over: bool
    """Whether the world left it for the deciders."""


class FileWatch:
    """Collects the `PassedFile`s of this process, once `notice` is an audit hook. `caller()` is the current call."""

    def __init__(self, caller: Callable[[], Caller]) -> None:
        self._caller = caller
        self._unread: dict[str, Caller] = {}
        """By path, the call that last wrote each file that has not been read since."""
        self._written: set[str] = set()
        self._with_a_lock: Caller | None = None
        self._with_a_program: Caller | None = None
        self._time_of_first_program = float("inf")
        self._time_of_start = time.time() - _LAG_OF_FILE_TIMES
        self._is_hashing = False
        self._writes = 0
        self._passed: list[PassedFile] = []

    def take(self) -> list[PassedFile]:
        """The files that were passed since this was last called."""
        passed, self._passed = self._passed, []
        return passed

    def notice(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or self._is_hashing or self._writes > _MOST_WRITES:
            return
        with suppress(OSError, TypeError, ValueError):  # the call that is audited will raise its own error
            if event in _TAKES_A_LOCK:
                self._with_a_lock = self._caller()
            elif event in _STARTS_A_PROGRAM:
                self._note_program()
            elif event == WORLD_RETURNED:
                self._note_returned(arguments[0])
            elif event == "os.rename":
                self._note_write(_absolute(arguments[1]))
            elif not arguments[2] & (os.O_WRONLY | os.O_RDWR):
                self._note_read(_absolute(arguments[0]))
            elif not arguments[2] & (os.O_APPEND | os.O_EXCL):  # neither of those can overwrite anything
                self._note_write(_absolute(arguments[0]))

    def _note_program(self) -> None:
        """A program may read any file that is waiting, and write others."""
        for path in list(self._unread):
            self._note_read(path)
        self._with_a_program = self._caller()
        self._time_of_first_program = min(self._time_of_first_program, time.time() - _LAG_OF_FILE_TIMES)
        self._writes += 1

    def _note_returned(self, data: Any) -> None:
        """Note the new files that a run's data name, alone or in a small tuple, list or dict."""
        parts = data.values() if isinstance(data, dict) else data if isinstance(data, tuple | list) else [data]
        for part in islice(parts, _MOST_PARTS):
            names_a_file = isinstance(part, str | os.PathLike) and os.path.isfile(part)
            if names_a_file and os.path.getmtime(part) > self._time_of_start:
                self._passed.append(PassedFile(_absolute(part), self._caller().code, self._hash_of(part), True))
                self._writes += 1

    def _note_write(self, path: str) -> None:
        self._unread[path] = self._caller()
        self._written.add(path)
        self._writes += 1

    def _note_read(self, path: str) -> None:
        writer, reader = self._unread.pop(path, None), self._caller()
        if writer is None and self._is_from_a_program(path):
            writer = self._with_a_program
        if (
            writer is None
            or writer == reader == self._with_a_lock
            or (os.path.exists(path) and not os.path.isfile(path))
        ):
            return
        if writer == reader or (writer.makes_the_data and not reader.makes_the_data):
            self._passed.append(PassedFile(path, writer.code, self._hash_of(path), writer != reader))

    def _is_from_a_program(self, path: str) -> bool:
        if self._with_a_program is None or path in self._written or path.endswith((".py", ".pyc")):
            return False
        status = os.stat(path)
        return status.st_size > 0 and status.st_mtime > self._time_of_first_program  # those in /proc have no size

    def _hash_of(self, path: str | os.PathLike[str]) -> bytes:
        self._is_hashing = True
        try:
            with open(path, "rb") as file:
                return hashlib.sha256(file.read(_BYTES_TO_COMPARE)).digest()
        except FileNotFoundError:  # another process has just removed it
            return b""
        finally:
            self._is_hashing = False


def _absolute(path: Any) -> str:
    """A path as text. Raises `TypeError` for a file descriptor."""
    return os.path.abspath(os.fsdecode(path))
