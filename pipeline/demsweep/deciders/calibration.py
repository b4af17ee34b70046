"""A threshold, from a statistic's values under the null."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.laws.base import Floats
from demsweep.rare.tails import SMALLEST_ALPHA, Tail
from demsweep.spec.deciders import MAX_CALIBRATION_RUNS
from demsweep.usercode.sandbox import Fault

SEARCHED_BELOW = 1e-3
"""Below this alpha, searching a statistic's tail takes fewer runs than waiting for it."""

# Runs that should pass the threshold. They give alpha to 1.6% and 3.2%; a call for each run is dearer.
_ALARMS_IN_BATCHES, _ALARMS_ONE_BY_ONE = 4000, 1000
_LEAST_ALARMS = 50
# Many lots of successive runs show weak ties, and few show those of long batches. Beside each number of lots is the
# ratio of variances that independent runs exceed once in 10,000 times.
_LOTS = {16: 2.95, 64: 1.81, 256: 1.37}


@dataclass(frozen=True)
class Cut:
    """Decides against the null above `level`."""

    level: float
    chance_at_level: float = 0.0
    """Where a likelihood ratio has an atom, only a coin can spend exactly alpha."""
    width: float = 0.0
    """Ratios this near the level count as on it."""
    stderr: float = 0.0
    low: float = math.inf
    high: float = -math.inf
    weight: float = 0.0
    """Turning the runs in (low, high], each with this weight, is as if the level were off by one standard error."""
    runs: int = 0
    """Those that calibrated it."""

    def nearness(self, values: Floats) -> Floats:
        return np.where((values > self.low) & (values <= self.high), self.weight, 0.0)

    def is_passed(self, values: Floats, coins: Callable[[], Floats] | None = None) -> NDArray[np.bool_]:
        above = values > self.level + self.width
        if self.chance_at_level and coins:
            above |= (values >= self.level - self.width) & (coins() < self.chance_at_level)
        return above


def runs_for(alpha: float, given: int | None, path: str, *, batched: bool) -> int:
    """For plain sampling. It does not depend on the sweep's runs, so that a grown cube equals a fresh one."""
    if not SMALLEST_ALPHA <= alpha <= 1 - SEARCHED_BELOW:
        raise InputError(
            f"{path}.alpha: {alpha:g} is not allowed. Use a false-alarm probability from 1e-12 to 0.999, such as 0.05."
        )
    tail = min(alpha, 1 - alpha)
    if given and tail >= SEARCHED_BELOW and given * tail < _LEAST_ALARMS:
        raise InputError(
            f"{path}.calibration_runs: {given:,} runs cannot calibrate alpha = {alpha:g}. Give "
            f"{math.ceil(_LEAST_ALARMS / tail):,} or more."
        )
    alarms = _ALARMS_IN_BATCHES if batched else _ALARMS_ONE_BY_ONE
    return given or min(math.ceil(alarms / tail), MAX_CALIBRATION_RUNS)


def is_searched(alpha: float, given: int | None) -> bool:
    """`given` is the decider's `calibration_runs`, which are plain ones if they suffice."""
    return alpha < SEARCHED_BELOW and (given or 0) * alpha < _LEAST_ALARMS


def calibrated(
    alpha: float, runs: int, given: int | None, sample: Callable[[], Floats], search: Callable[[], Tail]
) -> Cut:
    """By a search where alpha is small. Where that fails or plain runs contradict it, by plain sampling if in reach."""
    if is_searched(alpha, given):
        try:
            tail = search()
            if tail.masses[tail.values == tail.values[-1]].sum() > alpha:
                raise InputError(f"the statistic does not lead past {tail.values[-1]:g}, which is reached too often")
            return cut_from(tail, alpha)
        except (InputError, Fault) as error:
            if isinstance(error, Fault) and error.kind in ("crash", "timeout", "inapplicable"):
                raise
            check_plain_runs(error, alpha, runs)
    return cut_from(plain_tail(sample(), alpha), alpha)


def check_plain_runs(cause: Exception | str, alpha: float, runs: int) -> None:
    """Refuse, for the cause that stopped a search, an alpha that so many plain runs cannot calibrate."""
    if runs * alpha < _LEAST_ALARMS:
        raise unsearchable(cause, alpha) from None


def unsearchable(cause: Exception | str, alpha: float) -> InputError:
    return InputError(
        f"{str(cause).rstrip('.')}. Plain sampling would need {100 / alpha:.1e} runs to know alpha = {alpha:g} within "
        "10%. Give the threshold, or raise alpha."
    )


def plain_tail(values: Floats, alpha: float) -> Tail:
    values = values[~np.isnan(values)]
    if not len(values):
        raise InputError("it failed on every run under the null. Correct it.")
    count, rising = len(values), np.sort(values)
    effect = _design_effect(values > rising[min(int((1 - alpha) * count), count - 1)])
    return Tail(rising, np.full(count, 1 / count), math.sqrt(effect * alpha * (1 - alpha) / count), count)


def _design_effect(alarms: NDArray[np.bool_]) -> float:
    """How many runs tell as much as one, if alarms come in bunches, as they do where a batch shares a draw."""
    effects = [1.0]
    for lots, by_chance in _LOTS.items():
        if alarms.any() and (length := len(alarms) // lots):
            shares = alarms[: lots * length].reshape(lots, length).mean(axis=1)
            effect = float(shares.var(ddof=1) * length / alarms.var())
            effects += [effect] if effect > by_chance else []
    return max(effects)


def cut_from(tail: Tail, alpha: float) -> Cut:
    """The lowest level that at most `alpha` of the mass passes."""
    values, error = tail.values, tail.error
    from_top = np.append(0.0, np.cumsum(tail.masses[::-1]))

    def level(share: float) -> float:
        passing = int(np.searchsorted(from_top, max(share, 0) * (1 + 1e-9), side="right")) - 1
        return float(values[max(len(values) - 1 - passing, 0)])

    def between(reach: float) -> tuple[float, float, float]:
        low, high = level(alpha + reach), level(alpha - reach)
        above_low, above_high = from_top[len(values) - np.searchsorted(values, [low, high], side="right")]
        return low, high, float(above_low - above_high)

    low, high, mass = between(3 * error)
    if mass == 0:
        return Cut(level(alpha), runs=tail.shown)
    if mass > 12 * error:  # a statistic with few values, whose level may be off by a whole one
        return Cut(level(alpha), stderr=(high - low) / 2, low=low, high=high, weight=0.5, runs=tail.shown)
    stderr = (high - low) / 6
    # A wider band holds more of a sweep's runs, and so gives a steadier slope.
    low, high, mass = between(max(min(alpha, 1 - alpha) / 3, 3 * error))
    return Cut(level(alpha), stderr=stderr, low=low, high=high, weight=error / mass, runs=tail.shown)
