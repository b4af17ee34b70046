import contextlib
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.text import Text
from scipy.stats import norm

import demsweep
from demsweep import DemsweepWarning, InputError
from demsweep.analysis import query
from demsweep.figures.looks import COLOURS, NEUTRAL
from demsweep.figures.plotting import plot
from tests.pipeline.figures.cubes import AXIS, NAMES, SHAPES, SPECS, constant
from tests.support import binary

KINDS = ["curves", "heatmap", "winner", "convergence", "nested-loop"]


def words(figure):
    return " ".join(it.get_text().replace("\n", " ") for it in figure.findobj(Text))


def test_curves_and_bands_are_those_of_query(cubes):
    figure, answer = plot(cubes("constants"), level=0.9), query(cubes("constants"), level=0.9)
    assert [it.get_title("left") for it in figure.axes] == ["gap = 1", "gap = 2", "gap = 4"]
    for panel, gap in zip(figure.axes, [1, 2, 4], strict=True):
        for line, band, name in zip(panel.lines, panel.collections, ["zero", "one"], strict=True):
            own = answer.sel(decider=name, gap=gap)
            np.testing.assert_array_equal(line.get_xydata().T, [own.p, own.dem])
            corners = {tuple(it) for it in band.get_paths()[0].vertices}
            assert corners == {it for end in (own.ci_low, own.ci_high) for it in zip(own.p.data, end.data, strict=True)}
        assert panel.lines[0].get_ydata()[0] == panel.lines[1].get_ydata()[-1] == pytest.approx(gap)


def test_averaging_and_selecting_are_stated_and_keep_the_colours(cubes):
    figure = plot(cubes("constants"), over="gap", where={"decider": "one", "gap": [1, 4]})
    (line,) = figure.axes[0].lines
    assert line.get_ydata()[-1] == pytest.approx(2.5)
    assert line.get_color() == COLOURS[1]
    assert "averaged over 2 values of gap (1 to 4)" in words(figure)


@pytest.mark.slow
def test_labels_and_axes_of_names_and_booleans_are_shown(cubes):
    figure = plot(cubes("estimators"), measure="bias", x="noise", where={"n": 20})
    assert [panel.get_title("left") for panel in figure.axes] == ["shifted = False", "shifted = True"]
    panel = figure.axes[1]
    assert [label.get_text() for label in panel.get_xticklabels()] == ["normal", "laplace"]
    assert panel.lines[0].get_linestyle() == "None"
    np.testing.assert_allclose(panel.lines[0].get_ydata(), 1, atol=0.1)
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["Sample mean", "largest"]
    assert "Sample size (patients) = 20" in words(figure)


@pytest.mark.slow
def test_a_measure_that_some_deciders_lack_names_them(cubes):
    figure = plot(cubes("estimators"), measure="coverage", where={"shifted": False})
    assert [[line.get_marker() for line in panel.lines] for panel in figure.axes] == [["o", "None"]] * 2
    assert figure.axes[0].get_xlabel() == "Sample size (patients)"
    assert "Left out" in words(figure)
    assert "largest." in words(figure)


@pytest.mark.slow
def test_a_vectors_bias_gets_a_panel_for_each_coordinate(cubes):
    figure = plot(cubes("vectors"), measure="bias")
    assert [panel.get_title("left") for panel in figure.axes] == ["coordinate = 0", "coordinate = 1"]
    for panel, bias in zip(figure.axes, [1, -2], strict=True):
        np.testing.assert_allclose(panel.lines[1].get_ydata(), bias, atol=0.1)
        assert panel.get_ylim()[0] < -2


@pytest.mark.slow
def test_power_curves_go_into_the_users_axes_and_leave_the_rest_alone(cubes):
    figure = Figure((3, 2))
    mine, other = figure.subplots(1, 2)
    mine.plot([100], [0.5])
    assert plot(cubes("power"), measure="rejection", alpha=0.01, ax=mine) is figure
    n = np.array([4, 16, 36])
    for line, effect in zip(mine.lines[1:3], [0, 0.5], strict=True):
        power = norm.sf(norm.isf(0.005) - effect * np.sqrt(n)) + norm.sf(norm.isf(0.005) + effect * np.sqrt(n))
        np.testing.assert_allclose(line.get_xydata().T, [n, power], atol=0.04)
    assert [text.get_text() for text in mine.get_legend().get_texts()] == ["effect = 0", "effect = 0.5"]
    assert mine.get_xlim()[1] > 100
    assert (figure.texts, other.has_data(), figure.get_size_inches().tolist()) == ([], False, [3, 2])


@pytest.mark.parametrize("kind", ["curves", "winner", "nested-loop", "roc"])
@pytest.mark.slow
def test_the_users_own_legend_keeps_the_deciders(cubes, kind):
    panel = Figure().subplots()
    panel.axhline(0.5, label="mine")
    plot(cubes("plain"), kind=kind, ax=panel, where={"r": 2} | ({"p": 0.7} if kind == "roc" else {}))
    assert [text.get_text() for text in panel.legend().get_texts()][:3] == ["mine", "ML", "MAP"]
    panel.figure.draw_without_rendering()


@pytest.mark.slow
def test_named_terms_have_a_scale_each(cubes):
    intercept, dose, age = sorted(plot(cubes("terms"), measure="estimate").axes, key=lambda it: -it.get_ylim()[1])
    assert age.get_ylim()[1] < 0 < 1 < dose.get_ylim()[0] < dose.get_ylim()[1] < 3 < intercept.get_ylim()[0]
    maps = plot(cubes("terms"), measure="estimate", kind="heatmap", x="n", y="term")
    assert len({panel.images[0].get_clim() for panel in maps.axes if panel.images}) == 1


@pytest.mark.slow
def test_an_interval_is_drawn_whole_or_marked(cubes):
    """The mean error is small beside its interval, which has an end on each side of 0."""
    where = {"decider": "plain", "coordinate": 0}
    error = query(cubes("vectors"), measure="bias", where=where).bias.min().item()
    options = {
        "measure": {"shifted": lambda truth, decision: decision[0] - error + 1e-3},
        "where": {"decider": "plain"},
    }
    answer = query(cubes("vectors"), level=0.95, **options)
    linear, log = (plot(cubes("vectors"), log=log, **options) for log in (False, True))
    bottom, top = linear.axes[0].get_ylim()
    assert bottom <= answer.ci_low.min() < 0 < answer.ci_high.max() <= top
    assert log.axes[0].get_ylim()[1] >= answer.ci_high.max()
    assert ["runs off the scale" in words(figure) for figure in (linear, log)] == [False, True]


@pytest.mark.slow
def test_coverage_has_a_line_at_its_nominal_level(cubes):
    for options, level in (({}, 0.95), ({"better": 0.9}, 0.9)):
        figure = plot(cubes("estimators"), measure="coverage", where={"shifted": False}, **options)
        assert list(figure.axes[0].lines[-1].get_ydata()) == [level, level]
        assert f"The dotted line is at {level}." in words(figure)


@pytest.mark.slow
def test_failed_runs_show_beside_the_name(cubes):
    panel = Figure().subplots()
    plot(cubes("fragile"), ax=panel)
    assert [text.get_text() for text in panel.get_legend().get_texts()] == ["picky (up to 100% failed)", "plain"]
    assert np.isnan(panel.lines[0].get_ydata()).tolist() == [True, False, False]
    assert panel.get_ylim()[0] < panel.lines[1].get_ydata().min() < 0


@pytest.mark.slow
def test_values_that_span_widely_get_a_log_scale_unless_that_is_declined(cubes):
    panel = plot(cubes("tiny")).axes[0]
    assert panel.get_yscale() == "log"
    assert 1e-14 < panel.get_ylim()[0] < 1e-12
    assert plot(cubes("tiny"), linear=True).axes[0].get_yscale() == "linear"


@pytest.mark.slow
def test_rare_errors_are_drawn_on_a_log_scale_and_have_no_convergence(cubes):
    figure = plot(cubes("rare"))
    assert figure.axes[0].get_yscale() == "log"
    np.testing.assert_allclose(figure.axes[0].lines[0].get_ydata(), norm.sf([1, 6]), rtol=0.6)
    assert "repeats of a search" in words(figure)
    with pytest.raises(InputError, match="convergence needs single runs"):
        plot(cubes("rare"), kind="convergence")


@pytest.mark.slow
def test_each_points_convergence_ends_with_its_own_runs(cubes):
    figure, runs = plot(cubes("uneven runs"), kind="convergence"), query(cubes("uneven runs")).runs.values[0]
    assert runs[0] < runs[1]
    assert f"{runs[0]:,} to {runs[1]:,} runs for each decider at each grid point" in words(figure)
    for panel, own in zip(figure.axes, runs, strict=True):
        counts, dem = panel.lines[0].get_xydata().T
        np.testing.assert_array_equal(np.isnan(dem), counts > own)


def test_on_a_log_scale_a_rate_of_0_hangs_from_its_upper_bound(cubes):
    options = {"measure": "error_rate", "where": {"gap": 1, "decider": "one"}}
    curve, arrow = plot(cubes("constants"), log=True, **options).axes[0].lines
    assert np.isnan(curve.get_ydata()[0])
    np.testing.assert_allclose(arrow.get_xydata(), [[0, -np.log(0.025) / 400]], rtol=0.02)


@pytest.mark.slow
def test_the_winner_goes_by_the_measures_own_side(cubes):
    for options, winner in (({"measure": "detection"}, 1), ({"measure": "rejection", "better": "min"}, 0)):
        panel = plot(cubes("constants"), kind="winner", where={"p": 0.5}, **options).axes[0]
        np.testing.assert_allclose(panel.images[0].get_array()[0], [to_rgb(COLOURS[winner])] * 3)


def test_a_boolean_truth_is_not_named_in_the_axis_title(cubes):
    assert plot(cubes("power"), measure="detection", where={"effect": 0.5}).axes[0].get_ylabel() == "Detection rate"


@pytest.mark.slow
def test_the_roc_has_the_closed_form_and_each_operating_point(cubes):
    _, curve, by_statistic, _, by_likelihood = plot(cubes("statistic"), measure="roc").axes[0].lines
    rates, detection = curve.get_xydata()[curve.get_xdata() > 0.05].T
    np.testing.assert_allclose(detection, norm.sf(norm.isf(rates) - 2), atol=0.07)
    np.testing.assert_allclose(by_statistic.get_xydata(), [[0.1, norm.sf(norm.isf(0.1) - 2)]], atol=0.05)
    np.testing.assert_allclose(by_likelihood.get_xydata(), [[norm.sf(1), norm.cdf(1)]], atol=0.05)


@pytest.mark.slow
def test_low_false_alarm_rates_give_the_roc_a_log_scale_unless_that_is_declined(run_spec):
    def world(rng, runs):
        is_sent = rng.random(runs) < 0.5
        return rng.normal(3.0 * is_sent), is_sent

    deciders = {"strict": lambda z: {"decision": z > 2.5, "statistic": z}}
    cube = run_spec({"runs": 4000, "world": world, "deciders": deciders})
    assert plot(cube, kind="roc").axes[0].get_xscale() == "log"
    assert plot(cube, kind="roc", linear=True).axes[0].get_xscale() == "linear"


@pytest.mark.slow
def test_the_roc_of_a_test_takes_its_false_alarms_from_the_null(cubes):
    figure = plot(cubes("power"), kind="roc", null={"effect": 0}, where={"effect": 0.5, "n": 16})
    _, curve, point = figure.axes[0].lines
    np.testing.assert_allclose(point.get_xydata(), [[0.05, norm.sf(1.96 - 2)]], atol=0.04)
    assert np.interp(0.05, *curve.get_xydata().T) == pytest.approx(norm.sf(1.96 - 2), abs=0.07)


def test_a_nested_loop_has_the_points_in_the_order_of_its_staircases(cubes):
    panel = plot(cubes("constants"), kind="nested-loop").axes[0]
    (strip,) = panel.child_axes
    assert [text.get_text() for text in strip.texts] == ["gap: 1, 2, 4", "p: 0, 0.1, 0.5, 0.9, 1"]
    gap, p = (np.unique(stairs.get_data().values, return_inverse=True)[1] for stairs in strip.patches)
    dem = query(cubes("constants"), level=0.95).dem.sel(decider="zero").values
    np.testing.assert_array_equal(panel.lines[1].get_ydata(), dem[gap, p])


@pytest.mark.slow
def test_a_zip_plot_has_the_stored_intervals_with_the_misses_on_top(cubes):
    where = {"n": 5, "noise": "normal", "shifted": False}
    (panel,) = plot(cubes("estimators"), kind="zip", where=where).axes
    low, high = np.array(panel.collections[0].get_segments())[:, :, 0].T
    runs = demsweep.open(cubes("estimators")).sel(where).sel(decider="mean").compute(scheduler="sync")
    np.testing.assert_allclose(np.sort(low), np.sort(runs.low - 3))
    misses = (low > 0) | (high < 0)
    assert 0 < misses.sum() == ((runs.low > 3) | (runs.high < 3)).sum()
    assert misses[-misses.sum() :].all()
    assert panel.get_title("left") == f"Sample mean: {100 - 100 * misses.mean():.1f}% cover"


@pytest.mark.parametrize("x", ["p", "gap"])
def test_a_heat_map_has_its_axes_where_it_says(cubes, x):
    panel = plot(cubes("constants"), kind="heatmap", x=x).axes[0]
    dem = demsweep.open(cubes("constants")).dem.sel(decider="zero").transpose(panel.get_ylabel(), x)
    assert panel.get_xlabel() == x
    assert not panel.yaxis_inverted()
    assert [float(it.get_text()) for it in panel.get_xticklabels()] == dem[x].values.tolist()
    np.testing.assert_array_equal(panel.images[0].get_array(), dem)


@pytest.mark.parametrize(
    ("measure", "title"),
    [
        ("rmse", "RMSE"),
        ("miss", "Largest miss"),
        ({"far": {"call": lambda truth, decision: decision[:, :, 0] > 1, "dims": ["step"]}}, "far"),
    ],
)
def test_curves_run_along_a_dimension_of_arrays(cubes, measure, title):
    panel = plot(demsweep.open(cubes("track")).sel(noise=3), measure=measure, x="step").axes[0]
    answer = query(cubes("track"), measure=measure, where={"noise": 3}, by="step" if measure == "rmse" else None)
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("step", title)
    for line, wanted in zip(panel.lines, answer[answer.value].squeeze(), strict=True):
        np.testing.assert_array_equal(line.get_xydata().T, [np.arange(40), wanted])


def test_a_zip_plot_draws_walds_intervals_of_each_term(cubes):
    figure = plot(cubes("terms"), kind="zip", where={"n": 10, "decider": "ridge"}, alpha=0.1)
    runs = demsweep.open(cubes("terms")).sel(n=10, decider="ridge").compute(scheduler="sync")
    for panel, term in zip(figure.axes, ["dose", "age"], strict=True):
        errors, half = (runs.decision_value - runs.truth_value).sel(term=term).values, norm.isf(0.05) / np.sqrt(10)
        ends = np.array(panel.collections[0].get_segments())[:, :, 0]
        np.testing.assert_allclose(ends, errors[np.argsort(abs(errors)), None] + [-half, half])
        assert panel.get_title("left") == f"ridge: {100 * (abs(errors) <= half).mean():.1f}% cover\nterm = {term}"


def test_the_winner_map_has_the_known_winners_and_hatches_the_tie(cubes):
    panel = plot(cubes("constants"), kind="winner").axes[0]
    cells = np.asarray(panel.images[0].get_array())
    np.testing.assert_allclose(cells[:, :2], np.broadcast_to(to_rgb(COLOURS[1]), (3, 2, 3)))
    np.testing.assert_allclose(cells[:, 3:], np.broadcast_to(to_rgb(COLOURS[0]), (3, 2, 3)))
    (hatched,) = panel.patches
    assert hatched.get_path().get_extents().extents.tolist() == [1.5, -0.5, 2.5, 2.5]


def test_an_exact_tie_takes_nobodys_colour(cubes):
    cells = np.asarray(plot(cubes("twins"), kind="winner").axes[0].images[0].get_array())
    np.testing.assert_allclose(cells, np.broadcast_to(to_rgb(NEUTRAL), (2, 2, 3)))


def test_convergence_shows_what_shorter_sweeps_give(cubes, run_spec):
    where = {"p": 0.7, "r": 2, "decider": "MAP"}
    panel = plot(cubes("plain"), kind="convergence", where=where).axes[0]
    runs, dem = panel.lines[0].get_xydata().T
    losses = demsweep.open(cubes("plain")).distance.sel(where).compute(scheduler="sync").values
    assert runs[-1] == 256
    np.testing.assert_allclose(dem, [losses[: int(it)].mean() for it in runs])
    shorter = query(run_spec(SPECS["plain"] | {"runs": int(runs[10])}), where=where, level=0.95)
    corners = panel.collections[0].get_paths()[0].vertices
    band = np.unique(corners[corners[:, 0] == runs[10], 1])
    np.testing.assert_allclose(band, [shorter.ci_low.item(), shorter.ci_high.item()])


@pytest.mark.slow
def test_infinite_losses_are_marked_and_not_dropped(cubes):
    panel = plot(cubes("infinite"), where={"r": 1, "decider": "zero"}).axes[0]
    assert panel.lines[1].get_xdata().tolist() == [0, 0.5]
    assert "∞" in words(panel)


@pytest.mark.parametrize("kind", KINDS)
def test_an_unfinished_cube_says_so(cubes, kind):
    with pytest.warns(DemsweepWarning, match="25% of the runs"):
        figure = plot(cubes("unfinished"), kind=kind, where={"r": 2})
    assert "Unfinished: 25% of the runs are done" in words(figure)
    if kind == "convergence":
        runs, dem = figure.axes[0].lines[0].get_xydata().T
        np.testing.assert_array_equal(np.isnan(dem), runs > 64)


@pytest.mark.slow
def test_panels_that_are_left_out_are_owned_up_to(cubes):
    figure = plot(cubes("logarithmic"), x="p")
    assert len(figure.axes) == 12
    assert "12 of the 25 values of r" in words(figure)


def test_names_stay_text(cubes, tmp_path):
    plot(cubes("names"), tmp_path / "names.svg", where={"r": 1})
    texts = [it.text for it in ElementTree.parse(tmp_path / "names.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert {AXIS, *NAMES[1:4]} <= set(texts)
    assert len({it for it in texts if it.startswith("longlong")}) == 2


@pytest.mark.slow
def test_letters_that_the_font_lacks_stay_in_an_svg_and_are_reported_for_a_png(run_spec, tmp_path):
    cube = run_spec(binary(grid={"p": [0.5], "r": [1]}, deciders={"判定": constant("H0")}))
    plot(cube, tmp_path / "kept.svg")
    assert "判定" in (tmp_path / "kept.svg").read_text("utf-8")
    with pytest.warns(UserWarning, match="missing from"):
        plot(cube, tmp_path / "boxes.png")


def test_the_users_choice_of_font_holds(cubes):
    with matplotlib.rc_context({"font.family": "serif"}):
        assert plot(cubes("no axes")).axes[0].xaxis.label.get_fontname() == "DejaVu Serif"


@pytest.mark.parametrize(("name", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("new/a.pdf", b"%PDF")])
def test_files_are_the_same_each_time_whatever_the_users_settings(cubes, tmp_path, name, start):
    plot(cubes("no axes"), tmp_path / name)
    first = (tmp_path / name).read_bytes()
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        plot(cubes("no axes"), tmp_path / name)
        assert matplotlib.rcParams["font.size"] == 30
    assert first.startswith(start)
    assert (tmp_path / name).read_bytes() == first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kind": "winners"}, "Did you mean 'winner'"),
        ({"x": "gaps"}, "Did you mean 'gap'"),
        ({"x": "gap", "where": {"gap": 1}}, "has one value here"),
        ({"kind": "heatmap", "x": "p", "y": "p"}, "both 'p'"),
        ({"kind": "winner", "log": True}, "no use for it"),
        ({"log": True, "linear": True}, "different scales"),
        ({"measure": "eror_rate"}, "Did you mean 'error_rate'"),
        ({"measure": "coverage"}, "coverage needs"),
        ({"kind": "zip"}, "coverage needs"),
        ({"kind": "roc", "measure": "error_rate"}, "cannot draw error_rate"),
        ({"kind": "winner", "measure": "rejection"}, "does not say which values win"),
        ({"hue": "p", "where": {"gap": 1}}, "must run across"),
        ({"ax": "left"}, "give matplotlib Axes"),
        ({"ax": Figure().subplots(1, 2)}, "3 panels, and 2 Axes were given"),
        ({"level": 95}, "level"),
        ({"output": "plot.jpg"}, r"\.png or \.svg or \.pdf"),
    ],
)
def test_bad_options_are_explained(cubes, options, message):
    with pytest.raises(InputError, match=message):
        plot(cubes("constants"), **options)


def test_a_path_that_cannot_be_written_is_explained(cubes, tmp_path):
    (tmp_path / "file").write_text("kept")
    with pytest.raises(InputError, match="Cannot write"):
        plot(cubes("no axes"), tmp_path / "file" / "a.png")
    assert [it.read_text() for it in tmp_path.iterdir()] == ["kept"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        (shape, kind)
        for index, shape in enumerate(SHAPES)
        for kind in (
            KINDS
            if shape in ("names", "infinite", "empty", "one run")
            else ["curves" if shape == "rare" else KINDS[index % 5]]
        )
    ],
)
def test_every_cube_gives_a_picture_that_fits_its_sheet(cubes, shape, kind):
    with pytest.warns(DemsweepWarning) if shape in ("unfinished", "empty") else contextlib.nullcontext():
        figure = plot(cubes(shape), kind=kind, log=kind != "winner" and SHAPES.index(shape) % 2 == 1)
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert min(drawn.x0, drawn.y0) >= 0
    assert drawn.x1 <= figure.get_figwidth()
    assert drawn.y1 <= figure.get_figheight()
    for text in (*figure.texts, *figure.legends):
        assert not any(text.get_window_extent().overlaps(panel.get_tightbbox()) for panel in figure.axes)


@pytest.mark.slow
@pytest.mark.parametrize(("offset", "hint"), [(0, "darker is better"), (-2, "lower is better")])
def test_a_heat_map_says_that_darker_is_better_only_if_it_is(run_spec, offset, hint):
    spec = {
        "runs": 4,
        "grid": {"size": [1.0, 3.0]},
        "world": lambda rng, size: (size, 0.0),
        "deciders": {"same": float},
    }
    cube = run_spec(spec | {"distance": {"metric": lambda truth, decision: decision - truth + offset}})
    assert hint in plot(cube, kind="heatmap").get_suptitle()


@pytest.mark.slow
@pytest.mark.parametrize(("least", "scale"), [(0.01, "linear"), (0.0003, "log")])
def test_values_that_span_over_three_decades_get_a_log_scale(run_spec, least, scale):
    spec = {"runs": 4, "grid": {"step": [0, 1]}, "world": lambda rng, step: ([0.5, least][step], 0.0)}
    assert plot(run_spec(spec | {"deciders": {"same": float}})).axes[0].get_yscale() == scale
