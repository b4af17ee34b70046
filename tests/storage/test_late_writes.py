"""A task runs twice with different values, as when its worker is given up but lives on."""

import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from obstore.store import S3Store

import demsweep
from demsweep.clusters import ClusterOptions, connect
from demsweep.clusters.dask_pool import DaskPool
from demsweep.sweep import tasks
from demsweep_storage.chunks import extend_chunk, open_chunk
from demsweep_storage.errors import StoreError
from demsweep_storage.folders import Folder
from demsweep_storage.hierarchy import read_manifest
from demsweep_storage.manifest import Slot, Variable
from demsweep_storage.stores import open_store
from demsweep_storage.verify import verify
from demsweep_storage.writer import create_cube
from tests.pipeline.clusters.servers import Lab, s3_environment
from tests.storage.support import manifest_of, writer_of

SPEC = """
runs = {runs}
block_runs = 128

[hypotheses]
H0 = {{ law = "normal", mean = 0, cov = 1 }}
H1 = {{ law = "normal", mean = 2, cov = 1 }}

[deciders]
mine = {{ call = "mine.py:decide" }}
"""

DECIDER = """
import os

import numpy as np


def decide(data):
    coin = np.frombuffer(os.urandom(4 * len(data)), np.uint32) / 2**32
    return {"decision": (coin > 0.5).astype(int), "coin": coin}
"""

HELD_AT = {"draft": (Folder, "_draft"), "rename": (os, "replace"), "s3": (S3Store, "put")}


@pytest.fixture(scope="module")
def s3_client(tmp_path_factory):
    """A worker that, like this process, reaches a real S3 server."""
    with Lab(tmp_path_factory.mktemp("s3")) as lab, pytest.MonkeyPatch.context() as patch:
        lab.seaweedfs()
        for name in [it for it in os.environ if it.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in s3_environment(lab.env["AWS_ENDPOINT_URL"]).items():
            patch.setenv(name, value)
        with connect(ClusterOptions(workers=1)) as client:
            yield client


def _stores_coins(task):
    """The first task only reports that the cube must grow to hold them."""
    manifest = read_manifest(open_store(task.location))[0]
    return "coin" in manifest.variables and any(subtask.decider == 0 for subtask in task.goals)


class Twin:
    """Runs a deciding task in this process too. Its writes to `delayed_keys` wait until released."""

    def __init__(self, monkeypatch, place, delayed_keys):
        self._delayed_keys, self._waiting, self._released = delayed_keys, threading.Event(), threading.Event()
        self._threads, self._outcome = ThreadPoolExecutor(1), None
        self._driver = None
        submit = DaskPool.submit

        def submit_twice(pool, label, name, function, *arguments):
            if (
                name == "decide"
                and self._outcome is None
                and function is tasks.perform_in_turn
                and _stores_coins(arguments[0])
            ):
                self._driver = threading.current_thread()
                self._outcome = self._threads.submit(lambda: tasks.perform_in_turn(arguments[0])[0][0])
                self._outcome.add_done_callback(lambda _: self._waiting.set())
                assert self._waiting.wait(120)
                assert not self._outcome.done()
            submit(pool, label, name, function, *arguments)

        monkeypatch.setattr(DaskPool, "submit", submit_twice)
        owner, step = HELD_AT[place]
        monkeypatch.setattr(owner, step, self._holding(getattr(owner, step)))

    def _holding(self, write):
        def delayed_write(source, target, *more, **options):
            is_twins = self._driver not in (None, threading.current_thread())
            if is_twins and re.search(self._delayed_keys, str(target)):
                self._waiting.set()
                self._released.wait(300)
            return write(source, target, *more, **options)

        return delayed_write

    def release(self):
        self._released.set()
        self._threads.shutdown()
        assert not isinstance(self._outcome.result(), Exception)


@pytest.mark.slow
@pytest.mark.parametrize("place", HELD_AT)
@pytest.mark.parametrize(
    ("stored", "delayed_keys"),
    [(0, "coin/c/"), (64, r"/c/\d"), (64, "coin/c/")],
    ids=["new-one-late", "extended-all-late", "extended-one-late"],
)
def test_a_superseded_task_damages_nothing(request, monkeypatch, tmp_path, place, stored, delayed_keys):
    client = request.getfixturevalue("s3_client" if place == "s3" else "client")
    cube = f"s3://cubes/{tmp_path.name}" if place == "s3" else tmp_path / "cube.zarr"
    (tmp_path / "mine.py").write_text(DECIDER)

    def run(runs):
        (tmp_path / "spec.toml").write_text('unrepeatable = ["mine"]' + SPEC.format(runs=runs))
        return demsweep.run(tmp_path / "spec.toml", cube, scheduler=client, progress=False).load()

    earlier = run(stored) if stored else None
    twin = Twin(monkeypatch, place, delayed_keys)
    try:
        sealed = run(128)
    finally:
        twin.release()

    assert verify(open_store(cube))[1] == []
    xr.testing.assert_equal(demsweep.open(cube).load(), sealed)
    np.testing.assert_array_equal(sealed.decision, sealed.coin > 0.5)
    np.testing.assert_array_equal(sealed.distance > 0, (sealed.decision != sealed.component))
    if stored:
        np.testing.assert_array_equal(sealed.coin[..., :stored], earlier.coin)


@pytest.mark.slow
def test_chunks_that_keep_changing_end_the_sweep(run_into, client, monkeypatch, tmp_path):
    cube, submit = tmp_path / "cube.zarr", DaskPool.submit

    def spoil_and_submit(pool, label, name, *more):
        if name == "decide":
            open_store(cube).put("decision/c/0/0", b"another program's")
        submit(pool, label, name, *more)

    monkeypatch.setattr(DaskPool, "submit", spoil_and_submit)
    laws = {name: {"law": "normal", "mean": mean, "cov": 1} for mean, name in enumerate(["H0", "H1"])}
    with pytest.raises(StoreError, match="nothing else writes there"):
        run_into({"runs": 16, "hypotheses": laws, "deciders": {"ML": {"rule": "ml"}}}, cube, scheduler=client)


@pytest.mark.parametrize("late_runs", [2, 3, 4])
def test_a_task_that_starts_after_its_successors_commit_writes_nothing(tmp_path, late_runs):
    store, block, slot = Folder(tmp_path / "cube"), (0, 0), Slot("distance", 0)
    create_cube(store, manifest := manifest_of({"distance": Variable("float64", True)}), [])

    def extend(entry, runs, value):
        values, file = open_chunk(store, manifest, block, slot, entry)
        values[np.isnan(values)] = value
        return extend_chunk(store, manifest, block, slot, values, np.full(2, runs), file)

    with writer_of(store) as writer:
        writer.commit(block, {slot: (first := extend(None, 1, 1.0))})
        assert extend(first, 2, 7.0)  # its worker dies before the driver hears of it
        assert extend(first, 3, 2.0) is None
        writer.roll_back(block, [slot])
        writer.commit(block, {slot: extend(first, 3, 2.0)})
        assert extend(first, late_runs, 9.0) is None
        assert extend(None, late_runs, 9.0) is None
        np.testing.assert_array_equal(writer.cube.read(block, slot), [[1, 2, 2, np.nan]] * 2)


def test_of_racing_swaps_in_a_folder_at_most_one_counts(tmp_path):
    store = Folder(tmp_path)
    with ThreadPoolExecutor(4) as threads:
        for turn in range(10):
            before, offers = store.snapshot("key"), [bytes([turn, it]) for it in range(4)]
            answers = list(threads.map(store.swap, ["key"] * 4, [before] * 4, offers))
            winners = [offer for offer, has_won in zip(offers, answers, strict=True) if has_won]
            assert (winners or [before.data]) == [store.get("key")]
