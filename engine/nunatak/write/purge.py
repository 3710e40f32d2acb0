"""The files that DROP TABLE ... PURGE deletes."""

from nunatak.catalog.metadata_files import logged_files
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.manifest import read_manifest
from nunatak.iceberg.manifest_list import read_manifest_list
from nunatak_sql.errors import ProgrammingError


def reachable_files(table: CatalogTable) -> set[str]:
    """Every file that the table's metadata leads to. Anything else in its folder is left alone."""
    metadata, storage = table.metadata, table.storage
    if metadata.properties.get("gc.enabled", "true").lower() != "true":
        raise ProgrammingError(
            f"Cannot purge {table.name}: gc.enabled is false, so other tables may share its files."
        )
    files = logged_files(metadata)
    files.update(filter(None, [table.metadata_location]))
    for kind in ("statistics", "partition-statistics"):
        files.update(entry["statistics-path"] for entry in metadata.json.get(kind) or ())
    for snapshot in metadata.snapshots.values():
        files.update(filter(None, [snapshot.manifest_list]))
        for manifest in read_manifest_list(storage, metadata, snapshot):
            if manifest.path not in files:
                files.add(manifest.path)
                entries = read_manifest(storage, metadata, manifest).entries
                files.update(entries["file_path"].to_pylist())
    return files
