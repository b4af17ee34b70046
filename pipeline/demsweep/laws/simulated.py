"""A user's simulator as a law."""

from dataclasses import dataclass

import numpy as np

from demsweep.laws.base import Floats, Law
from demsweep.spec.values import Record
from demsweep.usercode import sandbox
from demsweep.usercode.bundle import Bundle
from demsweep.usercode.functions import simulate


@dataclass(eq=False)
class Simulated(Law):
    bundle: Bundle
    target: str
    parameters: Record
    dimensions: int
    time_limit: float

    # A simulator may be slow, and a page is drawn whole.
    longest_page = 64

    def draw(self, rng: np.random.Generator, runs: int, size: int) -> Floats:
        shape = (runs, size, self.dimensions)
        return sandbox.call(self.bundle, self.time_limit, simulate, self.target, self.parameters, shape, rng)
