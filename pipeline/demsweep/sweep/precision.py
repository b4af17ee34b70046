"""Going on until the precision that the spec asks for.

Runs rise along a fixed ladder, and each rise is judged on finished runs alone. So where a sweep stops depends neither
on interruptions nor on how the cube grew.
"""

import warnings
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results
from demsweep.cubes.surface import threshold_errors
from demsweep.deciders.baselines import BASELINES
from demsweep.errors import DemsweepWarning, InputError
from demsweep.recipe import Recipe
from demsweep.spec.model import Spec
from demsweep.spec.values import describe_point
from demsweep_storage.cube import Cube
from demsweep_storage.manifest import Manifest

Cells = NDArray[np.bool_]
"""(deciders, points), in the sorted grid."""

# A standard error above this share rests on so few errors that stopping at it would favour lucky runs.
_LOOSEST = 0.3
_REPEATS_IN_VAIN = 24


def further(cube: Cube, recipe: Recipe) -> tuple[Manifest, Recipe] | None:
    """What a filled cube must grow to, or None if it is precise enough or may not go on."""
    results, spec, manifest = Results(cube), recipe.spec, cube.manifest
    now = results.runs_wanted.ravel()
    shown = results.surface.runs.reshape(-1, len(now)).max(axis=0) if spec.is_rare else now
    short, hopeless, remarks = _short(results, spec)
    after = _next_rung(now, spec)
    may = after * (shown / now) <= spec.max_runs if spec.is_rare else now < spec.max_runs
    rising = (short & ~hopeless).any(axis=0) & may | (shown < spec.runs)
    if rising.any():
        stored = results.in_sorted_order(np.arange(len(now)).reshape(manifest.grid_shape), 0).ravel()
        point_runs = manifest.runs_at.copy()
        point_runs[stored[rising]] = after[rising]
        return replace(manifest, runs=int(point_runs.max()), point_runs=point_runs.tolist()), recipe
    if (capped := short & ~hopeless).any():
        hint = "" if spec.is_rare else ' With sampling = "rare", far fewer runs may do.'
        remarks.append(
            f"At max_runs = {spec.max_runs:,}, {_some(results, capped)} had not reached the target, or had too few "
            f"errors to tell. Raise max_runs.{hint}"
        )
    if spec.target_relative_error is None and not spec.is_rare:
        remarks += _unvaried(results, spec)
    if spec.is_rare and (spec.target_relative_error or spec.target_stderr) and shown.max() > 1.5 * spec.max_runs:
        remarks.append(f"An honest error bar took {shown.max():,} runs, which is more than max_runs.")
    for remark in [*remarks, *(_answer(results, spec.target_measure)[2] if spec.is_rare else [])]:
        _warn(remark)
    return None


def _unvaried(results: Results, spec: Spec) -> list[str]:
    stderr, runs = (array.reshape(len(results.deciders), -1) for array in results.surface[1:])
    if not (unvaried := (stderr == 0) & ~_ignore_the_data(results, spec)).any():
        return []
    fewest = int(runs[unvaried].min())
    return [
        f"{_some(results, unvaried)} had the same loss in all {fewest:,} runs. A stderr of 0 does not show that "
        f"target_stderr is met: another loss may have a chance of up to {3 / fewest:.2g}. To go on until errors "
        "are seen, use target_relative_error."
    ]


def _short(results: Results, spec: Spec) -> tuple[Cells, Cells, list[str]]:
    """The cells that are not precise enough, those of them that more runs would not help, and why not."""
    dem, dem_error, runs = (array.reshape(len(results.deciders), -1) for array in results.surface)
    value, stderr = dem[..., None], dem_error[..., None]
    if spec.target_measure != "dem":
        value, stderr, _ = _answer(results, spec.target_measure)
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
    if spec.is_rare:
        in_vain = short & (value == 0).any(axis=2) & (results.runs_wanted.ravel() >= _REPEATS_IN_VAIN)
        if in_vain.any():
            remarks.append(
                f"For {_some(results, in_vain)}, {_REPEATS_IN_VAIN} searches found no error. There may be none, or "
                "the score may give no lead to them; `query` with a level gives a bound."
            )
        hopeless = hopeless | in_vain
    return short, hopeless, remarks


def _answer(results: Results, measure: str) -> tuple[Floats, Floats, list[str]]:
    """A measure and its standard error as (deciders, points, any labels), and the warnings on them."""
    from demsweep.analysis.measures import build_measure
    from demsweep.analysis.querying import answer_query
    from demsweep.analysis.selection import select

    try:
        answer = answer_query(selection := select(results), build_measure(selection, measure))
    except InputError as error:
        raise InputError(f"target_measure: {error}") from None
    value = answer[answer.attributes["value"]].spread(answer.sizes)
    dims = ("decider", "group", *(dim for dim in value.dims if dim not in ("decider", "group")))
    shape = len(results.deciders), answer.sizes["group"], -1
    return (
        value.to(*dims).reshape(shape),
        answer["stderr"].spread(value.sizes).to(*dims).reshape(shape),
        answer.warnings,
    )


def _next_rung(runs: NDArray[np.int64], spec: Spec) -> NDArray[np.int64]:
    """Powers of two. Repeats are dear, so they also stop half way."""
    power = 2 ** np.frexp(runs)[1].astype(np.int64)
    if spec.is_rare:
        return np.where(runs < power * 3 // 4, power * 3 // 4, power)
    return np.asarray(np.minimum(power, spec.max_runs))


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
