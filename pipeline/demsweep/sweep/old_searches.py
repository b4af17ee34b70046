"""Which deciders of an earlier release's cube rest on its search for rare errors, where that could go wrong."""

from demsweep.deciders.calibration import is_searched
from demsweep.deciders.functions import takes_rng
from demsweep.parts import points
from demsweep.recipe import Recipe
from demsweep.spec.model import LawSpec
from demsweep.spec.values import walk


def was_steered_unsoundly(recipe: Recipe, decider: str) -> bool:
    """Its `rng` differed from numpy's in the user's code and the geometric law, and a statistic's was frozen."""
    spec, problem = recipe.spec, recipe.problem
    setting = problem.plain.settings[decider]
    threshold = setting.spec.threshold
    if not spec.is_rare:
        if threshold is None or threshold.alpha is None:
            return False
        everywhere = points(spec.grid, problem.calibration_axes(decider))
        if not any(is_searched(setting.calibration(point)[0], threshold.calibration_runs) for point in everywhere):
            return False
    laws = [law for law in walk((spec.hypotheses, spec.truth)) if isinstance(law, LawSpec)]
    if spec.world or any(law.call is not None or law.law == "geom" for law in laws):
        return True
    return threshold is not None and takes_rng(setting)
