"""The door: cubes of formats 1 and 2 are read unaltered, and migrated by their first write, whenever that is killed."""

import io
import json
import math
import shutil
import subprocess
import sys
import tarfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import demsweep
from demsweep.cubes.surface import finished_surface
from demsweep_storage.cube import open_cube
from demsweep_storage.folders import Folder
from demsweep_storage.hierarchy import read_copies
from demsweep_storage.manifest import FORMAT, Slot
from demsweep_storage.migration import manifest_from
from demsweep_storage.verify import verify
from demsweep_storage.writer import Writer
from tests.storage.support import files_of, kills

REPOSITORY = Path(__file__).resolve().parents[2]
RELEASE_OF_FORMAT_2 = "ae7d8b6"
ARCHIVES = {
    "format-1": ["laws", "table", "ranking"],
    "format-2": ["world", "statistic", "rare"],
    "complete-formats-1-and-2": ["grown", "tracks", "targets", "grouped"],
}
ARCHIVE_OF = {name: archive for archive, names in ARCHIVES.items() for name in names}
COMPLETE = ["ranking", *ARCHIVES["complete-formats-1-and-2"]]
KEYS = {"scenario", "sampling", "loss", "names", "outputs", "statistics", "titles", "thresholds", "measures", "arrays"}
KEYS_OF_SWEEPS = {"signatures", "source", "revision", "schema", "code_hashes", "batches", "untimed", "derived"}


@pytest.fixture
def cube(tmp_path, name):
    shutil.unpack_archive(REPOSITORY / "tests" / "fixtures" / f"{ARCHIVE_OF[name]}.zip", tmp_path)
    return tmp_path / name


def attributes_of(cube):
    return json.loads((cube / "zarr.json").read_text())["attributes"]


def cells_of(cube):
    opened = open_cube(Folder(cube))
    return {
        (block, slot): (entry.done.tolist(), opened.read(block, slot).tobytes())
        for block, marker in opened.markers.items()
        for slot, entry in marker.items()
    }


def repair(store):
    with closing(Writer(store, finished_surface)) as writer:
        writer.prepare()
        writer.seal()


def add_runs(store):
    with closing(Writer(store, finished_surface)) as writer:
        manifest = writer.cube.manifest
        point_runs = manifest.point_runs and (manifest.runs_wanted + 1).tolist()
        writer.grow(replace(manifest, runs=manifest.runs + 1, point_runs=point_runs))


@pytest.mark.parametrize("name", ARCHIVE_OF)
def test_reading_and_taking_the_lease_alter_nothing(cube, name):
    before, stored = files_of(cube), attributes_of(cube)
    demsweep.open(cube).compute(scheduler="sync")
    assert demsweep.status(cube).complete == (name in COMPLETE)
    assert verify(Folder(cube), finished_surface)[1] == []
    with closing(Writer(Folder(cube), finished_surface)) as writer:
        assert writer.cube.manifest.digest == stored["demsweep_manifest_sha256"]
        assert writer.cube.manifest.format == stored["demsweep_format"] < FORMAT
    assert files_of(cube) == before


@pytest.mark.parametrize(
    ("name", "scenario", "errors"),
    [
        ("laws", "hypotheses", "independent"),
        ("table", "table", "independent"),
        ("ranking", "score", "independent"),
        ("world", "world", "independent"),
        ("rare", "hypotheses", "repeats"),
        ("grouped", "score", "clusters"),
    ],
)
def test_an_old_recipe_is_completed(cube, name, scenario, errors):
    recipe = open_cube(Folder(cube)).manifest.recipe
    assert recipe.keys() >= KEYS
    assert (recipe["scenario"], recipe["errors"]) == (scenario, errors)
    assert recipe["loss"].keys() == {"bounds", "by_names", "euclidean", "better", "period"}
    assert recipe["loss"]["by_names"] == (name in ("table", "rare"))
    if scenario != "score":
        assert recipe.keys() >= KEYS_OF_SWEEPS
        assert recipe["revision"] == (1 if ARCHIVE_OF[name] == "format-1" else 2)
        assert (recipe["table"] and recipe["table"]["whole_classes"]) == (name == "table" or None)


@pytest.mark.parametrize("name", ["grown"])
def test_a_loss_that_is_not_described_is_taken_as_a_later_release_described_it(cube):
    document = json.loads(attributes_of(cube)["demsweep_manifest"])
    described = document["recipe"].pop("loss")
    assert described["bounds"][1] < math.inf
    assert manifest_from(json.dumps(document)).recipe["loss"] == described | {"better": "lower", "period": None}


@pytest.mark.parametrize("name", COMPLETE)
def test_plain_xarray_reads_the_same_after_migration(cube):
    before = xr.open_zarr(cube, chunks=None).load()
    repair(Folder(cube))
    after = xr.open_zarr(cube, chunks=None)
    assert after.attrs["demsweep_format"] == FORMAT
    xr.testing.assert_identical(after.drop_attrs(), before.drop_attrs())
    migrated = files_of(cube)
    repair(Folder(cube))
    assert files_of(cube) == migrated


@pytest.mark.parametrize("name", ARCHIVE_OF)
@pytest.mark.parametrize("first_write", [pytest.param(repair, marks=pytest.mark.slow), add_runs])
def test_a_kill_at_any_write_of_a_migration_loses_nothing(cube, name, first_write):
    cells, formats = cells_of(cube), set()
    assert cells
    for killed in kills(cube, first_write):
        formats.add(tuple(copy.manifest.format == FORMAT for copy in read_copies(Folder(killed))))
        assert cells_of(killed) == cells
        assert open_cube(Folder(killed)).damage == []
        repair(Folder(killed))
        mended, damage = verify(Folder(killed), finished_surface)
        assert (cells_of(killed), damage) == (cells, [])
        assert [copy.manifest.format for copy in read_copies(Folder(killed))] == [FORMAT, FORMAT]
        if first_write is repair:
            assert mended.is_complete() == (name in COMPLETE)
    assert formats >= {(False, False), (True, False)}


@pytest.mark.parametrize("name", ["ranking"])
def test_a_kill_loses_nothing_where_only_the_seal_tells_which_manifest_is_the_cubes_own(cube):
    cells = cells_of(cube)
    shutil.copy(cube.parent / "laws" / "zarr.json", cube)
    for killed in kills(cube, repair):
        assert cells_of(killed) == cells


@pytest.mark.parametrize("name", ["grown"])
def test_voiding_migrates_too(cube):
    cells = cells_of(cube)
    with closing(Writer(Folder(cube), finished_surface)) as writer:
        writer.void({(0, 1): {Slot("distance", 0)}})
    del cells[(0, 1), Slot("distance", 0)]
    assert (attributes_of(cube)["demsweep_format"], cells_of(cube)) == (FORMAT, cells)


@pytest.mark.parametrize("name", ["grouped"])
def test_scoring_again_mends_an_old_cube_and_other_scores_are_refused(cube):
    run, cells = np.arange(32), cells_of(cube)
    table = pd.DataFrame({"truth": run % 2, "a": run % 2 ^ (run % 7 == 0), "b": run % 2 ^ (run % 3 == 0)})
    (cube / "distance/c/0/0").unlink()
    damaged = files_of(cube)
    with pytest.raises(demsweep.InputError, match="holds other results"):
        demsweep.score(decisions=table, truth="truth", output=cube)
    assert files_of(cube) == damaged
    demsweep.score(decisions=table.assign(site=run // 4), truth="truth", group="site", window=1, output=cube)
    assert demsweep.status(cube).complete
    assert cells_of(cube) == cells


@pytest.mark.parametrize("name", ["world"])
def test_the_last_release_reads_a_cube_whole_or_refuses_it_at_every_step_of_migration(cube, tmp_path):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    archive = subprocess.run(["git", "archive", f"{RELEASE_OF_FORMAT_2}:storage"], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip("the history of the repository is not at hand")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as sources:
        for member in filter(tarfile.TarInfo.isfile, sources):
            Folder(tmp_path / "released").put(member.name, sources.extractfile(member).read())
    steps = [shutil.copytree(killed, tmp_path / f"step{n}") for n, killed in enumerate(kills(cube, repair))]
    repair(Folder(cube))
    without_root = shutil.copytree(cube, tmp_path / "without root", ignore=shutil.ignore_patterns("zarr.json"))
    script = """
import sys
from demsweep_storage import errors, stores, verify
for location in sys.argv[1:]:
    try:
        cube, damage = verify.verify(stores.open_store(location))
        print(sum(map(len, cube.markers.values())), damage)
    except errors.InputError as error:
        print(str(error).removeprefix(location))
"""
    command = [sys.executable, "-c", script, *steps, cube, without_root]
    answers = subprocess.check_output(command, cwd=tmp_path / "released", text=True).splitlines()
    refusal = " is a cube of format 3, and this demsweep reads up to format 2. Upgrade demsweep to open it."
    assert set(answers) == {f"{len(cells_of(cube))} []", refusal}
    assert answers[-2:] == [refusal, refusal]
