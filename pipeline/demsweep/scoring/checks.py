"""Signs that a ranking should not be believed."""

from typing import TYPE_CHECKING

import numpy as np

from demsweep.scoring.sets import Floats, Ints
from demsweep.scoring.warning import warn

if TYPE_CHECKING:
    from demsweep.scoring.evaluator.fitting import Assessment

# The evaluator must avoid this share of the errors of always guessing the commonest class.
_LEAST_SKILL = 0.3
_MOST_FAR = 0.25
_MOST_UNKNOWN = 0.05


def run_checks(assessment: "Assessment | None", truth: Ints, dems: Floats, form: str) -> dict[str, float]:
    """Warn where need be, and return the figures. `dems` ends with the constant and the random baseline."""
    if form in ("inferred", "labelled") and len(dems) > 2 and dems[:-2].min() > dems[-2]:
        warn("No decider does better than always answering the same class.")
    if form == "agreement":
        warn("No run is labelled, so this is only agreement among the deciders, and not their accuracy.")
    if assessment is None:
        return {}
    unlabelled = truth < 0
    accuracy, guessing = assessment.held_out_accuracy, float(assessment.reference_shares.max())
    far = float(np.mean(assessment.novelty_unadapted[unlabelled] > 1))
    unknown = float(np.mean(assessment.novelty[unlabelled] > 1))
    remedy = "Do not rely on the ranking until some runs are labelled and given as `truth`."
    if accuracy - guessing < _LEAST_SKILL * (1 - guessing):
        warn(
            f"The self-check failed: held-out references are classified with {accuracy:.0%} accuracy, and always "
            f"guessing the commonest class gives {guessing:.0%}. {remedy}"
        )
    if far > _MOST_FAR or assessment.drift > 1:
        warn(
            f"The new data lie far from the references: {far:.0%} of the runs are beyond the reach of every class, "
            f"and {unknown:.0%} still are after allowing for a drift of {assessment.drift:.2g} and noise of "
            f"{assessment.noise:.2g} standard deviations. Check the units and the columns. {remedy}"
        )
    elif unknown > _MOST_UNKNOWN:
        warn(
            f"{unknown:.0%} of the runs lie far from all references and fit no known class. A class may be missing "
            "from the references: look at the unknown runs."
        )
    return {
        "held_out_accuracy": accuracy,
        "guessing_accuracy": guessing,
        "far_share": far,
        "unknown_share": unknown,
        "drift": assessment.drift,
        "noise": assessment.noise,
    }
