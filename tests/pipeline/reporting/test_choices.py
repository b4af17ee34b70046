"""Whatever measure, deciders and setting the reader chooses, the page says what `compare` says of that choice."""

import re
from itertools import combinations
from urllib.parse import urlencode

import numpy as np
import pytest

from demsweep import compare
from demsweep.analysis.measures import MeasureOptions
from demsweep.figures.view import open_view
from demsweep.reporting import verdicts
from demsweep.reporting.advice import advise
from tests.pipeline.figures.cubes import CONTESTS
from tests.pipeline.reporting.pages import number, rows

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::demsweep.DemsweepWarning")]

KINDS = [*(kind for kind in CONTESTS if kind != "ragged"), "from a table", "few labels", "track"]
CHOICES = 3
NUMBER = re.compile(r"−?\d[\d,]*(?:\.\d+)?(?:e[-+]\d+)?")


@pytest.mark.parametrize("kind", KINDS)
def test_random_choices_are_judged_as_by_compare(visit, cubes, kind):
    check_random_choices(visit(kind), cubes(kind), np.random.default_rng(KINDS.index(kind)), CHOICES)


@pytest.mark.parametrize("kind", ["three axes", "race", "failing"])
def test_a_page_without_all_the_pairs_gives_the_right_verdict_or_says_that_it_lacks_it(visit, cubes, monkeypatch, kind):
    monkeypatch.setattr(verdicts.Budget, "spend", lambda *_: False)  # so it holds only the pairs of the best decider
    page, cube, rng = visit(kind, level=0.95), cubes(kind), np.random.default_rng(0)
    names, is_held = compare(cube).decider.values.tolist(), []
    for chosen in [*combinations(names, 2), *combinations(names, 3)]:
        options = {"measure": "dem", "by": None, "where": {"decider": list(chosen)}}
        expected = compare(cube, **options)
        setting = {dim: int(rng.integers(size)) for dim, size in expected.verdict.sizes.items()}
        page.evaluate(GO_TO, urlencode([*(("decider", name) for name in chosen), *address_of(expected, setting)]))
        is_held.append("does not hold the verdict" not in page.inner_text("#here"))
        if is_held[-1]:
            check_setting(page, expected.isel(setting))
        else:
            assert {row["Verdict"] for row in rows(page, "#surfaces").values()} == {"–"}
        if "holds no advice" in page.inner_text("h1"):
            assert "does not hold all the verdicts" in page.inner_text("#winners")
            continue
        check_standings(page, expected)
        if "does not hold the verdict on the mean" not in page.inner_text("header"):
            check_advice(page, cube, options)
    assert set(is_held) == {True, False}


def check_random_choices(page, cube, rng, count):
    measures = page.evaluate("measures.filter(({ side }) => side !== null).map(({ name }) => name)")
    for turn in range(count):
        name = measures[0] if turn == 0 else str(rng.choice(measures))
        measure, _, by = name.partition(" by ")
        options = {"measure": measure, "by": by or None}
        everyone = compare(cube, **options)
        # The deciders keep their order, as on the page.
        names = everyone.decider.values
        chosen = names[np.sort(rng.choice(len(names), rng.integers(2, len(names) + 1), replace=False))].tolist()
        options["where"] = {"decider": chosen}
        expected = compare(cube, **options)
        setting = {dim: int(rng.integers(size)) for dim, size in expected.verdict.sizes.items()}
        entries = [("measure", name), *(("decider", decider) for decider in chosen), *address_of(expected, setting)]
        page.evaluate(GO_TO, urlencode(entries))
        if page.locator("#surfaces tbody tr").count() < 2:  # the others do not give the measure
            continue
        check_side(page, expected.attrs["better"])
        check_setting(page, expected.isel(setting))
        if expected.verdict.size > 1:
            check_standings(page, expected)
        check_pair(page, cube, options, setting)
        if "seer" not in chosen:  # a report of these deciders would leave the oracle out
            check_advice(page, cube, options)


GO_TO = """(address) => new Promise((resolve) => {
    if (location.hash === `#${address}`) resolve();
    addEventListener("hashchange", () => resolve(), { once: true });
    location.hash = address;
})"""


def address_of(answer, setting):
    """The address's entries for a setting. Listed settings have one for each of their columns."""
    for name, coordinate in answer.verdict.isel(setting).coords.items():
        value = coordinate.item()
        yield f"at.{name}", f"{value:g}" if isinstance(value, float) else str(value)


def check_side(page, better):
    sides = re.findall(r"(lower|higher|nearer to 0) is better", page.inner_text("main").lower())
    assert set(sides) == {better or "nearer to 0"}


def check_setting(page, expected):
    table = rows(page, "#surfaces")
    contenders = set(expected.decider.values[expected.contender.values])
    marks = {"winner", "still in"} if "indifference" in expected.attrs else {"best", "tied for best"}
    assert {name for name, row in table.items() if row["Verdict"] in marks} == contenders
    alone = [name for name, row in table.items() if row["Verdict"] in ("best", "winner")]
    assert alone == ([] if expected.verdict.item() in ("tie", "") else [expected.verdict.item()])
    values = expected[expected.attrs["value"]].sel(decider=list(table))
    assert [number(next(iter(row.values()))) for row in table.values()] == values.values.tolist()
    assert_rising(expected.regret.sel(decider=list(table)).values)


def check_standings(page, expected):
    table = rows(page, "#standings")
    dims = expected.verdict.dims
    alone = expected.contender.sum("decider") == 1
    is_setting = expected.regret.notnull().any("decider")
    for name, row in table.items():
        is_contender, regret = expected.contender.sel(decider=name), expected.regret.sel(decider=name)
        _, wins, ties, mean_regret, worst_regret = row.values()
        assert [int(wins), int(ties)] == [(is_contender & alone).sum(dims), (is_contender & ~alone).sum(dims)]
        if is_setting.all():
            assert number(mean_regret) == regret.mean(skipna=False).item()
            assert number(worst_regret) == regret.max(skipna=False).item()
    if is_setting.all():
        assert_rising(expected.regret.mean(dims, skipna=False).sel(decider=list(table)).values)


def assert_rising(values):
    np.testing.assert_allclose(values, np.sort(values), rtol=1e-9, atol=1e-15)


def check_pair(page, cube, options, setting):
    other, row = list(rows(page, "#pairs").items())[-1]
    first = next(iter(row)).removesuffix(" − the other")
    everywhere = compare(cube, first, other, **options)
    expected = everywhere.isel(setting)
    verdict = expected.verdict.item()
    assert row["Verdict"] == {"": "–", "tie": "tie"}.get(verdict, f"{verdict} is better")
    assert number(row[f"{first} − the other"]) == expected.difference.item()
    if verdict:
        assert [number(end) for end in row["Interval"].split(" to ")] == [expected.ci_low, expected.ci_high]
    if everywhere.verdict.size > 1:
        assert int(row[f"Settings that {first} wins"]) == (everywhere.verdict == first).sum()


def check_advice(page, cube, options):
    """The page's words are those with which a report of this very choice would open."""
    measure_options = MeasureOptions(by=options["by"])
    view = open_view(cube, options["where"], (), None, measure=options["measure"], better=None, options=measure_options)
    advice = advise(view, view.winners())
    expected = " ".join([advice.headline, *advice.details]).replace("`", "")
    sentences = page.locator("h1, .details li").all_inner_texts()
    shown = " ".join(text for text in sentences if not text.startswith("The advice ignores"))
    assert NUMBER.sub("#", shown) == NUMBER.sub("#", expected)
    numbers = [
        [float(text.replace("−", "-").replace(",", "")) for text in NUMBER.findall(words)]
        for words in (shown, expected)
    ]
    np.testing.assert_allclose(*numbers, rtol=0.011)  # a half may be rounded either way
