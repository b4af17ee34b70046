"""What the parameters of the user's functions add to a spec: the axes that reach them by name."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from demsweep.spec.model import DeciderSpec, FunctionSpec, Spec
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


def with_signatures(spec: Spec, signatures: Mapping[str, Signature]) -> Spec:
    """`signatures` is by path. A function that is not in it is called as the spec says."""

    def axes_among(names: Collection[str], parameters: Record) -> tuple[str, ...]:
        return tuple(axis for axis in spec.grid if spec.world and axis in names and axis not in parameters)

    def function(given: FunctionSpec | None) -> FunctionSpec | None:
        if given is None or (signature := signatures.get(given.path)) is None:
            return given
        batched = given is spec.world and "runs" in signature.names
        takes = tuple(sorted(axes_among(signature.names, given.parameters)))
        optional = tuple(name for name in signature.optional if name not in ("rng", "runs"))
        return replace(given, takes=takes, batched=batched, optional=optional)

    def decider(given: DeciderSpec) -> DeciderSpec:
        if (signature := signatures.get(given.path)) is None:
            return given
        # A parameter with a default gets no axis, lest the decider learn the truth by accident.
        given = replace(given, takes=tuple(sorted(axes_among(signature.required, given.parameters))))
        if "label" in signature.names or signature.open_ended:
            return replace(given, title=None) if "label" in given.parameters else given
        return replace(given, parameters=Record(item for item in given.parameters.items() if item[0] != "label"))

    return replace(
        spec,
        world=function(spec.world),
        distance=replace(spec.distance, own=function(spec.distance.own)),
        deciders={name: decider(given) for name, given in spec.deciders.items()},
    )
