"""Finding the files in a table's folder that may belong to nothing."""

import re

from nunatak.catalog.folders import CATALOG_FILE
from nunatak.catalog.protocol import CatalogTable
from nunatak.storage import paths
from nunatak.write.upkeep.meter import Meter
from nunatak.write.upkeep.neighbours import (
    METADATA_SUFFIXES,
    metadata_folders,
    read_stray,
    stray_files,
)
from nunatak.write.upkeep.reach import FileKind, folders_of, real_place
from nunatak_sql.errors import CorruptFileError, ProgrammingError

LEAST_AGE_MS = 86_400_000
DEFAULT_AGE_MS = 3 * LEAST_AGE_MS

_TABLE_SUFFIXES = (".parquet", ".orc", ".avro", ".puffin", ".stats")
_WRITERS_NAME = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}[^/]*$")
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
        paths_in = (path for s in table.metadata.schemas.values() for path in s.paths.values())
        self._has_files = any(path[-1].type.name == "file" for path in paths_in)
        home, *chosen = folders_of(table)
        self._metadata_places = set(metadata_folders(table))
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
        self._read_strays()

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
            CATALOG_FILE in names or any(name.endswith(METADATA_SUFFIXES) for name in names)
        )

    def _is_suspect(self, location: str, place: str) -> bool:
        if location.endswith(METADATA_SUFFIXES):
            fits = place in self._metadata_places
        elif self._has_files:  # FILE values may name any other object here
            fits = location.endswith(_TABLE_SUFFIXES) and bool(_WRITERS_NAME.search(location))
        else:  # beside the data and metadata folders, only what a table could have written
            fits = place.startswith(self._own_places) or location.endswith(_TABLE_SUFFIXES)
        modified = self._tree.modified_ms(location) if fits else None
        return modified is not None and modified < self._older_than_ms

    def _read_strays(self) -> None:
        """Metadata that may be current in some catalog stays, and so does what it leads to."""
        for location in self._meter.track("Reading metadata", list(stray_files(self._table))):
            try:
                self.others += filter(None, [read_stray(self._table, location)])
            except CorruptFileError:
                name = "/" + location.rpartition("/")[2]
                self.suspects = {p: k for p, k in self.suspects.items() if not p.endswith(name)}
