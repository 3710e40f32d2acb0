"""Creating and dropping schemas, which Iceberg calls namespaces."""

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, count
from nunatak_sql.plan.statements import CreateSchema, DropSchema


def create_schema(context: StatementContext, statement: CreateSchema) -> Outcome:
    context.transaction.create_namespace(statement.name, dict(statement.properties))
    return count()


def drop_schema(context: StatementContext, statement: DropSchema) -> Outcome:
    context.transaction.drop_namespace(statement.name, statement.cascade)
    return count()


HANDLERS = {CreateSchema: create_schema, DropSchema: drop_schema}
