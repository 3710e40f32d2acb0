"""Distances between texts, as bytes."""

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import kernel

Bytes = NDArray[np.uint8]
Offsets = NDArray[np.int32]

MEASURES = (
    "levenshtein",
    "damerau_levenshtein",
    "hamming",
    "jaccard",
    "jaro_similarity",
    "jaro_winkler_similarity",
)


@kernel
def _levenshtein(a: Bytes, b: Bytes, costs: Offsets) -> float:
    for j in range(len(b) + 1):
        costs[j] = j
    for i in range(len(a)):
        diagonal, costs[0] = costs[0], i + 1
        for j in range(len(b)):
            best = min(diagonal + (a[i] != b[j]), min(costs[j], costs[j + 1]) + 1)
            diagonal, costs[j + 1] = costs[j + 1], best
    return float(costs[len(b)])


@kernel
def _damerau_levenshtein(a: Bytes, b: Bytes, last_row: Offsets) -> float:
    """Lowrance and Wagner's algorithm, in which swapped bytes may be edited again."""
    costs = np.empty((len(a) + 1, len(b) + 1), np.int32)
    last_row[:256] = 0
    for j in range(len(b) + 1):
        costs[0, j] = j
    for i in range(1, len(a) + 1):
        costs[i, 0], column = i, 0
        for j in range(1, len(b) + 1):
            row, differs = last_row[b[j - 1]], a[i - 1] != b[j - 1]
            best = min(costs[i - 1, j - 1] + differs, min(costs[i, j - 1], costs[i - 1, j]) + 1)
            if row and column:
                best = min(best, costs[row - 1, column - 1] + i - row + j - column - 1)
            costs[i, j] = best
            if not differs:
                column = j
        last_row[a[i - 1]] = i
    return float(costs[len(a), len(b)])


@kernel
def _hamming(a: Bytes, b: Bytes) -> float:
    count = 0
    for i in range(min(len(a), len(b))):
        count += a[i] != b[i]
    return float(count)


@kernel
def _jaccard(a: Bytes, b: Bytes, sides: Offsets) -> float:
    sides[:256] = 0
    either = both = 0
    for byte in a:
        either += sides[byte] == 0
        sides[byte] = 1
    for byte in b:
        either += sides[byte] == 0
        both += sides[byte] == 1
        sides[byte] = 2
    return both / either


@kernel
def _jaro(a: Bytes, b: Bytes, scratch: Offsets) -> float:
    taken, matched = scratch[: len(b)], scratch[len(b) :]
    taken[:] = 0
    reach, count = max(max(len(a), len(b)) // 2 - 1, 0), 0
    for i in range(len(a)):
        for j in range(max(i - reach, 0), min(i + reach + 1, len(b))):
            if a[i] == b[j] and not taken[j]:
                taken[j], matched[count] = 1, a[i]
                count += 1
                break
    if not count:
        return 0.0
    seen = misplaced = 0
    for j in range(len(b)):
        if taken[j]:
            misplaced += matched[seen] != b[j]
            seen += 1
    return (count / len(a) + count / len(b) + (count - misplaced // 2) / count) / 3


@kernel
def _jaro_winkler(a: Bytes, b: Bytes, scratch: Offsets) -> float:
    score, prefix = _jaro(a, b, scratch), 0
    while prefix < min(len(a), len(b), 4) and a[prefix] == b[prefix]:
        prefix += 1
    return score + prefix * 0.1 * (1 - score) if score > 0.7 else score


@kernel
def measure(
    which: int,
    left: Bytes,
    left_offsets: Offsets,
    right: Bytes,
    right_offsets: Offsets,
    scratch: Offsets,
    out: NDArray[np.float64],
) -> None:
    """One of MEASURES for each pair. `scratch` has room for 256 more than the longest pair."""
    for row in range(len(out)):
        a = left[left_offsets[row] : left_offsets[row + 1]]
        b = right[right_offsets[row] : right_offsets[row + 1]]
        if which == 0:
            out[row] = _levenshtein(a, b, scratch)
        elif which == 1:
            out[row] = _damerau_levenshtein(a, b, scratch)
        elif which == 2:
            out[row] = _hamming(a, b)
        elif which == 3:
            out[row] = _jaccard(a, b, scratch)
        elif which == 4:
            out[row] = _jaro(a, b, scratch)
        else:
            out[row] = _jaro_winkler(a, b, scratch)
