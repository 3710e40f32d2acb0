"""The changes of type that Iceberg allows: those under which every old file still reads."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from nunatak.iceberg import values
from nunatak.iceberg.conversion import from_sql_type, to_sql_type
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.types import TICKS_PER_DAY, Field, ListType, MapType, Primitive, StructType
from nunatak.write.definition import storable
from nunatak_sql.errors import BindError
from nunatak_sql.types import Kind, SqlType

_WIDER = {"int": ("long",), "float": ("double",), "date": ("timestamp", "timestamp_ns")}
_SAME_FOR_TIMESTAMPS = ("year", "month", "day", "void")


def widened(
    metadata: TableMetadata, field: Field, wanted: SqlType, name: str, ids: Iterator[int]
) -> Field:
    """The field with the wanted type. A nested type must keep its shape."""
    old, shown = field.type, to_sql_type(field.type)
    failure = f"Cannot change the type of {name} from {shown} to {wanted}"
    if wanted == shown or (wanted.is_spatial and from_sql_type(wanted, ids) == old):
        return field
    if shown.is_file or wanted.is_file:
        raise BindError(f"{failure}: no type becomes a FILE, nor a FILE another. Add a new column.")
    if old.name == "unknown":
        return replace(field, type=from_sql_type(storable(wanted, name), ids))
    if not isinstance(old, Primitive):
        names = [[name.lower() for name in type.names] for type in (shown, wanted)]
        is_alike = wanted.kind is shown.kind or (wanted.is_list and shown.is_list)
        if not is_alike or names[0] != names[1]:
            raise BindError(f"{failure}. Add, drop, rename or move the fields inside it instead.")
        fields = tuple(
            widened(metadata, child, type, f"{name}.{child.name}", ids)
            for child, type in zip(old.fields, wanted.children, strict=True)
        )
        if isinstance(old, StructType):
            return replace(field, type=StructType(fields))
        if isinstance(old, MapType):
            return replace(field, type=MapType(*fields))
        return replace(field, type=_list(old, fields[0], wanted, failure))
    new = old if wanted.is_nested or wanted.kind is Kind.INTERVAL else from_sql_type(wanted, ids)
    if not isinstance(new, Primitive) or not _promotes(old, new) or to_sql_type(new) != wanted:
        raise BindError(
            f"{failure}: Iceberg only widens INTEGER to BIGINT, FLOAT to DOUBLE, a DECIMAL to "
            "more digits at the same scale, and DATE to TIMESTAMP or TIMESTAMP_NS."
        )
    if old.name == "date":
        _check_date(metadata, field, failure)
    initial, write = (_moved(d, old, new) for d in (field.initial_default, field.write_default))
    return replace(field, type=new, initial_default=initial, write_default=write)


def _list(old: ListType, element: Field, wanted: SqlType, failure: str) -> ListType:
    """A list may become a vector if its rows are checked, and a vector a list."""
    if wanted.length and not wanted.is_vector:
        raise BindError(f"{failure}: a vector holds FLOAT, DOUBLE, INTEGER or BIGINT.")
    if old.length and wanted.length not in (0, old.length):
        raise BindError(f"{failure}: a vector's length cannot change. Add a new column.")
    if old.length != wanted.length:
        element = replace(element, required=wanted.is_vector)
    return ListType(element, wanted.length)


def _promotes(old: Primitive, new: Primitive) -> bool:
    if old.name == new.name == "decimal":
        return old.scale == new.scale and old.precision < new.precision
    return new.name in _WIDER.get(old.name, ())


def _check_date(metadata: TableMetadata, field: Field, failure: str) -> None:
    if metadata.format_version < 3:
        raise BindError(f"{failure}: that needs format-version 3.")
    for part in (part for spec in metadata.specs.values() for part in spec.fields):
        if part.source_id == field.id and part.transform.name not in _SAME_FOR_TIMESTAMPS:
            raise BindError(f"{failure}: the values of partition field {part.name} would change.")


def _moved(default: Any, old: Primitive, new: Primitive) -> Any:
    value = values.from_json(old, default)
    if value is not None and old.name == "date":
        value *= TICKS_PER_DAY[new.name]
        if abs(value) >= 2**63:
            raise BindError(f"The DEFAULT {default} does not fit {to_sql_type(new)}.")
    return values.to_json(new, value)
