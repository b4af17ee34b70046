"""A parameter that has a value of its own beside an axis of its name."""

from functools import partial

import numpy as np
import pytest

import demsweep
from demsweep.errors import InputError
from demsweep.sweep.gathering import gather

NORMAL = {"law": "normal"}
BOTH_WAYS = r"parameter 'alpha' has a value.*add alpha = \"alpha\".*add alpha = 0\.05, or rename the axis"


def in_a_world(**changes):
    spec = {"runs": 2, "grid": {"alpha": [0.1, 0.2]}, "world": lambda rng, alpha: (0.0, 0.0), "deciders": {"d": float}}
    return spec | changes


def among_hypotheses(**changes):
    hypotheses = {"H0": NORMAL, "H1": NORMAL | {"mean": "alpha"}}
    spec = {"runs": 2, "grid": {"alpha": [0.1, 0.2]}, "hypotheses": hypotheses, "deciders": {"d": {"rule": "random"}}}
    return spec | changes


def plain(p, alpha=0.05):
    return alpha


def by_keyword(p, *, alpha=0.05):
    return alpha


class Sized:
    def __call__(self, p, alpha=0.05):
        return alpha


def simulator(runs, size, alpha=0.05):
    return np.full((runs, size), alpha)


def loss(truth, decision, alpha=0.05):
    return alpha


def world(rng, alpha=0.05):
    return alpha, 0.0


DECIDERS = [
    plain,
    by_keyword,
    Sized(),
    partial(lambda p, alpha: alpha, alpha=0.05),
    partial(lambda p, **options: options["alpha"], alpha=0.05),
]


@pytest.mark.slow
@pytest.mark.parametrize("function", DECIDERS)
def test_a_decider_is_refused_and_both_remedies_work(function, run_spec):
    with pytest.raises(InputError, match=f"deciders.d: .*{BOTH_WAYS}"):
        gather(in_a_world(deciders={"d": function}))
    settled = {"axis": {"call": function, "alpha": "alpha"}, "own": {"call": function, "alpha": 0.05}}
    assert demsweep.open(run_spec(in_a_world(deciders=settled))).dem.values.tolist() == [[0.1, 0.2], [0.05, 0.05]]


@pytest.mark.parametrize(
    "spec",
    [
        among_hypotheses(deciders={"d": plain}),
        among_hypotheses(hypotheses={"H": {"law": "simulator", "call": simulator}}, distance={"metric": "mismatch"}),
        among_hypotheses(distance=loss),
        in_a_world(world=partial(world, alpha=0.05)),
        in_a_world(distance=partial(loss, alpha=0.05)),
        in_a_world(measures={"m": partial(loss, alpha=0.05)}),
    ],
)
def test_other_code_is_refused_likewise(spec):
    with pytest.raises(InputError, match=BOTH_WAYS):
        gather(spec)


def test_a_statistic_cannot_be_given_a_key_that_the_spec_reads():
    with pytest.raises(InputError, match=r'add own_alpha = "alpha".*rename the axis'):
        gather(among_hypotheses(deciders={"d": {"statistic": plain, "null": "H0", "alpha": "alpha"}}))


@pytest.mark.slow
def test_worlds_losses_and_measures_get_the_axis_in_place_of_a_default(run_spec):
    cube = demsweep.open(run_spec(in_a_world(world=world, distance=loss, measures={"m": loss})))
    for values in (cube.decision_value, cube.distance, cube.m):
        assert values.isel(decider=0, run=0).values.tolist() == [0.1, 0.2]
    with pytest.raises(InputError, match="parameter 'alpha' has a value"):
        demsweep.query(cube, measure={"bound": partial(loss, alpha=0.05)})


def test_a_library_function_is_offered_only_remedies_that_work():
    spec = in_a_world(grid={"keepdims": [0, 1]}, world=lambda rng, keepdims: ([1.0], 0.0), deciders={"d": np.mean})
    with pytest.raises(InputError, match=r"To keep its own value, rename the axis\.$"):
        gather(spec)
