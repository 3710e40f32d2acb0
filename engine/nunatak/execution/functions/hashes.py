"""`hash`, with the values that DuckDB 1.5 gives, so that samples and buckets agree with it."""

from __future__ import annotations

from functools import partial, reduce

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.execution.expressions.fragments import Context, python
from nunatak.execution.expressions.implementations import Implementation
from nunatak.execution.expressions.text_arrays import buffers
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.plan.expressions import Call, Expr
from nunatak_sql.types import Kind, SqlType

Words = NDArray[np.uint64]

_FACTOR = np.uint64(0xD6E8FEB86659FD93)
_OF_NULL = np.uint64(0xBF58476D1CE4E5B9)
_UNSUPPORTED = (Kind.INTERVAL, Kind.UUID, Kind.VARIANT, Kind.GEOMETRY, Kind.GEOGRAPHY)


def _stir(words: Words) -> Words:
    return (words ^ words >> np.uint64(32)) * _FACTOR


def _mix(words: Words) -> Words:
    words = _stir(_stir(words))
    return words ^ words >> np.uint64(32)


def _fold_bytes(values: pa.Array) -> Words:
    data, offsets = buffers(values)
    padded = np.concatenate([data[offsets[0] : offsets[-1]], np.zeros(8, np.uint8)])
    blocks = np.ndarray(len(padded) - 7, "<u8", padded, strides=(1,))  # one starts at each byte
    starts, sizes = offsets[:-1] - offsets[0], np.diff(offsets).astype(np.uint64)
    words = np.uint64(0xE17A1465) ^ sizes * np.uint64(0xC6A4A7935BD1E995)
    rows, done = np.flatnonzero(sizes), 0
    while len(rows):
        spare = (8 - np.minimum(sizes[rows] - done, 8)) * 8
        words[rows] = (words[rows] ^ blocks[starts[rows] + done] << spare >> spare) * _FACTOR
        done += 8
        rows = rows[sizes[rows] > done]
    return words


def _hash_column(values: pa.Array, type: SqlType) -> Words:
    if type.kind is Kind.NULL:
        return np.full(len(values), _OF_NULL)
    if type.kind in (Kind.VARCHAR, Kind.JSON, Kind.BLOB):
        hashes = _mix(_fold_bytes(values))
    elif pa.types.is_decimal(values.type):
        halves = np.frombuffer(values.buffers()[1], np.uint64, 2 * len(values), 16 * values.offset)
        low, high = halves[::2], halves[1::2]
        if type.kind is Kind.HUGEINT or type.precision > 18:
            hashes = _mix(low) ^ _mix(high)
        else:
            hashes = _mix(low if type.precision > 9 else low & np.uint64(2**32 - 1))
    else:
        hashes = _mix(_bits(values, type))
    return np.where(values.is_valid().to_numpy(zero_copy_only=False), hashes, _OF_NULL)


def _bits(values: pa.Array, type: SqlType) -> Words:
    """A value of up to 32 bits is widened to that, and no further."""
    if type.is_floating:
        numbers = values.to_numpy(zero_copy_only=False) + 0  # without -0.0
        numbers[np.isnan(numbers)] = np.nan
    else:
        if type.is_integer or type.kind is Kind.BOOLEAN:
            values = values if values.type.bit_width >= 32 else values.cast(pa.int32())
        as_integer = pa.int64() if values.type.bit_width == 64 else pa.int32()
        numbers = values.view(as_integer).fill_null(0).to_numpy()
    words: Words = numbers.view(f"u{numbers.itemsize}").astype(np.uint64)
    return words


def _hash_rows(arg_types: list[SqlType], *arrays: pa.Array) -> pa.Array:
    columns = map(_hash_column, arrays, arg_types)
    return pa.array(reduce(lambda sofar, column: _stir(sofar) ^ column, columns))


def _hash(_: Context, call: Call) -> Expr:
    arg_types = [arg.type for arg in call.args]
    for type in arg_types:
        if type.is_nested or type.kind in _UNSUPPORTED:
            raise NotSupportedError(f"hash of {type} is not supported.")
    return python("hash", partial(_hash_rows, arg_types), call.type, *call.args)


SCALARS: dict[str, Implementation] = {"hash": _hash}
