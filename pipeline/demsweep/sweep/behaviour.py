"""Refuses to grow or resume a cube, the stored results of a study, whose runs no longer come out the same.

Comparing source code cannot reveal an edited data file, an upgraded package or a changed random stream, so `opening.py`
has some stored runs recomputed. `checklist.py` chooses the runs, `spot_checks.py` recomputes them, and this file acts
on the mismatches. `manifest` (the cube's description) and `recipe` (the spec with its code) are those that the cube is
about to get. A *slot* is one variable of one decider, and a decider is *unlisted* if the cube has it and the spec no
longer does. A mismatch's *culprit* is what seems to have changed: "draws", "loss", "measure" or "decider".
"""

import warnings
from collections import deque
from collections.abc import Collection, Sequence
from typing import NamedTuple

from demsweep.clusters.pool import Lost, Pool
from demsweep.cubes.status import cells_decided
from demsweep.errors import DemsweepWarning, InputError, SweepError
from demsweep.problems.cells import LOSS_VARIABLES
from demsweep.recipe import Recipe
from demsweep.sweep import spot_checks
from demsweep.sweep.checklist import CheckReason, checks_of, kept_deciders, lagging_deciders
from demsweep.sweep.manifests import manifest_for_recipe
from demsweep.sweep.repeating import TrialStep
from demsweep.sweep.sketches import ChangedDraws, changed_draws
from demsweep.sweep.spot_checks import Check, Mismatch
from demsweep.sweep.stopping import Stopping
from demsweep.sweep.subtasks import is_unfinished, subtasks_of
from demsweep.sweep.vetting import with_repeatability
from demsweep.versions import changed_versions
from demsweep_storage import wording
from demsweep_storage.cube import Cube
from demsweep_storage.manifest import Manifest, Slot

_MOST_NAMED = 5  # the most deciders that one error message names
# To see whether differing code is simply random, so many samples of its runs are repeated up to so many times.
_MOST_STEPS, _PASSES = 3, 6


class Checked(NamedTuple):
    """The outcome of a check that has passed."""

    recipe: Recipe
    """The recipe, which now also lists any code that turned out not to repeat."""
    outdated: list[Slot]
    """The slots to compute again: changed measures, and what the deciders share if none keeps its runs."""
    held_back: list[str]
    """The deciders that the spec no longer lists, and that get no new runs, since those would not match their old."""


class _Mending(NamedTuple):
    """What lets the cube grow in spite of one mismatch. The fields are those of `Checked`."""

    outdated: Sequence[Slot] = ()
    held_back: Sequence[str] = ()


class _Diagnosis(NamedTuple):
    """The parts of a refusal that depend on what has changed."""

    what: str
    remedy: str
    suspects: list[str]
    """The names to list as `unrepeatable` in the spec, should that code be random."""


def check_behaviour(cube: Cube, manifest: Manifest, recipe: Recipe, pool: Pool, reason: CheckReason) -> Checked:
    """Recompute some stored runs, and raise an `InputError` if they differ in a way that cannot be mended."""
    has_runs = keeps_runs(cube, manifest)
    # Code that turns out to be random is noted in the recipe, and the check starts again with that allowed for.
    while True:
        compares_draws = reason.gains_cells and has_runs and recipe.problem.draws_repeat
        draw_change = changed_draws(cube, recipe) if compares_draws else None
        mismatches = _run_checks(checks_of(cube, manifest, recipe, reason), pool, gains_cells=reason.gains_cells)
        if (learnt := _with_unrepeatable(recipe, mismatches, draw_change)) is recipe:
            break
        manifest, recipe = manifest_for_recipe(manifest, learnt, ()), learnt
    checked, refused = Checked(recipe, [], []), []
    if not has_runs and cube.count(Slot("floor")):  # the floor belongs to the former runs, whose data may differ
        checked.outdated.append(Slot("floor"))
    for mismatch in mismatches:
        if (mending := _mending(mismatch, cube, manifest, recipe, has_runs=has_runs)) is None:
            refused.append(mismatch)
        else:
            checked.outdated.extend(mending.outdated)
            checked.held_back.extend(mending.held_back)
    if draw_change or refused:
        stored_deciders = [manifest.deciders[index] for index in kept_deciders(cube, manifest)]
        raise InputError(_refusal_message(cube, recipe, stored_deciders, draw_change, refused))
    return checked


def _mending(mismatch: Mismatch, cube: Cube, manifest: Manifest, recipe: Recipe, *, has_runs: bool) -> _Mending | None:
    """How to keep old and new runs from mixing, or None if only the user can. `has_runs` is as in `keeps_runs`."""
    match mismatch.culprit:
        case "draws" if recipe.problem.keeps_in_step and not mismatch.is_failure:
            # This world is known not to repeat its runs. It can make new ones, but no old one for a further decider.
            if has_runs:
                return _Mending(held_back=_left_behind(cube, manifest, recipe))
            return _Mending(outdated=cube.manifest.slots())
        case "measure" if not mismatch.is_failure:
            # Measures can be computed again, so a change to one is taken as meant.
            return _Mending(outdated=slots_of_measures(cube.manifest, recipe, recipe.spec.measures))
        case "loss" if not has_runs:
            # No run with the old loss is kept.
            return _Mending()
        case "decider" if mismatch.decider in recipe.unlisted:
            message = f"{mismatch.decider}, which the spec no longer lists, gains no cells, as {mismatch.evidence}"
            warnings.warn(message, DemsweepWarning, stacklevel=3)
            return _Mending(held_back=[str(mismatch.decider)])
    return None


def slots_of_measures(manifest: Manifest, recipe: Recipe, measures: Collection[str]) -> list[Slot]:
    """The slots that hold these measures, and those of the loss if one of the measures serves as the loss."""
    variables = {*measures, *(LOSS_VARIABLES if recipe.problem.loss.measure in measures else ())}
    return [slot for slot in manifest.slots() if slot.variable in variables]


def keeps_runs(cube: Cube, manifest: Manifest) -> bool:
    """Whether any stored run of a decider still counts under the new manifest."""
    return any(cells_decided(cube, index) for index in kept_deciders(cube, manifest))


def has_work(cube: Cube, manifest: Manifest, recipe: Recipe) -> bool:
    """Whether anything may be computed once the cube has this manifest."""
    if any(
        is_unfinished(cube, manifest, subtask)
        for stage in ("decide", "measure")
        for subtask in subtasks_of(stage, manifest)
    ):
        return True
    if not recipe.spec.has_target:
        return False
    return Stopping(recipe.spec, in_step=recipe.problem.keeps_in_step).next_manifest(cube) is not None


def _run_checks(checks: list[Check], pool: Pool, *, gains_cells: bool) -> list[Mismatch]:
    """The mismatches that the checks find. They run on the workers, where new runs would be made.

    For a cube that gains no cells they run in this process, and remote workers only confirm a mismatch.
    """
    if not gains_cells:
        mismatches = [mismatch for check in checks for mismatch in spot_checks.perform(check)]
        if not mismatches or pool.is_local:
            return mismatches
    waiting, by_check = deque(range(len(checks))), {}
    try:
        while waiting or pool.in_flight:
            while waiting and pool.has_room():
                index = waiting.popleft()
                pool.submit(index, "check", spot_checks.perform, checks[index])
            if (taken := pool.take()) is not None:
                index, outcome = taken
                if isinstance(outcome, Lost):
                    raise SweepError(f"The stored runs could not be checked: {outcome.reason}.")
                by_check[index] = outcome
    except SweepError as error:
        raise SweepError(f"{error} The cube has not taken any new spec yet; to grow it, repeat this command.") from None
    return [mismatch for index in sorted(by_check) for mismatch in by_check[index]]


def _with_unrepeatable(recipe: Recipe, mismatches: list[Mismatch], draw_change: ChangedDraws | None) -> Recipe:
    """The recipe, updated to list any code that mismatches only because it is random.

    The very same object is returned if no such code is found.
    """
    suspects = [mismatch for mismatch in mismatches if mismatch.requests]
    if not recipe.problem.draws_repeat or not (suspects or draw_change):
        return recipe
    steps = [TrialStep(point, runs) for mismatch in suspects for point, _, runs, *_ in mismatch.requests[:1]]
    steps += [TrialStep(point, runs) for mismatch in suspects for point, _, runs, *_ in mismatch.requests[1:]]
    deciders = {name: None for mismatch in suspects if (name := mismatch.decider) and name not in recipe.unlisted}
    deciders = {name: None for name in deciders if recipe.spec.deciders[name].can_be_tried}
    if not deciders and not recipe.problem.scenario.has_code:
        return recipe
    return with_repeatability(
        recipe, list(deciders), [*([draw_change.step] if draw_change else []), *steps[:_MOST_STEPS]], passes=_PASSES
    )


def _left_behind(cube: Cube, manifest: Manifest, recipe: Recipe) -> list[str]:
    """The unlisted deciders that lack runs which a world with unseeded randomness cannot make again.

    Raises an `InputError` if a decider that the spec lists lacks such runs.
    """
    behind = lagging_deciders(cube, manifest)
    if listed := [name for name in behind if name not in recipe.unlisted]:
        redo = f", or recompute every decider with {wording.redo(manifest.deciders)}"
        raise InputError(
            f"{recipe.name}: the world does not repeat its runs, so {', '.join(listed)} would be given other data than "
            f"those whose truths {cube.store.location} holds. Nothing was changed. Run into a new cube"
            f"{'' if recipe.unlisted else redo}. A world that draws from its parameter `rng` has no such limit."
        )
    return behind


def _refusal_message(
    cube: Cube, recipe: Recipe, stored_deciders: list[str], draw_change: ChangedDraws | None, mismatches: list[Mismatch]
) -> str:
    """The error message for runs that have changed: what differs, the likely cause, and the remedy."""
    what, remedy, suspects = _diagnose(recipe, stored_deciders, draw_change, mismatches)
    cause = "Code, a file or a program that it uses, or a package has changed."
    if versions := changed_versions(cube.manifest.recipe["versions"]):
        cause = f"The cube was begun with {versions}, and a library may draw or compute otherwise."
    message = (
        f"{recipe.name}: runs that {cube.store.location} holds no longer come out the same, so nothing was changed: "
        f"{what}. {cause} Restore what was there, or {remedy}."
    )
    if not recipe.bundles or (all(mismatch.is_failure for mismatch in mismatches) and not draw_change):
        return message
    names = ", ".join(f'"{name}"' for name in suspects)
    return f"{message} For code that never repeats itself, put unrepeatable = [{names}] at the top of the spec."


def _diagnose(
    recipe: Recipe, stored_deciders: list[str], draw_change: ChangedDraws | None, mismatches: list[Mismatch]
) -> _Diagnosis:
    """The one change to report. Data, losses and measures come first, since a change to those affects every decider."""
    scenario, new_cube = recipe.problem.scenario, "run into a new cube"
    first_evidence = {mismatch.culprit: mismatch.evidence for mismatch in reversed(mismatches)}
    if draw_change:
        or_redo = "" if mismatches else f", or recompute every decider with {wording.redo(stored_deciders)}"
        return _Diagnosis(draw_change.message, new_cube + or_redo, [scenario.code_name])
    if "draws" in first_evidence:
        return _Diagnosis(f"{scenario.draws_name} ({first_evidence['draws']})", new_cube, [scenario.code_name])
    if "loss" in first_evidence:
        loss_name = "loss" if recipe.spec.distance.user_loss else "distance"
        remedy = new_cube if "decider" in first_evidence else f"{new_cube} {wording.with_stored_decisions()}"
        return _Diagnosis(f"the {loss_name} ({first_evidence['loss']})", remedy, ["distance"])
    if "measure" in first_evidence:
        return _Diagnosis(f"the measures ({first_evidence['measure']})", "correct the measure", [scenario.code_name])
    deciders = [str(mismatch.decider) for mismatch in mismatches]
    what = "; ".join(f"deciders.{mismatch.decider} ({mismatch.evidence})" for mismatch in mismatches[:_MOST_NAMED])
    if len(mismatches) > _MOST_NAMED:
        what += f"; and {len(mismatches) - _MOST_NAMED} more"
    return _Diagnosis(what, f"recompute with {wording.redo(deciders)}", deciders)
