"""What the parameters of the user's functions add to a spec: the axes and outputs that reach them by name."""

import inspect
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

from demsweep.errors import InputError
from demsweep.spec.model import DeciderSpec, FunctionSpec, MeasureSpec, Spec, TrainingSpec
from demsweep.spec.values import Record


@dataclass(frozen=True)
class Signature:
    """The parameters that a function takes by keyword, after its data or its truth and decision."""

    required: list[str]
    optional: list[str]
    open_ended: bool

    @property
    def names(self) -> list[str]:
        return [*self.required, *self.optional]

    def without(self, names: Collection[str]) -> "Signature":
        required, optional = ([name for name in kept if name not in names] for kept in (self.required, self.optional))
        return Signature(required, optional, self.open_ended)


def signature_of(function: Callable[..., Any], positional: int) -> Signature:
    """What the function takes after its first `positional` arguments."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (ValueError, TypeError):  # as for many functions that are written in C
        parameters = []
    named = [
        parameter
        for index, parameter in enumerate(parameters)
        if parameter.kind is parameter.KEYWORD_ONLY
        or (parameter.kind is parameter.POSITIONAL_OR_KEYWORD and index >= positional)
    ]
    return Signature(
        required=[parameter.name for parameter in named if parameter.default is parameter.empty],
        optional=[parameter.name for parameter in named if parameter.default is not parameter.empty],
        open_ended=any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters),
    )


def check_order(function: Callable[..., Any]) -> None:
    """Refuse a loss or a measure whose parameters say that it expects the decision first."""
    names = signature_of(function, positional=0).names
    if names[:1] == ["decision"] or names[1:2] == ["truth"]:
        raise InputError(
            f"it takes ({', '.join(names[:2])}), and would get the truth first and then the decision. Put the "
            "parameters in that order."
        )


def check_order_of_fit(function: Callable[..., Any]) -> None:
    if (names := signature_of(function, positional=0).names)[:1] == ["truth"] or names[1:2] == ["data"]:
        raise InputError(
            f"its fit takes ({', '.join(names[:2])}), and would get the data first and then the truth. Put the "
            "parameters in that order."
        )


def path_of_fit(decider: DeciderSpec) -> str:
    """Under which the signature of its fit is kept. No table of a spec has such a path."""
    return f"fit of {decider.path}"


def with_signatures(spec: Spec, signatures: Mapping[str, Signature]) -> Spec:
    """`signatures` is by path. A function that is not in it is called as the spec says."""

    def axes_among(names: Collection[str], parameters: Record) -> tuple[str, ...]:
        return tuple(sorted(axis for axis in spec.grid if spec.world and axis in names and axis not in parameters))

    def function(given: FunctionSpec | None) -> FunctionSpec | None:
        if given is None or (signature := signatures.get(given.path)) is None:
            return given
        batched = "runs" in signature.names if given.path == "world" else given.batched
        optional = tuple(name for name in signature.optional if name not in ("rng", "runs"))
        if given.path == "distance" and spec.distance.period and "period" not in signature.names:
            given = replace(given, parameters=_without(given.parameters, "period"))
        return replace(given, takes=axes_among(signature.names, given.parameters), batched=batched, optional=optional)

    def trained(given: DeciderSpec, training: TrainingSpec, of_call: Signature) -> DeciderSpec:
        """Each key goes to the functions that take it. One that neither takes stays, to be refused."""
        keys, is_estimator = given.parameters, given.kind == "estimator"
        of_fit = of_call if is_estimator else signatures[path_of_fit(given)]
        is_open = of_fit.open_ended or is_estimator
        for_fit = Record(item for item in keys.items() if item[0] in of_fit.names or (is_open and item[0] != "label"))
        stay = [key for key in keys if key in of_call.names or of_call.open_ended or key not in for_fit]
        fit = replace(training.fit, parameters=for_fit, takes=axes_among(of_fit.required, keys))
        for_call = Record(item for item in keys.items() if item[0] in stay and not is_estimator)
        return replace(given, parameters=for_call, training=replace(training, fit=fit))

    def decider(given: DeciderSpec) -> DeciderSpec:
        if (signature := signatures.get(given.path)) is None:
            return given
        if given.training:
            given, signature = trained(given, given.training, signature), signature.without(["model"])
        if given.training and given.kind == "estimator":
            return given
        # A parameter with a default gets no axis, lest the decider learn the truth by accident. See `defaults.py`.
        given = replace(given, takes=axes_among(signature.required, given.parameters))
        if "label" in signature.names or signature.open_ended:
            return replace(given, title=None) if "label" in given.parameters else given
        return replace(given, parameters=_without(given.parameters, "label"))

    spec = replace(
        spec,
        world=function(spec.world),
        distance=replace(spec.distance, own=function(spec.distance.own)),
        deciders={name: decider(given) for name, given in spec.deciders.items()},
    )
    measures = {
        name: measure_with(given, signatures[given.path], spec.grid, on_batches=spec.on_batches)
        for name, given in spec.measures.items()
        if given.path in signatures
    }
    return replace(spec, measures=spec.measures | measures)


def measure_with(measure: MeasureSpec, signature: Signature, axes: Collection[str], *, on_batches: bool) -> MeasureSpec:
    """Of a measure's parameters, those that are neither given in the spec nor axes are outputs."""
    signature = signature.without([*measure.parameters, "rng"])
    outputs = signature.without(axes)
    return replace(
        measure,
        takes=tuple(sorted(name for name in signature.names if name in axes)),
        needs=tuple(outputs.required),
        may_take=tuple(outputs.optional),
        batched=on_batches and not measure.per_run,
    )


def _without(parameters: Record, key: str) -> Record:
    return Record(item for item in parameters.items() if item[0] != key)
