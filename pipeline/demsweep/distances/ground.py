"""The distance between two single points, on which the distance between sets is built."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from demsweep.distances.checks import EPSILON, Floats, covariance, finite, whole_number
from demsweep.distances.labelled import Labels, column_labels, reordering, row_labels, with_rows
from demsweep.errors import InputError


@dataclass(frozen=True, init=False)
class Ground:
    """How far apart two points are; by default, the Euclidean distance.

    The gaps in all columns combine as the root of their summed squares.

    Parameters
    ----------
    scales
        Each gap is divided by its column's scale. Give one for every column, or for every numeric one.
    cov
        The covariance of the scaled columns, which makes the distance Mahalanobis's. It too may leave out the
        categorical columns.
    categorical
        The indices of the columns whose values are either equal or not.
    mismatch
        The gap between two unequal values in a categorical column.

    Examples
    --------
    >>> import demsweep
    >>> ground = demsweep.Ground(scales=[10], categorical=[1], mismatch=4)
    >>> demsweep.distance([[0, "red"]], [[30, "blue"]], ground=ground)
    5.0
    """

    scales: tuple[float, ...] | None
    cov: tuple[tuple[float, ...], ...] | None
    categorical: tuple[int, ...]
    mismatch: float
    _scale_names: Labels | None = field(default=None, repr=False)
    _cov_names: Labels | None = field(default=None, repr=False)

    def __init__(
        self, scales: Any = None, cov: Any = None, categorical: Iterable[int] = (), mismatch: float = 1.0
    ) -> None:
        scale_names, cov_names = row_labels(scales), column_labels(cov) or row_labels(cov)
        cov = with_rows(cov, cov_names)
        if scales is not None:
            scales = np.atleast_1d(finite(scales, "`scales`"))
            if scales.ndim > 1 or scales.size == 0 or scales.min() <= 0:
                raise InputError("`scales` must hold one positive number a column. Give a constant column the scale 1.")
        listed = categorical if isinstance(categorical, Iterable) else [categorical]
        gap = finite(mismatch, "`mismatch`")
        if gap.ndim or gap <= 0:
            raise InputError(f"`mismatch` must be one positive number; got {mismatch!r}.")
        vars(self).update(
            scales=None if scales is None else tuple(scales.tolist()),
            cov=None if cov is None else tuple(map(tuple, covariance(cov, None).tolist())),
            categorical=tuple(sorted({whole_number(column, "categorical", 0) for column in listed})),
            mismatch=float(gap),
            _scale_names=scale_names,
            _cov_names=cov_names,
        )

    def _in_column_order(self, names: Labels | None) -> "Ground":
        """With labelled `scales` and `cov` in the order of the operands' columns, or else in one order."""
        if not (self._scale_names or self._cov_names):
            return self
        names = names or self._scale_names or ()
        scale_order, cov_order = (
            reordering(own, tuple(name for name in names if own and name in own))
            for own in (self._scale_names, self._cov_names)
        )
        scales = self.scales if scale_order is None else np.array(self.scales)[scale_order]
        cov = self.cov if cov_order is None else np.array(self.cov)[np.ix_(cov_order, cov_order)]
        return Ground(scales, cov, self.categorical, self.mismatch) if scale_order or cov_order else self

    def _why_unfit(self, dimensions: int) -> str | None:
        if self.categorical and self.categorical[-1] >= dimensions:
            return f"`categorical` names column {self.categorical[-1]}, but the columns are 0 to {dimensions - 1}."
        for name, given in (("scales", self.scales), ("cov", self.cov)):
            if given is not None and len(given) not in (dimensions, dimensions - len(self.categorical)):
                return f"The ground's `{name}` covers {len(given)} columns, but the operands have {dimensions}."
        if self.cov is not None and self._whitener(dimensions) is None:
            return "The ground's `cov` is singular, so it defines no distance. Drop a column or add to its diagonal."
        return None

    def _numeric(self, dimensions: int) -> list[int]:
        return [column for column in range(dimensions) if column not in self.categorical]

    @cached_property
    def _whiteners(self) -> dict[int, Floats | None]:
        return {}

    def _whitener(self, dimensions: int) -> Floats | None:
        if dimensions not in self._whiteners:
            cov, numeric = np.array(self.cov), self._numeric(dimensions)
            self._whiteners[dimensions] = _inverse_root(
                cov[np.ix_(numeric, numeric)] if len(cov) == dimensions else cov
            )
        return self._whiteners[dimensions]

    def _stretch(self, gaps: Floats) -> Floats:
        """The numeric columns of `gaps` (..., columns), in units where the distance is Euclidean."""
        dimensions = gaps.shape[-1]
        numeric = self._numeric(dimensions)
        result = gaps[..., numeric] if self.categorical else gaps
        if self.scales is not None:
            scales = np.array(self.scales)
            result = result / (scales[numeric] if len(scales) == dimensions else scales)
        if self.cov is not None and (whitener := self._whitener(dimensions)) is not None:
            # Not a matrix product, whose last bits depend on the shape of the batch.
            mixed = np.zeros(result.shape)
            for column, row in enumerate(whitener):
                mixed += result[..., column, None] * row
            result = mixed
        return result

    def _on_a_line(self) -> float:
        """The factor by which it stretches a line."""
        return abs(float(self._stretch(np.ones(1))[0]))

    def _place(self, x: Floats, origin: Floats) -> Floats:
        """Stretched numeric columns, then the categorical ones. Moving to `origin` first keeps small gaps exact."""
        with np.errstate(over="ignore", invalid="ignore"):
            placed = finite(self._stretch(x - origin), "the points once the ground has scaled them")
        if not self.categorical:
            return np.ascontiguousarray(placed)
        codes = np.broadcast_to(x[..., self.categorical], (*placed.shape[:-1], len(self.categorical)))
        return np.ascontiguousarray(np.concatenate([placed, codes], axis=-1))


def origin_of(x: Floats) -> Floats:
    """Per set and column, the value nearest 0: subtracting it removes an offset, and no outlier can sway it."""
    return np.take_along_axis(x, np.abs(x).argmin(axis=-2, keepdims=True), axis=-2)


def _inverse_root(cov: Floats) -> Floats | None:
    spread = np.sqrt(cov.diagonal())
    if not spread.all():
        return None
    values, vectors = np.linalg.eigh(cov / spread / spread[:, None])
    if (values < 8 * EPSILON * len(cov)).any():
        return None
    root: Floats = vectors / np.sqrt(values) / spread[:, None]
    return root
