"""The page in Chromium."""

import contextlib
import csv
import re
import shutil
from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.image import imread

from demsweep import DemsweepWarning
from demsweep.analysis import compare, query
from demsweep.reporting import measures
from demsweep.reporting.page import report
from tests.pipeline.figures.contaminated import contaminated_spec
from tests.pipeline.figures.cubes import AXIS, NAMES, SHAPES
from tests.pipeline.reporting.pages import OVERFLOWING, number

pytestmark = pytest.mark.slow

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def visit(browser, cubes, tmp_path):
    """Any error of the page, and any request beyond the file itself, fails the test."""
    faults, path = [], tmp_path / "report.html"
    with contextlib.ExitStack() as contexts:

        def opened(shape, address="", *, context=None, **options):
            with pytest.warns(DemsweepWarning) if shape in ("unfinished", "empty") else contextlib.nullcontext():
                report(cubes(shape), path, **options)
            window = browser.new_context(offline=True, viewport={"width": 1200, "height": 900}, **context or {})
            page = contexts.enter_context(window).new_page()
            page.on("pageerror", faults.append)
            page.on("console", lambda message: faults.append(message.text))
            page.on(
                "request",
                lambda request: request.url.startswith((path.as_uri(), "blob:")) or faults.append(request.url),
            )
            page.goto(path.as_uri() + address)
            return page

        yield opened
    assert not faults


def rows(page, section, index=0):
    """By the text of its first cell, each row's other cells by their column."""
    read = """(table) => Object.fromEntries([...table.tBodies[0].rows].map(({ cells: [name, ...cells] }) => [
        name.firstChild.textContent, Object.fromEntries(cells.map((cell) => [cell.dataset.title, cell.textContent])),
    ]))"""
    return page.locator(f"{section} table").nth(index).evaluate(read)


def click_cell(page, across, up):
    target = page.locator("#winners .target")
    box = target.bounding_box()
    target.click(position={"x": across * box["width"], "y": (1 - up) * box["height"]})


def saved(page, figure, tool):
    with page.expect_download() as download:
        figure.get_by_role("button", name=tool).click()
    assert download.value.suggested_filename.endswith(f".{tool.lower()}")
    return download.value.path()


@pytest.mark.parametrize("shape", SHAPES)
def test_every_cube_gives_a_page_that_works_and_fits_a_phone_and_paper(visit, shape):
    page = visit(shape)
    assert page.evaluate(OVERFLOWING) == []
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    page.wait_for_selector(".paper")
    page.evaluate("new Promise(requestAnimationFrame)")
    assert page.evaluate(OVERFLOWING) == []
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_selector("html:not(.paper)")
    faults = page.evaluate("""() => {
        const faults = [], look = () => faults.push(
            ...(document.querySelector("main").innerText.match(/\\b(NaN|nan|Infinity|object \\w+\\])/g) ?? []),
            ...document.querySelectorAll("[d*=NaN], [transform*=NaN], [y=NaN], [x=NaN], [d*=Infinity]"));
        look();
        for (const select of document.querySelectorAll("select")) {
            select.selectedIndex = select.length - 1;
            select.dispatchEvent(new Event("change"));
            look();
        }
        const boxes = [...document.querySelectorAll("[type=checkbox]")];
        for (const box of boxes.reverse().slice(0, 3)) [box.click(), look()];
        return faults.map((fault) => fault.outerHTML ?? fault);
    }""")
    assert faults == []
    assert page.evaluate(OVERFLOWING) == []
    assert page.locator("figure:not(:has(.tools button))").count() == 0


def test_a_click_on_the_map_moves_every_section_to_that_point(visit, cubes):
    page, where = visit("plain"), {"p": 0.7, "r": 2}
    click_cell(page, 0.9, 0.9)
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
    shares = [number(cell.removesuffix("%")) for row in confusion.values() for cell in row.values()]
    assert shares == [100 * share for share in expected("confusion")]
    roc = rows(page, "#measures", 3)["ML"]
    assert [number(roc["Its false-alarm rate"])] == expected("false_alarm")
    assert [number(roc["Detection at 20% false alarms"])] == expected("roc", false_alarms=0.2)
    assert page.locator("#measures .operating").count() == 2


def test_the_other_measures_are_averaged_as_the_rest_is(visit, cubes):
    page = visit("plain", "#at.p=0.7", over="r")
    expected = query(cubes("plain"), measure="error_rate", where={"p": 0.7, "decider": "MAP"}, over="r")
    assert number(rows(page, "#measures")["Error rate"]["MAP"]) == expected.error_rate.item()
    assert "at p = 0.7, averaged over r" in page.inner_text("#measures")


@pytest.mark.parametrize("lead", ["dem", "bias", "estimate"])
def test_measures_with_differing_terms_are_matched_by_label(visit, cubes, lead):
    table = rows(visit("terms", "#at.n=10&at.term=age", measure=lead), "#measures")
    found = query(cubes("terms"), measure=["bias", "estimate"]).sel(n=10, term="age", decider="ridge")
    for name in ("bias", "estimate"):
        (row,) = (cells for title, cells in table.items() if title.startswith(name.capitalize()) and "-" not in title)
        assert number(row["ridge"]) == found[name].item()


def test_a_point_that_a_large_page_lacks_is_never_given_anothers_numbers(visit, cubes, monkeypatch):
    monkeypatch.setattr(measures, "MOST_CELLS", 1024)
    page = visit("plain", "#at.p=0.2&at.r=0.5")
    assert "Error rate" not in rows(page, "#measures")
    page.locator("#measures").get_by_role("button", name="Go to p = 0.2, r = 2").first.click()
    expected = query(cubes("plain"), measure="error_rate", where={"p": 0.2, "r": 2, "decider": "ML"})
    assert number(rows(page, "#measures")["Error rate"]["ML"]) == expected.error_rate.item()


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


def test_the_choice_of_deciders_rules_every_section(visit, cubes):
    page, kept = (
        visit("twelve", where={"decider": ["prior 0", "prior 3", "prior 6", "prior 11"]}),
        ["prior 0", "prior 11"],
    )
    for name in ("prior 3", "prior 6"):
        page.get_by_role("checkbox", name=name).uncheck()
    for section in ("h1", "#winners", "#explore", "#pairs figure", "#measures", "#judges"):
        text = " ".join(page.locator(section).all_inner_texts())
        assert "prior 0" in text or "prior 11" in text
        assert "prior 3" not in text
        assert "prior 6" not in text
    assert "You have left out prior 3 and prior 6" in page.inner_text("header")
    expected = compare(cubes("twelve"), where={"decider": kept})
    for name, row in rows(page, "#standings").items():
        titles = {
            "Clear wins": "wins",
            "Ties for best": "ties",
            "Mean regret": "mean_regret",
            "Worst regret": "worst_regret",
        }
        assert [number(row[title]) for title in titles] == [
            expected[key].sel(decider=name).item() for key in titles.values()
        ]


def test_any_choice_among_deciders_that_fail_is_judged_as_by_compare(browser, run_spec, tmp_path):
    cube = run_spec(spec := contaminated_spec())
    address = report(cube, tmp_path / "page.html", measure="rmse").as_uri()
    with browser.new_context(offline=True) as window:
        page = window.new_page()
        for chosen in (names for count in (2, 3, 4) for names in combinations(spec["deciders"], count)):
            expected = compare(cube, measure="rmse", where={"decider": list(chosen)})
            for share in spec["grid"]["share"]:
                page.goto(f"{address}#at.share={share}&" + "&".join(f"decider={name}" for name in chosen))
                best = expected.contender.sel(share=share).to_series()
                marks = {name: row["Verdict"] for name, row in rows(page, "#explore").items()}
                mark = "best" if best.sum() == 1 else "tied for best"
                assert {name: own for name, own in marks.items() if "best" in own} == dict.fromkeys(
                    best.index[best], mark
                )


def test_a_caveat_outlasts_a_change_of_deciders(visit):
    page = visit("fragile")
    page.get_by_role("checkbox", name="plain").uncheck()
    assert "You have left out plain" in page.inner_text("header")
    assert "picky gave no answer" in page.inner_text("header")


def test_the_verdicts_that_the_page_works_out_for_all_deciders_are_those_of_compare(visit, cubes):
    page, expected = visit("oracle", "#decider=seer&decider=ML&decider=zero"), compare(cubes("oracle"))
    for name, row in rows(page, "#standings").items():
        assert [int(row["Clear wins"]), int(row["Ties for best"])] == [
            expected[key].sel(decider=name) for key in ("wins", "ties")
        ]
    page.get_by_role("button", name="Restore the full advice").click()
    assert set(rows(page, "#standings")) == {"ML", "zero"}


def test_a_view_lives_in_its_address_and_survives_reload_and_back(visit):
    page = visit("estimators")

    def view():
        controls = "[...document.querySelectorAll('input, select')].map((control) => [control.value, control.checked])"
        return page.inner_text("main"), page.evaluate(controls)

    views = [view()]
    for change in (
        lambda: page.get_by_role("slider", name="Sample size").press("End"),
        lambda: page.locator("#bar").get_by_role("combobox", name="noise").select_option(label="laplace"),
        lambda: page.get_by_role("combobox", name="Measure").select_option(label="RMSE"),
        lambda: page.get_by_role("combobox", name="Across").select_option(label="shifted"),
        lambda: page.get_by_role("checkbox", name="Log scale").check(),
        lambda: page.get_by_role("checkbox", name="largest").uncheck(),
    ):
        change()
        assert view() not in views
        views.append(view())
    page.get_by_role("link", name="Audit").click()
    address = page.url
    assert "at.n=20&at.noise=laplace" in address
    page.reload()
    assert view() == views[-1]
    page.goto("about:blank")
    page.go_back()
    for earlier in reversed(views):
        assert view() == earlier
        if earlier is not views[0]:
            page.go_back()
    page.goto(address)
    assert view() == views[-1]


def test_an_address_that_is_wrong_gives_the_usual_view(visit):
    wrong = visit("constants", "#at.p=7&decider=nobody&x=q&y=p&measure=%E0&a=__proto__&scale=3")
    assert wrong.inner_text("main") == visit("constants").inner_text("main")


def test_charts_and_tables_can_be_saved(visit, cubes):
    page = visit("constants", "#at.gap=4&at.p=0.1", context={"permissions": ["clipboard-read", "clipboard-write"]})
    chart, table = page.locator("#surfaces figure").first, page.locator("#surfaces figure:has(table)")
    texts = {
        node.text for node in ElementTree.parse(saved(page, chart, "SVG")).iter("{http://www.w3.org/2000/svg}text")
    }
    assert {"DEM", "at gap = 4", "zero", "one", "p"} <= texts
    with saved(page, chart, "PNG").open("rb") as picture:
        assert (np.abs(imread(picture)[..., :3] - np.array([0xD5, 0x5E, 0]) / 255).max(axis=2) < 0.01).sum() > 1000
    expected = query(cubes("constants"), level=0.95)
    every = list(csv.DictReader(saved(page, chart, "CSV").read_text("utf-8-sig").splitlines()))
    np.testing.assert_allclose([float(row["DEM high"]) for row in every], expected.ci_high.values.ravel(), 1e-6)
    best = next(csv.DictReader(saved(page, table, "CSV").read_text("utf-8-sig").splitlines()))
    assert (best["Decider"], best["Verdict"]) == ("one", "best")
    assert float(best["DEM stderr"]) == pytest.approx(expected.stderr.sel(decider="one", gap=4, p=0.1).item(), 1e-6)
    table.get_by_role("button", name="Copy").click()
    table.get_by_role("button", name="Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()").startswith(
        "Decider\tDEM\tVerdict\t95% interval\tRuns\none\t"
    )


def test_the_audit_takes_an_exact_tie_for_agreement(visit):
    auc = rows(visit("plain"), "#judges")["AUC"]
    assert (auc["Leader"], auc["Settings where it agrees"]) == ("ML and MAP", "4 of 4")


def test_tiny_values_get_a_log_scale_with_ticks_and_keep_their_digits(visit):
    page = visit("tiny", "#at.power=12")
    assert {"1e-12", "1e-6", "1"} <= set(page.locator("#surfaces .chart").first.locator("text").all_text_contents())
    row = rows(page, "#surfaces")["twice"]
    assert float(row["DEM"].split(" ±")[0]) == pytest.approx(2e-12, rel=0.05, abs=0)
    assert row["Verdict"] == "worse"
    for low, high in ((0.11, 0.19), (0.2, 3), (3e-9, 0.4)):
        assert len(page.evaluate(f"logTicks({low}, {high})")) >= 3


def test_the_key_of_a_heat_map_shows_a_value_past_its_last_tick(visit):
    page = visit("plain")
    keys = "(values) => shadeKeys(values, linearScale(values[0], values[1]), () => 'red').map(({ text }) => text)"
    assert page.evaluate(keys, [0, 0.57]) == ["0", "0.2", "0.4", "0.57"]
    assert page.evaluate(keys, [0.13, 0.8]) == ["0.13", "0.2", "0.4", "0.6", "0.8"]


def test_a_rate_from_one_run_is_not_shown_as_exact(visit):
    """At 95%, Wilson's interval on one trial is 0.79 wide, and the exact one 0.975."""
    measured = rows(visit("one run"), "#measures")["Error rate"]["ML"]
    value, *ends = map(float, re.findall(r"[\d.]+", measured))
    assert max(value, *ends) - min(value, *ends) >= 0.79


def test_a_chance_next_to_1_keeps_its_digits(visit, cubes):
    measured = rows(visit("rare", "#at.gap=12"), "#measures")["Detection rate (H1)"]["ML"]
    expected = query(cubes("rare"), measure="detection", where={"gap": 12}).detection.item()
    assert 1 - float(measured.split()[0]) == pytest.approx(1 - expected, rel=0.05, abs=0)


def test_markup_in_names_stays_text_even_without_the_pages_policy(visit):
    page = visit("names", context={"bypass_csp": True})
    page.locator("#winners .target").hover()
    assert AXIS in page.inner_text("#tip")
    table = saved(page, page.locator("#winners figure").first, "CSV").read_text("utf-8-sig")
    assert sorted(row["Decider"] for row in csv.DictReader(table.splitlines())) == sorted(NAMES)
    assert NAMES[1] in "".join(
        ElementTree.parse(saved(page, page.locator("#winners figure").last, "SVG")).getroot().itertext()
    )
    assert page.evaluate("['=1+1', '@a', '-2'].map(asText)") == ["'=1+1", "'@a", "-2"]
    assert page.locator("img").count() == 0
    assert page.title() == "names.zarr · demsweep report"


def test_the_advice_needs_no_script(visit):
    page = visit("no axes", context={"java_script_enabled": False})
    assert page.inner_text("h1") == "Use zero: it is clearly the best."
    assert page.locator("tbody th").all_inner_texts() == ["zero", "one"]


def test_a_choice_of_deciders_is_judged_only_at_elements_that_exist(browser, run_spec, tmp_path):
    def world(rng, runs, taps):
        return rng.normal(size=(runs, taps)), np.zeros((runs, taps))

    deciders = {"same": lambda z: z, "half": lambda z: z / 2, "double": lambda z: 2 * z}
    cube = run_spec({"runs": 200, "grid": {"taps": [2, 4]}, "world": world, "deciders": deciders})
    with browser.new_context(offline=True) as window:
        page = window.new_page()
        page.goto(report(cube, tmp_path / "page.html", measure="mse").as_uri() + "#decider=same&decider=double")
        text = page.inner_text("body")
    assert "same is the best in every setting" in text
    assert "clearly best in 6 of the 6 settings" in text
