"""NOT NULL must hold for rows that were written without it, before they come under it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

import pyarrow as pa

from nunatak.catalog.changes import Update
from nunatak.catalog.protocol import CatalogTable, dotted
from nunatak.iceberg import arrays
from nunatak.iceberg.metadata import Snapshot, TableMetadata
from nunatak.iceberg.schema import Schema, all_optional, newly_required
from nunatak.iceberg.types import Field, StructType
from nunatak.scan.table import IcebergTable
from nunatak.session.context import StatementContext
from nunatak.write.alter.refs import check_no_stricter
from nunatak.write.alter.step import Derive, alter
from nunatak_sql.arrow import list_parts
from nunatak_sql.errors import IntegrityError
from nunatak_sql.plan.expressions import Column
from nunatak_sql.plan.nodes import Query, Scan

Path = Sequence[Field]


def check_newly_required(context: StatementContext, table: CatalogTable, before: Schema) -> bool:
    """Check every branch against the table's new schema. Returns whether it asks more of them."""
    metadata = table.metadata
    paths = newly_required(metadata.schema, before)
    for name, ref in metadata.refs.items() if paths else ():
        if ref.is_branch:
            _check(context, table, metadata.snapshots[ref.snapshot_id], paths, f'branch "{name}"')
    return bool(paths)


def check_snapshot_fits(context: StatementContext, table: CatalogTable, snapshot: Snapshot) -> None:
    """Check a snapshot whose rows are to join a branch, which is read with today's schema."""
    metadata = table.metadata
    if snapshot.schema_id in metadata.schemas:
        paths = newly_required(metadata.schema, metadata.schemas[snapshot.schema_id])
        _check(context, table, snapshot, paths, f"snapshot {snapshot.id}")


def point_branch(
    context: StatementContext, table: CatalogTable, snapshot: Snapshot, derive: Derive
) -> None:
    """Make a change that points a branch at the snapshot, if that fits."""
    check_snapshot_fits(context, table, snapshot)

    def guarded(metadata: TableMetadata) -> list[Update]:
        check_no_stricter(table.metadata, metadata)
        return derive(metadata)

    alter(context.transaction, table, guarded, "branches")


def _check(
    context: StatementContext,
    table: CatalogTable,
    snapshot: Snapshot,
    paths: Sequence[Path],
    place: str,
) -> None:
    schema = table.metadata.schema
    lenient = replace(schema, fields=all_optional(schema.fields))
    rows = IcebergTable(str(table.name), table.metadata, table.storage, (snapshot, lenient))
    for path in paths:
        position = schema.fields.index(path[0])
        if len(path) == 1 and not rows.column_statistics(position).may_be_null:
            continue
        column = Column.new(path[0].name, rows.columns[position].type)
        query = Query(Scan(rows, ((column, position),)), (column.name,))
        with closing(context.stream(query)) as batches:
            if any(_has_null(batch.column(0), path) for batch in batches):
                name = dotted([step.name for step in path])
                raise IntegrityError(
                    f"Column {name} of {table.name} cannot be NOT NULL with the rows of {place}, "
                    "where it is NULL."
                )


def _has_null(column: pa.Array, path: Path) -> bool:
    """Whether the last field is NULL where those above it are not."""
    parent, *below = path
    if not below:
        return bool(column.null_count)
    column = arrays.whole(column).drop_null()
    if not isinstance(parent.type, StructType):
        column = list_parts(column)[1]
    if parent.type.name != "list":
        column = column.flatten()[parent.type.fields.index(below[0])]
    return _has_null(column, below)
