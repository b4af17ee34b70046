"""The two deciders that are told the truth."""

from collections.abc import Sequence
from dataclasses import dataclass

from demsweep.deciders.options import Options
from demsweep.deciders.rules import own_metric
from demsweep.distances import between, why_undefined
from demsweep.errors import InputError
from demsweep.laws.base import Family

BASELINES = ("oracle", "always-wrong")


@dataclass(frozen=True)
class Baseline:
    choices: tuple[int, ...]
    """The hypothesis to decide on, for each component of the truth."""


def baseline(options: Options, truth: Sequence[Family], right: Sequence[Sequence[int]]) -> Baseline:
    if options.rule == "oracle":
        options.allow("order")
        return Baseline(
            tuple(it[0] if it else _nearest(options, family) for family, it in zip(truth, right, strict=True))
        )
    options.allow()
    count, choices = len(options.candidates.names), []
    for answers in right:
        start = answers[0] if answers else 0
        wrong = [index for step in range(count) if (index := (start + step) % count) not in answers]
        if not wrong:
            raise InputError(f"{options.path}: every hypothesis is right for one component. Remove this decider.")
        choices.append(wrong[0])
    return Baseline(tuple(choices))


def _nearest(options: Options, truth: Family) -> int:
    """Where the truth is no candidate, the oracle knows its law."""
    metric = own_metric(options)
    own, *laws = (family.prior_mixture.operand for family in (truth, *options.candidates.families))
    if any(own is None or law is None or why_undefined(own, law, metric) for law in laws):
        raise InputError(
            f"{options.path}: a truth component is no hypothesis, and has no exact distance to them. Name its right "
            'answer with hypothesis = "...", or give the oracle order = 2 if all are normal.'
        )
    distances = [between(own, law, metric) for law in laws]
    return distances.index(min(distances))
