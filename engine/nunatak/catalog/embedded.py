"""The embedded catalog: a folder of tables, and a SQLite file that PyIceberg can share."""

import os
from pathlib import Path

from nunatak.catalog.folders import CATALOG_FILE, table_location
from nunatak.catalog.jdbc import JdbcCatalog
from nunatak.catalog.protocol import DEFAULT_NAMESPACE, TableName
from nunatak.catalog.rows import CatalogRows
from nunatak.catalog.sqlite import CatalogFile
from nunatak.storage import Storage


class EmbeddedCatalog(JdbcCatalog):
    """Nothing is created on disk before the first write."""

    def __init__(self, folder: str | os.PathLike[str], storage: Storage | None = None) -> None:
        self._folder = Path(os.path.abspath(folder))
        super().__init__("default", CatalogFile(self._folder / CATALOG_FILE), storage or Storage())

    def _begin(self, rows: CatalogRows) -> None:
        rows.keep_namespace(DEFAULT_NAMESPACE)

    def _new_location(self, name: TableName, new_uuid: str) -> str:
        return table_location(self._folder, name, new_uuid)
