"""What catalogs share that write metadata files themselves, and store only a pointer to each."""

import os
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum

from nunatak.catalog import changes
from nunatak.catalog.apply import apply_updates
from nunatak.catalog.apply_view import apply_view_commit
from nunatak.catalog.metadata_files import delete_quietly, superseded_files, write_metadata
from nunatak.catalog.protocol import (
    CatalogTable,
    CatalogView,
    NewTable,
    TableCommit,
    TableName,
    ViewCommit,
)
from nunatak.catalog.requirements import check_requirements
from nunatak.iceberg.metadata import TableMetadata, read_metadata
from nunatak.iceberg.views import ViewMetadata, read_view
from nunatak.storage import Storage, paths
from nunatak_sql.errors import (
    AlreadyExistsError,
    CommitConflictError,
    CommitStateUnknownError,
    Error,
    StorageError,
    TableNotFoundError,
)


class Kind(Enum):
    """The values are those of the JDBC catalog's `iceberg_type`."""

    TABLE = "TABLE"
    VIEW = "VIEW"

    def missing(self, name: TableName) -> TableNotFoundError:
        return TableNotFoundError(f"{self.value.title()} {name} does not exist.")

    def taken(self, name: TableName) -> AlreadyExistsError:
        return AlreadyExistsError(f"A {self.value.lower()} named {name} already exists.")


class Attempt:
    """The metadata files of one commit."""

    def __init__(self, storage: Storage) -> None:
        self.written: dict[str, tuple[TableName, Kind]] = {}
        self.superseded: set[str] = set()
        self.is_sent = False  # whether the catalog may have been told of the files
        self._storage = storage

    def next_table(
        self, commit: TableCommit, location: str | None
    ) -> tuple[TableMetadata | None, TableMetadata]:
        """The metadata at `location`, and what the commit makes of it."""
        base = None if location is None else read_metadata(self._storage, location)
        document = None if base is None else base.json
        check_requirements(str(commit.name), document, commit.requirements)
        document = apply_updates(document, location, commit.updates, _now_ms())
        metadata = TableMetadata(document, earlier=base)
        if base is not None:
            self.superseded |= superseded_files(base, metadata)
        return base, metadata

    def write(
        self, name: TableName, metadata: TableMetadata | ViewMetadata, previous: str | None
    ) -> str:
        location = write_metadata(self._storage, metadata, previous)
        kind = Kind.TABLE if isinstance(metadata, TableMetadata) else Kind.VIEW
        self.written[location] = name, kind
        return location


class PointerCatalog(ABC):
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._loaded: dict[TableName, CatalogTable] = {}

    @abstractmethod
    def _pointer(self, name: TableName, kind: Kind) -> str | None:
        """The location of the current metadata; None if nothing of the kind has the name."""

    @abstractmethod
    def _new_location(self, name: TableName, new_uuid: str) -> str:
        """The folder for a table or a view that does not choose its own."""

    def load_table(self, name: TableName) -> CatalogTable:
        while (location := self._pointer(name, Kind.TABLE)) is not None:
            try:
                metadata = read_metadata(self._storage, location)
            except StorageError:
                if self._pointer(name, Kind.TABLE) == location:
                    raise
                continue  # a later commit has deleted the file
            table = self._loaded.get(name)
            if table is None or table.metadata is not metadata:
                table = self._loaded[name] = CatalogTable(name, metadata, location, self._storage)
            return table
        self._loaded.pop(name, None)
        raise Kind.TABLE.missing(name)

    def load_view(self, name: TableName) -> CatalogView:
        if (location := self._pointer(name, Kind.VIEW)) is None:
            raise Kind.VIEW.missing(name)
        return CatalogView(name, read_view(self._storage, location))

    def stage_table(self, name: TableName, table: NewTable) -> CatalogTable:
        table_uuid = str(uuid.uuid4())
        if table.location is None:
            location = self._new_location(name, table_uuid)
        elif paths.local_path(table.location) == table.location:
            location = os.path.abspath(table.location)
        else:
            location = table.location.rstrip("/")
        updates = changes.build_table(
            uuid=table_uuid,
            format_version=table.format_version,
            location=location,
            schema=table.schema,
            spec=table.spec,
            sort_order=table.sort_order,
            properties=table.properties,
        )
        metadata = TableMetadata(apply_updates(None, None, updates, _now_ms()))
        return CatalogTable(name, metadata, None, self._storage)

    def _next_view(
        self, commit: ViewCommit, location: str | None
    ) -> tuple[ViewMetadata | None, ViewMetadata]:
        """The metadata at `location`, and what the commit makes of it."""
        view_uuid = str(uuid.uuid4())
        base = None if location is None else read_view(self._storage, location)
        folder = "" if base or not commit.create else self._new_location(commit.name, view_uuid)
        return base, apply_view_commit(base, commit, folder, view_uuid)

    def _check_uuid(self, name: TableName, location: str, table_uuid: str | None) -> None:
        if table_uuid is not None:
            document = read_metadata(self._storage, location).json
            check_requirements(str(name), document, [changes.assert_table_uuid(table_uuid)])

    @contextmanager
    def _attempting(self) -> Iterator[Attempt]:
        """Settle a commit whose answer was lost, and delete the files that it leaves unused."""
        attempt = Attempt(self._storage)
        try:
            yield attempt
        except Error as error:
            if not self._has_landed(attempt, error):
                if not isinstance(error, CommitStateUnknownError):
                    for location in attempt.written:
                        delete_quietly(self._storage, location)
                raise
        for location in attempt.superseded:
            delete_quietly(self._storage, location)

    def _has_landed(self, attempt: Attempt, error: Error) -> bool:
        # A request that something on the way repeats loses to its own first copy.
        doubtful = CommitStateUnknownError | CommitConflictError | AlreadyExistsError
        if not attempt.is_sent or not isinstance(error, doubtful):
            return False
        try:
            return any(file in self._history(*owner) for file, owner in attempt.written.items())
        except TableNotFoundError:
            return False
        except Error as failure:
            raise CommitStateUnknownError(
                f"{error} Checking the outcome failed: {failure}"
            ) from None

    def _history(self, name: TableName, kind: Kind) -> list[str | None]:
        if kind is Kind.VIEW:
            return [self._pointer(name, kind)]
        table = self.load_table(name)
        return [table.metadata_location, *table.metadata.metadata_log]


def _now_ms() -> int:
    return time.time_ns() // 1_000_000
