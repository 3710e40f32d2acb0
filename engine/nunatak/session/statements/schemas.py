"""Creating and dropping schemas, which Iceberg calls namespaces."""

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, count
from nunatak_sql.plan.statements import CreateSchema, DropSchema


def create_schema(context: StatementContext, statement: CreateSchema) -> Outcome:
    catalog, namespace = context.names.own_schema(statement.name)
    context.act_on(catalog)
    context.check_new(namespace, statement.properties)
    context.transaction.create_namespace(namespace, dict(statement.properties))
    return count()


def drop_schema(context: StatementContext, statement: DropSchema) -> Outcome:
    catalog, namespace = context.names.own_schema(statement.name)
    context.act_on(catalog)
    context.transaction.drop_namespace(namespace, statement.cascade, context.commits_alone)
    return count()


HANDLERS = {CreateSchema: create_schema, DropSchema: drop_schema}
