"""Calling the user's deciders, statistics and simulators in a study of hypotheses, and checking what they return.

This runs in the sandbox, the child process that holds the user's code. The data `z` are (runs, points, dimensions),
where a *point* is one observation of a run's sample. A *batch* is the runs that a decider gets in one call, and a
*page* the runs that a simulator makes in one.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.distances.labelled import row_labels
from demsweep.errors import InputError
from demsweep.randomness import Pages, generator
from demsweep.record.batches import describe_value
from demsweep.record.sorting import groups_of, sort_runs
from demsweep.record.stacks import Stack
from demsweep.spec.values import quoted
from demsweep.usercode.answers import Answers, DeciderCaller, Floats, OutputContract
from demsweep.usercode.byproducts import Byproducts
from demsweep.usercode.calls import Call, Function
from demsweep.usercode.loading import Code
from demsweep.usercode.remembering import Remembering


class Decisions(NamedTuple):
    """What a decider among hypotheses gave for some runs."""

    decisions: NDArray[np.intp]
    """(runs,): the index of each run's hypothesis, or -1 if the run failed."""
    scores: Floats | None = None
    """(runs, hypotheses), if the decider gives any."""
    outputs: Mapping[str, Floats] = {}
    """A test's `statistic` and `near_threshold`."""
    byproducts: Byproducts | None = None
    """Outputs, failures, warnings and times, if the decider is the user's code."""
    leads: Floats | None = None
    """(runs, hypotheses): values whose highest is the decision. Only given where that is not true of the scores."""


class Placing(NamedTuple):
    """How standardised draws become each run's data: draws × scales + shifts.

    Both fields are (runs, 1, dimensions), and `scales` is None if all are 1. Applied batch by batch, this also makes
    the copy that a decider gets.
    """

    shifts: Floats
    scales: Floats | None

    def apply(self, standard: Floats, rows: slice | int, out: Floats | None = None) -> Floats:
        """The data of these rows of `standard`, which is (runs, points, dimensions)."""
        x = standard[rows]
        if self.scales is not None:
            x = out = np.multiply(x, self.scales[rows], out=out)
        return np.asarray(np.add(x, self.shifts[rows], out=out))


class CallPlan(NamedTuple):
    """Which runs an array of data holds, and how a function is to be called on them."""

    runs: NDArray[np.intp]
    """(runs,): the index in the sweep of each row of the array, rising."""
    batches: list[range] | None
    """The runs that go into one call together. None for one run at a time."""
    seed: int
    stream: str
    """With `seed`, this names the function's random numbers."""
    placing: Placing | None
    """If the array holds standard draws, how they become the data."""

    def rows_by_batch(self) -> list[tuple[range, int, int]]:
        """Each batch that has some of the runs, with its first row of the array and the one past its last."""
        batches = self.batches or []
        ends = np.searchsorted(self.runs, [batch.stop for batch in batches]).tolist()
        return [(batch, low, high) for batch, low, high in zip(batches, [0, *ends], ends, strict=False) if low < high]


def decide(
    code: Code, call: Call, z: Floats, plan: CallPlan, contract: OutputContract, names: Sequence[str]
) -> Decisions:
    """Call a decider on the runs `z`, (runs, points, dimensions). `names` are the hypotheses."""
    decisions, scores = np.full(len(z), -1, np.intp), None

    def store(rows: Any, answer: Any, count: int) -> None:
        nonlocal scores
        decisions[rows], new_scores, *_ = interpret(answer, count, names)
        if new_scores is not None:
            scores = np.full((len(z), len(names)), np.nan) if scores is None else scores
            scores[rows] = new_scores

    byproducts = _ask(Function(code, call), z, plan, contract, store)
    return Decisions(decisions, scores, byproducts=byproducts)


def evaluate(code: Code, call: Call, z: Floats, plan: CallPlan, contract: OutputContract) -> tuple[Floats, Byproducts]:
    """Call a statistic on the runs `z`, (runs, points, dimensions). Its values are (runs,), and NaN for a failure."""
    values = np.full(len(z), np.nan)

    def store(rows: Any, answer: Any, count: int) -> None:
        values[rows] = as_statistic(answer, count)

    return values, _ask(Function(code, call), z, plan, contract, store)


def _ask(
    function: Function,
    z: Floats,
    plan: CallPlan,
    contract: OutputContract,
    store: Callable[[Any, Any, int], None],
) -> Byproducts:
    """Call the function on the runs `z`, and pass what it returns to `store(rows of z, answer, count of runs)`."""
    runs = plan.runs
    caller = DeciderCaller(function, lambda run: generator(plan.seed, plan.stream, run, z.shape[1]), contract)

    def data_of(rows: slice | int) -> Floats:
        return z[rows].copy() if plan.placing is None else plan.placing.apply(z, rows)

    def part_of(rows: range, which: slice) -> Floats:
        return data_of(slice(rows[which].start, rows[which].stop))

    def ask() -> list[Answers]:
        if plan.batches is None:
            return [caller.run_by_run(runs.tolist(), data_of)]
        parts = []
        for batch, low, high in plan.rows_by_batch():
            asked = batch if high - low == len(batch) else runs[low:high].tolist()
            parts += caller.batch(asked, batch.start, partial(part_of, range(low, high)))
        return parts

    def store_all(parts: list[Answers]) -> Byproducts:
        byproducts = Byproducts.empty(len(z))
        for answers in parts:
            byproducts.note_trouble(answers, runs)
            if not len(answers.runs):
                continue
            rows = answers.places_among(runs)
            byproducts.seconds[rows] = answers.seconds
            if answers.outputs:
                for places, outputs in groups_of({name: sort_runs(values) for name, values in answers.outputs.items()}):
                    byproducts.put_outputs(caller, rows[places], answers.runs[places[0]], outputs)
            function.blame(answers.runs[0])
            if plan.batches is not None:
                store(rows, answers.decisions, len(rows))
            else:
                _store_each(function, answers, rows, store)
        return byproducts.merge_pieces()

    parts = function.run_reproducibly(partial(caller.run_watched, ask))
    if (whole := _concatenate_batches(parts)) is not None:
        with suppress(InputError):  # batch by batch, the one at fault is found
            return store_all([whole])
    return store_all(parts)


def _concatenate_batches(parts: list[Answers]) -> Answers | None:
    """Consecutive batches as one, which is far quicker to store.

    None unless they gave nothing but arrays of one type and shape.
    """
    forms = set()
    for answers in parts:
        decisions = answers.decisions
        has_more = answers.outputs or answers.errors or answers.warnings
        if has_more or type(decisions) is not np.ndarray or not isinstance(answers.runs, range):
            return None
        forms.add((decisions.dtype, decisions.shape[1:]))
    if len(forms) != 1 or sum(len(answers.runs) for answers in parts) != parts[-1].runs[-1] + 1 - parts[0].runs[0]:
        return None
    decisions = np.concatenate([np.asarray(answers.decisions) for answers in parts])
    seconds = np.concatenate([answers.seconds for answers in parts])
    return Answers(range(parts[0].runs[0], parts[-1].runs[-1] + 1), decisions, seconds=seconds)


def _store_each(function: Function, answers: Answers, rows: NDArray[np.intp], store: Callable[..., None]) -> None:
    """Store the answers of single runs: all at once if they are of one type, and otherwise one by one."""
    if len(set(map(type, answers.decisions))) == 1:
        with suppress(InputError):  # the loop below finds the run
            store(rows, answers.decisions, len(rows))
            return
    for row, run, answer in zip(rows, answers.runs, answers.decisions, strict=True):
        function.blame(run)
        store(slice(row, row + 1), [answer], 1)


def simulate(code: Code, call: Call, pages: Pages) -> NDArray[Any]:
    """A simulator's data for the runs of `pages`, (runs, points, dimensions)."""
    function = Function(code, call)

    def make_pages() -> list[NDArray[Any]]:
        generators = ((Remembering(rng.bit_generator), length) for rng, length in pages.each())
        return [_page(function, (length, *pages.shape), rng) for rng, length in generators]

    return pages.joined(function.run_reproducibly(make_pages))


def simulate_page(code: Code, call: Call, shape: tuple[int, int, int], rng: np.random.Generator) -> NDArray[Any]:
    """A simulator's data from one call with this generator. `shape` is (runs, points, dimensions)."""
    return _page(Function(code, call), shape, rng)


def _page(function: Function, shape: tuple[int, int, int], rng: np.random.Generator) -> NDArray[Any]:
    return checked_page(function, function(-1, lambda _: rng, *shape[:2]), shape)


def checked_page(function: Function, answer: Any, shape: tuple[int, int, int]) -> NDArray[Any]:
    """What a simulator returned, as a finite array of the `shape` (runs, points, dimensions)."""
    try:
        x = np.array(answer, complex if np.iscomplexobj(answer) else float)
    except (ValueError, TypeError):
        raise InputError(
            f"{function.name} returned {quoted(answer)}. Return an array of numbers of shape {shape}."
        ) from None
    if x.shape != shape and (*x.shape, 1) != shape:
        raise InputError(f"{function.name} returned the shape {x.shape}. Return {shape}, or correct `dimensions`.")
    if not np.isfinite(x).all():
        raise InputError(f"{function.name} returned NaN or infinite values. Return finite ones.")
    return x.reshape(shape)


def as_statistic(answer: Any, runs: int) -> Floats:
    """What a statistic returned, as floats of shape (runs,). Anything else is refused."""
    try:
        values = np.asarray(answer)
    except ValueError:
        values = np.empty(0)
    if values.size != runs or values.dtype.kind not in "biuf" or np.ma.is_masked(answer):
        what = "complex numbers" if values.dtype.kind == "c" else describe_value(answer[0])
        raise InputError(f"it returned {what} as a run's statistic. Return one real number for each run.")
    if np.isnan(values).any():
        raise InputError('it returned NaN. Return a number, or set on_error = "record" to keep such runs as failed.')
    return values.astype(float).reshape(runs)


def interpret(answer: Any, runs: int, names: Sequence[str]) -> Decisions:
    """What a decider returned for some runs, as indices into the hypotheses `names`.

    It may be an index, a name or a boolean for each run, or scores of shape (runs, hypotheses).
    """

    def refusal(what: str) -> InputError:
        return InputError(
            f"it returned {what}. Return each run's hypothesis, as an index or a name, or scores of shape "
            f"{(runs, len(names))}."
        )

    try:
        values = np.asarray(_by_hypothesis(answer, names))
    except ValueError:
        raise refusal("rows of differing length") from None
    if np.ma.is_masked(answer):
        raise refusal("masked values")
    if values.dtype.kind == "O" and all(isinstance(value, int | float | np.number | np.bool_) for value in values.flat):
        values = values.astype(float)
    are_numbers = values.dtype.kind in "biuf"
    if values.shape == (runs, len(names)) and are_numbers:
        return _choose_highest(values.astype(float))
    if values.shape not in ((runs,), (runs, 1)):
        raise refusal(f"{describe_value(values if values.ndim else answer)} for {runs} runs")
    values = values.ravel()
    if values.dtype.kind == "b" and len(names) > 1:
        return Decisions(values.astype(np.intp))
    if values.dtype.kind in "iu" and values.min() >= 0 and values.max() < len(names):
        return Decisions(values.astype(np.intp))
    index_of = {index if are_numbers else name: index for index, name in enumerate(names)}
    answers = values.tolist()
    for value in answers:
        if not isinstance(value, str | int | float) or value not in index_of:
            choices = f"an index from 0 to {len(names) - 1}, or one of {quoted(list(names))}"
            raise InputError(f"it returned {quoted(value)}, which is no hypothesis. Return {choices}.")
    return Decisions(np.array([index_of[value] for value in answers], np.intp))


def _by_hypothesis(answer: Any, names: Sequence[str]) -> Any:
    """The answer, with its scores put in the order of `names` if it labels them by those names."""

    def in_order(scores: Any, labels: Sequence[Any]) -> Any:
        labels = list(map(str, labels))
        return scores[..., list(map(labels.index, names))] if sorted(labels) == sorted(names) else scores

    if isinstance(answer, Stack):
        return in_order(answer.plain(), answer.kind.labels[-1] or ())
    if isinstance(answer, list) and hasattr(answer[0], "iloc"):
        return [in_order(np.asarray(scores), row_labels(scores) or ()) for scores in answer]
    return answer


def _choose_highest(scores: Floats) -> Decisions:
    """The hypothesis of the highest score in each row of (runs, hypotheses)."""
    if np.isnan(scores).any():
        raise InputError("it returned NaN among its scores. Return numbers; -inf rules a hypothesis out.")
    if (scores.max(axis=1) == -np.inf).any():
        raise InputError("it returned -inf for every hypothesis, which rules them all out. Leave at least one in.")
    return Decisions(scores.argmax(axis=1), scores)
