"""Which partition a row belongs to. Equal SQL values get the same one, in every process."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.iceberg.arrays import decimal_words, whole
from nunatak_sql.arrow import list_parts
from nunatak_sql.errors import InternalError
from nunatak_sql.types import Kind, SqlType

Hashes = NDArray[np.uint64]

_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)
# Their equal values have many spellings, or they have no values, so they tell no rows apart.
_UNHASHED = (Kind.INTERVAL, Kind.VARIANT, Kind.NULL)


def partitions_of(
    keys: Sequence[pa.Array], types: Sequence[SqlType], count: int
) -> NDArray[np.uint16]:
    """`keys` are in their physical types."""
    hashes = row_hashes(keys, types)
    return ((hashes >> _HALF) * np.uint64(count) >> _HALF).astype(np.uint16)


def row_hashes(keys: Sequence[pa.Array], types: Sequence[SqlType]) -> Hashes:
    return _mixed(_combined(keys, types, len(keys[0])))


def _combined(arrays: Sequence[pa.Array], types: Sequence[SqlType], rows: int) -> Hashes:
    total = np.zeros(rows, np.uint64)
    for array, type in zip(arrays, types, strict=True):
        total += _words(array, type)
        total = _mixed(total)
    return total


def _mixed(words: Hashes) -> Hashes:
    words = words * _ODD
    words ^= words >> _HALF
    return words


def _words(array: pa.Array, type: SqlType) -> Hashes:
    """Zero for NULL, whatever bytes lie in its place."""
    if type.kind in _UNHASHED or array.null_count == len(array):
        return np.zeros(len(array), np.uint64)
    words = _raw_words(array, type)
    return words * np.asarray(array.is_valid()) if array.null_count else words


def _raw_words(array: pa.Array, type: SqlType) -> Hashes:
    if type.kind is Kind.STRUCT:
        return _combined(array.flatten(), type.children, len(array))
    if type.is_nested:
        offsets, values = list_parts(array)
        children = values.flatten() if type.kind is Kind.MAP else [values]
        sums = np.zeros(len(values) + 1, np.uint64)
        np.cumsum(_combined(children, type.children, len(values)), out=sums[1:])
        ends: Hashes = sums[offsets.to_numpy()]
        return np.diff(ends)
    if type.is_floating:
        numbers = array.to_numpy(zero_copy_only=False)
        spelt = np.where(np.isnan(numbers), 1.0, np.where(numbers == 0, 0.0, numbers))
        return spelt.astype(np.float64).view(np.uint64)
    if pa.types.is_decimal(array.type):
        return decimal_words(array)[:, 0].view(np.uint64)
    if type.kind is Kind.BOOLEAN:
        array = array.cast(pa.int8())
    if not pa.types.is_primitive(array.type):
        return _byte_words(array)
    width = array.type.byte_width
    stored = np.frombuffer(array.buffers()[1], f"u{width}", len(array), array.offset * width)
    return stored.astype(np.uint64, copy=False)


def _byte_words(array: pa.Array) -> Hashes:
    from nunatak.kernels.byte_hashes import hash_bytes  # it imports Numba

    array = whole(array).cast(pa.large_binary())
    _, offsets, stored = array.buffers()
    edges = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
    data, hashes = np.frombuffer(stored or b"", np.uint8), np.empty(len(array), np.uint64)
    data.flags.writeable = edges.flags.writeable = False  # or each kind would be compiled
    if not hash_bytes(data, edges, hashes):
        raise InternalError("A value lies outside its array.")
    return hashes
