import json
import re
import shlex
import tomllib
from html import unescape

import numpy as np
import pytest

import demsweep
from demsweep import DemsweepWarning, InputError
from demsweep.analysis import compare, query
from demsweep.reporting import measures, surfaces
from demsweep.reporting.page import report
from demsweep.reporting.reproducing import as_toml
from tests.pipeline.figures.cubes import AXIS, NAMES
from tests.support import assert_same_bits


@pytest.fixture
def page(cubes, tmp_path):
    return lambda name, **options: report(cubes(name), tmp_path / "page.html", **options).read_text("utf-8")


def inside(text, start):
    return re.search(f"<{start}[^>]*>(.*?)</{start.split()[0]}>", text, re.DOTALL)[1]


def data_of(text):
    return json.loads(inside(text, 'script id="data"'))


@pytest.mark.parametrize(
    ("cube", "options", "headline"),
    [
        ("constants", {"where": {"p": [0, 1]}}, "It depends: zero and one each win somewhere."),
        ("constants", {"where": {"p": "0:0.9"}}, "one is the best on average, but zero wins in places."),
        ("constants", {"where": {"p": "0:0.1"}}, "one is the best decider everywhere."),
        ("constants", {"where": {"p": "0.5:1"}}, "zero is best, or tied for best, everywhere."),
        ("constants", {"where": {"p": 0, "decider": "zero"}}, "zero has a DEM from 1 to 4."),
        ("constants", {"where": {"p": 1}, "over": "gap"}, "zero is the best decider."),
        (
            "constants",
            {"where": {"p": "0:0.9", "gap": 1}, "over": "gap"},
            "one is the best on average, but zero wins in places.",
        ),
        ("twins", {}, "There is no clear winner: a and b are tied."),
        ("twins", {"where": {"p": 0.2, "r": 2}}, "There is no clear winner: a and b are tied."),
        ("score", {}, "a is the best decider."),
    ],
)
def test_the_page_leads_with_the_finding(page, cube, options, headline):
    assert inside(page(cube, **options), "h1") == headline


def test_the_finding_says_where_and_whom_to_choose(page):
    details = inside(page("constants", where={"p": "0:0.9"}), 'ul class="details"')
    assert "one is clearly best at 6 of the 12 grid points, all with p ≤ 0.1." in details
    assert "zero is clearly best at 3 of the 12 grid points, all with p = 0.9." in details
    assert "At 3 points the best deciders are tied" in details
    assert "one has the lowest mean DEM, and clearly so" in details


@pytest.mark.slow
def test_commands_in_sentences_are_set_as_code(page):
    assert "<code>demsweep compare --cap</code>" in inside(page("infinite"), 'ul class="details"')


def test_an_unfinished_cube_is_never_shown_as_finished(page):
    with pytest.warns(DemsweepWarning, match="25% of the runs"):
        assert inside(page("unfinished"), "h1").startswith("Unfinished.")
    with pytest.warns(DemsweepWarning, match=" 0% of the runs"):
        assert inside(page("empty"), "h1") == "There are too few runs to name a winner."


def test_the_numbers_are_those_of_the_analysis(cubes, page):
    data, cube = data_of(page("plain", level=0.9)), cubes("plain")
    for name in ("dem", "stderr", "ci_low", "ci_high"):
        np.testing.assert_allclose(data["grid"][name], query(cube, level=0.9)[name].values.ravel(), rtol=1e-6)
    paired = compare(cube, "ML", "MAP", level=0.9)
    np.testing.assert_allclose(data["grid"]["pairs"][0]["ci_low"], paired.ci_low.values.ravel(), rtol=1e-6)
    assert [["ML", "tie", "MAP"][it] for it in data["grid"]["pairs"][0]["verdict"]] == list(paired.verdict.values.flat)
    columns = {it["title"]: it["values"] for it in data["classical"]["columns"]}
    np.testing.assert_allclose(columns["AUC"], query(cube, measure="auc").auc.values.ravel(), rtol=1e-6)


def test_limits_are_stated_and_leave_the_verdicts_alone(cubes, page, monkeypatch):
    options = {"where": {"decider": NAMES[:4]}}
    whole = page("names", **options)
    monkeypatch.setattr(surfaces, "MOST_VALUES", 32)
    monkeypatch.setattr(measures, "MOST_CELLS", 400)
    cut = page("names", **options)
    for limit in ("The charts show 2 of the 3 values", "Only the pairs with", "take 1 of the 3 values", "first 100 of"):
        assert limit in cut
        assert limit not in whole
    assert inside(cut, "header") == inside(whole, "header")
    full, part = (data_of(it)["grid"] for it in (whole, cut))
    for name in ("dem", "contender"):
        assert np.reshape(full[name], (4, 3, 4))[:, ::2].ravel().tolist() == part[name]
    counts = {(it["a"], it["b"]): it["counts"] for it in full["pairs"]}
    assert [counts[it["a"], it["b"]] for it in part["pairs"]] == [it["counts"] for it in part["pairs"]]
    assert len(part["pairs"]) == 3
    losses = demsweep.open(cubes("names")).distance.isel({AXIS: 1, "p": 1, "r": 1}).compute(scheduler="sync")
    np.testing.assert_allclose(data_of(cut)["classical"]["columns"][0]["values"], losses[:4, :100].mean("run"), 1e-6)


@pytest.mark.parametrize("name", ["names", "logarithmic"])
@pytest.mark.slow
def test_the_spec_on_the_page_makes_the_same_cube(cubes, page, run_spec, tmp_path, name):
    (tmp_path / "spec.toml").write_text(unescape(inside(page(name), 'pre id="spec"')), "utf-8")
    assert_same_bits(run_spec(tmp_path / "spec.toml"), cubes(name))


def test_the_commands_keep_names_whole_and_leave_out_the_folder(cubes, page):
    text = page("names", where={"decider": NAMES[:2], "p": 0.2}, over="r", level=0.9)
    words = shlex.split(unescape(inside(text, 'pre id="commands"')).splitlines()[1])
    assert words[:3] == ["demsweep", "report", "names.zarr"]
    assert words[6::2] == [*(f"decider={it}" for it in NAMES[:2]), "p=0.2", "r", "0.9"]
    assert str(cubes("names").parent) not in text


def test_toml_survives_odd_keys_and_values():
    odd = {"a.b": ['"\\\n\x7f😀', 1e-300, float("inf"), True, 2**62], "": {"é": {}}}
    assert tomllib.loads(as_toml({"table": odd, "runs": 3})) == {"table": odd, "runs": 3}


def test_only_an_html_file_is_written(cubes, tmp_path):
    with pytest.raises(InputError, match=r"must end in \.html"):
        report(cubes("plain"), tmp_path / "spec.toml")
    assert not list(tmp_path.iterdir())
