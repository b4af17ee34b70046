"""Storing losses that were computed in memory, as a cube without a grid."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.cubes.layout import VARIABLES
from demsweep.cubes.moments import summarise
from demsweep.cubes.surface import finished_surface
from demsweep.errors import InputError
from demsweep.randomness import power_of_two_below
from demsweep_storage.chunks import write_chunk
from demsweep_storage.manifest import Manifest
from demsweep_storage.stores import WRITE_PATIENCE, Location, open_store
from demsweep_storage.writer import Writer, create_cube, holds_cube


def store_results(
    location: Location,
    *,
    deciders: Sequence[str],
    hypotheses: Sequence[str],
    components: Sequence[str],
    values: Mapping[str, NDArray[Any]],
    measured: str,
    details: Mapping[str, Any],
) -> None:
    """`values` holds `distance` and `decision` as (deciders, runs), and `component` as (runs,), -1 where unknown.

    A component is right for the hypothesis of its name. `measured` says in a phrase what the losses are, and `details`
    is kept in the recipe. Storing the same results again mends or finishes their cube; other results are refused.
    """
    runs = len(values["component"])
    digest = hashlib.sha256()
    for name in sorted(values):
        digest.update(np.ascontiguousarray(values[name], VARIABLES[name].dtype).data)
    right = [[hypotheses.index(name)] if name in hypotheses else [] for name in components]
    manifest = Manifest(
        axes={},
        deciders=list(deciders),
        revisions=[0] * len(deciders),
        runs=runs,
        labels={"hypothesis": list(hypotheses), "truth": list(components)},
        variables={name: VARIABLES[name] for name in values},
        tile=[],
        block_runs=power_of_two_below(2 * runs, 16, 2**18),
        files=[],
        recipe=_recipe({"measured": measured, "right": right, "digest": digest.hexdigest(), **details}),
    )
    if not holds_cube(open_store(location)):
        create_cube(open_store(location), manifest, [])
    store = open_store(location, patience=WRITE_PATIENCE)
    with closing(Writer(store, finished_surface)) as writer:
        if _contents(writer.cube.manifest) != _contents(manifest):
            raise InputError(f"{store.location} holds other results. They are left alone; choose another path.")
        writer.prepare()
        for block in manifest.blocks():
            span, done, entries = manifest.run_range(block), manifest.wanted(block), {}
            chunks = {slot: np.zeros(manifest.chunk_shape(slot.variable)) for slot in manifest.slots()}
            for (name, decider), chunk in chunks.items():
                chunk[0, : len(span)] = (values[name] if decider is None else values[name][decider])[
                    span.start : span.stop
                ]
            weights = next((chunk for slot, chunk in chunks.items() if slot.variable == "run_weight"), None)
            for slot, chunk in chunks.items():
                summary = summarise(chunk, done, weights) if slot.variable == "distance" else None
                entries[slot] = write_chunk(store, manifest, block, slot, chunk, done, summary)
            writer.commit(block, entries)
        writer.seal()


def _recipe(details: dict[str, Any]) -> dict[str, Any]:
    margins = details.get("margins")
    return {
        "kind": "score",
        "scenario": "score",
        "sampling": "plain",
        "table": None,
        "loss": {"bounds": [0.0, math.inf], "by_names": False, "euclidean": False, "better": "lower", "period": None},
        "names": {},
        "outputs": {},
        "statistics": {},
        "titles": {"axes": {}, "deciders": {}},
        "thresholds": {},
        "measures": {},
        "arrays": {},
        "errors": "clusters" if margins and margins["groups"] < margins["runs"] else "independent",
    } | details


def _contents(manifest: Manifest) -> str:
    """What tells two sets of results apart, whichever release stored them."""
    return json.dumps([manifest.deciders, manifest.labels, manifest.block_runs, manifest.recipe], sort_keys=True)
