"""Whether a change still holds after what other writers have committed to its branch."""

from collections.abc import Iterator, Sequence

import numpy as np

from nunatak.catalog.protocol import CatalogTable
from nunatak.iceberg import layouts, values
from nunatak.iceberg.arrays import Mask
from nunatak.iceberg.contents import list_manifests, open_manifest
from nunatak.iceberg.manifest import Manifest
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.iceberg.schema import newly_timestamps
from nunatak.iceberg.types import ListType, Primitive
from nunatak.scan.delete_index import DeleteIndex
from nunatak.scan.description import DataFile
from nunatak.scan.planning import Selection, describe
from nunatak.scan.pruning.witnesses import FileGroup
from nunatak.scan.snapshot_files import SnapshotFiles
from nunatak.write.file_change import FileChange, Guard
from nunatak_sql.errors import CommitConflictError
from nunatak_sql.records import record


@record(slots=True)
class Origin:
    """The version of a table that a change was worked out from."""

    table: CatalogTable  # with the transaction's earlier changes
    committed: TableMetadata  # without them

    def is_own(self, snapshot_id: int | None) -> bool:
        seen = self.table.metadata.snapshots
        return snapshot_id in seen and snapshot_id not in self.committed.snapshots


def head_of(metadata: TableMetadata, branch: str) -> Snapshot | None:
    ref = metadata.refs.get(branch)
    return metadata.snapshots[ref.snapshot_id] if ref else None


def conflict(table: CatalogTable, deed: str) -> CommitConflictError:
    return CommitConflictError(
        f"Cannot commit to {table.name}: another writer has {deed}. "
        "Nothing was committed; run the statement or the transaction again."
    )


def check_change(change: FileChange, origin: Origin, table: CatalogTable) -> None:
    """Raise if `table` has a commit that the change should have seen.

    That the files which it touches are still there is checked as the manifests are rewritten.
    """
    if table.metadata is origin.table.metadata:
        return
    _check_definition(change, origin.table.metadata, table)
    if not change.takes_away and change.guard is None:
        return
    for snapshot in _commits_since(origin, table, change.branch):
        if snapshot.summary.get("operation") != "replace":  # which changes no row
            _Rival(origin, table, snapshot).check(change)


def check_missing(change: FileChange, origin: Origin, table: CatalogTable, paths: set[str]) -> None:
    """Raise for files that the change touches and that are gone, unless both only delete."""
    paths = set(paths)
    if change.operation == "delete":
        for snapshot in _commits_since(origin, table, change.branch):
            parent = table.metadata.snapshots.get(snapshot.parent_id or -1)
            if parent and snapshot.summary.get("operation") == "delete":
                paths -= _paths(table, parent) - _paths(table, snapshot)
    if paths:
        raise conflict(table, f"removed or rewritten {min(paths)}")


def _paths(table: CatalogTable, snapshot: Snapshot) -> set[str]:
    files = SnapshotFiles.of(table.storage, table.metadata, snapshot, table.metadata.schema)
    return {path for group in files.all_data() for path in group.entries["file_path"].to_pylist()}


def _check_definition(change: FileChange, seen: TableMetadata, table: CatalogTable) -> None:
    now = table.metadata
    if change.branch in seen.refs and change.branch not in now.refs:
        raise conflict(table, f"dropped the branch {change.branch}")
    if change.deletes.entries and seen.format_version != now.format_version:
        raise conflict(table, "upgraded its format version")
    if any(now.specs.get(id) != spec for id, spec in seen.specs.items()):
        raise conflict(table, "dropped a column that it was partitioned by")
    # A vector's length is a property, so it can change while the schema's id does not.
    if not change.added or now.schema == seen.schema:
        return
    old, new = ({field.id for field in each.schema.fields} for each in (seen, now))
    if old - new and new - old:
        raise conflict(table, "replaced its columns")
    if paths := newly_timestamps(now.schema, seen.schema):
        raise conflict(table, f'made the column "{paths[0][-1].name}" a timestamp')
    for id, (*above, field) in now.schema.paths.items():
        if field.required and all(parent.id in seen.schema.paths for parent in above):
            before = seen.schema.find(id)
            if not before.required if before else values.initial_default(field) is None:
                raise conflict(table, f'made the column "{field.name}" required')
        if isinstance(type := field.type, ListType) and type.length:
            before = seen.schema.find(id)
            if before and isinstance(before.type, ListType) and before.type.length != type.length:
                raise conflict(table, f'made the column "{field.name}" a vector of {type.length}')


def _commits_since(origin: Origin, table: CatalogTable, branch: str) -> Iterator[Snapshot]:
    seen, now = origin.table.metadata, table.metadata
    anchor = seen.refs[branch].snapshot_id if branch in seen.refs else None
    while anchor is not None and origin.is_own(anchor):
        anchor = seen.snapshots[anchor].parent_id
    id = now.refs[branch].snapshot_id if branch in now.refs else None
    unvisited = dict(now.snapshots)
    while id != anchor:
        if id is None or id not in unvisited:
            raise conflict(table, f"rolled {branch} back, replaced it or expired its history")
        snapshot = unvisited.pop(id)
        if not origin.is_own(id):
            yield snapshot
        id = snapshot.parent_id


class _Rival:
    """One snapshot that landed after the change's origin."""

    def __init__(self, origin: Origin, table: CatalogTable, snapshot: Snapshot) -> None:
        self._origin = origin
        self._table = table
        self._snapshot = snapshot
        self._schema = origin.table.metadata.schema

    def check(self, change: FileChange) -> None:
        guard, is_append = change.guard, self._snapshot.summary.get("operation") == "append"
        if is_append and not (guard and guard.new_rows):
            return
        self._check_types()
        if guard and guard.new_rows and self._adds_rows(guard):
            raise self._conflict("added rows that this change may apply to")
        if is_append:
            return
        deletes = DeleteIndex(self._manifests(layouts.DELETES))
        for file in (*change.removed, *change.deletes.targets):
            by_position, by_equality = self._deletes_from(file, deletes)
            if self._clashes(change, by_position, by_equality):
                raise self._conflict(f"deleted or updated rows of {file.path}")
        if guard and guard.lost_rows:
            read = head_of(self._origin.table.metadata, change.branch)
            left = {file.path for file in self._matching(guard, self._table, self._snapshot)}
            parent = self._table.metadata.snapshots.get(self._snapshot.parent_id or -1)
            # Not the files that were read, if it can be helped: they may have been compacted since.
            table, before = (self._table, parent) if parent else (self._origin.table, read)
            if any(
                file.path not in left or any(self._deletes_from(file, deletes))
                for file in self._matching(guard, table, before)
            ):
                raise self._conflict("deleted or updated rows that this change may depend on")

    def _check_types(self) -> None:
        """The change's own, narrower types would misread the snapshot's bounds and partitions."""
        now, schema_id = self._table.metadata, self._snapshot.schema_id
        theirs = now.schema if schema_id is None else now.schemas.get(schema_id, now.schema)
        for id, (*_, field) in theirs.paths.items():
            seen = (self._schema.find(id), self._origin.committed.schema.find(id))
            known = [each.type for each in seen if each]
            if isinstance(field.type, Primitive) and known and field.type not in known:
                raise self._conflict(f'changed rows, and the type of the column "{field.name}"')

    def _clashes(self, change: FileChange, by_position: bool, by_equality: bool) -> bool:
        if change.is_rewrite:
            if not change.removed:
                return by_position
            read = head_of(self._origin.table.metadata, change.branch)
            return by_position or (by_equality and self._origin.is_own(read.id if read else None))
        if change.operation == "delete":
            # Two deletes of a row agree. But a row that an update hides lives on elsewhere.
            return by_position and self._snapshot.summary.get("operation") != "delete"
        return by_position or by_equality

    def _deletes_from(self, file: DataFile, deletes: DeleteIndex) -> tuple[bool, bool]:
        """Whether the snapshot itself deletes from the file by position, and by equality."""
        found = deletes.find(file.path, file.spec, file.partition, file.sequence_number)
        number = self._snapshot.sequence_number
        by_position, by_equality = (any(d.sequence_number >= number for d in of) for of in found)
        return by_position, by_equality

    def _adds_rows(self, guard: Guard) -> bool:
        for manifest in self._manifests(layouts.DATA):
            group = FileGroup(self._schema, [manifest])
            added: Mask = (group.snapshot_ids == self._snapshot.id) & (group.rows > 0)
            if added.any() and (added & guard.matches(group)).any():
                return True
        return False

    def _manifests(self, content: int) -> Sequence[Manifest]:
        storage, metadata = self._table.storage, self._table.metadata
        return [
            open_manifest(storage, metadata, file, self._schema)
            for file in list_manifests(storage, metadata, self._snapshot)
            if file.content == content and file.added_snapshot_id in (None, self._snapshot.id)
        ]

    def _matching(
        self, guard: Guard, table: CatalogTable, snapshot: Snapshot | None
    ) -> Iterator[DataFile]:
        files = SnapshotFiles.of(table.storage, table.metadata, snapshot, self._schema)
        for group in filter(len, files.all_data()):
            positions = np.flatnonzero(guard.matches(group))
            unproved = np.zeros(len(positions), np.bool_)
            yield from describe(Selection(group, positions, unproved), DeleteIndex(()))

    def _conflict(self, deed: str) -> CommitConflictError:
        return conflict(self._table, f"{deed} (in snapshot {self._snapshot.id})")
