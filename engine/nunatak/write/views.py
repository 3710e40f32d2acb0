"""A transaction's views of the catalog's views, and its changes to them."""

from contextlib import suppress

from nunatak.catalog.apply_view import apply_view_commit
from nunatak.catalog.protocol import Catalog, CatalogView, Namespace, TableName, ViewCommit
from nunatak_sql.errors import TableNotFoundError


class PendingViews:
    """Sees each view as it first found it, plus its own changes. Names are exact."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._seen: dict[TableName, CatalogView | None] = {}  # None once it is gone

    def names(self, namespace: Namespace) -> list[TableName]:
        found = {name for name in self._catalog.list_views(namespace) if name not in self._seen}
        found.update(n for n, view in self._seen.items() if view and n.namespace == namespace)
        return sorted(found, key=lambda view: view.name)

    def load(self, name: TableName) -> CatalogView | None:
        if name not in self._seen:
            with suppress(TableNotFoundError):
                self._seen[name] = self._catalog.load_view(name)
        return self._seen.get(name)

    def apply(self, commit: ViewCommit) -> None:
        base = self.load(commit.name)
        metadata = apply_view_commit(base.metadata if base else None, commit)
        self._seen[commit.name] = CatalogView(commit.name, metadata)

    def rename(self, view: CatalogView, name: TableName) -> None:
        self._seen |= {view.name: None, name: CatalogView(name, view.metadata)}

    def drop(self, name: TableName) -> None:
        self._seen[name] = None
