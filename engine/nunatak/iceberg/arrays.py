"""Moving between Arrow arrays, NumPy arrays and single values."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Mask = NDArray[np.bool_]
Integers = NDArray[np.int64]


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """The column as one array, without extension type or dictionary."""
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if isinstance(column, pa.DictionaryArray):
        column = column.dictionary_decode()
    return column.storage if isinstance(column, pa.ExtensionArray) else column


def valid(column: pa.Array | pa.ChunkedArray) -> Mask:
    if not column.null_count:
        return np.ones(len(column), np.bool_)
    return np.asarray(whole(column).is_valid().to_numpy(zero_copy_only=False))


def ticks(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Dates, times and timestamps as the integers that they hold; any other column as it is."""
    array = whole(column)
    if pa.types.is_temporal(array.type):
        return array.view(pa.int32() if array.type.bit_width == 32 else pa.int64())
    return array


def integers(column: pa.Array | pa.ChunkedArray, null: int = 0) -> Integers:
    """An integer or temporal column, with a stand-in for its nulls."""
    array = ticks(column)
    if array.null_count:
        array = array.cast(pa.int64()).fill_null(null)
    return np.asarray(array.to_numpy(zero_copy_only=False), np.int64)


def byte_spans(array: pa.Array) -> tuple[NDArray[np.uint8], Integers, Integers]:
    """The bytes of a string or binary array, and each value's start and length in them."""
    array = array.cast(pa.large_binary())
    _, offsets, data = array.buffers()
    if not len(array):
        return np.zeros(0, np.uint8), np.zeros(0, np.int64), np.zeros(0, np.int64)
    edges = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
    return np.frombuffer(data or b"", np.uint8), edges[:-1], np.diff(edges)


def decimal_words(array: pa.Array) -> Integers:
    """The low and the high 64 bits of each decimal128, as the two columns of a matrix."""
    data = array.buffers()[1] or b""
    return np.frombuffer(data, np.int64, 2 * len(array), array.offset * 16).reshape(-1, 2)


def to_values(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    """A column of a primitive type, spelt as Literals' values."""
    return list(ticks(column).to_pylist())
