"""A catalog that speaks Iceberg's REST protocol."""

from collections.abc import Mapping, Sequence

from nunatak.catalog.protocol import (
    CatalogTable,
    CatalogView,
    Change,
    CreateNamespace,
    DropNamespace,
    DropTable,
    DropView,
    Namespace,
    NewTable,
    RegisterTable,
    RenameTable,
    RenameView,
    TableCommit,
    TableName,
    ViewCommit,
)
from nunatak.catalog.rest.client import RestClient
from nunatak.catalog.rest.commits import Commits
from nunatak.catalog.rest.namespaces import Namespaces
from nunatak.catalog.rest.tables import Tables
from nunatak.catalog.rest.views import Views
from nunatak.storage import Storage


class RestCatalog:
    """Connects at once, so that a wrong address or key shows where it was given."""

    def __init__(self, name: str, properties: Mapping[str, str], storage: Storage) -> None:
        self._client = client = RestClient(name, properties)
        self._namespaces = Namespaces(client)
        self._tables = Tables(client, self._namespaces, storage)
        self._views = Views(client, self._namespaces)
        self._commits = Commits(client, self._namespaces, self._tables)

    def list_namespaces(self, parent: Namespace = ()) -> list[Namespace]:
        return self._namespaces.children(parent)

    def list_tables(self, namespace: Namespace) -> list[TableName]:
        return self._namespaces.names(namespace, "tables")

    def load_table(self, name: TableName) -> CatalogTable:
        return self._tables.load(name)

    def list_views(self, namespace: Namespace) -> list[TableName]:
        return self._views.names(namespace)

    def load_view(self, name: TableName) -> CatalogView:
        return self._views.load(name)

    def stage_table(self, name: TableName, table: NewTable) -> CatalogTable:
        return self._tables.stage(name, table)

    def check_atomic(self, changes: Sequence[Change]) -> None:
        self._commits.check_atomic(changes)

    def commit(self, changes: Sequence[Change]) -> None:
        self.check_atomic(changes)
        if commits := [change for change in changes if isinstance(change, TableCommit)]:
            self._commits.commit(commits)
        elif changes:
            self._apply(changes[0])

    def close(self) -> None:
        self._client.close()

    def _apply(self, change: Change) -> None:
        match change:
            case RegisterTable():
                self._commits.register(change)
            case DropTable():
                self._commits.drop_table(change)
            case RenameTable(name, new_name, uuid):
                self._commits.rename("table", name, new_name, uuid)
            case ViewCommit():
                self._views.commit(change)
            case RenameView(name, new_name):
                self._commits.rename("view", name, new_name, None)
            case DropView(name):
                self._commits.drop_view(name)
            case CreateNamespace(namespace, properties):
                self._namespaces.create(namespace, properties)
            case DropNamespace(namespace):
                self._namespaces.drop(namespace)
