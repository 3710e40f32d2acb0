"""The hash of Theta sketches: the first 63 bits of Murmur3 x64 128, with DataSketches' seed."""

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import kernel

_SEED = np.uint64(9001)
_C1, _C2 = np.uint64(0x87C37B91114253D5), np.uint64(0x4CF5AD432745937F)
_M1, _M2 = np.uint64(0xFF51AFD7ED558CCD), np.uint64(0xC4CEB9FE1A85EC53)


@kernel
def _rotate(word: np.uint64, bits: int) -> np.uint64:
    return word << np.uint64(bits) | word >> np.uint64(64 - bits)


@kernel
def _word(data: NDArray[np.uint8], start: int, end: int) -> np.uint64:
    """Up to eight bytes, little-endian."""
    word = np.uint64(0)
    for byte in range(min(8, end - start)):
        word |= np.uint64(data[np.uint64(start + byte)]) << np.uint64(8 * byte)
    return word


@kernel
def _finish(word: np.uint64) -> np.uint64:
    word = (word ^ word >> np.uint64(33)) * _M1
    word = (word ^ word >> np.uint64(33)) * _M2
    return word ^ word >> np.uint64(33)


@kernel
def theta_hashes(
    data: NDArray[np.uint8],
    starts: NDArray[np.int64],
    sizes: NDArray[np.int64],
    hashes: NDArray[np.int64],
) -> bool:
    """Hash each stretch of the data. False if one is out of bounds."""
    if not len(starts) == len(sizes) == len(hashes):
        return False
    for row in range(len(starts)):
        start, size = starts[row], sizes[row]
        if start < 0 or not 0 <= size <= len(data) - start:
            return False
        first = second = _SEED
        end = start + size
        for at in range(start, end, 16):
            is_whole = end - at >= 16
            first ^= _rotate(_word(data, at, end) * _C1, 31) * _C2
            if is_whole:
                first = (_rotate(first, 27) + second) * np.uint64(5) + np.uint64(0x52DCE729)
            second ^= _rotate(_word(data, at + 8, end) * _C2, 33) * _C1
            if is_whole:
                second = (_rotate(second, 31) + first) * np.uint64(5) + np.uint64(0x38495AB5)
        second ^= np.uint64(size)
        first = (first ^ np.uint64(size)) + second
        hashes[row] = (_finish(first) + _finish(second + first)) >> np.uint64(1)
    return True
