"""What runs on a worker around each task."""

import os
import pickle
from collections.abc import Mapping
from contextlib import nullcontext

from demsweep.errors import InputError, SweepError
from demsweep.versions import versions


def perform(expected: Mapping[str, str], payload: bytes) -> bytes:
    """The call comes and goes as bytes, so that neither the scheduler nor Dask has to understand it."""
    if differing := [
        f"{name} {versions().get(name)}, not {it}" for name, it in expected.items() if versions().get(name) != it
    ]:
        error = InputError(f"Version mismatch: a worker has {'; '.join(differing)}. Give all workers this environment.")
        return pickle.dumps((False, error))
    from threadpoolctl import threadpool_limits

    function, arguments = pickle.loads(payload)
    try:
        with nullcontext() if os.environ.get("OMP_NUM_THREADS") == "1" else threadpool_limits(1):
            return pickle.dumps((True, function(*arguments)))
    except (InputError, SweepError) as error:  # as a result, so that Dask does not log them with a traceback
        return pickle.dumps((False, error))
