"""Which distance to take, with its options."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

from demsweep.distances.ground import Ground
from demsweep.errors import InputError, suggest

DIVERGENCES = ("kl", "symmetric-kl", "total-variation", "f-divergence")
STATISTICS = ("ks", "kuiper", "cramer-von-mises", "watson", "anderson-darling")
METRICS = ("wasserstein", *DIVERGENCES, "hausdorff", *STATISTICS)
# Those that look at how far apart points are, and so at the ground.
GEOMETRIC = ("wasserstein", "hausdorff")
UNEQUAL = ("transport", "subset")


@dataclass(frozen=True)
class Metric:
    """A checked choice of distance. `order` and `unequal` bear on the Wasserstein distance alone."""

    name: str = "wasserstein"
    order: float = 1.0
    ground: Ground | None = None
    unequal: str = "transport"
    f: Callable[[Any], Any] | None = None

    def __post_init__(self) -> None:
        if self.name not in METRICS:
            raise InputError(f"There is no metric {self.name!r}. {suggest(str(self.name), METRICS)}")
        order: Any = self.order
        if isinstance(order, bool) or not isinstance(order, int | float | Real) or not 1 <= float(order) < math.inf:
            raise InputError(f"`order` must be a finite number of at least 1; got {order!r}.")
        if self.unequal not in UNEQUAL:
            raise InputError(f"`unequal` cannot be {self.unequal!r}. {suggest(str(self.unequal), UNEQUAL)}")
        if self.ground is not None and not isinstance(self.ground, Ground):
            raise InputError(f"`ground` must be a Ground, such as Ground(scales=[1, 10]); got {self.ground!r}.")
        if self.name == "f-divergence" and not callable(self.f):
            raise InputError("The metric 'f-divergence' needs `f`, a convex function of an array with f(1) = 0.")
        if self.name != "f-divergence" and self.f is not None:
            raise InputError(f"`f` belongs to the metric 'f-divergence', not to {self.name!r}. Drop one or the other.")
        object.__setattr__(self, "order", float(order))
