"""A scenario, its deciders and its loss, joined so that any cell of a cube can be computed alone."""

from typing import Any

from demsweep.problems.base import Problem
from demsweep.problems.findings import Findings
from demsweep.problems.one_of_m import OneOfM
from demsweep.problems.rare import Rare
from demsweep.problems.world import InAWorld
from demsweep.scenarios import SCENARIOS
from demsweep.scenarios.base import Inputs
from demsweep.scenarios.mixture import TruthMixture
from demsweep.scenarios.world import WorldScenario


def build_problem(inputs: Inputs, findings: Findings) -> Problem[Any]:
    scenario = SCENARIOS[inputs.spec.scenario](inputs)
    assert isinstance(scenario, TruthMixture | WorldScenario)
    plain = OneOfM(scenario, findings) if isinstance(scenario, TruthMixture) else InAWorld(scenario, findings)
    return Rare(plain) if inputs.spec.is_rare else plain
