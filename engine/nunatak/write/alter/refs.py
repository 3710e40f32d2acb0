"""Making, moving and dropping branches and tags."""

from nunatak.catalog import changes
from nunatak.catalog.apply import refs_of
from nunatak.catalog.changes import Update
from nunatak.iceberg.metadata import MAIN, Snapshot, TableMetadata
from nunatak.iceberg.schema import newly_required, newly_timestamps
from nunatak.iceberg.types import Json
from nunatak_sql.errors import AlreadyExistsError, BindError, SnapshotNotFoundError, suggestion
from nunatak_sql.plan.alter_statements import DropRef, PutRef


def snapshot_of(metadata: TableMetadata, version: int | str) -> Snapshot:
    """By its id, or by the name of a branch or a tag."""
    if isinstance(version, str):
        if version not in metadata.refs:
            raise _missing(metadata, "branch or tag", version)
        version = metadata.refs[version].snapshot_id
    if version not in metadata.snapshots:
        raise SnapshotNotFoundError(f"The table has no snapshot {version}; it may have expired.")
    return metadata.snapshots[version]


def is_ancestor(metadata: TableMetadata, snapshot_id: int, of: Snapshot | None) -> bool:
    return any(each.id == snapshot_id for each in metadata.ancestors(of))


def check_no_stricter(seen: TableMetadata, metadata: TableMetadata) -> None:
    """Rows that were found to fit one schema may not fit a later one."""
    if paths := newly_required(metadata.schema, seen.schema):
        raise BindError(f'The column "{paths[0][-1].name}" has become NOT NULL.')
    if paths := newly_timestamps(metadata.schema, seen.schema):
        raise BindError(f'The column "{paths[0][-1].name}" has become a timestamp.')


def put_ref(
    clause: PutRef, snapshot_id: int, seen: TableMetadata, metadata: TableMetadata
) -> list[Update]:
    """A ref that is replaced keeps whatever retention the clause does not restate."""
    existing = _ref(metadata, clause.kind, clause.name)
    if existing is not None and not clause.replace:
        raise AlreadyExistsError(f'The {clause.kind} "{clause.name}" already exists.')
    if existing is None and not clause.create:
        raise _missing(metadata, clause.kind, clause.name)
    _check_unmoved(seen, metadata, clause.name)
    snapshot_of(metadata, snapshot_id)
    ref = {**(existing or {}), **dict(clause.retention)}
    return [changes.set_ref(clause.name, clause.kind, snapshot_id, ref)]


def drop_ref(clause: DropRef, seen: TableMetadata, metadata: TableMetadata) -> list[Update]:
    if _ref(metadata, clause.kind, clause.name) is None:
        if clause.if_exists:
            return []
        raise _missing(metadata, clause.kind, clause.name)
    if clause.name == MAIN:
        raise BindError("Cannot drop the branch main.")
    _check_unmoved(seen, metadata, clause.name)
    return [changes.remove_ref(clause.name)]


def set_current(snapshot_id: int, metadata: TableMetadata) -> list[Update]:
    snapshot_of(metadata, snapshot_id)
    return [changes.move_branch(MAIN, snapshot_id, _ref(metadata, "branch", MAIN))]


def roll_back(snapshot_id: int, metadata: TableMetadata) -> list[Update]:
    updates = set_current(snapshot_id, metadata)
    if not is_ancestor(metadata, snapshot_id, metadata.current_snapshot):
        raise BindError(
            f"Cannot roll back to snapshot {snapshot_id}: it is not an ancestor of the current "
            "one. set_current_snapshot goes to any snapshot."
        )
    return updates


def fast_forward(branch: str, snapshot_id: int, metadata: TableMetadata) -> list[Update]:
    """A branch that does not exist is created."""
    target, ref = snapshot_of(metadata, snapshot_id), _ref(metadata, "branch", branch)
    if ref is not None and not is_ancestor(metadata, ref["snapshot-id"], target):
        raise BindError(
            f'Cannot fast-forward "{branch}": its head is not an ancestor of {snapshot_id}.'
        )
    return [changes.move_branch(branch, snapshot_id, ref)]


def _ref(metadata: TableMetadata, kind: str, name: str) -> Json | None:
    ref = refs_of(metadata.json).get(name)
    actual = "branch" if name == MAIN else ref["type"].lower() if ref else kind
    if actual != kind:
        raise BindError(f'"{name}" is a {actual}, not a {kind}.')
    if not name:
        raise BindError(f"A {kind} needs a name.")
    return ref


def _check_unmoved(seen: TableMetadata, metadata: TableMetadata, name: str) -> None:
    """Commits that the statement never saw must not be cut off. Ours may have been rebased."""
    before, now = (
        [snapshot.id for snapshot in each.ancestors(snapshot_of(each, name))]
        if name in each.refs
        else []
        for each in (seen, metadata)
    )
    if before[:1] != now[:1] or not set(now) <= set(before):
        raise BindError(f'"{name}" has moved.')


def _missing(metadata: TableMetadata, kind: str, name: str) -> SnapshotNotFoundError:
    hint = suggestion(name, metadata.refs)
    return SnapshotNotFoundError(f'The table has no {kind} "{name}".{hint}')
