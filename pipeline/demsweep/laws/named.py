"""The laws of scipy.stats, by name.

scipy has two interfaces. Its classic laws, such as `gamma`, are instances of `rv_continuous` or `rv_discrete`. Its
newer ones, such as `Normal`, are classes.

`build.py` calls `named_law` for a spec such as { law = "gamma", a = 2 }. A law's *operand* is the form that
`distances/` takes, here a frozen scipy law. Its *placement* writes it as a shifted and scaled standard law, so that
laws which differ only in `loc` and `scale` can share their draws.
"""

import inspect
import warnings
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import stats

from demsweep.errors import InputError, suggest
from demsweep.laws.base import Floats, Law, Placement, Quirk

_NEWER_CLASSES = ("Normal", "Uniform", "Logistic", "Binomial")
_MULTIVARIATE = ("multivariate_t", "dirichlet", "multinomial", "multivariate_hypergeom", "vonmises_fisher")
_NO_PARAMETERS = ("self", "seed", "tol", "validation_policy", "cache_policy")
_NOT_FROM_SCIPY = ("normal", "mixture", "simulator", "multivariate_normal")
_WRAPPED = ("vonmises", "vonmises_line", "wrapcauchy")


def classic_family(name: str) -> Any:
    """scipy's `rv_continuous` or `rv_discrete` of this name, or None if there is none."""
    family = getattr(stats, name, None)
    return family if isinstance(family, stats.rv_continuous | stats.rv_discrete) else None


def named_law(name: str, parameters: Mapping[str, Any], path: str) -> Law:
    """The scipy law `name`, with its parameters checked. `path` is the law's place in the spec, for errors."""
    family = getattr(stats, name, None)
    classic = classic_family(name) is not None
    if family is None or not (classic or name in _NEWER_CLASSES + _MULTIVARIATE):
        classic_names = list(filter(classic_family, vars(stats)))
        raise InputError(
            f"{path}.law: {name!r} is not known. {suggest(name, [*_NOT_FROM_SCIPY, *classic_names, *_MULTIVARIATE])}"
        )
    if classic:
        needed = family.shapes.replace(",", " ").split() if family.shapes else []
        allowed = [*needed, "loc", *(["scale"] if isinstance(family, stats.rv_continuous) else [])]
    else:
        signature = inspect.signature(family.__init__ if name in _NEWER_CLASSES else family)
        arguments = [key for key in signature.parameters.values() if key.name not in _NO_PARAMETERS]
        arguments = [key for key in arguments if key.kind not in (key.VAR_KEYWORD, key.VAR_POSITIONAL)]
        needed, allowed = [key.name for key in arguments if key.default is key.empty], [key.name for key in arguments]
    for key in parameters:
        if key not in allowed:
            raise InputError(f"{path}.{key}: {name} has no such parameter. {suggest(key, allowed)}")
    if missing := [key for key in needed if key not in parameters]:
        raise InputError(f"{path}.{missing[0]} is missing. {name} needs {', '.join(needed)}.")
    try:
        arrays = {key: np.array(value, float)[()] for key, value in parameters.items()}
        with warnings.catch_warnings(action="ignore"):
            law = _Joint(name, arrays) if name in _MULTIVARIATE else _Independent(family, arrays)
            has_infinity = any(np.isinf(value).any() for value in arrays.values())
            if has_infinity and not np.isfinite(law.draw(np.random.default_rng(0), 8, 1)).all():
                raise ValueError("it draws no finite numbers there")
            return law
    except (ValueError, TypeError, OverflowError, IndexError, np.linalg.LinAlgError) as error:
        listed = ", ".join(f"{key} = {value}" for key, value in parameters.items())
        raise InputError(f"{path}: {name} does not take {listed} ({error}). See scipy.stats.{name}.") from None


def counts_as_ints(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The parameters, with whole numbers as integers. numpy's samplers refuse a count that is a float."""
    return {
        key: value.astype(np.int64) if np.all(np.abs(value) < 2**53) and np.all(value % 1 == 0) else value
        for key, value in parameters.items()
    }


def _quirk(name: str, parameters: Mapping[str, Any]) -> Quirk | None:
    """How scipy's draws depart from the law at these parameters, or None if they follow it."""
    if name not in (*_WRAPPED, "levy_stable"):
        return None
    stretched = np.any(parameters.get("scale", 1) != 1)
    if name in _WRAPPED and (stretched or np.any(parameters.get("loc", 0) != 0)):
        reason = f"scipy wraps the draws of {name} into one fixed turn, so they follow it only at loc = 0 and scale = 1"
        return Quirk(reason, keeps_density=name == "vonmises" and not stretched)  # its density repeats with each turn
    if name == "levy_stable" and stretched and np.any((parameters["alpha"] == 1) & (parameters["beta"] != 0)):
        reason = "with alpha = 1, scipy's draws of levy_stable follow the law only at beta = 0 or scale = 1"
        return Quirk(reason, keeps_distances=False)
    return None


class _Independent(Law):
    """A law on a line. Lists as parameters give one independent coordinate for each entry."""

    def __init__(self, family: Any, parameters: dict[str, Any]) -> None:
        self._classic = isinstance(family, stats.rv_continuous | stats.rv_discrete)
        discrete = isinstance(family, stats.rv_discrete) or family is getattr(stats, "Binomial", None)
        self.density = "discrete" if discrete else "continuous"
        self._family, self._parameters = family, counts_as_ints(parameters) if discrete else parameters
        # Freezing a classic law takes a millisecond, too long to check a large grid.
        low = family.support(**self._parameters)[0] if self._classic else self._frozen.support()[0]
        finite = all(np.isfinite(parameters.get(key, 0)).all() for key in ("loc", "scale"))
        if np.isnan(low).any() or np.ndim(low) > 1 or not np.size(low) or not finite:
            raise ValueError("a value is out of range")
        if discrete and np.any(parameters.get("loc", 0) % 1):
            raise ValueError("loc must be a whole number")
        self.dimensions = int(np.size(low))
        self.quirk = _quirk(family.name, parameters) if self._classic else None

    @cached_property
    def _frozen(self) -> Any:
        return self._family(**self._parameters)

    def draw(self, rng: np.random.Generator, runs: int, size: int) -> Floats:
        shape = (runs, size, self.dimensions)
        if self._classic:
            return np.asarray(self._family.rvs(**self._parameters, size=shape, random_state=rng), float)
        return np.asarray(self._frozen.sample((runs, size), rng=rng), float).reshape(shape)

    @cached_property
    def placement(self) -> Placement | None:
        # A law with an `rvs` of its own, such as von Mises, may do more than shift and stretch.
        if self.dimensions > 1 or getattr(type(self._family), "rvs", None) is not stats.rv_continuous.rvs:
            return None
        shapes = {key: float(np.ravel(value)[0]) for key, value in self._parameters.items()}
        shift, scale = shapes.pop("loc", 0.0), shapes.pop("scale", 1.0)
        return Placement(_standard(self._family, tuple(shapes.items())), np.array([shift]), np.array([scale]))

    def log_density(self, x: Floats) -> Floats:
        law, parameters = (self._family, self._parameters) if self._classic else (self._frozen, {})
        with np.errstate(all="ignore"):
            logs: Floats = (law.logpmf if self.density == "discrete" else law.logpdf)(x, **parameters)
            return np.asarray(logs.sum(axis=2))

    @cached_property
    def operand(self) -> Any:
        if self.dimensions > 1:
            return None
        if np.ndim(self._frozen.support()[0]) == 0:
            return self._frozen
        # Parameters that are lists of one number would make it an array of laws.
        return self._family(**{key: np.ravel(value)[0] for key, value in self._parameters.items()})


@lru_cache(maxsize=2048)
def _standard(family: Any, shapes: tuple[tuple[str, float], ...]) -> Law:
    """The law with loc = 0 and scale = 1. It is cached, since draws are shared by the identity of this object."""
    return _Independent(family, {key: np.float64(value) for key, value in shapes})


class _Joint(Law):
    """One of scipy's multivariate laws."""

    def __init__(self, name: str, parameters: dict[str, Any]) -> None:
        self._name = name
        self.density = "discrete" if name in ("multinomial", "multivariate_hypergeom") else "continuous"
        self._frozen = getattr(stats, name)(**counts_as_ints(parameters) if self.density == "discrete" else parameters)
        self.dimensions = int(np.size(self._frozen.rvs(size=2, random_state=0)) // 2)

    def draw(self, rng: np.random.Generator, runs: int, size: int) -> Floats:
        return np.asarray(self._frozen.rvs(size=runs * size, random_state=rng), float).reshape(runs, size, -1)

    def log_density(self, x: Floats) -> Floats:
        # Run by run: some of these use matrix products, whose last bits depend on the size of the batch.
        return np.hstack([self._of_run(points) for points in x]).reshape(x.shape[:2])

    def _of_run(self, points: Floats) -> Any:
        """(points,). A point outside the support has no density, while a mixture still needs that of the others."""
        with suppress(ValueError):  # scipy's answer to a point off the simplex or the sphere
            if self.density == "continuous":
                return self._frozen.logpdf(points.T if self._name == "dirichlet" else points)
            if not (points % 1).any():
                return self._frozen.logpmf(points.astype(np.int64))
        if len(points) == 1:
            return np.array([-np.inf])
        return np.hstack([self._of_run(point[None]) for point in points])
