import itertools
import math

import numpy as np
import pytest
from scipy import integrate, special, stats

from demsweep.distances import Gaussian, Mixture, Points, distance
from demsweep.errors import InputError

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=30), RNG.normal(0.4, 1.5, 41)
BUMPS = Mixture([Gaussian(-1, 0.25), Gaussian(2, 1)], [1, 3])


def close(value, rel=1e-8):
    return pytest.approx(value, rel=rel, abs=1e-14)


def hellinger(ratio):
    return (np.sqrt(ratio) - 1) ** 2


def over_the_line(function, low=-30, high=30):
    edges = np.linspace(low, high, 31)
    return sum(integrate.quad(function, a, b, epsabs=1e-12)[0] for a, b in itertools.pairwise(edges))


def normal_density(x, mean=0, spread=1):
    return math.exp(-(((x - mean) / spread) ** 2) / 2) / spread / math.sqrt(2 * math.pi)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (stats.norm(1, 2), stats.norm(), (4 + 1 - 1) / 2 - math.log(2)),
        (Gaussian(1, 4), Gaussian(0, 1), (4 + 1 - 1) / 2 - math.log(2)),
        (stats.norm(0, 1e-6), stats.norm(), math.log(1e6) - 0.5 + 0.5e-12),
        (stats.norm(), stats.norm(100), 5000),
        (stats.norm(1e9 + 2**-10, 2**-10), stats.norm(1e9, 2**-10), 0.5),
        (stats.expon(scale=3), stats.expon(), 2 - math.log(3)),
        (stats.gamma(0.3), stats.gamma(2), -1.7 * special.digamma(0.3) - special.gammaln(0.3)),
        (stats.beta(0.5, 0.5), stats.uniform(), math.log(4 / math.pi)),
        (stats.uniform(), stats.uniform(0, 4), math.log(4)),
        (stats.cauchy(), stats.cauchy(1, 2), math.log(10 / 8)),
        (stats.t(2.5), stats.norm(), 2.5 + math.log(2 * math.pi) / 2 - stats.t(2.5).entropy()),
        (stats.poisson(2), stats.poisson(500), 498 + 2 * math.log(2 / 500)),
        (stats.zipf(3), stats.geom(0.5), special.zeta(2) / special.zeta(3) * math.log(2) - 0.6785022218663231),
        (stats.bernoulli(0.5), [0, 1, 1, 1], math.log(4 / 3) / 2),
        ([[0, 1], [0, 1], [2, 2]], [[2, 2], [0, 1], [5, 5]], 2 / 3 * math.log(2)),
        (Mixture([[0], stats.expon()], [1, 1]), Mixture([[0], stats.expon()], [1, 3]), math.log(4 / 3) / 2),
        (stats.uniform(0, 4), stats.uniform(), math.inf),
        (stats.norm(), stats.truncnorm(-50, 50), math.inf),
        (stats.cauchy(), stats.norm(), math.inf),
        (stats.t(2), stats.norm(), math.inf),
        (stats.poisson(1), stats.binom(200, 0.005), math.inf),
        (stats.uniform(0, 3), Mixture([stats.uniform(), stats.uniform(1.01, 2)], [1, 1]), math.inf),
        (X, stats.norm(), math.inf),
        (stats.norm(), X, math.inf),
        ([[0, 0]], Gaussian([0, 0], 1), math.inf),
    ],
)
def test_kullback_leibler(a, b, expected):
    assert distance(a, b, metric="kl") == close(expected, 1e-7)
    assert distance(b, a, metric="symmetric-kl") == close(expected + distance(b, a, metric="kl"), 1e-7)
    if expected < 100 or expected == math.inf:
        assert distance(a, b, metric="f-divergence", f=lambda r: r * np.log(r)) == close(expected, 1e-6)


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (Gaussian(0, 1), Gaussian(1, 1), math.erf(0.5 / math.sqrt(2))),
        (Gaussian([0, 0], [1, 4]), Gaussian([0.6, 1.6], [1, 4]), math.erf(0.5 / math.sqrt(2))),
        (stats.expon(), stats.expon(scale=2), 0.25),
        (stats.uniform(), stats.uniform(0.75), 0.75),
        (stats.uniform(), stats.uniform(7), 1),
        (stats.poisson(1), [0], 1 - math.exp(-1)),
        (stats.poisson(1, loc=0.1), [0.1, 1.1, 0.5], 1 / 3),
        (Points([0.1, 0.7], [1, 3]), [0.7, 0.1, 5], 5 / 12),
        (X, stats.norm(), 1),
    ],
)
def test_total_variation(a, b, expected):
    assert distance(a, b, metric="total-variation") == close(expected)
    assert distance(b, a, metric="f-divergence", f=lambda r: np.abs(r - 1) / 2) == close(expected)


def test_divergences_of_a_mixture():
    def bumps(x):
        return normal_density(x, -1, 0.5) / 4 + normal_density(x, 2) * 3 / 4

    logistic = lambda x: special.expit(x) * special.expit(-x)  # noqa: E731
    assert distance(BUMPS, stats.logistic(), metric="kl") == close(
        over_the_line(lambda x: special.rel_entr(bumps(x), logistic(x)))
    )
    expected = over_the_line(lambda x: (bumps(x) ** 0.5 - normal_density(x) ** 0.5) ** 2)
    assert distance(BUMPS, Gaussian(0, 1), metric="f-divergence", f=hellinger) == close(expected)


def test_chi_square_is_finite_only_for_a_light_enough_tail():
    options = {"metric": "f-divergence", "f": lambda r: (r - 1) ** 2}
    assert distance(stats.norm(1), stats.norm(), **options) == close(math.e - 1)
    assert distance(stats.expon(scale=1.5), stats.expon(), **options) == close(1 / 3)
    assert distance(stats.expon(scale=3), stats.expon(), **options) == math.inf


def test_kullback_leibler_between_gaussians_in_space():
    first, second, mean = np.array([[2, 1], [1, 3]]), np.array([[1, -0.5], [-0.5, 4]]), np.array([1, 2])
    ratio = np.linalg.solve(second, first)
    expected = (np.trace(ratio) - 2 + mean @ np.linalg.solve(second, mean) - np.linalg.slogdet(ratio)[1]) / 2
    assert distance(Gaussian(mean, first), Gaussian(0, second), metric="kl") == close(expected)
    flat = np.ones((2, 2))
    assert distance(Gaussian([1, 1], 4 * flat), Gaussian(0, flat), metric="kl") == close(2 - math.log(2))
    assert distance(Gaussian([1, 0], flat), Gaussian(0, flat), metric="kl") == math.inf
    assert distance(Gaussian(0, flat), Gaussian(0, second), metric="kl") == math.inf


@pytest.mark.parametrize("f", [np.exp, lambda r: 0.0, lambda r: r * math.log(r)])
def test_an_unfit_f_is_refused(f):
    with pytest.raises(InputError, match="`f` must"):
        distance(stats.norm(), stats.norm(1), metric="f-divergence", f=f)


def test_statistics_of_a_set_against_a_law():
    law, n = stats.logistic(0.2), len(X)
    u, k = law.cdf(np.sort(X)), np.arange(1, n + 1)
    squares = stats.cramervonmises(X, law.cdf).statistic
    for name, expected in {
        "ks": stats.kstest(X, law.cdf).statistic,
        "kuiper": sum(stats.kstest(X, law.cdf, alternative=side).statistic for side in ("less", "greater")),
        "cramer-von-mises": squares,
        "watson": squares - n * (u.mean() - 0.5) ** 2,
        "anderson-darling": -n - ((2 * k - 1) * (np.log(u) + np.log(1 - u[::-1]))).mean(),
    }.items():
        assert distance(X, law, metric=name) == close(expected), name
        assert distance(law, X, metric=name) == close(expected), name


def test_statistics_of_two_sets():
    pooled, (n, m) = np.sort([*X, *Y]), (len(X), len(Y))
    gaps = stats.ecdf(X).cdf.evaluate(pooled) - stats.ecdf(Y).cdf.evaluate(pooled)
    below = np.arange(1, n + m) / (n + m)
    for name, expected in {
        "ks": stats.ks_2samp(X, Y).statistic,
        "kuiper": gaps.max() - gaps.min(),
        "cramer-von-mises": stats.cramervonmises_2samp(X, Y).statistic,
        "watson": n * m / (n + m) * gaps.var(),
        "anderson-darling": n * m / (n + m) ** 2 * (gaps[:-1] ** 2 / below / (1 - below)).sum(),
    }.items():
        assert distance(X, Y, metric=name) == close(expected), name
        assert distance(Y, X, metric=name) == close(expected), name
    assert distance(X.round(), Y.round(), metric="ks") == close(stats.ks_2samp(X.round(), Y.round()).statistic)


def test_statistics_with_a_discrete_law():
    law, x, values = stats.poisson(2), [0, 2, 2, 5], np.arange(60)
    gaps = stats.ecdf(x).cdf.evaluate(values) - law.cdf(values)
    assert distance(x, law, metric="ks") == close(np.abs(gaps).max())
    assert distance(x, law, metric="cramer-von-mises") == close(4 * gaps**2 @ law.pmf(values))
    assert distance(stats.bernoulli(0.5), stats.uniform(), metric="kuiper") == close(1)


def test_statistics_of_two_laws():
    a, b = stats.norm(), stats.norm(1)

    def mean(function):
        return over_the_line(
            lambda x: function(special.ndtr(x), special.ndtr(x - 1)) * (normal_density(x) + normal_density(x, 1)) / 2,
            -7,
            8,
        )

    squares = mean(lambda f, g: (f - g) ** 2)
    assert distance(a, b, metric="ks") == close(math.erf(0.5 / math.sqrt(2)))
    assert distance(stats.expon(), stats.expon(scale=2), metric="kuiper") == close(0.25)
    assert distance(a, stats.norm(0, 2), metric="kuiper") == close(2 * distance(a, stats.norm(0, 2), metric="ks"))
    assert distance(a, b, metric="cramer-von-mises") == close(squares)
    assert distance(a, b, metric="watson") == close(squares - mean(lambda f, g: f - g) ** 2)
    assert distance(a, b, metric="anderson-darling") == close(
        mean(lambda f, g: 4 * (f - g) ** 2 / (f + g) / (2 - f - g))
    )
