"""From a spec's document to its model. What depends on a grid point is checked later, by building the point."""

import math
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from demsweep.distances import METRICS
from demsweep.errors import InputError, suggest
from demsweep.spec.expressions import parse_expression
from demsweep.spec.families import parse_component, parse_family
from demsweep.spec.fields import Fields
from demsweep.spec.grid import parse_grid
from demsweep.spec.model import TREATMENTS, DataSpec, DeciderSpec, DistanceSpec, Spec
from demsweep.spec.values import Record, argument, number, numbers, shown

MAX_CELLS = 10**11
MAX_RUNS = 2**31
MAX_NAMED = 1000
MIN_BLOCK_RUNS, MAX_BLOCK_RUNS = 16, 2**16

_TABLES = ("grid", "hypotheses", "data", "truth", "deciders", "distance")
_SETTINGS = ("runs", "seed", "sample_size", "run_weight", "scores")
_EFFORT = ("target_stderr", "max_runs", "block_runs", "time_limit")
_KINDS = ("rule", "call", "estimator")
_NAMES_A_HYPOTHESIS = ("null", "choice")


def parse_spec(document: dict[str, Any]) -> Spec:
    top = Fields(document, "")
    top.allow(*_SETTINGS, *_TABLES, *_EFFORT)
    grid = parse_grid(top.child("grid", {}))
    top = replace(top, names=tuple(grid))
    whole = [name for name, values in grid.items() if all(value.is_integer() for value in values)]
    if ("hypotheses" in top) == ("data" in top):
        raise InputError("hypotheses, data: give exactly one of the tables [hypotheses] and [data].")
    hypotheses = {name: parse_family(it, whole) for name, it in _named(top, "hypotheses").items()}
    truth = {name: parse_component(name, it, whole, hypotheses) for name, it in _named(top, "truth").items()}
    top.get("deciders")
    deciders = {name: _decider(it, whole) for name, it in _named(top, "deciders").items()}
    runs = top.whole("runs", 1, MAX_RUNS)
    if "max_runs" in top and "target_stderr" not in top:
        raise InputError("max_runs: it only bounds the search for target_stderr. Add that, or remove max_runs.")
    if "target_stderr" in top and "max_runs" not in top:
        raise InputError(f"max_runs is missing. target_stderr needs a bound, such as max_runs = {64 * runs}.")
    max_runs = max(runs, top.whole("max_runs", 1, MAX_RUNS, runs))
    if (cells := len(deciders) * math.prod(map(len, grid.values())) * max_runs) > MAX_CELLS:
        raise InputError(
            f"runs: the cube would have {cells:,} cells (deciders × grid points × runs), past the limit of "
            f"{MAX_CELLS:,}. Use fewer runs or a coarser grid."
        )
    sizes = size if isinstance(size := top.get("sample_size", 1), list) else [size]
    if not 1 <= len(sizes) <= MAX_NAMED:
        raise InputError(f"sample_size: give one size, or a list of up to {MAX_NAMED:,}.")
    return Spec(
        runs=runs,
        seed=top.whole("seed", 0, 2**128, 0),
        sample_size=tuple(number(size, top.names, "sample_size") for size in sizes),
        run_weight=number(top.get("run_weight"), (*grid, "sample_size"), "run_weight") if "run_weight" in top else None,
        grid=grid,
        hypotheses=hypotheses,
        data=_data(top.child("data")) if "data" in top else None,
        truth=truth,
        deciders=deciders,
        distance=_distance(top.child("distance", {})),
        scores=top.flag("scores"),
        target_stderr=top.positive("target_stderr") if "target_stderr" in top else None,
        max_runs=max_runs,
        block_runs=_block_runs(top) if "block_runs" in top else None,
        time_limit=top.positive("time_limit", 600),
    )


def _named(top: Fields, key: str) -> dict[str, Fields]:
    fields = top.child(key, {})
    for name, value in fields.table.items():
        if name in (*_SETTINGS, *_EFFORT) and not isinstance(value, dict):
            raise InputError(f"{key}.{name}: this key belongs at the top of the spec. Move it above the first [table].")
    if key in top and not 1 <= len(fields.table) <= MAX_NAMED:
        raise InputError(f"{key}: there are {len(fields.table):,} entries. Give from 1 to {MAX_NAMED:,}.")
    return fields.children()


def _block_runs(top: Fields) -> int:
    runs = top.whole("block_runs", MIN_BLOCK_RUNS, MAX_BLOCK_RUNS)
    if runs.bit_count() != 1:
        raise InputError(f"block_runs: {runs} is not a power of two. Use {1 << runs.bit_length()}.")
    return runs


def _data(fields: Fields) -> DataSpec:
    fields.allow("table", "label", "holdout", "scale", "columns", "ignore", "categorical", "withhold")
    return DataSpec(
        table=fields.text("table"),
        label=fields.text("label"),
        columns=fields.texts("columns"),
        ignore=fields.texts("ignore"),
        categorical=fields.texts("categorical"),
        holdout=fields.number("holdout", 0.5),
        scale=fields.choice("scale", ("standard", "robust", "range", "none"), "standard"),
        withhold=tuple(sorted(fields.texts("withhold"))),
    )


def _decider(fields: Fields, whole: Collection[str]) -> DeciderSpec:
    kinds = [kind for kind in _KINDS if kind in fields]
    if len(kinds) != 1:
        guesses = [f" {shown(key)}: {it}" for key in fields.table if (it := suggest(key, _KINDS)).startswith("Did")]
        raise InputError(
            f"{fields.path}: give exactly one of rule, call and estimator.{'' if kinds else ''.join(guesses)}"
        )
    kind = kinds[0]
    own = {"rule": (), "call": ("per_run", "time_limit"), "estimator": ("training_size", "time_limit")}[kind]
    parameters = {}
    for key, value in fields.others(kind, "composite", *own).items():
        if kind != "rule":
            parameters[key] = argument(value, fields.names, whole, fields.where(key))
        elif key in _NAMES_A_HYPOTHESIS:
            parameters[key] = str(value)
        else:
            parameters[key] = _rule_parameter(fields, key)
    return DeciderSpec(
        path=fields.path,
        kind=kind,
        target=fields.text(kind),
        parameters=Record(parameters.items()),
        composite=fields.choice("composite", TREATMENTS) if "composite" in fields else None,
        per_run=kind == "call" and bool(fields.flag("per_run")),
        training_size=fields.number("training_size", 1000) if kind == "estimator" else 1000.0,
        time_limit=fields.positive("time_limit") if "time_limit" in own and "time_limit" in fields else None,
    )


def _rule_parameter(fields: Fields, key: str) -> Any:
    try:
        return numbers(fields.get(key), fields.names, fields.where(key))
    except InputError:
        if (guess := suggest(key, _NAMES_A_HYPOTHESIS)).startswith("Did"):
            raise InputError(f"{fields.where(key)}: unknown key. {guess}") from None
        raise


def _distance(fields: Fields) -> DistanceSpec:
    sides = ("truth", "decided", "references", "form", "composite", "estimate", "floor")
    fields.allow(*sides, "metric", "order", "unequal", "f", "scales", "cov", "categorical", "mismatch")
    metric = fields.choice("metric", tuple(METRICS), "wasserstein")
    decided = fields.choice("decided", ("law", "data"), "law")
    if ("f" in fields) != (metric == "f-divergence"):
        raise InputError('distance.f: it goes with metric = "f-divergence", as in f = "t * log(t)". Give both or none.')
    if not isinstance(columns := fields.get("categorical", []), list) or any(type(it) is not int for it in columns):
        raise InputError("distance.categorical: list the coordinates by number, from 0. In [data], list them by name.")
    return DistanceSpec(
        metric=metric,
        order=fields.number("order", 1),
        truth=fields.choice("truth", ("law", "data", "mixture"), "law"),
        decided=decided,
        references=fields.number("references", 8 if decided == "data" else 1),
        form=fields.choice("form", ("mean", "nearest", "pooled"), "mean"),
        composite=fields.choice("composite", TREATMENTS, "prior-mean"),
        estimate=fields.number("estimate") if "estimate" in fields else None,
        unequal=fields.choice("unequal", ("transport", "subset"), "transport"),
        f=parse_expression(fields.text("f"), ["t"], "distance.f") if "f" in fields else None,
        scales=numbers(fields.get("scales"), fields.names, "distance.scales") if "scales" in fields else None,
        cov=numbers(fields.get("cov"), fields.names, "distance.cov") if "cov" in fields else None,
        categorical=tuple(sorted(columns)),
        mismatch=fields.number("mismatch", 1),
        floor=fields.flag("floor"),
    )
