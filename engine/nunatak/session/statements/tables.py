"""Creating, filling and dropping tables."""

from collections.abc import Callable, Sequence
from functools import partial

from nunatak.catalog.protocol import TableName
from nunatak.session.context import StatementContext
from nunatak.session.drafts import check_version
from nunatak.session.outcome import Outcome, count
from nunatak.session.parameters import Arguments
from nunatak.session.rows.spreading import QueryRows
from nunatak.session.rows.target import Destination, find_destination, registered
from nunatak.session.targets import as_location
from nunatak.write.definition import TableDefinition, format_version_of
from nunatak_sql.bind.statements import bind_create_table, bind_insert, bind_insert_values
from nunatak_sql.errors import TableNotFoundError
from nunatak_sql.plan.nodes import Query
from nunatak_sql.plan.row_statements import ReplaceTable
from nunatak_sql.plan.statements import (
    CreateTable,
    DropTable,
    Insert,
    ValueRows,
)


def create_table(context: StatementContext, statement: CreateTable) -> Outcome:
    name = context.qualify(statement.name)
    return _define(context, name, statement, context.transaction.create_table)


def replace_table(context: StatementContext, statement: ReplaceTable) -> Outcome:
    name = context.qualify(statement.create.name)
    try:
        version = context.transaction.load_table(name).metadata.format_version
    except TableNotFoundError:
        if statement.must_exist:
            raise
        return create_table(context, statement.create)
    return _define(context, name, statement.create, context.transaction.replace_table, version)


def _define(
    context: StatementContext,
    name: TableName,
    statement: CreateTable,
    make: Callable[..., int],
    old_version: int = 0,
) -> Outcome:
    context.check_new(statement.name, statement.properties)
    location = None
    if statement.location is not None:
        context.check_external(location := as_location(statement.location, "LOCATION"), "LOCATION")
    columns, query = bind_create_table(statement, context)
    definition = TableDefinition(
        columns,
        statement.partitioned_by,
        statement.sorted_by,
        dict(statement.properties),
        location,
    )
    check_version(context.settings, name, format_version_of(definition), old_version)
    create = partial(make, name, definition)
    if query is not None:
        return _write(context, [query], create)
    create()
    return count()


def drop_table(context: StatementContext, statement: DropTable) -> Outcome:
    registry = context.state.registry
    if registry.table(statement.name) is not None:
        if statement.purge:
            raise registered(statement.name, "PURGE cannot delete its data")
        registry.tables.pop(statement.name[0].lower(), None)
    else:
        name = context.qualify(statement.name)
        context.transaction.drop_table(name, statement.purge)
    return count()


def insert(context: StatementContext, statement: Insert) -> Outcome:
    destination = find_destination(context, statement.table)
    return _append(context, destination, [bind_insert(statement, destination.columns, context)])


def insert_many(
    context: StatementContext, statement: Insert, argument_sets: Sequence[Arguments]
) -> Outcome:
    """The rows for every set of arguments, as one append."""
    destination = find_destination(context, statement.table)
    columns = destination.columns
    if not argument_sets:
        return count(0)
    contexts = map(context.with_arguments, argument_sets)
    if isinstance(statement.source, ValueRows):
        queries = [bind_insert_values(statement, statement.source, columns, contexts)]
    else:
        queries = [bind_insert(statement, columns, each) for each in contexts]
    return _append(context, destination, queries)


def _append(context: StatementContext, to: Destination, queries: Sequence[Query]) -> Outcome:
    append = partial(context.transaction.append, to.table.name, branch=to.branch)
    return _write(context, queries, append)


def _write(
    context: StatementContext, queries: Sequence[Query], consume: Callable[[QueryRows], int]
) -> Outcome:
    rows = QueryRows(context, queries)
    return count(consume(rows), rows.metrics)


HANDLERS = {
    CreateTable: create_table,
    DropTable: drop_table,
    Insert: insert,
    ReplaceTable: replace_table,
}
