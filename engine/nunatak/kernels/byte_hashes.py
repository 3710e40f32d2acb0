"""A quick hash of text and blobs. It is never stored, so it may change between versions."""

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import borrowing_kernel

_ODD = np.uint64(0xD6E8FEB86659FD93)
_WORD = 8


@borrowing_kernel
def _word(data: NDArray[np.uint8], start: int, size: int) -> np.uint64:
    word = np.uint64(0)
    for byte in range(size):
        word |= np.uint64(data[np.uint64(start + byte)]) << np.uint64(8 * byte)
    return word


@borrowing_kernel
def _with(hash: np.uint64, word: np.uint64) -> np.uint64:
    hash = (hash ^ word) * _ODD
    return hash ^ hash >> np.uint64(32)


@borrowing_kernel
def hash_bytes(
    data: NDArray[np.uint8], edges: NDArray[np.int64], hashes: NDArray[np.uint64]
) -> bool:
    """Hash the data from each edge to the next. False if one is out of bounds."""
    if len(edges) != len(hashes) + 1:
        return False
    for row in range(len(hashes)):
        start, end = edges[row], edges[row + 1]
        if not 0 <= start <= end <= len(data):
            return False
        hash = np.uint64(end - start) * _ODD
        if end - start < _WORD:
            hashes[row] = _with(hash, _word(data, start, end - start))
            continue
        while start < end - _WORD:
            hash = _with(hash, _word(data, start, _WORD))
            start += _WORD
        hashes[row] = _with(hash, _word(data, end - _WORD, _WORD))  # which may overlap the last
    return True
