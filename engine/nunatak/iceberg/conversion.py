"""Iceberg's types as SQL and Arrow types, and back."""

from collections.abc import Iterator, Sequence

import pyarrow as pa

from nunatak.iceberg import types
from nunatak.iceberg.projjson import spatial_type
from nunatak.iceberg.types import Field, IcebergType, ListType, MapType, Primitive, StructType
from nunatak_sql import types as sql
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.types import Kind, SqlType

FIELD_ID_KEY = b"PARQUET:field_id"

_PRIMITIVES: dict[str, tuple[Kind, pa.DataType]] = {
    "boolean": (Kind.BOOLEAN, pa.bool_()),
    "int": (Kind.INTEGER, pa.int32()),
    "long": (Kind.BIGINT, pa.int64()),
    "float": (Kind.FLOAT, pa.float32()),
    "double": (Kind.DOUBLE, pa.float64()),
    "date": (Kind.DATE, pa.date32()),
    "time": (Kind.TIME, pa.time64("us")),
    "timestamp": (Kind.TIMESTAMP, pa.timestamp("us")),
    "timestamptz": (Kind.TIMESTAMPTZ, pa.timestamp("us", "UTC")),
    "timestamp_ns": (Kind.TIMESTAMP_NS, pa.timestamp("ns")),
    "timestamptz_ns": (Kind.TIMESTAMPTZ_NS, pa.timestamp("ns", "UTC")),
    "string": (Kind.VARCHAR, pa.string()),
    "uuid": (Kind.UUID, pa.binary(16)),
    "binary": (Kind.BLOB, pa.binary()),
    "unknown": (Kind.NULL, pa.null()),
    "variant": (Kind.VARIANT, pa.binary()),
    "geometry": (Kind.GEOMETRY, pa.binary()),
    "geography": (Kind.GEOGRAPHY, pa.binary()),
}
_NAMES = {kind: name for name, (kind, _) in _PRIMITIVES.items()}
# Iceberg lacks these, so each is stored as the narrowest type that holds all its values.
_WIDENED = {
    Kind.TINYINT: types.INT,
    Kind.SMALLINT: types.INT,
    Kind.UTINYINT: types.INT,
    Kind.USMALLINT: types.INT,
    Kind.UINTEGER: types.LONG,
    Kind.UBIGINT: types.decimal(20, 0),
    Kind.HUGEINT: types.decimal(38, 0),
    Kind.JSON: types.STRING,
}


def to_sql_type(type: IcebergType) -> SqlType:
    match type:
        case StructType(is_file=True):
            return sql.FILE
        case StructType(fields):
            return sql.struct_of(*((f.name, to_sql_type(f.type)) for f in fields))
        case ListType(element, length) if length:
            return sql.array_of(to_sql_type(element.type), length)
        case ListType(element):
            return sql.list_of(to_sql_type(element.type))
        case MapType(key, value):
            return sql.map_of(to_sql_type(key.type), to_sql_type(value.type))
        case Primitive("decimal", precision, scale):
            return sql.decimal(precision, scale)
        case Primitive("fixed"):
            return sql.BLOB
    return SqlType(_PRIMITIVES[type.name][0], crs=type.projjson or type.crs, edges=type.edges)


def from_sql_type(type: SqlType, ids: Iterator[int]) -> IcebergType:
    """The type that stores a SQL type. Fields inside it take their ids from `ids`."""
    if type.is_file:
        raise NotSupportedError("A FILE takes seven ids in a row, so only a new field can be one.")
    if type.kind is Kind.STRUCT:
        return StructType(fields_from_sql(type.names, type.children, ids))
    if type.is_list:
        (element,) = fields_from_sql(("element",), type.children, ids)
        if type.is_vector:
            return ListType(Field(element.id, element.name, element.type, True), type.length)
        return ListType(element)
    if type.kind is Kind.MAP:
        if type.children[0].holds_file:
            raise NotSupportedError("A FILE has no equality, so it cannot be the key of a map.")
        key, value = fields_from_sql(("key", "value"), type.children, ids)
        return MapType(Field(key.id, key.name, key.type, required=True), value)
    if type.kind is Kind.DECIMAL:
        return types.decimal(type.precision, type.scale)
    if type.kind in _WIDENED:
        return _WIDENED[type.kind]
    if type.kind not in _NAMES:
        raise NotSupportedError(f"Iceberg has no type that stores {type}; cast it to another.")
    if type.is_spatial:
        return spatial_type(_NAMES[type.kind], type.crs, type.edges)
    return Primitive(_NAMES[type.kind])


def fields_from_sql(
    names: Sequence[str], sql_types: Sequence[SqlType], ids: Iterator[int]
) -> tuple[Field, ...]:
    """Optional fields, numbered as catalogs do: these first, then what is inside each."""
    own = []
    for type in sql_types:
        own.append(next(ids))
        for _ in type.children if type.is_file else ():  # their ids follow the file's own
            next(ids)
    return tuple(
        Field(id, name, types.file_type(id) if type.is_file else from_sql_type(type, ids))
        for id, name, type in zip(own, names, sql_types, strict=True)
    )


def to_arrow_type(type: IcebergType) -> pa.DataType:
    """Plain Arrow without extension types (a variant is binary). Nested fields carry ids."""
    match type:
        case StructType(fields):
            return pa.struct([to_arrow_field(f) for f in fields])
        case ListType(element):
            return pa.list_(to_arrow_field(element))
        case MapType(key, value):
            return pa.map_(to_arrow_field(key), to_arrow_field(value))
        case Primitive("decimal", precision, scale):
            return pa.decimal128(precision, scale)
        case Primitive("fixed", length=length):
            return pa.binary(length)
    return _PRIMITIVES[type.name][1]


def to_arrow_field(field: Field) -> pa.Field:
    nullable = not field.required or field.type == types.UNKNOWN
    return pa.field(field.name, to_arrow_type(field.type), nullable, {FIELD_ID_KEY: str(field.id)})
