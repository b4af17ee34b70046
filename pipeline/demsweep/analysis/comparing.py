"""Which decider is better, and where that is sure."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.answers import GRID, Answer, texts
from demsweep.analysis.intervals import Interval, bounded_means, checked_level, interval
from demsweep.analysis.measures import LOSSES, build_measure
from demsweep.analysis.notes import notes_on
from demsweep.analysis.reading import Measure, Reading
from demsweep.analysis.selection import Selection, Where, index_of, select
from demsweep.cubes.moments import Floats
from demsweep.cubes.results import Results, Slab
from demsweep.errors import InputError
from demsweep_storage.stores import Location

if TYPE_CHECKING:
    import xarray as xr

AT_POINTS = ("winner", "verdict", "runner_up", "difference", "stderr", "runs")
OF_DECIDERS = ("mean_regret", "worst_regret", "wins", "ties")


def compare(
    cube: Location | Results,
    a: str | None = None,
    b: str | None = None,
    *,
    where: Where | None = None,
    over: str | Sequence[str] = (),
    level: float = 0.95,
    measure: str = "dem",
    cap: float | None = None,
    cost: Any = None,
) -> "xr.Dataset":
    """The `difference` a − b at each grid point, with its paired `stderr` and a `verdict`: a name, or "tie".

    Without names: each point's `winner`, which is also the `verdict` if it is sure to beat all the others; the deciders
    that are not shown to be worse (`contender`); and each decider's `mean_regret` and `worst_regret` over the grid.

    With the chance `level`, no verdict at any point is wrong. `measure` is a loss: dem, excess, error_rate, cost,
    squared_loss or log_loss. The other options are those of `query`.
    """
    selection = select(cube, where, over)
    chosen = build_measure(selection.results, measure, cap=cap, cost=cost)
    return answer_comparison(selection, a, b, chosen, level=level).dataset()


def answer_comparison(selection: Selection, a: str | None, b: str | None, measure: Measure, *, level: Any) -> Answer:
    if measure.name not in LOSSES:
        raise InputError(f"measure: deciders are compared by a loss, not by {measure.name}. Use {', '.join(LOSSES)}.")
    if (a is None) != (b is None):
        raise InputError("Name two deciders to compare, or none to find the winner among all.")
    if a is not None:
        pair = [selection.deciders[index_of(name, selection.names, "decider")] for name in (a, b)]
        selection = replace(selection, deciders=pair)
    level, count, groups = checked_level(level), len(selection.deciders), len(selection.groups)
    reading = Reading(selection, measure, paired=True)
    bounded = bounded_means(reading)
    values, runs = bounded.means.value[:, 0, 0], bounded.means.runs[0, 0, 0]
    baseline = np.ones(groups, np.intp) if a is not None else np.argsort(values, axis=0, kind="stable")[0]
    # The winner is picked from the same runs, so every pair of deciders counts as tested, in both directions.
    tail = (1 - level) / groups / max(count * (count - 1), 2)
    found = _with_infinities(interval(bounded, tail, baseline), reading, values, tail, baseline)
    labels, variables = {}, _pair(selection.names, found, runs) if a is not None else {}
    if a is None:
        labels = {"decider": texts(selection.names)}
        variables = _winners(selection.names, found, values, runs) | {measure.name: (("decider", GRID), values)}
    notes = notes_on(selection, measure.name, values)
    if a is None and np.isnan(values).any():
        notes.append("No winner is named where a decider's value is undefined. Leave such deciders out with `where`.")
    scope = f"all {groups:,} points together" if groups > 1 else "this one point"
    notes.append(
        f"Lower is better. Verdicts hold with {100 * level:g}% confidence for {scope}; a tie is not sure either way."
    )
    return Answer(selection.axes, labels, variables, notes, selection.describe(measure.variables) | {"level": level})


def _with_infinities(
    found: Interval, reading: Reading, values: Floats, tail: float, baseline: NDArray[np.intp]
) -> Interval:
    """An infinite loss may be a rare one that the other decider has yet to meet, so it must be surely more frequent."""
    if not np.isinf(values).any():
        return found

    def is_infinite(slab: Slab) -> tuple[Floats, NDArray[np.bool_] | bool]:
        losses, counts = reading.measure.evaluate(slab)
        return np.isinf(losses).astype(float), counts

    counting = replace(reading, measure=replace(reading.measure, evaluate=is_infinite, bounds=(0, 1)))
    chances = interval(bounded_means(counting), tail, baseline)
    finite = np.isfinite(found.value)
    low = np.where((found.value == np.inf) & (chances.low > 0), np.inf, -np.inf)
    high = np.where((found.value == -np.inf) & (chances.high < 0), -np.inf, np.inf)
    return replace(found, low=np.where(finite, found.low, low), high=np.where(finite, found.high, high))


def _verdict_names(names: list[str]) -> NDArray[np.object_]:
    return texts([f"{name} (the decider)" if name == "tie" else name for name in names])


def _pair(names: list[str], found: Interval, runs: NDArray[np.int64]) -> dict[str, Any]:
    difference, stderr, low, high = (it[0, 0, 0] for it in (found.value, found.stderr, found.low, found.high))
    first, second = _verdict_names(names)
    verdict = texts([first, second, "", "tie"])[np.select([high < 0, low > 0, np.isnan(low)], [0, 1, 2], 3)]
    columns = {"difference": difference, "stderr": stderr, "verdict": verdict, "ci_low": low, "ci_high": high}
    return {name: ((GRID,), values) for name, values in (columns | {"runs": runs}).items()}


def _winners(names: list[str], found: Interval, values: Floats, runs: NDArray[np.int64]) -> dict[str, Any]:
    order, points = np.argsort(values, axis=0, kind="stable"), np.arange(values.shape[1])
    winner, second, known = order[0], order[min(1, len(names) - 1)], ~np.isnan(values).any(axis=0)
    regret = np.where(known, np.where(values == values[winner, points], 0.0, found.value[:, 0, 0]), np.nan)
    contender = known & ~(found.low[:, 0, 0] > 0)
    alone, rival = contender.sum(axis=0) == 1, known & (len(names) > 1)
    at_points = (
        np.where(known, texts(names)[winner], ""),
        np.where(alone, _verdict_names(names)[winner], np.where(known, "tie", "")),
        np.where(rival, texts(names)[second], ""),
        np.where(rival, 0.0 - found.value[second, 0, 0, points], np.nan),
        np.where(rival, found.stderr[second, 0, 0, points], np.nan),
        runs,
    )
    of_deciders = regret.mean(axis=1), regret.max(axis=1), (contender & alone).sum(1), (contender & ~alone).sum(1)
    return {
        **{name: ((GRID,), it) for name, it in zip(AT_POINTS, at_points, strict=True)},
        **{name: (("decider",), it) for name, it in zip(OF_DECIDERS, of_deciders, strict=True)},
        "regret": (("decider", GRID), regret),
        "contender": (("decider", GRID), contender),
    }
