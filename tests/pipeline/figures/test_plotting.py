import contextlib
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.text import Text

import demsweep
from demsweep import DemsweepWarning, InputError
from demsweep.analysis import query
from demsweep.figures.looks import COLOURS, NEUTRAL
from demsweep.figures.plotting import plot
from tests.pipeline.figures.cubes import AXIS, NAMES, SHAPES, SPECS, constant
from tests.support import binary

KINDS = ["curves", "heatmap", "winner", "convergence"]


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


@pytest.mark.parametrize("x", ["p", "gap"])
def test_a_heat_map_has_its_axes_where_it_says(cubes, x):
    panel = plot(cubes("constants"), kind="heatmap", x=x).axes[0]
    dem = demsweep.open(cubes("constants")).dem.sel(decider="zero").transpose(panel.get_ylabel(), x)
    assert panel.get_xlabel() == x
    assert not panel.yaxis_inverted()
    assert [float(it.get_text()) for it in panel.get_xticklabels()] == dem[x].values.tolist()
    np.testing.assert_array_equal(panel.images[0].get_array(), dem)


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
def test_letters_without_a_font_stay_in_an_svg_and_are_spelled_in_a_png(run_spec, tmp_path):
    name = "判\U00016a40"  # the second is of the Mro script
    cube = run_spec(binary(grid={"p": [0.5], "r": [1]}, deciders={name: constant("H0")}))
    plot(cube, tmp_path / "kept.svg")
    assert name in (tmp_path / "kept.svg").read_text("utf-8")
    if any("Mro" in it.name or "Unifont" in it.name for it in matplotlib.font_manager.fontManager.ttflist):
        pytest.skip("this machine has a font for every letter")
    with pytest.warns(DemsweepWarning, match="No installed font"):
        assert "\\U00016a40" in words(plot(cube, tmp_path / "spelled.png"))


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
        for kind in (KINDS if shape in ("names", "infinite", "empty", "one run") else [KINDS[index % 4]])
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
