"""The store through create, commit, crash, grow, damage and reopen, beside a model that is a plain dict."""

import shutil
import tempfile
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from demsweep_storage.chunks import write_chunk
from demsweep_storage.cube import open_cube
from demsweep_storage.folders import SCRATCH, Folder
from demsweep_storage.manifest import Manifest, Slot, Variable
from demsweep_storage.verify import verify
from demsweep_storage.writer import Writer, create_cube, holds_cube
from tests.storage.support import Doomed, Killed

FIRST = Manifest({"x": [1.0]}, ["a"], [0], 3, {}, {"distance": Variable("float64", True)}, [2], 4, [], {})
LIVES = st.none() | st.integers(0, 9)


def truth(manifest, block, decider):
    positions, runs = manifest.positions(block[:-1]), block[-1] * 4 + np.arange(4)
    return 1e6 * manifest.revisions[decider] + 1e4 * decider + 100 * positions[:, None] + runs


def surface(cube):
    """The number of runs, where a cell has them all."""
    manifest = cube.manifest
    counts = np.zeros((len(manifest.deciders), len(manifest.axes["x"]) + 1))
    for block, marker in cube.markers.items():
        for slot, entry in marker.items():
            counts[slot.decider, manifest.positions(block[:-1])] += entry.done
    return {"dem": np.where(counts == manifest.runs, counts, np.nan)[:, :-1]}


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.root = Path(tempfile.mkdtemp())
        self.manifest, self.done = None, {}

    def teardown(self):
        shutil.rmtree(self.root)

    def writer(self, lives=None):
        return closing(Writer(Doomed(self.root, [lives]), surface))

    @precondition(lambda self: self.manifest is None)
    @rule(lives=LIVES)
    def create(self, lives):
        with suppress(Killed):
            create_cube(Doomed(self.root, [lives]), FIRST, [b"attached"])
        if holds_cube(Folder(self.root)):
            self.manifest = FIRST

    @precondition(lambda self: self.manifest)
    @rule(data=st.data(), lives=st.none() | st.integers(0, 2))
    def commit(self, data, lives):
        block = data.draw(st.sampled_from(list(self.manifest.blocks())))
        slot = data.draw(st.sampled_from(self.manifest.slots()))
        more = data.draw(st.lists(st.integers(0, 4), min_size=2, max_size=2))
        done = np.minimum(self.done.get((block, slot), 0) + np.array(more), self.manifest.wanted(block))
        with suppress(Killed), self.writer(lives) as writer:
            writer.prepare()
            values = truth(self.manifest, block, slot.decider)
            writer.commit(block, {slot: write_chunk(writer.cube.store, self.manifest, block, slot, values, done)})
            self.done[block, slot] = done

    @precondition(lambda self: self.manifest)
    @rule(how=st.sampled_from(["runs", "axis", "decider", "redo"]), lives=LIVES)
    def grow(self, how, lives):
        old = self.manifest
        new = {
            "runs": replace(old, runs=old.runs + 3),
            "axis": replace(old, axes={"x": [*old.axes["x"], -float(len(old.axes["x"]))]}),
            "decider": replace(old, deciders=[*old.deciders, "b" * len(old.deciders)], revisions=[*old.revisions, 0]),
            "redo": replace(old, revisions=[old.revisions[0] + 1, *old.revisions[1:]]),
        }[how]
        with suppress(Killed), self.writer(lives) as writer:
            writer.grow(new)
        self.manifest = open_cube(Folder(self.root)).manifest
        assert self.manifest == new or (lives is not None and self.manifest == old)
        if self.manifest.revisions[0] != old.revisions[0]:
            self.done = {key: done for key, done in self.done.items() if key[1].decider}

    @precondition(lambda self: any(done.any() for done in self.done.values()))
    @rule(data=st.data())
    def damage_and_void(self, data):
        block, slot = data.draw(st.sampled_from(sorted(key for key, done in self.done.items() if done.any())))
        path = self.root / self.manifest.chunk_key(block, slot)
        path.write_bytes(path.read_bytes()[:-1])
        assert (block, slot) in [(it.block, it.slot) for it in verify(Folder(self.root))[1]]
        with self.writer() as writer:
            writer.void({block: {slot}})
        del self.done[block, slot]

    @precondition(lambda self: self.manifest)
    @rule()
    def finish(self):
        manifest = self.manifest
        with self.writer() as writer:
            writer.prepare()
            for block in manifest.blocks():
                for slot in manifest.slots():
                    done = self.done[block, slot] = manifest.wanted(block)
                    values = truth(manifest, block, slot.decider)
                    writer.commit(block, {slot: write_chunk(writer.cube.store, manifest, block, slot, values, done)})
            (left := self.root / SCRATCH / "of a killed worker").touch()
            writer.seal()
        assert not left.exists()
        cube, damage = verify(Folder(self.root))
        assert cube.is_complete()
        assert damage == []
        plain = xr.open_zarr(self.root, chunks=None)
        decider, position, run = np.indices(plain.distance.shape)
        assert np.array_equal(
            plain.distance, 1e6 * np.take(manifest.revisions, decider) + 1e4 * decider + 100 * position + run
        )
        assert plain.x.values.tolist() == manifest.axes["x"]
        assert (plain.dem == manifest.runs).all()

    @precondition(lambda self: self.manifest)
    @invariant()
    def a_reader_sees_what_was_committed_and_nothing_else(self):
        cube = open_cube(Folder(self.root))
        for block in self.manifest.blocks():
            for decider in range(len(self.manifest.deciders)):
                done = self.done.get((block, Slot("distance", decider)), np.zeros(2))
                expected = np.where(np.arange(4) < done[:, None], truth(self.manifest, block, decider), np.nan)
                np.testing.assert_array_equal(cube.read(block, Slot("distance", decider)), expected)
        if cube.is_complete():
            assert sum(done.sum() for done in self.done.values()) == self.manifest.cells


TestStore = pytest.mark.slow(Machine.TestCase)
TestStore.settings = settings(max_examples=15, stateful_step_count=20, derandomize=True, deadline=None, database=None)
