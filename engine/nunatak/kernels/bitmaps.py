"""Bitmaps of deleted rows. Bit `i % 8` of byte `i // 8` is row `i`, as in Arrow."""

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import kernel


@kernel
def _is_one_run(files: NDArray[np.int32], positions: NDArray[np.int64]) -> bool:
    """Whether the rows follow each other in one file. With no early exit, it runs as SIMD."""
    file, first, differences = files[0], positions[0], 0
    for row in range(len(positions)):
        differences |= (files[row] ^ file) | (positions[row] - row ^ first)
    return differences == 0


@kernel
def _mark_run(deleted: NDArray[np.uint8], first: int, count: int, live: NDArray[np.uint8]) -> None:
    for index in range((count + 7) >> 3):
        at = (first >> 3) + index
        low = int(deleted[at]) if at < len(deleted) else 0
        high = int(deleted[at + 1]) if at + 1 < len(deleted) else 0
        live[index] = ~((low | high << 8) >> (first & 7)) & 0xFF
    if count & 7:
        live[count >> 3] &= (1 << (count & 7)) - 1


@kernel
def mark_live(
    files: NDArray[np.int32],
    positions: NDArray[np.int64],
    starts: NDArray[np.int64],
    deleted: NDArray[np.uint8],
    live: NDArray[np.uint8],
) -> bool:
    """Set bit `i` of `live` where row `positions[i]` of file `files[i]` is not deleted.

    The bitmap of file `f` is `deleted[starts[f]:starts[f + 1]]`, and rows past its end are live.
    Returns False, having read nothing out of bounds, if a file or a position is out of range.
    """
    count = len(positions)
    if len(files) != count or len(live) * 8 < count or starts[-1] > len(deleted):
        return False
    if count and _is_one_run(files, positions):  # as a reader gives them, unless it skips rows
        file = files[0]
        if not 0 <= file < len(starts) - 1 or positions[0] < 0 or positions[-1] < 0:
            return False
        _mark_run(deleted[starts[file] : starts[file + 1]], positions[0], count, live)
        return True
    file, start, size = -1, 0, 0
    for first in range(0, count, 8):
        bits = 0
        for row in range(first, min(first + 8, count)):
            if files[row] != file or row == 0:
                file = files[row]
                if not 0 <= file < len(starts) - 1:
                    return False
                start, size = starts[file], starts[file + 1] - starts[file]
            position = positions[row]
            if position < 0:
                return False
            byte = deleted[start + (position >> 3)] if position >> 3 < size else 0
            bits |= (~byte >> (position & 7) & 1) << (row - first)
        live[first >> 3] = bits
    return True
