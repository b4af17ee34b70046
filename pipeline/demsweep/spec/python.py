"""A spec that comes as a Python mapping, where functions, estimators and arrays may stand for text and lists."""

import os
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from demsweep.errors import InputError
from demsweep.spec.documents import MAX_DEPTH, too_deep
from demsweep.spec.values import shown
from demsweep.usercode.bundle import PYTHON_OBJECT

Objects = dict[str, dict[str, Any]]
"""By the path of a decider or simulator, and then by the name under which the document refers to each."""


def plain_document(spec: Mapping[str, Any]) -> tuple[dict[str, Any], Objects]:
    objects: Objects = defaultdict(dict)

    def set_aside(value: Any, owner: str, path: str) -> str:
        objects[owner][name := f"{PYTHON_OBJECT} {path.removeprefix(f'{owner}.')}"] = value
        return name

    def convert(value: Any, path: str, owner: str | None, depth: int) -> Any:
        if depth > MAX_DEPTH:
            raise too_deep(path[:80])
        is_decider = depth == 2 and path.startswith("deciders.")
        if is_decider and (hasattr(value, "fit") or callable(value)):
            value = {"estimator" if hasattr(value, "fit") else "call": value}
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, Mapping) and (owner is None or all(isinstance(key, str) for key in value)):
            if (is_decider and "rule" not in value) or (
                isinstance(value.get("law"), str) and value["law"] == "simulator"
            ):
                owner = path
            return {
                str(key): set_aside(item, owner, f"{path}.{key}")
                if owner == path and key in ("call", "estimator") and not isinstance(item, str)
                else convert(item, f"{path}.{key}".removeprefix("."), owner, depth + 1)
                for key, item in value.items()
            }
        if isinstance(value, list) or (owner is None and isinstance(value, tuple | range | np.ndarray)):
            items = value.tolist() if isinstance(value, np.ndarray) else value
            if not isinstance(items, list | tuple | range):
                return items
            return [convert(item, f"{path}[{index}]", owner, depth + 1) for index, item in enumerate(items)]
        if owner is None:
            raise InputError(
                f"{path}: {shown(value)} cannot stand here. Use numbers, text, lists and dicts, as in TOML."
            )
        return {"file": set_aside(value, owner, path)}

    return convert(spec, "", None, 0), objects
