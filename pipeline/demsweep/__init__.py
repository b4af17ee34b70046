"""Which decider is better, and where: sweeps and rankings by the Decision Error Metric."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from demsweep.errors import DemsweepWarning, InputError, SweepError

if TYPE_CHECKING:
    pass

# Names load on first use, so that reading a cube pays for neither the compiler nor the cluster.
_HOMES: dict[str, str] = {}

__all__ = ["DemsweepWarning", "InputError", "SweepError"]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'demsweep' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(_HOMES[name]), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)
