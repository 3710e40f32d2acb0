"""`content_stats`: typed statistics for each column, to and from the maps of earlier versions."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, types, values
from nunatak.iceberg.conversion import FIELD_ID_KEY, to_arrow_type
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.types import Field, Primitive, StructType
from nunatak.iceberg.v4.columns import Columns, fields_in

TIGHT = "tight_bounds"
# By the name of each map: the field's name, and its id less that of its column's struct.
METRICS = {
    "lower_bounds": ("lower_bound", 1),
    "upper_bounds": ("upper_bound", 2),
    TIGHT: (TIGHT, 3),
    "value_counts": ("value_count", 4),
    "null_value_counts": ("null_value_count", 5),
    "nan_value_counts": ("nan_value_count", 6),
}
_FIRST_ID, _IDS_PER_COLUMN, _END_ID = 10_000, 200, 200_000_000
_FIRST_CORNER = 10
_VARIANT = pa.struct([pa.field(name, pa.binary(), False) for name in ("metadata", "value")])

# Given a map's name and a field id: that field's value in each of some entries.
MetricLists = Callable[[str, int], Sequence[Any]]


def base_id(field_id: int) -> int | None:
    """That of a column's struct; None for a column that can have none."""
    base = _FIRST_ID + _IDS_PER_COLUMN * field_id
    return base if _FIRST_ID <= base < _END_ID else None


def column_id(base: int) -> int | None:
    """Undo `base_id`; None for any other id."""
    id, rest = divmod(base - _FIRST_ID, _IDS_PER_COLUMN)
    return id if not rest and base_id(id) is not None else None


class StatsLayout:
    """The type of `content_stats` under a schema. Get it from `layout_of`."""

    def __init__(self, schema: Schema) -> None:
        self._columns: list[tuple[int, Primitive, list[str]]] = []
        fields = []
        for id, path in schema.paths.items():
            type, base = path[-1].type, base_id(id)
            is_single = all(isinstance(step.type, StructType) for step in path[:-1])
            if base and is_single and isinstance(type, Primitive) and type != types.UNKNOWN:
                metrics = _metric_types(path, type, base)
                inner = [_field(base + METRICS[m][1], METRICS[m][0], t) for m, t in metrics.items()]
                fields.append(_field(base, ".".join(step.name for step in path), pa.struct(inner)))
                self._columns.append((id, type, list(metrics)))
        self.type = pa.struct(fields)

    def build(self, metric: MetricLists, count: int) -> pa.StructArray:
        """From serialised bounds. A pair of which one makes no sense is left out."""
        columns = []
        for id, type, names in self._columns:
            lower, upper, *others = (metric(name, id) for name in names)
            pairs = (_typed_pair(type, *pair) for pair in zip(lower, upper, strict=True))
            columns.append([(*pair, *rest) for pair, *rest in zip(pairs, *others, strict=True)])
        return pa.array(list(zip(*columns, strict=True)) or [()] * count, self.type)

    def conform(self, stored: Columns, count: int) -> pa.StructArray:
        """From another schema's: with dropped columns gone, and promoted ones widened."""
        columns = []
        for (id, _, names), field in zip(self._columns, self.type, strict=True):
            found = (stored.get((base_id(id) or 0) + METRICS[name][1]) for name in names)
            parts = [_cast(f, own.type, count) for f, own in zip(found, field.type, strict=True)]
            columns.append(pa.StructArray.from_arrays(parts, fields=list(field.type)))
        return pa.Array.from_buffers(self.type, count, [None], children=columns)


@lru_cache(maxsize=64)
def layout_of(schema: Schema) -> StatsLayout:
    return StatsLayout(schema)


def as_metric(stored: Columns, name: str, field_id: int, count: int) -> pa.Array:
    """One field's values in a map of earlier versions, in which bounds are bytes."""
    is_bound = name in ("lower_bounds", "upper_bounds")
    type = pa.binary() if is_bound else pa.bool_() if name == TIGHT else pa.int64()
    base = base_id(field_id)
    column = stored.get(base + METRICS[name][1]) if base and name in METRICS else None
    if column is None or column.null_count == len(column):
        return pa.nulls(count, type)
    return _serialised(column) if is_bound else column.cast(type)


def _field(id: int, name: str, type: pa.DataType, nullable: bool = True) -> pa.Field:
    return pa.field(name, type, nullable, {FIELD_ID_KEY: str(id)})


def _metric_types(path: Sequence[Field], type: Primitive, base: int) -> dict[str, pa.DataType]:
    if type.name in types.SPATIAL:
        lower, upper = (_corner_type(base + _FIRST_CORNER + 4 * side) for side in (0, 1))
    else:
        lower = upper = _VARIANT if type == types.VARIANT else to_arrow_type(type)
    metrics = {"lower_bounds": lower, "upper_bounds": upper}
    if not pa.types.is_struct(lower):
        metrics[TIGHT] = pa.bool_()
    metrics["value_counts"] = pa.int64()
    if not all(step.required for step in path):
        metrics["null_value_counts"] = pa.int64()
    if type.name in types.FLOATING:
        metrics["nan_value_counts"] = pa.int64()
    return metrics


def _corner_type(first_id: int) -> pa.DataType:
    axes = enumerate("xyzm", first_id)
    return pa.struct([_field(id, axis, pa.float64(), axis in "zm") for id, axis in axes])


def _typed_pair(type: Primitive, lower: bytes | None, upper: bytes | None) -> tuple[Any, Any]:
    try:
        return _typed(type, lower), _typed(type, upper)
    except (ValueError, IndexError, struct.error):
        return None, None


def _typed(type: Primitive, bound: bytes | None) -> Any:
    if bound is None:
        return None
    if type.name in types.SPATIAL:
        x, y, *more = struct.unpack(f"<{len(bound) // 8}d", bound)
        z, m = [None if math.isnan(value) else value for value in more] + [None] * (2 - len(more))
        return x, y, z, m
    if type == types.VARIANT:
        width = (bound[0] >> 6) + 1
        start = 1 + width * (int.from_bytes(bound[1 : 1 + width], "little") + 2)
        end = start + int.from_bytes(bound[start - width : start], "little")
        return bound[:end], bound[end:]
    value = values.from_bytes(type, bound)
    if type.name == "decimal":
        fits = bool(bound) and len(value.as_tuple().digits) <= type.precision
    elif type.name in ("fixed", "uuid", "boolean"):
        fits = len(bound) == {"uuid": 16, "boolean": 1}.get(type.name, type.length)
    else:
        fits = not isinstance(value, int) or -(2**63) <= value < 2**63
    if not fits:
        raise ValueError("the bound is no value of its type")
    return value


def _cast(column: pa.Array | None, type: pa.DataType, count: int) -> pa.Array:
    if column is not None and column.null_count < count:
        try:
            return column.cast(type)
        except (pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError):
            pass  # such as a date that no timestamp in nanoseconds can hold
    return pa.nulls(count, type)


def _serialised(bounds: pa.Array) -> pa.Array:
    """Nulls where the type is none that Iceberg stores."""
    type, known = bounds.type, arrays.valid(bounds)
    if pa.types.is_struct(type):
        return _variants(bounds) if "metadata" in type.names else _corners(bounds)
    if pa.types.is_boolean(type):
        return _packed(arrays.integers(bounds).astype(np.uint8)[:, None], known)
    if pa.types.is_decimal(type):
        words = arrays.decimal_words(bounds.cast(pa.decimal128(38, type.scale)))
        return _shortest(words.view(np.uint8)[:, ::-1], known)
    if not pa.types.is_primitive(type):
        return bounds.cast(pa.binary())
    is_number = type in (pa.int32(), pa.int64(), pa.float32(), pa.float64(), pa.date32())
    is_time = type == pa.time64("us") or (pa.types.is_timestamp(type) and type.unit in ("us", "ns"))
    if is_number or is_time:
        return bounds.view(pa.binary(type.byte_width)).cast(pa.binary())
    return pa.nulls(len(bounds), pa.binary())


def _variants(bounds: pa.StructArray) -> pa.Array:
    import pyarrow.compute as pc

    parts = dict(zip(bounds.type.names, bounds.flatten(), strict=True))
    metadata, value = (parts[name].cast(pa.binary()) for name in _VARIANT.names)
    return pc.binary_join_element_wise(metadata, value, pa.scalar(b""))


def _corners(bounds: pa.StructArray) -> pa.Array:
    corners = np.full((len(bounds), 4), np.nan)
    for id, axis in fields_in(bounds).items():
        at = (id % _IDS_PER_COLUMN - _FIRST_CORNER) % 4
        corners[:, at] = axis.cast(pa.float64()).to_numpy(zero_copy_only=False)
    has_z, has_m = ~np.isnan(corners[:, 2:].T)
    lengths = 8 * np.where(has_m, 4, 2 + has_z)
    return _packed(corners.view(np.uint8), arrays.valid(bounds), np.arange(32) < lengths[:, None])


def _shortest(numbers: Any, known: arrays.Mask) -> pa.Array:
    """Big-endian numbers, one in each row, without the bytes that only repeat the sign."""
    is_spare = numbers[:, :-1] == (numbers[:, 1:].view(np.int8) >> 7).view(np.uint8)
    skipped = np.logical_and.accumulate(is_spare, axis=1).sum(axis=1)
    return _packed(numbers, known, np.arange(numbers.shape[1]) >= skipped[:, None])


def _packed(cells: Any, known: arrays.Mask, wanted: arrays.Mask | bool = True) -> pa.Array:
    """A matrix of bytes as one value for each row."""
    kept = np.broadcast_to(wanted & known[:, None], cells.shape)
    offsets = np.concatenate([[0], np.cumsum(kept.sum(axis=1))]).astype(np.int32)
    buffers = (np.packbits(known, bitorder="little"), offsets, cells[kept])
    return pa.Array.from_buffers(pa.binary(), len(cells), list(map(pa.py_buffer, buffers)))
