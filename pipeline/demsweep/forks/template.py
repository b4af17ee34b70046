"""The process from which local workers and sandboxes are forked. It loads libraries, and never the user's code.

A new interpreter needs from a third of a second to two seconds for its imports, and a fork needs a hundredth.
The arguments are the descriptor of a socket on which requests come, and the id of the process that makes them.
"""

import gc
import importlib
import os
import pkgutil
import signal
import sys
import traceback
import warnings
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import recv_handle
from typing import Any, NoReturn

import numpy as np

from demsweep.forks.forking import Order, share_template
from demsweep.processes import die_with_parent, loading_libraries

_CHILDREN: dict[Connection, set[int]] = {}
"""By the connection of the process that asked for them: the driver, or one of its workers."""


def answer_requests(driver: Connection, driver_id: int) -> None:
    """This process starts no thread, as a fork would copy the locks that one holds."""
    _CHILDREN[driver] = set()
    while driver in _CHILDREN and os.getppid() == driver_id:
        asking: list[Any] = wait(list(_CHILDREN), timeout=0.5)
        for asker in asking:
            try:
                _answer(asker)
            except (EOFError, ConnectionError):
                asker.close()
                for child in _CHILDREN.pop(asker):
                    _kill(child)


def _answer(asker: Connection) -> None:
    match asker.recv():
        case "load", libraries:
            _load(libraries)
        case "fork", order:
            child = _fork(order, [recv_handle(asker) for _ in range(order.descriptors)])
            _CHILDREN[asker].add(child)
            asker.send(child)
        case "poll", child:
            has_ended, status = os.waitpid(child, os.WNOHANG)
            if has_ended:
                _CHILDREN[asker].remove(child)
            asker.send(os.waitstatus_to_exitcode(status) if has_ended else None)
        case "kill", child:
            _CHILDREN[asker].remove(child)
            asker.send(_kill(child))


def _kill(child: int) -> int:
    os.kill(child, signal.SIGKILL)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def _load(libraries: Iterable[str]) -> None:
    with loading_libraries():
        for library in libraries:
            with suppress(ImportError):  # a child found it by a path of the user's
                importlib.import_module(library)
        gc.freeze()  # or a child's collector would touch, and so copy, every page


def _fork(order: Order, descriptors: list[int]) -> int:
    _load([order.function.partition(":")[0]])
    template, (ours, theirs) = os.getpid(), Pipe()
    _CHILDREN[ours] = set()
    # Python warns of the thread of Arrow's allocator, which is made to bear a fork.
    with warnings.catch_warnings(action="ignore"):
        child = os.fork()
    if not child:
        _become_child(template, order, descriptors, theirs)
    theirs.close()
    for descriptor in descriptors:
        os.close(descriptor)
    return child


def _become_child(template: int, order: Order, descriptors: list[int], to_template: Connection) -> NoReturn:
    """As if the process that asked had started a new interpreter just now."""
    try:
        os.setsid()
        die_with_parent(template)
        for connection in _CHILDREN:
            connection.close()
        stderr, folder, *own = descriptors
        os.fchdir(folder)
        for stream in (1, 2):  # the caller's standard output is kept for results
            os.dup2(stderr, stream)
        os.close(folder)
        os.close(stderr)
        os.environ.clear()
        os.environ.update(order.variables)
        importlib.invalidate_caches()
        np.random.seed()  # Python does this for `random` by itself
        if order.may_fork:
            share_template(to_template)
        else:
            to_template.close()
        pkgutil.resolve_name(order.function)(*own, *order.arguments)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    answer_requests(Connection(int(sys.argv[1])), int(sys.argv[2]))
    os._exit(0)
