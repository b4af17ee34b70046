"""The classical measures and the audit. They sort and resample runs, so a large cube is sampled at some grid points."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis import audit, query
from demsweep.errors import InputError
from demsweep.figures.view import Answers, Picks, View, describe_picks, spread_picks
from demsweep.reporting.numbers import packed, packed_axes, rounded

MOST_CELLS = 4_000_000
MOST_POINTS = 64
MOST_CLASSES = 12
"""Past so many hypotheses or truth components, the measures of single classes are left out."""

_MOST_VALUES = 150_000
_ROC_POINTS = 101
_TITLES = {
    "dem": "DEM",
    "capped_dem": "Capped DEM",
    "excess": "Excess DEM",
    "error_rate": "Error rate",
    "squared_loss": "Squared loss",
    "log_loss": "Log loss",
    "detection": "Detection",
    "false_alarm": "False alarm",
    "youden": "Youden’s index",
    "auc": "AUC",
}


@dataclass(frozen=True)
class Section:
    content: Any
    notes: list[str]


@dataclass(frozen=True)
class Sample:
    view: View
    picks: Picks
    limits: str
    """What it takes of the cube, or nothing if that is everything."""


def sample_of(view: View) -> Sample:
    results, deciders, whole = view.results, len(view.deciders), view.unaveraged()
    values = deciders * min(len(results.hypotheses), MOST_CLASSES) * _ROC_POINTS
    picks = spread_picks(whole.axes, min(MOST_POINTS, MOST_CELLS // (deciders * results.runs), _MOST_VALUES // values))
    limits, runs = [describe_picks(whole, picks)], max(MOST_CELLS // deciders, 1)
    if runs < results.runs:
        whole = whole.first_runs(runs)
        limits.append(f"the first {runs:,} of the {results.runs:,} runs")
    return Sample(whole, picks, ", and ".join(filter(None, limits)))


def classical(sample: Sample) -> Section:
    view, picks, results = sample.view, sample.picks, sample.view.results
    has_few_classes = max(len(results.hypotheses), len(results.components)) <= MOST_CLASSES
    has_scores = "score" in results.variables
    wanted = ["dem", *["excess"] * ("floor" in results.variables), "error_rate"]
    if has_few_classes:
        wanted += ["detection", "false_alarm", "youden", *["auc", "roc"] * has_scores, "confusion"]
    notes = [f"With more than {MOST_CLASSES} classes, `demsweep query --measure` gives those of single classes."]
    notes *= not has_few_classes
    found: dict[str, Answers] = {}
    for measure in wanted:
        # With a level, DEM is taken from the sample's own runs and not from the cube's summaries.
        answers = view.ask(query, picks=picks, measure=measure, level=view.level if measure == "dem" else None)
        notes += answers.notes
        if not np.isnan(_values(answers)).all():
            found[measure] = answers
    if {"dem", "excess"} <= set(found) and np.allclose(_values(found["dem"]), _values(found["excess"]), 1e-9, 0):
        del found["excess"]
    by_class = next((found[it] for it in ("detection", "false_alarm") if it in found), None)
    content = {
        "axes": packed_axes(view, picks),
        "positives": by_class["hypothesis"].tolist() if by_class else [],
        "columns": [_column(measure, it) for measure, it in found.items() if measure in _TITLES],
        "roc": packed(_values(found["roc"]).round(4)) if "roc" in found else None,
        "confusion": None,
    }
    if "confusion" in found:
        content["confusion"] = {
            "truths": found["confusion"]["truth"].tolist(),
            "decisions": results.hypotheses,
            "right": results.right.tolist(),
            "values": packed(_values(found["confusion"])),
        }
    return Section(content, list(dict.fromkeys(notes)))


def _values(answers: Answers) -> NDArray[np.float64]:
    return answers[answers.dataset.attrs["value"]]


def _column(measure: str, answers: Answers) -> dict[str, Any]:
    return {
        "title": _TITLES[measure],
        "byClass": measure in ("detection", "false_alarm", "youden", "auc"),
        "values": packed(_values(answers)),
        "stderr": packed(answers["stderr"]),
    }


def audited(sample: Sample) -> Section:
    """A row of text for each measure, which sums up the sampled points."""
    try:
        answers = sample.view.ask(audit, picks=sample.picks)
    except InputError as refusal:
        return Section([], [f"The audit is left out. {refusal}"])
    measures = answers["measure"].tolist()
    names = ("bound", "variation", "winner", "one_run_decides", "holds_resampled", "holds_doubled")
    bound, variation, winner, fragile, resampled, doubled = (answers[it].reshape(len(measures), -1) for it in names)
    judged = winner != ""
    rows = [
        {
            "measure": _TITLES.get(measure, measure),
            "meaning": answers["meaning"][row],
            "Bound": "none" if np.isinf(bound[row]).any() else rounded(np.fmax.reduce(bound[row])),
            "Atomic": "yes" if answers["atomic"][row] else "no",
            "Variation": _span(variation[row]),
            "Same winner as DEM": _share(winner[row] == winner[0], judged[row] & judged[0]),
            "One run decides": _share(fragile[row].astype(bool), judged[row]),
            "Ranking holds": _mean_percent(resampled[row]),
            "With twice the runs": _mean_percent(doubled[row]),
        }
        for row, measure in enumerate(measures)
    ]
    return Section(rows, answers.notes)


def _span(values: NDArray[np.float64]) -> str:
    known = values[~np.isnan(values)]
    return " to ".join(dict.fromkeys(f"{it:.2f}" for it in (known.min(), known.max()))) if len(known) else "–"


def _share(holds: NDArray[np.bool_], judged: NDArray[np.bool_]) -> str:
    if not judged.any():
        return "–"
    return f"{holds[judged].sum()} of {judged.sum()}" if len(holds) > 1 else "yes" if holds[0] else "no"


def _mean_percent(shares: NDArray[np.float64]) -> str:
    return "–" if np.isnan(shares).all() else f"{np.nanmean(shares):.0%}"
