"""Making some stored runs again, on a worker, to see whether they still come out the same."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError, SweepError
from demsweep.parts import points
from demsweep.problems.base import Problem, threshold_key
from demsweep.problems.cells import Cells, Request, Values
from demsweep.recipe import Recipe, load_recipe
from demsweep.spec.names import CPU_TIME, NAMED_BY, WARNED
from demsweep.spec.values import describe_point
from demsweep.sweep.coding import coded_for_comparison, for_measuring, restorable
from demsweep.sweep.subtasks import Subtask
from demsweep.usercode.sandbox import Fault
from demsweep.usercode.sketching import ROUNDING
from demsweep_storage.cube import Cube
from demsweep_storage.manifest import Block, Manifest, Slot
from demsweep_storage.markers import Marker
from demsweep_storage.stores import WRITE_PATIENCE, open_store

# Quick code is checked on many runs, slower code on enough to show a change in one of a hundred, and the slowest on
# what the time allows.
_MANY_RUNS, _ENOUGH_RUNS, _SECONDS_FOR_MANY, _MOST_SECONDS = 2**14, 1000, 1.0, 10.0
_LONGEST_VISIT = 256
_TRIES = 3
# A decision may turn on rounding with nothing stored to show it. Each of these counts of runs excuses one such run.
_RUNS_THAT_EXCUSE = (200, 4000)
_LOSSES = ("distance", "threshold_swing")
_FOLLOW_THE_DECISION = ("decision", "near_threshold", *_LOSSES)

UNREPEATED = (CPU_TIME, WARNED)
"""The variables that may differ between two equal sweeps. A library may warn only once."""

Mask = NDArray[np.bool_]


class Spot(NamedTuple):
    """The stored runs of one subtask in one row of a block."""

    subtask: Subtask
    slots: list[Slot]
    """Those to compare."""
    block: Block
    row: int
    runs: int


@dataclass(frozen=True)
class Check:
    location: str
    stored: Manifest
    markers: dict[Block, Marker]
    grown: Manifest
    """Its recipe is the one to try."""
    spare: Recipe
    """The files that the cube does not hold yet."""
    decider: str | None
    spots: list[Spot]
    is_strict: bool
    """No run is excused, since the code is known to have been edited."""


class Mismatch(NamedTuple):
    culprit: str
    """decider, draws, loss or measure."""
    evidence: str
    is_failure: bool = False


@dataclass
class _CheckedRuns:
    """Points share their draws, so a run counts once, at however many points it is met."""

    cells: int = 0
    runs: set[int] = field(default_factory=set)
    differing: set[int] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    example: str = ""


def perform(check: Check) -> Mismatch | None:
    store = open_store(check.location, patience=WRITE_PATIENCE)
    problem = load_recipe(store, check.grown, spare=check.spare).problem
    cube, tally, began = Cube(store, check.stored, check.markers, []), _CheckedRuns(), time.monotonic()
    try:
        for request, stored, cells in _visits(cube, problem, check.spots):
            _compare(cube.manifest, problem, request, stored, cells, tally)
            if len(tally.differing) > len(_RUNS_THAT_EXCUSE):
                break
        if len(tally.differing) > (
            0 if check.is_strict else sum(len(tally.runs) >= runs for runs in _RUNS_THAT_EXCUSE)
        ):
            evidence = f"{len(tally.differing):,} of {len(tally.runs):,} runs differ, as in {tally.example}"
            return Mismatch(_culprit(check, problem, tally.variables), evidence)
        return _moved_threshold(problem, check.decider, (time.monotonic() - began) / tally.cells if tally.cells else 0)
    except _Failed as failed:
        error = failed.__cause__
        section = error.path.partition(".")[0] if isinstance(error, Fault) else ""
        by_section = {"world": "draws", "distance": "loss", "measures": "measure"}
        culprit = by_section.get(section) or _culprit(check, problem, {"decision"})
        return Mismatch(culprit, f"it now fails {failed}: {error}", is_failure=True)


class _Failed(Exception):
    """Says where. Its cause says how."""


def _culprit(check: Check, problem: Problem[Any], variables: set[str]) -> str:
    if variables <= {*problem.spec.measures, *(_LOSSES if problem.loss.measure else ())}:
        return "measure"
    if check.decider is None:
        return "loss" if check.spots[0].subtask.stage == "measure" else "draws"
    index = check.stored.deciders.index(check.decider)
    shows_decisions = any(check.stored.has(Slot(name, index)) for name in ("decision", "decision_value"))
    return "loss" if problem.spec.distance.own and shows_decisions and variables <= set(_LOSSES) else "decider"


def _visits(cube: Cube, problem: Problem[Any], spots: Sequence[Spot]) -> Iterator[tuple[Request, Values, Cells]]:
    """A few runs of each spot in turn, as they are stored and as they come out now, for as long as that is useful."""
    manifest, rng = cube.manifest, np.random.default_rng(len(spots))
    waiting = deque((spot, range(spot.runs)) for spot in spots)
    read = lru_cache(maxsize=8)(cube.read)

    def stored(spot: Spot, columns: range, slots: Iterable[Slot]) -> Values:
        """Those that are done for all these runs."""
        done = [slot for slot in slots if cube.done(spot.block, slot)[spot.row] >= columns.stop]
        return {slot.variable: read(spot.block, slot)[spot.row, columns.start : columns.stop] for slot in done}

    visits, cells, length, seconds = 0, 0, 1, 0.0
    while waiting and seconds < _MOST_SECONDS:
        if visits >= len(spots) and cells >= (_MANY_RUNS if seconds < _SECONDS_FOR_MANY else _ENOUGH_RUNS):
            return
        (spot, left), began = waiting.popleft(), time.monotonic()
        subtask, first = spot.subtask, manifest.run_range(spot.block).start
        point = manifest.point(manifest.positions(spot.block[:-1])[spot.row])
        name = None if subtask.decider is None else manifest.deciders[subtask.decider]
        table = problem.findings.thresholds.get(name or "")
        if table and threshold_key(table["axes"], point) not in table["found"]:
            continue  # its threshold has yet to be found
        # Where mistakes are rare, only they can show a change. So half the visits go to a run with the greatest loss.
        losses = stored(spot, left, [Slot("distance", subtask.decider)]).get("distance") if rng.random() < 0.5 else None
        worst = np.arange(len(left)) if losses is None else np.flatnonzero(~(losses < losses.max()))
        run = first + left[rng.choice(worst)]
        size = min(length, problem.longest_step(point, measuring=subtask.stage == "measure"))
        whole = range(run - run % size, run - run % size + size)
        whole = range(max(whole.start, first + left.start), min(whole.stop, first + left.stop))
        if subtask.stage == "decide":
            whole = range(problem.batch_of(point, name, whole[0]).start, problem.batch_of(point, name, whole[-1]).stop)
        columns = range(max(whole.start - first, left.start), min(whole.stop - first, left.stop))
        waiting += [(spot, rest) for rest in (range(left.start, columns.start), range(columns.stop, left.stop)) if rest]
        request = Request(point, name, range(first + columns.start, first + columns.stop))
        if subtask.stage == "measure":
            records = restorable(manifest, problem, name) if name else None
            request = for_measuring(request, manifest, records, partial(stored, spot, columns))
        values = stored(spot, columns, spot.slots)
        yield request, values, _computed(problem, subtask, request._replace(wanted=[*values]), whole)
        took = time.monotonic() - began
        seconds += took if visits else 0  # the first also loads and compiles
        visits, cells = visits + 1, cells + len(columns) * (_ENOUGH_RUNS if problem.errors == "repeats" else 1)
        length = min(4 * length, _LONGEST_VISIT) if took < 0.05 else max(length // 2, 1) if took > 0.2 else length


def _computed(problem: Problem[Any], subtask: Subtask, request: Request, whole: range) -> Cells:
    error: Exception | None = None
    for _ in range(_TRIES):  # as the sweep does, for a fault may pass
        if subtask.stage == "measure":
            results = problem.measure([request], whole)
        else:
            results = problem.decide([request], whole, scores=True)
        for _, result in results:
            if not isinstance(result, Exception):
                return result
            error = result
        if error is None:
            return Cells({})
        if isinstance(error, Fault) and error.kind == "timeout":
            break
    run = getattr(error, "run", None) or request.runs.start
    raise _Failed(f"at {describe_point({**request.point, 'run': run})}") from error


def _compare(
    manifest: Manifest, problem: Problem[Any], request: Request, stored: Values, cells: Cells, tally: _CheckedRuns
) -> None:
    skipped = _LOSSES if "distance" in problem.spec.unrepeatable else ()
    coded = {name: coded_for_comparison(manifest, name, request, cells) for name in stored}
    again = {name: np.empty((len(request.runs), 0)) if values is None else values for name, values in coded.items()}
    turned = [stored[name] != again[name] for name in ("decision", "near_threshold") if name in again]
    excused = _near_ties(problem, request, stored, cells) & np.any(turned, axis=0)
    for name in sorted(again.keys() - set(skipped), key=lambda name: (name != "decision", name)):
        differs = ~_agree(stored[name], again[name])
        for index in np.flatnonzero(differs & ~excused if name in _FOLLOW_THE_DECISION else differs).tolist():
            tally.differing.add(request.runs[index])
            tally.variables.add(name)
            if not tally.example:
                before, now = (_shown(manifest, name, values[name][index]) for values in (stored, again))
                where = describe_point({**request.point, "run": request.runs[index]})
                tally.example = f"{where}, where the {name.replace('_value', '')} {before} became {now}"
    tally.runs.update(request.runs)
    tally.cells += len(request.runs)


def _agree(stored: NDArray[Any], again: NDArray[Any]) -> Mask:
    """For each run, whether its values are the same but for rounding."""
    if stored.shape != again.shape:
        return np.zeros(len(stored), bool)
    if stored.dtype.kind not in "fc":
        return np.asarray((stored == again).reshape(len(stored), -1).all(axis=1))
    # A value near 0 may be the difference of two of the usual size.
    finite = np.abs(stored[np.isfinite(stored)])
    usual = float(np.quantile(finite, 0.75)) if len(finite) else 0.0
    with np.errstate(over="ignore"):
        close = np.isclose(
            again.astype(np.result_type(stored, 1j) if again.dtype.kind == "c" else stored.dtype),
            stored,
            rtol=ROUNDING,
            atol=ROUNDING * usual,
            equal_nan=True,
        )
    return np.asarray(close.reshape(len(stored), -1).all(axis=1))


def _near_ties(problem: Problem[Any], request: Request, stored: Values, cells: Cells) -> Mask:
    """The runs in which a statistic or the scores show that rounding alone could turn the decision."""
    now, none = cells.values, np.zeros(len(request.runs), bool)
    if request.decider is None or request.restore or not now:
        return none
    if request.decider in problem.tests and "statistic" in stored.keys() & now.keys():
        # Since the threshold is stored, equal values can only be decided differently if they lie on it.
        values = stored["statistic"], now["statistic"]
        return np.asarray(_agree(*values) & (values[0] != values[1]) & np.isfinite(values[0]))
    if "score" not in now or "decision" not in stored:
        return none
    before, after = (now["score"][np.arange(len(none)), values["decision"]] for values in (stored, now))
    tied = np.isclose(before, after, rtol=ROUNDING, atol=0) & (stored["decision"] >= 0) & (now["decision"] >= 0)
    says_nothing = len(none) > 8 and (now["score"] == now["score"][:, :1]).all()
    return none if says_nothing else np.asarray(tied)


def _moved_threshold(problem: Problem[Any], decider: str | None, seconds_per_run: float) -> Mismatch | None:
    """A threshold may rest on draws that no stored run has. One is calibrated again, unless that would take long."""
    table = problem.findings.thresholds.get(decider or "")
    if decider is None or not table:
        return None
    for point in points(problem.spec.grid, table["axes"]):
        if not (cuts := table["found"].get(threshold_key(table["axes"], point))):
            continue
        if seconds_per_run * sum(cut["runs"] for cut in cuts) > _MOST_SECONDS:
            return None
        try:
            again = problem.calibrate(decider, point)
        except (InputError, SweepError) as error:
            raise _Failed("to be calibrated") from error
        for cut in cuts:
            level = again[cut["size"]].level
            if not np.isclose(level, cut["level"], rtol=ROUNDING, atol=cut["stderr"] / 10):
                return Mismatch("decider", f"its calibrated threshold {cut['level']:.7g} became {level:.7g}")
        break
    return None


def _shown(manifest: Manifest, variable: str, value: Any) -> str:
    if variable in NAMED_BY:
        return repr(manifest.labels[NAMED_BY[variable]][value]) if value >= 0 else "something else"
    if not np.size(value):
        return "something of another shape, or with other labels"
    return np.array2string(np.asarray(value), precision=7, threshold=6, separator=", ")
