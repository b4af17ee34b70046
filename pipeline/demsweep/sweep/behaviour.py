"""Refusing to add to a cube whose stored runs no longer come out the same.

No reading of source can see a file that the code opens, an upgraded package or a changed random stream. Making some
runs again can. That happens on the workers, since it is there that the new runs would be made.
"""

import warnings
from collections import deque
from collections.abc import Callable, Collection

import numpy as np

from demsweep.clusters.pool import Lost, Pool
from demsweep.cubes.status import cells_decided
from demsweep.errors import DemsweepWarning, InputError, SweepError
from demsweep.problems.cells import LOSS_VARIABLES
from demsweep.recipe import Recipe
from demsweep.sweep import spot_checks
from demsweep.sweep.coding import restorable
from demsweep.sweep.precision import further
from demsweep.sweep.sketches import changed_draws
from demsweep.sweep.spot_checks import UNREPEATED, Check, Mismatch, Spot
from demsweep.sweep.subtasks import Subtask, is_unfinished, subtasks_of
from demsweep.versions import changed_versions
from demsweep_storage.cube import Cube, digest_of
from demsweep_storage.manifest import Manifest, Slot

_SPOTS = 64
_MOST_NAMED = 5


def check_behaviour(
    cube: Cube,
    manifest: Manifest,
    recipe: Recipe,
    pool: Callable[[], Pool],
    *,
    in_doubt: Collection[str] = (),
    measuring: bool = True,
) -> list[Slot]:
    """`manifest` and `recipe` are what the cube is about to become. `in_doubt` are the paths of edited code.

    Returns what must be computed again as well: measures that have changed, and a floor that has, when every decider
    is redone anyway.
    """
    if not recipe.spec.draws_repeat:
        return []
    kept = kept_deciders(cube, manifest)
    drawn = changed_draws(cube, recipe) if keeps_runs(cube, manifest) else None
    shared_doubt = any(not path.startswith("deciders.") for path in in_doubt)
    will_decide = _to_decide(cube, manifest, recipe)
    groups: list[tuple[str | None, list[Subtask]]] = [(None, [Subtask("decide", None)])]
    if not drawn:
        groups += _to_check(manifest, recipe, kept, deciding=bool(will_decide or in_doubt), measuring=measuring)
    checks, spare = [], _spare(cube.manifest, manifest, recipe)
    for name, subtasks in groups:
        spots = _spots(cube, subtasks, with_derived=measuring and recipe.problem.measures_as_it_decides)
        if spots or recipe.findings.thresholds.get(name or "", {}).get("found"):
            markers = {spot.block: cube.markers[spot.block] for spot in spots}
            is_strict = shared_doubt or f"deciders.{name}" in in_doubt
            checks.append(Check(cube.store.location, cube.manifest, markers, manifest, spare, name, spots, is_strict))
    findings, outdated = [], []
    for check, finding in _performed(checks, pool()) if checks else ():
        is_needed = check.decider is None or manifest.deciders.index(check.decider) in will_decide
        # A decider that has all its runs may be one that the spec has dropped, and whose package is gone.
        if finding.is_failure and finding.culprit == "decider" and not is_needed:
            message = f"The stored runs of {check.decider} could not be checked, as {finding.evidence}"
            warnings.warn(message, DemsweepWarning, stacklevel=2)
        elif finding.culprit == "measure" and not finding.is_failure:
            outdated += slots_of_measures(cube.manifest, recipe, recipe.spec.measures)
        elif check.spots and check.spots[0].subtask.stage == "measure" and not keeps_runs(cube, manifest):
            outdated.append(Slot("floor"))
        else:
            findings.append((check.decider, finding))
    if drawn or findings:
        raise InputError(_refusal(cube, recipe, [manifest.deciders[index] for index in kept], drawn, findings))
    return outdated


def slots_of_measures(manifest: Manifest, recipe: Recipe, measures: Collection[str]) -> list[Slot]:
    """Those that hold these measures, and the loss if one of them stands as it."""
    variables = {*measures, *(LOSS_VARIABLES if recipe.problem.loss.measure in measures else ())}
    return [slot for slot in manifest.slots() if slot.variable in variables]


def kept_deciders(cube: Cube, manifest: Manifest) -> list[int]:
    """Those whose stored runs count under the new manifest too."""
    return [index for index, revision in enumerate(cube.manifest.revisions) if manifest.revisions[index] == revision]


def keeps_runs(cube: Cube, manifest: Manifest) -> bool:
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
    with warnings.catch_warnings(action="ignore"):  # the sweep gives them itself
        return further(cube, recipe.spec) is not None


def _to_decide(cube: Cube, manifest: Manifest, recipe: Recipe) -> list[int | None]:
    """The deciders that may be called, to gain runs or because their stored records do not serve for measuring."""

    def may_be_called(decider: int | None) -> bool:
        if recipe.spec.has_target or is_unfinished(cube, manifest, Subtask("decide", decider)):
            return True
        if decider is None or not is_unfinished(cube, manifest, Subtask("measure", decider)):
            return False
        return not restorable(manifest, recipe.problem, manifest.deciders[decider])

    return list(filter(may_be_called, (None, *range(len(manifest.deciders)))))


def _to_check(
    manifest: Manifest, recipe: Recipe, kept: list[int], *, deciding: bool, measuring: bool
) -> list[tuple[str | None, list[Subtask]]]:
    """The subtasks of each check of a decider, under its name, and those of the check of measuring."""
    unrepeatable, problem = recipe.spec.unrepeatable, recipe.problem
    groups: list[tuple[str | None, list[Subtask]]] = [
        (manifest.deciders[index], [Subtask("decide", index)])
        for index in kept
        if deciding and manifest.deciders[index] not in unrepeatable
    ]
    if measuring and "distance" not in unrepeatable and not (deciding and problem.measures_as_it_decides):
        restored = [index for index in kept if restorable(manifest, problem, manifest.deciders[index])]
        groups.append((None, [Subtask("measure", index) for index in (None, *restored)]))
    return groups


def _spare(stored: Manifest, manifest: Manifest, recipe: Recipe) -> Recipe:
    missing = set(manifest.files) - set(stored.files)
    bundles = {path: bundle for path, bundle in recipe.bundles.items() if bundle.digest in missing}
    return Recipe({}, bundles, recipe.table if missing and digest_of(recipe.encoded_table) in missing else None)


def _spots(cube: Cube, subtasks: list[Subtask], *, with_derived: bool) -> list[Spot]:
    """At as many different points as there can be, in random order, with the subtasks taking turns."""
    rng = np.random.default_rng(int(cube.manifest.tag, 16))
    subtasks = [subtasks[index] for index in rng.permutation(len(subtasks))[:_SPOTS]]
    slots = [subtask.slots(cube.manifest, with_derived=with_derived) for subtask in subtasks]
    each = [_spots_of(cube, *pair, _SPOTS // len(subtasks), rng) for pair in zip(subtasks, slots, strict=True)]
    return [spots[turn] for turn in range(_SPOTS) for spots in each if turn < len(spots)]


def _spots_of(cube: Cube, subtask: Subtask, slots: list[Slot], count: int, rng: np.random.Generator) -> list[Spot]:
    manifest, slots = cube.manifest, [slot for slot in slots if slot.variable not in UNREPEATED]
    blocks = [block for block, marker in cube.markers.items() if not marker.keys().isdisjoint(slots)]
    if not blocks:
        return []
    done = np.array([np.max([cube.done(block, slot) for slot in slots], axis=0) for block in blocks])
    if subtask.stage == "measure" and subtask.decider is not None:
        done = np.minimum(done, [subtask.goal(manifest, block, cube.markers[block]) for block in blocks])
    which, rows = rng.permutation(np.argwhere(done)).T
    # Where mistakes are rare, most blocks hold none, and could not show that one has gone.
    entries = [cube.markers[block].get(Slot("distance", subtask.decider)) for block in blocks]
    spread = [entry.summary[:, 5] if entry and entry.summary is not None else 0 * done[0] for entry in entries]
    varied_first = np.argsort(~(np.array(spread) > 0)[which, rows], kind="stable")
    which, rows = which[varied_first], rows[varied_first]
    positions = np.array([manifest.positions(block[:-1]) for block in blocks])[which, rows]
    is_repeat = np.ones(len(positions), bool)
    is_repeat[np.unique(positions, return_index=True)[1]] = False
    chosen = np.argsort(is_repeat, kind="stable")[:count]
    return [Spot(subtask, slots, blocks[which[i]], int(rows[i]), int(done[which[i], rows[i]])) for i in chosen]


def _performed(checks: list[Check], pool: Pool) -> list[tuple[Check, Mismatch]]:
    waiting, findings = deque(range(len(checks))), {}
    try:
        while waiting or pool.flying:
            while waiting and pool.has_room():
                pool.submit(waiting[0], "check", spot_checks.perform, checks[waiting.popleft()])
            if (taken := pool.take()) is not None and taken[1] is not None:
                if isinstance(taken[1], Lost):
                    raise SweepError(f"The stored runs could not be checked: {taken[1].reason}.")
                findings[taken[0]] = taken[1]
    except SweepError as error:
        raise SweepError(f"{error} The cube has not taken any new spec yet; to grow it, repeat this command.") from None
    return [(checks[index], findings[index]) for index in sorted(findings)]


def _refusal(
    cube: Cube, recipe: Recipe, kept: list[str], drawn: str | None, findings: list[tuple[str | None, Mismatch]]
) -> str:
    spec, by_culprit = recipe.spec, {finding.culprit: finding for _, finding in reversed(findings)}
    unrepeatable, remedy = [recipe.problem.scenario.code_name], "run into a new cube"
    if drawn:
        listed = drawn
        if not findings:
            remedy += f", or recompute every decider with {' '.join(f'--redo {name}' for name in kept)}"
    elif "draws" in by_culprit:
        listed = f"{recipe.problem.scenario.draws_name} ({by_culprit['draws'].evidence})"
    elif "loss" in by_culprit:
        listed, unrepeatable = (
            f"the {'loss' if spec.distance.own else 'distance'} ({by_culprit['loss'].evidence})",
            ["distance"],
        )
        if "decider" not in by_culprit:
            remedy += " with -o NEW --decisions-from this cube"
    elif "measure" in by_culprit:
        listed, remedy = f"the measures ({by_culprit['measure'].evidence})", "correct the measure"
    else:
        unrepeatable = [str(name) for name, _ in findings]
        listed = "; ".join(f"deciders.{name} ({finding.evidence})" for name, finding in findings[:_MOST_NAMED])
        if len(findings) > _MOST_NAMED:
            listed += f"; and {len(findings) - _MOST_NAMED} more"
        remedy = f"recompute with {' '.join(f'--redo {name}' for name in unrepeatable)}"
    cause = "Code, a file that it opens, or a package has changed."
    if versions := changed_versions(cube.manifest.recipe["versions"]):
        cause = f"The cube was begun with {versions}, and a library may draw or compute otherwise."
    message = (
        f"{recipe.name}: runs that {cube.store.location} holds no longer come out the same, so nothing was changed: "
        f"{listed}. {cause} Restore what was there, or {remedy}."
    )
    if not recipe.bundles or (all(finding.is_failure for _, finding in findings) and not drawn):
        return message
    names = ", ".join(f'"{name}"' for name in unrepeatable)
    return f"{message} For code that never repeats itself, put unrepeatable = [{names}] at the top of the spec."
