"""Ranking deciders on real data, with few labels or none."""

from demsweep.scoring.api import score
from demsweep.scoring.ranking import Ranking

__all__ = ["Ranking", "score"]
