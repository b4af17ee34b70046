"""The two views of a trade-off, on the same deciders and elements."""

from dataclasses import replace
from typing import Any

import numpy as np

from demsweep.analysis.measures import MEASURES, MeasureOptions, options_of
from demsweep.analysis.selection import Where, element_labels, indices_on, select
from demsweep.analysis.sources import Measures
from demsweep.analysis.two_measures import Asked, asked, pinned, sharing
from demsweep.cubes.results import Results, positions_in
from demsweep.errors import InputError
from demsweep.figures.view import View, open_view


def is_measure(results: Results, x: Any) -> bool:
    """An axis or a dimension of that name comes first."""
    if not isinstance(x, str):
        return x is not None
    if x in results.grid_names or x in element_labels(results):
        return False
    return x in results.own_measures or x.casefold().replace("-", "_") in MEASURES


def paired_views(
    results: Results,
    where: Where,
    over: Any,
    level: float | None,
    *,
    measures: tuple[Measures, Measures],
    x_at: Where | None,
    options: MeasureOptions,
    drawn: list[str | None],
    better: Any,
) -> tuple[View, View]:
    """The `measures` and their views run across and up. The axes that are `drawn` were named by the user."""
    across = asked(results, pinned(results, where, over, x_at, "x_at"), over, measures[0], "x")
    up = asked(results, where, over, measures[1])
    # To draw rmse along a dimension is to keep it.
    gathered = [name for name in drawn if name in element_labels(results)]
    if gathered and options.by is None and any("by" in options_of(each.results, each.name) for each in (across, up)):
        options = replace(options, by=gathered)
    up, across = sharing([up, across], options)
    if "roc" in (across.measure.builtin, up.measure.builtin):
        raise InputError("x: roc is a curve of its own. Draw it with kind='roc', or choose detection or false_alarm.")
    if x_at and across.name == up.name:
        up = _apart(up, x_at)
        across = replace(across, where=pinned(results, up.where, over, x_at, "x_at"))

    def views(narrowed: Where) -> tuple[View, View]:
        first, second = (
            open_view(
                each.results,
                {**each.where, **narrowed},
                each.over,
                level,
                measure=each.name,
                better=side,
                options=each.options,
            )
            for each, side in ((across, None), (up, better))
        )
        along, apart = tuple(filter(None, drawn)) or None, tuple(x_at or ())
        return replace(first, along=along, apart=apart), replace(second, along=along, apart=apart)

    first, second = views({})
    if common := _common_elements(first, second, x_at or {}):
        first, second = views(common)
    if not (names := [name for name in second.deciders if name in first.deciders]):
        raise InputError(f"x: no decider gives both {across.name} and {up.name}. Choose other measures.")
    return _of_deciders(first, names), _of_deciders(second, names)


def _of_deciders(view: View, names: list[str]) -> View:
    """It still tells of the deciders that lack its measure, but not of those that lack only the other."""
    asked_for = [name for name in view.asked_for if name in names or name not in view.deciders]
    return replace(view, where={**view.where, "decider": asked_for}).of_deciders(names)


def _apart(up: Asked, x_at: Where) -> Asked:
    """Without the one value at which `x_at` would have a measure drawn against itself, unless `where` asks for it."""
    axis, *others = x_at
    values = select(up.results).values_of(axis)
    if others or axis in up.where or values is None or len(values) < 2:
        return up
    return replace(up, where={**up.where, axis: np.delete(values, indices_on(axis, values, x_at[axis])).tolist()})


def _common_elements(first: View, second: View, x_at: Where) -> Where:
    """Along those dimensions on which the two measures differ, as where only one has an intercept."""
    common = {}
    for dim, labels in first.definition.elements.items():
        if dim not in x_at and dim in first.own_axes and dim in second.own_axes:
            others = second.definition.elements[dim]
            if not np.array_equal(labels, others):
                common[dim] = labels[positions_in(others, labels) >= 0].tolist()
    return common
