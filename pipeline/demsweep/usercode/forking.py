"""Asking the process of `template.py` for a child, and for news of it."""

import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any, NamedTuple

from demsweep.processes import KEPT_MEMORY, ONE_THREAD

SHARED_LIBRARIES = (
    *("demsweep.problems", "pandas", "xarray", "sklearn.base"),
    *("scipy.linalg", "scipy.optimize", "scipy.signal", "scipy.special", "scipy.stats"),
)
"""Once a child has loaded one of these, later children inherit it. They are known to bear a fork.

Others may not, or may seed a generator as they load, which all children would then share.
"""
_READ_AT_START = ("PYTHON", "LD_", "DYLD_")
_CURRENT: dict[tuple[Any, ...], "Template"] = {}
_CHOOSING = threading.Lock()


class Order(NamedTuple):
    libraries: list[str]
    variables: dict[str, str]
    scratch: str


class Descriptors(NamedTuple):
    pipe: int
    board: int
    stderr: int
    folder: int


class Fork:
    """A process that serves calls on `pipe`. It leads a process group of its own."""

    def __init__(self, pipe: int, board: int, scratch: Path) -> None:
        variables = KEPT_MEMORY | os.environ | ONE_THREAD | {"PYTHONHASHSEED": "0", "PYTHONUNBUFFERED": "1"}
        folder = os.open(".", getattr(os, "O_PATH", os.O_RDONLY))
        try:
            for _ in range(2):  # the template may have been killed since it was last used
                self.template = _living_template(variables)
                order = Order(sorted(self.template.libraries), variables, str(scratch))
                if pid := self.template.ask("fork", order, Descriptors(pipe, board, 2, folder), otherwise=None):
                    break
            else:
                raise ChildProcessError("no process could be started for the code")
        finally:
            os.close(folder)
        self.pid: int = pid
        self._status: int | None = None

    def status(self) -> int | None:
        """None while it lives. Then its exit status, or minus the signal that ended it."""
        if self._status is None:
            self._status = self.template.ask("poll", self.pid, otherwise=-signal.SIGKILL)
        return self._status

    def kill(self) -> None:
        """With any processes that it started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        if self._status is None:
            self._status = self.template.ask("kill", self.pid, otherwise=-signal.SIGKILL)


class Template:
    """Its process lasts as long as this object, and its children no longer."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.libraries: set[str] = set()
        self._lock, (self._requests, theirs) = threading.Lock(), Pipe()
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "demsweep.usercode.template", str(theirs.fileno()), str(os.getpid())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=2,
                start_new_session=True,
                env=variables,
            )
        self.end = weakref.finalize(self, _end, process, self._requests, os.getpid())

    def ask(self, verb: str, subject: Any, descriptors: Sequence[int] = (), *, otherwise: int | None) -> Any:
        """Its answer, or `otherwise` if it has died."""
        with self._lock:
            try:
                self._requests.send((verb, subject))
                for descriptor in descriptors:
                    send_handle(self._requests, descriptor, None)
                return self._requests.recv()
            except (EOFError, OSError):
                self.end()
                return otherwise
            except BaseException:  # after Ctrl-C, the next request would get this one's answer
                self.end()
                raise


def _end(process: "subprocess.Popen[bytes]", requests: Connection, owner: int) -> None:
    requests.close()
    if os.getpid() == owner:
        process.kill()
        process.wait()


def _living_template(variables: dict[str, str]) -> Template:
    """One for this process, and another if a variable changes that an interpreter only reads as it starts."""
    key = os.getpid(), *sorted(item for item in variables.items() if item[0].startswith(_READ_AT_START))
    with _CHOOSING:
        if key not in _CURRENT or not _CURRENT[key].end.alive:
            _CURRENT.clear()
            _CURRENT[key] = Template(variables)
        return _CURRENT[key]
