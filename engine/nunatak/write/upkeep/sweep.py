"""Deleting files that no table needs any more."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import chain

from nunatak.catalog.protocol import Catalog, CatalogTable
from nunatak.iceberg.v4.draft import check_writable
from nunatak.write.upkeep.meter import Meter
from nunatak.write.upkeep.neighbours import neighbours
from nunatak.write.upkeep.options import Options
from nunatak.write.upkeep.reach import FileKind, LiveFiles
from nunatak_sql.errors import ProgrammingError

Files = Mapping[str, FileKind]

_MAX_THREADS = 64
_DELETES_AT_ONCE = 1000


def may_delete_files(table: CatalogTable) -> bool:
    return Options(table.metadata.properties, "table property").switch("gc.enabled", True)


def check_may_delete_files(table: CatalogTable) -> None:
    check_writable(table.metadata.json, table.name)
    if not may_delete_files(table):
        raise ProgrammingError(
            f"Cannot delete files of {table.name}: gc.enabled is false, "
            "so other tables may share them."
        )


@dataclass(frozen=True, slots=True)
class Sweep:
    """`suspects` may be dead. Only what the catalog holds at the time of deleting decides."""

    catalog: Catalog
    table: CatalogTable
    suspects: Files
    meter: Meter
    others: Sequence[CatalogTable] = ()  # tables outside the catalog, whose files stay
    threads: int = 1

    def dead(self, versions: Iterable[CatalogTable]) -> Files:
        """The suspects that neither these versions of the table nor its neighbours need."""
        if not self.suspects:
            return {}
        live = LiveFiles(self.meter)
        for version in {id(version.metadata): version for version in versions}.values():
            live.add_table(version)
        for other in (*self.others, *neighbours(self.catalog, self.table, self.table.name)):
            live.add_table(other, may_be_gone=True)
        return {path: kind for path, kind in self.suspects.items() if path not in live}

    def run(self) -> Files:
        """Delete the dead files, and return them."""
        current = self.catalog.load_table(self.table.name)
        if current.metadata.uuid != self.table.metadata.uuid or not may_delete_files(current):
            return {}
        dead = self.dead([current])
        storage, locations = current.storage, list(dead)
        self.meter.start("Deleting files", len(locations))
        with ThreadPoolExecutor(min(self.threads, _MAX_THREADS)) as pool:
            for start in range(0, len(locations), _DELETES_AT_ONCE):
                some = locations[start : start + _DELETES_AT_ONCE]
                local = [path for path in some if storage.local_path(path)]
                storage.delete_many(sorted(set(some).difference(local)))
                for _ in chain(range(len(some) - len(local)), pool.map(storage.delete, local)):
                    self.meter.advance()
        return dead
