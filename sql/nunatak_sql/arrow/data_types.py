"""SQL types as Arrow has them.

A value has a *physical* type while a query runs, which is never an extension type, and a *result*
type when it reaches the user, which every Arrow consumer takes.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from functools import lru_cache

import pyarrow as pa

from nunatak_sql import types
from nunatak_sql.errors import NotSupportedError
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
