"""The 32-bit Murmur3 hash behind `bucket`, over whole arrays."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.iceberg import arrays
from nunatak.iceberg.arrays import Integers

Words = NDArray[np.uint32]


def hash_array(array: pa.Array) -> NDArray[np.int32]:
    """Each value's hash as the specification defines it. What a null gives means nothing."""
    type = array.type
    if pa.types.is_decimal(type):
        hashes = _hash_decimals(array.cast(pa.decimal128(38, type.scale)))
    elif pa.types.is_integer(type) or pa.types.is_temporal(type):
        values = arrays.integers(array)
        hashes = _hash_longs(values // 1000 if getattr(type, "unit", "") == "ns" else values)
    else:
        hashes = _hash_bytes(*arrays.byte_spans(array))
    return hashes.view(np.int32)


def _hash_longs(values: Integers) -> Words:
    state = _absorb(np.zeros(len(values), np.uint32), values.astype(np.uint32))
    return _finish(_absorb(state, (values >> 32).astype(np.uint32)) ^ np.uint32(8))


def _hash_decimals(array: pa.Array) -> Words:
    big_endian = arrays.decimal_words(array).view(np.uint8)[:, ::-1].copy()
    # A leading byte is needless when it only repeats the sign of the next one.
    signed = big_endian.view(np.int8)
    needless = np.logical_and.accumulate(signed[:, :-1] == signed[:, 1:] >> 7, axis=1)
    skipped = needless.sum(axis=1)
    return _hash_bytes(big_endian.ravel(), np.arange(len(array)) * 16 + skipped, 16 - skipped)


def _hash_bytes(data: NDArray[np.uint8], starts: Integers, lengths: Integers) -> Words:
    if not len(starts):
        return np.zeros(0, np.uint32)
    padded = np.concatenate([data[starts[0] : starts[-1] + lengths[-1]], np.zeros(4, np.uint8)])
    starts = starts - starts[0]
    word_at: Words = np.ndarray(len(padded) - 3, "<u4", padded, strides=(1,))
    state = np.zeros(len(starts), np.uint32)
    active, done = np.flatnonzero(lengths >= 4), 0
    while len(active):
        state[active] = _absorb(state[active], word_at[starts[active] + done])
        done += 4
        active = active[lengths[active] >= done + 4]
    tail = word_at[starts + (lengths & ~3)] & ((1 << 8 * (lengths & 3)) - 1).astype(np.uint32)
    return _finish(state ^ _scramble(tail) ^ lengths.astype(np.uint32))


def _rotate(words: Words, bits: int) -> Words:
    return (words << np.uint32(bits)) | (words >> np.uint32(32 - bits))


def _scramble(words: Words) -> Words:
    return _rotate(words * np.uint32(0xCC9E2D51), 15) * np.uint32(0x1B873593)


def _absorb(state: Words, words: Words) -> Words:
    return _rotate(state ^ _scramble(words), 13) * np.uint32(5) + np.uint32(0xE6546B64)


def _finish(state: Words) -> Words:
    state = (state ^ (state >> np.uint32(16))) * np.uint32(0x85EBCA6B)
    state = (state ^ (state >> np.uint32(13))) * np.uint32(0xC2B2AE35)
    return state ^ (state >> np.uint32(16))
