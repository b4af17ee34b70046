"""Scenarios: where a run's data and truth come from. A new one is a subclass of `Scenario` and an entry here."""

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
