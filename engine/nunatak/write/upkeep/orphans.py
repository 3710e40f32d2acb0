"""Finding the files in a table's folder that may belong to nothing."""

import re
from collections.abc import Iterator

from nunatak.catalog.folders import CATALOG_FILE
from nunatak.catalog.metadata_files import metadata_folder
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.metadata import parse_metadata
from nunatak.storage import paths
from nunatak.write.upkeep.meter import Meter
from nunatak.write.upkeep.reach import FileKind, folders_of, real_place
from nunatak_sql.errors import CorruptFileError, ProgrammingError

LEAST_AGE_MS = 86_400_000
DEFAULT_AGE_MS = 3 * LEAST_AGE_MS

_METADATA_SUFFIXES = (".metadata.json", ".metadata.json.gz")
_TABLE_SUFFIXES = (".parquet", ".orc", ".avro", ".puffin", ".stats")
_NEVER = re.compile(r"^[._]|^version-hint\.text$|\.(db|sqlite3?)(-wal|-shm|-journal)?$")


class Search:
    """`suspects` are the old files. `others` are the versions of tables that may need them."""

    def __init__(
        self, table: CatalogTable, location: str | None, older_than_ms: int, meter: Meter
    ) -> None:
        self.suspects: dict[str, FileKind] = {}
        self.others: list[CatalogTable] = []
        self._table = table
        self._storage = table.storage
        self._older_than_ms = older_than_ms
        self._meter = meter
        home, *chosen = folders_of(table)
        metadata_folders = {metadata_folder(table.metadata), paths.join(home, "metadata")}
        self._metadata_places = set(map(self._place, metadata_folders))
        self._own_places = (*self._metadata_places, *map(self._place, chosen))
        self._own_places += (self._place(paths.join(home, "data")),)
        self._scope = self._place(location or home)
        root = next((f for f in (home, *chosen) if self._scope.startswith(self._place(f))), None)
        if root is None:
            raise ProgrammingError(
                f"Cannot look for orphans in {location}: it is not inside the folders of "
                f"{table.name} ({home})."
            )
        meter.start("Listing files")
        self._tree = self._storage.tree(root)
        self._visit(root, is_root=True)
        self._read_strays({self._place(folder): folder for folder in metadata_folders})

    def _place(self, location: str) -> str:
        return real_place(self._storage, location)

    def _visit(self, folder: str, is_root: bool = False) -> None:
        place = self._place(folder)
        if not place.startswith(self._scope) and not self._scope.startswith(place):
            return
        entries = self._tree.entries(folder)
        if not is_root and self._is_anothers(folder, {entry.name for entry in entries}):
            return
        for name, is_folder, is_link in entries:
            self._meter.advance()
            location = paths.join(folder, name)
            if is_link or (_NEVER.search(name) and not (is_folder and "=" in name)):
                continue
            if is_folder:
                self._visit(location)
            elif place.startswith(self._scope) and self._is_suspect(location, place):
                self.suspects[location] = FileKind.OTHER

    def _is_anothers(self, folder: str, names: set[str]) -> bool:
        """Whether the folder is that of a catalog, or of another table or view."""
        inner = paths.join(folder, "metadata")
        if "metadata" in names and self._place(inner) not in self._metadata_places:
            names = names.union(entry.name for entry in self._tree.entries(inner))
        is_ours = self._place(folder) in self._metadata_places
        return not is_ours and (
            CATALOG_FILE in names or any(name.endswith(_METADATA_SUFFIXES) for name in names)
        )

    def _is_suspect(self, location: str, place: str) -> bool:
        if location.endswith(_METADATA_SUFFIXES):
            fits = place in self._metadata_places
        else:  # beside the data and metadata folders, only what a table could have written
            fits = place.startswith(self._own_places) or location.endswith(_TABLE_SUFFIXES)
        modified = self._tree.modified_ms(location) if fits else None
        return modified is not None and modified < self._older_than_ms

    def _read_strays(self, folders: dict[str, str]) -> None:
        """Metadata outside the table's log is dead only if it is the table's own, and earlier.

        Any other may be current in some catalog, so it stays, and so does what it leads to.
        """
        table, metadata = self._table, self._table.metadata
        times = [entry["timestamp-ms"] for entry in metadata.json.get("metadata-log") or ()]
        log_start = min([metadata.last_updated_ms, *times])
        for location in self._meter.track("Reading metadata", list(self._strays(folders))):
            try:
                stray = parse_metadata(self._storage.read(location), location)
            except CorruptFileError:
                name = "/" + location.rpartition("/")[2]
                self.suspects = {p: k for p, k in self.suspects.items() if not p.endswith(name)}
                continue
            if stray.uuid != metadata.uuid or stray.last_updated_ms >= log_start:
                self.others.append(CatalogTable(table.name, stray, location, self._storage))

    def _strays(self, folders: dict[str, str]) -> Iterator[str]:
        logged = (*self._table.metadata.metadata_log, self._table.metadata_location or "")
        known = {location.rpartition("/")[2] for location in logged}
        for folder in folders.values():
            for name in self._storage.list(folder):
                if name.endswith(_METADATA_SUFFIXES) and name not in known:
                    yield paths.join(folder, name)
