"""The types that a variant's scalars are shredded as, and encoding such a column again."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.iceberg import arrays
from nunatak.kernels.shredding import encode_scalars
from nunatak.scan.variants.spans import Spans, bitmap
from nunatak_sql.functions import variant_values as ids
from nunatak_sql.functions.constants import MICROS_PER_DAY
from nunatak_sql.functions.variant_values import VariantError

# By type id, all but decimals. TRUE stands for both booleans.
STORED_TYPES = {
    ids.TRUE: pa.bool_(),
    ids.INT8: pa.int8(),
    ids.INT16: pa.int16(),
    ids.INT32: pa.int32(),
    ids.INT64: pa.int64(),
    ids.DOUBLE: pa.float64(),
    ids.DATE: pa.date32(),
    ids.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    ids.TIMESTAMP: pa.timestamp("us"),
    ids.FLOAT: pa.float32(),
    ids.BLOB: pa.large_binary(),
    ids.STRING: pa.large_string(),
    ids.TIME: pa.time64("us"),
    ids.TIMESTAMPTZ_NS: pa.timestamp("ns", "UTC"),
    ids.TIMESTAMP_NS: pa.timestamp("ns"),
    ids.UUID: pa.uuid(),
}
_IDS = {type: id for id, type in STORED_TYPES.items() if id != ids.UUID} | {
    pa.binary(16): ids.UUID,
    pa.binary(): ids.BLOB,
    pa.binary_view(): ids.BLOB,
    pa.string(): ids.STRING,
    pa.string_view(): ids.STRING,
}


def as_variants(typed: pa.Array) -> pa.Array:
    """A `typed_value` that is not nested, as whole variants."""
    if typed.null_count == len(typed):
        return pa.nulls(len(typed), pa.binary())
    data, edges = _encode(typed, ids.NO_KEYS)
    validity = bitmap(arrays.valid(typed)) if typed.null_count else None
    buffers = [validity, pa.py_buffer(edges), pa.py_buffer(data[: edges[-1]])]
    return pa.Array.from_buffers(pa.large_binary(), len(typed), buffers).cast(pa.binary())


def as_values(typed: pa.Array) -> Spans:
    return Spans.between(*_encode(typed, b""))


def _encode(typed: pa.Array, prefix: bytes) -> tuple[np.ndarray, np.ndarray]:
    typed = _in_usual_units(typed)
    type = typed.type
    is_decimal = pa.types.is_decimal128(type) and type.scale >= 0
    id = ids.decimal_id(type.precision) if is_decimal else _IDS.get(type)
    if id is None:
        raise VariantError(f"a variant cannot be shredded as {type}")
    if id in (ids.BLOB, ids.STRING):
        payloads = Spans.of(typed)
    elif id == ids.TRUE:
        heads = pc.if_else(typed, ids.TRUE << 2, ids.FALSE << 2).cast(pa.uint8())
        payloads = _fixed(heads, 1)
    else:
        prefix += bytes([id << 2, type.scale] if is_decimal else [id << 2])
        payloads = _fixed(typed, 4 << id - ids.DECIMAL4 if is_decimal else type.byte_width)
    valid = arrays.valid(typed).copy()
    return encode_scalars(id, np.frombuffer(prefix, np.uint8), *payloads, valid)


def _in_usual_units(typed: pa.Array) -> pa.Array:
    """It also checks the values that Parquet can hold but their type cannot."""
    type = typed.type
    if pa.types.is_timestamp(type):
        return typed.cast(pa.timestamp("ns" if type.unit == "ns" else "us", type.tz and "UTC"))
    if pa.types.is_time(type):
        typed = typed.cast(pa.time64("us"))
        if (arrays.integers(typed).view(np.uint64) > MICROS_PER_DAY).any():
            raise VariantError("a variant holds a time that is out of range")
    elif pa.types.is_decimal(type) and type.precision <= 38:
        typed.validate(full=True)
        return typed.cast(pa.decimal128(type.precision, type.scale))
    return typed


def _fixed(column: pa.Array, size: int) -> Spans:
    """The first `size` bytes of each value."""
    width, count = column.type.byte_width, len(column)
    data = np.frombuffer(memoryview(column.buffers()[1]).toreadonly(), np.uint8)
    starts = np.arange(column.offset * width, (column.offset + count) * width, width)
    return Spans(data, starts, np.full(count, size))
