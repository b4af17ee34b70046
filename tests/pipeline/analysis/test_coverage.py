"""How often the intervals of measures hold their known values. Each element along `copy` is a study of its own."""

import numpy as np
import pytest
from scipy import special, stats

from demsweep import compare, query

COPIES, RUNS, SIZE = 1000, 400, 10
TRUTH, SHIFT = 1.0, 0.1
FLIP = 0.05

_SD = SIZE**-0.5
_MEAN_ROOT = np.sqrt(2 / (SIZE - 1)) * np.exp(special.gammaln(SIZE / 2) - special.gammaln((SIZE - 1) / 2))
_QUANTILE = stats.t.isf(0.025, SIZE - 1)


def _beyond_quantile(shift):
    return stats.ncf.sf(_QUANTILE**2, 1, SIZE - 1, (shift / _SD) ** 2)


OF_ESTIMATES = {
    "estimate": TRUTH + SHIFT,
    "bias": SHIFT,
    "relative_bias": SHIFT / TRUTH,
    "mse": _SD**2 + SHIFT**2,
    "rmse": np.hypot(_SD, SHIFT),
    "empirical_se": _SD,
    "model_se": _SD,
    "model_se_error": 0.0,
    "precision_gain": 1.0,
    "width": 2 * _QUANTILE * _SD * _MEAN_ROOT,
    "coverage": 1 - _beyond_quantile(SHIFT),
    "bias_eliminated_coverage": 0.95,
    "rejection": _beyond_quantile(TRUTH + SHIFT),
}
OPTIONS = {"rmse": {"by": "copy"}, "precision_gain": {"baseline": "half"}}


@pytest.fixture(scope="module")
def estimates(run_into, tmp_path_factory):
    def world(rng, runs):
        return rng.normal(TRUTH + SHIFT, 1, (runs, COPIES, SIZE)), np.full((runs, COPIES), TRUTH)

    def mean(x):
        return {"decision": x.mean(axis=2), "se": stats.sem(x, axis=2), "df": np.full(len(x), SIZE - 1)}

    deciders = {"mean": mean, "half": lambda x: x[:, :, : SIZE // 2].mean(axis=2)}
    spec = {"runs": RUNS, "dims": ["copy"], "world": world, "deciders": deciders}
    return run_into(spec, tmp_path_factory.mktemp("estimates") / "cube")


@pytest.fixture(scope="module")
def bursts(run_into, tmp_path_factory):
    """In a few runs half of the bits are wrong, so bits are far from independent."""

    def world(rng, runs):
        wrong = (rng.random((runs, COPIES, 1)) < FLIP) & (rng.random((runs, COPIES, SIZE)) < 0.5)
        return wrong, np.zeros_like(wrong)

    spec = {"runs": RUNS, "dims": ["copy", "bit"], "world": world, "deciders": {"same": lambda x: x}}
    return run_into(spec, tmp_path_factory.mktemp("bursts") / "cube")


def assert_covers(found, right):
    """1,000 intervals at 95% hold their value 93% of the time or more, and not always."""
    share = ((found.ci_low <= right) & (right <= found.ci_high)).mean().item()
    print(f"{found.attrs.get('value', 'difference')}: {share:.1%} cover")
    assert found.ci_low.size == COPIES
    assert 0.93 <= share <= 0.99


@pytest.mark.parametrize("measure", OF_ESTIMATES)
def test_measures_of_estimates(estimates, measure):
    found = query(estimates, measure=measure, where={"decider": "mean"}, level=0.95, **OPTIONS.get(measure, {}))
    assert_covers(found, OF_ESTIMATES[measure])
    assert np.sqrt((found.stderr**2).mean()) / found[measure].std() == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("measure", "right"), [("error_rate", FLIP * (1 - 0.5**SIZE)), ("element_error_rate", FLIP / 2)]
)
def test_rates_of_errors_that_come_in_bursts(bursts, measure, right):
    assert_covers(query(bursts, measure=measure, by="copy", level=0.95), right)


def test_a_measure_that_is_taken_on_the_spot(estimates):
    size = {"size": lambda truth, decision: abs(decision - truth - SHIFT)}
    assert_covers(query(estimates, measure=size, where={"decider": "mean"}, level=0.95), _SD * np.sqrt(2 / np.pi))


def test_verdicts_hold_for_all_elements_together(estimates):
    assert (compare(estimates, "mean", "half", measure="estimate", better="higher").verdict == "tie").all()
