"""Repeating a snapshot's change on top of the current one."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from nunatak.catalog.apply import refs_of
from nunatak.catalog.changes import Update, insist_on_snapshot
from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import layouts
from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.contents import list_manifests, open_manifest
from nunatak.iceberg.entries import METRIC_NAMES
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.scan.changes import data_files
from nunatak.scan.delete_index import partitions_of
from nunatak.scan.description import DataFile
from nunatak.scan.pruning.witnesses import FileGroup
from nunatak.scan.snapshot_files import SnapshotFiles
from nunatak.write.alter.refs import check_no_stricter, is_ancestor, set_current, snapshot_of
from nunatak.write.alter.step import Alteration
from nunatak.write.conflicts import conflict
from nunatak.write.edit import Edit
from nunatak.write.file_change import Entry, FileChange, Guard
from nunatak.write.locations import NewFiles
from nunatak.write.snapshots import NewSnapshot
from nunatak_sql.errors import BindError

# What a file inherits from the commit that adds it.
_INHERITED = ["status", "snapshot_id", "sequence_number", "file_sequence_number", "first_row_id"]
_MAPS = (*METRIC_NAMES, "tight_bounds")


def _check_unpicked(snapshot_id: int, seen: TableMetadata, metadata: TableMetadata) -> list[Update]:
    """Raise if the current snapshot has the change already."""
    check_no_stricter(seen, metadata)
    wap_id = snapshot_of(metadata, snapshot_id).summary.get("wap.id")
    for snapshot in metadata.ancestors(metadata.current_snapshot):
        summary = snapshot.summary
        is_published = wap_id and wap_id in (summary.get("wap.id"), summary.get("published-wap-id"))
        if is_published or str(snapshot_id) in (
            str(snapshot.id),
            summary.get("source-snapshot-id"),
        ):
            raise BindError(
                f"Cannot cherry-pick snapshot {snapshot_id}: the table has its change already, "
                f"from snapshot {snapshot.id}."
            )
    return []


def cherry_pick(edit: Edit, source: Snapshot) -> int:
    """Returns the id of the snapshot that is current afterwards."""
    metadata = edit.table.metadata
    edit.add(Alteration(metadata, partial(_check_unpicked, source.id, metadata), "history"))
    change = _repeated(edit.table, source)
    repeat = None if change is None else NewSnapshot(change, edit.origin, edit.names)
    edit.add(_Pick(source, repeat))
    if _is_next(source, metadata):
        return source.id
    if repeat is None:
        raise BindError(
            f"Cannot cherry-pick snapshot {source.id}: it is not an append, an overwrite of whole "
            "partitions, or a child of the current snapshot."
        )
    return repeat.snapshot_id


@dataclass(frozen=True, slots=True)
class _Pick:
    """A fast-forward for as long as that is possible."""

    source: Snapshot
    repeat: NewSnapshot | None

    def updates(self, table: CatalogTable, names: NewFiles) -> list[Update]:
        if _is_next(self.source, table.metadata):
            return set_current(self.source.id, table.metadata)
        if self.repeat is None:
            raise conflict(table, "moved main")
        # Its expiry would delete the files that are being taken over.
        refs, spare = refs_of(table.metadata.json), f"cherry-pick-{self.repeat.snapshot_id}"
        guard = insist_on_snapshot(self.source.id, refs, spare)
        return [*guard, *self.repeat.updates(table, names)]

    def has_landed(self, metadata: TableMetadata) -> bool:
        return self.repeat is not None and self.repeat.has_landed(metadata)


def _is_next(source: Snapshot, metadata: TableMetadata) -> bool:
    current = metadata.current_snapshot
    return source.parent_id == (current.id if current else None)


def _repeated(table: CatalogTable, source: Snapshot) -> FileChange | None:
    """None unless the snapshot is an append or an overwrite of whole partitions."""
    operation = source.summary.get("operation")
    is_dynamic = operation == "overwrite" and source.summary.get("replace-partitions") == "true"
    if operation != "append" and not is_dynamic:
        return None
    summary = {"source-snapshot-id": str(source.id)}
    if "wap.id" in source.summary:
        summary["published-wap-id"] = source.summary["wap.id"]
    added = list(_added_entries(table, source))
    _check_not_live(table, source, {entry["file_path"] for entry in added})
    if not is_dynamic:
        return FileChange(added, summary=summary)
    partitions = {_key(entry["spec_id"], entry["partition"]) for entry in added}
    return FileChange(
        added,
        _replaced_files(table, source, partitions),
        guard=Guard(partial(_in_partitions, partitions), new_rows=True, lost_rows=True),
        summary={**summary, "replace-partitions": "true"},
    )


def _added_entries(table: CatalogTable, source: Snapshot) -> Iterator[Entry]:
    for file in list_manifests(table.storage, table.metadata, source):
        if file.content != layouts.DATA or file.added_snapshot_id not in (None, source.id):
            continue
        manifest = open_manifest(table.storage, table.metadata, file)
        entries = manifest.with_metrics()
        rows = entries.drop_columns("partition").to_pylist()
        for row, partition in zip(rows, partitions_of(entries, manifest.spec), strict=True):
            if row["status"] == layouts.ADDED and row["snapshot_id"] == source.id:
                yield {
                    **{name: value for name, value in row.items() if name not in _INHERITED},
                    **{name: _as_dict(row[name]) for name in _MAPS if name in row},
                    "partition": tuple(partition.values()),
                    "spec_id": file.spec_id,
                }


def _as_dict(pairs: list[Mapping[str, Any]] | None) -> dict[int, Any] | None:
    return None if pairs is None else {pair["key"]: pair["value"] for pair in pairs}


def _check_not_live(table: CatalogTable, source: Snapshot, paths: set[str]) -> None:
    """History that would show an earlier pick may have expired."""
    for group in _files(table, table.metadata.current_snapshot).all_data():
        if len(group) and not paths.isdisjoint(group.entries["file_path"].to_pylist()):
            raise BindError(f"Cannot cherry-pick snapshot {source.id}: its files are in the table.")


def _replaced_files(
    table: CatalogTable, source: Snapshot, partitions: set[Hashable]
) -> list[DataFile]:
    """The files now in the partitions, which must be those that the snapshot replaced."""
    metadata, failure = table.metadata, f"Cannot cherry-pick snapshot {source.id}"
    parent = None if source.parent_id is None else snapshot_of(metadata, source.parent_id)
    if parent and not is_ancestor(metadata, parent.id, metadata.current_snapshot):
        raise BindError(f"{failure}: it overwrites a state that the table has not been through.")
    then, now = (
        [
            file
            for file in data_files(_files(table, snapshot))
            if _key(file.spec.id, tuple(file.partition.values())) in partitions
        ]
        for snapshot in (parent, metadata.current_snapshot)
    )
    if {file.path for file in then} != {file.path for file in now}:
        raise BindError(f"{failure}: a partition that it replaces has changed since.")
    return now


def _in_partitions(partitions: set[Hashable], group: FileGroup) -> Mask:
    values = partitions_of(group.entries, group.spec)
    keys = (_key(group.spec.id, tuple(each.values())) for each in values)
    return np.array([key in partitions for key in keys], np.bool_)


def _files(table: CatalogTable, snapshot: Snapshot | None) -> SnapshotFiles:
    return SnapshotFiles.of(table.storage, table.metadata, snapshot, table.metadata.schema)


def _key(spec_id: int, partition: tuple[Any, ...]) -> Hashable:
    return spec_id, repr(partition)  # as text, NaN equals itself
