"""A stored cube's loss and holdout, which questions ask what the runs alone cannot say. None of its code is run."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.results import Results
from demsweep.trials import Trial

if TYPE_CHECKING:
    from demsweep.recipe import Recipe
    from demsweep.scenarios.table import TableScenario

__all__ = ["Holdout", "StoredLoss", "Trial", "rules_of", "size_axes"]


@dataclass(frozen=True)
class StoredLoss:
    results: Results

    @property
    def bounds(self) -> tuple[float, float]:
        """Of any run's loss. The user's own may be negative."""
        low, high = self._stated["bounds"]
        return low, high

    @property
    def is_by_names(self) -> bool:
        """Whether a loss depends on the names of the truth and the decision only, and not on the run's data."""
        return bool(self._stated["by_names"])

    @property
    def is_euclidean(self) -> bool:
        """Whether a run's loss is the plain Euclidean distance from its truth to its decision."""
        return bool(self._stated["euclidean"])

    @property
    def counts_mismatches(self) -> bool:
        """Whether the spec asks only if values are equal, and so takes any numbers for symbols."""
        return self.results.spec.get("distance", {}).get("metric") in ("hamming", "mismatch")

    @property
    def better(self) -> Literal["lower", "higher"] | None:
        """It is "lower", unless a measure of the user's own stands as the loss."""
        return self._stated["better"]  # type: ignore[no-any-return]

    @property
    def period(self) -> float | None:
        """Errors are wrapped to within half of it."""
        return self._stated["period"]  # type: ignore[no-any-return]

    def trials(self, runs: int) -> Callable[[int], Trial] | None:
        """By position in the grid. None without listed hypotheses, and where the user's code would have to run."""
        if not (self.results.spec and self.results.candidates):
            return None
        trials = _recipe(self.results).problem.loss.trials(runs)
        return trials and (lambda position: trials(self.results.point(position)))

    @property
    def _stated(self) -> dict[str, Any]:
        return dict(self.results.recipe["loss"])


@dataclass(frozen=True)
class Holdout:
    """The rows of a [data] table that the truth draws from. More runs only resample them."""

    results: Results

    @property
    def table_rows(self) -> int:
        return len(self._scenario.table.labels)

    def drawn(self, position: int, runs: range) -> NDArray[np.intp]:
        """(runs, largest sample_size): rows of the table, or -1 past a run's size and where no class made the run."""
        return self._scenario.rows_drawn(self.results.point(position), runs)

    def class_sizes(self, position: int) -> list[float]:
        """The holdout rows that each truth component draws from. One with a law of its own has no end of them."""
        return self._scenario.class_sizes(self.results.point(position))

    @cached_property
    def _scenario(self) -> "TableScenario":
        scenario: TableScenario = _recipe(self.results).problem.scenario
        return scenario


def rules_of(results: Results) -> dict[str, str]:
    """The built-in rule of each decider that is one."""
    deciders = results.spec.get("deciders", {})
    return {name: decider["rule"] for name, decider in deciders.items() if "rule" in decider}


def size_axes(results: Results) -> set[str]:
    """The axes that `sample_size` is, or is made of."""
    from demsweep.spec.expressions import parse_expression

    given = results.spec.get("sample_size", [])
    texts = [size for size in (given if isinstance(given, list) else [given]) if isinstance(size, str)]
    return {name for text in texts for name in parse_expression(text, results.grid_names, "sample_size").names}


def _recipe(results: Results) -> "Recipe":
    from demsweep.recipe import load_recipe  # most questions need none of it, and it is slow to load

    return load_recipe(results.cube.store, results.cube.manifest)
