import json
import re
import shlex
import tomllib
from html import unescape

import numpy as np
import pytest

from demsweep import DemsweepWarning, InputError, score
from demsweep.analysis import compare, query
from demsweep.reporting import audit, measures, packing, verdicts
from demsweep.reporting.page import report
from demsweep.reporting.reproduction import as_toml
from tests.pipeline.figures.contaminated import contaminated_spec
from tests.pipeline.figures.cubes import NAMES
from tests.support import assert_same_bits, binary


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
        ("constants", {"where": {"p": [0, 1]}}, "Choose by your setting: zero and one each win somewhere."),
        (
            "constants",
            {"where": {"p": "0:0.9"}},
            "Use one by default: it is the best on average, but zero wins in places.",
        ),
        ("constants", {"where": {"p": "0:0.1"}}, "Use one: it is the best in every setting."),
        ("constants", {"where": {"p": "0.5:1"}}, "Use zero: it is the best, or tied for best, in every setting."),
        ("constants", {"where": {"p": 0, "decider": "zero"}}, "The average error (DEM) of zero is between 1 and 4."),
        ("constants", {"where": {"p": 1}, "over": "gap"}, "Use zero: it is clearly the best."),
        (
            "constants",
            {"where": {"p": "0:0.9", "gap": 1}, "over": "gap"},
            "Use one by default: it is the best on average, but zero wins in places.",
        ),
        ("twins", {}, "There is no clear winner: a and b are tied in every setting."),
        ("twins", {"where": {"p": 0.2, "r": 2}}, "There is no clear winner: a and b are tied."),
        ("score", {}, "Use a: it is clearly the best."),
        ("constants", {"where": {"p": 0.5}, "measure": "detection"}, "Use one: it is the best in every setting."),
        ("constants", {"where": {"p": 0.5}, "measure": "rejection"}, "The rejection rate is between 0 and 1."),
        (
            "constants",
            {"where": {"p": 0.5}, "measure": "rejection", "better": "lower"},
            "Use zero: it is the best in every setting.",
        ),
        ("estimators", {"measure": "rmse"}, "Use Sample mean: it is the best in every setting."),
        ("vectors", {"measure": "bias"}, "Use plain: it is the best in every setting."),
        ("orders", {}, "Use sorted: it is the best in every setting."),
        ("oracle", {"where": {"p": 0.2}}, "Use ML: it is the best in every setting."),
    ],
)
@pytest.mark.slow
def test_the_page_leads_with_the_advice(page, cube, options, headline):
    assert inside(page(cube, **options), "h1") == headline


def test_the_finding_says_where_and_whom_to_choose(page):
    details = inside(page("constants", where={"p": "0:0.9"}), 'ul class="details"')
    assert details.strip().startswith("<li>If one choice must serve everywhere, take one.")
    assert "one is clearly best in 6 of the 12 settings, all with p ≤ 0.1." in details
    assert "zero is clearly best in 3 of the 12 settings, all with p = 0.9." in details
    assert "In 3 settings the best are tied" in details


@pytest.mark.slow
def test_deciders_that_are_left_out_are_named(page):
    assert "It leaves out bad, which may be better." in inside(page("twins", where={"decider": ["a", "b"]}), "header")


def test_the_advice_tells_of_intervals_that_miss_the_truth(run_spec, tmp_path):
    def estimator(off, width):
        return lambda x: {"decision": x + off, "low": x + off - width, "high": x + off + width}

    deciders = {"near": estimator(1, 0.5), "far": estimator(2, 3), "bare": lambda x: x + 3}
    cube = run_spec({"runs": 50, "world": lambda rng: (0.0, 0.0), "deciders": deciders})
    header = inside(report(cube, tmp_path / "page.html").read_text("utf-8"), "header")
    assert "Use near" in header
    assert "The share that hold the truth is 0% for near and 100% for far." in header


@pytest.mark.slow
def test_the_advice_tells_of_a_sure_bias(run_spec, tmp_path):
    def world(rng, runs):
        return rng.normal(2, 1, runs), np.full(runs, 2.0)

    deciders = {"unbiased": lambda x: x, "steady": lambda x: 1.82 + 0 * x}
    cube = run_spec({"runs": 200, "world": world, "deciders": deciders})
    header = inside(report(cube, tmp_path / "page.html").read_text("utf-8"), "header")
    assert "Use steady" in header
    assert "some estimates are surely biased: steady by 9% of the truth." in header


@pytest.mark.slow
def test_advice_for_the_exponential_model_tells_of_its_bias_on_weibull_survival_times(run_spec, tmp_path):
    """After the example of Morris, White and Crowther (2019), where the wrong model has the least error."""

    def trial(rng, runs, shape):
        """The survival times of two arms, with a log hazard ratio of −0.5, and censored at 5."""
        hazards = 0.1 * np.exp([[0], [-0.5]])
        return np.minimum((rng.exponential(size=(runs, 2, 250)) / hazards) ** (1 / shape), 5), np.full(runs, -0.5)

    def log_hazard_ratio(times, shape):
        hazards = (times < 5).sum(axis=2) / (times**shape).sum(axis=2)
        return np.log(hazards[:, 1] / hazards[:, 0])

    deciders = {"Exponential": lambda times: log_hazard_ratio(times, 1), "Weibull": log_hazard_ratio}
    cube = run_spec({"runs": 3000, "grid": {"shape": [1, 1.5]}, "world": trial, "deciders": deciders})
    header = inside(report(cube, tmp_path / "page.html").read_text("utf-8"), "header")
    assert inside(header, "h1").startswith("Use Exponential")
    bias = re.search(r"surely biased: Exponential by up to ([\d.]+)% of the truth\.", header)
    assert 8 < float(bias[1]) < 12


@pytest.mark.parametrize(
    ("truths", "headline"),
    [
        ([0, 0.1, 0.8, 0.9], "Use a or b by default: they are tied for best on average, but c wins in places."),
        ([0, 0.2, 0.8, 1], "Choose by your setting: c wins in places, and a and b lead elsewhere."),
    ],
)
@pytest.mark.slow
def test_two_identical_deciders_are_not_passed_over(run_spec, tmp_path, truths, headline):
    def world(rng, runs, centre):
        return rng.normal(0, 0.05, runs), np.full(runs, float(centre))

    deciders = {"a": lambda x: x, "b": lambda x: x, "c": lambda x: 1 - x}
    cube = run_spec({"runs": 200, "grid": {"centre": truths}, "world": world, "deciders": deciders})
    assert inside(report(cube, tmp_path / "page.html").read_text("utf-8"), "h1") == headline


@pytest.mark.slow
def test_the_page_holds_the_licences_of_its_libraries(page):
    text = page("no axes")
    assert "Observable, Inc." in text.partition("== @observablehq/plot ==")[2].partition("*/")[0]


@pytest.mark.slow
def test_advice_by_detection_tells_of_the_false_alarms(page):
    header = inside(page("constants", where={"p": 0.5}, measure="detection"), "header")
    assert "Their share is 0% for zero and 100% for one." in header


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:No run is labelled")
@pytest.mark.parametrize(("labels", "told"), [(0, "only agreement"), (9, "Only 9 of the 200 runs"), (200, None)])
def test_the_advice_tells_how_few_labels_it_rests_on(tmp_path, labels, told):
    rng = np.random.default_rng(0)
    truth = rng.integers(2, size=200)
    decisions = {name: truth ^ (rng.random(200) < rate) for name, rate in (("a", 0.05), ("b", 0.2), ("c", 0.3))}
    known = np.where(np.arange(200) < labels, truth, np.nan)
    ranking = score(decisions=decisions, truth=known, output=tmp_path / "c")
    text = report(tmp_path / "c", tmp_path / "page.html").read_text("utf-8")
    assert told in inside(text, "header") if told else "true label" not in text
    assert "covariance" not in text.partition("<script")[0]
    if labels:
        assert "1 for a wrong answer" in text
        shown = re.search(r"accuracy, with its 95% interval, is (\S+)% \((\S+)% to (\S+)%\) for (\w)", text).groups()
        best = ranking.table.iloc[0]
        assert shown[3] == best.decider
        np.testing.assert_allclose(
            np.array(shown[:3], float), 100 - 100 * best[["dem", "high", "low"]].astype(float), atol=0.5
        )
    else:
        assert inside(text, "h1") == "Without labels, no decider can be called the best."
        assert not re.search("accuracy|average error", text.partition("<script")[0])


@pytest.mark.slow
def test_the_advice_from_points_without_labels_says_so(tmp_path):
    rng = np.random.default_rng(0)
    classes = np.arange(120) % 2
    new, old = rng.normal(3 * classes[:, None], 1, (2, 120, 2))
    score(new, old, {"sharp": new[:, 0] > 1.5, "blunt": new[:, 0] > 0}, label=classes == 1, output=tmp_path / "c")
    text = report(tmp_path / "c", tmp_path / "page.html").read_text("utf-8")
    assert "No run has a true label, and where it is missing the truth is a guess." in inside(text, "header")
    assert "between the true class and the class decided on" in text


@pytest.mark.slow
def test_failed_runs_are_part_of_the_advice(page):
    assert "picky gave no answer in up to 100% of the runs" in inside(page("fragile"), "header")


@pytest.mark.slow
def test_the_advice_does_not_follow_a_decider_that_skips_the_hard_runs(run_spec, tmp_path):
    cube = run_spec(contaminated_spec())

    def advice(shares, *deciders):
        where = {"share": shares, "decider": list(deciders)}
        return inside(report(cube, tmp_path / "page.html", measure="rmse", where=where).read_text("utf-8"), "header")

    assert "Use median: it is clearly the best." in advice(0.1, "mean", "median", "blunt")
    assert "no clear winner among wary and median." in advice(0.1, "mean", "median", "wary")
    assert "take wary" not in advice([0, 0.1], "mean", "median", "wary")


@pytest.mark.slow
def test_the_page_explains_the_axes_and_keeps_the_specs_comments(run_spec, tmp_path):
    source = "# Which rule finds a shift?\n\n" + as_toml(binary(runs=20)).replace("[0.5, 2]", "[0.5, 2] # a variance")
    (tmp_path / "spec.toml").write_text(source, "utf-8")
    text = report(run_spec(tmp_path / "spec.toml"), tmp_path / "page.html").read_text("utf-8")
    assert unescape(inside(text, 'pre id="spec"')) == source
    about = inside(text, 'section id="about"')
    assert inside(about, "blockquote") == "Which rule finds a shift?"
    assert "It sets the share of H0, the share of H1 and the prior of MAP." in about
    assert "It sets the cov of H1. The spec adds: “a variance”." in about


@pytest.mark.slow
def test_commands_in_sentences_are_set_as_code(page):
    assert "<code>--cap</code>" in inside(page("infinite"), 'ul class="details"')


def test_an_unfinished_cube_is_never_shown_as_finished(page):
    with pytest.warns(DemsweepWarning, match="25% of the runs"):
        assert inside(page("unfinished"), "h1").startswith("Unfinished.")
    with pytest.warns(DemsweepWarning, match=" 0% of the runs"):
        assert inside(page("empty"), "h1") == "There are too few runs to name a winner."


@pytest.mark.slow
def test_the_numbers_are_those_of_the_analysis(cubes, page):
    data, cube = data_of(page("plain", level=0.9)), cubes("plain")
    assert {"dem", "error_rate", "detection", "false_alarm", "auc"} < {column["name"] for column in data["measures"]}
    for column in data["measures"]:
        answer = query(cube, measure=column["name"], level=0.9)
        for key, name in (("value", column["name"]), ("stderr", "stderr"), ("low", "ci_low"), ("high", "ci_high")):
            np.testing.assert_allclose(
                np.array(column["field"]["columns"][key], float), answer[name].values.ravel(), 1e-6
            )
    paired, pair = compare(cube, "ML", "MAP", level=0.9), data["measures"][0]["verdicts"]["pairs"][0]
    np.testing.assert_allclose(pair["field"]["columns"]["low"], paired.ci_low.values.ravel(), rtol=1e-6)


@pytest.mark.slow
def test_limits_are_stated_and_leave_the_advice_alone(page, monkeypatch):
    options = {"where": {"decider": NAMES[:4]}}
    whole = page("names", **options)
    for module in (packing, verdicts, measures):
        monkeypatch.setattr(module, "MAX_VALUES", 32)
    monkeypatch.setattr(audit, "MAX_CELLS", 400)
    cut = page("names", **options)
    for limit in ("The charts show 2 of the 3 values", "first 100 of"):
        assert limit in cut
        assert limit not in whole
    assert inside(cut, "header") == inside(whole, "header")
    full, part = (data_of(text)["measures"][0] for text in (whole, cut))
    for column in (
        lambda measure: measure["field"]["columns"]["value"],
        lambda measure: measure["verdicts"]["stored"]["0,1,2,3"]["columns"]["contender"],
    ):
        assert np.reshape(column(full), (4, 3, 4))[:, ::2].ravel().tolist() == column(part)
    assert [len(measure["verdicts"]["pairs"]) for measure in (full, part)] == [6, 3]


@pytest.mark.slow
def test_a_tight_budget_goes_to_a_measure_that_can_name_a_winner(page, monkeypatch):
    monkeypatch.setattr(measures, "MAX_VERDICT_CELLS", 600_000)  # enough for one pair
    others = data_of(page("vectors"))["measures"][1:]
    assert (others[0]["name"], others[0]["side"]) == ("estimate", None)
    assert [other["name"] for other in others if other["verdicts"]["pairs"]] == ["bias"]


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
