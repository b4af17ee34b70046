"""Workers, and how they are fed with tasks: this machine's, or those of a Dask cluster that is started or joined.

A sweep calls `open_pool`, and from then on sees only a `Pool`, to which it submits function calls. `pool.py` has that
interface, `local_pool.py` implements it with forked processes, and `dask_pool.py` with Dask.
"""

from collections.abc import Sequence

from demsweep.clusters.connecting import ClusterOptions, connect
from demsweep.clusters.pool import Pool

__all__ = ["ClusterOptions", "connect", "open_pool"]


def open_pool(options: ClusterOptions, preload: Sequence[str] = ()) -> Pool:
    """The pool of workers that the options ask for. `preload` names the modules that its tasks need."""
    if not options.needs_dask:
        from demsweep.clusters.local_pool import LocalPool

        return LocalPool(options.workers_on_this_machine() or 1, preload)
    from demsweep.clusters.dask_pool import DaskPool

    return DaskPool(options, preload=preload)
