"""The rules that test a null by a likelihood ratio at a given alpha, as far as their thresholds go."""

from demsweep.deciders.calibration import Cut
from demsweep.deciders.kinds import options_at
from demsweep.deciders.setting import Setting
from demsweep.deciders.thresholds import find_threshold, has_closed_form
from demsweep.laws.base import Family
from demsweep.parts import corners
from demsweep.scenarios.mixture import TruthMixture, position
from demsweep.spec.values import Point


def is_calibrated(setting: Setting[TruthMixture]) -> bool:
    """Whether the cube should keep its thresholds. If not, each worker finds them, to the same bits."""
    spec, grid = setting.spec, setting.scenario.spec.grid
    if spec.kind != "rule" or "alpha" not in spec.parameters or "null" not in spec.parameters:
        return False
    return not all(has_closed_form(*_sides(setting, point)) for point in corners(grid))


def has_fixed_sides(setting: Setting[TruthMixture]) -> bool:
    """Whether it always chooses between the same two hypotheses, by a ratio that the cube can keep as `statistic`."""
    scenario, null = setting.scenario, setting.spec.parameters["null"]
    return len(scenario.names) == 2 and isinstance(null, str) and "statistic" not in scenario.spec.grid


def null_of(setting: Setting[TruthMixture]) -> int:
    """Of a test with fixed sides."""
    return position(setting.spec.parameters["null"], setting.scenario.names, f"{setting.spec.path}.null")


def null_at(setting: Setting[TruthMixture], point: Point) -> int:
    return options_at(setting, point).hypothesis("null")


def alpha_at(setting: Setting[TruthMixture], point: Point) -> float:
    return options_at(setting, point).number("alpha", 0, 1)


def calibrate(setting: Setting[TruthMixture], point: Point) -> dict[int, Cut]:
    scenario, alpha = setting.scenario, alpha_at(setting, point)
    sizes = sorted(set(scenario.sizes(point)))
    return {size: find_threshold(*_sides(setting, point), size, alpha, scenario.spec.seed) for size in sizes}


def _sides(setting: Setting[TruthMixture], point: Point) -> tuple[Family, tuple[Family, ...]]:
    families, null = setting.scenario.candidates(point).families, null_at(setting, point)
    return families[null], families[:null] + families[null + 1 :]
