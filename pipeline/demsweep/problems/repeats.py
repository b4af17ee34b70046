"""The repeats of one decider at one grid point: searches where its runs can be steered, and else plain runs."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demsweep.errors import InputError
from demsweep.problems.searching import Searched, Unsearchable
from demsweep.randomness import generator
from demsweep.rare.checks import check_steering, plain_looks
from demsweep.rare.subjects import DECISION, TRUTH, Plan, Subject, planned
from demsweep.rare.tallies import Tally
from demsweep.usercode.sandbox import Fault

# The plain runs in which 100 errors must come, which gives their chance within 10%. A call for each run is dearer.
_MOST_IN_BATCHES, _MOST_ONE_BY_ONE = 2**26, 2**23
_ERRORS_IN_A_REPEAT, _LEAST_IN_A_REPEAT = 20, 4000
_NO_OBSTACLES = "crash", "timeout", "inapplicable"


@dataclass
class Sampler:
    searched: Searched
    subjects: list[Subject]
    seed: int
    stream: str
    batched: bool

    def repeat(self, repeat: int) -> Tally:
        shape, obstacle = (
            (len(self.searched.truths), len(self.searched.hypotheses)),
            self.obstacle or self.lack_of_leads,
        )
        if obstacle is None:
            try:
                tally = Tally(*shape)
                for index, (subject, plan) in enumerate(zip(self.subjects, self._plans, strict=True)):
                    tally.add(subject, plan, generator(self.seed, self.stream, repeat, index))
                    tally.shown += plan.shown if repeat == 0 else 0
                return tally
            except (InputError, Fault) as error:
                if isinstance(error, Unsearchable) or (isinstance(error, Fault) and not self._is_of_stretching(error)):
                    raise
                obstacle = str(error)
        tally, runs = Tally(*shape), self.plain_runs(obstacle)
        for index, subject in enumerate(self.subjects):
            tally.add_plainly(subject, generator(self.seed, f"plain {self.stream}", repeat, index), runs)
        return tally

    @cached_property
    def obstacle(self) -> str | None:
        """Why the runs cannot be steered, if a trial shows that. An error of the code's own recurs in plain runs."""
        try:
            for index, subject in enumerate(self.subjects):
                check_steering(subject.observe, generator(self.seed, f"trial of {self.stream}", index))
        except (InputError, Fault) as error:
            if isinstance(error, Unsearchable) or (isinstance(error, Fault) and error.kind in _NO_OBSTACLES):
                raise
            return str(error)
        return None

    @cached_property
    def lack_of_leads(self) -> str | None:
        """Why runs that can be steered cannot be led to their errors, if the survey shows that."""
        try:
            _ = self._plans
        except Unsearchable:
            raise
        except InputError as error:
            return str(error)
        except Fault as fault:
            if fault.kind in _NO_OBSTACLES:
                raise
            return str(fault)
        return None

    def plain_runs(self, obstacle: str) -> int:
        """Those of each subject in a repeat. Refuses, for this obstacle to a search, if they would be too many."""
        errors, runs = self._pilot
        if errors * self._most >= 100 * runs:
            return max(_LEAST_IN_A_REPEAT, math.ceil(_ERRORS_IN_A_REPEAT * runs / errors))
        needed = f"about {100 * runs / errors:.0e}" if errors else f"more than {100 * runs / 3:.0e}"
        raise InputError(
            f'{obstacle.rstrip(".")}. So sampling = "rare" cannot serve this. Plain sampling would need {needed} runs '
            f"to know its chance of error within 10%, since {errors} of {runs:,} had one. Correct that, or set "
            'sampling = "plain" and give it those runs.'
        )

    @cached_property
    def _plans(self) -> list[Plan]:
        streams = (generator(self.seed, f"survey of {self.stream}", index) for index in range(len(self.subjects)))
        return list(map(planned, self.subjects, streams))

    def _is_of_stretching(self, fault: Fault) -> bool:
        """Whether the search may be to blame, since it shows the code runs that are far from any real one."""
        is_stretched = any(each.leads.stretches for plan in self._plans for each in plan.sought)
        return fault.kind == "refusal" or (fault.kind == "error" and is_stretched)

    @cached_property
    def _pilot(self) -> tuple[int, int]:
        """The errors in some plain runs of each subject, and those runs. They belong to no repeat."""
        rng, errors, runs = generator(self.seed, f"pilot of {self.stream}"), 0, 0
        is_wrong = np.ones((len(self.searched.truths), len(self.searched.hypotheses)), bool)
        for truth, right in enumerate(self.searched.right):
            is_wrong[truth, right] = False
        while errors < _ERRORS_IN_A_REPEAT and runs < self._most / 16:
            more = max(runs, 2**12)
            for subject in self.subjects:
                for _, seen in plain_looks(subject.observe, rng, more, subject.longest, "batches"):
                    if not subject.reads_data or subject.possible.sum() <= 1:
                        return more, more  # it ignores the data, so there is nothing to wait for
                    errors += int(is_wrong[seen[:, TRUTH].astype(int), seen[:, DECISION].astype(int)].sum())
            runs += more
        return errors, runs

    @property
    def _most(self) -> int:
        return _MOST_IN_BATCHES if self.batched else _MOST_ONE_BY_ONE
