"""A decider and a simulator, as the examples `misspecified` and `simulator` use them."""

import numpy as np


def by_trimmed_mean(z: np.ndarray, *, centres: list[float]) -> np.ndarray:
    """z is (runs, sample_size, dimensions). Returns scores (runs, hypotheses); the highest wins."""
    middle = np.sort(z[..., 0], axis=1)[:, 1:-1].mean(axis=1)
    return -np.abs(middle[:, None] - np.array(centres))


def waiting_times(runs: int, sample_size: int, *, rng: np.random.Generator, load: float) -> np.ndarray:
    """How long successive customers wait at a single counter. Each wait depends on the one before."""
    waits = np.zeros((runs, sample_size))
    for customer in range(1, sample_size):
        backlog = waits[:, customer - 1] + rng.exponential(load, runs) - rng.exponential(1, runs)
        waits[:, customer] = np.maximum(backlog, 0)
    return waits


def by_longest_wait(z: np.ndarray, *, limit: float) -> str:
    """With per_run = true, z is one run: (sample_size, dimensions)."""
    return "busy" if z.max() > limit else "calm"
