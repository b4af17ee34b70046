"""The questions that a cube answers."""

from demsweep.analysis.auditing import audit
from demsweep.analysis.comparing import compare
from demsweep.analysis.exact import exact_dem
from demsweep.analysis.querying import query

__all__ = ["audit", "compare", "exact_dem", "query"]
