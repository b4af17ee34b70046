"""Going on until the precision that the spec asks for.

Runs rise along a fixed ladder, and each rise is judged on finished runs alone. So where a sweep stops depends neither
on interruptions nor on how the cube grew.
"""

import math
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results
from demsweep.cubes.surface import threshold_errors
from demsweep.deciders.baselines import BASELINES
from demsweep.errors import DemsweepWarning, InputError
from demsweep.spec.model import Spec
from demsweep.spec.values import describe_point
from demsweep.sweep.ladders import Ladder, LadderOfSearches
from demsweep_storage.cube import Cube
from demsweep_storage.manifest import Manifest

if TYPE_CHECKING:
    from demsweep.analysis.measures import Measure

Cells = NDArray[np.bool_]
"""(deciders, points), in the sorted grid."""

# A standard error above this share rests on so few errors that stopping at it would favour lucky runs.
_LOOSEST = 0.3
# Nothing in a sample tells of a gross error that it has not met. These runs meet one in 1,000 with a chance of 98%.
# They also make enough batches, where only those are independent.
_FEWEST_TO_TRUST = 4096
# With a light tail and that many runs, a 95% interval reaches little more than 2 standard errors.
_MOST_REACH = 3


def further(cube: Cube, spec: Spec, given_up: Collection[str] = ()) -> Manifest | None:
    """What a filled cube must grow to, or None if it is precise enough or may not go on.

    The deciders that are `given_up` may lack cells, and ask for no runs.
    """
    results, manifest = Results(cube), cube.manifest
    ladder = LadderOfSearches(spec) if spec.is_rare else Ladder(spec)
    now, spent = results.runs_wanted.ravel(), ladder.spent(results)
    short, hopeless, remarks = _short(results, spec, ladder)
    short &= ~np.isin(results.deciders, list(given_up))[:, None]
    is_sharing = results.batches is not None and results.batches.sharing.any()
    fewest = min(_FEWEST_TO_TRUST, spec.max_runs) if is_sharing or _unbounded_targets(results, spec) else 0
    rising = ((short & ~hopeless).any(axis=0) | (now < fewest)) & ladder.may_rise(now, spent) | (spent < spec.runs)
    rising &= results.applies.reshape(len(results.deciders), -1).any(axis=0)
    if rising.any():
        stored = results.in_sorted_order(np.arange(len(now)).reshape(manifest.grid_shape), 0).ravel()
        point_runs = manifest.runs_at.copy()
        point_runs[stored[rising]] = np.maximum(ladder.next_rung(now), fewest)[rising]
        return replace(manifest, runs=int(point_runs.max()), point_runs=point_runs.tolist())
    hint = ""
    if spec.is_rare:
        if (spec.target_relative_error or spec.target_stderr) and spent.max() > 1.5 * spec.max_runs:
            remarks.append(f"An honest error bar took {spent.max():,} runs, which is more than max_runs.")
        remarks += _answer(results, spec.target_measure).warnings
    elif spec.target_relative_error is not None:
        hint = ' With sampling = "rare", far fewer runs may do.'
    if (capped := short & ~hopeless).any():
        _warn(
            f"At max_runs = {spec.max_runs:,}, {_some(results, capped)} had not reached the target, or had too few "
            f"errors to tell. Raise max_runs.{hint}"
        )
    for remark in remarks:
        _warn(remark)
    return None


def _move_of_one_run(results: Results) -> Floats:
    """(deciders, points): how far one run with the most different loss would move DEM. Its stderr would be as large."""
    from demsweep.analysis.ranges import ranged_means
    from demsweep.analysis.reading import MeasureReader
    from demsweep.analysis.selection import select

    ranged = ranged_means(MeasureReader(select(results), _measure(results, "dem"), False))
    dem = results.surface.dem.reshape(len(results.deciders), -1)
    least, greatest = (end.values.ravel() for end in (ranged.least, ranged.greatest))
    with np.errstate(invalid="ignore"):
        return np.asarray(np.maximum(greatest - dem, dem - least) * ranged.means.heaviest.values.reshape(dem.shape))


def _short(results: Results, spec: Spec, ladder: Ladder) -> tuple[Cells, Cells, list[str]]:
    """The cells that are not precise enough, those of them that more runs would not help, and why not."""
    dem, dem_error, runs = (array.reshape(len(results.deciders), -1) for array in results.surface)
    value, stderr = dem[..., None], dem_error[..., None]
    if spec.target_measure != "dem":
        value, stderr, *_ = _answer(results, spec.target_measure)
    short, hopeless, remarks = np.zeros(dem.shape, bool), np.zeros(dem.shape, bool), []
    if (target := spec.target_relative_error) is not None:
        # A value that has not varied is as precise as asked once a run that differs must be rarer than that.
        is_precise = (stderr <= min(target, _LOOSEST) * np.abs(value)) & (
            (stderr > 0) | (runs[..., None] * target >= 3)
        )
        is_precise &= (value != 0) | _ignore_the_data(results, spec)[..., None]
        short |= (np.isfinite(value) & ~is_precise).any(axis=2)
    if spec.target_stderr is not None:
        short |= np.isfinite(dem) & ~(dem_error <= spec.target_stderr)
        # Runs that have not varied give a stderr of 0, but for rounding. That shows no precision.
        if not spec.is_rare and (unvaried := np.isfinite(dem) & (dem_error <= 1e-12 * np.abs(dem))).any():
            short |= unvaried & (_move_of_one_run(results) > spec.target_stderr)
    short |= _rests_on_a_handful(results, spec)
    short &= ~np.array(
        [[spec.deciders[name].kind == "rule" and spec.deciders[name].target in BASELINES] for name in results.deciders]
    )
    if "threshold_swing" in results.variables and spec.target_measure == "dem":
        fixed = results.in_sorted_order(threshold_errors(results.cube)).reshape(dem.shape)
        if (hopeless := short & (fixed > 0.95 * dem_error) & (dem_error < _LOOSEST * np.abs(dem))).any():
            remarks.append(
                f"{_some(results, hopeless)} cannot reach the target, since nearly all its error is that of the "
                "threshold. Raise the decider's calibration_runs."
            )
    if ladder.searches_in_vain is not None:
        in_vain = short & (value == 0).any(axis=2) & (results.runs_wanted.ravel() >= ladder.searches_in_vain)
        if in_vain.any():
            remarks.append(
                f"For {_some(results, in_vain)}, {ladder.searches_in_vain} searches found no error. There may be "
                "none, or the score may give no lead to them; `query` with a level gives a bound."
            )
        hopeless = hopeless | in_vain
    return short, hopeless, remarks


def _unbounded_targets(results: Results, spec: Spec) -> list[tuple[str, float, bool]]:
    """The targets whose measure one run can move by any amount: that measure, the target, and if it is relative."""
    if spec.is_rare:
        return []
    targets = [(spec.target_measure, spec.target_relative_error, True), ("dem", spec.target_stderr, False)]
    return [(name, size, is_relative) for name, size, is_relative in targets if size and not _has_bound(results, name)]


def _has_bound(results: Results, name: str) -> bool:
    measure = _measure(results, name)
    # Among listed hypotheses, a loss is one of a few distances, or follows data whose law is known.
    is_of_choices = measure.builtin in ("dem", "excess", "floor") and bool(results.candidates)
    return is_of_choices or measure.builtin == "threshold" or all(map(math.isfinite, measure.bounds))


def _rests_on_a_handful(results: Results, spec: Spec) -> Cells:
    """Where a few runs carry the variance, the interval is far wider than the standard error makes it seem."""
    short = np.zeros((len(results.deciders), results.runs_wanted.size), bool)
    for name, size, is_relative in _unbounded_targets(results, spec):
        value, stderr, reach, _ = _answer(results, name, level=0.95)
        allowed = _MOST_REACH * size * (np.abs(value) if is_relative else 1)
        short |= ((stderr > 0) & (reach > allowed)).any(axis=2)
    return short


class _Answer(NamedTuple):
    """The arrays are (deciders, points, any labels)."""

    value: Floats
    stderr: Floats
    reach: Floats
    """From the value to the further end of its interval. 0 if no level was given."""
    warnings: list[str]


def _measure(results: Results, name: str) -> "Measure":
    from demsweep.analysis.measures import build_measure
    from demsweep.analysis.selection import select

    try:
        return build_measure(select(results), name)
    except InputError as error:
        raise InputError(f"target_measure: {error}") from None


def _answer(results: Results, measure: str, level: float | None = None) -> _Answer:
    from demsweep.analysis.querying import answer_query
    from demsweep.analysis.selection import select

    answer = answer_query(select(results), _measure(results, measure), level=level)
    value = answer[answer.attributes["value"]].spread(answer.sizes)
    dims = ("decider", "group", *(dim for dim in value.dims if dim not in ("decider", "group")))
    shape = len(results.deciders), answer.sizes["group"], -1
    ends = (answer["ci_low"], answer["ci_high"]) if level else (value, value)
    middle, stderr, low, high = (
        array.spread(value.sizes).to(*dims).reshape(shape) for array in (value, answer["stderr"], *ends)
    )
    with np.errstate(invalid="ignore"):
        return _Answer(middle, stderr, np.maximum(middle - low, high - middle), answer.warnings)


def _ignore_the_data(results: Results, spec: Spec) -> Cells:
    deciders = (spec.deciders[name] for name in results.deciders)
    return np.array([[own.kind == "rule" and own.target in ("constant", "random", *BASELINES)] for own in deciders])


def _some(results: Results, cells: Cells) -> str:
    decider, position = np.argwhere(cells)[0]
    where, others = describe_point(results.point(int(position))), int(cells.sum()) - 1
    first = results.deciders[int(decider)] + (f" at {where}" if where else "")
    return f"{first} (and {others:,} more)" if others else first


def _warn(message: str) -> None:
    warnings.warn(message, DemsweepWarning, stacklevel=6)
