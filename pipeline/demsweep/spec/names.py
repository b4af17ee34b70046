"""The names that a cube and its tables use themselves, and which the user's own things therefore cannot have."""

from collections.abc import Collection

CPU_TIME, WARNED = "demsweep/cpu_time", "demsweep/warned"
"""Variables that plain xarray does not see, and whose names no user's can be."""

RUN_ID = "run_id"
"""The variable in which a cube from a table keeps its runs' ids. It is -1 where a grid point has no such run."""

BELOW, ABOVE = "demsweep/below", "demsweep/above"
"""A run's decision on each side of a calibrated threshold, where the decider has no one pair for all its runs."""

NAMED_BY = {"component": "truth", "decision": "hypothesis"}
"""The variables that hold indices of names, and the dimensions that list those."""

RESERVED = frozenset(
    # Dimensions.
    {"decider", "run", "truth", "hypothesis", "unknown", "element_name"}
    # Variables.
    | {"component", "decision", "distance", "floor", "member", "score", "run_size", "run_weight", "failed"}
    | {"truth_value", "decision_value", "truth_label", "decision_label", "near_threshold", "threshold_swing"}
    | {"dem", "stderr", "demsweep", "zarr.json"}
    # Columns of what the questions print.
    | {"difference", "excess", "measure", "quantile", "regret", "runs", "verdict", "winner"}
)
"""Closed to axes, dimensions, outputs and measures alike."""

_ASKED_FOR = frozenset({"roc", "confusion", "threshold", "threshold_stderr", "ci_low", "ci_high"})
_MEASURES_OF_OUTPUTS = frozenset(
    {"auc", "bias", "coverage", "detection", "empirical_se", "error_rate", "failure_rate", "false_alarm"}
    | {"log_loss", "model_se", "rejection", "rmse", "squared_loss", "youden", "coordinate", "entry"}
)
NOT_FOR_MEASURES = RESERVED | _ASKED_FOR
NOT_FOR_OUTPUTS = NOT_FOR_MEASURES | _MEASURES_OF_OUTPUTS
"""An output is asked for by its name, as a measure is. Built-in measures that are not listed give way to it."""

MAX_LENGTH = 60


def why_unfit(name: object, taken: Collection[str]) -> str | None:
    """What keeps this from naming an array or a dimension, as a clause that can follow the name."""
    if not isinstance(name, str) or not name[:1].isalpha() or set(name) & set("/\\") or len(name) > MAX_LENGTH:
        return (
            f"which cannot name an array. Begin with a letter, leave out / and \\, and keep to {MAX_LENGTH} characters"
        )
    if name in taken or name.casefold() in ("demsweep", "zarr.json") or not name.isprintable():
        return f"a name that an axis, a measure or the cube itself has. Rename it, say to 'own_{name}'"
    return None
