"""How far the error of a calibrated threshold moves a measure."""

import numpy as np

from demsweep.analysis.named import Named, minimum, where
from demsweep.analysis.reading import MeasureReader, Piece

VARIABLES = ("near_threshold", "threshold_swing", "decision")


def depends_on_threshold(reading: MeasureReader) -> bool:
    follows_decision = not {"decision", "distance"}.isdisjoint(reading.measure.variables)
    return follows_decision and bool(reading.selection.has("near_threshold").any())


def threshold_moves(reading: MeasureReader, piece: Piece) -> Named:
    """Values whose mean is the move for one standard error of the threshold. The piece must hold VARIABLES."""
    runs, results = piece.runs, reading.selection.results
    is_near = runs["near_threshold"] > 0
    swing = where(is_near & np.isfinite(runs["threshold_swing"]), runs["threshold_swing"] / runs["near_threshold"], 0.0)

    def decision(side: str) -> Named:
        names = (results.statistics.get(decider, {}).get(side) for decider in reading.selection.names)
        return Named([[*results.hypotheses, name].index(name) for name in names], "decider")

    def values(side: str) -> Named:
        changed = {"decision": minimum(decision(side), len(results.hypotheses) - 1)}
        if "distance" in runs.variables:
            was_above = runs["decision"] == decision("above") if "decision" in runs.variables else Named(False)
            changed["distance"] = runs["distance"] + (swing * ~was_above if side == "above" else -swing * was_above)
        return reading.evaluate(runs.but(**changed))[0]

    moves = runs["near_threshold"] * (values("above") - values("below"))
    return where(is_near & np.isfinite(moves), moves, 0.0)
