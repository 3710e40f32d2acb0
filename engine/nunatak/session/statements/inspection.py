"""DESCRIBE and SHOW, with DuckDB's columns."""

from nunatak.catalog.lookup import find_namespace
from nunatak.session.context import StatementContext
from nunatak.session.information_schema import namespaces_below
from nunatak.session.labels import with_labels
from nunatak.session.outcome import Outcome, listing
from nunatak_sql.bind.inspection import DESCRIPTION, description
from nunatak_sql.bind.query import bind_query
from nunatak_sql.parse.syntax import whole_table
from nunatak_sql.plan.statements import DescribeQuery, DescribeTable, ShowSchemas, ShowTables
from nunatak_sql.tables import CATALOG_NAME
from nunatak_sql.types import BOOLEAN, VARCHAR


def describe_table(context: StatementContext, statement: DescribeTable) -> Outcome:
    rows = description(bind_query(whole_table(statement.name), context), context)
    columns = dict.fromkeys(DESCRIPTION, VARCHAR)
    return listing(*with_labels(columns, rows, context.table(statement.name, None)))


def describe_query(context: StatementContext, statement: DescribeQuery) -> Outcome:
    rows = description(bind_query(statement.query, context), context)
    return listing(dict.fromkeys(DESCRIPTION, VARCHAR), rows)


def show_tables(context: StatementContext, statement: ShowTables) -> Outcome:
    written = context.schema(statement.schema or ())
    namespace = find_namespace(context.transaction, written)
    names = {table.name for table in context.transaction.list_tables(namespace)}
    names.update(view.name for view in context.transaction.list_views(namespace))
    if statement.schema is None:
        names.update(context.state.registry.table_names())
    return listing({"name": VARCHAR}, [(name,) for name in sorted(names)])


def show_schemas(context: StatementContext, statement: ShowSchemas) -> Outcome:
    names, written = context.names, statement.parent
    catalog, parent = names.own_schema(written) if written else (names.current, ())
    named = names.catalog(written[0]) if len(written) == 1 else None
    if named is not None and (named is not names.current or named.name != CATALOG_NAME):
        catalog, parent = named, ()
    context.act_on(catalog)
    parent = find_namespace(context.transaction, parent)
    rows = [
        (
            catalog.name,
            ".".join(namespace),
            (catalog, namespace) == (names.current, names.namespace),
        )
        for namespace in namespaces_below(context.transaction, parent)
    ]
    return listing({"database_name": VARCHAR, "schema_name": VARCHAR, "current": BOOLEAN}, rows)


HANDLERS = {
    DescribeTable: describe_table,
    DescribeQuery: describe_query,
    ShowTables: show_tables,
    ShowSchemas: show_schemas,
}
