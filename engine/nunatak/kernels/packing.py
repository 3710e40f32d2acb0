"""Writes bytes and little-endian integers. Callers make sure of the room."""

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import borrowing_kernel

Bytes = NDArray[np.uint8]


@borrowing_kernel
def width_of(number: int) -> int:
    """The bytes, from one to four, that a size or an offset needs."""
    return 1 + (number >= 1 << 8) + (number >= 1 << 16) + (number >= 1 << 24)


@borrowing_kernel
def put(out: Bytes, at: int, width: int, number: int) -> int:
    for i in range(width):
        out[np.uint64(at + i)] = number >> 8 * i & 255  # unsigned: no test for a negative index
    return at + width


@borrowing_kernel
def copy(out: Bytes, at: int, data: Bytes, start: int, size: int) -> int:
    for i in range(size):
        out[np.uint64(at + i)] = data[np.uint64(start + i)]
    return at + size
