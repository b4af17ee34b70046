import csv

import numpy as np
import pytest
from scipy import stats

from demsweep import Gaussian, InputError, exact_dem, query

STANDARD = Gaussian(0, 1)


def paper(decider, p, r):
    tests = {"ML": {}, "MAP": {"prior": p}, "MAP_mismatched": {"prior": p / 2}, "NP": {"alpha": 0.05}}
    return exact_dem(STANDARD, Gaussian(2, r), p=p, order=2, **tests[decider])


def test_the_reference_table_to_its_printed_digits(shared):
    rows = list(csv.DictReader((shared / "reference/paper_dem.csv").read_text().splitlines()))
    assert len(rows) == 420
    for row in rows:
        for name, value in paper(row["decider"], float(row["p"]), float(row["r"]))._asdict().items():
            assert value == pytest.approx(float(row[name]), rel=6e-12, abs=1e-300), (row, name)


def test_a_sweep_agrees(simple):
    for (decider, p, r), cell in query(simple).to_dataframe().iterrows():
        exact = paper(decider, p, r)
        assert abs(cell.dem - exact.dem) <= 4 * exact.sd / np.sqrt(2000)


@pytest.mark.parametrize("seed", range(12))
def test_against_summing_the_densities(seed):
    rng = np.random.default_rng(seed)
    h0, h1 = (stats.norm(rng.normal(), rng.uniform(0.4, 2)) for _ in range(2))
    prior, alpha = rng.uniform(0.02, 0.98, 2)
    x = np.linspace(-16, 16, 200_001)
    under_h0, under_h1 = (law.pdf(x) * (x[1] - x[0]) for law in (h0, h1))
    ratio = h1.logpdf(x) - h0.logpdf(x)
    alarm = ratio > np.log(prior / (1 - prior))
    assert exact_dem(h0, h1, prior=prior)[2:] == pytest.approx((under_h0 @ alarm, under_h1 @ ~alarm), abs=3e-4)
    order = np.argsort(-ratio)
    detection = np.interp(alpha, np.cumsum(under_h0[order]), np.cumsum(under_h1[order]))
    assert exact_dem(h0, h1, alpha=alpha)[2:] == pytest.approx((alpha, 1 - detection), abs=1e-4)


@pytest.mark.parametrize("r", [1, 1 + 1e-6, 1 - 1e-6, 1 + 1e-15, 0.9999999999999999])
def test_nothing_breaks_as_the_variances_meet(r):
    assert 1 - paper("NP", 0.5, r).miss == pytest.approx(stats.norm.sf(stats.norm.isf(0.05) - 2), abs=1e-6)
    assert paper("ML", 0.5, r).dem == pytest.approx(2 * stats.norm.sf(1), abs=1e-6)


def test_far_tails_and_equal_laws():
    assert exact_dem(STANDARD, Gaussian(-40, 1)).dem == pytest.approx(40 * stats.norm.sf(20), rel=1e-12, abs=0)
    assert exact_dem(STANDARD, STANDARD) == (0, 0, 0, 1)
    assert exact_dem(STANDARD, Gaussian(0, 4), alpha=0.05).miss == pytest.approx(2 * stats.norm.cdf(1.959964 / 2) - 1)


@pytest.mark.parametrize(
    ("h1", "options"),
    [
        (Gaussian([0, 0], 1), {}),
        (Gaussian(0, 0), {}),
        (stats.expon(), {}),
        (STANDARD, {"p": 2}),
        (STANDARD, {"prior": 0.5, "alpha": 0.1}),
    ],
)
def test_what_is_no_such_test_is_refused(h1, options):
    with pytest.raises(InputError, match=r"[Gg]ive"):
        exact_dem(STANDARD, h1, **options)
