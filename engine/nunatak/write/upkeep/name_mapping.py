"""Matching the columns of files that were written for no table."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.schema import NameMapping
from nunatak.iceberg.types import INT, Field, Json, Primitive, StructType
from nunatak.scan.layouts import child_fields, field_id
from nunatak.scan.projection import bare_type
from nunatak_sql.errors import DataError

PROPERTY = "schema.name-mapping.default"


def extended(mapping: Sequence[Json], fields: Sequence[Field]) -> list[dict[str, Any]]:
    """The mapping, with each field's name too. A name that it has keeps its meaning."""
    entries = [dict(entry) for entry in mapping]
    taken = {name for entry in entries for name in entry.get("names") or ()}
    for field in fields:
        entry = next((entry for entry in entries if entry.get("field-id") == field.id), None)
        if entry is None:
            entries.append(entry := {"field-id": field.id, "names": []})
        if field.name not in taken:
            entry["names"] = [*(entry.get("names") or ()), field.name]
        if field.type.fields:
            entry["fields"] = extended(entry.get("fields") or (), field.type.fields)
    return entries


def check_columns(
    file: str, stored: Sequence[pa.Field], fields: Sequence[Field], mapping: NameMapping
) -> None:
    """Raise unless each stored column would be read as the table's column of that name."""
    by_id, by_name = {f.id: f for f in fields}, {f.name: f for f in fields}
    seen = set()
    for column in stored:
        mapped, failure = mapping.get(column.name), f'Cannot add {file}: its column "{column.name}"'
        field = by_id.get(mapped.field_id or -1) if mapped else None
        if by_name.get(column.name, field) is not field:
            raise DataError(f"{failure} has a name that {PROPERTY} gives to an earlier column.")
        if mapped is None or field is None:
            raise DataError(f"{failure} is not in the table. Names must match exactly.")
        if field.id in seen:
            raise DataError(f'{failure} is a second one for the table\'s "{field.name}".')
        seen.add(field.id)
        _check_inside(file, column, field, mapped.children)


def _check_inside(file: str, column: pa.Field, field: Field, mapping: NameMapping) -> None:
    if field_id(column) not in (None, field.id):
        raise DataError(
            f'Cannot add {file}: its column "{column.name}" has the field id {field_id(column)}, '
            f"but the table's has {field.id}."
        )
    if _is_wider(bare_type(column.type), field):
        raise DataError(
            f'Cannot add {file}: its column "{column.name}" is a {column.type}, which other '
            f"engines cannot read as {to_sql_type(field.type)}. Widen the table's column."
        )
    children = child_fields(bare_type(column.type))
    if isinstance(field.type, StructType):
        if pa.types.is_struct(column.type):
            check_columns(file, children, field.type.fields, mapping)
    elif not isinstance(field.type, Primitive):
        for child, part in zip(children, field.type.fields, strict=False):
            inner = mapping[part.name].children if part.name in mapping else {}
            _check_inside(file, child, part, inner)


def _is_wider(stored: pa.DataType, field: Field) -> bool:
    if isinstance(field.type, Primitive) and pa.types.is_decimal(stored):
        return field.type.name == "decimal" and stored.precision > field.type.precision
    return field.type == INT and pa.types.is_integer(stored) and stored.bit_width > 32
