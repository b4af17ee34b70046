"""The spec's `target_errors`: a decider gets more runs at a grid point until it has been wrong in that many.

`stopping.py` calls this whenever all the runs so far are done. A `selection` is one decider at some points of the
cube's results, and a `Shortfall` says at which of those it needs more runs.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results
from demsweep.errors import InputError
from demsweep.spec.model import Spec
from demsweep.sweep.chunks import count_above_zero
from demsweep.sweep.shortfall import Shortfall, target_measure
from demsweep.sweep.wrong_symbols import losses_show_errors
from demsweep_storage.manifest import Slot

if TYPE_CHECKING:
    from demsweep.analysis.measures import Measure
    from demsweep.analysis.selection import Selection

_RATES_OF_FAULTS = ("error_rate", "element_error_rate", "false_alarm", "rejection", "failure_rate", "warning_rate")
"""The built-in measures that are above 0 in just the runs where something went wrong."""
_CHANCE_TO_OVERSHOOT = 1e-3
"""The most chance that a rise in the runs skips a count at which the target would have been met."""
_REMEDY = (
    "To say yourself what is wrong, add a measure that is true in those runs, and name it in target_measure. For an "
    "estimate, use target_relative_error."
)


def measure_of_errors(results: Results, spec: Spec) -> "Measure":
    """The measure that says which runs are errors: those in which it is above 0. Refuses one that counts no errors."""
    if spec.target_measure == "dem":
        try:
            return target_measure(results, "error_rate")
        except InputError:
            raise InputError(
                "target_errors: no run here is plainly right or wrong, since the truth and the decisions are not "
                f"names, booleans, whole numbers or like arrays of those. {_REMEDY}"
            ) from None
    measure = target_measure(results, spec.target_measure)
    if measure.builtin not in ("", *_RATES_OF_FAULTS) or measure.better == "higher":
        raise InputError(
            f"target_measure: {measure.name} counts no errors, as target_errors needs. Choose error_rate, "
            f"element_error_rate or false_alarm. {_REMEDY}"
        )
    return measure


def short_of_errors(selection: "Selection", measure: "Measure", target: int) -> tuple[Shortfall, NDArray[np.bool_]]:
    """Where the selected decider has fewer than `target` errors, and where its errors are defined at all.

    Both are by point. Where no run can be called right or wrong, more runs would be no use.
    """
    try:
        is_by_loss = losses_show_errors(selection, measure)
        errors, is_defined = _runs_with_a_loss(selection) if is_by_loss else _wrong_runs(selection, measure)
    except InputError as error:  # only the values show that arrays of floats are no symbols
        raise InputError(f"target_errors: {error} {_REMEDY}") from None
    runs, batches = selection.take(selection.results.runs_wanted)[0], selection.results.batches
    come_in_bursts = batches is not None and batches.sharing[selection.deciders].any()
    growth = 1.0 if come_in_bursts else growth_for_errors(errors, target)
    return Shortfall(is_defined & (errors < target), runs * growth), is_defined


def growth_for_errors(errors: NDArray[np.int64], target: int) -> Floats:
    """The factor by which the runs must almost surely grow before `errors` become `target`.

    Suppose that the last error that is needed comes after 1 / f times the runs so far. Each of the others then lies in
    the runs so far with the chance f, whatever the error rate. This finds the f at which so few are all but impossible.
    """
    from scipy.special import betaincinv

    others_to_come = target - 1 - errors
    share = betaincinv(errors + 1, np.maximum(others_to_come, 1), 1 - _CHANCE_TO_OVERSHOOT)
    return np.asarray(np.where(others_to_come > 0, 1 / share, 1.0))


def _runs_with_a_loss(selection: "Selection") -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """By point, the number of runs whose loss is above 0, and whether any run has a loss. The markers say both."""
    cube, slot = selection.results.cube, Slot("distance", selection.deciders[0])
    errors, with_a_loss = np.zeros((2, len(selection.points)), np.int64)
    for block, rows, positions in selection.results.blocks_at(selection.points):
        if (entry := cube.markers.get(block, {}).get(slot)) is not None and entry.summary is not None:
            counts = entry.above_zero or count_above_zero(cube.read(block, slot))  # an old or pruned cube has none
            errors[selection.places(positions)] += np.array(counts)[rows]
            with_a_loss[selection.places(positions)] += entry.summary[rows, 0].astype(np.int64)
    return errors, with_a_loss > 0


def _wrong_runs(selection: "Selection", measure: "Measure") -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """By point, the number of runs in which any value of the measure is above 0, and whether any run has a value."""
    from demsweep.analysis.reading import MeasureReader

    errors, is_defined = np.zeros(len(selection.points), np.int64), np.zeros(len(selection.points), bool)
    for piece in MeasureReader(selection, measure).pieces():
        has_value = (piece.weights > 0) & ~np.isnan(piece.values)
        element_dims = [dim for dim in has_value.dims if dim not in ("point", "run")]
        errors[piece.places] += (piece.values > 0).any(*element_dims).sum("run").to("point")
        is_defined[piece.places] |= has_value.any(*element_dims, "run").to("point")
    return errors, is_defined
