"""Simulators and worlds as functions of given standard normal numbers. This runs in the sandbox."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from demsweep.rare.particles import MAX_NORMALS, Floats, Shortage
from demsweep.rare.stand_in import NotByRuns, StandIn
from demsweep.record.batches import Runs, by_run
from demsweep.usercode.answers import Asker
from demsweep.usercode.batches import taken
from demsweep.usercode.calls import Call, Function
from demsweep.usercode.functions import as_statistic, checked_page
from demsweep.usercode.loading import Code
from demsweep.usercode.worlds import World, checked_pair, paging_of

_TRIAL_RUNS = 37
_TAKES_BATCHES: LRUCache[Hashable, bool] = LRUCache(1024)


class SteeredRuns(NamedTuple):
    statistics: Floats
    truths: Runs


def simulate(code: Code, call: Call, size: int, dimensions: int, normals: Floats) -> Any:
    function = Function(code, call)

    def make(rng: StandIn, runs: int) -> Any:
        return checked_page(function, function.with_rng(rng, runs, size), (runs, size, dimensions))

    return drawn((function.key, size), make, normals)


def drawn(key: Hashable, make: Callable[[StandIn, int], Floats], normals: Floats) -> Floats | Shortage:
    """`make(rng, runs)` for a run in each row of `normals`. `key` names the function."""
    parts = _steered(make, normals, _takes_batches(key, make))
    return parts if isinstance(parts, Shortage) else np.concatenate(parts)


def play(codes: list[Code], world: World, asker: Asker, per_run: bool, normals: Floats) -> SteeredRuns | Shortage:
    """A statistic's values and the truths. Each run is asked about at once, since a stream draws as it is read."""
    function = Function(codes[0], world.call)
    paging = paging_of(codes[0], function, world) if world.batched else None
    nesting = paging and paging.nesting

    def make(rng: StandIn, runs: int) -> SteeredRuns:
        function.activate()
        data, truth = checked_pair(
            function, function.with_rng(rng, **{"runs": runs} if world.batched else {}), "a search"
        )
        if rng.is_short:
            return SteeredRuns(np.zeros(runs), [False] * runs)
        truths = [truth] * runs if paging is None or paging.truth else by_run(truth, runs)
        assert truths is not None  # the probe has seen to that
        asker.function.activate()
        if world.batched and not per_run:
            (answers,) = asker.batch(range(runs), -1, lambda _: data)
        elif world.batched:
            answers = asker.each([-1] * runs, partial(taken, data, nesting))
        else:
            answers = asker.each([-1], lambda _: data)
        return SteeredRuns(as_statistic(answers.decisions, runs), truths)

    key = function.key, asker.function.key
    in_batches = world.batched and _takes_batches(key, lambda rng, runs: make(rng, runs).statistics)
    parts = asker.function.unseeded(lambda: _steered(make, normals, in_batches))
    if isinstance(parts, Shortage):
        return parts
    return SteeredRuns(
        np.concatenate([part.statistics for part in parts]), np.concatenate([part.truths for part in parts])
    )


def _steered(make: Callable[[StandIn, int], Any], normals: Floats, in_batches: bool) -> list[Any] | Shortage:
    parts = []
    for own in [normals] if in_batches else normals[:, None]:
        parts.append(make(rng := StandIn(own), len(own)))
        if rng.is_short:
            # Where runs differ in what they take, some to spare save many restarts.
            return Shortage(rng.needed if in_batches or not normals.size else min(2 * rng.needed, MAX_NORMALS))
    return parts


def _takes_batches(key: Hashable, make: Callable[[StandIn, int], Any]) -> bool:
    """Whether each run of a batch rests on its own numbers. If not, as when a count is random, runs are made singly."""
    if key not in _TAKES_BATCHES:
        try:
            make(rng := StandIn(np.empty((_TRIAL_RUNS, 0))), _TRIAL_RUNS)
            normals = np.random.default_rng(0).standard_normal((_TRIAL_RUNS, rng.needed))
            whole = make(StandIn(normals), _TRIAL_RUNS)
            part = make(StandIn(normals[:8:-1]), _TRIAL_RUNS - 9)
            _TAKES_BATCHES[key] = bool(np.allclose(whole[:8:-1], part, rtol=1e-4, atol=1e-9))
        except NotByRuns:
            _TAKES_BATCHES[key] = False
    return _TAKES_BATCHES[key]
