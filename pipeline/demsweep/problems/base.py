"""What a sweep asks of a problem."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple

from numpy.typing import NDArray

from demsweep.deciders.calibration import Cut
from demsweep.deciders.setting import S, Setting
from demsweep.errors import InputError, SweepError
from demsweep.losses.base import Loss
from demsweep.parts import CachedByAxes, check_everywhere, part
from demsweep.problems.schema import Schema
from demsweep.spec.grid import RESERVED
from demsweep.spec.values import Point, resolve
from demsweep.usercode.answers import OutputContract

Values = dict[str, NDArray[Any]]
"""By variable. One that is left out holds its fill value."""

OWN_VARIABLES = frozenset(
    {"coordinate", "decision_value", "entry", "failed", "near_threshold", "threshold_swing", "truth_value"}
)
# An output is asked for by its name, as a measure is.
_MEASURES = frozenset(
    {"auc", "bias", "confusion", "coverage", "detection", "empirical_se", "error_rate", "failure_rate", "false_alarm"}
    | {"log_loss", "model_se", "rejection", "rmse", "roc", "squared_loss", "youden", "ci_low", "ci_high"}
)


@dataclass(frozen=True)
class Findings:
    """What has been learnt by running the user's code, and is kept in the cube."""

    schema: Schema = field(default_factory=Schema)
    thresholds: Mapping[str, Any] = field(default_factory=dict)
    """By decider, as in FORMAT.md."""


class Request(NamedTuple):
    point: Point
    decider: str | None
    """None for what the deciders share."""
    runs: range
    stored: Values = {}  # noqa: RUF012 - never altered
    """For measuring, what was decided on these runs."""


class Cells(NamedTuple):
    """The answer to a request, for exactly its runs."""

    values: Values
    schema: Schema | None = None
    """What the code returned. A world's `component` and `decision` index the names in it."""
    errors: Mapping[int, str] = {}
    """Of the failed runs that `on_error` keeps."""


Results = Iterator[tuple[int, Cells | Exception]]
"""With the position of the request. One that another's failure has cut short is left out, and may be asked again."""


class Layout(NamedTuple):
    """What a cube must hold for a problem."""

    labels: dict[str, list[Any]]
    right: list[list[int]]
    """For each of the truth's names, the hypotheses that are right."""
    shared: dict[str, str | None]
    """The variables that deciders share, each with its last dimension."""
    own: dict[str, tuple[str | None, list[str]]]
    """The others, each with its last dimension and the deciders that have it."""


class Problem(ABC, Generic[S]):
    loss: Loss
    measures_as_it_decides: bool
    """If not, losses are computed from the stored decisions, and a new distance calls no decider."""

    def __init__(self, scenario: S, findings: Findings) -> None:
        self.scenario, self.spec, self.findings = scenario, scenario.spec, findings

    @abstractmethod
    def decide(self, requests: Sequence[Request], runs: range, *, scores: bool) -> Results:
        """`runs` holds those of every request. Work on them is shared."""

    @abstractmethod
    def measure(self, requests: Sequence[Request], runs: range) -> Results: ...

    @abstractmethod
    def batch_of(self, point: Point, decider: str | None, run: int) -> range:
        """The runs that cannot be decided without this one."""

    @abstractmethod
    def longest_step(self, point: Point, *, measuring: bool) -> int:
        """The most runs to hold in memory at once."""

    @abstractmethod
    def calibration_axes(self, decider: str) -> tuple[str, ...]:
        """Those on which a statistic's threshold depends."""

    @abstractmethod
    def calibrate(self, decider: str, point: Point) -> dict[int, Cut]: ...

    @abstractmethod
    def layout(self) -> Layout:
        """But for outputs and failures, which all problems have alike."""

    @abstractmethod
    def sides(self, decider: str) -> tuple[str, str]:
        """A statistic's decisions below and above its threshold."""

    def check(self) -> None:
        """Refuse what is wrong at any grid point, without calling a world or a decider."""
        self.scenario.check()
        for name, setting in self.settings.items():
            if (threshold := setting.spec.threshold) is None:
                continue
            checked = setting.cuts if threshold.alpha is None else part(self.spec.grid, setting.calibration, threshold)
            check_everywhere(self.spec.grid, checked, checked)
            if "statistic" in self.spec.grid:
                raise InputError(f"grid.statistic: the values of {name!r} are stored under that name. Rename the axis.")

    @property
    def plain(self) -> "Problem[S]":
        """The problem as it is without rare sampling."""
        return self

    @cached_property
    def calibrated(self) -> list[str]:
        """The deciders whose thresholds the cube keeps."""
        return [name for name, spec in self.spec.deciders.items() if spec.is_calibrated]

    @cached_property
    def tests(self) -> list[str]:
        """The deciders that have two decisions, a statistic, and a threshold between them."""
        return [name for name, spec in self.spec.deciders.items() if spec.threshold]

    def variables_of(self, decider: str) -> tuple[str, ...]:
        """Beside those of the layout."""
        has_error = decider in self.calibrated and decider in self.tests
        return *self.outputs_of(decider), *(["near_threshold", "threshold_swing"] if has_error else [])

    def outputs_of(self, decider: str) -> tuple[str, ...]:
        own = self.findings.schema.outputs.get(decider, ())
        return (*own, *(["statistic"] if decider in self.tests else []), *self.loss.outputs)

    @cached_property
    def settings(self) -> dict[str, Setting[S]]:
        taken = RESERVED | OWN_VARIABLES | _MEASURES | {*self.spec.grid, *self.loss.outputs}
        return {
            name: Setting(
                name,
                self.scenario,
                OutputContract(
                    self.spec.records_errors,
                    self.findings.schema.outputs.get(name),
                    taken | {"statistic"} if spec.threshold else taken,
                ),
                self._cuts(name),
                name in self.findings.thresholds,
            )
            for name, spec in self.spec.deciders.items()
        }

    def _cuts(self, name: str) -> CachedByAxes[dict[int, Cut]]:
        threshold = self.spec.deciders[name].threshold
        if threshold.alpha is None if threshold else name not in self.findings.thresholds:
            level = threshold.level if threshold else None
            return part(self.spec.grid, lambda point: {0: Cut(resolve(level, point))}, level)
        table = self.findings.thresholds.get(name, {"axes": [], "found": {}})

        def stored(point: Point) -> dict[int, Cut]:
            key = threshold_key(table["axes"], point)
            if key not in table["found"]:
                reason = table.get("errors", {}).get(key, "the sweep has not come so far")
                raise SweepError(f"its threshold is not calibrated: {reason}")
            return {cut["size"]: Cut(**{k: v for k, v in cut.items() if k != "size"}) for cut in table["found"][key]}

        return part(self.spec.grid, stored, also=table["axes"])

    def cell(self, point: Point, decider: str, runs: range) -> Cells:
        """Decide and measure some runs of one decider, apart from any sweep. Raises what they raise."""
        whole = range(self.batch_of(point, decider, runs[0]).start, self.batch_of(point, decider, runs[-1]).stop)
        cells = _only(self.decide([Request(point, decider, runs)], whole, scores=True))
        if self.measures_as_it_decides:
            return cells
        measured = _only(self.measure([Request(point, decider, runs, cells.values)], runs))
        return cells._replace(values=cells.values | measured.values)


def threshold_key(axes: Sequence[str], point: Point) -> str:
    return json.dumps([point[name] for name in axes])


def _only(results: Results) -> Cells:
    ((_, result),) = results
    if isinstance(result, Exception):
        raise result
    return result
