"""SQL types and constants as Arrow has them.

A value has a *physical* type while a query runs, which is never an extension type, and a *result*
type when it reaches the user, which every Arrow consumer takes.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any

import pyarrow as pa

from nunatak_sql import types
from nunatak_sql.errors import DataError, NotSupportedError
from nunatak_sql.plan.expressions import Interval, Literal
from nunatak_sql.types import Kind, SqlType

_PHYSICAL = {
    Kind.NULL: pa.null(),
    Kind.BOOLEAN: pa.bool_(),
    Kind.TINYINT: pa.int8(),
    Kind.SMALLINT: pa.int16(),
    Kind.INTEGER: pa.int32(),
    Kind.BIGINT: pa.int64(),
    Kind.UTINYINT: pa.uint8(),
    Kind.USMALLINT: pa.uint16(),
    Kind.UINTEGER: pa.uint32(),
    Kind.UBIGINT: pa.uint64(),
    Kind.FLOAT: pa.float32(),
    Kind.DOUBLE: pa.float64(),
    Kind.VARCHAR: pa.string(),
    Kind.BLOB: pa.binary(),
    Kind.DATE: pa.date32(),
    Kind.TIME: pa.time64("us"),
    Kind.TIMESTAMP: pa.timestamp("us"),
    Kind.TIMESTAMPTZ: pa.timestamp("us", "UTC"),
    Kind.TIMESTAMP_NS: pa.timestamp("ns"),
    Kind.TIMESTAMPTZ_NS: pa.timestamp("ns", "UTC"),
    Kind.INTERVAL: pa.month_day_nano_interval(),
}
_BY_ARROW_TYPE = {arrow: SqlType(kind) for kind, arrow in _PHYSICAL.items()} | {
    pa.float16(): types.FLOAT,
    pa.large_string(): types.VARCHAR,
    pa.string_view(): types.VARCHAR,
    pa.large_binary(): types.BLOB,
    pa.binary_view(): types.BLOB,
    pa.date64(): types.DATE,
}
_PHYSICAL |= {
    Kind.HUGEINT: pa.decimal128(38, 0),
    Kind.UUID: pa.binary(16),
    Kind.JSON: pa.string(),
    Kind.VARIANT: pa.binary(),
    Kind.GEOMETRY: pa.binary(),
    Kind.GEOGRAPHY: pa.binary(),
}
NULL_KEY = pa.int32()  # for the keys of `map()`, since Arrow's cannot have the type of NULL
_WKB = "geoarrow.wkb"
_VARIANT = "arrow.parquet.variant"
_NANOS_PER_UNIT = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}


class WkbType(pa.ExtensionType):  # type: ignore[misc]
    """GeoArrow's `geoarrow.wkb`. It is not registered, which leaves the name to geoarrow."""

    def __init__(self, metadata: bytes) -> None:
        self._metadata = metadata
        super().__init__(pa.binary(), _WKB)

    def __arrow_ext_serialize__(self) -> bytes:
        return self._metadata

    @classmethod
    def __arrow_ext_deserialize__(cls, storage: pa.DataType, metadata: bytes) -> WkbType:
        return cls(metadata)

    def __hash__(self) -> int:
        return hash(self._metadata)


@lru_cache(maxsize=1024)
def physical_type(type: SqlType) -> pa.DataType:
    """The type inside a query, where text and bytes may also be large or views."""
    if type.kind is Kind.DECIMAL:
        return pa.decimal128(type.precision, type.scale)
    return _nested_type(type, physical_type) if type.is_nested else _PHYSICAL[type.kind]


@lru_cache(maxsize=1024)
def result_type(type: SqlType, time_zone: str = "UTC") -> pa.DataType:
    """The type that the user gets."""
    match type.kind:
        case Kind.NULL:
            return pa.int32()
        case Kind.UUID:
            return pa.uuid()
        case Kind.JSON | Kind.VARIANT:
            return pa.json_()
        case Kind.GEOMETRY | Kind.GEOGRAPHY:
            metadata = {} if type.crs == types.NO_CRS else {"crs": type.crs or "OGC:CRS84"}
            if type.kind is Kind.GEOGRAPHY:
                metadata["edges"] = type.edges or "spherical"
            return WkbType(json.dumps(metadata).encode())
        case Kind.TIMESTAMPTZ | Kind.TIMESTAMPTZ_NS:
            return pa.timestamp(physical_type(type).unit, time_zone)
    if type.is_nested:
        return _nested_type(type, lambda child: result_type(child, time_zone))
    return physical_type(type)


def carried_type(type: SqlType, time_zone: str = "UTC") -> pa.DataType:
    """As `result_type`, but variants keep their encoding, so that writing them loses nothing."""
    if not type.holds_variant:
        return result_type(type, time_zone)
    if type.is_nested:
        return _nested_type(type, lambda child: carried_type(child, time_zone))
    return physical_type(type)


def carried_schema(
    names: Sequence[str], column_types: Sequence[SqlType], time_zone: str = "UTC"
) -> pa.Schema:
    pairs = zip(names, column_types, strict=True)
    return pa.schema([(name, carried_type(type, time_zone)) for name, type in pairs])


def _nested_type(type: SqlType, convert: Callable[[SqlType], pa.DataType]) -> pa.DataType:
    children = [convert(child) for child in type.children]
    match type.kind:
        case Kind.LIST:
            return pa.list_(children[0])
        case Kind.ARRAY:
            return pa.list_(children[0], type.length)
        case Kind.MAP:
            return pa.map_(NULL_KEY if children[0] == pa.null() else children[0], children[1])
    return pa.struct(list(zip(type.names, children, strict=True)))


def result_schema(
    names: Sequence[str], column_types: Sequence[SqlType], time_zone: str = "UTC"
) -> pa.Schema:
    pairs = zip(names, column_types, strict=True)
    return pa.schema([(name, result_type(type, time_zone)) for name, type in pairs])


def sql_type(arrow: pa.DataType | pa.Field) -> SqlType:
    """The SQL type of any Arrow type. Given a field, it also reads unregistered extensions."""
    if isinstance(arrow, pa.Field):
        tags = arrow.metadata or {}
        if tags.get(b"ARROW:extension:name") == _WKB.encode():
            return _spatial_type(tags.get(b"ARROW:extension:metadata", b""))
        if tags.get(b"ARROW:extension:name") == _VARIANT.encode():
            return types.VARIANT
        return sql_type(arrow.type)
    if isinstance(arrow, pa.BaseExtensionType):
        if arrow.extension_name == _WKB:
            return _spatial_type(arrow.__arrow_ext_serialize__())
        named = {"arrow.uuid": types.UUID, "arrow.json": types.JSON, "arrow.bool8": types.BOOLEAN}
        named[_VARIANT] = types.VARIANT
        return named.get(arrow.extension_name) or sql_type(arrow.storage_type)
    if pa.types.is_dictionary(arrow) or pa.types.is_run_end_encoded(arrow):
        return sql_type(arrow.value_type)
    if pa.types.is_struct(arrow):
        return types.struct_of(*((field.name, sql_type(field)) for field in arrow))
    if pa.types.is_map(arrow):
        return types.map_of(sql_type(arrow.key_field), sql_type(arrow.item_field))
    if pa.types.is_fixed_size_list(arrow):
        return types.array_of(sql_type(arrow.value_field), arrow.list_size)
    if hasattr(arrow, "value_field"):
        return types.list_of(sql_type(arrow.value_field))
    return _flat_sql_type(arrow)


def _flat_sql_type(arrow: pa.DataType) -> SqlType:
    if pa.types.is_decimal(arrow) and 0 <= arrow.scale <= arrow.precision <= types.MAX_PRECISION:
        return types.decimal(arrow.precision, arrow.scale)
    if pa.types.is_timestamp(arrow):
        if arrow.unit == "ns":
            return types.TIMESTAMPTZ_NS if arrow.tz else types.TIMESTAMP_NS
        return types.TIMESTAMPTZ if arrow.tz else types.TIMESTAMP
    if pa.types.is_time(arrow):
        return types.TIME
    if pa.types.is_duration(arrow):
        return types.INTERVAL
    if pa.types.is_fixed_size_binary(arrow):
        return types.BLOB
    if arrow in _BY_ARROW_TYPE:
        return _BY_ARROW_TYPE[arrow]
    raise NotSupportedError(f"The Arrow type {arrow} has no SQL type.")


def extension_of(field: pa.Field) -> tuple[str, bytes]:
    """The name and the metadata of a field's extension type, registered or not."""
    if isinstance(field.type, pa.ExtensionType):
        return field.type.extension_name, field.type.__arrow_ext_serialize__()
    tags = field.metadata or {}
    name = tags.get(b"ARROW:extension:name", b"").decode(errors="replace")
    return name, tags.get(b"ARROW:extension:metadata", b"")


def _spatial_type(serialized: bytes) -> SqlType:
    from nunatak_sql.crs import spelt

    try:
        metadata = json.loads(serialized or b"{}")
        crs, edges = spelt(metadata.get("crs") or types.NO_CRS), metadata.get("edges") or "planar"
    except (ValueError, AttributeError) as error:
        raise NotSupportedError(f"Its GeoArrow metadata cannot be read: {error}") from None
    if edges == "planar":
        return SqlType(Kind.GEOMETRY, crs=crs)
    return SqlType(Kind.GEOGRAPHY, crs=crs or None, edges=None if edges == "spherical" else edges)


def conform_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """The batch under the names and types of `schema`, column by column."""
    if not schema.names:
        return batch.select([])
    pairs = zip(batch.columns, schema.types, strict=True)
    return pa.RecordBatch.from_arrays([conform(*pair) for pair in pairs], schema=schema)


def conform(array: pa.Array, target: pa.DataType) -> pa.Array:
    """The same values in another Arrow spelling of their SQL type, physical or result."""
    source = array.type
    if source == target:
        return array
    if isinstance(array, pa.ChunkedArray):
        return pa.chunked_array([conform(chunk, target) for chunk in array.chunks], target)
    if isinstance(target, pa.BaseExtensionType):
        return pa.ExtensionArray.from_storage(target, conform(array, target.storage_type))
    if isinstance(source, pa.BaseExtensionType):
        return conform(array.storage, target)
    if pa.types.is_null(source) or pa.types.is_null(target):
        return pa.nulls(len(array), target)
    if pa.types.is_dictionary(source):
        return conform(array.dictionary, target).take(array.indices)
    if pa.types.is_run_end_encoded(source):
        import pyarrow.compute as pc

        return conform(pc.run_end_decode(array), target)
    if pa.types.is_duration(source):
        return _durations_as_intervals(array)
    if pa.types.is_nested(target):
        return _conform_nested(array, target)
    return array.cast(target)


def _conform_nested(array: pa.Array, target: pa.DataType) -> pa.Array:
    mask = array.is_null() if array.null_count else None
    if pa.types.is_struct(target):
        fields = [conform(array.field(i), field.type) for i, field in enumerate(target)]
        return pa.StructArray.from_arrays(fields, fields=list(target), mask=mask)
    if pa.types.is_fixed_size_list(target):
        values = conform(_slots(array, target.list_size), target.value_type)
        return pa.FixedSizeListArray.from_arrays(values, type=target, mask=mask)
    offsets, values = list_parts(array)
    if pa.types.is_map(target):
        keys = conform(values.field(0), target.key_type)
        items = conform(values.field(1), target.item_type)
        return pa.MapArray.from_arrays(offsets, keys, items, type=target, mask=mask)
    values = conform(values, target.value_type)
    return pa.ListArray.from_arrays(offsets, values, type=target, mask=mask)


def _slots(lists: pa.Array, size: int) -> pa.Array:
    """`size` values for each list, NULL or not."""
    import numpy as np

    if pa.types.is_fixed_size_list(lists.type):
        return lists.values.slice(lists.offset * size, len(lists) * size)
    if np.any(lists.value_lengths().fill_null(size).to_numpy() != size):
        raise DataError(f"A list does not have the {size} elements that its type requires.")
    if not lists.null_count:
        return lists.flatten()
    # Arrow's own cast can crash on a NULL list.
    present = np.repeat(np.asarray(lists.is_valid()), size)
    return lists.flatten().take(pa.array(np.cumsum(present) - 1, mask=~present))


def list_parts(array: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The offsets, from zero, and the elements of any kind of list or map."""
    import numpy as np

    if pa.types.is_map(array.type):
        entry = pa.struct([array.type.key_field, array.type.item_field])
        array = array.cast(pa.list_(entry))
    offsets = np.zeros(len(array) + 1, np.int64)
    np.cumsum(array.value_lengths().fill_null(0).to_numpy(), out=offsets[1:])
    return pa.array(offsets, pa.int32()), array.flatten()


def _durations_as_intervals(array: pa.Array) -> pa.Array:
    import numpy as np

    per_unit = _NANOS_PER_UNIT[array.type.unit]
    units = array.cast(pa.int64()).fill_null(0).to_numpy()
    rest = np.fmod(units, 86_400 * 10**9 // per_unit)
    parts = np.zeros(len(array), [("months", "i4"), ("days", "i4"), ("nanos", "i8")])
    parts["days"] = (units - rest) // (86_400 * 10**9 // per_unit)
    parts["nanos"] = rest * per_unit
    buffers = [array.is_valid().buffers()[1], pa.py_buffer(parts.tobytes())]
    return pa.Array.from_buffers(pa.month_day_nano_interval(), len(array), buffers)


def to_array(values: Sequence[Any], type: SqlType) -> pa.Array:
    """An array of the physical type, from values spelt as in a Literal."""
    if type.is_nested or type.kind in (Kind.INTERVAL, Kind.HUGEINT):
        values = [_as_pyarrow_takes(value, type) for value in values]
    return pa.array(values, physical_type(type))


def _as_pyarrow_takes(value: Any, type: SqlType) -> Any:
    if value is None:
        return None
    match type.kind:
        case Kind.HUGEINT:
            return Decimal(value)
        case Kind.INTERVAL:
            return pa.MonthDayNano([value.months, value.days, value.microseconds * 1000])
        case Kind.LIST | Kind.ARRAY if type.element.kind not in types.VECTOR_ELEMENTS:
            return [_as_pyarrow_takes(item, type.element) for item in value]
        case Kind.STRUCT:
            return tuple(map(_as_pyarrow_takes, value, type.children))
        case Kind.MAP:
            return [tuple(map(_as_pyarrow_takes, pair, type.children)) for pair in value]
    return value


def to_values(array: pa.Array, type: SqlType) -> list[Any]:
    """The array's values, spelt as in a Literal."""
    if isinstance(array, pa.ChunkedArray):
        return [value for chunk in array.chunks for value in to_values(chunk, type)]
    array = conform(array, physical_type(type))
    if type.is_nested:
        valid = array.is_valid().to_pylist()
        return [v if ok else None for v, ok in zip(_nested_values(array, type), valid, strict=True)]
    if type.is_timestamp or type.kind in (Kind.TIME, Kind.DATE):
        array = array.view(pa.int32() if type.kind is Kind.DATE else pa.int64())
    values: list[Any] = array.to_pylist()
    if type.kind is Kind.HUGEINT:
        return [None if v is None else int(v) for v in values]
    if type.kind is Kind.INTERVAL:
        return [
            v and Interval(v.months, v.days, int(Decimal(v.nanoseconds) / 1000)) for v in values
        ]
    return values


def _nested_values(array: pa.Array, type: SqlType) -> list[Any]:
    if type.kind is Kind.STRUCT:
        return list(zip(*map(to_values, array.flatten(), type.children), strict=True))
    offsets, elements = list_parts(array)
    if type.kind is Kind.MAP:
        items = list(zip(*map(to_values, elements.flatten(), type.children), strict=True))
    else:
        items = to_values(elements, type.element)
    edges = offsets.to_pylist()
    return [tuple(items[edges[i] : edges[i + 1]]) for i in range(len(array))]


def to_literal(scalar: pa.Scalar, type: SqlType | None = None) -> Literal:
    """The scalar as a constant of `type`, by default the scalar's own."""
    type = type or sql_type(scalar.type)
    if not scalar.is_valid:
        return Literal(None, type)
    if isinstance(scalar, pa.ExtensionScalar):
        scalar = scalar.value
    return Literal(to_values(pa.repeat(scalar, 1), type)[0], type)


def by_distinct(
    function: Callable[[Any], Any], source: SqlType, target: SqlType, values: pa.Array
) -> pa.Array:
    """The slow path: a function of single values, spelt as in a Literal."""
    encoded = values.dictionary_encode()
    results = [function(value) for value in to_values(encoded.dictionary, source)]
    return to_array(results, target).take(encoded.indices)


def matching(texts: pa.Array, pattern: str) -> pa.Array:
    """NULL in the place of each text that the pattern does not match as a whole."""
    import pyarrow.compute as pc

    matches = pc.match_substring_regex(texts, f"^(?:{pattern})$")
    return pc.if_else(matches, texts, None) if matches.false_count else texts
