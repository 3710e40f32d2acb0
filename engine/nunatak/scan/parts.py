"""Some files of a table, already pruned, for a process that has not read its manifests."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Iterable, Mapping, Sequence

from nunatak.iceberg.metadata import TableMetadata
from nunatak.scan.addresses import AddressedTable
from nunatak.scan.description import DataFile, ScanPlan
from nunatak.scan.table import IcebergTable
from nunatak.storage import Storage
from nunatak_sql.tables import ColumnStatistics

# What grows with a table's history, and no reader of data files needs.
_HISTORY = frozenset(
    ("snapshots", "current-snapshot-id", "refs", "snapshot-log", "metadata-log")
) | {"statistics", "partition-statistics", "encryption-keys"}

_without_history: weakref.WeakKeyDictionary[TableMetadata, TableMetadata] = (
    weakref.WeakKeyDictionary()
)


class TablePart(AddressedTable):
    """Has the table's columns, and its statistics for those at `positions`, which still hold."""

    def __init__(self, table: IcebergTable, storage: Storage, positions: Iterable[int]) -> None:
        whole = table.metadata
        if whole not in _without_history:
            json = {key: value for key, value in whole.json.items() if key not in _HISTORY}
            _without_history[whole] = TableMetadata(json, whole.file)
        super().__init__(table.name, _without_history[whole], storage, (None, table.schema))
        self.fields, self.columns = table.fields, table.columns
        self._statistics = {at: table.column_statistics(at) for at in positions}

    def reading(self, files: Sequence[DataFile], starts: Mapping[str, int]) -> TablePart:
        """The rows of these files, which have addresses if they have `starts`."""
        part = copy.copy(self)
        part.planned, part.starts = ScanPlan(tuple(files)), starts
        return part

    def max_rows(self) -> int | None:
        return self.planned.max_rows if self.planned else None

    def column_statistics(self, position: int) -> ColumnStatistics:
        return self._statistics.get(position) or ColumnStatistics()
