"""The files that tables' metadata leads to, and the folders that a table owns."""

import os
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Iterator
from enum import Enum, auto
from urllib.parse import unquote, unquote_plus

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import layouts
from nunatak.iceberg.contents import list_manifests, open_manifest
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.metadata import Snapshot
from nunatak.storage import Storage, paths
from nunatak.write.upkeep.meter import Meter


class FileKind(Enum):
    DATA = auto()
    POSITION_DELETES = auto()
    EQUALITY_DELETES = auto()
    MANIFEST = auto()
    MANIFEST_LIST = auto()
    STATISTICS = auto()
    OTHER = auto()


_BY_CONTENT = {
    layouts.DATA: FileKind.DATA,
    layouts.POSITION_DELETES: FileKind.POSITION_DELETES,
    layouts.EQUALITY_DELETES: FileKind.EQUALITY_DELETES,
}


def files_of(
    table: CatalogTable, snapshots: Iterable[Snapshot], meter: Meter, may_be_gone: bool = False
) -> Iterator[tuple[str, FileKind]]:
    """What the snapshots need. With `may_be_gone`, a missing file just leads nowhere."""
    storage, metadata = table.storage, table.metadata
    chosen = {snapshot.id: snapshot for snapshot in snapshots}
    for key in ("statistics", "partition-statistics"):
        for entry in metadata.json.get(key) or ():
            if entry["snapshot-id"] in chosen:
                yield entry["statistics-path"], FileKind.STATISTICS
    manifests: dict[Hashable, ManifestFile] = {}
    for snapshot in meter.track("Reading snapshots", chosen.values()):
        lists = [snapshot.listing] if snapshot.listing else []
        if not may_be_gone or all(map(storage.exists, lists or snapshot.manifests)):
            yield from ((location, FileKind.MANIFEST_LIST) for location in lists)
            manifests.update((f.key, f) for f in list_manifests(storage, metadata, snapshot))
    for file in meter.track("Reading manifests", manifests.values()):
        if not may_be_gone or storage.exists(file.path):
            if not file.is_root:
                yield file.path, FileKind.MANIFEST
            entries = open_manifest(storage, metadata, file).entries
            kinds = map(_BY_CONTENT.__getitem__, entries["content"].to_pylist())
            yield from zip(entries["file_path"].to_pylist(), kinds, strict=True)


def reachable_files(table: CatalogTable, meter: Meter, may_be_gone: bool = False) -> set[str]:
    """Every file that the table's metadata leads to."""
    metadata = table.metadata
    reached = files_of(table, metadata.snapshots.values(), meter, may_be_gone)
    locations = {location for location, _ in reached}
    locations.update(metadata.metadata_log, filter(None, [table.metadata_location]))
    for key in ("statistics", "partition-statistics"):
        locations.update(entry["statistics-path"] for entry in metadata.json.get(key) or ())
    return locations


class LiveFiles:
    """Tells files by their names alone, since any two spellings of a folder may be one place.

    Schemes, hosts, mounts and links then cannot make a live file pass for another. The price is
    that a dead file stays if a live one elsewhere has its name, which unique names rule out.
    """

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._names: set[str] = set()

    def __contains__(self, location: str) -> bool:
        return not self._names.isdisjoint(_spellings(location))

    def add_table(self, table: CatalogTable, may_be_gone: bool = False) -> None:
        for location in reachable_files(table, self._meter, may_be_gone):
            self._names.update(_spellings(location))
            local = paths.local_path(location)
            if local is not None and os.path.islink(local):
                self._names.update(_spellings(os.path.realpath(local)))


def _spellings(location: str) -> set[str]:
    """The file's name, however it may have been escaped, cased or composed."""
    spelt = {location}
    if "%" in location or "+" in location:
        spelt |= {unquote(location), unquote_plus(location), unquote(unquote(location))}
    names = (text.replace("\\", "/").rstrip("/").rpartition("/")[2] for text in spelt)
    return {unicodedata.normalize("NFC", name).casefold() for name in names}


def folders_of(table: CatalogTable) -> list[str]:
    """The table's location, and any other folders that it is set to write to."""
    metadata = table.metadata
    data = [metadata.data_folder] if metadata.properties.get("write.data.path") else []
    return [metadata.location, metadata.metadata_folder, *data]


def owned(table: CatalogTable, locations: Collection[str]) -> set[str]:
    """Those that lie in the table's folders."""
    ours = tuple(real_place(table.storage, folder) for folder in folders_of(table))
    inside = {
        parent
        for parent in {location.rpartition("/")[0] for location in locations}
        if (place := real_place(table.storage, parent)).startswith(ours) and "/../" not in place
    }
    return {location for location in locations if location.rpartition("/")[0] in inside}


def real_place(storage: Storage, location: str) -> str:
    """One spelling for a place, with a slash at the end, so that a prefix means "inside"."""
    local = storage.local_path(location)
    place = paths.canonical(storage.resolve(location)) if local is None else os.path.realpath(local)
    return place.rstrip("/") + "/"
