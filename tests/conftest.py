import signal
import threading
from contextlib import ExitStack
from itertools import count
from pathlib import Path

import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared():
    """Reference material that lies beside the checkout and is no part of it."""
    if not SHARED.is_dir():
        pytest.skip("there is no ../shared folder")
    return SHARED


@pytest.fixture(scope="session")
def client():
    """A Dask cluster of two worker processes, shared so that a small sweep takes a moment."""
    import dask

    from demsweep.clusters import ClusterOptions, connect

    # As Dask sets them, its clocks take a tenth of a core for as long as the cluster stands by.
    clocks = {"admin.tick.interval": "1s", "admin.system_monitor.interval": "10s"}
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            for name, interval in clocks.items():
                patch.setenv(f"DASK_DISTRIBUTED__{name.upper().replace('.', '__')}", interval)
                stack.enter_context(dask.config.set({f"distributed.{name}": interval}))
            connected = stack.enter_context(connect(ClusterOptions(workers=2)))
        yield connected


@pytest.fixture(scope="session")
def run_into():
    """On two local workers, unless the options name a scheduler."""
    import demsweep

    def run(spec, cube, **options):
        where = {} if "scheduler" in options else {"workers": 2}
        demsweep.run(spec, cube, progress=False, **where | options)
        return cube

    return run


@pytest.fixture
def run_spec(run_into, tmp_path):
    """Runs a spec into a new cube, and gives its path."""
    numbers = count()
    return lambda spec, **options: run_into(spec, tmp_path / f"cube{next(numbers)}.zarr", **options)


@pytest.fixture(scope="session", autouse=True)
def _children_heed_ctrl_c():
    """A test run that was started in the background ignores Ctrl-C, and its children would inherit that."""
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, signal.default_int_handler)
