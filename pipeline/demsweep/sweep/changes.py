"""Joining an edited spec to the one in a cube, or naming what forbids it."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

from demsweep.errors import InputError
from demsweep.spec.model import LawSpec
from demsweep.spec.values import shown
from demsweep.sweep.checks import check_grid
from demsweep.sweep.gathering import blamed_on, code_owners
from demsweep.sweep.recipe import Recipe
from demsweep.usercode.fingerprint import changed_parts


def join(stored: Recipe, new: Recipe, *, replaceable: Collection[str], location: str) -> tuple[Recipe, set[str]]:
    """The union of both specs, and those of the `replaceable` deciders that have changed."""
    with blamed_on(new.name):
        if set(new.spec.grid) != set(stored.spec.grid):
            raise InputError(
                f"grid: {location} has the axes {list(stored.spec.grid)}, and the spec has {list(new.spec.grid)}. An "
                "axis cannot be added or removed; run into a new cube."
            )
        union = _union(stored, new)
        if shared := list(_shared_changes(stored, union)):
            remedy = "Undo that, or run into a new cube."
            if all(change.startswith("distance") for change in shared):
                remedy = "To measure the same decisions anew, run with -o NEW --decisions-from this cube."
            raise InputError(f"the cells in {location} depend on what has changed: {'; '.join(shared)}. {remedy}")
        changed = {name: found for name in stored.spec.deciders if (found := _decider_changes(stored, union, name))}
        if refused := [name for name in changed if name not in replaceable]:
            listed = "; ".join(change for name in refused for change in changed[name])
            raise InputError(
                f"the cells in {location} depend on what has changed: {listed}. Undo that, or recompute with "
                f"{' '.join(f'--redo {name}' for name in refused)}, or give the new decider another name."
            )
        if (union.spec.grid, set(union.spec.deciders)) != (new.spec.grid, set(new.spec.deciders)):
            with blamed_on(f"with the values and deciders that {location} already has"):
                check_grid(union.problem)
    return union, set(changed)


def _union(stored: Recipe, new: Recipe) -> Recipe:
    document = new.document | {
        "runs": max(stored.spec.runs, new.spec.runs),
        "grid": {name: sorted({*values, *new.spec.grid[name]}) for name, values in stored.spec.grid.items()},
        "deciders": stored.document["deciders"] | new.document["deciders"],
    }
    dropped = [it.path for name, it in stored.spec.deciders.items() if name not in new.spec.deciders]
    kept = {path: stored.bundles[path] for path in dropped if path in stored.bundles}
    return replace(new, document=document, bundles=new.bundles | kept)


def _shared_changes(old: Recipe, new: Recipe) -> Iterator[str]:
    for key in ("seed", "sample_size", "run_weight", "data", "distance"):
        if getattr(old.spec, key) != getattr(new.spec, key):
            yield from _described(key, old.document.get(key), new.document.get(key))
    if old.encoded_table != new.encoded_table:
        yield f"data.table (the contents of {new.table_source or 'the table'})"
        return
    for key, before, after in (
        ("hypotheses", old.spec.hypotheses, new.spec.hypotheses),
        ("truth", old.problem.components, new.problem.components),
    ):
        if list(before) != list(after):
            yield f"{key} (its entries or their order: {list(before)} became {list(after)})"
            continue
        for name in before:
            if before[name] != after[name]:
                tables = (it.document.get(key, {}).get(name) for it in (old, new))
                yield from _described(f"{key}.{name}", *tables)
    for owner in code_owners(old.spec):
        if isinstance(owner, LawSpec) and owner.path in new.bundles:
            yield from (
                f"{owner.path} ({it})" for it in changed_parts(old.bundles[owner.path], new.bundles[owner.path])
            )


def _decider_changes(old: Recipe, new: Recipe, name: str) -> list[str]:
    before, after = old.spec.deciders[name], new.spec.deciders[name]
    found = []
    if before.kind == after.kind != "rule":
        parts = changed_parts(old.bundles[before.path], new.bundles[after.path])
        found = [f"{before.path} ({after.target}: {part})" for part in parts]
        before = replace(before, target=after.target)  # the code counts, not where it lies
    # Equality would pass 1 for 1.0, which the user's code need not.
    if before != after or (before.kind != "rule" and repr(before) != repr(after)):
        found += _described(before.path, old.document["deciders"][name], new.document["deciders"][name])
    return found


def _described(path: str, old: Any, new: Any) -> list[str]:
    if isinstance(old or {}, dict) and isinstance(new or {}, dict) and (old or new):
        old, new = old or {}, new or {}
        differing = [key for key in old | new if repr(old.get(key)) != repr(new.get(key))]
        found = [change for key in differing for change in _described(f"{path}.{key}", old.get(key), new.get(key))]
        return found or [f"{path} (an axis of whole numbers, which it got as ints, gains a fraction)"]
    before, after = ("unset" if it is None else shown(it) for it in (old, new))
    return [f"{path} ({before} became {after})"]
