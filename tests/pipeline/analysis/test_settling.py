"""`runs_needed`, against the textbook's sample size and against making that many runs."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import demsweep
from demsweep import compare, from_table


def cube_of(**losses):
    rows = pd.DataFrame(losses).reset_index().melt("index")
    return from_table(rows, decider="variable", run="index", loss="value")


def noise(runs, mean):
    return mean + stats.norm.ppf((np.arange(runs) + 0.5) / runs)


def test_a_tie_needs_the_runs_of_a_paired_test_with_a_power_of_80_percent():
    cube = cube_of(a=noise(400, 0.02), b=np.zeros(400))
    textbook = ((stats.norm.isf(0.025) + stats.norm.ppf(0.8)) / 0.02) ** 2
    for found in (compare(cube, "a", "b"), compare(cube)):
        assert found.verdict == "tie"
        assert textbook <= found.runs_needed <= 1.15 * textbook


def test_a_verdict_needs_none_and_equal_deciders_are_never_told_apart():
    assert np.isnan(compare(cube_of(a=noise(400, 1), b=np.zeros(400)), "a", "b").runs_needed)
    assert compare(cube_of(a=noise(40, 1), b=noise(40, 1)), "a", "b").runs_needed == np.inf


@pytest.mark.parametrize("missing", [0, 5])
def test_a_ranking_waits_for_its_last_contender(missing):
    wild = np.where(np.arange(400) < missing, np.nan, np.random.default_rng(0).permutation(20 * noise(400, 0.03)))
    found = compare(cube_of(best=np.zeros(400), second=0.01 * noise(400, 1), wild=wild))
    assert (found.runner_up, found.verdict) == ("second", "tie")
    assert 4_000 < found.runs_needed < 100_000


@pytest.mark.slow
def test_so_many_runs_settle_it_four_times_in_five():
    runs = int(compare(cube_of(a=noise(30, 0.2), b=np.zeros(30)), "a", "b").runs_needed)
    studies = np.random.default_rng(0).normal(0.2, 1, (40, runs))
    verdicts = [compare(cube_of(a=losses, b=np.zeros(runs)), "a", "b").verdict == "b" for losses in studies]
    assert 0.65 <= np.mean(verdicts) < 1


@pytest.mark.slow
def test_no_runs_make_up_for_a_short_calibration(client, tmp_path):
    def test(column):
        return {"statistic": lambda z: z[:, 0, column], "null": "no", "alpha": 0.2, "calibration_runs": 250}

    laws = {"no": {"law": "normal", "mean": [0, 0]}, "yes": {"law": "normal", "mean": [1, 1]}}
    spec = {"runs": 20_000, "hypotheses": laws, "deciders": {"a": test(0), "b": test(1)}}
    found = compare(
        demsweep.run(spec, tmp_path / "cube", scheduler=client, progress=False), "a", "b", measure="detection"
    )
    assert (found.verdict.item(), found.runs_needed.item()) == ("tie", np.inf)
