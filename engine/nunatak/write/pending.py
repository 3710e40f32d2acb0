"""One table's uncommitted changes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nunatak.catalog import changes
from nunatak.catalog.apply import apply_updates
from nunatak.catalog.protocol import Catalog, CatalogTable, TableCommit
from nunatak.iceberg.metadata import MAIN, TableMetadata
from nunatak.write.locations import NewFiles
from nunatak.write.options import Resources
from nunatak.write.snapshots import Append
from nunatak.write.statistics import NewStatistics
from nunatak_sql.errors import AlreadyExistsError, CommitConflictError, TableNotFoundError

if TYPE_CHECKING:
    import pyarrow as pa


class PendingTable:
    """All of a transaction's appends to a table become one snapshot."""

    def __init__(self, base: CatalogTable) -> None:
        """`base` is the version that the transaction first saw, or a staged table."""
        self.base = base
        self._entries: list[dict[str, Any]] = []
        self._view: CatalogTable | None = base
        self._append: Append | None = None
        self._statistics: NewStatistics | None = None
        self._files: list[NewFiles] = []  # what the commit will refer to
        self._view_files: NewFiles | None = None
        self._attempt_files: NewFiles | None = None

    @property
    def is_new(self) -> bool:
        return self.base.metadata_location is None

    @property
    def has_changes(self) -> bool:
        return self.is_new or bool(self._entries) or self._statistics is not None

    def write(
        self, batches: Iterable[pa.RecordBatch], resources: Resources
    ) -> tuple[list[dict[str, Any]], NewFiles]:
        """Write data files, or leave none. They count for nothing until they are added."""
        from nunatak.write.data import write_data_files  # readers need not load Parquet's writer

        names = NewFiles(self.base)
        try:
            return write_data_files(self.base, batches, names, resources), names
        except BaseException:
            names.discard()
            raise

    def add(self, entries: list[dict[str, Any]], names: NewFiles) -> None:
        if entries:
            self._view = None
            self._files.append(names)
            self._entries += entries

    def set_statistics(self, statistics: NewStatistics) -> None:
        """They are of the snapshot in `base`, and add to any that were set before."""
        earlier = self._statistics.sketches if self._statistics else {}
        self._statistics = replace(statistics, sketches={**earlier, **statistics.sketches})

    def view(self) -> CatalogTable:
        """The table as it would be if the changes were committed on top of `base`."""
        if self._view is None:
            # Views get manifests and a snapshot id of their own, since both are keys of caches.
            names = self._view_files = self._view_files or NewFiles(self.base)
            updates = Append(self.base, self._entries, names).updates(self.base, names)
            metadata = TableMetadata(apply_updates(self.base.metadata.json, None, updates, 0))
            self._view = replace(self.base, metadata=metadata, metadata_location=None)
        return self._view

    def propose(self, catalog: Catalog) -> TableCommit:
        """The changes on top of the table's current version. An earlier proposal is given up."""
        current = self._current(catalog)
        metadata = current.metadata
        if self.is_new:
            requirements, updates = [changes.assert_create()], changes.create_like(metadata)
        else:
            head = metadata.current_snapshot
            requirements, updates = [changes.assert_ref(MAIN, head.id if head else None)], []
            if metadata.uuid is not None:  # version 1 may have none
                requirements.insert(0, changes.assert_table_uuid(metadata.uuid))
        if self._attempt_files is not None:
            self._attempt_files.discard()
        self._attempt_files = NewFiles(current)
        if self._statistics is not None:
            updates.append(self._statistics.update(current, self._attempt_files))
        if self._entries:
            if self._append is None:
                self._files.append(NewFiles(self.base))
                self._append = Append(self.base, self._entries, self._files[-1])
            updates += self._append.updates(current, self._attempt_files)
        return TableCommit(self.base.name, requirements, updates)

    def _current(self, catalog: Catalog) -> CatalogTable:
        if self.is_new:
            return self.base
        current = self._load(catalog)
        if current is None or self.base.metadata.uuid not in (None, current.metadata.uuid):
            fate = "dropped" if current is None else "replaced"
            raise CommitConflictError(
                f"Cannot commit to {self.base.name}: another writer has {fate} it."
            )
        return current

    def _load(self, catalog: Catalog) -> CatalogTable | None:
        try:
            return catalog.load_table(self.base.name)
        except TableNotFoundError:
            return None

    def has_landed(self, catalog: Catalog) -> bool:
        """Whether the catalog shows that a proposal was committed."""
        if (current := self._load(catalog)) is None:
            return False
        if self.is_new:
            return current.metadata.uuid == self.base.metadata.uuid
        if self._statistics is not None and self._statistics.are_in(current.metadata):
            return True
        return self._append is not None and self._append.snapshot_id in current.metadata.snapshots

    def check_name_is_free(self, catalog: Catalog) -> None:
        if self._load(catalog) is not None:
            raise AlreadyExistsError(f"Table {self.base.name} already exists.")

    def release(self, *, keep_changes: bool) -> None:
        """Remove the files that nothing will refer to."""
        doomed = [] if keep_changes else [*self._files, self._attempt_files]
        for names in (self._view_files, *doomed):
            if names is not None:
                names.discard()
