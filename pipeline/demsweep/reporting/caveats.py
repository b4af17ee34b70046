"""What the advice's own measure hides, and a reader must know before following it."""

from typing import Any

import numpy as np

from demsweep.analysis import query
from demsweep.errors import InputError
from demsweep.figures.view import View
from demsweep.figures.words import listing, percent, rounded

_MOST_NAMED = 6
_OF_ESTIMATES = ("dem", "excess", "bias", "relative_bias", "empirical_se", "mse", "rmse", "precision_gain")


def caveats(view: View, leader: str) -> list[str]:
    return [*_missing_labels(view, leader), *_coverage(view), *_false_alarms(view), *_failures(view)]


def _failures(view: View) -> list[str]:
    if view.measure == "failure_rate":
        return []
    bound = "up to " if view.axes else ""
    failing = [
        f"{title} gave no answer in {bound}{percent(rate)} of the runs"
        for title, rate in zip(view.decider_titles, view.worst_failure_rates, strict=True)
        if rate
    ]
    caveat = "Those runs are left out, which flatters a decider that fails on the hard ones."
    if len(view.deciders) > 1:
        caveat += " So each pair is judged on the runs that both answered."
    return [f"{listing(failing)}. {caveat}"] if failing else []


def _missing_labels(view: View, leader: str) -> list[str]:
    form = view.results.recipe.get("form")
    if form == "agreement":
        return ["No run has a true label, so this is only agreement: deciders that share a mistake look right."]
    if form != "inferred":
        return []
    labelled = int(view.ask(query, measure="error_rate")["runs"].max())
    known = f"Only {labelled:,} of the {view.results.runs:,} runs have" if labelled else "No run has"
    sentences = [f"{known} a true label, and where it is missing the truth is a guess."]
    if view.measure == "dem":
        _, low, high = view.of_deciders([leader]).estimates().bands().ravel()
        sentences.append(f"So the average error of {leader} may lie anywhere from {rounded(low)} to {rounded(high)}.")
    if labelled:
        sentences.append("Error rates on this page count the labelled runs only, which need not be typical.")
    return [" ".join(sentences)]


def _coverage(view: View) -> list[str]:
    if view.definition.builtin not in _OF_ESTIMATES or not (shares := _shares(view, "coverage")):
        return []
    return [f"The advice judges the estimates, not their intervals. The share that hold the truth is {shares}."]


def _false_alarms(view: View) -> list[str]:
    if view.definition.builtin != "detection" or not (shares := _shares(view, "false_alarm", **view.options.given)):
        return []
    return [f"A decider can detect more just by raising more false alarms. Their share is {shares}."]


def _shares(view: View, measure: str, **options: Any) -> str:
    """The range of a rate over the settings, for each decider that gives it."""
    try:
        rates = view.ask(query, measure=measure, **options).value.transpose("decider", ...)
    except InputError:
        return ""
    spans = []
    for title, own in zip(view.decider_titles, rates.values, strict=True):
        if not np.isnan(own).all():
            ends = dict.fromkeys([percent(np.nanmin(own)), percent(np.nanmax(own))])
            spans.append(f"{' to '.join(ends)} for {title}")
    more = f"; `demsweep query` gives the other {len(spans) - _MOST_NAMED:,}" if len(spans) > _MOST_NAMED else ""
    return listing(spans[:_MOST_NAMED]) + more
