"""Keys: integers or bytes that sort as SQL sorts the values that they stand for.

Decimals are their digits. Floats are their bits, arranged so that -0.0 equals 0.0 and NaN is
above infinity. Every key has a successor, so any comparison is a half-open range of keys.
"""

import math
import struct
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nunatak.iceberg import arrays, types, values
from nunatak.iceberg.arrays import Integers, Mask
from nunatak.iceberg.types import Primitive
from nunatak_sql.types import Kind, SqlType

Key = Any  # int or bytes; one column's are all of one kind
Keys = Any  # NumPy int64 (object for decimals of over 63 bits), or Arrow large_binary

NAN = 0x7FF0_0000_0000_0001
INT64 = range(-(2**63), 2**63)
BYTEWISE = frozenset({"string", "binary", "fixed", "uuid"})
_MAGNITUDE = 2**63 - 1


def is_ordered(type: SqlType) -> bool:
    others = (Kind.BOOLEAN, Kind.DATE, Kind.TIME, Kind.VARCHAR, Kind.BLOB, Kind.UUID)
    return type.is_numeric or type.is_timestamp or type.kind in others


def key_of(type: SqlType, value: Any) -> Key:
    if type.kind is Kind.VARCHAR:
        return value.encode(errors="surrogatepass")
    if type.kind is Kind.DECIMAL:
        return values.unscaled(value, type.scale)
    if not type.is_floating:
        return value if isinstance(value, bytes) else int(value)
    if math.isnan(value):
        return NAN
    if type.kind is Kind.FLOAT:
        with np.errstate(over="ignore"):
            value = float(np.float32(value))
    bits = struct.unpack("<q", struct.pack("<d", value))[0]
    return -(bits & _MAGNITUDE) if bits < 0 else bits


def value_of(type: SqlType, key: Key) -> Any:
    """Undo `key_of`. None for bytes that are no text, as a bound cut mid-character is not."""
    if type.kind is Kind.VARCHAR:
        try:
            return key.decode()
        except UnicodeDecodeError:
            return None
    if type.kind is Kind.DECIMAL:
        return values.scaled(key, type.scale)
    if type.is_floating:
        return math.copysign(struct.unpack("<d", struct.pack("<q", abs(key)))[0], key)
    return bool(key) if type.kind is Kind.BOOLEAN else key


def successor(key: Key) -> Key:
    return key + b"\0" if isinstance(key, bytes) else key + 1


def from_column(type: Primitive, column: pa.Array) -> tuple[Keys, Mask]:
    """The keys of a column, and which rows have one: all but nulls and NaNs."""
    known = arrays.valid(column)
    if type.name in BYTEWISE:
        return _bytes(column), known
    if type.name in types.FLOATING:
        return _from_floats(column.to_numpy(zero_copy_only=False), known)
    if type.name == "decimal":
        return _from_words(arrays.decimal_words(column) * known[:, None]), known
    return arrays.integers(column), known


def from_bounds(type: Primitive, bounds: pa.Array) -> tuple[Keys, Mask]:
    """The keys of serialised values, and which of them are there and make sense."""
    known = arrays.valid(bounds)
    if type.name in BYTEWISE:
        return _bytes(bounds), known
    data, starts, lengths = arrays.byte_spans(bounds)
    padded = np.concatenate([np.zeros(16, np.uint8), data, np.zeros(8, np.uint8)])
    if type.name == "decimal":
        known &= (lengths > 0) & (lengths <= 16)
        return _from_big_endian(padded, starts + 16, np.where(known, lengths, 0)), known
    long = _at_every_byte(padded, "<i8")[starts + 16]
    if type.name == "boolean":
        return (long & 0xFF != 0).astype(np.int64), known & (lengths == 1)
    # Bounds keep the width that the column had when the file was written.
    is_short, short = lengths == 4, long.astype(np.int32)
    if type.name in types.FLOATING:
        with np.errstate(invalid="ignore"):
            floats = np.where(is_short, short.view(np.float32), long.view(np.float64))
        return _from_floats(floats, known & (is_short | (lengths == 8)))
    scale = types.TICKS_PER_DAY.get(type.name, 1)
    widened = short.astype(np.int64)
    is_short &= np.abs(widened) <= _MAGNITUDE // scale
    return np.where(is_short, widened * scale, long), known & (is_short | (lengths == 8))


def _bytes(column: pa.Array) -> pa.Array:
    column = column.cast(pa.large_binary())
    return column.fill_null(b"") if column.null_count else column


def _from_floats(floats: NDArray[Any], known: Mask) -> tuple[Integers, Mask]:
    bits = floats.astype(np.float64).view(np.int64)
    return np.where(bits < 0, -(bits & _MAGNITUDE), bits), known & ~np.isnan(floats)


def _at_every_byte(data: NDArray[np.uint8], dtype: str) -> NDArray[Any]:
    return np.ndarray(len(data) - np.dtype(dtype).itemsize + 1, dtype, data, strides=(1,))


def _from_big_endian(data: NDArray[np.uint8], starts: Integers, lengths: Integers) -> Keys:
    """Two's complement numbers of up to 16 bytes, which have 16 spare bytes before them."""
    windows = _at_every_byte(data, "V16")[starts + lengths - 16].view(np.uint8).reshape(-1, 16)
    sign = (data[starts].view(np.int8) >> 7).view(np.uint8)
    extended = np.where(np.arange(16) < 16 - lengths[:, None], sign[:, None], windows)
    return _from_words(extended[:, ::-1].copy().view(np.int64))


def _from_words(words: Integers) -> Keys:
    low, high = words[:, 0], words[:, 1]
    if (high == low >> 63).all():
        return low
    return high.astype(object) * 2**64 + low.astype(np.uint64).astype(object)
