"""The tables of information_schema, with DuckDB's columns, built when a statement reads them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from nunatak.catalog.protocol import Listing, Namespace
from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.types import Field
from nunatak.iceberg.views import ViewMetadata
from nunatak.scan.frames import FrameTable
from nunatak.scan.table import IcebergTable
from nunatak.session.catalogs import Attached
from nunatak.session.registry import OutsideTable, Registry, TemporaryView
from nunatak.session.scope import Scope
from nunatak_sql.errors import NotSupportedError
from nunatak_sql.records import record
from nunatak_sql.tables import Table, TableColumn
from nunatak_sql.types import Kind, SqlType, quote_text

Row = Mapping[str, object]  # a column that it leaves out is NULL

_TEMPORARY = {"table_catalog": "temp", "table_schema": "main"}
_TABLE = "table_catalog table_schema table_name"
_COLUMNS = {
    "schemata": """catalog_name schema_name schema_owner default_character_set_catalog
        default_character_set_schema default_character_set_name sql_path""",
    "tables": f"""{_TABLE} table_type self_referencing_column_name reference_generation
        user_defined_type_catalog user_defined_type_schema user_defined_type_name
        is_insertable_into is_typed commit_action TABLE_COMMENT""",
    "views": f"""{_TABLE} view_definition check_option is_updatable is_insertable_into
        is_trigger_updatable is_trigger_deletable is_trigger_insertable_into""",
    "columns": f"""{_TABLE} column_name ordinal_position:int32 column_default is_nullable data_type
        character_maximum_length:int32 character_octet_length:int32 numeric_precision:int32
        numeric_precision_radix:int32 numeric_scale:int32 datetime_precision:int32 interval_type
        interval_precision:int32 character_set_catalog character_set_schema character_set_name
        collation_catalog collation_schema collation_name domain_catalog domain_schema domain_name
        udt_catalog udt_schema udt_name scope_catalog scope_schema scope_name
        maximum_cardinality:int64 dtd_identifier is_self_referencing:bool is_identity:bool
        identity_generation identity_start identity_increment identity_maximum identity_minimum
        identity_cycle:bool is_generated generation_expression is_updatable:bool COLUMN_COMMENT""",
    "catalogs": "catalog_name catalog_type is_read_only:bool",
}
_BITS = {
    Kind.TINYINT: 8,
    Kind.SMALLINT: 16,
    Kind.INTEGER: 32,
    Kind.BIGINT: 64,
    Kind.HUGEINT: 128,
    Kind.FLOAT: 24,
    Kind.DOUBLE: 53,
}


@record(slots=True)
class Contents:
    catalogs: Sequence[Attached]
    scope: Scope
    registry: Registry
    read_only: bool

    def schemas(self) -> Iterator[tuple[Attached, Namespace, Row]]:
        for catalog in self.catalogs:
            for namespace in namespaces_below(self.scope.transaction(catalog)):
                place = {"table_catalog": catalog.name, "table_schema": ".".join(namespace)}
                yield catalog, namespace, place


def information_table(name: str, contents: Contents) -> FrameTable:
    if name not in _COLUMNS:
        raise NotSupportedError(
            f"information_schema.{name} is not supported. There are {', '.join(_COLUMNS)}."
        )
    fields = (field.partition(":") for field in _COLUMNS[name].split())
    schema = pa.schema((field, pa.type_for_alias(type or "string")) for field, _, type in fields)
    builders = {"schemata": _schemata, "tables": _tables, "views": _views, "columns": _columns}
    rows = {**builders, "catalogs": _catalogs}[name](contents)
    return FrameTable(name, pa.Table.from_pylist(list(rows), schema))


def namespaces_below(catalog: Listing, parent: Namespace = ()) -> Iterator[Namespace]:
    for child in catalog.list_namespaces(parent):
        yield child
        yield from namespaces_below(catalog, child)


def default_and_comment(table: Table | TemporaryView, position: int) -> Sequence[str | None]:
    if not isinstance(table, IcebergTable) or table.columns[position].hidden:
        return None, None
    field = table.fields[position]
    return default_text(field), field.doc


def default_text(field: Field) -> str | None:
    """The field's write default, as SQL."""
    type, default = to_sql_type(field.type), field.write_default
    if default is None:
        return None
    if not isinstance(default, str):
        return json.dumps(default)
    if type.kind is Kind.BLOB:  # which Iceberg spells in bare hexadecimal
        default = re.sub("..", r"\\x\g<0>", default)
    return default if type.is_numeric else quote_text(default)


def _catalogs(contents: Contents) -> Iterator[Row]:
    for each in contents.catalogs:
        is_read_only = each.read_only or contents.read_only
        yield {"catalog_name": each.name, "catalog_type": each.type, "is_read_only": is_read_only}


def _schemata(contents: Contents) -> Iterator[Row]:
    for catalog, namespace, _ in contents.schemas():
        yield {"catalog_name": catalog.name, "schema_name": ".".join(namespace)}
    yield {"catalog_name": "temp", "schema_name": "main"}


def _stored(contents: Contents) -> Iterator[tuple[Row, IcebergTable]]:
    for catalog, namespace, place in contents.schemas():
        transaction = contents.scope.transaction(catalog)
        for name in transaction.list_tables(namespace):
            yield {**place, "table_name": name.name}, catalog.readable(transaction.load_table(name))


def _stored_views(contents: Contents) -> Iterator[tuple[Row, ViewMetadata]]:
    for catalog, namespace, place in contents.schemas():
        transaction = contents.scope.transaction(catalog)
        for name in transaction.list_views(namespace):
            yield {**place, "table_name": name.name}, transaction.load_view(name).metadata


def _tables(contents: Contents) -> Iterator[Row]:
    for names, table in _stored(contents):
        kind = {"table_type": "BASE TABLE", "is_insertable_into": "YES", "is_typed": "NO"}
        yield {**names, **kind, "TABLE_COMMENT": table.metadata.properties.get("comment")}
    for view in _views(contents):
        yield {**view, "table_type": "VIEW", "is_typed": "NO"}


def _views(contents: Contents) -> Iterator[Row]:
    abilities = {name: "NO" for name in _COLUMNS["views"].split() if name.startswith("is_")}
    for names, stored in _stored_views(contents):
        sql = stored.sql.get("duckdb") or next(iter(stored.sql.values()), None)
        details = {"view_definition": sql, "TABLE_COMMENT": stored.properties.get("comment")}
        yield {**names, **details, "check_option": "NONE", **abilities}
    for view in list(contents.registry.tables.values()):
        text = view.text if isinstance(view, TemporaryView) else None
        details = {"table_name": view.name, "view_definition": text, "check_option": "NONE"}
        yield {**_TEMPORARY, **details, **abilities}


def _columns(contents: Contents) -> Iterator[Row]:
    for names, stored in _stored(contents):
        yield from _columns_of(names, stored)
    for names, metadata in _stored_views(contents):
        for position, field in enumerate(metadata.schema.fields):
            column = TableColumn(field.name, to_sql_type(field.type))
            yield _column(names, position, column, None, field.doc)
    for view in list(contents.registry.tables.values()):
        table = view.current() if isinstance(view, OutsideTable) else view
        yield from _columns_of({**_TEMPORARY, "table_name": view.name}, table)


def _columns_of(names: Row, table: Table | TemporaryView) -> Iterator[Row]:
    for position, column in enumerate(table.columns):
        if not column.hidden:
            yield _column(names, position, column, *default_and_comment(table, position))


def _column(
    names: Row, position: int, column: TableColumn, default: str | None, comment: str | None
) -> Row:
    return {
        **names,
        **_precision(column.type),
        "column_name": column.name,
        "ordinal_position": position + 1,
        "column_default": default,
        "is_nullable": "YES" if column.nullable else "NO",
        "data_type": str(column.type),
        "COLUMN_COMMENT": comment,
    }


def _precision(type: SqlType) -> Row:
    digits, radix = (_BITS[type.kind], 2) if type.kind in _BITS else (type.precision, 10)
    if not digits:
        return {}
    return {
        "numeric_precision": digits,
        "numeric_precision_radix": radix,
        "numeric_scale": type.scale,
    }
