"""Metadata files, for the catalogs that write them and keep only a pointer."""

import gzip
import re
import uuid
from contextlib import suppress

from nunatak.iceberg.metadata import TableMetadata, keep_metadata
from nunatak.iceberg.views import ViewMetadata
from nunatak.storage import Storage, paths
from nunatak_sql.errors import DataError, StorageError

_CODEC = "write.metadata.compression-codec"


def metadata_folder(metadata: TableMetadata | ViewMetadata) -> str:
    if isinstance(metadata, TableMetadata):
        return metadata.metadata_folder
    chosen = metadata.properties.get("write.metadata.path")
    return chosen or paths.join(metadata.location, "metadata")


def write_metadata(
    storage: Storage, metadata: TableMetadata | ViewMetadata, previous: str | None
) -> str:
    """Write the version that follows the file `previous`, and return its location."""
    numbered = re.match(r"v?([0-9]+)[-.]", (previous or "").rpartition("/")[2])
    version = int(numbered[1]) + 1 if numbered else 0
    data, suffix = metadata.to_bytes(), "metadata.json"
    codec = metadata.properties.get(_CODEC, "none").lower()
    if codec == "gzip":
        data, suffix = gzip.compress(data, 6), "gz.metadata.json"
    elif codec != "none":
        raise DataError(f"The table property {_CODEC} must be none or gzip, not '{codec}'.")
    location = paths.join(metadata_folder(metadata), f"{version:05}-{uuid.uuid4()}.{suffix}")
    storage.write(location, data)
    if isinstance(metadata, TableMetadata):
        with suppress(StorageError):  # the file is written, and its caller must learn where
            keep_metadata(storage, location, metadata, len(data))
    return location


def superseded_files(old: TableMetadata, new: TableMetadata) -> set[str]:
    """Metadata files that the table's properties ask to delete once `new` is committed."""
    if new.properties.get("write.metadata.delete-after-commit.enabled", "").lower() != "true":
        return set()
    return set(old.metadata_log) - set(new.metadata_log)


def delete_quietly(storage: Storage, location: str) -> None:
    """For a file that nothing refers to: if it stays, it wastes space and does no other harm."""
    with suppress(StorageError):
        storage.delete(location)
