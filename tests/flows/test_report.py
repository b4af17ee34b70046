import shlex
from html import unescape

import pytest

from tests.support import binary, demsweep, environment


@pytest.mark.slow
def test_the_command_on_the_page_writes_the_same_page_and_loads_no_cluster(run_spec, tmp_path):
    cube = run_spec(binary())
    options = ["--where", "p=0:0.5", "--where", "decider=MAP,ML", "--over", "r", "--level", "0.9"]
    done = demsweep("report", cube, "-o", tmp_path / "a.html", *options, env=environment(PYTHONPROFILEIMPORTTIME="1"))
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "jinja2" in loaded
    assert not loaded & {"prefect", "distributed", "llvmlite"}
    page = (tmp_path / "a.html").read_text("utf-8")
    command = next(it for it in page.splitlines() if it.startswith("demsweep report")).removesuffix("</pre>")
    demsweep(*shlex.split(unescape(command))[1:], cwd=tmp_path)
    assert (tmp_path / "report.html").read_text("utf-8") == page


@pytest.mark.slow
def test_a_missing_cube_leaves_an_earlier_page_alone(tmp_path):
    (tmp_path / "report.html").write_text("earlier")
    assert "holds no cube" in demsweep("report", "none.zarr", expect=2, cwd=tmp_path).stderr
    assert (tmp_path / "report.html").read_text() == "earlier"
