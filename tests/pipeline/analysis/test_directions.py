"""Estimates of angles, against SciPy's circular mean."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import demsweep
from demsweep import InputError, compare, query, solve


@pytest.fixture(scope="module")
def bearings(run_into, tmp_path_factory):
    def world(rng, runs, heading):
        bearing = rng.normal(heading, 30, runs) % 360
        return (bearing + rng.normal(size=runs)) % 360, bearing

    deciders = {"read": lambda z: z, "scrambled": lambda z: 1000 * z % 360}
    spec = {"runs": 300, "grid": {"heading": [-10, 0, 180]}, "world": world, "deciders": deciders}
    return run_into(spec | {"distance": {"period": 360}}, tmp_path_factory.mktemp("bearings") / "cube")


def test_the_estimate_of_an_angle_is_its_circular_mean_with_the_jackknifes_error(bearings):
    found = query(bearings, measure="estimate").sel(decider="read")
    decisions = demsweep.open(bearings).decision_value.sel(decider="read").values
    means = stats.circmean(decisions, high=360, axis=1)
    assert_allclose(found.estimate, means)
    turned = (decisions - means[:, None] + 180) % 360
    without = [stats.circmean(np.delete(turned, run, axis=1), high=360, axis=1) for run in range(300)]
    assert_allclose(found.stderr, np.sqrt(299 * np.var(without, axis=0)), rtol=0.01)


def test_angles_all_round_the_circle_have_no_mean(bearings):
    found = query(bearings, measure="estimate", where={"decider": "scrambled"})
    assert found.estimate.isnull().all()
    assert "evenly spread" in found.notes[0]


@pytest.mark.parametrize(
    ("question", "options", "message"),
    [
        (query, {"measure": "relative_bias"}, "no meaning for angles"),
        (query, {"measure": "estimate", "over": "heading"}, "cannot be averaged"),
        (compare, {"measure": "estimate"}, "cannot be compared"),
        (solve, {"measure": "estimate", "axis": "heading", "equals": 90}, "cannot be interpolated"),
    ],
)
def test_what_takes_angles_for_plain_numbers_is_refused(bearings, question, options, message):
    with pytest.raises(InputError, match=message):
        question(bearings, **options)
