"""What an earlier release found by its search is not mixed with what is found now."""

from dataclasses import replace

import pytest

import demsweep
from demsweep.clusters import ClusterOptions
from demsweep.sweep.gathering import gather
from demsweep.sweep.old_searches import was_searched
from demsweep.sweep.stages import open_sweep, run_stages

NORMAL = {"law": "normal"}
SIMULATED = {"law": "simulator", "call": lambda runs, n, rng: rng.normal(size=(runs, n))}
WORLD = {"runs": 64, "world": lambda rng, runs: (rng.normal(size=runs), False)}


def first(z):
    return z.reshape(len(z), -1)[:, 0]


def among(law):
    return {"runs": 64, "hypotheses": {"H0": law, "H1": NORMAL}, "distance": {"metric": "mismatch"}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "decider", "is_in_doubt"),
    [
        (WORLD | {"sampling": "rare"}, {"threshold": 1, "null": False}, True),
        (WORLD, {"threshold": 1, "null": False}, False),
        (WORLD, {"alpha": 1e-4, "null": False, "calibration_runs": 10**6}, False),
        (among(SIMULATED), {"alpha": 1e-4}, True),
        (among(NORMAL), {"alpha": 1e-4}, True),
        (among(NORMAL), {"alpha": 0.01}, False),
        (among(NORMAL), {"alpha": 1e-4, "statistic": lambda z, rng: first(z)}, True),
    ],
)
def test_which_deciders_are_in_doubt(spec, decider, is_in_doubt):
    recipe = gather(spec | {"deciders": {"d": {"statistic": first, "null": "H0"} | decider}})
    assert was_searched(recipe, "d") == is_in_doubt


@pytest.mark.slow
def test_they_gain_no_cells_until_they_are_redone(tmp_path, run_into, client):
    alphas, cube = {"usual": 0.05, "tiny": 5e-4}, tmp_path / "cube"
    spec = WORLD | {"deciders": {name: {"statistic": first, "null": False, "alpha": a} for name, a in alphas.items()}}
    with open_sweep(cube, gather(spec), ClusterOptions(scheduler=client)) as sweep:
        run_stages(sweep, progress=False)
        manifest = sweep.writer.cube.manifest
        sweep.writer.grow(replace(manifest, recipe=manifest.recipe | {"revision": 2}))
    with pytest.raises(demsweep.InputError, match=r"for tiny: .*could miss the likeliest errors.*redo=\['tiny'\]"):
        run_into(spec | {"runs": 128}, cube)
    assert demsweep.open(run_into(spec | {"runs": 128}, cube, redo=["tiny"])).sizes["run"] == 128
