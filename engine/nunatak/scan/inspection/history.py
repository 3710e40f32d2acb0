"""The metadata tables that come from the metadata file and the manifest lists."""

from base64 import b64encode
from bisect import bisect_right
from collections.abc import Sequence
from typing import Any

import numpy as np

from nunatak.iceberg import layouts, values
from nunatak.iceberg.contents import list_manifests
from nunatak.iceberg.faults import decoding
from nunatak.iceberg.manifest import spec_of
from nunatak.iceberg.manifest_list import ManifestFile
from nunatak.iceberg.transforms import Transform
from nunatak.iceberg.types import UNKNOWN, IcebergType, expect
from nunatak.scan.inspection.columns import Content, of_rows
from nunatak.scan.table import IcebergTable
from nunatak_sql.types import (
    BIGINT,
    BOOLEAN,
    INTEGER,
    TIMESTAMPTZ,
    VARCHAR,
    list_of,
    map_of,
    struct_of,
)

_RETENTION = {
    "max_reference_age_in_ms": ("max-ref-age-ms", BIGINT),
    "min_snapshots_to_keep": ("min-snapshots-to-keep", INTEGER),
    "max_snapshot_age_in_ms": ("max-snapshot-age-ms", BIGINT),
}
_SUMMARY = struct_of(
    ("contains_null", BOOLEAN),
    ("contains_nan", BOOLEAN),
    ("lower_bound", VARCHAR),
    ("upper_bound", VARCHAR),
)
_MANIFEST_COLUMNS = {
    "content": INTEGER,
    "path": VARCHAR,
    "length": BIGINT,
    "partition_spec_id": INTEGER,
    "added_snapshot_id": BIGINT,
    **{
        f"{status}_{content}_files_count": INTEGER
        for content in ("data", "delete")
        for status in ("added", "existing", "deleted")
    },
    "partition_summaries": list_of(_SUMMARY),
}
_TIME_UNITS = {"year": "Y", "month": "M", "hour": "h"}


def snapshots(table: IcebergTable) -> Content:
    columns = {"committed_at": TIMESTAMPTZ, "snapshot_id": BIGINT, "parent_id": BIGINT}
    columns |= {"operation": VARCHAR, "manifest_list": VARCHAR, "summary": map_of(VARCHAR, VARCHAR)}
    rows = []
    for each in table.metadata.snapshots.values():
        summary = {key: str(value) for key, value in each.summary.items()}
        operation = summary.pop("operation", None)
        details = (operation, each.listing, tuple(summary.items()) if operation else None)
        rows.append((each.timestamp_ms * 1000, each.id, each.parent_id, *details))
    return of_rows(columns, rows)


def history(table: IcebergTable) -> Content:
    metadata = table.metadata
    parents = {id: snapshot.parent_id for id, snapshot in metadata.snapshots.items()}
    current = {snapshot.id for snapshot in metadata.ancestors(metadata.current_snapshot)}
    columns = {"made_current_at": TIMESTAMPTZ, "snapshot_id": BIGINT, "parent_id": BIGINT}
    rows = [(ms * 1000, id, parents.get(id), id in current) for ms, id in metadata.snapshot_log]
    return of_rows({**columns, "is_current_ancestor": BOOLEAN}, rows)


def refs(table: IcebergTable) -> Content:
    metadata = table.metadata
    stored, rows = metadata.json.get("refs") or {}, []
    with decoding("metadata file", metadata.file):
        for name, ref in metadata.refs.items():
            retention = (expect(stored.get(name, {}), k, int, None) for k, _ in _RETENTION.values())
            rows.append((name, "BRANCH" if ref.is_branch else "TAG", ref.snapshot_id, *retention))
    columns = {"name": VARCHAR, "type": VARCHAR, "snapshot_id": BIGINT}
    return of_rows(columns | {name: type for name, (_, type) in _RETENTION.items()}, rows)


def metadata_log_entries(table: IcebergTable) -> Content:
    metadata = table.metadata
    with decoding("metadata file", metadata.file):
        times = [expect(e, "timestamp-ms", int) for e in metadata.json.get("metadata-log") or ()]
    files: list[tuple[int, str | None]] = list(zip(times, metadata.metadata_log, strict=True))
    files.append((metadata.last_updated_ms, table.metadata_location))
    log = sorted(metadata.snapshot_log, key=lambda entry: entry[0])
    rows = []
    for ms, file in files:
        earlier = bisect_right(log, ms, key=lambda entry: entry[0])
        latest = metadata.snapshots.get(log[earlier - 1][1]) if earlier else None
        details = (latest.id, latest.schema_id, latest.sequence_number) if latest else [None] * 3
        rows.append((ms * 1000, file, *details))
    columns = {"timestamp": TIMESTAMPTZ, "file": VARCHAR, "latest_snapshot_id": BIGINT}
    return of_rows(columns | {"latest_schema_id": INTEGER, "latest_sequence_number": BIGINT}, rows)


def manifests(table: IcebergTable) -> Content:
    return of_rows(_MANIFEST_COLUMNS, [_manifest(table, file) for file in table.files.manifests])


def all_manifests(table: IcebergTable) -> Content:
    rows = [
        (*_manifest(table, file), snapshot.id)
        for snapshot in table.metadata.snapshots.values()
        for file in list_manifests(table.storage, table.metadata, snapshot)
    ]
    return of_rows({**_MANIFEST_COLUMNS, "reference_snapshot_id": BIGINT}, rows)


def _manifest(table: IcebergTable, file: ManifestFile) -> Sequence[Any]:
    counts = (file.added_files_count, file.existing_files_count, file.deleted_files_count)
    by_content = (*counts, 0, 0, 0) if file.content == layouts.DATA else (0, 0, 0, *counts)
    spec, summaries = spec_of(table.storage, table.metadata, file), None
    if file.partitions is not None:
        fields = table.metadata.partition_type(spec, table.schema).fields
        with decoding("manifest list's entry for", file.path):
            summaries = tuple(
                (
                    summary.contains_null,
                    summary.contains_nan,
                    _readable(part.transform, field.type, summary.lower_bound),
                    _readable(part.transform, field.type, summary.upper_bound),
                )
                for summary, part, field in zip(file.partitions, spec.fields, fields, strict=False)
            )
    identity = (file.content, file.path, file.length, file.spec_id, file.added_snapshot_id)
    return (*identity, *by_content, summaries)


def _readable(transform: Transform, type: IcebergType, bound: bytes | None) -> str | None:
    if bound is None or type == UNKNOWN:
        return None
    return readable(transform, type, values.from_bytes(type, bound))


def readable(transform: Transform, type: IcebergType, value: Any) -> str:
    """A partition value as Java shows it, such as 2024-03 for a month."""
    if transform.name in _TIME_UNITS:
        return str(np.array(value, f"datetime64[{_TIME_UNITS[transform.name]}]")).replace("T", "-")
    if type.name in ("binary", "fixed"):
        return b64encode(value).decode()
    if type.name == "date":
        return str(np.datetime64(value, "D"))
    if type.name.startswith("timestamp"):
        text = str(np.datetime64(value, "ns" if type.name.endswith("_ns") else "us"))
        return text.rstrip("0").rstrip(".") + "+00:00" * ("tz" in type.name)
    return str(value).lower() if type.name == "boolean" else str(values.to_json(type, value))
