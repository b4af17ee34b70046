"""Remembered draws are those of a plain Generator."""

import numpy as np
import pytest
from scipy import stats

import demsweep
from demsweep.randomness import quick_generator
from demsweep.usercode.remembering import remembering_generator


def draws(rng, mean):
    first = rng.standard_t(3, (500, 10))
    first_copy = first.copy()
    first[:] = 0
    halves = rng.integers(9, size=3, dtype=np.uint32)  # which leaves half a word in the generator
    later = rng.normal(mean, 1, 5000), rng.normal(np.full(5000, mean)), stats.gamma(2).rvs(5000, random_state=rng)
    return np.concatenate(
        [first_copy.ravel(), halves, *later, rng.integers(9, size=3, dtype=np.uint32), [rng.normal()]]
    )


def test_whatever_was_drawn_before():
    for run, mean in [(0, 1.0), (0, 1.0), (0, 1 + 1e-15), (64, 1.0), (0, 1.0)]:
        expected = draws(quick_generator(0, "world", run), mean)
        assert draws(remembering_generator(0, "world", run), mean).tobytes() == expected.tobytes()


def test_a_second_draw_comes_from_the_cache():
    class Counting(np.random.SFC64):
        jumps = 0

        def __setattr__(self, name, value):
            Counting.jumps += name == "state"
            super().__setattr__(name, value)

    kind = type(remembering_generator(0, "world", 0))
    for scale in np.linspace(1, 2, 40):
        kind(Counting(5)).normal(0, scale, 5000)
    assert Counting.jumps > 20


ROW = np.linspace(0.1, 3, 7)


@pytest.mark.parametrize(
    "arguments",
    [
        (0, np.float64(0.3), (4096, 7)),
        (2**53 + 1, 0.3, (4096, 7)),
        (2**70, 0.3, (4096, 7)),
        (-0.0, 0.0, (4096, 7)),
        (1, np.nan, (4096, 7)),
        (ROW, ROW, (4096, 7)),
        (ROW.astype(np.float32), np.float32(0.7), [4096, 7]),
        (np.arange(4096)[:, None], ROW),
        (np.asfortranarray(np.ones((4096, 7), bool)), 2, None),
        (np.array(1.5), 1, np.int64(5000)),
        (2**53 + 1, 3, 5000),
        (2**70, 3, 5000),
        (np.inf, 1e308, 5000),
        (-0.0, 0.0, 5000),
        (0, np.nan, 5000),
        (list(ROW), 1, (4096, 7)),
    ],
)
def test_normal_draws_have_numpys_bits(arguments):
    ours, plain = remembering_generator(0, "world", 0), quick_generator(0, "world", 0)
    found, expected = ours.normal(*arguments), plain.normal(*arguments)
    assert (found.shape, found.dtype, found.tobytes()) == (expected.shape, expected.dtype, expected.tobytes())
    assert ours.random() == plain.random()


@pytest.mark.parametrize(
    "arguments",
    [
        (0, -1, 5000),
        (ROW, 1, 5000),
        (np.zeros((5000, 7)), 1, 7),
        (0, 1, 5000.0),
        (1j, 1, 5000),
        (0, 1, -5),
        (0, -1.0, (5000,)),
        (0, 1.0, (-100, -100)),
        (0, 1.0, (100, 100.0)),
    ],
)
def test_bad_arguments_get_numpys_error(arguments):
    with pytest.raises((TypeError, ValueError)) as expected:
        quick_generator(0, "world", 0).normal(*arguments)
    with pytest.raises(expected.type) as found:
        remembering_generator(0, "world", 0).normal(*arguments)
    assert str(found.value) == str(expected.value)


def test_simulators_that_share_draws_and_write_into_them_give_the_cube_of_a_plain_generator():
    def scaled(runs, size, *, rng, gain, is_plain):
        rng = np.random.Generator(rng.bit_generator) if is_plain else rng
        x = rng.standard_normal((runs, size))
        x *= gain
        return x + rng.normal(0, gain, (runs, size)) + rng.random((runs, size))

    def statistics(is_plain):
        law = {"law": "simulator", "call": scaled, "is_plain": is_plain}
        spec = {"runs": 3000, "sample_size": 64, "grid": {"gain": [2.0, 3.0]}, "distance": {"metric": "mismatch"}}
        spec["hypotheses"] = {"weak": law | {"gain": 1.0}, "strong": law | {"gain": "gain"}}
        spec["deciders"] = {"power": {"statistic": lambda z: z.var(axis=(1, 2)), "null": "weak", "threshold": 4}}
        return demsweep.run(spec, progress=False).statistic.to_numpy()

    cached = statistics(False)
    assert len(np.unique(cached)) > 4000
    np.testing.assert_array_equal(cached, statistics(True))
