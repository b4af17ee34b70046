"""Questions about listed settings, against the same ones about a grid that has those points, and against pandas."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import demsweep
from demsweep.analysis.groups import Groups
from demsweep.cubes.settings import Settings
from demsweep.errors import InputError
from tests.support import demsweep as command

slow = pytest.mark.slow

SIZES = {0.0: [4, 8, 16, 32, 64], 0.5: [8, 32, 64], 1.0: [4, 8, 16, 32], 2.0: [4]}
"""By effect."""


def world(rng, runs, n, effect, sd):
    return rng.normal(effect, sd, (runs, n)), np.full(runs, float(effect))


def estimator(count):
    def estimate(x):
        mean = x[:, :count].mean(axis=1)
        z = mean * np.sqrt(x[:, :count].shape[1])
        return {"decision": mean, "statistic": z, "power": 1.0 * (z > 1.645)}

    return estimate


@pytest.fixture(scope="module")
def cubes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("listed")
    spec = {"runs": 256, "world": world, "deciders": {"all": estimator(None), "some": estimator(12)}}
    rows = [{"effect": effect, "n": n} for effect, sizes in SIZES.items() for n in sizes]
    grid = {"effect": list(SIZES), "n": SIZES[0], "sd": [1, 2]}
    demsweep.run(spec | {"settings": rows, "grid": {"sd": [1, 2]}}, folder / "listed", workers=1, progress=False)
    demsweep.run(spec | {"grid": grid}, folder / "grid", workers=1, progress=False)
    return folder / "listed", folder / "grid"


def assert_agree(found, right, names=None):
    for name in names or right.data_vars:
        own = found[name].squeeze().transpose(*right[name].squeeze().dims).values
        if own.dtype.kind == "f":
            np.testing.assert_allclose(own, right[name].squeeze(), rtol=1e-10, err_msg=name)
        else:
            np.testing.assert_array_equal(own, right[name].squeeze(), err_msg=name)


@slow
def test_where_selects_by_columns(cubes):
    found = demsweep.query(cubes[0], where={"n": "8:32", "effect": [0.5, 2]})
    assert (found.n.values.tolist(), found.effect.values.tolist()) == ([8, 32], [0.5, 0.5])
    assert_agree(found, demsweep.query(cubes[1], where={"n": [8, 32], "effect": 0.5}).rename(n="setting"))
    part = demsweep.open(cubes[0])
    assert_agree(demsweep.query(part.sel(setting=found.setting)), found)
    assert demsweep.query(cubes[0], where={"n": 64}, raw=True).effect.values.tolist() == [0, 0.5]
    with pytest.raises(InputError, match=r"no listed setting has that n together with that effect\..* 8, 32, 64"):
        demsweep.query(cubes[0], where={"n": 4, "effect": 0.5})


@slow
@pytest.mark.parametrize("options", [{"level": 0.9}, {"measure": "rmse"}, {"quantiles": [0.5], "level": 0.9}])
def test_over_averages_groups_of_any_size(cubes, options):
    found = demsweep.query(cubes[0], over="n", **options)
    for effect, sizes in SIZES.items():
        right = demsweep.query(cubes[1], where={"effect": effect, "n": sizes}, over="n", **options)
        assert_agree(found.sel(effect=effect), right)


@slow
def test_averages_are_those_of_the_runs(cubes):
    runs = demsweep.open(cubes[0]).distance.to_dataframe().reset_index()
    for over, kept in (("effect", ["n", "sd"]), (["n", "sd"], ["effect"]), ("setting", ["sd"])):
        each = runs.groupby(["decider", *kept, "run"]).distance.mean().unstack("decider")
        right = (each["all"] - each["some"]).groupby(kept).agg(["mean", "sem"])
        found = demsweep.compare(cubes[0], "all", "some", over=over)
        np.testing.assert_allclose(found.difference.values.ravel(), right["mean"], atol=1e-12)
        np.testing.assert_allclose(found.stderr.values.ravel(), right["sem"], atol=1e-12)


@slow
@pytest.mark.parametrize("options", [{}, {"baseline": "some"}, {"then": "power"}])
def test_solving_along_a_column(cubes, options):
    question = {"measure": "rmse", "equals": 0.31, **options}
    found = demsweep.solve(cubes[0], "n", **question)
    for effect in (0, 0.5, 1):
        right = demsweep.solve(cubes[1], "n", where={"effect": effect, "n": SIZES[effect]}, **question)
        assert_agree(found.sel(effect=effect), right)
    assert found.n.sel(effect=2).isnull().all()
    with pytest.raises(InputError, match="only you can say what other rows there are"):
        demsweep.solve(cubes[0], "n", refine=1, **question)


@slow
@pytest.mark.parametrize(("axis", "equals"), [("n", 0.31), ("sd", 0.5)])
def test_a_second_measure_is_read_at_the_matching_row(cubes, axis, equals):
    question = {"measure": "rmse", "equals": equals, "then": "power", "at": {"effect": 0}}
    found = demsweep.solve(cubes[0], axis, where={"effect": [0.5, 1]}, **question)
    for effect in (0.5, 1):
        right = demsweep.solve(cubes[1], axis, where={"effect": effect, "n": SIZES[effect]}, **question)
        own = (
            found.sel(effect=effect)
            if axis == "n"
            else found.isel(setting=found.effect == effect).swap_dims(setting="n")
        )
        assert_agree(own, right)


@slow
def test_tuning_a_column(cubes):
    found = demsweep.compare(cubes[0], tune="n", level=0.96)
    for effect, sizes in SIZES.items():
        right = demsweep.compare(cubes[1], tune="n", where={"effect": effect, "n": sizes}, level=0.99)
        assert_agree(found.sel(effect=effect, n=sizes), right, ["winner", "verdict", "stderr", "contender", "regret"])
    np.testing.assert_allclose(found.mean_regret, found.regret.mean(["effect", "sd"]))
    np.testing.assert_allclose(found.worst_regret, found.regret.max(["effect", "sd"]))


@slow
def test_a_null_is_the_row_that_is_otherwise_alike(cubes):
    question = {"measure": "auc", "null": {"effect": 0}}
    right = demsweep.query(cubes[1], where={"effect": 0.5, "n": SIZES[0.5]}, **question).rename(n="setting")
    assert_agree(demsweep.query(cubes[0], where={"effect": 0.5}, **question), right)
    with pytest.raises(InputError, match="no listed setting differs from effect = 0, n = 4"):
        demsweep.query(cubes[0], measure="auc", null={"effect": 0.5})


@slow
def test_tables_show_the_columns(cubes):
    def lines(cube, *options):
        return command("query", cube, "--format", "csv", "--where", "sd=1", *options).stdout.splitlines()

    for options in ([], ["--raw"]):
        listed, grid = (lines(cube, *options, "--where", "effect=0.5", "--where", "n=8,32") for cube in cubes)
        assert (listed[0], sorted(listed)) == (grid[0], sorted(grid))
    for down in (None, ["n", "sd"], ["sd"]):
        where = {"effect": [0, 1], "n": [4, 8]}
        listed, grid = (demsweep.query(cube, where=where, wide=True, down=down).to_csv() for cube in cubes)
        assert listed == grid
    ragged = demsweep.query(cubes[0], where={"sd": 1, "decider": "all"}, wide=True, down="n").to_frame()
    assert ragged.shape == (5, 4)


@slow
def test_curves_join_the_listed_values(cubes):
    figure = demsweep.plot(cubes[0], x="n", where={"sd": 1, "decider": "all"})
    assert [panel.get_title("left") for panel in figure.axes] == [f"effect = {effect:g}" for effect in SIZES]
    for panel, (effect, sizes) in zip(figure.axes, SIZES.items(), strict=True):
        right = demsweep.query(cubes[1], where={"sd": 1, "decider": "all", "effect": effect, "n": sizes})
        np.testing.assert_allclose(panel.lines[0].get_data(), [sizes, right.dem.values.ravel()])


@slow
def test_a_trade_off_pairs_rows_that_are_otherwise_alike(cubes):
    figure = demsweep.plot(
        cubes[0], measure="power", x="rmse", x_at={"effect": 0}, where={"sd": 1, "decider": "all", "effect": [0.5, 1]}
    )
    for panel, effect in zip(figure.axes, (0.5, 1), strict=True):
        where = {"sd": 1, "decider": "all", "n": SIZES[effect]}
        across = demsweep.query(cubes[1], measure="rmse", where=where | {"effect": 0}).rmse.values.ravel()
        up = demsweep.query(cubes[1], measure="power", where=where | {"effect": effect}).power.values.ravel()
        np.testing.assert_allclose(panel.lines[0].get_data(), [across, up])


@slow
def test_the_report_counts_listed_settings(cubes, tmp_path):
    page = demsweep.report(cubes[0], tmp_path / "page.html", where={"n": "4:32"}).read_text("utf-8")
    assert "22 settings" in page
    assert "--where n=4.0,8.0,16.0,32.0" in page


@pytest.mark.parametrize(
    ("columns", "followers"),
    [
        ({"n": [10, 20, 100, 200], "effect": [1, 1, 0.2, 0.2]}, []),
        ({"n": [10, 20, 10, 20], "p": [1, 2, 1, 2], "sd": [1, 1, 2, 2]}, ["p"]),
        ({"name": list("abcd"), "n": [10, 20, 10, 30], "sd": [1, 1, 2, 2]}, ["name"]),
    ],
)
def test_only_columns_that_cannot_be_held_fixed_follow(columns, followers):
    assert (
        Settings.of("setting", {name: np.array(cells) for name, cells in columns.items()}).followers(["n"]) == followers
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.integers(0, 99), min_size=1, max_size=4), min_size=1, max_size=5))
def test_groups_are_lists_of_points(lists):
    groups = Groups(np.concatenate(lists), np.array(list(map(len, lists))))
    assert groups.reduced(groups.points, np.max).tolist() == list(map(max, lists))
    assert groups.taken(np.arange(len(lists))[::-1]).points.tolist() == np.concatenate(lists[::-1]).tolist()


@slow
def test_solving_follows_a_column_that_keeps_in_step_and_no_other(tmp_path):
    def exact(rng, runs, n, p):
        return np.full(runs, float(n + p)), 0.0

    rows = {"n": [10, 20, 30, 40], "p": [1, 2, 3, 0]}
    spec = {"runs": 16, "settings": rows, "world": exact, "deciders": {"same": lambda x: x}}
    demsweep.run(spec, tmp_path / "cube", workers=1, progress=False)
    found = demsweep.solve(tmp_path / "cube", "n", equals=22, where={"n": "10:30"})
    assert found.n.item() == 20
    assert "Among the listed settings, p changes along with n." in found.notes
    with pytest.raises(InputError, match="go up and down in p"):
        demsweep.solve(tmp_path / "cube", "n", equals=22)
