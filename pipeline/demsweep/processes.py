"""What our child processes have in common: one thread each, and a life no longer than their parent's."""

import ctypes
import os
import signal
import sys
import threading
import time

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS"), "1")
_PR_SET_PDEATHSIG = 1


def die_with_parent(parent: int) -> None:
    """Call this in the child. On Linux it ends with the parent's thread that started it."""
    if sys.platform == "linux":
        # The kernel does this even when the child is stuck in native code, where no thread of ours would run.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
