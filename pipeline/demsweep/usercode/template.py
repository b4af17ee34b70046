"""The process from which the children of `sandbox.py` are forked. It loads libraries, and never any code of the user's.

A new interpreter needs from a third of a second to two seconds for its imports, and a fork needs a hundredth.
The arguments are the descriptor of a socket on which requests come, and the id of the process that makes them.
"""

import gc
import importlib
import os
import signal
import sys
import traceback
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import NoReturn

import numpy as np

from demsweep.processes import die_with_parent, loading_libraries
from demsweep.usercode.board import Board
from demsweep.usercode.child import serve
from demsweep.usercode.forking import Descriptors, Order


def answer_requests(requests: Connection, parent: int) -> None:
    """This process starts no thread, as a fork would copy the locks that one holds."""
    while os.getppid() == parent:
        if not requests.poll(0.5):
            continue
        match requests.recv():
            case "fork", order:
                descriptors = Descriptors(*(recv_handle(requests) for _ in Descriptors._fields))
                requests.send(_fork(requests, order, descriptors))
            case "poll", child:
                has_ended, status = os.waitpid(child, os.WNOHANG)
                requests.send(os.waitstatus_to_exitcode(status) if has_ended else None)
            case "kill", child:
                os.kill(child, signal.SIGKILL)
                requests.send(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _fork(requests: Connection, order: Order, descriptors: Descriptors) -> int:
    with loading_libraries():
        for library in order.libraries:
            with suppress(ImportError):  # the child found it by a path of the user's
                importlib.import_module(library)
        gc.freeze()  # or a child's collector would touch, and so copy, every page
    template = os.getpid()
    with warnings.catch_warnings(
        action="ignore"
    ):  # Python counts the thread of Arrow's allocator, which survives forks
        child = os.fork()
    if not child:
        requests.close()
        _become_child(template, order, descriptors)
    for descriptor in descriptors:
        os.close(descriptor)
    return child


def _become_child(template: int, order: Order, descriptors: Descriptors) -> NoReturn:
    """As if the process that asked had started a new interpreter just now."""
    try:
        os.setsid()
        die_with_parent(template)
        os.fchdir(descriptors.folder)
        for stream in (1, 2):  # the caller's standard output is kept for results
            os.dup2(descriptors.stderr, stream)
        os.close(descriptors.folder)
        os.close(descriptors.stderr)
        os.environ.clear()
        os.environ.update(order.variables)
        importlib.invalidate_caches()
        np.random.seed()  # Python does this for `random` by itself
        serve(Connection(descriptors.pipe), Board(descriptors.board), Path(order.scratch))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        answer_requests(Connection(int(sys.argv[1])), int(sys.argv[2]))
    os._exit(0)
