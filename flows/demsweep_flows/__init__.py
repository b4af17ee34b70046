"""Prefect flows and the command line."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from demsweep_flows.flow import sweep

__all__ = ["sweep"]


def __getattr__(name: str) -> Any:
    """The flow loads on first use, so that commands which only read never import Prefect."""
    if name == "sweep":
        from demsweep_flows.flow import sweep

        return sweep
    raise AttributeError(f"module 'demsweep_flows' has no attribute {name!r}")
