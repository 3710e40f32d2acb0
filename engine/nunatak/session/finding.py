"""Which table or view a statement reads under a name."""

from __future__ import annotations

from contextlib import nullcontext, suppress
from typing import TYPE_CHECKING

from nunatak.catalog.protocol import CatalogTable, CatalogView, TableName
from nunatak.scan.frames import FrameTable
from nunatak.scan.table import IcebergTable
from nunatak.session.catalogs import Attached
from nunatak.session.names import Names
from nunatak.session.registry import TemporaryView
from nunatak.session.stored_views import StoredView, stored_view
from nunatak.session.table_parts import is_part, part_of
from nunatak_sql.errors import AccessDeniedError, TableNotFoundError, suggestion
from nunatak_sql.tables import temporary_name

if TYPE_CHECKING:
    from nunatak.session.context import StatementContext

Readable = FrameTable | IcebergTable | TemporaryView | StoredView


class Finder:
    """Registered data comes first, then the catalogs, and last a notebook's variables."""

    def __init__(self) -> None:
        self._exact: dict[tuple[Attached, TableName], IcebergTable] = {}

    def find(self, context: StatementContext, name: tuple[str, ...]) -> Readable:
        registered = context.state.registry.table(name)
        if isinstance(registered, FrameTable | TemporaryView):
            return registered
        if registered is not None:
            pinned = context.scope.outside_tables
            return pinned.get(registered) or pinned.setdefault(registered, registered.current())
        try:
            return self.stored(context, name, context.names)
        except TableNotFoundError as error:
            if temporary_name(name) and context.state.registry.table(name[-1:]):
                return self.find(context, name[-1:])
            if borrowed := context.state.registry.borrow(name):
                return borrowed
            if len(name) > 1 or str(error).endswith("?"):
                raise
            hint = suggestion(name[0], context.state.registry.table_names())
            raise TableNotFoundError(f"{error}{hint}") from None

    def stored(self, context: StatementContext, name: tuple[str, ...], names: Names) -> Readable:
        """A table or a view of a catalog, or else a part of a table, such as `t.snapshots`."""
        if catalogs := names.informed_of(name[:-1]):
            from nunatak.session.information_schema import Contents, information_table

            contents = Contents(
                catalogs, context.scope, context.state.registry, context.settings.read_only
            )
            return information_table(name[-1].lower(), contents)
        catalog, qualified = names.table(name)
        transaction = context.scope.transaction(catalog)
        may_be_part = len(name) > 1 + names.in_view and is_part(name[-1])
        if not catalog.is_folder and (
            found := self._spelt_exactly(context, name, names, may_be_part)
        ):
            return found
        try:
            return self._version(catalog, transaction.load_table(qualified))
        except TableNotFoundError as error:
            if view := transaction.find_view(qualified):
                return stored_view(context, catalog, view)
            if may_be_part:
                with suppress(TableNotFoundError):
                    whole = context.table(name[:-1], None, names if names.in_view else None)
                    if isinstance(whole, IcebergTable) and not whole.is_pinned:
                        return part_of(whole, name[-1])
            if len(names.catalogs) == 1:
                raise
            raise TableNotFoundError(f'In the catalog "{catalog.name}": {error}') from None

    def _spelt_exactly(
        self, context: StatementContext, name: tuple[str, ...], names: Names, may_be_part: bool
    ) -> Readable | None:
        """What can be found without a listing."""
        catalog, qualified = names.table(name)
        found = None
        # A server may forbid a table in a schema that is not there, such as `snapshots` in `db.t`.
        with suppress(AccessDeniedError) if may_be_part else nullcontext():
            found = context.scope.transaction(catalog).find_exactly(qualified)
        if isinstance(found, CatalogView):
            return stored_view(context, catalog, found)
        if found is not None:
            return self._version(catalog, found)
        if may_be_part and (names.in_view or not context.state.registry.table(name[:-1])):
            whole = self._spelt_exactly(context, name[:-1], names, may_be_part=False)
            if isinstance(whole, IcebergTable):
                return part_of(whole, name[-1])
        return None

    def _version(self, catalog: Attached, table: CatalogTable) -> IcebergTable:
        """Another spelling must give the same version, though a thread may have written since."""
        key = catalog, table.name
        return self._exact.get(key) or self._exact.setdefault(key, catalog.readable(table))
