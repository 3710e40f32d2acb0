"""The metadata tables that come from manifests. They stay columns all the way."""

from collections.abc import Callable, Collection, Sequence
from functools import cache, partial

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, layouts
from nunatak.iceberg.contents import list_manifests, open_deleted, open_manifest
from nunatak.iceberg.conversion import to_sql_type
from nunatak.iceberg.manifest import Manifest, entry_count
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.types import Field, Primitive, StructType
from nunatak.scan.inspection.bounds import decode_bounds
from nunatak.scan.inspection.columns import Content, Lazy, struct
from nunatak.scan.table import IcebergTable
from nunatak_sql.arrow import conform, list_parts, physical_type
from nunatak_sql.types import BIGINT, INTEGER, TIMESTAMPTZ, SqlType

BOTH = (layouts.DATA, layouts.DELETES)
_ENTRY = layouts.entry_record(layouts.LATEST, StructType(()))
_COUNTS = ("column_size", "value_count", "null_value_count", "nan_value_count")
_TOTALS = {
    "record_count": (layouts.DATA, "record_count"),
    "file_count": (layouts.DATA, None),
    "total_data_file_size_in_bytes": (layouts.DATA, "file_size_in_bytes"),
    "position_delete_record_count": (layouts.POSITION_DELETES, "record_count"),
    "position_delete_file_count": (layouts.POSITION_DELETES, None),
    "equality_delete_record_count": (layouts.EQUALITY_DELETES, "record_count"),
    "equality_delete_file_count": (layouts.EQUALITY_DELETES, None),
}


def files(contents: Collection[int], every_snapshot: bool, table: IcebergTable) -> Content:
    listed = [file for file in _listed(table, every_snapshot) if file.content in contents]
    source = _Entries(table, _read(table, listed))
    return Content(source.rows, source.file_columns() | source.readable_metrics())


def entries(every_snapshot: bool, table: IcebergTable) -> Content:
    """With those that record a file's removal."""
    listed = _listed(table, every_snapshot)
    deleted = [
        open_deleted(table.storage, table.metadata, file, table.schema)
        for file in listed
        if file.deleted_files_count != 0
    ]
    source = _Entries(table, [*_read(table, listed), *deleted])
    columns = {field.name: source.stored(field) for field in _ENTRY.fields[:-1]}
    columns["data_file"] = struct(source.file_columns())
    return Content(source.rows, columns | source.readable_metrics())


def partitions(table: IcebergTable) -> Content:
    source = _Entries(table, _read(table, table.files.manifests))
    columns = source.file_columns()
    groups = np.zeros(source.rows, np.int64)
    for field in source.partition_type.fields:
        coded = codes(source.partition_values(field).build())
        groups = np.unique(groups * (source.rows + 1) + coded, return_inverse=True)[1]
    size = int(groups.max(initial=-1)) + 1
    # Each group's most recently added file. One whose snapshot has expired counts as the oldest.
    ids = arrays.integers(source.stored(_ENTRY.fields[1]).build(), -1)
    distinct, which = np.unique(ids, return_inverse=True)
    known = [table.metadata.snapshots.get(id) for id in distinct.tolist()]
    times = np.array([each.timestamp_ms * 1000 if each else -1 for each in known], np.int64)[which]
    latest = np.lexsort((times, groups))[np.cumsum(np.bincount(groups, minlength=size)) - 1]
    content = arrays.integers(columns["content"].build())

    def total(kind: int, summed: str | None) -> pa.Array:
        amounts = arrays.integers(columns[summed].build()) if summed else 1
        sums = np.zeros(size, np.int64)
        np.add.at(sums, groups, np.where(content == kind, amounts, 0))
        return pa.array(sums)

    def of_latest(name: str) -> Lazy:
        return Lazy(columns[name].type, lambda: columns[name].build().take(latest))

    result = {name: of_latest(name) for name in ("partition", "spec_id") if "partition" in columns}
    for name, (kind, summed) in _TOTALS.items():
        result[name] = Lazy(BIGINT if summed else INTEGER, partial(total, kind, summed))
    expired = times[latest] < 0
    result["last_updated_at"] = Lazy(TIMESTAMPTZ, lambda: pa.array(times[latest], mask=expired))
    result["last_updated_snapshot_id"] = Lazy(BIGINT, lambda: pa.array(ids[latest], mask=expired))
    return Content(size, result)


def codes(values: pa.Array) -> arrays.Integers:
    """A small number for each distinct value, NULL among them."""
    if values.null_count == len(values):
        return np.zeros(len(values), np.int64)
    return arrays.integers(values.dictionary_encode().indices, -1) + 1


def _listed(table: IcebergTable, every_snapshot: bool) -> Sequence[ManifestFile]:
    if not every_snapshot:
        return table.files.manifests
    metadata = table.metadata
    lists = (list_manifests(table.storage, metadata, s) for s in metadata.snapshots.values())
    return list({file.key: file for files in lists for file in files}.values())


def _read(table: IcebergTable, listed: Sequence[ManifestFile]) -> list[Manifest]:
    among = sum(map(entry_count, listed))
    return [open_manifest(table.storage, table.metadata, f, table.schema, among) for f in listed]


class _Entries:
    """The entries of some manifests, end to end."""

    def __init__(self, table: IcebergTable, manifests: Sequence[Manifest]) -> None:
        self._schema = table.schema
        self._manifests = [manifest for manifest in manifests if len(manifest.entries)]
        self._with_metrics = cache(lambda manifest: manifest.with_metrics())
        self.rows = sum(len(manifest.entries) for manifest in manifests)
        self.partition_type = table.metadata.unified_partition_type(table.schema)

    def file_columns(self) -> dict[str, Lazy]:
        columns = {}
        for field in _ENTRY.fields[-1].type.fields:
            if field.name != "partition":
                columns[field.name] = self.stored(field)
                continue
            columns["spec_id"] = self._joined(
                INTEGER, lambda manifest: pa.repeat(manifest.spec.id, len(manifest.entries))
            )
            if parts := self.partition_type.fields:
                columns["partition"] = struct({f.name: self.partition_values(f) for f in parts})
        return columns

    def stored(self, field: Field) -> Lazy:
        def values(manifest: Manifest) -> pa.Array:
            if field not in layouts.METRICS:
                return arrays.whole(manifest.entries[field.name])
            lists = arrays.whole(self._with_metrics(manifest)[field.name])
            offsets, pairs = list_parts(lists)
            return pa.MapArray.from_arrays(offsets, *pairs.flatten(), mask=lists.is_null())

        return self._joined(to_sql_type(field.type), values)

    def partition_values(self, field: Field) -> Lazy:
        def values(manifest: Manifest) -> pa.Array:
            stored, name = arrays.whole(manifest.entries["partition"]), str(field.id)
            column = stored.field(name) if name in stored.type.names else None
            is_absent = column is None or column.null_count == len(column)
            return pa.nulls(len(stored)) if is_absent else column

        return self._joined(to_sql_type(field.type), values)

    def readable_metrics(self) -> dict[str, Lazy]:
        paths = (p for p in self._schema.paths.values() if isinstance(p[-1].type, Primitive))
        leaves = {".".join(step.name for step in path): path[-1] for path in paths}
        columns = {name: self._metrics_of(leaves[name]) for name in sorted(leaves)}
        return {"readable_metrics": struct(columns)} if columns else {}

    def _metrics_of(self, field: Field) -> Lazy:
        def count(name: str, manifest: Manifest) -> pa.Array:
            return manifest.metric(f"{name}s", field.id)

        def bound(name: str, manifest: Manifest) -> pa.Array:
            return decode_bounds(manifest.metric(f"{name}s", field.id), field.type)

        metrics = {name: self._joined(BIGINT, partial(count, name)) for name in _COUNTS}
        for name in ("lower_bound", "upper_bound"):
            metrics[name] = self._joined(to_sql_type(field.type), partial(bound, name))
        return struct(metrics)

    def _joined(self, type: SqlType, values: Callable[[Manifest], pa.Array]) -> Lazy:
        def build() -> pa.Array:
            target = physical_type(type)
            parts = [conform(values(manifest), target) for manifest in self._manifests]
            return pa.concat_arrays(parts) if parts else pa.array([], target)

        return Lazy(type, build)
