"""The tables in which a cube keeps what is prepared once for a decider: its thresholds, or its models.

A table has the `axes` on which its entries depend, and by the values of those axes what was `found`, the `errors`
where that failed, and the keys that are `inapplicable`.
"""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from demsweep.parts import points
from demsweep.spec.values import Point
from demsweep.usercode.sandbox import Fault

Table = Mapping[str, Any]


def key_of(axes: Sequence[str], point: Point) -> str:
    return json.dumps([point[name] for name in axes])


def lacking(table: Table, grid: Any, axes: Sequence[str]) -> list[Point]:
    """A point for each entry that has yet to be made, or that failed."""
    known = {*table.get("found", ()), *table.get("inapplicable", ())}
    return [point for point in points(grid, axes) if key_of(axes, point) not in known]


def entry_at(table: Table, point: Point) -> Any:
    """What was found, or else as text why nothing was. Raises a `Fault` if the decider does not apply."""
    key = key_of(table.get("axes", ()), point)
    if key in table.get("found", ()):
        return table["found"][key]
    if key in table.get("inapplicable", ()):
        raise Fault("NotApplicable was raised as it was trained or calibrated", "inapplicable")
    return table.get("errors", {}).get(key, "the sweep has not come so far")


def with_results(
    tables: Mapping[str, Table], axes_of: Callable[[str], Sequence[str]], results: Sequence[tuple[str, Point, Any]]
) -> dict[str, Table]:
    """The deciders' tables with these results, each of which follows its decider and its point."""
    joined = dict(tables)
    for name in dict.fromkeys(name for name, _, _ in results):
        its_results = [(point, result) for owner, point, result in results if owner == name]
        joined[name] = _including(tables.get(name, {}), axes_of(name), its_results)
    return dict(sorted(joined.items()))


def _including(table: Table, axes: Sequence[str], results: Iterable[tuple[Point, Any]]) -> Table:
    """Each result is what was found, or as text why nothing was, or None if the decider does not apply."""
    new = {key_of(axes, point): result for point, result in results}
    found = table.get("found", {}) | {key: each for key, each in new.items() if not isinstance(each, str | None)}
    errors = {key: reason for key, reason in (table.get("errors", {}) | new).items() if isinstance(reason, str)}
    empty = sorted({*table.get("inapplicable", ()), *(key for key in new if new[key] is None)})
    joined = {"axes": list(axes), "found": dict(sorted(found.items())), "errors": dict(sorted(errors.items()))}
    return joined | ({"inapplicable": empty} if empty else {})
