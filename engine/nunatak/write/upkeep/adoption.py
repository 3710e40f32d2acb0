"""Making existing files a table's data files, where they lie."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from urllib.parse import unquote

from nunatak.catalog import changes
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.metadata import MAIN, TableMetadata
from nunatak.storage import Storage, paths
from nunatak.storage.tree import Tree
from nunatak.write.conflicts import conflict
from nunatak.write.edit import Edit, updated
from nunatak.write.file_change import Entry, FileChange
from nunatak.write.locations import NewFiles
from nunatak.write.upkeep import name_mapping
from nunatak.write.upkeep.inventory import at_branch
from nunatak.write.upkeep.meter import Meter
from nunatak.write.upkeep.reach import real_place
from nunatak.write.upkeep.survey import Folders, Surveyor
from nunatak_sql.errors import DataError, StorageError

FORMATS = ("parquet", "orc", "avro")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_TABLE_MARKS = ("_delta_log", ".hoodie")


@dataclass(frozen=True, slots=True)
class Source:
    format: str
    location: str  # of a file or a folder
    partition_filter: Mapping[str, str]


def add_files(edit: Edit, source: Source, threads: int, meter: Meter) -> list[Entry]:
    meter.start("Listing files")
    found = _find(edit.table, source, meter)
    step = _Adoption(edit.table.metadata, list(found))
    mapped = updated(edit.table, step.updates(edit.table, edit.names))
    surveyor = Surveyor(mapped, source.format, edit.resources.check_interrupt)
    entries = []
    meter.start("Reading files", len(found))
    with ThreadPoolExecutor(threads) as pool:
        try:
            for entry in pool.map(surveyor.entry, found, found.values()):
                entries += [entry] if entry else []
                meter.advance()
        finally:
            pool.shutdown(cancel_futures=True)
    if entries:
        edit.add(step)
        edit.change_files(FileChange(added=entries))
    return entries


class _Adoption:
    """The step before the append: it extends the name mapping, and looks for duplicates."""

    def __init__(self, seen: TableMetadata, locations: Sequence[str]) -> None:
        self._seen = seen
        self._locations = locations

    def has_landed(self, metadata: TableMetadata) -> bool:
        return False

    def updates(self, table: CatalogTable, names: NewFiles) -> list[changes.Update]:
        metadata = table.metadata
        if metadata.schema != self._seen.schema:
            raise conflict(table, "changed its schema")
        self._check_duplicates(table)
        text = metadata.properties[name_mapping.PROPERTY] if metadata.name_mapping else "[]"
        mapping = name_mapping.extended(json.loads(text), metadata.schema.fields)
        return [changes.set_properties({name_mapping.PROPERTY: json.dumps(mapping)})]

    def _check_duplicates(self, table: CatalogTable) -> None:
        groups = at_branch(table, MAIN).files.all_data()
        live = (path for group in groups for path in group.entries["file_path"].to_pylist())
        taken = {real_place(table.storage, path) for path in live}
        for location in self._locations:
            if (identity := real_place(table.storage, location)) in taken:
                raise DataError(
                    f"Cannot add {location}: {table.name} would hold it twice. "
                    "The format forbids that, so check_duplicate_files => false cannot allow it."
                )
            taken.add(identity)


def _find(table: CatalogTable, source: Source, meter: Meter) -> dict[str, Folders]:
    storage, root = table.storage, source.location.rstrip("/")
    if not storage.exists(root):
        raise StorageError(f"Cannot add files from {root}: there is no such file or folder.")
    # The source may itself be a partition's folder, or a file in one.
    names = {part.name for part in table.metadata.spec.fields}
    above = {key: value for key, value in _folders(root.split("/")).items() if key in names}
    found: dict[str, Folders] = {}
    is_folder = storage.is_folder(root)
    for location in _walk(storage, storage.tree(root), root, ()) if is_folder else [root]:
        meter.advance()
        folders = {**above, **_folders(location.removeprefix(root).split("/")[:-1])}
        if all(k in folders and folders[k] == _text(v) for k, v in source.partition_filter.items()):
            # Readers that parse a file: location as a URL would cut it at these characters.
            is_plain = location.startswith("/") and not re.search(r"[#?%]", location)
            found[f"file://{location}" if is_plain else location] = folders
    if not found:
        which = " that partition_filter matches" if source.partition_filter else ""
        raise DataError(f"Cannot add files from {root}: it holds none{which}.")
    return found


def _walk(storage: Storage, tree: Tree, folder: str, above: tuple[str, ...]) -> Iterator[str]:
    """All files but the hidden ones, such as _SUCCESS."""
    if (place := real_place(storage, folder)) in above:
        raise StorageError(f"Cannot add files from {folder}: it links to a folder above itself.")
    for name, is_folder, _ in tree.entries(folder):
        if name in _TABLE_MARKS:
            raise DataError(
                f"Cannot add files from {folder}: it is a table ({name}), "
                "whose files may hold rows that it has deleted."
            )
        if name.startswith((".", "_")) and not (is_folder and "=" in name):
            continue
        location = paths.join(folder, name)
        yield from _walk(storage, tree, location, (*above, place)) if is_folder else [location]


def _folders(steps: Sequence[str]) -> Folders:
    pairs = (step.partition("=") for step in steps)
    return {unquote(key): _text(unquote(value)) for key, sign, value in pairs if sign}


def _text(value: str) -> str | None:
    return None if value == _HIVE_NULL else value
