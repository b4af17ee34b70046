"""How the driver, the process that the user started, keeps its workers busy with one stage of a sweep.

`stages.py` calls `Dispatcher.run` for the stage "decide" or "measure". The cube is cut into *blocks*, each some grid
points (its *rows*) times a range of runs. A *subtask* is one stage for one decider, a *job* is a block and the subtasks
that share their work in it, and a *task* is a few seconds of a job. Quick jobs are sent several at once, and a slow one
is cut into *pieces* if workers would stand idle. `committing.py` takes in what comes back. Progress is counted in
*cells*, each one run of one decider at one point.
"""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from demsweep.clusters.pool import Lost, Pool
from demsweep.problems.base import Problem
from demsweep.problems.world import InAWorld
from demsweep.sweep.committing import Committer
from demsweep.sweep.head_start import HeadStart
from demsweep.sweep.jobs import Job, PieceOf, cut_up, subtask_groups
from demsweep.sweep.progress import Progress
from demsweep.sweep.sizing import SECONDS_TO_LEARN, Speeds, task_seconds
from demsweep.sweep.subtasks import Counts, Stage, Subtask, subtasks_of
from demsweep.sweep.tasks import Outcome, PieceOutcome, Task, TaskOutcome, compute_piece, perform_here, perform_in_turn
from demsweep.usercode import sandbox
from demsweep_storage.errors import DamageError
from demsweep_storage.manifest import Block, Manifest
from demsweep_storage.writer import Writer


class Dispatcher:
    """Sends tasks to the workers. A job has at most one task in flight, so no two workers extend one chunk."""

    def __init__(
        self,
        writer: Writer,
        problem: Problem[Any],
        pool: Pool,
        report: Callable[[Progress], None],
        committer: Committer,
        head_start: HeadStart,
    ) -> None:
        self._writer, self._problem, self._pool, self._report = writer, problem, pool, report
        self._committer, self._head_start = committer, head_start
        self._in_flight: dict[Job, Task] = {}
        self._in_flight_by_stage: Counter[Stage] = Counter()
        self._pieces: dict[Job, list[PieceOutcome | None]] = {}
        """The outcomes of the pieces of each job that was cut up. None stands for a piece that is still out."""
        self._speeds = Speeds()
        self._seconds_in_driver = SECONDS_TO_LEARN
        """How much longer the driver may work by itself."""
        self._sends_jobs_singly = False
        """True once workers have died, so that a job which kills them takes no other job with it."""
        self._measurable: dict[Block, None] = {}
        """The blocks that have new decisions, as an ordered set."""
        self._gained_in_pass = self._cells_done = 0

    def run(self, stage: Stage) -> None:
        """Go over the stage's blocks, and over the failed ones again for as long as that helps.

        Ends early if the cube must grow first, which the committer's `outgrown` then shows.
        """
        manifest, cube = self._manifest, self._writer.cube
        of_deciders = [subtask for subtask in subtasks_of(stage, manifest) if subtask.decider is not None]
        self._cells_done = sum(min(map(cube.count, subtask.slots(manifest))) for subtask in of_deciders)
        while True:
            self._committer.failures.try_again(manifest, stage)
            self._gained_in_pass = 0
            self._one_pass(stage)
            if self._committer.outgrown or not self._gained_in_pass or not self._committer.failures.any_in(stage):
                break
        self._committer.flush()

    def drain(self) -> None:
        """Wait for the tasks in flight, and commit them. Those that read a damaged file are dropped."""
        while self._pool.in_flight:
            with suppress(DamageError):
                if (taken := self._pool.take()) is not None:
                    self._receive(*taken, "measure")
        self._in_flight.clear()
        self._pieces.clear()
        self._in_flight_by_stage.clear()

    @property
    def _manifest(self) -> Manifest:
        return self._writer.cube.manifest

    def _one_pass(self, stage: Stage) -> None:
        """Send each of the stage's jobs until it is done or has failed."""
        groups = subtask_groups(stage, self._manifest, self._problem)
        jobs = (Job(block, subtasks) for block in self._manifest.blocks() for subtasks in groups)
        unvisited: Iterator[Job] = filter(self._goals, jobs)
        if self._manifest.point_runs is not None:
            # Under a target, jobs differ in size and all workers wait for the last, so the short ones go at the end.
            unvisited = iter(sorted(unvisited, key=self._cells_left, reverse=True))
        waiting = deque(islice(unvisited, 2))
        if len(waiting) == 1 and self._may_work_in_driver:
            self._report(Progress(stage, self._cells_done, self._manifest.cells))
            self._work_in_driver(waiting[0], stage)
            waiting = deque(filter(self._goals, waiting))
        if waiting:
            self._seconds_in_driver = 0  # from now on a worker is at hand, with its code loaded
            sandbox.stop_idle()  # workers have sandboxes of their own, and may need the memory or the device
        while self._committer.outgrown is None:
            self._hand_out(waiting, unvisited)
            if stage == "decide" and not self._problem.measures_as_it_decides:
                self._measure_early()
            self._report(Progress(stage, self._cells_done, self._manifest.cells))
            if not waiting and not self._in_flight_by_stage[stage]:
                return
            if (taken := self._pool.take()) is not None:
                # A task may have stopped for time, and then the rest of its job goes first.
                ended = self._receive(*taken, stage)
                waiting.extendleft(job for job in ended if job.stage == stage and self._goals(job))
        self.drain()

    @property
    def _may_work_in_driver(self) -> bool:
        """Whether the driver may do a worker's task. It can for a world, whose numbers all come from a sandbox."""
        is_world = isinstance(self._problem, InAWorld)
        return is_world and self._pool.is_local and self._seconds_in_driver > 0 and not self._in_flight

    def _work_in_driver(self, job: Job, stage: Stage) -> None:
        """Begin a lone job in this process. A small sweep is then done sooner than a worker could have started."""
        if (task := self._new_task(job, self._seconds_in_driver)) is not None:
            outcome, seconds = perform_here(replace(task, cell_seconds=self._head_start.cell_seconds))
            self._seconds_in_driver -= seconds
            self._receive((job,), [(outcome, seconds)], stage)

    def _hand_out(self, waiting: deque[Job], unvisited: Iterator[Job]) -> None:
        """Fill the pool with tasks. Unless the `unvisited` jobs are used up, some are left `waiting`."""
        threads = max(self._pool.threads, 1)
        while True:
            jobs_at_once = 1 if self._sends_jobs_singly else self._speeds.blocks_in_a_task(threads)
            waiting.extend(islice(unvisited, max(2 * threads * jobs_at_once - len(waiting), 0)))
            if not waiting or not self._pool.has_room():
                return
            if (unfinished := len(waiting) + self._in_flight_by_stage[waiting[0].stage]) < threads:
                self._submit_in_pieces(waiting.popleft(), workers=-(-threads // unfinished))
            else:
                # Towards the end tasks get shorter, so that all workers finish together.
                count = min(jobs_at_once, -(-len(waiting) // (2 * threads)))
                self._submit([waiting.popleft() for _ in range(count)], task_seconds(threads))

    def _measure_early(self) -> None:
        """Keep one measuring task running beside the deciders, so that a long sweep soon has results to show."""
        if self._in_flight_by_stage["measure"]:
            return
        # Distances between sets are dear and shared by the deciders, so those wait for all of a block's decisions.
        busy = {job.block for job in self._in_flight} if self._problem.spec.distance.uses_sets else set()
        for block in [candidate for candidate in self._measurable if candidate not in busy]:
            job = Job(block, tuple(subtasks_of("measure", self._manifest)))
            if self._submit([job], task_seconds(self._pool.threads)):
                return
            del self._measurable[block]

    def _goals(self, job: Job) -> dict[Subtask, Counts]:
        """For each of a job's subtasks that has work to hand out, the runs to reach in each row of the block."""
        if job in self._in_flight:
            return {}
        manifest, marker = self._manifest, self._writer.cube.markers.get(job.block, {})
        goals = {}
        for subtask in job.subtasks:
            if not (goal := subtask.goal(manifest, job.block, marker)).any():
                continue
            goal[self._committer.failures.barred_rows(subtask, job.block, job.subtasks)] = 0
            if (
                subtask.decider not in self._committer.failures.held_back
                and (subtask.done(manifest, marker) < goal).any()
            ):
                goals[subtask] = goal
        return goals

    def _cells_left(self, job: Job) -> int:
        manifest, marker = self._manifest, self._writer.cube.markers.get(job.block, {})
        left = (goal - subtask.done(manifest, marker) for subtask, goal in self._goals(job).items())
        return sum(int(runs[runs > 0].sum()) for runs in left)

    def _new_task(self, job: Job, seconds: float) -> Task | None:
        """The job's next task, which from now on counts as in flight. None if the job has no work left."""
        if not (goals := self._goals(job)):
            return None
        cube, lease = self._writer.cube, self._writer.lease.token
        marker = cube.markers.get(job.block, {})
        precomputed = [cells for cells in self._head_start.precomputed.pop(job.block, ()) if cells.subtask in goals]
        self._in_flight[job] = Task(
            cube.store.location, cube.manifest.digest, lease, job.block, marker, goals, seconds, precomputed
        )
        self._in_flight_by_stage[job.stage] += 1
        return self._in_flight[job]

    def _submit(self, jobs: list[Job], seconds: float) -> bool:
        """Send the next tasks of these jobs to one worker. False if none of them has work left."""
        if tasks := {job: task for job in jobs if (task := self._new_task(job, seconds))}:
            self._pool.submit(tuple(tasks), jobs[0].stage, perform_in_turn, *tasks.values())
        return bool(tasks)

    def _submit_in_pieces(self, job: Job, workers: int) -> None:
        """Send a job's next task in pieces to up to so many workers, if it is slow enough, and else whole."""
        if (cell_seconds := self._speeds.of_a_cell.get(job.subtasks)) is None:
            self._submit([job], SECONDS_TO_LEARN)
            return
        if (task := self._new_task(job, task_seconds(self._pool.threads))) is None:
            return
        if len(pieces := cut_up(task, self._manifest, self._problem, cell_seconds, workers)) < 2:
            self._pool.submit((job,), job.stage, perform_in_turn, task)
            return
        self._pieces[job] = [None] * len(pieces)
        for position, (part, first) in enumerate(pieces):
            self._pool.submit(PieceOf(job, position), job.stage, compute_piece, part, first)

    def _receive(self, label: Any, result: Any, stage: Stage) -> tuple[Job, ...]:
        """Take in what a worker has sent back. Returns the jobs that are no longer in flight."""
        if isinstance(label, PieceOf):
            self._receive_piece(label, PieceOutcome([], False) if isinstance(result, Lost) else result)
            return ()
        jobs: tuple[Job, ...] = label
        if isinstance(result, Lost):
            self._sends_jobs_singly = True
            result = [(result, 0.0)] if len(jobs) == 1 else []
        for job, (outcome, seconds) in zip(jobs, result, strict=False):
            self._accept(job, outcome, stage)
            if isinstance(outcome, TaskOutcome) and outcome.cell_seconds:
                self._speeds.of_a_cell[job.subtasks] = outcome.cell_seconds
                self._speeds.note_block(seconds)
        for job in jobs[len(result) :]:  # the worker's time was up before it began these
            self._accept(job, TaskOutcome({}, []), stage)
        return jobs

    def _receive_piece(self, piece: PieceOf, outcome: PieceOutcome) -> None:
        """Keep one piece. Once all the pieces of a job are back, send them to one worker to be written."""
        job = piece.job
        self._pieces[job][piece.position] = outcome
        if None in self._pieces[job]:
            return
        outcomes = [piece_outcome for piece_outcome in self._pieces.pop(job) if piece_outcome is not None]
        if timed := [piece_outcome.cell_seconds for piece_outcome in outcomes if piece_outcome.cell_seconds]:
            self._speeds.of_a_cell[job.subtasks] = min(timed)
        task = self._in_flight[job]
        precomputed = [cells for piece_outcome in outcomes for cells in piece_outcome.precomputed]
        # If all the pieces were finished, the worker has only to write them, and gets no time to compute more.
        seconds = 0.0 if all(piece_outcome.is_whole for piece_outcome in outcomes) else task.seconds
        self._pool.submit((job,), job.stage, perform_in_turn, replace(task, precomputed=precomputed, seconds=seconds))

    def _accept(self, job: Job, outcome: Outcome | Lost, stage: Stage) -> None:
        """End a job's task: have it committed, and count what it has added to the `stage` that is being run."""
        task = self._in_flight.pop(job)
        self._in_flight_by_stage[job.stage] -= 1
        gains = self._committer.accept(job, task, outcome)
        if job.stage == "decide" and isinstance(outcome, TaskOutcome) and outcome.entries:
            self._measurable[job.block] = None
        if job.stage == stage:
            self._gained_in_pass += sum(gains.values())
            self._cells_done += sum(cells for subtask, cells in gains.items() if subtask.decider is not None)
