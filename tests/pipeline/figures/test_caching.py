from collections import Counter

import pytest

from demsweep import report
from demsweep_storage.cube import Cube


@pytest.mark.slow
def test_the_report_of_a_race_reads_each_chunk_once(cubes, tmp_path, monkeypatch):
    cube, reads, read = cubes("race"), Counter(), Cube.read

    def counted_read(self, block, slot):
        if self.done(block, slot).any():
            reads[block, slot] += 1
        return read(self, block, slot)

    monkeypatch.setattr(Cube, "read", counted_read)
    report(cube, tmp_path / "page.html")
    assert set(reads.values()) == {1}
