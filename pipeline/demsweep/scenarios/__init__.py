"""Scenarios: where a run's data and truth come from. CONTRIBUTING.md says how to add one."""

from collections.abc import Callable

from demsweep.scenarios.base import Inputs, Scenario
from demsweep.scenarios.hypotheses import Hypotheses
from demsweep.scenarios.table import TableScenario
from demsweep.scenarios.world import WorldScenario

SCENARIOS: dict[str, Callable[[Inputs], Scenario]] = {
    "hypotheses": Hypotheses,
    "table": TableScenario,
    "world": WorldScenario,
}
