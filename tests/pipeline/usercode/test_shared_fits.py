"""A classifier that one worker has fitted may serve the others, and no result shows whether it did."""

from contextlib import closing

import numpy as np
import pytest
from sklearn.ensemble import GradientBoostingClassifier

from demsweep.cubes.surface import finished_surface
from demsweep.deciders.shared_fits import sharing_fits
from demsweep.problems.cells import Request
from demsweep.sweep.gathering import gather
from demsweep.usercode import sandbox
from demsweep_storage.folders import SCRATCH
from demsweep_storage.stores import open_store
from demsweep_storage.writer import Writer
from tests.support import assert_same_bits

LAWS = {"H0": {"law": "normal"}, "H1": {"law": "normal", "mean": "shift"}}
STUDY = {"runs": 256, "sample_size": 3, "grid": {"shift": [0.5, 1, 1.5]}, "hypotheses": LAWS}


class Own(GradientBoostingClassifier):
    """A class of the user's, which might keep what it learns anywhere."""


@pytest.mark.parametrize(("kind", "fits"), [(GradientBoostingClassifier, 3), (Own, 5)])
def test_a_new_process_takes_the_fit_of_its_own_point_unless_that_is_damaged(run_spec, capfd, kind, fits):
    store = open_store(run_spec(STUDY | {"deciders": {"ml": {"rule": "ml"}}}))
    problem = gather(STUDY | {"deciders": {"d": kind(subsample=0.5, verbose=1)}}).problem

    def scores(shift):
        sandbox.stop_idle()
        (cells,) = problem.replies([Request({"shift": shift}, "d", range(64))])
        return cells.values["score"]

    with closing(Writer(store, finished_surface)) as writer, sharing_fits(store, writer.lease.token):
        near, far, near_again, far_again = map(scores, (0.5, 1.5, 0.5, 1.5))
        for key in store.keys(SCRATCH):
            store.put(key, store.get(key)[:-9])
        np.testing.assert_array_equal([near_again, far_again, scores(0.5)], [near, far, near])
    assert not np.array_equal(near, far)
    assert capfd.readouterr().err.count("Train Loss") == fits


@pytest.mark.slow
def test_workers_that_share_fits_give_the_bits_of_one_and_leave_no_pickle(run_spec):
    spec = STUDY | {"block_runs": 64, "deciders": {"d": GradientBoostingClassifier(subsample=0.5)}}
    assert_same_bits(shared := run_spec(spec, workers=3), run_spec(spec, workers=1))
    assert open_store(shared).keys(SCRATCH) == []
