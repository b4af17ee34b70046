"""Deciders, statistics and simulators of a problem with hypotheses, and what they return. This runs in the sandbox."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.distances.labelled import row_labels
from demsweep.errors import InputError
from demsweep.randomness import Pages, generator
from demsweep.record.batches import described
from demsweep.record.sorting import groups_of, sort_runs
from demsweep.record.stacks import Stack
from demsweep.spec.values import shown
from demsweep.usercode.answers import Answers, Asker, Floats, OutputContract
from demsweep.usercode.byproducts import Byproducts
from demsweep.usercode.calls import Call, Function
from demsweep.usercode.loading import Code


class Verdicts(NamedTuple):
    decisions: NDArray[np.intp]
    """Each run's hypothesis, or -1 if it failed."""
    scores: Floats | None = None
    """(runs, hypotheses), if the decider gives any."""
    outputs: Mapping[str, Floats] = {}
    """A test's `statistic` and `near_threshold`."""
    byproducts: Byproducts | None = None
    """If the decider is the user's code."""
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

    def rows_by_batch(self) -> list[tuple[range, int, int]]:
        """Each batch that has some of the runs, with its first row of the array and the one past its last."""
        batches = self.batches or []
        ends = np.searchsorted(self.runs, [batch.stop for batch in batches]).tolist()
        return [(batch, low, high) for batch, low, high in zip(batches, [0, *ends], ends, strict=False) if low < high]


def decide(
    code: Code, call: Call, z: Floats, questions: Questions, contract: OutputContract, names: Sequence[str]
) -> Verdicts:
    decisions, scores = np.full(len(z), -1, np.intp), None

    def keep(rows: Any, answer: Any, count: int) -> None:
        nonlocal scores
        decisions[rows], own, *_ = interpret(answer, count, names)
        if own is not None:
            scores = np.full((len(z), len(names)), np.nan) if scores is None else scores
            scores[rows] = own

    byproducts = _ask(Function(code, call), z, questions, contract, keep)
    return Verdicts(decisions, scores, byproducts=byproducts)


def evaluate(
    code: Code, call: Call, z: Floats, questions: Questions, contract: OutputContract
) -> tuple[Floats, Byproducts]:
    """A statistic's values."""
    values = np.full(len(z), np.nan)

    def keep(rows: Any, answer: Any, count: int) -> None:
        values[rows] = as_statistic(answer, count)

    return values, _ask(Function(code, call), z, questions, contract, keep)


def _ask(
    function: Function, z: Floats, questions: Questions, contract: OutputContract, keep: Callable[[Any, Any, int], None]
) -> Byproducts:
    """Hands `keep` the rows of each answer, the answer and its count of runs."""
    runs = questions.runs
    asker = Asker(function, lambda run: generator(questions.seed, questions.stream, run, z.shape[1]), contract)

    def data_of(rows: slice | int) -> Floats:
        return z[rows].copy() if questions.placing is None else questions.placing.applied(z, rows)

    def part_of(rows: range, which: slice) -> Floats:
        return data_of(slice(rows[which].start, rows[which].stop))

    def ask() -> list[Answers]:
        if questions.batches is None:
            return [asker.each(runs.tolist(), data_of)]
        parts = []
        for batch, low, high in questions.rows_by_batch():
            asked = batch if high - low == len(batch) else runs[low:high].tolist()
            parts += asker.batch(asked, batch.start, partial(part_of, range(low, high)))
        return parts

    def kept(parts: list[Answers]) -> Byproducts:
        byproducts = Byproducts.empty(len(z))
        for answers in parts:
            byproducts.note_trouble(answers, runs)
            if not len(answers.runs):
                continue
            rows = answers.places_among(runs)
            byproducts.seconds[rows] = answers.seconds
            if answers.outputs:
                for places, outputs in groups_of({name: sort_runs(each) for name, each in answers.outputs.items()}):
                    byproducts.put_outputs(asker, rows[places], answers.runs[places[0]], outputs)
            function.blame(answers.runs[0])
            if questions.batches is not None:
                keep(rows, answers.decisions, len(rows))
            else:
                _keep_each(function, answers, rows, keep)
        return byproducts.compacted()

    parts = function.reproducibly(partial(asker.watched, ask))
    if (whole := _as_one(parts)) is not None:
        with suppress(InputError):  # batch by batch, the one at fault is found
            return kept([whole])
    return kept(parts)


def _as_one(parts: list[Answers]) -> Answers | None:
    """Batches that gave nothing but arrays of one type and shape, which are far quicker to take in together."""
    forms = set()
    for answers in parts:
        decisions, has_more = answers.decisions, answers.outputs or answers.errors or answers.warnings
        if has_more or type(decisions) is not np.ndarray or not isinstance(answers.runs, range):
            return None
        forms.add((decisions.dtype, decisions.shape[1:]))
    if len(forms) != 1 or sum(len(answers.runs) for answers in parts) != parts[-1].runs[-1] + 1 - parts[0].runs[0]:
        return None
    decisions, seconds = (
        np.concatenate(arrays) for arrays in zip(*((a.decisions, a.seconds) for a in parts), strict=True)
    )
    return Answers(range(parts[0].runs[0], parts[-1].runs[-1] + 1), decisions, seconds=seconds)


def _keep_each(function: Function, answers: Answers, rows: NDArray[np.intp], keep: Callable[..., None]) -> None:
    if len(set(map(type, answers.decisions))) == 1:
        with suppress(InputError):  # the loop below finds the run
            keep(rows, answers.decisions, len(rows))
            return
    for row, run, answer in zip(rows, answers.runs, answers.decisions, strict=True):
        function.blame(run)
        keep(slice(row, row + 1), [answer], 1)


def simulate(code: Code, call: Call, pages: Pages) -> NDArray[Any]:
    function = Function(code, call)
    return pages.joined(
        function.reproducibly(lambda: [_page(function, (length, *pages.shape), rng) for rng, length in pages.each()])
    )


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
        values = np.asarray(_by_hypothesis(answer, names))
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


def _by_hypothesis(answer: Any, names: Sequence[str]) -> Any:
    """Scores whose labels are the hypotheses' names, in the order of those."""

    def in_order(scores: Any, labels: Sequence[Any]) -> Any:
        labels = list(map(str, labels))
        return scores[..., list(map(labels.index, names))] if sorted(labels) == sorted(names) else scores

    if isinstance(answer, Stack):
        return in_order(answer.plain(), answer.kind.labels[-1] or ())
    if isinstance(answer, list) and hasattr(answer[0], "iloc"):
        return [in_order(np.asarray(scores), row_labels(scores) or ()) for scores in answer]
    return answer


def _highest(scores: Floats) -> Verdicts:
    if np.isnan(scores).any():
        raise InputError("it returned NaN among its scores. Return numbers; -inf rules a hypothesis out.")
    if (scores.max(axis=1) == -np.inf).any():
        raise InputError("it returned -inf for every hypothesis, which rules them all out. Leave at least one in.")
    return Verdicts(scores.argmax(axis=1), scores)
