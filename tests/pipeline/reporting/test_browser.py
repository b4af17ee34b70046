"""The page in Chromium."""

import csv
import re
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread

from demsweep.analysis import compare, query
from demsweep.reporting import measures, verdicts
from tests.pipeline.figures.cubes import AXIS, NAMES, SHAPES
from tests.pipeline.reporting.pages import OVERFLOWING, number, rows

pytestmark = pytest.mark.slow


def click_cell(page, index):
    """The cells of the winner's map run from its lower left to its upper right."""
    page.locator("#winners .cells rect").nth(index).click(force=True)


def choose(page, control, option):
    page.get_by_role("combobox", name=control, exact=True).select_option(label=option)


def figure_of(page, title):
    return page.locator("figure", has=page.locator("figcaption", has_text=title)).first


def saved_rows(page, figure):
    return list(csv.DictReader(saved(page, figure, "CSV").read_text("utf-8-sig").splitlines()))


def values_in_chart(figure, selector):
    """The least and the greatest value that the marks reach, on the scale of the chart that holds them."""
    return figure.locator(".chart > svg").evaluate(
        """(chart, selector) => d3.extent([...chart.querySelectorAll(selector)].flatMap((node) => {
            const { y, height } = node.getBBox();
            return [y, y + height].map(chart.scale("y").invert);
        }))""",
        selector,
    )


def saved(page, figure, tool):
    with page.expect_download() as download:
        figure.get_by_role("button", name=tool).click()
    assert download.value.suggested_filename.endswith(f".{tool.lower()}")
    return download.value.path()


@pytest.mark.parametrize("shape", SHAPES)
def test_an_odd_cube_gives_a_page_that_works_and_fits_a_phone(visit, shape):
    page = visit(shape, width=360)
    assert page.evaluate(OVERFLOWING) == []
    script = """(hasNullHypothesis) => {
        const text = () => document.querySelector("main").innerText;
        const prose = () => (hasNullHypothesis ? text().replace(/under the null|null (=|if that)/g, "") : text());
        const faults = [], look = () => faults.push(
            ...(prose().match(/\\b(NaN|nan|Infinity|null|object \\w+\\])/g) ?? []),
            ...document.querySelectorAll("[d*=NaN], [transform*=NaN], [y=NaN], [x=NaN], [d*=Infinity]"));
        look();
        const boxes = [...document.querySelectorAll(".chips input, #surfaces input")];
        for (const box of boxes.slice(-2)) [box.click(), look()];
        const select = document.querySelector("select");
        select.selectedIndex = select.length - 1;
        if (select.length) select.dispatchEvent(new Event("change"));
        look();
        return faults.map((fault) => fault.outerHTML ?? fault);
    }"""
    faults = page.evaluate(script, shape == "statistic")
    assert faults == []
    assert page.evaluate(OVERFLOWING) == []
    assert page.locator("figure:not(:has(.tools button))").count() == 0
    assert page.get_by_role("link", name="Audit").is_visible()


def test_a_click_on_the_map_moves_every_section_to_that_point_and_the_page_fits_paper(visit, cubes):
    page, where = visit("plain"), {"p": 0.7, "r": 2}
    click_cell(page, -1)
    for section in ("#surfaces", "#pairs", "#measures", "#judges"):
        assert all(
            "at p = 0.7, r = 2" in text
            for text in page.locator(f"{section} figure:has(table) figcaption").all_inner_texts()
        )

    def expected(measure, **options):
        answer = query(cubes("plain"), measure=measure, where=where | {"decider": "ML"}, **options)
        return answer[answer.attrs["value"]].values.ravel().tolist()

    assert [number(rows(page, "#surfaces")["ML"]["DEM"])] == expected("dem")
    for title, measure in (("Error rate", "error_rate"), ("Detection rate (H1)", "detection"), ("AUC (H1)", "auc")):
        assert [number(rows(page, "#measures")[title]["ML"])] == expected(measure)
    confusion = rows(page, "#measures", 1 + list(rows(page, "#standings")).index("ML"))
    assert {truth: list(row) for truth, row in confusion.items()}["Truly H0"] == ["Decided H0", "Decided H1"]
    shares = [number(cell.removesuffix("%")) for row in confusion.values() for cell in row.values()]
    assert shares == [100 * share for share in expected("confusion")]
    roc = rows(page, "#measures", 3)["ML"]
    assert [number(roc["Its false-alarm rate"])] == expected("false_alarm")
    assert [number(roc["Detection at 20% false alarms"])] == expected("roc", false_alarms=0.2)
    assert page.locator("#measures .point path").count() == 2
    auc = rows(page, "#judges")["AUC"]  # an exact tie counts as agreement
    assert (auc["Leader"], auc["Settings where it agrees"]) == ("ML and MAP", "4 of 4")
    page.evaluate("layOutForPaper(true)")
    assert page.evaluate(OVERFLOWING) == []


def test_the_other_measures_are_averaged_as_the_rest_is(visit, cubes):
    page = visit("plain", "#at.p=0.7", over="r")
    expected = query(cubes("plain"), measure="error_rate", where={"p": 0.7, "decider": "MAP"}, over="r")
    assert number(rows(page, "#measures")["Error rate"]["MAP"]) == expected.error_rate.item()
    assert "at p = 0.7, averaged over r" in page.inner_text("#measures")


def test_measures_with_differing_terms_are_matched_by_label(visit, cubes):
    page = visit("terms", "#at.n=10&at.term=age&measure=estimate")
    table, expected = rows(page, "#measures"), query(cubes("terms"), measure=["bias", "estimate"])
    for name in ("bias", "estimate"):
        shown = table[f"{name.capitalize()} (term = age)"]["ridge"]
        assert number(shown) == expected[name].sel(n=10, term="age", decider="ridge").item()


def test_a_track_has_curves_over_time(visit, cubes):
    page = visit("track", "#at.noise=3")
    for title, options in (("RMSE by step", {"measure": "rmse", "by": "step"}), ("Largest miss", {"measure": "miss"})):
        choose(page, "Measure", title)
        expected = query(cubes("track"), where={"noise": 3}, **options)[options["measure"]]
        chart = page.locator("#surfaces figure").first
        assert chart.locator(".chart").get_attribute("aria-label").endswith("against step")
        assert values_in_chart(chart, ".curve path") == pytest.approx(
            [expected.values.min(), expected.values.max()], abs=0.01
        )


def test_a_trade_off_has_both_measures_and_may_read_one_elsewhere(visit, cubes):
    page = visit("plain", "#measure=detection&at.r=2")
    choose(page, "read at", "r = 0.5")
    expected = query(cubes("plain"), measure=["detection", "false_alarm"]).squeeze()
    points = saved_rows(page, page.locator("#against figure"))
    for column, values in (
        ("Detection rate (H1)", expected.detection.sel(r=2)),
        ("False-alarm rate (H1) at r = 0.5", expected.false_alarm.sel(r=0.5)),
    ):
        np.testing.assert_allclose([float(point[column]) for point in points], values.values.ravel(), 1e-6)


@pytest.mark.parametrize(("cube", "labels"), [("plain", {"0.2", "0.7"}), ("all labels", set("abcde"))])
def test_the_points_of_a_trade_off_have_labels_that_do_not_overlap(visit, cube, labels):
    texts = visit(cube, "#measure=detection", width=360).locator("#against .label text")
    assert set(texts.all_text_contents()) == labels
    boxes = texts.evaluate_all("(nodes) => nodes.map((node) => node.getBoundingClientRect().toJSON())")
    for a, b in combinations(boxes, 2):
        assert a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]


def test_an_estimators_error_is_set_against_its_bias_and_not_against_an_output(visit):
    assert visit("from a table").locator("#against .chart").get_attribute("aria-label") == "DEM against Bias"


def test_a_ranking_has_a_chart_and_plain_advice(visit):
    page = visit("all labels")
    assert page.inner_text("h1") == "Use a: it is clearly the best."
    assert page.locator("#surfaces [aria-label='y-axis tick label'] text").all_text_contents() == list("edcba")


def test_a_table_turns_into_cards_only_on_a_narrow_screen_and_keeps_each_number_on_one_line(visit):
    page = visit("estimators", "#measure=rmse", width=920)
    assert [page.locator(f"#surfaces .{layout}").count() for layout in ("stacked", "cards")] == [1, 0]
    page = visit("estimators", width=360)
    assert page.locator("#surfaces .cards").count() == 1
    lines = page.locator(".cards td:not(.words) > span").evaluate_all(
        "(nodes) => nodes.map((node) => Math.round(node.offsetHeight / parseFloat(getComputedStyle(node).lineHeight)))"
    )
    assert set(lines) == {1}


def test_a_race_shows_the_runs_of_each_decider_and_booleans_get_words(visit, cubes):
    page = visit("race")
    runs = [int(row["Runs"]) for row in saved_rows(page, figure_of(page, "The runs behind"))]
    assert runs == query(cubes("race")).runs.values.ravel().tolist()
    assert rows(page, "#measures", 1)["Truly False"]["Decided True"].endswith("false alarm")


@pytest.mark.parametrize(
    ("cube", "measure", "scale"), [("terms", "bias", "linear"), ("constants", "error_rate", "log")]
)
def test_an_interval_is_drawn_whole_or_marked(visit, cubes, cube, measure, scale):
    where = {"term": "dose"} if cube == "terms" else {"gap": 1}
    address = "".join(f"&at.{axis}={value}" for axis, value in where.items())
    chart = visit(cube, f"#measure={measure}&scale={scale}{address}").locator("#surfaces figure").first
    expected = query(cubes(cube), measure=measure, where=where, level=0.95)
    low, high = values_in_chart(chart, ".band path")
    assert high == pytest.approx(expected.ci_high.max().item(), rel=0.01)
    if scale == "linear":
        assert low == pytest.approx(expected.ci_low.min().item(), rel=0.01)
    else:
        assert chart.locator(".off-scale text").count() == (expected.ci_low == 0).sum() > 0


def test_coverage_has_a_line_at_its_nominal_level(visit):
    chart = visit("terms", "#measure=coverage&at.term=age").locator("#surfaces figure").first
    assert values_in_chart(chart, ".reference line") == pytest.approx([0.95, 0.95], abs=0.002)


def test_on_a_holdout_every_measure_has_its_interval_in_place_of_a_standard_error(visit, cubes):
    page = visit("holdout", "#at.r=1")
    expected = query(cubes("holdout"), measure="error_rate", where={"r": 1, "decider": "bayes"}, level=0.95)
    ends = re.search(r"\((.*) to (.*)\)", rows(page, "#measures")["Error rate"]["bayes"]).groups()
    assert [number(end) for end in ends] == [expected.ci_low.item(), expected.ci_high.item()]
    assert "±" not in page.inner_text("main")


def test_a_point_that_a_large_page_lacks_is_never_given_anothers_numbers(visit, cubes, monkeypatch):
    monkeypatch.setattr(measures, "MAX_CELLS", 1024)
    page = visit("plain", "#at.p=0.2&at.r=0.5", level=0.95)
    assert "Error rate" not in rows(page, "#measures")
    page.locator("#measures").get_by_role("button", name="Go to p = 0.2, r = 2").first.click()
    expected = query(cubes("plain"), measure="error_rate", where={"p": 0.2, "r": 2, "decider": "ML"})
    assert number(rows(page, "#measures")["Error rate"]["ML"]) == expected.error_rate.item()
    assert page.evaluate("document.activeElement.closest('section').id") == "classical"
    choose(page, "Measure", "Error rate")
    assert page.inner_text("h1") == "This page holds no advice by error rate for these deciders."


def test_a_verdict_that_a_large_page_lacks_is_never_guessed(visit, cubes, monkeypatch):
    monkeypatch.setattr(verdicts.Budget, "spend", lambda *_: False)
    page = visit("failing", level=0.95)
    page.get_by_role("checkbox", name=next(iter(rows(page, "#standings")))).uncheck()
    assert "holds no advice" in page.inner_text("h1")
    assert {row["Verdict"] for row in rows(page, "#surfaces").values()} == {"–"}
    assert "demsweep compare failing.zarr --where decider=" in page.inner_text("#winners")


def test_pairs_go_by_name_and_keep_their_zeros(visit, cubes):
    page = visit("constants", "#at.gap=4&at.p=0.1")
    for a, b in (("one", "zero"), ("zero", "one")):
        page.get_by_role("combobox", name="Compare").select_option(label=a)
        paired, row = compare(cubes("constants"), a, b).sel(gap=4, p=0.1), rows(page, "#pairs")[b]
        assert [row[title] for title in ("Verdict", f"Settings that {a} wins", "Ties")] == ["one is better", "6", "3"]
        texts = [row[f"{a} − the other"], *row["Interval"].split(" to ")]
        assert [number(text) for text in texts] == [paired[name].item() for name in ("difference", "ci_low", "ci_high")]
        assert f"DEM: {a} − {b}" in page.inner_text("#pairs")
    assert page.evaluate("intervalText({ low: 0.1, high: 0.3, stderr: 0.05 })") == "0.100 to 0.300"


def test_the_choice_of_deciders_rules_every_section(visit):
    page = visit("three axes")
    for name in ("times 0.9", "times 0.5"):
        page.get_by_role("checkbox", name=name).uncheck()
    for section in (".details", "#winners", "#explore", "#pairs", "#against", "#measures", "#judges"):
        text = page.inner_text(section)
        assert "times 1" in text or "times 0.75" in text
        assert "times 0.9" not in text
        assert "times 0.5" not in text
    assert "You have left out times 0.9 and times 0.5" in page.inner_text("header")
    page.get_by_role("checkbox", name="times 1").uncheck()
    assert not page.locator("#standings").is_visible()  # one decider has no wins
    page.get_by_role("button", name="Restore the full advice").click()
    assert len(rows(page, "#standings")) == 4


def test_a_caveat_follows_the_chosen_deciders_and_measure(visit):
    page = visit("failing")
    page.get_by_role("checkbox", name="blunt").uncheck()
    assert "wary gave no answer" in page.inner_text("header")
    assert "blunt gave no answer" not in page.inner_text("header")
    assert "Those runs are left out" in page.inner_text("header")
    choose(page, "Measure", "Failure rate")
    assert "Those runs are left out" not in page.inner_text("header")
    assert "wary gave no answer" in page.inner_text("header")
    assert "blunt gave no answer" not in page.inner_text("header")


def test_an_oracle_is_never_advised(visit):
    page = visit("priors")
    assert "seer" not in rows(page, "#standings")
    page.get_by_role("checkbox", name="seer").check()
    assert page.inner_text("h1").startswith("seer, a baseline that is shown the truth, leads")


def test_a_link_holds_the_section_and_a_jump_moves_the_focus(visit):
    page = visit("plain", "#measure=auc")
    page.get_by_role("link", name="Pairs").press("Enter")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.closest('section').id") == "comparisons"
    page.get_by_role("button", name="Copy link").click()
    page.get_by_role("button", name="Link copied").wait_for()
    link = page.evaluate("navigator.clipboard.readText()")
    assert "measure=auc&section=comparisons" in link
    assert 0 < visit("plain", link[link.index("#") :]).locator("#comparisons").bounding_box()["y"] < 300


def test_a_view_lives_in_its_address_and_survives_reload_and_back(visit):
    page = visit("constants")

    def view():
        controls = "[...document.querySelectorAll('input, select')].map((control) => [control.value, control.checked])"
        return page.inner_text("main"), page.evaluate(controls)

    views = [view()]
    for change in (
        lambda: page.get_by_role("slider", name="p", exact=True).press("End"),
        lambda: choose(page, "Measure", "Error rate"),
        lambda: page.get_by_role("checkbox", name="zero").uncheck(),
    ):
        change()
        assert view() not in views
        views.append(view())
    page.get_by_role("link", name="Audit").click()
    address = page.url
    assert "at.gap=2&at.p=1" in address
    page.reload()
    assert view() == views[-1]
    page.go_back()
    assert view() == views[-2]


def test_an_address_that_is_wrong_gives_the_usual_view(visit):
    page = visit("constants", "#at.p=7&decider=nobody&x=q&y=p&measure=%E0&a=__proto__&scale=3&section=x")
    assert page.inner_text("#choices summary") == "DEM · gap = 2, p = 0.5 · 2 deciders"
    assert page.locator("#surfaces .chart").first.get_attribute("aria-label") == "DEM against p"


def test_charts_and_tables_can_be_saved(visit, cubes):
    page = visit("constants", "#at.gap=4&at.p=0.1")
    chart, table = page.locator("#surfaces figure").first, page.locator("#surfaces figure:has(table)")
    texts = {
        "".join(node.itertext())
        for node in ElementTree.parse(saved(page, chart, "SVG")).iter("{http://www.w3.org/2000/svg}text")
    }
    assert {"DEM", "at gap = 4", "zero", "one", "p"} <= texts
    with saved(page, chart, "PNG").open("rb") as picture:
        assert (np.abs(imread(picture)[..., :3] - np.array([0xD5, 0x5E, 0]) / 255).max(axis=2) < 0.01).sum() > 1000
    expected = query(cubes("constants"), level=0.95)
    every = saved_rows(page, chart)
    np.testing.assert_allclose([float(row["DEM high"]) for row in every], expected.ci_high.values.ravel(), 1e-6)
    best = saved_rows(page, table)[0]
    assert [best[column] for column in ("Decider", "Verdict", "gap", "p")] == ["one", "best", "4", "0.1"]
    assert float(best["DEM stderr"]) == pytest.approx(expected.stderr.sel(decider="one", gap=4, p=0.1).item(), 1e-6)
    table.get_by_role("button", name="Copy").click()
    table.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").startswith(
        "Decider\tDEM\tVerdict\t95% interval\tRuns\none\t"
    )


def test_maps_differences_and_the_roc_can_be_saved_as_numbers(visit, cubes):
    page, cube = visit("plain", "#at.p=0.7&at.r=2&a=ML"), cubes("plain")
    for row in saved_rows(page, figure_of(page, "Which decider is best")):
        assert row["Verdict"] == compare(cube).verdict.sel(p=float(row["p"]), r=float(row["r"]))
    differences = [float(row["Difference"]) for row in saved_rows(page, figure_of(page, "ML − MAP"))]
    np.testing.assert_allclose(differences, compare(cube, "ML", "MAP").difference.sel(r=2), 1e-6)
    scopes = ["at x = 1", "at x = -1", "at x = <1", "at x = >1", *(f"at {'long ' * 30}= {end}" for end in "ab")]
    file_names = page.evaluate("(scopes) => scopes.map((scope) => fileName({ title: 'DEM', scope }))", scopes)
    assert len(set(file_names)) == len(scopes)
    points = {(row["Decider"], row["False-alarm rate"]): row for row in saved_rows(page, figure_of(page, "ROC"))}
    expected = query(cube, measure="roc", false_alarms=0.2, where={"p": 0.7, "r": 2, "decider": "ML"})
    assert float(points["ML", "0.2"]["Detection rate"]) == pytest.approx(expected.detection.item(), 1e-6)


def test_tiny_values_get_a_log_scale_with_ticks_and_keep_their_digits(visit):
    page = visit("tiny", "#at.power=12")
    assert {"1e-12", "1e-6", "1"} <= set(page.locator("#surfaces .chart").first.locator("text").all_text_contents())
    row = rows(page, "#surfaces")["twice"]
    assert float(row["DEM"].split(" ±")[0]) == pytest.approx(2e-12, rel=0.05, abs=0)
    assert row["Verdict"] == "worse"


def test_a_rate_from_one_run_is_not_shown_as_exact(visit):
    """At 95%, Wilson's interval on one trial is 0.79 wide, and the exact one 0.975."""
    measured = rows(visit("one run"), "#measures")["Error rate"]["ML"]
    value, *ends = map(float, re.findall(r"[\d.]+", measured))
    assert max(value, *ends) - min(value, *ends) >= 0.79


def test_a_chance_next_to_1_keeps_its_digits_and_low_false_alarms_get_a_log_scale(visit, cubes):
    page = visit("rare search", "#at.gap=8")
    expected = query(cubes("rare search"), measure="detection", where={"gap": 8, "decider": "neutral"}).detection.item()
    rate = rows(page, "#measures")["Detection rate (H1)"]["neutral"].split()[0]
    assert 1 - float(rate) == pytest.approx(1 - expected, rel=0.05, abs=0)
    assert page.locator("#measures .chart > svg").evaluate("(chart) => chart.scale('x').type") == "log"
    share = figure_of(page, "Decisions of neutral").locator("td").last.inner_text()
    assert 1 - float(share.removesuffix("%")) / 100 == pytest.approx(1 - expected, rel=0.05, abs=0)


def test_markup_in_names_stays_text_even_without_the_pages_policy(visit):
    names = [*NAMES[:3], NAMES[-1]]
    page = visit("names", width=360, context={"bypass_csp": True}, where={"decider": names, "r": 1})
    assert page.evaluate(OVERFLOWING) == []
    page.locator("#winners .cells rect").first.hover(force=True)
    page.locator("#winners [aria-label=tip]", has_text=AXIS).wait_for(state="attached")
    table = saved(page, page.locator("#winners figure").first, "CSV").read_text("utf-8-sig")
    assert sorted(row["Decider"] for row in csv.DictReader(table.splitlines())) == sorted(names)
    assert NAMES[1] in "".join(
        ElementTree.parse(saved(page, page.locator("#winners figure").last, "SVG")).getroot().itertext()
    )
    assert page.evaluate("['=1+1', '@a', '-2'].map(csvField)") == ["'=1+1", "'@a", "-2"]
    assert page.locator("img").count() == 0
    assert page.title() == "names.zarr · demsweep report"


def test_the_advice_needs_no_script(visit):
    page = visit("no axes", context={"java_script_enabled": False})
    assert page.inner_text("h1") == "Use zero: it is clearly the best."
    assert page.locator("tbody th").all_inner_texts() == ["zero", "one"]


def test_a_choice_of_deciders_is_judged_only_at_elements_that_exist(visit):
    text = visit("ragged", "#measure=mse&decider=same&decider=double").inner_text("header")
    assert "Use same: it is the best in every setting" in text
    assert "each of the 6 settings" in text
