"""Which column of a table of results holds what."""

import os
import warnings
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from demsweep.errors import DemsweepWarning, InputError
from demsweep.spec.grid import MAX_AXES
from demsweep.spec.names import NOT_FOR_OUTPUTS, RESERVED, RUN_ID, why_unfit
from demsweep.tables import ReadOptions, Table

_USUAL_COLUMNS = {
    "se": ("stderr", "std.error", "std_error", "std_err", "bse"),
    "low": ("lower", "conf.low", "conf_low", "ci_lower", "ci_low", "lcl", "lb", "ll", "lo"),
    "high": ("upper", "conf.high", "conf_high", "ci_upper", "ci_high", "ucl", "ub", "ul", "hi"),
    "df": ("dof", "df_r", "df.residual"),
    "p_value": ("p", "pval", "pvalue", "p.value", "p_val"),
}
"""The outputs that measures know, and what other programs call them."""


@dataclass(frozen=True)
class Roles:
    """The arguments of `from_table`. `axes` and `outputs` go from the name in the cube to the column."""

    decider: str | None
    run: list[str]
    axes: dict[str, str]
    decision: str | None
    truth: str | None
    constant: str | float | bool | None
    """The truth, where that is no column."""
    outputs: dict[str, str]
    loss: str | None
    better: str
    cluster: list[str]
    metric: str | None

    @classmethod
    def asked(
        cls,
        decider: Any,
        run: Any,
        axes: Any,
        decision: Any,
        truth: Any,
        outputs: Any,
        loss: Any,
        better: Any,
        cluster: Any,
        metric: Any,
    ) -> "Roles":
        """Checked as far as they can be without the table."""
        for role, given in (("decider", decider), ("decision", decision), ("loss", loss)):
            if not isinstance(given, str | None):
                raise InputError(
                    f"{role}: give the name of one column. A table with a column for each decider must first be "
                    "made long, as by pandas' melt or R's pivot_longer."
                )
        if not isinstance(truth := truth.item() if isinstance(truth, np.generic) else truth, str | int | float | None):
            raise InputError("truth: give the name of a column, or one number, name or boolean for all the rows.")
        if loss is None and (decision is None or truth is None):
            raise InputError("Give `decision` and `truth`, or else `loss`: the column of each run's loss or score.")
        if decision is None and (truth is not None or metric is not None):
            raise InputError("`truth` and `metric` go with a `decision`. Name its column, or leave them out.")
        if better not in (None, "lower", "higher") or (better and loss is None):
            raise InputError("better: it is 'lower' or 'higher', and goes with `loss`. Change it, or leave it out.")
        if metric not in (None, "mismatch"):
            raise InputError(
                f"metric: {metric!r} is not known here. Give 'mismatch', or a column of your own losses as `loss`."
            )
        if not (runs := _columns(run, "run")):
            raise InputError("run: name the column that says which rows are of the same replication or item.")
        column, constant = (truth, None) if isinstance(truth, str) else (None, truth)
        axes, outputs, cluster = _named(axes, "axes"), _named(outputs, "outputs"), _columns(cluster, "cluster")
        outputs = {name.lower() if name.lower() in _USUAL_COLUMNS else name: own for name, own in outputs.items()}
        _check_names(axes, outputs)
        return cls(decider, runs, axes, decision, column, constant, outputs, loss, better or "lower", cluster, metric)

    @property
    def keys(self) -> list[str]:
        """The columns that together tell one row from every other."""
        return [*filter(None, [self.decider]), *self.axes.values(), *self.run]

    @property
    def measured(self) -> list[str]:
        """The columns of what a decider gave."""
        return [*filter(None, [self.decision, self.loss]), *self.outputs.values()]

    def expected_by(self, reading: ReadOptions) -> ReadOptions:
        return replace(reading, names=[*self.keys, *self.measured, *self.cluster])

    def found_in(self, table: Table) -> "Roles":
        """With the columns as the table spells them. A `truth` that is none of them is a constant."""

        def one(role: str) -> str | None:
            return None if (column := getattr(self, role)) is None else table.require(column, f"`{role}`")

        truth = None if self.truth is None else table.find(self.truth)
        found = replace(
            self,
            decider=one("decider"),
            run=[table.require(column, "`run`") for column in self.run],
            axes={name: table.require(column, "`axes`") for name, column in self.axes.items()},
            decision=one("decision"),
            truth=truth,
            constant=self.constant if self.truth is None or truth else _as_number(self.truth),
            outputs={name: table.require(column, "`outputs`") for name, column in self.outputs.items()},
            loss=one("loss"),
            cluster=[table.require(column, "`cluster`") for column in self.cluster or ()],
        )
        for column in found.keys:
            if found.keys.count(column) > 1:
                raise InputError(f"{column!r} is given twice among `decider`, `axes` and `run`. Give it once.")
        if found.decider in found.cluster:
            raise InputError("cluster: it groups runs, whichever decider they went to. Leave out the decider's column.")
        return found

    def described(self, table: Table, *, is_file: bool) -> dict[str, Any]:
        """For the recipe. The file's folder is left out, since cubes and reports get shared."""
        options = asdict(replace(self, constant=None)) | ({} if self.constant is None else {"truth": self.constant})
        options |= asdict(replace(table.reading, names=()))
        unsaid = {"better": "lower", **asdict(ReadOptions())}
        given = {key: value for key, value in options.items() if value not in (None, [], {}, unsaid.get(key))}
        return {"table": os.path.basename(table.name), "is_file": is_file, "rows": len(table), "options": given}


def _columns(given: Any, role: str) -> list[str]:
    columns = [] if given is None else [given] if isinstance(given, str) or not np.iterable(given) else list(given)
    if not all(isinstance(column, str) for column in columns):
        raise InputError(f"{role}: give the name of a column, or a list of such names.")
    return columns


def _named(given: Any, role: str) -> dict[str, str]:
    if isinstance(given, Mapping):
        return dict(zip(_columns(list(given), role), _columns(list(given.values()), role), strict=True))
    named: dict[str, str] = {}
    for item in _columns(given, role):
        name, column = map(str.strip, item.split("=", 1) if "=" in item else [item, item])
        if name in named:
            raise InputError(f"{role}: {name!r} is given twice. Give it once.")
        named[name] = column
    return named


def _check_names(axes: Mapping[str, str], outputs: Mapping[str, str]) -> None:
    if len(axes) > MAX_AXES:
        raise InputError(f"axes: there are {len(axes)}. Use at most {MAX_AXES}.")
    for role, named, taken in (("axes", axes, RESERVED), ("outputs", outputs, NOT_FOR_OUTPUTS | {*axes})):
        for name, column in named.items():
            if reason := why_unfit(name, taken | {RUN_ID}):
                raise InputError(f"{role}: {name!r} is asked for, {reason}. Write the new name as 'NAME={column}'.")
    for known, usual in _USUAL_COLUMNS.items():
        for name in outputs if known not in outputs else ():
            if name.lower() in usual:
                warnings.warn(
                    f"outputs: {name!r} is kept as a plain number. For measures such as coverage and rejection to "
                    f"take it as {known}, write '{known}={outputs[name]}'.",
                    DemsweepWarning,
                    stacklevel=4,
                )


def _as_number(text: str) -> str | float:
    """The command line gives every constant as text."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text
