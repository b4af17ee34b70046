"""The outline of a sweep: `open_sweep` gets a cube and its workers ready, and `Sweep.finish` runs the stages.

The stages are: train models, calibrate thresholds, decide and measure, add runs until any target (such as
`target_stderr`) is met, and reduce the runs to the cube's means and standard errors. Each does only what the cube
lacks, so a sweep can be resumed. All this runs in the driver, the process that the user started. The *recipe* is the
spec with its code and what has been learnt by running it. To *grow* the cube is to store a new *manifest*, its list of
axes, variables and wanted runs.
"""

import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from demsweep.clusters import ClusterOptions, open_pool
from demsweep.clusters.pool import Pool
from demsweep.cubes.status import describe_failures
from demsweep.errors import DemsweepWarning, SweepError
from demsweep.recipe import Recipe
from demsweep.record.schema import Schema
from demsweep.sweep import TASK_MODULES
from demsweep.sweep.calibrating import calibrate_missing, missing_thresholds
from demsweep.sweep.caveats import warn_of_caveats
from demsweep.sweep.committing import Committer
from demsweep.sweep.discards import NOTHING, Discards
from demsweep.sweep.dispatch import Dispatcher
from demsweep.sweep.emptying import mark_inapplicable
from demsweep.sweep.failures import Failures
from demsweep.sweep.gathering import SpecSource, gather
from demsweep.sweep.head_start import HeadStart
from demsweep.sweep.manifests import manifest_for_recipe
from demsweep.sweep.opening import mend, open_for_writing
from demsweep.sweep.probing import with_schema
from demsweep.sweep.progress import Progress, shown_progress
from demsweep.sweep.remeasuring import copy_decisions
from demsweep.sweep.steps import Steps
from demsweep.sweep.stopping import Stopping, describe_still_open
from demsweep.sweep.subtasks import Stage, is_unfinished, subtasks_of, unfinished_deciders
from demsweep.sweep.training import train_missing, trained_without_runs, try_trained_deciders
from demsweep.usercode.sandbox import stop_idle
from demsweep_storage import wording
from demsweep_storage.cube import read_note
from demsweep_storage.errors import DamageError
from demsweep_storage.stores import Location, open_store
from demsweep_storage.verify import damaged_chunks
from demsweep_storage.writer import Writer

_MOST_MENDINGS = 3
"""How often one damaged chunk is computed again before the sweep gives up."""


class Sweep:
    """A sweep whose cube this process holds for writing. Each of its `listeners` is called with the progress."""

    def __init__(
        self, writer: Writer, recipe: Recipe, held_back: Collection[str], head_start: HeadStart, pool: Pool
    ) -> None:
        self.writer, self._recipe, self._pool = writer, recipe, pool
        self.listeners: list[Callable[[Progress], None]] = []
        index = writer.cube.manifest.deciders.index
        failures = Failures(recipe.problem.keeps_in_step, [*map(index, recipe.unlisted)], [*map(index, held_back)])
        self._committer = Committer(writer, failures)
        self._dispatcher = Dispatcher(writer, recipe.problem, pool, self._report, self._committer, head_start)
        self._mendings: Counter[str] = Counter()
        self._has_voided = False
        """Whether some chunks have been discarded since the last check, and must be computed again."""
        self._still_open = "more may follow" if recipe.spec.has_target else ""
        self._latest: dict[str, Progress] = {}
        """The latest progress of each stage, to be reported once more when no more runs can follow."""

    def finish(self, steps: Steps) -> None:
        """Run every stage that has work left. Raises `SweepError` at the end if some cells failed."""
        if self._recipe.problem.untrained or trained_without_runs(self.writer.cube, self._recipe):
            steps.do("train", self._train)
        if missing_thresholds(self._recipe):
            steps.do("calibrate", self._calibrate)
        if "decisions_from" in self.writer.cube.manifest.recipe:
            steps.do("copy decisions", partial(copy_decisions, self.writer))
        self._fill(steps)
        if self._recipe.spec.has_target:
            steps.do("add runs", self._add_runs)
        steps.do("reduce", self._reduce)

    def _fill(self, steps: Steps) -> None:
        """Make the runs that the manifest calls for, and again for as long as damage is found."""
        self._decide_and_measure(steps)
        while steps.do("check", self._check):
            self._decide_and_measure(steps)

    def _train(self) -> None:
        """Fit the missing models, and then give their deciders the trial that other code had at the start."""
        # A cube that was pruned or started over was made elsewhere, and then moved.
        self._recipe = replace(self._recipe, location=self.writer.cube.store.location)
        if self._recipe.problem.untrained:
            self._recipe = train_missing(self.writer, self._recipe, self._pool, self._report)
        if deciders := trained_without_runs(self.writer.cube, self._recipe):
            if not self.writer.cube.markers and len(deciders) == len(self._recipe.spec.deciders):
                self._recipe = with_schema(self._recipe, Schema())  # the default loss was chosen with no decision seen
            self._grow(try_trained_deciders(self._recipe, deciders, self._pool))

    def _calibrate(self) -> None:
        self._recipe = calibrate_missing(self.writer, self._recipe, self._pool, self._report)

    def _decide_and_measure(self, steps: Steps) -> None:
        """Run the stages that decide and measure, retrying what fails.

        Measuring begins with the first decisions. A world's runs are measured as they are decided.
        """
        at_once = self._recipe.problem.measures_as_it_decides
        verb = "decide and measure" if at_once else "decide"
        parts = {f"{verb} {name}": name for name in self.writer.cube.manifest.deciders}

        def decide() -> dict[str, str]:
            failures = self._attempt("decide", "measure") if at_once else self._attempt("decide")
            by_part = {
                part: [fault for fault in failures if fault["decider"] in (name, None)] for part, name in parts.items()
            }
            return {part: describe_failures(faults, most=3) for part, faults in by_part.items() if faults}

        def measure() -> dict[str, str]:
            return {"measure": describe_failures(failures, most=3)} if (failures := self._attempt("measure")) else {}

        with steps.step_in_parts([] if at_once else ["measure"]) as carry_out_measuring:
            with steps.step_in_parts(list(parts)) as carry_out_deciding:
                carry_out_deciding(decide)
            if not at_once:
                carry_out_measuring(measure)

    def _check(self) -> bool:
        """Read back what was written. True if chunks were discarded, now or since the last check."""
        self._mend()
        voided, self._has_voided = self._has_voided, False
        return voided

    def _reduce(self) -> None:
        """Write the means and standard errors, and report any deciders that are unfinished."""
        self.writer.seal()
        cube = self.writer.cube
        warn_of_caveats(self._recipe)
        unfinished = unfinished_deciders(cube)
        if unfinished and unfinished <= set(self._recipe.unlisted):
            message = (
                f"{cube.store.location} lacks cells of {', '.join(sorted(unfinished))}, which the spec no longer lists."
            )
            warnings.warn(message, DemsweepWarning, stacklevel=2)
        elif unfinished:
            failures = self._failures()
            hint = ' With on_error = "record", a run in which a decider raises or gives NaN is kept as failed.'
            of_deciders = any(failure["decider"] is not None for failure in failures)
            could_be_kept = of_deciders and not self._committer.failures.are_all_crashes_or_timeouts
            if self._recipe.spec.records_errors or not could_be_kept:
                hint = ""
            raise SweepError(
                f"{cube.store.location} is incomplete; all else has finished.\n{describe_failures(failures)}\n"
                f"{wording.command('resume')} tries again. After a correction, {_how_to_redo(failures)}.{hint}"
            )

    def _attempt(self, *stages: Stage) -> list[dict[str, Any]]:
        """Do what is missing of these stages, growing and mending the cube as needed. Returns their failures."""
        while True:
            try:
                for stage in stages:
                    if stage == stages[0] or (not self._committer.outgrown and self._is_unfinished(stage)):
                        self._dispatcher.run(stage)
            except DamageError:
                self._committer.written.update(self.writer.cube.markers)
                if not self._mend():
                    raise
                continue
            if self._committer.failures.empty_cells:
                self._dispatcher.drain()  # no worker may write while the cube grows
            outgrown, empty_cells = self._committer.outgrown, self._committer.failures.take_empty_cells()
            if not (outgrown or empty_cells):
                return [failure for failure in self._failures() if failure["stage"] in stages]
            if empty_cells:
                self._recipe = mark_inapplicable(self.writer, self._recipe, empty_cells)
                self._has_voided |= not self._recipe.problem.measures_as_it_decides
            if outgrown:
                self._grow(with_schema(self._recipe, self._recipe.findings.schema.joined(outgrown)))
                self._committer.outgrown = None

    def _failures(self) -> list[dict[str, Any]]:
        noted = self._committer.failures.note(self.writer.cube.manifest)
        return [failure for failure in noted if failure["decider"] not in self._recipe.unlisted]

    def _is_unfinished(self, stage: Stage) -> bool:
        cube = self.writer.cube
        return any(is_unfinished(cube, cube.manifest, subtask) for subtask in subtasks_of(stage, cube.manifest))

    def _grow(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self.writer.grow(manifest_for_recipe(self.writer.cube.manifest, recipe, ()))

    def _report(self, progress: Progress) -> None:
        if self._still_open and progress.stage in get_args(Stage):
            self._latest[progress.stage] = progress
            progress = progress._replace(still_open=self._still_open)
        for listener in self.listeners:
            listener(progress)

    def _mend(self) -> bool:
        """Discard those of the newly written chunks that are damaged. True if there were any."""
        self._dispatcher.drain()
        damage = damaged_chunks(self.writer.cube, sorted(self._committer.written))
        self._committer.written.clear()
        if damage:
            mend(self.writer, self._recipe, damage)
            self._has_voided = True
            self._mendings.update(damaged.key for damaged in damage)
            ((key, times),) = self._mendings.most_common(1)
            if times > _MOST_MENDINGS:
                raise DamageError(f"{key} comes back damaged each time it is written. Check the disk or the store.")
        return bool(damage)

    def _add_runs(self) -> None:
        """Add runs in rounds, and check the targets after each, until they are met.

        All rounds are one step, since Prefect would take longer to record each than the sweep takes to compute it.
        """
        stopping = Stopping(self._recipe.spec, in_step=self._recipe.problem.keeps_in_step)
        while (unfinished := unfinished_deciders(self.writer.cube)) <= set(self._recipe.unlisted):
            if (manifest := stopping.next_manifest(self.writer.cube, unfinished)) is None:
                for remark in stopping.remarks(self.writer.cube):
                    warnings.warn(remark, DemsweepWarning, stacklevel=2)
                break
            self._still_open = describe_still_open(self.writer.cube.manifest, manifest)
            self.writer.grow(manifest)
            self._fill(Steps())
        self._still_open = ""
        for progress in self._latest.values():
            self._report(progress)


@contextmanager
def open_sweep(
    cube: Location,
    spec: SpecSource | Recipe | None,
    cluster: ClusterOptions,
    *,
    discards: Discards = NOTHING,
    decisions_from: Location | None = None,
    tell: bool = False,
) -> Iterator[Sweep]:
    """Start the workers, make or grow the cube, and yield its sweep. Without a spec, the cube's stored one is resumed.

    `tell` prints how a spec's table was read.
    """
    with ExitStack() as stack:
        stack.callback(stop_idle)  # the sandboxes in which this process has called the user's code
        pool = stack.enter_context(closing(open_pool(cluster, preload=TASK_MODULES)))
        if cluster.is_local and not (read_note(open_store(cube), "seal") or {}).get("filled"):
            pool.warm_up()
        workers = cluster.workers_on_this_machine()
        recipe = spec if spec is None or isinstance(spec, Recipe) else gather(spec, tell=tell)
        opened = open_for_writing(cube, recipe, pool, discards, decisions_from=decisions_from, workers=workers)
        with closing(opened.writer), closing(pool):  # the workers stop before the lease ends
            if not opened.writer.cube.is_filled():
                pool.start()
            yield Sweep(*opened, pool)


def run_stages(sweep: Sweep, *, progress: bool) -> None:
    """Finish an open sweep, and show its progress if that is asked for."""
    with shown_progress(sweep.listeners, enabled=progress):
        sweep.finish(Steps())


def _how_to_redo(failures: list[dict[str, Any]]) -> str:
    if any(failure["decider"] is None for failure in failures):  # the fault is in the code that makes the data
        return wording.either(shell="`demsweep run --redo-all`", python="`redo=True`") + " starts the cube over"
    redo = wording.either(shell="`demsweep run --redo NAME`", python="`demsweep.run(spec, cube, redo=[name])`")
    return f"{redo} recomputes a decider"
