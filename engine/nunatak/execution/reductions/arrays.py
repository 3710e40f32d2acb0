"""Arrow arrays of any type as NumPy numbers, and back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.execution.expressions import intervals
from nunatak.execution.expressions.fragments import pc
from nunatak.execution.expressions.intervals import Integers, integers, nulls_of
from nunatak_sql import arrow
from nunatak_sql.plan.expressions import SortKey
from nunatak_sql.stopping import checkpoint
from nunatak_sql.types import SqlType

Numbers = NDArray[Any]
Mask = NDArray[np.bool_]

_NARROW_DIGITS = 18


def take(array: pa.Array, positions: Integers) -> pa.Array:
    """The values at the positions, and NULL for -1."""
    return array.take(pa.array(positions, mask=positions < 0))


def running_total(counts: Numbers) -> Integers:
    """The sum before each count, and then that of them all."""
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=totals[1:])
    return totals


def lists(sizes: Integers, values: pa.Array) -> pa.Array:
    """The values cut into lists of these sizes; NULL for a size of zero."""
    offsets = pa.array(running_total(sizes), pa.int32())
    return pa.ListArray.from_arrays(offsets, values, mask=pa.array(sizes == 0))


def words(decimals: pa.Array) -> Integers:
    """The low and the high 64 bits of each decimal."""
    data = decimals.buffers()[1] or b""
    return np.frombuffer(data, np.int64, 2 * len(decimals), 16 * decimals.offset).reshape(-1, 2)


def from_words(low: Numbers, high: Numbers, type: SqlType, nulls: Mask) -> pa.Array:
    data = np.column_stack([low.view(np.int64), high])
    buffers = [pa.array(~nulls).buffers()[1], pa.py_buffer(data)]
    return pa.Array.from_buffers(arrow.physical_type(type), len(nulls), buffers)


def numbers(array: pa.Array) -> Numbers:
    """Floats, or the whole numbers behind other values, as objects past 64 bits. NULL is zero."""
    if pa.types.is_floating(array.type):
        return np.asarray(array.fill_null(0))
    if array.type == pa.uint64():
        return np.asarray(array.fill_null(0)).astype(object)
    if not pa.types.is_decimal(array.type):
        return integers(array)
    low, high = (words(array) * ~nulls_of(array)[:, None]).T
    if array.type.precision <= _NARROW_DIGITS:
        return np.asarray(low)
    return np.asarray(high.astype(object) * 2**64 + low.view(np.uint64).astype(object))


def from_numbers(values: Numbers, type: SqlType, nulls: Mask) -> pa.Array:
    physical = arrow.physical_type(type)
    if pa.types.is_decimal(physical):
        if values.dtype != object:
            return from_words(values, values >> 63, type, nulls)
        return from_words(
            (values % 2**64).astype(np.uint64), (values >> 64).astype(np.int64), type, nulls
        )
    if pa.types.is_temporal(physical):
        return pa.array(values.astype(f"i{physical.byte_width}"), mask=nulls).view(physical)
    return pa.array(values.astype(physical.to_pandas_dtype()), mask=nulls)


def half_away(values: Numbers) -> Numbers:
    """Rounded, with halves away from zero."""
    whole = np.trunc(values)
    return np.asarray(whole + np.trunc(2 * (values - whole)))


def ranks(array: pa.Array, descending: bool = False, nulls_first: bool = False) -> Integers:
    """Small numbers, none negative, that compare as the values do in SQL."""
    checkpoint()
    nulls = nulls_of(array)
    if nulls.all():
        return np.zeros(len(array), np.int64)
    ascending = _ranks(array)
    top = ascending.max()
    ordered = (top - ascending if descending else ascending) + 1
    return np.where(nulls, 0 if nulls_first else top + 2, ordered)


def key_ranks(keys: Sequence[SortKey], columns: Sequence[pa.Array]) -> list[Integers]:
    pairs = zip(keys, columns, strict=True)
    return [ranks(column, key.descending, key.nulls_first) for key, column in pairs]


def combined(parts: Sequence[Integers], count: int) -> Integers:
    """One rank for each of `count` rows, from those of its parts, the weightiest first."""
    if not parts or not count:
        return np.zeros(count, np.int64)
    total = parts[0]
    for part in parts[1:]:
        total = _dense(total * (part.max() + 1) + part)
    return total


def places(ranked: Integers) -> Integers:
    """Each row's place in a stable sort."""
    result = np.empty(len(ranked), np.int64)
    result[stable_order(ranked)] = np.arange(len(ranked))
    return result


def stable_order(ranked: Integers) -> Integers:
    """A stable argsort. Sorting plain integers is several times quicker than NumPy's own."""
    checkpoint()
    return np.sort(ranked << 32 | np.arange(len(ranked))) & 0xFFFFFFFF


def _dense(values: Numbers) -> Integers:
    if values.dtype == np.int64 and int(values.max()) - int(values.min()) < 2 * len(values):
        shifted = values - values.min()
        return np.asarray(running_total(np.bincount(shifted) > 0)[shifted])
    return np.asarray(np.unique(values, return_inverse=True)[1])  # NaNs are one value, and last


def _ranks(array: pa.Array) -> Integers:
    """Whatever it gives for a NULL is not used."""
    type = array.type
    if pa.types.is_struct(type):
        return combined([ranks(field) for field in array.flatten()], len(array))
    if pa.types.is_nested(type):
        offsets, elements = arrow.list_parts(array)
        # Big-endian ranks compare as bytes the way that the lists do.
        data = pa.py_buffer(ranks(elements).astype(">u8"))
        ends = pa.py_buffer(integers(offsets) * 8)
        return _ranks(pa.Array.from_buffers(pa.large_binary(), len(array), [None, ends, data]))
    if pa.types.is_interval(type):
        return combined(list(map(_dense, intervals.split(intervals.normalise(array)))), len(array))
    if pa.types.is_boolean(type):
        return integers(array.cast(pa.int8()))
    if pa.types.is_primitive(type) and type != pa.uint64():
        return _dense(numbers(array))
    encoded = array.dictionary_encode()
    return np.asarray(integers(pc.rank(encoded.dictionary))[integers(encoded.indices)])
