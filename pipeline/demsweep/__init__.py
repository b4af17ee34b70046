"""Which decider is better, and where: sweeps and rankings by the Decision Error Metric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from demsweep.errors import DemsweepWarning, InputError, SweepError

if TYPE_CHECKING:
    from demsweep.cubes.dataset import open
    from demsweep.cubes.status import status
    from demsweep.distances import Gaussian, Ground, Mixture, Points, distance, estimate_distance, pairwise
    from demsweep.sweep.replay import replay
    from demsweep.sweep.running import resume, run

# Names load on first use, so that reading a cube pays for neither the compiler nor the cluster.
_HOMES = {
    "cubes.dataset": ("open",),
    "cubes.status": ("status",),
    "distances": ("Gaussian", "Ground", "Mixture", "Points", "distance", "estimate_distance", "pairwise"),
    "sweep.replay": ("replay",),
    "sweep.running": ("resume", "run"),
}

__all__ = [
    "DemsweepWarning",
    "Gaussian",
    "Ground",
    "InputError",
    "Mixture",
    "Points",
    "SweepError",
    "distance",
    "estimate_distance",
    "open",
    "pairwise",
    "replay",
    "resume",
    "run",
    "status",
]


def __getattr__(name: str) -> Any:
    for home, names in _HOMES.items():
        if name in names:
            globals()[name] = value = getattr(import_module(f"demsweep.{home}"), name)
            return value
    raise AttributeError(f"module 'demsweep' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
