"""Plots of one measure against another. Their marks and bars must be `query`'s numbers."""

import numpy as np
import pytest

from demsweep import InputError, plot, query
from tests.support import demsweep

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def charts(run_into, tmp_path_factory):
    def world(rng, runs, shift):
        return rng.normal(shift, 1, (runs, 400)), 0.0

    def chart(z, limit, every):
        alarms = z[:, every - 1 :: every] > limit
        alarms[:, -1] = True
        return {"decision": (length := every * (alarms.argmax(axis=1) + 1.0)), "readings": length / every}

    deciders = {
        "each": {"call": chart, "every": 1},
        "third": {"call": chart, "every": 3},
        "blind": lambda z: z[:, 0] * 0 + 9,
    }
    spec = {"runs": 100, "grid": {"shift": [0, 1, 2], "limit": [0, 0.5, 1, 2]}, "world": world, "deciders": deciders}
    return run_into(spec, tmp_path_factory.mktemp("charts") / "cube")


def test_delay_against_the_run_length_in_control(charts):
    figure, found = plot(charts, x="dem", x_at={"shift": 0}), query(charts, level=0.95)
    assert [panel.get_title("left") for panel in figure.axes] == ["shift = 1", "shift = 2"]
    assert figure.axes[0].get_xscale() == "log"
    for panel, shift in zip(figure.axes, (1, 2), strict=True):
        for index, name in enumerate(found.decider.values):
            across, up = (found.sel(decider=name, shift=each) for each in (0, shift))
            np.testing.assert_allclose(panel.lines[index].get_xydata().T, [across.dem, up.dem])
            level, upright = (np.array(each.get_segments()) for each in panel.collections[2 * index : 2 * index + 2])
            np.testing.assert_allclose(level[:, :, 0].T, [across.ci_low, across.ci_high])
            np.testing.assert_allclose(upright[:, :, 1].T, [up.ci_low, up.ci_high])
        assert {text.get_text() for text in panel.texts} >= {"0", "2"}


def test_outputs_and_functions_along_a_chosen_axis(charts):
    late = {"late": lambda truth, decision: 1.0 * (decision > 3)}
    figure = plot(charts, measure=late, x="readings", along="shift", hue="limit", linear=True)
    (panel,), where = figure.axes, {"decider": "third", "limit": 2}
    right = [
        query(charts, measure=name, where=where).squeeze()[key] for name, key in (("readings",) * 2, (late, "late"))
    ]
    np.testing.assert_allclose(panel.lines[-1].get_xydata().T, right)
    assert (len(panel.lines), panel.get_xscale()) == (8, "linear")
    assert "giving no readings: blind" in " ".join(figure.get_supxlabel().split())


def test_without_an_axis_the_points_bear_the_deciders_names(charts):
    figure = plot(charts, measure="rmse", x="cpu_time", where={"shift": 1}, over="limit")
    assert [text.get_text() for text in figure.axes[0].texts] == ["each", "third", "blind"]
    assert not figure.legends


def test_an_axis_comes_before_a_measure_of_its_name(run_spec):
    world, deciders = lambda rng, width: (rng.normal(0, width), 0.0), {"same": lambda x: {"decision": x, "se": 1.0}}
    cube = run_spec({"runs": 20, "grid": {"width": [1, 2]}, "world": world, "deciders": deciders})
    assert plot(cube, x="width").axes[0].lines[0].get_xdata().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"x": "reading"}, "no axis and no measure. Did you mean 'readings'"),
        ({"x": "limit", "x_at": {"shift": 0}}, "x_at: it goes with a measure"),
        ({"x": "dem", "x_at": {"shfit": 0}}, "x_at: the cube has no axis"),
        ({"x": "dem", "along": "limit", "hue": "limit"}, "Name two axes"),
        ({"x": "readings", "kind": "heatmap"}, "is no axis"),
        ({"x": {"never": lambda truth, decision: decision * np.nan}}, "name them with `x_at`"),
    ],
)
def test_refusals(charts, options, message):
    with pytest.raises(InputError, match=message):
        plot(charts, **options)


def test_the_command(charts, tmp_path):
    demsweep("plot", charts, "--x", "dem", "--x-at", "shift=0", "--along", "limit", "-o", tmp_path / "delay.svg")
    assert "DEM against DEM at shift = 0" in (tmp_path / "delay.svg").read_text("utf-8")
