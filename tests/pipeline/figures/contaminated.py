"""A study in which two deciders fail on just the runs that tell the other two apart."""

import numpy as np


def contaminated_spec():
    def world(rng, share):
        x = rng.normal(size=21)
        x[0] += 50 * (rng.random() < share)
        return x, 0.0

    def wary(x):
        if x[0] > 20:
            raise ArithmeticError("an outlier")
        return x.mean()

    def blunt(x):
        return wary(x[:6])

    deciders = {"mean": lambda x: x.mean(), "median": lambda x: np.median(x), "wary": wary, "blunt": blunt}
    return {"runs": 600, "on_error": "record", "grid": {"share": [0, 0.1, 1]}, "world": world, "deciders": deciders}
