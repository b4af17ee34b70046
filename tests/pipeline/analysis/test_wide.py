import csv
import io
import re
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt

from demsweep import InputError, compare, query
from demsweep.analysis.typesetting import Cell
from tests.support import demsweep


def footnote(table):
    return " ".join(re.findall(r"\\footnotesize (.*)}}", table.to_latex()))


@pytest.mark.parametrize(
    ("value", "stderr", "text"),
    [
        (0.35712, 0.0042, "0.357 (0.004)"),
        (0.35712, 0.0012, "0.3571 (0.0012)"),
        (0.5, 0.0096, "0.500 (0.010)"),
        (-0.0001, 0.04, "0.00 (0.04)"),
        (11763.2, 47.0, "11760 (50)"),
        (-1.234e-7, 5.1e-9, "-1.23e-7 (0.05e-7)"),
        (0.0, 0.0, "0 (0)"),
        (np.inf, np.nan, "inf"),
        (np.nan, np.nan, "undefined"),
    ],
)
def test_a_value_is_rounded_to_its_error(value, stderr, text):
    assert Cell(value, stderr, False).text() == text


def test_every_cell_is_the_long_answer_and_stars_are_verdicts(simple):
    measures = {"dem": "DEM", "detection": "Detection"}
    frame = query(simple, measure=list(measures), where={"p": [0.2, 0.5]}, wide=True, down="r").to_frame()
    assert frame.shape == (4, 6)
    for name, title in measures.items():
        long, verdicts = (ask(simple, measure=name, where={"p": [0.2, 0.5]}).squeeze() for ask in (query, compare))
        for (decider, p, r), row in long.to_dataframe().iterrows():
            cell = frame[f"p = {p:g}", decider][title, f"{r:g}"]
            value, error = map(float, re.findall(r"[\d.]+", cell))
            assert abs(value - row[name]) <= row.stderr / 5
            assert error == pytest.approx(row.stderr, rel=0.17)
            assert cell.endswith("*") == (verdicts.verdict.sel(p=p, r=r) == decider)


def test_the_smaller_claim_of_an_error_gets_no_star(run_spec):
    deciders = {"honest": lambda x: {"decision": x, "se": 1.0}, "boastful": lambda x: {"decision": x, "se": 0.1}}
    cube = run_spec({"runs": 50, "world": lambda rng: (rng.normal(), 0.0), "deciders": deciders})
    assert query(cube, measure="model_se", wide=True).to_frame().values.tolist() == [["1 (0)", "0.1 (0)"]]


@pytest.mark.slow
def test_a_rate_without_an_event_has_its_limit_and_a_boolean_truth_has_no_column(run_spec):
    def world(rng, runs):
        return rng.normal(size=runs), np.arange(runs) % 2 == 0

    cube = run_spec({"runs": 2000, "world": world, "deciders": {"never": lambda z: z > 99, "always": lambda z: z < 99}})
    # With no event in n runs, the exact Poisson limit is -log(0.025) / n.
    table = query(cube, measure="rejection", wide=True)
    assert table.to_frame().values.tolist() == [["0 (<0.0018)", "1 (>0.9982)"]]
    assert r"$0\ (<0.0018)$" in table.to_latex()
    assert "the brackets hold the end of the 95\\% interval" in footnote(table)
    assert "hypothesis" not in demsweep("query", cube, "--measure", "detection").stdout
    assert "hypothesis" in demsweep("query", cube, "--measure", "detection", "--format", "csv").stdout


def test_the_formats_hold_the_same_cells(stored):
    table = query(stored({"a|b_": [0, 1] * 50, "50% & $": [5, 7] * 50}), measure=["dem", "error_rate"], wide=True)
    rows = list(csv.reader(io.StringIO(table.to_csv())))
    assert rows[:2] == [["Measure", "a|b_", "50% & $"], ["DEM", "0.50 (0.05)*", "6.00 (0.10)"]]
    page = MarkdownIt().enable("table").render(table.to_markdown())
    assert ">a|b_</th>" in page
    assert "<strong>0.50 (0.05)</strong>" in page
    assert r"DEM & $\mathbf{0.50}\ (0.05)$ & $6.00\ (0.10)$ \\" in table.to_latex()
    assert str(table).endswith(table.notes[-1])
    assert str(table).splitlines()[1].split("  ")[0] == "DEM"


def test_the_latex_table_says_what_its_brackets_and_marks_mean(stored):
    table = query(stored({"a": [0, 1] * 50, "b": [5, 7] * 50}), level=0.9, wide=True)
    assert footnote(table) == (
        "Monte Carlo standard errors are in brackets. Bold type marks a decider that surely beats all the others "
        r"there, with 90\% confidence for all of a measure's marks together."
    )


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="there is no LaTeX")
def test_latex_compiles(simple, stored, tmp_path):
    odd = stored({"[a]_^~\\": [1e-9, 2e-9] * 50, "50% & #{": [np.inf, 0] * 50, "*": [1e-30] * 100})
    tables = [
        query(simple, measure=["dem", "youden", "confusion", "log_loss"], wide=True, down="r"),
        query(simple, wide=True, down=[]),
        query(odd, wide=True),
    ]
    body = "\n".join(table.to_latex() for table in tables)
    (tmp_path / "t.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{body}\end{{document}}"
    )
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, capture_output=True, stdin=subprocess.DEVNULL
    )
    assert done.returncode == 0, done.stdout.decode()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"wide": True, "down": "R"}, "Did you mean 'r'"),
        ({"down": "r"}, "Add `wide`"),
        ({"wide": True, "measure": ["dem", "auc"], "better": "lower"}, "by measure"),
        ({"wide": True, "better": {"auc": "lower"}}, "not among"),
        ({"measure": ["dem", "auc"], "alpha": 0.1}, "goes with the measure rejection"),
    ],
)
def test_bad_layouts(simple, options, message):
    with pytest.raises(InputError, match=message):
        query(simple, **options)
