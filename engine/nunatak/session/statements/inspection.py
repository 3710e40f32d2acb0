"""DESCRIBE and SHOW, with DuckDB's columns."""

import json
import re
from collections.abc import Iterator

from nunatak.catalog.lookup import find_namespace
from nunatak.catalog.protocol import Namespace
from nunatak.scan.table import IcebergTable
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, listing
from nunatak.write.transaction import Transaction
from nunatak_sql.bind.query import bind_query
from nunatak_sql.plan.statements import DescribeQuery, DescribeTable, ShowSchemas, ShowTables
from nunatak_sql.tables import Table
from nunatak_sql.types import BOOLEAN, VARCHAR, Kind, SqlType

_CATALOG_NAME = "default"
_DESCRIPTION = dict.fromkeys(
    ("column_name", "column_type", "null", "key", "default", "extra"), VARCHAR
)


def describe_table(context: StatementContext, statement: DescribeTable) -> Outcome:
    table = context.table(statement.name, None)
    rows = [
        _row(column.name, column.type, column.nullable, *_default_and_comment(table, position))
        for position, column in enumerate(table.columns)
        if not column.hidden
    ]
    return listing(_DESCRIPTION, rows)


def _default_and_comment(table: Table, position: int) -> tuple[str | None, str | None]:
    if not isinstance(table, IcebergTable):
        return None, None
    field = table.fields[position]
    type, default = table.columns[position].type, field.write_default
    if default is None:
        return None, field.doc
    if not isinstance(default, str):
        return json.dumps(default), field.doc
    if type.kind is Kind.BLOB:  # which Iceberg spells in bare hexadecimal
        default = re.sub("..", r"\\x\g<0>", default)
    return default if type.is_numeric else "'" + default.replace("'", "''") + "'", field.doc


def describe_query(context: StatementContext, statement: DescribeQuery) -> Outcome:
    query = bind_query(statement.query, context)
    pairs = zip(query.names, query.plan.columns, strict=True)
    return listing(_DESCRIPTION, [_row(name, column.type) for name, column in pairs])


def _row(
    name: str,
    type: SqlType,
    nullable: bool = True,
    default: str | None = None,
    comment: str | None = None,
) -> tuple[str | None, ...]:
    return name, str(type), "YES" if nullable else "NO", None, default, comment


def show_tables(context: StatementContext, statement: ShowTables) -> Outcome:
    namespace = find_namespace(context.transaction, statement.schema or context.namespace)
    names = {table.name for table in context.transaction.list_tables(namespace)}
    if statement.schema is None:
        names.update(context.state.registry.table_names())
    return listing({"name": VARCHAR}, [(name,) for name in sorted(names)])


def show_schemas(context: StatementContext, statement: ShowSchemas) -> Outcome:
    transaction = context.transaction
    rows = [
        (_CATALOG_NAME, ".".join(namespace), namespace == context.namespace)
        for namespace in _below(transaction, find_namespace(transaction, statement.parent))
    ]
    return listing({"database_name": VARCHAR, "schema_name": VARCHAR, "current": BOOLEAN}, rows)


def _below(transaction: Transaction, parent: Namespace) -> Iterator[Namespace]:
    for child in transaction.list_namespaces(parent):
        yield child
        yield from _below(transaction, child)


HANDLERS = {
    DescribeTable: describe_table,
    DescribeQuery: describe_query,
    ShowTables: show_tables,
    ShowSchemas: show_schemas,
}
