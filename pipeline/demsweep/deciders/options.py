"""The parameters of a built-in rule at one grid point, checked against the hypotheses."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from demsweep.deciders.calibration import Cut
from demsweep.errors import InputError, suggest
from demsweep.laws.base import Floats, quirk_of
from demsweep.laws.build import checked_weights
from demsweep.laws.resolution import search_axes
from demsweep.scenarios.mixture import Candidates, position
from demsweep.spec.values import Record, shown


@dataclass(frozen=True)
class DeciderOptions:
    name: str
    path: str
    rule: str
    given: Record
    candidates: Candidates
    cuts: Callable[[], dict[int, Cut]] | None = None
    """The thresholds by sample size, if the cube keeps them."""

    def allow(self, *keys: str) -> None:
        for key in self.given:
            if key not in keys:
                hint = suggest(key, keys) if keys else "Remove it."
                raise InputError(f"{self.path}.{key}: the rule {self.rule!r} has no such parameter. {hint}")

    def need_densities(self, *, simple: bool) -> None:
        kinds = set()
        for name, family in zip(self.candidates.names, self.candidates.families, strict=True):
            kinds |= {member.density for member in family.members}
            if None in kinds:
                raise InputError(
                    f"{self.path}: the rule {self.rule!r} needs likelihoods, and {name!r} has no density (it is a "
                    'table, a simulator, or has a singular cov). Change the law, or use "nearest" or an estimator.'
                )
            if (quirk := quirk_of(family.members)) and not quirk.keeps_density:
                raise InputError(
                    f"{self.path}: the rule {self.rule!r} needs the likelihood of {name!r}, but {quirk.reason}. "
                    "Use such values, or a decider that needs no likelihood."
                )
            if simple and not family.is_simple:
                raise InputError(
                    f'{self.path}: {name!r} is composite, which {self.rule!r} cannot test. Use "glrt" or "bayes".'
                )
            if family.continuum:
                try:
                    search_axes(family.continuum)
                except InputError as error:
                    raise InputError(f"{self.path}: in {name!r}, {error}") from None
        if len(kinds) > 1:
            raise InputError(
                f'{self.path}: a density and a mass cannot be compared. Use rule = "nearest", or laws of one kind.'
            )

    def limit_continuous(self, most: int) -> None:
        for name, family in zip(self.candidates.names, self.candidates.families, strict=True):
            if family.continuum and len(unknowns := family.continuum.continuous) > most:
                takes = "only one continuous unknown" if most else "no continuous unknown"
                raise InputError(
                    f"{self.path}: the rule {self.rule!r} takes {takes} in a hypothesis. Give "
                    f"hypotheses.{name}.unknown.{unknowns[-1].name} a number of `nodes` to stand for it, without "
                    '`continuous`, or use "glrt".'
                )

    def hypothesis(self, key: str) -> int:
        return position(self._required(key), self.candidates.names, f"{self.path}.{key}")

    def number(self, key: str, low: float, high: float, default: float | None = None) -> float:
        value = self._required(key) if default is None else self.given.get(key, default)
        if not isinstance(value, float) or not low <= value <= high:
            raise InputError(
                f"{self.path}.{key}: {shown(value)} is not allowed. Use a number from {low:g} to {high:g}."
            )
        return value

    def prior(self, *, required: bool) -> tuple[float, ...]:
        count = len(self.candidates.names)
        if "prior" not in self.given and not required:
            return (1 / count,) * count
        return checked_weights(self._numbers(self._required("prior"), f"{self.path}.prior"), f"{self.path}.prior")

    def cost(self) -> Floats:
        """Indexed (truth, decided)."""
        path = f"{self.path}.cost"
        rows = self._by_hypothesis(self._required("cost"), path)
        return np.array(
            [self._numbers(row, f"{path}.{name}") for name, row in zip(self.candidates.names, rows, strict=True)]
        )

    def _required(self, key: str) -> Any:
        if key not in self.given:
            raise InputError(f"{self.path}.{key} is missing. The rule {self.rule!r} needs it.")
        return self.given[key]

    def _numbers(self, given: Any, path: str) -> list[float]:
        values = self._by_hypothesis(given, path)
        if not all(isinstance(value, float) and np.isfinite(value) for value in values):
            raise InputError(f"{path}: give one finite number for each hypothesis.")
        return values

    def _by_hypothesis(self, given: Any, path: str) -> list[Any]:
        names = self.candidates.names
        if isinstance(given, Record) and len(given) <= len(names):
            found = {position(key, names, path): value for key, value in given.items()}
            given = tuple(found[index] for index in sorted(found))
        if not isinstance(given, tuple) or len(given) != len(names):
            for key in given if isinstance(given, Record) else ():
                position(key, names, path)
            raise InputError(f"{path}: give one entry for each of {', '.join(names)}, by name or as a list.")
        return list(given)
