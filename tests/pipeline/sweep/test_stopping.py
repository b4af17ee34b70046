"""Each decider stops by itself at each point, and the cube that comes of it is as good as any other."""

import shutil
import subprocess
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from scipy import stats

import demsweep
from demsweep.sweep.error_counts import growth_for_errors
from demsweep.sweep.ladders import fine_rung_above, rung_above
from demsweep_storage.cube import open_cube
from demsweep_storage.stores import open_store
from demsweep_storage.verify import verify
from demsweep_storage.writer import Writer
from tests import support
from tests.support import assert_same_bits, binary

slow = pytest.mark.slow

RUNGS = [step * 2**power for power in range(3, 20) for step in (4, 5, 6, 7)]
ERRORS = 20


def link(**changes):
    def channel(rng, runs, gain):
        sent = rng.random(runs) < 0.5
        return rng.normal(gain * (2.0 * sent[:, None] - 1), 1, (runs, 2)), sent

    deciders = {"one": lambda z: z[:, 0] > 0, "both": lambda z: z.sum(axis=1) > 0}
    spec = {"runs": 32, "target_errors": ERRORS, "grid": {"gain": [1.5, 0.5, 1]}, "block_runs": 256}
    spec |= {"world": channel, "deciders": deciders}
    return {key: value for key, value in (spec | changes).items() if value is not None}


def loaded(cube):
    return demsweep.open(cube).compute(scheduler="sync")


def first_rung_with(errors, wrong):
    return next(runs for runs in RUNGS if wrong[:runs].sum() >= errors)


def assert_sound(cube):
    assert demsweep.status(cube).complete
    assert verify(open_store(cube))[1] == []


@pytest.fixture(scope="module")
def cube(run_into, tmp_path_factory):
    return run_into(link(), tmp_path_factory.mktemp("stopping") / "cube")


@pytest.fixture(scope="module")
def losses(run_into, tmp_path_factory):
    """Of the same study with equal runs, as (decider, gain, run)."""
    return loaded(run_into(link(runs=4096, target_errors=None), tmp_path_factory.mktemp("equal") / "cube")).distance


def test_no_rung_is_more_than_a_quarter_above_any_count():
    counts = np.arange(4, 100_000)
    assert ((counts < rung_above(counts)) & (rung_above(counts) <= 1.25 * counts)).all()
    assert rung_above(np.array(RUNGS[:-1])).tolist() == RUNGS[1:]


def test_the_fine_ladder_has_every_rung_and_more_at_the_top():
    rungs = [32]
    while rungs[-1] < RUNGS[-1]:
        rungs.append(int(fine_rung_above(np.array(rungs[-1]))))
    assert set(RUNGS) < set(rungs)
    assert all(rung % 2**16 == 0 for rung in set(rungs) - set(RUNGS))
    assert all(upper <= lower * 17 / 16 for lower, upper in pairwise(rungs) if lower >= 2**20)


@pytest.mark.parametrize(("target", "rate"), [(1, 0.01), (3, 0.01), (20, 0.3), (100, 1e-3), (1000, 0.01)])
def test_a_rise_in_the_runs_goes_past_the_last_error_that_is_needed_at_most_once_in_a_thousand(target, rate):
    rng, studies = np.random.default_rng(0), 400_000
    for share in (0.02, 0.3, 0.8, 0.97):
        runs = int(share * target / rate)
        errors = rng.binomial(runs, rate, studies)
        errors = errors[errors < target]
        needed = runs + target - errors + rng.negative_binomial(target - errors, rate)
        growth = growth_for_errors(np.arange(target), target)[errors]
        assert (runs * growth > needed).sum() <= 1.2e-3 * studies


def test_few_errors_call_for_many_more_runs_at_once():
    none, half, nearly_all = growth_for_errors(np.array([0, 50, 99]), 100)
    assert none == pytest.approx(1 / (1 - 1e-3 ** (1 / 99)))
    assert stats.binom.cdf(50, 99, 1 / half) == pytest.approx(1e-3)
    assert nearly_all == 1


@slow
def test_a_long_count_of_wrong_bits_stops_within_a_sixteenth_of_its_last_error(run_spec):
    def channel(rng, runs, flips):
        bits = rng.integers(0, 2, (runs, 2))
        return bits ^ (rng.random((runs, 2)) < flips), bits

    spec = {"runs": 4096, "target_errors": 40, "grid": {"flips": [4e-6, 6e-6, 8e-6, 1e-5]}, "world": channel}
    ds = demsweep.open(run_spec(spec | {"deciders": {"as received": lambda bits: bits}})).squeeze("decider")
    last_errors = np.array([np.flatnonzero(losses > 0)[39] for losses in ds.distance.values])
    assert (last_errors > 2**20).all()
    assert ((last_errors < ds.runs) & (ds.runs <= last_errors * 17 / 16)).all()


def test_a_decider_stops_on_the_first_rung_with_its_errors_and_has_no_later_run(cube, losses):
    ds, plain = loaded(cube), xr.open_zarr(cube).sortby("gain")
    for place in np.ndindex(ds.runs.shape):
        runs = first_rung_with(ERRORS, cell_losses := losses.values[place])
        assert ds.runs[place] == runs
        for stored in (ds.distance.values[place], plain.distance.values[place]):
            np.testing.assert_array_equal(stored[:runs], cell_losses[:runs])
            assert np.isnan(stored[runs:]).all()
    assert ds.runs.sel(decider="both", gain=1.5) > 2 * ds.runs.sel(decider="one", gain=1.5)
    assert len(list((cube / "distance/c").glob("*/*/*"))) == np.ceil(ds.runs / 256).sum()
    assert demsweep.status(cube).deciders_total == ds.runs.sum("gain").to_series().to_dict()
    assert_sound(cube)


def test_questions_take_each_deciders_own_runs_and_pairs_the_common_ones(cube, losses):
    runs = loaded(cube).runs
    until_stopped = losses.where(losses.run < runs)
    for options in ({}, {"measure": "error_rate"}, {"measure": {"same": lambda truth, decision: truth != decision}}):
        answer = demsweep.query(cube, **options)
        np.testing.assert_allclose(answer[answer.attrs["value"]], until_stopped.mean("run"))
        np.testing.assert_array_equal(answer.runs, runs)

    shares = ((until_stopped - until_stopped.mean("run")) / np.sqrt(runs * (runs - 1))).sum("gain") / 3
    averaged = demsweep.query(cube, over="gain")
    np.testing.assert_allclose(averaged.dem, until_stopped.mean("run").mean("gain"))
    np.testing.assert_allclose(averaged.stderr, np.sqrt((shares**2).sum("run")))

    gaps, pair = (
        until_stopped.sel(decider="one") - until_stopped.sel(decider="both"),
        demsweep.compare(cube, "one", "both"),
    )
    np.testing.assert_allclose(pair.difference, gaps.mean("run"))
    np.testing.assert_allclose(pair.stderr, gaps.std("run", ddof=1) / np.sqrt(gaps.count("run")))

    quantiles = demsweep.query(cube, quantiles=[0.5, 0.8]).distance.transpose("quantile", ...)
    np.testing.assert_array_equal(quantiles, until_stopped.quantile([0.5, 0.8], "run", method="inverted_cdf"))
    assert demsweep.query(cube, raw=True, where={"decider": "one"}).sizes["run"] == runs.sel(decider="one").max()


def test_a_wide_table_and_a_plot_show_the_runs(cube):
    runs = loaded(cube).runs.values
    assert demsweep.query(cube, wide=True).to_frame().loc["Runs"].astype(int).values.T.tolist() == runs.tolist()
    (strip,) = demsweep.plot(cube).axes[0].child_axes
    assert [line.get_ydata().tolist() for line in strip.lines] == runs.tolist()
    heatmap = demsweep.plot(cube, kind="heatmap", where={"decider": "one"})
    assert [text.get_text().split()[1] for text in heatmap.axes[0].texts] == list(map(str, runs[0]))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"target_errors": 0}, "target_errors: "),
        ({"target_errors": 2.5}, "target_errors: "),
        ({"sampling": "rare"}, "target_errors: .* Give target_relative_error"),
        ({"indifference": 0.1}, "indifference: it only goes with target_verdict"),
        ({"target_errors": None, "max_runs": 99}, "max_runs: it only goes with a target"),
        ({"target_errors": None, "target_verdict": 0.95}, "indifference is missing"),
        ({"target_errors": None, "target_verdict": 95, "indifference": 0.1}, "target_verdict: give a confidence"),
        ({"target_errors": None, "target_verdict": 0.9, "indifference": 0}, "indifference: 0 is not allowed"),
        ({"target_verdict": 0.9, "indifference": 0.1}, "target_verdict, target_errors: .* only one"),
        ({"target_measure": "detection"}, "target_measure: detection counts no errors"),
        ({"target_measure": "eror_rate"}, "target_measure: .* Did you mean 'error_rate'"),
        (
            {"world": lambda rng, gain: (rng.normal(), 0.5), "deciders": {"same": lambda x: x}},
            "target_errors: no run here is plainly right or wrong.* target_measure",
        ),
    ],
)
def test_a_target_without_a_meaning_is_refused_before_anything_is_stored(run_into, tmp_path, changes, message):
    with pytest.raises(demsweep.InputError, match=message):
        run_into(link(**changes), tmp_path / "cube")
    assert not (tmp_path / "cube").exists()


@slow
def test_a_decider_that_has_stopped_is_called_no_more_and_the_progress_says_what_is_open(
    client, tmp_path, capsys, monkeypatch
):
    log = tmp_path / "calls"

    def guess(z):
        with open(log, "a") as file:
            print(len(z), file=file)
        return z[:, 0] > 99

    monkeypatch.setattr("demsweep.sweep.progress._LINE_EVERY", 0)
    spec = link(runs=256, grid={"gain": [2.3]})
    ds = demsweep.run(spec | {"deciders": spec["deciders"] | {"guess": guess}}, tmp_path / "cube", scheduler=client)
    assert ds.runs.sel(decider="guess") == 256
    assert np.loadtxt(log).sum() < ds.runs.max() / 8  # the trial of the code calls it too
    shown = capsys.readouterr().err
    assert f"1 of 3 values still open, up to {ds.runs.max().item():,} runs for both at gain=2.3" in shown
    assert shown.count("done") == 1
    assert shown.endswith("done\n")


@slow
def test_the_cube_is_the_same_however_it_grew(run_into, run_spec, cube):
    spec = link()
    one, both = spec["deciders"].values()
    grown = run_spec(spec | {"grid": {"gain": [1.5]}, "deciders": {"one": one}, "target_errors": 5, "block_runs": 64})
    assert_same_bits(run_into(spec, grown), cube)

    def patient(z, gain):
        return z.sum(axis=1) > 0 if gain > 1 else z[:, 0] > 0

    # A third decider, a further point and then a decider's former self all had more runs than are left.
    more = {"grid": {"gain": [0.5, 1, 1.5, 1.8]}, "deciders": spec["deciders"] | {"patient": patient}}
    run_into(spec | more | {"target_errors": ERRORS}, grown)
    assert_same_bits(run_into(spec, grown, prune=True), cube)
    assert_sound(grown)
    redone = run_spec(spec | {"deciders": {"one": one, "both": both}})
    worse = spec | {"deciders": {"one": one, "both": lambda z: z[:, 1] > 0}}
    borrowed = run_spec(worse, decisions_from=redone, redo=["both"])
    assert_same_bits(run_into(worse, redone, redo=["both"]), fresh := run_spec(worse))
    assert_same_bits(borrowed, fresh)
    assert loaded(fresh).sizes["run"] < loaded(cube).sizes["run"] / 2
    assert_sound(redone)
    assert_same_bits(run_into(spec, redone, redo=["both"]), cube)
    assert_sound(redone)


@slow
def test_the_cube_is_the_same_when_the_sweep_is_cut_short_at_every_rung(client, run_into, cube, tmp_path, monkeypatch):
    grow, commit, cuts = Writer.grow, Writer.commit_soon, 0

    def cut_after(step):
        def cut(*arguments):
            step(*arguments)
            raise KeyboardInterrupt

        return cut

    for turn in range(100):
        with monkeypatch.context() as patch:
            patch.setattr(Writer, *(("grow", cut_after(grow)) if turn % 2 else ("commit_soon", cut_after(commit))))
            try:
                run_into(link(), tmp_path / "cube")
                break
            except KeyboardInterrupt:
                cuts += 1
    assert cuts > 10
    assert_same_bits(tmp_path / "cube", cube)
    assert_sound(tmp_path / "cube")


@slow
def test_the_command_is_killed_among_the_rungs_and_resumed_with_other_workers(run_spec, tmp_path):
    (spec := tmp_path / "spec.toml").write_text(
        'runs = 16\ntarget_errors = 30\n[grid]\ngap = [2, 6]\n[hypotheses]\nH0 = {law = "normal"}\n'
        'H1 = {law = "normal", mean = "gap"}\n[deciders]\nML = {rule = "ml"}\ncoin = {rule = "random"}\n'
    )
    command = [support.COMMAND, "run", spec, "-o", cube := tmp_path / "killed", "--workers", "1"]
    with subprocess.Popen(command, env=support.environment(), stderr=subprocess.DEVNULL) as sweep:
        support.wait_until(lambda: cube.exists() and open_cube(open_store(cube)).manifest.runs > 100)
        sweep.kill()
    assert not demsweep.status(cube).complete
    demsweep.resume(cube, workers=2, progress=False)
    assert_same_bits(cube, run_spec(spec))
    rows = support.demsweep("query", cube, "--raw", "--format", "csv").stdout.count("\n") - 1
    assert rows == loaded(cube).runs.sum()


@slow
def test_trained_calibrated_and_random_deciders_at_listed_settings_stop_within_their_batches(run_spec):
    def fit(data, truths):
        return np.mean([np.mean(np.asarray(data)[np.asarray(truths) == side]) for side in (False, True)])

    def picky(z, gain):
        if gain == 1:
            raise demsweep.NotApplicable
        return z[:, 0] > 0

    deciders = {
        "trained": {"call": lambda z, model: z.mean(axis=1) > model, "fit": fit, "training_runs": 100},
        "test": {"statistic": lambda z: z[:, 0], "null": False, "alpha": 0.1},
        "dithered": lambda z, rng: z[:, 0] + rng.normal(size=len(z)) > 0,
        "picky": picky,
    }
    spec = link(grid=None, settings=[{"gain": 1}, {"gain": 0.4}], deciders=deciders)
    cube = run_spec(spec)
    ds = loaded(cube)
    equal = loaded(run_spec(link(**spec | {"grid": None, "target_errors": None, "runs": 512})))
    for place in np.ndindex(ds.runs.shape):
        cell_losses = equal.distance.values[place]
        runs = 0 if np.isnan(cell_losses).all() else first_rung_with(ERRORS, cell_losses)
        assert ds.runs[place] == runs
        np.testing.assert_array_equal(ds.distance.values[place][:runs], cell_losses[:runs])
    assert (ds.runs == 0).sum() == 1
    assert (ds.runs % 64).any()
    last = ds.sel(decider="trained").isel(setting=0)
    again = demsweep.replay(cube, "trained", run=last.runs.item() - 1, where={"gain": last.gain.item()})
    assert again.distance == last.distance[last.runs - 1]


@slow
def test_a_world_that_cannot_repeat_its_runs_keeps_its_deciders_in_step(run_spec):
    def unseeded(runs, gain):
        sent = (rng := np.random.default_rng()).random(runs) < 0.5
        return rng.normal(gain * (2.0 * sent[:, None] - 1), 1, (runs, 2)), sent

    answer = demsweep.query(run_spec(link(world=unseeded, grid={"gain": [1]}, unrepeatable=["world"])))
    assert answer.runs[0] == answer.runs[1]
    assert (answer.dem * answer.runs).min() > ERRORS - 0.1


@slow
def test_the_measure_says_what_is_wrong_or_must_be_precise(run_spec):
    spec = {"runs": 32, "world": lambda rng, runs: (rng.normal(size=(runs, 4)), np.zeros(runs))}
    spec |= {"deciders": {"first": lambda x: x[:, 0], "mean": lambda x: x.mean(axis=1)}}
    spec |= {"measures": {"far": lambda truth, decision: abs(decision - truth) > 1}, "target_measure": "far"}
    equal = loaded(run_spec({key: spec[key] for key in ("world", "deciders", "measures")} | {"runs": 2048}))
    counted = loaded(cube := run_spec(spec | {"target_errors": ERRORS}))
    assert counted.runs.values.tolist() == [first_rung_with(ERRORS, is_far) for is_far in equal.far.values]

    common = equal.decision_value.isel(run=slice(counted.runs.min().item())).var("run")
    gain = demsweep.query(cube, measure="precision_gain", baseline="first").sel(decider="mean")
    assert gain.precision_gain == pytest.approx((common[0] / common[1] - 1).item())

    precise = run_spec(spec | {"target_measure": "bias", "target_stderr": 0.01, "max_runs": 2**15})
    answer = demsweep.query(precise, measure="bias")
    assert answer.stderr.max() <= 0.01
    assert answer.runs.values.tolist() in ([10_240, 4096], [12_288, 4096])


@slow
def test_among_hypotheses_the_floor_and_the_excess_rest_on_the_runs_that_are_there(run_spec):
    spec = binary(runs=32, target_errors=ERRORS, grid={"p": [0.5], "r": [1]}, block_runs=16)
    spec |= {
        "deciders": {"coin": {"rule": "random"}, "ML": {"rule": "ml"}},
        "distance": {"truth": "data", "floor": True},
    }
    ds = loaded(cube := run_spec(spec)).squeeze()
    excess, floor = (demsweep.query(cube, measure=name).squeeze() for name in ("excess", "floor"))
    np.testing.assert_allclose(excess.excess, (ds.distance - ds.floor).mean("run"))
    assert floor.floor == pytest.approx(ds.floor.mean().item())
    assert floor.runs == ds.runs.max() > ds.runs.min()


@slow
def test_refining_a_solution_goes_by_the_runs_of_the_decider_that_lacks_them(client, run_spec):
    cube = run_spec(link(grid={"gain": [1.7, 1.85, 2]}))
    solution = demsweep.solve(cube, "gain", equals=0.03, refine=0.15, scheduler=client, progress=False).sel(
        decider="one"
    )
    assert abs(solution.gain - stats.norm.isf(0.03)) < 0.15
    assert solution.ci_high - solution.ci_low <= 0.15
    # About 4,400 runs give that width. Going by those of the other decider would ask for eight times as many.
    assert loaded(cube).runs.sel(decider="one").max() < 30_000


@slow
def test_where_no_run_is_right_or_wrong_the_sweep_says_so(run_spec):
    spec = binary(runs=32, target_errors=5, target_measure="false_alarm", grid={"p": [0, 0.5], "r": [1]})
    with pytest.warns(demsweep.DemsweepWarning, match=r"target_errors did not apply to ML at p=0, r=1 \(and 1 more\)"):
        assert (loaded(run_spec(spec)).runs.sel(p=0) == 32).all()
    estimates = {"world": lambda rng: (rng.normal(size=2), rng.normal(size=2)), "deciders": {"same": lambda x: x}}
    with pytest.raises(demsweep.InputError, match=r"target_errors: .* has fractions.* target_measure"):
        run_spec({"runs": 16, "target_errors": 5} | estimates)


@slow
def test_a_cube_of_an_earlier_release_takes_a_target(run_into, run_spec, tmp_path):
    shutil.unpack_archive(Path(__file__).parents[2] / "fixtures/complete-formats-1-and-2.zip", tmp_path)
    spec = open_cube(open_store(old := tmp_path / "grown")).manifest.recipe["spec"] | {"target_errors": ERRORS}
    spec["deciders"] = spec["deciders"] | {"coin": {"rule": "random"}}
    xr.testing.assert_equal(loaded(run_into(spec, old)).drop_vars("floor"), fresh := loaded(run_spec(spec)))
    assert (fresh.runs.sel(decider="ML") > fresh.runs.sel(decider="coin")).all()
    assert_sound(old)
