"""Creating, changing, listing and dropping views."""

import json
import time
from dataclasses import replace
from fnmatch import fnmatchcase

from nunatak.catalog.lookup import find_namespace
from nunatak.catalog.protocol import TableName, ViewCommit
from nunatak.iceberg.metadata import ENGINE_NAME
from nunatak.iceberg.types import Json
from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, count, listing
from nunatak.session.registry import TemporaryView
from nunatak.session.stored_views import (
    OWN_CATALOG,
    QUERY_NAMES,
    SPARK_QUERY_NAMES,
    ViewEnvironment,
)
from nunatak.write.definition import schema_of
from nunatak_sql.bind.query import bind_query
from nunatak_sql.bind.scope import made_unique
from nunatak_sql.errors import AlreadyExistsError, BindError, TableNotFoundError, suggestion
from nunatak_sql.plan.alter_statements import RenameTo
from nunatak_sql.plan.nodes import Query
from nunatak_sql.plan.statements import ColumnDefinition, Name
from nunatak_sql.plan.view_statements import (
    AlterView,
    CreateTemporaryView,
    CreateView,
    DropView,
    ShowViews,
)
from nunatak_sql.tables import CATALOG_NAME, TableColumn, temporary_name
from nunatak_sql.types import BOOLEAN, FILE_STRUCT, VARCHAR, SqlType, list_of


def create_temporary_view(context: StatementContext, statement: CreateTemporaryView) -> Outcome:
    registry, name = context.state.registry, statement.name
    existing = registry.table([name])
    if existing is not None and statement.if_not_exists:
        return count()
    if existing is not None and not statement.replace:
        raise AlreadyExistsError(f'The connection already has a view or table "{existing.name}".')
    query, renamed = bind_query(statement.query, context), statement.columns
    columns = _columns(name, query, renamed)
    view = TemporaryView(statement.query, renamed, name=name, columns=columns, text=statement.text)
    registry.tables[name.lower()] = view
    return count()


def _columns(view: str, query: Query, renamed: Name) -> tuple[TableColumn, ...]:
    if len(renamed) > len(query.names):
        raise BindError(f'"{view}" has {len(query.names)} columns, but {len(renamed)} are named.')
    names = made_unique([*renamed, *query.names[len(renamed) :]])
    return tuple(map(TableColumn, names, (column.type for column in query.plan.columns)))


def create_view(context: StatementContext, statement: CreateView) -> Outcome:
    name = context.qualify(statement.name)
    context.check_new(statement.name, statement.properties)
    transaction = context.transaction
    if not statement.create:
        context.refuse_registered(statement.name)
    existing = transaction.find_view(name) if statement.create else transaction.load_view(name)
    name = existing.name if existing and statement.replace else transaction.free_name(name, "view")
    definition = _definition(context, name, statement)
    properties, stale = dict(statement.properties), [SPARK_QUERY_NAMES]
    transaction.commit_view(
        ViewCommit(name, statement.create, statement.replace, definition, properties, stale)
    )
    return count()


def _definition(
    context: StatementContext, name: TableName, statement: CreateView
) -> tuple[Json, Json]:
    """The schema and the version. As in Spark, the query's names are of the current schema.

    For a view of another catalog, they are of the view's own schema.
    """
    catalog, names = context.catalog, replace(context.names, in_view=True)
    if catalog is not names.current:
        names = replace(names, current=catalog, namespace=name.namespace)
    own_name = {} if catalog.name == CATALOG_NAME else {OWN_CATALOG: catalog.name}
    try:
        environment = ViewEnvironment(context, names, None, ((catalog, name),))
        query = bind_query(statement.query, environment)
    except TableNotFoundError as error:
        if not context.state.registry.tables:
            raise
        hint = "A view of the catalog cannot read temporary views or registered data."
        raise TableNotFoundError(f"{error} {hint}") from None
    clauses = statement.columns
    named = _columns(name.name, query, tuple(clause.name for clause in clauses))
    columns = [ColumnDefinition(column.name, column.type) for column in named]
    for at, clause in enumerate(clauses):
        columns[at] = replace(columns[at], comment=clause.comment)
    version = {
        "timestamp-ms": time.time_ns() // 1_000_000,
        "summary": {
            "engine-name": ENGINE_NAME,
            QUERY_NAMES: json.dumps(made_unique(query.names)),
            **own_name,
        },
        "default-namespace": list(names.namespace),
        "representations": [{"type": "sql", "sql": statement.text, "dialect": statement.dialect}],
    }
    columns = [replace(column, type=_without_lengths(column.type)) for column in columns]
    # A view has no format version, so it would not warn other engines of the draft's type.
    columns = [replace(column, type=column.type.with_files(FILE_STRUCT)) for column in columns]
    return schema_of(columns).to_json(), version


def _without_lengths(type: SqlType) -> SqlType:
    """Nothing checks a view's rows, so its schema may not promise vectors."""
    children = tuple(map(_without_lengths, type.children))
    return list_of(children[0]) if type.is_list else replace(type, children=children)


def alter_view(context: StatementContext, statement: AlterView) -> Outcome:
    context.refuse_registered(statement.name)
    name, action = context.qualify(statement.name), statement.action
    transaction = context.transaction
    name = transaction.load_view(name).name
    if isinstance(action, RenameTo):
        transaction.rename_view(name, context.beside(name, action.name))
    else:
        context.check_new((), action.updates)
        properties = dict(action.updates)
        transaction.commit_view(ViewCommit(name, False, True, None, properties, action.removals))
    return count()


def drop_view(context: StatementContext, statement: DropView) -> Outcome:
    """Registered data counts as a view, as it does in DuckDB."""
    registry, (catalog, name) = context.state.registry, context.names.table(statement.name)
    temporary = temporary_name(statement.name)
    is_stored = len(statement.name) > 1 and context.scope.transaction(catalog).find_view(name)
    if temporary and not is_stored and registry.tables.pop(temporary.lower(), None):
        return count()
    context.act_on(catalog)
    try:
        context.transaction.drop_view(name)
    except TableNotFoundError as error:
        hint = "" if str(error).endswith("?") else suggestion(name.name, registry.table_names())
        raise TableNotFoundError(f"{error}{hint}") from None
    return count()


def show_views(context: StatementContext, statement: ShowViews) -> Outcome:
    written = context.schema(statement.schema or ())
    namespace = find_namespace(context.transaction, written)
    stored = context.transaction.list_views(namespace)
    rows = [(".".join(namespace), view.name, False) for view in stored]
    rows += [("", name, True) for name in sorted(context.state.registry.table_names())]
    patterns = [part.strip().replace(".", "?") for part in statement.pattern.lower().split("|")]
    rows = [row for row in rows if any(fnmatchcase(row[1].lower(), each) for each in patterns)]
    return listing({"namespace": VARCHAR, "viewName": VARCHAR, "isTemporary": BOOLEAN}, rows)


HANDLERS = {
    CreateTemporaryView: create_temporary_view,
    CreateView: create_view,
    AlterView: alter_view,
    DropView: drop_view,
    ShowViews: show_views,
}
