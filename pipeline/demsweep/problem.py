"""A spec with its table and code, from which any grid point's laws, deciders and distance can be built.

Each part is cached under the axes that its expressions mention. Points that agree on those get the same object.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any

from demsweep.deciders.baselines import BASELINES, Baseline, baseline
from demsweep.deciders.custom import drawn_training, estimator_decider, function_decider
from demsweep.deciders.evidence import Candidates, Decider
from demsweep.deciders.options import Options, position
from demsweep.deciders.rules import RULES
from demsweep.distances import Ground, Metric
from demsweep.draws import Truth
from demsweep.errors import InputError, suggest
from demsweep.laws.base import Family, Mixed
from demsweep.laws.build import Simulators, build_family, checked_weights
from demsweep.laws.split import Split, split_table
from demsweep.losses import Gauge
from demsweep.randomness import power_of_two_below
from demsweep.spec.expressions import Expression
from demsweep.spec.model import ComponentSpec, Spec
from demsweep.spec.values import Point, names_in, resolve, whole_number
from demsweep.usercode.bundle import Bundle

if TYPE_CHECKING:
    from demsweep.tables import Labelled

MAX_SAMPLE_SIZE = 1_000_000
MAX_REFERENCES = 1000


@dataclass(frozen=True)
class Part:
    """Something that can be built at any grid point."""

    axes: tuple[str, ...]
    _build: Callable[[tuple[float, ...]], Any]

    def __call__(self, point: Point) -> Any:
        return self._build(tuple(point[name] for name in self.axes))


@dataclass(frozen=True)
class _Formula:
    expression: Expression

    def __call__(self, t: Any) -> Any:
        return self.expression.over({"t": t})


class Problem:
    def __init__(self, spec: Spec, table: "Labelled | None", bundles: Mapping[str, Bundle]) -> None:
        self.spec, self.table, self.bundles = spec, table, bundles
        self._simulators = Simulators(bundles, spec.time_limit)
        self._classes = table.classes if table else ()
        withheld = {position(it, self._classes, "data.withhold") for it in spec.data.withhold} if spec.data else set()
        self._known = [index for index in range(len(self._classes)) if index not in withheld]
        self.names = tuple(spec.hypotheses) or tuple(self._classes[index] for index in self._known)
        if not self.names:
            raise InputError("data.withhold: no class is left for the deciders. Withhold fewer.")
        self.components = spec.truth or {
            name: ComponentSpec(1 / len(self.names), hypothesis=(name,)) for name in self.names
        }
        self.right = [self._right_answers(name, it) for name, it in self.components.items()]

        self.split = self._part(self._split, spec.data)
        self._hypotheses = [self._part(partial(self._hypothesis, name), self._template(name)) for name in self.names]
        self.candidates = self._part(self._candidates, *self._hypotheses)
        self.makers = [self._maker(name, it) for name, it in self.components.items()]
        self.weights = self._part(self._weights, tuple(it.weight for it in self.components.values()))
        self.noises = self._part(self._noises, tuple(it.noise for it in self.components.values()))
        self.sizes = self._part(self._sizes, spec.sample_size)
        self.run_weights = self._part(self._run_weights, self.sizes, spec.run_weight)
        whole = (self.weights, *self.makers) if spec.distance.truth == "mixture" else ()
        self.gauge = self._part(self._gauge, replace(spec.distance, f=None), *whole)
        self.deciders = {name: self._decider(name) for name in spec.deciders}

    def truth(self, point: Point) -> Truth:
        families = tuple(maker(point) for maker in self.makers)
        return Truth(families, self.weights(point), self.noises(point), self.sizes(point))

    def treatment(self, name: str) -> str:
        """How this decider's composite hypotheses are represented: as it represents them, if that is known."""
        decider = self.spec.deciders[name]
        own = {"glrt": "most-likely", "bayes": "prior-mixture"}.get(decider.target) if decider.kind == "rule" else None
        return decider.composite or own or self.spec.distance.composite

    @property
    def mixes_members(self) -> bool:
        return any(self.treatment(name) == "prior-mixture" for name in self.spec.deciders)

    def is_batched(self, name: str) -> bool:
        return self.spec.deciders[name].kind != "rule" and not self.spec.deciders[name].per_run

    def longest_step(self, point: Point, *, measuring: bool) -> int:
        """The most runs to hold in memory at once."""
        size = max(self.sizes(point))
        if measuring:
            gauge = self.gauge(point)
            size = max(size, gauge.truth_size(size) or 0, gauge.references * (gauge.decided_size(size) or 0))
        return power_of_two_below(2**21 / size / self.candidates(point).families[0].dimensions, 1, 2**20)

    def time_limit(self, name: str) -> float:
        return self.spec.deciders[name].time_limit or self.spec.time_limit

    def class_of(self, name: str) -> int | None:
        """The class of the table that a truth component draws from, if it does."""
        component = self.components[name]
        if self.table is None or component.family is not None:
            return None
        return position(component.hypothesis[0], self._classes, f"truth.{name}")

    @cached_property
    def categorical(self) -> tuple[int, ...]:
        return tuple(sorted({*self.spec.distance.categorical, *(self.table.categorical if self.table else ())}))

    def _part(self, build: Callable[[Point], Any], *inputs: Any) -> Part:
        mentioned = {name for it in inputs for name in (it.axes if isinstance(it, Part) else names_in(it))}
        axes = tuple(name for name in self.spec.grid if name in mentioned)
        return Part(axes, lru_cache(maxsize=2048)(lambda values: build(dict(zip(axes, values, strict=True)))))

    def _right_answers(self, name: str, component: ComponentSpec) -> list[int]:
        if component.family is None and not component.hypothesis:
            raise InputError(f"truth.{name}: give it a law, or name a hypothesis.")
        try:
            found = [position(it, self._classes or self.names, f"truth.{name}") for it in component.hypothesis]
        except InputError as error:
            raise InputError(f'{error} A component that is no hypothesis needs a law = "...".') from None
        return [self._known.index(it) for it in found if it in self._known] if self.table else found

    def _template(self, name: str) -> Any:
        return self.spec.hypotheses.get(name) or self.spec.data

    def _split(self, point: Point) -> Split:
        assert self.table
        assert self.spec.data
        return split_table(
            self.table, self._known, resolve(self.spec.data.holdout, point), self.spec.data.scale, self.spec.seed
        )

    def _hypothesis(self, name: str, point: Point) -> Family:
        if self.table:
            return Family((self.split(point).reference[self._classes.index(name)],))
        return build_family(self.spec.hypotheses[name], point, self._simulators)

    def _candidates(self, point: Point) -> Candidates:
        return Candidates(self.names, tuple(part(point) for part in self._hypotheses))

    def _maker(self, name: str, component: ComponentSpec) -> Part:
        label, family = self.class_of(name), component.family
        if family is None and label is None:
            index = position(component.hypothesis[0], self.names, f"truth.{name}")
            if not component.at:
                return self._hypotheses[index]
            family = self.spec.hypotheses[self.names[index]]
        unknown = [it.name for it in family.unknown] if family else []
        for key, value in component.at.items():
            if key not in unknown or not isinstance(value, float | Expression):
                raise InputError(
                    f"truth.{name}.at.{key}: give a number for an unknown of the law. {suggest(key, unknown)}"
                )
        if family is None:
            return self._part(lambda point: Family((self.split(point).holdout[label],)), self.split)
        return self._part(
            lambda point: build_family(family, {**point, **resolve(component.at, point)}, self._simulators),
            family,
            component.at,
        )

    def _weights(self, point: Point) -> tuple[float, ...]:
        return checked_weights([resolve(it.weight, point) for it in self.components.values()], "truth.*.weight")

    def _noises(self, point: Point) -> tuple[float, ...]:
        noises = tuple(resolve(it.noise, point) for it in self.components.values())
        for name, noise in zip(self.components, noises, strict=True):
            if not 0 <= noise < 1e150:
                raise InputError(f"truth.{name}.noise: {noise:g} is no standard deviation. Use 0 or more.")
        return noises

    def _sizes(self, point: Point) -> tuple[int, ...]:
        return tuple(
            whole_number(it, "sample_size", 1, MAX_SAMPLE_SIZE) for it in resolve(self.spec.sample_size, point)
        )

    def _run_weights(self, point: Point) -> tuple[float, ...]:
        given = 1.0 if self.spec.run_weight is None else self.spec.run_weight
        weights = tuple(resolve(given, {**point, "sample_size": size}) for size in self.sizes(point))
        if not all(1e-100 < weight < 1e100 for weight in weights):
            raise InputError(f"run_weight: it comes to {weights[:8]}. Keep it between 1e-100 and 1e100.")
        return weights

    def _gauge(self, point: Point) -> Gauge:
        it = self.spec.distance
        scales, cov, mismatch, order = resolve((it.scales, it.cov, it.mismatch, it.order), point)
        try:
            plain = scales is None and cov is None and not self.categorical
            ground = None if plain else Ground(scales, cov, self.categorical, mismatch)
            metric = Metric(it.metric, order, ground, it.unequal, _Formula(it.f) if it.f else None)
        except InputError as error:
            raise InputError(f"distance: {error}") from None
        whole = None
        if it.truth == "mixture":
            whole = Mixed(tuple(maker(point).prior_mixture for maker in self.makers), self.weights(point))
        references = whole_number(resolve(it.references, point), "distance.references", 1, MAX_REFERENCES)
        estimate = None
        if it.estimate is not None:
            estimate = whole_number(resolve(it.estimate, point), "distance.estimate", 1, MAX_SAMPLE_SIZE)
        return Gauge(metric, it.truth, it.decided, references, it.form, estimate, whole)

    def _decider(self, name: str) -> Part:
        spec = self.spec.deciders[name]

        def options(point: Point) -> Options:
            return Options(name, spec.path, spec.target, resolve(spec.parameters, point), self.candidates(point))

        def told_the_truth(point: Point) -> Baseline:
            return baseline(options(point), [maker(point) for maker in self.makers], self.right)

        def estimator(point: Point) -> Decider:
            size = whole_number(resolve(spec.training_size, point), f"{spec.path}.training_size", 1, 10**7)

            def training() -> Any:
                return (
                    self.split(point).training
                    if self.table
                    else drawn_training(self.candidates(point), size, self.spec.seed)
                )

            return estimator_decider(
                spec, resolve(spec.parameters, point), self.bundles[spec.path], self.time_limit(name), training
            )

        def function(point: Point) -> Decider:
            return function_decider(
                name, spec, resolve(spec.parameters, point), self.bundles[spec.path], self.time_limit(name)
            )

        if spec.kind == "call":
            return self._part(function, spec)
        if spec.kind == "estimator":
            return self._part(estimator, spec, self.candidates)
        if spec.target in BASELINES:
            return self._part(told_the_truth, spec, self.candidates, *self.makers)
        if spec.target not in RULES:
            raise InputError(
                f"{spec.path}.rule: {spec.target!r} is not known. {suggest(spec.target, [*RULES, *BASELINES])}"
            )
        return self._part(lambda point: RULES[spec.target](options(point)), spec, self.candidates)
