"""One statement's work on a table, which joins its transaction whole or not at all."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from nunatak.catalog.apply import apply_updates
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.metadata import TableMetadata
from nunatak.write.conflicts import Origin
from nunatak.write.file_change import Entry, FileChange, RowDeletes
from nunatak.write.locations import NewFiles
from nunatak.write.options import Resources
from nunatak.write.snapshots import NewSnapshot
from nunatak.write.steps import Step

if TYPE_CHECKING:
    import pyarrow as pa
    from pyroaring import BitMap64

    from nunatak.catalog.changes import Update
    from nunatak.scan.description import DataFile

# Batches, or a function that has them written for an edit, perhaps on other machines.
NewRows: TypeAlias = "Iterable[pa.RecordBatch] | Callable[[Edit], list[Entry]]"


class Edit:
    """Files from `names` are removed again unless the transaction commits."""

    def __init__(self, origin: Origin, resources: Resources) -> None:
        self.origin = origin
        self.names = NewFiles(origin.table)
        self.steps: list[Step] = []
        self.resources = resources

    @property
    def table(self) -> CatalogTable:
        return self.origin.table

    def write_data(self, rows: NewRows, lineage: bool = False) -> list[Entry]:
        """Write rows that have all the table's columns, by position, under the default spec.

        With `lineage`, `_row_id` and `_last_updated_sequence_number` follow those columns.
        """
        from nunatak.write.data import write_data_files  # readers need not load Parquet's writer

        if callable(rows):
            return rows(self)
        settled = self.origin.committed if lineage else None
        return write_data_files(self.table, rows, self.names, self.resources, settled)

    def write_deletes(
        self, positions: Mapping[DataFile, BitMap64], absorb_all: bool = False
    ) -> RowDeletes:
        from nunatak.write.deletes import write_deletes

        check = self.resources.check_interrupt
        return write_deletes(self.table, positions, self.names, check, absorb_all)

    def change_files(self, change: FileChange) -> None:
        """A change that adds and removes nothing makes no snapshot."""
        if not change.is_empty:
            self.add(NewSnapshot(change, self.origin, self.names))

    def add(self, step: Step) -> None:
        self.steps.append(step)

    def redefine(self, step: Step) -> None:
        """Add a step that writes no files, before any are written, and go on from its result."""
        table = updated(self.table, step.updates(self.table, self.names))
        self.origin, self.names = Origin(table, self.origin.committed), NewFiles(table)
        self.add(step)


def updated(table: CatalogTable, updates: list[Update]) -> CatalogTable:
    """The uncommitted version that some updates lead to."""
    document = apply_updates(table.metadata.json, None, updates, 0)
    metadata = TableMetadata(document, earlier=table.metadata)
    return CatalogTable(table.name, metadata, None, table.storage)
