"""Which rows of a [data] table each run drew. Verdicts need them, since more runs only resample one holdout."""

import numpy as np

from demsweep.draws import Draws, Rows
from demsweep.laws.split import TableRows
from demsweep.problem import Problem
from demsweep.randomness import paged
from demsweep.spec.values import Point


def holdout_rows(problem: Problem, point: Point, runs: range) -> Rows:
    """(runs, largest sample_size): rows of the table, or -1 past a run's size and where no class made the run."""
    split, draws = problem.split(point), Draws(problem.spec.seed, runs)
    found = np.full((len(runs), max(problem.sizes(point))), -1)
    for (law, _, size), rows in draws.drawn(problem.truth(point)).groups:
        if isinstance(law, TableRows):
            found[rows, :size] = split.holdout_rows[split.holdout.index(law)][_picks(law, size, draws)[rows]]
    return found


def class_sizes(problem: Problem, point: Point) -> list[float]:
    """The holdout rows that each truth component draws from. One with a law of its own has no end of them."""
    rows, classes = problem.split(point).holdout_rows, map(problem.class_of, problem.components)
    return [np.inf if label is None else len(rows[label]) for label in classes]


def _picks(law: TableRows, size: int, draws: Draws) -> Rows:
    return paged(
        lambda rng, length: law.pick(rng, length, size), draws.seed, "truth", draws.runs, (size, law.dimensions)
    )
