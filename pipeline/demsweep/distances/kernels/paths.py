"""The assignment of rows to as many or more columns, by shortest augmenting paths in double precision."""

import math
from typing import Any

from demsweep.distances.compiler.primitives import (
    Pointer,
    Vector,
    bits,
    first_bit,
    float64,
    full,
    int64,
    least,
    lesser,
    load,
    reinterpret,
    store,
    watch,
    where,
)
from demsweep.distances.kernels.costs import STRIP


def match(cost: Pointer, n: int, width: int, price: Pointer, column_of: Pointer, work: Pointer, stop: Pointer) -> None:
    """From any prices if the problem is square, and from zeros otherwise. `work` holds 6 rows."""
    reach, open_price, offsets, reached = work, work + width, work + 2 * width, work + 3 * width
    row_of, trail = reinterpret(work + 4 * width, int64), reinterpret(work + 5 * width, int64)
    for k in range(0, width, STRIP):
        store(row_of + k, full(STRIP, -1, int64))
        store(column_of + k, full(STRIP, -1, int64))
        store(open_price + k, load(price + k, STRIP))
    # The first time round, a row only takes its best column if that is free: later paths are then shorter.
    for turn in range(2 * n):
        start = turn if turn < n else turn - n
        if column_of[start] >= 0:
            continue
        if watch(stop):
            return
        for k in range(0, width, STRIP):
            store(reach + k, full(STRIP, math.inf, float64))
        i, offset, count = start, 0.0, 0
        while True:
            trail[count], offsets[count] = i, offset
            count += 1
            j = _scan(cost + i * width, offset, open_price, reach, width)
            i, reached[j] = row_of[j], reach[j]
            if i < 0 or turn < n:
                break
            offset = reach[j] - (cost[i * width + j] - price[j])
            # A settled column can never be reached again, which spares the scan a test.
            reach[j], open_price[j] = math.inf, -math.inf
        if i >= 0:
            continue
        # The path is found again by walking back over the rows scanned, which is cheaper than recording it.
        nearest = reached[j]
        wanted, paid = nearest, price[j]
        while count > 1:
            count -= 1
            i = trail[count]
            k = column_of[i]
            if cost[i * width + j] - paid + offsets[count] == wanted:
                row_of[j], column_of[i] = i, j
                j, wanted, paid = k, reached[k], price[k]
            price[k] = open_price[k] = price[k] + (reached[k] - nearest)
        row_of[j], column_of[start] = start, j


def _scan(row: Pointer, offset: float, open_price: Pointer, reach: Pointer, width: int) -> Any:
    """Shorten the paths to all columns by way of one row, and return the nearest column."""
    best, strip = full(4, math.inf, float64), full(4, 0, int64)
    for k in range(0, width, STRIP):
        lowest = min(
            min(_relax(row, offset, open_price, reach, k), _relax(row, offset, open_price, reach, k + 4)),
            min(_relax(row, offset, open_price, reach, k + 8), _relax(row, offset, open_price, reach, k + 12)),
        )
        strip, best = where(lowest < best, k, strip), min(lowest, best)
    nearest = least(best)
    k = least(where(best == nearest, strip, width))
    return k + first_bit(bits(load(reach + k, STRIP) == nearest))


def _relax(row: Pointer, offset: float, open_price: Pointer, reach: Pointer, k: int) -> Vector:
    shortest = lesser(load(row + k, 4) - load(open_price + k, 4) + offset, load(reach + k, 4))
    store(reach + k, shortest)
    return shortest
