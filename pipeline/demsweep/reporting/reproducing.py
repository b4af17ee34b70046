"""How to make a cube and its page again."""

import json
import os
import re
import shlex
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from demsweep.analysis.selection import indices_on, listed
from demsweep.analysis.sources import usual_level, usual_measure
from demsweep.errors import InputError
from demsweep.figures.axis import Axis
from demsweep.figures.view import View
from demsweep.spec.fields import Fields
from demsweep.spec.grid import listing, parse_grid
from demsweep.spec.values import PYTHON_OBJECT


@dataclass(frozen=True)
class Reproduction:
    spec: str | None
    commands: list[str]
    remarks: list[str]
    facts: dict[str, str]


def reproduction(view: View, name: str) -> Reproduction:
    recipe, cube = view.results.recipe, name if not name.startswith("-") else f"./{name}"
    commands = [["report", cube, "-o", "report.html", *_options(view)]]
    if origin := recipe.get("origin"):
        remark = f"The runs were made elsewhere, and read from {origin['table']}, which has {origin['rows']:,} rows."
        facts = {"SHA-256 of the runs, as stored": recipe["digest"]}
        return Reproduction(None, _lines([_from_table(origin, cube), *commands]), [remark], facts)
    if not view.results.spec:
        settings = ("digest", "form", "scale", "seed", "checks", "order", "scales", "margins")
        facts = {key: _plain(recipe[key]) for key in settings if key in recipe}
        remark = "This cube holds results of `demsweep score`. Run that again on the same files, with these settings."
        return Reproduction(None, _lines(commands), [remark], facts)
    spec = recipe.get("source") or as_toml(recipe["spec"] | _short_grid(recipe["spec"]))
    same = "With the same library versions and CPU type, it gives the same bits."
    if PYTHON_OBJECT in spec:
        remarks = [
            f"This study was given in Python, and {PYTHON_OBJECT} below stands for an object of its script. "
            f"Run that script again, and then this command. {same}"
        ]
    else:
        commands.insert(0, ["run", "spec.toml", "-o", cube])
        remarks = [f"Save the spec below as spec.toml. {same}"]
        if recipe["code"] or recipe["table"]:
            remarks.append("Any code or table that it names must lie beside it, as it did when the sweep was run.")
    if view.measure in view.results.derived:
        remarks.append(f"{view.measure} was given as a function. Write FILE.py:FUNCTION as the place where it lies.")
    facts = {"Versions": _plain(recipe["versions"])}
    if recipe["table"]:
        facts["SHA-256 of the table, as stored"] = recipe["table"]["digest"]
    hashes = recipe.get("code_hashes", recipe["code"])
    facts |= {f"SHA-256 of the code of {path}": digest for path, digest in hashes.items()}
    return Reproduction(spec, _lines(commands), remarks, facts)


def _from_table(origin: dict[str, Any], cube: str) -> list[str]:
    words = ["from-table", origin["table"] if origin["is_file"] else "TABLE", "-o", cube]
    for option, value in origin["options"].items():
        if isinstance(value, dict):
            value = [column if name == column else f"{name}={column}" for name, column in value.items()]
        if option in ("header", "merge_spellings"):
            words.append(f"--{'no-' * (not value)}{option.replace('_', '-')}")
        else:
            words += [f"--{option}", ",".join(map(str, listed(value)))]
    return words


def _lines(commands: list[list[str]]) -> list[str]:
    return [shlex.join(["demsweep", *words]) for words in commands]


def _options(view: View) -> list[str]:
    elements = {dim: Axis(dim, dim, labels) for dim, labels in view.selection.elements.items()}
    axes, words = view.chosen | elements, []
    if (rows := view.results.rows) and rows.dimension in view.where:
        labels = view.results.axes[rows.dimension]
        axes[rows.dimension] = Axis(
            "",
            "",
            np.array(list(map(str, labels[indices_on(rows.dimension, labels, view.where[rows.dimension])])), object),
        )
    for name in view.where:
        if name == "decider" or axes[name].is_named:
            values = view.asked_for if name == "decider" else axes[name].labels
        else:
            values = [",".join(map(repr, axes[name].values.tolist()))]
        words += [word for value in values for word in ("--where", f"{name}={value}")]
    words += [word for name in view.over for word in ("--over", name)]
    measure = view.measure + "=FILE.py:FUNCTION" * (view.measure in view.results.derived)
    given = {
        "measure": None if measure == usual_measure(view.results) == "dem" else measure,
        "better": view.better,
        **view.options.given,
    }
    for option, value in given.items():
        if option == "null":
            words += [word for axis, at in value.items() for word in ("--null", f"{axis}={listed(at)[0]}")]
        elif option == "by":
            words += [word for dim in listed(value) for word in ("--by", dim)]
        elif value is not None:
            words += [f"--{option}", _argument(value)]
    return words + (["--level", repr(view.level)] if view.level != usual_level(view.results) else [])


def _argument(value: Any) -> str:
    if isinstance(value, str | os.PathLike):
        return os.fspath(value)
    return json.dumps(
        value.to_dict("index") if hasattr(value, "columns") else value, default=lambda array: array.tolist()
    )


def _plain(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{key} {_plain(item)}" for key, item in value.items())
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _short_grid(spec: dict[str, Any]) -> dict[str, Any]:
    """A cube lists every value. Start, stop and num are shorter, where they give the very same floats."""
    grid = dict(spec.get("grid", {}))
    for name, values in grid.items():
        for spacing in ({}, {"spacing": "log"}) if isinstance(values, list) and len(values) > 6 else ():
            short = {"start": values[0], "stop": values[-1], "num": len(values), **spacing}
            with suppress(InputError):
                if repr(listing(parse_grid(Fields({name: short}, "grid"))[name])) == repr(values):
                    grid[name] = short
    return {"grid": grid} if grid else {}


def as_toml(document: dict[str, Any]) -> str:
    tables = {key: item for key, item in document.items() if isinstance(item, dict)}
    lines = _entries({key: item for key, item in document.items() if key not in (*tables, "settings")})
    if "settings" in document:
        lines += ["settings = [", *(f"    {inline_toml(row)}," for row in document["settings"]), "]"]
    for key, table in tables.items():
        lines += ["", f"[{_key(key)}]", *_entries(table)]
    return "\n".join(lines).strip() + "\n"


def _entries(table: dict[str, Any]) -> list[str]:
    return [f"{_key(key)} = {inline_toml(item)}" for key, item in table.items()]


def _key(key: str) -> str:
    return key if re.fullmatch(r"[A-Za-z0-9_-]+", key) else inline_toml(key)


def inline_toml(value: Any) -> str:
    if isinstance(value, dict):
        return f"{{ {', '.join(_entries(value))} }}" if value else "{}"
    if isinstance(value, list):
        return f"[{', '.join(map(inline_toml, value))}]"
    if isinstance(value, float):
        return repr(value)
    if value is None:  # TOML has no way to say it
        return inline_toml(f"{PYTHON_OBJECT} None")
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
