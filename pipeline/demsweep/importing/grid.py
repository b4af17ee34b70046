"""The grid that a table's scenarios form. It has a point for each scenario with rows, and no other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from demsweep.errors import InputError
from demsweep.importing.keys import Coded, Ints, joined, read_axis
from demsweep.spec.rows import Setting, dimension_beside
from demsweep.tables import Table

MAX_SCENARIOS = 100_000


@dataclass(frozen=True)
class Scenarios:
    axes: dict[str, list[Any]]
    columns: dict[str, dict[str, list[Any]]]
    """These two are as a manifest has them."""
    points: Ints
    """Each row's flat position in the grid."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes.values()))


def read_scenarios(table: Table, axes: Mapping[str, str], taken: list[str]) -> Scenarios:
    """A column that is crossed with all the others is an axis. The rest together are listed settings.

    `taken` are names to which that of the settings' dimension gives way.
    """
    if not axes:
        return Scenarios({}, {}, np.zeros(len(table), np.int64))
    coded = {name: read_axis(table, column, MAX_SCENARIOS) for name, column in axes.items()}
    scenario_of_row, rows = joined([codes for codes, _ in coded.values()])
    if len(rows) > MAX_SCENARIOS:
        raise InputError(
            f"{table.name} has {len(rows):,} combinations of {', '.join(axes.values())}, past the limit of "
            f"{MAX_SCENARIOS:,}. Leave out of `axes` any column that changes from run to run."
        )
    coded = {name: Coded(codes[rows], levels) for name, (codes, levels) in coded.items()}
    listed = [name for name in coded if not _is_crossed(name, coded)]
    dimensions, columns = {name: own for name, own in coded.items() if name not in listed}, {}
    if listed:
        codes, firsts = joined([coded[name].codes for name in listed])
        cells = {name: [coded[name].levels[code] for code in coded[name].codes[firsts]] for name in listed}
        labels = [str(Setting.of(dict(zip(cells, row, strict=True)))) for row in zip(*cells.values(), strict=True)]
        dimension = dimension_beside([*axes, *taken])
        dimensions, columns = {dimension: Coded(codes, labels), **dimensions}, {dimension: cells}
    points = joined([codes for codes, _ in dimensions.values()])[0]
    return Scenarios({name: own.levels for name, own in dimensions.items()}, columns, points[scenario_of_row])


def _is_crossed(name: str, scenarios: Mapping[str, Coded]) -> bool:
    """Whether each of its values comes with each combination of the others."""
    others = [codes for other, (codes, _) in scenarios.items() if other != name]
    combinations = len(joined(others)[1]) if others else 1
    return combinations * len(scenarios[name].levels) == len(scenarios[name].codes)
