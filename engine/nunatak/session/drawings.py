"""Finding the table that is to be drawn."""

from nunatak.drawing.health import Health
from nunatak.drawing.history import History
from nunatak.scan.table import IcebergTable
from nunatak.session.context import StatementContext
from nunatak_sql.errors import ProgrammingError
from nunatak_sql.parse.statements import parse_name


def history(context: StatementContext, name: object) -> History:
    table = _table(context, name, "history")
    return History(table.name, table.metadata)


def health(context: StatementContext, name: object) -> Health:
    from nunatak.session.upkeep.checkup import check_up  # with all of upkeep behind it

    table = _table(context, name, "health").by_manifests("A table's health")
    is_registered = context.state.registry.table(parse_name(str(name))) is not None
    now_ms = context.scope.now // 1000
    return Health(table.name, check_up(table, now_ms, None if is_registered else str(name)))


def _table(context: StatementContext, name: object, what: str) -> IcebergTable:
    if not isinstance(name, str):
        raise ProgrammingError(f"A table's name must be a string, not {type(name).__name__}.")
    table = context.table(parse_name(name), None)
    if not isinstance(table, IcebergTable):
        raise ProgrammingError(f"{name} is not an Iceberg table, so it has no {what} to draw.")
    if table.is_pinned:
        raise ProgrammingError(f"{name} is one version of a table. Name the table itself.")
    return table
