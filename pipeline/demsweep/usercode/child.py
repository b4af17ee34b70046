"""The main loop of the sandbox, the process in which the user's code runs.

`sandbox.py` starts the process, and is the other end of the pipe. A `Bundle` is a snapshot of some of the user's code,
and is known by its digest once loaded. A `Fault` is the exception by which `sandbox.py` reports a failure.
"""

import os
import sys
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from demsweep.errors import InputError, NotApplicable
from demsweep.forks.forking import libraries_to_share
from demsweep.usercode.bundle import Bundle
from demsweep.usercode.failing import is_fault_of_the_machine
from demsweep.usercode.loading import Code
from demsweep.usercode.passed_files import Caller, FileWatch
from demsweep.usercode.seeds import Repetition
from demsweep.usercode.shared_memory import SharedArray, SharedMemory


def serve(pipe_descriptor: int, memory_descriptor: int, scratch: Path) -> None:
    """Answer the worker's requests until it closes the pipe.

    A request is a `Bundle` to load, or (digests of loaded bundles, function, arguments) to call. A reply lists the
    libraries that are worth preloading and the files that were passed. Then follow either True and the result, or False
    and the arguments of a `Fault`.
    """
    pipe, memory = Connection(pipe_descriptor), SharedMemory(memory_descriptor)
    loaded: dict[str, Code] = {}
    digests: list[str] = []

    def caller() -> Caller:
        calls, position, _ = memory.current_call()
        return Caller(calls, digests[position] if position < len(digests) else "", position == 0)

    files = FileWatch(caller)
    sys.addaudithook(files.notice)
    while True:
        try:
            request = pipe.recv()
        except (EOFError, OSError):
            os._exit(0)  # without waiting for threads that the user's code may have left
        reply: tuple[Any, ...]
        try:
            if isinstance(request, Bundle):
                digests = []
                loaded[request.digest] = Code(request, scratch, memory.announce)
                reply = True, None
            else:
                digests, function, arguments = request
                arguments = [
                    memory.array(argument.shape, argument.dtype) if isinstance(argument, SharedArray) else argument
                    for argument in arguments
                ]
                reply = True, function([loaded[digest] for digest in digests], *arguments)
        except BaseException as error:  # sys.exit in a decider is its failure too
            message = "".join(traceback.format_exception_only(error)).strip().removeprefix("demsweep_storage.errors.")
            message = str(error) if isinstance(error, InputError) else message
            reply = False, message[:2000], _kind(error), traceback.format_exc()[-8000:]
        pipe.send_bytes(memory.pack_reply((libraries_to_share(), files.take(), *reply)))


def _kind(error: BaseException) -> str:
    """The `kind` of the `sandbox.Fault` that reports this error."""
    if isinstance(error, NotApplicable):
        return "inapplicable"
    if isinstance(error, InputError):
        return "repetition" if isinstance(error, Repetition) else "refusal"
    return "crash" if is_fault_of_the_machine(error) else "error"
