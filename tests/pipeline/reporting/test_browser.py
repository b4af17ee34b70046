"""The page in a real browser."""

import contextlib
import shutil

import pytest

from demsweep import DemsweepWarning
from demsweep.analysis import compare, query
from demsweep.reporting.page import report
from tests.pipeline.figures.cubes import AXIS, NAMES, SHAPES

pytestmark = pytest.mark.slow

OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def visit(browser, cubes, tmp_path):
    """Any error of the page, and any request beyond the file itself, fails the test."""
    faults, path = [], tmp_path / "report.html"
    with contextlib.ExitStack() as contexts:

        def opened(shape, **options):
            with pytest.warns(DemsweepWarning) if shape in ("unfinished", "empty") else contextlib.nullcontext():
                report(cubes(shape), path)
            context = browser.new_context(offline=True, viewport={"width": 1200, "height": 900}, **options)
            page = contexts.enter_context(context).new_page()
            page.on("pageerror", faults.append)
            page.on("console", lambda message: faults.append(message.text))
            page.on("request", lambda request: request.url == path.as_uri() or faults.append(request.url))
            page.goto(path.as_uri())
            return page

        yield opened
    assert not faults


def rows(page, section):
    return [it.split("\t") for it in page.locator(f"{section} table").first.locator("tbody tr").all_inner_texts()]


def number(text):
    """Equal to whatever rounds to the text."""
    digits = text.split("±")[0].replace("−", "-").strip()
    return pytest.approx(float(digits), abs=0.51 * 10.0 ** -len(digits.partition(".")[2]))


@pytest.mark.parametrize("shape", SHAPES)
def test_every_cube_gives_a_page_that_works_and_fits_a_phone(visit, shape):
    page = visit(shape)
    assert page.evaluate(OVERFLOW) == 0
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("""() => {
        for (const it of document.querySelectorAll("select")) {
            it.selectedIndex = it.length - 1;
            it.dispatchEvent(new Event("change"));
        }
        for (const it of document.querySelectorAll("[type=checkbox]")) [it.click(), it.closest(".chips") && it.click()];
    }""")
    assert page.evaluate(OVERFLOW) == 0
    assert len(rows(page, "#surfaces")) == len(rows(page, "#standings"))
    assert len(rows(page, "#measures")) == (0 if shape in ("score", "empty") else len(rows(page, "#standings")))
    assert not {"NaN", "nan", "null", "Infinity", "inf"} & set(page.inner_text("main").split("Reproduce")[1].split())


def test_a_click_on_the_map_shows_that_points_numbers(visit, cubes):
    page = visit("constants")
    target = page.locator("#winners .target")
    box = target.bounding_box()
    target.click(position={"x": 0.3 * box["width"], "y": 0.1 * box["height"]})
    assert "at gap = 4, p = 0.1" in page.inner_text("#surfaces")
    where = {"gap": 4, "p": 0.1}
    dem = query(cubes("constants")).dem.sel(where)
    assert [(name.strip(), number(value), verdict) for name, value, verdict, _ in rows(page, "#surfaces")] == [
        ("one", dem.sel(decider="one").item(), "best"),
        ("zero", dem.sel(decider="zero").item(), "worse"),
    ]
    for a, b, verdict in (("one", "zero", "A is better"), ("zero", "one", "B is better")):
        page.locator("#pairs select").first.select_option(label=a)
        paired = compare(cubes("constants"), a, b).sel(where)
        ((name, *counts, difference, interval, said),) = rows(page, "#pairs")
        assert (name.strip(), counts, said) == (b, ["6", "3", "6"], verdict)
        assert [number(it) for it in (difference, *interval.split(" to "))] == [
            paired[it].item() for it in ("difference", "ci_low", "ci_high")
        ]


def test_deciders_and_axes_can_be_chosen(visit):
    page = visit("constants")
    assert page.locator("#surfaces .curve").count() == 2
    page.locator(".chips").get_by_label("zero").uncheck()
    assert page.locator("#surfaces .curve").count() == 1
    page.locator("#surfaces select").select_option(label="gap")
    page.locator("#surfaces").get_by_role("slider", name="p", exact=True).press("End")
    assert page.get_by_role("img", name="DEM against gap").is_visible()
    assert number(rows(page, "#surfaces")[0][1]) == 2


def test_the_classical_measures_follow_their_sliders(visit, cubes):
    page = visit("plain")
    page.locator("#measures").get_by_role("slider", name="p", exact=True).press("End")
    titles = page.locator("#measures table").first.locator("thead th").all_inner_texts()
    for row in rows(page, "#measures"):
        where = {"decider": row[0].strip(), "p": 0.7, "r": 0.5}
        for title, measure in (("Error rate", "error_rate"), ("False alarm", "false_alarm"), ("AUC", "auc")):
            expected = query(cubes("plain"), measure=measure, where=where)[measure].item()
            assert number(row[titles.index(title)]) == expected


def test_markup_in_names_stays_text_even_without_the_pages_policy(visit):
    page = visit("names", bypass_csp=True)
    page.locator("#winners .target").hover()
    assert AXIS in page.inner_text("#tip")
    assert sorted(page.locator("#standings table bdi").all_inner_texts()) == sorted(NAMES)
    assert page.locator("img").count() == 0
    assert page.title() == "names.zarr · demsweep report"


def test_the_finding_needs_no_script(visit):
    page = visit("no axes", java_script_enabled=False)
    assert page.inner_text("h1") == "zero is the best decider."
    assert [it[-1] for it in rows(page, "#standings")] == ["best", "worse"]
