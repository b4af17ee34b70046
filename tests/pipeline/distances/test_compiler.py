"""Each kernel here is compiled, and compared with the same expressions in numpy or with itself run by Python."""

from typing import NamedTuple

import numpy as np
import pytest

from demsweep.distances.compiler import cache
from demsweep.distances.compiler import primitives as p
from demsweep.distances.compiler.arguments import Constant, kinds_and_values

RNG = np.random.default_rng(0)


def run(function, *arguments):
    """Past the cache, whose names cover only the product's sources."""
    kinds, values = kinds_and_values(arguments)
    _engine, compiled = cache.link(cache.compile_for(cache.host_target(), function, kinds), kinds)
    compiled(*values)


def same_as_python(function, *inputs, shape, dtype=float):
    compiled, interpreted = np.zeros((2, *shape), dtype)
    run(function, *inputs, compiled)
    with np.errstate(all="ignore"):
        function(*inputs, interpreted.reshape(-1))
    assert interpreted.any()
    np.testing.assert_array_equal(compiled, interpreted)


def test_whole_numbers():
    def kernel(a, b, n, out):
        for i in range(n):
            x, y, at = a[i], b[i], 14 * i
            out[at], out[at + 1], out[at + 2], out[at + 3] = x + y, x - y, x * y, -x
            out[at + 4], out[at + 5], out[at + 6], out[at + 7] = x & y, x | y, x ^ y, ~x
            out[at + 8], out[at + 9] = x << (y & 15), x >> (y & 15)
            size = max(x, -x)
            out[at + 10], out[at + 11] = size // ((y & 63) + 1), size % ((y & 63) + 1)
            out[at + 12], out[at + 13] = min(x, y), int(x / 7) + 2**40

    same_as_python(kernel, *RNG.integers(-(2**31), 2**31, (2, 200)), 200, shape=(200, 14), dtype=np.int64)


def test_real_numbers_with_nan_and_infinity():
    def kernel(a, b, n, out):
        for i in range(n):
            x, y, at = a[i], b[i], 13 * i
            out[at], out[at + 1], out[at + 2], out[at + 3], out[at + 4] = x + y, x - y, x * y, x / y, -x
            out[at + 5], out[at + 6], out[at + 7] = x < y, x <= y, x == y
            out[at + 8], out[at + 9], out[at + 10] = x != y, x > y, x >= y
            out[at + 11], out[at + 12] = not x, float(i) / 4 + i

    values = [0.0, 1.0, -2.5, 1e-310, 1e308, np.inf, -np.inf, np.nan]
    a, b = (grid.ravel() for grid in np.meshgrid(values, values))
    same_as_python(kernel, a, b, 64, shape=(64, 13))


def first_factor(number):
    for factor in range(2, number):
        if factor * factor > number:
            break
        if number % factor == 0:
            return factor
    return number


def test_control_flow():
    def kernel(n, out):
        for start in range(1, n, 3):
            value, steps = start, 0
            while value != 1:
                value = value // 2 if value % 2 == 0 else 3 * value + 1
                if 10 < value <= 20 or (value > 500 and not steps & 1):
                    continue
                steps += 1
                if steps > 60:
                    break
            if first_factor(start) == start:
                out[start] = steps
            elif start & 1:
                out[start] = -first_factor(start)
            else:
                out[start - 1], out[start] = out[start - 3], out[start - 1] + 1
        for _ in range(n, 0):
            out[0] = 99

    same_as_python(kernel, 300, shape=(300,), dtype=np.int64)


def bump(counter):
    counter[0] += 1
    return True


def test_conditions_are_lazy_and_run_once():
    def kernel(n, out):
        for i in range(n):
            out[1] += i > 3 and bump(out)
            out[2] += i > 5 or bump(out)
            out[3] += bump(out) if i & 1 else False

    same_as_python(kernel, 9, shape=(4,), dtype=np.int64)


def test_a_loop_may_change_its_own_variable():
    def kernel(n, out):
        for i in range(n):
            at = i
            i += 2
            out[at] = i

    same_as_python(kernel, 9, shape=(9,), dtype=np.int64)


class Line(NamedTuple):
    values: np.ndarray
    slope: float


def halves(value):
    return value / 2, value - value / 2


def test_records_constants_and_narrow_arrays():
    def kernel(line, counts, split, n, out):
        for i in range(n):
            first, second = split(line.values[i] * line.slope)
            (out + n)[i], out[i] = first + second, counts[i] * 4

    values, counts, out = RNG.normal(size=9).astype(np.float32), np.full(9, 2**30, np.int32), np.empty((2, 9))
    run(kernel, Line(values, 0.1), counts, Constant(halves), Constant(9), out)
    np.testing.assert_allclose(out, [[2**32] * 9, values.astype(float) * 0.1], rtol=1e-15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_vectors(dtype):
    def kernel(a, b, out, numbers):
        x, y = p.load(a + 1, 8), p.load(b, 8)
        p.store(out, x * y - 2)
        p.store(out + 8, p.where(x < y, x, 1.5))
        p.store(out + 16, p.sqrt(p.absolute(x)))
        p.store(out + 24, p.power(p.absolute(x), y))
        p.store(out + 32, min(x, y) + max(x, 0.5))
        p.store(out + 40, p.lesser(x, y))
        p.store(out + 48, p.convert(x * 9, p.int32) + p.arange(8, p.int32) + p.full(8, 3, p.int32))
        numbers[0], numbers[1], numbers[2] = p.total(x), p.least(x), p.greatest(x)
        mask = p.bits(x < y)
        numbers[3], numbers[4], numbers[5] = mask, p.first_bit(mask), p.count_bits(mask)
        numbers[6] = p.least_unsigned(p.arange(8, p.int32) * 3 - 7)
        numbers[7] = p.reinterpret(a[0], p.int64) >> 52

    a, y = RNG.normal(size=9).astype(dtype), RNG.normal(size=8).astype(dtype)
    x, out, numbers = a[1:], np.empty((7, 8), dtype), np.empty(8)
    run(kernel, a, y, out, numbers)
    lower = np.flatnonzero(x < y)
    rows = [x * y - 2, np.where(x < y, x, 1.5), abs(x) ** 0.5, abs(x) ** y, np.minimum(x, y) + np.maximum(x, 0.5)]
    rows += [np.minimum(x, y), np.trunc(x * 9) + np.arange(8) + 3]
    folded = [x.sum(), x.min(), x.max(), (2**lower).sum(), lower[0], len(lower), 2]
    close = {"rtol": 8 * np.finfo(dtype).eps, "atol": 8 * np.finfo(dtype).eps}
    np.testing.assert_allclose(out, rows, **close)
    np.testing.assert_allclose(numbers, [*folded, np.float64(a[0]).view(np.int64) >> 52], **close)


def test_tiles():
    def kernel(table, out):
        tile, first = p.load_tile(table + 2, 11), p.load(table, 8)
        p.store(out, p.row_totals(tile))
        p.store(out + 8, p.row_minima(tile))
        p.store(out + 16, p.column_totals(tile))
        p.store(out + 24, tile * p.as_rows(first) + p.as_columns(first))

    table, out = RNG.integers(-99, 99, (8, 11)).astype(np.float32), np.empty((11, 8), np.float32)
    run(kernel, table, out)
    tile, first = table[:, 2:10], table[0, :8]
    np.testing.assert_array_equal(out, [tile.sum(1), tile.min(1), tile.sum(0), *(tile * first + first[:, None])])


def changes_type(out):
    value = 0
    value = 0.5
    out[0] = value


def has_a_list(out):
    out[0] = [1][0]


def counts_down(out):
    for i in range(3, 0, -1):
        out[i] = 1


def mixes_widths(out):
    p.store(out, p.load(out, 4) + p.load(out, 8))


@pytest.mark.parametrize(
    ("kernel", "error"),
    [(changes_type, TypeError), (has_a_list, SyntaxError), (counts_down, SyntaxError), (mixes_widths, TypeError)],
)
def test_what_is_outside_the_subset_is_refused(kernel, error):
    with pytest.raises(error):
        run(kernel, np.zeros(8))


@pytest.mark.parametrize("argument", [np.zeros(8)[::2], np.zeros(4, np.uint8), np.zeros(4, ">f8"), [1.0], None])
def test_an_argument_that_a_kernel_would_misread_is_refused(argument):
    with pytest.raises(TypeError, match="cannot take"):
        kinds_and_values([argument])
