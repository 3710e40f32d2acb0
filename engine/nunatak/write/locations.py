"""Names for a write's new files, remembered so that they can be removed again."""

import uuid
from collections.abc import Iterable
from contextlib import suppress

from nunatak.catalog.metadata_files import delete_quietly
from nunatak.catalog.protocol import CatalogTable
from nunatak.storage import paths
from nunatak_sql.errors import OperationalError


class NewFiles:
    """Data files share one folder: partition values, which are users' text, stay out of paths."""

    def __init__(self, table: CatalogTable, folder: str | None = None) -> None:
        metadata = table.metadata
        self._storage = table.storage
        self._metadata_folder = metadata.metadata_folder
        self._data_folder = folder or metadata.data_folder
        self._locations: list[str] = []

    def data_file(self) -> str:
        return self._new(self._data_folder, f"{uuid.uuid4()}.parquet")

    def delete_file(self, extension: str) -> str:
        return self._new(self._data_folder, f"{uuid.uuid4()}-deletes.{extension}")

    def manifest(self, extension: str = "avro") -> str:
        return self._new(self._metadata_folder, f"{uuid.uuid4()}-m0.{extension}")

    def root_manifest(self, snapshot_id: int) -> str:
        return self._new(self._metadata_folder, f"root-{snapshot_id}-{uuid.uuid4()}.parquet")

    def manifest_list(self, snapshot_id: int) -> str:
        return self._new(self._metadata_folder, f"snap-{snapshot_id}-{uuid.uuid4()}.avro")

    def statistics_file(self, snapshot_id: int) -> str:
        return self._new(self._metadata_folder, f"{snapshot_id}-{uuid.uuid4()}.stats")

    def _new(self, folder: str, name: str) -> str:
        self._locations.append(location := paths.join(folder, name))
        return location

    def adopt(self, locations: Iterable[str]) -> None:
        self._locations += locations

    def discard(self) -> None:
        """Files that stay waste space, and do no other harm."""
        elsewhere = []
        while self._locations:
            if paths.local_path(location := self._locations.pop()) is None:
                elsewhere.append(location)
            else:
                delete_quietly(self._storage, location)
        with suppress(OperationalError):
            self._storage.delete_many(elsewhere)
