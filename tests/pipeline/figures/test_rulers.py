import numpy as np
import pytest

from demsweep.figures.rulers import Ruler, labels_of


@pytest.mark.parametrize(
    ("values", "logarithmic"),
    [
        (np.linspace(0, 1, 21), False),
        (np.arange(1, 101), False),
        ([0, 0.5, 1, 2], False),
        ([1, 1000], False),
        (np.linspace(-50, 50, 101), False),
        ([0.25, 0.5, 1, 2, 4], True),
        (np.geomspace(1e-9, 1, 50), True),
        ([0, 0.001, 0.01, 0.1, 1], True),
    ],
)
def test_an_axis_is_logarithmic_if_it_is_spaced_so(values, logarithmic):
    assert Ruler(np.array(values, float)).is_logarithmic == logarithmic


def test_powers_of_ten_are_evenly_placed():
    ruler = Ruler(np.geomspace(0.01, 100, 101))
    ticks = ruler.cell_ticks()
    assert list(ticks.values()) == ["0.01", "0.1", "1", "10", "100"]
    np.testing.assert_allclose(ruler.cell(list(ticks)), [0, 25, 50, 75, 100], atol=1e-6)


@pytest.mark.parametrize("seed", range(60))
def test_labels_tell_the_truth_and_never_repeat(seed):
    random = np.random.default_rng(seed)
    steps = random.lognormal(0, random.choice([0, 1, 4]), random.choice([2, 3, 9, 300]))
    values = np.unique((random.choice([0, -3, 1e6]) + steps.cumsum()) * 10.0 ** random.integers(-30, 30))
    ruler = Ruler(values)
    assert len(set(labels_of(values))) == len(values)
    for ticks in (ruler.round_ticks(), ruler.cell_ticks()):
        assert len(set(ticks.values())) == len(ticks) > 0
        assert np.abs(ruler.place(list(ticks)) - 0.5).max() < 0.5 + 1e-6
        np.testing.assert_allclose([float(it) for it in ticks.values()], list(ticks), rtol=5e-3)
