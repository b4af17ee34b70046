"""Angles. A law on a circle is laid out along one turn of the line, and what it is compared with is moved there."""

import math
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from demsweep.distances.checks import Floats
from demsweep.distances.operands import LAWS_KEPT, Gaussian, Mixture, Points, parts_of

_CIRCULAR_LAWS = ("vonmises", "wrapcauchy")
_CIRCULAR_METRICS = ("kuiper", "watson")
# These have the same value wherever the circle is cut.
WITHOUT_ORIGIN = (*_CIRCULAR_METRICS, "kl", "symmetric-kl", "total-variation", "f-divergence")


class Turn(NamedTuple):
    start: float
    period: float

    def wrap(self, angles: Floats) -> Floats:
        """Angles that lie in the turn already keep their bits."""
        is_inside = (self.start <= angles) & (angles <= self.start + self.period)
        return np.where(is_inside, angles, self.start + (angles - self.start) % self.period)


def on_one_turn(a: Any, b: Any, metric: str) -> tuple[Any, Any]:
    """Two operands in their simplest form, moved to one turn if they are angles."""
    if isinstance(a, Points) or isinstance(b, Points) or metric in WITHOUT_ORIGIN:
        turn = shared_turn([a, b], metric)
        if turn is not None:
            return moved_to(turn, a), moved_to(turn, b)
    return a, b


def shared_turn(operands: list[Any], metric: str) -> Turn | None:
    """The first law's turn, if the metric or a law is circular, and all the laws go once round one circle."""
    laws = [part for operand in operands for part in parts_of(operand) if not isinstance(part, Points)]
    if metric not in _CIRCULAR_METRICS and not any(_family(law) in _CIRCULAR_LAWS for law in laws):
        return None
    turns = [turn for law in laws if (turn := _turn_of(law)) is not None]
    if not turns or len(turns) < len(laws):
        return None
    return turns[0] if all(math.isclose(turn.period, turns[0].period) for turn in turns) else None


def moved_to(turn: Turn, operand: Any) -> Any:
    if isinstance(operand, Mixture):
        parts = [moved_to(turn, part) for part in operand.parts]
        return operand if parts == [*operand.parts] else Mixture(parts, operand.weights)
    if isinstance(operand, Points):
        angles = turn.wrap(operand.x)
        return operand if operand._text_columns or (angles == operand.x).all() else Points(angles, operand.weights)
    own = _turn_of(operand)
    return operand if own is None or own.start == turn.start else _cut_anew(operand, own, turn)


def draw_in_turn(law: Any, size: int, generator: np.random.Generator) -> Floats:
    """Draws of a scipy law. scipy wraps those of a few laws into a fixed turn, which need not be the law's."""
    if _family(law) in ("vonmises", "vonmises_line"):
        kappa, centre, scale = _von_mises_parameters(law)
        if (centre, scale) != (0, 1):
            return np.asarray(centre + scale * generator.vonmises(0, kappa, size))
    if _family(law) == "wrapcauchy":
        return np.asarray(law.ppf(generator.random(size)))
    drawn = law.rvs(size=size, random_state=generator) if hasattr(law, "rvs") else law.sample(size, rng=generator)
    return np.asarray(drawn, dtype=np.float64)


def _family(law: Any) -> str | None:
    return getattr(getattr(law, "dist", None), "name", None)


def _turn_of(law: Any) -> Turn | None:
    """Besides the circular laws, any with a density over 2π or 360, as a uniform direction has."""
    if isinstance(law, Gaussian) or not hasattr(getattr(law, "dist", law), "pdf"):
        return None
    if _family(law) == "vonmises":  # Its density repeats for ever, so scipy gives it no bounds.
        _, centre, scale = _von_mises_parameters(law)
        return Turn(centre - math.pi * scale, math.tau * scale)
    low, high = map(float, law.support())
    is_turn = _family(law) == "wrapcauchy" or any(math.isclose(high - low, period) for period in (math.tau, 360))
    return Turn(low, high - low) if is_turn else None


def _von_mises_parameters(law: Any) -> tuple[float, float, float]:
    given = dict(zip(("kappa", "loc", "scale"), law.args, strict=False)) | law.kwds
    return float(given["kappa"]), float(given.get("loc", 0)), float(given.get("scale", 1))


@lru_cache(maxsize=LAWS_KEPT)
def _cut_anew(law: Any, own: Turn, turn: Turn) -> Any:
    """The same law on the circle, as a scipy law along `turn` in place of its `own`."""
    from scipy import stats

    cut = own.start + (turn.start - own.start) % own.period
    before_cut = float(law.cdf(cut))

    class CutAnew(stats.rv_continuous):  # type: ignore[misc]
        def _cdf(self, x: Floats) -> Any:
            laps, rest = np.divmod(cut - own.start + (x - turn.start), own.period)
            return np.clip(laps + law.cdf(own.start + rest) - before_cut, 0, 1)

        def _logpdf(self, x: Floats) -> Any:
            return law.logpdf(own.wrap(x))

        def _pdf(self, x: Floats) -> Any:
            return law.pdf(own.wrap(x))

        def _rvs(self, size: Any, random_state: np.random.Generator) -> Floats:
            return turn.wrap(draw_in_turn(law, size, random_state))

    return CutAnew(a=turn.start, b=turn.start + turn.period, name="angles")()
