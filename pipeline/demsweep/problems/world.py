"""Deciders in a world, whose truths and decisions may be anything."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from demsweep.deciders.calibration import Cut, calibrated
from demsweep.errors import InputError, suggest
from demsweep.losses import LOSSES
from demsweep.parts import check_everywhere, parameters_of, part
from demsweep.problems import judging
from demsweep.problems.base import Findings, Layout, Problem, Request, Results
from demsweep.problems.columns import name_of
from demsweep.problems.judging import DeciderCall, Storing
from demsweep.problems.schema import ValueKind
from demsweep.rare.particles import Floats, Particles
from demsweep.rare.tails import search_tail
from demsweep.scenarios.world import WorldScenario
from demsweep.spec.values import Point, Record, holds_names, resolve, shown
from demsweep.usercode import sandbox
from demsweep.usercode.calls import Call
from demsweep.usercode.worlds import World, page_of

_LONGEST_STEP = 2**14
_FIRST_DECIDER = 2
"""In a trip, the world's bundle comes first, and then the loss's."""


class InAWorld(Problem[WorldScenario]):
    measures_as_it_decides = True

    def __init__(self, scenario: WorldScenario, findings: Findings) -> None:
        super().__init__(scenario, findings)
        distance = self.spec.distance
        metric = None if distance.own else distance.metric or findings.schema.metric or "wasserstein"
        self.loss = LOSSES[metric](scenario, metric)
        self.parameters = {name: parameters_of(self.spec.grid, spec) for name, spec in self.spec.deciders.items()}

    def check(self) -> None:
        super().check()
        for own in (self.loss.between_values, *self.parameters.values()):
            check_everywhere(self.spec.grid, own, own)
        for spec in self.spec.deciders.values():
            if spec.threshold and isinstance(spec.threshold.null, Record):
                self._check_null(spec.threshold.null, f"{spec.path}.null")

    @property
    def idle_axes(self) -> list[str]:
        """Those that nothing takes."""
        parts = (self.loss.between_values, part(self.spec.grid, dict, self.spec.deciders), *self.parameters.values())
        taken = self.scenario.axes.union(*(own.axes for own in parts))
        return [name for name in self.spec.grid if name not in taken]

    def decide(self, requests: Sequence[Request], runs: range, *, scores: bool) -> Results:
        sharing = defaultdict(list)
        for index, request in enumerate(requests):
            sharing[self.scenario.parameters.key(request.point)].append(index)
        for indices in sharing.values():
            yield from self._judged({index: requests[index] for index in indices})

    def measure(self, requests: Sequence[Request], runs: range) -> Results:
        raise TypeError("A world's runs are measured as they are decided.")

    def batch_of(self, point: Point, decider: str | None, run: int) -> range:
        return page_of(run) if self.scenario.function.batched else range(run, run + 1)

    def longest_step(self, point: Point, *, measuring: bool) -> int:
        return _LONGEST_STEP

    def entrant(self, point: Point, name: str, runs: range, who: int = _FIRST_DECIDER) -> DeciderCall:
        """Without its loss and its threshold."""
        spec = self.spec.deciders[name]
        call = Call(spec.target, self.parameters[name](point), who)
        return DeciderCall(name, call, spec.per_run, self.settings[name].terms, runs)

    def call_in_sandbox(self, deciders: Sequence[str], function: Any, *arguments: Any) -> Any:
        """`function(codes, *arguments)` in the sandbox, with the code of the world, the loss and these deciders."""
        own, settings = self.spec.distance.own, [self.settings[name] for name in deciders]
        first = [self.scenario.bundle, self.scenario.inputs.bundles[own.path] if own else self.scenario.bundle]
        bundles = [*first, *(setting.bundle for setting in settings)]
        limits = [self.spec.time_limit] * _FIRST_DECIDER + [setting.time_limit for setting in settings]
        try:
            return sandbox.call_together(bundles, limits, function, *arguments)
        except sandbox.Fault as fault:
            if fault.who < _FIRST_DECIDER:
                fault.args = (f"{('the world', 'the loss')[fault.who]} failed: {fault}",)
            raise

    def calibration_axes(self, decider: str) -> tuple[str, ...]:
        spec = self.spec.deciders[decider]
        fixed = spec.threshold.null if spec.threshold and isinstance(spec.threshold.null, Record) else {}
        return part(self.spec.grid, dict, spec, also=[*spec.takes, *self.scenario.axes.difference(fixed)]).axes

    def calibrate(self, decider: str, point: Point) -> dict[int, Cut]:
        alpha, runs = self.settings[decider].calibration(point)
        entrant = replace(self.entrant(point, decider, range(0)), null=self.null_truth(decider))
        world, threshold = self.null_world(decider, point), self.spec.deciders[decider].threshold
        given = threshold.calibration_runs if threshold else None

        def look(particles: Particles) -> Floats:
            seen = self.steered(world, entrant, particles)
            return seen[:, :1] if entrant.null is None else np.where(seen[:, 1:] == 0, seen[:, :1], np.nan)

        sample = partial(self.call_in_sandbox, [decider], judging.under_the_null, world, entrant, runs)
        return {0: calibrated(alpha, runs, given, sample, partial(search_tail, look, alpha, self.spec.seed, given))}

    def steered(self, world: World, entrant: DeciderCall, particles: Particles) -> Floats:
        """As `judging.steered` gives it."""
        strict = replace(entrant, terms=replace(entrant.terms, records_errors=False))
        return np.asarray(
            particles.apply("world", partial(self.call_in_sandbox, [entrant.name], judging.steered, world, strict))
        )

    def null_world(self, decider: str, point: Point) -> World:
        threshold = self.spec.deciders[decider].threshold
        fixed = resolve(threshold.null, point) if threshold and isinstance(threshold.null, Record) else {}
        world = self.scenario.at({**point, **fixed})
        others = {name: value for name, value in fixed.items() if name not in self.spec.grid}
        call = replace(world.call, parameters=Record({**world.call.parameters, **others}.items()))
        return replace(world, call=call, stream="calibration")

    def sides(self, decider: str) -> tuple[str, str]:
        return name_of(0, digits=self.findings.schema.digits), name_of(1, digits=self.findings.schema.digits)

    def layout(self) -> Layout:
        schema, everyone = self.findings.schema, list(self.spec.deciders)
        truth = schema.truth or ValueKind(None, None)
        kinds = {name: schema.decisions[name] for name in everyone if name in schema.decisions}
        # The numbers 0 and 1 are kept as names too only if the other side is a name.
        named = [n for n, kind in kinds.items() if kind.names and (truth.names or kind.booleans or kind.shape is None)]
        layout = Layout({}, [], {}, {"distance": (None, everyone)})
        if truth.names and (named or truth.booleans or truth.shape is None or schema.digits):
            layout.labels["truth"], layout.shared["component"] = _in_order(truth.names), None
        if named:
            layout.own["decision"] = None, named
        self._add_hypotheses(layout, {name: kinds[name] for name in named})
        if truth.shape is not None and not truth.booleans:
            layout.shared["truth_value"] = _last_dimension(layout, "coordinate", truth.shape)
        shapes = {name: kind.shape for name, kind in kinds.items() if kind.shape is not None and not kind.booleans}
        if shapes:
            shape = truth.shape if truth.shape in shapes.values() else min(shapes.values())
            last = _last_dimension(layout, "coordinate" if shape == truth.shape else "entry", shape or ())
            layout.own["decision_value"] = last, [name for name in shapes if shapes[name] == shape]
        return layout

    def _add_hypotheses(self, layout: Layout, kinds: dict[str, ValueKind]) -> None:
        truths, digits = layout.labels.get("truth", []), self.findings.schema.digits
        nulls = {self.null_truth(name) for name in kinds}
        # Where all that decide are tests of one null, False is right for that truth, and True for any other.
        null = name_of(*nulls, digits=digits) if len(nulls - {None}) == 1 == len(nulls) else None
        decided = {name for kind in kinds.values() for name in kind.names or ()}
        below, above = self.sides("")
        names = _in_order(decided.union(truths)) if null is None else [below, above]
        if names:
            layout.labels["hypothesis"] = names
        tested = {name_of(value, digits=digits) for value in nulls - {None}}
        for truth in truths:
            answers = [truth] if null is None else []
            if null is not None or (len(tested) == 1 and truth not in (below, above)):
                answers.append(below if truth in tested else above)
            layout.right.append([names.index(answer) for answer in answers if answer in names])

    def _judged(self, requests: dict[int, Request]) -> Results:
        """These requests share a world."""
        wanted = [request.runs for request in requests.values()]
        runs = range(min(own.start for own in wanted), max(own.stop for own in wanted))
        names = list(dict.fromkeys(request.decider for request in requests.values() if request.decider is not None))
        places: dict[int, int] = {}
        entrants: dict[str, tuple[int, DeciderCall]] = {}
        for index, (point, name, own, _) in requests.items():
            try:
                if name is not None:
                    entrant = self._complete(self.entrant(point, name, own, _FIRST_DECIDER + names.index(name)), point)
                    key = repr((name, entrant.call, entrant.cut, own, self.loss.between_values.key(point)))
                    places[index] = entrants.setdefault(key, (len(entrants), entrant))[0]
            except Exception as error:
                yield index, error
        asked = {index: request for index, request in requests.items() if index in places or request.decider is None}
        world, listed = self.scenario.at(next(iter(requests.values())).point), [e for _, e in entrants.values()]
        try:
            truth, cells = self.call_in_sandbox(names, judging.run_batch, world, runs, listed, self._storing)
        except sandbox.Fault as fault:
            yield from self._blamed(fault, asked, names)
            return
        for index, (_, name, own, _) in asked.items():
            part_of = slice(own.start - runs.start, own.stop - runs.start)
            shared = truth._replace(values={key: values[part_of] for key, values in truth.values.items()})
            yield index, shared if name is None else cells[places[index]]

    def _blamed(self, fault: sandbox.Fault, requests: dict[int, Request], names: list[str]) -> Results:
        suspects = {
            index: request
            for index, request in requests.items()
            if fault.who == 0 or request.decider in (names if fault.who == 1 else [names[fault.who - _FIRST_DECIDER]])
        }
        settings = {self._setting_of(request) for request in suspects.values()}
        if fault.who == 0 or len(settings) <= 1:
            yield from ((index, fault) for index in suspects)
            return
        # One function ran with several sets of parameters. Only those that fail alone are at fault.
        for setting in settings:
            yield from self._judged({i: own for i, own in suspects.items() if self._setting_of(own) == setting})

    def _setting_of(self, request: Request) -> Any:
        parameters = request.decider and self.parameters[request.decider].key(request.point)
        return request.decider, parameters, self.loss.between_values.key(request.point)

    def _complete(self, entrant: DeciderCall, point: Point) -> DeciderCall:
        setting = self.settings[entrant.name]
        return replace(
            entrant,
            loss=self.loss.between_values(point),
            cut=setting.cuts(point)[0] if setting.spec.threshold else None,
            null=None if self.spec.distance.own else self.null_truth(entrant.name),
        )

    def null_truth(self, decider: str) -> Any:
        threshold = self.spec.deciders[decider].threshold
        return None if threshold is None or isinstance(threshold.null, Record) else threshold.null

    @cached_property
    def _storing(self) -> Storing:
        return Storing(self.findings.schema.digits, are_sets=self.spec.distance.cutoff is not None)

    def _check_null(self, null: Record, path: str) -> None:
        known = [*self.scenario.axes, *self.scenario.function.parameters, *self.scenario.function.optional]
        for name, value in null.items():
            if name not in known:
                raise InputError(f"{path}.{name}: the world has no such parameter or axis. {suggest(name, known)}")
            values = self.spec.grid.get(name, ())
            is_chosen_by = name in self.scenario.axes and name not in self.scenario.function.takes
            if holds_names(values) and (type(value) is not type(values[0]) or (is_chosen_by and value not in values)):
                raise InputError(
                    f"{path}.{name}: {shown(value)} is not on that axis. Give one of {shown(list(values))}."
                )


def _last_dimension(layout: Layout, name: str, shape: tuple[int, ...]) -> str | None:
    if not shape:
        return None
    layout.labels[name] = list(range(math.prod(shape)))
    return name


def _in_order(names: Any) -> list[str]:
    """Numbers by value, and then words."""

    def key(name: str) -> tuple[float, str]:
        try:
            return (math.inf if math.isnan(float(name)) else float(name)), name
        except ValueError:
            return math.inf, name

    return sorted(names, key=key)
