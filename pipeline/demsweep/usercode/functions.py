"""Deciders, statistics and simulators of a problem with hypotheses, and what they return. This runs in the sandbox."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError
from demsweep.randomness import Pages, generator
from demsweep.spec.values import shown
from demsweep.usercode.answers import Answers, Asker, Floats, OutputContract
from demsweep.usercode.batches import described
from demsweep.usercode.calls import Call, Function
from demsweep.usercode.loading import Code


class Verdicts(NamedTuple):
    decisions: NDArray[np.intp]
    """Each run's hypothesis, or -1 if it failed."""
    scores: Floats | None = None
    """(runs, hypotheses), if the decider gives any."""
    outputs: Mapping[str, Floats] = {}
    errors: Mapping[int, str] = {}
    """By run."""
    leads: Floats | None = None
    """(runs, hypotheses), of which the highest is the decision. Only where the scores are not such."""


class Placing(NamedTuple):
    """How standard draws become each run's data. Done batch by batch, this is also the copy that a decider gets."""

    places: Floats
    scales: Floats | None

    def applied(self, standard: Floats, rows: slice | int, out: Floats | None = None) -> Floats:
        x = standard[rows]
        if self.scales is not None:
            x = out = np.multiply(x, self.scales[rows], out=out)
        return np.asarray(np.add(x, self.places[rows], out=out))


class Questions(NamedTuple):
    """The runs of an array of data, and how they are put to a function."""

    runs: NDArray[np.intp]
    batches: list[range] | None
    """The runs that go together. None for one run at a time."""
    seed: int
    stream: str
    placing: Placing | None
    """If the array holds standard draws."""


def decide(
    code: Code, call: Call, z: Floats, questions: Questions, terms: OutputContract, names: Sequence[str]
) -> Verdicts:
    decisions, scores = np.full(len(z), -1, np.intp), None

    def keep(rows: Any, answer: Any, count: int) -> None:
        nonlocal scores
        decisions[rows], own, *_ = interpret(answer, count, names)
        if own is not None:
            scores = np.full((len(z), len(names)), np.nan) if scores is None else scores
            scores[rows] = own

    outputs, errors = _ask(Function(code, call), z, questions, terms, keep)
    return Verdicts(decisions, scores, outputs, errors)


def evaluate(
    code: Code, call: Call, z: Floats, questions: Questions, terms: OutputContract
) -> tuple[dict[str, Floats], Any]:
    """A statistic's outputs, among which its values are `statistic`, and its errors."""
    values = np.full(len(z), np.nan)

    def keep(rows: Any, answer: Any, count: int) -> None:
        values[rows] = as_statistic(answer, count)

    outputs, errors = _ask(Function(code, call), z, questions, terms, keep)
    return outputs | {"statistic": values}, errors


def _ask(
    function: Function, z: Floats, questions: Questions, terms: OutputContract, keep: Callable[[Any, Any, int], None]
) -> tuple[dict[str, Floats], dict[int, str]]:
    """Hands `keep` the rows of each answer, the answer and its count of runs."""
    runs, outputs, errors = questions.runs, dict[str, Floats](), dict[int, str]()
    asker = Asker(function, lambda run: generator(questions.seed, questions.stream, run, z.shape[1]), terms)

    def data_of(rows: slice | int) -> Floats:
        return z[rows].copy() if questions.placing is None else questions.placing.applied(z, rows)

    def part_of(rows: range, which: slice) -> Floats:
        return data_of(slice(rows[which].start, rows[which].stop))

    def collect(answers: Answers, rows: Any) -> None:
        errors.update(answers.errors)
        for name, values in answers.outputs.items():
            outputs.setdefault(name, np.full(len(z), np.nan))[rows] = values

    def one_by_one() -> None:
        answers = asker.each(runs.tolist(), data_of)
        collect(answers, rows := np.searchsorted(runs, answers.runs))
        if len(set(map(type, answers.decisions))) == 1:
            with suppress(InputError):  # the loop below finds the run
                keep(rows, answers.decisions, len(rows))
                return
        for row, run, answer in zip(rows, answers.runs, answers.decisions, strict=True):
            function.blame(run)
            keep(slice(row, row + 1), [answer], 1)

    def in_batches(batches: list[range]) -> None:
        ends = np.searchsorted(runs, [batch.stop for batch in batches]).tolist()
        for batch, low, high in zip(batches, [0, *ends], ends, strict=False):
            if low == high:
                continue
            own = batch if high - low == len(batch) else runs[low:high].tolist()
            for answers in asker.batch(own, batch.start, partial(part_of, range(low, high))):
                rows = slice(low, high) if answers.runs is own else np.searchsorted(runs, answers.runs)
                collect(answers, rows)
                if len(answers.runs):
                    keep(rows, answers.decisions, len(answers.runs))

    def ask() -> None:
        outputs.clear()
        errors.clear()
        one_by_one() if questions.batches is None else in_batches(questions.batches)

    function.reproducibly(ask)
    return outputs, errors


def simulate(code: Code, call: Call, pages: Pages) -> NDArray[Any]:
    function, shape = Function(code, call), (pages.length, *pages.shape)
    return pages.joined(function.reproducibly(lambda: [_page(function, shape, rng) for rng in pages.generators()]))


def simulate_page(code: Code, call: Call, shape: tuple[int, int, int], rng: np.random.Generator) -> NDArray[Any]:
    return _page(Function(code, call), shape, rng)


def _page(function: Function, shape: tuple[int, int, int], rng: np.random.Generator) -> NDArray[Any]:
    return checked_page(function, function(-1, lambda _: rng, *shape[:2]), shape)


def checked_page(function: Function, answer: Any, shape: tuple[int, int, int]) -> NDArray[Any]:
    try:
        x = np.array(answer, complex if np.iscomplexobj(answer) else float)
    except (ValueError, TypeError):
        raise InputError(
            f"{function.name} returned {shown(answer)}. Return an array of numbers of shape {shape}."
        ) from None
    if x.shape != shape and (*x.shape, 1) != shape:
        raise InputError(f"{function.name} returned the shape {x.shape}. Return {shape}, or correct `dimensions`.")
    if not np.isfinite(x).all():
        raise InputError(f"{function.name} returned NaN or infinite values. Return finite ones.")
    return x.reshape(shape)


def as_statistic(answer: Any, runs: int) -> Floats:
    try:
        values = np.asarray(answer)
    except ValueError:
        values = np.empty(0)
    if values.size != runs or values.dtype.kind not in "biuf" or np.ma.is_masked(answer):
        what = "complex numbers" if values.dtype.kind == "c" else described(answer[0])
        raise InputError(f"it returned {what} as a run's statistic. Return one real number for each run.")
    if np.isnan(values).any():
        raise InputError('it returned NaN. Return a number, or set on_error = "record" to keep such runs as failed.')
    return values.astype(float).reshape(runs)


def interpret(answer: Any, runs: int, names: Sequence[str]) -> Verdicts:
    def refused(what: str) -> InputError:
        return InputError(
            f"it returned {what}. Return each run's hypothesis, as an index or a name, or scores of shape "
            f"{(runs, len(names))}."
        )

    try:
        values = np.asarray(answer)
    except ValueError:
        raise refused("rows of differing length") from None
    if np.ma.is_masked(answer):
        raise refused("masked values")
    if values.dtype.kind == "O" and all(isinstance(value, int | float | np.number | np.bool_) for value in values.flat):
        values = values.astype(float)
    are_numbers = values.dtype.kind in "biuf"
    if values.shape == (runs, len(names)) and are_numbers:
        return _highest(values.astype(float))
    if values.shape not in ((runs,), (runs, 1)):
        raise refused(f"{described(values if values.ndim else answer)} for {runs} runs")
    values = values.ravel()
    if values.dtype.kind == "b" and len(names) > 1:
        return Verdicts(values.astype(np.intp))
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() < len(names):
        return Verdicts(values.astype(np.intp))
    known = {index if are_numbers else name: index for index, name in enumerate(names)}
    for value in (answers := values.tolist()):
        if not isinstance(value, str | int | float) or value not in known:
            choices = f"an index from 0 to {len(names) - 1}, or one of {shown(list(names))}"
            raise InputError(f"it returned {shown(value)}, which is no hypothesis. Return {choices}.")
    return Verdicts(np.array([known[value] for value in answers], np.intp))


def _highest(scores: Floats) -> Verdicts:
    if np.isnan(scores).any():
        raise InputError("it returned NaN among its scores. Return numbers; -inf rules a hypothesis out.")
    if (scores.max(axis=1) == -np.inf).any():
        raise InputError("it returned -inf for every hypothesis, which rules them all out. Leave at least one in.")
    return Verdicts(scores.argmax(axis=1), scores)
