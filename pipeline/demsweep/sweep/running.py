"""`demsweep.run` and `demsweep.resume`. They run the same stages as the command line, without Prefect."""

from collections.abc import Collection, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from demsweep.clusters import ClusterOptions
from demsweep.cubes.unnamed import unnamed_cube
from demsweep.errors import InputError
from demsweep.forks.forking import libraries_named_in, template
from demsweep.processes import loading_libraries
from demsweep.sweep import TASK_MODULES
from demsweep.sweep.discards import Discards
from demsweep_storage.stores import Location

if TYPE_CHECKING:
    import xarray as xr
    from distributed import Client

    from demsweep.sweep.gathering import SpecSource


def run(
    spec: "SpecSource",
    cube: Location | None = None,
    *,
    workers: int | None = None,
    scheduler: "str | Path | Client | None" = None,
    cluster: str | Path | None = None,
    worker_timeout: float = 600.0,
    redo: Collection[str] | bool = (),
    prune: bool = False,
    decisions_from: Location | None = None,
    progress: bool = True,
    dashboard: int | None = None,
) -> "xr.Dataset":
    """Run a sweep into a cube, computing only what is missing there.

    Parameters
    ----------
    spec
        A TOML file, or a dict of the same shape in which functions, estimators and frozen laws stand for themselves.
    cube
        The cube's folder or URL. Without it the cube is temporary, and lasts as long as the Dataset is in use.
    workers
        The number of local processes. By default, one for each core.
    scheduler, cluster
        In place of local processes: a Dask client, address or scheduler file; or a cluster file.
    worker_timeout
        The seconds to wait while there are no workers.
    redo
        Deciders to compute anew, or True to start the cube over.
    prune
        Whether to remove the deciders and grid values that the spec no longer lists.
    decisions_from
        A cube whose decisions are to be measured under this spec's distance, in place of deciding again.
    progress
        Whether to show it.
    dashboard
        A port on loopback for Dask's dashboard.

    Returns
    -------
    xarray.Dataset
        The cube, as `demsweep.open` gives it.

    Raises
    ------
    SweepError
        If some cells failed. All the others are finished first.

    Examples
    --------
    >>> import demsweep
    >>> spec = {"runs": 20, "grid": {"n": [1, 3]}, "world": lambda rng, n: ([1] * n, 0), "deciders": {"sum": sum}}
    >>> demsweep.run(spec, workers=1, progress=False).dem.values
    array([[1., 3.]])
    """
    options = ClusterOptions(workers, scheduler, cluster, worker_timeout, dashboard)
    discards = Discards.asked(redo, prune)
    if cube is None and not options.is_local and options.workers_on_this_machine() is None:
        raise InputError(
            "A cluster's workers may not see this machine's temporary folder. Give the cube a path or URL."
        )
    # Imports are much of a short sweep's time. The template, from which the workers and sandboxes are forked, begins
    # on its own first, and meanwhile this process does all of its own, also those for the Dataset that it returns.
    libraries = _libraries_of_deciders(spec)
    template().load(libraries if options.needs_dask else [*TASK_MODULES, *libraries])
    with loading_libraries():
        from demsweep.cubes import dataset
        from demsweep.sweep.stages import open_sweep, run_stages

    with unnamed_cube() if cube is None else nullcontext(cube) as location:
        with open_sweep(
            location, spec, options, discards=discards, decisions_from=decisions_from, tell=progress
        ) as sweep:
            run_stages(sweep, progress=progress)
        return dataset.open(location)


def resume(
    cube: Location,
    *,
    workers: int | None = None,
    scheduler: "str | Path | Client | None" = None,
    cluster: str | Path | None = None,
    worker_timeout: float = 600.0,
    progress: bool = True,
    dashboard: int | None = None,
) -> "xr.Dataset":
    """Finish or mend a sweep from its cube alone. This runs any code that the cube's spec names.

    Parameters
    ----------
    cube
        The cube's folder or URL.
    workers, scheduler, cluster, worker_timeout, progress, dashboard
        As in `run`.

    Returns
    -------
    xarray.Dataset
        The cube, as `demsweep.open` gives it.

    Examples
    --------
    >>> import demsweep
    >>> spec = {"runs": 20, "world": lambda rng: (1, 0), "deciders": {"same": float}}
    >>> _ = demsweep.run(spec, "resume.zarr", workers=1, progress=False)
    >>> demsweep.resume("resume.zarr", progress=False).runs.item()
    20
    """
    with loading_libraries():
        from demsweep.cubes import dataset
        from demsweep.sweep.stages import open_sweep, run_stages

    with open_sweep(cube, None, ClusterOptions(workers, scheduler, cluster, worker_timeout, dashboard)) as sweep:
        run_stages(sweep, progress=progress)
    return dataset.open(cube)


def _libraries_of_deciders(spec: "SpecSource") -> list[str]:
    """The libraries that the template can load for the objects among a spec's deciders, such as estimators."""
    deciders = spec.get("deciders") if isinstance(spec, Mapping) else None
    objects = deciders.values() if isinstance(deciders, Mapping) else ()
    return libraries_named_in(repr([type(decider).__module__ for decider in objects]).encode())
