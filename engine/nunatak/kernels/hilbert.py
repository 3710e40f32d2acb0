"""Positions along a Hilbert curve that covers the plane, whatever the data's extent.

Longitudes and latitudes fill exactly one of its squares, so the curve never leaves the map and
comes back. It also reaches billions of units beyond, for projected coordinates.
"""

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import borrowing_kernel

_HALF_BITS = 31  # levels of the curve in each word of a position
_MAP_BITS = 38  # levels within the square of longitudes and latitudes
_MIDDLE = 2 ** (2 * _HALF_BITS - 1)


def positions(x: NDArray[np.float64], y: NDArray[np.float64]) -> NDArray[np.uint64]:
    """For each point two big-endian words, whose bytes therefore sort along the curve."""
    words = np.empty((len(x), 2), np.uint64)
    _walk(_cells(x, 180), _cells(y, 90), words)
    return words.astype(">u8")


def _cells(values: NDArray[np.float64], limit: int) -> NDArray[np.int64]:
    scale = (2**_MAP_BITS - 1) / (2 * limit)
    farthest = 0.99 * _MIDDLE / scale
    cells = (np.clip(np.nan_to_num(values), -farthest, farthest) + limit) * scale
    return np.asarray(np.floor(cells).astype(np.int64) + _MIDDLE)


@borrowing_kernel
def _walk(xs: NDArray[np.int64], ys: NDArray[np.int64], words: NDArray[np.uint64]) -> None:
    for row in range(len(xs)):
        x, y = xs[row], ys[row]
        for half in range(2):
            word = 0
            for step in range(_HALF_BITS):
                bit = (2 - half) * _HALF_BITS - 1 - step
                right, up = x >> bit & 1, y >> bit & 1
                word = word << 2 | (3 * right) ^ up
                # The lower quadrants are transposed, and the right one is mirrored too.
                mirror = -(right & ~up)
                swap = (x ^ y) & (up - 1)
                x, y = x ^ mirror ^ swap, y ^ mirror ^ swap
            words[row, half] = word
