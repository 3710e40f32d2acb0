"""Creating, filling and dropping tables."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial

import pyarrow as pa

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, count
from nunatak.session.parameters import Arguments
from nunatak.session.targets import as_location
from nunatak.write.definition import TableDefinition, write_defaults
from nunatak_sql.bind.statements import bind_create_table, bind_insert, bind_insert_values
from nunatak_sql.errors import ProgrammingError
from nunatak_sql.plan.nodes import Query
from nunatak_sql.plan.statements import (
    ColumnDefinition,
    CreateTable,
    DropTable,
    Insert,
    Name,
    ValueRows,
)


def create_table(context: StatementContext, statement: CreateTable) -> Outcome:
    name = context.qualify(statement.name)
    columns, query = bind_create_table(statement, context)
    definition = TableDefinition(
        columns,
        statement.partitioned_by,
        statement.sorted_by,
        dict(statement.properties),
        None if statement.location is None else as_location(statement.location, "LOCATION"),
    )
    create = partial(context.transaction.create_table, name, definition)
    if query is not None:
        return _write(context, [query], create)
    create()
    return count()


def drop_table(context: StatementContext, statement: DropTable) -> Outcome:
    registry = context.state.registry
    if registry.table(statement.name) is not None:
        if statement.purge:
            raise _registered(statement.name, "PURGE cannot delete its data")
        registry.tables.pop(statement.name[0].lower(), None)
    else:
        context.transaction.drop_table(context.qualify(statement.name), statement.purge)
    return count()


def insert(context: StatementContext, statement: Insert) -> Outcome:
    query = bind_insert(statement, target_columns(context, statement.table), context)
    return _append(context, statement.table, [query])


def insert_many(
    context: StatementContext, statement: Insert, argument_sets: Sequence[Arguments]
) -> Outcome:
    """The rows for every set of arguments, as one append."""
    columns = target_columns(context, statement.table)
    if not argument_sets:
        return count(0)
    contexts = map(context.with_arguments, argument_sets)
    if isinstance(statement.source, ValueRows):
        queries = [bind_insert_values(statement, statement.source, columns, contexts)]
    else:
        queries = [bind_insert(statement, columns, each) for each in contexts]
    return _append(context, statement.table, queries)


def target_columns(context: StatementContext, name: Name) -> list[ColumnDefinition]:
    if context.state.registry.table(name) is not None:
        raise _registered(name, "it is read-only")
    table = context.transaction.load_table(context.qualify(name))
    columns = [column for column in context.state.readable(table).columns if not column.hidden]
    return [
        ColumnDefinition(column.name, column.type, column.nullable, default)
        for column, default in zip(columns, write_defaults(table), strict=True)
    ]


def _registered(name: Name, consequence: str) -> ProgrammingError:
    return ProgrammingError(
        f'"{name[0]}" is registered on this connection, so {consequence}. '
        "For a catalog table of that name, put its schema in front."
    )


def _append(context: StatementContext, name: Name, queries: Sequence[Query]) -> Outcome:
    return _write(context, queries, partial(context.transaction.append, context.qualify(name)))


def _write(
    context: StatementContext,
    queries: Sequence[Query],
    consume: Callable[[Iterable[pa.RecordBatch]], int],
) -> Outcome:
    first = context.stream(queries[0])

    def batches() -> Generator[pa.RecordBatch, None, None]:
        yield from first
        for query in queries[1:]:
            yield from context.stream(query)

    with closing(batches()) as rows:  # a write that fails stops its query
        written = consume(rows)
    return count(written, first.metrics)


HANDLERS = {CreateTable: create_table, DropTable: drop_table, Insert: insert}
