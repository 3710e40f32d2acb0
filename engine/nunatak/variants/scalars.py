"""The scalars inside variants as typed arrays, and back."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nunatak.kernels.variants import END, START, TYPE, Bytes, Integers
from nunatak.variants.tape import buffers, gather, is_valid
from nunatak_sql import arrow, types
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.functions import variant_values as ids
from nunatak_sql.functions.constants import MICROS_PER_DAY
from nunatak_sql.types import MAX_PRECISION, Kind, SqlType

_SCALES = 256
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896  # of the years 1 to 9999


def by_type(data: Bytes, nodes: Integers) -> Iterator[tuple[Integers, SqlType, pa.Array]]:
    """For each type among the scalars: the positions of its nodes, the type and the values."""
    kinds = nodes[:, TYPE] * _SCALES
    decimals = np.flatnonzero((nodes[:, TYPE] >= ids.DECIMAL4) & (nodes[:, TYPE] <= ids.DECIMAL16))
    kinds[decimals] += data[nodes[decimals, START]]
    for kind in np.flatnonzero(np.bincount(kinds)).tolist():
        id, scale = divmod(kind, _SCALES)
        if ids.NULL < id < ids.OBJECT:
            rows = np.flatnonzero(kinds == kind)
            content = gather(data, (nodes[rows, START], nodes[rows, END]))
            yield rows, *_typed(id, scale, content)


def _typed(id: int, scale: int, content: pa.Array) -> tuple[SqlType, pa.Array]:
    count, packed = len(content), content.buffers()[2]
    if id not in ids.TYPES:
        digits = np.frombuffer(packed, np.int8).reshape(count, -1)[:, 1:]
        wide = np.repeat(digits[:, -1:] >> 7, 16, axis=1)
        wide[:, : digits.shape[1]] = digits
        # A writer may fill a width beyond the digits that it is meant for.
        type = types.decimal(max((10, 19, MAX_PRECISION)[id - ids.DECIMAL4], scale), scale)
        packed = pa.py_buffer(wide)
    elif (type := ids.TYPES[id]) == types.BOOLEAN:
        return type, pa.repeat(id == ids.TRUE, count)
    elif id in (ids.STRING, ids.BLOB):
        return type, content.view(arrow.physical_type(type))
    return type, pa.Array.from_buffers(arrow.physical_type(type), count, [None, packed])


def scatter(parts: list[tuple[Integers, pa.Array]], length: int, type: pa.DataType) -> pa.Array:
    """Each part's values at its positions, and NULL elsewhere."""
    if len(parts) == 1 and len(parts[0][0]) == length:
        return parts[0][1]
    if not parts:
        return pa.nulls(length, type)
    rows = np.concatenate([rows for rows, _ in parts])
    sources = np.full(length, -1, np.int64)
    sources[rows] = np.arange(len(rows))
    values = pa.concat_arrays([values for _, values in parts])
    return values.take(pa.array(sources, mask=sources < 0))


def usual_text(values: pa.Array) -> pa.Array:
    """Values as text, and NULL where Arrow's spelling may not be DuckDB's."""
    type = arrow.sql_type(values.type)
    if type.is_integer or type == types.BOOLEAN:
        return values.cast(pa.string())
    if type.kind in (Kind.DOUBLE, Kind.DECIMAL):
        texts = values.cast(pa.string())
        is_odd = pc.match_substring_regex(texts, r"[a-zE]|^-?0\.0000")
        if type.is_floating:
            whole = pc.binary_join_element_wise(texts, ".0", "")
            texts = pc.if_else(pc.match_substring(texts, "."), texts, whole)
        return pc.if_else(is_odd, None, texts)
    if type.kind not in (Kind.DATE, Kind.TIMESTAMP, Kind.TIMESTAMPTZ):
        return pa.nulls(len(values), pa.string())
    is_date = type == types.DATE
    ticks = values.view(pa.int32() if is_date else pa.int64()).to_numpy()
    days = ticks if is_date else ticks // MICROS_PER_DAY
    usual = pc.if_else((days >= _FIRST_DAY) & (days <= _LAST_DAY), values, None)
    if is_date:
        return usual.cast(pa.string())
    texts = usual.view(pa.timestamp("us")).cast(pa.string())
    texts = pc.ascii_rtrim(pc.ascii_rtrim(texts, "0"), ".")
    return pc.binary_join_element_wise(texts, "+00" if type == types.TIMESTAMPTZ else "", "")


def contents(values: pa.Array, type: SqlType) -> tuple[Integers, Bytes, Integers]:
    """The type id of each value, and the bytes and offsets of their contents."""
    type, count = types.UUID if values.type == pa.binary(16) else type, len(values)
    values = arrow.conform(values, arrow.physical_type(type))
    type = ids.WIDENED.get(type, type)
    values, valid = values.cast(arrow.physical_type(type)), is_valid(values)
    if type.kind is not Kind.DECIMAL and type not in (*ids.IDS, types.NULL):
        raise NotSupportedError(f"A VARIANT cannot hold a value of type {type}.")
    if type == types.BOOLEAN or not valid.any():
        truths = np.asarray(values.fill_null(False)) if type == types.BOOLEAN else False
        found = np.where(truths, ids.TRUE, ids.FALSE) * valid
        return found, np.zeros(0, np.uint8), np.zeros(count + 1, np.int64)
    if type in (types.VARCHAR, types.BLOB):
        data, offsets = buffers(values)
        return ids.IDS[type] * valid, data[offsets[0] : offsets[-1]], offsets - offsets[0]
    width = values.type.bit_width // 8
    packed = np.frombuffer(values.buffers()[1], np.uint8, count * width, values.offset * width)
    packed = packed.reshape(count, width)
    if type.kind is Kind.DECIMAL:
        id, scales = ids.decimal_id(type.precision), np.full((count, 1), type.scale, np.uint8)
        packed = np.hstack([scales, packed[:, : 4 << id - ids.DECIMAL4]])
    else:
        id = ids.IDS[type]
    return id * valid, packed.ravel(), np.arange(count + 1) * packed.shape[1]
