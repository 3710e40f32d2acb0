"""Finding the rows that may be among the k nearest to each of some vectors.

Sums are taken in float32 and in any order, so a pair gets an interval that is sure to hold the
score which the distance function will give it. Lower scores are better. A pair is ruled out once
k others are certainly no worse. The caller checks the bounds.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import borrowing_kernel, summing_kernel

Numbers = NDArray[Any]
Integers = NDArray[np.int64]
Doubles = NDArray[np.float64]
Bits = NDArray[np.uint8]
Four = tuple[Any, Any, Any, Any]

L2, L1, PRODUCT, COSINE = range(4)
# In place of a length: a NULL, a vector that holds one, and a vector that a cast will refuse.
NULL, HOLDS_NULL, REFUSED = -1, -2, -3
NULL_SCORE = 1e300
AT_ONCE = 4  # rows

_ROUNDING = 2.0**-22  # for each term: ours and the function's, and as much again
# Within these sizes nothing overflows, and what underflows is too small to count.
_LARGEST, _SMALLEST, _UNDERFLOW = 1e9, 1e-9, 1e-15
_LONGEST = 400_000


@borrowing_kernel
def allow(queries: Integers, addresses: Integers, allowed: Bits) -> None:
    for i in range(len(addresses)):
        allowed[queries[i], addresses[i] >> 3] |= 1 << (addresses[i] & 7)


@summing_kernel
def _sums(measure: int, values: Numbers, starts: Four, queries: Numbers, query: int) -> Four:
    """For four rows at once, which keeps more reads from memory in flight than one does."""
    a, b, c, d = starts
    w = x = y = z = np.float32(0)
    length = np.uint64(queries.shape[1])
    if measure == L2:
        for i in range(length):
            q = queries[query, i]
            w += (np.float32(values[a + i]) - q) ** 2
            x += (np.float32(values[b + i]) - q) ** 2
            y += (np.float32(values[c + i]) - q) ** 2
            z += (np.float32(values[d + i]) - q) ** 2
    elif measure == L1:
        for i in range(length):
            q = queries[query, i]
            w += abs(np.float32(values[a + i]) - q)
            x += abs(np.float32(values[b + i]) - q)
            y += abs(np.float32(values[c + i]) - q)
            z += abs(np.float32(values[d + i]) - q)
    else:
        for i in range(length):
            q = queries[query, i]
            w += np.float32(values[a + i]) * q
            x += np.float32(values[b + i]) * q
            y += np.float32(values[c + i]) * q
            z += np.float32(values[d + i]) * q
    return w, x, y, z


@summing_kernel
def _norms(values: Numbers, starts: Four, length: int) -> Four:
    a, b, c, d = starts
    w = x = y = z = np.float32(0)
    for i in range(np.uint64(length)):
        w += np.float32(values[a + i]) ** 2
        x += np.float32(values[b + i]) ** 2
        y += np.float32(values[c + i]) ** 2
        z += np.float32(values[d + i]) ** 2
    return np.sqrt(w), np.sqrt(x), np.sqrt(y), np.sqrt(z)


@borrowing_kernel
def _estimate(
    measure: int, total: float, norm: float, query_norm: float, length: int
) -> tuple[float, float]:
    """The measure, and how far it may be off. NaN and extreme values may come to anything."""
    rounding = (length + 8) * _ROUNDING
    if not (query_norm < _LARGEST and length < _LONGEST):
        return 0.0, math.inf
    if measure == L2 or measure == L1:  # noqa: SIM109
        value = math.sqrt(total) if measure == L2 else total
        if value < _LARGEST * _LARGEST:
            # The second term is for values that were rounded to float32.
            return value, rounding * value + 2 * _ROUNDING * query_norm + _UNDERFLOW
    elif measure == PRODUCT:
        if norm < _LARGEST:
            return total, rounding * (norm + _UNDERFLOW) * (query_norm + _UNDERFLOW)
    elif _SMALLEST < norm < _LARGEST and query_norm > _SMALLEST:
        return total / (norm * query_norm), 2 * rounding
    return 0.0, math.inf


@borrowing_kernel
def _push(heaps: Doubles, query: int, score: float) -> None:
    """Put the score in place of the greatest."""
    place, size = 0, heaps.shape[1]
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and heaps[query, child + 1] > heaps[query, child]:
            child += 1
        if heaps[query, child] <= score:
            break
        heaps[query, place] = heaps[query, child]
        place = child
    heaps[query, place] = score


@borrowing_kernel
def _is_allowed(allowed: Bits, query: int, address: int) -> bool:
    return bool(allowed[query, address >> 3] >> (address & 7) & 1)


@borrowing_kernel
def offer(
    values: Numbers,
    starts: Integers,
    lengths: Integers,
    address: int,
    row: int,
    queries: NDArray[np.float32],
    query_norms: Doubles,
    length: int,
    measure: int,
    sign: float,
    null_score: float,
    keeps_ties: bool,
    allowed: Bits,
    heaps: Doubles,
    fails: NDArray[np.bool_],
    pairs: Integers,
    lows: Doubles,
) -> tuple[int, int]:
    """Write out the pairs that may win, from `row` on. Gives the row to go on at, and their count.

    `address` is that of row 0, and `length` that of all the queries. `allowed` has a bit for each
    address, in no row, one row, or a row for each query. `heaps` has each query's k best upper
    ends. Of the pairs that will raise an error, one for each query is written, as `fails` notes.
    """
    count, shared, own = 0, len(allowed) == 1, len(allowed) > 1
    while row < len(starts) and count + AT_ONCE * len(queries) <= len(lows):
        taken = a = b = c = d = 0
        while row < len(starts) and taken < AT_ONCE:
            if shared and not _is_allowed(allowed, 0, address + row):
                row += 1
                continue
            if length < 0 or lengths[row] != length:
                break
            if not taken:
                a = b = c = row
            a, b, c, d = (b, c, d, row) if taken else (a, b, c, row)
            taken, row = taken + 1, row + 1
        if taken:
            rows = a, b, c, d
            at = (
                np.uint64(starts[a]),
                np.uint64(starts[b]),
                np.uint64(starts[c]),
                np.uint64(starts[d]),
            )
            one = np.float32(1)
            norms = _norms(values, at, length) if measure >= PRODUCT else (one, one, one, one)
            for query in range(len(queries)):
                if own and not (
                    _is_allowed(allowed, query, address + a)
                    or _is_allowed(allowed, query, address + b)
                    or _is_allowed(allowed, query, address + c)
                    or _is_allowed(allowed, query, address + d)
                ):
                    continue
                totals = _sums(measure, values, at, queries, query)
                for i in range(AT_ONCE - taken, AT_ONCE):
                    value, error = _estimate(
                        measure,
                        np.float64(totals[i]),
                        np.float64(norms[i]),
                        query_norms[query],
                        length,
                    )
                    low, high = sign * value - error, sign * value + error
                    if low > heaps[query, 0]:
                        continue
                    if own and not _is_allowed(allowed, query, address + rows[i]):
                        continue
                    pairs[0, count], pairs[1, count], lows[count] = query, rows[i], low
                    count += 1
                    if high < heaps[query, 0]:
                        _push(heaps, query, high)
        elif row < len(starts):
            is_null = NULL in (length, lengths[row]) and lengths[row] != REFUSED
            for query in range(len(queries)):
                if own and not _is_allowed(allowed, query, address + row):
                    continue
                if not is_null:
                    if fails[query]:
                        continue
                    fails[query] = True
                elif null_score < heaps[query, 0]:
                    _push(heaps, query, null_score)
                elif null_score > heaps[query, 0] or not keeps_ties:
                    continue
                pairs[0, count], pairs[1, count] = query, row
                lows[count] = null_score if is_null else -math.inf
                count += 1
            row += 1
    return row, count
