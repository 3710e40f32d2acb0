"""The catalogs that a connection has open."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Mapping

from nunatak.catalog.embedded import EmbeddedCatalog
from nunatak.catalog.opening import open_catalog
from nunatak.catalog.protocol import Catalog, CatalogTable, TableName
from nunatak.scan.table import IcebergTable
from nunatak.session.targets import FOLDER, Target
from nunatak.storage import Storage
from nunatak_sql.tables import CATALOG_NAME
from nunatak_sql.types import quote_name

_MAX_KEPT_TABLES = 1000


class Attached:
    """An open catalog, under the name that SQL knows it by."""

    def __init__(self, name: str, target: Target, storage: Storage, read_only: bool) -> None:
        """`storage` has no properties, so that no catalog sees another's credentials."""
        self.name = name
        self.type = target.type
        self.properties = target.properties
        self.read_only = read_only
        self.folder = target.folder
        self.storage = storage.configured(target.properties)
        self._readable: dict[TableName, tuple[CatalogTable, IcebergTable]] = {}
        self._remove_folder: Callable[[], object] = lambda: None
        self.catalog: Catalog
        if target.type != FOLDER:
            # To a SQL catalog the name says which rows are its own, so AS must not change it.
            own_name = (target.name or CATALOG_NAME) if target.type == "sql" else name
            self.catalog = open_catalog(own_name, target.properties, storage)
            return
        if self.folder is None:
            self.folder, self._remove_folder = temporary_folder(self)
        self.catalog = EmbeddedCatalog(self.folder, self.storage)

    @property
    def is_folder(self) -> bool:
        """Whether looking a name up costs next to nothing."""
        return self.type == FOLDER

    def shown(self, name: TableName) -> str:
        return str(name) if self.name == CATALOG_NAME else f"{quote_name(self.name)}.{name}"

    def readable(self, table: CatalogTable) -> IcebergTable:
        """The table for queries. It is kept while unchanged, and so are its statistics."""
        kept = self._readable.get(table.name)
        if kept is None or kept[0] is not table:
            kept = table, IcebergTable.from_catalog(table)
            kept[1].name = self.shown(table.name)
            if len(self._readable) >= _MAX_KEPT_TABLES:
                self._readable.clear()
            self._readable[table.name] = kept
        return kept[1]

    def close(self) -> None:
        try:
            self.catalog.close()
        finally:
            self._readable.clear()
            self._remove_folder()


Catalogs = Mapping[str, Attached]  # by name in lower case


def temporary_folder(owner: object) -> tuple[str, Callable[[], object]]:
    """A folder that goes when its owner does, and the way to remove it sooner."""
    folder = tempfile.mkdtemp(prefix="nunatak-")
    return folder, weakref.finalize(owner, _remove_folder, folder, os.getpid())


def _remove_folder(folder: str, creator: int) -> None:
    if creator == os.getpid():
        shutil.rmtree(folder, ignore_errors=True)
