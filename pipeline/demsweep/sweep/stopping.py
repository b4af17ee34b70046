"""Which deciders get more runs at which grid points, under the spec's targets.

A *target*, such as `target_stderr`, asks for runs until a result is good enough. Whenever all runs so far are done,
`stages.py` calls `Stopping.next_manifest` for a description of the cube with more runs. A decider's runs at a point
rise through fixed counts, the *rungs* of `ladders.py`, and each rise is judged on finished runs alone. So where a
decider stops depends neither on workers nor on interruptions. Outside a *race* (`target_verdict`), it depends on
nothing but that decider's runs at that point.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results
from demsweep.deciders.baselines import BASELINES
from demsweep.recipe import Recipe
from demsweep.spec.model import Spec
from demsweep.spec.values import describe_point
from demsweep.sweep.error_counts import measure_of_errors, short_of_errors
from demsweep.sweep.ladders import DeciderPointMask, DeciderPointRuns, Ladder, LadderOfSearches
from demsweep.sweep.precision import FEWEST_TO_TRUST, estimates, held_by_thresholds, short_of_precision
from demsweep.sweep.racing import Racing
from demsweep.sweep.shortfall import Shortfall, select_decider, target_measure
from demsweep.sweep.wrong_symbols import WrongShares, from_losses, losses_show_errors
from demsweep_storage.cube import Cube
from demsweep_storage.manifest import Manifest
from demsweep_storage.stores import Store

_SEARCHES_IN_VAIN = 24
"""Under rare sampling, a decider stops at a point once this many searches have found no error."""


class Stopping:
    """The stopping rule of one sweep. It remembers its verdicts only to avoid reading a stopped decider's runs again.

    With `in_step`, the world cannot make a run a second time, so all deciders at a point rise together. The arrays here
    are (deciders, points of the sorted grid).
    """

    def __init__(self, spec: Spec, *, in_step: bool = False) -> None:
        self._spec, self._in_step = spec, in_step
        self._ladder = LadderOfSearches(spec) if spec.is_rare else Ladder(spec)
        self._racing = Racing()
        self._shares: WrongShares = {}
        self._judged_at: DeciderPointRuns = np.zeros(0, np.int64)
        """The runs that each decider had at each point when `_is_short` and `_needed` were last set."""
        self._is_short: DeciderPointMask = np.zeros(0, bool)
        """Where the target has not been met."""
        self._needed: Floats = np.zeros(0)
        """The fewest runs with which the target might be met."""
        self._has_nothing_to_count: DeciderPointMask = np.zeros(0, bool)
        self._is_quick_to_judge: DeciderPointMask = np.zeros(0, bool)
        """Where no run need be read to judge a decider, so that it can be judged more often, and stop sooner."""

    def next_manifest(self, cube: Cube, given_up: Collection[str] = ()) -> Manifest | None:
        """The manifest with more runs that a filled cube must grow to, or None if every decider has stopped everywhere.

        The deciders that are `given_up` may lack cells, and ask for no runs.
        """
        results, spec = Results(cube), self._spec
        current, spent = _by_decider_and_point(results.runs_wanted), self._ladder.runs_spent(results)
        can_rise = _by_decider_and_point(results.applies) & ~np.isin(results.deciders, list(given_up))[:, None]
        is_baseline = np.array([[_is_baseline(spec, name)] for name in results.deciders])
        self._update_shortfall(results, can_rise & ~is_baseline)
        is_open = self._is_short & ~self._held_by_thresholds(results) & ~self._searched_in_vain(results)
        fewest = np.zeros((len(current), 1))
        if results.batches is not None:  # runs that share a draw with their batch need many batches to be judged
            sharing = results.batches.sharing
            fewest[sharing | (sharing.any() and spec.target_verdict is not None)] = FEWEST_TO_TRUST
        is_below_spec_runs = ~is_baseline & (spent > 0) & (spent < spec.runs)
        rising = can_rise & (is_open | (current < fewest) | is_below_spec_runs)
        needed = np.maximum(np.where(is_open, self._needed, 0), fewest)
        runs = np.where(rising, self._ladder.next_rung(current, spent, needed, self._is_quick_to_judge), current)
        # A baseline is compared with the other deciders in any of their runs, so it needs as many as they have.
        runs = np.where(self._in_step | (is_baseline & can_rise), runs.max(axis=0), runs)
        if (runs == current).all():
            return None
        # From the sorted grid back to the order in which the cube stores its points.
        stored = results.in_sorted_order(np.arange(current.shape[1]).reshape(cube.manifest.grid_shape), 0).ravel()
        return cube.manifest.with_runs(runs[:, np.argsort(stored)])

    def _update_shortfall(self, results: Results, taking_part: DeciderPointMask) -> None:
        """Note which cells are short of their target, and the fewest runs at which each may meet it."""
        spec, current = self._spec, _by_decider_and_point(results.runs_wanted)
        if self._judged_at.shape != current.shape:
            self._judged_at, self._is_short, self._needed = (
                np.zeros(current.shape, kind) for kind in (int, bool, float)
            )
            self._has_nothing_to_count, self._is_quick_to_judge = np.zeros((2, *current.shape), bool)
        if spec.target_verdict is not None:
            self._is_short, self._needed = self._racing.shortfall(results, taking_part)
        elif spec.targets and taking_part.any():
            self._update_each_decider(results, taking_part)
        self._is_short &= taking_part

    def _update_each_decider(self, results: Results, taking_part: DeciderPointMask) -> None:
        """Judge each decider by itself, at the points where its runs have changed since it was last judged."""
        spec, current = self._spec, _by_decider_and_point(results.runs_wanted)
        of_errors = measure_of_errors(results, spec) if spec.target_errors else None
        is_precise_asked = spec.target_stderr or spec.target_relative_error
        of_precision = target_measure(results, spec.target_measure) if is_precise_asked else None
        reads_other_points = of_precision is not None and of_precision.nulls is not None
        for decider, has_changed in enumerate(taking_part & (reads_other_points | (current != self._judged_at))):
            if not len(points := np.flatnonzero(has_changed)):
                continue
            selection = select_decider(results, decider, points)
            shortfall = Shortfall(np.zeros(len(points), bool), np.zeros(len(points)))
            if of_errors and spec.target_errors:
                shortfall, is_defined = short_of_errors(selection, of_errors, spec.target_errors)
                self._has_nothing_to_count[decider, points] = ~is_defined
                self._is_quick_to_judge[decider] = not of_precision and losses_show_errors(selection, of_errors)
            if of_precision:
                shortfall |= short_of_precision(selection, from_losses(selection, of_precision, self._shares), spec)
            self._is_short[decider, points], self._needed[decider, points] = shortfall.is_short, shortfall.needed
            self._judged_at[decider, points] = current[decider, points]

    def _held_by_thresholds(self, results: Results) -> DeciderPointMask:
        """Where a decider is short of its target only because its calibrated threshold is uncertain."""
        spec = self._spec
        if spec.target_measure != "dem" or spec.target_errors or spec.target_verdict:
            return np.zeros_like(self._is_short)
        return self._is_short & held_by_thresholds(results)

    def _searched_in_vain(self, results: Results) -> DeciderPointMask:
        """Where many searches for rare errors have found none."""
        in_vain = (
            self._is_short & self._spec.is_rare & (_by_decider_and_point(results.runs_wanted) >= _SEARCHES_IN_VAIN)
        )
        for decider in np.flatnonzero(in_vain.any(axis=1)).tolist():
            points, measure = np.flatnonzero(in_vain[decider]), target_measure(results, self._spec.target_measure)
            in_vain[decider, points] = (estimates(select_decider(results, decider, points), measure).value == 0).any(
                axis=1
            )
        return np.asarray(in_vain)

    def remarks(self, cube: Cube) -> list[str]:
        """Warnings about targets that were not met, once `next_manifest` has found nothing more to do in this cube."""
        results, spec, remarks = Results(cube), self._spec, []
        if spec.target_verdict is not None:
            return self._racing.remarks(results)
        threshold_limited, in_vain = self._held_by_thresholds(results), self._searched_in_vain(results)
        if (capped := self._is_short & ~threshold_limited & ~in_vain).any():
            may_search = not spec.is_rare and (spec.target_relative_error or spec.target_errors)
            remarks.append(
                f"At max_runs = {spec.max_runs:,}, {_first_of(results, capped)} had not reached the target, or had "
                "too few errors to tell. Raise max_runs."
                + (' With sampling = "rare", far fewer runs may do.' if may_search else "")
            )
        if self._has_nothing_to_count.any():
            remarks.append(
                f"target_errors did not apply to {_first_of(results, self._has_nothing_to_count)}, where no run was "
                "right or wrong: all failed, or none had a truth that can be missed. If such truths are only scarce, "
                "raise runs."
            )
        if threshold_limited.any():
            remarks.append(
                f"{_first_of(results, threshold_limited)} cannot reach the target, since nearly all its error is "
                "that of the threshold. Raise the decider's calibration_runs."
            )
        if in_vain.any():
            remarks.append(
                f"For {_first_of(results, in_vain)}, {_SEARCHES_IN_VAIN} searches found no error. There may be "
                "none, or nothing may lead to them; `query` with a level gives a bound. Plain sampling would need "
                "100 / p runs to know a chance p within 10%."
            )
        if spec.is_rare:
            from demsweep.analysis.selection import select

            if spec.targets and (most := self._ladder.runs_spent(results).max()) > 1.5 * spec.max_runs:
                remarks.append(f"An honest error bar took {most:,} runs, which is more than max_runs.")
            remarks += estimates(select(results), target_measure(results, spec.target_measure)).warnings
        return remarks


def check_targets_apply(store: Store, manifest: Manifest, recipe: Recipe) -> None:
    """Refuse a target that such a cube could not judge, if the trial of the code has shown what it will hold."""
    spec = recipe.spec
    is_tried = spec.world is not None and recipe.findings.schema.decisions.keys() >= spec.deciders.keys()
    if spec.targets and not recipe.problem.untrained and (is_tried or not recipe.bundles):
        results = Results(Cube(store, manifest, {}, []))
        if spec.target_errors:
            measure_of_errors(results, spec)
        if spec.target_measure != "dem":
            target_measure(results, spec.target_measure)


def describe_still_open(before: Manifest, after: Manifest) -> str:
    """For the display of progress: the deciders and points that rise from one manifest to the next."""
    is_rising = after.runs_wanted > before.runs_wanted
    decider, position = np.unravel_index(np.argmax(after.runs_wanted * is_rising), is_rising.shape)
    where = describe_point(after.point(int(position)))
    unit = "searches" if after.recipe["errors"] == "repeats" else "runs"
    return (
        f"{is_rising.sum():,} of {is_rising.size:,} values still open, up to {after.runs_wanted[decider, position]:,} "
        f"{unit} for {after.deciders[decider]}" + (f" at {where}" if where else "")
    )


def _by_decider_and_point(array: NDArray[Any]) -> NDArray[Any]:
    return array.reshape(len(array), -1)


def _is_baseline(spec: Spec, name: str) -> bool:
    return spec.deciders[name].kind == "rule" and spec.deciders[name].target in BASELINES


def _first_of(results: Results, mask: DeciderPointMask) -> str:
    """For a message: the first decider and point of the mask, and how many more it has."""
    decider, position = np.argwhere(mask)[0]
    where, more = describe_point(results.point(int(position))), int(mask.sum()) - 1
    first = results.deciders[int(decider)] + (f" at {where}" if where else "")
    return f"{first} (and {more:,} more)" if more else first
