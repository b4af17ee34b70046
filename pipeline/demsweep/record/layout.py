"""Works out which arrays a cube needs for its runs' truths, decisions, outputs and measures.

The input is the `Schema`, which lists the *kinds* of value (type, shape and labels) that the user's code has returned.
The result gives each array's dtype and dimensions, and each dimension's labels. A truth that is a plain vector of three
floats, for instance, becomes the array "truth_value" along the dimension "coordinate", with the labels range(3). A kind
is `like` the truth or the decision if it has the same elements, and then shares those dimensions.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from demsweep.errors import InputError
from demsweep.record.columns import variable_of
from demsweep.record.kinds import ArrayKind, Dimension, Label
from demsweep.record.schema import Schema
from demsweep.spec.model import Spec
from demsweep.spec.names import RESERVED, name_problem

Names = tuple[str, ...]
SHARED = ""
"""The key that takes the place of a decider's name for what all deciders share, such as the truth."""


class RecordArray(NamedTuple):
    """One variable of the cube. `dims` are its dimensions within one run."""

    dtype: str
    dims: Names
    kinds: dict[str, ArrayKind]
    """The kind of its values, for each decider that has it. The truth's is under `SHARED`."""


class RecordLayout(NamedTuple):
    arrays: dict[str, RecordArray]
    labels: dict[str, Sequence[Label]]
    """By dimension, in the order in which they are shown. A `range` for one whose elements go by position."""


class _Draft(NamedTuple):
    """A `RecordArray` whose dtype is not yet chosen."""

    dims: Names
    kinds: dict[str, ArrayKind]


def lay_out(schema: Schema, spec: Spec, measured: Mapping[str, Sequence[str]], room: float) -> RecordLayout:
    """The variables and labels that a cube needs for a schema.

    `measured` lists the deciders of each measure. `room` is the most numbers of one run that a chunk can take.
    """
    outputs = sorted({output for kinds in schema.outputs.values() for output in kinds})
    taken = {*RESERVED, *spec.grid.names, *spec.measures, *outputs}
    truth = schema.truth.elements if schema.truth else None
    decisions = _decisions(schema, truth)
    truth_dims = dimension_names(_naming_kind(truth, decisions), "coordinate", spec.dims, taken) if truth else ()
    spare_names = () if len(truth_dims) == len(spec.dims) else spec.dims
    decision_dims = {
        decider: truth_dims if truth and "truth" in kind.like else dimension_names(kind, "entry", spare_names, taken)
        for decider, kind in decisions.items()
    }

    def dims_of(variable: str, decider: str, kind: ArrayKind) -> Names:
        if variable in spec.measures and spec.measures[variable].dims:
            return spec.measures[variable].dims
        if "decision" in kind.like and decider in decisions:
            return decision_dims[decider]
        if "truth" in kind.like and truth:
            return truth_dims
        return dimension_names(kind, variable, (), taken)

    drafts = {variable_of("truth", truth): _Draft(truth_dims, {SHARED: truth})} if truth else {}
    for variable in ("decision_value", "decision_label"):
        if kinds := {name: kind for name, kind in decisions.items() if variable_of("decision", kind) == variable}:
            # One array has one set of dimensions. The decisions that can be compared with the truth come first.
            candidates = {decision_dims[name] for name in kinds}
            dims = truth_dims if truth_dims in candidates else min(candidates)
            drafts[variable] = _Draft(dims, {name: kinds[name] for name in kinds if decision_dims[name] == dims})
    for variable, kinds in _outputs_and_measures(schema, outputs, measured).items():
        dims_by_decider = {name: dims_of(variable, name, kind) for name, kind in kinds.items() if kind.dims}
        drafts[variable] = _Draft(_common_dims(variable, kinds, dims_by_decider), kinds)
    drafts = _drafts_that_fit(room, drafts)
    labels = _labels(drafts)
    arrays = {
        variable: RecordArray(_dtype(draft, labels, spec), draft.dims, draft.kinds)
        for variable, draft in drafts.items()
    }
    if words := sorted({word for draft in drafts.values() for kind in draft.kinds.values() for word in kind.words}):
        labels["element_name"] = words
    return RecordLayout(arrays, labels)


def dimension_names(kind: ArrayKind, stem: str, preferred: Names = (), taken: Collection[str] = ()) -> Names:
    """Names for an array's dimensions: those that it came with, or else the `preferred` ones, or else defaults.

    Defaults are "row" and "term" for a labelled vector or matrix, and otherwise come from `stem`, as in "cov_0". "_" is
    appended to a name until it is not `taken`. A single number without labels or names gets no dimensions.
    """
    count = len(kind.dims)
    is_named = len(preferred) == count or any(dimension.name for dimension in kind.dims)
    if kind.size == 1 and not kind.is_labelled and not is_named:
        return ()
    defaults = tuple(f"{stem}_{axis}" for axis in range(count))
    if len(preferred) == count:
        defaults = preferred
    elif kind.is_labelled and count <= 2:
        defaults = ("row", "term")[-count:]
    elif count == 1 and stem in ("coordinate", "entry"):
        defaults = (stem,)
    names: list[str] = []
    for dimension, default in zip(kind.dims, defaults, strict=True):
        name = default if dimension.name is None or name_problem(dimension.name, ()) else dimension.name
        while name in taken or name in names:
            name += "_"
        names.append(name)
    return tuple(names)


def _decisions(schema: Schema, truth: ArrayKind | None) -> dict[str, ArrayKind]:
    """The kinds of the decisions that are arrays, by decider.

    If the truth has no labels, labelled decisions are matched with it by position, so their labels must be in one
    order.
    """
    kinds = {name: kind.elements for name, kind in sorted(schema.decisions.items()) if kind.elements}
    labelled = {name: kind for name, kind in kinds.items() if kind.is_labelled and "truth" in kind.like}
    if truth is None or truth.is_labelled or not labelled:
        return kinds
    dims = []
    for axis in range(len(truth.dims)):
        along_axis = [kind.dims[axis] for kind in labelled.values() if len(kind.dims) > axis]
        dims.append(reduce(Dimension.joined, along_axis, Dimension(0, labels=())))
    if all(dimension.is_ordered for dimension in dims):
        return kinds
    if all(kind.shape == tuple(dim.length for dim in dims) and not kind.is_ragged for kind in labelled.values()):
        raise InputError(
            f"world: its truth has no labels, and the decisions of {', '.join(labelled)} list theirs in differing "
            "orders, so they cannot be matched with it. Return the truth with labels too, as a pandas Series."
        )
    return kinds | {name: kind.without_labels() for name, kind in labelled.items()}


def _naming_kind(truth: ArrayKind, decisions: Mapping[str, ArrayKind]) -> ArrayKind:
    """The kind whose names the truth's dimensions take: the truth's, or if it has none, a labelled decision's."""
    labelled = (
        kind
        for kind in decisions.values()
        if kind.is_labelled and "truth" in kind.like and len(kind.dims) == len(truth.dims)
    )
    return truth if truth.is_labelled or any(dim.name for dim in truth.dims) else next(labelled, truth)


def _outputs_and_measures(
    schema: Schema, outputs: Sequence[str], measured: Mapping[str, Sequence[str]]
) -> dict[str, dict[str, ArrayKind]]:
    """The kinds of each output and measure, by its name and then by decider. A measure without values yet is blank."""
    blank = ArrayKind("float64", is_blank=True)
    by_output = {
        output: {name: kinds[output] for name, kinds in sorted(schema.outputs.items()) if output in kinds}
        for output in outputs
    }
    return by_output | {
        measure: {name: schema.measures.get(name, {}).get(measure, blank) for name in sorted(deciders)}
        for measure, deciders in sorted(measured.items())
        if deciders
    }


def _common_dims(variable: str, kinds: Mapping[str, ArrayKind], dims: Mapping[str, Names]) -> Names:
    """The dimensions of an output or a measure. One decider's single number stands for each element of another's."""
    with_dims = {names: decider for decider, names in dims.items() if names}
    if len(with_dims) > 1:
        listed = " and ".join(
            f"{kinds[name].shape} along {list(names)} for {name}" for names, name in with_dims.items()
        )
        raise InputError(
            f"{variable!r} has the shape {listed}. Give it the same dimensions for every decider, or another name "
            "for each."
        )
    return next(iter(with_dims), ())


def _drafts_that_fit(room: float, drafts: dict[str, _Draft]) -> dict[str, _Draft]:
    """The drafts that fit a chunk. A truth or decision that does not is left out, since it can be made again."""
    labels, fitting = _labels(drafts), {}
    for variable, draft in drafts.items():
        size = math.prod(len(labels[dim]) for dim in draft.dims)
        if size <= room:
            fitting[variable] = draft
        elif variable not in RESERVED:
            raise InputError(
                f"{variable!r} has {size:,} numbers for one run, and this cube's blocks have room for {int(room):,}. "
                "Run into a new cube, with block_runs = 16."
            )
    return fitting


def _labels(drafts: Mapping[str, _Draft]) -> dict[str, Sequence[Label]]:
    """Each dimension's labels: first the truth's, and then those that only decisions, outputs or measures have."""
    along: dict[str, list[Dimension]] = defaultdict(list)
    for draft in drafts.values():
        for axis, name in enumerate(draft.dims):
            along[name] += [kind.dims[axis] for kind in draft.kinds.values() if len(kind.dims) == len(draft.dims)]
    labels: dict[str, Sequence[Label]] = {}
    for name, dimensions in along.items():
        listed = [label for dimension in dimensions for label in dimension.labels or ()]
        if any(isinstance(label, str) for label in listed):
            listed = list(map(str, listed))
        longest = max((dimension.length for dimension in dimensions), default=0)
        labels[name] = list(dict.fromkeys(listed)) or range(max(longest, 1))
        if longest > len(labels[name]):
            raise InputError(
                f"The dimension {name!r} has {len(labels[name]):,} labels, and an array without labels has "
                f"{longest:,} elements along it. Give that array labels, or its dimension another name."
            )
    return labels


def _dtype(draft: _Draft, labels: Mapping[str, Sequence[Label]], spec: Spec) -> str:
    """The dtype to store: the values' own, or float64 if integers or booleans may need NaN for a gap."""
    kinds = list(draft.kinds.values())
    if kinds[0].is_text:
        return "int16"
    dtype = np.result_type(*(kind.stored_dtype for kind in kinds))
    size = math.prod(len(labels[dim]) for dim in draft.dims)
    has_gaps = any(kind.is_ragged or (kind.dims and kind.size < size) for kind in kinds)
    has_gaps |= SHARED not in draft.kinds and (spec.records_errors or len(kinds) < len(spec.deciders))
    return "float64" if has_gaps and dtype.kind in "biu" else dtype.name
