"""Code that passes a run's data through a file is refused if runs would share that file, and is right otherwise."""

import fcntl
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import pytest

import demsweep
from tests.support import binary


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def world(rng):
    return (x := rng.normal()), x


def through(name, x):
    np.save(name, x)
    return np.load(name)


def fixed_name(x):
    return through("data.npy", x)


def removed_afterwards(x):
    try:
        return through("data.npy", x)
    finally:
        os.remove("data.npy")


def renamed(x):
    np.save(draft := f"{os.getpid()}.npy", x)
    os.replace(draft, "data.npy")
    return np.load("data.npy")


def saved_by_a_program(name, x):
    subprocess.run(["sh", "-c", 'echo "$0" > "$1"', repr(x), name], check=True)


def printed_by_a_program(name):
    return float(subprocess.run(["cat", name], capture_output=True, check=True).stdout)


def by_a_program(x):
    Path("data.npy").write_text(repr(x))
    return printed_by_a_program("data.npy")


def from_a_program(x, name="data.npy"):
    saved_by_a_program(name, x)
    return float(Path(name).read_text())


@pytest.mark.parametrize("decider", [fixed_name, removed_afterwards, renamed, by_a_program, from_a_program])
def test_a_decider_with_one_file_for_all_runs_is_refused(decider, tmp_path):
    spec = {"runs": 40, "world": world, "deciders": {"same": float, "d": decider}}
    with pytest.raises(demsweep.InputError, match=r"deciders\.d: .* the same file, .*data\.npy, .*`tempfile`"):
        demsweep.run(spec, "cube", progress=False)
    assert not (tmp_path / "cube").exists()


def test_a_world_that_hands_over_one_file_for_all_runs_is_refused():
    def recording(rng):
        np.save("data.npy", x := rng.normal())
        return "data.npy", x

    with pytest.raises(demsweep.InputError, match=r"world: .* the same file"):
        demsweep.run({"runs": 40, "world": recording, "deciders": {"d": lambda name: np.load(name)}}, progress=False)


def saved(name, x):
    Path(name).write_text(repr(x))


@pytest.mark.parametrize(
    ("save", "as_data", "read"),
    [
        (saved, str, lambda name: float(Path(name).read_text())),
        (saved, len, lambda _: float(Path(f"{os.getpid()}.txt").read_text())),
        (saved_by_a_program, str, printed_by_a_program),
        (saved_by_a_program, lambda name: {"file": Path(name)}, lambda data: printed_by_a_program(data["file"])),
    ],
)
def test_a_world_with_one_file_for_each_process_is_refused(save, as_data, read):
    def recording(rng):
        save(name := f"{os.getpid()}.txt", x := rng.normal())
        return as_data(name), x

    with pytest.raises(demsweep.InputError, match=r"world: .* the same file"):
        demsweep.run({"runs": 40, "world": recording, "deciders": {"d": read}}, progress=False)


def in_a_file_for_each_run(rng):
    descriptor, name = tempfile.mkstemp(".npy", dir=".")
    os.close(descriptor)
    np.save(name, x := rng.normal())
    return name, x


def among_recordings(rng):
    return f"{(x := int(rng.integers(3)))}.npy", float(x)


def in_a_file_for_each_batch(rng, runs):
    np.save(name := f"{os.getpid()}.npy", x := rng.normal(size=runs))
    return (name, np.zeros(runs)), x


@pytest.mark.parametrize("recording", [in_a_file_for_each_run, among_recordings, in_a_file_for_each_batch])
def test_a_world_may_name_files_that_stay_as_they_are_until_they_are_read(recording, run_spec):
    for x in range(3):
        np.save(f"{x}.npy", float(x))
    deciders = {"d": lambda data: np.load(data if isinstance(data, str) else data[0])}
    cube = demsweep.open(run_spec({"runs": 300, "world": recording, "deciders": deciders}))
    np.testing.assert_array_equal(cube.distance, np.zeros((1, 300)))


def test_a_world_that_reads_a_programs_one_output_is_refused():
    def simulated(rng):
        return from_a_program(x := rng.normal()), x

    with pytest.raises(demsweep.InputError, match=r"world: .* the same file"):
        demsweep.run({"runs": 40, "world": simulated, "deciders": {"d": float}}, progress=False)


def test_a_decider_among_hypotheses_with_one_file_is_refused():
    spec = binary(runs=40) | {"deciders": {"d": lambda z: through("data.npy", z).mean(axis=(1, 2)) > 0.5}}
    with pytest.raises(demsweep.InputError, match=r"deciders\.d: .* the same file"):
        demsweep.run(spec, progress=False)


def temporary(x):
    with tempfile.TemporaryDirectory() as folder:
        return through(f"{folder}/data.npy", x)


def named_by_process(x):
    return through(f"{os.getpid()}.npy", x)


def locked(x):
    with open("lock", "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return through("data.npy", x)


def only_written(x):
    Path("latest.txt").write_text(repr(x))
    return x


def the_same_settings(x):
    Path(draft := f"{os.getpid()}.txt").write_text("1")
    os.replace(draft, "settings.txt")
    return x * int(Path("settings.txt").read_text())


def test_files_that_runs_cannot_mix_up_give_every_run_its_own_data(run_spec):
    deciders = {f.__name__: f for f in (temporary, named_by_process, locked, only_written, the_same_settings)}
    cube = demsweep.open(run_spec({"runs": 256, "block_runs": 16, "world": world, "deciders": deciders}))
    np.testing.assert_array_equal(cube.distance, np.zeros((5, 256)))


def from_a_program_in_its_own_folder(x):
    with tempfile.TemporaryDirectory() as folder:
        return from_a_program(x, f"{folder}/data.npy")


def beside_a_program(x):
    subprocess.run(["true"], check=True)
    psutil.Process().cpu_times()  # reads a file that is new each time
    return x * int(Path("settings.txt").read_text())


def test_programs_whose_files_runs_cannot_mix_up_are_accepted(run_spec):
    Path("settings.txt").write_text("1")
    deciders = {f.__name__: f for f in (from_a_program_in_its_own_folder, beside_a_program)}
    cube = demsweep.open(run_spec({"runs": 32, "world": world, "deciders": deciders}))
    np.testing.assert_array_equal(cube.distance, np.zeros((2, 32)))


@pytest.mark.parametrize(("name", "is_removed"), [("all.npy", False), ("all.npy", True), ("{offset}.npy", False)])
def test_fits_that_pass_their_data_through_files_each_learn_their_own(name, is_removed):
    def shifted(rng, offset):
        return (x := float(rng.integers(100))) + offset, x

    def fit(data, truth):
        offset = np.mean(np.subtract(data, truth))
        np.save(path := name.format(offset=offset), offset)
        time.sleep(0.4)
        learnt = float(np.load(path))
        if is_removed:
            os.remove(path)
        return learnt

    decider = {"fit": fit, "call": lambda x, model: x - model, "training_runs": 4}
    spec = {"runs": 5, "grid": {"offset": [1, 2, 3, 4, 5, 6]}, "world": shifted, "deciders": {"d": decider}}
    cube = demsweep.open(demsweep.run(spec, "cube", workers=2, progress=False))
    np.testing.assert_array_equal(cube.distance, np.zeros((1, 6, 5)))
