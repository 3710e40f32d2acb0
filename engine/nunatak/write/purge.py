"""The files that DROP TABLE ... PURGE deletes."""

from nunatak.catalog.metadata_files import delete_quietly
from nunatak.catalog.protocol import Catalog, CatalogTable
from nunatak.write.upkeep.meter import Meter
from nunatak.write.upkeep.neighbours import neighbours
from nunatak.write.upkeep.reach import LiveFiles, owned, reachable_files
from nunatak.write.upkeep.sweep import check_may_delete_files


class Purge:
    """Every file that the table's metadata leads to. Anything else in its folder is left alone."""

    def __init__(self, catalog: Catalog, table: CatalogTable, meter: Meter) -> None:
        check_may_delete_files(table)
        self._catalog = catalog
        self._table = table
        self._meter = meter
        self._files = reachable_files(table, meter)
        if table.metadata.is_draft:  # every copy of its folder shares what lies outside
            self._files = owned(table, self._files)

    def run(self) -> None:
        """Once the table is dropped, delete those that no other table in its folders needs."""
        live = LiveFiles(self._meter)
        for other in neighbours(self._catalog, self._table):
            live.add_table(other, may_be_gone=True)
        storage = self._table.storage
        dead = {location for location in self._files if location not in live}
        local = set(filter(storage.local_path, dead))
        for location in local:
            delete_quietly(storage, location)
        storage.delete_many(sorted(dead - local))
