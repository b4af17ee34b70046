"""The reference cases that lie beside the checkout. The other files test the same kinds of input without them."""

import json
import math

import numpy as np
import pytest
from scipy import stats

from demsweep.distances import Gaussian, Points, distance, pairwise


def numbers(values):
    return (
        [numbers(value) for value in values]
        if isinstance(values, list)
        else float(values)
        if isinstance(values, str)
        else values
    )


def operand(given):
    if "gaussian" in given:
        return Gaussian(**given["gaussian"])
    if "law" in given:
        return getattr(stats, given["law"]["name"])(*given["law"]["args"], **given["law"]["kwds"])
    return Points(np.array(numbers(given["points"]), dtype=given.get("dtype")), numbers(given.get("weights")))


@pytest.mark.parametrize("sides", ["ab", "ba"])
def test_every_case_holds(shared, sides):
    for case in json.loads((shared / "cases" / "distances.json").read_text()):
        if case["expected"] == "error":
            with pytest.raises(ValueError, match=r"\w"):
                distance(*(operand(case[side]) for side in sides), case["order"])
            continue
        a, b = (operand(case[side]) for side in sides)
        expected = math.inf if case["expected"] == "inf" else case["expected"]
        close = pytest.approx(expected, rel=case["rtol"], abs=case["atol"])
        assert distance(a, b, case["order"]) == close, case["id"]
        assert pairwise([a], [b], case["order"])[0, 0] == close, case["id"]
