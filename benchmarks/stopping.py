"""What stopping each decider by itself saves on a waterfall, and what it does to the rates. Times are CPU seconds.

python benchmarks/stopping.py
"""

import json
import os
from itertools import product

import numpy as np

import demsweep

MESSAGES = np.array(list(product([0, 1], repeat=4)))
CHECKS = np.array([[1, 1, 0], [1, 0, 1], [0, 1, 1], [1, 1, 1]])
SIGNALS = 1.0 - 2 * np.hstack([MESSAGES, MESSAGES @ CHECKS % 2])
"""The words of Hamming's (7, 4) code, in BPSK."""

STUDIES, CHANCE = 4000, 0.05


def channel(rng, runs, ebn0):
    sent = rng.integers(16, size=runs)
    return SIGNALS[sent] + rng.normal(0, (8 / 7 * 10 ** (ebn0 / 10)) ** -0.5, (runs, 7)), MESSAGES[sent] == 1


def nearest_word(received):
    return MESSAGES[(received @ SIGNALS.T).argmax(axis=1)] == 1


DECODERS = {"none": lambda y: y[:, :4] < 0, "hard": lambda y: nearest_word(np.sign(y)), "soft": nearest_word}


def waterfall(**target):
    spec = {"runs": 256, "grid": {"ebn0": list(range(9))}, "world": channel, "deciders": DECODERS}
    before = sum(os.times()[:4])
    runs = demsweep.run(spec | target, progress=False).runs
    return {
        "decisions": runs.sum().item(),
        "with equal runs at each point": runs.max("decider").sum().item() * len(DECODERS),
        "with equal runs everywhere": runs.max().item() * runs.size,
        "seconds": round(sum(os.times()[:4]) - before, 1),
    }


def stopped_rates(**target):
    """Each grid point is a study of its own, of one known chance."""

    def world(rng, runs, study):
        return np.random.default_rng([study, rng.integers(2**32)]).random(runs) < CHANCE, np.zeros(runs, bool)

    spec = {"runs": 16, "grid": {"study": list(range(STUDIES))}, "world": world, "deciders": {"same": lambda x: x}}
    found = demsweep.query(demsweep.run(spec | target, progress=False), level=0.95)
    return {
        "mean over the truth": round(found.dem.mean().item() / CHANCE, 4),
        "its standard error": round(found.dem.std().item() / CHANCE / STUDIES**0.5, 4),
        "covered": ((found.ci_low <= CHANCE) & (found.ci_high >= CHANCE)).mean().item(),
        "mean errors": round((found.dem * found.runs).mean().item(), 1),
    }


if __name__ == "__main__":
    for job, target in [
        (waterfall, {"target_errors": 100}),
        (stopped_rates, {"target_errors": 10}),
        (stopped_rates, {"target_errors": 100}),
        (stopped_rates, {"target_relative_error": 0.1}),
    ]:
        print(job.__name__, json.dumps(target | job(**target)), flush=True)
