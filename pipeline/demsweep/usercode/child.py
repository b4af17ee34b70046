"""The process in which the user's code runs."""

import os
import sys
import time
import traceback
from multiprocessing.connection import Connection
from typing import Any

from demsweep.processes import die_with_parent
from demsweep.usercode.bundle import Bundle
from demsweep.usercode.loading import Code


def serve(pipe: Connection) -> None:
    loaded: dict[str, Code] = {}
    last_sign = time.monotonic()

    def sign_of_life() -> None:
        nonlocal last_sign
        if time.monotonic() - last_sign > 0.02:
            last_sign = time.monotonic()
            pipe.send(None)

    while True:
        try:
            request = pipe.recv()
        except (EOFError, OSError):
            for code in loaded.values():
                code.close()
            os._exit(0)  # without waiting for threads that the user's code may have left
        reply: tuple[Any, ...]
        try:
            if isinstance(request, Bundle):
                loaded[request.digest] = Code(request, sign_of_life)
                reply = True, None
            else:
                digest, function, arguments = request
                reply = True, function(loaded[digest], *arguments)
        except BaseException as error:  # sys.exit in a decider is its failure too
            summary = "".join(traceback.format_exception_only(error)).strip().removeprefix("demsweep_storage.errors.")
            reply = False, summary.removeprefix("InputError: ")[:2000], traceback.format_exc()[-8000:]
        pipe.send(reply)


if __name__ == "__main__":
    die_with_parent(int(sys.argv[2]))
    serve(Connection(int(sys.argv[1])))
