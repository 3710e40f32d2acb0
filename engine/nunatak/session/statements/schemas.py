"""Creating and dropping schemas, which Iceberg calls namespaces."""

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, count
from nunatak.write import ddl
from nunatak_sql.errors import AlreadyExistsError, NamespaceNotFoundError
from nunatak_sql.plan.statements import CreateSchema, DropSchema


def create_schema(context: StatementContext, statement: CreateSchema) -> Outcome:
    try:
        with context.state.outside_transaction("CREATE SCHEMA"):
            ddl.create_namespace(context.state.catalog, statement.name, dict(statement.properties))
    except AlreadyExistsError:
        if not statement.if_not_exists:
            raise
    return count()


def drop_schema(context: StatementContext, statement: DropSchema) -> Outcome:
    try:
        with context.state.outside_transaction("DROP SCHEMA"):
            ddl.drop_namespace(context.state.catalog, statement.name, statement.cascade)
    except NamespaceNotFoundError:
        if not statement.if_exists:
            raise
    return count()


HANDLERS = {CreateSchema: create_schema, DropSchema: drop_schema}
