"""Quantiles of a law that offers only its tails and density."""

import numpy as np

from demsweep.distances.checks import EPSILON, Floats
from demsweep.distances.line.laws import LineLaw, chance, level_of

MOST_STEPS = 120


class Inverse:
    """Newton's method on the logarithm of the nearer tail, kept inside brackets from a table of places."""

    def __init__(self, law: LineLaw, places: Floats) -> None:
        self.law, self.places = law, np.unique(places[np.isfinite(places)])
        below = law.tail(self.places, False)
        upper = ~(below <= 0.5)
        above = 1 - below
        above[upper] = law.tail(self.places[upper], True)
        self.levels = np.fmax.accumulate(np.nan_to_num(level_of(below, above), nan=-800, posinf=800, neginf=-800))

    def __call__(self, levels: Floats) -> Floats:
        wanted = levels.ravel()
        at = np.clip(np.searchsorted(self.levels, wanted), 1, len(self.places) - 1)
        low, high = self.places[at - 1], self.places[at]
        share = np.nan_to_num((wanted - self.levels[at - 1]) / (self.levels[at] - self.levels[at - 1]))
        x, close = low + np.clip(share, 0, 1) * (high - low), 1e-7 * (high - low)
        out, active = x.copy(), np.arange(len(x))
        sign, chances = np.where(wanted > 0, -1, 1), chance(wanted)
        for step in range(MOST_STEPS):
            tail = self.law.tail(x, sign < 0)
            excess = sign * np.log(tail / chances)
            low, high = np.where(excess < 0, x, low), np.where(excess < 0, high, x)
            move = np.where(excess == 0, 0, excess * np.exp(np.log(tail) - self.law.log_density(x)))
            newton = x - move
            # Every so often the bracket is halved regardless, so that slow progress cannot go on for ever.
            usable = (newton >= low) & (newton <= high) & ((move != 0) | (excess == 0))
            done = usable & (np.abs(excess) < 1e-7) & (np.abs(move) <= close)
            x = np.where(done | (usable & (step < 8 or step % 2 == 0)), newton, _middle(low, high))
            pinned = high - low <= 2 * EPSILON * np.abs(high)
            out[active] = np.where(pinned, high, x)
            going = ~(done | pinned)
            if not going.any():
                break
            active, x, low, high, close, sign, chances = (
                v[going] for v in (active, x, low, high, close, sign, chances)
            )
        return np.asarray(out.reshape(levels.shape))


def _middle(low: Floats, high: Floats) -> Floats:
    """Geometric where the ends differ by orders of magnitude."""
    near, far = np.minimum(np.abs(low), np.abs(high)), np.maximum(np.abs(low), np.abs(high))
    wide = (np.sign(low) * np.sign(high) >= 0) & (far > 8 * near)
    return np.where(
        wide, np.sign(low + high) * np.sqrt(np.maximum(near, far * 1e-20)) * np.sqrt(far), low / 2 + high / 2
    )
