"""Each decider's best value of a column of listed settings, where the lines along it offer different values."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from demsweep.analysis.answers import Answer
from demsweep.analysis.lines import Lines, side_by_side
from demsweep.analysis.named import Named, stack, where
from demsweep.analysis.selection import Selection


def tuned_by_block(selection: Selection, lines: Lines, tune: Callable[[Selection, float], Answer]) -> Answer:
    """`tune` takes a block, and its share of the chance of a wrong verdict. Values compete where they are listed."""
    count, every = sum(len(indices) for indices, _ in lines.blocks), selection.values_of(lines.column)
    assert every is not None
    answers, weights = [], []
    for indices, block in lines.blocks:
        answers.append(tune(block, len(indices) / count).with_labels({"setting": every}))
        weights.append(Named(len(indices) * np.isin(every, block.axes[lines.column]), "setting"))
    overall = {}
    weight = stack(weights, "block")
    for name in ("mean_regret", "worst_regret", "wins", "ties"):
        each = stack((answer[name] for answer in answers), "block")
        if name == "mean_regret":
            overall[name] = where(weight > 0, each * weight, 0.0).sum("block") / weight.sum("block")
        else:
            overall[name] = (
                each.sum("block") if name != "worst_regret" else where(weight > 0, each, -np.inf).max("block")
            )
    by_group = [
        replace(answer, variables={name: array for name, array in answer.variables.items() if name not in overall})
        for answer in answers
    ]
    whole = side_by_side(lines, by_group)
    variables = whole.variables | overall
    return replace(whole, variables={name: variables[name] for name in (*answers[0].variables, *variables)})
