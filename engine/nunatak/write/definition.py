"""From CREATE TABLE's columns and clauses to an Iceberg schema, spec and sort order."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any

from nunatak.catalog.protocol import CatalogTable, NewTable, dotted
from nunatak.iceberg import values
from nunatak.iceberg.conversion import fields_from_sql, to_sql_type
from nunatak.iceberg.metadata import FORMAT_VERSIONS
from nunatak.iceberg.partitioning import (
    FIRST_PARTITION_FIELD_ID,
    PartitionField,
    PartitionSpec,
    SortField,
    SortOrder,
)
from nunatak.iceberg.projjson import projjson_properties
from nunatak.iceberg.schema import Schema
from nunatak.iceberg.transforms import IDENTITY, Transform
from nunatak.iceberg.types import SPATIAL, Field, Primitive, StructType, least_format_version
from nunatak.iceberg.v4.draft import check_not_reserved
from nunatak.iceberg.vectors import LENGTH_PREFIX, embedding_ids, length_properties
from nunatak.write.options import CODEC, VECTOR_CODEC, check_properties
from nunatak.write.write_order import HILBERT, ORDER_PROPERTY, order_properties, standard_part
from nunatak_sql import types as sql
from nunatak_sql.errors import (
    BindError,
    ColumnNotFoundError,
    DataError,
    NotSupportedError,
    suggestion,
)
from nunatak_sql.plan.expressions import Literal
from nunatak_sql.plan.statements import ColumnDefinition, SortClause, TransformClause
from nunatak_sql.records import record
from nunatak_sql.types import Kind, SqlType

_VERSION = "format-version"
_DEFAULT_VERSION = 2
# Spelt out, as Java does, because its own fallback is gzip.
_DEFAULT_PROPERTIES = {CODEC: "zstd"}
_WITHOUT_DEFAULTS = ("variant", "geometry", "geography")


@record(slots=True)
class TableDefinition:
    columns: Sequence[ColumnDefinition]
    partitioned_by: Sequence[TransformClause] = ()
    sorted_by: Sequence[SortClause] = ()
    properties: Mapping[str, str] = field(default_factory=dict)
    location: str | None = None


def new_table(definition: TableDefinition) -> NewTable:
    """Check a definition, and spell it as a catalog takes it."""
    schema = schema_of(definition.columns)
    defaults = dict(_DEFAULT_PROPERTIES)
    if embedding_ids(schema) and CODEC not in definition.properties:
        defaults[VECTOR_CODEC] = "uncompressed"
    properties = {**defaults, **definition.properties}
    version = _format_version(schema, properties.pop(_VERSION, None))
    check_not_reserved(properties)
    check_properties(properties)
    # Properties that were copied from another table speak of its field ids.
    properties = {k: v for k, v in properties.items() if not k.startswith(LENGTH_PREFIX)}
    properties.pop(ORDER_PROPERTY, None)
    order = sort_order_of(schema, definition.sorted_by)
    properties |= length_properties(schema) | projjson_properties(schema) | order_properties(order)
    if definition.location == "":
        raise BindError("A table's LOCATION cannot be empty.")
    implied = {*_DEFAULT_PROPERTIES, *([_VERSION] if version == _DEFAULT_VERSION else [])}
    return NewTable(
        version,
        schema.to_json(),
        _partition_spec(schema, definition.partitioned_by).to_json(),
        standard_part(order).to_json(),
        properties,
        definition.location,
        frozenset(implied - definition.properties.keys()),
    )


def format_version_of(definition: TableDefinition) -> int:
    return _format_version(schema_of(definition.columns), definition.properties.get(_VERSION))


def write_defaults(table: CatalogTable) -> list[Literal]:
    """What each column holds in a new row that leaves it out."""
    fields = table.metadata.schema.fields
    return [Literal(values.write_default(f), to_sql_type(f.type)) for f in fields]


def schema_of(columns: Sequence[ColumnDefinition]) -> Schema:
    if not columns:
        raise BindError("A table needs at least one column.")
    names = [column.name for column in columns]
    _check_names(names)
    fields = fields_from_sql(names, [storable(c.type, c.name) for c in columns], itertools.count(1))
    return Schema(
        tuple(
            replace(
                f, required=not c.nullable, doc=c.comment, write_default=default_json(f, c.default)
            )
            for f, c in zip(fields, columns, strict=True)
        )
    )


def _check_names(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if not name:
            raise BindError("A stored column or field needs a name.")
        if name.lower() in seen:
            raise BindError(f'The name "{name}" is given to more than one column or field.')
        seen.add(name.lower())


def storable(type: SqlType, column: str) -> SqlType:
    if type.kind is Kind.NULL:
        return sql.INTEGER  # as DuckDB stores a bare NULL
    if type.kind is Kind.INTERVAL or (type.kind is Kind.STRUCT and not type.children):
        raise NotSupportedError(
            f'Cannot store column "{column}": Iceberg has no type for {type}. Cast it to another.'
        )
    _check_names(type.names)
    return replace(type, children=tuple(storable(child, column) for child in type.children))


def default_json(column: Field, default: Literal | None) -> Any:
    if default is None or default.value is None:
        return None
    type, value = column.type, default.value
    if not isinstance(type, Primitive) or type.name in _WITHOUT_DEFAULTS:
        raise NotSupportedError(
            f'Column "{column.name}" cannot have a DEFAULT: for {default.type}, only NULL is one.'
        )
    try:
        if not isinstance(value, float) or math.isfinite(value):
            return values.to_json(type, value)
    except OverflowError:
        pass
    raise DataError(f'The DEFAULT of column "{column.name}" is outside what Iceberg can record.')


def parse_format_version(text: str) -> int:
    if text not in map(str, FORMAT_VERSIONS):
        raise NotSupportedError(f"{_VERSION} '{text}' is not supported, only 1 to 4.")
    return int(text)


def _format_version(schema: Schema, asked: str | None) -> int:
    needs = {f.name: least_format_version(StructType((f,))) for f in schema.fields}
    column = max(needs, key=needs.__getitem__)
    if asked is None:
        return max(_DEFAULT_VERSION, needs[column])
    if parse_format_version(asked) < needs[column]:
        raise BindError(
            f'The type or DEFAULT of column "{column}" needs {_VERSION} {needs[column]}, '
            f"not {asked}."
        )
    return int(asked)


def _partition_spec(schema: Schema, clauses: Sequence[TransformClause]) -> PartitionSpec:
    columns = {dotted_name(schema, field_id): field_id for field_id in schema.paths}
    fields: list[PartitionField] = []
    for field_id, clause in enumerate(clauses, FIRST_PARTITION_FIELD_ID):
        source_id, transform = bind_term(schema, clause, "partition")
        source = dotted_name(schema, source_id)
        if any((f.source_id, f.transform) == (source_id, transform) for f in fields):
            raise BindError(f'The table is partitioned twice by {transform} of "{source}".')
        # Only an identity field may share a column's name, and only its own source's.
        taken = {name for name, id in columns.items() if (id, transform) != (source_id, IDENTITY)}
        taken.update(f.name for f in fields)
        if clause.alias in taken:
            raise BindError(f'Cannot name a partition field "{clause.alias}": the name is taken.')
        name = clause.alias or partition_name(source, transform, taken)
        fields.append(PartitionField(source_id, field_id, name, transform))
    return PartitionSpec(tuple(fields))


def partition_name(source: str, transform: Transform, taken: set[str], sized: bool = False) -> str:
    """Java puts the size in the name of a field that is added later, as in `id_bucket_16`."""
    suffix = {"truncate": "trunc", "void": "null"}.get(transform.name, transform.name)
    suffix += f"_{transform.width}" if sized and transform.width else ""
    usual = source if transform == IDENTITY else f"{source}_{suffix}"
    numbered = (f"{usual}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain([usual], numbered) if name not in taken)


def sort_order_of(schema: Schema, clauses: Sequence[SortClause]) -> SortOrder:
    fields = tuple(
        SortField(*bind_term(schema, clause.term, "sort"), clause.descending, clause.nulls_first)
        for clause in clauses
    )
    return SortOrder(fields, 1 if fields else 0)


def bind_term(schema: Schema, clause: TransformClause, verb: str) -> tuple[int, Transform]:
    failure = f"Cannot {verb} by {dotted(clause.column)}"
    source = Field(0, "", schema.struct)
    for part in clause.column:
        if source.type.name == "file":
            raise BindError(f"{failure}: a FILE and its fields cannot be the source.")
        fields = source.type.fields if isinstance(source.type, StructType) else ()
        by_name = {f.name.lower(): f for f in fields}
        if part.lower() not in by_name:
            hint = suggestion(part, [f.name for f in fields])
            raise ColumnNotFoundError(f"{failure}: there is no such column.{hint}")
        source = by_name[part.lower()]
    transform = Transform.parse(clause.transform)
    if not transform.is_known and transform != HILBERT:
        raise BindError(f"{failure}: {clause.transform} is not a valid transform.")
    fits = source.type.name in SPATIAL if transform == HILBERT else transform.accepts(source.type)
    if source.type.name in SPATIAL and not fits and verb != "partition":
        raise BindError(f"{failure}: shapes have no order. Sort by hilbert({source.name}).")
    if not fits or not isinstance(source.type, Primitive):
        raise BindError(f"{failure}: {transform} does not apply to {to_sql_type(source.type)}.")
    return source.id, transform


def dotted_name(schema: Schema, field_id: int) -> str:
    return ".".join(step.name for step in schema.paths[field_id])
