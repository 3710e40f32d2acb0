"""What names mean in a transaction: the catalog as it was first seen, and the changes to it."""

from collections.abc import Callable, Collection
from contextlib import suppress

from nunatak.catalog.changes import assert_create
from nunatak.catalog.lookup import (
    find_namespace,
    find_table,
    match_name,
    visible,
)
from nunatak.catalog.protocol import (
    Catalog,
    CatalogView,
    Change,
    CreateNamespace,
    DropNamespace,
    DropTable,
    LimitedCatalog,
    Namespace,
    RenameTable,
    TableCommit,
    TableName,
)
from nunatak.write.pending import PendingTable
from nunatak.write.views import PendingViews
from nunatak_sql.errors import (
    AccessDeniedError,
    AlreadyExistsError,
    NamespaceNotFoundError,
    NotSupportedError,
    ProgrammingError,
    StorageError,
    TableNotFoundError,
    suggestion,
)


class PendingCatalog:
    """Names match as in SQL, unless they are said to be exact. It takes no lock."""

    def __init__(self, catalog: Catalog) -> None:
        self.ddl: list[Change] = []
        self.tables: dict[TableName, PendingTable] = {}  # each one seen so far
        self.dropped: list[PendingTable] = []
        self.views = PendingViews(catalog)
        self.afterwards: list[Callable[[], object]] = []  # to call once it is committed
        self._catalog = catalog

    def list_namespaces(self, parent: Namespace = ()) -> list[Namespace]:
        found = set(self._catalog.list_namespaces(parent))
        for change in self.ddl:
            if isinstance(change, CreateNamespace):
                found.add(change.namespace[: len(parent) + 1])
            elif isinstance(change, DropNamespace):
                found.discard(change.namespace)
        return sorted(name for name in found if name[:-1] == parent)

    def list_tables(self, namespace: Namespace) -> list[TableName]:
        found = {n for n in self._catalog.list_tables(namespace) if not self._is_dropped(n)}
        found.update(name for name in self.tables if name.namespace == namespace)
        return sorted(found, key=lambda table: table.name)

    def list_views(self, namespace: Namespace) -> list[TableName]:
        return self.views.names(namespace)

    def find_view(self, name: TableName) -> CatalogView | None:
        found = self.view_name(name)
        return None if found is None else self.views.load(found)

    def refuse_view(self, name: TableName) -> None:
        with suppress(StorageError, NotSupportedError):
            if self.exact(name):
                return
        if view := self.view_name(name):
            raise ProgrammingError(f"{view} is a view, not a table.")

    def free_name(
        self, name: TableName, kind: str = "table", besides: TableName | None = None
    ) -> TableName:
        """The name with its namespace spelt exactly. What is `besides` may change its case."""
        if not name.name:
            raise ProgrammingError(f"A {kind} needs a name.")
        try:
            namespace = find_namespace(self, name.namespace)
        except NamespaceNotFoundError as error:
            raise NamespaceNotFoundError(f"Cannot create {kind} {name}. {error}") from None
        for noun, listed in (("Table", self.list_tables), ("View", self.list_views)):
            for existing in self._listed(listed, TableName(namespace, name.name), noun):
                is_respelt = existing == besides and existing.name != name.name
                if existing.name.lower() == name.name.lower() and not is_respelt:
                    raise AlreadyExistsError(f"{noun} {existing} already exists.")
        return TableName(namespace, name.name)

    def exact(self, name: TableName) -> PendingTable | None:
        tables = self.tables
        if name not in tables and not self._is_dropped(name):
            with suppress(TableNotFoundError):
                tables[name] = PendingTable(self._catalog.load_table(name))
        return tables.get(name)

    def table(self, name: TableName) -> PendingTable:
        """The exact spelling needs no listing."""
        tables = self.tables
        if not self.exact(name) and (name := self._find_table(name)) not in tables:
            tables[name] = PendingTable(self._catalog.load_table(name))
        return tables[name]

    def changing(self, name: TableName) -> PendingTable:
        table = self.table(name)
        if not table.has_changes:
            self.check_atomic(commit=TableCommit(table.name, [], []))
        return table

    def changed_tables(self) -> list[PendingTable]:
        return [table for table in self.tables.values() if table.has_changes]

    def view_name(self, name: TableName) -> TableName | None:
        try:
            namespace = find_namespace(self, name.namespace)
        except NamespaceNotFoundError:
            return None
        try:
            found = match_name(name.name, [view.name for view in self.list_views(namespace)])
        except AccessDeniedError:
            found = name.name if self.views.load(TableName(namespace, name.name)) else None
        return None if found is None else TableName(namespace, found)

    def no_view(self, name: TableName) -> ProgrammingError:
        with suppress(TableNotFoundError):
            return ProgrammingError(f"{find_table(self, name)} is a table, not a view.")
        hint = suggestion(name.name, (v.name for v in visible(self.list_views, name.namespace)))
        return TableNotFoundError(f"View {name} does not exist.{hint}")

    def name_to_drop(self, name: TableName) -> TableName:
        with suppress(StorageError, NotSupportedError):  # an unreadable table can be dropped too
            if self.exact(name):
                return name
        return find_table(self, name)

    def drops(self, name: TableName, purge: bool = False) -> list[DropTable]:
        """What the catalog must do to drop the table: nothing, if it has yet to hear of it."""
        with suppress(StorageError, NotSupportedError):
            table = self.table(name)
            return [] if table.is_new else [DropTable(name, table.base.metadata.uuid, purge)]
        return [DropTable(name)]

    def add(self, *changes: Change, leaving: Collection[TableName] = ()) -> None:
        """Add changes to names, with which the tables in `leaving` are dropped."""
        self.check_atomic(*changes, leaving=leaving)
        self.ddl += changes
        self.dropped += [self.tables.pop(name) for name in leaving if name in self.tables]

    def check_atomic(
        self, *ddl: Change, commit: TableCommit | None = None, leaving: Collection[TableName] = ()
    ) -> None:
        """Refuse now, before any file is written, what the commit would be refused for."""
        if isinstance(self._catalog, LimitedCatalog):
            commits = [
                TableCommit(table.name, [assert_create()] if table.is_new else [], [])
                for table in self.changed_tables()
                if table.name not in leaving
            ]
            if changes := [*self.ddl, *ddl, *commits, *filter(None, [commit])]:
                self._catalog.check_atomic(changes)

    def _find_table(self, name: TableName) -> TableName:
        try:
            return find_table(self, name)
        except TableNotFoundError:
            if view := self.view_name(name):
                raise TableNotFoundError(f"{view} is a view, not a table.") from None
            raise

    def _is_dropped(self, name: TableName) -> bool:
        leaving = (each for each in self.ddl if isinstance(each, DropTable | RenameTable))
        return any(each.name == name for each in leaving)

    def _listed(
        self, listing: Callable[[Namespace], list[TableName]], name: TableName, noun: str
    ) -> list[TableName]:
        """Where listing is forbidden, only the name itself can be looked for."""
        try:
            return listing(name.namespace)
        except AccessDeniedError:
            load = self.exact if noun == "Table" else self.views.load
            return [name] if load(name) else []
