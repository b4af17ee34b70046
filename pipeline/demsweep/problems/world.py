"""The problem of deciders in a *world*: a function of the user's that returns a run's data and truth.

Truths and decisions may be any objects, so runs are measured as they are decided, in one call to the *sandbox*, the
child process that holds the user's code. This file prepares those calls, `world_calls.py` has the functions that run
there, and `base.py` describes the methods. A *page* is the runs that a batched world makes in one call. The *schema*
lists the types, shapes and labels that the code has returned so far.
"""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain, islice
from typing import Any

import numpy as np

from demsweep.deciders.calibration import Threshold, calibrate_threshold
from demsweep.deciders.training import Training, check_other_values, training_of
from demsweep.distances import METRICS
from demsweep.errors import InputError
from demsweep.losses import LOSSES
from demsweep.parts import cached_by_axes, check_everywhere, parameters_of, points
from demsweep.pieces import in_pieces
from demsweep.problems import steered, world_calls
from demsweep.problems.base import Batching, Layout, PlannedVariable, Problem
from demsweep.problems.cells import Cells, Replies, Request
from demsweep.problems.findings import Findings
from demsweep.problems.measuring import Measuring, measure_records
from demsweep.problems.world_calls import DeciderCall, Storing
from demsweep.randomness import USUAL_PAGE, page_of, power_of_two_below
from demsweep.rare.particles import Floats, Particles
from demsweep.rare.tails import search_tail
from demsweep.record.columns import name_of
from demsweep.record.kinds import ValueKind
from demsweep.record.schema import Schema
from demsweep.scenarios.world import WorldScenario
from demsweep.spec.values import FrozenDict, Point, quoted, resolve
from demsweep.usercode import sandbox
from demsweep.usercode.calls import THE_MODEL, Call
from demsweep.usercode.fitting import fit_in_world
from demsweep.usercode.worlds import TRIAL_LENGTHS, World

# The most runs to compute at once, for a world that makes one run in a call and for a batched one.
_LONGEST_STEP, _LONGEST_BATCHED_STEP = 2**14, 2**19
_NUMBERS_IN_A_PAGE = 2**19
# Calibration gives up if the null holds in less than this share of the runs, once it has made this many.
_LEAST_NULL_SHARE, _FIRST_NULL_RUNS = 1 / 200, 2048
# The limits of the trial that shows whether a default loss can compare the decisions with the truth.
_RUNS_FOR_A_DEFAULT, _SECONDS_FOR_A_DEFAULT, _POINTS_FOR_A_DEFAULT = 32, 2.0, 64


class InAWorld(Problem[WorldScenario]):
    """Deciders in a world. They all share each run of the world, and so do points that give it the same arguments."""

    measures_as_it_decides = True
    needs_trial = True

    def __init__(self, scenario: WorldScenario, findings: Findings) -> None:
        super().__init__(scenario, findings)
        distance = self.spec.distance
        metric = None if distance.user_loss else distance.metric or findings.schema.metric or "wasserstein"
        metric = "wasserstein" if metric == "frobenius" else metric
        self.loss = LOSSES[metric](scenario, metric)
        self.parameters = {name: parameters_of(self.spec.grid, spec) for name, spec in self.spec.deciders.items()}

    def check(self) -> None:
        super().check()
        for built in (self.loss.between_values, *self.parameters.values()):
            check_everywhere(self.spec.grid, built, built)
        if self.spec.distance.period and self.loss.metric not in (None, "wasserstein", "measure"):
            raise InputError("distance.period: the world's truth is no number, so it cannot be wrapped. Remove period.")
        for spec in self.spec.deciders.values():
            if spec.threshold and isinstance(spec.threshold.null, FrozenDict):
                self._check_other_values(spec.threshold.null, f"{spec.path}.null", self.scenario.axes)
        for training in self.trainings.values():
            self._check_other_values(training.spec.at, f"{training.spec.fit.path}.train_at", training.reached)

    def first_schema(self, point: Point) -> Schema:
        if self.findings.schema.truth is not None:
            return self.findings.schema
        metric, is_number = self.call_in_sandbox([], world_calls.first_truth, self.scenario.at(point))
        is_unnamed = self.spec.distance.metric is None and self.spec.distance.user_loss is None
        if is_unnamed and self.spec.measures:
            tried = chain([point], islice(points(self.spec.grid, self.spec.grid), _POINTS_FOR_A_DEFAULT))
            if next((lacks for lacks in map(self._lacks_default_distance, tried) if lacks is not None), False):
                metric = "measure"
        return Schema(metric, digits=self.spec.distance.metric == "mismatch" and is_number)

    def try_out(self, point: Point, decider: str) -> None:
        if self.scenario.function.batched:
            call = self.decider_call(point, decider, range(TRIAL_LENGTHS[0]))
            self.call_in_sandbox([decider], world_calls.try_shapes, self.scenario.at(point), call)

    @property
    def idle_axes(self) -> list[str]:
        functions = (*self.parameters.values(), *self.measure_parameters.values())
        models = (training.fit for training in self.trainings.values())
        parts = (
            self.loss.between_values,
            cached_by_axes(self.spec.grid, dict, self.spec.deciders),
            *functions,
            *models,
        )
        taken = self.scenario.axes.union(*(cached.axes for cached in parts))
        return [name for name in self.spec.grid if name not in taken]

    @cached_property
    def storing(self) -> Storing:
        schema, metric = self.findings.schema, METRICS.get(self.loss.metric or "")
        are_sets, are_orders = bool(metric and metric.needs_cutoff), bool(metric and not metric.aligns_labels)
        return Storing(schema.digits, schema.flat, are_sets, are_orders)

    @property
    def solves_transport(self) -> bool:
        kinds = [kind.array for kind in (self.findings.schema.truth, *self.findings.schema.decisions.values()) if kind]
        is_named = self.spec.distance.metric is not None
        return any(kind is None or (is_named and (len(kind.dims) > 1 or self.storing.flat)) for kind in kinds)

    def decide(self, requests: Sequence[Request], runs: range, *, scores: bool) -> Replies:
        return self._decide_all(dict(enumerate(requests)))

    def measure(self, requests: Sequence[Request], runs: range) -> Replies:
        """Measure the stored records. Those that the cube could not store whole are decided again."""
        for index, request in enumerate(requests):
            if request.restore is not None:
                try:
                    measuring = self._measuring(request)
                    records = list(request.restore({"statistic", *measuring.outputs}))
                    yield index, self.call_in_sandbox([], measure_records, measuring, request.runs, records)
                except Exception as error:
                    yield index, error
        yield from self._decide_all(
            {index: request for index, request in enumerate(requests) if request.restore is None}
        )

    def batch_of(self, point: Point, decider: str | None, run: int) -> range:
        if self.scenario.function.batched:
            return page_of(run, self.scenario.inputs.batches.world)
        return range(run, run + 1)

    def longest_step(self, point: Point, *, measuring: bool) -> int:
        return _LONGEST_BATCHED_STEP if self.scenario.function.batched else _LONGEST_STEP

    def batching(self, elements: int) -> Batching:
        usual = max(len(self.batch_of({}, None, self.spec.max_runs)), USUAL_PAGE)
        page = power_of_two_below(_NUMBERS_IN_A_PAGE / elements, 1, usual)  # the data are seldom smaller than the truth
        return Batching(page if self.scenario.function.batched else None, frozenset(self.scenario.axes))

    def decides_alone(self, decider: str) -> bool:
        return False  # the world is run once for them all

    def decision_of(self, point: Point, decider: str, run: int, cells: Cells) -> Any:
        if (context := self.contexts[decider]).spec.threshold:
            return bool(context.thresholds(point)[0].is_passed(cells.values["statistic"][0]))
        # In this process, since the decision may be any object. It has just been made safely in another.
        with sandbox.inline():
            call = self.decider_call(point, decider, range(run, run + 1))
            return self.call_in_sandbox([decider], world_calls.one_answer, self.scenario.at(point), call)

    def decider_call(self, point: Point, name: str, runs: range, position: int = 0) -> DeciderCall:
        """How to call a decider on these runs.

        `position` is its place among the deciders of one call to the sandbox.
        """
        spec = self.spec.deciders[name]
        target = THE_MODEL if spec.kind == "estimator" else spec.target
        bundle_position = len(self._shared_paths) + position
        call = Call(target, self.parameters[name](point), bundle_position, self.contexts[name].model(point))
        return DeciderCall(name, call, spec.per_run, self.contexts[name].contract, runs, self.null_truth(name))

    def call_in_sandbox(self, deciders: Sequence[str], function: Any, *arguments: Any) -> Any:
        """Call `function(codes, *arguments)` with the code of the world, the loss, the measures and these deciders."""
        paths = [*self._shared_paths, *(self.spec.deciders[name].path for name in deciders)]
        return self.in_sandbox(paths, function, *arguments)

    def calibration_axes(self, decider: str) -> tuple[str, ...]:
        spec = self.spec.deciders[decider]
        fixed = spec.threshold.null if spec.threshold and isinstance(spec.threshold.null, FrozenDict) else {}
        model, by_name = self.contexts[decider].model, [*spec.takes, *self.scenario.axes.difference(fixed)]
        return cached_by_axes(self.spec.grid, dict, replace(spec, training=None), model, also=by_name).axes

    def calibrate(self, decider: str, point: Point) -> dict[int, Threshold]:
        alpha, runs = self.contexts[decider].calibration(point)
        call = self.decider_call(point, decider, range(0))
        world, threshold = self.null_world(decider, point), self.spec.deciders[decider].threshold
        runs_in_spec = threshold.calibration_runs if threshold else None

        def observe(particles: Particles) -> Floats:
            values, is_null_false, digests = self.steered_statistics(world, call, particles).T
            if call.null is not None:
                values = np.where(is_null_false == 0, values, np.nan)
            return np.column_stack([values, digests])

        sample = partial(self._under_the_null, world, call, runs)
        search = partial(search_tail, observe, alpha, self.spec.seed, runs_in_spec)
        return {0: calibrate_threshold(alpha, runs, runs_in_spec, sample, search)}

    def _under_the_null(self, world: World, call: DeciderCall, count: int) -> Floats:
        """The statistic's first `count` values under the null, from as many runs as that takes."""
        make = partial(self.call_in_sandbox, [call.name], world_calls.under_the_null, world, call)
        parts, runs = list[Floats](), range(min(count, _FIRST_NULL_RUNS))
        while True:
            parts += in_pieces(make, runs, lambda run: self.batch_of({}, call.name, run).stop)
            if (null_runs := sum(map(len, parts))) >= count:
                return np.concatenate(parts)[:count]
            if runs.stop >= _FIRST_NULL_RUNS and null_runs < _LEAST_NULL_SHARE * runs.stop:
                what = "give it a value" if call.null is None else f"have the truth {quoted(call.null)}"
                raise InputError(
                    f"only {null_runs:,} of {runs.stop:,} runs {what}. Name the axis values at which the null holds, "
                    "as in null = { effect = 0 }."
                )
            needed = math.ceil(count * runs.stop / null_runs) if null_runs else _FIRST_NULL_RUNS
            runs = range(runs.stop, self.batch_of({}, call.name, needed - 1).stop)

    def steered_statistics(self, world: World, call: DeciderCall, particles: Particles) -> Floats:
        """For each particle, (particles, 3): the statistic, whether the null is false, and a digest of the data."""
        return particles.apply("world", partial(self.call_in_sandbox, [call.name], steered.statistics, world, call))

    def steered_decisions(self, point: Point, decider: str, particles: Particles) -> Floats:
        """For each particle, (particles, 7): the truth, the decision and how wrong it is. See `steered.decisions`."""
        call = self.decider_call(point, decider, range(0))
        measuring = self._measuring(Request(point, decider, range(0)))
        arguments = self.scenario.at(point), call, measuring, self.storing, self.spec.distance.period
        return particles.apply("world", partial(self.call_in_sandbox, [decider], steered.decisions, *arguments))

    def null_world(self, decider: str, point: Point) -> World:
        """The world on which a statistic is calibrated, with any axis values that its `null` names."""
        threshold = self.spec.deciders[decider].threshold
        fixed = resolve(threshold.null, point) if threshold and isinstance(threshold.null, FrozenDict) else {}
        return self._other_world(point, fixed, "calibration")

    def training(self, decider: str) -> Training:
        return training_of(self.spec, decider, self.scenario.axes, len(self._shared_paths))

    def train(self, decider: str, point: Point) -> bytes:
        training = self.trainings[decider]
        world = self._other_world(point, training.fixed(point), "training")
        file: bytes = self.call_in_sandbox([decider], fit_in_world, world, training.fit(point))
        return file

    def _other_world(self, point: Point, fixed: Mapping[str, Any], stream: str) -> World:
        """The world with a separate stream of random numbers, and `fixed` in place of some axes and parameters."""
        world = self.scenario.at({**point, **fixed})
        parameters = {name: value for name, value in fixed.items() if name not in self.spec.grid}
        call = replace(world.call, parameters=FrozenDict({**world.call.parameters, **parameters}.items()))
        return replace(world, call=call, stream=stream)

    def sides(self, decider: str) -> tuple[str, str]:
        return name_of(0, digits=self.findings.schema.digits), name_of(1, digits=self.findings.schema.digits)

    def layout(self) -> Layout:
        schema, everyone = self.findings.schema, list(self.spec.deciders)
        truth = schema.truth or ValueKind(None, None)
        kinds = {name: schema.decisions[name] for name in everyone if name in schema.decisions}
        # The numbers 0 and 1 are kept as names too only if the other side is a name.
        named = [name for name, kind in kinds.items() if kind.names and (truth.names or kind.elements is None)]
        layout = Layout({}, [], {"distance": PlannedVariable("float64", everyone)})
        if truth.names and (named or truth.elements is None or schema.digits):
            layout.labels["truth"] = _sorted_names(truth.names)
            layout.variables["component"] = PlannedVariable("int16", None)
        if named:
            layout.variables["decision"] = PlannedVariable("int16", named)
        self._add_hypotheses(layout, {name: kinds[name] for name in named})
        return layout._replace(discovered=list(layout.labels))

    def _add_hypotheses(self, layout: Layout, kinds: dict[str, ValueKind]) -> None:
        """Fill in the layout's names of decisions, and which of them are right for each truth."""
        truths, digits = layout.labels.get("truth", []), self.findings.schema.digits
        nulls = {self.null_truth(name) for name in kinds}
        # Where all that decide are tests of one null, False is right for that truth, and True for any other.
        has_one_null = len(nulls) == 1 and None not in nulls
        null = name_of(*nulls, digits=digits) if has_one_null else None
        decided = {name for kind in kinds.values() for name in kind.names or ()}
        below, above = self.sides("")
        names = _sorted_names(decided.union(truths)) if null is None else [below, above]
        if names:
            layout.labels["hypothesis"] = names
        tested = {name_of(value, digits=digits) for value in nulls - {None}}
        for truth in truths:
            answers = [truth] if null is None else []
            if null is not None or (len(tested) == 1 and truth not in (below, above)):
                answers.append(below if truth in tested else above)
            layout.right.append([names.index(answer) for answer in answers if answer in names])

    def _decide_all(self, requests: dict[int, Request]) -> Replies:
        """The replies to these requests, which are keyed by position. Those with the same world are made together."""
        by_world: dict[Any, dict[int, Request]] = defaultdict(dict)
        for index, request in requests.items():
            by_world[self.scenario.parameters.key(request.point)][index] = request
        for together in by_world.values():
            yield from self._in_one_world(together)

    def _in_one_world(self, requests: dict[int, Request]) -> Replies:
        """The replies to requests whose points give the world the same arguments, from one call to the sandbox."""
        wanted = [request.runs for request in requests.values()]
        runs = range(min(span.start for span in wanted), max(span.stop for span in wanted))
        names = list(dict.fromkeys(request.decider for request in requests.values() if request.decider is not None))
        # Requests with the same key would get the same answer, so they share one call.
        calls: dict[Any, tuple[DeciderCall, Measuring]] = {}
        keys: dict[int, Any] = {}
        for index, request in requests.items():
            try:
                if (name := request.decider) is not None:
                    call = self.decider_call(request.point, name, request.runs, names.index(name))
                    measuring = self._measuring(request)
                    keys[index] = self._inputs_of(request), measuring.threshold, request.runs, repr(request.wanted)
                    calls.setdefault(keys[index], (call, measuring))
            except Exception as error:
                yield index, error
        asked = {index: request for index, request in requests.items() if index in keys or request.decider is None}
        world = self.scenario.at(next(iter(requests.values())).point)
        try:
            truth, cells = self.call_in_sandbox(
                names, world_calls.run_batch, world, runs, [*calls.values()], self.storing
            )
        except sandbox.Fault as fault:
            yield from self._attribute_fault(fault, asked)
            return
        by_key = dict(zip(calls, cells, strict=True))
        for index, request in asked.items():
            yield index, truth.within(request.runs, runs) if request.decider is None else by_key[keys[index]]

    def _attribute_fault(self, fault: sandbox.Fault, requests: dict[int, Request]) -> Replies:
        """The fault as the reply to the requests whose code caused it. The others get no reply, and are asked again."""
        if fault.path == "world":
            yield from ((index, fault) for index in requests)
            return
        suspects = {
            index: request
            for index, request in requests.items()
            if request.decider and fault.path in (*self._shared_paths, self.spec.deciders[request.decider].path)
        }
        if len(variants := {self._inputs_of(request) for request in suspects.values()}) <= 1:
            yield from ((index, fault) for index in suspects)
            return
        # One function ran with several sets of parameters. Only those that fail alone are at fault.
        for variant in variants:
            yield from self._in_one_world(
                {index: request for index, request in suspects.items() if self._inputs_of(request) == variant}
            )

    def _inputs_of(self, request: Request) -> tuple[Any, ...]:
        """A key for all that a decider's cells depend on, beside the world and a threshold."""
        of_decider = self.parameters[str(request.decider)], self.contexts[str(request.decider)].model
        parts = *of_decider, self.loss.between_values, *self.measure_parameters.values()
        return request.decider, *(cached.key(request.point) for cached in parts)

    def _measuring(self, request: Request) -> Measuring:
        """How the request's records are to be measured."""
        context = self.contexts[str(request.decider)]
        has_loss = any(map(request.wants, ("distance", "threshold_swing", *self.loss.outputs))) or self.loss.outputs
        loss = self.loss.between_values(request.point) if has_loss else None
        return replace(
            self.measuring(request, self._shared_paths.index("distance") + 1, loss if isinstance(loss, str) else None),
            loss=loss,
            threshold=context.thresholds(request.point)[0] if context.spec.threshold else None,
            null=None if self.spec.distance.user_loss else self.null_truth(context.name),
        )

    def _lacks_default_distance(self, point: Point) -> bool | None:
        """Whether no default loss suits the decisions at this point, so that the first measure must serve as the loss.

        That is so if it suits no decider that answers, or fails one whose shape varies, as a selection's does. One
        fixed shape that differs from the others' is more likely a mistake. None if no decider applies here.
        """
        world, lacking, inapplicable = self.scenario.at(point), [], 0
        for name, spec in self.spec.deciders.items():
            try:
                shapes, deadline = set(), time.monotonic() + _SECONDS_FOR_A_DEFAULT
                for runs in (range(1), range(1, 4), range(4, _RUNS_FOR_A_DEFAULT)):
                    if not spec.threshold and time.monotonic() < deadline:
                        call = self.decider_call(point, name, runs)
                        shapes |= self.call_in_sandbox([name], world_calls.decided_shapes, world, call)
                lacking.append(not all(has_default for _, has_default in shapes))
                if lacking[-1] and len({shape for shape, _ in shapes}) > 1:
                    return True
            except sandbox.Fault as fault:  # the trial of its runs will meet that too
                inapplicable += sandbox.is_inapplicable(fault)
        return None if inapplicable and not lacking else bool(lacking) and all(lacking)

    @cached_property
    def _shared_paths(self) -> list[str]:
        """The spec's paths of the code that every call to the sandbox gets, in the order of its bundles."""
        return ["world", "distance", *(measure.path for measure in self.spec.measures.values())]

    def null_truth(self, decider: str) -> Any:
        """The value of the truth that a statistic's spec names as its null.

        None if it names axis values, or nothing.
        """
        threshold = self.spec.deciders[decider].threshold
        return None if threshold is None or isinstance(threshold.null, FrozenDict) else threshold.null

    def _check_other_values(self, values: FrozenDict, path: str, axes: Collection[str]) -> None:
        """Refuse a key of `null` or `train_at` that is neither one of these `axes` nor a parameter of the world."""
        function = self.scenario.function
        allowed, chosen_by = [*axes, *function.parameters, *function.optional], set(axes).difference(function.takes)
        check_other_values(self.spec.grid, values, path, allowed, chosen_by, "the world has no such parameter or axis")


def _sorted_names(names: Any) -> list[str]:
    """The names sorted: numbers by value, and then words."""

    def key(name: str) -> tuple[float, str]:
        try:
            return (math.inf if math.isnan(float(name)) else float(name)), name
        except ValueError:
            return math.inf, name

    return sorted(names, key=key)
