"""The 95% intervals of gaps and of measures at solutions cover, on coarse and fine grids."""

import pytest

from tests.pipeline.coverage.solutions import clusters, run_lengths, sample_sizes


@pytest.mark.slow
@pytest.mark.parametrize("study", [run_lengths, sample_sizes, clusters])
def test_intervals_cover_and_are_not_idly_wide(run_spec, study):
    found = {(interval, grid): figures for _, interval, grid, figures in study(run_spec)}
    assert min(figures.covered for figures in found.values()) >= 0.93, found
    assert max(found[interval, "fine"].width for interval in ("gap", "then")) < 3, found
