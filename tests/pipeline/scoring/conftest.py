from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

CLASSES = np.array(["a", "b", "c"])
MEANS = np.array([[0, 0, 0, 0], [2.5, 0, 1, 0], [0, 2.5, 1, 0]])


def draw(rng, labels):
    return pd.DataFrame(MEANS[labels] + rng.normal(size=(len(labels), 4)), columns=list("pqrs"))


def nearest_mean(points, means=MEANS):
    return CLASSES[((np.asarray(points)[:, None] - means) ** 2).sum(axis=2).argmin(axis=1)]


@pytest.fixture(scope="session")
def plant():
    """Three Gaussian classes, for which the best decider and the true posterior are known."""
    rng = np.random.default_rng(1)
    old, new = np.arange(420) % 3, rng.integers(3, size=600)
    data = draw(rng, new)
    blurred = {f"blur{sd}": nearest_mean(data + sd * rng.normal(size=data.shape)) for sd in (0, 1, 2, 4)}
    return SimpleNamespace(
        reference=draw(rng, old).assign(label=CLASSES[old]),
        data=data,
        truth=CLASSES[new],
        decisions=pd.DataFrame(blurred),
        means=MEANS,
        classes=CLASSES,
        draw=draw,
        nearest_mean=nearest_mean,
    )
