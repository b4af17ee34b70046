"""The units in which a stage's work is handed out."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from demsweep.problems.base import Problem
from demsweep.sweep.sizing import pieces_of
from demsweep.sweep.subtasks import Stage, Subtask, subtasks_of
from demsweep.sweep.tasks import Task
from demsweep_storage.manifest import Block, Manifest


class Job(NamedTuple):
    """The subtasks of a block that go into one task. No two jobs share a chunk."""

    block: Block
    subtasks: tuple[Subtask, ...]

    @property
    def stage(self) -> Stage:
        return self.subtasks[0].stage


class PieceOf(NamedTuple):
    job: Job
    position: int


def subtask_groups(stage: Stage, manifest: Manifest, problem: Problem[Any]) -> list[tuple[Subtask, ...]]:
    """Subtasks that share work go together. The others go alone, so that a slow one holds up no other."""
    subtasks = subtasks_of(stage, manifest)
    alone = [
        subtask
        for subtask in subtasks
        if stage == "decide" and subtask.decider is not None
        if problem.decides_alone(manifest.deciders[subtask.decider])
    ]
    together = tuple(subtask for subtask in subtasks if subtask not in alone)
    return [group for group in (together, *((subtask,) for subtask in alone)) if group]


def cut_up(
    task: Task, manifest: Manifest, problem: Problem[Any], cell_seconds: float, workers: int
) -> list[tuple[Task, int]]:
    """The task's next runs, as a piece for each of up to so many workers. Beside each is its first run in the block."""
    point, start = manifest.point(manifest.positions(task.block[:-1])[0]), manifest.run_range(task.block).start
    last = list(task.goals)[-1]
    decider = None if last.decider is None else manifest.deciders[last.decider]

    def batch_end(run: int) -> int:
        return problem.batch_of(point, decider, start + run).stop - start

    done = np.array([subtask.done(manifest, task.marker) for subtask in task.goals])
    pieces = pieces_of(done, np.array([*task.goals.values()]), cell_seconds, workers, task.seconds, batch_end)
    return [(replace(task, goals=dict(zip(task.goals, goals, strict=True))), first) for first, goals in pieces]
