"""A cube from `score` answers as `score` did."""

import numpy as np
import pandas as pd
import pytest

import demsweep

pytestmark = pytest.mark.filterwarnings("ignore::demsweep.errors.DemsweepWarning")

RNG = np.random.default_rng(0)
TRUTH = RNG.integers(3, size=400)
# Each decider makes the errors of the one before it, and more. The last one abstains in place of erring.
SLIPS = RNG.random(400)
DECISIONS = pd.DataFrame(
    {f"m{i}": (TRUTH + (slip > SLIPS)) % 3 for i, slip in enumerate((0.05, 0.06, 0.09, 0.12, 0.5))}
)
DECISIONS["shy"] = np.where(SLIPS < 0.3, np.nan, TRUTH)


def assert_same_verdicts(ranking, cube):
    table = ranking.table
    names, overall = table.decider.tolist(), demsweep.compare(cube)
    assert overall.winner.item() == ranking.best
    assert overall.contender.sel(decider=names).values.tolist() == (table.versus_best != "worse").tolist()
    for first, second, verdict in zip(names, names[1:], table.versus_next, strict=False):
        assert demsweep.compare(cube, second, first).verdict.item() == (first if verdict == "better" else "tie")
    stored = demsweep.query(cube, level=0.95).sel(decider=names)
    np.testing.assert_allclose([stored.dem, stored.ci_low, stored.ci_high], table[["dem", "low", "high"]].T, atol=1e-12)
    for answer in (stored, demsweep.query(cube).sel(decider=names)):
        np.testing.assert_allclose(answer.stderr, table.stderr, atol=1e-12)


@pytest.mark.parametrize("labels", [0, 30, 400])
def test_decisions_alone(tmp_path, labels):
    truth = np.where(np.arange(400) < labels, TRUTH, np.nan)
    assert_same_verdicts(demsweep.score(decisions=DECISIONS, truth=truth, output=tmp_path / "cube"), tmp_path / "cube")


def test_groups_of_runs_tie_where_single_runs_would_not(tmp_path):
    arguments = {"decisions": DECISIONS[["m0", "m3"]].assign(day=np.argsort(np.argsort(SLIPS)) // 40), "truth": TRUTH}
    assert demsweep.score(**arguments, ignore=["day"]).table.versus_best[1] == "worse"
    ranking = demsweep.score(**arguments, group="day", window=1, output=tmp_path / "cube")
    assert ranking.table.versus_best[1] == "tie"
    assert_same_verdicts(ranking, tmp_path / "cube")
    lead = (DECISIONS.m3 != TRUTH).astype(int) - (DECISIONS.m0 != TRUTH)
    by_day = lead.groupby(arguments["decisions"].day).mean()
    assert demsweep.compare(tmp_path / "cube", "m3", "m0").stderr.item() == pytest.approx(by_day.sem())


def test_the_standard_error_allows_for_missing_labels():
    """The models agree on a mistake in 10% of the runs, which only labels can show."""
    misses = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        truth = rng.integers(3, size=2000)
        shared = rng.random(2000) < 0.1
        decisions = {f"m{i}": (truth + (shared | (rng.random(2000) < 0.1))) % 3 for i in range(3)}
        table = demsweep.score(decisions=decisions, truth=np.where(np.arange(2000) < 20, truth, np.nan)).table
        misses += list((table.dem - (1 - 0.9**2)) / table.stderr)
    assert 0.4 < np.sqrt(np.mean(np.square(misses))) < 2


@pytest.mark.slow
def test_with_points(tmp_path, plant):
    truth = np.where(np.arange(600) < 10, plant.truth, None)
    ranking = demsweep.score(
        plant.data,
        plant.reference,
        plant.decisions,
        label="label",
        truth=truth,
        baselines=True,
        output=tmp_path / "cube",
    )
    assert_same_verdicts(ranking, tmp_path / "cube")
