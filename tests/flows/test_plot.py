import runpy
import subprocess
import sys
import tomllib

import numpy as np
import pytest

from demsweep.analysis import query
from tests.support import EXAMPLES, binary, demsweep


@pytest.mark.slow
def test_the_command_draws_a_selection(run_spec, tmp_path):
    cube = run_spec(binary())
    options = ["--kind", "winner", "--x", "r", "--where", "p=0.7", "--level", "0.99"]
    assert demsweep("plot", cube, "-o", "map.svg", *options, cwd=tmp_path).stdout == "wrote map.svg\n"
    text = (tmp_path / "map.svg").read_text("utf-8")
    assert "p = 0.7" in text
    assert "99%" in text


@pytest.mark.slow
def test_a_bad_name_is_refused_before_the_cube_is_read(tmp_path):
    assert ".png" in demsweep("plot", "none.zarr", "-o", "plot.gif", expect=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_the_example_redraws_figure_1(run_spec, tmp_path):
    cube, script = (
        run_spec(tomllib.loads((EXAMPLES / "paper.toml").read_text()) | {"runs": 500}),
        EXAMPLES / "figure1.py",
    )
    subprocess.run([sys.executable, script, cube], cwd=tmp_path, check=True)
    assert (tmp_path / "figure1.png").read_bytes().startswith(b"\x89PNG")
    panels, dem = runpy.run_path(str(script))["figure1"](cube).axes, query(cube).dem
    assert len(panels) == 9
    for panel, decider in zip(panels[4:6], ["MAP", "MAP_mismatched"], strict=True):
        np.testing.assert_allclose([it.get_ydata() for it in panel.lines], dem.sel(r=1, decider=["ML", decider, "NP"]))
