"""Creating and dropping temporary views."""

from nunatak.session.context import StatementContext
from nunatak.session.outcome import Outcome, count
from nunatak.session.registry import TemporaryView
from nunatak_sql.bind.query import bind_query
from nunatak_sql.bind.scope import made_unique
from nunatak_sql.errors import AlreadyExistsError, BindError, TableNotFoundError, suggestion
from nunatak_sql.plan.view_statements import CreateView, DropView
from nunatak_sql.tables import TableColumn


def create_view(context: StatementContext, statement: CreateView) -> Outcome:
    registry, name = context.state.registry, statement.name
    existing = registry.table([name])
    if existing is not None and statement.if_not_exists:
        return count()
    if existing is not None and not statement.replace:
        raise AlreadyExistsError(f'The connection already has a view or table "{existing.name}".')
    query, renamed = bind_query(statement.query, context), statement.columns
    if len(renamed) > len(query.names):
        raise BindError(f'"{name}" has {len(query.names)} columns, but {len(renamed)} are named.')
    names = made_unique([*renamed, *query.names[len(renamed) :]])
    columns = tuple(map(TableColumn, names, (column.type for column in query.plan.columns)))
    view = TemporaryView(statement.query, renamed, name=name, columns=columns, text=statement.text)
    registry.tables[name.lower()] = view
    return count()


def drop_view(context: StatementContext, statement: DropView) -> Outcome:
    """Registered data counts as a view, as it does in DuckDB."""
    registry = context.state.registry
    if registry.tables.pop(statement.name.lower(), None) is None and not statement.if_exists:
        hint = suggestion(statement.name, registry.table_names())
        raise TableNotFoundError(f'There is no view "{statement.name}".{hint}')
    return count()


HANDLERS = {CreateView: create_view, DropView: drop_view}
