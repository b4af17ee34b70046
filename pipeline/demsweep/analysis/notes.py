"""What a reader must know to take an answer's numbers rightly."""

import numpy as np

from demsweep.analysis.selection import Selection

_UNDEFINED = {
    "squared_loss": "the decider gives no probabilities",
    "log_loss": "the decider gives no probabilities",
    "auc": "the decider gives no scores, or the runs are all of one side",
    "roc": "the decider gives no scores, or the runs are all of one side",
    "detection": "no run had that truth",
    "false_alarm": "no run had another truth",
    "youden": "the runs are all of one side",
    "confusion": "no run had that truth",
}
_NEED_NO_RIGHT_ANSWER = ("dem", "excess", "floor", "confusion", "detection")


def notes_on(selection: Selection, measure: str, values: np.ndarray, *, by_truth: bool = False) -> list[str]:
    results, notes = selection.results, []
    if np.isnan(values).any():
        causes = [_UNDEFINED[measure]] if measure in _UNDEFINED else ["no run had that truth"] * by_truth
        if measure not in _NEED_NO_RIGHT_ANSWER and not results.right.any(axis=1).all():
            causes.append("some run's truth is no candidate")
        if results.recipe["kind"] == "score" and measure not in ("dem", "excess", "floor"):
            causes.append("no run has a true label")
        causes += ["no run is done"] * bool(selection.unfinished)
        spreads = ", and so is an average over such a point" * selection.averages
        notes.append(f"{measure} is undefined where {', or where '.join(causes) or 'no run counts'}{spreads}.")
    if measure in ("dem", "excess", "floor") and "an estimate" in results.recipe["measured"]:
        notes.append(f"The loss is the {results.recipe['measured']}.")
    if results.recipe["kind"] == "score":
        notes.append(
            "Errors here treat the runs as independent and their losses as exact. The verdicts of `demsweep score` "
            "also allow for groups of runs and for unknown labels, so prefer those."
        )
    if results.recipe.get("table"):
        notes.append(
            "stderr holds for this one split of the table. Intervals and verdicts allow for its finite holdout."
        )
    return notes
