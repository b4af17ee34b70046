"""The stand-in for a Generator does as numpy's does, in every method and keyword."""

import collections
import copy
import inspect
import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import demsweep
from demsweep.rare.counts import as_count, as_count_by_table, as_hypergeometric
from demsweep.rare.quantiles import as_law, as_law_by_table
from demsweep.rare.stand_in import StandIn
from demsweep.rare.tape import DrawLayout, Tape

LAWS = {
    "standard_normal": [()],
    "standard_exponential": [()],
    "standard_cauchy": [()],
    "random": [()],
    "normal": [(1, 2), (3, 0)],
    "lognormal": [(1, 0.5), (0, 0)],
    "uniform": [(-1, 3), (2, 2)],
    "exponential": [(3,), (0,)],
    "rayleigh": [(2,), (0,)],
    "weibull": [(0.7,), (0,)],
    "pareto": [(3,), (0.05,)],
    "laplace": [(1, 2), (1, 0)],
    "logistic": [(1, 2), (1, 0)],
    "gumbel": [(1, 2), (1, 0)],
    "standard_t": [(3,), (0.1,), (1e9,)],
    "standard_gamma": [(0.5,), (0,), (1e8,)],
    "gamma": [(2, 3), (0, 1), (2, 0), (0.02, 1)],
    "chisquare": [(3,), (0.1,)],
    "noncentral_chisquare": [(3, 4), (0.4, 2), (1, 0), (2, 1e6)],
    "f": [(3, 7), (0.5, 0.5)],
    "noncentral_f": [(3, 7, 2), (0.5, 4, 0)],
    "beta": [(2, 5), (0.2, 0.3), (1e5, 2)],
    "power": [(3,), (0.05,)],
    "wald": [(2, 3), (100, 0.01)],
    "vonmises": [(1, 2), (0, 0), (-9, 0.3), (3, 1e4), (0, 1e8)],
    "triangular": [(0, 1, 4), (0, 0, 1), (-1, 2, 2)],
    "poisson": [(4,), (0,), (1e-3,), (3000,), (1e12,)],
    "binomial": [(9, 0.3), (0, 0.5), (5, 0), (5, 1), (10**10, 0.9)],
    "geometric": [(0.2,), (1,), (1e-12,), (1e-30,)],
    "negative_binomial": [(3, 0.4), (0.1, 0.001), (2, 1)],
    "hypergeometric": [(7, 20, 9), (0, 4, 2), (4, 0, 2), (3, 4, 7), (3, 4, 0), (10**7, 10**8, 10**5)],
    "logseries": [(0.8,), (0,), (0.99999,)],
    "zipf": [(2,), (1.05,), (40,)],
    "integers": [(2, 7), (5,), (3, 4), (-(2**62), 2**62), (2**60, 2**60 + 3)],
}
"""The ordinary parameters first, and then the edges."""
VECTORS = {
    "multivariate_normal": [([0, 1], [[2, 1], [1, 3]]), ([1, 2], [[1, 1], [1, 1]])],
    "dirichlet": [([1, 2, 0.5],), ([0, 2, 1],), ([4],)],
    "multinomial": [(9, [0.2, 0.5, 0.3]), (4, [0, 1, 0]), (0, [0.5, 0.5]), (6, [0.1, 0.2]), (3, [1])],
    "multivariate_hypergeometric": [([5, 9, 3], 7), ([0, 2, 2], 4), ([3, 3], 0)],
}
SERIES = pd.Series([0.1, 0.2, 0.3, 0.4], index=list("dcba"))
TABLE = np.arange(12).reshape(3, 4)


def shuffled(x, rng, **keywords):
    x = copy.deepcopy(x)
    assert rng.shuffle(x, **keywords) is None
    return x


def filled(draw, out, *parameters, **keywords):
    assert draw(*parameters, out=out, **keywords) is out
    return out


CALLS = [
    "rng.normal(loc=[0, 5], scale=np.float32([[1], [2]]))",
    "rng.normal(SERIES, 0.1)",
    "rng.normal(np.array(1.0))",
    "rng.uniform(size=np.array([2, 1]))",
    "rng.random(dtype=np.float32)",
    "rng.random(2, 'f')",
    "filled(rng.random, np.empty((2, 2), order='F'))",
    "filled(rng.standard_normal, np.empty(2, np.float32), dtype=np.float32)",
    "filled(rng.standard_exponential, np.empty(2), method='inv', dtype='d')",
    "filled(rng.standard_gamma, np.empty(2, np.float32), [0.5, 3], dtype=np.float32)",
    "rng.integers(3, dtype=np.int8, endpoint=True)",
    "rng.integers(2, dtype=bool)",
    "rng.integers(2, size=2, dtype=np.bool_)",
    "rng.integers(7, dtype=int)",
    "rng.integers(2.9, 5.9)",
    "rng.integers([0, 10], [[3], [20]][1], dtype='u1')",
    "rng.integers(0, 2**64, 2, np.uint64)",
    "rng.integers(2**64 - 3, 2**64 - 1, dtype=np.uint64, endpoint=True) % np.uint64(7)",
    "rng.integers(2**63) % 5",
    "rng.integers(2**60, 2**60 + 3) - 2**60",
    "rng.binomial(4.7, 0.5)",
    "rng.gamma(rng.binomial(1, 0.4, 2), 1.0)",
    "rng.poisson(rng.gamma(2, 3))",
    "rng.multivariate_normal([0, 1], [[2, 1], [1, 3]], check_valid='raise', tol=1e-6, method='cholesky')",
    "rng.multivariate_normal([0, 0], [[1, 2], [2, 1]], check_valid='ignore', method='eigh').prod()",
    "rng.multivariate_normal([0, 0], [[1, 2], [2, 1]], check_valid='ignore').prod()",
    "rng.multinomial([[3], [8]], [[0.1, 0.9], [0.6, 0.4]])",
    "rng.multivariate_hypergeometric([5, 9, 3], 7, method='count')",
    "rng.dirichlet([0.001, 0.003]).round(3)",
    "rng.dirichlet([0, 0])",
    "rng.choice(5)",
    "rng.choice(5, size=())",
    "rng.choice(0, size=0)",
    "rng.choice(10**12, 2)",
    "rng.choice([5.0, 1, 9], p=[0.2, 0, 0.8])",
    "rng.choice([5.0, 1, 9], size=())",
    "rng.choice(['a', 'bc'])",
    "rng.choice(np.array([None, 'x'], object)) is None",
    "rng.choice(range(4), (2, 1), p=SERIES)",
    "rng.choice(a=TABLE)",
    "rng.choice(TABLE, 2, axis=1)",
    "rng.choice(TABLE, (1, 2), replace=False, axis=-1)",
    "rng.choice(5, replace=False)",
    "rng.choice(4, 3, replace=False)",
    "rng.choice(9, 3, replace=False)",
    "rng.choice(10**7, 3, replace=False)",
    "rng.choice(4, 3, replace=False, shuffle=False)",
    "rng.choice(4, 2, replace=False, p=[0.1, 0, 0.3, 0.6])",
    "rng.permutation(3)",
    "rng.permutation(0)",
    "rng.permutation(x=[0.5, 2, 3])",
    "rng.permutation(TABLE, axis=1)",
    "rng.permuted(TABLE)",
    "rng.permuted(x=TABLE, axis=0)",
    "filled(rng.permuted, table := TABLE.copy(), table, axis=1)",
    "shuffled([1, 2, 3], rng)",
    "shuffled(collections.deque([1, 2, 3]), rng)",
    "shuffled(TABLE, rng)",
    "shuffled(TABLE, rng, axis=1)",
    "shuffled(np.ma.masked_equal([1, 2, 3], 2), rng).filled(0)",
    "rng.shuffle(x=np.empty(0))",
    "np.frombuffer(rng.bytes(length=3), 'u1')",
    "rng.bytes(0)",
    "[child.normal() - rng.normal() for child in rng.spawn(n_children=2)]",
    "rng.spawn(1)[0].normal() - rng.spawn(1)[0].spawn(1)[0].normal()",
    "(rng.random() < 0.5) + (rng.random() < 0.5)",
]
MISTAKES = [
    "rng.normal(0, -1)",
    "rng.normal([0, 1], size=3)",
    "rng.normal(size=-1)",
    "rng.normal(size=2.0)",
    "rng.normal(mu=1)",
    "rng.normal('a')",
    "rng.random(dtype=int)",
    "rng.random(3, out=np.empty(2))",
    "rng.gamma(-1)",
    "rng.poisson(np.nan)",
    "rng.binomial(np.array([2.5]), 0.5)",
    "rng.geometric(0)",
    "rng.integers(3, 3)",
    "rng.integers(300, dtype=np.uint8)",
    "rng.choice([])",
    "rng.choice(3, 4, replace=False)",
    "rng.choice(2, p=[0.5, 0.6])",
    "rng.permutation(2.5)",
    "rng.shuffle((1, 2))",
    "rng.shuffle([1, 2], axis=1)",
    "rng.shuffle(np.broadcast_to(1, 3))",
    "rng.permuted(TABLE, axis=2)",
    "rng.multinomial(3, [0.9, 0.9, 0])",
    "rng.multivariate_normal([0, 0], [[1, 2], [2, 1]], check_valid='raise')",
]
METHODS = {name for name in dir(np.random.Generator) if not name.startswith("_")}


def one_run(width=8192, seed=1):
    return StandIn(Tape(np.random.default_rng(seed).standard_normal((1, width))))


def batch(runs, make):
    """`make(rng)`, whose draws all have the runs first."""
    make(StandIn(trial := Tape(np.empty((runs, 0)))))
    layout = DrawLayout(tuple((0, (1, *shape[1:])) for shape in trial.shapes))
    return make(StandIn(Tape(np.random.default_rng(1).standard_normal((runs, 16)), layout)))


def form(value):
    if isinstance(value, list | collections.deque):
        return type(value), [form(part) for part in value]
    return type(value), getattr(value, "shape", None), getattr(value, "dtype", None)


def rounded(values):
    digits, exponents = np.frexp(values)
    return np.ldexp(digits.round(12), exponents)


def assert_same_law(ours, theirs):
    """Element by element, and in a mixture of them that shows how they depend on each other."""
    ours, theirs = (np.reshape(values, (len(values), -1)) for values in (ours, theirs))
    if ours.dtype.kind not in "biuf":
        assert set(ours.ravel()) == set(theirs.ravel())
        return
    weights = np.arange(1, ours.shape[1] + 1) ** 2
    ours, theirs = (rounded(np.column_stack([sample, sample.astype(float) @ weights])) for sample in (ours, theirs))
    for steered, plain in zip(ours.T, theirs.T, strict=True):
        if np.ptp(plain) == 0:
            assert np.mean(steered == plain[0]) > 0.99
        else:
            assert stats.ks_2samp(steered, plain, method="asymp").pvalue > 1e-5


def parameters_of(method):
    try:
        return [name for name in inspect.signature(getattr(np.random.Generator, method)).parameters if name != "self"]
    except ValueError:
        pytest.skip("this numpy does not give the signatures of its methods")


def test_no_method_or_keyword_is_left_out():
    for method in METHODS - {"bit_generator"}:
        calls = [call for call in CALLS if f"rng.{method}" in call or f"{method}d(" in call]
        names = parameters_of(method)
        if method in LAWS | VECTORS:
            names = names[names.index("size") + 1 :]
        else:
            assert calls
        for name in set(names) - {"out"}:
            assert any(f"{name}=" in call for call in calls), (method, name)
        assert "out" not in names or any("filled" in call for call in calls), method


@pytest.mark.slow
@pytest.mark.parametrize("method", LAWS | VECTORS)
def test_each_law_in_a_batch(method):
    for parameters in (LAWS | VECTORS)[method]:
        ours = batch(6000, lambda rng, parameters=parameters: getattr(rng, method)(*parameters, size=6000))
        theirs = getattr(np.random.default_rng(2), method)(*parameters, size=6000)
        assert form(ours) == form(theirs)
        assert_same_law(ours, theirs)


@pytest.mark.parametrize("method", LAWS)
def test_each_law_with_parameters_for_each_element(method):
    cases = [parameters for parameters in LAWS[method] if len(parameters) == len(LAWS[method][0])]
    parameters = [list(column) for column in zip(*cases, strict=True)]
    ours, theirs = (
        getattr(rng, method)(*parameters, size=(2700 // len(cases), len(cases)))
        for rng in (one_run(), np.random.default_rng(2))
    )
    assert form(ours) == form(theirs)
    assert_same_law(ours, theirs)


@pytest.mark.parametrize("method", LAWS | VECTORS)
def test_each_law_has_numpys_types_and_shapes(method):
    ours, theirs = (getattr(rng, method) for rng in (one_run(), np.random.default_rng(2)))
    for parameters in (LAWS | VECTORS)[method]:
        for size in (None, (), 0, 1, np.int8(2), (2, 0), [2, 3]):
            assert form(ours(*parameters, size=size)) == form(theirs(*parameters, size=size))
    parameters = (LAWS | VECTORS)[method][0]
    named = dict(zip(parameters_of(method), parameters, strict=False))
    # A number drawn alone is the one that an array would have held.
    alone = getattr(one_run(), method)(**named)
    np.testing.assert_allclose(alone, getattr(one_run(), method)(*parameters, 1)[0])
    if method in LAWS and parameters:
        arrays = [[[parameters[0]]] * 2, *(np.full(3, value) for value in parameters[1:])]
        assert form(ours(*arrays)) == form(theirs(*arrays))


@pytest.mark.slow
@pytest.mark.parametrize("call", CALLS)
def test_keywords_and_the_other_methods(call):
    code, generators = compile(call, "call", "eval"), (one_run(), np.random.default_rng(2))
    ours, theirs = ([eval(code, globals() | {"rng": rng}) for _ in range(400)] for rng in generators)
    assert form(ours[0])[:2] == form(theirs[0])[:2]
    assert {str(form(sample)) for sample in ours} == {str(form(sample)) for sample in theirs}
    if np.size(ours[0]):
        assert_same_law(np.array(ours), np.array(theirs))


@pytest.mark.parametrize("call", MISTAKES)
def test_a_mistake_raises_numpys_error(call):
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises((ValueError, TypeError, NotImplementedError, IndexError)) as theirs:
            eval(call, globals() | {"rng": np.random.default_rng(2)})
        with pytest.raises(theirs.type) as ours:
            eval(call, globals() | {"rng": one_run()})
    assert str(ours.value) == str(theirs.value)


@pytest.mark.parametrize(
    "law",
    [
        stats.norm(1, 2),
        stats.rice(1.5),
        stats.truncnorm(-1, 2),
        stats.skewnorm(4),
        stats.levy_stable(1.5, 0.5),
        stats.betabinom(9, 2, 3),
        stats.skellam(2, 3),
        stats.randint(2, 9),
        stats.vonmises(2),
        stats.multivariate_t([0, 1], df=4),
        stats.wishart(3, np.eye(2)),
        stats.dirichlet([1, 2, 3]),
        stats.special_ortho_group(2),
    ],
    ids=lambda law: getattr(getattr(law, "dist", None), "name", type(law).__name__),
)
def test_scipy_draws_from_it(law):
    ours, theirs = (law.rvs(size=1000, random_state=rng) for rng in (one_run(), np.random.default_rng(2)))
    assert form(ours) == form(theirs)
    assert_same_law(ours, theirs)
    np.testing.assert_array_equal(law.rvs(size=1000, random_state=one_run()), ours)


@pytest.mark.parametrize("copied", [copy.deepcopy, lambda rng: pickle.loads(pickle.dumps(rng))])
@pytest.mark.parametrize("make", [one_run, np.random.default_rng])
def test_a_copy_draws_what_the_original_will(make, copied):
    rng = make(seed=1)
    (child,), before = rng.spawn(1), rng.normal()
    twin, twin_child = copied(rng), copied(child)
    first, of_child, second = twin.normal(size=2), child.normal(size=2), twin.normal()
    assert rng.normal(size=3).tolist() == [*first, second]
    assert twin_child.normal(size=2).tolist() == of_child.tolist()
    assert rng.spawn(1)[0].random() == twin.spawn(1)[0].random()
    assert len({before, *first, second, *of_child, copy.copy(rng).normal(), rng.normal()}) == 8
    assert np.random.default_rng(rng) is rng


def test_the_bit_generator_is_refused_even_if_the_code_hides_that():
    rng = StandIn(tape := Tape(np.empty((1, 0))))
    for use in (lambda: np.random.Generator(rng.bit_generator.jumped()), tape.raise_refusal):
        with pytest.raises(demsweep.InputError, match=r"rng\.bit_generator"):
            use()


@pytest.mark.parametrize("method", LAWS | VECTORS)
def test_numbers_stretched_far_out_give_values_that_numpy_could(method):
    z = np.tile([-60.0, -9, 0, 9, 60], 20)[None]
    values = getattr(StandIn(Tape(z)), method)(*(LAWS | VECTORS)[method][0], size=5)
    usual = getattr(np.random.default_rng(0), method)(*(LAWS | VECTORS)[method][0], size=1000)
    assert np.isfinite(values).all()
    if usual.min() >= 0 and method != "normal":
        assert values.min() >= 0
    assert StandIn(Tape(z)).random(5, np.float32).max() < 1


@pytest.mark.parametrize(
    ("family", "law"),
    [("t", stats.t(3)), ("gamma", stats.gamma(0.5)), ("cauchy", stats.cauchy()), ("laplace", stats.laplace()),
     ("logistic", stats.logistic()), ("gumbel", stats.gumbel_r()), ("f", stats.f(3, 7)), ("beta", stats.beta(2, 5)),
     ("power", stats.powerlaw(3)), ("triangular", stats.triang(0.3))],
)  # fmt: skip
def test_the_far_tails_keep_their_chance(family, law):
    z = np.array([0.1, 4.1234, 6.0345])
    for quantile in (as_law, as_law_by_table):
        np.testing.assert_allclose(law.sf(quantile(z, family, *law.args)), stats.norm.sf(z), rtol=1e-4)
        np.testing.assert_allclose(law.cdf(quantile(-z, family, *law.args)), stats.norm.sf(z), rtol=1e-4)


@pytest.mark.parametrize(
    ("family", "law"),
    [("poisson", stats.poisson(0.01)), ("poisson", stats.poisson(900)), ("binomial", stats.binom(400, 0.97)),
     ("negative_binomial", stats.nbinom(0.5, 0.1)), ("hypergeometric", stats.hypergeom(900, 300, 200))],
)  # fmt: skip
def test_counts_are_the_exact_quantiles(family, law):
    z = np.linspace(-7, 7, 56)
    if family == "hypergeometric":
        counts = as_hypergeometric(z, 300, 600, 200)
    else:
        counts = as_count(z, family, *law.args)
        np.testing.assert_array_equal(as_count_by_table(z, family, *law.args, longest=10**5), counts)
    low, tails = z < 0, stats.norm.sf(np.abs(z))
    assert ((law.cdf(counts - 1) < tails) & (tails <= law.cdf(counts)))[low].all()
    assert ((law.sf(counts) <= tails) & (tails < law.sf(counts - 1)))[~low].all()


@pytest.mark.parametrize("shape", [1.1, 1.2, 1.3])
def test_a_parameter_of_each_runs_own_gets_exact_quantiles(shape):
    """A table for each run would be slow, and would show by having only seven digits."""
    z = np.random.default_rng(1).standard_normal(600)
    np.testing.assert_array_equal(one_run().gamma(shape), as_law(z[0], "gamma", shape))
    np.testing.assert_array_equal(one_run().standard_t(shape, 600), as_law(z, "t", shape))
    np.testing.assert_array_equal(one_run().beta(shape, 2), as_law(z[0], "beta", shape, 2))
