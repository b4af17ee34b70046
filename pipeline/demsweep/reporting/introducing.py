"""What the axes and the deciders are, for a reader who has not seen the spec."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from demsweep.figures.axis import Axis
from demsweep.figures.view import View
from demsweep.figures.words import listing
from demsweep.reporting.reproducing import inline_toml
from demsweep.spec.values import PYTHON_OBJECT
from demsweep.stored import rules_of

_RULES = {
    "ml": "Picks the hypothesis under which the data are most likely.",
    "map": "Picks the most probable hypothesis, given the data and a prior.",
    "bayes-risk": "Picks the hypothesis with the least expected cost.",
    "bayes": "Picks the most probable hypothesis, averaging over what is unknown.",
    "nearest": "Picks the hypothesis that lies nearest to the data.",
    "neyman-pearson": "Detects as often as it can, at a set rate of false alarms.",
    "glrt": "Compares the best-fitting members of the hypotheses.",
    "constant": "A baseline that always gives the same answer.",
    "random": "A baseline that guesses.",
    "oracle": "A baseline that is shown the truth, and so is no decider to use.",
    "always-wrong": "A baseline that is wrong on purpose.",
}
_KINDS = {
    "training_runs": "Has learnt from runs of its own. Its errors here are those of that one fit.",
    "statistic": "Raises an alarm when a number that it computes from the data passes a threshold.",
    "estimator": "A model that has learnt from examples.",
    "call": "A function of the data.",
}
_NO_ARITHMETIC = ("law", "rule", "fit", "call", "statistic", "estimator", "choice", "null", "label", "table", "metric")


@dataclass(frozen=True)
class Description:
    title: str
    text: str
    code: str = ""


@dataclass(frozen=True)
class Introduction:
    purpose: str
    """The comment with which the spec begins."""
    axes: list[Description]
    deciders: list[Description]


def introduce(view: View) -> Introduction:
    recipe, rules = view.results.recipe, rules_of(view.results)
    spec, source = view.results.spec, recipe.get("source") or ""
    opening = takewhile(lambda line: re.match(r"#\s*\S", line), source.lstrip().splitlines())
    deciders = [
        _decider(_named(title, name), rules.get(name), spec.get("deciders", {}).get(name, {}))
        for name, title in zip(view.deciders, view.decider_titles, strict=True)
    ]
    axes = [
        Description(
            _named(axis.title, name), " ".join(filter(None, [_values(axis), _uses(name, spec), _remark(name, source)]))
        )
        for name, axis in view.chosen.items()
    ]
    own = [axis for name, axis in view.axes.items() if name not in view.grid]
    axes += [Description(axis.title, f"The measure has a value for each of {_listed(axis)}.") for axis in own]
    if not any(entry.text or entry.code for entry in deciders):  # `score` knows nothing but their names
        deciders = []
    return Introduction(" ".join(line.lstrip("# ") for line in opening), axes, deciders)


def _named(title: str, name: str) -> str:
    return title if title == name else f"{title} ({name})"


def _decider(title: str, rule: str | None, definition: dict[str, Any]) -> Description:
    """An object that was given in Python has nothing to print."""
    kind = next((text for key, text in _KINDS.items() if key in definition), "")
    printable = {key: value for key, value in definition.items() if not str(value).startswith(PYTHON_OBJECT)}
    code = inline_toml({key: value for key, value in printable.items() if key != "label"})[2:-2]
    return Description(title, _RULES.get(rule or "", kind), code if len(code) <= 160 else f"{code[:159]}…")


def _values(axis: Axis) -> str:
    return f"Tried at {_listed(axis)}."


def _listed(axis: Axis) -> str:
    if len(axis) <= 6 or axis.is_named:
        return listing(axis.labels, 12)
    return f"{len(axis):,} values from {axis.labels[0]} to {axis.labels[-1]}"


def _uses(axis: str, spec: dict[str, Any]) -> str:
    """Where the spec mentions the axis, which is all that says what an axis without a label means."""
    mention, uses = re.compile(rf"(?<![\w.]){re.escape(axis)}(?![\w.(])"), []
    for path, text in _texts({key: value for key, value in spec.items() if key not in ("grid", "settings")}, ()):
        if mention.search(text) and path[-1] not in _NO_ARITHMETIC:
            has_owner = len(path) > 2 and path[0] in ("hypotheses", "truth", "deciders")
            use = f"the {path[2]} of {path[1]}" if has_owner else f"the {path[-1] if len(path) == 1 else path[1]}"
            uses.append(use.replace("the weight of", "the share of") if path[0] == "truth" else use)
    return f"It sets {listing(list(dict.fromkeys(uses)), 4)}." if uses else ""


def _texts(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _texts(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, path)


def _remark(axis: str, source: str) -> str:
    """The comment at the end of the axis's line."""
    grid = re.search(r"^\[grid\].*?(?=^\[|\Z)", source, re.MULTILINE | re.DOTALL)
    line = grid and re.search(rf"^{re.escape(axis)} *=.*[\]}}] *# *([^\]}}\n]+)$", grid[0], re.MULTILINE)
    return f"The spec adds: “{line[1].strip()}”." if line else ""
