"""The file at the top of a new snapshot, and the updates that make it the head of a branch."""

import time
from collections.abc import Mapping, Sequence

from nunatak.catalog import changes
from nunatak.catalog.apply import refs_of
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.manifest_list import ManifestFile, write_manifest_list
from nunatak.iceberg.metadata import TableMetadata
from nunatak.write.conflicts import conflict, head_of
from nunatak.write.locations import NewFiles
from nunatak_sql.records import record


@record(slots=True)
class Listing:
    """A manifest list or a root manifest that has been written."""

    key: str  # what the snapshot calls it
    location: str
    manifests: Sequence[ManifestFile]
    added_rows: int  # how many row ids it gave out


def next_sequence_number(metadata: TableMetadata) -> int:
    return metadata.last_sequence_number + 1 if metadata.format_version >= 2 else 0


def write_list(
    table: CatalogTable,
    names: NewFiles,
    branch: str,
    snapshot_id: int,
    manifests: Sequence[ManifestFile],
) -> Listing:
    metadata, location = table.metadata, names.manifest_list(snapshot_id)
    parent = head_of(metadata, branch)
    added_rows = write_manifest_list(
        table.storage,
        location,
        manifests,
        format_version=metadata.format_version,
        snapshot_id=snapshot_id,
        parent_id=parent.id if parent else None,
        sequence_number=next_sequence_number(metadata),
        first_row_id=metadata.next_row_id if metadata.format_version >= 3 else None,
    )
    return Listing("manifest-list", location, manifests, added_rows)


def publish(
    table: CatalogTable, branch: str, snapshot_id: int, listing: Listing, summary: Mapping[str, str]
) -> list[changes.Update]:
    metadata, version = table.metadata, table.metadata.format_version
    if branch in metadata.refs and not metadata.refs[branch].is_branch:
        raise conflict(table, f"made {branch} a tag")
    snapshot = {
        "snapshot-id": snapshot_id,
        "timestamp-ms": _next_timestamp(metadata),
        listing.key: listing.location,
        "summary": dict(summary),
        "schema-id": metadata.schema.id,
    }
    if parent := head_of(metadata, branch):
        snapshot["parent-snapshot-id"] = parent.id
    if version >= 2:
        snapshot["sequence-number"] = next_sequence_number(metadata)
    if version >= 3:
        snapshot |= {"first-row-id": metadata.next_row_id, "added-rows": listing.added_rows}
    return [
        changes.add_snapshot(snapshot),
        changes.move_branch(branch, snapshot_id, refs_of(metadata.json).get(branch)),
    ]


def _next_timestamp(metadata: TableMetadata) -> int:
    """Now, or later if need be: time travel can tell snapshots apart only if their times rise."""
    times = [snapshot.timestamp_ms for snapshot in metadata.snapshots.values()]
    latest = max([metadata.last_updated_ms, *times])
    return max(time.time_ns() // 1_000_000, latest + 1)
