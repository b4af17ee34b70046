"""A user's simulator as a law."""

from dataclasses import dataclass

import numpy as np

from demsweep.laws.base import Floats, Law
from demsweep.randomness import Pages, power_of_two_below
from demsweep.usercode import sandbox
from demsweep.usercode.bundle import Bundle
from demsweep.usercode.calls import Call
from demsweep.usercode.functions import simulate, simulate_page
from demsweep.usercode.trying import check_simulator_seed

_VALUES_IN_A_TRIAL = 2**16


@dataclass(eq=False)
class Simulated(Law):
    """Its draws may be complex."""

    bundle: Bundle
    call: Call
    dimensions: int
    time_limit: float
    longest_page: int

    def draw(self, rng: np.random.Generator, runs: int, size: int) -> Floats:
        return sandbox.call(self.bundle, self.time_limit, simulate_page, self.call, (runs, size, self.dimensions), rng)

    def draw_pages(self, pages: Pages) -> Floats:
        return sandbox.call(self.bundle, self.time_limit, simulate, self.call, pages)

    def check_seed(self, seed: int, size: int) -> None:
        runs = power_of_two_below(_VALUES_IN_A_TRIAL / (size * self.dimensions), 4, self.longest_page)
        shape = runs, size, self.dimensions
        sandbox.call(self.bundle, self.time_limit, check_simulator_seed, self.call, shape, seed)
