"""The rules that test a null by a likelihood ratio at a given alpha, as far as their thresholds go."""

from demsweep.deciders.calibration import Cut
from demsweep.deciders.kinds import options_at
from demsweep.deciders.setting import Setting
from demsweep.deciders.thresholds import has_closed_form, threshold
from demsweep.laws.base import Family
from demsweep.parts import corners
from demsweep.scenarios.mixture import TruthMixture, position
from demsweep.spec.values import Point


def is_calibrated(setting: Setting[TruthMixture]) -> bool:
    """Whether the cube should keep its thresholds. If not, each worker finds them, to the same bits."""
    spec, grid = setting.spec, setting.scenario.spec.grid
    if spec.kind != "rule" or "alpha" not in spec.parameters or not isinstance(spec.parameters.get("null"), str):
        return False
    return "statistic" not in grid and not all(has_closed_form(*_sides(setting, point)) for point in corners(grid))


def null_of(setting: Setting[TruthMixture]) -> int:
    return position(setting.spec.parameters["null"], setting.scenario.names, f"{setting.spec.path}.null")


def alpha_at(setting: Setting[TruthMixture], point: Point) -> float:
    return options_at(setting, point).number("alpha", 0, 1)


def calibrate(setting: Setting[TruthMixture], point: Point) -> dict[int, Cut]:
    scenario, alpha = setting.scenario, alpha_at(setting, point)
    sizes = sorted(set(scenario.sizes(point)))
    return {size: threshold(*_sides(setting, point), size, alpha, scenario.spec.seed) for size in sizes}


def _sides(setting: Setting[TruthMixture], point: Point) -> tuple[Family, tuple[Family, ...]]:
    families, null = setting.scenario.candidates(point).families, null_of(setting)
    return families[null], families[:null] + families[null + 1 :]
