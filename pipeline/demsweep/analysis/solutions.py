"""Where along an axis a measure reaches a value, or the better of two deciders changes."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from demsweep.analysis.answers import Answer, texts
from demsweep.analysis.arguments import number
from demsweep.analysis.comparing import answer_comparison
from demsweep.analysis.crossings import Crossing, Scale, crossing
from demsweep.analysis.intervals import checked_level
from demsweep.analysis.measures import Measure
from demsweep.analysis.measures.base import require_line
from demsweep.analysis.named import Named, element_dim
from demsweep.analysis.querying import answer_query
from demsweep.analysis.selection import Selection, element_labels
from demsweep.cubes.moments import Floats
from demsweep.errors import InputError, suggest
from demsweep.stored import StoredLoss, size_axes

_COUNTS = re.compile(r"[nmk]\d*|(n|num)_.*|.*_n|(.*_)?(size|samples|count|pulses|length|per_group)", re.IGNORECASE)


@dataclass(frozen=True)
class Solution:
    answer: Answer
    crossings: list[Crossing]
    """For each of the answer's rows, before any rounding."""
    is_whole: bool


def solve_along(
    selection: Selection,
    axis: str,
    pair: tuple[str | None, str | None],
    measure: Measure,
    *,
    equals: Any,
    level: Any,
    whole: bool | None,
    better: Any = None,
) -> Solution:
    require_line(measure, "interpolated")
    x, name, level = _values_of(selection, measure, axis), measure.name, checked_level(level)
    if pair == (None, None) and equals is None and len(selection.deciders) == 2:
        pair = selection.names[0], selection.names[1]
    if is_pair := pair != (None, None):
        target = 0.0 if equals is None else number(equals, "equals")
        curves = answer_comparison(selection, *pair, measure, level=level, better=better, jointly=False)
        key, notes, what = "difference", curves.notes[:-1], f"The difference in {name}"
    elif equals is None or better is not None:
        problem = (
            "equals: give the value for the measure to reach, such as 0.9" if equals is None else "better: leave it out"
        )
        raise InputError(f"{problem}, or name two deciders to find where the winner changes.")
    else:
        target, curves = number(equals, "equals"), answer_query(selection, measure, level=level)
        key, notes, what = curves.attributes["value"], curves.notes, name
    curves = curves if axis in curves.axes else curves.with_axis(axis)
    value = curves[key]
    scale = None if is_pair else _scale(selection, measure, target, value)
    sizes = {dim: size for dim, size in curves.sizes.items() if dim in value.dims}

    def along(array: Named) -> Floats:
        shaped = array.spread(sizes).to(*sizes).reshape(-1, *map(len, curves.axes.values()))
        return np.moveaxis(shaped, 1 + list(curves.axes).index(axis), -1).reshape(-1, len(x))

    rows = list(zip(*map(along, (value, curves["ci_low"], curves["ci_high"])), strict=True))
    found = [crossing(x, y, low, high, target, scale) for y, low, high in rows]
    if is_pair:  # a difference that wanders about 0 within its noise changes no winner
        found = [each if each.count else Crossing() for each in found]
    is_whole = _is_whole(selection, axis, x) if whole is None else whole
    columns = np.array([(each.at, each.low, each.high) for each in found]).T
    columns = np.ceil(columns - 1e-9) if is_whole else columns
    shape = [*list(sizes.values())[:-1], -1]
    variables = {
        key: Named(own.reshape(shape), *sizes)
        for key, own in zip(("solution", "ci_low", "ci_high"), columns, strict=True)
    }
    if is_pair and equals is None and curves.attributes.get("better", "lower") != "":
        winners = [_winners(own, each) for own, each in zip(along(curves["verdict"]), found, strict=True)]
        variables |= {
            key: Named(texts(own).reshape(shape), *sizes)
            for key, own in zip(("before", "after"), zip(*winners, strict=True), strict=True)
        }
    notes = notes + _notes(found, f"{what} ", axis, x, target, is_pair=is_pair)
    if is_whole:
        notes.append(f"{axis} is taken for a count, so it is rounded up. Set `whole` to false to keep the fraction.")
    attributes = {**curves.attributes, "value": "solution", "equals": target}
    axes = {other: values for other, values in curves.axes.items() if other != axis}
    return Solution(
        Answer(axes, curves.labels, variables, notes, attributes, curves.warnings, {"solution": axis}), found, is_whole
    )


def _values_of(selection: Selection, measure: Measure, axis: str) -> Floats:
    if (values := selection.axes.get(axis, measure.labels.get(element_dim(axis)))) is None:
        elements = element_labels(selection.results)
        if axis in selection.results.axes or axis in selection.pooled:
            hint = "Leave it out of `over`."
        elif axis in measure.elements:
            hint = f"Give by={axis!r} to keep that dimension."
        else:
            hint = (
                f"{measure.name} has no value for each."
                if axis in elements
                else suggest(str(axis), [*selection.axes, *elements])
            )
        raise InputError(f"There is no axis {axis!r} to solve along. {hint}")
    if values.dtype.kind not in "iuf":
        raise InputError(f"{axis} holds names, and nothing lies between those. Solve along an axis of numbers.")
    if len(values) < 2:
        raise InputError(f"{axis} has one value here. Solving needs values on both sides of the answer: add some.")
    return values.astype(float)


def _scale(selection: Selection, measure: Measure, target: float, values: Named) -> Scale | None:
    """Rates are straighter as normal quantiles, and sizes that fall by factors as logarithms."""
    from scipy.special import ndtri

    name, is_rate = measure.builtin, measure.is_rate or measure.builtin == "auc"
    if is_rate and not 0 < target < 1:
        raise InputError(
            f"equals: {name} is a chance, and runs cannot show it to be {target:g}. Give one between 0 and 1."
        )
    if not math.isfinite(target):
        raise InputError(f"equals: {target:g} is not allowed. Give a finite number.")
    if is_rate or (name == "dem" and StoredLoss(selection.results).bounds == (0, 1) and 0 < target < 1):
        return lambda chances: np.asarray(ndtri(chances))
    if target > 0 and not (values < 0).any() and name not in ("bias", "relative_bias", "estimate", "youden"):
        return lambda sizes: np.log(np.maximum(sizes, 0))
    return None


def _is_whole(selection: Selection, axis: str, values: Floats) -> bool:
    """A grid of whole decibels is no count, so the values alone cannot tell."""
    is_count = axis in size_axes(selection.results) or _COUNTS.fullmatch(axis)
    return bool(is_count and ((values > 0) & (values % 1 == 0)).all())


def _winners(verdicts: Any, found: Crossing) -> list[str]:
    """The sure winners before the change and after it."""
    sure = list(dict.fromkeys(verdict for verdict in verdicts if verdict not in ("", "tie")))
    return sure[:2] if found.count else ["", ""]


def _notes(found: list[Crossing], what: str, axis: str, x: Floats, target: float, *, is_pair: bool) -> list[str]:
    def rows(count: int) -> str:
        return f" in {count:,} of the {len(found):,} rows" if len(found) > 1 else ""

    notes, span = [], f"for {axis} from {x[0]:g} to {x[-1]:g}"
    if missing := sum(math.isnan(each.at) for each in found):
        fact, remedy = ("does not surely cross", ", or add runs") if is_pair else ("does not cross", "")
        notes.append(f"{what}{fact} {target:g} {span}{rows(missing)}, so {axis} is undefined. Widen the grid{remedy}.")
    if open_ended := sum(math.isinf(each.high - each.low) for each in found):
        notes.append(
            f"The answer may lie beyond the grid{rows(open_ended)}, so its interval has no end. Widen the grid."
        )
    if several := sum(each.count > 1 for each in found):
        notes.append(
            f"{what}crosses {target:g} more than once{rows(several)}. "
            "This is the first time; `where` picks another range."
        )
    return notes
