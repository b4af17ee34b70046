"""What a measure is: a value for each run, and how the runs' mean becomes the answer."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.analysis.arguments import Better
from demsweep.analysis.named import Named
from demsweep.analysis.runs import Runs
from demsweep.cubes.results import Results
from demsweep.errors import InputError

UNBOUNDED = (-math.inf, math.inf)


class Conditional(NamedTuple):
    """Values whose mean is taken over only some of the runs."""

    values: Named
    counts: Named


@dataclass(frozen=True)
class Measure:
    variables: tuple[str, ...]
    """Those of the cube that `evaluate` reads."""
    evaluate: Callable[[Runs], Named | Conditional]
    """Each run's value. With a dimension `term`, the measure is the sum of the terms' means."""
    bounds: tuple[float, float] = UNBOUNDED
    """Of the measure. If both are finite, they are also taken for those of a run's value."""
    labels: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The measure's own dimensions."""
    terms: int = 1
    summary: Literal["mean", "root_mean", "sd"] = "mean"
    skips: tuple[str, ...] = ()
    """A run is left out where one of these variables is NaN."""
    deciders: list[int] | None = None
    """Those that give the measure, if not all do."""
    lacking: str = ""
    """What the other deciders would have to return."""
    undefined: str | Callable[[Named], str] = ""
    """Where the measure has no value. A function is told which values are missing."""
    needs_right_answer: bool = False
    sorts: bool = False
    """A run's value depends on the other runs, so all must be at hand."""
    nulls: NDArray[np.intp] | None = None
    """For each position in the grid, the one whose runs make the second term."""
    cap: float = math.inf

    # The table of measures fills these in.
    name: str = ""
    title: str = ""
    better: Better = None
    is_rate: bool = False


def is_rare(results: Results) -> bool:
    """Whether the cube holds the chances of pairs of a truth and a decision, and no single runs."""
    return results.recipe.get("sampling") == "rare"


def refuse_if_rare(results: Results, what: str) -> None:
    if is_rare(results):
        raise InputError(
            f'{what} needs single runs, and a cube of sampling = "rare" keeps only the chances of truths and '
            "decisions. Ask for DEM or a rate, or sweep with plain sampling, which needs about 100 / p runs to know a "
            "chance p within 10%."
        )


def require_names(results: Results, measure: str) -> dict[str, Any]:
    """For a measure of decisions that are names: the fields that say which deciders give it."""
    if "component" not in results.variables and not is_rare(results):
        raise InputError(
            f"{measure} needs a truth that is a name or a boolean, and this world's is none. Let the world return "
            "(data, name), or choose another measure, such as dem."
        )
    return given_by(results, measure, ["decision"], "a name or a boolean as its decision")


def given_by(results: Results, measure: str, variables: list[str], returned: str) -> dict[str, Any]:
    """The fields that say which deciders have all the variables. `returned` is what a decider returns to have them."""
    if is_rare(results):
        return {}
    able = [index for index in range(len(results.deciders)) if all(results.has(name, index) for name in variables)]
    if not able:
        raise InputError(
            f"{measure} needs a decider that returns {returned}, and this cube has none. Add one and run the sweep "
            "again, or choose another measure."
        )
    return {"deciders": able if len(able) < len(results.deciders) else None, "lacking": returned}


def require_stored(results: Results, measure: str, variable: str, remedy: str) -> None:
    """For the variables that a sweep over hypotheses stores if it is asked to."""
    if variable in results.variables:
        return
    remedy = f"{remedy} and run it again; the cube keeps what it has."
    if results.recipe["kind"] != "sweep":
        remedy = "`demsweep score` stores none. Choose another measure."
    elif results.is_world:
        remedy = (
            "A world has no list of hypotheses, and so has none. Choose another measure, or return it as an output."
        )
    raise InputError(f"{measure} needs each run's {variable}, which this cube does not hold. {remedy}")
