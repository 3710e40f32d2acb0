"""The names in a connection's catalogs, for people who are looking for one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from nunatak.catalog.lookup import find_namespace
from nunatak.session.activity import Activity
from nunatak.session.context import StatementContext
from nunatak.session.faults import translating
from nunatak.session.information_schema import namespaces_below
from nunatak.session.scope import Scope
from nunatak.session.session import Session
from nunatak_sql.bind.inspection import description
from nunatak_sql.bind.query import bind_query
from nunatak_sql.errors import Error
from nunatak_sql.parse.syntax import whole_table

Found = list[tuple[str, str, str]]  # each one's name, kind and SQL type


def members(session: Session, parent: Sequence[str]) -> Found:
    """What may follow a dotted name, or begin one. What cannot be listed is left out."""
    found: Found = []
    with _looking(session) as context:
        if not parent:
            found += [(name, "table", "") for name in context.state.registry.table_names()]
            found += [(each.name, "catalog", "") for each in context.names.catalogs.values()]
        catalog, written = context.names.schema(parent)
        listing = context.scope.transaction(catalog)
        if not parent or (len(parent) == 1 and context.names.catalog(parent[0])):
            found += [(child[-1], "schema", "") for child in listing.list_namespaces()]
        namespace = find_namespace(listing, written)
        found += [(name.name, "table", "") for name in listing.list_tables(namespace)]
        found += [(name.name, "view", "") for name in listing.list_views(namespace)]
        if parent:
            found += [(child[-1], "schema", "") for child in listing.list_namespaces(namespace)]
    return found


def columns(session: Session, table: Sequence[str]) -> Found:
    """The columns of a table or a view; none if it cannot be read."""
    with _looking(session) as context:
        rows = description(bind_query(whole_table(tuple(table)), context), context)
        return [(str(row[0]), "column", str(row[1])) for row in rows]
    return []


def every_table(session: Session) -> list[tuple[str, ...]]:
    """The current catalog's tables and views as a statement would see them, none of them loaded."""

    def look(context: StatementContext) -> list[tuple[str, ...]]:
        state, names = context.state, context.names
        listing = names.scope.transaction(names.current)
        found: list[tuple[str, ...]] = [(name,) for name in state.registry.table_names()]
        for namespace in namespaces_below(listing):
            for each in (*listing.list_tables(namespace), *listing.list_views(namespace)):
                is_near = namespace == names.namespace and not state.registry.table([each.name])
                found.append((each.name,) if is_near else (*namespace, each.name))
        return sorted(found, key=lambda name: (len(name), name))

    return session.inspect(look)


@contextmanager
def _looking(session: Session) -> Iterator[StatementContext]:
    # A scope of its own, lest typing decide which version of a table a transaction reads.
    context = StatementContext(session._state, Scope(), Activity(), {}, writes=False)
    with suppress(Error), translating():
        yield context
