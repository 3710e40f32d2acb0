"""Writing manifests."""

import json
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from nunatak.iceberg import arrays, layouts, types, values
from nunatak.iceberg.avro import decimal_size, write_avro
from nunatak.iceberg.entries import with_columns
from nunatak.iceberg.manifest import Manifest, read_manifest
from nunatak.iceberg.manifest_list import FieldSummary, ManifestFile
from nunatak.iceberg.metadata import TableMetadata
from nunatak.iceberg.partitioning import PartitionSpec
from nunatak.iceberg.types import IcebergType, Primitive, StructType
from nunatak.storage import Storage
from nunatak_sql.errors import NotSupportedError

_STATUSES = {"added": layouts.ADDED, "existing": layouts.EXISTING, "deleted": layouts.DELETED}


def write_manifest(
    storage: Storage,
    location: str,
    metadata: TableMetadata,
    spec: PartitionSpec,
    entries: pa.Table,
    snapshot_id: int,
) -> ManifestFile:
    """Write entries that are all data or all deletes. Added ones need no sequence numbers."""
    check_transforms(spec)
    version = min(metadata.format_version, layouts.LATEST)  # a root may lead to such a manifest
    partition_type = metadata.partition_type(spec)
    partition = partition_values(entries)
    content = layouts.DELETES if arrays.integers(entries["content"]).any() else layouts.DATA
    header = {
        "schema": json.dumps(metadata.schema.to_json()),
        "schema-id": str(metadata.schema.id),
        "partition-spec": json.dumps(spec.to_json()["fields"]),
        "partition-spec-id": str(spec.id),
        "format-version": str(version),
    }
    if version > 1:
        header["content"] = "deletes" if content else "data"
    records = _records(entries, partition_type, partition, snapshot_id)
    layout = layouts.entry_record(version, partition_type)
    data = write_avro(layout, "manifest_entry", records, header)
    storage.write(location, data)
    live = arrays.integers(entries["status"]) != layouts.DELETED
    numbered = arrays.integers(entries["sequence_number"])[
        live & arrays.valid(entries["sequence_number"])
    ]
    return ManifestFile(
        location,
        len(data),
        spec.id,
        snapshot_id,
        content,
        min_sequence_number=int(numbered.min()) if len(numbered) else None,
        partitions=partition_summaries(partition_type, partition),
        **_counts(entries),
    )


def check_transforms(spec: PartitionSpec) -> None:
    for field in spec.fields:
        if not field.transform.is_known:
            raise NotSupportedError(f"Cannot write with the partition transform {field.transform}.")


def partition_values(entries: pa.Table) -> list[list[Any]]:
    """Those of each partition field."""
    return list(map(arrays.to_values, arrays.whole(entries["partition"]).flatten()))


def partition_summaries(type: StructType, columns: list[list[Any]]) -> tuple[FieldSummary, ...]:
    return tuple(map(_summary, (field.type for field in type.fields), columns))


def existing(manifest: Manifest) -> pa.Table:
    """A manifest's live entries, to be carried over into a new one."""
    return as_existing(manifest.with_metrics())


def as_existing(entries: pa.Table) -> pa.Table:
    return with_columns(entries, status=pa.array(np.full(len(entries), layouts.EXISTING, np.int32)))


def with_counts(storage: Storage, metadata: TableMetadata, file: ManifestFile) -> ManifestFile:
    """The manifest with the counts that version 1 may leave out, and later versions need."""
    deleted = (file.deleted_files_count, file.deleted_rows_count)
    if None not in (file.live_files, file.live_rows, *deleted):
        return file
    return replace(file, **_counts(read_manifest(storage, metadata, file).entries))


def _counts(entries: pa.Table) -> dict[str, Any]:
    status, rows = arrays.integers(entries["status"]), arrays.integers(entries["record_count"])
    counts = {}
    for name, code in _STATUSES.items():
        counts[f"{name}_files_count"] = int(np.count_nonzero(status == code))
        counts[f"{name}_rows_count"] = int(rows[status == code].sum())
    return counts


def _records(
    entries: pa.Table, type: StructType, partition: list[list[Any]], snapshot_id: int
) -> list[dict[str, Any]]:
    # The writer takes from a dict only the fields that it needs, so one row serves both levels.
    records = []
    for index, row in enumerate(entries.drop_columns("partition").to_pylist()):
        row["partition"] = {
            field.name: _stored(field.type, column[index])
            for field, column in zip(type.fields, partition, strict=True)
        }
        row["block_size_in_bytes"] = layouts.BLOCK_SIZE
        if row["snapshot_id"] is None:
            row["snapshot_id"] = snapshot_id
        records.append({**row, "data_file": row})
    return records


def _stored(type: IcebergType, value: Any) -> Any:
    if value is not None and isinstance(type, Primitive) and type.name == "decimal":
        digits = values.unscaled(value, type.scale)
        return digits.to_bytes(decimal_size(type.precision), "big", signed=True)
    return value


def _summary(type: IcebergType, column: list[Any]) -> FieldSummary:
    present = [value for value in column if value is not None]
    ordered = [value for value in present if value == value]
    has_null, has_nan = len(present) < len(column), len(ordered) < len(present)
    if not ordered:
        return FieldSummary(has_null, has_nan)
    lower, upper = min(ordered), max(ordered)
    if type.name in types.FLOATING:  # other readers put -0.0 below 0.0
        lower, upper = lower or -0.0, upper or 0.0
    return FieldSummary(
        has_null, has_nan, values.to_bytes(type, lower), values.to_bytes(type, upper)
    )
