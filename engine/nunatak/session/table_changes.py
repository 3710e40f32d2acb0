"""`table_changes`: the rows that each commit inserted, deleted or updated."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import pairwise

import pyarrow as pa

from nunatak.iceberg.metadata import Snapshot
from nunatak.iceberg.schema import ROW_ID, Schema, all_optional
from nunatak.scan.changes import FileChanges, file_changes
from nunatak.scan.pruning.keys import INT64
from nunatak.scan.table import IcebergTable
from nunatak.session.outcome import Outcome
from nunatak.session.registry import OwnStream
from nunatak_sql.arrow import carried_schema, conform_batch
from nunatak_sql.errors import BindError, DataError, SnapshotNotFoundError
from nunatak_sql.tables import TableColumn
from nunatak_sql.types import BIGINT, INTEGER, VARCHAR

# Runs SQL in which the names stand for the tables.
Run = Callable[[str, Mapping[str, IcebergTable]], Outcome]

_CHANGE_COLUMNS = (
    TableColumn("_change_type", VARCHAR),
    TableColumn("_change_ordinal", INTEGER),
    TableColumn("_commit_snapshot_id", BIGINT),
    TableColumn(ROW_ID.name, BIGINT, hidden=True),
)


def table_changes(
    table: IcebergTable, start: Snapshot | None, end: Snapshot | None, run: Run
) -> OwnStream:
    """The changes after `start`, up to and with `end`, under the table's current schema.

    Each commit is a small query of its own, so that there may be any number of them.
    """
    table = table.by_manifests("table_changes")
    commits = _commits(table, start, end)
    own = [column for column in table.columns if not column.hidden]
    for column in _CHANGE_COLUMNS:
        if any(each.name.lower() == column.name for each in own):
            raise BindError(f"table_changes adds {column.name}, which {table.name} already has.")
    columns = [*(replace(column, nullable=True) for column in own), *_CHANGE_COLUMNS]
    schema = carried_schema([c.name for c in columns], [c.type for c in columns])

    def batches() -> Iterator[pa.RecordBatch]:
        for ordinal, commit in enumerate(commits):
            before, after = (_version(table, id) for id in (commit.parent_id, commit.id))
            if query := _query(before, after, file_changes(before, after), ordinal, commit.id):
                with closing(run(*query)) as rows:
                    yield from (conform_batch(batch, schema) for batch in rows)

    stream = OwnStream("table_changes", pa.RecordBatchReader.from_batches(schema, batches()))
    stream.columns = columns
    return stream


def _commits(table: IcebergTable, start: Snapshot | None, end: Snapshot | None) -> list[Snapshot]:
    """Oldest first, without those that only rewrite files."""
    history = list(table.metadata.ancestors(end))
    if start is not None:
        if start not in history:
            raise BindError(
                f"Snapshot {start.id} of {table.name} is not an ancestor of the one that "
                "table_changes is to end at, or the history between them has expired."
            )
        del history[history.index(start) :]
    if huge := [each.id for each in history if each.id not in INT64]:
        raise DataError(f"The snapshot id {huge[0]} of {table.name} is out of range for BIGINT.")
    if start is None and history and not _is_first(table, history[-1]):
        raise SnapshotNotFoundError(
            f"The history of {table.name} before snapshot {history[-1].id} has expired. "
            "Give table_changes that snapshot or a later one to start after."
        )
    return [each for each in reversed(history) if each.summary.get("operation") != "replace"]


def _is_first(table: IcebergTable, snapshot: Snapshot) -> bool:
    """PyIceberg erases the id of a parent that it expires, so only the manifests can tell."""
    return snapshot.parent_id is None and not any(
        file.added_snapshot_id not in (None, snapshot.id)
        or file.existing_files_count
        or file.deleted_files_count
        for file in _version(table, snapshot.id).files.manifests
    )


def _version(table: IcebergTable, snapshot_id: int | None) -> IcebergTable:
    """The table with columns named c0, c1 and so on, so that no user's name enters our SQL."""
    fields = all_optional(table.schema.fields)
    plain = tuple(replace(field, name=f"c{at}") for at, field in enumerate(fields))
    snapshot = None if snapshot_id is None else table.metadata.snapshots[snapshot_id]
    pinned = snapshot, replace(table.schema, fields=plain)
    return IcebergTable(table.name, table.metadata, table.storage, pinned)


def _query(
    before: IcebergTable, after: IcebergTable, files: FileChanges, ordinal: int, commit: int
) -> tuple[str, dict[str, IcebergTable]] | None:
    tables = {
        "removed": before.restricted_to(files.removed),
        "added": after.restricted_to(files.added),
        "thick": before.restricted_to(files.thinned),
        "thin": after.restricted_to(files.thinned),
    }
    values = ", ".join(field.name for field in after.schema.fields)
    lineage = "_row_id AS id, _last_updated_sequence_number AS version"
    select = f"SELECT {values}, {lineage if files.has_row_ids else 'NULL::BIGINT AS id'}"
    unmatched = "a ANTI JOIN {} b ON a._file = b._file AND a._pos = b._pos".format
    sources = [
        *[(-1, "removed")] * bool(files.removed),
        *[(1, "added")] * bool(files.added),
        *[(-1, f"thick {unmatched('thin')}"), (1, f"thin {unmatched('thick')}")]
        * bool(files.thinned),
    ]
    if not sources:
        return None
    rows = " UNION ALL ".join(f"{select}, {sign} AS sign FROM {source}" for sign, source in sources)
    if not files.added or len(sources) == 1:
        rows = f"SELECT *, false AS is_update FROM ({rows})"
    elif files.has_row_ids:
        rows = _by_row_id(rows)
    else:
        rows = _by_value(rows, values, _key(after.schema))
    kind = """CASE WHEN is_update THEN IF(sign < 0, 'UPDATE_BEFORE', 'UPDATE_AFTER')
        ELSE IF(sign < 0, 'DELETE', 'INSERT') END"""
    return f"SELECT {values}, {kind}, {ordinal}, {commit}, id FROM ({rows})", tables


def _by_row_id(rows: str) -> str:
    """A row that was only carried over keeps the number of its last update."""
    return f"""
        SELECT *, min(sign) OVER same <> max(sign) OVER same AS is_update FROM ({rows})
        WINDOW same AS (PARTITION BY id)
        QUALIFY NOT is_update OR min(version) OVER same <> max(version) OVER same"""


def _by_value(rows: str, values: str, key: Sequence[str]) -> str:
    """Equal rows cancel out. Of the rest, one gone and one come under a key are a pair."""
    net = f"""
        SELECT {values}, NULL::BIGINT AS id, sign(total) AS sign, unnest(range(abs(total)))
        FROM (SELECT {values}, sum(sign)::BIGINT AS total FROM ({rows}) GROUP BY {values})
        WHERE total <> 0"""
    if not key:
        return f"SELECT *, false AS is_update FROM ({net})"
    return f"""
        SELECT *, count(*) OVER same = 2 AND sum(sign) OVER same = 0 AS is_update FROM ({net})
        WINDOW same AS (PARTITION BY {", ".join(key)})"""


def _key(schema: Schema) -> list[str]:
    """The identifier fields as SQL. A field of a struct is reached by its position."""
    terms = []
    for id in schema.identifier_field_ids:
        path = schema.paths[id]
        term = path[0].name
        for parent, child in pairwise(path):
            term = f"struct_extract_at({term}, {parent.type.fields.index(child) + 1})"
        terms.append(term)
    return terms
