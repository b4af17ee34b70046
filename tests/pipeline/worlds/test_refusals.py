"""A mistake in a world's study is named, with the function, the run and what was wanted."""

import numpy as np
import pytest

import demsweep
from tests.support import assert_same_bits


def pair(rng):
    return rng.random(4), 0.5


def no_pair(rng):
    return rng.random(4)


def batch(rng, runs):
    return rng.random((runs, 64)), np.zeros(runs)


def wavering(x, k):
    return {"decision": 0.0, k: 1}


def repeats(x):
    return [0, 0, 1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"world": no_pair}, r"the world failed: .*\(no_pair, run 0\)\. Return the pair \(data, truth\)"),
        ({"world": lambda rng, n: (0, 0)}, "world: .*missing a required argument: 'n'.*the axes by name"),
        ({"world": lambda rng: 1 / 0}, "the world failed: ZeroDivisionError"),
        ({"world": lambda rng, runs: (np.zeros(runs), rng.random())}, "Return one truth for each run"),
        ({"world": lambda rng, runs: (np.zeros((2, runs)), 0)}, "Put the runs along the first axis"),
        ({"world": batch}, r"deciders.d: .* for 5 runs \(mean, runs 0 to 4\).*per_run = true"),
        ({"world": batch, "deciders": {"d": lambda x: x.mean(axis=0)}}, r"the shape \(64,\) for 5 runs"),
        (
            {"deciders": {"d": wavering}, "grid": {"k": ["a", "b"]}},
            r"outputs \['.'\] \(wavering, run \d+\), and on other runs",
        ),
        (
            {"deciders": {"d": lambda x: {"decision": 0, "se": "wide"}}},
            "output 'se' of run 0, <lambda> returned 'wide'",
        ),
        ({"deciders": {"d": lambda x: {"decision": 0, "bias": 1}}}, "the output 'bias'.*Rename it"),
        ({"deciders": {"d": lambda x: {"estimate": 0}}}, "under the key 'decision'"),
        ({"deciders": {"d": lambda x: None}}, "decision of run 0, <lambda> returned None"),
        ({"world": lambda rng: (0, "cat")}, "decision of run 0, mean returned 0"),
        (
            {"world": lambda rng: (0, [2, 0, 1]), "deciders": {"d": repeats}, "distance": {"metric": "kendall"}},
            r"run 0, repeats returned \[0, 0, 1\], which is no order",
        ),
        ({"distance": lambda truth, decision: None}, "the loss failed: it returned None .*Return one real number"),
        ({"distance": {"metric": "gospa"}}, "needs `cutoff`"),
        ({"distance": {"truth": "data"}}, "distance.truth: a world's truth"),
        ({"sample_size": 3}, r"sample_size: it does not go with \[world\]"),
        ({"deciders": {"d": {"rule": "ml"}}}, "a world has no hypotheses"),
        ({"grid": {"k": [1, "auto"]}}, "'auto' is no number, and 1 is not of its kind"),
    ],
)
def test_it_is_refused_before_anything_is_stored(run_into, tmp_path, changes, message):
    with pytest.raises(demsweep.InputError, match=message):
        run_into({"runs": 50, "world": pair, "deciders": {"d": np.mean}} | changes, tmp_path / "cube")
    assert not (tmp_path / "cube").exists()


@pytest.mark.slow
def test_a_mistake_in_a_late_run_names_that_run_and_keeps_the_rest(run_into, run_spec, tmp_path):
    def late(x):
        return {"decision": x} if x > 0.995 else {"decision": x, "se": 1.0}

    spec = {"runs": 1000, "block_runs": 1024, "world": lambda rng: (rng.random(), 0.0), "deciders": {"sound": float}}
    run = (demsweep.open(run_into(spec, cube := tmp_path / "cube")).distance.values[0] > 0.995).argmax()
    assert run > 32
    with pytest.raises(demsweep.SweepError, match=rf"outputs \[\] \(late, run {run}\)"):
        run_into(spec | {"deciders": {"late": late}}, cube)
    assert demsweep.status(cube).deciders == {"sound": 1000, "late": run}
    spec["deciders"]["late"] = lambda x: {"decision": x, "other": 2.0}
    assert_same_bits(run_into(spec, cube, redo=["late"]), run_spec(spec))


def test_a_changed_world_is_refused(run_into, tmp_path):
    spec = {"runs": 5, "world": pair, "deciders": {"d": np.mean}}
    run_into(spec, tmp_path / "cube")
    with pytest.raises(demsweep.InputError, match=r"has changed: world \(its code"):
        run_into(spec | {"world": lambda rng: (rng.random(4), 0.25)}, tmp_path / "cube")


def test_booleans_against_a_number_are_warned_of(run_spec):
    with pytest.warns(demsweep.DemsweepWarning, match="decides True or False, and the world's truth is a number"):
        run_spec({"runs": 5, "world": pair, "deciders": {"d": lambda x: x[0] > 0.5}})
