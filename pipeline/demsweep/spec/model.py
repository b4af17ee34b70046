"""A parsed spec. Fields that are left out of comparisons are those on which no stored cell depends."""

from dataclasses import dataclass, field
from typing import Any

from demsweep.spec.expressions import Expression
from demsweep.spec.rows import Grid
from demsweep.spec.values import Choice, Number, Record, walk

TREATMENTS = ("most-likely", "prior-mixture", "prior-mean", "members-mean")


@dataclass(frozen=True)
class LawSpec:
    path: str = field(compare=False, repr=False)
    law: str
    parameters: Record = field(default_factory=Record)
    parts: tuple[tuple[Number, "LawSpec"], ...] = ()
    """A mixture's weights and laws."""
    call: str | None = field(default=None, compare=False, repr=False)
    """A simulator. Its code is compared, not its address."""
    dimensions: Number = 1.0
    choice: Choice | None = None
    """The laws among which an axis of names chooses."""

    @property
    def target(self) -> str:
        return str(self.call)


@dataclass(frozen=True)
class UnknownSpec:
    """A parameter that a composite hypothesis leaves open: listed members, a range, or a prior."""

    path: str = field(compare=False, repr=False)
    name: str
    members: tuple[Number, ...] = ()
    weights: tuple[Number, ...] = ()
    bounds: tuple[Number, Number] | None = None
    prior: LawSpec | None = None
    nodes: int = 0
    continuous: bool = False


@dataclass(frozen=True)
class FamilySpec:
    law: LawSpec
    unknown: tuple[UnknownSpec, ...] = ()


@dataclass(frozen=True)
class ComponentSpec:
    weight: Number
    noise: Number = 0.0
    family: FamilySpec | None = None
    hypothesis: tuple[str, ...] = ()
    """The right answers. Without a law of its own, the component takes that of the first."""
    at: Record = field(default_factory=Record)


@dataclass(frozen=True)
class DataSpec:
    table: str = field(compare=False)
    label: str = field(compare=False)
    columns: tuple[str, ...] = field(compare=False)
    ignore: tuple[str, ...] = field(compare=False)
    categorical: tuple[str, ...] = field(compare=False)
    holdout: Number
    scale: str
    withhold: tuple[str, ...]
    class_rows: int | None
    """The most reference rows that stand for a class in distances. None leaves it to the table's size."""
    reading: Record = field(compare=False)
    """The options that say how the file was saved."""


@dataclass(frozen=True)
class FunctionSpec:
    """A world, or the user's own loss. Its code is compared, not its address."""

    path: str = field(compare=False, repr=False)
    target: str = field(compare=False, repr=False)
    parameters: Record
    takes: tuple[str, ...] = ()
    """The axes that reach it by name."""
    batched: bool = False
    """Whether it makes, or judges, many runs at once."""
    optional: tuple[str, ...] = field(default=(), compare=False, repr=False)
    """The parameters that have a default, which a test's null may set."""


@dataclass(frozen=True)
class MeasureSpec:
    """One of the user's own measures. Its code is compared, not its address."""

    path: str = field(compare=False, repr=False)
    target: str = field(compare=False, repr=False)
    parameters: Record
    dims: tuple[str, ...]
    per_run: bool
    label: str | None = field(compare=False, repr=False)
    root: bool = field(compare=False, repr=False)
    """Whether the measure is the root of the mean."""
    better: str | None = field(compare=False, repr=False)
    """lower or higher. Without it, a difference gets no verdict."""
    takes: tuple[str, ...] = ()
    """The axes that reach it by name."""
    needs: tuple[str, ...] = ()
    """The outputs without which it has no value."""
    may_take: tuple[str, ...] = ()
    """Its parameters that have a default, and get an output of their name if there is one."""
    batched: bool = False


@dataclass(frozen=True)
class ThresholdSpec:
    """When a statistic decides against the null: at a given `level`, or as often as `alpha` under the null."""

    null: Any
    """A hypothesis's name. In a world, a value of the truth, or a Record of axis values, or None."""
    alpha: Number | None
    level: Number | None
    calibration_runs: int | None


@dataclass(frozen=True)
class TrainingSpec:
    """How a decider learns its model, from runs of its own."""

    fit: FunctionSpec
    """A function of the data and the truth, or an estimator."""
    runs: Number
    at: Record
    """The values that stand in for those of some axes, or of the world's parameters."""


@dataclass(frozen=True)
class DeciderSpec:
    path: str = field(compare=False, repr=False)
    kind: str
    """rule, call, estimator or statistic."""
    target: str
    parameters: Record
    composite: str | None = None
    per_run: bool = False
    training_size: Number = 1000.0
    whole_run: bool = False
    """An estimator sees a run's points side by side, as one row."""
    threshold: ThresholdSpec | None = None
    training: TrainingSpec | None = None
    takes: tuple[str, ...] = ()
    """In a world, the axes that reach it by name."""
    time_limit: float | None = field(default=None, compare=False, repr=False)
    title: str | None = field(default=None, compare=False, repr=False)

    @property
    def can_be_tried(self) -> bool:
        """Whether it is the user's code, and needs no fitting in the process that asks it."""
        return self.kind in ("call", "statistic") or self.training is not None

    @property
    def is_calibrated(self) -> bool:
        return self.threshold is not None and self.threshold.alpha is not None


@dataclass(frozen=True)
class DistanceSpec:
    metric: str | None
    """None for the user's own loss, and in a world whose truth is to settle it."""
    order: Number
    truth: str
    decided: str
    references: Number
    form: str
    composite: str
    estimate: Number | None
    unequal: str
    f: Expression | None
    scales: Any
    cov: Any
    categorical: tuple[int, ...]
    mismatch: Number
    floor: bool | None = field(compare=False)
    cutoff: Number | None
    own: FunctionSpec | None
    period: float | None
    """In a world, what every error is wrapped by."""

    @property
    def uses_sets(self) -> bool:
        return "data" in (self.truth, self.decided) or self.estimate is not None


TARGETS = ("target_stderr", "target_relative_error", "target_errors", "target_verdict")


@dataclass(frozen=True)
class Spec:
    runs: int
    seed: int
    sample_size: tuple[Number, ...]
    """Each run takes one of these, all with equal chance."""
    run_weight: Number | None
    grid: Grid
    axis_titles: dict[str, str]
    world: FunctionSpec | None
    hypotheses: dict[str, FamilySpec]
    data: DataSpec | None
    truth: dict[str, ComponentSpec]
    """Empty stands for every hypothesis, with equal weights."""
    deciders: dict[str, DeciderSpec]
    distance: DistanceSpec
    measures: dict[str, MeasureSpec]
    dims: tuple[str, ...]
    """The names of the dimensions of a truth and a decision that bring none."""
    scores: bool | None
    target_stderr: float | None
    max_runs: int
    block_runs: int | None
    time_limit: float
    records_errors: bool
    is_rare: bool
    target_relative_error: float | None
    target_errors: int | None
    target_verdict: float | None
    indifference: float | None
    """A lead in `target_measure` that a race need not tell from none. It is given just where `target_verdict` is."""
    target_measure: str
    unrepeatable: tuple[str, ...]
    """The deciders and other code whose stored runs are not expected to come out the same again."""

    @property
    def draws_repeat(self) -> bool:
        return not ({"world", "simulators"} - self.deciders.keys()).intersection(self.unrepeatable)

    @property
    def has_target(self) -> bool:
        """Whether the results so far decide how many runs each decider gets at each grid point."""
        return self.is_rare or bool(self.targets)

    @property
    def targets(self) -> list[str]:
        """The keys that say when a decider may stop."""
        return [key for key in TARGETS if getattr(self, key) is not None]

    @property
    def is_open_ended(self) -> bool:
        """Whether a few grid points may need vastly more runs than the others."""
        return any(key != "target_stderr" for key in self.targets)

    @property
    def named_dims(self) -> set[str]:
        """The dimensions that it names, of the truth or of a measure."""
        return set(self.dims).union(*(measure.dims for measure in self.measures.values()))

    @property
    def on_batches(self) -> bool:
        """Whether deciders and measures are called on many runs at once, unless they ask for one at a time."""
        return self.world is None or self.world.batched

    @property
    def scenario(self) -> str:
        return "world" if self.world else "table" if self.data else "hypotheses"

    @property
    def code_owners(self) -> list["CodeOwner"]:
        """The parts that run the user's code."""
        laws = [law for law in walk((self.hypotheses, self.truth)) if isinstance(law, LawSpec) and law.call is not None]
        deciders = [decider for decider in self.deciders.values() if decider.kind != "rule"]
        return [*laws, *filter(None, [self.world, self.distance.own]), *deciders, *self.measures.values()]

    @property
    def typed_axes(self) -> set[str]:
        """The axes on which the user's code can tell an int from a float."""
        owners = [*self.code_owners, *(each.training.fit for each in self.deciders.values() if each.training)]
        parts = [part for owner in owners for part in walk(owner.parameters) if isinstance(part, Expression)]
        by_name = {name for owner in owners if not isinstance(owner, LawSpec) for name in owner.takes}
        return by_name.union(*(part.names for part in parts if part.is_integral(part.names)))

    @property
    def continuous_unknowns(self) -> list[UnknownSpec]:
        parts = walk((self.hypotheses, self.truth))
        return [unknown for unknown in parts if isinstance(unknown, UnknownSpec) and unknown.continuous]

    @property
    def unknown_names(self) -> list[str]:
        return sorted({unknown.name for family in self.hypotheses.values() for unknown in family.unknown})


CodeOwner = LawSpec | FunctionSpec | DeciderSpec | MeasureSpec
