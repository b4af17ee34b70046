"""The door through which the manifests of formats 1 and 2 enter, to be read as if they were of the present format.

Nothing is written here. An upgraded manifest keeps the text that it was stored as, and so its digest and its tag, until
a `Writer` publishes it anew. Every value in this module is a fact about cubes that exist, and never follows a default.
"""

import json
import math
from typing import Any

from demsweep_storage.manifest import FORMAT, Manifest, Variable

_UNLABELLED = ("coordinate", "entry")
_METRICS_UP_TO_ONE = ("total-variation", "ks", "kuiper", "mismatch")


def manifest_from(text: str) -> Manifest:
    """The manifest that a cube of any released format stores as this text."""
    fields = json.loads(text)
    if (stored_format := fields.get("format", 1)) == FORMAT:
        return Manifest.from_text(text)
    manifest = Manifest(
        axes=fields["axes"],
        deciders=fields["deciders"],
        revisions=fields["revisions"],
        runs=fields["runs"],
        labels={dim: range(len(labels)) if dim in _UNLABELLED else labels for dim, labels in fields["labels"].items()},
        variables={name: _upgraded_variable(**variable) for name, variable in fields["variables"].items()},
        tile=fields["tile"],
        block_runs=fields["block_runs"],
        files=fields["files"],
        recipe=_upgraded_recipe(fields["recipe"]),
        surfaces=fields.get("surfaces", []),
        point_runs=fields.get("point_runs"),
    )
    return manifest.stored_as(text, stored_format)


def _upgraded_variable(
    dtype: str, by_decider: bool, last_dimension: str | None, only: list[int] | None = None
) -> Variable:
    return Variable(dtype, by_decider, (last_dimension,) if last_dimension else (), only)


def _upgraded_recipe(stored: dict[str, Any]) -> dict[str, Any]:
    is_sweep = stored["kind"] == "sweep"
    recipe: dict[str, Any] = {
        "scenario": "score" if not is_sweep else "table" if stored["table"] else "hypotheses",
        "sampling": "plain",
        "table": None,
        "names": {},
        "outputs": {},
        "statistics": {},
        "titles": {"axes": {}, "deciders": {}},
        "thresholds": {},
        "measures": {},
        "arrays": {},
        "errors": _model_of_errors(stored),
    } | stored
    recipe["loss"] = (stored.get("loss") or _implied_loss(stored)) | {"better": "lower", "period": None}
    return _upgraded_sweep(recipe) if is_sweep else recipe


def _upgraded_sweep(stored: dict[str, Any]) -> dict[str, Any]:
    recipe = {
        "revision": 1,
        "source": None,
        "signatures": {},
        "code_hashes": dict(stored["code"]),
        "batches": {"simulator": 64, "decider": 256, "world": 4096},
        "untimed": True,
        "outdated": {},
    } | stored
    recipe["table"] = stored["table"] and {"whole_classes": True} | stored["table"]
    recipe["schema"] = _upgraded_schema(stored.get("schema"))
    return recipe


def _upgraded_schema(stored: dict[str, Any] | None) -> dict[str, Any]:
    """The record of what the user's code returned. The first release kept none, and had no code that needed one."""
    return stored or {"decisions": {}, "digits": False, "metric": None, "outputs": {}, "truth": None}


def _model_of_errors(stored: dict[str, Any]) -> str:
    if stored.get("sampling") == "rare":
        return "repeats"
    margins = stored.get("margins")
    return "clusters" if margins and margins["groups"] < margins["runs"] else "independent"


def _implied_loss(stored: dict[str, Any]) -> dict[str, Any]:
    """What is known of the loss where the recipe does not describe it."""
    if stored["kind"] != "sweep":
        return {"bounds": [0.0, math.inf], "by_names": False, "euclidean": False}
    distance = stored["spec"].get("distance", {})
    by_laws = "data" not in (distance.get("truth"), distance.get("decided")) and "estimate" not in distance
    greatest = 1.0 if distance.get("metric") in _METRICS_UP_TO_ONE else math.inf
    return {"bounds": [0.0, greatest], "by_names": by_laws, "euclidean": False}
