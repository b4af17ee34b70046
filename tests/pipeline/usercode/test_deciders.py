"""The ways in which users bring deciders."""

import subprocess

import numpy as np
import pytest

import demsweep
from demsweep.usercode.functions import interpret
from tests.support import assert_same_bits, binary

NAMES = ("H0", "H1")


def test_every_form_of_answer_decides_alike_and_none_alters_the_data(run_spec):
    def vandal(z):
        answer = z.mean(axis=(1, 2)) > 1
        z[:] = 0
        print("Chatter is harmless.")
        return answer

    deciders = {
        "vandal": vandal,
        "names": lambda z: np.where(z.mean(axis=(1, 2)) > 1, "H1", "H0"),
        "scores": {"call": lambda z, centres: -abs(z.mean(axis=1) - centres), "centres": np.array([0, 2])},
        "singly": {"call": lambda z: NAMES[int(z.mean() > 1)], "per_run": True},
        "ML": {"rule": "ml"},
    }
    spec = binary(
        runs=70, sample_size=[1, 3], grid={"p": [0.5], "r": [1]}, deciders=deciders, distance={"truth": "data"}
    )
    ds = demsweep.open(run_spec(spec)).compute()
    assert (ds.distance == ds.distance.sel(decider="ML")).all()
    assert ds.score.notnull().all(("p", "r", "run", "hypothesis")).values.tolist() == [False, False, True, False, True]


def test_random_deciders_are_reproducible(run_spec):
    deciders = {
        "asks": lambda z, rng: rng.integers(2, size=len(z)),
        "global": lambda z: np.random.randint(2, size=len(z)),
        "singly": {"call": lambda z, rng: rng.integers(2), "per_run": True},
    }
    cube = run_spec(binary(runs=128, deciders=deciders))
    assert_same_bits(cube, run_spec(binary(runs=128, deciders=deciders, block_runs=16)))
    decisions = demsweep.open(cube).decision.values[:, 0, 0]
    assert (decisions[:, :64] != decisions[:, 64:]).any(axis=1).all()
    assert demsweep.replay(cube, "asks", run=77, where={"p": 0.2, "r": 0.5}).decision == NAMES[decisions[0, 77]]


@pytest.mark.slow
def test_estimators_sum_log_probabilities_or_else_vote(run_spec):
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.ensemble import RandomForestClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler
    from sklearn.svm import LinearSVC

    deciders = {
        "lda": {"estimator": LinearDiscriminantAnalysis(), "training_size": 20_000},
        "svm": {"estimator": LinearSVC(), "training_size": 20_000},
        "forest": {"estimator": make_pipeline(StandardScaler(), RandomForestClassifier(3)), "training_size": 50},
        "mean": lambda z: z.mean(axis=(1, 2)) > 1,
        "majority": lambda z: np.median(z, axis=(1, 2)) > 1,
    }
    spec = binary(runs=256, sample_size=3, grid={"p": [0.5], "r": [1]}, deciders=deciders)
    spec["truth"] = {"between": {"weight": 1, "law": "normal", "mean": 1}}
    cube = run_spec(spec)
    lda, svm, _, mean, majority = demsweep.open(cube).decision.values
    assert min((lda == mean).mean(), (svm == majority).mean()) > 0.96 > 0.93 > (mean == majority).mean()
    assert_same_bits(cube, run_spec(spec | {"block_runs": 128}))


def test_packages_odd_names_changed_paths_and_files_travel_with_the_cube(run_spec, tmp_path):
    import shutil

    files = {
        "a/signal.py": "import os, sys\nsys.path.insert(0, os.path.dirname(__file__) + '/../lib')\n"
        "from far import ONE\ndef decide(z, cut):\n    return z[:, 0, 0] > float(open(cut).read()) * ONE",
        "lib/far.py": "ONE = 1",
        "b/pack/__init__.py": "",
        "b/pack/inner.py": "CUT = 1",
        "b/pack/rules.py": "from .inner import CUT\ndef decide(z):\n    return z[:, 0, 0] > CUT",
        "cut.txt": "1.0",
    }
    for name, text in files.items():
        (path := tmp_path / "code" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    deciders = {
        "a": {"call": f"{tmp_path}/code/a/signal.py:decide", "cut": {"file": f"{tmp_path}/code/cut.txt"}},
        "b": {"call": f"{tmp_path}/code/b/pack/rules.py:decide"},
    }
    cube = run_spec(binary(runs=20, grid={"p": [0.5], "r": [1]}, deciders=deciders))
    shutil.rmtree(tmp_path / "code")
    for name in deciders:
        again = demsweep.replay(cube, name, run=3)
        assert again.decision == NAMES[int(again.data[0, 0] > 1)]


@pytest.mark.parametrize(
    "answer",
    [None, 1, [0, 1], [0, 1, -1], [0, 1, 0.5], [0, 1, np.nan], ["H0", "H1", "H2"], [0, None, 1], [[0, 1], [1], [0, 1]],
     np.zeros((3, 3)), np.full((3, 2), np.nan), np.ma.masked_equal([0, 1, 1], 0), {"a": 1}, [0j, 1j, 0j]],
)  # fmt: skip
def test_nonsense_never_passes_for_a_decision(answer):
    with pytest.raises(demsweep.InputError, match="it returned"):
        interpret(answer, 3, NAMES)


def test_scores_that_rule_out_every_hypothesis_are_no_decision():
    assert interpret([[-np.inf, 0], [0, -np.inf]], 2, NAMES).decisions.tolist() == [1, 0]
    with pytest.raises(demsweep.InputError, match="-inf for every hypothesis"):
        interpret([[-np.inf, 0], [-np.inf, -np.inf]], 2, NAMES)


@pytest.mark.slow
def test_a_simulators_imaginary_parts_reach_the_decider(run_spec):
    tone = {"law": "simulator", "call": lambda runs, size, rng: rng.normal(size=(runs, size)) + 5j}
    spec = {"runs": 64, "hypotheses": {"quiet": {"law": "normal"}, "tone": tone}, "distance": {"metric": "mismatch"}}
    ds = demsweep.open(run_spec(spec | {"deciders": {"imaginary": lambda z: z[:, 0, 0].imag > 1}}))
    assert 0 < ds.component.mean() < 1
    assert (ds.decision == ds.component).all()


@pytest.mark.slow
def test_a_captured_scipy_law_obeys_the_seed_and_is_no_change(run_spec, run_into):
    from scipy.stats import norm

    spec = binary(runs=64, grid={"p": [0.5], "r": [1]}, deciders={"noisy": lambda z: norm.rvs(size=len(z)) > 0})
    cube = run_spec(spec)
    np.random.random()
    grown = demsweep.open(run_into(spec | {"runs": 128}, cube)).decision.values.ravel()
    assert (grown[:64] != grown[64:]).any()
    assert_same_bits(cube, run_spec(spec | {"runs": 128}))
    assert (demsweep.open(run_spec(spec | {"seed": 1})).decision.values.ravel() != grown[:64]).any()


@pytest.mark.slow
def test_a_stored_file_may_be_a_program(run_spec, tmp_path):
    (program := tmp_path / "double").write_text("#!/bin/sh\necho $(($1 * 2))\n")
    program.chmod(0o755)

    def doubled(count, program):
        return int(subprocess.check_output([program, str(count)]))

    spec = {"runs": 20, "world": lambda rng: (count := int(rng.integers(99)), 2 * count)}
    spec["deciders"] = {"doubled": {"call": doubled, "program": {"file": str(program)}}}
    assert demsweep.open(run_spec(spec)).dem.item() == 0


CACHING = """
import functools

@functools.cache
def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

class Table:
    @functools.cached_property
    def offset(self):
        return 0.5

    @functools.lru_cache(maxsize=4)
    def __call__(self, n):
        return fibonacci(n) + self.offset

table = Table()
"""


@pytest.mark.slow
def test_cached_helpers_travel_and_what_they_have_cached_is_no_edit(run_spec, run_into):
    exec(CACHING, script := {"__name__": "__main__"})
    spec = {"runs": 20, "world": lambda rng: (30, 832040), "deciders": {"table": script["table"]}}
    cube = run_spec(spec)
    script["fibonacci"](12)
    assert demsweep.open(run_into(spec | {"runs": 40}, cube)).dem.item() == 0.5
