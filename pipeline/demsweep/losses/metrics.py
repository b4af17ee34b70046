"""The metrics of `distances`, between a world's truths and decisions.

A *world* is the user's function that makes each run's data and truth. `MetricLoss` turns the spec's [distance] into a
`Metric` at each grid point, and `_ByMetric` applies that to some runs. `Mismatch` also works among hypotheses, where it
is a table of 0s and 1s.
"""

from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.distances import METRICS, BadRun, Ground, Metric, between_runs
from demsweep.errors import InputError
from demsweep.laws.base import Floats
from demsweep.losses.base import Loss, ValueLoss
from demsweep.losses.elements import Entries, as_points, for_metric, nearest_turn
from demsweep.parts import CachedByAxes, cached_by_axes, check_everywhere, points
from demsweep.record.batches import describe_value
from demsweep.record.sorting import UniformRuns
from demsweep.spec.expressions import Expression
from demsweep.spec.values import Choice, Number, Point, names_in, resolve
from demsweep.trials import Trial
from demsweep.usercode.loading import Code

_NO_DEFAULT = (
    "which has no default distance. Return named numbers as a pandas Series, or say how to judge a decision with "
    "[measures] or a loss of your own."
)


@dataclass(frozen=True)
class _Formula:
    """The spec's expression in `t` as the function f of an f-divergence.

    Unlike a lambda, it can be pickled and hashed.
    """

    expression: Expression

    def __call__(self, t: Any) -> Any:
        return self.expression.over({"t": t})


@dataclass(frozen=True)
class _ByMetric:
    """The `ValueLoss` of a metric. With a `period`, decisions are first wrapped to lie nearest to their truths."""

    metric: Metric
    is_by_element: bool
    period: float | None

    def __call__(
        self, codes: list[Code], runs: Iterable[int], truth: UniformRuns, decision: UniformRuns
    ) -> dict[str, Floats]:
        if self.is_by_element and isinstance(truth.original[0], Set | Mapping):
            raise BadRun(f"{describe_value(truth.original[0])}, {_NO_DEFAULT}", 0, "truth")
        truths: Entries
        decisions: Entries
        if self.is_by_element and truth.stack is not None and decision.stack is not None:
            truths, decisions = as_points(truth.stack, decision.stack)
        else:
            truths, decisions = for_metric(truth, decision, self.metric.name)
        if self.period is not None:
            decisions = nearest_turn(truths, decisions, self.period)
        if self.is_by_element and (wrong := _few_wrong(truths, decisions)) is not None:
            distances = np.zeros(len(truths))
            if len(wrong):
                true, decided = np.asarray(truths)[wrong], np.asarray(decisions)[wrong]
                distances[wrong] = between_runs(true, decided, self.metric)["distance"]
            return {"distance": distances}
        return between_runs(truths, decisions, self.metric)


def _few_wrong(truths: Any, decisions: Any) -> NDArray[np.intp] | None:
    """The runs whose decision differs from the truth, if both are arrays of integers and few differ; else None.

    Only those runs need measuring, which saves time for a decoder that is nearly always right.
    """
    are_whole = all(type(side) is np.ndarray and side.dtype.kind in "bi" for side in (truths, decisions))
    if not are_whole or truths.shape != decisions.shape or not truths.size:
        return None
    if not len(elements := np.flatnonzero(truths != decisions)):
        return elements
    return np.unique(elements // truths[0].size) if len(elements) < len(truths) / 4 else None


class MetricLoss(Loss):
    """A metric of `distances.METRICS` as the loss."""

    @property
    def outputs(self) -> tuple[str, ...]:
        return METRICS[str(self.metric)].outputs

    @property
    def needs_finite(self) -> bool:
        return not self.is_by_names

    @property
    def is_by_element(self) -> bool:
        """Whether an array is one point, whatever its shape. A metric that the spec names reads a matrix as a set."""
        return self.spec.metric is None and self.metric == "wasserstein"

    @property
    def phrase(self) -> str:
        options = ""
        if self.spec.cutoff is not None:
            options = f" of order {number_text(self.spec.order)}, cut off at {number_text(self.spec.cutoff)},"
        return f"{self.metric} distance{options} from the truth to the decision"

    @property
    def bounds(self) -> tuple[float, float]:
        everywhere = points(self.scenario.spec.grid, names_in(self.spec.cutoff))
        return 0.0, max(METRICS[str(self.metric)].bound(self.metric_at(point)) for point in everywhere)

    @cached_property
    def metric_at(self) -> CachedByAxes[Metric]:
        return cached_by_axes(
            self.scenario.spec.grid, self._metric, replace(self.spec, f=None, references=1.0, estimate=None)
        )

    @cached_property
    def between_values(self) -> CachedByAxes[ValueLoss]:
        def build(point: Point) -> ValueLoss:
            return _ByMetric(self.metric_at(point), self.is_by_element, self.spec.period)

        return cached_by_axes(self.scenario.spec.grid, build, self.metric_at)

    def check_choices(self) -> None:
        check_everywhere(self.scenario.spec.grid, self.table)

    def _metric(self, point: Point) -> Metric:
        spec = self.spec
        scales, cov, mismatch, order, cutoff = resolve(
            (spec.scales, spec.cov, spec.mismatch, spec.order, spec.cutoff), point
        )
        categorical = tuple(sorted({*spec.categorical, *getattr(self.scenario, "categorical", ())}))
        try:
            plain = scales is None and cov is None and not categorical
            ground = None if plain else Ground(scales, cov, categorical, mismatch)
            return Metric(str(self.metric), order, ground, spec.unequal, _Formula(spec.f) if spec.f else None, cutoff)
        except InputError as error:
            raise InputError(f"distance: {error}") from None


class Mismatch(MetricLoss):
    """0 for a right answer, and 1 for any other."""

    @property
    def is_by_names(self) -> bool:
        return True

    @property
    def phrase(self) -> str:
        return "mismatch of the truth and the decision (0 if right, 1 if wrong)"

    @cached_property
    def table(self) -> Callable[[Point], Floats]:
        hypotheses = np.arange(len(self.mixture.names))
        wrong = np.array([~np.isin(hypotheses, answers) for answers in self.mixture.right], float)
        return lambda point: wrong

    def trials(self, runs: int) -> Callable[[Point], Trial] | None:
        def trial(point: Point) -> Trial:
            weights = np.array(self.mixture.weights(point))
            table = self.table(point)[possible := np.flatnonzero(weights)]
            return Trial(table[..., None], weights[possible], possible, table.ravel())

        return trial


def number_text(number: Number) -> str:
    """A number of the spec in words, also if it varies over the grid."""
    if isinstance(number, Choice):
        return f"set by {number.axis}"
    return number.text if isinstance(number, Expression) else f"{number:g}"
