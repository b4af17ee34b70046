"""The table of measures. A new one is a function that builds a `Measure`, and an entry here."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from demsweep.analysis.arguments import Better
from demsweep.analysis.measures import choices, estimators, losses, outputs, probabilities, ranks
from demsweep.analysis.measures.base import Measure, refuse_if_rare
from demsweep.cubes.results import Results
from demsweep.errors import InputError, suggest

__all__ = ["MEASURES", "Measure", "MeasureOptions", "build_measure", "measure_name", "measures_of", "options_of"]


class MeasureOptions(TypedDict, total=False):
    """What some measures take, as the user gave it. `query` describes each, and None counts as not given."""

    cap: Any
    cost: Any
    positive: Any
    false_alarms: Any
    alpha: Any
    null: Any


@dataclass(frozen=True)
class MeasureEntry:
    title: str
    build: Callable[..., Measure]
    """From the results, and those of its options that were given."""
    better: Better = None
    options: tuple[str, ...] = ()
    is_rate: bool = False
    of_pairs: bool = False
    """Whether it follows from the chances of pairs of a truth and a decision, all that rare sampling keeps."""


MEASURES = {
    "dem": MeasureEntry("DEM", losses.dem, "lower", ("cap",), of_pairs=True),
    "excess": MeasureEntry("Excess DEM", losses.excess, "lower"),
    "floor": MeasureEntry("Floor", losses.floor),
    "error_rate": MeasureEntry("Error rate", choices.error_rate, "lower", is_rate=True, of_pairs=True),
    "cost": MeasureEntry("Cost", choices.cost, "lower", ("cost",), of_pairs=True),
    "confusion": MeasureEntry("Confusion", choices.confusion, is_rate=True, of_pairs=True),
    "detection": MeasureEntry("Detection", choices.detection, "higher", ("positive",), is_rate=True, of_pairs=True),
    "false_alarm": MeasureEntry(
        "False alarm", choices.false_alarm, "lower", ("positive",), is_rate=True, of_pairs=True
    ),
    "youden": MeasureEntry("Youden’s index", choices.youden, "higher", ("positive",), of_pairs=True),
    "rejection": MeasureEntry("Rejection rate", choices.rejection, None, ("alpha",), is_rate=True, of_pairs=True),
    "roc": MeasureEntry("Detection", ranks.roc, "higher", ("positive", "false_alarms", "null"), is_rate=True),
    "auc": MeasureEntry("AUC", ranks.auc, "higher", ("positive", "null")),
    "squared_loss": MeasureEntry("Squared loss", probabilities.squared_loss, "lower"),
    "log_loss": MeasureEntry("Log loss", probabilities.log_loss, "lower"),
    "bias": MeasureEntry("Bias", estimators.bias, 0.0),
    "empirical_se": MeasureEntry("Empirical SE", estimators.empirical_se, "lower"),
    "rmse": MeasureEntry("RMSE", estimators.rmse, "lower"),
    "model_se": MeasureEntry("Model SE", estimators.model_se),
    "coverage": MeasureEntry("Coverage", estimators.coverage, is_rate=True),
    "failure_rate": MeasureEntry("Failure rate", outputs.failure_rate, "lower", is_rate=True),
    "threshold": MeasureEntry("Threshold", outputs.threshold, of_pairs=True),
}


def build_measure(results: Results, name: str, **options: Any) -> Measure:
    """A measure of the table, or the mean of an output. An option that is None counts as not given."""
    name, given = measure_name(results, name), {key: value for key, value in options.items() if value is not None}
    for option in set(given) - set(options_of(name)):
        takers = " or ".join(key for key, entry in MEASURES.items() if option in entry.options)
        raise InputError(f"{option}: it goes with the measure {takers}, not {name}. Change either.")
    if name in results.outputs and not given:
        return replace(outputs.mean_of(results, name), name=name, title=name)
    entry = MEASURES[name]
    if not entry.of_pairs:
        refuse_if_rare(results, name)
    for option in sorted({"cap", "alpha"}.intersection(given)):
        refuse_if_rare(results, option)
    return replace(
        entry.build(results, **given), name=name, title=entry.title, better=entry.better, is_rate=entry.is_rate
    )


def measures_of(results: Results) -> dict[str, Measure]:
    """Those that this cube can give without any option."""
    found = {}
    for name in dict.fromkeys([*MEASURES, *results.outputs]):
        with suppress(InputError):
            found[name] = build_measure(results, name)
    if "failed" not in results.variables:
        found.pop("failure_rate", None)
    return found


def measure_name(results: Results, given: Any) -> str:
    """Outputs are spelled exactly. The table's names may have capitals, and hyphens for underscores."""
    if (name := str(given)) in results.outputs or (name := name.casefold().replace("-", "_")) in MEASURES:
        return name
    hint = suggest(str(given), [*results.outputs, *MEASURES])
    if results.recipe["kind"] == "sweep" and not hint.startswith("Did you mean"):
        hint += f' To measure a number of your own, let a decider return {{"decision": ..., "{given}": number}}.'
    raise InputError(f"measure: {given!r} is not known. {hint}")


def options_of(name: str) -> tuple[str, ...]:
    return MEASURES[name].options if name in MEASURES else ()
