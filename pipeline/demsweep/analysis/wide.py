"""Measures laid out for a paper: axes down, deciders across, and the surely best marked.

This builds the `WideTable` of `query(wide=True)` from one `Answer` for each measure, and `typesetting` prints it. An
element is an entry of the user's arrays, such as one coefficient, and their dimensions are laid out like axes. Listed
settings, the grid points that a spec lists row by row, are split in two if only some of their columns run down.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, compress, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.answers import Answer, blank_of, texts
from demsweep.analysis.arguments import names_in
from demsweep.analysis.comparing import answer_comparison
from demsweep.analysis.error_models import error_model
from demsweep.analysis.export import format_cell
from demsweep.analysis.layouts import Layout
from demsweep.analysis.measures import Measure, measure_name
from demsweep.analysis.measures.elements import existing
from demsweep.analysis.named import Named, element_dim, is_element_dim, plain_name, where
from demsweep.analysis.reading import MeasureReader
from demsweep.analysis.selection import Selection, union
from demsweep.analysis.sources import usual_level
from demsweep.analysis.typesetting import Cell, WideTable
from demsweep.cubes.results import Results
from demsweep.cubes.settings import as_columns
from demsweep.errors import InputError, suggest

MOST_CELLS = 100_000


def check_layout(*, wide: bool, **options: Any) -> None:
    """Refuse the options of a wide table unless `wide` is true."""
    if not wide and (refused := [name for name, value in options.items() if value is not None]):
        raise InputError(f"{refused[0]}: it is for a wide table. Add `wide`, or leave it out.")


def wide_table(
    selection: Selection,
    measures: Sequence[Measure],
    answers: Sequence[Answer],
    *,
    down: Any,
    level: float | None,
    better: Any,
) -> WideTable:
    """The measures' answers as one table. The dimensions of arrays count as axes, and come before the grid's."""
    results, elements = selection.results, _elements(answers)
    valid = list(dict.fromkeys([*elements, *(selection.rows.columns if selection.rows else ()), *selection.axes]))
    rows = [*elements, *selection.axes] if down is None else list(dict.fromkeys(names_in(down, valid)))
    for axis in rows:
        if axis not in valid:
            raise InputError(f"down: there is no axis {axis!r} in this answer. {suggest(axis, valid)}")
    layout, rows = _split_settings(selection, rows)
    axes = elements | (layout.axes | dict(list(selection.axes.items())[1:]) if layout else selection.axes)
    places = layout.rows.size / (layout.rows >= 0).sum() if layout else 1
    if (count := round(places * sum(math.prod(answer.sizes.values()) for answer in answers))) > MOST_CELLS:
        raise InputError(f"wide: {count:,} cells are past the limit of {MOST_CELLS:,}. Select fewer with `where`.")
    across = [axis for axis in axes if axis not in rows]
    sides = _sides(selection, better, [measure.name for measure in measures])
    level = usual_level(results) if level is None else level
    labels: list[tuple[str, ...]] = []
    cells: list[list[Cell]] = []
    race_notes: list[str] = []
    # Elements that a grid point lacks get no row, and no column.
    is_filled = np.zeros(len(selection.deciders) * math.prod(len(axes[axis]) for axis in across), bool)
    parts = []
    for measure, answer in zip(measures, answers, strict=True):
        best, remarks = _surely_best(selection, measure, answer, level, sides.get(measure.name))
        race_notes += remarks
        parts.append((measure.title, _of_measure(answer, best, _limits(selection, measure, answer, level))))
    if results.has_stopping:
        parts.append(("Runs", _of_runs(selection)))
    for index, (heading, part) in enumerate(parts):
        part = _unstack_settings(part, layout) if layout else part
        part = part.with_labels({element_dim(dim): elements[dim] for dim in elements if dim in across})
        for dim, all_labels in elements.items():
            # A measure of whole runs has one row for all the elements, or the same value in all their columns.
            lacking = {element_dim(dim): all_labels if dim in across else texts([""])}
            part = replace(part, labels=lacking | part.labels).with_axis(dim)
        grids = (_table_rows(part, array, len(selection.deciders), rows, across) for array in part.variables.values())
        # Each table row has its labels, a list for each field of `Cell`, and the mask of the cells that exist.
        names = product(_titles(heading, part), *(_row_labels(part.axes[axis]) for axis in rows))
        for (title, *place), *row, exists in zip(names, *grids, strict=True):
            is_filled |= np.array(exists) & (index < len(measures))
            if any(exists):
                labels.append((title, *chain(*place)))
                cells.append(list(map(Cell, *row)))
    headings = (_headings(results, axis, axes[axis]) for axis in across)
    columns = product(*headings, (results.title(name, of="deciders") for name in selection.names))
    notes = [*dict.fromkeys(note for answer in answers for note in (*answer.warnings, *answer.notes))]
    notes += [*_explanations(cells, level, "A star or bold type"), *race_notes]
    cells = [list(compress(row, is_filled)) for row in cells]
    footnote = [*_explanations(cells, level, "Bold type"), *race_notes]
    if any(math.isnan(cell.value) for row in cells for cell in row):
        footnote.append("A dash stands for a value that is undefined.")
    row_names = [results.title(name) for axis in rows for name in as_columns(axis, axes[axis])]
    return WideTable(
        ["Measure", *row_names], labels, list(compress(columns, is_filled)), cells, " ".join(footnote), notes
    )


def _explanations(cells: list[list[Cell]], level: float, mark: str) -> list[str]:
    """The notes on what the brackets hold, and on what the `mark` of the best decider claims."""
    notes = [
        f"Monte Carlo standard errors are in brackets. {mark} marks a decider that surely beats all the others there, "
        f"with {100 * level:g}% confidence for all of a measure's marks together."
    ]
    if any(not math.isnan(cell.limit) for row in cells for cell in row):
        notes.append(f"Where all runs agree, the brackets hold the end of the {100 * level:g}% interval instead.")
    return notes


def _of_measure(answer: Answer, best: Named, limits: Named) -> Answer:
    """A measure's answer with the fields of `Cell` as its variables, and `exists`, which marks the cells to show."""
    arrays = {"value": answer[answer.attributes["value"]], "stderr": answer["stderr"], "best": best, "limit": limits}
    arrays["exists"] = existing(answer.variables.get("runs", Named(0)), answer.variables.get("left_out", Named(0)))
    return replace(answer, variables={key: array.spread(answer.sizes) for key, array in arrays.items()})


def _limits(selection: Selection, measure: Measure, answer: Answer, level: float) -> Named:
    """The far end of the interval of each rate that had no event, or nothing but events. NaN for all other values."""
    value, is_unvarying = answer[answer.attributes["value"]], answer["stderr"] == 0
    had_none, had_all = is_unvarying & (value == 0), is_unvarying & (value == 1) & measure.is_rate
    # DEM and the user's own measures may count rare events too.
    counts_events = (measure.is_rate and measure.builtin != "roc") or measure.builtin in ("dem", "")
    if not counts_events or "quantile" in answer.labels or not (had_none | had_all).any():
        return Named(np.nan)
    interval = error_model(MeasureReader(selection, measure, "truth" in answer.labels)).interval((1 - level) / 2)
    limits = where(had_none, interval.high, where(had_all, interval.low, np.nan))
    return where(np.isfinite(limits) & (limits != value), limits, np.nan)


def _of_runs(selection: Selection) -> Answer:
    """An answer with the fields of `Cell`, for the runs at which each decider stopped. An average gets its fewest."""
    runs = selection.by_group(selection.of_surface(selection.results.surface.runs), np.min)
    arrays = {"value": runs, "stderr": Named(np.nan), "best": Named(False)}
    arrays |= {"limit": Named(np.nan), "exists": Named(True)}
    variables = {key: array.spread(runs.sizes) for key, array in arrays.items()}
    return Answer(selection.axes, {"decider": texts(selection.names)}, variables, [])


def _split_settings(selection: Selection, down: list[str]) -> tuple[Layout | None, list[str]]:
    """The layout of the settings, if only some of their columns run down, or else None; and the axes that run down."""
    if (settings := selection.rows) is None or settings.dimension not in selection.axes:
        return None, down
    named = [name for name in down if name in settings.columns]
    if not named or settings.dimension in down:
        return None, [name for name in down if name not in named]
    named += settings.followers(named)
    across = [name for name in settings.columns if name not in named]
    parts = {", ".join(columns): columns for columns in (named, across) if columns}
    return Layout.of(settings, parts), list(dict.fromkeys(", ".join(named) if name in named else name for name in down))


def _unstack_settings(answer: Answer, layout: Layout) -> Answer:
    """The answer with the layout's axes in place of its first one, that of the settings."""
    grid_axes = dict(list(answer.axes.items())[1:])
    size = math.prod(map(len, grid_axes.values()))
    groups = Named(np.add.outer(layout.rows.ravel() * size, np.arange(size)).ravel(), "group")
    variables = {
        name: where(groups >= 0, array.at(group=groups), blank_of(array.values))
        for name, array in answer.variables.items()
    }
    return replace(answer, axes=layout.axes | grid_axes, variables=variables)


def _row_labels(values: NDArray[Any]) -> list[tuple[str, ...]]:
    """The texts that label each value of an axis: one, or for listed settings one for each column."""
    return list(zip(*(map(format_cell, cells.tolist()) for cells in as_columns("", values).values()), strict=True))


def _headings(results: Results, axis: str, values: NDArray[Any]) -> list[str]:
    titles = [results.title(name) for name in as_columns(axis, values)]
    return [", ".join(map("{} = {}".format, titles, cells)) for cells in _row_labels(values)]


def _elements(answers: Sequence[Answer]) -> dict[str, NDArray[Any]]:
    """By dimension of the user's arrays, the labels that any of the answers has."""
    elements: dict[str, NDArray[Any]] = {}
    for answer in answers:
        for dim in map(plain_name, filter(is_element_dim, answer.labels)):
            labels = answer.labels[element_dim(dim)]
            elements[dim] = union(elements.get(dim, labels), labels)
    return elements


def _table_rows(answer: Answer, array: Named, deciders: int, down: list[str], across: list[str]) -> Any:
    """The array as a list of the table's rows."""
    lengths = {axis: len(values) for axis, values in answer.axes.items()}
    sizes = {dim: size for dim, size in answer.sizes.items() if dim != "decider"} | {"decider": deciders}
    grid = array.spread(sizes).to(*sizes).reshape(-1, *lengths.values(), deciders)
    ordered = grid.transpose(0, *(1 + list(lengths).index(axis) for axis in (*down, *across)), -1)
    return ordered.reshape(-1, deciders * math.prod(lengths[axis] for axis in across)).tolist()


def _titles(title: str, answer: Answer) -> Iterator[str]:
    """Yield the title with each label of the measure's own dimensions. A lone hypothesis to detect is not named."""
    labels = {dim: values.tolist() for dim, values in answer.labels.items() if dim != "decider"}
    named = {dim: values for dim, values in labels.items() if dim != "hypothesis" or len(values) > 1}
    for values in product(*named.values()):
        parts = [f"{dim.replace('_', ' ')} {format_cell(value)}" for dim, value in zip(named, values, strict=True)]
        yield ", ".join([title, *parts])


def _sides(selection: Selection, better: Any, measures: Sequence[str]) -> dict[str, Any]:
    """The user's `better`, by measure."""
    if better is None or not isinstance(better, Mapping):
        if better is not None and len(measures) > 1:
            raise InputError('better: with several measures, give it by measure, as in {"coverage": 0.95}.')
        return {measures[0]: better}
    sides = {measure_name(selection.results, name): side for name, side in better.items()}
    for name in set(sides) - set(measures):
        raise InputError(f"better: {name} is not among the measures asked for. Add it, or leave it out here.")
    return sides


def _surely_best(
    selection: Selection, measure: Measure, answer: Answer, level: float, better: Any
) -> tuple[Named, list[str]]:
    """The mask of the deciders that get a mark, and the notes that are due if those are the survivors of a race."""
    has_side = better is not None or measure.better is not None
    is_split = "quantile" in answer.labels or ("truth" in answer.labels and measure.builtin != "confusion")
    is_curve = measure.builtin == "roc" and measure.options.false_alarms is None
    if not has_side or is_split or is_curve or len(selection.deciders) < 2:
        return Named(False), []
    verdicts = answer_comparison(selection, None, None, measure, level=level, better=better)
    best = verdicts["contender"] & (verdicts["contender"].sum("decider") == 1)
    if (indifference := verdicts.attributes.get("indifference")) is None:
        return best, []
    remark = (
        f"For {measure.name} the mark says less: it is on the survivor of the race, which no other decider beats by "
        f"{indifference:g} or more. One that stopped early has a rough value, which may look better."
    )
    return best, [remark, *verdicts.warnings]
