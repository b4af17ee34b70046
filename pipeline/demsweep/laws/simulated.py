"""A user's simulator as a law."""

from dataclasses import dataclass

import numpy as np

from demsweep.laws.base import Floats, Law
from demsweep.randomness import Pages
from demsweep.usercode import sandbox
from demsweep.usercode.bundle import Bundle
from demsweep.usercode.calls import Call
from demsweep.usercode.functions import simulate, simulate_page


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
