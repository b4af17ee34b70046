"""The questions that a cube answers."""

from demsweep.analysis.comparing import compare
from demsweep.analysis.querying import query

__all__ = ["compare", "query"]
