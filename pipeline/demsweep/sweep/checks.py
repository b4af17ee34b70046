"""Refusing a bad spec before it starts: each of its parts is built wherever on the grid it can differ."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice, product
from typing import Any

from demsweep.draws import Source
from demsweep.errors import InputError
from demsweep.losses import why_unmeasurable
from demsweep.problem import Part, Problem
from demsweep.spec.model import DeciderSpec, LawSpec
from demsweep.spec.values import Point, describe_point, names_in, resolve
from demsweep.usercode import estimators, functions, sandbox
from demsweep.usercode.bundle import Bundle
from demsweep.usercode.collect import with_strays

MAX_RUN_VALUES = 2**25
_CHECK_LIMIT = 600.0


def check_grid(problem: Problem) -> None:
    laws = (problem.candidates, *problem.makers)
    for part in (*laws, problem.weights, problem.noises, problem.run_weights):
        _everywhere(problem, part, part)
    _everywhere(problem, lambda point: _check_dimensions(problem, point), *laws)
    _everywhere(problem, lambda point: _check_distance(problem, point), *laws, problem.gauge, problem.sizes)
    for part in problem.deciders.values():
        _everywhere(problem, part, part)


def check_code(problem: Problem, owner: DeciderSpec | LawSpec) -> Bundle:
    """Load the code and match its parameters, without calling it. The bundle gains any modules that turn up."""
    bundle = problem.bundles[owner.path]
    try:
        for point in islice(_points(problem, names_in(owner.parameters)), 64):
            parameters = resolve(owner.parameters, point)
            if isinstance(owner, LawSpec):
                sandbox.call(bundle, _CHECK_LIMIT, functions.check_function, owner.call, parameters, 2)
            elif owner.kind == "call":
                sandbox.call(bundle, _CHECK_LIMIT, functions.check_function, owner.target, parameters, 1)
            else:
                sandbox.call(bundle, _CHECK_LIMIT, estimators.check_estimator, owner.target, parameters, problem.names)
        strays = sandbox.call(bundle, _CHECK_LIMIT, functions.stray_modules) if bundle.modules else {}
    except sandbox.Fault as fault:
        remedy = "" if str(fault).endswith((".", "?")) else ". Correct the code or its name in the spec."
        raise InputError(f"{owner.path}: {fault}{remedy}") from None
    return with_strays(bundle, strays) if strays else bundle


def _points(problem: Problem, names: Iterable[str]) -> Iterator[Point]:
    """Every combination of these axes, with the others at their first value."""
    grid, varied = problem.spec.grid, set(names)
    for values in product(*(axis if name in varied else axis[:1] for name, axis in grid.items())):
        yield dict(zip(grid, values, strict=True))


def _everywhere(problem: Problem, check: Callable[[Point], Any], *parts: Part) -> None:
    names = {name for part in parts for name in part.axes}
    for point in _points(problem, names):
        try:
            check(point)
        except InputError as error:
            where = describe_point({name: value for name, value in point.items() if name in names})
            raise InputError(f"at {where}, {error}" if where else str(error)) from None


def _check_dimensions(problem: Problem, point: Point) -> None:
    named = {
        f"hypotheses.{name}": it for name, it in zip(problem.names, problem.candidates(point).families, strict=True)
    }
    named |= {f"truth.{name}": maker(point) for name, maker in zip(problem.components, problem.makers, strict=True)}
    first, reference = next(iter(named.items()))
    for path, family in named.items():
        if differing := {member.dimensions for member in family.members} - {reference.dimensions}:
            raise InputError(
                f"{path} has {differing.pop()} dimensions, and {'the table' if problem.table else first} has "
                f"{reference.dimensions}. Give every law the same number, by the length of its mean or parameters."
            )


def _check_distance(problem: Problem, point: Point) -> None:
    gauge, families = problem.gauge(point), problem.candidates(point).families
    dimensions, size = families[0].dimensions, max(problem.sizes(point))
    decided_size = gauge.decided_size(size)
    if (
        values := max(size, gauge.truth_size(size) or 0, gauge.references * (decided_size or 0)) * dimensions
    ) > MAX_RUN_VALUES:
        raise InputError(
            f"sample_size: one run would draw {values:,} numbers, past the limit of {MAX_RUN_VALUES:,}. Use smaller "
            "sets or fewer references."
        )
    decided = {name: [it.members[0], it.members[-1]] for name, it in zip(problem.names, families, strict=True)}
    if problem.mixes_members:
        for name, family in zip(problem.names, families, strict=True):
            decided[name].append(family.prior_mixture)

    for component, maker in zip(problem.components, problem.makers, strict=True):
        source = Source(maker(point).members[-1], 0.0, size)
        for name, laws in decided.items():
            if why := next(filter(None, (why_unmeasurable(gauge, source, law) for law in dict.fromkeys(laws))), None):
                raise InputError(
                    f"distance: there is no exact value from the truth {component!r} to the hypothesis {name!r}. {why} "
                    'In [distance], set truth and decided to "data", or ask for estimate = 256 (the points to draw in '
                    "place of a law), or choose another order or metric."
                )
