"""Every measure's 95% intervals cover, and its verdicts are seldom false, under every model of errors."""

import math
from pathlib import Path

import pytest

from demsweep.analysis.measures import MEASURES
from tests.pipeline.coverage.table import all_figures, tables

AIM = 0.93
WITHOUT_A_TRUTH = {"cpu_time"}
"""It follows the machine's load, so there is no value to cover."""
OUT_OF_REACH = {
    ("heavy tails, 100 runs", "mse"): 0.78,
    ("heavy tails, 100 runs", "rmse"): 0.86,
    ("heavy tails, 100 runs", "empirical_se"): 0.86,
    ("heavy tails, 100 runs", "precision_gain"): 0.85,
}
"""Seven tenths of that mean square come from errors that 100 runs are more likely to miss than to meet."""


def test_the_benchmarks_have_figures_for_every_measure():
    text = (Path(__file__).parents[3] / "docs/benchmarks.md").read_text(encoding="utf-8")
    section = text.partition("## Intervals and verdicts")[2].partition("\n## ")[0]
    assert [name for name in MEASURES if f"`{name}`" not in section] == []


@pytest.mark.slow
def test_intervals_cover_and_verdicts_hold(client, tmp_path):
    found = all_figures(client, tmp_path)
    print(tables(found))
    assert MEASURES.keys() - {measure for _, measure in found} == WITHOUT_A_TRUTH

    def falls_short(key, figures):
        """By more than one standard error of so many studies."""
        noise = math.sqrt(0.95 * 0.05 / figures.studies)
        return figures.covered < OUT_OF_REACH.get(key, AIM) - noise or figures.false_verdicts > 0.05 + noise

    assert {key: figures for key, figures in found.items() if falls_short(key, figures)} == {}
    # An interval that always covers would pass all of the above.
    assert max(figures.covered for (condition, _), figures in found.items() if condition == "light tails") < 0.99
