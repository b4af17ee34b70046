"""Turning what users pass into checked arrays of doubles."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demsweep.errors import InputError

Floats = NDArray[np.float64]
EPSILON = float(np.finfo(np.float64).eps)

# numpy's kinds of dtype that may hold real numbers: bool, signed and unsigned integer, float, and object.
_REAL_KINDS = "biufO"
# The error that rounding may leave in a correlation, for each row of its matrix. Single precision has about 7 digits,
# and double precision 16, of which computing a covariance may lose several.
_SINGLE_ROUNDING, _DOUBLE_ROUNDING = 1e-6, 1e-10
# A constant column has no spread to divide by, so it is lent this share of the largest standard deviation. If all are
# constant they get a tiny one, whose square is still a double, and any covariance between them is then refused.
_LENT_SHARE, _TINY_SD = 1e-4, 1e-150


def as_array(values: Any, what: str) -> NDArray[Any]:
    """The values as an array. Raises if they are masked or ragged, and `what` names them in that error."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"There are masked entries in {what}. Drop or fill them.")
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"The rows of {what} differ in length. Give every row the same number of columns.") from None


def as_finite(values: Any, what: str) -> Floats:
    """The values as finite doubles, copied only if they are of another type. `what` names them in an error."""
    array = as_array(values, what)
    if array.dtype != np.float64:
        try:
            if array.dtype.kind not in _REAL_KINDS:
                raise TypeError
            with np.errstate(over="ignore"):
                array = array.astype(np.float64)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"Only real numbers can be used in {what}; got {array.dtype}.") from None
    is_finite = np.isfinite(array)
    if not is_finite.all():
        at = [int(index) for index in np.argwhere(~is_finite)[0]]
        where = f" at index {at}" if at else ""
        raise InputError(f"There is {array[tuple(at)]}{where} in {what}. Drop or fill values that are not finite.")
    return array


def read_only_copy(array: Floats) -> Floats:
    """A read-only copy, which cannot change after it was checked."""
    copy = np.array(array, order="C")
    copy.setflags(write=False)
    return copy


def relative_weights(weights: Any, count: int, items: str) -> Floats:
    """The weights (count,), checked to be finite, not negative and not all 0. `items` names what they weigh."""
    values = as_finite(weights, "the weights")
    if values.shape != (count,):
        raise InputError(
            f"There are {count} {items} but the weights have shape {values.shape}. Give one weight for each."
        )
    if values.min() < 0:
        raise InputError(f"Weight {values.argmin()} is {values.min()}. Weights must not be negative.")
    if values.max() == 0:
        raise InputError("All the weights are 0, so there is no mass. At least one must be positive.")
    return read_only_copy(values)


def shares(weights: Floats) -> Floats:
    """The weights divided by their sum, even if that sum would overflow."""
    scaled: Floats = weights / weights.max()
    return scaled / float(scaled.sum())


def covariance(cov: Any, dimensions: int | None) -> Floats:
    """A symmetric, positive semi-definite matrix, from a number, a diagonal or a matrix."""
    matrix = as_finite(cov, "the covariance")
    if matrix.ndim < 2:
        matrix = np.diag(np.full(dimensions or 1, matrix) if matrix.ndim == 0 else matrix)
    size = dimensions or len(matrix)
    if matrix.shape != (size, size) or size == 0:
        raise InputError(
            f"The covariance has shape {np.shape(cov)}. Give a number, {size} variances or {size} × {size}."
        )
    variances = matrix.diagonal()
    if variances.min() < 0:
        raise InputError(f"The covariance has a negative variance, {variances.min()}. Variances must be at least 0.")
    is_diagonal = np.count_nonzero(matrix) == np.count_nonzero(variances)
    if is_diagonal:
        return read_only_copy(matrix)
    is_single_precision = getattr(cov, "dtype", None) == np.float32
    _check_correlations(matrix, slack=size * (_SINGLE_ROUNDING if is_single_precision else _DOUBLE_ROUNDING))
    # The mean of the matrix and its transpose, in a form that cannot overflow.
    return read_only_copy(matrix + (matrix.T - matrix) / 2)


def _check_correlations(matrix: Floats, slack: float) -> None:
    """Refuse a covariance that is not symmetric and positive semi-definite, to within `slack`.

    It is judged as correlations, so that a column in large units cannot hide a fault in the others.
    """
    sd = np.sqrt(matrix.diagonal())
    sd[sd == 0] = sd.max() * _LENT_SHARE or _TINY_SD
    correlation = matrix / sd / sd[:, None]
    if (skew := np.abs(correlation - correlation.T)).max() > slack:
        i, j = np.unravel_index(skew.argmax(), skew.shape)
        raise InputError(
            f"The covariance is not symmetric: [{i}, {j}] is {matrix[i, j]} but [{j}, {i}] is {matrix[j, i]}."
        )
    if np.linalg.eigvalsh(correlation)[0] < -slack:
        raise InputError(
            "The covariance is not positive semi-definite: it has a negative eigenvalue. Check its entries."
        )


def whole_number(value: Any, name: str, minimum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"`{name}` must be a whole number of at least {minimum}; got {value!r}.")
    return int(value)
