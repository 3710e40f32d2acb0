"""A snapshot's manifests and their entries, in whichever format version they are stored."""

from nunatak.iceberg.manifest import Manifest, fetch_manifest, read_deleted, read_manifest
from nunatak.iceberg.manifest_list import ManifestFile, check_not_encrypted, read_manifest_list
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.iceberg.schema import Schema
from nunatak.storage import Storage

# The modules of version 4 are imported late, since they bring Parquet's reader with them.


def list_manifests(
    storage: Storage, metadata: TableMetadata, snapshot: Snapshot
) -> tuple[ManifestFile, ...]:
    if snapshot.root_manifest is None:
        return read_manifest_list(storage, metadata, snapshot)
    from nunatak.iceberg.v4.parts import list_parts

    check_not_encrypted(metadata, snapshot)
    return list_parts(storage, metadata, snapshot)


def open_manifest(
    storage: Storage,
    metadata: TableMetadata,
    file: ManifestFile,
    schema: Schema | None = None,
    among: int = 0,
    fetched: bytes | None = None,
) -> Manifest:
    """Its live entries. The arguments are those of `read_manifest`."""
    if file.place is None:
        return read_manifest(storage, metadata, file, schema, among, fetched)
    from nunatak.iceberg.v4.parts import read_part

    return read_part(storage, metadata, file, schema, fetched)


def open_deleted(
    storage: Storage, metadata: TableMetadata, file: ManifestFile, schema: Schema
) -> Manifest:
    """The entries that record a file's removal, which no scan needs."""
    if file.place is None:
        return read_deleted(storage, metadata, file, schema)
    from nunatak.iceberg.v4.parts import read_part

    return read_part(storage, metadata, file, schema, gone=True)


def fetch(
    storage: Storage, metadata: TableMetadata, schema: Schema, file: ManifestFile
) -> bytes | None:
    """The bytes for `open_manifest`, unless it has no need of them."""
    if file.place is None:
        return fetch_manifest(storage, metadata, schema, file)
    from nunatak.iceberg.v4.nodes import node_key

    is_kept = node_key(storage, metadata, file) in storage.cache
    return None if is_kept or file.key_metadata else storage.read(file.path)
