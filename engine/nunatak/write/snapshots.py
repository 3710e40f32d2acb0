"""A snapshot that appends data files to a table's main branch."""

import secrets
import time
from collections.abc import Mapping, Sequence
from typing import Any

from nunatak.catalog import changes
from nunatak.catalog.apply import refs_of
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg.entries import entries_from_rows
from nunatak.iceberg.manifest_list import read_manifest_list, write_manifest_list
from nunatak.iceberg.manifest_writer import with_counts, write_manifest
from nunatak.iceberg.metadata import ENGINE_NAME, MAIN, Snapshot, TableMetadata
from nunatak.write.locations import NewFiles

_TOTALS = (
    "data-files",
    "records",
    "files-size",
    "delete-files",
    "position-deletes",
    "equality-deletes",
)


class Append:
    """Writes its manifest once. Only the manifest list depends on what it is put on top of."""

    def __init__(
        self, table: CatalogTable, entries: Sequence[Mapping[str, Any]], names: NewFiles
    ) -> None:
        """`table` is the version that the entries' files were written for."""
        metadata = table.metadata
        self.snapshot_id = secrets.randbelow(2**63 - 1) + 1
        self._added = {
            "data-files": len(entries),
            "records": sum(entry["record_count"] for entry in entries),
            "files-size": sum(entry["file_size_in_bytes"] for entry in entries),
        }
        # By repr, since NaN differs from itself and 0.0 equals -0.0.
        self._partitions = len({repr(entry["partition"]) for entry in entries})
        rows = entries_from_rows(entries, metadata.partition_type(metadata.spec))
        self._manifest = write_manifest(
            table.storage, names.manifest(), metadata, metadata.spec, rows, self.snapshot_id
        )

    def updates(self, base: CatalogTable, names: NewFiles) -> list[changes.Update]:
        """Write a manifest list on top of `base`, and return the updates that publish it."""
        metadata, parent = base.metadata, base.metadata.current_snapshot
        version = metadata.format_version
        kept = read_manifest_list(base.storage, metadata, parent) if parent else ()
        location = names.manifest_list(self.snapshot_id)
        sequence_number = metadata.last_sequence_number + 1 if version >= 2 else 0
        added_rows = write_manifest_list(
            base.storage,
            location,
            [self._manifest, *(with_counts(base.storage, metadata, each) for each in kept)],
            format_version=version,
            snapshot_id=self.snapshot_id,
            parent_id=parent.id if parent else None,
            sequence_number=sequence_number,
            first_row_id=metadata.next_row_id if version >= 3 else None,
        )
        snapshot = {
            "snapshot-id": self.snapshot_id,
            "timestamp-ms": _next_timestamp(metadata),
            "manifest-list": location,
            "summary": self._summary(parent),
            "schema-id": metadata.schema.id,
        }
        if parent:
            snapshot["parent-snapshot-id"] = parent.id
        if version >= 2:
            snapshot["sequence-number"] = sequence_number
        if version >= 3:
            snapshot |= {"first-row-id": metadata.next_row_id, "added-rows": added_rows}
        return [
            changes.add_snapshot(snapshot),
            changes.move_branch(MAIN, self.snapshot_id, refs_of(metadata.json).get(MAIN)),
        ]

    def _summary(self, parent: Snapshot | None) -> dict[str, str]:
        summary = {"operation": "append"}
        summary |= {f"added-{name}": str(count) for name, count in self._added.items()}
        summary["changed-partition-count"] = str(self._partitions)
        for name in _TOTALS:
            before = parent.total(f"total-{name}") if parent else 0
            if before is not None:
                summary[f"total-{name}"] = str(before + self._added.get(name, 0))
        return summary | {"engine-name": ENGINE_NAME}


def _next_timestamp(metadata: TableMetadata) -> int:
    """Now, or later if need be: time travel can tell snapshots apart only if their times rise."""
    times = [snapshot.timestamp_ms for snapshot in metadata.snapshots.values()]
    latest = max([metadata.last_updated_ms, *times])
    return max(time.time_ns() // 1_000_000, latest + 1)
