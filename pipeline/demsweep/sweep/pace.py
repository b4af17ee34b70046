"""How many runs to take in one step. Results do not depend on it; time and memory do."""

from dataclasses import dataclass, field

from demsweep.randomness import power_of_two_below


@dataclass
class Pace:
    """Long steps spread the overhead of Python. Short ones let a task commit every few seconds."""

    longest: int
    runs: int = 1
    _seconds: dict[int, float] = field(default_factory=dict)

    def record(self, seconds: float) -> None:
        """What a step of the present length took, over a whole tile."""
        self._seconds[self.runs] = seconds
        shorter = self._seconds.get(self.runs // 2)
        mostly_overhead = shorter is None or seconds < 1.4 * shorter
        if seconds < 0.1:
            self.runs = min(power_of_two_below(0.4 / max(seconds, 1e-6), 4, 64) * self.runs, self.longest)
        elif seconds < 0.6 or mostly_overhead:
            self.runs = min(2 * self.runs, self.longest)
        elif seconds > 2:
            self.runs //= 2
