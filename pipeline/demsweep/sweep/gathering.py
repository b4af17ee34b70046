"""From what the user gives to a recipe that is known to be sound. Nothing is written."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from demsweep.errors import InputError
from demsweep.spec.documents import read_document
from demsweep.spec.model import DeciderSpec, LawSpec, Spec
from demsweep.spec.parse import parse_spec
from demsweep.spec.python import Objects, plain_document
from demsweep.spec.values import Record, StoredFile, shown, walk
from demsweep.sweep.checks import check_code, check_grid
from demsweep.sweep.recipe import Recipe, read_data
from demsweep.usercode.collect import collect

SpecSource = str | os.PathLike[str] | Mapping[str, Any]


@contextmanager
def blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def gather(source: SpecSource) -> Recipe:
    if not isinstance(source, str | os.PathLike | Mapping):
        raise InputError(f"{shown(source)} is no spec. Give the path of a TOML file, or a dict of the same shape.")
    name = "spec" if isinstance(source, Mapping) else os.fspath(source)
    with blamed_on(name):
        objects: Objects = {}
        if isinstance(source, Mapping):
            (document, objects), base = plain_document(source), Path.cwd()
        else:
            path = Path(source).expanduser()
            document, base = read_document(path), path.parent
        spec = parse_spec(document)
        recipe = Recipe(document | {"grid": {axis: list(it) for axis, it in spec.grid.items()}}, {}, name=name)
        for owner in code_owners(spec):
            with blamed_on(owner.path):
                files = [it.name for it in walk(owner.parameters) if isinstance(it, StoredFile)]
                recipe.bundles[owner.path] = collect(_targets(owner), files, objects.get(owner.path, {}), base)
        if spec.data:
            table = spec.data.table
            table = table if table.startswith("sklearn:") else str((base / Path(table).expanduser()).resolve())
            with blamed_on("data.table"):
                recipe = replace(recipe, table=read_data(spec.data, table), table_source=table)
        check_grid(recipe.problem)
        return replace(recipe, bundles={it.path: check_code(recipe.problem, it) for it in code_owners(spec)})


def code_owners(spec: Spec) -> list[DeciderSpec | LawSpec]:
    laws = [it for it in walk((spec.hypotheses, spec.truth)) if isinstance(it, LawSpec) and it.call is not None]
    return [*laws, *(it for it in spec.deciders.values() if it.kind != "rule")]


def _targets(owner: DeciderSpec | LawSpec) -> list[str]:
    if isinstance(owner, LawSpec):
        return [str(owner.call)]
    nested = [it.get("estimator") for it in walk(owner.parameters) if isinstance(it, Record)]
    return [owner.target, *(it for it in nested if isinstance(it, str) and owner.kind == "estimator")]
