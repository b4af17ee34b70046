import shutil
from contextlib import closing
from itertools import count

import numpy as np
import pytest

import demsweep
from demsweep.cubes.layout import VARIABLES
from demsweep.cubes.moments import summarise
from demsweep.cubes.results import open_results
from demsweep.cubes.surface import finished_surface
from demsweep.cubes.writing import store_results
from demsweep_storage.chunks import write_chunk
from demsweep_storage.manifest import Manifest, Variable
from demsweep_storage.stores import open_store
from demsweep_storage.writer import Writer, create_cube
from tests.support import binary


@pytest.fixture(scope="session")
def weighted(run_into, tmp_path_factory):
    """Three hypotheses, weighted runs of two sizes, losses that vary, several blocks, and axes stored out of order."""
    spec = {
        "runs": 300,
        "block_runs": 64,
        "sample_size": [1, 3],
        "run_weight": "sample_size",
        "grid": {"p": [0.3, 0.6], "r": [1, 2]},
        "hypotheses": {name: {"law": "normal", "mean": mean} for name, mean in {"a": 0, "b": "r", "c": 3}.items()},
        "truth": {"a": {"weight": "p"}, "b": {"weight": "(1 - p) / 2"}, "c": {"weight": "(1 - p) / 2"}},
        "deciders": {
            "ML": {"rule": "ml"},
            "MAP": {"rule": "map", "prior": [0.8, 0.1, 0.1]},
            "guess": {"rule": "random"},
        },
        "distance": {"truth": "data", "order": 2},
    }
    cube = run_into(spec, tmp_path_factory.mktemp("weighted") / "cube")
    return run_into(spec | {"grid": {"p": [0.1, 0.2, 0.4], "r": [1, 2]}}, cube)


@pytest.fixture(scope="session")
def runs(weighted):
    return demsweep.open(weighted).compute(scheduler="sync")


@pytest.fixture(scope="session")
def simple(run_into, tmp_path_factory):
    spec = binary(runs=2000, block_runs=512, grid={"p": [0, 0.2, 0.5], "r": [1, 2]})
    spec["deciders"]["NP"] = {"rule": "neyman-pearson", "null": "H0", "alpha": 0.05}
    return run_into(spec, tmp_path_factory.mktemp("simple") / "cube")


@pytest.fixture
def unfinished(simple, tmp_path):
    """Runs 512 to 1023 were never committed."""
    cube = shutil.copytree(simple, tmp_path / "unfinished")
    for marker in (cube / "demsweep/blocks").glob("*.1"):
        marker.unlink()
    return cube


@pytest.fixture
def stored(tmp_path):
    """Makes a cube of given losses. Unless told otherwise, the truth is `no`, and any loss comes from saying `yes`."""
    numbers = count()

    def store(losses, hypotheses=("no", "yes"), **values):
        distance, cube = np.array(list(losses.values()), float), tmp_path / f"stored{next(numbers)}"
        values = {"distance": distance, "decision": distance > 0, "component": np.zeros(distance.shape[1]), **values}
        names = {"deciders": list(losses), "hypotheses": list(hypotheses), "components": list(hypotheses)}
        store_results(cube, **names, values=values, measured="given losses", details={})
        return open_results(cube)

    return store


@pytest.fixture(scope="session")
def gridded(tmp_path_factory):
    """Makes a cube of given arrays over one axis, x = 1, 2, ..., whose points may have different runs."""

    def store(deciders, values, runs, errors="independent"):
        labels = {"hypothesis": ["no", "yes"], "truth": ["no", "yes"], "pair": [0, 1, 2, 3]}
        variables = {
            name: VARIABLES.get(name, Variable("float64", True, ("pair",) if array.ndim == 4 else ()))
            for name, array in values.items()
        }
        loss = {"bounds": [0, np.inf], "by_names": False, "euclidean": False, "better": "lower", "period": None}
        recipe = {"scenario": "given", "errors": errors, "measured": "given", "right": [[0], [1]], "loss": loss}
        recipe |= {key: {} for key in ("names", "outputs", "statistics", "thresholds", "measures", "arrays")}
        recipe |= {"table": None, "titles": {"axes": {}, "deciders": {}}}
        axes, tile = {"x": [1.0 + index for index in range(len(runs))]}, len(runs) if len(set(runs)) == 1 else 1
        manifest = Manifest(
            axes,
            deciders,
            [0] * len(deciders),
            max(runs),
            labels,
            variables,
            [tile],
            64,
            [],
            recipe,
            point_runs=[runs] * len(deciders),
        )
        create_cube(store := open_store(path := tmp_path_factory.mktemp("gridded") / "cube"), manifest, [])
        with closing(Writer(store, finished_surface)) as writer:
            writer.prepare()
            manifest = writer.cube.manifest
            for block in manifest.blocks():
                entries, done, span = {}, manifest.wanted(block), manifest.run_range(block)
                for slot in manifest.slots():
                    own = values[slot.variable] if slot.decider is None else values[slot.variable][slot.decider]
                    chunk = np.zeros(manifest.chunk_shape(slot.variable))
                    chunk[:, : len(span)] = own[manifest.positions(block[:-1]), span.start : span.stop]
                    summary = (
                        summarise(chunk, done) if slot.variable in ("distance", "shown", "threshold_swing") else None
                    )
                    entries[slot] = write_chunk(store, manifest, block, slot, chunk, done, summary)
                writer.commit(block, entries)
            writer.seal()
        return path

    return store
