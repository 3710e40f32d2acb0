"""Metadata tables by name."""

from collections.abc import Callable
from functools import partial

import pyarrow as pa

from nunatak.iceberg import layouts
from nunatak.scan.frames import FrameTable
from nunatak.scan.inspection import files, history
from nunatak.scan.inspection.columns import Content
from nunatak.scan.table import IcebergTable
from nunatak_sql.arrow import conform, physical_type
from nunatak_sql.errors import DataError
from nunatak_sql.tables import ColumnStatistics, TableColumn

_CONTENTS = {"files": files.BOTH, "data_files": [layouts.DATA], "delete_files": [layouts.DELETES]}

# These describe one snapshot, so they can be read as of another.
VERSIONED: dict[str, Callable[[IcebergTable], Content]] = {
    **{name: partial(files.files, contents, False) for name, contents in _CONTENTS.items()},
    "entries": partial(files.entries, False),
    "manifests": history.manifests,
    "partitions": files.partitions,
}
_WITHOUT_MANIFESTS: dict[str, Callable[[IcebergTable], Content]] = {
    "history": history.history,
    "metadata_log_entries": history.metadata_log_entries,
    "refs": history.refs,
    "snapshots": history.snapshots,
}
METADATA_TABLES: dict[str, Callable[[IcebergTable], Content]] = {
    **VERSIONED,
    **{f"all_{name}": partial(files.files, contents, True) for name, contents in _CONTENTS.items()},
    "all_entries": partial(files.entries, True),
    "all_manifests": history.all_manifests,
    **_WITHOUT_MANIFESTS,
}


class MetadataTable(FrameTable):
    """Data in memory, whose columns are built as they are read."""

    def __init__(self, source: IcebergTable, kind: str) -> None:
        if kind not in _WITHOUT_MANIFESTS:
            source = source.by_manifests(f"The metadata table {kind}")
        content = METADATA_TABLES[kind](source)
        super().__init__(f"{source.name}.{kind}", pa.table({"nothing": pa.nulls(content.rows)}))
        self.source = source
        self.kind = kind
        self.columns = [TableColumn(name, lazy.type) for name, lazy in content.columns.items()]
        self._lazy = list(content.columns.values())

    def column_statistics(self, position: int) -> ColumnStatistics:
        return ColumnStatistics()

    def column(self, position: int) -> pa.ChunkedArray:
        if position not in self._converted:
            lazy = self._lazy[position]
            try:
                built = conform(lazy.build(), physical_type(lazy.type))
            except OverflowError:
                name = self.columns[position].name
                raise DataError(f'A value of "{name}" in {self.name} is out of range.') from None
            self._converted[position] = pa.chunked_array([built])
        return self._converted[position]
