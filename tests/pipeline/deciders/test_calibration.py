"""Calibrated thresholds against closed forms: their size over a composite null, and their share in `stderr`."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import demsweep
from demsweep.clusters import ClusterOptions
from demsweep.cubes.surface import threshold_errors
from demsweep.sweep.gathering import gather
from demsweep.sweep.stages import open_sweep, run_stages
from demsweep_storage.cube import open_cube
from demsweep_storage.stores import open_store

NORMAL = {"law": "normal"}


def first(x):
    return x[:, 0, 0]


def bump(at, width, **unknown):
    """A null whose mean is 0, but for a rise to 1 near one value of its unknown."""
    return NORMAL | {"mean": f"exp(-((a - {at}) / {width}) ** 2)", "unknown": {"a": unknown}}


def spec_of(null, decider):
    hypotheses = {"H0": null, "H1": NORMAL | {"mean": 9}}
    return {"runs": 64, "hypotheses": hypotheses, "deciders": {"D": decider | {"null": "H0"}}}


def cut_of(spec):
    return gather(spec).problem.calibrate("D", {})[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("null", "alpha"),
    [
        (bump(21, 0.3, members=list(range(40))), 0.05),
        (bump(9, 0.3, members=list(range(18))), 1e-4),
        (bump(0.5325, 0.002, low=0, high=1), 0.05),
        (NORMAL | {"mean": "a", "unknown": {"a": {"prior": {"law": "beta", "a": 1, "b": 9}}}}, 0.05),
    ],
    ids=["listed", "searched", "between nodes", "past the last node"],
)
def test_a_statistic_holds_alpha_at_the_worst_member(null, alpha):
    cut = cut_of(spec_of(null, {"statistic": first, "alpha": alpha}))
    assert stats.norm.sf(cut.level - 1) == pytest.approx(alpha, rel=0.1)


@pytest.mark.slow
def test_a_statistic_with_few_values_holds_alpha_where_one_member_only_just_passes_it():
    null = {"law": "poisson", "mu": "2.3 + 0.45 * exp(-(a - 21) ** 2)", "unknown": {"a": {"members": list(range(40))}}}
    assert stats.poisson.sf(5, 2.5) < 0.05 < stats.poisson.sf(5, 2.75)
    assert cut_of(spec_of(null, {"statistic": first, "alpha": 0.05})).level == 6


@pytest.mark.slow
def test_a_ratio_holds_alpha_at_the_worst_member():
    cut = cut_of(spec_of(bump(21, 0.3, members=list(range(40))), {"rule": "glrt", "alpha": 0.05}))
    # Above 1 the likeliest mean of the null is 1, and the log ratio is 8 x - 40.
    assert stats.norm.sf((cut.level + 40) / 8 - 1) == pytest.approx(0.05, rel=0.1)


THREE = {
    "runs": 2**16,
    "hypotheses": {"low": NORMAL | {"mean": -1}, "H0": NORMAL, "high": NORMAL | {"mean": 1}},
    "truth": {"high": {"weight": 1}},
    "deciders": {"D": {"rule": "glrt", "null": "H0", "alpha": 0.05}},
}


def moves(cube):
    """How one standard error of the size moves the chances of low and high. The test rejects where |x| passes z."""
    ((cut,),) = stored_recipe(cube)["thresholds"]["D"]["found"].values()
    z, size_error = stats.norm.isf(0.025), np.sqrt(0.05 * 0.95 / cut["runs"])
    return stats.norm.pdf([-z, z], 1) / (2 * stats.norm.pdf(z)) * size_error


def stored_recipe(cube):
    return open_cube(open_store(cube)).manifest.recipe


@pytest.mark.slow
def test_the_error_of_a_threshold_counts_among_three_hypotheses(run_spec):
    cube = run_spec(THREE)
    (low, high), runs = moves(cube), demsweep.open(cube).compute(scheduler="sync")
    for measure, by_run, move in [
        ("dem", runs.distance, high - low),
        ("error_rate", runs.distance > 0, high),
    ]:
        stderr = demsweep.query(cube, measure=measure).stderr.item()
        assert np.sqrt(stderr**2 - by_run.var().item() / THREE["runs"]) == pytest.approx(move, rel=0.1)


@pytest.mark.slow
def test_a_search_counts_it_too(run_spec):
    cube = run_spec(THREE | {"runs": 1000, "sampling": "rare"})
    low, high = moves(cube)
    assert threshold_errors(open_cube(open_store(cube))).item() == pytest.approx(high - low, rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("axis", ["statistic", "side"])
def test_it_counts_where_the_null_varies_over_the_grid(run_spec, axis):
    laws = {"H0": {"law": "logistic"}, "H1": {"law": "logistic", "loc": 1}}
    test = {"rule": "neyman-pearson", "alpha": 0.05, "null": {"by": axis, "a": "H0", "b": "H1"}}
    spec = {"runs": 2**16, "grid": {axis: ["a", "b"]}, "hypotheses": laws, "truth": {"H0": {"weight": 1}}}
    cube = run_spec(spec | {"deciders": {"D": test}})
    (cut,), _ = stored_recipe(cube)["thresholds"]["D"]["found"].values()
    z, size_error = stats.logistic.isf(0.05), np.sqrt(0.05 * 0.95 / cut["runs"])
    expected = size_error * np.array([1, stats.logistic.pdf(z - 1) / stats.logistic.pdf(z)])
    np.testing.assert_allclose(threshold_errors(open_cube(open_store(cube)))[0], expected, rtol=0.1)


TONE = NORMAL | {"mean": "cos(400 * a)", "unknown": {"a": {"low": 0, "high": 1}}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        (spec_of(bump(2, 1, members=list(range(18))), {"statistic": first, "alpha": 0.2}), "only 17 members"),
        (THREE | {"runs": 64}, "the error of its threshold"),
        (spec_of(TONE, {"rule": "glrt", "threshold": 1}), "close peaks"),
    ],
)
def test_an_older_cube_gains_no_cells_until_it_is_redone(spec, reason, tmp_path, run_into, client):
    with open_sweep(cube := tmp_path / "cube", gather(spec), ClusterOptions(scheduler=client)) as sweep:
        run_stages(sweep, progress=False)
        manifest = sweep.writer.cube.manifest
        sweep.writer.grow(replace(manifest, recipe=manifest.recipe | {"revision": 2}))
    with pytest.raises(demsweep.InputError, match=rf"for D: .*{reason}.*redo=\['D'\]"):
        run_into(spec | {"runs": 128}, cube)
    assert demsweep.open(run_into(spec | {"runs": 128}, cube, redo=["D"])).sizes["run"] == 128
