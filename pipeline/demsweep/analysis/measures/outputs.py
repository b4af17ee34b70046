"""What is kept beside the decisions: outputs, the user's own measures, failures, warnings, times and thresholds."""

import math
from dataclasses import replace

import numpy as np

from demsweep.analysis.arguments import side_of
from demsweep.analysis.measures.base import UNBOUNDED, Measure, given_by, having
from demsweep.analysis.measures.numbers import doubles, labels_of_parts, parts, require_real
from demsweep.analysis.named import Named, where
from demsweep.analysis.runs import Runs
from demsweep.cubes.results import Results
from demsweep.errors import InputError
from demsweep.spec.names import CPU_TIME, WARNED


def own_measure(results: Results, name: str) -> Measure:
    """The mean of an output, or of the values of a function of the user's."""
    own = results.own_measures[name]
    returned = f'{{"decision": ..., "{name}": number}}' if own.is_output else f"every output that {name} takes"
    fields = given_by(results, name, able := having(results, own.variable), returned)
    if own.root:
        require_real(results, f"The root of {name}", own.variable)
    subject = f"the output “{name}”" if own.is_output else f"what the function “{name}” gives"
    return Measure(
        (own.variable,),
        lambda runs: parts(doubles(runs[own.variable])),
        (0, math.inf) if own.root else UNBOUNDED,
        labels_of_parts(results, own.variable),
        summary="root_mean" if own.root else "mean",
        skips={own.variable: able},
        undefined="the mean is negative" if own.root else "",
        title=own.title,
        meaning=f"{'the root of ' * own.root}the mean of {subject} over the runs",
        better=None if own.better is None else side_of(own.better),
        is_output=own.is_output,
        **fields,
    )


def cpu_time(results: Results) -> Measure:
    note = "cpu_time depends on the machine and its load. Its error leaves that out, so trust only large gaps."
    fields = _of_users_code(results, "cpu_time", CPU_TIME)
    skips = {CPU_TIME: having(results, CPU_TIME)}
    return replace(
        fields, evaluate=lambda runs: doubles(runs[CPU_TIME]), bounds=(0, math.inf), skips=skips, notes=(note,)
    )


def warning_rate(results: Results) -> Measure:
    """A run that warned and then failed counts too."""
    return replace(
        _of_users_code(results, "warning_rate", WARNED),
        variables=(WARNED, *["failed"] * ("failed" in results.variables)),
        evaluate=lambda runs: where(runs[WARNED] == 2, np.nan, 1.0 * (runs[WARNED] == 1)),
        bounds=(0, 1),
        undefined="a decider warned in a batch of runs, which does not tell in how many (give it `per_run = true`)",
    )


def _of_users_code(results: Results, name: str, variable: str) -> Measure:
    if not (able := having(results, variable)):
        raise InputError(
            f"{name} is kept for deciders that are your own code, and this cube has it for none. Built-in rules lack "
            "it, and so do cubes from before it was kept: sweep those again, into a new cube."
        )
    fields = given_by(results, name, able, "its decisions from code of your own, unlike a built-in rule")
    return Measure((variable,), lambda runs: runs[variable], **fields)


def failure_rate(results: Results) -> Measure:
    if "failed" not in results.variables:  # a failure would have stopped the sweep
        return Measure(("distance",), lambda runs: where(runs.done, 0.0, 0.0), (0, 1))
    return Measure(("failed",), lambda runs: 1.0 * (runs["failed"] == 1), (0, 1))


def threshold(results: Results) -> Measure:
    """It is found on runs of its own, so `query` takes it from the cube's recipe."""
    if not results.thresholds:
        raise InputError(
            "threshold needs a decider whose threshold demsweep calibrates, and this cube has none. Add one such as "
            '{ statistic = "file.py:function", null = "H0", alpha = 0.01 }.'
        )

    def refuse(runs: Runs) -> Named:
        raise InputError("threshold is calibrated once, and single runs have none. Ask `query` for it without options.")

    return Measure((), refuse, undefined="the decider has no calibrated threshold")
